"""Weighted Fréchet means, for `frechet_mean` and for kernel regression."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._kernels import frechet, weights
from .._kernels.frechet import EXCESS, LOGARITHM, POWER, STEPPED
from .._runtime.parallel import even_ranges, run
from .._runtime.scratch import Scratch
from .._runtime.typing import Floats, Ints
from .._tables import (
    Table,
    check_parts,
    read_flag,
)
from .alpha_transform import ALPHA_ZERO_REMEDY, away_from_zero

_SMALL_ALPHA = 0.01  # below it, the root would magnify the rounding of plain powers too much
_LARGE_ALPHA = 16  # above it, a weight that underflows could still show in the root
_LARGEST_ALPHA = 1e100  # gives the same means as anything beyond
_SAFE_EXPONENT = 600
_MOST_STEPS = 12  # each adds a rounding
# Where zeros reach every part's sum, rounding errs by 1e-16 / alpha. Here that equals the distance
# to the limit at 0, so this alpha stands in for smaller ones.
_LEAST_ALPHA_AMONG_ZEROS = 1e-8
_CELLS_PER_BLOCK = 1 << 17
_PRODUCTS_PER_TASK = 1 << 30
_COST_OF_EXP = 64  # in multiplications of a matrix product

# A range of rows, as their terms, their (queries, rows) excess, and how many of the first rates
# leave them no weight. A weight is exp(-rate * excess).
Block = Callable[[int, int], tuple[Floats, Floats, int]]


@dataclass(frozen=True, eq=False)
class Powers:
    """How rows become terms: a row of all parts for each alpha, and last the weight."""

    alphas: Floats  # never exactly 0
    forms: Ints
    step: float  # from the previous alpha to one of the STEPPED form
    closed: bool  # whether each row's powers are closed before they are summed
    in_logs: Any  # a mask of the terms that are held as logs, or None if there are none
    nothing: Floats  # the sum of no rows
    log_range: float  # no positive share is below exp(-log_range)
    has_zeros: bool
    n_terms: int

    def write_terms(self, rows: Floats, places: Ints, table: Floats) -> None:
        frechet.make_terms(rows, self.alphas, self.forms, self.step, places, table)
        if self.closed:
            frechet.close_terms(self.forms, places, table)

    def terms(self, rows: Floats) -> Floats:
        table = np.empty((len(rows), self.n_terms))
        self.write_terms(rows, np.arange(len(rows)), table)
        return table

    def empty_sums(self, *shape: int) -> Floats:
        sums = np.zeros((*shape, self.n_terms))
        return sums if self.in_logs is None else sums + self.nothing

    def add(self, total: Floats, sums: Floats) -> None:
        if self.in_logs is None:
            total += sums
        else:
            total[...] = np.where(self.in_logs, np.logaddexp(total, sums), total + sums)


class Support(NamedTuple):
    """What the choice of terms needs to know of the parts."""

    smallest: float  # of those that are positive
    largest: float
    has_zeros: bool
    never_zero: Any  # a mask of the parts; all true unless zeros meet an alpha near 0

    def merged(self, other: "Support") -> "Support":
        return Support(
            min(self.smallest, other.smallest),
            max(self.largest, other.largest),
            self.has_zeros or other.has_zeros,
            self.never_zero & other.never_zero,
        )


def check_support(y: Table, alphas: Floats, workers: int | None) -> Support:
    least = alphas.min()
    extent = check_parts(y, zeros=least > 0, zero_remedy=ALPHA_ZERO_REMEDY, workers=workers)
    matters = extent.has_zeros and least < _LEAST_ALPHA_AMONG_ZEROS
    never_zero = y.values.all(axis=0) if matters else np.ones(y.n_columns, np.bool_)
    return Support(extent.smallest, extent.largest, extent.has_zeros, never_zero)


def read_powers(y: Table, alphas: Floats, closed: bool, workers: int | None) -> Powers:
    return choose_powers(check_support(y, alphas, workers), alphas, closed)


def choose_powers(support: Support, alphas: Floats, closed: bool) -> Powers:
    """Pick for each alpha the cheapest form of the terms that is accurate on such parts."""
    n_parts = len(support.never_zero)
    if support.has_zeros and (closed or not support.never_zero.any()):
        alphas = alphas.clip(min=_LEAST_ALPHA_AMONG_ZEROS)
    safe = [away_from_zero(max(-_LARGEST_ALPHA, min(a, _LARGEST_ALPHA))) for a in alphas.tolist()]
    log_range = math.log(support.largest * n_parts) - math.log(support.smallest)

    def form(size: float) -> int:
        if size > _LARGE_ALPHA or size * log_range > _SAFE_EXPONENT:
            return LOGARITHM
        return EXCESS if size < _SMALL_ALPHA else POWER

    forms = [form(abs(alpha)) for alpha in safe]
    step = _mark_steps(safe, forms)
    in_logs, nothing = None, np.zeros(len(forms) * n_parts + 1)
    if LOGARITHM in forms:
        in_logs = np.append(np.repeat(np.equal(forms, LOGARITHM), n_parts), False)
        nothing[in_logs] = -np.inf
    closed = read_flag(closed, "close_powers")
    return Powers(
        np.array(safe),
        np.array(forms),
        step,
        closed,
        in_logs,
        nothing,
        log_range,
        support.has_zeros,
        len(nothing),
    )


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


def _rows_per_block(n_weights: int, n_terms: int) -> int:
    """Few enough for the cache, but enough that a product outweighs adding it to the others."""
    fewest = min(768, 16 * _CELLS_PER_BLOCK // n_terms) if min(n_weights, n_terms) > 256 else 0
    return max(192, fewest, min(2048, _CELLS_PER_BLOCK // max(n_weights, n_terms)))


def rows_per_range(n_weights: int, powers: Powers) -> int:
    """How many rows `weighted_sums` gives one thread at a time."""
    n_exps = 1 if powers.in_logs is None else 1 + np.count_nonzero(powers.in_logs)
    cost = (powers.n_terms + _COST_OF_EXP * n_exps) * (n_weights + _COST_OF_EXP)
    return max(_rows_per_block(n_weights, powers.n_terms), _PRODUCTS_PER_TASK // int(cost))


def weighted_sums(
    block: Block, shape: tuple[int, int], rates: Floats, powers: Powers, workers: int | None
) -> Floats:
    """(rates, queries, terms), where `shape` is (queries, rows).

    One matrix product for each block serves the whole grid.
    """
    n_queries, n_rows = shape
    n_weights = len(rates) * n_queries
    block_rows, scratch = _rows_per_block(n_weights, powers.n_terms), Scratch()

    def add_block(total: Floats, start: int, stop: int) -> None:
        terms, excess, skipped = block(start, stop)
        decayed = scratch.array(len(rates) - skipped, excess.size)
        weights.decay(excess.reshape(-1), rates[skipped:], decayed)
        with np.errstate(invalid="ignore"):  # the columns of logs are overwritten below
            sums = (decayed.reshape(-1, len(terms)) @ terms).reshape(len(decayed), n_queries, -1)
        if powers.in_logs is not None:
            logs = terms.T[powers.in_logs].copy()
            log_sums = np.empty((len(logs), len(decayed), n_queries))
            weights.log_product(logs, excess, rates[skipped:], log_sums)
            sums[:, :, powers.in_logs] = log_sums.transpose(1, 2, 0)
        powers.add(total[skipped:], sums)

    def range_sums(span: tuple[int, int]) -> Floats:
        total = powers.empty_sums(len(rates), n_queries)
        for start, stop in even_ranges(span[1] - span[0], block_rows):
            add_block(total, span[0] + start, span[0] + stop)
        return total

    total = powers.empty_sums(len(rates), n_queries)
    spans = even_ranges(n_rows, rows_per_range(n_weights, powers)) if n_rows else []
    run(range_sums, spans, workers, lambda sums: powers.add(total, sums))
    return total
