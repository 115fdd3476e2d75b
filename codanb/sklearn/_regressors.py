"""Regressors whose response is a composition, and scorers for them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import codanb

from .._alpha_kernel import Bandwidths
from .._alpha_knn import NearestRows
from .._frechet import read_powers
from .._inputs import Table, check_same_rows, read_count, read_number, read_table
from .._inputs.containers import has_default_index
from .._local import largest_predictor, read_training
from .._typing import Data, Floats
from ._base import Estimator, writable


def _score(divergence: Any, estimator: Any, X: Data, y: Data, weights: Data) -> float:
    fitted = estimator.predict(X)
    while hasattr(estimator, "best_estimator_") or isinstance(estimator, Pipeline):
        estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator.best_estimator_
    observed = read_table(y, "y", vector="column", columns=getattr(estimator, "part_names_", None))
    losses = divergence(observed, np.asarray(fitted))
    if weights is not None:  # an infinite loss of no weight counts for nothing
        losses = np.where(np.asarray(weights) == 0, 0.0, losses)
    return -float(np.average(losses, weights=weights))


def kl_scorer(estimator: Any, X: Data, y: Data, sample_weight: Data = None) -> float:
    """Minus the mean `codanb.kl_divergence` of the predictions. Pass it as ``scoring=``."""
    return _score(codanb.kl_divergence, estimator, X, y, sample_weight)


def js_scorer(estimator: Any, X: Data, y: Data, sample_weight: Data = None) -> float:
    """Minus the mean `codanb.js_divergence`, which unlike KL is always finite."""
    return _score(codanb.js_divergence, estimator, X, y, sample_weight)


def _without_invented_index(x: Table, y: Table) -> Table:
    """Steps of a pipeline number their rows afresh, which says nothing against y's own labels.

    The same labels in another order are still a mistake.
    """
    if x.index is None or y.index is None or not has_default_index(x):
        return x
    return x if y.index.isin(x.index).all() else replace(x, index=None)


class _Regressor(RegressorMixin, Estimator):
    _learn: Callable[[Table, Data], None]
    _predict: Callable[[Data], Data]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.target_tags.positive_only = True
        tags.target_tags.single_output = False
        tags.regressor_tags.poor_score = True  # the score is at most 0, and is no R²
        return tags

    def fit(self, X: Data, y: Data) -> Self:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        with self._reading(X, fitting=True) as table:
            parts = read_table(y, "y", vector="column")
            self._learn(_without_invented_index(table, parts), parts)
        self.part_names_ = parts.names
        return self

    def predict(self, X: Data) -> Floats:
        """Closed compositions, as an (m, D) array."""
        with self._reading(X) as table:
            return writable(self._predict(table))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Minus the mean KL divergence. R² would compare parts in any unit with closed ones."""
        check_is_fitted(self)
        observed = read_table(y, "y", vector="column", columns=self.part_names_)
        with self._reading(X) as table:
            check_same_rows(_without_invented_index(table, observed), observed)
        return kl_scorer(self, table, observed, sample_weight)


class _LocalRegressor(_Regressor):
    """Like scikit-learn's own neighbours, these keep the training data and do not copy it."""

    _function: str

    def _check_size(self, n_rows: int) -> None:
        raise NotImplementedError

    def _learn(self, x: Table, y: Data) -> None:
        x, parts = read_training(x, y)
        self._check_size(x.n_rows)
        largest_predictor(x, self.workers)
        read_powers(parts, np.array([read_number(self.alpha, "alpha")]), False, self.workers)
        self._training, self._options = (x, parts), self.get_params()

    def _predict(self, x: Data) -> Data:
        options = {**self._options, "workers": self.workers}
        return getattr(codanb, self._function)(*self._training, x, **options)


class AlphaKNNRegressor(_LocalRegressor):
    """`codanb.alpha_knn`, for one alpha and one k.

    To search over these, `codanb.tune_alpha_knn` is far faster than ``GridSearchCV``.

    Examples
    --------
    >>> from codanb.sklearn import AlphaKNNRegressor
    >>> AlphaKNNRegressor(k=2).fit([[0], [1], [5]], [[8, 2], [6, 4], [1, 9]]).predict([[0.4]])
    array([[0.7, 0.3]])
    """

    _function = "alpha_knn"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        k: int = 10,
        metric: str = "euclidean",
        close_powers: bool = False,
        standardize: bool = False,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self.alpha = alpha
        self.k = k
        self.metric = metric
        self.close_powers = close_powers
        self.standardize = standardize
        self.workers = workers
        self.progress = progress

    def _check_size(self, n_rows: int) -> None:
        method, _ = NearestRows.read(read_count(self.k, "k"), self.metric)
        method.check_rows(n_rows, f"X has n_samples={n_rows}:")


class AlphaKernelRegressor(_LocalRegressor):
    """`codanb.alpha_kernel`, for one alpha and one h.

    The bandwidth is in the units of X: set it, or use ``standardize=True``.

    Examples
    --------
    >>> from codanb.sklearn import AlphaKernelRegressor
    >>> AlphaKernelRegressor(h=0.5).fit([[0], [1]], [[8, 2], [6, 4]]).predict([[0.5]])
    array([[0.7, 0.3]])
    """

    _function = "alpha_kernel"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        h: float = 1.0,
        kernel: str = "gaussian",
        close_powers: bool = False,
        standardize: bool = False,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self.alpha = alpha
        self.h = h
        self.kernel = kernel
        self.close_powers = close_powers
        self.standardize = standardize
        self.workers = workers
        self.progress = progress

    def _check_size(self, n_rows: int) -> None:
        Bandwidths.read(read_number(self.h, "h"), self.kernel)


class _LinearRegressor(_Regressor):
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
