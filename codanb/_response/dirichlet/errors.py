"""The covariance of a Dirichlet fit, as an estimate for the mean and one for the log precision.

Each has the engine's sandwich on its own design, with its own leverages. Their meats are joined,
because the two sets of coefficients are correlated.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._fitting.covariance import Dense
from ..._fitting.design import Whitened, gram_sums, symmetric
from ..._fitting.estimate import Estimate, as_estimate, sum_meat
from ..._fitting.likelihood import Solution
from ..._fitting.newton import Minimum, inverse
from ..._fitting.sandwich import Meat, row_factors
from ..._fitting.source import Chunk, RowSource
from ..._kernels.design import weighted_sums
from ..._runtime.typing import Floats
from ..._tables import conform
from .likelihood import Dirichlet
from .small_samples import correct


class Estimates(NamedTuple):
    mean: Estimate
    precision: Estimate | None = None  # None if it is infinite
    cross: Floats | None = None  # their covariance, with a row for each of the precision's columns
    bias: Floats | None = None  # of the precision's coefficients


@dataclass(frozen=True, eq=False)
class _Block:
    """The mean or the precision, as the likelihood of its own design."""

    model: Dirichlet
    point: Floats
    of_precision: bool

    def information(self, chunk: Chunk) -> Floats:
        """Roughly how much each row tells, which the engine calls its precision."""
        variances, excess = self.model.variances(chunk, self.point)
        return np.square(excess / variances) if self.of_precision else 1 / variances

    def scores(self, chunk: Chunk, coef: Floats) -> tuple[Floats, Floats]:
        values = self.model.row_values(chunk, self.point)
        scores = values.precision_scores if self.of_precision else values.mean_scores
        return scores, self.information(chunk)


def _gram(chunk: Chunk, block: _Block) -> tuple[Floats]:
    return (gram_sums(chunk.terms, block.information(chunk), chunk.weights),)


def _cross_meat(chunk: Chunk, blocks: list[_Block], inverse_grams: list[Floats]) -> tuple[Floats]:
    """With no `inverse_grams`, it is that of the plain sandwich."""
    model, weights = blocks[0].model, chunk.weights * chunk.relative_weights
    if inverse_grams:
        designs = chunk.terms, model.precision.terms(chunk)
        own = [
            row_factors(chunk, block.information(chunk), inverse_gram, terms).own
            for terms, block, inverse_gram in zip(designs, blocks, inverse_grams, strict=True)
        ]
        weights = np.sqrt(own[0] * own[1])
    values = model.row_values(chunk, blocks[0].point)
    products = values.mean_scores * values.precision_scores
    return (weighted_sums(model.terms(chunk)[1], products[:0], products, conform(weights))[1],)


def _block_meat(
    rows: RowSource, block: _Block, solution: Solution, hessian: Floats, errors: str
) -> tuple[Meat, Floats]:
    """Also the block's inverse Gram matrix."""
    (gram,), size = rows.reduce(_gram, block), solution.coef.shape[1]
    typical = symmetric(hessian[:size, :size]) / gram[0, 0]
    solution = solution._replace(inverse_gram=inverse(gram), typical_information=typical)
    return sum_meat(rows, block, solution, errors), solution.inverse_gram


def _sandwich(
    model: Dirichlet, rows: RowSource, solutions: list[Solution], minimum: Minimum, errors: str
) -> tuple[Floats, list[Meat]]:
    """The joined meat, and that of each block."""
    size, hessian, point = model.n_mean, minimum.expansion.hessian, minimum.point
    if len(solutions) == 1:
        block = _Block(model, model.at_precision(point), False)
        meat, _ = _block_meat(rows, block, solutions[0], hessian, errors)
        return symmetric(meat.matrix), [meat]
    blocks = [_Block(model, point, False), _Block(model, point, True)]
    rows = rows.with_design(model.precision)
    own, own_inverse = _block_meat(rows, blocks[1], solutions[1], hessian[size:, size:], errors)
    rows = rows.with_design(model.mean)
    mean, mean_inverse = _block_meat(rows, blocks[0], solutions[0], hessian, errors)
    if own.scores is not None and mean.scores is not None:
        cross = own.scores @ mean.scores.T
    else:
        inverses = [mean_inverse, own_inverse] if errors == "robust" else []
        cross = model.across(*rows.reduce(_cross_meat, blocks, inverses))
    return symmetric(np.block([[mean.matrix, cross.T], [cross, own.matrix]])), [mean, own]


def estimates_from(model: Dirichlet, data: Whitened, minimum: Minimum, errors: str) -> Estimates:
    size, empty = model.n_mean, np.empty((0, 0))
    covariance = bread = inverse(minimum.expansion.hessian)
    spans = [slice(size), slice(size, None)][: 1 + (len(bread) > size)]
    solutions = [
        Solution(
            coef,
            minimum.expansion.loss,
            None,
            Dense(bread[span, span], coef.shape[1]),
            empty,
            empty,
            converged=minimum.converged,
            n_iter=minimum.n_iter,
        )
        for coef, span in zip(model.split(minimum.point), spans, strict=False)
    ]
    borrowing = None
    if errors != "model":
        joined, meats = _sandwich(model, data.rows, solutions, minimum, errors)
        covariance, borrowing = bread @ joined @ bread, meats[0].borrowing
        for meat, span in zip(meats, spans, strict=True):
            covariance[span, span] += meat.added
    own = Dense(covariance[:size, :size].copy(), model.n_free)
    mean = as_estimate(data, solutions[0], errors, own, borrowing)
    if len(solutions) == 1:
        return Estimates(mean)
    own = Dense(covariance[size:, size:].copy())
    precision = replace(
        mean, design=model.precision, coef=solutions[1].coef, covariance=own, borrowing=None
    )
    cross = covariance[size:, :size].copy()
    if errors == "HC0":
        return Estimates(mean, precision, cross)
    mean, precision, bias = correct(model, data, mean, precision, bread[size:, size:])
    return Estimates(mean, precision, cross, bias)
