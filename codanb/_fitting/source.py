"""The row source: the only way in which a regression passes over its observations.

A pass calls a step, which is a module-level function, on each chunk of rows. How the rows are cut
does not depend on the number of workers, and results merge in order.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from .._kernels.blocks import BLOCK, Stored
from .._kernels.design import Terms
from .._runtime.parallel import CELLS_PER_TASK, even_ranges, run
from .._runtime.typing import Floats, Ints
from .._tables import Table, check_fits_in_memory, conform
from .lazy import lazy
from .observations import Observations

Value = TypeVar("Value")

_MOST_HELD_CELLS = 1 << 21  # up to this size, chunks are prepared once and kept for later passes
_CELLS_PER_CHUNK = 3 << 16
_LEAST_CHUNK = 2 * BLOCK
_ROW_OVERHEAD = 50  # what reading a row costs, in multiplications
_MERGE_COST = 8  # what merging a cell of a chunk's Hessian costs, likewise

_ONES, _ZEROS = conform(np.ones(CELLS_PER_TASK)), conform(np.zeros(CELLS_PER_TASK))


class Encoder(Protocol):
    def terms(self, chunk: "Chunk") -> Terms: ...


def as_stored(values: Any) -> Stored:
    if values.shape[1] <= 1 or values.strides[0] < values.strides[1]:
        return Stored(conform(values.T), True)
    return Stored(conform(values), False)


class Chunk:
    """Some rows of the observations. Each field is read when a step first asks for it."""

    def __init__(self, observations: Observations, rows: slice | Ints, design: Any) -> None:
        self.observations, self.rows, self.design = observations, rows, design
        self.size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)

    def position(self, row: int) -> int:
        """Where a row of this chunk stands in the caller's data."""
        own = self.rows.start + row if isinstance(self.rows, slice) else int(self.rows[row])
        return self.observations.first_row + own

    def read(self, table: Table | None) -> Stored:
        if table is None:
            return as_stored(np.empty((self.size, 0)))
        if isinstance(self.rows, slice):
            return as_stored(table.source[self.rows])
        return as_stored(table.take(self.rows) if table.in_row_order else table.source[self.rows])

    def _column(self, table: Table | None, default: Floats) -> Floats:
        return default[: self.size] if table is None else self.read(table).values[0]

    @lazy
    def covariates(self) -> Stored:
        return self.read(self.observations.numeric)

    @lazy
    def codes(self) -> list[Ints]:
        covariates = self.observations.covariates
        return [] if covariates is None else [codes[self.rows] for codes in covariates.codes]

    @lazy
    def derived(self) -> Stored:
        """What the parts become, or the parts themselves if the design takes their ilr."""
        derive = self.observations.derive
        if derive is None:
            return self.read(self.observations.parts)
        return as_stored(derive(self.observations, self.rows))

    @lazy
    def of_precision(self) -> "Chunk":
        """The same rows, with the precision's predictors as their covariates."""
        return Chunk(Observations(self.observations.precision), self.rows, None)

    @lazy
    def terms(self) -> Terms:
        return self.design.terms(self)

    @lazy
    def y(self) -> Stored:
        return self.read(self.observations.y)

    @property
    def y_columns(self) -> Floats:
        """A view of y with a row for each of its columns."""
        return self.y.values if self.y.by_column else self.y.values.T

    @lazy
    def offset(self) -> Floats:
        exposure = self.observations.exposure
        if exposure is None:
            return _ZEROS[: self.size]
        sizes = exposure.whole()[0] if len(exposure.shape) == 1 else self.read(exposure).values[0]
        return np.broadcast_to(np.log(sizes), self.size)

    @lazy
    def relative_weights(self) -> Floats:
        """These have mean 1."""
        found = self.observations
        if not found.weights_vary:
            return _ONES[: self.size]
        return conform(self._column(found.weights, _ONES) / found.mean_weight)

    @property
    def frequencies(self) -> Floats:
        return self._column(self.observations.frequencies, _ONES)

    @lazy
    def weights(self) -> Floats:
        """Each row's factor in the loss: its relative weight times its frequency."""
        if not self.observations.weights_vary:
            return self.frequencies
        return conform(self.frequencies * self.relative_weights)

    @lazy
    def clusters(self) -> Ints:
        assert self.observations.clusters is not None
        return self.observations.clusters.codes[self.rows]


def _no_progress(steps: int) -> None:
    pass


@dataclass(slots=True)
class RowSource:
    """Use it inside `serial_blas` if a step calls BLAS."""

    observations: Observations
    workers: int | None
    width: int  # numbers that a step holds for each row
    chunk_length: int
    design: Any = None  # gives each chunk its `terms`
    advance: Callable[[int], None] = _no_progress  # is told of each pass

    @property
    def n_rows(self) -> int:
        raise NotImplementedError

    def collect(self, step: Callable[..., Value], *options: Any) -> list[Value]:
        """Each chunk's `step(chunk, *options)`."""
        raise NotImplementedError

    def reduce(self, step: Callable[..., tuple[Any, ...]], *options: Any) -> tuple[Any, ...]:
        """Add up, field by field, the tuples of numbers and new arrays that the step returns."""
        raise NotImplementedError

    def fold(
        self,
        step: Callable[..., Any],
        add: Callable[..., object],
        shapes: list[tuple[int, ...]],
        *options: Any,
    ) -> tuple[Floats, ...]:
        """For sums too large to make for each chunk: `add(result, *totals)` updates them."""
        raise NotImplementedError

    def map(self, step: Callable[..., Floats], shape: tuple[int, ...], *options: Any) -> Floats:
        """Join the step's results, which have this shape for each row."""
        raise ValueError("This needs all rows on one machine. Call .compute() on the arguments.")

    def select(self, rows: Ints) -> "RowSource":
        """Some of the rows, in ascending order, with the weights that they have here."""
        raise NotImplementedError

    def head(self) -> "RowSource":
        """The first chunk, which is this very source if it has no more."""
        raise NotImplementedError

    def of_clusters(self, batches: list[Ints]) -> Iterator["RowSource"]:
        """The rows of each batch of clusters. No cluster is in two."""
        raise NotImplementedError

    def sample(self, size: int, seed: int = 0) -> "RowSource":
        return self.select(np.sort(np.random.default_rng(seed).integers(self.n_rows, size=size)))

    def with_design(self, design: Encoder) -> "RowSource":
        """This source, from now on under another design."""
        self.design = design
        return self


@dataclass(slots=True)
class LocalRows(RowSource):
    positions: Ints | None = None
    holds: bool = True  # whether chunks that are few may be kept for later passes
    _held: list[Chunk] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return self.observations.n_given if self.positions is None else len(self.positions)

    def _chunk(self, span: tuple[int, int]) -> Chunk:
        rows = slice(*span) if self.positions is None else self.positions[span[0] : span[1]]
        return Chunk(self.observations, rows, self.design)

    def _chunks(self) -> list[Chunk]:
        if self._held:
            return self._held
        chunks = [self._chunk(span) for span in even_ranges(self.n_rows, self.chunk_length)]
        if self.holds and self.n_rows * self.width <= _MOST_HELD_CELLS:
            self._held = chunks
        return chunks

    def accumulate(
        self, step: Callable[..., Any], add: Callable[[Any], object], *options: Any
    ) -> None:
        """Call `add(step(chunk, *options))` for each chunk, in order and one at a time."""
        chunks = self._chunks()

        def task(chunk: Chunk) -> Any:
            with np.errstate(all="ignore"):  # callers look for invalid sums
                return step(
                    chunk if self._held else Chunk(self.observations, chunk.rows, self.design),
                    *options,
                )

        run(task, chunks, self.workers, add)
        self.advance(1)

    def collect(self, step: Callable[..., Value], *options: Any) -> list[Value]:
        results: list[Value] = []
        self.accumulate(step, results.append, *options)
        return results

    def reduce(self, step: Callable[..., tuple[Any, ...]], *options: Any) -> tuple[Any, ...]:
        totals: list[Any] = []

        def add(partial: tuple[Any, ...]) -> None:
            if not totals:
                return totals.extend(partial)
            with np.errstate(all="ignore"):
                for i, value in enumerate(partial):
                    totals[i] += value

        self.accumulate(step, add, *options)
        return tuple(totals)

    def fold(
        self,
        step: Callable[..., Any],
        add: Callable[..., object],
        shapes: list[tuple[int, ...]],
        *options: Any,
    ) -> tuple[Floats, ...]:
        totals = tuple(map(np.zeros, shapes))
        self.accumulate(step, lambda found: add(found, *totals), *options)
        return totals

    def map(self, step: Callable[..., Floats], shape: tuple[int, ...], *options: Any) -> Floats:
        check_fits_in_memory((self.n_rows, *shape), "The result", "Pass fewer rows at a time.")
        out, filled = np.empty((self.n_rows, *shape)), 0

        def add(values: Floats) -> None:
            nonlocal filled
            out[filled : filled + len(values)] = values
            filled += len(values)

        self.accumulate(step, add, *options)
        return out

    def select(self, rows: Ints) -> "LocalRows":
        positions = rows if self.positions is None else self.positions[rows]
        return replace(self, positions=positions, advance=_no_progress, _held=[])

    def of_clusters(self, batches: list[Ints]) -> Iterator["RowSource"]:
        clusters = self.observations.clusters
        assert clusters is not None
        if len(batches) == 1 and len(batches[0]) == len(clusters.levels):
            yield self
        elif batches:
            places = np.full(len(clusters.levels), len(batches), np.min_scalar_type(len(batches)))
            for place, batch in enumerate(batches):
                places[batch] = place
            places = places[
                clusters.codes if self.positions is None else clusters.codes[self.positions]
            ]
            ends = np.cumsum(np.bincount(places))[: len(batches)]
            yield from map(self.select, np.split(np.argsort(places, kind="stable"), ends)[:-1])

    def head(self) -> "LocalRows":
        chunks = self._chunks()
        if len(chunks) == 1:
            return self
        return replace(self.select(np.arange(chunks[0].size)), _held=self._held[:1])

    def with_design(self, design: Encoder) -> "LocalRows":
        for chunk in self._held:
            chunk.design = design
            chunk.__dict__.pop("terms", None)
        self.design = design
        return self


def open_rows(
    observations: Observations, workers: int | None, width: int, n_summed: int = 0
) -> RowSource:
    """For steps that hold `width` numbers a row, and return a square matrix of size `n_summed`."""
    worth_merging = _MERGE_COST * n_summed**2 // (width**2 + _ROW_OVERHEAD)
    length = min(CELLS_PER_TASK, max(_LEAST_CHUNK, _CELLS_PER_CHUNK // width, worth_merging))
    if (spread := observations.spread) is None:
        return LocalRows(observations, workers, width, length, positions=observations.positions)
    from .dask_source import DaskRows

    partitions = spread.partitions_of(observations)
    return DaskRows(observations, workers, width, length, partitions=partitions, sizes=spread.sizes)
