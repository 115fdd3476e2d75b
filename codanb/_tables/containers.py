"""Get the values and labels out of other libraries' containers, without importing any of them."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Data, Floats

NUMERIC_KINDS = "fiub"
_TALL = 1 << 16  # rows from which a frame's columns are worth leaving where they are
_NARROW = 256  # columns up to which gathering them block by block costs little


class Scattered(ABC):
    """Rows that are not one array. Indexing gathers only the rows asked for."""

    dtype = np.dtype(np.float64)
    ndim = 2
    shape: tuple[int, int]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @abstractmethod
    def __getitem__(self, rows: Any) -> Floats: ...


class Columns(Scattered):
    """A tall frame whose columns lie apart in memory."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self.arrays = arrays
        self.shape = (len(arrays[0]), len(arrays))

    def __getitem__(self, rows: Any) -> Floats:
        return np.moveaxis(np.array([column[rows] for column in self.arrays], np.float64), 0, -1)


class Broadcast(Scattered):
    """An array repeated along leading axes, to be read in ranges of rows."""

    def __init__(self, values: NDArray[Any], shape: tuple[int, ...]) -> None:
        self.view = np.broadcast_to(values, shape)
        self.shape = (self.view.size // shape[-1], shape[-1])

    def __getitem__(self, rows: slice) -> Floats:
        if self.view.ndim == 2:
            return self.view[rows]
        positions = np.arange(*rows.indices(self.shape[0]))
        return self.view[np.unravel_index(positions, self.view.shape[:-1])]


def _side_by_side(arrays: list[NDArray[Any]]) -> Any:
    if any(array.dtype.kind not in NUMERIC_KINDS for array in arrays):
        return np.array([np.fromiter(array, object, len(array)) for array in arrays]).T
    if 0 < len(arrays) <= _NARROW and len(arrays[0]) >= _TALL:
        return Columns(arrays)
    return np.array(arrays).T


def quote(label: Hashable) -> str:
    return repr(label.item() if isinstance(label, np.generic) else label)


def is_instance(x: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: no object is of a class whose module is not loaded."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def unwrap(
    x: Data, name: str, vector: str, wanted: Sequence[Hashable] | None
) -> tuple[Any, Any, Any]:
    """Values, column names and row labels of anything but a plain array."""
    if isinstance(x, dict):
        import pandas as pd

        x = pd.DataFrame(x) if any(map(np.ndim, x.values())) else pd.Series(x)
        values, names, _ = unwrap(x, name, "row", wanted)
        return values[None] if vector == "column" and x.ndim == 1 else values, names, None
    if is_instance(x, "pandas", "DataFrame"):
        positions = find_columns(x.columns, wanted, name)
        x = x if positions is None else x.iloc[:, positions]
        return _frame_values(x), x.columns, x.index
    if is_instance(x, "pandas", "Series"):
        if vector == "column" and not is_row_of_frame(x, wanted, name):
            return _pandas_values(x, {x.dtype}), None if x.name is None else [x.name], x.index
        # A default index names no parts, unless those are the very names that are wanted.
        named = not has_default_index(x) or set(wanted or ()) == set(x.index)
        positions = find_columns(x.index, wanted, name) if named else None
        x = x if positions is None else x.iloc[positions]
        values = _pandas_values(x, {x.dtype})
        return values[None] if vector == "column" else values, x.index, [x.name]
    if (names := columnar_names(x, wanted, name)) is not None:
        # Column by column, because the libraries' own conversions turn dates into numbers.
        return _side_by_side([np.asarray(x[column]) for column in names]), names, None
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x):
        raise ValueError(f"{name} is a sparse matrix. Convert it with {name}.toarray().")
    if is_instance(x, "numpy.ma", "MaskedArray") and np.ma.is_masked(x):
        return np.where(x.mask, np.nan, x.data), None, None
    try:
        if isinstance(x, list | tuple) and x and is_instance(x[0], "numpy.ma", "MaskedArray"):
            return unwrap(np.ma.array(x), name, vector, wanted)
        values = np.asarray(x)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of different lengths. Give every row the same number of values."
        ) from error
    # One text cell makes NumPy turn every cell into text, which would hide the culprit.
    return np.asarray(x, dtype=object) if values.dtype.kind in "US" else values, None, None


def has_default_index(x: Any) -> bool:
    return is_instance(x.index, "pandas", "RangeIndex") and (x.index.start, x.index.step) == (0, 1)


def is_row_of_frame(series: Any, wanted: Sequence[Hashable] | None, name: str) -> bool:
    """Tell one row of predictors from one predictor's column, which must then be the right one."""
    if wanted is None or (len(wanted) == 1 and series.name == wanted[0]):
        return False
    if len(wanted) > 1:
        return all(label in series.index for label in wanted) and (
            not has_default_index(series) or len(series) == len(wanted)
        )
    if not isinstance(wanted[0], str):
        return False
    if series.index.dtype.kind not in "iufMm" and wanted[0] in series:
        return True
    if isinstance(series.name, str):
        find_columns([series.name], wanted, name)
    return False


def columnar_names(x: Data, wanted: Sequence[Hashable] | None, name: str) -> list[Any] | None:
    """The columns to read from a polars frame or an Arrow table; None for anything else."""
    if not (is_instance(x, "polars", "DataFrame") or is_instance(x, "pyarrow", "Table")):
        return None
    names = list(x.schema.names() if callable(x.schema.names) else x.schema.names)
    positions = find_columns(names, wanted, name)
    return names if positions is None else [names[i] for i in positions]


def _frame_values(x: Any) -> Any:
    dtypes = set(x.dtypes.tolist())
    if (
        len(x) >= _TALL
        and 1 < x.shape[1] <= _NARROW
        and all(d.kind in NUMERIC_KINDS for d in dtypes)
    ):
        arrays = [_pandas_values(column, {column.dtype}) for _, column in x.items()]
        if any(array.base is None or array.base is not arrays[0].base for array in arrays):
            return Columns(arrays)
    return _pandas_values(x, dtypes)


def _pandas_values(x: Any, dtypes: set[Any]) -> NDArray[Any]:
    # A category's label is no amount, even if it is a number.
    if any(dtype.kind == "O" and dtype.name == "category" for dtype in dtypes):
        frame = x.to_frame() if x.ndim == 1 else x
        as_text = {name: str for name, dtype in frame.dtypes.items() if dtype.name == "category"}
        return frame.astype(as_text).to_numpy(dtype=object).reshape(x.shape)
    if any(dtype.kind not in NUMERIC_KINDS for dtype in dtypes):
        return x.to_numpy(dtype=object)
    if len(dtypes) == 1 and isinstance(next(iter(dtypes)), np.dtype):
        return x.to_numpy()
    return x.to_numpy(dtype=np.float64, na_value=np.nan)


def find_columns(
    present: Sequence[Hashable], wanted: Sequence[Hashable] | None, name: str
) -> list[int] | None:
    """Where the wanted columns are, or None if nothing needs to move."""
    if wanted is None or list(present) == list(wanted):
        return None
    counts = Counter(present)
    if missing := [label for label in wanted if label not in counts]:
        raise ValueError(
            f"{name} lacks the column(s) {', '.join(map(quote, missing))}. Add them, or pass an "
            "array to match columns by position."
        )
    if repeated := [c for c, uses in Counter(wanted).items() if max(uses, counts[c]) > 1]:
        raise ValueError(
            f"{name} cannot be matched by name, because the column {quote(repeated[0])} occurs "
            "more than once. Give every column its own name."
        )
    position = {label: i for i, label in enumerate(present)}
    return [position[label] for label in wanted]
