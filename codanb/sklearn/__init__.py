"""scikit-learn estimators, as thin layers over the functions."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "codanb.sklearn needs scikit-learn. Install codanb with its extra [sklearn].",
        name=error.name,
    ) from error

from ._dirichlet import DirichletMultinomialRegressor, DirichletRegressor
from ._glm import GLMClassifier, GLMRegressor
from ._lasso import LassoClassifier, LassoRegressor
from ._linear import KLRegressor, LogRatioRegressor
from ._local import AlphaKernelRegressor, AlphaKNNRegressor
from ._regressors import js_scorer, kl_scorer
from ._transformers import EPCA, CodaPCA, LogRatio, ZeroReplacer

__all__ = [
    "EPCA",
    "AlphaKNNRegressor",
    "AlphaKernelRegressor",
    "CodaPCA",
    "DirichletMultinomialRegressor",
    "DirichletRegressor",
    "GLMClassifier",
    "GLMRegressor",
    "KLRegressor",
    "LassoClassifier",
    "LassoRegressor",
    "LogRatio",
    "LogRatioRegressor",
    "ZeroReplacer",
    "js_scorer",
    "kl_scorer",
]
