"""The zero-sum lasso as estimators."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

import codanb

from .._runtime.typing import Data, Floats
from .._tables import Table, check_same_rows, find_part, read_choice, read_vector
from .._tables.containers import take_apart
from ._base import Estimator, writable
from ._regressors import _read_weights, without_invented_index


def _as_list(columns: Any) -> list[Hashable]:
    if columns is None:
        return []
    return [columns] if np.isscalar(columns) else list(columns)


class _Lasso(Estimator):
    exposure: Hashable = None

    def __init__(
        self,
        penalty: Data = None,
        *,
        l1_ratio: float = 1.0,
        covariates: Sequence[Hashable] | None = None,
        folds: Data = 10,
        rule: str = "1se",
        rng: Any = 0,
        workers: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.covariates = covariates
        self.folds = folds
        self.rule = rule
        self.rng = rng
        self.workers = workers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    @property
    def _takes_factors(self) -> bool:  # type: ignore[override]
        return self.covariates is not None or self.exposure is not None

    def _find_roles(self, x: Any) -> dict[str, list[int]]:
        """The positions in X of each argument of `lasso`, or nothing if X is all parts."""
        if not self._takes_factors:
            return {}
        names, width = x.names, len(x.columns())
        roles = {
            role: [find_part(column, role, names, width, "column") for column in columns]
            for role in ("covariates", "exposure")
            if (columns := _as_list(getattr(self, role)))
        }
        taken = {position for positions in roles.values() for position in positions}
        return roles | {"parts": [j for j in range(width) if j not in taken]}

    def _split(self, x: Any) -> dict[str, Any]:
        return {role: x.select(columns) for role, columns in self._roles.items()} or {"parts": x}

    def _fit(self, X: Data, y: Data, sample_weight: Data, family: Any) -> Self:
        with self._reading(X, fitting=True) as x:
            if y is None:
                raise ValueError(
                    f"{type(self).__name__} requires y to be passed, but the target y is None."
                )
            if x.n_rows == 1:
                raise ValueError("X has 1 sample, too few to fit a slope. Pass more rows.")
            weights = None if sample_weight is None else _read_weights(sample_weight)
            response = self._read_y(y, weights)
            self._roles = self._find_roles(x)
            self.result_ = codanb.lasso(
                **self._split(without_invented_index(x, response)),
                y=response,
                family=family,
                penalty=self.penalty,
                l1_ratio=self.l1_ratio,
                weights=weights,
                folds=self.folds,
                rule=self.rule,
                rng=self.rng,
                workers=self.workers,
            )
            self.coef_ = np.array(self.result_.coef)
            self.intercept_: Any = self.result_.intercept
            self.penalty_ = self.result_.penalty
        return self

    def _read_y(self, y: Data, weights: Table | None) -> Table:
        raise NotImplementedError

    def _predict(self, X: Data, link: bool) -> Floats:
        with self._reading(X) as x:
            return writable(self.result_.predict(**self._split(x), link=link, workers=self.workers))


class LassoRegressor(RegressorMixin, _Lasso):
    """`codanb.lasso` for a Gaussian or Poisson y. By default it cross-validates its penalty.

    Parameters
    ----------
    covariates : list of names or positions, optional
        Columns of X that are not parts. They are not penalised, and may be text or categorical.
    exposure : name or position, optional
        The column of X that holds a Poisson y's exposure.

    Attributes
    ----------
    result_ : LassoResult
    coef_ : (D,) array
        For the log of each part. The covariates' are in ``result_.covariate_coef``.
    intercept_, penalty_ : float

    Examples
    --------
    >>> from codanb.sklearn import LassoRegressor
    >>> X = np.random.default_rng(0).lognormal(size=(50, 4))
    >>> LassoRegressor(1e-3).fit(X, np.log(X[:, 0] / X[:, 2])).coef_.round(2)
    array([ 1.,  0., -1.,  0.])
    """

    def __init__(
        self,
        penalty: Data = None,
        *,
        family: str = "gaussian",
        l1_ratio: float = 1.0,
        covariates: Sequence[Hashable] | None = None,
        exposure: Hashable = None,
        folds: Data = 10,
        rule: str = "1se",
        rng: Any = 0,
        workers: int | None = None,
    ) -> None:
        super().__init__(
            penalty,
            l1_ratio=l1_ratio,
            covariates=covariates,
            folds=folds,
            rule=rule,
            rng=rng,
            workers=workers,
        )
        self.family = family
        self.exposure = exposure

    def _read_y(self, y: Data, weights: Table | None) -> Table:
        read_choice(self.family, "family", ("gaussian", "poisson"))
        response = read_vector(y, "y")
        column_or_1d(y, warn=True)
        return response

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        return self._fit(X, y, sample_weight, self.family)

    def predict(self, X: Data) -> Floats:
        """The mean response of each row."""
        return self._predict(X, link=False)


class LassoClassifier(ClassifierMixin, _Lasso):
    """`codanb.lasso` for two classes, with the options of `LassoRegressor`.

    Attributes
    ----------
    result_ : LassoResult
    classes_ : (2,) array
    coef_, intercept_ : (1, D) and (1,) arrays
        For the log odds of the second class.
    penalty_ : float

    Examples
    --------
    >>> from codanb.sklearn import LassoClassifier
    >>> X = np.random.default_rng(0).lognormal(size=(200, 4))
    >>> y = np.where(X[:, 0] > X[:, 2], "ill", "well")
    >>> LassoClassifier().fit(X, y).predict([[5, 1, 1, 1], [1, 1, 5, 1]]).tolist()
    ['ill', 'well']
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read_y(self, y: Data, weights: Table | None) -> Table:
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} class(es); "
                "pass two, or for more use OneVsRestClassifier."
            )
        response = read_vector(replace(take_apart(y, "y"), cells=codes, names=None), "y")
        if weights is not None:
            check_same_rows(response, weights)
            if not np.ptp(codes[weights.values[:, 0] > 0]):
                raise ValueError("sample_weight leaves only one class. Give weight to both.")
        return response

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        self._fit(X, y, sample_weight, "binomial")
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def decision_function(self, X: Data) -> Floats:
        """The log odds of the second class."""
        return self._predict(X, link=True)

    def predict_proba(self, X: Data) -> Floats:
        """A column for each of `classes_`."""
        return expit(np.outer(self.decision_function(X), [-1.0, 1.0]))

    def predict(self, X: Data) -> NDArray[Any]:
        """The likelier class of each row."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]
