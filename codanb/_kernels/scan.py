"""Passes over input values, for the input gate."""

import numpy as np

from .._runtime.typing import Floats
from .elementary import from_bits, to_bits
from .jit import kernel

_MAGNITUDE = (1 << 63) - 1


@kernel
def extent(values: Floats) -> tuple[int, float, float]:
    """The sign of the least value, the least non-zero magnitude, and the largest magnitude.

    The last is NaN or infinite if any value is. Minima of bit patterns vectorise; those of floats
    do not.
    """
    least = np.int64(_MAGNITUDE)
    below_smallest = to_bits(np.inf) - 1
    largest = np.int64(0)
    for i in range(len(values)):
        bits = to_bits(values[i] + 0.0)  # -0.0 becomes 0.0
        least = min(least, bits)
        below_smallest = min(below_smallest, (bits - 1) & _MAGNITUDE)
        largest = max(largest, bits & _MAGNITUDE)
    return np.sign(least), from_bits(below_smallest + 1), from_bits(largest)


@kernel(math="sums")
def has_empty_row(parts: Floats) -> bool:
    empty = False
    for i in range(parts.shape[0]):
        total = 0.0
        for j in range(parts.shape[1]):
            total += parts[i, j]
        empty |= total == 0.0
    return empty


@kernel
def first_nan_row(rows: Floats) -> int:
    flat = rows.reshape(-1)
    found = False
    for i in range(len(flat)):
        found |= np.isnan(flat[i])
    if found:
        for i in range(len(flat)):
            if np.isnan(flat[i]):
                return i // rows.shape[1]
    return -1
