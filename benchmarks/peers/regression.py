"""The response models against statsmodels, scikit-bio, SciPy and NumPy."""

from functools import partial

import numpy as np

import codanb as cb
from codanb.datasets import make_polynomial

from ..data import frame_of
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


def _wide_kl(n, n_parts, p, target):
    from scipy.optimize import minimize

    work, x, y = _response_data(n, n_parts, p, None)
    design = np.column_stack([np.ones(n), x])
    observed = design.T @ y

    def loss(point):
        """Every part is left free, which L-BFGS finds far easier than a reference part."""
        coef = point.reshape(-1, n_parts)
        eta = design @ coef
        top = eta.max(axis=1, keepdims=True)
        powers = np.exp(eta - top)
        totals = powers.sum(axis=1, keepdims=True)
        gradient = (design / totals).T @ powers - observed
        return (top + np.log(totals)).sum() - np.vdot(observed, coef), gradient.ravel()

    def peer():
        options = {"gtol": 1e-8, "ftol": 64 * np.finfo(float).eps}  # as scikit-learn sets it
        found = minimize(
            loss, np.zeros(observed.size), jac=True, method="L-BFGS-B", options=options
        )
        coef = found.x.reshape(-1, n_parts)
        return coef[:, 1:] - coef[:, :1]

    def ours():
        fit = cb.kl_regression(x, y)
        return fit.coef, fit.stderr

    return Case(
        f"`kl_regression` with standard errors, {work}",
        ours,
        {"SciPy L-BFGS, without them": peer},
        target,
        lambda found, theirs: np.testing.assert_allclose(found[0], theirs, atol=1e-3),
    )


def cases():
    yield _wide_kl(300, 1000, 5, 1)
    yield _kl(10**6, 10, 30)
    yield _logratio(10**6, 10, 8)


def width_cases():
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
