"""The records of reductions, and of models with a composition as predictor."""

from .._fitting.covariance import Blocks
from .._fitting.training import Training
from .._glm.composition_terms import CompositionTerms
from .._glm.coordinates import Coordinates
from .._glm.lasso.resampling import Validation
from .._glm.lasso.result import LassoResult
from .._glm.model import Model
from .._glm.outside import CoordinateMap
from .._glm.result import GLMResult
from .._glm.tuning import GLMTuning
from .._reduction.result import Reduction
from .._tables import check_fits_in_memory
from .codecs import (
    FLAG,
    INTEGER,
    INTEGERS,
    MATRIX,
    NUMBER,
    TEXT,
    VECTOR,
    Choice,
    Either,
    Fixed,
    Kind,
    Maybe,
    Pairs,
    Waiting,
)
from .estimates import DESIGN, ESTIMATE, POSITIONS, names_agree
from .families import FAMILY
from .labels import AXIS, LABEL, LABELS, NAMES

_WORDS_PER_NAME = 16


def _parts_agree(names: tuple[object, ...] | None, n_parts: int) -> bool:
    """No array vouches for the number of parts that have no names."""
    remedy = "The file is probably damaged."
    check_fits_in_memory((n_parts, _WORDS_PER_NAME), "The names of the parts", remedy)
    return n_parts > 1 and names_agree(names, n_parts)


def _reduction_agrees(fit: Reduction) -> bool:
    n_rows, n_parts = fit._basis.shape
    return (
        1 < n_rows == len(fit._ratios) + 1 <= n_parts
        and names_agree(fit.part_names, n_parts)
        and names_agree(fit._columns, n_parts)
    )


def _coordinates_agree(own: Coordinates) -> bool:
    n_parts, reduction = own.n_parts, own.reduction
    return (
        _parts_agree(own.part_names, n_parts)
        and (own.kind == "alpha") == (own.alpha is not None)
        and (own.kind in ("pca", "epca")) == (reduction is not None)
        and (reduction is None or reduction._basis.shape[1] == n_parts)
        and (own.basis is None or (own.kind, own.basis.shape) == ("ilr", (n_parts - 1, n_parts)))
        and all(own.kind == "nonzero" and 0 <= part < n_parts for part in own.indicated)
    )


def _model_agrees(model: Model) -> bool:
    terms, estimate = model.terms, model.estimate
    n_coordinates = 0 if terms.coordinates is None else len(terms.coordinates.terms)
    n_derived = n_coordinates * (len(terms.groups) or 1) + len(terms.own_intercepts)
    return (
        len(estimate.design.layout.derived) == n_derived
        and not estimate.design.layout.of_precision
        and estimate.coef.shape[1] == 1
        and not isinstance(estimate.covariance, Blocks)
    )


def _glm_agrees(fit: GLMResult) -> bool:
    """Rows are read for the fit, and then handed to the one on all coordinates too."""

    def inputs(model: Model) -> tuple[object, ...]:
        own, layout = model.terms.coordinates, model.estimate.design.layout
        return own and own.n_parts, model.terms.groups, layout.encoding and layout.encoding.levels

    full = None if fit._full is None else fit._full.value
    return not isinstance(full, Model) or inputs(full) == inputs(fit._model)


def _lasso_agrees(fit: LassoResult) -> bool:
    n_parts, selected, scores = fit._shape[1], fit._ever_selected, fit._validation
    return (
        _parts_agree(fit.part_names, n_parts)
        and not fit._design.layout.derived
        and fit._free_coef.shape == (fit._design.n_columns, 1)
        and fit._path.shape == (len(fit._penalties), len(selected))
        and (scores is None or scores.deviance.shape == scores.stderr.shape == fit._penalties.shape)
        and 0 <= fit._chosen < len(fit._penalties)
        and bool(((selected >= 0) & (selected < n_parts)).all())
    )


REDUCTION = Kind(
    "reduction",
    Reduction,
    {
        "method": Choice("pca", "epca"),
        "loss": NUMBER,
        "converged": FLAG,
        "n_iter": INTEGER,
        "part_names": NAMES,
        "loadings_and_center": ("_basis", MATRIX),
        "explained_ratio": ("_ratios", VECTOR),
        "n_rows": ("_n_rows", INTEGER),
        "columns": ("_columns", Maybe(AXIS)),
    },
    rebuilt={"_scores": lambda _: None},
    agrees=_reduction_agrees,
)
_COORDINATES = Kind(
    "coordinates",
    Coordinates,
    {
        "coords": ("kind", Choice("raw", "ilr", "pca", "epca", "alpha", "nonzero")),
        "n_parts": INTEGER,
        "part_names": NAMES,
        "alpha": Maybe(NUMBER),
        "reduction": Maybe(REDUCTION),
        "basis": Maybe(MATRIX),
        "indicated": POSITIONS,
    },
    agrees=_coordinates_agree,
)
COORDINATE_MAP = Kind(
    "coordinate_map", CoordinateMap, {"coordinates": ("_coordinates", _COORDINATES)}
)
_TERMS = Kind(
    "composition_terms",
    CompositionTerms,
    {
        "coordinates": Maybe(_COORDINATES),
        "by": LABEL,
        "groups": LABELS,
        "own_intercepts": POSITIONS,
        "shared_intercepts": POSITIONS,
    },
    agrees=lambda terms: all(0 < group < len(terms.groups) for group in terms.own_intercepts),
)
_MODEL = Kind(
    "glm_model",
    Model,
    {
        "family": FAMILY,
        "terms": _TERMS,
        "estimate": ESTIMATE,
        "scale": NUMBER,
        "loss": NUMBER,
        "has_exposure": FLAG,
    },
    agrees=_model_agrees,
)
_MODEL_OR_FAILURE = Either(str, str, TEXT, _MODEL)
GLM = Kind(
    "glm",
    GLMResult,
    {
        "model": ("_model", _MODEL),
        "untruncated": (
            "_full",
            Maybe(Waiting("An effect after truncated coordinates", _MODEL_OR_FAILURE)),
        ),
        "loglik": ("_loglik", Waiting("loglik", NUMBER)),
    },
    rebuilt={
        "_estimate": lambda found: found["_model"].estimate,
        "_training": lambda _: Training(),
    },
    agrees=_glm_agrees,
)
GLM_TUNING = Kind(
    "glm_tuning",
    GLMTuning,
    {
        "best": LABEL,
        "fit": GLM,
        "failures": Pairs(LABEL, TEXT),
        "candidates": ("_names", LABELS),
        "scores": ("_scores", MATRIX),
    },
    agrees=lambda tuning: tuning._scores.shape == (len(tuning._names), 3),
)
_VALIDATION = Kind(
    "lasso_validation",
    Validation,
    {
        "deviance": VECTOR,
        "stderr": VECTOR,
        "n_folds": INTEGER,
        "n_unscored": INTEGER,
        "converged": FLAG,
    },
)
LASSO = Kind(
    "lasso",
    LassoResult,
    {
        "penalty": NUMBER,
        "l1_ratio": NUMBER,
        "rule": Maybe(TEXT),
        "converged": FLAG,
        "n_iter": INTEGER,
        "part_names": NAMES,
        "family": ("_family", FAMILY),
        "covariate_design": ("_design", DESIGN),
        "covariate_coef": ("_free_coef", MATRIX),
        "has_exposure": ("_has_exposure", FLAG),
        "shape": ("_shape", Fixed(INTEGER, INTEGER)),
        "penalties": ("_penalties", VECTOR),
        "ever_selected": ("_ever_selected", INTEGERS),
        "path": ("_path", MATRIX),
        "chosen": ("_chosen", INTEGER),
        "validation": ("_validation", Maybe(_VALIDATION)),
    },
    rebuilt={"_training": lambda _: Training()},
    agrees=_lasso_agrees,
)
