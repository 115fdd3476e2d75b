"""Neighbours among many predictors, where a tree would look at nearly every row.

A matrix product gives `|a|^2 - 2ab + |b|^2`, lowered by a bound on its rounding error. That only
rules rows out: the ones that pass are judged by the exact distance. Manhattan distances have no
such product, and are computed in full, a cached block of rows at a time. A handful of queries would
not repay laying the rows out for either, and read them as they are.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .jit import kernel
from .nearest import (
    BLOCK,
    NO_ROW,
    Best,
    Metric,
    add_gap,
    close_list,
    distances_to,
    keep_best,
    open_list,
)
from .ordering import precedes

_GROUP = 32


class Screen(NamedTuple):
    x: Floats
    first_id: int
    centre: Floats
    lifted: Floats  # (blocks, p + 1, BLOCK), as BLAS multiplies fastest; empty for few queries


@kernel
def lift(x: Floats, centre: Floats, scales: Floats, out: Floats) -> None:
    """Centred, scaled rows as columns, each above a little less than its squared length."""
    p, width = x.shape[1], out.shape[2]
    for block in range(len(out)):
        rows, lengths = x[block * width : (block + 1) * width], out[block, p]
        for i in range(width):
            lengths[i] = 0.0
        for j in range(p):
            for i in range(width):
                value = (rows[i, j] - centre[j]) * scales[j] if i < len(rows) else 0.0
                out[block, j, i] = value
                lengths[i] += value * value * (1.0 - (p + 8) * 2.0**-50)


@kernel(math="sums")
def _nearly_distances(rows: Floats, query: Floats, metric: Metric, out: Floats) -> None:
    """Summed in any order, and lowered by a bound on the difference that this makes."""
    for i in range(len(rows)):
        total = 0.0
        for j in range(len(query)):
            gap = abs((rows[i, j] - query[j]) * metric.scales[j])
            total += gap * (gap if metric.squared else 1.0)
        out[i] = total * (1.0 - (len(query) + 8) * 2.0**-50)


@kernel(inline=True)
def _find_passing(scores: Floats, q: int, n_rows: int, threshold: float, out: Ints) -> int:
    """List the rows whose score is not above the threshold. Nearly all are, so count by groups."""
    n_far, count = 0, 0
    for i in range(BLOCK):
        n_far += scores[q, i] > threshold
    for start in range(0, n_rows if n_far < BLOCK else 0, _GROUP):
        n_far = 0
        for i in range(_GROUP):
            n_far += scores[q, np.uint64(start + i)] > threshold
        for i in range(start, min(start + _GROUP, n_rows) if n_far < _GROUP else start):
            out[count] = i
            count += not scores[q, np.uint64(i)] > threshold
    return count


@kernel(math="exact")
def search(screen: Screen, queries: Floats, metric: Metric, best: Best) -> None:
    """Improve each query's best k with these rows."""
    (n_queries, p), k = queries.shape, best.ids.shape[1]
    by_product = metric.squared and len(screen.lifted) > 0
    factors = np.empty((n_queries, p + 1))
    lift(queries, screen.centre, metric.scales, factors.reshape(n_queries, p + 1, 1))
    lengths, counts = np.empty(n_queries), np.empty(n_queries, np.int64)
    # Every query's list is open at once, so its bound stays in the last column of `best`.
    keys, ids = np.empty((n_queries, 2 * k)), np.empty((n_queries, 2 * k), np.int64)
    for q in range(n_queries):
        lengths[q], factors[q, p] = factors[q, p] if by_product else 0.0, 1.0
        for j in range(p):
            factors[q, j] *= -2.0
        counts[q] = open_list(best, q, keys[q], ids[q])

    scores, passed = np.empty((n_queries, BLOCK)), np.empty(BLOCK, np.int64)
    for start in range(0, len(screen.x), BLOCK):
        n_rows = min(BLOCK, len(screen.x) - start)
        if by_product:
            np.dot(factors, screen.lifted[start // BLOCK], scores)
        for q in range(n_queries):
            if not len(screen.lifted):
                _nearly_distances(screen.x[start : start + BLOCK], queries[q], metric, scores[q])
            elif not by_product:
                distances_to(
                    screen.lifted[start // BLOCK], 0, n_rows, queries[q], metric, scores[q]
                )
            bound, bound_id = best.distances[q, k - 1], best.ids[q, k - 1]
            threshold = bound - lengths[q]
            for i in passed[: _find_passing(scores, q, n_rows, threshold, passed)]:
                distance, id_ = 0.0, screen.first_id + start + i
                for j in range(p):
                    gap = screen.x[start + i, j] - queries[q, j]
                    distance = add_gap(distance, gap, metric.scales[j], metric.squared)
                keys[q, counts[q]], ids[q, counts[q]] = distance, id_
                counts[q] += precedes(distance, id_, bound, bound_id)
                if counts[q] == (k if bound_id == NO_ROW else 2 * k):
                    bound, bound_id = keep_best(keys[q], ids[q], counts[q], k)
                    best.distances[q, k - 1], best.ids[q, k - 1] = bound, bound_id
                    counts[q] = k
    for q in range(n_queries):
        close_list(best, q, keys[q], ids[q], counts[q])
