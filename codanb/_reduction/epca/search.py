"""Find a good start for EPCA, among the local minima of its loss.

As `power` falls to 0, the loss of `x**power` becomes PCA's, whose optimum is known. Raising the
power in stages follows a path from there. A few rare rows decide which minimum the path ends in,
so further paths give the rows other weights on the way. Basin hopping then tries the neighbours of
the best minima.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..._kernels.epca import LANES
from ..._runtime.typing import Floats
from ..pca import centred_logs, helmert_coordinates, principal_axes
from .descent import descend, normalise
from .loss import Point, ProfiledLoss
from .rows import Rows

_SPREAD_PER_STAGE = 4.0
_STAGE_TOL, _END_TOL = 3e-2, 1e-3
_PROMISING = 1.2  # a path is finished only if it comes within this factor of the lowest loss
_STAGE_SWEEPS = 40

_FRESH_PATHS, _MOST_PATHS = 36, 200
# So many hops in a row that gain nothing end the search. With one or two components the parts have
# no room to pass each other, so nearly every order of them is a minimum.
_FRUITLESS_HOPS, _FRUITLESS_HOPS_IN_A_PLANE = 40, 80
_CELLS_FOR_PATHS = 500_000  # further paths are taken while they visit no more cells than this
# If the first few paths end this close together, little is to be gained from more.
_AGREEING_PATHS, _AGREEMENT = 6, 0.01
# Losses nearer than this share are taken for one minimum.
_SAME_MINIMUM = 3e-3
# The best minima are kept: at most so many, and no further than this share above the lowest.
_N_KEPT, _KEPT_WITHIN = 6, 0.1
_N_HOPPED_FROM = 3

# A fresh path raises the rows' weights to this power, which gives rare rows more say.
_FLATTENING = 0.5
# The scale of the logistic noise in the log of a weight.
_FRESH_SCATTER, _HOP_SCATTER = 0.6, 1.4
_HOPS_PER_ROW_HOP = 5
_HOP_POWER = 0.6
_MOST_PARTS_PER_HOP = 2


def count_stages(spread: float) -> int:
    return math.ceil(spread / _SPREAD_PER_STAGE)


def pca_basis(rows: Rows, n_components: int, center: bool, workers: int | None) -> Floats:
    z = helmert_coordinates(rows.logs)
    mean = rows.weights @ z if center else np.zeros(z.shape[1])
    z -= mean
    z *= np.sqrt(rows.weights)[:, None]
    return np.vstack([principal_axes(z, n_components, workers), centred_logs(mean[None])])


def _reweigh(rows: Rows, power: float, scatter: float, rng: np.random.Generator) -> Rows:
    """Random weights. Each is drawn from its row's values, so that it ignores the other rows."""
    uniform = np.clip((rows.logs @ rng.normal(0, 10, rows.logs.shape[1])) % 1, 0.01, 0.99)
    weights = rows.weights**power * (uniform / (1 - uniform)) ** scatter
    return Rows(rows.logs, weights / weights.sum())


@dataclass(slots=True)
class Search:
    rows: Rows
    n_stages: int
    center: bool
    workers: int | None
    advance: Callable[[int], None]
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    _worth_finishing: float = math.inf

    def _stage(self, rows: Rows, power: float, basis: Floats, scores: Floats | None) -> Point:
        loss = ProfiledLoss(power * rows.logs, rows.weights, len(basis) - 1, self.workers)
        point = loss.evaluate(basis, scores, 0.0)
        point = descend(loss, point, self.center, (_STAGE_SWEEPS, _STAGE_TOL), self.advance)[0]
        if power == 1 and point.loss < self._worth_finishing:
            point = descend(loss, point, self.center, (_STAGE_SWEEPS, _END_TOL), self.advance)[0]
        normalise(point.basis, point.scores, self.center)
        return point

    def _follow(self, basis: Floats, powers: Floats, on_the_way: Rows) -> Point:
        basis, scores, previous = basis.copy(), None, 1.0
        for power in powers:
            basis[-1] *= power / previous
            if scores is not None:
                scores[:, :-1] *= power / previous
            point = self._stage(on_the_way if power < 1 else self.rows, power, basis, scores)
            basis, scores, previous = point.basis, point.scores, power
        return point

    def _fresh_path(self, n_components: int, powers: Floats) -> Point:
        rows = _reweigh(self.rows, _FLATTENING, _FRESH_SCATTER, self._rng)
        return self._follow(pca_basis(rows, n_components, self.center, self.workers), powers, rows)

    def _hop_by_rows(self, basis: Floats, powers: Floats) -> Point:
        """Go half of the way back, and return with other weights."""
        rows = _reweigh(self.rows, 1.0, _HOP_SCATTER, self._rng)
        return self._follow(basis, powers[(self.n_stages - 1) // 2 :], rows)

    def _hop_by_parts(self, basis: Floats) -> Point:
        """Draw new loadings for a few parts."""
        basis, n_parts = basis.copy(), basis.shape[1]
        for part in self._rng.integers(n_parts, size=self._rng.integers(_MOST_PARTS_PER_HOP) + 1):
            basis[:-1, part] = self._rng.normal(size=len(basis) - 1) / math.sqrt(n_parts)
        basis -= basis.mean(axis=1, keepdims=True)
        return self._follow(basis, np.array([_HOP_POWER, 1.0]), self.rows)

    def _best_minima(self, start: Floats) -> list[Point]:
        powers = np.arange(1, self.n_stages + 1) / self.n_stages
        kept = [self._follow(start, powers, self.rows)]
        highest = kept[0].loss
        n_rows, n_parts = self.rows.logs.shape
        n_paths = min(_MOST_PATHS, _CELLS_FOR_PATHS // (max(n_rows, LANES) * n_parts))
        n_fresh = min(_FRESH_PATHS, (n_paths + 2) // 2)
        last_gain, n_components = n_fresh, len(start) - 1
        patience = _FRUITLESS_HOPS if n_components > 2 else _FRUITLESS_HOPS_IN_A_PLANE
        for path in range(1, n_paths):
            agreed = path == _AGREEING_PATHS and highest <= kept[0].loss * (1 + _AGREEMENT)
            if agreed or path >= last_gain + patience:
                break
            self._worth_finishing = _PROMISING * kept[0].loss
            if path < n_fresh:
                end = self._fresh_path(n_components, powers)
            else:
                basis = kept[path % min(len(kept), _N_HOPPED_FROM)].basis
                by_rows = path % _HOPS_PER_ROW_HOP == 0
                end = self._hop_by_rows(basis, powers) if by_rows else self._hop_by_parts(basis)
            highest = max(highest, end.loss)
            if all(abs(end.loss - point.loss) > _SAME_MINIMUM * point.loss for point in kept):
                kept = sorted([*kept, end], key=lambda point: point.loss)[:_N_KEPT]
            if end is kept[0]:
                last_gain = max(last_gain, path)
        return kept

    def best_basis(self, start: Floats, finer: Rows) -> Floats:
        """The minimum that is lowest on the `finer` rows. `start` is the basis of PCA."""
        kept = self._best_minima(start)
        if finer is self.rows:
            return kept[0].basis
        self._worth_finishing = math.inf
        close = [kept[0], *(p for p in kept[1:] if p.loss <= (1 + _KEPT_WITHIN) * kept[0].loss)]
        ends = (self._stage(finer, 1.0, point.basis, None) for point in close)
        return min(ends, key=lambda point: point.loss).basis
