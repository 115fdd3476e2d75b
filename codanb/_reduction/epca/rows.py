"""The rows that EPCA works on: put in an order of their own, merged, and summarised.

The loss has local minima, so even a difference in rounding could end in another fit. Logs are
therefore rounded to about ten digits of their spread, and parts and rows are sorted by value.
What the solver then sees does not depend on the caller's order or units.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._runtime.parallel import map_ranges, rows_per_task
from ..._runtime.typing import Floats, Ints
from ..._tables import Table

_SPREAD_BITS = 32
_FINEST_GRID = 2.0**-48
# A summary's cells are 1/4, 1/8, ... of the spread wide.
_SUMMARY_SHIFTS = range(_SPREAD_BITS - 2, _SPREAD_BITS - 8, -1)
_LEAST_SUMMARY_SAVING = 4


@dataclass(slots=True)
class Rows:
    logs: Floats  # clr values
    weights: Floats  # they sum to one


@dataclass(slots=True)
class DistinctRows(Rows):
    order: Ints  # the caller's position of each part
    ticks: Ints  # the logs, each above its part's least, in steps of `grid`
    grid: float

    @property
    def spread(self) -> float:
        """The widest range that a part's log covers, relative to each row's largest part."""
        return float(self.ticks.max()) * self.grid


def _relative_logs(parts: Table, workers: int | None) -> Floats:
    """Logs of each part over its row's largest, which unlike the mean ignores their order.

    The result is transposed, (D, n), because NumPy is slow along a short last axis.
    """
    logs = np.empty(parts.source.shape[::-1])

    def task(start: int, stop: int) -> None:
        block = logs[:, start:stop]
        block[:] = parts.source[start:stop].T
        block /= block.max(axis=0)
        np.log(block, out=block)

    map_ranges(task, parts.n_rows, max(256, rows_per_task(parts.n_columns)), workers)
    return logs


def _sort_parts(ticks: Ints) -> Ints:
    """By their totals, and any ties by a mixed moment. Whole numbers add up alike in any order."""
    totals = ticks.sum(axis=1)
    if len(np.unique(totals)) == len(totals):
        return np.argsort(totals)
    moments = ((ticks + ticks.sum(axis=0)) ** 3).sum(axis=1)
    return np.lexsort((moments, totals))


def _group(cells: Ints) -> tuple[Ints, Ints]:
    """An order of the (D, n) cells in which equal ones adjoin, and where each run starts."""
    salts = np.random.default_rng(0).integers(2**63, size=len(cells)) | 1
    hashes = np.einsum("j,ji->i", salts, cells)
    order = np.argsort(hashes)
    hashes = hashes[order]
    return order, np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]]))


def distinct_rows(parts: Table, workers: int | None) -> DistinctRows:
    logs = _relative_logs(parts, workers)
    least = logs.min(axis=1)
    spread = float((logs.max(axis=1) - least).max())
    grid = max(_FINEST_GRID, math.ldexp(1.0, math.frexp(spread or _FINEST_GRID)[1] - _SPREAD_BITS))
    logs /= grid
    ticks = np.rint(logs, out=logs).astype(np.int64)
    del logs
    offsets = np.rint(least / grid).astype(np.int64)
    ticks -= offsets[:, None]

    part_order = _sort_parts(ticks)
    ticks = ticks[part_order]
    row_order, starts = _group(ticks)
    ticks = ticks.take(row_order[starts], axis=1)
    logs = (ticks + offsets[part_order, None]) * grid
    logs -= logs.mean(axis=0)
    weights = np.diff(starts, append=parts.n_rows) / parts.n_rows
    return DistinctRows(logs.T, weights, part_order, ticks, grid)


def summarise(rows: DistinctRows, blur: float, fewest: int = 1) -> Rows:
    """Far fewer rows with much the same loss, or else `rows` themselves.

    Rows in one cell of a grid become their mean, so rare kinds of row, which shape the loss, all
    survive. The grid is the coarsest that leaves at least `fewest` rows, and moves them by a mean
    square of at most `blur`.
    """
    for shift in _SUMMARY_SHIFTS:
        order, starts = _group(rows.ticks >> shift)
        if len(starts) * _LEAST_SUMMARY_SAVING > len(order):
            break
        if len(starts) < fewest:
            continue
        logs, weights = rows.logs.T.take(order, axis=1), rows.weights[order]
        totals = np.add.reduceat(weights, starts)
        means = np.add.reduceat(logs * weights, starts, axis=1) / totals
        logs -= np.repeat(means, np.diff(starts, append=len(order)), axis=1)
        if np.einsum("ji,ji->i", logs, logs) @ weights <= blur:
            return Rows(means.T, totals)
    return rows
