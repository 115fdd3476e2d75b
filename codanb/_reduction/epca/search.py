"""Find a good start for EPCA, among the local minima of its loss.

As `heat` falls to 0, the loss of `heat * clr(x)` becomes PCA's, whose optimum is known. Raising the
heat in stages follows a path from there. Which valley the path ends in is decided by a few rare
rows, so other paths give the rows other weights on the way.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._kernels.epca import LANES
from ..._runtime.typing import Floats
from ..pca import centred_logs, helmert_coordinates, principal_axes
from .descent import descend, normalise
from .loss import Point, ProfiledLoss
from .rows import Rows

_SPREAD_PER_STAGE = 4.0
_STAGE_TOL, _LAST_STAGE_TOL = 1e-2, 1e-3
_STAGE_SWEEPS = 40

_MOST_PATHS = 16
_CELLS_FOR_PATHS = 500_000  # further paths are taken while they visit no more cells than this
# If the first few paths end this close together, little is to be gained from more.
_AGREEING_PATHS, _AGREEMENT = 4, 0.02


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
    center: bool
    workers: int | None
    advance: Callable[[int], None]

    def _follow(self, basis: Floats, heats: Floats, on_the_way: Rows) -> Point:
        basis, scores, previous = basis.copy(), None, 1.0
        for heat in heats:
            basis[-1] *= heat / previous
            if scores is not None:
                scores[:, :-1] *= heat / previous
            rows, tol = (on_the_way, _STAGE_TOL) if heat < 1 else (self.rows, _LAST_STAGE_TOL)
            loss = ProfiledLoss(heat * rows.logs, rows.weights, len(basis) - 1, self.workers)
            point = loss.evaluate(basis, scores, 0.0)
            point, _, _ = descend(loss, point, self.center, (_STAGE_SWEEPS, tol), self.advance)
            basis, scores, previous = point.basis, point.scores, heat
            normalise(basis, scores, self.center)
            del loss
        return point

    def best_basis(self, start: Floats, spread: float) -> Floats:
        """The best end of several paths. `start` is the basis of PCA."""
        n_stages = math.ceil(spread / _SPREAD_PER_STAGE)
        if n_stages <= 1:
            return start
        heats = np.arange(1, n_stages + 1) / n_stages
        best = self._follow(start, heats, self.rows)
        worst_loss = best.loss

        rng = np.random.default_rng(0)
        n_rows, n_parts = self.rows.logs.shape
        n_paths = min(_MOST_PATHS, _CELLS_FOR_PATHS // (max(n_rows, LANES) * n_parts))
        for path in range(1, n_paths):
            if path == _AGREEING_PATHS and worst_loss <= best.loss * (1 + _AGREEMENT):
                break
            if path < _MOST_PATHS // 2:  # afresh, with more say for rare rows
                rows = _reweigh(self.rows, 0.5, 0.6, rng)
                basis = pca_basis(rows, len(start) - 1, self.center, self.workers)
                end = self._follow(basis, heats, rows)
            else:  # part of the way back from the best so far
                rows = _reweigh(self.rows, 1.0, 1.4, rng)
                end = self._follow(best.basis, heats[(n_stages - 1) // 2 :], rows)
            worst_loss = max(worst_loss, end.loss)
            if end.loss < best.loss * (1 - _LAST_STAGE_TOL):
                best = end
        return best.basis
