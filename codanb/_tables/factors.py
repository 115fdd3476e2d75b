"""Columns of labels as integer codes: factors among the predictors, clusters, groups and folds."""

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.typing import Data, Ints
from .cells import limit_remedy, spells_number
from .columns import Coded, Column, factorize, objects, sort_levels
from .containers import Contents, take_apart
from .names import quote
from .table import Table, describe_row, outline

# Up to this many whole numbers in a text column, such as years or grades, are taken as meant.
_MOST_NUMBERED_LEVELS = 20


@dataclass(slots=True)
class Labels:
    """One label a row, as its position among `levels`. `title` is the column's name, if any."""

    name: str
    codes: Ints
    levels: tuple[Hashable, ...]
    title: Hashable = None
    index: Any = None
    held_index: Any = None

    @property
    def n_rows(self) -> int:
        return len(self.codes)

    def describe_row(self, row: int) -> str:
        return describe_row(self, row)


def read_labels(data: Data, name: str, remedy: str = "") -> Labels:
    """Read labels of any hashable type. `remedy` is added to the error for other input."""
    is_list = isinstance(data, list | tuple)  # whose tuples are labels, not rows
    contents = Contents(objects(data)) if is_list else take_apart(data, name)
    table = outline(contents, name)
    expected = f"{name} must hold one label for each row"
    if table.n_columns != 1 or getattr(contents.cells, "ndim", 1) == 0:
        found = f"{table.n_columns} columns" if table.n_columns > 1 else f"{data!r:.60}"
        raise ValueError(f"{expected}; got {found}. {remedy}".strip())
    try:
        column = factorize(contents.columns()[0])
    except TypeError as error:
        raise ValueError(f"{expected}; got an {error}. {remedy}".strip()) from None
    if column.codes.min() < 0:
        raise ValueError(
            f"{name} has a missing label at {table.describe_row(int(column.codes.argmin()))}. "
            "Give every row a label, or drop that row."
        )
    title = None if table.columns is None else table.columns[0]
    return Labels(name, *sort_levels(column), title, table.index, table.held_index)


def is_factor(column: Column) -> bool:
    """Whether a column holds text or categories."""
    if isinstance(column, Coded):
        return column.categorical or all(isinstance(level, str) for level in column.levels)
    if column.dtype.kind != "O":
        return column.dtype.kind in "UT"
    from pandas.api.types import infer_dtype

    return infer_dtype(column, skipna=True) == "string"


def learn_levels(column: Column, table: Table, j: int) -> tuple[Ints, tuple[Hashable, ...]]:
    """The codes and levels of a factor that is column `j` of `table`."""
    coded = _without_nulls(column, table, j)
    codes, levels = sort_levels(coded)
    if not coded.categorical:
        reject_measurements(codes, levels, table, j)
        _reject_spellings(levels, table, j)
    if len(levels) == 1:
        raise ValueError(
            f"In {table.name}, {table.describe_column(j)} is always {quote(levels[0])}, and so "
            "collinear with the intercept. Leave it out."
        )
    return codes, levels


def apply_levels(column: Column, levels: Sequence[Hashable], table: Table, j: int) -> Ints:
    """The codes of column `j` of `table` among the `levels` of a fit."""
    coded = _without_nulls(column, table, j)
    position = {level: i for i, level in enumerate(levels)}
    codes = np.array([position.get(level, -1) for level in coded.levels]).take(coded.codes)
    if codes.min() < 0:
        row = int(codes.argmin())
        raise ValueError(
            f"{table.name} has the unseen category {quote(coded.levels[coded.codes[row]])} at "
            f"{table.describe_cell(row, j)}. The fit knows only {list(levels)!r:.300}; use one of "
            "those, or fit again."
        )
    return codes


def _without_nulls(column: Column, table: Table, j: int) -> Coded:
    coded = factorize(column)
    if coded.codes.min() < 0:
        raise ValueError(
            f"{table.name} has a missing value at "
            f"{table.describe_cell(int(coded.codes.argmin()), j)}. Drop that row, or give it a "
            "category of its own."
        )
    return coded


def reject_measurements(codes: Ints, levels: Sequence[Any], table: Table, j: int) -> None:
    """One "BDL" in a file makes text of a whole measurement, which must not become a factor."""
    is_number = np.array([spells_number(level) for level in levels])
    if not is_number.any() or max(is_number.mean(), is_number[codes].mean()) <= 0.5:
        return
    remedy = "Convert the column to numbers, or make it categorical if its values are labels."
    if not is_number.all():
        row = int(is_number[codes].argmin())
        cell = levels[codes[row]]
        raise ValueError(
            f"{table.name} holds text, not a number, at {table.describe_cell(row, j)}: "
            f"{quote(cell):.60}, but that column is mostly numbers. {remedy}{limit_remedy(cell)}"
        )
    if len(levels) > _MOST_NUMBERED_LEVELS or not all(map(str.isdigit, levels)):
        raise ValueError(
            f"In {table.name}, {table.describe_column(j)} has a category of its own for each of "
            f"{len(levels)} numbers written as text, such as {quote(levels[0]):.60}. {remedy}"
        )


def _reject_spellings(levels: Sequence[Any], table: Table, j: int) -> None:
    """Text that differs only in case, spacing or encoding is far likelier a slip than a level."""
    seen: dict[str, str] = {}
    for level in levels:
        plain = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        if seen.setdefault(plain, level) != level:
            raise ValueError(
                f"In {table.name}, {table.describe_column(j)} has both {seen[plain]!a} and "
                f"{level!a}. Spell them alike, or make the column categorical if they are "
                "different levels."
            )
