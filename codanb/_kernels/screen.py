"""Neighbours among many predictors, where a tree would look at nearly every row.

Rows are ranked by a lower bound on their distance: `|a|^2 - 2ab + |b|^2` from a matrix product, or
the Manhattan distance in any order, less a bound on the rounding error. Single precision serves as
well as double, since the exact distance is then taken for the rows that rank first.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Floats, Ints
from .jit import kernel
from .nearest import Lists, Queries, add_gap, close_list, cut_list, open_list, scale_of

_GROUP = 32
_LARGEST = 2.0**40  # moving values to within it only shortens distances, and nothing overflows


class Frame(NamedTuple):
    """Coordinates in which typical rows have values near 1."""

    centre: Floats
    scales: Floats
    squared: bool
    error: float  # of a distance, relative to the lengths of both its ends


@kernel(math="sums")
def lift(x: Floats, frame: Frame, out: NDArray[Any]) -> None:
    """Rows in the frame, each followed by its own part of the lower bound."""
    p, centre, scales = x.shape[1], frame.centre, frame.scales
    for i in range(len(x)):
        length = 0.0
        for j in range(p):
            value = (x[i, j] - centre[j]) * scales[j]
            value = value if value < _LARGEST else _LARGEST
            value = value if value > -_LARGEST else -_LARGEST
            out[i, j] = value
            length += abs(value) * (abs(value) if frame.squared else 1.0)
        out[i, p] = length * (frame.squared - frame.error)


@kernel
def _manhattan(rows: NDArray[Any], columns: NDArray[Any], out: NDArray[Any]) -> None:
    for i in range(len(rows)):
        for q in range(out.shape[1]):
            out[i, q] = rows[i, -1]
        for j in range(rows.shape[1] - 1):
            value = rows[i, j]
            for q in range(out.shape[1]):
                out[i, q] += abs(value - columns[j, q])


@kernel
def search(
    x: Floats,
    first_id: int,
    folds: tuple[Ints, Ints],
    frame: Frame,
    columns: NDArray[Any],
    lists: Lists,
) -> None:
    """Improve the lists, whose distances are lower bounds less the query's own part.

    `folds` has those of the rows and of the queries. `columns` has the lifted queries, times -2 if
    the distance is squared, above a row of ones.
    """
    (n_queries, length), size = lists.ids.shape, min(max(64, x.shape[1]), 512, len(x))
    keys, ids = np.empty((n_queries, 2 * length)), np.empty((n_queries, 2 * length), np.int64)
    counts, bounds = np.empty(n_queries, np.int64), np.empty(n_queries, columns.dtype)
    for q in range(n_queries):
        counts[q], bounds[q] = open_list(lists, q, keys[q], ids[q]), lists.distances[q, -1]
    lifted = np.empty((size, len(columns)), columns.dtype)
    scores = np.empty((size, n_queries), columns.dtype)
    row_folds, query_folds = folds
    for start in range(0, len(x), size):
        n_rows = min(size, len(x) - start)
        lift(x[start : start + size], frame, lifted)
        if frame.squared:
            np.dot(lifted[:n_rows], columns, scores[:n_rows])
        else:
            _manhattan(lifted[:n_rows], columns, scores)
        for i in range(n_rows):
            # Nearly no row passes, so look at all queries at once, then at groups of them.
            passes = False
            for q in range(n_queries):
                passes |= scores[i, q] < bounds[q]
            for group in range(0, n_queries if passes else 0, _GROUP):
                passes = group + _GROUP > n_queries
                for q in range(0 if passes else _GROUP):
                    passes |= scores[i, np.uint64(group + q)] < bounds[np.uint64(group + q)]
                for q in range(group, min(group + _GROUP, n_queries) if passes else group):
                    if not scores[i, np.uint64(q)] < bounds[np.uint64(q)]:
                        continue
                    if len(row_folds) and row_folds[first_id + start + i] == query_folds[q]:
                        continue
                    keys[q, counts[q]], ids[q, counts[q]] = scores[i, q], first_id + start + i
                    counts[q] += 1
                    if counts[q] == (2 * length if bounds[q] < np.inf else length):
                        bounds[q], counts[q] = cut_list(keys[q], ids[q], counts[q], length), length
    for q in range(n_queries):
        close_list(lists, q, keys[q], ids[q], counts[q])


@kernel(math="exact")
def measure(rows: Floats, queries: Queries, corner: tuple[int, int], distances: Floats) -> None:
    """Make exact a block of `distances` that starts at `corner`. `rows` has its shape, and p."""
    totals = np.empty(rows.shape[1])
    for i in range(len(rows)):
        q = corner[0] + i
        for j in range(rows.shape[2]):
            centre, scale = queries.points[q, j], scale_of(queries, q, j)
            for at in range(len(totals)):
                gap = rows[i, at, j] - centre
                totals[at] = add_gap(totals[at] if j else 0.0, gap, scale, queries.squared)
        for at in range(len(totals)):
            if distances[q, corner[1] + at] < np.inf:
                distances[q, corner[1] + at] = totals[at]
