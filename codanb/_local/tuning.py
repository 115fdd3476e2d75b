"""Choose α and the size of the neighbourhood by cross-validation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._geometry.frechet import read_powers
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import (
    Table,
    check_fits_in_memory,
    check_parts,
    read_choice,
    read_flag,
    read_folds,
    read_grid,
)
from .._tables.labels import label, named_index
from .alpha_kernel import Bandwidths, fit_alpha_kernel
from .alpha_knn import SHORT_LIST, NearestRows, fit_alpha_knn
from .cross_validation import LOSSES, CrossValidation
from .metric import column_deviations, largest_predictor
from .model import Method, read_training

_BANDWIDTHS_PER_DECADE = 5
_AS_GOOD = 1 + 1e-9  # scores that differ by rounding, as on the plateau of a group of tied rows
_NARROWEST, _WIDEST = 0.01, 2.0  # default bandwidths, over the spread of x
_MOST_BANDWIDTHS = 40


@dataclass(frozen=True, repr=False, eq=False)
class TuningResult:
    """What `tune_alpha_knn` and `tune_alpha_kernel` found.

    Attributes
    ----------
    fit : KNNFit or KernelFit
        The model on all rows, with the best parameters.
    alpha : float
        The best value. Of equal scores, the first in the grids' order wins.
    standardize : bool
        Whether the predictors are standardised, in `fit` and for `scores`.
    alpha_grid : (A,) array
    scores : (A, K) array, or frame if `y` was one
        The mean divergence over all held-out rows, for each alpha and each k or h.
    score : float
        The least of `scores`.
    constant_score : float
        The score of predicting the training rows' mean, whatever the predictors are.
    loss : str
    folds : (n,) array
        Each row's fold, numbered from 0.
    on_edge : tuple of str
        The parameters whose best value is the least or greatest one tried. That leaves out
        ``alpha=1``, and a k of 1 or of all training rows.
    """

    parameter: ClassVar[str]

    fit: Any
    alpha: float
    standardize: bool
    alpha_grid: Floats
    scores: Labelled
    score: float
    constant_score: float
    loss: str
    folds: Ints
    on_edge: tuple[str, ...]
    _n_folds: int

    def predict(
        self, x_new: Data, *, workers: int | None = None, progress: bool = True
    ) -> Labelled:
        """Predict (m, D) compositions from all training rows, with the best parameters."""
        return self.fit.predict(x_new, workers=workers, progress=progress)

    def __repr__(self) -> str:
        best = getattr(self, self.parameter)
        lines = [
            f"{type(self).__name__}: alpha={self.alpha:g}, {self.parameter}="
            f"{best if isinstance(best, int) else format(best, 'g')}, "
            f"standardize={self.standardize}",
            f"  mean {self.loss.upper()} divergence {self.score:.4g}, "
            f"against {self.constant_score:.4g} for a constant",
            f"  over {len(self.folds):,} rows in {self._n_folds:,} folds, "
            f"the best of {np.size(self.scores):,} cells",
        ]
        if self.on_edge:
            lines.append(
                f"  The best cell is on the grid's edge in {' and '.join(self.on_edge)}: "
                "a wider grid may score better."
            )
        return "\n".join(lines)


@dataclass(frozen=True, repr=False, eq=False)
class KNNTuning(TuningResult):
    """A `TuningResult` with the best `k` and its grid, `k_grid`."""

    parameter = "k"

    k: int
    k_grid: Ints


@dataclass(frozen=True, repr=False, eq=False)
class KernelTuning(TuningResult):
    """A `TuningResult` with the best `h` and its grid, `h_grid`."""

    parameter = "h"

    h: float
    h_grid: Floats


class _Trial(NamedTuple):
    standardize: bool
    grid: np.ndarray
    scores: Floats


def _default_bandwidths(x: Table, standardize: bool, workers: int | None) -> Floats:
    deviations = column_deviations(x, workers)
    # A long tail inflates the deviation far beyond the distances among most rows.
    deciles = [np.quantile(c.astype(np.float64), np.arange(11) / 10) for c in x.column_arrays()]
    gaps = np.diff(deciles)
    bulk = np.minimum(deviations, 5 * gaps.min(axis=1, where=gaps > 0, initial=np.inf))
    units = np.where(deviations > 0, deviations, 1.0) if standardize else 1.0
    low = _NARROWEST * (math.hypot(*bulk / units) or 1)
    high = _WIDEST * (math.hypot(*deviations / units) or 1)
    count = math.ceil(_BANDWIDTHS_PER_DECADE * (math.log10(high) - math.log10(low)))
    return np.geomspace(low, high, min(count, _MOST_BANDWIDTHS))


def _read(
    data: tuple[Data, Data],
    alpha: Data,
    folds: Data,
    loss: str,
    rng: Any,
    close_powers: bool,
    workers: int | None,
    progress: bool,
) -> tuple[CrossValidation, Floats]:
    x, y = read_training(*data)
    labels, loss = read_folds(folds, (x, y), rng), read_choice(loss, "loss", LOSSES)
    if alpha is None:
        lowest = 1 if check_parts(y, zeros=True, workers=workers).has_zeros else -10
        alpha = np.arange(lowest, 11) / 10
    alphas, _ = read_grid(alpha, "alpha")
    largest, powers = largest_predictor(x, workers), read_powers(y, alphas, close_powers, workers)
    return CrossValidation(x, y, labels, largest, powers, loss, workers, progress), alphas


def _scalings(standardize: bool | None, x: Table) -> tuple[bool, ...]:
    if standardize is None:
        return (False, True) if x.n_columns > 1 else (False,)
    return (read_flag(standardize, "standardize"),)


def _training_size(validation: CrossValidation) -> int:
    return len(validation.folds) - int(np.bincount(validation.folds).max())


def _try(validation: CrossValidation, method: Method, standardize: bool) -> _Trial:
    method.check_rows(_training_size(validation), "the smallest training set has")
    shape = (len(validation.powers.alphas), len(method.grid), validation.y.n_columns)
    check_fits_in_memory(shape, "One row's grid", "Pass a smaller grid.")
    return _Trial(standardize, method.grid, validation.scores(method, standardize))


def _try_default_ks(validation: CrossValidation, metric: str, standardize: bool) -> _Trial:
    most = _training_size(validation)
    ks, scores = np.empty(0, np.int64), np.empty((len(validation.powers.alphas), 0))
    due = np.arange(1, min(SHORT_LIST, most) + 1)
    while len(due):
        trial = _try(validation, NearestRows.read(due, metric), standardize)
        ks, scores = np.append(ks, trial.grid), np.hstack([scores, trial.scores])
        best = ks[scores.min(axis=0) <= _AS_GOOD * scores.min()][-1]
        improving = 2 * best > ks[-1] and ks[-1] < most
        due = np.array([min(2 * ks[-1], most)] if improving else [])
    return _Trial(standardize, ks, scores)


def _conclude(
    result: type[TuningResult],
    fit: Callable[..., Any],
    validation: CrossValidation,
    alphas: Floats,
    trials: list[_Trial],
    limits: tuple[int, ...] = (),
) -> Any:
    """`limits` are the values of k or h beyond which there are no others."""
    standardize, grid, scores = min(trials, key=lambda trial: trial.scores.min())
    row, cell = divmod(int(scores.argmin()), scores.shape[1])
    alpha, size, score = float(alphas[row]), grid[cell].item(), float(scores[row, cell])
    if math.isinf(score):
        raise ValueError(
            "The KL divergence is infinite in every cell of the grid, because a positive part of y "
            f'is always predicted as 0 for some held-out row. Use loss="js", or a larger '
            f"{result.parameter}."
        )
    tried = {"alpha": (alpha, alphas, (1,)), result.parameter: (size, grid, limits)}
    on_edge = tuple(
        name
        for name, (best, values, ends) in tried.items()
        if values.min() < values.max() and best in (values.min(), values.max()) and best not in ends
    )
    x, y, folds = validation.x, validation.y, validation.folds
    if y.index is not None:
        scores = label(scores, named_index(alphas, "alpha"), named_index(grid, result.parameter))
    grids: dict[str, Any] = {"alpha_grid": alphas.copy(), f"{result.parameter}_grid": grid.copy()}
    best = {"alpha": alpha, "standardize": standardize, result.parameter: size}
    return result(
        fit=fit(x, y, **best, workers=validation.workers),
        scores=scores,
        score=score,
        constant_score=validation.constant_score(),
        loss=validation.loss,
        folds=folds,
        on_edge=on_edge,
        _n_folds=int(folds.max()) + 1,
        **best,
        **grids,
    )


def tune_alpha_knn(
    x: Data,
    y: Data,
    *,
    alpha: Data = None,
    k: Data = None,
    folds: Data = 10,
    loss: str = "kl",
    rng: Any = 0,
    metric: str = "euclidean",
    close_powers: bool = False,
    standardize: bool | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> KNNTuning:
    """Cross-validate `alpha_knn` over a grid of alpha and k.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame
    y : (n, D) array or frame
    alpha : sequence, optional
        By default -1 to 1 in steps of 0.1, or 0.1 to 1 if `y` has zeros.
    k : sequence, optional
        By default 1 to 100, then doubling for as long as the score improves, up to the
        size of the smallest training set.
    folds : int or (n,) labels
        A number of random folds of equal size, or each row's label, which keeps groups together.
    loss : {"kl", "js"}
        A cell whose KL divergence is infinite loses.
    rng : int or numpy.random.Generator
        Draws the folds.
    metric, close_powers
        As in `alpha_knn`.
    standardize : bool, optional
        By default several predictors are tried both as they are and in standard deviations, which
        come from the training folds, and the better is kept.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> y = np.column_stack([1 + x, 20 - x])
    >>> best = cb.tune_alpha_knn(x, y, alpha=[0.5, 1], k=[2, 8, 16])
    >>> best.k, best.scores.shape, best.predict([4.5]).shape
    (2, (2, 3), (1, 2))
    """
    validation, alphas = _read((x, y), alpha, folds, loss, rng, close_powers, workers, progress)
    trials = [
        _try_default_ks(validation, metric, scaled)
        if k is None
        else _try(validation, NearestRows.read(k, metric), scaled)
        for scaled in _scalings(standardize, validation.x)
    ]
    fit = partial(fit_alpha_knn, metric=metric, close_powers=close_powers)
    return _conclude(KNNTuning, fit, validation, alphas, trials, (1, _training_size(validation)))


def tune_alpha_kernel(
    x: Data,
    y: Data,
    *,
    alpha: Data = None,
    h: Data = None,
    folds: Data = 10,
    loss: str = "kl",
    rng: Any = 0,
    kernel: str = "gaussian",
    close_powers: bool = False,
    standardize: bool | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> KernelTuning:
    """Cross-validate `alpha_kernel` over a grid of alpha and h.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame
    y : (n, D) array or frame
    h : sequence, optional
        By default five geometric steps a decade, from 0.01 to 2 times the root of the predictors'
        total variance. The grid reaches lower if a tenth of the rows lie much closer together.
    alpha, folds, loss, rng
        As in `tune_alpha_knn`.
    kernel, close_powers
        As in `alpha_kernel`.
    standardize : bool, optional
        As in `tune_alpha_knn`. If `h` is given, it is by default in the units of `x`.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> y = np.column_stack([1 + x, 20 - x])
    >>> cb.tune_alpha_kernel(x, y, h=[0.5, 5, 50]).h
    0.5
    """
    validation, alphas = _read((x, y), alpha, folds, loss, rng, close_powers, workers, progress)
    if standardize is None and h is not None:
        standardize = False
    trials = []
    for scaled in _scalings(standardize, validation.x):
        grid = _default_bandwidths(validation.x, scaled, workers) if h is None else h
        trials.append(_try(validation, Bandwidths.read(grid, kernel), scaled))
    fit = partial(fit_alpha_kernel, kernel=kernel, close_powers=close_powers)
    return _conclude(KernelTuning, fit, validation, alphas, trials)
