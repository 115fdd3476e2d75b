"""Principal components of the centred log-ratios."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._geometry.logratio import log_ratios
from .._kernels.logratio import ILR, from_helmert, to_helmert
from .._runtime.blas import serial_blas
from .._runtime.parallel import rows_per_task, sum_ranges
from .._runtime.typing import Data, Floats
from .._tables import Table, read_count, read_flag, read_number, read_parts
from .result import Reduction, assemble

# Eigenvalues, or sums of them, that differ by less than this share are taken to tie.
_TIE = 1e-9


def read_components(n_components: Any, parts: Table) -> int | float:
    """A count as an int, or a fraction of the variance as a float."""
    number = read_number(n_components, "n_components", positive=True)
    if number < 1:
        return number
    most = min(parts.n_rows, parts.n_columns - 1)
    if number == 1 and isinstance(n_components, float | np.floating):
        raise ValueError(
            f"n_components=1.0 could be a count or a fraction. Pass 1 for one component, or {most} "
            "for all."
        )
    count = read_count(n_components, "n_components")
    if count > most:
        raise ValueError(
            f"n_components={count} is too many: {parts.name} has {parts.n_rows} row(s) and "
            f"{parts.n_columns} parts. Pass at most {most}."
        )
    return count


def _cross_product(rows: Floats, workers: int | None) -> Floats:
    def task(start: int, stop: int) -> tuple[Floats]:
        return (rows[start:stop].T @ rows[start:stop],)

    return sum_ranges(task, len(rows), max(512, rows_per_task(rows.shape[1])), workers)[0]


def _tied_to_next(eigenvalues: Floats) -> NDArray[np.bool_]:
    return eigenvalues[:-1] - eigenvalues[1:] < _TIE * eigenvalues[1:]


def _leading_eigenvectors(gram: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest `count` eigenvalues and any that tie with the last, with their vectors."""
    from scipy.linalg import LinAlgError, eigh

    size = len(gram)
    if count + 1 < size:
        # Where eigenvalues tie, LAPACK's search for a subset can fail or come back short.
        with suppress(LinAlgError):
            values, vectors = eigh(gram, subset_by_index=(size - count - 1, size - 1))
            if len(values) > count and not _tied_to_next(values[::-1]).any():
                return values[:0:-1], vectors[:, :0:-1]
    values, vectors = eigh(gram, driver="evd")
    values, vectors = values[::-1], vectors[:, ::-1]
    tied = _tied_to_next(values)
    while count < size and tied[count - 1]:
        count += 1
    return values[:count], vectors[:, :count]


def _turn_to_parts(loadings: Floats, count: int) -> Floats:
    """`count` orthonormal rows in the span of `loadings`, each as near as can be to one part.

    Any rotation of tied components fits as well. This one is not left to rounding.
    """
    turned = np.empty((count, loadings.shape[1]))
    for row in turned:
        leverage = np.einsum("pj,pj->j", loadings, loadings)
        part = np.argmax(leverage >= (1 - _TIE) * leverage.max())
        direction = loadings[:, part] / np.sqrt(leverage[part])
        row[:] = direction @ loadings
        loadings = loadings - np.outer(direction, row)
    return turned


def principal_axes(z: Floats, n_components: int | float, workers: int | None) -> Floats:
    """The leading right singular vectors of Helmert coordinates, as zero-sum loadings.

    Working in those coordinates keeps loadings zero-sum even beyond the rank of the data.
    """
    wide = len(z) < z.shape[1]
    gram = _cross_product(z.T if wide else z, workers)
    if isinstance(n_components, float):
        reached = np.cumsum(np.linalg.eigvalsh(gram)[::-1])
        n_components = 1 + int(np.argmax(reached >= (1 - _TIE) * n_components * reached[-1]))
    eigenvalues, axes = _leading_eigenvectors(gram, n_components)
    if wide:
        n_missing = max(0, n_components - len(eigenvalues))
        axes = np.linalg.qr(np.pad(z.T @ axes, ((0, 0), (0, n_missing))))[0]
    loadings = centred_logs(axes.T)
    bounds = [0, *(1 + np.flatnonzero(~_tied_to_next(eigenvalues))), len(eigenvalues)]
    for start, stop in pairwise(bounds):
        if stop - start > 1:
            kept = min(stop, n_components)
            loadings[start:kept] = _turn_to_parts(loadings[start:stop], kept - start)
    return loadings[:n_components]


def helmert_coordinates(logs: Floats) -> Floats:
    z = np.empty((len(logs), logs.shape[1] - 1))
    to_helmert(np.array(logs, order="C"), z)
    return z


def centred_logs(z: Floats) -> Floats:
    logs = np.empty((len(z), z.shape[1] + 1))
    from_helmert(np.array(z, order="C"), logs)
    return logs


def fit_pca(parts: Table, n_components: Any, center: bool, workers: int | None) -> Reduction:
    """`pca` of checked parts."""
    wanted = read_components(n_components, parts)
    z = log_ratios(parts, ILR, workers)
    mean = np.zeros(z.shape[1])
    if read_flag(center, "center"):
        mean = np.einsum("ij->j", z) / len(z)
        z -= mean
    with serial_blas():
        loadings = principal_axes(z, wanted, workers)
        null_loss = float(np.vdot(z, z)) / (2 * len(z))
    del z
    basis = np.vstack([loadings, centred_logs(mean[None])])
    return assemble("pca", parts, basis, null_loss, workers)


def pca(
    x: Data, n_components: int | float, *, center: bool = True, workers: int | None = None
) -> Reduction:
    """Principal component analysis of ``clr(x)``.

    With ``c = clr(x)`` and ``theta = scores @ loadings + center``, it minimises the mean over rows
    of ``sum((c - theta)**2) / 2``.

    Parameters
    ----------
    x : (n, D) array or frame
        Positive parts, in any unit.
    n_components : int or float
        A count up to ``min(n, D - 1)``, or a fraction below 1 for the fewest components that
        explain that much of the variance.
    center : bool
        Whether to fit a centre.

    Returns
    -------
    Reduction

    Examples
    --------
    >>> fit = cb.pca([[1, 2, 7], [2, 2, 6], [5, 3, 2], [1, 6, 3]], 2)
    >>> fit.explained_ratio.round(3)
    array([0.637, 0.363])
    """
    parts = read_parts(x, "x", zeros=False, workers=workers)
    return fit_pca(parts, n_components, center, workers)
