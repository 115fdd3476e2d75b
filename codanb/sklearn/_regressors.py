"""What regressors of a composition share, and scorers for them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

import codanb

from .._runtime.typing import Data, Floats
from .._tables import Table, check_same_rows, read_table, read_vector, reject_cells
from .._tables.containers import has_default_index, take_apart
from ._base import Estimator, writable


def without_invented_index(x: Any, y: Table) -> Any:
    """Steps of a pipeline number their rows afresh, which says nothing against y's own labels.

    The same labels in another order are still a mistake. `x` is a `Table` or `Contents`.
    """
    if x.index is None or y.index is None or not has_default_index(x):
        return x
    return x if y.index.isin(x.index).all() else replace(x, index=None)


def _with_labels_of(X: Data, predicted: Table) -> Table:
    """The predictions' rows as X labels them. A pipeline's X need not be a table at all."""
    index = X.index if hasattr(X, "iloc") else None
    holds_index = isinstance(X, Mapping) or hasattr(X, "schema")
    held_index = take_apart(X, "X").held_index if holds_index and not issparse(X) else None
    return replace(predicted, name="X", index=index, held_index=held_index)


def _read_weights(sample_weight: Data) -> Table:
    weights = read_vector(sample_weight, "sample_weight")
    reject_cells(weights, lambda w: w < 0, "a negative weight ({:g})", "Pass 0 to leave a row out.")
    if not weights.values.any():
        raise ValueError("sample_weight is zero in every row. Give some row a positive weight.")
    return weights


def read_sample_weight(sample_weight: Data, x: Any) -> tuple[Any, Table | None]:
    """`x`, less an index that a pipeline invented, and the weights."""
    if sample_weight is None:
        return x, None
    weights = _read_weights(sample_weight)
    return without_invented_index(x, weights), weights


def check_scored_rows(X: Data, predicted: Table, y: Table, sample_weight: Data) -> Table | None:
    """The arguments of a score must describe the same rows. Returns the weights."""
    rows = without_invented_index(_with_labels_of(X, predicted), y)
    rows, weights = read_sample_weight(sample_weight, rows)
    check_same_rows(rows, y, *([] if weights is None else [weights]))
    return weights


class _Scorer:
    """`make_scorer` will not do: its function sees neither X's index nor the fit's parts."""

    def __init__(self, kind: str, doc: str | None, weight_request: Any = None) -> None:
        self._kind, self.__doc__, self._weight_request = kind, doc, weight_request
        self.__name__ = f"{kind}_scorer"

    def __repr__(self) -> str:
        return self.__name__

    def __call__(self, estimator: Any, X: Data, y: Data, sample_weight: Data = None) -> float:
        predicted = read_table(estimator.predict(X), "the prediction", vector="column")
        while hasattr(estimator, "best_estimator_") or isinstance(estimator, Pipeline):
            is_pipeline = isinstance(estimator, Pipeline)
            estimator = estimator[-1] if is_pipeline else estimator.best_estimator_
        names = getattr(estimator, "part_names_", None) or predicted.names
        observed = read_table(y, "y", vector="column", columns=names)
        weights = check_scored_rows(X, predicted, observed, sample_weight)

        divergence = getattr(codanb, f"{self._kind}_divergence")
        losses = divergence(observed, predicted.values)
        if weights is None:
            return -float(np.mean(losses))
        shares = weights.whole()[:, 0]  # an infinite loss of no weight counts for nothing
        return -float(np.average(np.where(shares == 0, 0.0, losses), weights=shares))

    def set_score_request(self, *, sample_weight: bool | str | None) -> "_Scorer":
        """A new scorer that asks metadata routing for weights. This one is shared, and stays."""
        scorer = _Scorer(self._kind, self.__doc__, sample_weight)
        scorer.get_metadata_routing()  # refuses a bad request now
        return scorer

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=self.__name__)
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """What a search over several metrics asks of each scorer, when routing is off."""
        return True


kl_scorer = _Scorer(
    "kl", "Minus the mean `codanb.kl_divergence` of the predictions. Pass it as ``scoring=``."
)
js_scorer = _Scorer("js", "Minus the mean `codanb.js_divergence`. Unlike KL, it is always finite.")


class ResponseRegressor(RegressorMixin, Estimator):
    _learn: Callable[..., None]
    _predict: Callable[[Data], Data]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.target_tags.positive_only = True
        tags.target_tags.single_output = False
        tags.regressor_tags.poor_score = True  # the score is at most 0, and is no R²
        return tags

    def fit(self, X: Data, y: Data) -> Self:
        return self._fit(X, y)

    def _fit(self, X: Data, y: Data, **options: Any) -> Self:
        """`options` go to `_learn`, for a subclass whose `fit` takes more, such as weights."""
        with self._reading(X, fitting=True) as x:
            self._require(y)
            parts = read_table(y, "y", vector="column")
            self._learn(without_invented_index(x, parts), parts, **options)
            self.part_names_ = parts.names
        return self

    def predict(self, X: Data) -> Floats:
        """Closed compositions, as an (m, D) array."""
        with self._reading(X) as x:
            return writable(self._predict(x))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Minus the mean KL divergence. R² would compare parts in any unit with closed ones."""
        return kl_scorer(self, X, y, sample_weight)
