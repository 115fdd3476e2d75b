"""Regression with compositional data, on compiled kernels."""

from ._alpha_kernel import alpha_kernel
from ._alpha_knn import alpha_knn
from ._alpha_transform import alpha_transform, alpha_transform_inv
from ._bases import helmert_basis, pivot_basis, sbp_basis
from ._below_limit import impute_below_limit
from ._count_measures import count_chi_square, count_frequencies, mean_error
from ._divergence import js_divergence, kl_divergence
from ._epca import epca
from ._frechet import frechet_mean
from ._glm import glm
from ._glm_result import GLMResult
from ._ice import ICEResult, ice
from ._linear_response import LinearResponseResult, kl_regression, logratio_regression
from ._logratio import alr, alr_inv, clr, clr_inv, ilr, ilr_inv
from ._pca import pca
from ._reduction import Reduction
from ._simplex import aitchison_distance, aitchison_inner, closure, perturb, power, variation_matrix
from ._tuning import KernelTuning, KNNTuning, TuningResult, tune_alpha_kernel, tune_alpha_knn
from ._warnings import ConvergenceWarning
from ._zeros import impute_counts, replace_zeros

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "GLMResult",
    "ICEResult",
    "KNNTuning",
    "KernelTuning",
    "LinearResponseResult",
    "Reduction",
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
    "count_chi_square",
    "count_frequencies",
    "epca",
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
    "logratio_regression",
    "mean_error",
    "pca",
    "perturb",
    "pivot_basis",
    "power",
    "replace_zeros",
    "sbp_basis",
    "tune_alpha_kernel",
    "tune_alpha_knn",
    "variation_matrix",
]
