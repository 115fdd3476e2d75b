"""Replace rounded zeros and count zeros by formula."""

import numpy as np

from .._kernels import simplex
from .._runtime.parallel import map_ranges, row_ranges, rows_per_task, sum_ranges
from .._runtime.typing import Data, Floats, Labelled
from .._tables import (
    Table,
    check_counts,
    conform,
    read_choice,
    read_parts,
    read_thresholds,
)
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label_rows
from .._tables.rowwise import map_rows

_LEAST_OBSERVED = 2
_MOST_REPLACED = 0.5  # of a row's total
_SHARE_OF_SMALLEST = 0.65


def check_thresholds(parts: Table, thresholds: Table, each: str) -> None:
    """A threshold counts only where a part is zero, so 0 or NaN may stand for none elsewhere."""
    for start, stop in row_ranges(parts.n_rows, rows_per_task(parts.n_columns)):
        values = thresholds.rows(start, stop) if thresholds.n_rows > 1 else thresholds.whole()
        unusable = (parts.rows(start, stop) == 0) & ~((values > 0) & (values < np.inf))
        if unusable.any():
            row, column = divmod(int(unusable.argmax()), parts.n_columns)
            raise ValueError(
                f"{parts.name} is zero at {parts.describe_cell(start + row, column)}, but "
                f"{thresholds.name} is {values[row % len(values), column]:g} there. Every {each} "
                "must be positive and finite where there is a zero."
            )


def check_observed(parts: Table, n_observed: Floats) -> None:
    if (scarce := np.flatnonzero(n_observed < _LEAST_OBSERVED)).size:
        named = ", ".join(parts.describe_column(column) for column in scarce[:10])
        others = f" and {scarce.size - 10} more" * (scarce.size > 10)
        raise ValueError(
            f"{parts.name} has fewer than {_LEAST_OBSERVED} positive values in {named}{others}, "
            "too few to impute from. Drop such a part, add it to another, or use replace_zeros."
        )


@lazy_for_dask("x", "delta")
def replace_zeros(
    x: Data, delta: Data, *, method: str = "multiplicative", workers: int | None = None
) -> Labelled:
    """Write a small value in place of each zero, and keep each row's total.

    Parameters
    ----------
    x : (..., D) array or frame
    delta : float, (D,) or the shape of `x`
        In the units of `x`. It is read only where `x` is zero, and must be positive there.
        Replacements that would take over half of a row's total are an error.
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
    failure = (
        "delta would take over half of the total of x in {}, and so outweigh what was observed. "
        "It is in the units of x: pass a smaller one."
    )
    tables = [parts, small] if small.n_rows > 1 else [parts]
    options = (*([] if small.n_rows > 1 else [small.whole()]), simple, _MOST_REPLACED)
    try:
        values = map_rows(simplex.replace_zeros, tables, options, parts.n_columns, workers, failure)
    except ValueError as error:
        fault = error
    else:
        return label_rows(values, parts, parts.columns)
    check_thresholds(parts, small, "delta")  # the plainer reason, if it applies
    raise fault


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

        def impute(start: int, stop: int) -> None:
            _impute_count_rows(totals, smallest, table.rows(start, stop), shares[start:stop])

        map_ranges(impute, table.n_rows, rows_per_task(4 * table.n_columns), workers)
    return label_rows(shares, table, table.columns)


def _impute_count_rows(totals: Floats, smallest: Floats, counts: Floats, out: Floats) -> None:
    size = counts.sum(axis=1, keepdims=True)
    prior = np.maximum(totals - counts, 1.0)  # it is at least 1, unless the total has rounded
    prior /= prior.sum(axis=1, keepdims=True)
    strength = np.exp(-np.log(prior).mean(axis=1, keepdims=True))
    imputed = prior * (strength / (size + strength))
    imputed = np.where(imputed > smallest, _SHARE_OF_SMALLEST * smallest, imputed)
    simplex.replace_zeros(conform(counts / size), conform(imputed), False, 1.0, out)
