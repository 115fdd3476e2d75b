"""The one place where a container is taken apart into cells, column names and row labels.

NumPy and pandas are read directly, and other frames through narwhals. No library is imported to
find out whether an object is its own.
"""

import json
import re
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Data
from .columns import (
    NUMERIC_KINDS,
    Coded,
    Column,
    decode,
    from_arrow,
    from_narwhals,
    from_pandas,
    is_instance,
    objects,
)
from .names import check_same_index, find_columns, quote
from .scattered import is_tall

Wanted = Sequence[Hashable] | None
_STORED_INDEX = re.compile(r"__index_level_\d+__")  # pandas' name for an unnamed index in a file


@dataclass(slots=True)
class Contents:
    """What a container held. `Table` explains the labels."""

    cells: NDArray[Any] | list[Column]  # one array, or columns that each have their own type
    names: Any = None
    index: Any = None
    held_index: Any = None

    def columns(self) -> list[Column]:
        """The columns of a table or vector."""
        if isinstance(self.cells, list):
            return self.cells
        return list(self.cells.T) if self.cells.ndim == 2 else [self.cells.reshape(-1)]

    @property
    def n_rows(self) -> int:
        return len(self.cells[0] if isinstance(self.cells, list) else self.cells)

    def select(self, positions: Sequence[int]) -> "Contents":
        """Some of the columns, not copied."""
        columns = self.columns()
        names = None if self.names is None else [self.names[j] for j in positions]
        return Contents([columns[j] for j in positions], names, self.index, self.held_index)

    def to_pandas(self) -> Any:
        """Named columns as a frame with a default index, for code that is not ours."""
        import pandas as pd

        columns = [
            pd.Categorical.from_codes(column.codes, column.levels)
            if isinstance(column, Coded) and column.categorical
            else decode(column)
            for column in self.columns()
        ]
        return pd.DataFrame(dict(zip(self.names, columns, strict=True))).infer_objects()


def take_apart(x: Data, name: str, vector: str = "column", wanted: Wanted = None) -> Contents:
    """Open the argument called `name`. If it has names, keep the `wanted` columns, in that order.

    `vector` says whether a 1-d input is a "row" or a "column".
    """
    if isinstance(x, np.ndarray):
        return _from_numpy(x, name, vector, wanted)
    if isinstance(x, Contents):  # from an adapter
        positions = None if x.names is None else find_columns(x.names, wanted, name)
        return x if positions is None else x.select(positions)
    if isinstance(x, list | tuple) and not _is_record(x):
        return _from_rows(x, name, wanted)
    if isinstance(x, float | int | np.generic) and not _is_record(x):
        return Contents(np.asarray(x))
    if is_instance(x, "pandas", "DataFrame"):
        return _from_frame(x, name, wanted)
    if is_instance(x, "pandas", "Series"):
        return _from_series(x, name, vector, wanted)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x):
        raise ValueError(f"{name} is a sparse matrix. Convert it with {name}.toarray().")
    if _is_record(x):
        return _from_mapping(_as_mapping(x), name, vector, wanted)
    if is_instance(x, "pandas", "Index") or is_instance(
        x, "pandas.api.extensions", "ExtensionArray"
    ):
        return _from_vector(from_pandas(x), getattr(x, "name", None), name, vector, wanted)
    if is_instance(x, "pyarrow", "Array") or is_instance(x, "pyarrow", "ChunkedArray"):
        return _from_vector(from_arrow(x), None, name, vector, wanted)
    if is_instance(x, "pyarrow", "Table") or is_instance(x, "pyarrow", "RecordBatch"):
        return _from_arrow_table(x, name, wanted)
    if is_instance(x, "xarray", "DataArray") and x.ndim in (1, 2) and x.indexes:
        return _without_index(take_apart(x.to_pandas(), name, vector, wanted))
    return _from_other(x, name, vector, wanted)


def _select(names: list[Any], wanted: Wanted, name: str) -> Sequence[int]:
    positions = find_columns(names, wanted, name)
    return range(len(names)) if positions is None else positions


def _without_index(contents: Contents) -> Contents:
    return Contents(contents.cells, contents.names, None, contents.index)


def _from_vector(
    column: Column, title: Hashable, name: str, vector: str, wanted: Wanted
) -> Contents:
    if vector == "row":
        if isinstance(column, Coded) and column.ordered:  # a category's label is no amount
            column = Coded(column.codes, list(map(str, column.levels)))
        return Contents(decode(column))
    if title is not None and wanted is not None and len(wanted) == 1:
        find_columns([title], wanted, name)
    is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in NUMERIC_KINDS
    cells: Any = column if is_numeric else [column]
    return Contents(cells, None if title is None else [title])


# NumPy and plain Python


def _from_numpy(x: NDArray[Any], name: str, vector: str, wanted: Wanted) -> Contents:
    if x.dtype.names is not None and x.ndim == 1:
        return _from_mapping({field: x[field] for field in x.dtype.names}, name, vector, wanted)
    if is_instance(x, "numpy.ma", "MaskedArray") and np.ma.is_masked(x):
        null: Any = np.nan if x.dtype.kind in NUMERIC_KINDS else None
        return Contents(np.where(np.ma.getmask(x), null, np.ma.getdata(x)))
    if is_instance(x, "formulaic", "ModelMatrix") and (spec := getattr(x, "model_spec", None)):
        return take_apart(Contents(np.asarray(x), list(spec.column_names)), name, vector, wanted)
    return Contents(np.asarray(x))


def _is_record(x: Any) -> bool:
    """Whether `x` is a mapping, a named tuple or a row of a structured array."""
    if isinstance(x, np.void):
        return x.dtype.names is not None
    return hasattr(x, "_fields") if isinstance(x, list | tuple) else isinstance(x, Mapping)


def _as_mapping(record: Any) -> Mapping[Hashable, Any]:
    if isinstance(record, Mapping):
        return record
    fields: Any = record.dtype.names if isinstance(record, np.void) else record._fields
    return dict(zip(fields, record, strict=True))


def _to_array(x: Any, name: str) -> NDArray[Any]:
    try:
        values = np.asarray(x)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of different lengths. Give every row the same number of values."
        ) from error
    # One text cell makes NumPy turn every cell into text, which would hide the culprit.
    return np.asarray(x, dtype=object) if values.dtype.kind in "US" else values


def _from_rows(rows: Sequence[Any], name: str, wanted: Wanted) -> Contents:
    """A list. Rows that have names are matched by them."""
    kinds = set(map(type, rows))
    if kinds == {str}:
        return Contents(objects(rows))
    if kinds <= {float, int, list, tuple, np.ndarray} or all(map(_is_scalar_type, kinds)):
        return Contents(_to_array(rows, name))
    opened = [take_apart(row, f"{name}[{i}]", "row", wanted) for i, row in enumerate(rows)]
    # The row with most names leads, so that a name which only some rows have is an error.
    names = max((row.names for row in opened if row.names is not None), key=len, default=None)
    cells = []
    for i, row in enumerate(opened):
        values = (
            np.array(list(map(decode, row.cells))).T if isinstance(row.cells, list) else row.cells
        )
        if row.names is not None and (positions := find_columns(row.names, names, f"{name}[{i}]")):
            values = values[..., positions]
        cells.append(values)
    contents = Contents(_to_array(cells, name), names)
    if all(is_instance(row, "pandas", "Series") and row.name is not None for row in rows):
        contents.held_index = sys.modules["pandas"].Index([row.name for row in rows])
    return contents


def _is_scalar_type(kind: type) -> bool:
    return issubclass(kind, str | bytes) or not hasattr(kind, "__len__")


def _from_mapping(x: Mapping[Hashable, Any], name: str, vector: str, wanted: Wanted) -> Contents:
    """Columns by name, where a single value stands for every row; or one row of single values."""
    keys = list(x)
    names = [keys[j] for j in _select(keys, wanted, name)]
    if all(_is_single(x[key]) for key in names):
        row = _from_rows([x[key] for key in names], name, None).cells
        return Contents(np.array(row, ndmin=2 if vector == "column" else 1), names)

    columns: dict[Hashable, Column] = {}
    indexes = {}
    for key in names:
        if not _is_single(x[key]):
            columns[key], index = _read_entry(x[key], f"{name}[{quote(key)}]")
            if index is not None:
                indexes[f"{name}[{quote(key)}]"] = index
    lengths = {key: len(column) for key, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"{name} has columns of different lengths, {lengths!r:.200}. Give each the same rows."
        )
    first, held_index = next(iter(indexes.items()), ("", None))
    for other, index in indexes.items():
        check_same_index(held_index, index, first, other)
    n_rows = max(lengths.values())
    cells = [
        columns[key] if key in columns else _to_array([x[key]], name).repeat(n_rows)
        for key in names
    ]
    return Contents(cells, names, None, held_index)


def _is_single(value: Any) -> bool:
    return _is_scalar_type(type(value)) or getattr(value, "ndim", 1) == 0


def _read_entry(value: Any, name: str) -> tuple[Column, Any]:
    """A mapping's column and its row labels. `DataFrame.to_dict()` keeps them as inner keys."""
    if isinstance(value, Mapping):
        import pandas as pd

        value = pd.Series(value)
    opened = take_apart(value, name)
    if getattr(opened.cells, "ndim", 1) > 2 or len(columns := opened.columns()) != 1:
        raise ValueError(f"{name} is not one column. Give each column its own name.")
    return columns[0], opened.held_index if opened.index is None else opened.index


# pandas


def _from_frame(x: Any, name: str, wanted: Wanted) -> Contents:
    positions = find_columns(x.columns, wanted, name)
    x = x if positions is None else x.iloc[:, positions]
    dtypes = set(x.dtypes.tolist())
    is_numeric = all(dtype.kind in NUMERIC_KINDS for dtype in dtypes)
    is_uniform = len(dtypes) == 1 and isinstance(next(iter(dtypes)), np.dtype)
    if not is_numeric or is_tall(*x.shape) or (x.shape[1] == 1 and not is_uniform):
        columns: list[Any] = [from_pandas(column) for _, column in x.items()]
        if not (is_numeric and is_uniform and _share_one_array(columns)):
            return Contents(columns, x.columns, x.index)
    cells = x.to_numpy() if is_uniform else x.to_numpy(dtype=np.float64, na_value=np.nan)
    return Contents(cells, x.columns, x.index)


def _share_one_array(arrays: list[NDArray[Any]]) -> bool:
    return all(array.base is not None and array.base is arrays[0].base for array in arrays)


def _from_series(x: Any, name: str, vector: str, wanted: Wanted) -> Contents:
    if vector == "column" and not _is_row_of_frame(x, wanted):
        contents = _from_vector(from_pandas(x), x.name, name, vector, wanted)
        contents.index = x.index
        return contents
    # A default index names no parts, unless those are the very names that are wanted.
    named = not has_default_index(x) or (wanted is not None and set(wanted) == set(x.index))
    positions = find_columns(x.index, wanted, name) if named else None
    x = x if positions is None else x.iloc[positions]
    row: Any = _from_vector(from_pandas(x), None, name, "row", None).cells
    return Contents(row[None] if vector == "column" else row, x.index, [x.name])


def has_default_index(x: Any) -> bool:
    return is_instance(x.index, "pandas", "RangeIndex") and (x.index.start, x.index.step) == (0, 1)


def _is_row_of_frame(series: Any, wanted: Wanted) -> bool:
    """Tell one row of predictors from one predictor's column."""
    if wanted is None or (len(wanted) == 1 and series.name == wanted[0]):
        return False
    if len(wanted) > 1:
        return all(label in series.index for label in wanted) and (
            not has_default_index(series) or len(series) == len(wanted)
        )
    if isinstance(wanted[0], str) and series.index.dtype.kind not in "iufMm":
        return wanted[0] in series
    return len(series) == 1 and series.index[0] == wanted[0]


# Other frames


@lru_cache(maxsize=16)  # the batches of one file share their notes
def _read_pandas_notes(text: bytes) -> tuple[list[Any], set[str]]:
    """The stored index, and the columns that were pandas categoricals."""
    notes = json.loads(text)
    columns = notes.get("columns", ())
    categorical = {c["field_name"] for c in columns if c["pandas_type"] == "categorical"}
    return notes.get("index_columns", []), categorical


def _from_arrow_table(x: Any, name: str, wanted: Wanted) -> Contents:
    """Arrow keeps what pandas knew, such as the index, in notes that narwhals does not read."""
    schema = x.schema
    stored, categories = _read_pandas_notes((schema.metadata or {}).get(b"pandas", b"{}"))
    names = schema.names
    contents = _from_columns(
        names, lambda j: from_arrow(x.column(j), names[j] in categories), stored, name, wanted
    )
    # A RangeIndex is no column, only a note. The default one says nothing about the rows.
    for note in stored:
        if isinstance(note, dict) and (note["start"], note["step"]) != (0, 1):
            import pandas as pd

            index = pd.RangeIndex(note["start"], note["stop"], note["step"])
            contents.held_index = index if len(index) == x.num_rows else None
    return contents


def _not_in_memory(name: str) -> ValueError:
    return ValueError(
        f"{name} is lazy, and this call cannot take it so. If it fits in memory, load it: with "
        ".compute() for Dask, .collect() for polars, or .to_table() for an Arrow dataset."
    )


def reject_lazy(x: Any, name: str) -> None:
    if hasattr(x, "__dask_graph__") or is_instance(x, "pyarrow.dataset", "Dataset"):
        raise _not_in_memory(name)


def _from_other(x: Any, name: str, vector: str, wanted: Wanted) -> Contents:
    reject_lazy(x, name)
    import narwhals.stable.v2 as nw

    data = nw.from_native(x, pass_through=True, allow_series=True)
    if isinstance(data, nw.LazyFrame):
        raise _not_in_memory(name)
    if isinstance(data, nw.DataFrame):
        names = data.columns
        contents = _from_columns(
            names, lambda j: from_narwhals(data.get_column(names[j])), (), name, wanted
        )
    elif isinstance(data, nw.Series) and data.dtype != nw.Array:
        contents = _from_vector(from_narwhals(data), data.name or None, name, vector, wanted)
    else:
        return Contents(_to_array(x, name))
    if contents.held_index is None:
        contents.held_index = nw.maybe_get_index(data)
    return contents


def _from_columns(
    names: list[str],
    read: Callable[[int], Column],
    index_names: Sequence[Any],
    name: str,
    wanted: Wanted,
) -> Contents:
    """The columns `read(j)`, of which those that store a pandas index label the rows instead."""
    stored = [
        j for j, label in enumerate(names) if label in index_names or _STORED_INDEX.fullmatch(label)
    ]
    kept = [j for j in _select(names, wanted, name) if wanted is not None or j not in stored]
    contents = Contents([read(j) for j in kept], [names[j] for j in kept])
    if stored:
        import pandas as pd

        levels = [decode(read(j)) for j in stored]
        contents.held_index = (
            pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
        )
    return contents
