"""Covariates of mixed type as numbers: text and categorical columns become indicators."""

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.typing import Data, Floats
from .containers import columnar_names, find_columns, is_instance, is_row_of_frame, quote
from .table import Table, read_table
from .values import check_finite

NAME = "covariates"


@dataclass(frozen=True)
class Encoding:
    """How the covariates of a fit became columns. `levels` is None for a numeric covariate."""

    names: tuple[Hashable, ...] | None
    levels: tuple[tuple[Hashable, ...] | None, ...]

    @property
    def terms(self) -> list[Hashable]:
        terms: list[Hashable] = []
        names = self.names or [f"x{j + 1}" for j in range(len(self.levels))]
        for name, levels in zip(names, self.levels, strict=True):
            terms += [name] if levels is None else [f"{name}[{level}]" for level in levels[1:]]
        return terms


@dataclass
class Covariates:
    """A column of `table` for each covariate: its numbers, or its positions among the levels."""

    table: Table
    encoding: Encoding

    def write(self, out: Floats) -> None:
        """Fill a row of `out` for each term."""
        rows = iter(out)
        for column, levels in zip(self.table.values.T, self.encoding.levels, strict=True):
            if levels is None:
                next(rows)[:] = column
            else:
                for position in range(1, len(levels)):
                    np.equal(column, position, out=next(rows))

    def find_level_without(self, events: Any) -> str | None:
        """Describe the first category in which `events` is never true."""
        for j, levels in enumerate(self.encoding.levels):
            if levels is not None:
                totals = np.bincount(self.table.values[:, j].astype(np.intp), events)
                if not totals.all():
                    level = quote(levels[totals.argmin()])
                    return f"the category {level} of {NAME} {self.table.describe_column(j)}"
        return None


def read_covariates(data: Data, fitted: Encoding | None = None) -> Covariates:
    """Learn an encoding, or apply the `fitted` one."""
    columns, names, index = _split(data, None if fitted is None else fitted.names)
    shape = (len(columns[0]) if columns else 0, len(columns))
    if fitted is not None and shape[1] != len(fitted.levels):
        raise ValueError(
            f"{NAME} has {shape[1]} column(s) where {len(fitted.levels)} are expected. Pass the "
            "same columns, in the same order. A 1-d input is one column."
        )
    table = read_table(np.empty(shape, order="F"), NAME)
    table.columns, table.index = names, index
    levels: list[tuple[Hashable, ...] | None] = []
    for j, column in enumerate(columns):
        one = Table(NAME, table.values[:, j : j + 1], (shape[0], 1), None, index)
        one.columns = [j if names is None else names[j]]
        known = None if fitted is None else fitted.levels[j]
        if known is not None or (fitted is None and _is_categorical(column)):
            levels.append(_write_codes(column, known, one))
        else:
            levels.append(None)
            _write_numbers(column, one)
    check_finite(table)
    return Covariates(table, fitted or Encoding(table.names, tuple(levels)))


def _split(data: Data, wanted: Sequence[Hashable] | None) -> tuple[list[Any], Any, Any]:
    """Columns, each of its own type, with their names and the pandas index."""
    import pandas as pd

    if isinstance(data, pd.Series):
        if not is_row_of_frame(data, wanted, NAME):
            return [data], None if data.name is None else [data.name], data.index
        data = data.to_frame().T  # a row of a frame
    if isinstance(data, dict):
        own_index = any(isinstance(column, pd.Series) for column in data.values())
        frame = pd.DataFrame(data) if any(map(np.ndim, data.values())) else pd.DataFrame([data])
        columns, labels, index = _split(frame, wanted)
        return columns, labels, index if own_index else None
    if isinstance(data, pd.DataFrame):
        positions = find_columns(data.columns, wanted, NAME)
        data = data if positions is None else data.iloc[:, positions]
        return [column for _, column in data.items()], data.columns, data.index
    if (names := columnar_names(data, wanted, NAME)) is not None:
        return [_from_columnar(data[name]) for name in names], names, None
    if is_instance(data, "polars", "Series"):
        return [_from_columnar(data)], [data.name] if data.name else None, None
    if isinstance(data, pd.Categorical | pd.CategoricalIndex):
        return [pd.Categorical(data)], None, None
    cells = np.asarray(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if cells.dtype.kind in "US" and cells.ndim == 2 and cells.shape[1] > 1:
        raise ValueError(
            f"{NAME} is an array of text with several columns, so any numbers in it have become "
            "text too. Pass a frame, or an array of dtype object."
        )
    if cells.ndim > 2 or not cells.size or not any(isinstance(c, str) for c in _first_row(cells)):
        cells = read_table(data, NAME, vector="column").values
    elif np.ma.is_masked(data):
        cells = np.where(data.mask, np.array(None), cells)
    return list((cells.reshape(-1, 1) if cells.ndim < 2 else cells).T), None, None


def _first_row(cells: Any) -> Any:
    return np.ravel(cells[:1] if cells.ndim else cells)


def _from_columnar(column: Any) -> Any:
    """A polars or Arrow column. A polars Enum keeps the order of its levels."""
    import pandas as pd

    if is_instance(getattr(column, "dtype", None), "polars", "Enum"):
        return pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list())
    if is_instance(column, "pyarrow", "ChunkedArray"):
        return pd.arrays.ArrowExtensionArray(column)
    return np.asarray(column)


def _is_categorical(column: Any) -> bool:
    from pandas.api.types import infer_dtype

    if str(column.dtype).startswith(("category", "dictionary")):
        return True
    return infer_dtype(column, skipna=True) == "string"


def _write_numbers(column: Any, out: Table) -> None:
    import pandas as pd

    series = pd.Series(column, copy=False)
    out.values[:] = read_table(series.rename(out.columns[0]), NAME, vector="column").values


def _reject_spellings(levels: Sequence[Any], column: Table) -> None:
    """Text that differs only in case, spacing or encoding is far likelier a slip than a level."""
    seen: dict[str, str] = {}
    for level in levels:
        plain = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        if seen.setdefault(plain, level) != level:
            raise ValueError(
                f"In {NAME}, {column.describe_column(0)} has both {seen[plain]!a} and {level!a}. "
                "Spell them alike, or make the column categorical if they are different levels."
            )


def _write_codes(column: Any, levels: tuple[Hashable, ...] | None, out: Table) -> tuple[Any, ...]:
    import pandas as pd

    codes, found = pd.factorize(column)
    if codes.min() < 0:
        raise ValueError(
            f"{NAME} has a missing value at {out.describe_cell(int(codes.argmin()), 0)}. Drop that "
            "row, or give it a category of its own."
        )
    if levels is None:
        is_ordered = str(column.dtype) == "category"
        levels = tuple(found.sort_values().tolist() if is_ordered else sorted(found.tolist()))
        if not str(column.dtype).startswith(("category", "dictionary")):
            _reject_spellings(levels, out)
        if len(levels) == 1:
            raise ValueError(
                f"In {NAME}, {out.describe_column(0)} is always {quote(levels[0])}, and so "
                "collinear with the intercept. Leave it out."
            )
    position = {level: i for i, level in enumerate(levels)}
    positions = np.array([position.get(level, -1) for level in found.tolist()])
    if positions.min() < 0:
        unseen = int(positions.argmin())
        raise ValueError(
            f"{NAME} has the unseen category {quote(found[unseen])} at "
            f"{out.describe_cell(int((codes == unseen).argmax()), 0)}. The fit knows only "
            f"{list(levels)!r:.300}; use one of those, or fit again."
        )
    out.values[:, 0] = positions[codes]
    return levels
