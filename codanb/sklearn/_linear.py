"""The parametric response models as estimators."""

import numpy as np

import codanb

from .._runtime.typing import Data
from .._tables import Table
from ._regressors import ResponseRegressor


class _LinearRegressor(ResponseRegressor):
    _function: str

    def __init__(self, *, workers: int | None = None) -> None:
        self.workers = workers

    def _learn(self, x: Table, y: Data) -> None:
        if x.n_rows == 1:
            raise ValueError("X has 1 sample, too few to fit a slope. Pass more rows.")
        self.result_ = getattr(codanb, self._function)(x, y, workers=self.workers)
        coef = np.array(self.result_.coef)
        self.intercept_, self.coef_ = coef[0], coef[1:].T

    def _predict(self, x: Data) -> Data:
        return self.result_.predict(x, workers=self.workers)


class KLRegressor(_LinearRegressor):
    """`codanb.kl_regression`.

    Attributes
    ----------
    result_ : LinearResponseResult
    intercept_, coef_ : (D - 1,) and (D - 1, p) arrays
        For the logs of the other parts over the first, in scikit-learn's layout.

    Examples
    --------
    >>> from codanb.sklearn import KLRegressor
    >>> KLRegressor().fit([[0], [1], [2]], [[1, 1], [1, 2], [1, 4]]).predict([[3]]).round(3)
    array([[0.111, 0.889]])
    """

    _function = "kl_regression"


class LogRatioRegressor(_LinearRegressor):
    """`codanb.logratio_regression`, with the attributes of `KLRegressor`.

    Examples
    --------
    >>> from codanb.sklearn import LogRatioRegressor
    >>> LogRatioRegressor().fit([[0], [1], [2]], [[1, 1], [1, 2], [1, 4]]).coef_.round(3)
    array([[0.693]])
    """

    _function = "logratio_regression"
