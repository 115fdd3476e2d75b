"""Principal components of the centred log-ratios."""

from typing import Any

import numpy as np

from .._geometry.logratio import log_ratios
from .._kernels.logratio import ILR, from_helmert, to_helmert
from .._runtime.blas import serial_blas
from .._runtime.parallel import rows_per_task, sum_ranges
from .._runtime.typing import Data, Floats
from .._tables import Table, read_count, read_flag, read_number, read_parts
from .result import Reduction, assemble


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


def principal_axes(z: Floats, n_components: int | float, workers: int | None) -> Floats:
    """The leading right singular vectors of Helmert coordinates, as zero-sum loadings.

    Working in those coordinates keeps loadings zero-sum even beyond the rank of the data.
    """
    from scipy.linalg import eigh

    wide = len(z) < z.shape[1]
    gram = _cross_product(z.T if wide else z, workers)
    if isinstance(n_components, float):
        reached = np.cumsum(eigh(gram, eigvals_only=True)[::-1])
        n_components = 1 + int(np.argmax(reached >= n_components * reached[-1]))
    first = max(0, len(gram) - n_components)
    axes = eigh(gram, subset_by_index=(first, len(gram) - 1))[1][:, ::-1]
    if wide:
        axes = np.linalg.qr(np.pad(z.T @ axes, ((0, 0), (0, n_components - axes.shape[1]))))[0]
    return centred_logs(axes.T)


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
    return assemble("pca", parts, loadings, centred_logs(mean[None])[0], null_loss, workers)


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
