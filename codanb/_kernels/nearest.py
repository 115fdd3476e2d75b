"""What the neighbour searches share: the distance, and each query's list of the nearest so far.

Distances are sums of `((a - b) * scale)**2`, or of absolute values, rounded as NumPy rounds them,
so that rows tie exactly when they do in the plain formula.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .jit import kernel
from .ordering import select, sort_rows

BLOCK = 256  # rows that are offered to a list at one time
FARTHEST = 1e308  # stands for any overflow, so that infinity can mean "no row"


class Queries(NamedTuple):
    points: Floats
    folds: Ints  # a query does not see the rows of its own fold; empty if it sees all
    scales: Floats  # (1, p), or a row for each fold
    squared: bool


class Lists(NamedTuple):
    """Arrays of shape (queries, length). No row that was left out is nearer than a last entry.

    The other entries are in no order. Places that are not filled yet come last, at infinity.
    """

    distances: Floats
    ids: Ints


@borrowing
@kernel(inline=True)
def scale_of(queries: Queries, q: int, axis: int) -> float:
    return queries.scales[queries.folds[q] if len(queries.scales) > 1 else 0, axis]


@kernel(inline=True, math="exact")
def add_gap(total: float, gap: float, scale: float, squared: bool) -> float:
    gap = abs(gap * scale)
    total += gap * (gap if squared else 1.0)
    return total if total < FARTHEST else FARTHEST


@borrowing
@kernel(inline=True, math="exact")
def distances_to(
    points: Floats,
    folds: Ints,
    start: int,
    count: int,
    queries: Queries,
    q: int,
    out: Floats,
    at: int = 0,
) -> None:
    """To `count` columns of `points`, which has a row for each predictor.

    They go to `out` from `at` on, and those in the query's own fold are infinite.
    """
    for j in range(len(points)):
        centre, scale = queries.points[q, j], scale_of(queries, q, j)
        for i in range(count):
            gap, to = points[j, np.uint64(start + i)] - centre, np.uint64(at + i)
            out[to] = add_gap(out[to] if j else 0.0, gap, scale, queries.squared)
    if len(folds):
        own = queries.folds[q]
        for i in range(count):
            to = np.uint64(at + i)
            out[to] = np.inf if folds[np.uint64(start + i)] == own else out[to]


@borrowing
@kernel(inline=True)
def open_list(lists: Lists, q: int, keys: Floats, ids: Ints) -> int:
    """Copy a list to where candidates can gather behind it, and return its size."""
    count = 0
    while count < lists.ids.shape[1] and lists.distances[q, count] < np.inf:
        keys[count], ids[count] = lists.distances[q, count], lists.ids[q, count]
        count += 1
    return count


@borrowing
@kernel(inline=True)
def cut_list(keys: Floats, ids: Ints, count: int, length: int) -> float:
    """Keep the `length` nearest, and return the distance that a candidate must now beat."""
    select(keys, ids, 0, count, length - 1)
    return keys[length - 1]


@borrowing
@kernel(inline=True)
def close_list(lists: Lists, q: int, keys: Floats, ids: Ints, count: int) -> None:
    """A list that has just become full must have been cut."""
    length = lists.ids.shape[1]
    if count > length:
        cut_list(keys, ids, count, length)
    for i in range(min(count, length)):
        lists.distances[q, i], lists.ids[q, i] = keys[i], ids[i]


@kernel
def _clear(distances: Floats, ids: Ints) -> None:
    for q in range(len(ids)):
        for i in range(ids.shape[1]):
            distances[q, i], ids[q, i] = np.inf, -1 - i  # sorting wants distinct ids


def new_lists(*shape: int) -> Lists:
    lists = Lists(np.empty(shape), np.empty(shape, np.int64))
    _clear(*lists)
    return lists


@kernel
def settle(
    lists: Lists, horizons: Floats, counts: Floats, k: int, settled: NDArray[np.bool_]
) -> tuple[int, bool]:
    """Sort the lists, and find those that hold the k nearest rows and all that tie with them.

    No row that a list lacks is nearer than its horizon. `counts` has the number of rows under each
    id, or is empty if that is 1. The entries that a settled list does not need repeat its first id.
    Returns how many are settled, and whether any needed rows tie.
    """
    distances, ids = lists
    sort_rows(distances, ids)
    n_settled, tied, length = 0, False, ids.shape[1]
    for q in range(len(ids)):
        rank, total = 0, 0.0
        while rank < length and distances[q, rank] < horizons[q]:
            if total >= k and distances[q, rank] > distances[q, rank - 1]:
                break
            tied |= rank > 0 and distances[q, rank] == distances[q, rank - 1]
            total += counts[ids[q, rank]] if len(counts) else 1.0
            rank += 1
        tied |= total > rank
        for unused in range(rank, length):
            ids[q, unused] = ids[q, 0]
        settled[q] = total >= k
        n_settled += settled[q]
    return n_settled, tied
