"""What regressors of a composition share, and scorers for them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import codanb

from .._runtime.typing import Data, Floats
from .._tables import Table, check_same_rows, read_table
from .._tables.containers import has_default_index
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


class ResponseRegressor(RegressorMixin, Estimator):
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
