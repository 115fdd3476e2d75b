"""The records that all regressions share: the design, the coefficients and their covariance."""

from .._fitting.covariance import Blocks, Dense, Kronecker
from .._fitting.design import Design
from .._fitting.estimate import Estimate, Scales
from .._fitting.layout import Layout
from .._fitting.sandwich import Borrowing
from .._tables import Encoding
from .codecs import (
    FLAG,
    INTEGER,
    MATRIX,
    NUMBER,
    TEXT,
    VECTOR,
    Array,
    Choice,
    Fixed,
    Kind,
    Many,
    Maybe,
    OneOf,
)
from .formulas import SPEC
from .labels import LABELS, NAMES

POSITIONS = Many(INTEGER)


def names_agree(names: tuple[object, ...] | None, count: int) -> bool:
    return names is None or len(names) == count


def _encoding_agrees(encoding: Encoding) -> bool:
    return names_agree(encoding.names, len(encoding.levels)) and all(
        levels is None or len(levels) > 1 for levels in encoding.levels
    )


def _design_agrees(design: Design) -> bool:
    size = design.layout.n_numeric
    return (
        design.centre.shape == design.scale.shape == (size,)
        and design.whitening.shape == (1 + size, 1 + size - len(design.dropped))
        and all(0 < column <= size for column in design.dropped)
    )


def _estimate_agrees(estimate: Estimate) -> bool:
    (n_columns, n_predictors), covariance = estimate.coef.shape, estimate.covariance
    within, between = (n_columns, n_columns), (n_predictors, n_predictors)
    if isinstance(covariance, Dense):
        size = estimate.coef.size
        fits = (covariance.matrix.shape, covariance.n_predictors) == ((size, size), n_predictors)
    elif isinstance(covariance, Kronecker):
        fits = (covariance.within.shape, covariance.between.shape) == (within, between)
    else:
        fits = covariance.blocks.shape == (n_predictors, *within)
    if estimate.borrowing is not None:
        fits &= [matrix.shape for matrix in estimate.borrowing] == [within, within, between]
    fits &= all(matrix.shape == within for matrix in estimate.scales or ())
    return fits and n_columns == estimate.design.n_columns and n_predictors > 0


_ENCODING = Kind(
    "encoding",
    Encoding,
    {
        "names": NAMES,
        "levels": Many(NAMES),
        "formula_terms": Maybe(Many(Fixed(TEXT, POSITIONS))),
        "formula": ("spec", Maybe(SPEC)),
    },
    agrees=_encoding_agrees,
)
_LAYOUT = Kind(
    "layout",
    Layout,
    {
        "argument": ("name", TEXT),
        "covariates": ("encoding", Maybe(_ENCODING)),
        "derived": LABELS,
        "optional": POSITIONS,
        "resolution": NUMBER,
        "of_precision": FLAG,
    },
)
DESIGN = Kind(
    "design",
    Design,
    {
        "layout": _LAYOUT,
        "centre": VECTOR,
        "scale": VECTOR,
        "whitening": MATRIX,
        "dropped": POSITIONS,
    },
    agrees=_design_agrees,
)
_COVARIANCE = OneOf(
    Kind("dense_covariance", Dense, {"matrix": MATRIX, "n_predictors": INTEGER}),
    Kind("kronecker_covariance", Kronecker, {"within": MATRIX, "between": MATRIX}),
    Kind("block_covariance", Blocks, {"blocks": Array(3)}),
)
_BORROWING = Kind("borrowing", Borrowing, dict.fromkeys(["borrowed", "usual", "pooled"], MATRIX))
_SCALES = Kind("scales", Scales, dict.fromkeys(["inverse_gram", "leverage", "noise"], MATRIX))
ESTIMATE = Kind(
    "estimate",
    Estimate,
    {
        "design": DESIGN,
        "coef": MATRIX,
        "covariance": _COVARIANCE,
        "borrowing": Maybe(_BORROWING),
        "errors": Choice("model", "robust", "HC0"),
        "df": Maybe(NUMBER),
        "n_clusters": Maybe(INTEGER),
        "n_observations": NUMBER,
        "converged": FLAG,
        "n_iter": INTEGER,
        "widening": NUMBER,
        "scales": Maybe(_SCALES),
    },
    agrees=_estimate_agrees,
)
