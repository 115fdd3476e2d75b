"""Linear algebra on blocks of observations, for the regressions.

A block has one row for each variable and one column for each observation, so every inner loop runs
in vector lanes however few the variables are.
"""

import numpy as np

from .._runtime.typing import Floats
from .jit import kernel

# Observations in a block: whole vectors, but no power of two, whose rows would share cache sets.
BLOCK = 224

# A range of a table as it lies in memory, and whether that is column by column.
Rows = tuple[Floats, bool]
Four = tuple[float, float, float, float]


@kernel(inline=True)
def count_rows(rows: Rows) -> int:
    return rows[0].shape[1] if rows[1] else rows[0].shape[0]


@kernel
def load(rows: Rows, start: int) -> Floats:
    """The block that begins at observation `start`."""
    values, by_column = rows
    if by_column:
        block = np.empty((len(values), min(BLOCK, values.shape[1] - start)))
        for j in range(len(block)):
            column = values[j, start:]
            for i in range(block.shape[1]):
                block[j, i] = column[i]
    else:
        source = values[start : start + BLOCK]
        block = np.empty((source.shape[1], len(source)))
        for j in range(len(block)):
            for i in range(len(source)):
                block[j, i] = source[i, j]
    return block


@kernel
def combine(coef: Floats, block: Floats) -> Floats:
    """`coef @ block`."""
    out = np.empty((len(coef), block.shape[1]))
    for k in range(len(coef)):
        weight = coef[k, 0]
        for i in range(block.shape[1]):
            out[k, i] = weight * block[0, i]
        for j in range(1, len(block)):
            weight = coef[k, j]
            if weight != 0.0:
                for i in range(block.shape[1]):
                    out[k, i] += weight * block[j, i]
    return out


@kernel(inline=True, math="sums")
def _add_scaled(sums: Four, a: float, b: Four) -> Four:
    return sums[0] + a * b[0], sums[1] + a * b[1], sums[2] + a * b[2], sums[3] + a * b[3]


@kernel(inline=True)
def _four_from(first: int, count: int) -> tuple[int, int, int, int]:
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@kernel(math="sums")
def _add_tiles(a: Floats, b: Floats, out: Floats, lower: bool) -> None:
    """Sixteen sums run at once in registers, so each value that is loaded is used four times."""
    for j in range(0, len(a), 4):
        j0, j1, j2, j3 = _four_from(j, len(a))
        for k in range(0, j + 1 if lower else len(b), 4):
            k0, k1, k2, k3 = _four_from(k, len(b))
            s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
            for i in range(a.shape[1]):
                right = b[k0, i], b[k1, i], b[k2, i], b[k3, i]
                s0 = _add_scaled(s0, a[j0, i], right)
                s1 = _add_scaled(s1, a[j1, i], right)
                s2 = _add_scaled(s2, a[j2, i], right)
                s3 = _add_scaled(s3, a[j3, i], right)
            tile = s0, s1, s2, s3
            for row in range(j, j3 + 1):
                for column in range(k, k3 + 1):
                    out[row, column] += tile[row - j][column - k]


@kernel(inline=True)
def add_products(a: Floats, b: Floats, out: Floats) -> None:
    """`out += a @ b.T`."""
    _add_tiles(a, b, out, np.bool_(False))  # not a literal, which would compile a second copy


@kernel(inline=True)
def add_lower_products(a: Floats, b: Floats, out: Floats) -> None:
    """The same for a symmetric product. Only the lower triangle of `out` is complete."""
    _add_tiles(a, b, out, np.bool_(True))


@kernel(math="sums")
def inverse_cholesky(matrix: Floats, least_pivots: Floats) -> tuple[Floats, int]:
    """Lower triangular W with `W @ matrix @ W.T` the identity, and -1.

    Reads the lower triangle. If a column's pivot is no more than its least, that column comes back
    in place of -1, and its row of W is the combination of columns that vanishes.
    """
    size = len(matrix)
    inverse = np.zeros((size, size))
    for j in range(size):
        inverse[j, j] = 1.0
        pivot = matrix[j, j]
        for k in range(j):
            overlap = 0.0
            for i in range(k + 1):
                overlap += inverse[k, i] * matrix[j, i]
            for i in range(k + 1):
                inverse[j, i] -= overlap * inverse[k, i]
            pivot -= overlap * overlap
        if not pivot > least_pivots[j]:
            return inverse, j
        for i in range(j + 1):
            inverse[j, i] /= np.sqrt(pivot)
    return inverse, -1
