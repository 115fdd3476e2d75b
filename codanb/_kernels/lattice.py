"""Windows onto a lattice of one or two axes, whose values are (tiles, terms, points)."""

import numpy as np

from .._runtime.typing import Floats, Ints
from .elementary import exp
from .jit import kernel

SIDE = 4  # of a square tile
TILE = SIDE * SIDE  # the points in a tile, also on one axis


@kernel
def window_weights(offsets: Floats, variances: Floats, size: int, out: Floats) -> None:
    """`out[i]`: Gaussian weights from point i to a window of `size` lattice points an axis.

    `offsets`, (points, p), are from the window's first point. `variances` has their shape, or
    one row. The window is laid out in tiles if p is 2, and in one line if it is 1.
    """
    along, across, side = np.empty(size), np.empty(size), np.uint64(SIDE)
    for i in range(len(offsets)):
        row = out[i]
        for axis in range(offsets.shape[1]):
            line = row if offsets.shape[1] == 1 else across if axis else along
            offset, rate = offsets[i, axis], 0.5 / variances[min(i, len(variances) - 1), axis]
            for step in range(size):
                line[step] = exp(-rate * (step - offset) * (step - offset))
        if offsets.shape[1] == 1:
            continue
        for tile in range(np.uint64(size // SIDE)):
            for other in range(np.uint64(size // SIDE)):
                first = (tile * np.uint64(size // SIDE) + other) * np.uint64(TILE)
                for at in range(np.uint64(TILE)):
                    a, b = tile * side + at // side, other * side + at % side
                    row[first + at] = along[a] * across[b]


@kernel
def add_window(window: Floats, scale: float, slots: Ints, values: Floats) -> None:
    """`window` is (terms, points), and `slots` says where its tiles are in `values`."""
    for tile in range(len(slots)):
        slot, first = np.uint64(slots[tile]), np.uint64(tile * TILE)
        for t in range(len(window)):
            for i in range(np.uint64(values.shape[2])):
                values[slot, t, i] += scale * window[t, first + i]


@kernel
def read_window(values: Floats, slots: Ints, window: Floats) -> None:
    for tile in range(len(slots)):
        slot, first = np.uint64(slots[tile]), np.uint64(tile * TILE)
        for t in range(len(window)):
            for i in range(np.uint64(values.shape[2])):
                window[t, first + i] = values[slot, t, i]
