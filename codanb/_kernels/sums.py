"""Add up rows of a table of terms, whose last column is their weight.

`in_logs` marks the columns that hold logs. It is None if there are none, and no code is then
compiled for them.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .elementary import exp, log, log1p
from .jit import kernel


class WeightedLists(NamedTuple):
    """List i runs from `starts[i]` to `starts[i + 1]`, and its rows rise."""

    rows: Ints
    weights: Floats
    starts: Ints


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


@kernel
def add_lists(
    table: Floats, first: int, lists: WeightedLists, cursors: Ints, in_logs: Any, out: Floats
) -> None:
    """Add to `out[i]` what list i has of `table`, which holds the rows from number `first` on.

    A list is read from its cursor, which moves up to the first row beyond the table.
    """
    rows, weights, starts = lists
    for i in range(len(out)):
        at = stop = cursors[i]
        while stop < starts[i + 1] and rows[stop] < first + len(table):
            stop += 1
        cursors[i] = stop
        while at + 4 <= stop:  # four at a time, since storing the total is the slow part
            a, b = rows[at] - first, rows[at + 1] - first
            c, d = rows[at + 2] - first, rows[at + 3] - first
            wa, wb, wc, wd = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
            for t in range(out.shape[1]):
                total = _plus(out[i, t], wa, table[np.uint64(a), t], in_logs, t)
                total = _plus(total, wb, table[np.uint64(b), t], in_logs, t)
                total = _plus(total, wc, table[np.uint64(c), t], in_logs, t)
                out[i, t] = _plus(total, wd, table[np.uint64(d), t], in_logs, t)
            at += 4
        for rest in range(at, stop):
            row, weight = np.uint64(rows[rest] - first), weights[rest]
            for t in range(out.shape[1]):
                out[i, t] = _plus(out[i, t], weight, table[row, t], in_logs, t)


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
