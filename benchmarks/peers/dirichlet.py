"""The Dirichlet models against SciPy's L-BFGS with an analytic gradient."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln

import codanb as cb

from ..data import frame_of
from ..dirichlet import MODELS, simulate
from ._case import Case


def _loss(point, design, precision_design, y, totals):
    """The mean loss, less its constant. `y` has a row for each part: counts, or log shares."""
    split = len(point) - len(precision_design)
    powers = np.ones(y.shape)
    np.exp(point[:split].reshape(-1, len(design)) @ design, out=powers[1:])
    shares = powers / powers.sum(axis=0)
    precision = np.exp(point[split:] @ precision_design)  # one number, if it is constant
    a = shares * precision
    if totals is None:
        loss = gammaln(a).sum(axis=0) - (a * y).sum(axis=0) - gammaln(precision)
        slopes, of_total = a * (digamma(a) - y), digamma(precision)
    else:
        loss = (gammaln(a) - gammaln(y + a)).sum(axis=0)
        loss += gammaln(totals + precision) - gammaln(precision)
        slopes = a * (digamma(a) - digamma(y + a))
        of_total = digamma(precision) - digamma(totals + precision)
    summed = slopes.sum(axis=0)
    of_mean = (slopes[1:] - shares[1:] * summed) @ design.T
    of_precision = (precision_design * (summed - precision * of_total)).sum(axis=1)
    return loss.mean(), np.append(of_mean, of_precision) / len(loss)


def _lbfgs(x, y, counts, varying):
    """From the mean shares, and only as far as the five decimals to which the two must agree."""
    design, y = np.vstack([np.ones(len(x)), np.asarray(x).T]), np.asarray(y, float).T.copy()
    precision_design, totals = design if varying else np.ones((1, 1)), y.sum(axis=0)
    mean, start = (y / totals).mean(axis=1), np.zeros((len(y) - 1, len(design)))
    start[:, 0] = np.log(mean[1:] / mean[0])
    start = np.concatenate([start.ravel(), [np.log(len(y))], np.zeros(len(precision_design) - 1)])
    data = design, precision_design, *((y, totals) if counts else (np.log(y / totals), None))
    options = {"gtol": 1e-6, "ftol": 0}
    return minimize(_loss, start, data, jac=True, method="L-BFGS-B", options=options).x


def _agree(ours, theirs):
    assert ours.converged
    np.testing.assert_allclose(ours.summary()["coef"], theirs, rtol=0, atol=1e-5)


def _case(model, n, n_parts, p, target, varying=False, frames=False):
    x, y = simulate(model, n, n_parts, p)
    if frames:
        x, y = frame_of(x), frame_of(y)
    notes = (", varying precision" if varying else "") + (", DataFrame" if frames else "")
    return Case(
        f"`{model}` with standard errors, n = {n:,}, D = {n_parts}, p = {p}{notes}",
        lambda: getattr(cb, model)(x, y, precision=x if varying else None),
        {"SciPy L-BFGS, without them": lambda: _lbfgs(x, y, model == MODELS[1], varying)},
        target,
        _agree,
    )


def cases():
    for model in MODELS:
        yield _case(model, 20_000, 6, 3, 20)


def width_cases():
    for model in MODELS:
        yield _case(model, 39, 3, 1, 2)
        yield _case(model, 20_000, 6, 3, 2, frames=True)
        yield _case(model, 20_000, 6, 3, 2, varying=True)
        yield _case(model, 200_000, 3, 1, 2)
        yield _case(model, 1_000, 60, 3, 2)
