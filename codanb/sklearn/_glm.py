"""`glm` as a regressor and as a classifier."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import codanb

from ._predictor import PartsClassifier, PartsEstimator, PartsRegressor

Columns = Hashable | Sequence[Hashable]


class _GLM(PartsEstimator):
    def _option(self, name: str, kinds: tuple[str, ...]) -> Any:
        """As scikit-learn's own do, only warn of one that does not apply: a grid may cross them."""
        value = getattr(self, name)
        if value is None or (isinstance(self.coords, str) and self.coords in kinds):
            return value
        wanted = " or ".join(map(repr, kinds))
        warnings.warn(f"{name} is ignored, since coords is not {wanted}.", stacklevel=4)
        return None

    def _regress(self, **arguments: Any) -> codanb.GLMResult:
        return codanb.glm(
            family=self.family,
            coords=self.coords,
            n_components=self._option("n_components", ("pca", "epca")),
            alpha=self._option("alpha", ("alpha",)),
            progress=self.progress,
            **arguments,
        )


class GLMRegressor(_GLM, PartsRegressor):
    """`codanb.glm`, with a composition among the columns of X.

    Parameters
    ----------
    family, coords, n_components, alpha, workers, progress
        As in `glm`; so `alpha` is a power, and no penalty. "pca" and "epca" are fitted anew by
        each `fit`, and so inside each fold.
    parts : list of names or positions, optional
        By default, every column of X that has no other use. If it is given, columns that have no
        use are ignored; an empty list fits no composition.
    covariates : list of names or positions, optional
        These columns may be text or categorical.
    exposure, by : name or position, optional

    Attributes
    ----------
    result_ : GLMResult

    Examples
    --------
    >>> from codanb.sklearn import GLMRegressor
    >>> X = pd.DataFrame({"pit": [1, 1, 4], "office": [1, 4, 1], "staff": [10, 10, 20]})
    >>> model = GLMRegressor(family="poisson", exposure="staff").fit(X, [2, 1, 8])
    >>> model.result_.part_effects()["coef"].round(3).to_dict()
    {'pit': 0.5, 'office': -0.5}
    """

    def __init__(
        self,
        *,
        family: Any = "gaussian",
        coords: Any = "ilr",
        n_components: int | float | None = None,
        alpha: float | None = None,
        parts: Columns = None,
        covariates: Columns = None,
        exposure: Hashable = None,
        by: Hashable = None,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self.family = family
        self.coords = coords
        self.n_components = n_components
        self.alpha = alpha
        self.parts = parts
        self.covariates = covariates
        self.exposure = exposure
        self.by = by
        self.workers = workers
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family in ("poisson", "negbin", "gamma")
        tags.regressor_tags.poor_score = True  # it cannot see a row's total
        return tags


class GLMClassifier(_GLM, PartsClassifier):
    """Logistic regression of two classes by `codanb.glm`, with the parameters of `GLMRegressor`.

    It has no penalty, so classes that the columns separate raise a `SeparationError`.

    Attributes
    ----------
    classes_ : (2,) array
    result_ : GLMResult
        For the log odds of ``classes_[1]``.

    Examples
    --------
    >>> from codanb.sklearn import GLMClassifier
    >>> X, y = [[1, 3]] * 3 + [[3, 1]] * 3, ["ill", "ill", "well", "ill", "well", "well"]
    >>> GLMClassifier().fit(X, y).predict_proba([[25, 75]]).round(3)
    array([[0.667, 0.333]])
    """

    family = "binomial"

    def __init__(
        self,
        *,
        coords: Any = "ilr",
        n_components: int | float | None = None,
        alpha: float | None = None,
        parts: Columns = None,
        covariates: Columns = None,
        by: Hashable = None,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self.coords = coords
        self.n_components = n_components
        self.alpha = alpha
        self.parts = parts
        self.covariates = covariates
        self.by = by
        self.workers = workers
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it cannot see a row's total
        return tags
