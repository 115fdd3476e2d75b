"""The zero-sum lasso against scikit-learn's lasso on the clr, which has no constraint to keep."""

import warnings
from functools import partial

import numpy as np

import codanb as cb

from ..data import frame_of
from ._case import Case
from .reduction import clr

TRUE_COEF = np.array([1.0, -1.0, 0.8, -0.8, 0.6, -0.6, 0.4, -0.4])


def simulate(n_rows, n_parts, family="gaussian"):
    """Five normal factors plus unit noise in the logs, and eight true coefficients."""
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, n_parts))
    logs += rng.normal(size=logs.shape)
    eta = logs[:, : len(TRUE_COEF)] @ TRUE_COEF
    if family == "gaussian":
        return np.exp(logs), eta + rng.normal(size=n_rows)
    if family == "binomial":
        return np.exp(logs), (eta > rng.logistic(size=n_rows)) * 1.0
    return np.exp(logs), rng.poisson(np.exp(eta / 4))


def lasso_cv(x, y, l1_ratio=1.0):
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import ElasticNetCV, LassoCV

    options = {"cv": 10, "eps": 0.01 if len(x) < x.shape[1] else 1e-4, "n_jobs": 2}
    model = LassoCV(**options) if l1_ratio == 1 else ElasticNetCV(l1_ratio=l1_ratio, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(clr(x), y)


def scores_as_well(fit, peer):
    """The models and their folds differ, so only their held-out errors can be compared."""
    assert fit.converged
    np.testing.assert_allclose(
        fit.scores.deviance.min(), peer.mse_path_.mean(axis=1).min(), rtol=0.1
    )


def finds_the_true_parts(*fits):
    for fit in fits:
        assert fit.converged
        assert {0, 1, 2, 3} <= set(fit.selected)


def against_lasso_cv(n_rows, n_parts, target, note="", l1_ratio=1.0, convert=np.asarray):
    x, y = simulate(n_rows, n_parts)
    peer = "`LassoCV(n_jobs=2)`" if l1_ratio == 1 else "`ElasticNetCV(n_jobs=2)`"
    return Case(
        f"`lasso`, n = {n_rows:,}, D = {n_parts:,}, Gaussian{note}",
        partial(cb.lasso, convert(x), y, family="gaussian", l1_ratio=l1_ratio),
        {f"{peer} on the clr": partial(lasso_cv, x, y, l1_ratio)},
        target,
        scores_as_well,
    )


def against_gaussian(family):
    ours, gaussian = (
        partial(cb.lasso, *simulate(500, 2000, name), family=name) for name in (family, "gaussian")
    )
    work = f"`lasso`, n = 500, D = 2,000, {family}"
    return Case(work, ours, {"Our Gaussian fit": gaussian}, 0.5, finds_the_true_parts)


def cases():
    yield against_lasso_cv(500, 2000, 15)
    yield against_gaussian("binomial")
    yield against_lasso_cv(10_000, 300, 3)


def width_cases():
    yield against_gaussian("poisson")
    yield against_lasso_cv(500, 2000, 2, ", DataFrame", convert=frame_of)
    yield against_lasso_cv(500, 2000, 2, ", l1_ratio = 0.1", l1_ratio=0.1)
    yield against_lasso_cv(200, 20_000, 2)
    yield against_lasso_cv(1000, 800, 2)
    yield against_lasso_cv(200, 20, 2)
    yield against_lasso_cv(300_000, 30, 2)
