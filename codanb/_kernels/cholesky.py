"""Many small positive definite systems at once, one in each lane.

The last axis holds the lanes. A symmetric matrix is packed along the first, as the rows of its
lower triangle. Its Cholesky factor takes the same places, with the diagonal inverted.
"""

import numpy as np

from .._runtime.typing import Floats
from .jit import kernel

# The diagonal grows by more than rounding can take away, so that a matrix too ill-conditioned for
# float64 gives a Newton step that is too short, not a wild one.
_RIDGE = 2.0**-50
_TINY = 1e-200


@kernel(inline=True)
def packed(row: int, column: int) -> int:
    return row * (row + 1) // 2 + column


@kernel
def pair_products(rows: Floats, out: Floats) -> None:
    """Each lane's outer product with itself, packed."""
    for p in range(len(rows)):
        for s in range(p + 1):
            a, b, product = rows[p], rows[s], out[packed(p, s)]
            for i in range(len(product)):
                product[i] = a[i] * b[i]


@kernel
def factor(matrix: Floats, size: int, floor: Floats) -> None:
    """Factor the leading `size` rows in place. `floor` is scratch space, with a value a lane."""
    for p in range(size):
        pivot = matrix[packed(p, p)]
        for i in range(len(pivot)):
            floor[i] = pivot[i] * _RIDGE + _TINY
            pivot[i] += floor[i]
        for s in range(p):
            entry, scale = matrix[packed(p, s)], matrix[packed(s, s)]
            for t in range(s):
                a, b = matrix[packed(p, t)], matrix[packed(s, t)]
                for i in range(len(entry)):
                    entry[i] -= a[i] * b[i]
            for i in range(len(entry)):
                value = entry[i] * scale[i]
                entry[i] = value
                pivot[i] -= value * value
        for i in range(len(pivot)):
            pivot[i] = 1.0 / np.sqrt(max(pivot[i], floor[i]))


@kernel(inline=True)
def _eliminate(lower: Floats, x: Floats, p: int, first: int, stop: int) -> None:
    """Solve for unknown `p`, given those from `first` to `stop`."""
    unknown, scale = x[p], lower[packed(p, p)]
    for s in range(first, stop):
        entry, known = lower[packed(max(p, s), min(p, s))], x[s]
        for i in range(len(unknown)):
            unknown[i] -= entry[i] * known[i]
    for i in range(len(unknown)):
        unknown[i] *= scale[i]


@kernel
def solve_upper(lower: Floats, x: Floats) -> None:
    """Replace `x` by the solution of `lower.T @ solution = x`."""
    for p in range(len(x) - 1, -1, -1):
        _eliminate(lower, x, p, p + 1, len(x))


@kernel
def solve(lower: Floats, x: Floats) -> None:
    """Replace `x` by the solution of `lower @ lower.T @ solution = x`."""
    for p in range(len(x)):
        _eliminate(lower, x, p, np.int64(0), p)
    solve_upper(lower, x)
