"""The records of local models: their rows and options. Loading builds the index afresh."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from .._local.alpha_kernel import KernelFit, fit_alpha_kernel
from .._local.alpha_knn import KNNFit, fit_alpha_knn
from .._local.model import LocalFit
from .._local.tuning import KernelTuning, KNNTuning
from .codecs import (
    FLAG,
    INTEGER,
    INTEGERS,
    NUMBER,
    TEXT,
    VECTOR,
    Array,
    Choice,
    Converted,
    Either,
    Fields,
    Kind,
    Many,
    Maybe,
)
from .estimates import names_agree
from .labels import AXIS, MATRIX_OR_FRAME, NAMES


@dataclass(frozen=True, eq=False)
class _Recipe:
    x: Any
    y: Any
    predictor_names: tuple[Hashable, ...] | None
    part_names: Any
    is_labelled: bool
    alpha: Any
    close_powers: bool
    standardize: bool


@dataclass(frozen=True, eq=False)
class _KNNRecipe(_Recipe):
    k: Any
    metric: str


@dataclass(frozen=True, eq=False)
class _KernelRecipe(_Recipe):
    h: Any
    kernel: str


def _options(fit_class: type) -> list[str]:
    return [field.name for field in fields(fit_class) if not field.name.startswith("_")]


def _take_apart(recipe: type, fit: LocalFit) -> _Recipe:
    model = fit._model
    options = {name: getattr(fit, name) for name in _options(type(fit))}
    rows = model.x.values, model.sources.y.values
    return recipe(*rows, model.predictors, model.parts, model.labelled, **options)


def _rebuild(fit_class: type, function: Callable[..., Any], recipe: _Recipe) -> LocalFit:
    options = {name: getattr(recipe, name) for name in _options(fit_class)}
    fit = function(recipe.x, recipe.y, **options)
    names = {"predictors": recipe.predictor_names, "parts": recipe.part_names}
    return replace(fit, _model=replace(fit._model, labelled=recipe.is_labelled, **names))


def _agrees(recipe: _Recipe) -> bool:
    return names_agree(recipe.predictor_names, recipe.x.shape[1]) and names_agree(
        recipe.part_names, recipe.y.shape[1]
    )


_GRID = Either(tuple, list, Many(NUMBER), NUMBER)
_FIT: Fields = {
    "x": Array(2, None),
    "y": Array(2, None),
    "predictor_names": NAMES,
    "part_names": Maybe(AXIS),
    "is_labelled": FLAG,
    "alpha": _GRID,
    "close_powers": FLAG,
    "standardize": FLAG,
}
_KNN_OPTIONS: Fields = {"k": _GRID, "metric": Choice("euclidean", "manhattan")}
_KERNEL_OPTIONS: Fields = {"h": _GRID, "kernel": Choice("gaussian", "laplacian")}
KNN = Converted(
    KNNFit,
    Kind("knn", _KNNRecipe, {**_FIT, **_KNN_OPTIONS}, agrees=_agrees),
    partial(_take_apart, _KNNRecipe),
    partial(_rebuild, KNNFit, fit_alpha_knn),
)
KERNEL = Converted(
    KernelFit,
    Kind("kernel", _KernelRecipe, {**_FIT, **_KERNEL_OPTIONS}, agrees=_agrees),
    partial(_take_apart, _KernelRecipe),
    partial(_rebuild, KernelFit, fit_alpha_kernel),
)

_TUNING: Fields = {
    "alpha": NUMBER,
    "standardize": FLAG,
    "alpha_grid": VECTOR,
    "scores": MATRIX_OR_FRAME,
    "score": NUMBER,
    "constant_score": NUMBER,
    "loss": TEXT,
    "folds": INTEGERS,
    "on_edge": Many(TEXT),
    "n_folds": ("_n_folds", INTEGER),
}
KNN_TUNING = Kind(
    "knn_tuning", KNNTuning, {"fit": KNN, **_TUNING, "k": INTEGER, "k_grid": INTEGERS}
)
KERNEL_TUNING = Kind(
    "kernel_tuning", KernelTuning, {"fit": KERNEL, **_TUNING, "h": NUMBER, "h_grid": VECTOR}
)
