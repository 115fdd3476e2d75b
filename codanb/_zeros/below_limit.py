"""Impute values below a detection limit, by EM under a censored normal model of the log-ratios."""

import warnings
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from .._kernels import censored
from .._runtime.blas import serial_blas
from .._runtime.errors import ConvergenceWarning
from .._runtime.parallel import run, sum_ranges
from .._runtime.progress import progress_bar
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import (
    Table,
    check_fits_in_memory,
    read_count,
    read_number,
    read_parts,
    read_thresholds,
)
from .._tables.labels import label_rows
from .replacement import check_observed, check_thresholds

_START_SHARE_OF_LIMIT = 0.65
_LEAST_VARIANCE = 1e-8
_CELLS_PER_BLOCK = 1 << 15
_CUBED_ZEROS_PER_BLOCK = 1 << 23
_MOST_ZEROS_IN_A_ROW = 300
_CELLS_PER_ZERO = 9  # in its block, and while the result is assembled
_CELLS_PER_ROW = 4


@dataclass
class _Block:
    """Some rows' logs, with the current guess in each censored cell."""

    logs: Floats
    level: Floats  # taken out of each row, so that the unit of the parts leaves no trace
    rows: Ints
    columns: Ints
    starts: Ints
    log_limits: Floats
    sites: Floats

    @classmethod
    def start(cls, parts: Floats, limits: Floats) -> "_Block":
        rows, columns = map(np.ascontiguousarray, np.nonzero(parts == 0))
        logs = np.log(np.where(parts == 0, _START_SHARE_OF_LIMIT * limits, parts))
        level = logs.mean(axis=1)
        logs -= level[:, None]
        log_limits = np.log(limits[rows, columns]) - level[rows]
        starts = np.searchsorted(rows, np.arange(len(parts) + 1))
        return cls(logs, level, rows, columns, starts, log_limits, np.zeros((len(rows), 2)))

    def expect(self, mean: Floats, precision: Floats) -> tuple[Floats, Floats, float]:
        """Update the guesses. Return the residuals' sum and scatter, and the largest change."""
        residuals = self.logs - mean
        shift = mean[self.columns]
        scatter = censored.expect(
            residuals, self.starts, self.columns, self.log_limits - shift, precision, self.sites
        )
        guesses = residuals[self.rows, self.columns] + shift
        change = np.abs(guesses - self.logs[self.rows, self.columns]).max(initial=0.0)
        self.logs[self.rows, self.columns] = guesses
        return np.einsum("ij->j", residuals), scatter + residuals.T @ residuals, change


def impute_below_limit(
    x: Data,
    limits: Data,
    *,
    max_iter: int = 5000,
    tol: float = 1e-6,
    workers: int | None = None,
    progress: bool = True,
) -> Labelled:
    """Impute zeros that stand for values below a detection limit.

    The log-ratios are taken to be multivariate normal, and are fitted by EM. Each zero becomes the
    exponential of its expected log, given the row's observed parts and that it is below its limit.
    No part needs to be free of zeros.

    Parameters
    ----------
    x : (n, D) array or frame
        0 marks a value below its limit. Each part needs at least two observed values, and a row
        may have up to 300 zeros.
    limits : float, (D,) or (n, D)
        In the units of `x`. A limit is read only where `x` is zero, and must be positive there.
        A part with zeros whose limits all lie above all its observed values is an error.
    max_iter, tol : int, float
        EM stops when no imputed log moves by more than `tol`, or warns after `max_iter` rounds.

    Returns
    -------
    (n, D) array or frame. Observed cells are unchanged; imputed ones lie below their limits.

    Examples
    --------
    >>> x = [[0, 4, 30], [2, 9, 35], [3, 11, 28], [4, 17, 31], [1.5, 6, 33]]
    >>> bool(0 < cb.impute_below_limit(x, 1.2)[0, 0] < 1.2)
    True
    """
    parts = read_parts(x, "x", zeros=True, workers=workers)
    max_iter, tol = read_count(max_iter, "max_iter"), read_number(tol, "tol", positive=True)
    thresholds = read_thresholds(limits, "limits", parts)
    check_thresholds(parts, thresholds, "limit")
    remedy = "Pass fewer rows or parts."
    check_fits_in_memory((2, parts.n_rows, parts.n_columns), "The result and its logs", remedy)
    values = np.array(parts.source[:], dtype=np.float64, order="C")
    hidden = values == 0
    if hidden.any():
        n_zeros = hidden.sum(axis=0)
        check_observed(parts, parts.n_rows - n_zeros)
        _check_units(parts, values, thresholds.whole(), n_zeros > 0)
        bounds = np.broadcast_to(thresholds.whole(), hidden.shape)
        cells = values.size + _CELLS_PER_ZERO * int(n_zeros.sum()) + _CELLS_PER_ROW * parts.n_rows
        check_fits_in_memory((cells + 8 * parts.n_columns**2,), "The model", remedy)
        ranges = _cut_by_work(parts, hidden.sum(axis=1))
        blocks: list[_Block] = []
        run(
            lambda r: _Block.start(values[slice(*r)], bounds[slice(*r)]),
            ranges,
            workers,
            blocks.append,
        )
        with serial_blas():
            _fit(blocks, max_iter, tol, workers, progress)
        logs = [b.logs[b.rows, b.columns] + b.level[b.rows] for b in blocks]
        ceiling = np.nextafter(bounds[hidden], 0)
        values[hidden] = np.exp(np.concatenate(logs)).clip(np.nextafter(0, 1), ceiling)
    return label_rows(values, parts, parts.columns)


def _cut_by_work(parts: Table, n_zeros: Ints) -> list[tuple[int, int]]:
    """Ranges of rows that each take a moment. A row costs the cube of its number of zeros."""
    if n_zeros.max() > _MOST_ZEROS_IN_A_ROW:
        raise ValueError(
            f"x has {n_zeros.max()} zeros in {parts.describe_row(int(n_zeros.argmax()))}, but at "
            f"most {_MOST_ZEROS_IN_A_ROW} in a row can be imputed together. Drop the rarest parts, "
            "or use replace_zeros or impute_counts."
        )
    share_of_block = min(1 / 32, parts.n_columns / _CELLS_PER_BLOCK)
    work = np.cumsum(share_of_block + n_zeros**3 / _CUBED_ZEROS_PER_BLOCK).astype(np.int64)
    return list(pairwise([0, *(1 + np.flatnonzero(np.diff(work))).tolist(), parts.n_rows]))


def _check_units(parts: Table, values: Floats, limits: Floats, has_zeros: np.ndarray) -> None:
    """Nothing that lies below every limit could have been observed."""
    least = limits.min(axis=0, where=limits > 0, initial=np.inf)
    largest = values.max(axis=0)
    if (slips := np.flatnonzero(has_zeros & (least > largest))).size:
        part = int(slips[0])
        raise ValueError(
            f"limits is at least {least[part]:g} for {parts.describe_column(part)}, above every "
            f"value that x has there (at most {largest[part]:g}). Pass limits in the units of x."
        )


def _centre_both_ways(matrix: Floats) -> Floats:
    """The covariance of clr coordinates, from that of logs."""
    matrix = matrix - matrix.mean(axis=0)
    return matrix - matrix.mean(axis=1, keepdims=True)


def _fit(
    blocks: list[_Block], max_iter: int, tol: float, workers: int | None, progress: bool
) -> None:
    n_rows, n_parts = sum(len(block.logs) for block in blocks), blocks[0].logs.shape[1]
    mean = np.sum([block.logs.sum(axis=0) for block in blocks], axis=0) / n_rows
    scatter = _centre_both_ways(
        reduce(np.add, ((b.logs - mean).T @ (b.logs - mean) for b in blocks))
    )
    # Some rows' worth of isotropic variance keeps the model proper. It is about one row when rows
    # are plentiful, and grows to D / 2 as they become too few to fix a covariance.
    prior_rows = 1 + n_parts**2 / (2 * (n_rows + n_parts))
    variance = max(np.trace(scatter) / (n_rows * n_parts), _LEAST_VARIANCE)
    prior = prior_rows * variance * np.eye(n_parts)

    def expect(index: int, _: int) -> tuple[Floats, Floats, list[float]]:
        total, block_scatter, change = blocks[index].expect(mean, precision)
        return total, block_scatter, [change]

    with progress_bar("impute_below_limit", None, progress) as advance:
        for _ in range(max_iter):
            # No precision along the ones vector: a row's total says nothing about its log-ratios.
            precision = _centre_both_ways(np.linalg.inv((scatter + prior) / (n_rows + prior_rows)))
            total, scatter, changes = sum_ranges(expect, len(blocks), 1, workers)
            mean = mean + total / n_rows
            scatter = _centre_both_ways(scatter - np.outer(total, total) / n_rows)
            if max(changes) <= tol:
                return
            advance(1)
    warnings.warn(
        f"impute_below_limit did not converge in {max_iter} iterations: an imputed log still "
        f"moved by {max(changes):.2g}. Raise max_iter, or drop parts that are nearly always zero.",
        ConvergenceWarning,
        stacklevel=3,
    )
