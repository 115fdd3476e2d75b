"""Turn arrays, lists and frames into a `Table`, without looking at the values."""

import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._typing import Data, Floats, Ints

_NUMERIC_KINDS = "fiub"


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

    `values` keeps the caller's memory, layout and numeric type, so nothing large is copied up
    front. Kernels get their rows through `rows`, `take` or `whole`.
    """

    name: str
    values: NDArray[Any]
    shape: tuple[int, ...]  # as the caller gave it, or (n, 1) for a vector read as a column
    columns: Any = None  # column names, if the input had any
    index: Any = None  # row labels, for pandas input only; a Series read as a row has [its name]

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    @property
    def n_columns(self) -> int:
        return self.values.shape[1]

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """The column names in the form that fitted results keep."""
        return None if self.columns is None else tuple(self.columns)

    def rows(self, start: int, stop: int) -> Floats:
        return conform(self.values[start:stop])

    def take(self, positions: Ints) -> Floats:
        # `take` is the faster, but it copies the whole of an array that is not in C order.
        if self.values.flags.c_contiguous and self.values.flags.aligned:
            return conform(self.values.take(positions, axis=0))
        return conform(self.values[positions])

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
        return f"row {row} (index {_quote(self.index[row])})"

    def describe_column(self, column: int) -> str:
        return f"column {column if self.columns is None else _quote(self.columns[column])}"

    def describe_cell(self, row: int, column: int) -> str:
        if self.n_columns == 1 and self.columns is None:
            return self.describe_row(row)
        return f"{self.describe_row(row)}, {self.describe_column(column)}"


def _quote(label: Hashable) -> str:
    return repr(label.item() if isinstance(label, np.generic) else label)


def _is_instance(x: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: no object is of a class whose module is not loaded."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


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
        values = x
    else:
        values, names, index = _unwrap(x, name, vector, columns)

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
    if values.dtype.kind not in _NUMERIC_KINDS:
        table.values = _to_numbers(table)
    if n_columns is not None and shape[-1] != n_columns:
        hint = " A 1-d input is one column; write one row as [[...]]." * (vector == "column")
        raise ValueError(
            f"{name} has {shape[-1]} column(s) where {n_columns} are expected. Pass the same "
            f"columns, in the same order.{hint if shape[-1] == 1 else ''}"
        )
    return table


def _unwrap(
    x: Data, name: str, vector: str, wanted: Sequence[Hashable] | None
) -> tuple[NDArray[Any], Any, Any]:
    """Values, column names and row labels of anything but a plain array."""
    if _is_instance(x, "pandas", "DataFrame"):
        positions = _find_columns(x.columns, wanted, name)
        x = x if positions is None else x.iloc[:, positions]
        return _pandas_values(x, set(x.dtypes.tolist())), x.columns, x.index
    if _is_instance(x, "pandas", "Series"):
        if vector == "column" and (wanted is None or not 1 < len(wanted) <= _shared(x, wanted)):
            return _pandas_values(x, {x.dtype}), None if x.name is None else [x.name], x.index
        # A Series with a default index names no parts.
        named = not _is_instance(x.index, "pandas", "RangeIndex")
        positions = _find_columns(x.index, wanted, name) if named else None
        x = x if positions is None else x.iloc[positions]
        values = _pandas_values(x, {x.dtype})
        return values[None] if vector == "column" else values, x.index, [x.name]
    if _is_instance(x, "polars", "DataFrame") or _is_instance(x, "pyarrow", "Table"):
        names = list(x.schema.names() if callable(x.schema.names) else x.schema.names)
        positions = _find_columns(names, wanted, name)
        names = names if positions is None else [names[i] for i in positions]
        # Column by column, because the libraries' own conversions turn dates into numbers.
        arrays = [np.asarray(x[column]) for column in names]
        if any(array.dtype.kind not in _NUMERIC_KINDS for array in arrays):
            arrays = [np.array(list(array), dtype=object) for array in arrays]
        return np.array(arrays).T, names, None
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x):
        raise ValueError(f"{name} is a sparse matrix. Convert it with {name}.toarray().")
    if _is_instance(x, "numpy.ma", "MaskedArray") and np.ma.is_masked(x):
        return np.where(x.mask, np.nan, x.data), None, None
    try:
        if isinstance(x, list | tuple) and x and _is_instance(x[0], "numpy.ma", "MaskedArray"):
            return _unwrap(np.ma.array(x), name, vector, wanted)
        values = np.asarray(x)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of different lengths. Give every row the same number of values."
        ) from error
    # One text cell makes NumPy turn every cell into text, which would hide the culprit.
    return np.asarray(x, dtype=object) if values.dtype.kind in "US" else values, None, None


def _shared(series: Any, wanted: Sequence[Hashable]) -> int:
    """How many of the wanted names a Series has in its index, as a frame's row would."""
    if _is_instance(series.index, "pandas", "RangeIndex"):
        return 0
    return sum(label in series.index for label in wanted)


def _pandas_values(x: Any, dtypes: set[Any]) -> NDArray[Any]:
    if any(dtype.kind not in _NUMERIC_KINDS for dtype in dtypes):
        return x.to_numpy(dtype=object)
    if len(dtypes) == 1 and isinstance(next(iter(dtypes)), np.dtype):
        return x.to_numpy()
    return x.to_numpy(dtype=np.float64, na_value=np.nan)


def _find_columns(
    present: Sequence[Hashable], wanted: Sequence[Hashable] | None, name: str
) -> list[int] | None:
    """Where the wanted columns are, or None if nothing needs to move."""
    if wanted is None or list(present) == list(wanted):
        return None
    counts = Counter(present)
    if missing := [label for label in wanted if label not in counts]:
        raise ValueError(
            f"{name} lacks the column(s) {', '.join(map(_quote, missing))}. Add them, or pass an "
            "array to match columns by position."
        )
    if repeated := [c for c, uses in Counter(wanted).items() if max(uses, counts[c]) > 1]:
        raise ValueError(
            f"{name} cannot be matched by name, because the column {_quote(repeated[0])} occurs "
            "more than once. Give every column its own name."
        )
    position = {label: i for i, label in enumerate(present)}
    return [position[label] for label in wanted]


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
                    f"{table.describe_cell(row, column)}: {_quote(cell):.60}. Leave that column "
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
            if _quote(ours) != _quote(theirs):
                raise ValueError(
                    f"{reference.name} and {table.name} have different indexes, first at row "
                    f"{row} ({_quote(ours)} and {_quote(theirs)}). Align them with .loc, or pass "
                    "arrays to pair rows by position."
                )
