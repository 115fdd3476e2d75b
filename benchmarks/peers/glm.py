"""`glm` against glum and scikit-learn, which get ready-made ilr coordinates, and statsmodels."""

from functools import partial

import numpy as np
import pandas as pd

import codanb as cb
from codanb.datasets import MINE_PARTS, make_mines

from ..data import frame_of, read_public
from ._case import Case

TOLERANCE = 1e-8
TARGETS = {"poisson": 4, "binomial": 3, "gamma": 3, "tweedie": 3}


def simulate(family, n, n_parts, seed=0):
    rng = np.random.default_rng(seed)
    parts = rng.dirichlet(np.full(n_parts, 3.0), n)
    mean = np.exp(cb.ilr(parts) @ rng.normal(0, n_parts**-0.5, n_parts - 1))
    draw = {
        "gaussian": lambda: rng.normal(np.log(mean)),
        "poisson": lambda: rng.poisson(mean),
        "binomial": lambda: rng.random(n) < mean / (1 + mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
    }
    return parts, draw[family]().astype(float)


def our_family(family):
    from statsmodels.genmod.families import Tweedie

    return Tweedie(var_power=1.5) if family == "tweedie" else family


def _scikit_learn(family):
    from sklearn import linear_model

    options = {"solver": "newton-cholesky", "tol": TOLERANCE}
    if family == "gaussian":
        return linear_model.Ridge(alpha=0, solver="cholesky")
    if family == "binomial":
        return linear_model.LogisticRegression(C=np.inf, **options)
    if family == "tweedie":
        return linear_model.TweedieRegressor(power=1.5, link="log", alpha=0, **options)
    kind = linear_model.PoissonRegressor if family == "poisson" else linear_model.GammaRegressor
    return kind(alpha=0, **options)


def _glum(family):
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    family = TweedieDistribution(1.5) if family == "tweedie" else family
    return GeneralizedLinearRegressor(
        family=family, alpha=0, gradient_tol=TOLERANCE, drop_first=True
    )


def _coefficients(model, x, y, **options):
    model.fit(x, y, **options)
    return np.append(model.intercept_, model.coef_)


def _agree(ours, theirs, tolerance=1e-5):
    ours = getattr(ours, "result_", ours)
    assert ours.converged
    np.testing.assert_allclose(ours.coef, theirs, rtol=tolerance, atol=tolerance)


def _plain(family, n, n_parts, target, form="array"):
    parts, y = simulate(family, n, n_parts)
    z = cb.ilr(parts)
    if form != "array":
        parts, y, z = frame_of(parts), pd.Series(y), frame_of(z)
    ours = partial(cb.glm, parts, y, family=our_family(family))
    if form == "estimator":
        from codanb.sklearn import GLMClassifier, GLMRegressor

        model = GLMClassifier() if family == "binomial" else GLMRegressor(family=our_family(family))
        ours = partial(model.fit, parts, y)
    peers = {
        "scikit-learn": partial(_coefficients, _scikit_learn(family), z, y),
        "glum": partial(_coefficients, _glum(family), z, y),
    }
    work = f"`glm`, {family}, {n:,} x {n_parts}" + ("" if form == "array" else f", {form}")
    return Case(work, ours, peers, target, _agree)


def _with_factors(work, parts, y, factors, exposure, target):
    """The peers get categorical columns, and a sparse matrix, made beforehand."""
    from scipy import sparse
    from sklearn.preprocessing import OneHotEncoder

    z = cb.ilr(parts)
    frame = factors.astype("category").join(
        pd.DataFrame(np.asarray(z), factors.index).add_prefix("z")
    )
    matrix = sparse.hstack(
        [OneHotEncoder(drop="first").fit_transform(factors), np.asarray(z)], "csr"
    )
    rates = {"y": y / exposure, "sample_weight": exposure}
    peers = {
        "glum": partial(_coefficients, _glum("poisson"), frame, y, offset=np.log(exposure)),
        "scikit-learn": partial(_coefficients, _scikit_learn("poisson"), matrix, **rates),
    }
    ours = partial(cb.glm, parts, y, family="poisson", covariates=factors, exposure=exposure)
    return Case(f"`glm`, poisson, {work}", ours, peers, target, partial(_agree, tolerance=1e-3))


def _mines_with_factors():
    mines, names = read_public("mines"), ["US_STATE", "PRIMARY"]
    if mines is None:
        return
    mines = mines.dropna(subset=names)
    for name in names:
        mines = mines[mines.groupby(name)["NUM_INJURIES"].transform("sum") > 0]
    parts = cb.replace_zeros(mines[MINE_PARTS], 1e-6)
    columns = mines["NUM_INJURIES"], mines[names], mines["AVG_EMP_TOTAL"]
    yield _with_factors("the mines with state and commodity", parts, *columns, 3)


def _many_levels(n, counts, target):
    parts, y = simulate("poisson", n, 10)
    rng = np.random.default_rng(1)
    factors = pd.DataFrame({f"f{c}": pd.Categorical(rng.integers(c, size=n)) for c in counts})
    work = f"{n:,} rows, factors of {' and '.join(f'{c:,}' for c in counts)} levels"
    return _with_factors(work, parts, y, factors, np.ones(n), target)


def _errors(work, family, **options):
    """Against our own fit with the model's errors."""
    parts, y = simulate(family, 10**6, 10)
    plain = partial(cb.glm, parts, y, family=family)
    work = f"`glm`, {family}, 1,000,000 x 10, {work}"
    return Case(
        work,
        partial(plain, **options),
        {"its own plain fit": plain},
        0.5,
        lambda a, b: _agree(a, b.coef),
    )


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
    agree = partial(_agree, tolerance=1e-7)
    return Case(f"`glm`, negbin, {work}", ours, {"statsmodels": peer}, target, agree)


def _negbin_on_mines(coords):
    """The paper's training years, or as many simulated rows."""
    name, mines = "the mines", read_public("mines")
    if mines is None:
        name, mines = "simulated mines", make_mines()
    mines = mines[mines["YEAR"] < 2016]
    parts = mines[list(MINE_PARTS)]
    parts = parts if coords == "raw" else cb.replace_zeros(parts, 1e-6, method="simple")
    columns = mines["NUM_INJURIES"], mines[["TYPE_OF_MINE"]], mines["AVG_EMP_TOTAL"]
    return _negbin(f"{name}, {coords}", parts, *columns, coords, 5)


def _negbin_simulated(n, n_parts, target, shape=None):
    from .regression import SHAPES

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


def cases():
    for family, target in TARGETS.items():
        yield _plain(family, 10**6, 10, target)
    yield from _mines_with_factors()
    yield _many_levels(200_000, (1000, 50), 2)
    yield _negbin_on_mines("raw")
    yield _negbin_on_mines("ilr")
    rng = np.random.default_rng(0)
    yield _errors("robust errors", "poisson", errors="robust")
    for count in (10, 100_000):
        yield _errors(f"{count:,} clusters", "poisson", clusters=rng.integers(count, size=10**6))


def width_cases():
    for family in ("gaussian", "poisson", "binomial", "gamma"):
        for n, n_parts, target in [(200, 4, 1), (30_000, 25, 2), (10**6, 3, 2), (20_000, 300, 2)]:
            yield _plain(family, n, n_parts, target)
    for form in ("DataFrame", "estimator"):
        for n, target in [(200, 1), (10**6, 2)]:
            yield _plain("poisson", n, 10, target, form)
            yield _plain("binomial", n, 10, target, form)
    yield _many_levels(10**6, (12, 7, 3), 2)
    yield _negbin_simulated(100, 3, 1)
    yield _negbin_simulated(40_000, 3, 2.5)
    yield _negbin_simulated(5_000, 200, 2.5)
    for shape in ("sorted", "skewed", "far from the origin"):
        yield _negbin_simulated(40_000, 10, 2.5, shape)
