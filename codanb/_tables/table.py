"""Turn arrays, lists and frames into a `Table`, without looking at the values."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Data, Floats, Ints
from .cells import to_numbers
from .columns import NUMERIC_KINDS
from .containers import Contents, take_apart
from .names import check_same_index, quote
from .options import check_fits_in_memory
from .scattered import Columns, Scattered, side_by_side

_NO_FIELDS = np.dtype([])


def conform(values: NDArray[Any]) -> Floats:
    """A read-only, C-order float64 view or copy: the one array type that kernels compile for."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view


class Argument(Protocol):
    """Anything that was read from the caller with one row for each observation."""

    name: str
    index: Any
    held_index: Any

    @property
    def n_rows(self) -> int: ...


def _row_labels(argument: Argument) -> Any:
    return argument.held_index if argument.index is None else argument.index


def describe_row(argument: Argument, row: int) -> str:
    labels = _row_labels(argument)
    if labels is None or str(labels[row]) == str(row):
        return f"row {row}"
    return f"row {row} (index {quote(labels[row])})"


@dataclass(slots=True)
class Table:
    """One argument as rows and columns.

    `source` keeps the caller's memory, layout and numeric type, so nothing large is copied up
    front. Kernels get their rows through `rows`, `take` or `whole`.
    """

    name: str
    source: NDArray[Any] | Scattered
    shape: tuple[int, ...]  # as the caller gave it, or (n, 1) for a vector read as a column
    columns: Any = None  # column names, if the input had any
    index: Any = None  # row labels, for pandas input only; a Series read as a row has [its name]
    held_index: Any = None  # row labels inside other input: checked, but not put on results

    @property
    def values(self) -> NDArray[Any]:
        """All cells as one array, which copies a frame whose columns lie apart."""
        if not isinstance(self.source, np.ndarray):
            self._check_room_for_copy()
            self.source = self.source[:]
        return self.source

    @property
    def in_row_order(self) -> bool:
        return isinstance(self.source, np.ndarray) and self.source.flags.c_contiguous

    def column_arrays(self) -> list[NDArray[Any]]:
        return self.source.arrays if isinstance(self.source, Columns) else list(self.values.T)

    @property
    def n_rows(self) -> int:
        return self.source.shape[0]

    @property
    def n_columns(self) -> int:
        return self.source.shape[1]

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """The column names in the form that fitted results keep."""
        if self.columns is None:
            return None
        return tuple(self.columns.tolist() if hasattr(self.columns, "tolist") else self.columns)

    def rows(self, start: int, stop: int) -> Floats:
        return conform(self.source[start:stop])

    def take(self, positions: Ints) -> Floats:
        # `take` is the faster, but it copies the whole of an array that is not in C order.
        if self.in_row_order and self.values.flags.aligned:
            return conform(self.values.take(positions, axis=0))
        return conform(self.source[positions])

    def whole(self) -> Floats:
        values = self.values
        if not (values.flags.c_contiguous and values.dtype == np.float64):
            self._check_room_for_copy()
        return conform(values)

    def _check_room_for_copy(self) -> None:
        remedy = "Pass fewer rows, or a C-order float64 array, which needs no copy."
        check_fits_in_memory(self.source.shape, f"A copy of {self.name}", remedy)

    def subset(self, positions: Ints) -> "Table":
        """A copy of some rows, without row labels."""
        values = self.take(positions)
        return Table(self.name, values, values.shape, self.columns)

    def describe_row(self, row: int) -> str:
        if len(self.shape) > 2:
            return f"row {tuple(int(i) for i in np.unravel_index(row, self.shape[:-1]))}"
        return f"row {row}" if len(self.shape) == 1 else describe_row(self, row)

    def describe_column(self, column: int) -> str:
        return f"column {column if self.columns is None else quote(self.columns[column])}"

    def describe_cell(self, row: int, column: int) -> str:
        if self.n_columns == 1 and self.columns is None:
            return self.describe_row(row)
        return f"{self.describe_row(row)}, {self.describe_column(column)}"


def read_table(
    x: Data,
    name: str,
    *,
    vector: Literal["row", "column"] = "row",
    nd: bool = False,
    columns: Sequence[Hashable] | None = None,
    n_columns: int | None = None,
) -> Table:
    """Read the argument called `name`.

    `vector` says what a 1-d input is, and `nd` allows more than two axes. New data for a fitted
    model passes the fit's `columns` and `n_columns`: input with names is then matched by name, and
    its other columns are ignored; input without names is matched by position.
    """
    if type(x) is np.ndarray and x.dtype.kind in NUMERIC_KINDS:
        table = _shaped(x, name, vector, nd)
    elif isinstance(x, Table):  # from an adapter, which has matched the columns
        return replace(x, name=name)
    else:
        table = to_table(take_apart(x, name, vector, columns), name, vector, nd)
    if n_columns is not None:
        check_width(name, table.shape[-1], n_columns, vector)
    return table


def check_width(name: str, found: int, expected: int, vector: str) -> None:
    if found != expected:
        is_vector = vector == "column" and found == 1
        hint = " A 1-d input is one column; write one row as [[...]]." if is_vector else ""
        raise ValueError(
            f"{name} has {found} column(s) where {expected} are expected. Pass the same "
            f"columns, in the same order.{hint}"
        )


def _shaped(cells: NDArray[Any], name: str, vector: str, nd: bool) -> Table:
    if vector == "column" and cells.ndim < 2:
        cells = cells.reshape(-1, 1)
    shape = cells.shape
    if not cells.size:
        raise ValueError(f"{name} is empty, with shape {shape}. Pass at least one row and column.")
    if len(shape) != 2:
        if not shape or (len(shape) > 2 and not nd):
            raise ValueError(
                f"{name} has {len(shape)} axes (shape {shape}). Pass a table with one row for "
                "each observation."
            )
        cells = cells.reshape(-1, shape[-1])
    return Table(name, cells, shape)


def outline(contents: Contents, name: str, vector: str = "column", nd: bool = False) -> Table:
    """A table that has the contents' shape and labels, but whose cells may not be numbers yet."""
    cells = contents.cells
    if isinstance(cells, list):  # stand in for them with cells of no bytes
        cells = np.empty((len(cells[0]) if cells else 0, len(cells)), _NO_FIELDS)
    table = _shaped(cells, name, vector, nd)
    table.columns, table.index = contents.names, contents.index
    table.held_index = contents.held_index
    return table


def to_table(contents: Contents, name: str, vector: str = "column", nd: bool = False) -> Table:
    table = outline(contents, name, vector, nd)
    if isinstance(contents.cells, list):
        table.source = side_by_side(to_numbers(contents.cells, name, table.describe_cell))
    elif (dtype := table.source.dtype).kind not in NUMERIC_KINDS:
        if dtype.kind not in "OUST":
            raise ValueError(f"{name} has dtype {dtype}. Pass a plain array of real numbers.")
        table.source = side_by_side(to_numbers(list(table.values.T), name, table.describe_cell))
    return table


def check_same_rows(*arguments: Argument) -> None:
    """Arguments that describe the same observations must agree in length and pandas index."""
    first = arguments[0]
    for other in arguments[1:]:
        if other.n_rows != first.n_rows:
            raise ValueError(
                f"{first.name} has {first.n_rows} rows but {other.name} has {other.n_rows}. "
                "Pass one row of each for every observation."
            )
    indexed = [argument for argument in arguments if hasattr(_row_labels(argument), "equals")]
    for other in indexed[1:]:
        check_same_index(_row_labels(indexed[0]), _row_labels(other), indexed[0].name, other.name)
