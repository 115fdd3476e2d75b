"""The Fréchet mean of all rows, in memory or in Dask partitions."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._kernels import frechet
from .._runtime.blas import serial_blas
from .._runtime.scratch import Scratch
from .._runtime.typing import Data, Floats, Labelled
from .._tables import (
    Table,
    check_fits_in_memory,
    check_same_rows,
    read_flag,
    read_grid,
    read_table,
    read_vector,
    reject_cells,
)
from .._tables.labels import label, named_index
from .._tables.partitions import Piece, is_distributed, partition, threads_per_task
from .frechet import Powers, Support, check_support, choose_powers, weighted_sums


class _Survey(NamedTuple):
    support: Support
    heaviest: float  # the largest weight

    def merged(self, other: "_Survey") -> "_Survey":
        return _Survey(self.support.merged(other.support), max(self.heaviest, other.heaviest))


def _read(y: Data, weights: Data = None) -> tuple[Table, Table | None]:
    parts = read_table(y, "y")
    if weights is None:
        return parts, None
    table = read_vector(weights, "weights")
    check_same_rows(parts, table)
    return parts, table


def _survey(parts: Table, weights: Table | None, alphas: Floats, workers: int | None) -> _Survey:
    support = check_support(parts, alphas, workers)
    if weights is None:
        return _Survey(support, 1.0)
    reject_cells(weights, lambda w: w < 0, "a negative value ({:g})", "Use 0 to ignore a row.")
    return _Survey(support, float(weights.values.max()))


def _sum(
    parts: Table, weights: Table | None, powers: Powers, heaviest: float, workers: int | None
) -> Floats:
    scratch = Scratch()

    def block(start: int, stop: int) -> tuple[Floats, Floats, int]:
        terms = scratch.array(stop - start, powers.n_terms)
        powers.write_terms(parts.rows(start, stop), np.arange(stop - start), terms)
        excess = np.zeros((1, stop - start))
        if weights is not None:
            with np.errstate(divide="ignore"):
                excess[0] = -np.log(weights.rows(start, stop)[:, 0] / heaviest)
        return terms, excess, 0

    with serial_blas():
        return weighted_sums(block, (1, parts.n_rows), np.ones(1), powers, workers)


def _on_partition(number: int, piece: Piece, step: Callable[..., Any], *options: Any) -> Any:
    return step(*_read(**piece), *options)


def _add(powers: Powers, one: Floats, other: Floats) -> Floats:
    total = one.copy()
    powers.add(total, other)
    return total


def frechet_mean(
    y: Data,
    alpha: Data,
    *,
    weights: Data = None,
    close_powers: bool = False,
    workers: int | None = None,
) -> Labelled:
    """The Fréchet mean of closed rows, ``closure(sum(w * y**alpha) ** (1 / alpha))``.

    It is the arithmetic mean at ``alpha=1``, and the closed geometric mean at 0.

    Parameters
    ----------
    y : (n, D) array or frame, in memory or Dask
        Zeros are allowed for ``alpha > 0``.
    alpha : float or sequence
    weights : (n,), optional
        Not negative, and not all zero.
    close_powers : bool
        Close each row's powers before they are summed, as R's Compositional does.

    Returns
    -------
    (D,) array or Series; a sequence of alpha gives one row each.

    Examples
    --------
    >>> cb.frechet_mean([[1, 9], [5, 5]], [0, 1])
    array([[0.25, 0.75],
           [0.3 , 0.7 ]])
    """
    if is_distributed(y, weights):
        partitions = partition({"y": y, "weights": weights})
        parts, workers = partitions.outline("y", "row"), threads_per_task(workers)

        def run(step: Callable[..., Any], merge: Callable[..., Any], *options: Any) -> Any:
            return partitions.reduce(_on_partition, merge, step, *options, workers)
    else:
        parts, given = _read(y, weights)

        def run(step: Callable[..., Any], merge: Callable[..., Any], *options: Any) -> Any:
            return step(parts, given, *options, workers)

    (alphas, several), closed = read_grid(alpha, "alpha"), read_flag(close_powers, "close_powers")
    check_fits_in_memory((len(alphas), 64, parts.n_columns), "The powers", "Pass fewer alphas.")
    support, heaviest = run(_survey, _Survey.merged, alphas)
    if not heaviest:
        raise ValueError("weights are all zero. Give at least one row a positive weight.")
    powers = choose_powers(support, alphas, closed)
    sums = run(_sum, partial(_add, powers), powers, heaviest)
    out, only = np.empty((len(alphas), 1, 1, parts.n_columns)), np.zeros(1, np.int64)
    frechet.store_means(sums.reshape(1, -1, 1), only, powers.alphas, powers.forms, only, out)
    means = out[:, 0, 0] if several else out[0, 0, 0]
    if parts.index is None:
        return means
    return (
        label(means, named_index(alphas, "alpha"), parts.columns)
        if several
        else label(means, parts.columns)
    )
