"""Kernel weights, and weighted sums of terms that are held as logs."""

from typing import Any

import numpy as np

from .._runtime.typing import Floats, Ints
from .elementary import exp, log
from .jit import kernel
from .logratio import row_sum
from .nearest import Queries, distances_to


@kernel(math="exact")
def excess_distances(points: Floats, folds: Ints, queries: Queries, shifts: Floats) -> Floats:
    """(queries, rows): by how much each column of `points` is further than the query's shift."""
    out = np.empty((len(shifts), points.shape[1]))
    for q in range(len(shifts)):
        distances, shift = out[q], shifts[q]
        distances_to(points, folds, 0, len(distances), queries, q, distances)
        for i in range(len(distances)):
            distances[i] -= shift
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


@kernel
def find_unsure(
    sums: Floats, errors: Floats, tolerances: Floats, slacks: Floats, exacting: Floats, out: Any
) -> None:
    """Set `out[query]` where one of its sums, (cells, queries, terms), may err too much.

    Each alpha, and then the weight, has a relative tolerance. A part may also err by its alpha's
    slack times the largest part, unless `exacting`, which may be empty, is positive there.
    """
    n_parts = (sums.shape[2] - 1) // len(slacks)
    for c in range(len(sums)):
        for q in range(len(out)):
            out[q] |= not errors[q, -1] < tolerances[-1] * sums[c, q, -1]
            for a in range(len(slacks)):
                first, top = a * n_parts, 0.0
                for j in range(n_parts if tolerances[a] < np.inf else 0):
                    if errors[q, first + j] <= tolerances[a] * sums[c, q, first + j]:
                        continue
                    for other in range(0 if top else n_parts):
                        top = max(top, sums[c, q, first + other])
                    strict = len(exacting) and exacting[q, j] > 0
                    out[q] |= strict or not errors[q, first + j] <= slacks[a] * top
