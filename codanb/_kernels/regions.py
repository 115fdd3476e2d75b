"""Angles between compositions, whose square roots lie on the unit sphere."""

import numpy as np

from .._runtime.typing import Floats
from .jit import kernel
from .logratio import row_sum


@kernel(math="sums")
def angles(y: Floats, fitted: Floats, out: Floats) -> None:
    """From the chord, since the arc cosine of a number near 1 keeps only half its digits."""
    for i in range(len(out)):
        total, fitted_total, squares = row_sum(y, i), row_sum(fitted, i), 0.0
        for j in range(y.shape[1]):
            squares += (np.sqrt(y[i, j] / total) - np.sqrt(fitted[i, j] / fitted_total)) ** 2
        out[i, 0] = 2.0 * np.arcsin(0.5 * np.sqrt(squares))


@kernel
def share_bounds(fitted: Floats, radius: float, out: Floats) -> None:
    """A share is the squared sine of an angle, which can move by `radius` either way."""
    n_parts, cosine, sine = fitted.shape[1], np.cos(radius), np.sin(radius)
    for i in range(len(out)):
        total = row_sum(fitted, i)
        for j in range(n_parts):
            share = min(fitted[i, j] / total, 1.0)
            own, rest = np.sqrt(share), np.sqrt(1.0 - share)
            out[i, j] = max(own * cosine - rest * sine, 0.0) ** 2
            reaches_all = rest * cosine <= own * sine
            out[i, n_parts + j] = 1.0 if reaches_all else min(own * cosine + rest * sine, 1.0) ** 2
