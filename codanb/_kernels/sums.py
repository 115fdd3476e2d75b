"""Add up rows of a table of terms, whose last column is their weight.

`in_logs` marks the columns that hold logs. It is None if there are none, and no code is then
compiled for them.
"""

from typing import Any

import numpy as np

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .elementary import exp, log, log1p
from .jit import kernel

SMALL_PRODUCT = 1_000_000  # OpenBLAS multiplies up to this many numbers without copying them


@borrowing
@kernel(inline=True)
def _plus(total: float, weight: float, term: float, in_logs: Any, column: int) -> float:
    if in_logs is None:
        return total + weight * term
    if not in_logs[column]:
        return total + weight * term
    term += log(weight)
    top = total if total > term else term
    return top + log1p(exp(-abs(total - term))) if top > -np.inf else top


@borrowing
@kernel(inline=True)
def add_row(table: Floats, row: int, weight: float, in_logs: Any, out: Floats, to: int) -> None:
    source, target = np.uint64(row), np.uint64(to)
    for t in range(out.shape[1]):
        out[target, t] = _plus(out[target, t], weight, table[source, t], in_logs, t)


@kernel
def add_rows(table: Floats, in_logs: Any, targets: Ints, out: Floats) -> None:
    for i in range(len(table)):
        add_row(table, i, 1.0, in_logs, out, targets[i])


@kernel
def add_product(
    weights: Floats, table: Floats, in_logs: Any, targets: Ints, out: Floats, room: Floats
) -> None:
    """`out[targets] += weights @ table`. The product is made in `room`."""
    if in_logs is None:
        np.dot(weights, table, room[: len(weights)])
        for i in range(len(weights)):
            add_row(room, i, 1.0, in_logs, out, targets[i])
    else:
        for i in range(len(weights)):
            for row in range(len(table)):
                if weights[i, row]:
                    add_row(table, row, weights[i, row], in_logs, out, targets[i])


@kernel
def running_sums(
    table: Floats,
    rows: Ints,
    distances: Floats,
    ks: Ints,
    in_logs: Any,
    carried: Floats,
    ranks: Ints,
    out: Floats,
) -> None:
    """`out[i, :, query]` is the sum over the query's `ks[i]` nearest, for rising `ks`.

    Each query's `rows` are sorted by their `distances`. A later call goes on from `ranks`, the
    number of rows read, and from `carried`: the sums inside the latest distance, and at it.
    """
    n_terms, length = table.shape[1], rows.shape[1]
    inside, edge = carried[0], carried[1]
    for i in range(len(ks)):
        for q in range(len(rows)):
            rank = ranks[q]
            while inside[q, -1] + edge[q, -1] < ks[i]:
                row = np.uint64(rows[q, rank])
                for t in range(n_terms):
                    inside[q, t] = _plus(inside[q, t], 1.0, edge[q, t], in_logs, t)
                    edge[q, t] = table[row, t]
                rank += 1
                while rank < length and distances[q, rank] == distances[q, rank - 1]:
                    row = np.uint64(rows[q, rank])
                    for t in range(n_terms):
                        edge[q, t] = _plus(edge[q, t], 1.0, table[row, t], in_logs, t)
                    rank += 1
            share = (ks[i] - inside[q, -1]) / edge[q, -1]
            for t in range(n_terms):
                out[i, t, q] = _plus(inside[q, t], share, edge[q, t], in_logs, t)
            ranks[q] = rank
