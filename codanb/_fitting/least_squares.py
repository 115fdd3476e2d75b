"""The Gaussian likelihood, for one response or for the log-ratios of parts to the first."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels import least_squares as kernels
from .._kernels.design import linear_predictors
from .._runtime.typing import Floats
from .._tables import ZERO_REMEDY, check_parts, reject_absent_parts
from .covariance import Blocks, Kronecker, check_covariance_fits
from .design import Whitened, symmetric
from .likelihood import Solution
from .newton import inverse
from .observations import Observations
from .source import Chunk

# If a fit leaves less than this share of a sum of squares, subtraction has lost too many digits.
_LEAST_ACCURATE_SHARE = 1e-3


def _residual_sums(chunk: Chunk, coef: Floats, cross: bool) -> tuple[Floats, Floats, Floats]:
    return kernels.residual_sums(chunk.terms, chunk.y, chunk.weights, coef, cross)


def _reject_parts(observations: Observations) -> None:
    assert observations.y is not None
    reject_absent_parts(observations.y)
    remedy = f"{ZERO_REMEDY} kl_regression allows zeros."
    observations.check_y(partial(check_parts, zeros=False, zero_remedy=remedy))


def responses(chunk: Chunk) -> Floats:
    y = chunk.y_columns
    return y if len(y) == 1 else np.log(y[1:]) - np.log(y[0])


@dataclass(frozen=True)
class LeastSquares:
    n_responses: int
    cross: bool = True  # whether to find the covariances between responses

    def solve(self, data: Whitened) -> Solution:
        check_covariance_fits(self.n_responses if self.cross else 1, 6)
        coef = np.zeros((data.design.n_columns, self.n_responses))
        for _ in range(2):  # a second pass, over the residuals, only for a very close fit
            gram, totals, squares = data.rows.reduce(_residual_sums, coef, self.cross)
            before = squares.diagonal() if self.cross else squares[:, 0]
            if not before.max() < np.inf:
                _reject_parts(data.rows.observations)
            inverse_gram = inverse(gram)
            step = inverse_gram @ totals
            coef += step
            after = np.maximum(before - (step * totals).sum(axis=0), 0.0)
            if (after > _LEAST_ACCURATE_SHARE * before).all():
                break
        df, loss = data.rows.observations.n_observations - len(coef), float(after.sum()) / 2
        if not self.cross:
            blocks = Blocks((after / df)[:, None, None] * inverse_gram)
            return Solution(coef, loss, None, blocks, inverse_gram, np.empty((0, 0)), True)
        between, identity = symmetric(squares - step.T @ totals), np.eye(self.n_responses)
        np.fill_diagonal(between, after)
        bread, covariance = Kronecker(inverse_gram, identity), Kronecker(inverse_gram, between / df)
        return Solution(coef, loss, bread, covariance, inverse_gram, identity, True)

    def scores(self, chunk: Chunk, coef: Floats) -> tuple[Floats, Floats]:
        residuals = linear_predictors(chunk.terms, coef)
        residuals -= responses(chunk)
        return residuals, chunk.terms.dense[0]
