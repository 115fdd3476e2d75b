"""Apply a kernel that maps rows to rows, over all cores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._kernels.scan import first_nan_row
from .._runtime.parallel import map_ranges, rows_per_task
from .._runtime.typing import Data, Floats
from . import Table, check_fits_in_memory, check_parts, check_same_rows, read_table
from .scattered import Broadcast


def new_rows(n_rows: int, n_columns: int) -> Floats:
    check_fits_in_memory((n_rows, n_columns), "The result", "Pass fewer rows at a time.")
    return np.empty((n_rows, n_columns))


def map_rows(
    kernel: Callable[..., Any],
    tables: Sequence[Table],
    options: tuple[Any, ...],
    n_columns: int,
    workers: int | None,
    failure: str | None = None,
) -> Floats:
    """Fill a new array through `kernel(*rows of each table, *options, out)`.

    A kernel that can fail writes NaN in that row; `failure` is then raised, with the row at `{}`.
    """
    first = tables[0]
    out = new_rows(first.n_rows, n_columns)

    def task(start: int, stop: int) -> None:
        kernel(*(table.rows(start, stop) for table in tables), *options, out[start:stop])
        if failure is not None and (row := first_nan_row(out[start:stop])) >= 0:
            raise ValueError(failure.format(first.describe_row(start + row)))

    map_ranges(task, first.n_rows, rows_per_task(4 * first.n_columns), workers)
    return out


def read_pair(
    x: Data, y: Data, names: tuple[str, str], zeros: bool, workers: int | None
) -> tuple[Table, Table]:
    """Two sets of compositions, with the same parts in the same order."""
    first, second = read_table(x, names[0], nd=True), read_table(y, names[1], nd=True)
    if first.names and second.names and second.n_columns > first.n_columns:
        extra = [name for name in second.columns if name not in first.columns]
        raise ValueError(
            f"{names[1]} has the part(s) {extra!r:.200}, which {names[0]} lacks. Pass the same "
            "parts in both."
        )
    if second.n_columns != first.n_columns or second.names != first.names:
        second = read_table(y, names[1], nd=True, columns=first.names, n_columns=first.n_columns)
    for table in (first, second):
        check_parts(table, zeros=zeros, workers=workers)
    return first, second


def broadcast(first: Table, second: Table) -> tuple[Table, Table]:
    """Pair up the rows, without repeating any in memory. The first table gets all the labels."""
    try:
        shape = np.broadcast_shapes(first.shape, second.shape)
    except ValueError:
        raise ValueError(
            f"{first.name} has shape {first.shape} but {second.name} has shape {second.shape}. "
            "Pass the same number of rows, or one row to pair with all."
        ) from None
    if first.shape == second.shape:
        check_same_rows(first, second)
    first, second = _stretch(first, shape), _stretch(second, shape)
    first.columns = second.columns if first.columns is None else first.columns
    first.index = second.index if first.index is None else first.index
    return first, second


def _stretch(table: Table, shape: tuple[int, ...]) -> Table:
    if table.shape == shape:
        return table
    source = Broadcast(table.values.reshape(table.shape), shape)
    return replace(table, source=source, shape=shape, index=None, held_index=None)
