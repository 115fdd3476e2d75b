"""One column of any library as a 1-d array, or as codes where it holds text or categories."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Ints

NUMERIC_KINDS = "fiub"


@dataclass(slots=True)
class Coded:
    """Each row's position among `levels`, or -1 where it is null. Some levels may be unused."""

    codes: NDArray[Any]
    levels: list[Hashable]
    categorical: bool = False  # by its type, so the caller means each level as it is written
    ordered: bool = False  # the caller chose the order of the levels

    def __len__(self) -> int:
        return len(self.codes)


Column: TypeAlias = NDArray[Any] | Coded


def is_instance(x: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: no object is of a class whose module is not loaded."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def objects(cells: Any) -> NDArray[Any]:
    """A 1-d array of the cells themselves, even if they are tuples."""
    return np.fromiter(cells, object, len(cells))


def decode(column: Column) -> NDArray[Any]:
    if not isinstance(column, Coded):
        return column
    return objects([*column.levels, None])[column.codes]


def from_pandas(column: Any) -> Column:
    """A Series, an Index or an extension array. Null numbers become NaN."""
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind not in "mM":
        return column.to_numpy()
    values = getattr(column, "array", column)
    if isinstance(dtype, pd.CategoricalDtype):
        return Coded(values.codes, dtype.categories.tolist(), categorical=True, ordered=True)
    if isinstance(dtype, pd.ArrowDtype):
        return from_arrow(values.__arrow_array__())
    if dtype.kind in NUMERIC_KINDS:
        if values.isna().any():
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.asarray(values, dtype=dtype.type)
    codes, levels = values.factorize()
    return Coded(codes, np.asarray(levels, dtype=object).tolist())


def from_arrow(column: Any, ordered: bool = False) -> Column:
    """An Arrow array, chunked or not. `ordered` says that a dictionary's order was chosen."""
    pa = sys.modules["pyarrow"]
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return np.asarray(column)
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    if not pa.types.is_dictionary(column.type):
        import narwhals.stable.v2 as nw

        if pa.types.is_string_view(column.type):  # few of Arrow's functions take views
            column = column.cast(pa.large_string())
        return from_narwhals(nw.from_native(column, series_only=True))

    # Narwhals hides a dictionary's order and fills in its nulls. Each chunk has its own dictionary.
    position: dict[Hashable, int] = {}
    codes = [np.empty(0, np.int64)]
    for chunk in column.chunks:
        values = chunk.dictionary
        is_pandas_type = isinstance(values.type, pa.ExtensionType)  # such as the intervals of `cut`
        levels = values.to_pandas().tolist() if is_pandas_type else values.to_pylist()
        merged = [
            -1 if v is None or v != v else position.setdefault(v, len(position)) for v in levels
        ]
        indices = chunk.indices.cast(pa.int64()).fill_null(-1)
        codes.append(np.array([*merged, -1])[indices.to_numpy()])
    return Coded(np.concatenate(codes), list(position), True, ordered or column.type.ordered)


def from_narwhals(column: Any) -> Column:
    import narwhals.stable.v2 as nw

    dtype = column.dtype
    if type(dtype) in (nw.Int128, nw.UInt128, nw.Decimal):  # NumPy has no such types
        return objects(column.to_list())
    if dtype.is_numeric() or dtype == nw.Boolean:
        return column.to_numpy()
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return objects(column.to_list())  # `to_numpy` can turn dates into numbers
    text = column.cast(nw.String)
    ordered = dtype == nw.Enum
    levels = list(dtype.categories) if ordered else text.drop_nulls().unique().to_list()
    codes = np.full(len(text), -1)
    if levels:
        known = text.drop_nulls().replace_strict(levels, range(len(levels)), return_dtype=nw.Int64)
        codes[~text.is_null().to_numpy()] = known.to_numpy()
    return Coded(codes, levels, dtype != nw.String, ordered)


def factorize(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    if column.dtype.kind in "iu" and column.min() >= 0 and column.max() < len(column):
        return Coded(column.astype(np.int64), list(range(int(column.max()) + 1)), ordered=True)
    import pandas as pd

    if column.dtype.kind == "T":  # pandas takes neither these nor foreign byte orders
        column = column.astype(object)
    codes, levels = pd.factorize(column.astype(column.dtype.newbyteorder("="), copy=False))
    is_time = levels.dtype.kind in "mM"  # NumPy's `tolist` gives nanoseconds as integers
    return Coded(codes, (pd.Index(levels) if is_time else levels).tolist())


def sort_levels(column: Coded) -> tuple[Ints, tuple[Hashable, ...]]:
    """The codes of a column without nulls, among the levels in use, sorted unless ordered."""
    levels: list[Any] = column.levels
    used = np.flatnonzero(np.bincount(column.codes)).tolist()
    if not column.ordered:
        try:
            used = sorted(used, key=levels.__getitem__)
        except TypeError:  # labels of several types
            used = sorted(used, key=lambda i: (type(levels[i]).__name__, repr(levels[i])))
    position = np.empty(len(levels), np.int64)
    position[used] = np.arange(len(used))
    return position.take(column.codes), tuple(map(levels.__getitem__, used))
