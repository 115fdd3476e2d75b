"""The sandwich covariance for independent rows.

The plain sandwich (HC0) is too small wherever a few rows decide a coefficient, because the fit has
drawn their residuals towards zero. The robust one undoes that by their leverage. Where that is so
high that no residual is left, as in a level with one row, it borrows the pooled variance.
The constants were chosen by simulating coverage.
"""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import sandwich as kernels
from .._kernels.design import Terms, quadratic_forms
from .._runtime.typing import Floats
from .._tables import conform
from .covariance import Dense, Kronecker
from .design import as_matrix, gram_sums, symmetric
from .likelihood import Scored, Solution
from .newton import inverse
from .source import Chunk, RowSource

_LEAST_RESIDUAL_SHARE = 0.02  # of a row's variance; the pooled variance makes up for the rest
_HIGH_LEVERAGE = 2.0  # times the mean leverage, by the usual rule of thumb
_LONE_LEVERAGE = 0.05  # above this, a row begins to decide a coefficient by itself
_LONE_SHARE = 0.35  # of what such a row borrows, that comes from the variance at its own mean


class Borrowing(NamedTuple):
    """The part of a covariance that is `kron(borrowed, pooled)`. Joint tests need more of it."""

    borrowed: Floats
    usual: Floats  # what `borrowed` would be if all rows had the same leverage
    pooled: Floats


class Sandwich(NamedTuple):
    covariance: Dense
    borrowing: Borrowing | None = None


class Meat(NamedTuple):
    """A sandwich before its bread, which a model with two designs joins to the other's."""

    matrix: Floats  # only the lower triangle is complete
    added: Floats | float = 0.0  # to the covariance, for what too few rows or clusters inform
    borrowing: Borrowing | None = None
    scores: Floats | None = None  # of clusters: `matrix` is `scores @ scores.T`


class RowFactors(NamedTuple):
    own: Floats  # on the outer product of a row's score
    borrowed: Floats  # on the pooled variance, for each unit of precision
    expected: Floats  # what `own` times that outer product adds up to, in pooled variances
    lone: Floats  # on the variance that the model gives at the row's own mean


def row_factors(
    chunk: Chunk, precision: Floats, inverse_gram: Floats, terms: Terms | None = None
) -> RowFactors:
    """`terms` are the chunk's own, unless given."""
    squared = chunk.weights * chunk.relative_weights
    leverage = quadratic_forms(terms or chunk.terms, inverse_gram) * precision
    leverage *= chunk.relative_weights
    left = np.maximum(1 - leverage, 0.0)
    # From HC2 at no leverage to HC3 at full: a lone row's variance may well be the largest.
    own = squared / np.maximum(left, _LEAST_RESIDUAL_SHARE) ** (2 - left)
    # A few residuals make a noisy variance, which the t distribution's many df do not allow for.
    high = _HIGH_LEVERAGE * len(inverse_gram) / chunk.observations.n_observations
    borrowed = squared * (leverage + left * np.maximum(leverage - high, 0.0))
    lone = _LONE_SHARE * squared * leverage * np.maximum(leverage - _LONE_LEVERAGE, 0.0)
    return RowFactors(conform(own), conform(borrowed), own * left * precision, lone)


def _plain_meat(chunk: Chunk, likelihood: Scored, coef: Floats) -> tuple[Floats]:
    scores, _ = likelihood.scores(chunk, coef)
    return (
        kernels.meat_sums(chunk.terms, scores, conform(chunk.weights * chunk.relative_weights)),
    )


def _robust_meat(
    chunk: Chunk, likelihood: Scored, coef: Floats, inverse_gram: Floats, wants_lone: bool
) -> tuple[Any, ...]:
    (scores, precision), terms = likelihood.scores(chunk, coef), chunk.terms
    factors = row_factors(chunk, precision, inverse_gram)
    meat, borrowed = (
        kernels.meat_sums(terms, scores, factors.own),
        gram_sums(terms, precision, factors.borrowed),
    )
    lone = np.flatnonzero(factors.lone if wants_lone else [])
    design = as_matrix(Terms(terms.dense[:, lone], terms.indicators[:, lone], terms.n_columns))
    return (
        meat,
        borrowed,
        factors.expected.sum(),
        chunk.weights @ precision,
        [design],
        [factors.lone[lone]],
    )


def with_bread(solution: Solution, meat: Meat) -> Sandwich:
    assert solution.bread is not None
    matrix = solution.bread.times(solution.bread.times(symmetric(meat.matrix)).T)
    matrix += meat.added
    return Sandwich(Dense(matrix, solution.coef.shape[1]), meat.borrowing)


def pooled_covariance(solution: Solution, scores: Floats) -> Floats:
    """The covariance of a typical score, as that of the linear predictors that it would give."""
    inverse_information = inverse(solution.typical_information)
    return inverse_information @ scores @ inverse_information


def row_meat(rows: RowSource, likelihood: Scored, solution: Solution, robust: bool) -> Meat:
    coef, inverse_gram, size = solution.coef, solution.inverse_gram, solution.coef.shape[1]
    if not robust:
        return Meat(*rows.reduce(_plain_meat, likelihood, coef))
    meat, borrowed, expected, information, *lone = rows.reduce(
        _robust_meat, likelihood, coef, inverse_gram, solution.lone_covariance is not None
    )
    typical = symmetric(meat[:size, :size]) / expected
    pooled = pooled_covariance(solution, typical)
    within = inverse_gram @ symmetric(borrowed) @ inverse_gram
    added, (x, factors) = Kronecker(within, pooled).matrix, map(np.concatenate, lone)
    if solution.lone_covariance is not None and len(x):
        added += solution.lone_covariance(x, factors, typical)
        added -= Kronecker(inverse_gram @ (x.T * factors @ x) @ inverse_gram, pooled).matrix
    borrowing = Borrowing(within, inverse_gram * (borrowed[0, 0] / information), pooled)
    return Meat(meat, added, borrowing if size > 1 else None)
