"""The result that `pca` and `epca` share."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from .._geometry.logratio import compositions
from .._kernels import pca
from .._kernels.epca import LANES
from .._kernels.logratio import CLR, to_coordinates
from .._runtime.blas import serial_blas
from .._runtime.errors import ConvergenceWarning
from .._runtime.parallel import rows_per_task, sum_ranges
from .._runtime.scratch import Scratch
from .._runtime.typing import Data, Floats, Labelled
from .._tables import Table, check_finite, read_parts, read_table, reject_cells
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label, label_rows, numbered
from .._tables.partitions import is_distributed
from .epca.loss import best_scores, blocks_per_task
from .spread import SpreadParts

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
    ``PC1``, ``PC2``, ... Editing them changes nothing that the result computes.

    Attributes
    ----------
    scores : (n, k)
        Orthogonal columns, largest first. They have mean zero if the fit has a centre. After a
        fit to a Dask collection they are lazy, and a pickle holds none.
    loadings : (k, D)
        Orthonormal rows that sum to zero. The largest entry of each is positive.
    center : (D,)
        Sums to zero. All zero after ``center=False``.
    loss : float
        The method's loss, as a mean over rows.
    explained_ratio : (k,)
        ``1 - loss / (loss with no components)``, shared out by the scores' sums of squares. Zero
        if there is nothing to explain. For `epca` it is a share of its own loss, not of variance.
    method : "pca" or "epca"
    converged : bool
    n_iter : int
        Sweeps of `epca` after its warm-up; 0 for `pca`.
    part_names : tuple or None
        The columns of the fitted table, if it had names.
    """

    loss: float
    method: Method
    converged: bool
    n_iter: int
    part_names: tuple[Hashable, ...] | None
    _basis: Floats  # the loadings, and below them the centre
    _ratios: Floats
    _scores: Labelled | None
    _n_rows: int
    _columns: Any  # the columns of a pandas frame, or None for results that are arrays

    @property
    def scores(self) -> Labelled:
        if self._scores is None:
            raise AttributeError(
                "This reduction keeps no scores, since it holds none of its training rows. Call "
                "transform(parts) to get them."
            )
        return self._scores

    @property
    def loadings(self) -> Labelled:
        values = self._loadings.copy()
        return values if self._columns is None else label(values, self._names, self._columns)

    @property
    def center(self) -> Labelled:
        values = self._basis[-1].copy()
        return values if self._columns is None else label(values, self._columns, "center")

    @property
    def explained_ratio(self) -> Labelled:
        values = self._ratios.copy()
        return values if self._columns is None else label(values, self._names, "explained_ratio")

    @property
    def _loadings(self) -> Floats:
        view = self._basis[:-1]
        view.flags.writeable = False
        return view

    @property
    def _names(self) -> list[str]:
        return numbered("PC", len(self._ratios))

    def _without_scores(self) -> "Reduction":
        """A copy that holds nothing with a row for each observation."""
        return replace(self, _basis=self._basis.copy(), _ratios=self._ratios.copy(), _scores=None)

    _portable = _without_scores

    def _with_lazy_scores(self, x: Data, workers: int | None) -> "Reduction":
        return replace(self, _scores=self.transform(x, workers=workers))

    def __getstate__(self) -> dict[str, Any]:
        """Lazy scores would carry the rows, or refer to a cluster that has gone."""
        return vars(self._without_scores() if is_distributed(self._scores) else self)

    @lazy_for_dask("x_new")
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
        n_parts = self._basis.shape[1]
        parts = read_parts(
            x_new, "x_new", zeros=False, columns=self.part_names, n_columns=n_parts, workers=workers
        )
        return label_rows(self._project(parts, workers), parts, self._names)

    @lazy_for_dask("scores")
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
        table = read_table(scores, "scores", columns=self._names, n_columns=len(self._ratios))
        check_finite(table, workers)
        with_ones = np.column_stack([table.values, np.ones(table.n_rows)])
        affine = Table("scores", with_ones, with_ones.shape)
        with serial_blas():
            values = compositions(affine, CLR, workers, basis=self._basis)
        return label_rows(values, table, None if self.part_names is None else list(self.part_names))

    def _project(self, parts: Table, workers: int | None) -> Floats:
        """The scores of checked parts, whose columns are in the fitted order."""
        if self.method == "epca":
            check_range(parts)
        scores, _, n_unsettled = _score(self.method, parts, self._basis, workers)
        _warn_if_unsettled(n_unsettled, parts.name)
        return scores

    def __repr__(self) -> str:
        n_components, n_parts = self._loadings.shape
        loss, whole = f"{self.loss:.6g}", "the clr variance"
        if self.method == "epca":
            state = "converged" if self.converged else "not converged"
            loss += f", {state} after {self.n_iter} sweep(s)"
            whole = "epca's own loss (not of the variance)"
        ratios = np.array2string(self._ratios, precision=4, suppress_small=True)
        return (
            f"Reduction by {self.method}: {self._n_rows:,} rows, {n_parts:,} parts, "
            f"{n_components} component(s)\n"
            f"  loss: {loss}\n"
            f"  explained_ratio: {ratios}\n"
            f"  explained in all: {self._ratios.sum():.4f} of {whole}"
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


def _score(
    method: Method, parts: Table, basis: Floats, workers: int | None
) -> tuple[Floats, float, int]:
    """The best scores for checked parts, their total loss, and how many did not converge."""
    basis = np.array(basis, order="C")  # writable even if it was unpickled, for one compilation
    scores, scratch = np.empty((parts.n_rows, len(basis) - 1)), Scratch()

    def task(start: int, stop: int) -> tuple[float, int]:
        logs = scratch.array(stop - start, parts.n_columns)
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
    return scores, total, n_unsettled


def _warn_if_unsettled(n_unsettled: int, name: str) -> None:
    if n_unsettled:
        message = (
            f"The scores of some rows of {name} did not converge, because their parts span too "
            "wide a range. If zeros were replaced, use a larger value."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=5)


class _Totals(NamedTuple):
    """Sums over rows. The arrays have a column for each component."""

    loss: float
    n_unsettled: int
    squares: Floats
    cubes: Floats  # with their signs, and without; only where the loadings leave the sign open


def _leads(loadings: Floats) -> Floats:
    return loadings.max(axis=1) + loadings.min(axis=1)


def _score_and_sum(
    method: Method, parts: Table, basis: Floats, workers: int | None
) -> tuple[Floats, _Totals]:
    scores, loss, n_unsettled = _score(method, parts, basis, workers)
    cubes = np.zeros((2, scores.shape[1]))
    for p in np.flatnonzero(np.abs(_leads(basis[:-1])) < _TIE):
        column = scores[:, p] * scores[:, p] * scores[:, p]
        cubes[:, p] = column.sum(), np.abs(column).sum()
    return scores, _Totals(loss, n_unsettled, np.einsum("ip,ip->p", scores, scores), cubes)


def _sum_partition(
    number: int, parts: Table, workers: int, method: Method, basis: Floats
) -> _Totals:
    return _score_and_sum(method, parts, basis, workers)[1]


def _signs(basis: Floats, cubes: Floats) -> Floats:
    """Signs that make the largest loading positive.

    Two parts always tie. The skew of the scores then decides, or else the centre, since these too
    ignore the order of the parts.
    """
    leads = _leads(basis[:-1])
    for p in np.flatnonzero(np.abs(leads) < _TIE):
        others = np.r_[cubes[0, p] / (cubes[1, p] or 1.0), basis[p] @ basis[-1], basis[p]]
        leads[p] = others[np.argmax(np.abs(others) > _TIE)]
    return np.where(leads < 0, -1.0, 1.0)


def assemble(
    method: Method,
    parts: Table,
    basis: Floats,
    null_loss: float,
    workers: int | None,
    *,
    converged: bool = True,
    n_iter: int = 0,
    spread: SpreadParts | None = None,
) -> Reduction:
    """Score the rows as `transform` will, fix the signs, and label everything.

    If the rows are `spread`, then `parts` is their outline, and no scores are kept.
    """
    scores: Any = None
    if spread is None:
        scores, totals = _score_and_sum(method, parts, basis, workers)
    else:
        totals = _Totals(*spread.total(_sum_partition, method, basis))
    _warn_if_unsettled(totals.n_unsettled, parts.name)
    signs = _signs(basis, totals.cubes)
    basis = np.array(basis, order="C")
    basis[:-1] *= signs[:, None]
    if scores is not None:
        scores *= signs
        if parts.index is not None:
            scores = label(scores, parts.index, numbered("PC", len(signs)))

    loss, squares, ratios = max(totals.loss, 0.0) / parts.n_rows, totals.squares, 0 * totals.squares
    if null_loss > loss and squares.sum() > _CLR_NOISE**2 * parts.source.size:
        ratios = (1 - loss / null_loss) * squares / squares.sum()
    return Reduction(
        loss=loss,
        method=method,
        converged=converged and not totals.n_unsettled,
        n_iter=n_iter,
        part_names=parts.names,
        _basis=basis,
        _ratios=ratios,
        _scores=scores,
        _n_rows=parts.n_rows,
        _columns=None if parts.index is None else parts.columns,
    )
