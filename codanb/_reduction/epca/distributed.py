"""EPCA's passes over Dask partitions. Workers keep nothing, so each pass finds the scores anew."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.logratio import CLR, to_coordinates
from ..._runtime.parallel import map_ranges, rows_per_task, sum_ranges
from ..._runtime.typing import Floats, Ints
from ..._tables import Table, check_parts
from ..result import check_range
from ..spread import SpreadParts
from .descent import descend
from .loss import Point, ProfiledLoss, check_size, rounding_blur
from .null import null_centre, null_losses
from .rows import Rows

_SAMPLE_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 1 << 22, 1 << 10, 1 << 16
# A sample that stands for the rows well converges in fewer. After these, its curvature is dropped.
_SWEEPS_ON_SAMPLED_CURVATURE = 8


class Survey(NamedTuple):
    sizes: dict[int, int]  # the rows in each partition
    totals: Floats  # of exp(clr)
    largest_log: float

    @property
    def n_rows(self) -> int:
        return sum(self.sizes.values())

    def merged(self, other: "Survey") -> "Survey":
        largest = max(self.largest_log, other.largest_log)
        return Survey(self.sizes | other.sizes, self.totals + other.totals, largest)


def _clr(parts: Table, start: int, stop: int) -> Floats:
    logs = np.empty((stop - start, parts.n_columns))
    to_coordinates(parts.rows(start, stop), CLR, 0, logs)
    return logs


def _step(parts: Table) -> int:
    return max(256, rows_per_task(2 * parts.n_columns))


def _check_and_survey(number: int, parts: Table, workers: int) -> Survey:
    check_parts(parts, zeros=False, workers=workers)
    check_range(parts)

    def task(start: int, stop: int) -> tuple[Floats, float]:
        logs = _clr(parts, start, stop)
        return np.einsum("ij->j", np.exp(logs)), float(logs.max())

    totals, largest = zip(*map_ranges(task, parts.n_rows, _step(parts), workers), strict=True)
    return Survey({number: parts.n_rows}, np.sum(totals, axis=0), max(largest))


def take_survey(spread: SpreadParts) -> Survey:
    return spread.reduce(_check_and_survey, Survey.merged)


def _sample_and_sum(
    number: int, parts: Table, workers: int, chosen: dict[int, Ints], centre: Floats | float
) -> tuple[list[Floats], float]:
    def task(start: int, stop: int) -> tuple[float]:
        logs = _clr(parts, start, stop)
        return (float(null_losses(logs, np.exp(logs), centre).sum()),)

    (null_loss,) = sum_ranges(task, parts.n_rows, _step(parts), workers)
    return [parts.take(chosen[number])], null_loss


def sample_and_null_loss(
    spread: SpreadParts, survey: Survey, n_components: int, center: bool
) -> tuple[Table, float]:
    """The sample has the same rows, in their order, however they are partitioned."""
    like, n_rows = spread.like, survey.n_rows
    size = min(_MOST_SAMPLED, max(_FEWEST_SAMPLED, _SAMPLE_CELLS // like.n_columns))
    size = min(n_rows, max(size, 2 * n_components))
    check_size(size, like.n_columns, n_components)
    rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    starts = np.cumsum([0, *survey.sizes.values()])[:-1]
    shares = np.split(rows, rows.searchsorted(starts[1:]))
    chosen = {n: own - start for n, own, start in zip(survey.sizes, shares, starts, strict=True)}
    centre = null_centre(survey.totals / n_rows) if center else 0.0
    blocks, null_loss = spread.total(_sample_and_sum, chosen, centre)
    sample = np.concatenate(blocks)
    return Table(like.name, sample, sample.shape, like.columns), null_loss / n_rows


def _sum_at(
    number: int,
    parts: Table,
    workers: int,
    at: tuple[Floats, float, float],
    measure: Callable[..., tuple[Any, ...]],
    *options: Any,
) -> tuple[Any, ...]:
    """`at` is the basis, the slack in the loss, and the weight of a row."""
    basis, slack, weight = at
    basis = np.array(basis, order="C")  # writable, for one compilation

    def task(start: int, stop: int) -> tuple[Any, ...]:
        weights = np.full(stop - start, weight)
        loss = ProfiledLoss(_clr(parts, start, stop), weights, len(basis) - 1, 1)
        return measure(loss, loss.evaluate(basis, None, slack), *options)

    return sum_ranges(task, parts.n_rows, _step(parts), workers)


def _derivatives(loss: ProfiledLoss, point: Point) -> tuple[float, Floats, Floats, Floats]:
    return point.loss, point.gradient, point.metric, loss.score_products(point)


def _curvature(loss: ProfiledLoss, point: Point, direction: Floats, exact: bool) -> tuple[Floats]:
    return loss.curvature(point, direction.copy(), exact)[:1]


@dataclass(slots=True)
class SpreadPoint(Point):
    """Its `scores` are the sample's."""

    products: Floats  # the mean products of all rows' scores, followed by a one


class SpreadLoss(ProfiledLoss):
    """The loss and the gradient of all rows. The curvature is a sample's, which costs no pass."""

    def __init__(
        self,
        spread: SpreadParts,
        survey: Survey,
        sample: Rows,
        n_components: int,
        workers: int | None,
    ):
        super().__init__(sample.logs, sample.weights, n_components, workers)
        self._spread, self._weight, self._trusts_sample = spread, 1 / survey.n_rows, True
        self._blur = rounding_blur(survey.largest_log, survey.totals.sum() * self._weight)

    def evaluate(self, basis: Floats, scores: Floats | None, slack: float) -> SpreadPoint:
        sums = self._spread.total(_sum_at, (basis, slack, self._weight), _derivatives)
        return SpreadPoint(basis, super().evaluate(basis, None, slack).scores, *sums)

    def curvature(self, point: Point, direction: Floats, exact: bool) -> tuple[Floats, Floats]:
        product, response = super().curvature(point, direction, exact)
        if not self._trusts_sample:
            at = point.basis, 0.0, self._weight
            (product,) = self._spread.total(_sum_at, at, _curvature, direction, exact)
        return product, response

    def minimise(
        self, basis: Floats, center: bool, limits: tuple[int, float], advance: Callable[[int], None]
    ) -> tuple[Any, bool, int]:
        """As `descend`, and its point is a `SpreadPoint`."""
        max_sweeps, tol = limits
        first = min(max_sweeps, _SWEEPS_ON_SAMPLED_CURVATURE), tol
        start = self.evaluate(basis, None, 0.0)
        point, converged, n_first = descend(self, start, center, first, advance)
        if converged or n_first == max_sweeps:
            return point, converged, n_first
        self._trusts_sample, rest = False, (max_sweeps - n_first, tol)
        point, converged, n_more = descend(self, point, center, rest, advance)
        return point, converged, n_first + n_more
