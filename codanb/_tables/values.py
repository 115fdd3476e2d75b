"""Check the values in a `Table`: one fast pass, and a slow one only to word an error."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import scan
from .._runtime.parallel import map_ranges, row_ranges, rows_per_task
from .._runtime.typing import Data, Floats
from .options import read_number
from .table import Table, check_same_rows, conform, read_table

ZERO_REMEDY = (
    "Logarithms need positive parts. Use replace_zeros for rounded zeros, impute_below_limit for "
    "values under a detection limit, or impute_counts for counts."
)
_CACHED_BLOCKS_PER_TASK = 8


class Extent(NamedTuple):
    """What one pass over a table found."""

    least_sign: int  # -1 if there is a negative value, else 0 if there is a zero, else 1
    smallest: float  # least non-zero magnitude
    largest: float  # largest magnitude; NaN or infinite if any value is
    empty_row: bool = False

    @property
    def has_zeros(self) -> bool:
        return self.least_sign == 0


def _scan(table: Table, workers: int | None, find_empty_rows: bool) -> Extent:
    step = rows_per_task(table.n_columns)
    by_column = table.n_rows > step > table.n_columns and not table.in_row_order

    def scan_block(block: Floats) -> Extent:
        sign, smallest, largest = scan.extent(block.ravel())
        empty = find_empty_rows and sign == 0 and scan.has_empty_row(block)
        return Extent(sign, smallest, largest, empty)

    def scan_range(start: int, stop: int) -> list[Extent]:
        if by_column:  # read a frame as it lies in memory
            found = [Extent(*scan.extent(conform(c[start:stop]))) for c in table.column_arrays()]
            if not find_empty_rows or any(column.least_sign > 0 for column in found):
                return found
        blocks = row_ranges(stop - start, step)
        return [scan_block(table.rows(start + a, start + b)) for a, b in blocks]

    ranges = map_ranges(scan_range, table.n_rows, step * _CACHED_BLOCKS_PER_TASK, workers)
    signs, smallest, largest, empty = zip(*(e for found in ranges for e in found), strict=True)
    top = math.nan if any(map(math.isnan, largest)) else max(largest)
    return Extent(min(signs), min(smallest), top, any(empty))


def _find(table: Table, is_bad: Callable[[Floats], Any]) -> tuple[int, int] | None:
    for start, stop in row_ranges(table.n_rows, rows_per_task(table.n_columns)):
        bad = is_bad(table.rows(start, stop))
        if bad.any():
            row, column = divmod(int(bad.argmax()), bad.shape[1])
            return start + row, column
    return None


def reject_cells(
    table: Table, is_bad: Callable[[Floats], NDArray[np.bool_]], what: str, remedy: str
) -> None:
    """Raise for the first cell that `is_bad` marks in a block of rows, if there is one.

    `what` may show the cell's value through `{}`.
    """
    if cell := _find(table, is_bad):
        found = what.format(table.rows(cell[0], cell[0] + 1)[0, cell[1]])
        raise ValueError(f"{table.name} has {found} at {table.describe_cell(*cell)}. {remedy}")


def _reject_non_finite(table: Table, extent: Extent) -> None:
    if not math.isfinite(extent.largest):
        remedy = "Drop that row or fill the value in."
        reject_cells(table, np.isnan, "a missing value (NaN, null or masked)", remedy)
        reject_cells(table, np.isinf, "an infinite value", remedy)


def check_finite(table: Table, workers: int | None = None) -> Extent:
    extent = _scan(table, workers, find_empty_rows=False)
    _reject_non_finite(table, extent)
    return extent


def check_parts(
    table: Table, *, zeros: bool, zero_remedy: str = ZERO_REMEDY, workers: int | None = None
) -> Extent:
    """Rows must be compositions: finite, not negative, not all zero, and positive unless `zeros`.

    A kernel that notices bad values by itself can skip this pass, and call it only to raise.
    """
    if table.n_columns < 2:
        raise ValueError(
            f"{table.name} has 1 part, but a composition needs at least 2. Put observations in "
            "rows and parts in columns."
        )
    extent = _scan(table, workers, find_empty_rows=True)
    _reject_non_finite(table, extent)
    if extent.least_sign < 0:
        remedy = "Parts cannot be negative: correct the value, or drop the row."
        reject_cells(table, lambda rows: rows < 0, "a negative part ({:g})", remedy)
    if extent.empty_row and (cell := _find(table, lambda x: ~x.any(axis=1, keepdims=True))):
        raise ValueError(
            f"{table.name} is all zero in {table.describe_row(cell[0])}, which is no composition. "
            "Drop that row."
        )
    if extent.has_zeros and not zeros:
        reject_cells(table, lambda rows: rows == 0, "a zero", zero_remedy)
    if math.isinf(extent.largest * table.n_columns):
        remedy = "Divide all parts by a constant, which changes no result."
        reject_cells(table, lambda x: x == extent.largest, "a part too large to sum ({:g})", remedy)
    return extent


def check_counts(
    table: Table, remedy: str = "For rates, pass the counts, with their denominators as exposure."
) -> None:
    reject_cells(table, lambda v: v < 0, "a negative count ({:g})", "Counts cannot be negative.")
    remedy = f"Pass whole numbers, up to 2**53. {remedy}"
    reject_cells(table, lambda v: v != np.floor(v), "a fractional count ({})", remedy)
    reject_cells(table, lambda v: v > 2.0**53, "a count too large to be exact ({:g})", remedy)


def read_parts(
    x: Data,
    name: str,
    *,
    zeros: bool,
    zero_remedy: str = ZERO_REMEDY,
    nd: bool = False,
    columns: Sequence[Hashable] | None = None,
    n_columns: int | None = None,
    workers: int | None = None,
) -> Table:
    """Checked compositions. A 1-d input is one row."""
    table = read_table(x, name, nd=nd, columns=columns, n_columns=n_columns)
    check_parts(table, zeros=zeros, zero_remedy=zero_remedy, workers=workers)
    return table


def read_predictors(
    x: Data,
    name: str,
    *,
    columns: Sequence[Hashable] | None = None,
    n_columns: int | None = None,
    workers: int | None = None,
) -> Table:
    """Checked real numbers. A 1-d input is one column."""
    table = read_table(x, name, vector="column", columns=columns, n_columns=n_columns)
    check_finite(table, workers)
    return table


def read_column(x: Data, name: str) -> Table:
    """One unchecked number a row, from a vector or a one-column table."""
    table = read_table(x, name, vector="column")
    if table.n_columns != 1:
        raise ValueError(f"{name} has {table.n_columns} columns. Pass one value for each row.")
    return table


def read_vector(x: Data, name: str) -> Table:
    """`read_column`, of finite numbers."""
    table = read_column(x, name)
    check_finite(table)
    return table


def reject_absent_parts(parts: Table) -> None:
    """A part that is zero in every row has no coefficient."""
    absent = np.flatnonzero(~parts.values.any(axis=0))
    if 0 < len(absent) < parts.n_columns:
        raise ValueError(
            f"{parts.name} is zero in every row of {parts.describe_column(int(absent[0]))}, so "
            "nothing can be estimated for that part. Leave it out."
        )


def read_thresholds(values: Data, name: str, parts: Table) -> Table:
    """A number, one for each part, or one for each cell, as a table of one row or of all rows."""
    if np.isscalar(values) or getattr(values, "ndim", None) == 0:
        row = np.full((1, parts.n_columns), read_number(values, name, positive=True))
        return Table(name, row, row.shape, parts.columns)
    table = read_table(values, name, nd=True, columns=parts.columns, n_columns=parts.n_columns)
    if table.n_rows > 1:
        check_same_rows(parts, table)
    return replace(table, columns=parts.columns)
