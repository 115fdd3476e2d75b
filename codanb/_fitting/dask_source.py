"""The row source for observations in Dask partitions.

Each worker passes over its partitions with the local source, and only the steps' sums travel.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .._tables.partitions import Partitions, Piece
from .source import LocalRows, RowSource, Value

if TYPE_CHECKING:
    from .distributed import Reader


class _Opener(NamedTuple):
    """All that a worker needs to make a local source of a partition."""

    reader: "Reader"
    derive: Any
    settings: tuple[int, int, int, Any]  # workers, width, chunk length and design
    clusters: Ints | None

    def open(self, number: int, piece: Piece) -> RowSource | None:
        found = replace(self.reader.read(number, piece), derive=self.derive)
        rows: RowSource = LocalRows(found, *self.settings, positions=found.positions, holds=False)
        if self.clusters is not None:
            rows = next(rows.of_clusters([self.clusters]))
        return rows if rows.n_rows else None


def _run(number: int, piece: Piece, opener: _Opener, method: str, *options: Any) -> Any:
    rows = opener.open(number, piece)
    return None if rows is None else getattr(rows, method)(*options)


def _add(one: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):  # callers look for invalid sums
        return tuple(a + b for a, b in zip(one, other, strict=True))


def _chosen(number: int, piece: Piece, reader: "Reader", rows: Mapping[int, Ints]) -> Ints:
    positions = reader.open(piece).positions
    return rows[number] if positions is None else positions[rows[number]]


@dataclass(slots=True, kw_only=True)
class DaskRows(RowSource):
    partitions: Partitions
    sizes: Mapping[int, int]
    clusters: Ints | None = None  # if only the rows of these are wanted

    @property
    def n_rows(self) -> int:
        return sum(self.sizes.values())

    def _options(self, method: str, *options: Any) -> tuple[Any, ...]:
        self.advance(1)
        found: Any = self.observations
        settings = self.workers or 1, self.width, self.chunk_length, self.design
        return _Opener(found.spread.reader, found.derive, settings, self.clusters), method, *options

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

    def _select(self, rows: Ints, keep: bool) -> "DaskRows":
        ends = np.cumsum(list(self.sizes.values()))
        shares = zip(
            self.sizes.items(), ends, np.split(rows, np.searchsorted(rows, ends)), strict=False
        )
        own = {
            number: chosen - (end - size) for (number, size), end, chosen in shares if len(chosen)
        }
        partitions = self.partitions.only(own).take(
            _chosen, self.observations.spread.reader, own, keep=keep
        )
        return replace(
            self, partitions=partitions, sizes={number: len(own[number]) for number in own}
        )

    def select(self, rows: Ints) -> "DaskRows":
        """The rows stay on the workers, so that further passes need not read the rest."""
        return self._select(rows, keep=True)

    def head(self) -> "DaskRows":
        size = min(self.chunk_length, self.n_rows)
        return self if size == self.n_rows else self._select(np.arange(size), keep=False)

    def of_clusters(self, batches: list[Ints]) -> Iterator["DaskRows"]:
        return (replace(self, clusters=batch) for batch in batches)
