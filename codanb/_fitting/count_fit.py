"""Maximum likelihood for Poisson and negative binomial counts, with a log link."""

import contextlib
from functools import cached_property, partial

import numpy as np

from .._kernels import counts as kernels
from .._runtime.parallel import sum_ranges
from .._runtime.typing import Floats
from .._tables import Table, conform
from .design import Design, task_length
from .newton import Expansion, Minimum, minimise
from .separation import reject_separation

# Overdispersion of fewer standard errors than this cannot be told from rounding.
_LEAST_Z_SCORE = 1e-6
_GRID_RATIO = 4.0
_LARGEST_START = 100.0
_NEGLIGIBLE_EXCESS = 0.1  # of the variance of the largest count, over a Poisson's


class _SlidDown(Exception):
    """Ends a search that is heading for a peak already found."""


class Counts:
    """The negative log-likelihood of some counts, given their linear predictor."""

    def __init__(self, y: Floats, workers: int | None) -> None:
        self.y, self.workers = conform(y), workers

    @cached_property
    def histogram(self) -> tuple[Floats, Floats]:
        values, repeats = np.unique(self.y, return_counts=True)
        return values, repeats.astype(np.float64)

    def losses(self, eta: Floats, dispersions: Floats) -> Floats:
        def task(start: int, stop: int) -> tuple[Floats]:
            return kernels.row_losses(eta[start:stop], self.y[start:stop], dispersions)

        (by_row,) = sum_ranges(task, len(eta), task_length(2 * len(dispersions)), self.workers)
        return by_row + [kernels.count_terms(*self.histogram, d)[0] for d in dispersions]


class CountModel:
    """Fits on `matrix`, the whole of `design`. Use it inside `serial_blas`."""

    def __init__(self, design: Design, matrix: Floats, y: Table, offset: Floats) -> None:
        self.design, self.y = design, y
        self.matrix, self.offset = conform(matrix), conform(offset)
        self.counts = Counts(y.values[:, 0], design.workers)
        self.loss_scale = y.n_rows + self.counts.y.sum() * (1 + np.abs(offset).max())

    def _sums(self, y: Floats, coef: Floats, dispersion: float) -> Expansion:
        data, row = (self.matrix, self.offset, y), np.array(coef, ndmin=2)

        def task(start: int, stop: int) -> tuple[float, Floats, Floats]:
            return kernels.newton_sums(data, row, dispersion, start, stop)

        with np.errstate(invalid="ignore", over="ignore"):  # a step that overflows is halved
            return Expansion(*sum_ranges(task, len(y), task_length(len(coef)), self.design.workers))

    def expand_coef(self, coef: Floats, dispersion: float = 0.0) -> Expansion:
        """In the coefficients alone, at a fixed dispersion."""
        loss, gradient, hessian = self._sums(self.counts.y, coef, dispersion)
        return Expansion(loss, gradient[:-1], hessian[:-1, :-1])

    def expand_negbin(self, point: Floats) -> Expansion:
        """`point` is the coefficients and the log of the dispersion."""
        dispersion = float(np.exp(np.clip(point[-1], -300, 300)))
        loss, gradient, hessian = self._sums(self.counts.y, point[:-1], dispersion)
        value, slope, curvature = kernels.count_terms(*self.counts.histogram, dispersion)
        gradient[-1] += slope
        hessian[-1, -1] += curvature
        return Expansion(loss + value, gradient, hessian)

    def linear_predictor(self, coef: Floats) -> Floats:
        return coef @ self.matrix + self.offset

    def information(self, coef: Floats, dispersion: float) -> Floats:
        """The expected information, which is the Hessian where every count equals its mean."""
        mean = conform(np.exp(self.linear_predictor(coef)))
        return self._sums(mean, coef, dispersion).hessian[:-1, :-1]

    def _constant_rate(self) -> Floats:
        coef, top = np.zeros(self.design.n_terms), self.offset.max()
        coef[0] = np.log(self.counts.y.sum() / np.exp(self.offset - top).sum()) - top
        return coef

    def fit_poisson(self) -> Minimum:
        def watch(step: Floats) -> None:
            reject_separation(self.design, self.y, step[None])

        start, has_zeros = self._constant_rate(), not self.counts.y.all()
        return minimise(self.expand_coef, start, self.loss_scale, watch if has_zeros else None)

    def fit_negbin(self) -> tuple[Minimum, float]:
        """The coefficients' fit and the dispersion, which is 0 if the Poisson fits best."""
        found, dispersion, loss = self._climb_from_poisson()
        # Coefficients that chase a few large counts make a peak of their own at a low dispersion.
        # A start from a high one either finds a better peak, or slides down towards that one.
        floor = max(2 * dispersion, _NEGLIGIBLE_EXCESS / self.counts.y.max())

        def expand(point: Floats) -> Expansion:
            if point[-1] < np.log(floor):
                raise _SlidDown
            return self.expand_negbin(point)

        if found.converged and floor < 1:
            at_one = partial(self.expand_coef, dispersion=1.0)
            start = minimise(at_one, self._constant_rate(), self.loss_scale, None, 8).point
            with contextlib.suppress(_SlidDown):
                rival = minimise(expand, np.append(start, 0.0), self.loss_scale)
                if rival.converged and rival.expansion.loss < loss - 1e-12 * self.loss_scale:
                    return rival._replace(point=rival.point[:-1]), float(np.exp(rival.point[-1]))
        return found, dispersion

    def _climb_from_poisson(self) -> tuple[Minimum, float, float]:
        """The best peak in sight of the Poisson fit, with its dispersion and its loss."""
        poisson = self.fit_poisson()
        y, eta = self.counts.y, self.linear_predictor(poisson.point)
        mean = np.exp(eta)
        excess, size = np.square(y - mean).sum() - y.sum(), mean @ mean
        # Whether the likelihood rises as the dispersion leaves 0.
        rises = excess > _LEAST_Z_SCORE * np.sqrt(2 * size)

        # One large count that is fitted exactly makes a peak at 0 that hides a higher one, so look
        # along the whole range.
        grid = np.exp(np.arange(-np.log(8 * y.max()), np.log(_LARGEST_START), np.log(_GRID_RATIO)))
        grid = np.sort(np.append(grid, [0.0, excess / size] if rises else [0.0]))
        losses = self.counts.losses(eta, grid)
        falls = np.flatnonzero(np.diff(losses) < 0) + 1
        if not (rises or len(falls)):
            return poisson, 0.0, losses[0]
        dispersion = grid[falls[losses[falls].argmin()]] if len(falls) else excess / size

        start = np.append(poisson.point, np.log(dispersion))
        found = minimise(self.expand_negbin, start, self.loss_scale)
        if rises and not found.converged:  # a few huge counts can make the Poisson fit a wild start
            start = np.append(self._constant_rate(), 0.0)
            found = minimise(self.expand_negbin, start, self.loss_scale)
        point, expansion, converged, n_iter = found
        if not rises and expansion.loss >= losses[0] - 1e-12 * self.loss_scale:
            return poisson, 0.0, losses[0]
        minimum = Minimum(point[:-1], expansion, converged, poisson.n_iter + n_iter)
        return minimum, float(np.exp(point[-1])), expansion.loss
