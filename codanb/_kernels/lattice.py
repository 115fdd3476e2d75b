"""Windows onto a lattice of one or two axes, whose values are (tiles, points, terms).

A window is a line or a square of tiles. Its `slots` say where these are in the values, and are -1
for a tile that the lattice lacks.
"""

import numpy as np

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .elementary import exp
from .jit import kernel
from .sums import SMALL_PRODUCT

SIDE = 4  # of a square tile
TILE = SIDE * SIDE  # the points in a tile, also on one axis
_POINTS_AT_ONCE = 128  # their weights for two tiles stay in the nearest cache


@kernel
def axis_weights(offsets: Floats, variances: Floats, size: int) -> Floats:
    """(points, p, size): Gaussian weights from each point to a window's points along each axis.

    `offsets`, (points, p), are from the window's first point. `variances` has their shape, or
    one row.
    """
    lines = np.empty((len(offsets), offsets.shape[1], size))
    for i in range(len(offsets)):
        for axis in range(offsets.shape[1]):
            offset, rate = offsets[i, axis], 0.5 / variances[min(i, len(variances) - 1), axis]
            for step in range(size):
                lines[i, axis, step] = exp(-rate * (step - offset) * (step - offset))
    return lines


@borrowing
@kernel
def _tile_weights(lines: Floats, first_tile: int, out: Floats) -> None:
    """From `axis_weights` to the weights of the window's points, from `first_tile` on."""
    side, tiles_across = np.uint64(SIDE), lines.shape[2] // SIDE
    for tile in range(out.shape[1] // TILE):
        to, number = np.uint64(tile * TILE), first_tile + tile
        if lines.shape[1] == 1:
            for i in range(len(out)):
                for at in range(np.uint64(TILE)):
                    out[i, to + at] = lines[i, 0, np.uint64(number * TILE) + at]
            continue
        a, b = np.uint64(number // tiles_across) * side, np.uint64(number % tiles_across) * side
        for i in range(len(out)):
            for at in range(np.uint64(TILE)):
                out[i, to + at] = lines[i, 0, a + at // side] * lines[i, 1, b + at % side]


@borrowing
@kernel
def _add(part: Floats, first: int, total: Floats) -> None:
    for i in range(len(part)):
        for t in range(part.shape[1]):
            total[np.uint64(first + i), t] += part[i, t]


@kernel
def spread_window(lines: Floats, terms: Floats, window: Floats) -> None:
    """Add to `window`, of shape (its points, terms), some points' terms under their weights."""
    n_terms, width = terms.shape[1], 2 * TILE if len(window) % (2 * TILE) == 0 else TILE
    for start in range(0, len(terms), _POINTS_AT_ONCE):
        some = terms[start : start + _POINTS_AT_ONCE]
        weights, product = np.empty((len(some), width)), np.empty((width, n_terms))
        for first in range(0, len(window), width):
            _tile_weights(lines[start:], first // TILE, weights)
            np.dot(weights.T, some, product)
            _add(product, first, window)


@kernel
def add_window(window: Floats, scale: float, slots: Ints, values: Floats) -> None:
    for tile in range(len(slots)):
        for i in range(TILE if slots[tile] >= 0 else 0):
            slot, point = np.uint64(slots[tile]), np.uint64(tile * TILE + i)
            for t in range(window.shape[1]):
                values[slot, i, t] += scale * window[point, t]


@kernel
def sum_window(values: Floats, slots: Ints, lines: Floats) -> Floats:
    """(points, terms): the window's sum under each point's `axis_weights`.

    Tiles that follow each other in `values` are multiplied where they lie.
    """
    n_points, n_terms, stop = len(lines), values.shape[2], 0
    sums, table = np.zeros((n_points, n_terms)), values.reshape(-1, n_terms)
    while stop < len(slots):
        first, stop = stop, stop + 1
        if slots[first] < 0:
            continue
        while stop < len(slots) and slots[stop] == slots[stop - 1] + 1 and stop - first < TILE:
            stop += 1
        strip = table[slots[first] * TILE : (slots[stop - 1] + 1) * TILE]
        step = min(max(SMALL_PRODUCT // strip.size, TILE), 4 * TILE, n_points)
        weights, product = np.empty((step, len(strip))), np.empty((step, n_terms))
        for start in range(0, n_points, step):
            count = min(step, n_points - start)
            _tile_weights(lines[start:], first, weights[:count])
            np.dot(weights[:count], strip, product[:count])
            _add(product[:count], start, sums)
    return sums
