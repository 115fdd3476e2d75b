"""Principal components of the centred log-ratios."""

from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._geometry.logratio import log_ratios
from .._kernels.logratio import ILR, from_helmert, to_coordinates, to_helmert
from .._runtime.blas import serial_blas
from .._runtime.parallel import row_ranges, rows_per_task, run, sum_ranges
from .._runtime.scratch import Scratch
from .._runtime.typing import Data, Floats
from .._tables import (
    Table,
    check_fits_in_memory,
    check_parts,
    read_count,
    read_flag,
    read_number,
    read_parts,
)
from .._tables.partitions import is_distributed
from .result import Reduction, assemble
from .spread import SpreadParts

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
    values, vectors = np.linalg.eigh(gram)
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
    return _axes_of(_cross_product(z.T if wide else z, workers), n_components, z if wide else None)


def _axes_of(gram: Floats, n_components: int | float, wide: Floats | None = None) -> Floats:
    """`gram` holds the products of the coordinates, or else those of the rows of `wide`."""
    if isinstance(n_components, float):
        reached = np.cumsum(np.linalg.eigvalsh(gram)[::-1])
        n_components = 1 + int(np.argmax(reached >= (1 - _TIE) * n_components * reached[-1]))
    eigenvalues, axes = _leading_eigenvectors(gram, n_components)
    if wide is not None:
        n_missing = max(0, n_components - len(eigenvalues))
        axes = np.linalg.qr(np.pad(wide.T @ axes, ((0, 0), (0, n_missing))))[0]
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


def _centre(z: Floats) -> Floats:
    """Subtract the mean in place, and return it."""
    mean = np.einsum("ij->j", z) / len(z)
    z -= mean
    return mean


def fit_pca(parts: Table, n_components: Any, center: bool, workers: int | None) -> Reduction:
    """`pca` of checked parts."""
    wanted = read_components(n_components, parts)
    z = log_ratios(parts, ILR, workers)
    mean = _centre(z) if read_flag(center, "center") else np.zeros(z.shape[1])
    with serial_blas():
        loadings = principal_axes(z, wanted, workers)
        null_loss = float(np.vdot(z, z)) / (2 * len(z))
    del z
    basis = np.vstack([loadings, centred_logs(mean[None])])
    return assemble("pca", parts, basis, null_loss, workers)


class Moments(NamedTuple):
    """Of the Helmert coordinates."""

    n_rows: int
    mean: Floats
    scatter: Floats  # the summed products about the mean

    def merged(self, other: "Moments") -> "Moments":
        n_rows, gap = self.n_rows + other.n_rows, other.mean - self.mean
        share = other.n_rows / n_rows
        scatter = self.scatter + other.scatter + np.outer(gap, self.n_rows * share * gap)
        return Moments(n_rows, self.mean + share * gap, scatter)


def _check_and_measure(number: int, parts: Table, workers: int) -> Moments:
    check_parts(parts, zeros=False, workers=workers)
    scratch = Scratch()
    total: list[Moments] = []

    def measure(span: tuple[int, int]) -> Moments:
        z = scratch.array(span[1] - span[0], parts.n_columns - 1)
        to_coordinates(parts.rows(*span), ILR, 0, z)
        return Moments(len(z), _centre(z), z.T @ z)

    def add(block: Moments) -> None:
        total.append(total.pop().merged(block) if total else block)

    run(measure, row_ranges(parts.n_rows, max(512, rows_per_task(parts.n_columns))), workers, add)
    return total[0]


def spread_axes(
    spread: SpreadParts, n_components: Any, center: bool
) -> tuple[Table, Floats, float]:
    """From one pass, which checks the parts: their outline, the basis, and the null loss."""
    read_number(n_components, "n_components", positive=True)
    shape = 4, spread.like.n_columns, spread.like.n_columns
    remedy = "With fewer rows than parts, call .compute() first."
    check_fits_in_memory(shape, "The products of the parts", remedy)
    n_rows, mean, scatter = spread.reduce(_check_and_measure, Moments.merged)
    if not center:
        mean, scatter = np.zeros(len(mean)), scatter + n_rows * np.outer(mean, mean)
    outline = spread.outline(n_rows)
    with serial_blas():
        loadings = _axes_of(scatter, read_components(n_components, outline))
    basis = np.vstack([loadings, centred_logs(mean[None])])
    return outline, basis, float(scatter.trace()) / (2 * n_rows)


def fit_spread_pca(spread: SpreadParts, n_components: Any, center: bool) -> Reduction:
    found = spread_axes(spread, n_components, read_flag(center, "center"))
    return assemble("pca", *found, None, spread=spread)


def pca(
    x: Data, n_components: int | float, *, center: bool = True, workers: int | None = None
) -> Reduction:
    """Principal component analysis of ``clr(x)``.

    With ``c = clr(x)`` and ``theta = scores @ loadings + center``, it minimises the mean over rows
    of ``sum((c - theta)**2) / 2``.

    Parameters
    ----------
    x : (n, D) array or frame, in memory or Dask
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
    if is_distributed(x):
        fit = fit_spread_pca(SpreadParts.of(x, workers), n_components, center)
        return fit._with_lazy_scores(x, workers)
    parts = read_parts(x, "x", zeros=False, workers=workers)
    return fit_pca(parts, n_components, center, workers)
