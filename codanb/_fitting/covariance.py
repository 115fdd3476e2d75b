"""The forms in which the covariance of a coefficient matrix is held.

The matrix has a row for each column of the design and a column for each linear predictor, and the
whole covariance has its flat order. `blocks` holds the covariance of each column by itself.
"""

from dataclasses import dataclass

import numpy as np

from .._runtime.typing import Floats
from .._tables import check_fits_in_memory


def check_covariance_fits(size: int, copies: int) -> None:
    check_fits_in_memory((copies, size, size), "The covariance", "Use fewer parts or predictors.")


@dataclass(frozen=True, eq=False)
class Dense:
    matrix: Floats
    n_predictors: int = 1

    @property
    def blocks(self) -> Floats:
        size = len(self.matrix) // self.n_predictors
        by_column = self.matrix.reshape(size, self.n_predictors, size, self.n_predictors)
        return np.moveaxis(by_column.diagonal(0, 1, 3), 2, 0)

    def times(self, vectors: Floats) -> Floats:
        return self.matrix @ vectors


@dataclass(frozen=True, eq=False)
class Kronecker:
    """Linear predictors that share one covariance, each on its own scale, as in least squares."""

    within: Floats
    between: Floats

    @property
    def matrix(self) -> Floats:
        check_covariance_fits(len(self.within) * len(self.between), 4)
        product = self.within[:, None, :, None] * self.between[:, None]
        return product.reshape(len(self.within) * len(self.between), -1)

    @property
    def blocks(self) -> Floats:
        return self.between.diagonal()[:, None, None] * self.within

    def times(self, vectors: Floats) -> Floats:
        stacked = (self.within @ vectors.reshape(len(self.within), -1)).reshape(
            len(self.within), len(self.between), -1
        )
        return (self.between @ stacked).reshape(vectors.shape)


@dataclass(frozen=True, eq=False)
class Blocks:
    """All that standard errors need, for a fit with so many parts that the rest is put off."""

    blocks: Floats


Covariance = Dense | Kronecker
