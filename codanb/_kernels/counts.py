"""The negative binomial likelihood, with the Poisson as its case of dispersion 0.

With r = 1 / dispersion and S the remainder of Stirling's formula, -log P(y) is the sum of

    y log(y / mu) - (y + r) log((y + r) / (mu + r))      which needs every row, and
    log(1 + y / r) / 2 + S(r) - S(y + r)                 which needs only the distinct counts, and
    log(2 pi y) / 2 + S(y), for y > 0                    which has no parameter.

Unlike differences of log-gamma functions, these lose no digits as r or y grows. Derivatives for the
dispersion are with respect to its log.
"""

import numpy as np

from .._runtime.typing import Floats
from .elementary import STIRLING_FROM, exp, log, log1p, stirling_series
from .families import CURVATURE, EXPECTED, LOSS, MIXED, N_ROWS, SHAPE_CURVATURE, SHAPE_SLOPE, SLOPE
from .jit import kernel


@kernel
def stirling_remainder(x: float) -> tuple[float, float, float]:
    """S(x) = log(x!) - (x + 1/2) log(x) + x - log(2 pi) / 2, and its first two derivatives."""
    value = slope = curvature = 0.0
    while x < STIRLING_FROM:
        step, product = np.log1p(1.0 / x), x * (x + 1.0)
        value += (x + 0.5) * step - 1.0
        slope += step - (x + 0.5) / product
        curvature += 0.5 / (product * product)
        x += 1.0
    series = stirling_series(x)
    return value + series[0], slope + series[1] / x, curvature + series[2] / x / x


@kernel
def count_terms(counts: Floats, dispersion: float) -> Floats:
    """The second and third terms of each count, above their first two derivatives."""
    out = np.zeros((3, len(counts)))
    r = 1.0 / dispersion if dispersion else np.inf
    s0, s1, s2 = stirling_remainder(r)
    for i in range(len(counts)):
        y = counts[i]
        if y:
            out[0, i] = 0.5 * np.log(2.0 * np.pi * y) + stirling_remainder(y)[0]
        if y and dispersion:
            t0, t1, t2 = stirling_remainder(y + r)
            share = y / (y + r)
            out[0, i] += 0.5 * np.log1p(y / r) + s0 - t0
            out[1, i] = 0.5 * share + r * (t1 - s1)
            out[2, i] = 0.5 * share * r / (y + r) - r * (t1 - s1 + r * (t2 - s2))
    return out


@kernel(inline=True)
def log_ratio(u: float, ratio: float) -> tuple[float, float]:
    """log(ratio) and u - log(ratio), both to nearly full precision, where ratio = 1 + u."""
    tail = 1 / 5 - u * (1 / 6 - u * (1 / 7 - u * (1 / 8 - u * (1 / 9))))
    series = u * u * (1 / 2 - u * (1 / 3 - u * (1 / 4 - u * tail)))
    value = log(ratio)
    return (u - series, series) if abs(u) < 0.02 else (value, u - value)


@kernel
def negbin_rows(eta: Floats, y: Floats, dispersion: float) -> Floats:
    """The first term and its derivatives, for a positive dispersion."""
    out, r = np.empty((N_ROWS, len(y))), 1.0 / dispersion
    for i in range(len(y)):
        mu = exp(eta[i])
        inverse = 1.0 / (mu + r)
        u, ratio = (y[i] - mu) * inverse, (y[i] + r) * inverse
        log_of_ratio, gap = log_ratio(u, ratio)
        out[LOSS, i] = y[i] * (log(max(y[i], 1e-300)) - eta[i]) - (y[i] + r) * log_of_ratio
        out[SLOPE, i] = -r * u
        out[EXPECTED, i] = r * mu * inverse
        out[CURVATURE, i] = r * mu * inverse * ratio
        out[SHAPE_SLOPE, i] = -r * gap
        out[SHAPE_CURVATURE, i] = r * gap - r * u * r * u / (y[i] + r)
        out[MIXED, i] = r * u * mu * inverse
    return out


@kernel(math="sums")
def _sum_of_exponentials(level: float, count: float, odds: Floats, base: Floats) -> float:
    total = 0.0
    for i in range(len(odds)):
        total += exp(level + count * odds[i] + base[i])
    return total


@kernel
def expected_frequencies(mean: Floats, dispersion: float, max_count: int) -> tuple[Floats]:
    """For each count, the sum over rows of its probability."""
    odds, base = np.empty(len(mean)), np.empty(len(mean))
    for i in range(len(mean)):
        inflation = log1p(dispersion * mean[i])
        odds[i] = max(log(mean[i]) - inflation, -1e4)  # finite for a mean of 0
        base[i] = -inflation / dispersion if inflation > 1e-290 else -mean[i]
    expected = np.empty(max_count + 1)
    level = 0.0
    for count in range(max_count + 1):
        expected[count] = _sum_of_exponentials(level, float(count), odds, base)
        level += np.log((1.0 + count * dispersion) / (count + 1.0))
    return (expected,)
