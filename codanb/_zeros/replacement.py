"""Replace rounded zeros and count zeros by formula."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._kernels import simplex
from .._runtime.parallel import map_ranges, rows_per_task, sum_ranges
from .._runtime.typing import Data, Floats, Labelled
from .._tables import (
    Table,
    check_counts,
    check_finite,
    check_same_rows,
    conform,
    read_choice,
    read_number,
    read_parts,
    read_table,
    reject_cells,
)
from .._tables.labels import label_rows
from .._tables.rowwise import map_rows

_LEAST_OBSERVED = 2
SHARE_OF_SMALLEST = 0.65


def read_thresholds(values: Data, name: str, parts: Table) -> Table:
    """A number, one for each part, or one for each cell, as a table of one row or of all rows."""
    if np.isscalar(values) or getattr(values, "ndim", None) == 0:
        row = np.full((1, parts.n_columns), read_number(values, name, positive=True))
        return Table(name, row, row.shape, parts.columns)
    table = read_table(values, name, nd=True, columns=parts.columns, n_columns=parts.n_columns)
    if table.n_rows > 1:
        check_same_rows(parts, table)
    return replace(table, columns=parts.columns)


def check_observed(parts: Table, n_observed: Floats) -> None:
    if (scarce := np.flatnonzero(n_observed < _LEAST_OBSERVED)).size:
        named = ", ".join(parts.describe_column(column) for column in scarce[:10])
        others = f" and {scarce.size - 10} more" * (scarce.size > 10)
        raise ValueError(
            f"{parts.name} has fewer than {_LEAST_OBSERVED} positive values in {named}{others}, "
            "too few to impute from. Drop such a part, add it to another, or use replace_zeros."
        )


def replace_zeros(
    x: Data, delta: Data, *, method: str = "multiplicative", workers: int | None = None
) -> Labelled:
    """Write a small value in place of each zero, and keep each row's total.

    Parameters
    ----------
    x : (..., D) array or frame
    delta : float, (D,) or the shape of `x`
        Positive, and in the units of `x`.
    method : {"multiplicative", "simple"}
        "multiplicative" writes `delta` and shrinks the other parts. "simple" writes `delta` and
        then rescales the whole row, as Gan and Valdez do.

    Examples
    --------
    >>> cb.replace_zeros([0, 20, 80], 1)
    array([ 1. , 19.8, 79.2])
    """
    simple = read_choice(method, "method", ("multiplicative", "simple")) == "simple"
    parts = read_parts(x, "x", zeros=True, nd=True, workers=workers)
    small = read_thresholds(delta, "delta", parts)
    if check_finite(small, workers).least_sign <= 0:
        reject_cells(small, lambda rows: rows <= 0, "{:g}", "Every delta must be positive.")
    failure = (
        "delta leaves nothing for the other parts of x in {}. It is in the units of x: pass a "
        "smaller one."
    )
    tables = [parts, small] if small.n_rows > 1 else [parts]
    options = (simple,) if small.n_rows > 1 else (small.whole(), simple)
    values = map_rows(simplex.replace_zeros, tables, options, parts.n_columns, workers, failure)
    return label_rows(values, parts, parts.columns)


def impute_counts(counts: Data, *, workers: int | None = None) -> Labelled:
    """Proportions from counts, with zeros imputed by the geometric Bayesian-multiplicative rule.

    For a row with total n, let t be the closed column sums of the other rows, and s the inverse of
    t's geometric mean. A zero becomes ``t[j] * s / (n + s)``, or 0.65 of the part's smallest
    observed proportion if it would exceed that proportion. The other parts shrink to make room.

    Parameters
    ----------
    counts : (n, D) array or frame
        Whole numbers. If there are zeros, each part must be positive in at least two rows.

    Returns
    -------
    (n, D) array or frame of positive rows that sum to 1.

    Examples
    --------
    >>> cb.impute_counts([[0, 30, 70], [10, 40, 50], [20, 20, 60]])[0].round(4)
    array([0.005 , 0.2985, 0.6965])
    """
    table = read_parts(counts, "counts", zeros=True, workers=workers)
    check_counts(table, "For other data use replace_zeros or impute_below_limit.")
    shares = map_rows(simplex.close, [table], (1.0,), table.n_columns, workers)
    step = rows_per_task(table.n_columns)

    def column_sums(start: int, stop: int) -> tuple[Floats, Floats]:
        rows = table.rows(start, stop)
        return rows.sum(axis=0), (rows > 0).sum(axis=0)

    def smallest_shares(start: int, stop: int) -> Floats:
        return np.where(shares[start:stop] > 0, shares[start:stop], 1.0).min(axis=0)

    totals, n_observed = sum_ranges(column_sums, table.n_rows, step, workers)
    if n_observed.min() < table.n_rows:
        check_observed(table, n_observed)
        smallest = np.min(map_ranges(smallest_shares, table.n_rows, step, workers), axis=0)
        impute = partial(_impute_count_rows, totals, smallest)
        shares = map_rows(impute, [table], (), table.n_columns, workers)
    return label_rows(shares, table, table.columns)


def _impute_count_rows(totals: Floats, smallest: Floats, counts: Floats, out: Floats) -> None:
    size = counts.sum(axis=1, keepdims=True)
    prior = np.maximum(totals - counts, 1.0)  # it is at least 1, unless the total has rounded
    prior /= prior.sum(axis=1, keepdims=True)
    strength = np.exp(-np.log(prior).mean(axis=1, keepdims=True))
    imputed = prior * (strength / (size + strength))
    imputed = np.where(imputed > smallest, SHARE_OF_SMALLEST * smallest, imputed)
    simplex.replace_zeros(conform(counts / size), conform(imputed), False, out)
