"""Dask collections as aligned partitions, each of which a worker reads as ordinary data.

Dask is imported only once a caller has passed one of its objects.
"""

import functools
import math
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from .._runtime.blas import serial_blas
from .._runtime.parallel import count_workers
from .._runtime.scratch import keep_freed_memory
from .._runtime.typing import Data, Ints
from .alignment import cut, map_frames
from .columns import is_instance
from .graphs import Graph, call, run_pass
from .table import Table

Value = TypeVar("Value")

# One partition of each argument, as NumPy or pandas objects, by the argument's name.
Piece = dict[str, Data]

_MOST_BYTES_IN_EACH_TASK = 1 << 20
_ALIKE = (
    "Pass columns of one Dask frame, not their .values, or arrays with the same chunks of rows."
)


def is_dask_array(data: Data) -> bool:
    return is_instance(data, "dask.array", "Array")


def is_dask_frame(data: Data) -> bool:
    return any(is_instance(data, "dask.dataframe", kind) for kind in ("DataFrame", "Series"))


def is_distributed(*arguments: Data) -> bool:
    return "dask" in sys.modules and any(is_dask_array(a) or is_dask_frame(a) for a in arguments)


def threads_per_task(workers: int | None) -> int:
    """One by default, since Dask already runs a task on each core."""
    return 1 if workers is None else count_workers(workers)


def with_length(table: Table, n_rows: int) -> Table:
    """The table's name and columns, over rows of ones that take no memory."""
    shape = n_rows, table.n_columns
    return Table(table.name, np.broadcast_to(1.0, shape), shape, table.columns, table.index)


@dataclass(frozen=True)
class _Task:
    """Holds its options where Dask will not look into them."""

    function: Callable[..., Any]
    options: tuple[Any, ...]
    names: tuple[str, ...]
    empty: Any = None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token

    @property
    def is_large(self) -> bool:
        """Only then is it shared, since while tasks wait for it, Dask reads ahead without bound."""
        import cloudpickle  # type: ignore[import-untyped]

        return len(cloudpickle.dumps(self)) > _MOST_BYTES_IN_EACH_TASK

    def __call__(self, number: int, values: list[Any]) -> Any:
        parts = [*values[0], *values[1:]] if isinstance(values[0], tuple) else values
        lengths = [len(part) for part in parts]
        if len(set(lengths)) > 1:
            other = next(i for i, length in enumerate(lengths) if length != lengths[0])
            raise ValueError(
                f"The arguments are partitioned differently: partition {number} has {lengths[0]} "
                f"rows of {self.names[0]} but {lengths[other]} of {self.names[other]}. {_ALIKE}"
            )
        if not lengths[0]:
            return self.empty
        keep_freed_memory()
        try:
            with serial_blas():
                return self.function(
                    number, dict(zip(self.names, parts, strict=True)), *self.options
                )
        except ValueError as error:
            raise ValueError(f"In partition {number}: {error}") from None


def _share_their_source(arguments: list[Data]) -> bool:
    """Whether they are frames that Dask will keep partitioned alike, however it optimises them."""
    if not all(map(is_dask_frame, arguments)):
        return False
    sources = [{e._name for e in data.expr.walk() if not e.dependencies()} for data in arguments]
    return all(own == sources[0] for own in sources)


def _merge(merge: Callable[..., Any], *partials: Any) -> Any:
    found = [partial for partial in partials if partial is not None]
    return merge(*found) if len(found) > 1 else next(iter(found), None)


def _in_pairs(merge: Callable[[Value, Value], Value], *partials: Value) -> Value:
    return functools.reduce(merge, partials)


def take_rows(piece: Piece, rows: Ints) -> Piece:
    return {
        name: part[rows] if isinstance(part, np.ndarray) else part.iloc[rows]
        for name, part in piece.items()
    }


def join_pieces(pieces: list[Piece]) -> Piece:
    import pandas as pd

    def join(parts: list[Data]) -> Data:
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)

    return {name: join([piece[name] for piece in pieces]) for name in pieces[0]}


@dataclass(frozen=True, eq=False)
class Partitions:
    """A task is a module-level function of a partition's number, its `Piece`, and options.

    It is not called for an empty partition. An error that it raises names the partition.
    """

    arguments: Mapping[str, Data]
    pieces: Mapping[int, list[Any]]  # delayed, by number: a tuple of any frames, then each array
    graph: Graph  # computes them

    @property
    def examples(self) -> Piece:
        """Each argument with its columns and types, but no rows."""
        return {
            name: np.empty((0, *data.shape[1:]), data.dtype) if is_dask_array(data) else data._meta
            for name, data in self.arguments.items()
        }

    def outline(self, name: str, vector: str) -> Table:
        """One row of ones with the argument's labels. `vector` is as in `read_table`."""
        example = self.examples[name]
        if example.ndim == 1 and vector == "row":
            raise ValueError(
                f"{name} is a Dask vector. Pass a table with a row for each composition."
            )
        if isinstance(example, np.ndarray):
            columns = index = None
        else:
            index = example.index
            named = example.ndim == 2 or example.name is not None
            columns = example.columns if example.ndim == 2 else [example.name] if named else None
        shape = 1, math.prod(example.shape[1:])
        return Table(name, np.ones(shape), shape, columns, index)

    def _run(self, task: Callable[..., Any], options: tuple[Any, ...], merge: Any) -> list[Any]:
        own = _Task(task, options, _frames_first(self.arguments))
        return run_pass(self.graph, self.pieces, own, own.is_large, merge)

    def collect(self, task: Callable[..., Value], *options: Any) -> dict[int, Value]:
        """The results by partition, in order, without any that is None."""
        results = zip(self.pieces, self._run(task, options, None), strict=True)
        return {number: result for number, result in results if result is not None}

    def reduce(
        self, task: Callable[..., Value], merge: Callable[[Value, Value], Value], *options: Any
    ) -> Value:
        """Merge the results that are not None, in order, and on the workers if there are many.

        `merge` must not change its arguments, which Dask may need again if a worker is lost.
        """
        return self.combine(task, functools.partial(_in_pairs, merge), *options)

    def combine(
        self, task: Callable[..., Value], merge: Callable[..., Value], *options: Any
    ) -> Value:
        """As `reduce`, for a `merge` that gains from taking several results at once."""
        merge_found = functools.partial(_merge, merge)
        if (total := merge_found(*self._run(task, options, merge_found))) is None:
            raise ValueError(f"{next(iter(self.arguments))} is empty. Pass at least one row.")
        return total

    def only(self, numbers: Any) -> "Partitions":
        return replace(self, pieces={number: self.pieces[number] for number in numbers})

    def join(self, task: Callable[..., Any], example: Data, *options: Any) -> Data:
        """The task's rows as a lazy collection, of the kind and with the columns of `example`."""
        own = _Task(task, options, _frames_first(self.arguments), example)
        return self._join_arrays(own) if isinstance(example, np.ndarray) else self._join_frames(own)

    def _delay(self, task: _Task) -> list[Any]:
        from dask import delayed

        lazy = delayed(task, traverse=False)
        lazy = functools.partial(delayed(call), lazy) if task.is_large else lazy
        return [lazy(number, parts) for number, parts in self.pieces.items()]

    def _join_arrays(self, task: _Task) -> Data:
        import dask.array as da

        first, example = next(iter(self.arguments.values())), task.empty
        lengths = first.chunks[0] if is_dask_array(first) else [np.nan] * len(self.pieces)
        blocks = [
            da.from_delayed(piece, (length, *example.shape[1:]), example.dtype, meta=example)
            for piece, length in zip(self._delay(task), lengths, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)

    def _join_frames(self, task: _Task) -> Data:
        """Within the arguments' expression if it can be, so that it shares any shuffle with it."""
        import dask.dataframe as dd
        from dask import delayed

        given, example, own = list(self.arguments.values()), task.empty, task
        if not _share_their_source(given):
            like = next(data for data in given if is_dask_frame(data))
            divisions = like.divisions if like.known_divisions else None
            return dd.from_delayed(self._delay(task), example, divisions, verify_meta=False)
        if task.is_large:  # Dask 2025.1 broadcasts a lone partition, but not a delayed value
            own = dd.from_delayed([delayed(task, traverse=False)], example, verify_meta=False)
        return map_frames(own, given, example)


def _frames_first(arguments: Mapping[str, Data]) -> tuple[str, ...]:
    return tuple(sorted(arguments, key=lambda name: is_dask_array(arguments[name])))


def _bounds(data: Data, name: str) -> tuple[int, Any]:
    """The number of partitions, and where they begin and end if that is known."""
    if is_dask_frame(data):
        return data.npartitions, ("index", data.divisions) if data.known_divisions else None
    if data.ndim not in (1, 2) or np.isnan(data.shape[1:]).any():
        raise ValueError(
            f"{name} is a Dask array of shape {data.shape}. Pass one with a row for each "
            "observation and a known number of columns."
        )
    return data.numblocks[0], None if np.isnan(data.chunks[0]).any() else ("rows", data.chunks[0])


def partition(arguments: Mapping[str, Data]) -> Partitions:
    """Arguments that are None are left out. All others must be Dask collections, cut alike."""
    given = {name: data for name, data in arguments.items() if data is not None}
    lazy = next(name for name, data in given.items() if is_distributed(data))
    if local := [name for name, data in given.items() if not is_distributed(data)]:
        raise ValueError(
            f"{lazy} is a Dask collection but {local[0]} is not, so they are partitioned "
            f"differently. {_ALIKE} Or call .compute() on all."
        )
    n_partitions, _ = _bounds(given[lazy], lazy)
    known: dict[str, Any] = {}
    for name, data in given.items():
        count, bounds = _bounds(data, name)
        if count != n_partitions or (bounds and known.setdefault(*bounds) != bounds[1]):
            raise ValueError(
                f"{name} and {lazy} are partitioned differently, into {count} and "
                f"{n_partitions} partitions that are not the same rows. {_ALIKE} Call .compute() "
                "on an argument that has a value for each part."
            )
    frames, arrays = (
        [d for d in given.values() if kind(d)] for kind in (is_dask_frame, is_dask_array)
    )
    cuts = cut(frames, arrays)
    graph = {key: task for own in cuts for key, task in own[0].dask.items()}
    return Partitions(given, dict(enumerate(map(list, zip(*cuts, strict=True)))), graph)
