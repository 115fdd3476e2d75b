"""Maximum likelihood for negative binomial counts, whose loss can have several local minima."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._fitting.design import Whitened
from .._fitting.likelihood import Solution
from .._fitting.newton import Expansion, Minimum, minimise, minimise_rows
from .._fitting.source import Chunk, RowSource
from .._kernels.counts import count_terms
from .._kernels.families import LOSS, MIXED, SHAPE_CURVATURE, SHAPE_SLOPE, SLOPE
from .._runtime.typing import Floats
from .families import Counts, distinct_counts
from .likelihood import MeanLikelihood, linear_predictor, newton_sums

# Overdispersion of fewer standard errors than this cannot be told from rounding.
_LEAST_Z_SCORE = 1e-6
_GRID_RATIO = 4.0
_LARGEST_START = 100.0
_NEGLIGIBLE_EXCESS = 0.1  # of the variance of the largest count, over a Poisson's
_WARM_UP_ITERATIONS = 8
_LARGEST_LOG_DISPERSION = 300.0
_LOSS_ROUNDING = 1e-12


class _KnownMinimum(Exception):
    """Ends a search that is heading for a minimum already found."""


class Histogram(NamedTuple):
    counts: Floats
    weights: Floats

    def terms(self, dispersion: float) -> Floats:
        """The part of the loss that needs no means, and its derivatives in the log dispersion."""
        return count_terms(self.counts, dispersion) @ self.weights


def _tally(counts: Floats, weights: Floats) -> Histogram:
    values, positions = distinct_counts(counts)
    return Histogram(values, np.asarray(np.bincount(positions, weights), np.float64))


def _chunk_histogram(chunk: Chunk) -> Histogram:
    return _tally(chunk.y.values[0], chunk.weights)


def histogram_of(rows: RowSource) -> Histogram:
    return _tally(*map(np.concatenate, zip(*rows.collect(_chunk_histogram), strict=True)))


def _moments(chunk: Chunk, coef: Floats) -> tuple[Floats, Floats]:
    y, mean = chunk.y.values[0], np.exp(linear_predictor(chunk, coef))
    return chunk.weights @ (np.square(y - mean) - y), chunk.weights @ np.square(mean)


def _profile(chunk: Chunk, coef: Floats, families: list[Counts]) -> tuple[Floats]:
    y, eta = chunk.y.values[0], linear_predictor(chunk, coef)
    return (np.array([chunk.weights @ family.rows(eta, y)[LOSS] for family in families]),)


class _Candidate(NamedTuple):
    minimum: Minimum  # of the coefficients
    dispersion: float
    loss: float


def _candidate(minimum: Minimum) -> _Candidate:
    of_mean = minimum._replace(point=minimum.point[:-1])
    return _Candidate(of_mean, float(np.exp(minimum.point[-1])), minimum.expansion.loss)


@dataclass(frozen=True)
class NegativeBinomial:
    """A point is the coefficients and then the log of the dispersion."""

    poisson: MeanLikelihood

    def at(self, dispersion: float) -> MeanLikelihood:
        return replace(self.poisson, family=self._family(dispersion))

    def _family(self, dispersion: float) -> Counts:
        return Counts(self.poisson.family.name, dispersion, estimates_overdispersion=True)

    def expand(self, rows: RowSource, histogram: Histogram, point: Floats) -> Expansion:
        limit = _LARGEST_LOG_DISPERSION
        dispersion = float(np.exp(min(max(point[-1], -limit), limit)))
        totals, of_mean = rows.reduce(
            newton_sums, self._family(dispersion), point[:-1, None].copy(), True
        )
        sums, (loss, slope, curvature) = totals[0], histogram.terms(dispersion)
        hessian = np.zeros((len(point), len(point)))
        hessian[:-1, :-1], hessian[-1, :-1] = of_mean, totals[:, MIXED - LOSS]
        hessian[-1, -1] = sums[SHAPE_CURVATURE - LOSS] + curvature
        gradient = np.append(totals[:, SLOPE - LOSS], sums[SHAPE_SLOPE - LOSS] + slope)
        return Expansion(sums[0] + loss, gradient, hessian)

    def solve(self, data: Whitened) -> tuple[MeanLikelihood, Solution]:
        """The likelihood at the best dispersion, which is 0 if the Poisson fits best."""
        rows, histogram = data.rows, histogram_of(data.rows)
        best = self._from_poisson(data, histogram)
        # Coefficients that chase a few large counts make a minimum of their own at a low
        # dispersion. A start from a high one either finds a better minimum, or heads for that one.
        floor = max(2 * best.dispersion, _NEGLIGIBLE_EXCESS / self.poisson.response.most)
        if best.minimum.converged and floor < 1:
            with contextlib.suppress(_KnownMinimum):
                rival = self._from_above(rows, histogram, floor)
                margin = _LOSS_ROUNDING * self.poisson.loss_scale(rows)
                best = (
                    rival if rival.minimum.converged and rival.loss < best.loss - margin else best
                )
        likelihood = self.at(best.dispersion)
        return likelihood, likelihood.finish(rows, best.minimum)

    def _from_above(self, rows: RowSource, histogram: Histogram, floor: float) -> _Candidate:
        def expand(point: Floats) -> Expansion:
            if point[-1] < np.log(floor):
                raise _KnownMinimum
            return self.expand(rows, histogram, point)

        scale, constant = self.poisson.loss_scale(rows), self.poisson.start(rows.design.n_columns)
        at_one = partial(self.at(1.0).expand, rows)
        start = minimise(at_one, constant, scale, None, _WARM_UP_ITERATIONS).point
        return _candidate(minimise(expand, np.append(start, 0.0), scale))

    def _from_poisson(self, data: Whitened, histogram: Histogram) -> _Candidate:
        """The best minimum in sight of the Poisson fit."""
        rows, poisson = data.rows, self.poisson.minimise(data)
        coef, scale = poisson.point.reshape(-1, 1), self.poisson.loss_scale(rows)
        excess, size = rows.reduce(_moments, coef)
        improves = excess > _LEAST_Z_SCORE * np.sqrt(2 * size)  # as the dispersion leaves 0

        # One large count that is fitted exactly makes a minimum at 0 that hides a lower one, so
        # look along the whole range.
        least = -np.log(8 * self.poisson.response.most)
        grid = np.exp(np.arange(least, np.log(_LARGEST_START), np.log(_GRID_RATIO)))
        grid = np.sort(np.append(grid, [0.0, excess / size] if improves else [0.0]))
        (losses,) = rows.reduce(_profile, coef, [self._family(d) for d in grid])
        losses += [histogram.terms(d)[0] for d in grid]
        at_zero, falls = (
            _Candidate(poisson, 0.0, losses[0]),
            np.flatnonzero(np.diff(losses) < 0) + 1,
        )
        if not (improves or len(falls)):
            return at_zero
        dispersion = grid[falls[losses[falls].argmin()]] if len(falls) else excess / size

        def expander(some: RowSource) -> partial[Expansion]:
            return partial(self.expand, some, histogram if some is rows else histogram_of(some))

        found = minimise_rows(expander, rows, np.append(poisson.point, np.log(dispersion)), scale)
        if improves and not found.converged:  # a few huge counts make the Poisson fit a wild start
            found = minimise(expander(rows), np.append(self.poisson.start(len(coef)), 0.0), scale)
        if not improves and found.expansion.loss >= at_zero.loss - _LOSS_ROUNDING * scale:
            return at_zero
        return _candidate(found._replace(n_iter=poisson.n_iter + found.n_iter))
