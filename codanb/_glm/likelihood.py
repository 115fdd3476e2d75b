"""A family's likelihood as a function of the coefficients, for the engine."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._fitting.covariance import Dense, Kronecker
from .._fitting.design import Whitened
from .._fitting.likelihood import Solution
from .._fitting.newton import Expansion, Minimum, inverse, minimise_rows
from .._fitting.observations import Observations
from .._fitting.separation import Kind, reject_eventless_levels, reject_separation
from .._fitting.source import Chunk, RowSource, open_rows
from .._kernels.design import linear_predictors, weighted_sums
from .._kernels.families import CURVATURE, EXPECTED, LOSS, SLOPE
from .._runtime.errors import SeparationError
from .._runtime.typing import Floats
from .families import Binomial, Counts, Family
from .foreign import Foreign

_ONE = np.ones((1, 1))


class Response(NamedTuple):
    """What one pass over y and the exposure finds. Means are weighted."""

    least: float
    most: float
    mean: float
    magnitude: float
    exposure: float
    largest_offset: float


def _describe(chunk: Chunk, count: float) -> Response:
    y, shares = chunk.y.values[0], chunk.weights / count
    least, mean = y.min(), shares @ y
    magnitude = mean if least >= 0 else shares @ np.abs(y)
    if chunk.observations.exposure is None:
        return Response(least, y.max(), mean, magnitude, shares.sum(), 0.0)
    offset = chunk.offset
    return Response(
        least, y.max(), mean, magnitude, float(shares @ np.exp(offset)), np.abs(offset).max()
    )


def response_rows(observations: Observations, workers: int | None) -> RowSource:
    """For passes that read no predictors."""
    bare = replace(observations, parts=None, covariates=None, by=None, clusters=None)
    return open_rows(bare, workers, 2)


def describe_response(observations: Observations, family: Family, workers: int | None) -> Response:
    """Refuses a y from which nothing can be learned."""
    chunks = response_rows(observations, workers).collect(_describe, observations.n_observations)
    least, most, mean, magnitude, exposure, largest = np.array(chunks).T
    found = Response(
        least.min(), most.max(), mean.sum(), magnitude.sum(), exposure.sum(), largest.max()
    )
    if found.least == found.most:
        if family.estimates_scale:
            raise ValueError(f"y is {found.most:g} in every row, so there is nothing to explain.")
        if found.most == 0 or (family.is_binary and found.most == 1):
            what = "nothing but events" if found.most else "no events"
            raise SeparationError(
                f"y has {what}: it is {found.most:g} in every row, so nothing can be fitted."
            )
    return found


def linear_predictor(chunk: Chunk, coef: Floats) -> Floats:
    eta = linear_predictors(chunk.terms, coef)[0]
    if chunk.observations.exposure is not None:
        eta += chunk.offset
    return eta


def row_terms(chunk: Chunk, family: Family, coef: Floats) -> Floats:
    return family.rows(linear_predictor(chunk, coef), chunk.y.values[0])


def newton_sums(
    chunk: Chunk, family: Family, coef: Floats, with_shape: bool
) -> tuple[Floats, Floats]:
    """The design's products with the loss and its derivatives, and the Hessian."""
    rows = row_terms(chunk, family, coef)
    values = rows[LOSS:] if with_shape else rows[LOSS : SLOPE + 1]
    return weighted_sums(chunk.terms, values, rows[CURVATURE : CURVATURE + 1], chunk.weights)


def _touches_edge(chunk: Chunk, family: Foreign, coef: Floats) -> bool:
    return family.is_at_edge(linear_predictor(chunk, coef))


def _scoring_sums(chunk: Chunk, family: Family, coef: Floats) -> tuple[Floats, Floats, float]:
    """As `newton_sums`, but with the expected information; and Pearson's statistic."""
    rows, pearson = row_terms(chunk, family, coef), 0.0
    if family.estimates_scale:
        pearson = chunk.weights @ (np.square(rows[SLOPE]) / np.maximum(rows[EXPECTED], 1e-300))
    values, expected = rows[LOSS : SLOPE + 1], rows[EXPECTED : EXPECTED + 1]
    totals, information = weighted_sums(chunk.terms, values, expected, chunk.weights)
    return totals, information, pearson


class _Scoring(Expansion):
    """An expansion whose Hessian is the expected information."""

    pearson: float


@dataclass(frozen=True)
class MeanLikelihood:
    """For a family with no unknown shape, sized for the response."""

    family: Family
    response: Response

    def expand(self, rows: RowSource, point: Floats) -> Expansion:
        totals, hessian = rows.reduce(newton_sums, self.family, point.reshape(-1, 1), False)
        return Expansion(totals[0, 0], totals[:, SLOPE - LOSS], hessian)

    def _score(self, rows: RowSource, point: Floats) -> _Scoring:
        totals, information, pearson = rows.reduce(_scoring_sums, self.family, point.reshape(-1, 1))
        found = _Scoring(totals[0, 0], totals[:, SLOPE - LOSS], information)
        found.pearson = pearson
        return found

    def scores(self, chunk: Chunk, coef: Floats) -> tuple[Floats, Floats]:
        rows = row_terms(chunk, self.family, coef)
        return rows[SLOPE : SLOPE + 1], rows[EXPECTED]

    def start(self, n_columns: int) -> Floats:
        """A constant mean, or a constant rate."""
        point, found = np.zeros(n_columns), self.response
        point[0] = self.family.link(found.mean / found.exposure)
        if not np.isfinite(point[0]):
            point[0] = self.family.link(found.magnitude / found.exposure)
        return point

    def loss_scale(self, rows: RowSource) -> float:
        size = (
            1.0 if self.family.estimates_scale else self.response.magnitude / self.family.loss_unit
        )
        return rows.observations.n_observations * (1 + size * (1 + self.response.largest_offset))

    @property
    def _separable(self) -> Kind | None:
        if self.family.is_binary:
            return "binary"
        return "counts" if self.family.has_log_link and self.response.least <= 0 else None

    def minimise(self, data: Whitened) -> Minimum:
        rows, kind = data.rows, self._separable
        check_levels = cache(partial(reject_eventless_levels, rows))

        def watch(step: Floats) -> None:
            assert kind is not None
            check_levels(kind)
            cells = [np.zeros(len(step)), step] if kind == "binary" else [step]
            reject_separation(data, np.column_stack(cells), kind)

        return minimise_rows(
            lambda some: partial(self.expand, some),
            rows,
            self.start(data.design.n_columns),
            self.loss_scale(rows),
            watch if kind else None,
            self.family.eta_unit,
            None if self.family.is_canonical else partial(self._score, rows),
        )

    def solve(self, data: Whitened) -> Solution:
        if not isinstance(self.family, Foreign):
            return self.finish(data.rows, self.minimise(data))
        # Separation does not depend on the link or the variance, and ours show it most plainly.
        finite = True
        if self._separable and self.response.least >= 0:
            plain = Binomial("binomial") if self.family.is_binary else Counts("poisson")
            finite = replace(self, family=plain).minimise(data).converged
        minimum = self.minimise(data)
        if self._is_at_edge(data.rows, minimum):
            raise ValueError(
                f"The {self.family.name} fit would have means outside the family's range. Give the "
                "family a link that keeps them inside, such as Log() or Logit()."
            )
        return self.finish(data.rows, minimum._replace(converged=minimum.converged and finite))

    def _is_at_edge(self, rows: RowSource, minimum: Minimum) -> bool:
        # The curvature explodes there, so a small step is no sign of a minimum.
        if any(rows.collect(_touches_edge, self.family, minimum.point.reshape(-1, 1))):
            return True
        if minimum.converged:
            return False
        loss, gradient, hessian = minimum.expansion
        if not np.isfinite(loss + gradient.sum() + hessian.sum()):
            return True
        return not np.isfinite(self.expand(rows, minimum.point - inverse(hessian) @ gradient).loss)

    def finish(self, rows: RowSource, minimum: Minimum) -> Solution:
        """The covariance is from the expected information and Pearson's scale, as in R."""
        family, coef = self.family, minimum.point.reshape(-1, 1)
        scale = 1 / family.loss_unit
        last = minimum.expansion
        if not family.is_canonical:
            last = last if isinstance(last, _Scoring) else self._score(rows, minimum.point)
            if family.estimates_scale:
                scale = last.pearson / (rows.observations.n_observations - len(coef))
        loss, _, information = last
        bread = inverse(information)
        return Solution(
            coef=coef,
            loss=float(loss),
            bread=Dense(bread),
            covariance=Kronecker(bread, scale * _ONE),
            inverse_gram=bread,
            typical_information=_ONE,
            estimates_scale=family.estimates_scale,
            converged=minimum.converged,
            n_iter=minimum.n_iter,
        )
