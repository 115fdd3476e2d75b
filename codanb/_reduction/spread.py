"""Compositions that lie in Dask partitions, and passes over them."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Any, TypeVar

from .._runtime.typing import Data
from .._tables import Table, read_table
from .._tables.partitions import Partitions, Piece, partition, threads_per_task, with_length

Value = TypeVar("Value")


def _read_x(number: int, piece: Piece) -> Table:
    return read_table(piece["x"], "x")


def _run(
    number: int,
    piece: Piece,
    read: Callable[[int, Piece], Table],
    step: Callable[..., Value],
    *options: Any,
) -> Value:
    return step(number, read(number, piece), *options)


def add_fields(one: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(add, one, other))


@dataclass(frozen=True, eq=False)
class SpreadParts:
    """A step is a module-level function of a partition's number, its parts, threads and options."""

    partitions: Partitions
    read: Callable[[int, Piece], Table]  # gives unchecked parts
    like: Table  # has the name and the columns
    workers: int  # threads for each partition

    @classmethod
    def of(cls, x: Data, workers: int | None) -> "SpreadParts":
        partitions = partition({"x": x})
        return cls(partitions, _read_x, partitions.outline("x", "row"), threads_per_task(workers))

    def outline(self, n_rows: int) -> Table:
        return with_length(self.like, n_rows)

    def reduce(
        self, step: Callable[..., Value], merge: Callable[[Value, Value], Value], *options: Any
    ) -> Value:
        return self.partitions.reduce(_run, merge, self.read, step, self.workers, *options)

    def total(self, step: Callable[..., tuple[Any, ...]], *options: Any) -> tuple[Any, ...]:
        return self.reduce(step, add_fields, *options)
