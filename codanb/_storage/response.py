"""The records of parametric models with a composition as response, and of their companions."""

from .._fitting.design import Design
from .._ice import ICEResult
from .._response.dirichlet.result import DirichletResult
from .._response.linear import LinearResponseResult, _Fit
from .._response.regions import PredictionRegion
from .._response.result import ResponseResult
from .codecs import (
    FLAG,
    INTEGER,
    MATRIX,
    NUMBER,
    VECTOR,
    Array,
    Choice,
    Fields,
    Kind,
    Maybe,
    Waiting,
)
from .estimates import DESIGN, ESTIMATE, names_agree
from .labels import LABEL, MATRIX_OR_FRAME, NAMES


def _reads_alike(one: Design, other: Design) -> bool:
    return one.layout == other.layout and one.n_columns == other.n_columns


def _mean_agrees(fit: ResponseResult) -> bool:
    layout = fit._estimate.design.layout
    return names_agree(fit.part_names, fit._n_parts) and not (layout.derived or layout.of_precision)


def _whole_agrees(fit: _Fit) -> bool:
    covariance, n_ratios = fit.residual_covariance, fit.estimate.coef.shape[1]
    return covariance is None or covariance.shape == (n_ratios, n_ratios)


def _linear_agrees(fit: LinearResponseResult) -> bool:
    own, whole = fit._estimate, fit._whole.value
    return _mean_agrees(fit) and (
        whole is None
        or (
            _reads_alike(whole.estimate.design, own.design)
            and whole.estimate.coef.shape == own.coef.shape
        )
    )


def _dirichlet_agrees(fit: DirichletResult) -> bool:
    design, own = fit._precision_design, fit._precision
    return (
        _mean_agrees(fit)
        and design.layout.of_precision
        and not design.layout.derived
        and (fit._cross is None or fit._cross.shape == (design.n_columns, fit._estimate.coef.size))
        and (fit._bias is None or fit._bias.shape == (design.n_columns, 1))
        and (own is None or (_reads_alike(own.design, design) and own.coef.shape[1] == 1))
    )


_MEAN: Fields = {
    "estimate": ("_estimate", ESTIMATE),
    "part_names": NAMES,
    "is_labelled": ("_is_labelled", FLAG),
}
_WHOLE = Kind(
    "linear_fit",
    _Fit,
    {"estimate": ESTIMATE, "residual_covariance": Maybe(MATRIX)},
    agrees=_whole_agrees,
)
LINEAR_RESPONSE = Kind(
    "linear_response",
    LinearResponseResult,
    {
        "method": Choice("kl", "logratio"),
        **_MEAN,
        "whole": ("_whole", Waiting("The covariance between so many parts", _WHOLE)),
    },
    agrees=_linear_agrees,
)
DIRICHLET = Kind(
    "dirichlet",
    DirichletResult,
    {
        "method": Choice("dirichlet", "dirichlet_multinomial"),
        **_MEAN,
        "loglik": NUMBER,
        "aic": NUMBER,
        "precision_design": ("_precision_design", DESIGN),
        "precision": ("_precision", Maybe(ESTIMATE)),
        "cross_covariance": ("_cross", Maybe(MATRIX)),
        "precision_bias": ("_bias", Maybe(MATRIX)),
    },
    agrees=_dirichlet_agrees,
)
PREDICTION_REGION = Kind(
    "prediction_region", PredictionRegion, {"radius": NUMBER, "level": NUMBER, "n_rows": INTEGER}
)
ICE = Kind(
    "ice",
    ICEResult,
    {"feature": LABEL, "grid": VECTOR, "curves": Array(3), "mean": MATRIX_OR_FRAME},
    agrees=lambda result: (
        result.curves.shape[1:] == result.mean.shape and len(result.mean) == len(result.grid)
    ),
)
