"""The parametric regressions against statsmodels, scikit-bio and NumPy."""

from functools import partial

import numpy as np
import pandas as pd

import codanb as cb
from codanb.datasets import MINE_PARTS, make_mines, make_polynomial

from ..data import frame_of, read_public
from ._case import Case

SHAPES = {
    "sorted": lambda x, y: (np.sort(x, axis=0), y[x[:, 0].argsort()]),
    "skewed": lambda x, y: (np.exp(x), y),
    "clustered": lambda x, y: (np.round(2 * x) + 1e-3 * x, y),
    "tied": lambda x, y: (np.round(2 * x), y),
    "far from the origin": lambda x, y: (x + 1e4, y),
    "DataFrame": lambda x, y: (frame_of(x), frame_of(y)),
}


def _agree(ours, theirs):
    assert ours.converged
    np.testing.assert_allclose(np.asarray(ours.coef), np.asarray(theirs), rtol=1e-6, atol=1e-8)


def _mines():
    """The paper's training years, or as many simulated rows."""
    if (mines := read_public("mines")) is None:
        return "simulated mines", make_mines(40_657)
    return "the mines", mines[mines["YEAR"] < 2016]


def _negbin(work, parts, y, covariates, exposure, coords, target):
    from skbio.stats.composition import ilr
    from statsmodels.discrete.discrete_model import NegativeBinomial

    def peer():
        if coords == "ilr":
            terms = ilr(parts)
        else:
            terms = np.asarray(parts)[:, 1:] / np.asarray(parts).sum(axis=1, keepdims=True)
        others = pd.get_dummies(covariates, drop_first=True, dtype=float)
        design = np.column_stack([np.ones(len(y)), others, terms])
        model = NegativeBinomial(np.asarray(y), design, exposure=np.asarray(exposure))
        return model.fit(method="newton", disp=False).params[:-1]

    options = {"coords": coords, "covariates": covariates, "exposure": exposure}
    ours = partial(cb.glm, parts, y, family="negbin", **options)
    return Case(f"Negative binomial `glm`, {work}", ours, {"statsmodels": peer}, target, _agree)


def _negbin_on_mines(coords):
    name, mines = _mines()
    parts = mines[list(MINE_PARTS)]
    parts = parts if coords == "raw" else cb.replace_zeros(parts, 1e-6, method="simple")
    columns = mines["NUM_INJURIES"], mines[["TYPE_OF_MINE"]], mines["AVG_EMP_TOTAL"]
    return _negbin(f"{name}, {coords}", parts, *columns, coords, 5)


def _negbin_simulated(n, n_parts, target, shape=None):
    rng = np.random.default_rng(0)
    x, parts = rng.normal(size=(n, 1)), rng.dirichlet(np.full(n_parts, 3.0), n)
    x, parts = SHAPES[shape](x, parts) if shape else (x, parts)
    exposure = rng.uniform(1, 3, n)
    mean = (
        exposure * np.sqrt(parts[:, 0] / parts[:, 1]) * np.exp(0.1 * (x - x.mean())[:, 0] / x.std())
    )
    y = rng.negative_binomial(2, 2 / (2 + mean))
    work = f"n = {n:,}, D = {n_parts}" + (f", {shape}" if shape else "")
    return _negbin(work, parts, y, pd.DataFrame(x), exposure, "ilr", target)


def _response_data(n, n_parts, p, shape):
    x, y = make_polynomial(n, n_parts, n_predictors=p, degree=1)
    work = f"n = {n:,}, D = {n_parts}, p = {p}" + (f", {shape}" if shape else "")
    return work, *(SHAPES[shape](x, y) if shape else (x, y))


def _kl(n, n_parts, target, p=1, shape=None):
    from statsmodels.discrete.discrete_model import MNLogit

    work, x, y = _response_data(n, n_parts, p, shape)
    if n_parts > 100:  # MNLogit's undamped steps diverge unless so many shares are evened out
        y = cb.power(y, 0.2)

    def peer():
        centre = np.asarray(x).mean(axis=0)  # far from the origin, MNLogit does not converge
        design = np.column_stack([np.ones(n), x - centre])
        coef = MNLogit(np.asarray(y), design).fit(disp=False).params
        return np.vstack([coef[0] - centre @ coef[1:], coef[1:]])

    ours = partial(cb.kl_regression, x, y)
    return Case(f"`kl_regression`, {work}", ours, {"statsmodels MNLogit": peer}, target, _agree)


def _logratio(n, n_parts, target, p=1, shape=None):
    from skbio.stats.composition import alr

    work, x, y = _response_data(n, n_parts, p, shape)

    def peer():
        return np.linalg.lstsq(np.column_stack([np.ones(n), x]), alr(y))[0]

    ours = partial(cb.logratio_regression, x, y)
    return Case(f"`logratio_regression`, {work}", ours, {"alr and lstsq": peer}, target, _agree)


def cases():
    yield _negbin_on_mines("raw")
    yield _negbin_on_mines("ilr")
    yield _kl(10**6, 10, 30)
    yield _logratio(10**6, 10, 8)


def width_cases():
    yield _negbin_simulated(100, 3, 1)
    yield _negbin_simulated(40_000, 3, 2.5)
    yield _negbin_simulated(5_000, 200, 2.5)
    for shape in ("sorted", "skewed", "far from the origin"):
        yield _negbin_simulated(40_000, 10, 2.5, shape)
    for shape in (None, "DataFrame"):
        yield _kl(39, 3, 1, shape=shape)
        yield _logratio(39, 3, 1, shape=shape)
    yield _kl(10**6, 3, 15)
    yield _kl(1_000, 200, 15)
    yield _kl(10**5, 10, 15, p=10)
    yield _logratio(10**6, 3, 4)
    yield _logratio(50_000, 200, 4)
    yield _logratio(10**6, 10, 4, p=10)
    for shape in SHAPES:
        yield _kl(200_000, 10, 15, shape=shape)
        yield _logratio(10**6, 10, 4, shape=shape)
