"""Kernel sums over Dask partitions: each is summed as if it were all rows, and the sums add up."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._geometry.frechet import Powers
from .._kernels.nearest import Queries
from .._runtime.parallel import even_ranges, run
from .._runtime.typing import Floats, Ints
from .._tables import conform
from .metric import Metric
from .model import Method
from .output import Output, Sink, by_lane, count_lanes
from .sources import Sources
from .spread import SpreadRows


class _Sums(NamedTuple):
    """An `Output` that keeps the sums, whose weights are `exp(-rate * (distance - shift))`."""

    sums: Floats  # (cells, queries, terms)
    shifts: Floats  # (cells, queries)

    @property
    def wants_order(self) -> bool:
        return False

    def open(self, places: Ints, shifts: Floats | float = 0.0) -> Sink:
        def emit(sums: Floats, cells: Ints) -> None:
            at = np.ix_(cells, places)
            self.sums[at], self.shifts[at] = sums.swapaxes(1, 2), shifts

        return Sink(emit, len(places))

    def close(self, sink: Sink, n_cells: int) -> None:
        """Progress shows on the client."""

    def exacting(self, places: Ints) -> Floats:
        return conform(np.empty((0, 0)))

    def shifted(self, shifts: Floats, rates: Floats, powers: Powers) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            decay = (rates[:, None] * (self.shifts - shifts))[:, :, None]
            sums = self.sums * np.exp(-decay)
        return sums if powers.in_logs is None else np.where(powers.in_logs, self.sums - decay, sums)


def _sum(sources: Sources, queries: Queries, workers: int, method: Method, metric: Metric) -> _Sums:
    shape = len(method.grid), len(queries.points)
    found = _Sums(np.empty((*shape, sources.powers.n_terms)), np.empty(shape))
    method.sweep(sources, None, metric, queries, found, workers)
    return found


def _merge(powers: Powers, rates: Floats, first: _Sums, *others: _Sums) -> _Sums:
    shifts = np.min([own.shifts for own in (first, *others)], axis=0)
    total = first.shifted(shifts, rates, powers)
    for other in others:
        powers.add(total, other.shifted(shifts, rates, powers))
    return _Sums(total, shifts)


def _emit(output: Output, places: Ints, sums: Floats, span: tuple[int, int]) -> Sink:
    sink = output.open(places[slice(*span)])
    sink.emit(by_lane(sums[:, slice(*span)]), np.arange(len(sums)))
    return sink


def sweep_partitions(
    spread: SpreadRows,
    method: Method,
    metric: Metric,
    queries: Queries,
    rates: Floats,
    output: Output,
    workers: int | None,
) -> None:
    powers = spread.powers
    n_cells, merge = len(rates) * (powers.n_terms + 1), partial(_merge, powers, rates)
    for places, found in spread.passes(queries, n_cells, _sum, merge, method, metric):
        spans = even_ranges(len(places), count_lanes(powers))
        emit = partial(_emit, output, places, found.sums)
        run(emit, spans, workers, lambda sink: output.close(sink, len(rates)))
