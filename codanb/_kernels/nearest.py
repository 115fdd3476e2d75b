"""What both neighbour searches share: the distance, and each query's list of the best k so far.

Distances are sums of `((a - b) * scale)**2`, or of absolute values, rounded as NumPy rounds them,
so that rows tie exactly when they do in the plain formula.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .jit import kernel
from .ordering import select

BLOCK = 256  # rows that are offered to a list at one time
NO_ROW = 1 << 62  # the id in an empty list, which every row precedes


class Metric(NamedTuple):
    scales: Floats
    squared: bool


class Best(NamedTuple):
    """Arrays of shape (queries, k). A row is in no order, except that its worst entry is last.

    A row is either full or empty, so the first search must offer at least k rows.
    """

    distances: Floats
    ids: Ints


@kernel(inline=True, math="exact")
def add_gap(total: float, gap: float, scale: float, squared: bool) -> float:
    gap = abs(gap * scale)
    return total + gap * (gap if squared else 1.0)


@kernel(inline=True, math="exact")
def distances_to(
    points: Floats, start: int, count: int, query: Floats, metric: Metric, out: Floats
) -> None:
    """From `query` to `count` columns of `points`, which has a row for each predictor."""
    for j in range(len(query)):
        centre, scale = query[j], metric.scales[j]
        for i in range(count):
            gap = points[j, np.uint64(start + i)] - centre
            out[i] = add_gap(out[i] if j else 0.0, gap, scale, metric.squared)


@kernel
def new_list(k: int) -> tuple[Floats, Ints]:
    """Room for the best k, and for the candidates that gather until the next `keep_best`."""
    return np.empty(2 * k + BLOCK), np.empty(2 * k + BLOCK, np.int64)


@kernel(inline=True)
def open_list(best: Best, query: int, keys: Floats, ids: Ints) -> int:
    k = best.ids.shape[1]
    if best.ids[query, k - 1] == NO_ROW:
        return 0
    for i in range(k):
        keys[i], ids[i] = best.distances[query, i], best.ids[query, i]
    return k


@kernel(inline=True)
def keep_best(keys: Floats, ids: Ints, count: int, k: int) -> tuple[float, int]:
    """Cut the list to k, and return the entry that a candidate must now beat."""
    select(keys, ids, 0, count, k - 1)
    return keys[k - 1], ids[k - 1]


@kernel(inline=True)
def close_list(best: Best, query: int, keys: Floats, ids: Ints, count: int) -> None:
    k = best.ids.shape[1]
    if count > k:  # otherwise the list is as `keep_best` or `open_list` left it
        keep_best(keys, ids, count, k)
    for i in range(k):
        best.distances[query, i], best.ids[query, i] = keys[i], ids[i]
