"""Choose α and the size of the neighbourhood by cross-validation."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._geometry.frechet import read_powers
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import Table, check_fits_in_memory, check_parts, read_grid
from .._tables.labels import label, named_index
from .alpha_kernel import Bandwidths
from .alpha_knn import NearestRows
from .cross_validation import cross_validate, read_folds, smallest_training_size
from .problem import Method, column_deviations, largest_predictor, predict_grid, read_training

_LARGEST_DEFAULT_K = 100
_NARROWEST, _WIDEST = 0.01, 2.0  # default bandwidths, over the spread of x
_BANDWIDTHS_PER_DECADE, _MOST_BANDWIDTHS = 5, 40


@dataclass(frozen=True, repr=False, eq=False)
class TuningResult:
    """What `tune_alpha_knn` and `tune_alpha_kernel` found.

    Attributes
    ----------
    alpha : float
        The best value. Of equal scores, the first in the grids' order wins.
    alpha_grid : (A,) array
    scores : (A, K) array, or frame if `y` was one
        The mean divergence over all held-out rows, for each alpha and each k or h.
    score : float
        The least of `scores`.
    loss : str
    folds : (n,) array
        Each row's fold, numbered from 0.
    on_edge : tuple of str
        The parameters whose best value is the least or greatest one tried.
    """

    parameter: ClassVar[str]

    alpha: float
    alpha_grid: Floats
    scores: Labelled
    score: float
    loss: str
    folds: Ints
    _method: Any  # with the whole grid
    _cell: int
    _training: tuple[Table, Table]
    _close_powers: bool
    _standardize: bool

    @property
    def on_edge(self) -> tuple[str, ...]:
        grid = self._method.grid
        tried = {"alpha": (self.alpha, self.alpha_grid), self.parameter: (grid[self._cell], grid)}
        return tuple(
            name
            for name, (best, values) in tried.items()
            if values.min() < values.max() and best in (values.min(), values.max())
        )

    def predict(
        self, x_new: Data, *, workers: int | None = None, progress: bool = True
    ) -> Labelled:
        """Predict (m, D) compositions from all training rows, with the best parameters."""
        return predict_grid(
            "predict",
            replace(self._method, grid=self._method.grid[[self._cell]]),
            False,
            (*self._training, x_new),
            self.alpha,
            close_powers=self._close_powers,
            standardize=self._standardize,
            workers=workers,
            progress=progress,
        )

    def __repr__(self) -> str:
        lines = [
            f"{type(self).__name__}: alpha={self.alpha:g}, "
            f"{self.parameter}={self._method.grid[self._cell]:g}",
            f"  mean {self.loss.upper()} divergence {self.score:.4g}, "
            f"over {len(self.folds):,} rows in {self.folds.max() + 1} folds, "
            f"the best of {np.size(self.scores):,} cells",
        ]
        if self.on_edge:
            lines.append(
                f"  The best cell is on the grid's edge in {' and '.join(self.on_edge)}: "
                "a wider grid may score better."
            )
        return "\n".join(lines)


class KNNTuning(TuningResult):
    """A `TuningResult` with the best `k` and its grid, `k_grid`."""

    parameter = "k"

    @property
    def k(self) -> int:
        return int(self.k_grid[self._cell])

    @property
    def k_grid(self) -> Ints:
        return self._method.grid


class KernelTuning(TuningResult):
    """A `TuningResult` with the best `h` and its grid, `h_grid`."""

    parameter = "h"

    @property
    def h(self) -> float:
        return float(self.h_grid[self._cell])

    @property
    def h_grid(self) -> Floats:
        return self._method.grid


def _default_bandwidths(x: Table, standardize: bool, workers: int | None) -> Floats:
    largest_predictor(x, workers)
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


def _tune(
    result: type[TuningResult],
    method: Method,
    data: tuple[Table, Table, Ints],
    alpha: Data,
    loss: str,
    close_powers: bool,
    standardize: bool,
    workers: int | None,
    progress: bool,
) -> Any:
    x, y, folds = data
    if alpha is None:
        lowest = 1 if check_parts(y, zeros=True, workers=workers).has_zeros else -10
        alpha = np.arange(lowest, 11) / 10
    alphas, _ = read_grid(alpha, "alpha")
    check_fits_in_memory(
        (len(alphas), len(method.grid), y.n_columns), "One row's grid", "Pass a smaller grid."
    )
    scores = cross_validate(
        "tuning",
        method,
        data,
        read_powers(y, alphas, close_powers, workers),
        loss=loss,
        standardize=standardize,
        workers=workers,
        progress=progress,
    )
    row, cell = divmod(int(scores.argmin()), scores.shape[1])
    score = float(scores[row, cell])
    if math.isinf(score):
        raise ValueError(
            "The KL divergence is infinite in every cell of the grid, because a positive part of y "
            f'is always predicted as 0 for some held-out row. Use loss="js", or a larger '
            f"{result.parameter}."
        )
    if y.index is not None:
        scores = label(
            scores, named_index(alphas, "alpha"), named_index(method.grid, result.parameter)
        )
    # Copies, so that later changes to the caller's data do not reach the predictions.
    training = replace(x, source=np.array(x.source[:])), replace(y, source=np.array(y.source[:]))
    return result(
        float(alphas[row]),
        alphas,
        scores,
        score,
        loss,
        folds,
        method,
        cell,
        training,
        close_powers,
        standardize,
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
    standardize: bool = False,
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
        By default 1 to 100, but no more than the smallest training set.
    folds : int or (n,) labels
        A number of random folds of equal size, or each row's label, which keeps groups together.
    loss : {"kl", "js"}
        A cell whose KL divergence is infinite loses.
    rng : int or numpy.random.Generator
        Draws the folds.
    metric, close_powers, standardize
        As in `alpha_knn`. The scale for `standardize` comes from the training folds.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> y = np.column_stack([1 + x, 20 - x])
    >>> best = cb.tune_alpha_knn(x, y, alpha=[0.5, 1], k=[2, 8, 16])
    >>> best.k, best.scores.shape, best.predict([4.5]).shape
    (2, (2, 3), (1, 2))
    """
    tables = read_training(x, y)
    labels = read_folds(folds, *tables, rng)
    if k is None:
        k = range(1, min(_LARGEST_DEFAULT_K, smallest_training_size(labels)) + 1)
    method, _ = NearestRows.read(k, metric)
    data = (*tables, labels)
    return _tune(KNNTuning, method, data, alpha, loss, close_powers, standardize, workers, progress)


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
    standardize: bool = False,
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
    kernel, close_powers, standardize
        As in `alpha_kernel`. The scale for `standardize` comes from the training folds.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> y = np.column_stack([1 + x, 20 - x])
    >>> cb.tune_alpha_kernel(x, y, h=[0.5, 5, 50]).h
    0.5
    """
    tables = read_training(x, y)
    data = (*tables, read_folds(folds, *tables, rng))
    if h is None:
        h = _default_bandwidths(tables[0], standardize, workers)
    method, _ = Bandwidths.read(h, kernel)
    return _tune(
        KernelTuning, method, data, alpha, loss, close_powers, standardize, workers, progress
    )
