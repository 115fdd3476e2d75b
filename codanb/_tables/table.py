"""Turn arrays, lists and frames into a `Table`, without looking at the values."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Data, Floats, Ints
from .containers import NUMERIC_KINDS, Columns, Scattered, quote, unwrap


def conform(values: NDArray[Any]) -> Floats:
    """A read-only, C-order float64 view or copy: the one array type that kernels compile for."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view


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

    @property
    def values(self) -> NDArray[Any]:
        """All cells as one array, which copies a frame whose columns lie apart."""
        if isinstance(self.source, Scattered):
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
        return None if self.columns is None else tuple(self.columns)

    def rows(self, start: int, stop: int) -> Floats:
        return conform(self.source[start:stop])

    def take(self, positions: Ints) -> Floats:
        # `take` is the faster, but it copies the whole of an array that is not in C order.
        if self.in_row_order and self.values.flags.aligned:
            return conform(self.values.take(positions, axis=0))
        return conform(self.source[positions])

    def whole(self) -> Floats:
        return conform(self.values)

    def subset(self, positions: Ints) -> "Table":
        """A copy of some rows, without row labels."""
        values = self.take(positions)
        return Table(self.name, values, values.shape, self.columns)

    def describe_row(self, row: int) -> str:
        if len(self.shape) > 2:
            return f"row {tuple(int(i) for i in np.unravel_index(row, self.shape[:-1]))}"
        if self.index is None or len(self.shape) == 1 or str(self.index[row]) == str(row):
            return f"row {row}"
        return f"row {row} (index {quote(self.index[row])})"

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
    index = names = None
    if type(x) is np.ndarray:
        values: Any = x
    elif isinstance(x, Table):  # from an adapter, which has matched the columns
        return replace(x, name=name)
    else:
        values, names, index = unwrap(x, name, vector, columns)

    if vector == "column" and values.ndim < 2:
        values = values.reshape(-1, 1)
    shape = values.shape
    if not values.size:
        raise ValueError(f"{name} is empty, with shape {shape}. Pass at least one row and column.")
    if len(shape) != 2:
        if not shape or (len(shape) > 2 and not nd):
            raise ValueError(
                f"{name} has {len(shape)} axes (shape {shape}). Pass a table with one row for "
                "each observation."
            )
        values = values.reshape(-1, shape[-1])
    table = Table(name, values, shape, names, index)
    if values.dtype.kind not in NUMERIC_KINDS:
        table.source = _to_numbers(table)
    if n_columns is not None and shape[-1] != n_columns:
        hint = " A 1-d input is one column; write one row as [[...]]." * (vector == "column")
        raise ValueError(
            f"{name} has {shape[-1]} column(s) where {n_columns} are expected. Pass the same "
            f"columns, in the same order.{hint if shape[-1] == 1 else ''}"
        )
    return table


def _to_numbers(table: Table) -> Floats:
    """Convert cells of mixed type. Missing ones become NaN, and text is never parsed."""
    if table.values.dtype.kind not in "OUS":
        raise ValueError(
            f"{table.name} has dtype {table.values.dtype}. Pass a plain array of real numbers."
        )
    numbers = np.full(table.values.shape, np.nan)
    missing = (None, getattr(sys.modules.get("pandas"), "NA", None))
    for column, cells in enumerate(table.values.T):
        for row, cell in enumerate(cells):
            if isinstance(cell, float | int | Real | Decimal | np.bool_) and not isinstance(
                cell, np.timedelta64
            ):
                numbers[row, column] = cell
            elif not any(cell is marker for marker in missing):
                kind = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
                raise ValueError(
                    f"{table.name} holds {kind}, not a number, at "
                    f"{table.describe_cell(row, column)}: {quote(cell):.60}. Leave that column "
                    "out, or convert it to numbers."
                )
    return numbers


def check_same_rows(*tables: Table) -> None:
    """Arguments that describe the same observations must agree in length and pandas index."""
    first = tables[0]
    for table in tables[1:]:
        if table.n_rows != first.n_rows:
            raise ValueError(
                f"{first.name} has {first.n_rows} rows but {table.name} has {table.n_rows}. "
                "Pass one row of each for every observation."
            )
    indexed = [table for table in tables if hasattr(table.index, "equals")]
    for table in indexed[1:]:
        reference = indexed[0]
        if table.index.equals(reference.index):
            continue
        # `equals` also tells index types apart, which does not matter here.
        for row, (ours, theirs) in enumerate(zip(reference.index, table.index, strict=True)):
            if quote(ours) != quote(theirs):
                raise ValueError(
                    f"{reference.name} and {table.name} have different indexes, first at row "
                    f"{row} ({quote(ours)} and {quote(theirs)}). Align them with .loc, or pass "
                    "arrays to pair rows by position."
                )
