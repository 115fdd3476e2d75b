"""What estimators share whose X holds a composition, perhaps among other columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from .._runtime.typing import Data, Floats
from .._tables import Table, check_same_rows, read_labels, read_vector
from .._tables.containers import Contents, take_apart
from .._tables.names import quote
from .._tables.table import outline
from ._base import Estimator, find_chosen_columns, writable
from ._regressors import check_scored_rows, read_sample_weight, without_invented_index


def _find_roles(chosen: dict[str, Any], x: Contents) -> dict[str, list[int]]:
    """The positions of the columns for each argument. Parts default to all the rest."""
    count, owners, roles = len(x.columns()), dict[int, str](), dict[str, list[int]]()
    for role, given in chosen.items():
        if given is None:
            continue
        roles[role] = find_chosen_columns(given, role, x)
        for position in roles[role]:
            if position in owners:
                column = position if x.names is None else x.names[position]
                raise ValueError(
                    f"The column {quote(column)} is given as {owners[position]} and again as "
                    f"{role}. List it once, or add a copy of it to X."
                )
            owners[position] = role
    roles.setdefault("parts", [j for j in range(count) if j not in owners])
    if not any(roles.values()):
        raise ValueError("parts is empty, so no column of X is used. Name parts or covariates.")
    return {role: positions for role, positions in roles.items() if positions}


def _select(x: Contents, positions: list[int]) -> Contents:
    """All the columns stay one array, which is the faster to read."""
    return x if positions == list(range(len(x.columns()))) else x.select(positions)


def _outline_target(y: Data) -> Table:
    return outline(take_apart(y, "y"), "y")


class PartsEstimator(Estimator):
    """A subclass fits in `_regress`, which takes the arguments that `glm` and `lasso` share.

    Those of its parameters that are named parts, covariates, exposure or by pick columns of X.
    """

    _takes_factors = True
    _regress: Callable[..., Any]
    _read_y: Callable[[Data, Table | None], Table]
    _metric: Callable[..., float]

    def _chosen_columns(self) -> dict[str, Any]:
        return {r: getattr(self, r, None) for r in ("parts", "covariates", "exposure", "by")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = all(c is None for c in self._chosen_columns().values())
        return tags

    def _arguments(self, x: Contents) -> dict[str, Any]:
        columns = {role: _select(x, positions) for role, positions in self._roles.items()}
        return {"parts": None, **columns, "workers": self.workers}

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """`sample_weight` is passed as ``weights=``."""
        with self._reading(X, fitting=True) as x:
            self._require(y)
            if x.n_rows == 1:
                raise ValueError("X has 1 sample, too few to fit a slope. Pass more rows.")
            x, weights = read_sample_weight(sample_weight, x)
            response = self._read_y(y, weights)
            self._roles = _find_roles(self._chosen_columns(), x)
            columns = self._arguments(without_invented_index(x, response))
            self.result_ = self._regress(y=response, weights=weights, **columns)
        return self

    def _predict(self, X: Data, *, link: bool) -> Floats:
        with self._reading(X) as x:
            return writable(self.result_.predict(link=link, **self._arguments(x)))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R², or a classifier's accuracy. The indexes of the arguments must agree."""
        predicted = self.predict(X)
        rows = read_vector(np.zeros(len(predicted)), "X")
        check_scored_rows(X, rows, _outline_target(y), sample_weight)
        return float(self._metric(y, predicted, sample_weight=sample_weight))


class PartsRegressor(RegressorMixin, PartsEstimator):
    _metric = staticmethod(r2_score)
    score = PartsEstimator.score

    def _read_y(self, y: Data, weights: Table | None) -> Table:
        response = read_vector(y, "y")
        if len(getattr(y, "shape", ())) == 2:
            column_or_1d(response.values, warn=True)
        return response

    def predict(self, X: Data) -> Floats:
        """The mean response of each row, at its exposure."""
        return self._predict(X, link=False)


class PartsClassifier(ClassifierMixin, PartsEstimator):
    """For two classes. `_regress` gets a y that is 1 for the second."""

    _metric = staticmethod(accuracy_score)
    score = PartsEstimator.score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read_y(self, y: Data, weights: Table | None) -> Table:
        rows = _outline_target(y)  # first, since scikit-learn would gather a Dask collection
        values = column_or_1d(y, warn=True)
        if values.dtype.kind == "f":
            assert_all_finite(values, input_name="y")
        labels = read_labels(values, "y")
        self.classes_: NDArray[Any] = np.array(labels.levels)
        check_classification_targets(self.classes_)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} class(es); "
                "pass two, or for more use OneVsRestClassifier."
            )
        outcomes = replace(rows, source=labels.codes[:, None])
        if weights is not None:
            check_same_rows(outcomes, weights)
            if not np.ptp(outcomes.values[weights.values > 0]):
                raise ValueError("sample_weight leaves only one class. Give weight to both.")
        return outcomes

    def decision_function(self, X: Data) -> Floats:
        """The log odds of ``classes_[1]``."""
        return self._predict(X, link=True)

    def predict_proba(self, X: Data) -> Floats:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: Data) -> Floats:
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Data) -> NDArray[Any]:
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]
