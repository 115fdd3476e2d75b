"""Coordinates for a model that another library fits, and the effects of parts from that fit."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._fitting.inference import wald
from .._fitting.observations import Observations
from .._geometry.bases import check_basis
from .._runtime.blas import serial_blas
from .._runtime.typing import Data, Floats, Labelled
from .._tables import check_finite, read_number, read_table
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label_rows
from .._tables.names import find_columns
from . import effects
from .composition_terms import CompositionTerms, whiten_terms
from .coordinates import Coordinates, choose_coordinates, read_composition

_ASYMMETRY = 1e-6  # in units of correlation


def _contrast(
    own: Coordinates,
    coef: Floats,
    cov: Floats,
    df: float | None,
    level: float,
    contrasts: effects.Contrasts,
) -> dict[str, Floats]:
    rows = contrasts(own)
    return wald(rows @ coef, np.sqrt(np.maximum((rows @ cov * rows).sum(axis=1), 0.0)), df, level)


@dataclass(frozen=True, eq=False, repr=False)
class CoordinateMap:
    """What `coordinates` returns.

    Its methods take an outside fit's coefficients as a Series and their covariance as a frame, and
    pick the entries called `names`. Arrays will do if they hold just those, in that order. With
    `df`, tests use Student's t in place of the normal distribution.

    Attributes
    ----------
    names : list
        The columns that `transform` gives.
    """

    _coordinates: Coordinates = field(kw_only=True)

    @property
    def names(self) -> list[Hashable]:
        return self._coordinates.terms

    @lazy_for_dask("parts", columns=lambda space: space.names)
    def transform(self, parts: Data, *, workers: int | None = None) -> Labelled:
        """The coordinates of each row. A frame is matched by name, and gives a frame."""
        table = self._coordinates.read(parts, "parts")
        self._coordinates.check(table, workers)
        with serial_blas():
            return label_rows(self._coordinates.apply(table, workers), table, self.names)

    def _positions(self, labels: Any, count: int, name: str) -> list[int]:
        names = self.names
        if labels is None and count != len(names):
            raise ValueError(
                f"{name} has {count} entries without names, but there are {len(names)} "
                "coordinates. Label them, as in pd.Series(fit.params, fit.model.exog_names)."
            )
        found = None if labels is None else find_columns(labels, names, name)
        return list(range(count)) if found is None else found

    def _inference(
        self, coef: Data, cov: Data, df: float | None, level: float
    ) -> effects.Inference:
        if self._coordinates.is_truncated:
            raise ValueError(
                "Truncated coordinates bias every statement about a single part. For effects, fit "
                "the model on coords='ilr'."
            )
        estimates, matrix = read_table(coef, "coef"), read_table(cov, "cov")
        if estimates.n_rows != 1 or matrix.n_rows != matrix.n_columns:
            raise ValueError(
                f"coef must be a vector and cov a square matrix; got shapes {estimates.shape} and "
                f"{matrix.shape}."
            )
        chosen = self._positions(estimates.names, estimates.n_columns, "coef")
        # An unlabelled covariance of the same size is in the order of the coefficients.
        follows = matrix.names is None and matrix.n_columns == estimates.n_columns
        columns = chosen if follows else self._positions(matrix.names, matrix.n_columns, "cov")
        rows = (
            columns if matrix.index is None else self._positions(matrix.index, matrix.n_rows, "cov")
        )
        values, block = estimates.values[:, chosen], matrix.values[np.ix_(rows, columns)]
        for part, name in ((values, "coef"), (block, "cov")):
            check_finite(replace(read_table(part, name), columns=self.names))
        scale = np.sqrt(np.abs(np.outer(block.diagonal(), block.diagonal()))) + 1e-300
        if (
            np.abs((block - block.T) / scale).max() > _ASYMMETRY
            or np.linalg.eigvalsh(block / scale)[0] < -_ASYMMETRY
        ):
            raise ValueError(
                "cov is not a covariance matrix of the coordinates' coefficients. Check that the "
                "fit converged."
            )
        freedom = None if df is None else read_number(df, "df", positive=True)
        return partial(_contrast, self._coordinates, values[0], block, freedom, level)

    def part_effects(
        self, coef: Data, cov: Data, *, df: float | None = None, level: float = 0.95
    ) -> Labelled:
        """As `GLMResult.part_effects`."""
        return effects.part_effects(self._coordinates, self._inference(coef, cov, df, level))

    def reallocate(
        self,
        coef: Data,
        cov: Data,
        source: Hashable,
        target: Hashable,
        amount: Data,
        *,
        at: Data,
        df: float | None = None,
        level: float = 0.95,
    ) -> Labelled:
        """As `GLMResult.reallocate`."""
        infer = self._inference(coef, cov, df, level)
        return effects.reallocate(self._coordinates, infer, source, target, amount, at, None)

    def reallocations(
        self,
        coef: Data,
        cov: Data,
        amount: Data,
        *,
        at: Data,
        df: float | None = None,
        level: float = 0.95,
    ) -> Labelled:
        """As `GLMResult.reallocations`."""
        infer = self._inference(coef, cov, df, level)
        return effects.reallocations(self._coordinates, infer, amount, at, None)

    def __repr__(self) -> str:
        own = self._coordinates
        return f"{own.kind} coordinates of {own.n_parts} parts: {self.names!r:.300}"


def coordinates(
    parts: Data, coords: Any = "ilr", *, alpha: float | None = None, basis: Data = None
) -> CoordinateMap:
    """Turn a composition into predictors for any model, and read that model's fit as effects.

    Parameters
    ----------
    parts : (n, D) array or frame
        It gives the parts' names and, for "nonzero", which indicators of presence are needed.
    coords : "ilr", "raw", "alpha", "nonzero" or Reduction
        As in `glm`.
    alpha : float
        For "alpha".
    basis : (D - 1, D) array or frame
        For "ilr", as in `ilr`.

    Returns
    -------
    CoordinateMap

    Examples
    --------
    >>> space = cb.coordinates(pd.DataFrame({"sleep": [8, 7], "wake": [16, 17]}))
    >>> space.part_effects(pd.Series({"age": 3.0, "ilr1": 2**0.5}), np.eye(2))["coef"].round(6)
    part
    sleep    1.0
    wake    -1.0
    Name: coef, dtype: float64
    """
    if isinstance(coords, str) and coords in ("pca", "epca"):
        raise ValueError(
            f"coords={coords!r} has to be fitted first. Pass {coords}(parts, k) instead."
        )
    table = read_composition(parts, coords)
    own = choose_coordinates(table, coords, None, alpha)
    own.check(table, None)
    if basis is not None:
        if own.kind != "ilr":
            raise ValueError("basis applies only to coords='ilr'. Leave it out.")
        contrasts = read_table(basis, "basis", columns=table.names, n_columns=table.n_columns)
        check_basis(contrasts)
        own = replace(own, basis=contrasts.whole().copy())
    if own.indicated:
        terms, rows = (
            CompositionTerms(own),
            Observations(None, table, n_given=table.n_rows, n_observations=table.n_rows),
        )
        with serial_blas():
            dropped = whiten_terms(terms, terms.attach(rows), None).design.dropped
        own = replace(
            own, indicated=tuple(j for j in own.indicated if own.n_parts + j not in dropped)
        )
    return CoordinateMap(_coordinates=own)
