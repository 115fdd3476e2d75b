"""The Tweedie density for a power between 1 and 2: a Poisson number of gamma variables, summed.

Each term of the series is written with Stirling's remainder and a deviance, which keeps its digits
however small the dispersion is.
"""

import math

import numpy as np

from .._runtime.typing import Floats
from .counts import stirling_remainder
from .jit import kernel

_NEGLIGIBLE_LOG = -40.0
_SERIES_FROM = 15.0


@kernel
def _remainder(x: float) -> float:
    if x >= _SERIES_FROM:
        return stirling_remainder(x)[0]
    return math.lgamma(x + 1.0) - (x + 0.5) * np.log(x) + x - 0.5 * np.log(2.0 * np.pi)


@kernel
def _log_term(count: float, rate: float, shape: float) -> float:
    deviance = count * np.log1p((count - rate) / rate) - (count - rate)
    return -_remainder(count) - _remainder(count * shape) - (1.0 + shape) * deviance


@kernel
def saturated_log_density(y: Floats, power: float, dispersion: float) -> Floats:
    """The log density of each y, where the mean equals y."""
    out, shape = np.zeros(len(y)), (2.0 - power) / (power - 1.0)
    for i in range(len(y)):
        if y[i] == 0.0:
            continue
        rate = y[i] ** (2.0 - power) / (dispersion * (2.0 - power))
        # The terms form a smooth bell, so two of them to a standard deviation give its whole sum.
        stride = max(1.0, np.floor(0.5 * np.sqrt(rate / (1.0 + shape))))
        below = max(1.0, np.floor(rate))
        top = max(_log_term(below, rate, shape), _log_term(below + stride, rate, shape))
        total = 0.0
        for count, step in ((below, -stride), (below + stride, stride)):
            while count >= 1.0 and count + step != count:
                relative = _log_term(count, rate, shape) - top
                if not relative > _NEGLIGIBLE_LOG:
                    break
                total += stride * np.exp(relative)
                count += step
        out[i] = top + np.log(total * np.sqrt(shape) / (2.0 * np.pi)) - np.log(y[i])
    return out
