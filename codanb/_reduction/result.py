"""The result that `pca` and `epca` share."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._geometry.logratio import compositions
from .._kernels import pca
from .._kernels.epca import LANES
from .._kernels.logratio import CLR, to_coordinates
from .._runtime.blas import serial_blas
from .._runtime.errors import ConvergenceWarning
from .._runtime.parallel import rows_per_task, sum_ranges
from .._runtime.typing import Data, Floats, Labelled
from .._tables import Table, check_finite, read_parts, read_table, reject_cells
from .._tables.labels import label, label_rows, numbered
from .epca.loss import best_scores, blocks_per_task

Method = Literal["pca", "epca"]

# Relative differences below this are taken for rounding when signs are fixed.
_TIE = 1e-6
# A clr value is no more exact than this, if parts come in any unit.
_CLR_NOISE = 1e-13
# EPCA weighs a part by its size, and float64 cannot add up weights that lie further apart.
_WIDEST_RATIO = 1e20


@dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    """A fitted `pca` or `epca`: ``clr(x)`` is approximated by ``scores @ loadings + center``.

    After a fit to a pandas frame, the arrays are frames and Series, with the components named
    ``PC1``, ``PC2``, ...

    Attributes
    ----------
    scores : (n, k)
        Orthogonal columns, largest first. They have mean zero if the fit has a centre.
    loadings : (k, D)
        Orthonormal rows that sum to zero. The largest entry of each is positive.
    center : (D,)
        Sums to zero. All zero after ``center=False``.
    loss : float
        The method's loss, as a mean over rows.
    explained_ratio : (k,)
        ``1 - loss / (loss with no components)``, shared out by the scores' sums of squares. Zero
        if there is nothing to explain.
    method : "pca" or "epca"
    converged : bool
    n_iter : int
        Sweeps of `epca` after its warm-up; 0 for `pca`.
    part_names : tuple or None
        The columns of the fitted table, if it had names.
    """

    scores: Labelled
    loadings: Labelled
    center: Labelled
    loss: float
    explained_ratio: Labelled
    method: Method
    converged: bool
    n_iter: int
    part_names: tuple[Hashable, ...] | None

    def transform(self, x_new: Data, *, workers: int | None = None) -> Labelled:
        """The scores that minimise each new row's loss, whatever the other rows are.

        Parameters
        ----------
        x_new : (m, D) array or frame
            Positive parts, in any unit. A frame is matched to the fitted parts by name.

        Returns
        -------
        (m, k) array or frame

        Examples
        --------
        >>> fit = cb.pca([[1, 2, 7], [2, 2, 6], [5, 3, 2]], 1)
        >>> fit.transform([[20, 20, 60]]).round(3)
        array([[0.3]])
        """
        n_components, n_parts = self.loadings.shape
        parts = read_parts(
            x_new, "x_new", zeros=False, columns=self.part_names, n_columns=n_parts, workers=workers
        )
        return label_rows(self._project(parts, workers), parts, numbered("PC", n_components))

    def inverse_transform(self, scores: Data, *, workers: int | None = None) -> Labelled:
        """The compositions ``clr_inv(scores @ loadings + center)``, as closed rows.

        Parameters
        ----------
        scores : (m, k) array or frame
            A frame is matched by the names ``PC1``, ``PC2``, ...

        Returns
        -------
        (m, D) array or frame

        Examples
        --------
        >>> fit = cb.pca([[1, 2, 7], [2, 2, 6], [5, 3, 2]], 2)
        >>> fit.inverse_transform(fit.scores[:1])
        array([[0.1, 0.2, 0.7]])
        """
        names = numbered("PC", len(self.loadings))
        table = read_table(scores, "scores", columns=names, n_columns=len(names))
        check_finite(table, workers)
        with_ones = np.column_stack([table.values, np.ones(table.n_rows)])
        affine = Table("scores", with_ones, with_ones.shape)
        with serial_blas():
            basis = np.vstack([self.loadings, self.center])
            values = compositions(affine, CLR, workers, basis=basis)
        return label_rows(values, table, None if self.part_names is None else list(self.part_names))

    def _project(self, parts: Table, workers: int | None) -> Floats:
        """The scores of checked parts, whose columns are in the fitted order."""
        if self.method == "epca":
            check_range(parts)
        return project(self.method, parts, self.loadings, self.center, workers)[0]

    def __repr__(self) -> str:
        n_components, n_parts = self.loadings.shape
        ratios = np.asarray(self.explained_ratio)
        state = f"{'converged' if self.converged else 'not converged'} after {self.n_iter} sweep(s)"
        return (
            f"Reduction by {self.method}: {len(self.scores):,} rows, {n_parts:,} parts, "
            f"{n_components} component(s)\n"
            f"  loss: {self.loss:.6g}{f', {state}' * (self.method == 'epca')}\n"
            f"  explained_ratio: {np.array2string(ratios, precision=4, suppress_small=True)}"
            f", {ratios.sum():.4f} in all"
        )


def check_range(parts: Table) -> None:
    """Refuse rows that EPCA cannot fit."""
    if float(parts.values.max()) > float(parts.values.min()) * _WIDEST_RATIO:
        reject_cells(
            parts,
            lambda rows: rows < rows.max(axis=1, keepdims=True) / _WIDEST_RATIO,
            f"a part ({{:g}}) under {1 / _WIDEST_RATIO:g} of its row's largest",
            "EPCA weighs parts by their size, and cannot resolve so wide a range. Replace zeros by "
            "a larger value, or use pca.",
        )


def project(
    method: Method, parts: Table, loadings: Data, center: Data, workers: int | None
) -> tuple[Floats, float, bool]:
    """The best scores for checked parts, their mean loss, and whether they all converged."""
    basis = np.array(np.vstack([loadings, center]), order="C")
    scores = np.empty((parts.n_rows, len(basis) - 1))

    def task(start: int, stop: int) -> tuple[float, int]:
        logs = np.empty((stop - start, parts.n_columns))
        to_coordinates(parts.rows(start, stop), CLR, 0, logs)
        if method == "epca":
            return best_scores(logs, basis, scores[start:stop])
        return pca.project(logs, basis[:-1], basis[-1], scores[start:stop]), 0

    if method == "pca":
        total, n_unsettled = sum_ranges(task, parts.n_rows, rows_per_task(parts.n_columns), workers)
    else:
        with serial_blas():
            step = LANES * blocks_per_task(parts.n_columns)
            total, n_unsettled = sum_ranges(task, parts.n_rows, step, workers)
        if n_unsettled:
            message = (
                f"The scores of some rows of {parts.name} did not converge, because their parts "
                "span too wide a range. If zeros were replaced, use a larger value."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return scores, max(total, 0.0) / parts.n_rows, not n_unsettled


def _signs(loadings: Floats, center: Floats, scores: Floats) -> Floats:
    """Signs that make the largest loading positive.

    Two parts always tie. The skew of the scores then decides, or else the centre, since these too
    ignore the order of the parts.
    """
    signs = np.empty(len(loadings))
    for p, (loading, column) in enumerate(zip(loadings, scores.T, strict=True)):
        lead = loading.max() + loading.min()
        if abs(lead) < _TIE:
            cubes = column * column * column
            leads = np.r_[cubes.sum() / (np.abs(cubes).sum() or 1.0), loading @ center, loading]
            lead = leads[np.argmax(np.abs(leads) > _TIE)]
        signs[p] = -1.0 if lead < 0 else 1.0
    return signs


def assemble(
    method: Method,
    parts: Table,
    loadings: Floats,
    center: Floats,
    null_loss: float,
    workers: int | None,
    *,
    converged: bool = True,
    n_iter: int = 0,
) -> Reduction:
    """Score the rows as `transform` will, fix the signs, and label everything."""
    scores, loss, settled = project(method, parts, loadings, center, workers)
    signs = _signs(loadings, center, scores)
    scores *= signs
    loadings = loadings * signs[:, None]

    squares = np.einsum("ip,ip->p", scores, scores)
    ratios = np.zeros(len(loadings))
    if null_loss > loss and squares.sum() > _CLR_NOISE**2 * parts.source.size:
        ratios = (1 - loss / null_loss) * squares / squares.sum()

    converged = converged and settled
    if parts.index is not None:
        names = numbered("PC", len(loadings))
        scores = label(scores, parts.index, names)
        loadings = label(loadings, names, parts.columns)
        center = label(center, parts.columns, "center")
        ratios = label(ratios, names, "explained_ratio")
    return Reduction(scores, loadings, center, loss, ratios, method, converged, n_iter, parts.names)
