"""Regression with compositional data, on compiled kernels."""

from ._fitting.result import RegressionResult
from ._geometry.alpha_transform import alpha_transform, alpha_transform_inv
from ._geometry.bases import helmert_basis, pivot_basis, sbp_basis
from ._geometry.divergence import js_divergence, kl_divergence
from ._geometry.logratio import alr, alr_inv, clr, clr_inv, ilr, ilr_inv
from ._geometry.mean import frechet_mean
from ._geometry.simplex import (
    aitchison_distance,
    aitchison_inner,
    closure,
    perturb,
    power,
    variation_matrix,
)
from ._glm.count_measures import count_chi_square, count_frequencies, mean_error
from ._glm.fit import glm
from ._glm.lasso.fit import lasso
from ._glm.lasso.result import LassoResult
from ._glm.outside import CoordinateMap, coordinates
from ._glm.result import GLMResult
from ._glm.tuning import GLMTuning, tune_glm
from ._ice import ICEResult, ice
from ._local.alpha_kernel import KernelFit, alpha_kernel, fit_alpha_kernel
from ._local.alpha_knn import KNNFit, alpha_knn, fit_alpha_knn
from ._local.model import LocalFit
from ._local.tuning import KernelTuning, KNNTuning, TuningResult, tune_alpha_kernel, tune_alpha_knn
from ._precompile import precompile
from ._reduction.epca.fit import epca
from ._reduction.pca import pca
from ._reduction.result import Reduction
from ._response.dirichlet.fit import dirichlet_multinomial_regression, dirichlet_regression
from ._response.dirichlet.result import DirichletResult
from ._response.linear import LinearResponseResult, kl_regression, logratio_regression
from ._response.regions import PredictionRegion, prediction_region
from ._response.result import ResponseResult
from ._runtime.errors import (
    CollinearityError,
    ConvergenceWarning,
    InferenceWarning,
    SeparationError,
)
from ._storage.files import load, save
from ._zeros.below_limit import impute_below_limit
from ._zeros.replacement import impute_counts, replace_zeros

__version__ = "0.2.0"

__all__ = [
    "CollinearityError",
    "ConvergenceWarning",
    "CoordinateMap",
    "DirichletResult",
    "GLMResult",
    "GLMTuning",
    "ICEResult",
    "InferenceWarning",
    "KNNFit",
    "KNNTuning",
    "KernelFit",
    "KernelTuning",
    "LassoResult",
    "LinearResponseResult",
    "LocalFit",
    "PredictionRegion",
    "Reduction",
    "RegressionResult",
    "ResponseResult",
    "SeparationError",
    "TuningResult",
    "aitchison_distance",
    "aitchison_inner",
    "alpha_kernel",
    "alpha_knn",
    "alpha_transform",
    "alpha_transform_inv",
    "alr",
    "alr_inv",
    "closure",
    "clr",
    "clr_inv",
    "coordinates",
    "count_chi_square",
    "count_frequencies",
    "dirichlet_multinomial_regression",
    "dirichlet_regression",
    "epca",
    "fit_alpha_kernel",
    "fit_alpha_knn",
    "frechet_mean",
    "glm",
    "helmert_basis",
    "ice",
    "ilr",
    "ilr_inv",
    "impute_below_limit",
    "impute_counts",
    "js_divergence",
    "kl_divergence",
    "kl_regression",
    "lasso",
    "load",
    "logratio_regression",
    "mean_error",
    "pca",
    "perturb",
    "pivot_basis",
    "power",
    "precompile",
    "prediction_region",
    "replace_zeros",
    "save",
    "sbp_basis",
    "tune_alpha_kernel",
    "tune_alpha_knn",
    "tune_glm",
    "variation_matrix",
]
