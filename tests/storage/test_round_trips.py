"""A loaded result answers as the saved one does, to the last bit."""

import enum
import pickle
from zoneinfo import ZoneInfo

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import codanb as cb
from codanb._glm import fit as glm_module

from .cases import CASES, NAMES, NEW, OLD, Rows, ask_response, fitted, formula_matrices, uniform
from .helpers import assert_identical, reloaded, to_bytes


@pytest.mark.parametrize("name", CASES)
def test_every_kind(name):
    fit, ask = fitted(name), CASES[name].ask
    loaded = reloaded(fit)
    assert type(loaded) is type(fit) and repr(loaded) == repr(fit)
    assert_identical(ask(loaded), ask(fit))
    assert_identical(ask(pickle.loads(pickle.dumps(loaded))), ask(fit))
    assert to_bytes(loaded) == to_bytes(fit)


@pytest.mark.parametrize(
    "fit",
    [
        lambda rows: cb.pca(rows.parts, 2),
        lambda rows: cb.glm(rows.parts, rows.count, family="negbin", coords="pca", n_components=2),
        lambda rows: cb.kl_regression(rows.mixed, rows.parts, clusters=rows.clusters),
        lambda rows: cb.lasso(rows.parts, rows.count, family="poisson", penalty=0.01),
        lambda rows: cb.dirichlet_regression(rows.x, rows.parts),
    ],
)
def test_a_file_holds_no_rows(fit):
    few, many = (len(to_bytes(fit(Rows(n, 0)))) for n in (60, 6000))
    assert many - few < 100


def test_what_needs_the_rows_says_so():
    with pytest.raises(AttributeError, match="Call transform"):
        _ = reloaded(fitted("pca")).scores
    for call in reloaded(fitted("glm_negbin")).to_statsmodels, reloaded(fitted("lasso")).stability:
        with pytest.raises(ValueError, match="needs the fitted rows"):
            call()


def test_a_value_that_waits_is_computed_unless_the_rows_have_changed(monkeypatch):
    monkeypatch.setattr(glm_module, "_LARGEST_PROMPT_FIT", 0)
    y = OLD.count.copy()
    first, second = (
        cb.glm(OLD.parts, y, family="poisson", coords="pca", n_components=1) for _ in range(2)
    )
    assert first._full.value is None
    assert_identical(reloaded(first).part_effects(), first.part_effects())
    y += 1
    loaded = reloaded(second)
    assert_identical(loaded.predict(NEW.parts), first.predict(NEW.parts))
    with pytest.raises(ValueError, match="needs the fitted rows"):
        loaded.part_effects()


def test_the_reason_why_there_is_no_full_fit():
    parts = OLD.parts.assign(play=OLD.parts.work)
    loaded = reloaded(cb.glm(parts, OLD.count, family="poisson", coords="pca", n_components=1))
    with pytest.warns(cb.InferenceWarning, match="collinear"):
        assert np.isinf(loaded.part_effects().upper).all()


@pytest.mark.parametrize("regress", [cb.kl_regression, cb.logratio_regression])
@pytest.mark.parametrize("n_parts", [250, 2100])
def test_the_covariance_of_many_parts(regress, n_parts):
    fit = regress(OLD.x, np.exp(uniform(60, n_parts, 1)))
    loaded = reloaded(fit)
    assert_identical(loaded.summary(), fit.summary())
    if n_parts == 250:
        assert_identical(loaded.cov, fit.cov)
    else:
        with pytest.raises(ValueError, match="needs the fitted rows"):
            _ = loaded.cov


def test_counts_that_are_not_overdispersed():
    counts = np.tile([[5, 3, 2], [5, 2, 3]], (30, 1))
    fit = cb.dirichlet_multinomial_regression(OLD.x, counts)
    assert_identical(reloaded(fit).summary(), fit.summary())
    assert reloaded(fit).predict_precision() == np.inf


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize(
    ("fit", "option"), [(cb.fit_alpha_knn, {"k": 7}), (cb.fit_alpha_kernel, {"h": 0.5})]
)
def test_a_local_model_with_tied_rows(rng, fit, option, dtype):
    x = np.append(rng.integers(4, size=(300, 2)), rng.uniform(0, 99, (20, 2)), 0).astype(dtype)
    model = fit(np.asfortranarray(x), rng.random((320, 3)), standardize=True, **option)
    assert model._model.sources.x.n_rows < 320
    queries = rng.uniform(0, 4, (9, 2))
    assert_identical(reloaded(model).predict(queries), model.predict(queries))


def check_names(names):
    parts = OLD.parts.iloc[:, :3].set_axis(pd.Index(names, object, tupleize_cols=False), axis=1)
    fit = cb.pca(parts, 1)
    loaded = reloaded(fit)
    assert repr(loaded.part_names) == repr(fit.part_names)
    assert_identical(loaded.loadings, fit.loadings)
    assert_identical(loaded.transform(parts.iloc[:, ::-1]), fit.scores)


@pytest.mark.parametrize("names", NAMES, ids=ascii)
def test_names_survive(names):
    check_names(names)


ATOMS = st.text() | st.integers() | st.floats(allow_nan=False)


@given(st.lists(ATOMS | st.tuples(ATOMS, st.tuples(ATOMS)), min_size=3, max_size=3, unique=True))
def test_any_text_number_or_tuple_survives(names):
    check_names(names)


@pytest.mark.parametrize(
    "columns",
    [
        pd.RangeIndex(4, name=("my", 1)),
        pd.Index([3, 1, 2, 0], "int32"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["letter", None]),
        pd.interval_range(0, 4),
    ],
)
def test_pandas_columns_survive(columns):
    parts = OLD.parts.set_axis(columns, axis=1)
    reduction, knn = cb.pca(parts, 1), cb.fit_alpha_knn(OLD.x, parts)
    assert_identical(reloaded(reduction).loadings, reduction.loadings)
    assert_identical(reloaded(knn).predict(NEW.x), knn.predict(NEW.x))


def test_levels_and_groups_that_are_not_text():
    bands = pd.DataFrame({(1, "age"): pd.cut(OLD.x.age, 3)})
    days = pd.Series(np.resize(pd.date_range("2020-01-01", periods=2), 60), name=7)
    given = {"covariates": bands, "by": days}
    fit = cb.glm(OLD.parts, OLD.count, family="poisson", **given)
    assert_identical(reloaded(fit).predict(OLD.parts, **given), fit.predict(OLD.parts, **given))
    assert_identical(reloaded(fit).part_effects(), fit.part_effects())


@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("2020-03-28", periods=3, tz=ZoneInfo("Europe/Berlin")),  # into summer time
        pd.date_range("2020-03-28", periods=3, unit="s"),
        pd.timedelta_range(0, periods=3, unit="s"),
    ],
)
def test_times_keep_their_zone_and_unit(days):
    fit = cb.glm(OLD.parts, OLD.count, family="poisson", by=pd.Series(days.repeat(20)))
    assert_identical(reloaded(fit).part_effects(), fit.part_effects())


@pytest.mark.parametrize("kind", [enum.StrEnum, enum.IntEnum])
def test_names_that_are_text_or_numbers_by_inheritance(kind):
    parts = OLD.parts.set_axis(pd.Index(list(kind("Part", "a b c d")), object), axis=1)
    fit = cb.pca(parts, 1)
    assert_identical(reloaded(fit).transform(parts.iloc[:, ::-1]), fit.scores)


def test_a_name_of_another_type_is_refused():
    parts = OLD.parts.set_axis(list(enum.Enum("Part", "a b c d")), axis=1)
    with pytest.raises(ValueError, match="Part.a.* cannot be saved"):
        to_bytes(cb.pca(parts, 1))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: families.Binomial(),
        lambda: families.Binomial(links.Cauchy()),
        lambda: families.Binomial(links.CDFLink()),
        lambda: families.Binomial(links.CLogLog()),
        lambda: families.Binomial(links.LogLog()),
        lambda: families.Gamma(links.InversePower()),
        lambda: families.Gaussian(links.Log()),
        lambda: families.Gaussian(links.Identity()),
        lambda: families.InverseGaussian(links.InverseSquared()),
        lambda: families.NegativeBinomial(links.NegativeBinomial(0.7), alpha=0.7),
        lambda: families.Poisson(links.Sqrt()),
        lambda: families.Poisson(getattr(links, "log", links.Log)()),
        lambda: families.Tweedie(links.Power(0.3), var_power=1.2, eql=True),
    ],
)
def test_statsmodels_families(make):
    family = make()
    y = OLD.event if isinstance(family, families.Binomial) else 10 + OLD.count
    fit = cb.glm(OLD.parts, y, family=family)
    loaded = reloaded(fit)
    assert repr(loaded) == repr(fit)
    assert_identical(loaded.mean_interval(NEW.parts), fit.mean_interval(NEW.parts))
    assert_identical(loaded.residuals(OLD.parts, y), fit.residuals(OLD.parts, y))


class Poisson(families.Poisson):
    pass


class Log(links.Log):
    pass


def with_other_variance():
    family = families.Poisson(links.Sqrt())
    family.variance = families.varfuncs.Power(1.01)
    return family


@pytest.mark.parametrize(
    ("family", "reason"),
    [
        (Poisson(), "its family, Poisson, is not"),
        (families.Poisson(Log()), "its link, Log, is not"),
        (families.Binomial(links.CDFLink(stats.logistic)), "distribution of its own"),
        (with_other_variance(), "variance or"),
    ],
)
def test_a_users_own_family_is_refused(family, reason, tmp_path):
    y = OLD.event if isinstance(family, families.Binomial) else 10 + OLD.count
    with pytest.raises(ValueError, match=reason):
        cb.save(cb.glm(OLD.parts, y, family=family), tmp_path / "fit")
    assert not list(tmp_path.iterdir())


def test_a_loaded_formula_takes_its_columns_and_checks_a_matrix():
    fit, (_, matrix) = fitted("kl_formula"), formula_matrices()
    loaded, expected = reloaded(fit), fit.predict(NEW.mixed)
    columns = pd.DataFrame(matrix.__wrapped__).iloc[:, ::-1]
    assert_identical(loaded.predict(columns), expected)
    with pytest.raises(ValueError, match="does not evaluate its formula"):
        loaded.predict(NEW.mixed)
    with pytest.raises(ValueError, match="need the formula"):
        loaded.marginal_effects(matrix)
    afresh = formulaic.model_matrix(matrix.model_spec.formula, NEW.mixed)
    with pytest.raises(ValueError, match="other levels or constants"):
        loaded.predict(afresh)


@pytest.mark.parametrize("formula", ["age * dose", "poly(age, 2) + bs(dose, df=3):center(age)"])
def test_a_loaded_formula_takes_its_columns_beside_its_variables(formula):
    matrix = formulaic.model_matrix(formula, OLD.x)
    fit = cb.logratio_regression(matrix, OLD.parts)
    expected = ask_response(fit, matrix, OLD.parts, effects=False)
    for x in matrix, OLD.x.assign(**matrix.__wrapped__):
        assert_identical(ask_response(reloaded(fit), x, OLD.parts, effects=False), expected)
