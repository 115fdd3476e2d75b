"""Weighted Fréchet means, for `frechet_mean` and for kernel regression."""

import math
from collections.abc import Callable

import numpy as np

from .._kernels import frechet, weights
from .._kernels.frechet import EXCESS, LOGARITHM, POWER, STEPPED, STORE, Powers, Sink
from .._runtime.blas import serial_blas
from .._runtime.parallel import even_ranges, run
from .._runtime.typing import Data, Floats, Labelled
from .._tables import (
    Table,
    check_fits_in_memory,
    check_parts,
    check_same_rows,
    read_flag,
    read_grid,
    read_table,
    read_vector,
    reject_cells,
)
from .._tables.labels import label, named_index
from .alpha_transform import ALPHA_ZERO_REMEDY, away_from_zero

_SMALL_ALPHA = 0.01  # below it, the root would magnify the rounding of plain powers too much
_LARGE_ALPHA = 16  # above it, a weight that underflows could still show in the root
_LARGEST_ALPHA = 1e100  # gives the same means as anything beyond
_SAFE_EXPONENT = 600
_MOST_STEPS = 12  # each adds a rounding
# Where zeros reach every part's sum, rounding errs by 1e-16 / alpha. Here that equals the distance
# to the limit at 0, so this alpha stands in for smaller ones.
_LEAST_ALPHA_AMONG_ZEROS = 1e-8
_CELLS_PER_BLOCK = 1 << 18
_PRODUCTS_PER_TASK = 1 << 30
_COST_OF_EXP = 64  # in multiplications of a matrix product

# A range of rows, as their parts and their (queries, rows) excess: weight = exp(-rate * excess).
Block = Callable[[int, int], tuple[Floats, Floats]]


def read_powers(y: Table, alphas: Floats, closed: bool, workers: int | None) -> Powers:
    """Check `y`, and pick for each alpha the cheapest form of the terms that is accurate on it."""
    least = alphas.min()
    extent = check_parts(y, zeros=least > 0, zero_remedy=ALPHA_ZERO_REMEDY, workers=workers)
    if (
        extent.has_zeros
        and least < _LEAST_ALPHA_AMONG_ZEROS
        and (closed or not y.values.all(axis=0).any())
    ):
        alphas = alphas.clip(min=_LEAST_ALPHA_AMONG_ZEROS)
    safe = [away_from_zero(max(-_LARGEST_ALPHA, min(a, _LARGEST_ALPHA))) for a in alphas.tolist()]
    log_range = math.log(extent.largest * y.n_columns) - math.log(extent.smallest)

    def form(size: float) -> int:
        if size > _LARGE_ALPHA or size * log_range > _SAFE_EXPONENT:
            return LOGARITHM
        return EXCESS if size < _SMALL_ALPHA else POWER

    forms = [form(abs(alpha)) for alpha in safe]
    step = _mark_steps(safe, forms)
    return Powers(np.array(safe), np.array(forms), step, read_flag(closed, "close_powers"))


def _mark_steps(alphas: list[float], forms: list[int]) -> float:
    """Mark the powers in an evenly rising grid as STEPPED, and return the step, or else 0."""
    step = (alphas[-1] - alphas[0]) / max(1, len(alphas) - 1)
    if len(alphas) < 3 or step <= 0:
        return 0.0
    anchor = 0  # the last alpha with an exponential of its own
    for a in range(1, len(alphas)):
        drift = abs(alphas[anchor] + (a - anchor) * step - alphas[a])
        if (
            forms[a] == forms[anchor] == POWER
            and alphas[a] * alphas[anchor] > 0
            and drift <= 4 * math.ulp(alphas[a])
            and a - anchor <= _MOST_STEPS
        ):
            forms[a] = STEPPED
        else:
            anchor = a
    return step if STEPPED in forms else 0.0


def storing(out: Floats, first: int) -> Sink:
    return Sink(STORE, out, first, np.empty((0, 0, 0)))


def _rows_per_block(n_weights: int, n_terms: int) -> int:
    """Few enough for the cache, but enough that a product outweighs adding it to the others."""
    fewest = min(768, 8 * _CELLS_PER_BLOCK // n_terms) if min(n_weights, n_terms) > 256 else 0
    return max(64, fewest, min(2048, _CELLS_PER_BLOCK // max(n_weights, n_terms)))


def rows_per_range(n_weights: int, n_parts: int, powers: Powers) -> int:
    """How many rows `weighted_means` gives one thread at a time."""
    n_exps = 1 + n_parts * np.count_nonzero(powers.forms == LOGARITHM)
    n_terms = len(powers.alphas) * n_parts
    cost = (n_terms + _COST_OF_EXP * n_exps) * (n_weights + _COST_OF_EXP)
    return max(_rows_per_block(n_weights, n_terms), _PRODUCTS_PER_TASK // int(cost))


def weighted_means(
    block: Block,
    shape: tuple[int, int, int],
    rates: Floats,
    powers: Powers,
    sink: Sink,
    workers: int | None,
) -> None:
    """Hand `sink` a mean for every alpha, rate and query. `shape` is (queries, rows, parts).

    Each query needs a row of excess 0. One matrix product for each block serves the whole grid.
    """
    n_queries, n_rows, n_parts = shape
    n_alphas, n_weights = len(powers.alphas), len(rates) * n_queries
    n_terms = n_alphas * n_parts
    as_logs = np.flatnonzero(powers.forms == LOGARITHM)
    block_rows = _rows_per_block(n_weights, n_terms)

    def by_alpha(sums: Floats) -> Floats:
        return sums[:-1].reshape(n_alphas, n_parts, len(rates), n_queries)

    def merge(total: list[Floats], sums: Floats) -> None:
        if not total:
            return total.append(sums)
        logs = [np.logaddexp(by_alpha(total[0])[a], by_alpha(sums)[a]) for a in as_logs]
        total[0] += sums
        for a, merged in zip(as_logs, logs, strict=True):
            by_alpha(total[0])[a] = merged

    def block_sums(start: int, stop: int) -> Floats:
        rows, excess = block(start, stop)
        terms, decayed = np.empty((n_terms + 1, len(rows))), np.empty((len(rates), excess.size))
        stacked = terms[:-1].reshape(n_alphas, n_parts, -1)
        frechet.all_terms(rows, powers, stacked)
        terms[-1] = 1.0  # gives the weights' total
        weights.decay(excess.reshape(-1), rates, decayed)
        with np.errstate(invalid="ignore"):  # the rows of logs are overwritten below
            sums = terms @ decayed.reshape(n_weights, -1).T
        for a in as_logs:
            weights.log_product(stacked[a], excess, rates, by_alpha(sums)[a])
        return sums

    def range_sums(span: tuple[int, int]) -> Floats:
        total: list[Floats] = []
        for start, stop in even_ranges(span[1] - span[0], block_rows):
            merge(total, block_sums(span[0] + start, span[0] + stop))
        return total[0]

    task_rows = rows_per_range(n_weights, n_parts, powers)
    total: list[Floats] = []
    run(range_sums, even_ranges(n_rows, task_rows), workers, lambda sums: merge(total, sums))
    sums, weight = by_alpha(total[0]), total[0][-1].reshape(len(rates), n_queries)
    # Logs need no division: closure removes a common factor.
    divisors = np.where((powers.forms == LOGARITHM)[:, None, None, None], 1.0, weight[:, None])
    means = np.divide(sums.transpose(0, 2, 1, 3), divisors, order="C")
    frechet.emit_all(means, np.ones(len(rates)), powers, sink)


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
    y : (n, D) array or frame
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
    parts = read_table(y, "y")
    alphas, several = read_grid(alpha, "alpha")
    check_fits_in_memory((len(alphas), 64, parts.n_columns), "The powers", "Pass fewer alphas.")
    powers = read_powers(parts, alphas, close_powers, workers)
    excess = None if weights is None else _weights_as_excess(weights, parts)

    def block(start: int, stop: int) -> tuple[Floats, Floats]:
        given = np.zeros(stop - start) if excess is None else excess[start:stop]
        return parts.rows(start, stop), given[None]

    out = np.empty((len(alphas), 1, 1, parts.n_columns))
    with serial_blas():
        weighted_means(
            block, (1, parts.n_rows, parts.n_columns), np.ones(1), powers, storing(out, 0), workers
        )
    means = out[:, 0, 0] if several else out[0, 0, 0]
    if parts.index is None:
        return means
    return (
        label(means, named_index(alphas, "alpha"), parts.columns)
        if several
        else label(means, parts.columns)
    )


def _weights_as_excess(given: Data, parts: Table) -> Floats:
    table = read_vector(given, "weights")
    check_same_rows(parts, table)
    reject_cells(table, lambda rows: rows < 0, "a negative value ({:g})", "Use 0 to ignore a row.")
    values = table.whole()[:, 0]
    if not values.any():
        raise ValueError("weights are all zero. Give at least one row a positive weight.")
    with np.errstate(divide="ignore"):
        return -np.log(values / values.max())
