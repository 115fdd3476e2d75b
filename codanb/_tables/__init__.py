"""The one input gate: whatever users hold comes in, checked float64 rows go out."""

from .covariates import Covariates, Encoding, read_covariates
from .factors import Labels, read_labels
from .folds import read_folds
from .options import (
    check_fits_in_memory,
    find_part,
    read_choice,
    read_count,
    read_flag,
    read_grid,
    read_number,
)
from .table import Argument, Table, check_same_rows, conform, read_table
from .values import (
    ZERO_REMEDY,
    Extent,
    check_counts,
    check_finite,
    check_parts,
    read_parts,
    read_predictors,
    read_thresholds,
    read_vector,
    reject_absent_parts,
    reject_cells,
)

__all__ = [
    "ZERO_REMEDY",
    "Argument",
    "Covariates",
    "Encoding",
    "Extent",
    "Labels",
    "Table",
    "check_counts",
    "check_finite",
    "check_fits_in_memory",
    "check_parts",
    "check_same_rows",
    "conform",
    "find_part",
    "read_choice",
    "read_count",
    "read_covariates",
    "read_flag",
    "read_folds",
    "read_grid",
    "read_labels",
    "read_number",
    "read_parts",
    "read_predictors",
    "read_table",
    "read_thresholds",
    "read_vector",
    "reject_absent_parts",
    "reject_cells",
]
