"""Each row's half deviance under a family and link, with derivatives in the linear predictor."""

import numpy as np

from .._runtime.typing import Floats
from .elementary import exp, log, log1p
from .jit import kernel

# The rows of a result. The last three are for a family that estimates the log of a shape as well.
CURVATURE, EXPECTED, LOSS, SLOPE, MIXED, SHAPE_SLOPE, SHAPE_CURVATURE = range(7)
N_MEAN_ROWS, N_ROWS = 4, 7


@kernel
def logit_rows(eta: Floats, y: Floats) -> Floats:
    """For y between 0 and 1, the loss is the half deviance plus a constant."""
    out = np.empty((N_MEAN_ROWS, len(y)))
    for i in range(len(y)):
        # From the side of the likelier outcome, so that nothing rounds to zero in the tails.
        odds, sign = exp(-abs(eta[i])), 1.0 if eta[i] > 0.0 else -1.0
        rarer, likelier = 1.0 - y[i] if eta[i] > 0.0 else y[i], 1.0 / (1.0 + odds)
        out[LOSS, i] = log1p(odds) + rarer * abs(eta[i])
        out[SLOPE, i] = sign * (rarer - odds * likelier)
        out[CURVATURE, i] = out[EXPECTED, i] = odds * likelier * likelier
    return out


@kernel
def _poisson_rows(eta: Floats, y: Floats, unit: float) -> Floats:
    out, factor, shift = np.empty((N_MEAN_ROWS, len(y))), 1.0 / unit, np.log(unit)
    for i in range(len(y)):
        value, mu = y[i] * factor, exp(eta[i] - shift)
        out[LOSS, i] = value * (log(max(value, 1e-300)) - (eta[i] - shift)) + (mu - value)
        out[SLOPE, i] = mu - value
        out[CURVATURE, i] = out[EXPECTED, i] = mu
    return out


@kernel
def _gamma_rows(eta: Floats, y: Floats, unit: float) -> Floats:
    out, factor, shift = np.empty((N_MEAN_ROWS, len(y))), 1.0 / unit, np.log(unit)
    for i in range(len(y)):
        ratio = y[i] * factor * exp(shift - eta[i])
        out[LOSS, i] = ratio - 1.0 - log(ratio)
        out[SLOPE, i] = 1.0 - ratio
        out[CURVATURE, i], out[EXPECTED, i] = ratio, 1.0
    return out


@kernel
def _tweedie_rows(eta: Floats, y: Floats, unit: float, power: float) -> Floats:
    out, factor, shift = np.empty((N_MEAN_ROWS, len(y))), 1.0 / unit, np.log(unit)
    a, b = 1.0 - power, 2.0 - power
    over_a, over_b = 1.0 / a, 1.0 / b
    for i in range(len(y)):
        value = y[i] * factor
        fitted, observed = exp(b * (eta[i] - shift)), value * exp(a * (eta[i] - shift))
        out[LOSS, i] = (exp(b * log(value)) * over_b - observed) * over_a + fitted * over_b
        out[SLOPE, i] = fitted - observed
        out[CURVATURE, i], out[EXPECTED, i] = b * fitted - a * observed, fitted
    return out


def power_rows(eta: Floats, y: Floats, power: float, unit: float) -> Floats:
    """A log link, and a variance of `mean**power` for a power of at least 1, with y in `unit`."""
    if power == 1:
        return _poisson_rows(eta, y, unit)
    return _gamma_rows(eta, y, unit) if power == 2 else _tweedie_rows(eta, y, unit, float(power))
