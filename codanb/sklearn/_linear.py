"""The parametric response models as estimators."""

from typing import Any, Self

import numpy as np

import codanb

from .._runtime.typing import Data
from .._tables import Table
from ._regressors import ResponseRegressor, read_sample_weight

# Weights that are routed to the score alone need no word about the fit.
_ONLY_ON_REQUEST = {"sample_weight": False}


class LinearRegressor(ResponseRegressor):
    """A subclass names its `_function`, or overrides `_regress` to pass that more options."""

    _takes_factors = True
    _function: str

    def __init__(self, *, workers: int | None = None) -> None:
        self.workers = workers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """X may have text and categorical columns. `sample_weight` is passed as ``weights=``."""
        return self._fit(X, y, sample_weight=sample_weight)

    def _learn(self, x: Any, y: Table, sample_weight: Data) -> None:
        if x.n_rows == 1:
            raise ValueError("X has 1 sample, too few to fit a slope. Pass more rows.")
        x, weights = read_sample_weight(sample_weight, x)
        self.result_ = self._regress(x, y, weights=weights, workers=self.workers)
        coef = np.array(self.result_.coef)
        self.intercept_, self.coef_ = coef[0], coef[1:].T

    def _regress(self, x: Any, y: Table, **options: Any) -> codanb.ResponseResult:
        """`x` is `Contents`, of which `x.select(positions)` gives some columns."""
        return getattr(codanb, self._function)(x, y, **options)

    def _predict(self, x: Data) -> Data:
        return self.result_.predict(x, workers=self.workers)


class KLRegressor(LinearRegressor):
    """`codanb.kl_regression`.

    Attributes
    ----------
    result_ : LinearResponseResult
    intercept_, coef_ : (D - 1,) and (D - 1, p) arrays
        For the logs of the other parts over the first, in scikit-learn's layout. A factor has a
        column for each level but its first.

    Examples
    --------
    >>> from codanb.sklearn import KLRegressor
    >>> KLRegressor().fit([[0], [1], [2]], [[1, 1], [1, 2], [1, 4]]).predict([[3]]).round(3)
    array([[0.111, 0.889]])
    """

    _function = "kl_regression"
    __metadata_request__fit = _ONLY_ON_REQUEST


class LogRatioRegressor(LinearRegressor):
    """`codanb.logratio_regression`, with the attributes of `KLRegressor`.

    Examples
    --------
    >>> from codanb.sklearn import LogRatioRegressor
    >>> LogRatioRegressor().fit([[0], [1], [2]], [[1, 1], [1, 2], [1, 4]]).coef_.round(3)
    array([[0.693]])
    """

    _function = "logratio_regression"
    __metadata_request__fit = _ONLY_ON_REQUEST
