"""Cells of mixed type as numbers. Text is never parsed, only examined to word an error."""

import re
import sys
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .columns import NUMERIC_KINDS, Coded, Column, decode, objects
from .names import quote

_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")
_BELOW_LIMIT = re.compile(
    r"[<≤].*|below.*|not detected|(bdl|bld|bql|blq|b?lo[dq]|m?dl|n\.? ?d|b\.d(\.l)?|trace)\.?",
    re.IGNORECASE,
)


def spells_number(cell: Any) -> bool:
    return isinstance(cell, str) and _NUMBER.fullmatch(cell) is not None


def limit_remedy(cell: Any) -> str:
    """A sentence for text such as "BDL" or "<0.05", and nothing for other cells."""
    if not (isinstance(cell, str) and _BELOW_LIMIT.fullmatch(cell.strip())):
        return ""
    return " For parts under a detection limit, write 0 and use impute_below_limit."


def _is_number_or_null(kind: type) -> bool:
    if issubclass(kind, np.timedelta64):  # which NumPy counts as an integer
        return False
    pandas_null = type(getattr(sys.modules.get("pandas"), "NA", None))
    return issubclass(kind, (Real, Decimal, np.bool_, type(None), pandas_null))


def _cells(column: Column) -> NDArray[Any]:
    if isinstance(column, Coded) and column.ordered:  # a category's label is no amount
        return decode(Coded(column.codes, list(map(str, column.levels))))
    cells = decode(column)
    return objects(cells) if cells.dtype.kind in "mM" else cells


def to_numbers(
    columns: list[Column], name: str, describe_cell: Callable[[int, int], str]
) -> list[NDArray[Any]]:
    """Numeric columns as they are, and the others converted, with NaN for nulls."""
    arrays = [_cells(column) for column in columns]
    faults = []
    for j, cells in enumerate(arrays):
        if cells.dtype.kind in NUMERIC_KINDS:
            continue
        if bad_types := {kind for kind in set(map(type, cells)) if not _is_number_or_null(kind)}:
            faults.append((*_find_culprit(cells, bad_types), j))
        else:
            null = getattr(sys.modules.get("pandas"), "NA", None)
            arrays[j] = np.array([None if cell is null else cell for cell in cells], np.float64)
    if faults:
        _, row, j = min(faults)
        cell = arrays[j][row]
        kind = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
        raise ValueError(
            f"{name} holds {kind}, not a number, at {describe_cell(row, j)}: {quote(cell):.60}. "
            f"Leave that column out, or convert it to numbers.{limit_remedy(cell)}"
        )
    return arrays


def _find_culprit(cells: NDArray[Any], bad_types: set[type]) -> tuple[bool, int]:
    """Whether all that is wrong is numbers written as text, and the row to name.

    One "BDL" in a file turns its whole column into text, so the first text is seldom the cause.
    """
    first = None
    for row, cell in enumerate(cells):
        if type(cell) in bad_types:
            if not spells_number(cell):
                return False, row
            first = row if first is None else first
    return True, first or 0
