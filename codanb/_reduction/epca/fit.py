"""Exponential-family principal components of compositions."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._geometry.logratio import log_ratios
from ..._kernels.logratio import ILR
from ..._runtime.blas import serial_blas
from ..._runtime.errors import ConvergenceWarning
from ..._runtime.progress import progress_bar
from ..._runtime.typing import Data, Floats
from ..._tables import Table, read_count, read_flag, read_number, read_parts
from ..._tables.partitions import is_distributed
from ..pca import principal_axes, read_components, spread_axes
from ..result import Reduction, assemble, check_range
from ..spread import SpreadParts
from .descent import descend
from .distributed import SpreadLoss, sample_and_null_loss, take_survey
from .loss import ProfiledLoss, check_size, from_blocks
from .null import null_centre, null_losses
from .rows import DistinctRows, Rows, distinct_rows, summarise
from .search import Search, count_stages, pca_basis

MAX_ITER = 500
TOL = 1e-9
# How far a summary may blur the rows, as a multiple of what PCA leaves unexplained. The search runs
# on the rough summary, and its best minima are ranked on the fine one.
_ROUGH_BLUR, _FINE_BLUR = 5.0, 0.2
_FEWEST_FINE_ROWS = 1000


def _null_loss(rows: Rows, center: bool) -> float:
    parts = np.exp(rows.logs)
    centre = null_centre(rows.weights @ parts) if center else 0.0
    return float(rows.weights @ null_losses(rows.logs, parts, centre))


def _principal_form(basis: Floats, mean: Floats, scatter: Floats) -> Floats:
    """The same fit with orthonormal loadings and ordered, orthogonal and centred scores.

    `scatter` has the mean products of the scores about their `mean`, which is 0 with no centre.
    """
    basis = basis - basis.mean(axis=1, keepdims=True)
    q, r = np.linalg.qr(basis[:-1].T)
    rotation = np.linalg.eigh(r @ scatter @ r.T)[1][:, ::-1]
    return np.vstack([(q @ rotation).T, basis[-1] + mean @ basis[:-1]])


def _minimise(
    rows: DistinctRows,
    n_components: int,
    center: bool,
    limits: tuple[int, float],
    workers: int | None,
    advance: Callable[[int], None],
) -> tuple[Floats, bool, int]:
    """The basis, whether it converged, and the number of sweeps."""
    basis = pca_basis(rows, n_components, center, workers)
    residual = (rows.logs - basis[-1]).T
    residual -= basis[:-1].T @ (basis[:-1] @ residual)
    unexplained = float(np.einsum("ji,ji->i", residual, residual) @ rows.weights)
    del residual
    if unexplained <= len(rows.order) * rows.grid**2:  # an exact fit is the best under any loss
        return basis, True, 0

    if (n_stages := count_stages(rows.spread)) > 1:
        rough = summarise(rows, _ROUGH_BLUR * unexplained)
        fine = (
            rows if rough is rows else summarise(rows, _FINE_BLUR * unexplained, _FEWEST_FINE_ROWS)
        )
        basis = Search(rough, n_stages, center, workers, advance).best_basis(basis, fine)
    loss = ProfiledLoss(rows.logs, rows.weights, n_components, workers)
    point, converged, n_iter = descend(
        loss, loss.evaluate(basis, None, 0.0), center, limits, advance
    )
    del loss
    scores = from_blocks(point.scores[:, :-1], len(rows.weights))
    mean = rows.weights @ scores if center else np.zeros(n_components)
    scaled = (scores - mean).T * np.sqrt(rows.weights)
    return _principal_form(point.basis, mean, scaled @ scaled.T), converged, n_iter


def _read_limits(max_iter: Any, tol: Any) -> tuple[int, float]:
    return read_count(max_iter, "max_iter"), read_number(tol, "tol", positive=True)


def _warn_unconverged(n_iter: int, max_iter: int) -> None:
    remedy = (
        "Raise max_iter."
        if n_iter == max_iter
        else "Rounding hides any further gain; if zeros were replaced, use a larger value."
    )
    message = f"epca did not converge in {n_iter} sweep(s). {remedy}"
    warnings.warn(message, ConvergenceWarning, stacklevel=4)


def fit_epca(
    parts: Table,
    n_components: Any,
    center: bool,
    workers: int | None,
    progress: bool = True,
    *,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Reduction:
    """`epca` of checked parts."""
    wanted, center = read_components(n_components, parts), read_flag(center, "center")
    limits = _read_limits(max_iter, tol)
    check_range(parts)

    with serial_blas(), progress_bar("EPCA sweeps", None, progress) as advance:
        if isinstance(wanted, float):
            z = log_ratios(parts, ILR, workers)
            wanted = len(principal_axes(z - z.mean(axis=0), wanted, workers))
            del z
        check_size(parts.n_rows, parts.n_columns, wanted)
        rows = distinct_rows(parts, workers)
        sorted_basis, converged, n_iter = _minimise(rows, wanted, center, limits, workers, advance)
        null_loss = _null_loss(rows, center)
    basis = sorted_basis[:, np.argsort(rows.order)]
    del rows

    if not converged:
        _warn_unconverged(n_iter, max_iter)
    return assemble("epca", parts, basis, null_loss, workers, converged=converged, n_iter=n_iter)


def fit_spread_epca(
    spread: SpreadParts,
    n_components: Any,
    center: bool,
    workers: int | None,
    progress: bool = True,
    *,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Reduction:
    """Fit a sample, and descend from there on all rows."""
    center, limits = read_flag(center, "center"), _read_limits(max_iter, tol)
    if read_number(n_components, "n_components", positive=True) < 1:
        n_components = len(spread_axes(spread, n_components, True)[1]) - 1
    survey = take_survey(spread)
    outline = spread.outline(survey.n_rows)
    wanted = int(read_components(n_components, outline))
    sample, null_loss = sample_and_null_loss(spread, survey, wanted, center)
    if sample.n_rows == survey.n_rows:
        fit = fit_epca(sample, wanted, center, workers, progress, max_iter=max_iter, tol=tol)
        columns = None if outline.index is None else outline.columns
        return replace(fit._without_scores(), _columns=columns)

    with serial_blas(), progress_bar("EPCA sweeps", None, progress) as advance:
        rows = distinct_rows(sample, workers)
        start = _minimise(rows, wanted, center, (MAX_ITER, TOL), workers, advance)[0]
        order = np.argsort(rows.order)
        loss = SpreadLoss(spread, survey, Rows(rows.logs[:, order], rows.weights), wanted, workers)
        point, converged, n_iter = loss.minimise(start.take(order, axis=1), center, limits, advance)
    mean = point.products[-1, :-1] if center else np.zeros(wanted)
    basis = _principal_form(point.basis, mean, point.products[:-1, :-1] - np.outer(mean, mean))
    if not converged:
        _warn_unconverged(n_iter, max_iter)
    return assemble(
        "epca", outline, basis, null_loss, None, converged=converged, n_iter=n_iter, spread=spread
    )


def epca(
    x: Data,
    n_components: int | float,
    *,
    center: bool = True,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    workers: int | None = None,
    progress: bool = True,
) -> Reduction:
    """Exponential-family PCA, which fits a row's large parts more closely than its small ones.

    With ``c = clr(x)`` and ``theta = scores @ loadings + center``, it minimises the mean over rows
    of ``sum(exp(c) * (c - theta) - exp(c) + exp(theta))``. The loss has local minima. The fit is
    the best that a fixed search finds, and does not depend on the order of rows and parts.

    Parameters
    ----------
    x : (n, D) array or frame, in memory or Dask
        Positive parts, in any unit. For Dask, the search runs on a seeded sample of up to 65,536
        rows, and the sweeps on all.
    n_components : int or float
        A count up to ``min(n, D - 1)``, or a fraction below 1 for as many components as
        ``pca(x, fraction)`` has.
    center : bool
        Whether to fit a centre. Gan and Valdez fit none.
    max_iter : int
        The most sweeps, after the search for a start. No sweep raises the loss.
    tol : float
        The fit has converged when a sweep gains, and expects to gain, less than this share of the
        loss.
    progress : bool
        Whether a long fit shows a progress bar, on a terminal or in a notebook.

    Returns
    -------
    Reduction

    Examples
    --------
    >>> fit = cb.epca([[1, 2, 7], [2, 2, 6], [5, 3, 2], [1, 6, 3]], 1)
    >>> fit.loadings.round(3)
    array([[-0.63 , -0.135,  0.765]])
    >>> fit.converged
    True
    """
    if is_distributed(x):
        spread = SpreadParts.of(x, workers)
        fit = fit_spread_epca(
            spread, n_components, center, workers, progress, max_iter=max_iter, tol=tol
        )
        return fit._with_lazy_scores(x, workers)
    parts = read_parts(x, "x", zeros=False, workers=workers)
    return fit_epca(parts, n_components, center, workers, progress, max_iter=max_iter, tol=tol)
