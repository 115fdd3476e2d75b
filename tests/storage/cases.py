"""A small fit of every kind, and all that it can be asked.

The rows come from a formula, since NumPy does not promise the same random numbers in every release.
"""

import datetime
import warnings
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import formulaic
import numpy as np
import pandas as pd
from statsmodels.genmod import families

import codanb as cb


def uniform(n_rows, n_columns, seed):
    cells = np.arange(n_rows * n_columns, dtype=object) + 1000 * seed + 17
    return ((cells**3 * 7919 % 10007 + 1) / 10008).astype(float).reshape(n_rows, n_columns)


class Rows:
    def __init__(self, n, seed):
        u = uniform(n, 12, seed)
        self.x = pd.DataFrame({"age": 20 + 40 * u[:, 0], "dose": u[:, 1]})
        logs = 2 * u[:, 2:6] + np.outer(u[:, 1], [1, 0, -1, 0])
        self.parts = pd.DataFrame(np.exp(logs), columns=["sleep", "Ωmega", "work", "play"])
        self.zeros = self.parts.assign(play=self.parts.play * (u[:, 6] > 0.3))
        self.site = pd.Series(np.resize(["north", "south", "west"], n), name="site")
        self.mixed = self.x.assign(site=self.site)
        self.exposure, self.clusters = 1 + u[:, 7], np.arange(n) // 3
        mean = np.exp(1 + (logs[:, 0] - logs[:, 2]) / 2)
        self.size = mean * (0.5 + u[:, 8])
        self.count = np.floor(-mean * np.log(u[:, 9]))
        self.event = (u[:, 10] < mean / (4 + mean)).astype(float)
        self.counts = np.floor(10 * self.parts)
        self.wide = np.exp(uniform(n, 70, seed + 1))


OLD, NEW = Rows(60, 0), Rows(3, 5)

STAMP = pd.Timestamp("2020-01-02 03:04:05.000000006")
NAMES = [
    [0, 1, 2],
    [1.5, np.inf, -(2**80)],
    ["1", 1, (1,)],
    [("a", 1), ("a", 2), ("b", 1)],
    [None, True, b"\xff"],
    ["\ud800", '\0\n"', "array"],
    [np.float32(0.1), np.int8(3), Decimal("0.10")],
    [STAMP, STAMP.tz_localize("UTC"), pd.Period("2020Q1")],
    [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 3), datetime.time(4, 5)],
    [pd.Timedelta(-7), datetime.timedelta(-1, 2, 3), pd.Interval(0, 1.5, "left")],
    [np.datetime64("2020-02"), np.timedelta64(11, "10s"), UUID(int=7)],
    [
        pd.Timestamp("2020-07-01", tz=ZoneInfo("Europe/Berlin")),
        pd.Period("2020-01-02", "W"),
        pd.Period("2020-01-02 03:00", "h"),
    ],
]


def with_every_name(rows):
    names = pd.Index([(i, name) for i, name in enumerate(sum(NAMES, []))], tupleize_cols=False)
    return pd.DataFrame(rows.wide[:, : len(names)], columns=names)


def formula_matrices():
    old = formulaic.model_matrix(
        "bs(dose, df=3, extrapolation='clip') + center(age) + site", OLD.mixed
    )
    return old, old.model_spec.get_model_matrix(NEW.mixed)


class Case(NamedTuple):
    fit: Callable
    ask: Callable


def attributes(fit, names):
    return {name: getattr(fit, name) for name in names.split()}


def ask_regression(fit):
    found = attributes(fit, "cov errors df n_rows converged n_iter")
    return found | {"summary": fit.summary(), "tests": fit.tests()}


def glm_case(family, y="count", parts="parts", given=lambda rows: {}, **options):
    def ask(fit):
        new, response, others = parts and getattr(NEW, parts), getattr(NEW, y), given(NEW)
        found = ask_regression(fit) | attributes(fit, "family coords dispersion loglik aic")
        found["interval"] = fit.mean_interval(new, **others)
        found["predict"] = fit.predict(new, **others)
        found["residuals"] = fit.residuals(new, response, **others)
        found["log_likelihood"] = fit.log_likelihood(new, response, **others)
        if fit.coords:
            found["move"] = fit.reallocate(0, 2, [0.5], at=[3, 2, 2, 1])
        if fit.coords in ("ilr", "pca"):
            found["effects"] = fit.part_effects()
        return found

    old = parts and getattr(OLD, parts)
    return Case(lambda: cb.glm(old, getattr(OLD, y), family=family, **given(OLD), **options), ask)


def ask_response(fit, x=NEW.mixed, y=NEW.parts, effects=True, **others):
    found = ask_regression(fit) | attributes(fit, "method coef part_names predictor_names")
    if effects:
        found["effects"] = fit.marginal_effects(x)
    return found | {
        "predict": fit.predict(x),
        "interval": fit.mean_interval(x),
        "residuals": fit.residuals(x, y, **others),
        "log_likelihood": fit.log_likelihood(x, y, **others),
    }


def ask_dirichlet(fit, y, precision=None):
    found = ask_response(fit, y=y, precision=precision)
    found["precision"] = fit.predict_precision(precision)
    return found | attributes(fit, "precision_coef loglik aic")


def ask_reduction(fit):
    scores = fit.transform(NEW.parts)
    found = attributes(fit, "loadings center explained_ratio loss method converged n_iter")
    return found | {"transform": scores, "inverse": fit.inverse_transform(scores)}


def ask_lasso(fit, **others):
    found = attributes(fit, "coef intercept covariate_coef selected penalty path scores rule")
    return found | {"predict": fit.predict(NEW.parts, **others)}


def ask_local(fit):
    return {"predict": fit.predict(NEW.x)} | attributes(fit, "alpha standardize")


def ask_tuning(tuning):
    names = "alpha_grid scores score constant_score loss folds on_edge"
    return ask_local(tuning) | attributes(tuning, f"{names} {tuning.parameter}_grid")


def ask_map(space):
    effects = space.part_effects(np.array([1.0, 2, 3]), np.eye(3))
    return {"transform": space.transform(NEW.parts), "effects": effects, "names": space.names}


def ask_region(region):
    found = {"contains": region.contains(NEW.parts, [2, 1, 1, 1])}
    return found | {"bounds": region.bounds(NEW.parts)} | attributes(region, "radius level n_rows")


def in_sites(rows):
    return {"covariates": rows.x, "by": rows.site, "exposure": rows.exposure}


CANDIDATES = {"ilr": {}, ("raw", 1): {"coords": "raw"}, 3: {"coords": "pca", "n_components": 9}}
ALPHAS, FOLDS = [0.5, 1.0], np.arange(60) % 3

CASES = {
    "pca": Case(lambda: cb.pca(OLD.parts, 2), ask_reduction),
    "epca": Case(lambda: cb.epca(OLD.parts.to_numpy(), 2), ask_reduction),
    "names": Case(
        lambda: cb.pca(with_every_name(OLD), 1),
        lambda fit: {"transform": fit.transform(with_every_name(NEW).iloc[:, ::-1])},
    ),
    "coordinates": Case(
        lambda: cb.coordinates(OLD.parts, basis=cb.helmert_basis(4)[::-1]), ask_map
    ),
    "glm_negbin": glm_case("negbin", given=in_sites),
    "glm_shared_intercepts": glm_case(
        "poisson", given=lambda rows: {"covariates": rows.mixed, "by": rows.site}
    ),
    "glm_groups": glm_case("poisson", parts=None, given=in_sites),
    "glm_truncated": glm_case("poisson", coords="pca", n_components=2, clusters=OLD.clusters),
    "glm_epca": glm_case("poisson", coords="epca", n_components=2),
    "glm_nonzero": glm_case("binomial", "event", "zeros", coords="nonzero", errors="robust"),
    "glm_alpha": glm_case("gamma", "size", "zeros", coords="alpha", alpha=0.5),
    "glm_covariates": glm_case("gaussian", "size", None, lambda rows: {"covariates": rows.mixed}),
    "glm_tweedie": glm_case(families.Tweedie(var_power=1.5), coords="raw"),
    "glm_probit": glm_case(families.Binomial(families.links.Probit()), "event"),
    "glm_tuning": Case(
        lambda: cb.tune_glm(
            OLD.parts, OLD.count, family="poisson", candidates=CANDIDATES, folds=FOLDS
        ),
        lambda found: attributes(found, "scores best failures") | ask_regression(found.fit),
    ),
    "lasso": Case(
        lambda: cb.lasso(
            OLD.parts,
            OLD.count,
            family="poisson",
            penalty=[1, 0.3, 0.1],
            covariates=OLD.mixed,
            exposure=OLD.exposure,
            folds=FOLDS,
        ),
        lambda fit: ask_lasso(fit, covariates=NEW.mixed, exposure=NEW.exposure),
    ),
    "kl": Case(lambda: cb.kl_regression(OLD.mixed, OLD.zeros), ask_response),
    "kl_formula": Case(
        lambda: cb.kl_regression(formula_matrices()[0], OLD.parts),
        lambda fit: ask_response(fit, formula_matrices()[1], effects=False),
    ),
    "logratio": Case(lambda: cb.logratio_regression(OLD.mixed, OLD.parts), ask_response),
    "logratio_wide": Case(
        lambda: cb.logratio_regression(OLD.x.dose.to_numpy(), OLD.wide[:, :66]),
        lambda fit: attributes(fit, "coef stderr") | {"predict": fit.predict([0.5])},
    ),
    "dirichlet": Case(
        lambda: cb.dirichlet_regression(OLD.mixed, OLD.parts, precision=OLD.x),
        lambda fit: ask_dirichlet(fit, NEW.parts, NEW.x),
    ),
    "dirichlet_multinomial": Case(
        lambda: cb.dirichlet_multinomial_regression(OLD.mixed, OLD.counts),
        lambda fit: ask_dirichlet(fit, NEW.counts),
    ),
    "multinomial_limit": Case(
        lambda: cb.dirichlet_multinomial_regression(OLD.mixed, 20 + OLD.counts % 2),
        lambda fit: ask_dirichlet(fit, NEW.counts),
    ),
    "region": Case(lambda: cb.prediction_region(OLD.parts, [2, 1, 1, 1]), ask_region),
    "ice": Case(
        lambda: cb.ice(fitted("kl").predict, NEW.mixed, "dose", grid=[0.2, 0.7]),
        lambda found: attributes(found, "feature grid curves mean"),
    ),
    "knn": Case(
        lambda: cb.fit_alpha_knn(OLD.x, OLD.zeros, alpha=ALPHAS, k=[2, 5], standardize=True),
        ask_local,
    ),
    "kernel": Case(
        lambda: cb.fit_alpha_kernel(OLD.x, OLD.parts, alpha=-0.5, h=4, kernel="laplacian"),
        ask_local,
    ),
    "knn_tuning": Case(
        lambda: cb.tune_alpha_knn(OLD.x, OLD.parts, alpha=ALPHAS, k=[3, 9], folds=FOLDS), ask_tuning
    ),
    "kernel_tuning": Case(
        lambda: cb.tune_alpha_kernel(OLD.x, OLD.parts.values, alpha=ALPHAS, h=[1, 3], folds=FOLDS),
        ask_tuning,
    ),
}


@cache
def fitted(name):
    with warnings.catch_warnings(action="ignore", category=cb.InferenceWarning):
        return CASES[name].fit()


def as_json(answer):
    """Floats stay floats, and all else becomes text."""
    if isinstance(answer, dict):
        return {str(key): as_json(value) for key, value in answer.items()}
    if isinstance(answer, pd.DataFrame | pd.Series):
        axes = [str(axis.tolist()) for axis in answer.axes]
        return {"axes": str(axes), "values": as_json(answer.to_numpy(float))}
    if isinstance(answer, np.ndarray):
        return answer.astype(float).tolist()
    return float(answer) if isinstance(answer, float) else str(answer)
