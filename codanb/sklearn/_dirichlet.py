"""The two Dirichlet models as estimators."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

import codanb

from .._tables import Table
from ._base import find_chosen_columns
from ._linear import LinearRegressor


class _DirichletRegressor(LinearRegressor):
    def __init__(
        self, *, precision: Sequence[Hashable] | None = None, workers: int | None = None
    ) -> None:
        self.precision, self.workers = precision, workers

    def _regress(self, x: Any, y: Table, **options: Any) -> codanb.ResponseResult:
        positions = find_chosen_columns(self.precision, "precision", x)
        result: Any = super()._regress(
            x, y, precision=x.select(positions) if positions else None, **options
        )
        self.precision_coef_ = np.array(result.precision_coef)
        return result


class DirichletRegressor(_DirichletRegressor):
    """`codanb.dirichlet_regression`.

    Parameters
    ----------
    precision : list of names or positions, optional
        The columns of X in which the log precision is linear. The mean uses all columns.

    Attributes
    ----------
    result_ : DirichletResult
    intercept_, coef_
        As in `KLRegressor`.
    precision_coef_ : array
        Those of the log precision, with the intercept first.

    Examples
    --------
    >>> from codanb.sklearn import DirichletRegressor
    >>> y = [[6, 4], [5, 5], [7, 3], [2, 8], [3, 7], [1, 9]]
    >>> DirichletRegressor().fit([[0], [0], [0], [1], [1], [1]], y).predict([[0]]).round(2)
    array([[0.6, 0.4]])
    """

    _function = "dirichlet_regression"


class DirichletMultinomialRegressor(_DirichletRegressor):
    """`codanb.dirichlet_multinomial_regression`, as `DirichletRegressor`. It predicts shares.

    Examples
    --------
    >>> from codanb.sklearn import DirichletMultinomialRegressor
    >>> counts = [[30, 10], [10, 30], [0, 40], [12, 28]]
    >>> DirichletMultinomialRegressor().fit([[0], [0], [1], [1]], counts).predict([[0]]).round(2)
    array([[0.5, 0.5]])
    """

    _function = "dirichlet_multinomial_regression"
