"""The zero-sum lasso as estimators."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

import codanb

from .._runtime.typing import Data
from .._tables import read_choice
from ._predictor import PartsClassifier, PartsEstimator, PartsRegressor


class _Lasso(PartsEstimator):
    family: str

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

    def _regress(self, **arguments: Any) -> codanb.LassoResult:
        result = codanb.lasso(
            family=self.family,
            penalty=self.penalty,
            l1_ratio=self.l1_ratio,
            folds=self.folds,
            rule=self.rule,
            rng=self.rng,
            **arguments,
        )
        self.coef_, self.penalty_ = np.array(result.coef), result.penalty
        self.intercept_: Any = result.intercept
        return result


class LassoRegressor(_Lasso, PartsRegressor):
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

    def _regress(self, **arguments: Any) -> codanb.LassoResult:
        read_choice(self.family, "family", ("gaussian", "poisson"))
        return super()._regress(**arguments)


class LassoClassifier(_Lasso, PartsClassifier):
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

    family = "binomial"

    def _regress(self, **arguments: Any) -> codanb.LassoResult:
        result = super()._regress(**arguments)
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return result
