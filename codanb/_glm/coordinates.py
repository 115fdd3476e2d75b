"""The ways in which `glm` turns a composition into predictors."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from .._geometry.alpha_transform import alpha_coordinates
from .._geometry.logratio import log_ratios
from .._kernels.coordinates import nonzero_coordinates, shares_after_first
from .._kernels.logratio import ILR, from_helmert
from .._reduction.epca.fit import fit_epca
from .._reduction.pca import fit_pca
from .._reduction.result import Reduction
from .._runtime.typing import Data, Floats
from .._tables import ZERO_REMEDY, Table, check_parts, read_choice, read_number, read_table
from .._tables.labels import numbered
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

    @property
    def terms(self) -> list[Hashable]:
        if self.reduction is not None:
            return [*numbered("PC", len(self.reduction.loadings))]
        if self.kind != "raw":
            return [*numbered(self.kind, self.n_parts - 1)]
        names = self.part_names or range(self.n_parts)
        return [f"part{name}" if isinstance(name, Integral) else name for name in names[1:]]

    @property
    def allows_zeros(self) -> bool:
        return self.kind in ("raw", "nonzero") or (self.alpha or 0) > 0

    @property
    def is_log_contrast(self) -> bool:
        return self.kind in ("ilr", "pca") or self.alpha == 0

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
            return log_ratios(parts, ILR, workers)
        kernel = shares_after_first if self.kind == "raw" else nonzero_coordinates
        return map_rows(kernel, [parts], (), self.n_parts - 1, workers)

    def to_parts(self, weights: Floats) -> Floats:
        """Rows of weights on the coordinates as zero-sum weights on the parts. Not for "raw"."""
        if self.reduction is not None:
            return np.einsum("ik,kj->ij", weights, np.asarray(self.reduction.loadings))
        out = np.empty((len(weights), self.n_parts))
        from_helmert(np.array(weights, order="C"), out)
        return out


def choose_coordinates(
    data: Data, coords: Any, n_components: Any, alpha: Any, workers: int | None
) -> tuple[Table, Coordinates]:
    """Read and check the parts and the options. A reduction that is named is not fitted yet."""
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

    if fitted is None:
        parts = read_table(data, "parts")
        alpha = None if alpha is None else read_number(alpha, "alpha")
        coordinates = Coordinates(kind, parts.n_columns, parts.names, alpha)
    else:
        n_parts = fitted.loadings.shape[1]
        parts = read_table(data, "parts", columns=fitted.part_names, n_columns=n_parts)
        own = copy.deepcopy(fitted)
        coordinates = Coordinates(kind, n_parts, fitted.part_names or parts.names, None, own)
    coordinates.check(parts, workers)
    return parts, coordinates


def fit_coordinates(
    coordinates: Coordinates, parts: Table, n_components: Any, workers: int | None
) -> tuple[Coordinates, Floats]:
    """Fit the reduction, if one is due, and give the coordinates of the checked parts."""
    if n_components is None:
        return coordinates, coordinates.apply(parts, workers)
    if coordinates.kind == "pca":
        reduction = fit_pca(parts, n_components, True, workers)
    else:
        reduction = fit_epca(parts, n_components, True, workers)
    return replace(coordinates, reduction=reduction), np.asarray(reduction.scores)
