"""Apply a kernel that maps rows to rows, over all cores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ._inputs import Table, check_same_rows, read_parts, read_table
from ._kernels.scan import first_nan_row
from ._parallel import map_ranges, rows_per_task
from ._typing import Data, Floats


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
    out = np.empty((first.n_rows, n_columns))

    def task(start: int, stop: int) -> None:
        kernel(*(table.rows(start, stop) for table in tables), *options, out[start:stop])
        if failure is not None and (row := first_nan_row(out[start:stop])) >= 0:
            raise ValueError(failure.format(first.describe_row(start + row)))

    map_ranges(task, first.n_rows, rows_per_task(4 * first.n_columns), workers)
    return out


def read_pair(
    x: Data, y: Data, names: tuple[str, str], zeros: bool, workers: int | None
) -> tuple[Table, Table]:
    """Two sets of compositions, with parts matched by name and leading axes broadcast.

    The first table carries the labels for the result.
    """
    first = read_parts(x, names[0], zeros=zeros, nd=True, workers=workers)
    second = read_parts(
        y,
        names[1],
        zeros=zeros,
        nd=True,
        columns=first.columns,
        n_columns=first.n_columns,
        workers=workers,
    )
    if (
        hasattr(y, "columns")
        and len(given := read_table(y[:1], names[1]).columns) > first.n_columns
    ):
        extra = [name for name in given if name not in first.columns]
        raise ValueError(
            f"{names[1]} has the part(s) {extra!r:.200}, which {names[0]} lacks. Pass the same "
            "parts in both."
        )
    try:
        shape = np.broadcast_shapes(first.shape, second.shape)
    except ValueError:
        raise ValueError(
            f"{names[0]} has shape {first.shape} but {names[1]} has shape {second.shape}. Pass "
            "the same number of rows, or one row to pair with all."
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
    values = np.broadcast_to(table.values.reshape(table.shape), shape).reshape(-1, shape[-1])
    return replace(table, source=values, shape=shape, index=None)
