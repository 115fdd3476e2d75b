"""The one damped Newton loop."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._runtime.errors import ConvergenceWarning
from .._runtime.typing import Floats
from .source import RowSource

MAX_ITERATIONS = 200
# Designs are orthonormal, so the size of a step is a typical change in the linear predictor.
_TOLERANCE = 1e-9
_PILOT_TOLERANCE = 1e-3
# The last step is still taken, so this bounds only the relative error of the Hessian.
_LARGE_TOLERANCE = 1e-7
_ROUNDING_TOLERANCE = 1e-6  # for steps that have stopped shrinking
_LONGEST_FIRST_STEP = 3.0
_MAX_HALVINGS = 40
_ORDINARY_ITERATIONS = 8
_LEAST_PIVOT = 1e-14  # of a Hessian with a unit diagonal; any less is rounding
_MAX_STALLS = 12  # steps that gain nothing, where the Hessian is singular
_LOSS_ROUNDING = 1e-13

_SAMPLED_ONE_IN = 32
_LEAST_SAMPLE, _LARGEST_SAMPLE = 2000, 1 << 15
_SAMPLED_ROWS_PER_PARAMETER = 20
MOST_PILOT_ITERATIONS = 15  # more are a sign that the rows are nearly separated


class Expansion(NamedTuple):
    """A loss and its derivatives at one point. Only the Hessian's lower triangle is read.

    A Hessian that is too large to form is an object with a method `newton_step(gradient)`.
    """

    loss: float
    gradient: Floats
    hessian: Any


class Minimum(NamedTuple):
    point: Floats
    expansion: Expansion
    converged: bool
    n_iter: int


def minimise(
    expand: Callable[[Floats], Expansion],
    start: Floats,
    loss_scale: float,
    watch: Callable[[Floats], None] | None = None,
    max_iterations: int | None = None,
    unit: float = 1.0,
    tolerance: float = _TOLERANCE,
    conclude: Callable[[Floats], Expansion] | None = None,
) -> Minimum:
    """Take Newton steps, halving any that raises the loss. Call it inside `serial_blas`.

    Convergence is judged by the gradient, measured against the curvature: a flat loss is not
    enough, since it is also flat where a coefficient runs off to infinity. `watch` sees each step
    of a slow fit, and may raise. `loss_scale` is the size of the terms that the loss sums, and
    `unit` that of a large change in the linear predictor.
    """
    point, here = start, expand(start)
    if not (np.isfinite(here.loss) and _is_finite(here)):
        return Minimum(point, here, False, 0)
    last_size, n_stalls = np.inf, 0
    for n_iter in range(1, (max_iterations or MAX_ITERATIONS) + 1):
        step, convex = _newton_step(here)
        size = float(np.abs(step).max()) / unit
        if convex and (size < tolerance or last_size <= size < _ROUNDING_TOLERANCE):
            return Minimum(point + step, here, True, n_iter)
        if not 0 < size < np.inf or n_stalls == _MAX_STALLS:
            break
        if watch is not None and n_iter > _ORDINARY_ITERATIONS:
            watch(step)
        last_size = size
        travelled = float(np.abs(point - start).max()) / unit
        step *= min(1.0, max(_LONGEST_FIRST_STEP, travelled) / size)
        noise = _LOSS_ROUNDING * (abs(here.loss) + loss_scale * (1 + np.abs(point).max() / unit))
        for _ in range(_MAX_HALVINGS):
            # Steps shrink as their square, so one this short should be the last that matters.
            if conclude is not None and size**2 < tolerance:
                there, conclude = conclude(point + step), None
            else:
                there = expand(point + step)
            if there.loss <= here.loss + noise and _is_finite(there):
                break
            step /= 2
        else:
            break
        n_stalls += not convex and there.loss > here.loss - noise
        point, here = point + step, there
    return Minimum(point, here, False, n_iter)


def minimise_rows(
    expander: Callable[[RowSource], Callable[[Floats], Expansion]],
    rows: RowSource,
    start: Floats,
    loss_scale: float,
    watch: Callable[[Floats], None] | None = None,
    unit: float = 1.0,
    conclude: Callable[[Floats], Expansion] | None = None,
) -> Minimum:
    """Minimise `expander(rows)`. Many rows start from the fit to a sample, which spares passes.

    `conclude` then makes the pass that is likely the last, and can gather what else a model needs.
    """
    expand = expander(rows)
    least = max(_LEAST_SAMPLE, _SAMPLED_ROWS_PER_PARAMETER * len(start))
    size = min(rows.n_rows // _SAMPLED_ONE_IN, max(_LARGEST_SAMPLE, least))
    if size >= least:
        scale = loss_scale * size / rows.n_rows
        pilot = minimise(
            expander(rows.sample(size)),
            start,
            scale,
            None,
            MOST_PILOT_ITERATIONS,
            unit,
            _PILOT_TOLERANCE,
        )
        if pilot.converged:  # it can still be a wild start, for an outlier that the sample lacks
            found = minimise(
                expand,
                pilot.point,
                loss_scale,
                watch,
                MOST_PILOT_ITERATIONS,
                unit,
                _LARGE_TOLERANCE,
                conclude,
            )
            if found.converged:
                return found
    return minimise(expand, start, loss_scale, watch, None, unit)


def _is_finite(here: Expansion) -> bool:
    curvatures = here.hessian.diagonal() if isinstance(here.hessian, np.ndarray) else 0.0
    return bool(np.isfinite(here.gradient + curvatures).all())


def _newton_step(here: Expansion) -> tuple[Floats, bool]:
    """The step, and whether the Hessian is positive definite beyond rounding."""
    from scipy.linalg.lapack import dposv

    if not isinstance(here.hessian, np.ndarray):
        return here.hessian.newton_step(here.gradient)
    factor, step, failed = dposv(here.hessian, -here.gradient, lower=True)
    if not failed:
        return step, (factor.diagonal() ** 2 > _LEAST_PIVOT * here.hessian.diagonal()).all()
    root = inverse_root(here.hessian)
    return -root.T @ (root @ here.gradient), False


def inverse_root(hessian: Floats) -> Floats:
    """W with `W.T @ W` the inverse of a matrix that is given by its lower triangle.

    Curvature that is negative, or lost in rounding, is made positive so that steps go downhill.
    """
    from scipy.linalg.lapack import dpotrf, dtrtri

    factor, failed = dpotrf(hessian, lower=True)
    if not failed:
        return np.ascontiguousarray(dtrtri(factor, lower=True)[0])
    scale = np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-150))
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    return np.ascontiguousarray((vectors / np.sqrt(np.maximum(np.abs(values), 1e-15))).T / scale)


def inverse(hessian: Floats) -> Floats:
    root = inverse_root(hessian)
    return root.T @ root


def warn_unconverged(function: str, n_iter: int) -> None:
    warnings.warn(
        f"{function} did not converge in {n_iter} iterations, so its estimates are not reliable. "
        "Look for extreme values, or for predictors that set apart zeros or tiny values of y.",
        ConvergenceWarning,
        stacklevel=3,
    )
