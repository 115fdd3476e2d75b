"""Figures, on matplotlib and mpltern. Each function takes ``ax=`` and returns the axes."""

try:
    import matplotlib  # noqa: F401
    import mpltern  # noqa: F401  (registers the "ternary" projection)
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"codanb.plot needs {error.name}. Install codanb with its extra [plot].", name=error.name
    ) from error

from ._compositions import bars, frechet_path, ternary
from ._diagnostics import residuals
from ._effects import part_effects, reallocation, reallocations
from ._lasso import lasso_path, lasso_scores
from ._predictor import biplot, count_frequencies, scree
from ._response import fitted_shares, ice, observed_predicted, tuning

__all__ = [
    "bars",
    "biplot",
    "count_frequencies",
    "fitted_shares",
    "frechet_path",
    "ice",
    "lasso_path",
    "lasso_scores",
    "observed_predicted",
    "part_effects",
    "reallocation",
    "reallocations",
    "residuals",
    "scree",
    "ternary",
    "tuning",
]
