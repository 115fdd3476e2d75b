"""Neighbours among many predictors, where a tree would look at nearly every row.

A matrix product gives `|a|^2 - 2ab + |b|^2`, lowered by a bound on its rounding error. That only
rules rows out: the ones that pass are judged by the exact distance.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Floats
from .jit import kernel
from .nearest import BLOCK, Best, Metric, add_gap, close_list, keep_best, open_list
from .ordering import precedes


class Screen(NamedTuple):
    x: Floats
    first_id: int
    centre: Floats
    lifted: Floats  # (n, p + 1), from `lift`


@kernel(math="sums")
def lift(x: Floats, centre: Floats, scales: Floats) -> Floats:
    """Centred, scaled rows, each followed by a little less than its squared length."""
    n_rows, p = x.shape
    lifted = np.empty((n_rows, p + 1))
    for i in range(n_rows):
        length = 0.0
        for j in range(p):
            value = (x[i, j] - centre[j]) * scales[j]
            lifted[i, j] = value
            length += value * value
        lifted[i, p] = length * (1.0 - (p + 8) * 2.0**-50)
    return lifted


@kernel(math="exact")
def search(screen: Screen, queries: Floats, metric: Metric, best: Best) -> None:
    """Improve each query's best k with these rows."""
    (n_queries, p), k = queries.shape, best.ids.shape[1]
    factors = lift(queries, screen.centre, metric.scales)
    lengths, counts = np.empty(n_queries), np.empty(n_queries, np.int64)
    # Every query's list is open at once, so its bound stays in the last column of `best`.
    keys, ids = np.empty((n_queries, 2 * k)), np.empty((n_queries, 2 * k), np.int64)
    for q in range(n_queries):
        lengths[q], factors[q, p] = factors[q, p], 1.0
        for j in range(p):
            factors[q, j] *= -2.0
        counts[q] = open_list(best, q, keys[q], ids[q])

    space = np.empty(n_queries * BLOCK)
    for start in range(0, len(screen.x), BLOCK):
        rows = screen.lifted[start : start + BLOCK]
        scores = space[: n_queries * len(rows)].reshape(n_queries, len(rows))
        np.dot(factors, rows.T, scores)
        for q in range(n_queries):
            bound, bound_id = best.distances[q, k - 1], best.ids[q, k - 1]
            threshold = bound - lengths[q]
            n_far = 0
            for i in range(len(rows)):
                n_far += scores[q, i] > threshold
            for i in range(len(rows) if n_far < len(rows) else 0):
                if scores[q, i] > threshold:
                    continue
                distance, id_ = 0.0, screen.first_id + start + i
                for j in range(p):
                    gap = screen.x[start + i, j] - queries[q, j]
                    distance = add_gap(distance, gap, metric.scales[j], metric.squared)
                keys[q, counts[q]], ids[q, counts[q]] = distance, id_
                counts[q] += precedes(distance, id_, bound, bound_id)
                if counts[q] == 2 * k:
                    bound, bound_id = keep_best(keys[q], ids[q], counts[q], k)
                    best.distances[q, k - 1], best.ids[q, k - 1] = bound, bound_id
                    counts[q], threshold = k, bound - lengths[q]
    for q in range(n_queries):
        close_list(best, q, keys[q], ids[q], counts[q])
