"""Fitted shares, their intervals and their changes, where the mean is a multinomial logit.

An estimate's linear predictors are the logs of the other parts over the first.
"""

from typing import NamedTuple

import numpy as np

from .._fitting.design import as_matrix
from .._fitting.estimate import Estimate
from .._fitting.inference import critical_value
from .._fitting.source import Chunk
from .._kernels.logratio import softmax_in_place
from .._runtime.typing import Floats


def _softmax(eta: Floats) -> Floats:
    """From a row for each observation. NaN where a linear predictor has overflowed."""
    shares = np.zeros((len(eta), eta.shape[1] + 1))
    shares[:, 1:] = eta
    softmax_in_place(shares)
    return shares


def fitted_shares(chunk: Chunk, estimate: Estimate) -> Floats:
    return _softmax(estimate.design.predict(chunk, estimate.coef).T)


def log_shares(chunk: Chunk, estimate: Estimate) -> Floats:
    """Exact even where a share is too small to hold."""
    from scipy.special import log_softmax

    eta = estimate.design.predict(chunk, estimate.coef)
    return log_softmax(np.vstack([np.zeros(chunk.size), eta]), axis=0).T


def share_intervals(chunk: Chunk, estimate: Estimate, covariance: Floats, level: float) -> Floats:
    """The mean, lower and upper shares of each row, by the delta method on each share's logit."""
    from scipy.special import expit, softmax

    x, logs = as_matrix(chunk.terms), log_shares(chunk, estimate)
    (n_rows, n_parts), rows = logs.shape, np.arange(len(x))
    spread = np.zeros((n_rows, n_parts, n_parts))
    halfway = (x @ covariance.reshape(x.shape[1], -1)).reshape(n_rows, n_parts - 1, x.shape[1], -1)
    spread[:, 1:, 1:] = np.einsum("iktl,it->ikl", halfway, x)

    # Measured from each row's largest part, nothing cancels when its share is near 1.
    top = logs.argmax(axis=1)
    spread -= spread[rows, top][:, None]
    spread -= spread[rows, :, top][:, :, None]
    others = logs.copy()
    others[rows, top] = -np.inf
    shares, mix = np.exp(logs), softmax(others, axis=1)
    rest = np.exp(others).sum(axis=1, keepdims=True)
    with_mix = np.einsum("ikl,il->ik", spread, mix)
    of_mix = (with_mix * mix).sum(axis=1, keepdims=True)
    variances = (spread.diagonal(0, 1, 2) - 2 * rest * with_mix + rest**2 * of_mix) / (
        1 - shares
    ) ** 2
    logits = logs - np.log1p(-shares)
    variances[rows, top] = of_mix[:, 0]
    logits[rows, top] = logs[rows, top] - np.logaddexp.reduce(others, axis=1)
    df, widening = estimate.reference(lambda matrix: (x @ matrix * x).sum(axis=1, keepdims=True))
    margin = widening * critical_value(df, level) * np.sqrt(np.maximum(variances, 0.0))
    return np.stack([shares, expit(logits - margin), expit(logits + margin)], axis=1)


class Effect(NamedTuple):
    """A sum over rows for each part, and its gradient in the coefficients."""

    value: Floats
    gradient: Floats  # by part, then as the coefficients


def _spread_over(x: Floats, own: Floats, pairs: list[tuple[Floats, Floats]]) -> Floats:
    """The sum over rows of `x` times `diag(own) - sum(a b')`, without the first part's column."""
    n_parts = own.shape[1]
    out = np.zeros((n_parts, x.shape[1], n_parts))
    out[np.arange(n_parts), :, np.arange(n_parts)] = own.T @ x
    for a, b in pairs:
        out -= ((a[:, :, None] * x[:, None]).reshape(len(x), -1).T @ b).reshape(out.shape)
    return out[:, :, 1:]


def summed_shares(x: Floats, weights: Floats, coef: Floats) -> Effect:
    shares = _softmax(x @ coef)
    weighted = shares * weights[:, None]
    return Effect(weighted.sum(axis=0), _spread_over(x, weighted, [(weighted, shares)]))


def summed_slopes(x: Floats, change: Floats, weights: Floats, coef: Floats) -> Effect:
    """Each share's derivative along a `change` of the design, which is one row or one for each."""
    shares, change = _softmax(x @ coef), np.broadcast_to(change, x.shape)
    rates = np.column_stack([np.zeros(len(x)), change @ coef])
    slopes = weights[:, None] * shares * (rates - (shares * rates).sum(axis=1, keepdims=True))
    weighted = shares * weights[:, None]
    gradient = _spread_over(x, slopes, [(slopes, shares), (shares, slopes)])
    return Effect(
        slopes.sum(axis=0), gradient + _spread_over(change, weighted, [(weighted, shares)])
    )
