"""The meat of a sandwich covariance: sums of the outer products of rows' or clusters' scores."""

import numpy as np

from .._runtime.typing import Floats, Ints
from .blocks import BLOCK, scaled, window
from .design import BASELINE, Terms, add_outer, add_totals, block_of
from .jit import kernel


@kernel
def meat_sums(terms: Terms, scores: Floats, weights: Floats) -> Floats:
    """The weighted sum of `kron(x x', score score')`."""
    size = terms.n_columns * len(scores)
    meat = np.zeros((size, size))
    for start in range(0, len(weights), BLOCK):
        block = window(scores, start)
        add_outer(block_of(terms, start), scaled(block, weights[start:]), block, meat)
    return meat


@kernel
def add_by_cluster(terms: Terms, scores: Floats, clusters: Ints, out: Floats) -> None:
    """Add `x score'` to `out[:, :, cluster]`."""
    for k in range(len(scores)):
        for j in range(len(terms.dense)):
            for i in range(len(clusters)):
                out[j, k, np.uint64(clusters[i])] += scores[k, i] * terms.dense[j, i]
        for factor in range(len(terms.indicators)):
            for i in range(len(clusters)):
                if terms.indicators[factor, i] != BASELINE:
                    out[terms.indicators[factor, i], k, clusters[i]] += scores[k, i]


@kernel
def _gather(values: Floats, rows: Ints) -> Floats:
    block = np.empty((len(values), len(rows)), values.dtype)
    for j in range(len(block)):
        for i in range(len(rows)):
            block[j, i] = values[j, np.uint64(rows[i])]
    return block


@kernel
def sums_by_cluster(
    terms: Terms, scores: Floats, precision: Floats, clusters: Ints, n_clusters: int
) -> tuple[Floats, Floats]:
    """For each cluster, the sums of `x score'` and `precision * x x'`."""
    bounds = np.zeros(n_clusters + 1, np.int64)
    for cluster in clusters:
        bounds[cluster + 1] += 1
    for cluster in range(n_clusters):
        bounds[cluster + 1] += bounds[cluster]
    order, filled = np.empty(len(clusters), np.int64), bounds.copy()
    for i in range(len(clusters)):
        order[filled[clusters[i]]] = i
        filled[clusters[i]] += 1

    size = terms.n_columns
    totals, grams = np.zeros((n_clusters, size, len(scores))), np.zeros((n_clusters, size, size))
    for cluster in range(n_clusters):
        members = order[bounds[cluster] : bounds[cluster + 1]]
        for start in range(0, len(members), BLOCK):
            rows = members[start : start + BLOCK]
            block = Terms(_gather(terms.dense, rows), _gather(terms.indicators, rows), size)
            own = _gather(precision, rows)
            add_totals(block, _gather(scores, rows), totals[cluster])
            add_outer(block, own, own[:0], grams[cluster])
    return totals, grams
