"""Kernel weights, and weighted sums of terms that are held as logs."""

import numpy as np

from .._runtime.typing import Floats
from .elementary import exp, log
from .jit import kernel
from .logratio import row_sum
from .nearest import Metric, distances_to


@kernel(math="exact")
def excess_distances(x: Floats, queries: Floats, nearest: Floats, metric: Metric) -> Floats:
    """(queries, rows): how much further each row is than the query's nearest one."""
    points, out = np.empty((x.shape[1], len(x))), np.empty((len(queries), len(x)))
    for j in range(x.shape[1]):
        for i in range(len(x)):
            points[j, i] = x[i, j]
    for q in range(len(queries)):
        distances, least = out[q], nearest[q]
        distances_to(points, 0, len(x), queries[q], metric, distances)
        for i in range(len(x)):
            distances[i] = distances[i] - least if distances[i] > least else 0.0
    return out


@kernel
def decay(excess: Floats, rates: Floats, out: Floats) -> None:
    """`out[r] = exp(-rates[r] * excess)`, for a flat `excess`."""
    for r in range(len(rates)):
        rate = rates[r]
        for i in range(len(excess)):
            out[r, i] = exp(-rate * excess[i])


@kernel
def log_product(terms: Floats, excess: Floats, rates: Floats, out: Floats) -> None:
    """`out[j, r, q] = log(sum(exp(terms[j] - rates[r] * excess[q])))`, which never overflows."""
    logs = np.empty((1, terms.shape[1]))
    for j in range(len(terms)):
        for r in range(len(rates)):
            for q in range(len(excess)):
                top = -np.inf
                for i in range(terms.shape[1]):
                    logs[0, i] = terms[j, i] - rates[r] * excess[q, i]
                    top = max(top, logs[0, i])
                for i in range(terms.shape[1]):
                    logs[0, i] = exp(logs[0, i] - top)
                out[j, r, q] = top + log(row_sum(logs, 0)) if top > -np.inf else top
