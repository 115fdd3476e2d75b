"""Regression with compositional data, on compiled kernels."""

from ._bases import helmert_basis, pivot_basis, sbp_basis
from ._logratio import alr, alr_inv, clr, clr_inv, ilr, ilr_inv
from ._warnings import ConvergenceWarning

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "alr",
    "alr_inv",
    "clr",
    "clr_inv",
    "helmert_basis",
    "ilr",
    "ilr_inv",
    "pivot_basis",
    "sbp_basis",
]
