"""Products with chosen columns of a design, and a Cholesky factor that follows the choice.

A design is transposed: `design[j]` is column j. Products take four columns at once, so that each
value that is loaded serves several sums. A factor is upper triangular, with `upper.T @ upper` the
matrix. Ranges that do not start at 0 are unsigned, which lets them vectorise.
"""

import numpy as np

from .._runtime.typing import Floats, Ints
from .jit import kernel

_ROWS_IN_CACHE = 1024
_COLUMNS_PER_SOLVE = 8
# The diagonal grows by this share, so that dependent columns can be factored. A step then runs far
# along their null direction, until one of them reaches zero; equal columns share their coefficient.
_RIDGE = 1e-9
_TINY = 1e-100


@kernel(inline=True)
def _four(columns: Ints, first: int) -> tuple[int, int, int, int]:
    """Four columns from `first` on. The last one stands in for any beyond the end."""
    last = len(columns) - 1
    return (
        columns[first],
        columns[min(first + 1, last)],
        columns[min(first + 2, last)],
        columns[min(first + 3, last)],
    )


@kernel(math="sums")
def column_products(design: Floats, columns: Ints, vector: Floats, out: Floats) -> None:
    """`out[columns] = design[columns] @ vector`."""
    for first in range(0, len(columns), 4):
        a, b, c, d = _four(columns, first)
        sum_a = sum_b = sum_c = sum_d = 0.0
        for i in range(len(vector)):
            sum_a += design[a, i] * vector[i]
            sum_b += design[b, i] * vector[i]
            sum_c += design[c, i] * vector[i]
            sum_d += design[d, i] * vector[i]
        out[a], out[b], out[c], out[d] = sum_a, sum_b, sum_c, sum_d


@kernel
def combine_columns(design: Floats, columns: Ints, coef: Floats, out: Floats) -> None:
    """`out[:] = coef[columns] @ design[columns]`."""
    for i in range(len(out)):
        out[i] = 0.0
    for first in range(0, len(columns), 4):
        a, b, c, d = _four(columns, first)
        of_a, of_b = coef[a], coef[b] if b != a else 0.0
        of_c, of_d = coef[c] if c != b else 0.0, coef[d] if d != c else 0.0
        for i in range(len(out)):
            pair = of_a * design[a, i] + of_b * design[b, i]
            out[i] += pair + (of_c * design[c, i] + of_d * design[d, i])


@kernel(math="sums")
def _add_tiles(
    design: Floats, columns: Ints, start: int, four: Floats, n_rows: int, out: Floats
) -> None:
    """`out += four @ design[columns, start : start + n_rows].T`, in tiles of 4 by 4."""
    offset = np.uint64(start)
    for first in range(0, len(columns), 4):
        a, b, c, d = _four(columns, first)
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
        for i in range(np.uint64(n_rows)):
            v0, v1, v2, v3 = four[0, i], four[1, i], four[2, i], four[3, i]
            x = design[a, offset + i]
            a0, a1, a2, a3 = a0 + x * v0, a1 + x * v1, a2 + x * v2, a3 + x * v3
            x = design[b, offset + i]
            b0, b1, b2, b3 = b0 + x * v0, b1 + x * v1, b2 + x * v2, b3 + x * v3
            x = design[c, offset + i]
            c0, c1, c2, c3 = c0 + x * v0, c1 + x * v1, c2 + x * v2, c3 + x * v3
            x = design[d, offset + i]
            d0, d1, d2, d3 = d0 + x * v0, d1 + x * v1, d2 + x * v2, d3 + x * v3
        tile = (a0, a1, a2, a3), (b0, b1, b2, b3), (c0, c1, c2, c3), (d0, d1, d2, d3)
        for p in range(4):
            for s in range(4):
                out[s, first + p] += tile[p][s]


@kernel
def gram_rows(design: Floats, columns: Ints, first: int, weights: Floats) -> Floats:
    """The rows from `first` on of the weighted Gram matrix of `columns`, up to the diagonal."""
    size = len(columns)
    rows = np.zeros((size - first + 3, size + 3))
    four = np.empty((4, min(len(weights), _ROWS_IN_CACHE)))
    for start in range(0, len(weights), _ROWS_IN_CACHE):
        n_rows, offset = min(_ROWS_IN_CACHE, len(weights) - start), np.uint64(start)
        for new in range(first, size, 4):
            for s, column in enumerate(_four(columns, new)):
                for i in range(np.uint64(n_rows)):
                    four[s, i] = weights[offset + i] * design[column, offset + i]
            _add_tiles(design, columns[: new + 4], start, four, n_rows, rows[new - first :])
    return rows[: size - first]


@kernel
def solve_lower(upper: Floats, size: int, vectors: Floats) -> None:
    """Replace each of `vectors` by the solution of `upper.T @ solution = vector`."""
    for first in range(0, size, 4):
        stop = min(first + 4, size)
        for p in range(first, stop):
            inverse = 1.0 / upper[p, p]
            for v in range(len(vectors)):
                value = vectors[v, p]
                for s in range(first, p):
                    value -= upper[s, p] * vectors[v, s]
                vectors[v, p] = value * inverse
        for v in range(len(vectors) if stop < size else 0):
            a, b = vectors[v, first], vectors[v, first + 1]
            c, d = vectors[v, first + 2], vectors[v, first + 3]
            for j in range(np.uint64(stop), np.uint64(size)):
                pair = a * upper[first, j] + b * upper[first + 1, j]
                vectors[v, j] -= pair + (c * upper[first + 2, j] + d * upper[first + 3, j])


@kernel(math="sums")
def solve_upper(upper: Floats, size: int, vector: Floats) -> None:
    """Replace `vector` by the solution of `upper @ solution = vector`."""
    for stop in range(size, 0, -4):
        first = max(stop - 4, 0)
        if stop < size:
            b, c, d = min(first + 1, stop - 1), min(first + 2, stop - 1), stop - 1
            sum_a = sum_b = sum_c = sum_d = 0.0
            for j in range(np.uint64(stop), np.uint64(size)):
                sum_a += upper[first, j] * vector[j]
                sum_b += upper[b, j] * vector[j]
                sum_c += upper[c, j] * vector[j]
                sum_d += upper[d, j] * vector[j]
            sums = sum_a, sum_b, sum_c, sum_d
            for p in range(first, stop):
                vector[p] -= sums[p - first]
        for p in range(stop - 1, first - 1, -1):
            vector[p] /= upper[p, p]
            for s in range(first, p):
                vector[s] -= upper[s, p] * vector[p]


@kernel(math="sums")
def dot(a: Floats, b: Floats, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += a[j] * b[j]
    return total


@kernel
def append_to_factor(upper: Floats, size: int, rows: Floats) -> None:
    """Grow a factor of `size` columns by the matrix's next `rows`, which are overwritten."""
    for first in range(0, len(rows), _COLUMNS_PER_SOLVE):
        group, known = rows[first : first + _COLUMNS_PER_SOLVE], size + first
        solve_lower(upper, known, group)
        for new in range(len(group)):
            row, place = group[new], known + new
            for p in range(known, place):
                row[p] = (row[p] - dot(row, group[p - known], p)) / upper[p, p]
            least = _RIDGE * row[place] + _TINY
            row[place] = np.sqrt(max(row[place] - dot(row, row, place), 0.0) + least)
            for p in range(place + 1):
                upper[p, place] = row[p]


@kernel
def drop_from_factor(upper: Floats, size: int, place: int, solved: Floats) -> None:
    """Take out a column by Givens rotations, and keep `solved`, from `solve_lower`, up to date."""
    one, last = np.uint64(1), np.uint64(size - 1)
    for p in range(place + 1):
        for j in range(np.uint64(place), last):
            upper[p, j] = upper[p, j + one]
    for p in range(place, size - 1):
        norm = np.sqrt(upper[p, p] ** 2 + upper[p + 1, p + 1] ** 2)
        cos, sin = upper[p, p] / norm, upper[p + 1, p + 1] / norm
        above, below = upper[p], upper[p + 1]
        for j in range(np.uint64(p), last):
            a, b = above[j], below[j + one]
            above[j], below[j] = cos * a + sin * b, cos * b - sin * a
        for v in range(len(solved)):
            a, b = solved[v, p], solved[v, p + 1]
            solved[v, p], solved[v, p + 1] = cos * a + sin * b, cos * b - sin * a
