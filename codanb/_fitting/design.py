"""Predictors as a design, with the one check for collinear columns.

Numeric columns are made orthonormal, or nearly so, and then neither the unit nor the origin of a
predictor affects the arithmetic. The design is formed chunk by chunk, and never held whole.
"""

import contextlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from .._kernels import design as kernels
from .._kernels.design import BASELINE, Terms
from .._runtime.errors import CollinearityError
from .._runtime.typing import Floats, Ints
from .._tables import check_fits_in_memory
from .._tables.names import quote
from .layout import Layout, Wording
from .lazy import lazy
from .source import Chunk, RowSource

# A numeric column is collinear if the earlier ones leave less than this share of its variance,
_LEAST_NEW_VARIANCE = 1e-12
# or if what they leave is no more than the rounding of its values.
_ROUNDING = 4 * 2.0**-52
# An indicator can follow from hundreds of others, whose rounding adds up.
_LEAST_NEW_SHARE, _SUMMED_ROUNDING = 1e-9, 1e-13
# Columns with variance inflation factors below this are only scaled, which spares every pass a
# matrix product.
_HARMLESS_INFLATION = 10.0


@dataclass(frozen=True, eq=False)
class Design:
    """Its dense columns are `[1, (x - centre) / scale] @ whitening`, and the levels follow them."""

    layout: Layout
    centre: Floats
    scale: Floats
    whitening: Floats
    dropped: tuple[int, ...] = ()  # optional columns of the layout that follow from the others

    @property
    def n_dense(self) -> int:
        return self.whitening.shape[1]

    @property
    def n_columns(self) -> int:
        return self.n_dense + sum(self.layout.level_counts)

    @lazy
    def kept(self) -> Ints:
        """The positions among the layout's names of the terms that are fitted."""
        return np.flatnonzero(
            [column not in self.dropped for column in self.layout.columns.tolist()]
        )

    @property
    def names(self) -> list[Hashable]:
        return [self.layout.names[i] for i in self.kept]

    @lazy
    def _dense_map(self) -> tuple[Floats, Floats]:
        """A scale and a matrix that give the dense columns. A diagonal one joins the scale."""
        if self.dropped or np.count_nonzero(self.whitening) > self.n_dense:
            return self.scale, self.whitening
        return self.scale / self.whitening.diagonal()[1:], self.whitening[:0]

    def _own(self, chunk: Chunk) -> Chunk:
        return chunk.of_precision if self.layout.of_precision else chunk

    def _project(self, chunk: Chunk, scale: Floats, matrix: Floats) -> Floats:
        out = np.empty((matrix.shape[1], chunk.size))
        found = chunk.observations
        take_ilr = found.derive is None and found.parts is not None
        kernels.write_dense(
            chunk.covariates, chunk.derived, take_ilr, self.centre, scale, matrix, out
        )
        return out

    def _indicators(self, chunk: Chunk) -> Ints:
        out, first = np.empty((len(chunk.codes), chunk.size), np.int64), self.n_dense
        for row, codes, count in zip(out, chunk.codes, self.layout.level_counts, strict=True):
            np.take(
                np.append(BASELINE, np.arange(first, first + count)), codes, out=row, mode="clip"
            )
            first += count
        return out

    def terms(self, chunk: Chunk) -> Terms:
        chunk = self._own(chunk)
        return Terms(
            self._project(chunk, *self._dense_map), self._indicators(chunk), self.n_columns
        )

    def predict(self, chunk: Chunk, coef: Floats) -> Floats:
        """A row for each linear predictor, with no offset. It needs no whitened columns."""
        chunk = self._own(chunk)
        on_predictors = np.einsum("ij,jk->ik", self.whitening, coef[: self.n_dense], order="C")
        eta = self._project(chunk, self.scale, on_predictors)
        for columns in self._indicators(chunk):
            eta += np.vstack([coef, np.zeros(len(eta))]).T[:, columns]  # BASELINE is the last
        return eta

    def change(self, columns: Ints, amounts: Floats) -> Floats:
        """How the design's rows change if these numeric columns of the layout move so far."""
        out = np.zeros((len(amounts), self.n_columns))
        out[:, : self.n_dense] = (amounts / self.scale[columns - 1]) @ self.whitening[columns]
        return out

    @lazy
    def _to_numeric(self) -> Floats:
        """From coefficients on the dense columns to those on the scaled, uncentred predictors."""
        matrix = self.whitening.copy()
        matrix[0] -= (self.centre / self.scale) @ matrix[1:]
        return matrix

    @lazy
    def units(self) -> Floats:
        """What to divide `to_terms` by. It is kept apart so that no square overflows."""
        ones = np.ones(self.n_columns - self.n_dense)
        return np.concatenate([[1.0], self.scale, ones])[self.layout.columns[self.kept], None]

    def to_terms(self, coef: Floats) -> Floats:
        """Coefficients with a row for each column of the design, as a row for each of `names`."""
        columns = np.concatenate([self._to_numeric @ coef[: self.n_dense], coef[self.n_dense :]])
        return columns[self.layout.columns[self.kept]]

    def term_variances(self, covariances: Floats) -> Floats:
        """The variances of `to_terms`, with a column for each of a stack of covariances."""
        dense, matrix = self.n_dense, self._to_numeric
        numeric = (matrix @ covariances[:, :dense, :dense] * matrix).sum(axis=2)
        columns = np.hstack([numeric, covariances.diagonal(0, 1, 2)[:, dense:]])
        return np.maximum(columns.T[self.layout.columns[self.kept]], 0.0)


def plain_design(layout: Layout) -> Design:
    """The predictors as they are."""
    size = layout.n_numeric
    return Design(layout, np.zeros(size), np.ones(size), np.eye(size + 1))


def as_matrix(terms: Terms) -> Floats:
    """The design's rows, with indicators written out."""
    out = np.zeros((terms.dense.shape[1], terms.n_columns + 1))  # the last takes the baselines
    out[:, : len(terms.dense)] = terms.dense.T
    np.put_along_axis(out, terms.indicators.T, 1.0, axis=1)
    return out[:, :-1]


def symmetric(lower: Floats) -> Floats:
    """Complete a matrix, or a stack of them, from its lower triangle."""
    positions = np.arange(lower.shape[-1])
    return np.where(positions[:, None] >= positions, lower, lower.mT)


def gram_sums(terms: Terms, curvature: Floats, weights: Floats) -> Floats:
    """The lower triangle of the sum of `weight * curvature * x x'`."""
    rows = np.array(curvature, ndmin=2)
    return kernels.weighted_sums(terms, rows[:0], rows, weights)[1]


@dataclass(frozen=True, eq=False)
class Whitened:
    """Rows under their design, and what was learned on the way."""

    rows: RowSource
    design: Design
    wording: Wording
    moments: Floats  # lower triangle of the mean of x x', before whitening

    @lazy
    def gram(self) -> Floats:
        """The weighted sum of x x' under the design."""
        design, n_raw = self.design, len(self.design.whitening)
        moments = symmetric(self.moments) * self.rows.observations.n_observations
        for _ in range(2):
            moments = np.vstack([design.whitening.T @ moments[:n_raw], moments[n_raw:]]).T
        return np.ascontiguousarray(moments)

    def name_columns(self, coef: Floats) -> str:
        """Name the predictors that count in a combination of the design's columns."""
        design = self.design
        raw = np.append(design.whitening @ coef[: design.n_dense], coef[design.n_dense :])
        return self.wording(raw, np.sqrt(self.moments.diagonal()), design.scale)


def check_enough_rows(name: str, n_rows: float, n_terms: int) -> None:
    if n_rows <= n_terms:
        remedy = "; lasso takes any number of parts" if name == "parts" else ""
        raise ValueError(
            f"{name} has {n_rows:.0f} row(s), too few for {n_terms} coefficients and their "
            f"standard errors. Pass at least {n_terms + 1} rows, or fewer predictors{remedy}."
        )


def _means(chunk: Chunk, share: float) -> tuple[Floats, Floats]:
    columns = chunk.terms.dense[1:] * share
    return columns.sum(axis=1), np.abs(columns).sum(axis=1)


def _moments(chunk: Chunk) -> tuple[Floats]:
    return (gram_sums(chunk.terms, chunk.terms.dense[0], chunk.weights),)


def whiten(rows: RowSource, wording: Wording, validate: Callable[[], object]) -> Whitened:
    """Learn the design of unchecked predictors. `validate` raises if their values are at fault."""
    shape = (8, wording.layout.n_columns, wording.layout.n_columns)
    check_fits_in_memory(shape, "The normal equations", "Use fewer predictors or categories.")
    # Any rough centre and scale will do, so all rows are read for them only if the first mislead.
    if rows.head() is not rows:
        with contextlib.suppress(ValueError):
            return _whiten(rows, type(rows).head, wording)
    try:
        return _whiten(rows, lambda every: every, wording)
    except ValueError as error:
        failure = error
    validate()
    raise failure


def _whiten(
    rows: RowSource, choose: Callable[[RowSource], RowSource], wording: Wording
) -> Whitened:
    layout, plain = wording.layout, plain_design(wording.layout)
    sample = choose(rows.with_design(plain))
    centre, magnitude = sample.reduce(_means, 1 / sample.n_rows)
    scaled = Design(layout, centre, np.where(magnitude > 1e-300, magnitude, 1.0), plain.whitening)
    (moments,) = rows.with_design(scaled).reduce(_moments)
    moments /= moments[0, 0]
    design = _orthonormalise(scaled, moments, wording)
    return Whitened(rows.with_design(design), design, wording, moments)


def _least_pivots(design: Design, moments: Floats) -> Floats:
    layout, squares = design.layout, moments.diagonal()
    noise = np.full(layout.n_numeric, _ROUNDING)
    noise[layout.first_derived - 1 :] += (
        layout.resolution / design.scale[layout.first_derived - 1 :]
    )
    least = _LEAST_NEW_SHARE * squares + _SUMMED_ROUNDING
    required = np.ones(1 + layout.n_numeric, bool)
    required[[layout.first_derived + i for i in layout.optional]] = False
    numeric = _LEAST_NEW_VARIANCE * squares[: len(required)] + np.append(0.0, noise**2)
    least[: len(required)] = np.where(
        required, numeric, np.maximum(numeric, least[: len(required)])
    )
    return least


def _orthonormalise(design: Design, moments: Floats, wording: Wording) -> Design:
    from scipy.linalg.lapack import dpotrf, dtrtri

    layout = design.layout
    least = _least_pivots(design, moments)
    optional = [layout.first_derived + i for i in layout.optional]
    required = np.delete(np.arange(len(moments)), optional) if optional else np.arange(len(moments))
    factor, failed = dpotrf(
        moments[np.ix_(required, required)] if optional else moments, lower=True
    )
    sound = factor.diagonal() ** 2 > least[required]
    if failed:
        sound[failed - 1] = False
    if not sound.all():
        raise _collinearity(design, moments, required[: sound.argmin() + 1], least, wording)

    dropped: list[int] = []
    dense = np.arange(1 + layout.n_numeric)
    if optional:
        dropped = _redundant(symmetric(moments), factor, required, optional, least)
        dense = np.delete(dense, dropped)
        factor, _ = dpotrf(moments[np.ix_(dense, dense)], lower=True)
    whitening = np.zeros((1 + layout.n_numeric, len(dense)))
    whitening[dense] = dtrtri(factor[: len(dense), : len(dense)], lower=True)[0].T
    squares = moments.diagonal()[: len(whitening)]
    if not dropped and (np.square(whitening).sum(axis=1) * squares).max() < _HARMLESS_INFLATION:
        whitening = np.diag(squares**-0.5)
    return replace(design, whitening=whitening, dropped=tuple(dropped))


def _redundant(
    moments: Floats, factor: Floats, required: Ints, optional: list[int], least: Floats
) -> list[int]:
    """The optional columns that follow from the required ones and from those before them."""
    from scipy.linalg import solve_triangular

    explained = solve_triangular(factor, moments[required][:, optional], lower=True)
    left = moments[np.ix_(optional, optional)] - explained.T @ explained
    dropped = []
    for i, column in enumerate(optional):
        if left[i, i] > least[column]:
            left[i + 1 :, i + 1 :] -= np.outer(left[i + 1 :, i], left[i + 1 :, i] / left[i, i])
        else:
            dropped.append(column)
    return dropped


def _collinearity(
    design: Design, moments: Floats, columns: Ints, least: Floats, wording: Wording
) -> ValueError:
    """The error for the last of `columns`, which follows from the others."""
    layout, earlier, last = design.layout, columns[:-1], columns[-1]
    if not np.isfinite(moments[last, : last + 1]).all():
        name = quote(layout.names[layout.columns.tolist().index(last)])
        return ValueError(f"{layout.name} has values of extreme size in column {name}. Rescale it.")
    combination, deviations = np.zeros(len(moments)), np.ones(len(moments))
    combination[last] = 1.0
    if moments[last, last] - moments[last, 0] ** 2 <= least[last]:
        return CollinearityError(
            f"In {layout.name}, {wording(combination, deviations, design.scale)} is constant, and "
            "so collinear with the intercept. Leave it out: the intercept is added for you."
        )
    known = symmetric(moments[np.ix_(earlier, earlier)])
    combination[earlier] = -np.linalg.solve(known, moments[last, earlier])
    deviations[columns] = np.sqrt(moments.diagonal()[columns])
    return CollinearityError(
        f"In {layout.name}, {wording(combination, deviations, design.scale)} are collinear: one "
        "follows from the others and the intercept. Leave one out. If they are powers of one "
        "variable, centre it first."
    )
