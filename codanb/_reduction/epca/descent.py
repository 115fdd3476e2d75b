"""Lower EPCA's loss from a given start, by trust-region Newton steps on the basis."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._kernels.epca import factor_metric, precondition
from ..._runtime.typing import Floats
from .loss import Point, ProfiledLoss

_MAX_PRODUCTS = 100  # in one sweep, which keeps its time linear in the size of the data
_CG_TOLERANCE = 0.1
_BACKTRACK = 0.3
# Gauss-Newton steps stride over ridges that hold exact ones back, so they come first: until a sweep
# gains less than this share of the loss.
_EXACT_BELOW = 1e-3
_SWEEPS_TO_NORMALISE = 8


@dataclass(slots=True)
class _Step:
    basis: Floats
    scores: Floats  # their response, to first order
    gain: float = 0.0  # by the quadratic model
    norm: float = 0.0
    cut_short: bool = False


def _newton_step(loss: ProfiledLoss, at: Point, center: bool, radius: float, exact: bool) -> _Step:
    """Steihaug's conjugate gradients, within a radius in the preconditioner's norm."""
    factors, coupling = factor_metric(at.metric, len(at.basis) - 1 + center)
    step = _Step(np.zeros(at.basis.shape), np.zeros(at.scores[:, :-1].shape))
    residual = -at.gradient
    direction = precondition(factors, coupling, residual)
    error = first_error = float(np.vdot(residual, direction))
    # Inner products of the step and the direction, in that norm.
    step_step, step_direction, direction_direction = 0.0, 0.0, error

    for _ in range(_MAX_PRODUCTS):
        if not error > _CG_TOLERANCE**2 * first_error:
            break
        product, response = loss.curvature(at, direction, exact)
        curvature = float(np.vdot(direction, product))
        along = step_direction / direction_direction
        length = math.sqrt(along**2 + max(radius**2 - step_step, 0.0) / direction_direction) - along
        step.cut_short = not curvature * length > error
        if not step.cut_short:
            length = error / curvature
        step.basis += length * direction
        response *= length
        step.scores += response
        step.gain += length * (error - length * curvature / 2)
        step_step += length * (2 * step_direction + length * direction_direction)
        if step.cut_short:
            break
        residual -= length * product
        solved = precondition(factors, coupling, residual)
        previous, error = error, float(np.vdot(residual, solved))
        keep = error / previous
        step_direction = keep * (step_direction + length * direction_direction)
        direction_direction = error + keep**2 * direction_direction
        direction = solved + keep * direction
    step.norm = math.sqrt(step_step)
    return step


def normalise(basis: Floats, scores: Floats, center: bool) -> None:
    """Undo drift that the loss cannot see: centre the scores and make the loadings orthonormal."""
    if center:
        mean = np.einsum("bpl->p", scores[:, :-1]) / scores[:, -1].size
        basis[-1] += mean @ basis[:-1]
        scores[:, :-1] -= mean[:, None]
    q, r = np.linalg.qr(basis[:-1].T)
    basis[:-1] = q.T
    scores[:, :-1] = r @ scores[:, :-1]


def _backtrack(
    loss: ProfiledLoss, point: Point, step: _Step, center: bool, tidy: bool
) -> tuple[Point, float, float] | None:
    """A point of lower loss along the step, the share of the step taken, and the model's gain."""
    slope = -float(np.vdot(point.gradient, step.basis))
    share, hoped = 1.0, step.gain
    while hoped > loss.noise(point.loss):
        basis, scores = point.basis + share * step.basis, point.scores.copy()
        scores[:, :-1] += share * step.scores
        if tidy:
            normalise(basis, scores, center)
        trial = loss.evaluate(basis, scores, slack=0.01 * min(hoped, 0.01 * point.loss))
        if trial.loss < point.loss:
            return trial, share, hoped
        share *= _BACKTRACK
        hoped = share * (slope - share * (slope - step.gain))
    return None


def descend(
    loss: ProfiledLoss,
    point: Point,
    center: bool,
    limits: tuple[int, float],
    advance: Callable[[int], None],
) -> tuple[Point, bool, int]:
    """Sweep from the last point evaluated. Return the end, whether it converged, and the count.

    `limits` are the most sweeps, and the share of the loss that is too little to go on for. A sweep
    is kept only if it lowers the loss.
    """
    max_sweeps, tol = limits
    radius, exact = 0.5 * math.sqrt(max(point.loss, 0.0)), False
    for count in range(1, max_sweeps + 1):
        step = _newton_step(loss, point, center, radius, exact)
        found = _backtrack(loss, point, step, center, count % _SWEEPS_TO_NORMALISE == 0)
        advance(1)
        too_little = tol * point.loss + 10 * loss.noise(point.loss)
        if found is None:
            return point, step.gain <= too_little, count

        trial, share, hoped = found
        gained = point.loss - trial.loss
        held_back = step.cut_short and share == 1 and gained > 0.6 * hoped
        if max(gained, hoped) <= too_little and not held_back:
            return trial, True, count
        if held_back:
            radius *= 2
        elif share < 1:
            radius = share * step.norm
        elif gained < 0.25 * hoped:
            radius = step.norm / 2
        exact |= gained < _EXACT_BELOW * point.loss
        point = trial
    return point, False, max_sweeps
