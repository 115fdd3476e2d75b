"""Gan and Valdez's measures of how well a model predicts counts."""

import numpy as np

from .._kernels.counts import expected_frequencies
from .._runtime.parallel import sum_ranges
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import (
    Table,
    check_counts,
    check_fits_in_memory,
    check_same_rows,
    read_count,
    read_number,
    read_vector,
    reject_cells,
)
from .._tables.labels import label

_PROBABILITIES_PER_TASK = 1 << 20
_MOST_ROWS_PER_TASK = 2048  # stays in the L1 cache, since every count passes over it


def _read_pair(y: Data, mean: Data) -> tuple[Table, Table]:
    tables = read_vector(y, "y"), read_vector(mean, "mean")
    check_same_rows(*tables)
    return tables


def _frequencies(
    counts: Table, means: Table, dispersion: float, max_count: int, workers: int | None
) -> tuple[Ints, Floats]:
    check_counts(counts)
    remedy = "Pass predicted means, not linear predictors."
    reject_cells(means, lambda v: v < 0, "a negative value ({:g})", remedy)
    dispersion = read_number(dispersion, "dispersion")
    if dispersion < 0:
        raise ValueError(f"dispersion must be positive, or 0 for Poisson counts; got {dispersion}.")
    size = read_count(max_count, "max_count", least=0) + 1
    check_fits_in_memory((8, size), "The frequencies", "Lower max_count.")

    def task(start: int, stop: int) -> tuple[Floats]:
        return expected_frequencies(means.rows(start, stop)[:, 0], dispersion, size - 1)

    step = max(1, min(_MOST_ROWS_PER_TASK, _PROBABILITIES_PER_TASK // size))
    (expected,) = sum_ranges(task, means.n_rows, step, workers)
    values = counts.whole()[:, 0]
    observed = np.bincount(values[values < size].astype(np.intp), minlength=size)
    return observed, expected


def _expected_above(means: Table, dispersion: float, max_count: int) -> float:
    """Summed from the tail itself, since one less the rest would round a small tail to zero."""
    from scipy import special

    mean = means.whole()
    if dispersion < 1e-300:
        return float(special.gammainc(max_count + 1, mean).sum())
    odds = dispersion * mean
    return float(special.betainc(max_count + 1, 1 / dispersion, odds / (1 + odds)).sum())


def count_frequencies(
    y: Data, mean: Data, dispersion: float, *, max_count: int = 99, workers: int | None = None
) -> tuple[Labelled, Labelled]:
    """How many rows have each count from 0 to `max_count`, and how many a model expects.

    The expected frequency of j is the sum over rows of ``P(Y = j)``, for a negative binomial with
    that row's mean and variance ``mean + dispersion * mean**2``.

    Parameters
    ----------
    y, mean : (n,) arrays or Series
        Observed counts, and their predicted means.
    dispersion : float
        0 gives the Poisson distribution.

    Returns
    -------
    observed, expected : (max_count + 1,) arrays, or Series indexed by count for pandas input

    Examples
    --------
    >>> cb.count_frequencies([0, 0, 1, 5], [1, 1, 1, 1], 1.0, max_count=2)
    (array([2, 1, 0]), array([2. , 1. , 0.5]))
    """
    counts, means = _read_pair(y, mean)
    observed, expected = _frequencies(counts, means, dispersion, max_count, workers)
    if counts.index is None and means.index is None:
        return observed, expected
    import pandas as pd

    index = pd.RangeIndex(len(observed), name="count")
    return label(observed, index, "observed"), label(expected, index, "expected")


def count_chi_square(
    y: Data, mean: Data, dispersion: float, *, max_count: int = 99, workers: int | None = None
) -> float:
    """Pearson's ``sum((observed - expected)**2 / expected)`` over `count_frequencies`.

    Lower is better. If there are counts above `max_count`, they are pooled into one more cell, and
    may be at most half of all.
    The result is infinite if a count occurs that the model holds impossible.

    Examples
    --------
    >>> round(cb.count_chi_square([0, 0, 1, 5], [1, 1, 1, 1], 1.0, max_count=2), 6)
    1.0
    """
    counts, means = _read_pair(y, mean)
    observed, expected = _frequencies(counts, means, dispersion, max_count, workers)
    if 2 * observed.sum() < counts.n_rows:
        raise ValueError(
            f"Most of y is above max_count={max_count}, and would share one cell. Raise max_count, "
            "or compare models by log-likelihood."
        )
    if n_above := counts.n_rows - observed.sum():
        observed = np.append(observed, n_above)
        expected = np.append(expected, _expected_above(means, dispersion, max_count))
    seen = observed > 0
    with np.errstate(divide="ignore", over="ignore"):
        misfit = np.square(observed[seen] - expected[seen]) / expected[seen]
    return float(misfit.sum() + expected[~seen].sum())


def mean_error(y: Data, mean: Data) -> float:
    """The average of ``y - mean``, which is negative if a model predicts too much.

    Examples
    --------
    >>> cb.mean_error([0, 1, 5], [1, 2, 6])
    -1.0
    """
    observed, predicted = _read_pair(y, mean)
    return float((observed.whole() - predicted.whole()).mean())
