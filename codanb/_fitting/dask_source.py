"""The row source for observations in Dask partitions.

Each worker passes over its partitions with the local source, and only the steps' sums travel.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._runtime.parallel import even_ranges
from .._runtime.typing import Floats, Ints
from .._tables.partitions import Partitions, Piece, join_pieces, take_rows
from .source import LocalRows, RowSource, Value

if TYPE_CHECKING:
    from .distributed import Reader


class _Opener(NamedTuple):
    """All that a worker needs to make a local source of a partition."""

    reader: "Reader"
    derive: Any
    settings: tuple[int, int, int, Any]  # workers, width, chunk length and design
    clusters: Ints | None
    n_first: Mapping[int, int] | None

    def open(self, number: int, piece: Piece) -> RowSource | None:
        found = replace(self.reader.read(number, piece), derive=self.derive)
        rows: RowSource = LocalRows(found, *self.settings, positions=found.positions, holds=False)
        if self.clusters is not None:
            rows = next(rows.of_clusters([self.clusters]))
        if self.n_first is not None:
            rows = rows.select(np.arange(self.n_first[number]))
        return rows if rows.n_rows else None


def _run(number: int, piece: Piece, opener: _Opener, method: str, *options: Any) -> Any:
    rows = opener.open(number, piece)
    return None if rows is None else getattr(rows, method)(*options)


def _add(one: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):  # callers look for invalid sums
        return tuple(a + b for a, b in zip(one, other, strict=True))


def _chosen(number: int, piece: Piece, reader: "Reader", rows: Mapping[int, Ints]) -> Piece:
    positions = reader.open(piece).positions
    return take_rows(piece, rows[number] if positions is None else positions[rows[number]])


@dataclass(slots=True, kw_only=True)
class DaskRows(RowSource):
    partitions: Partitions
    sizes: Mapping[int, int]
    clusters: Ints | None = None  # if only the rows of these are wanted
    is_head: bool = False  # then only the first rows are, as many as `sizes` says

    @property
    def n_rows(self) -> int:
        return sum(self.sizes.values())

    def _options(self, method: str, *options: Any) -> tuple[Any, ...]:
        self.advance(1)
        found: Any = self.observations
        settings = self.workers or 1, self.width, self.chunk_length, self.design
        wanted = self.clusters, self.sizes if self.is_head else None
        return _Opener(found.spread.reader, found.derive, settings, *wanted), method, *options

    def collect(self, step: Callable[..., Value], *options: Any) -> list[Value]:
        found = self.partitions.collect(_run, *self._options("collect", step, *options))
        return [value for values in found.values() for value in values]

    def reduce(self, step: Callable[..., tuple[Any, ...]], *options: Any) -> tuple[Any, ...]:
        return self.partitions.reduce(_run, _add, *self._options("reduce", step, *options))

    def fold(
        self,
        step: Callable[..., Any],
        add: Callable[..., object],
        shapes: list[tuple[int, ...]],
        *options: Any,
    ) -> tuple[Floats, ...]:
        return self.partitions.reduce(
            _run, _add, *self._options("fold", step, add, shapes, *options)
        )

    def _by_partition(self, rows: Ints) -> dict[int, Ints]:
        starts = np.cumsum([0, *self.sizes.values()])
        shares = zip(
            self.sizes, starts, np.split(rows, rows.searchsorted(starts[1:])), strict=False
        )
        return {number: chosen - start for number, start, chosen in shares if len(chosen)}

    def select(self, rows: Ints) -> LocalRows:
        """For a sample of bounded size, which comes to the client for its many short passes."""
        own = self._by_partition(rows)
        reader = self.observations.spread.reader
        pieces = self.partitions.only(own).collect(_chosen, reader, own)
        found = reader.read(min(own), join_pieces(list(pieces.values())))
        found = replace(found, derive=self.observations.derive)
        return LocalRows(found, self.workers, self.width, self.chunk_length, self.design)

    def head(self) -> "DaskRows":
        """The same rows as in memory, which gives the same design and so the same Newton steps."""
        if self.n_rows <= self.chunk_length:
            return self
        rows = np.arange(even_ranges(self.n_rows, self.chunk_length)[0][1])
        sizes = {number: len(own) for number, own in self._by_partition(rows).items()}
        return replace(self, partitions=self.partitions.only(sizes), sizes=sizes, is_head=True)

    def of_clusters(self, batches: list[Ints]) -> Iterator["DaskRows"]:
        return (replace(self, clusters=batch) for batch in batches)
