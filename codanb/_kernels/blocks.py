"""Linear algebra on blocks of observations, for the regressions.

A block has one row for each variable and one column for each observation, so every inner loop runs
in vector lanes however few the variables are.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.typing import Floats
from .elementary import to_bits
from .jit import kernel

# Observations in a block: whole vectors, but no power of two, whose rows would share cache sets.
BLOCK = 480

Four = tuple[float, float, float, float]


class Stored(NamedTuple):
    """Some rows of a table as they lie in memory, which spares frames a transposition."""

    values: Floats
    by_column: bool


@kernel
def window(values: Floats, start: int) -> Floats:
    """A block of an array that has a row for each variable."""
    block = np.empty((len(values), min(BLOCK, values.shape[1] - start)), values.dtype)
    for j in range(len(block)):
        np.copyto(block[j], values[j, start : start + BLOCK])
    return block


@kernel
def store(block: Floats, out: Floats, start: int) -> None:
    """The reverse of `window`."""
    for j in range(len(block)):
        np.copyto(out[j, start : start + BLOCK], block[j])


@kernel
def load(table: Stored, start: int) -> Floats:
    """The block that begins at observation `start`."""
    if table.by_column:
        return window(table.values, start)
    source = table.values[start : start + BLOCK]
    block = np.empty((source.shape[1], len(source)))
    for j in range(len(block)):
        for i in range(len(source)):
            block[j, i] = source[i, j]
    return block


@kernel
def combine(coef: Floats, block: Floats) -> Floats:
    """`coef[: len(block)].T @ block`."""
    out = np.zeros((coef.shape[1], block.shape[1]))
    for k in range(len(out)):
        for j in range(0, len(block), 4):
            j0, j1, j2, j3 = _four_from(j, len(block))
            a, b = coef[j0, k], coef[j1, k] if j1 > j0 else 0.0
            c, d = coef[j2, k] if j2 > j1 else 0.0, coef[j3, k] if j3 > j2 else 0.0
            if a != 0.0 or b != 0.0 or c != 0.0 or d != 0.0:
                for i in range(block.shape[1]):
                    out[k, i] += (
                        a * block[j0, i] + b * block[j1, i] + c * block[j2, i] + d * block[j3, i]
                    )
    return out


@kernel(inline=True, math="sums")
def _add_scaled(sums: Four, a: float, b: Four) -> Four:
    return sums[0] + a * b[0], sums[1] + a * b[1], sums[2] + a * b[2], sums[3] + a * b[3]


@kernel(inline=True)
def _four_from(first: int, count: int) -> tuple[int, int, int, int]:
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@kernel(math="sums")
def add_products(a: Floats, b: Floats, out: Floats) -> None:
    """`out += a @ b.T`. If a and b are of one length, only the lower triangle is complete.

    Sixteen sums run at once in registers, so each value that is loaded is used four times.
    """
    for j in range(0, len(a), 4):
        j0, j1, j2, j3 = _four_from(j, len(a))
        for k in range(0, j + 1 if len(a) == len(b) else len(b), 4):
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


@kernel
def scaled(block: Floats, factors: Floats) -> Floats:
    """Each observation times its factor."""
    out = np.empty(block.shape)
    for j in range(len(block)):
        for i in range(block.shape[1]):
            out[j, i] = block[j, i] * factors[i]
    return out


@kernel(math="sums")
def checksum(table: Stored, first_row: int) -> np.uint64:
    """Changes with any cell, and with any exchange of cells. Those of chunks add up."""
    values = table.values.reshape(-1)
    n_runs = len(table.values) if table.by_column else 1
    total, length = np.uint64(0), len(values) // max(n_runs, 1)
    first = first_row * (n_runs if table.by_column else table.values.shape[1])
    for run in range(n_runs):
        cells = values[run * length :]
        for i in range(length):
            position = np.uint64(2 * (first + i * n_runs + run) + 1)
            bits = np.uint64(to_bits(cells[i]))
            total += (bits ^ (bits >> np.uint64(29))) * position
    return total
