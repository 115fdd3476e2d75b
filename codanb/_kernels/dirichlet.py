"""The Dirichlet and Dirichlet-multinomial likelihoods, with a = precision * share.

With S the remainder of Stirling's formula and gap(r) = r - 1 - log(r), a row's loss is the sum of a
term for each part, less the same term for the row's total, where a is the precision:

    Dirichlet     a gap(y / share) - log(a) / 2 + S(a)
    with counts   a gap(m / share) + y gap(m / p) + log(1 + y / a) / 2 + S(a) - S(y + a)

Here p is the closed y, and m the closed y + a. Unlike differences of log-gamma functions, these
lose no digits as the precision or the counts grow. `constant_terms` has the rest of the loss.

`order` lists the parts, with the one last whose linear predictor is held at zero. `joined` is a
design that holds the columns of the mean and those of the precision.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .blocks import BLOCK, Stored, load, scaled
from .counts import log_ratio
from .design import Terms, add_outer, add_totals, block_of, predict
from .elementary import (
    HALF_LOG_TWO_PI,
    STIRLING_FROM,
    exp,
    log,
    normal_log,
    stirling_remainder,
    stirling_series,
)
from .jit import Switch, kernel
from .multinomial import close, softmax

# The rows of `_Derivatives.of_row`. The last two are in the log of the precision.
_LOSS, _SLOPE, _CURVATURE = range(3)
# A log precision at which the Dirichlet-multinomial is the multinomial, to the last digit.
MULTINOMIAL = 200.0
# Smaller shares and precisions count only through their logs. These keep ratios finite.
_LEAST_SHARE, _LEAST_PRECISION = 1e-200, 1e-100

_Sums = tuple[Any, ...]  # a number, and five arrays


class Point(NamedTuple):
    mean: Floats  # a row for each column of the mean's design, and a column for each free part
    precision: Floats  # one column, with a row for each column of the joined design
    order: Ints
    counts: bool


class _Fitted(NamedTuple):
    shares: Floats
    log_shares: Floats
    precision: Floats
    log_precision: Floats
    observed: Floats  # closed
    totals: Floats


class _Derivatives(NamedTuple):
    # In each part's log(a), up to a multiple of a that all parts share and that the mean ignores.
    slopes: Floats
    curvatures: Floats
    of_row: Floats


@kernel
def _fitted(block: Terms, joined: Terms, parts: Floats, point: Point) -> _Fitted:
    eta, log_precision = predict(block, point.mean), predict(joined, point.precision)[0]
    shares, logs, observed = np.empty(parts.shape), np.empty(parts.shape), np.empty(parts.shape)
    precision, last = np.empty(len(log_precision)), len(eta)
    for k in range(last):
        np.copyto(shares[k], eta[k])
    normalisers = softmax(shares[:last])
    for k in range(last):
        for i in range(len(precision)):
            logs[k, i], shares[k, i] = eta[k, i] - normalisers[i], max(shares[k, i], _LEAST_SHARE)
    for i in range(len(precision)):
        logs[last, i], shares[last, i] = -normalisers[i], max(exp(-normalisers[i]), _LEAST_SHARE)
    highest = MULTINOMIAL if point.counts else np.inf
    for i in range(len(precision)):
        log_precision[i] = min(log_precision[i], highest)
        precision[i] = max(exp(log_precision[i]), _LEAST_PRECISION)
    for k in range(len(parts)):
        np.copyto(observed[k], parts[point.order[k]])
    return _Fitted(shares, logs, precision, log_precision, observed, close(observed))


@kernel
def _remainders(x: Floats, log_x: Floats, out: Floats) -> None:
    n_large = 0
    for i in range(len(x)):
        n_large += x[i] >= STIRLING_FROM
    if n_large == len(x):  # as totals and precisions mostly are
        for i in range(len(x)):
            out[0, i], out[1, i], out[2, i] = stirling_series(x[i])
    else:
        for i in range(len(x)):
            out[0, i], out[1, i], out[2, i] = stirling_remainder(x[i], log_x[i])


@kernel
def _gaps(u: Floats, ratios: Floats, out: Floats) -> None:
    """The log and the gap of ratios, which are 1 + u."""
    for i in range(len(u)):
        out[0, i], out[1, i] = log_ratio(u[i], ratios[i])


@kernel
def _concentrations(fitted: _Fitted, k: int, a: Floats, log_a: Floats) -> None:
    for i in range(len(a)):
        a[i] = fitted.precision[i] * fitted.shares[k, i]
        log_a[i] = fitted.log_precision[i] + fitted.log_shares[k, i]


@kernel
def _of_shares(fitted: _Fitted) -> _Derivatives:
    shape, size = fitted.shares.shape, len(fitted.totals)
    slopes, curvatures, of_row = np.empty(shape), np.empty(shape), np.empty((3, size))
    loss, slope, curvature = of_row[_LOSS], of_row[_SLOPE], of_row[_CURVATURE]
    a, log_a, u, ratios = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    s, gaps = np.empty((3, size)), np.empty((2, size))
    _remainders(fitted.precision, fitted.log_precision, s)
    for i in range(size):
        loss[i] = 0.5 * fitted.log_precision[i] - s[0, i]
        slope[i], curvature[i] = 0.5 - s[1, i], -s[1, i] - s[2, i]
    for k in range(len(slopes)):
        _concentrations(fitted, k, a, log_a)
        _remainders(a, log_a, s)
        for i in range(size):
            ratios[i] = fitted.observed[k, i] / fitted.shares[k, i]
            u[i] = ratios[i] - 1.0
        _gaps(u, ratios, gaps)
        for i in range(size):
            slopes[k, i] = s[1, i] - 0.5 - a[i] * gaps[0, i]
            curvatures[k, i] = s[1, i] + s[2, i] + a[i] * (1.0 - gaps[0, i])
        for i in range(size):
            divergence = a[i] * gaps[1, i]
            loss[i] += divergence - 0.5 * log_a[i] + s[0, i]
            slope[i] += divergence - 0.5 + s[1, i]
            curvature[i] += divergence + s[1, i] + s[2, i]
    return _Derivatives(slopes, curvatures, of_row)


@kernel
def _lesser_terms(y: Floats, a: Floats, log_a: Floats, out: Floats) -> None:
    """log(1 + y / a) / 2 + S(a) - S(y + a), and its two derivatives in log(a)."""
    both, log_both, s = np.empty(len(y)), np.empty(len(y)), np.empty(out.shape)
    for i in range(len(y)):
        both[i] = y[i] + a[i]
        log_both[i] = normal_log(both[i]) if y[i] > 0.0 else log_a[i]
    _remainders(a, log_a, out)
    _remainders(both, log_both, s)
    for i in range(len(y)):
        inverse = 1.0 / both[i]
        prior, own = a[i] * inverse, y[i] * inverse
        out[0, i] += 0.5 * (log_both[i] - log_a[i]) - s[0, i]
        out[1, i] -= 0.5 * own + prior * s[1, i]
        out[2, i] += out[1, i] + 0.5 * own * (1.0 + prior) - prior * prior * s[2, i]


@kernel
def _of_counts(fitted: _Fitted) -> _Derivatives:
    shape, size, n = fitted.shares.shape, len(fitted.totals), fitted.totals
    slopes, curvatures, of_row = np.empty(shape), np.empty(shape), np.empty((3, size))
    loss, slope, curvature = of_row[_LOSS], of_row[_SLOPE], of_row[_CURVATURE]
    a, log_a, u, ratios = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    y, m, own, prior = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    lesser, of_mean, of_data = np.empty((3, size)), np.empty((2, size)), np.empty((2, size))
    _lesser_terms(n, fitted.precision, fitted.log_precision, lesser)
    for i in range(size):
        inverse = 1.0 / (n[i] + fitted.precision[i])
        own[i], prior[i] = n[i] * inverse, fitted.precision[i] * inverse
    for i in range(size):
        loss[i], slope[i], curvature[i] = -lesser[0, i], -lesser[1, i], -lesser[2, i]
    for k in range(len(slopes)):
        shares, p = fitted.shares[k], fitted.observed[k]
        for i in range(size):
            y[i], m[i] = n[i] * p[i], own[i] * p[i] + prior[i] * shares[i]
        for i in range(size):
            inverse = 1.0 / shares[i]
            u[i], ratios[i] = own[i] * (p[i] - shares[i]) * inverse, m[i] * inverse
        _gaps(u, ratios, of_mean)
        for i in range(size):
            inverse = 1.0 / p[i]
            u[i], ratios[i] = prior[i] * (shares[i] - p[i]) * inverse, m[i] * inverse
        _gaps(u, ratios, of_data)
        _concentrations(fitted, k, a, log_a)
        _lesser_terms(y, a, log_a, lesser)
        for i in range(size):
            harmonic = y[i] * prior[i] * shares[i] / m[i]  # a y / (y + a)
            slopes[k, i] = lesser[1, i] - a[i] * of_mean[0, i]
            curvatures[k, i] = lesser[2, i] - a[i] * of_mean[0, i] + harmonic
        for i in range(size):
            of_zero = n[i] * m[i]
            loss[i] += a[i] * of_mean[1, i] + lesser[0, i]
            loss[i] += y[i] * of_data[1, i] if y[i] > 0.0 else of_zero
        for i in range(size):
            divergence, miss = a[i] * of_mean[1, i], prior[i] * (p[i] - shares[i])
            slope[i] += divergence + lesser[1, i]
            curvature[i] += divergence + lesser[2, i] - n[i] * own[i] * miss * miss / m[i]
    return _Derivatives(slopes, curvatures, of_row)


@kernel
def _derivatives(fitted: _Fitted, counts: Switch) -> _Derivatives:
    return _of_shares(fitted) if counts is None else _of_counts(fitted)


@kernel
def _through_softmax(values: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Derivatives in the log shares as those in the linear predictors, and their totals."""
    out, totals = np.empty(values.shape), np.zeros(values.shape[1])
    for k in range(len(values)):
        for i in range(len(totals)):
            totals[i] += values[k, i]
    for k in range(len(values)):
        for i in range(len(totals)):
            out[k, i] = values[k, i] - shares[k, i] * totals[i]
    return out, totals


@kernel(math="sums")
def _expansion_sums(
    terms: Terms, joined: Terms, y: Stored, weights: Floats, point: Point, counts: Switch
) -> _Sums:
    n_free, size, total = point.mean.shape[1], point.mean.size, 0.0
    of_mean, of_precision = np.zeros(point.mean.shape), np.zeros(point.precision.shape)
    diagonal, outer = np.zeros((size, terms.n_columns)), np.zeros((size, size))
    mixed = np.zeros((joined.n_columns * (n_free + 1), joined.n_columns))
    for start in range(0, len(weights), BLOCK):
        block, both, row_weights = block_of(terms, start), block_of(joined, start), weights[start:]
        fitted = _fitted(block, both, load(y, start), point)
        slopes, curvatures, of_row = _derivatives(fitted, counts)
        shares, weighted = fitted.shares, scaled(of_row, row_weights)
        gradient, slope_totals = _through_softmax(scaled(slopes, row_weights), shares)
        column, totals = _through_softmax(scaled(curvatures, row_weights), shares)
        d, v = np.empty((n_free, len(totals))), np.empty((n_free, len(totals)))
        for k in range(n_free):
            for i in range(len(totals)):
                half = 0.5 * (totals[i] - slope_totals[i]) * shares[k, i]
                v[k, i], d[k, i] = column[k, i] + half, column[k, i] + 2.0 * half
        for i in range(len(totals)):
            total += weighted[_LOSS, i]
            column[n_free, i] = weighted[_CURVATURE, i]
        add_totals(block, gradient[:n_free], of_mean)
        add_totals(both, weighted[_SLOPE : _SLOPE + 1], of_precision)
        add_outer(block, d, d[:0], diagonal)
        add_outer(block, v, shares[:n_free], outer)
        add_outer(block, shares[:n_free], v, outer)
        add_outer(both, column, d[:0], mixed)
    return total, of_mean, of_precision, diagonal, outer, mixed


def expansion_sums(terms: Terms, joined: Terms, y: Stored, weights: Floats, point: Point) -> _Sums:
    """Weighted sums of the loss, of its gradients for the mean and the precision, and three more.

    A row's Hessian in the mean's linear predictors is `diag(d) - v share' - share v'`. The first
    two are the sums of `kron(x x', d)` and of `kron(x x', v share' + share v')`. The last is that
    of `kron(x x', h)` on the joined design, with h the Hessian's column for the log precision.
    """
    return _expansion_sums(terms, joined, y, weights, point, point.counts or None)


@kernel
def _row_values(terms: Terms, joined: Terms, y: Stored, point: Point, counts: Switch) -> Floats:
    n_free = point.mean.shape[1]
    out = np.empty((n_free + 2, terms.dense.shape[1]))
    for start in range(0, out.shape[1], BLOCK):
        fitted = _fitted(block_of(terms, start), block_of(joined, start), load(y, start), point)
        slopes, _, of_row = _derivatives(fitted, counts)
        gradient, _ = _through_softmax(slopes, fitted.shares)
        for k in range(len(out)):
            source = gradient[k] if k < n_free else of_row[_SLOPE if k == n_free else _LOSS]
            np.copyto(out[k, start : start + BLOCK], source)
    return out


def row_values(terms: Terms, joined: Terms, y: Stored, point: Point) -> Floats:
    """A row for the gradient in each free part's linear predictor, then for that in the log
    precision, and then for the loss.
    """
    return _row_values(terms, joined, y, point, point.counts or None)


@kernel
def _add_count_terms(counts: Floats, sign: float, out: Floats) -> None:
    """log(y!) - y log(y) + y, or NaN unless y is a whole number that float64 holds exactly."""
    for i in range(len(counts)):
        y, log_y = counts[i], normal_log(counts[i])
        term = sign * (HALF_LOG_TWO_PI + 0.5 * log_y + stirling_remainder(y, log_y)[0])
        is_count = (y == np.floor(y)) & ((y <= 2.0**53) | (sign < 0.0))
        out[i] += (term if y > 0.0 else 0.0) if is_count else np.nan


@kernel
def _count_constants(y: Stored, size: int) -> Floats:
    out = np.zeros(size)
    for start in range(0, size, BLOCK):
        parts, target = load(y, start), out[start:]
        for k in range(len(parts)):
            _add_count_terms(parts[k], 1.0, target)
        _add_count_terms(close(parts), -1.0, target)
    return out


@kernel
def _share_constants(y: Stored, size: int) -> Floats:
    out = np.zeros(size)
    for start in range(0, size, BLOCK):
        parts, target = load(y, start), out[start:]
        close(parts)
        for k in range(len(parts)):
            level = HALF_LOG_TWO_PI if k else 0.0
            for i in range(parts.shape[1]):
                target[i] += log(parts[k, i]) + level
    return out


def constant_terms(y: Stored, size: int, counts: bool) -> Floats:
    """The part of each row's loss that has no parameter. It is finite only if the row is valid."""
    return (_count_constants if counts else _share_constants)(y, size)
