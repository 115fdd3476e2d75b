"""The ways in which a composition becomes predictors."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .._fitting.distributed import Reader
from .._fitting.observations import Observations
from .._geometry.alpha_transform import alpha_coordinates
from .._geometry.logratio import log_ratios
from .._kernels.coordinates import nonzero_coordinates, shares_after_first
from .._kernels.logratio import CLR, ILR, from_helmert
from .._reduction.epca.fit import fit_epca, fit_spread_epca
from .._reduction.pca import fit_pca, fit_spread_pca
from .._reduction.result import Reduction
from .._reduction.spread import SpreadParts
from .._runtime.typing import Data, Floats
from .._tables import (
    ZERO_REMEDY,
    Table,
    check_fits_in_memory,
    check_parts,
    read_choice,
    read_number,
    read_table,
)
from .._tables.labels import numbered
from .._tables.partitions import Piece, threads_per_task
from .._tables.rowwise import map_rows

KINDS = ("raw", "ilr", "pca", "epca", "alpha", "nonzero")
_ZERO_REMEDY = f"{ZERO_REMEDY} Or fit with coords='nonzero' or coords='alpha', which allow zeros."
# The rounding error of a coordinate that is made of logs, for parts in any unit.
_LOG_RESOLUTION = 1e-12


@dataclass(frozen=True, eq=False)
class Coordinates:
    kind: str
    n_parts: int
    part_names: tuple[Hashable, ...] | None
    alpha: float | None = None
    reduction: Reduction | None = None
    basis: Floats | None = None  # for "ilr", if not Helmert's
    # For "nonzero": the parts that have an indicator of presence, after the log-ratios.
    indicated: tuple[int, ...] = ()

    @property
    def labels(self) -> list[Hashable]:
        return list(self.part_names or range(self.n_parts))

    @property
    def terms(self) -> list[Hashable]:
        if self.reduction is not None:
            return [*numbered("PC", len(self.reduction._loadings))]
        labels = self.labels
        if self.kind == "raw":
            return [f"part{name}" if isinstance(name, Integral) else name for name in labels[1:]]
        present = [f"present[{labels[part]}]" for part in self.indicated]
        return [*numbered(self.kind, self.n_parts - 1), *present]

    @property
    def allows_zeros(self) -> bool:
        return self.kind in ("raw", "nonzero") or (self.alpha or 0) > 0

    @property
    def is_truncated(self) -> bool:
        return len(self.terms) < self.n_parts - 1

    @property
    def resolution(self) -> float:
        return 0.0 if self.kind == "raw" else _LOG_RESOLUTION

    def read(self, parts: Data, name: str) -> Table:
        """New parts, unchecked, in the fitted order."""
        return read_table(parts, name, columns=self.part_names, n_columns=self.n_parts)

    def check(self, parts: Table, workers: int | None) -> None:
        check_parts(parts, zeros=self.allows_zeros, zero_remedy=_ZERO_REMEDY, workers=workers)

    def apply(self, parts: Table, workers: int | None) -> Floats:
        """The coordinates of checked parts."""
        if self.reduction is not None:
            return self.reduction._project(parts, workers)
        if self.alpha is not None:
            return alpha_coordinates(parts, self.alpha, workers)
        if self.kind == "ilr":
            return log_ratios(parts, ILR if self.basis is None else CLR, workers, basis=self.basis)
        if self.kind == "raw":
            return map_rows(shares_after_first, [parts], (), self.n_parts - 1, workers)
        indicated = np.array(self.indicated, np.int64)
        return map_rows(nonzero_coordinates, [parts], (indicated,), len(self.terms), workers)

    def to_parts(self, weights: Floats) -> Floats:
        """Rows of weights on the coordinates as zero-sum weights on the parts. Not for "raw"."""
        basis = self.basis if self.reduction is None else self.reduction._loadings
        if basis is not None:
            return np.einsum("ik,kj->ij", weights, basis)
        out = np.empty((len(weights), self.n_parts))
        from_helmert(np.array(weights[:, : self.n_parts - 1], order="C"), out)
        return out

    def log_contrasts(self) -> Floats:
        """For each part, how the coordinates change with its log."""
        if self.kind not in ("ilr", "pca") and self.alpha != 0:
            raise ValueError(
                f"{self.kind!r} coordinates are not linear in the logs of the parts, so no part "
                "has a single coefficient. Use reallocate, which works for all coordinates."
            )
        return self.to_parts(np.eye(len(self.terms))).T


def read_composition(data: Data, coords: Any) -> Table:
    """Unchecked parts, in the order of a fitted reduction if that is what `coords` is."""
    if isinstance(coords, Reduction):
        n_parts = coords._loadings.shape[1]
        return read_table(data, "parts", columns=coords.part_names, n_columns=n_parts)
    return read_table(data, "parts")


def choose_coordinates(parts: Table, coords: Any, n_components: Any, alpha: Any) -> Coordinates:
    """Check the options. A reduction that is named is not fitted yet."""
    fitted = coords if isinstance(coords, Reduction) else None
    kind = read_choice(coords, "coords", KINDS) if fitted is None else fitted.method
    reduces = fitted is None and kind in ("pca", "epca")
    if reduces and n_components is None:
        raise ValueError(
            f"coords={kind!r} needs n_components. Pass a number of components, or a share of the "
            "variance such as 0.95."
        )
    if not reduces and n_components is not None:
        raise ValueError("n_components applies only to coords='pca' and 'epca'. Leave it out.")
    if kind == "alpha" and alpha is None:
        raise ValueError("coords='alpha' needs alpha. Pass a positive one to allow zeros.")
    if kind != "alpha" and alpha is not None:
        raise ValueError("alpha applies only to coords='alpha'. Leave it out.")
    if parts.n_columns < 2:
        check_parts(parts, zeros=True)
    if fitted is not None:
        names = fitted.part_names or parts.names
        return Coordinates(kind, parts.n_columns, names, reduction=fitted._without_scores())
    alpha = None if alpha is None else read_number(alpha, "alpha")
    indicated = tuple(range(parts.n_columns)) if kind == "nonzero" else ()
    return Coordinates(kind, parts.n_columns, parts.names, alpha, indicated=indicated)


def _fitted_parts(observations: Observations) -> Table:
    """The rows in use, each as often as its frequency."""
    parts, positions, frequencies = (
        observations.parts,
        observations.positions,
        observations.frequencies,
    )
    assert parts is not None
    if frequencies is not None:
        counts = frequencies.values[observations.used, 0]
        shape = (3, int(counts.sum(dtype=np.float64)), parts.n_columns)
        check_fits_in_memory(shape, "The repeated rows", "Pass a fitted pca or epca as coords.")
        positions = np.repeat(observations.used, counts.astype(np.intp))
    return parts if positions is None else parts.subset(positions)


def _read_fitted_parts(reader: Reader, number: int, piece: Piece) -> Table:
    return _fitted_parts(reader.open(piece))


def _spread_parts(observations: Observations, workers: int | None) -> SpreadParts:
    spread, like = observations.spread, observations.parts
    assert like is not None
    like = replace(like, index=spread.partitions.outline("parts", "row").index)
    read = partial(_read_fitted_parts, spread.reader)
    return SpreadParts(spread.partitions, read, like, threads_per_task(workers))


def fit_reduction(
    coordinates: Coordinates,
    observations: Observations,
    n_components: Any,
    workers: int | None,
    progress: bool,
) -> tuple[Coordinates, Floats | None]:
    """Also gives the scores of all the checked parts, if the fit has found them anyway."""
    if observations.spread is not None:
        spread = _spread_parts(observations, workers)
        if coordinates.kind == "pca":
            reduction = fit_spread_pca(spread, n_components, True)
        else:
            reduction = fit_spread_epca(spread, n_components, True, workers, progress)
        return replace(coordinates, reduction=reduction), None
    parts = _fitted_parts(observations)
    if coordinates.kind == "pca":
        reduction = fit_pca(parts, n_components, True, workers)
    else:
        reduction = fit_epca(parts, n_components, True, workers, progress)
    scores = np.asarray(reduction.scores) if parts is observations.parts else None
    return replace(coordinates, reduction=reduction._without_scores()), scores
