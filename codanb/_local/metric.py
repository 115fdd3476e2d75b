"""The distance between rows of predictors: its range, and each predictor's scale."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.nearest import Queries
from .._runtime.parallel import map_ranges, rows_per_task, sum_ranges
from .._runtime.typing import Floats, Ints
from .._tables import Table, check_finite, conform, reject_cells

NO_FOLDS = np.empty(0, np.int64)
LARGEST_PREDICTOR = 1e300
_SCALED_EXPONENT = 420  # squares stay finite for any query near enough to tell two rows apart
_OUTLIER, _WIDEST_RATIO = 1e200, 1e250  # beyond that ratio, the least gaps' squares underflow
_LEAST_SHARE_LEFT = 0.01  # of a sum of squares, for a difference of such sums to be accurate
_STEADY_BITS = 36


class Metric(NamedTuple):
    scales: Floats  # (1, p), or a row for each fold
    squared: bool
    unit: float  # what a distance of 1 has become under the scales

    def queries(self, points: Floats, folds: Ints = NO_FOLDS) -> Queries:
        return Queries(points, folds, self.scales, self.squared)

    def steadied(self) -> "Metric":
        """Without the scales' last bits, which depend on the order of the rows and break ties."""
        mantissas, exponents = np.frexp(self.scales)
        rounded = np.round(mantissas * 2.0**_STEADY_BITS) / 2.0**_STEADY_BITS
        return self._replace(scales=np.ldexp(rounded, exponents))


def some_queries(queries: Queries, places: Ints) -> Queries:
    points, folds, scales, squared = queries
    chosen = conform(points.take(places, axis=0))
    return Queries(chosen, folds[places] if len(folds) else folds, scales, squared)


def largest_predictor(table: Table, workers: int | None) -> float:
    _, smallest, largest, _ = check_finite(table, workers)
    if largest > LARGEST_PREDICTOR:
        what = "a value too large to subtract ({:g})"
        reject_cells(table, lambda x: np.abs(x) > LARGEST_PREDICTOR, what, "Rescale that column.")
    if largest > _OUTLIER and largest > _WIDEST_RATIO * smallest:
        what = "a value so large ({:g}) that the distances among the others would vanish"
        reject_cells(table, lambda x: np.abs(x) > _OUTLIER, what, "Correct it, or drop the row.")
    return largest


class Moments(NamedTuple):
    """Of columns of any size and offset."""

    n_rows: int
    origin: Floats  # the first row
    means: Floats  # less the origin
    deviations: Floats  # with divisor n

    def merged(self, other: "Moments") -> "Moments":
        n_rows = self.n_rows + other.n_rows
        gaps = (other.origin - self.origin) + (other.means - self.means)
        ours, theirs = math.sqrt(self.n_rows / n_rows), math.sqrt(other.n_rows / n_rows)
        within = np.hypot(ours * self.deviations, theirs * other.deviations)
        means = self.means + other.n_rows / n_rows * gaps
        return Moments(n_rows, self.origin, means, np.hypot(within, ours * theirs * gaps))


def column_deviations(x: Table, workers: int | None) -> Floats:
    return column_moments(x, workers).deviations


def column_moments(x: Table, workers: int | None) -> Moments:
    step = rows_per_task(x.n_columns)

    def columns(start: int, stop: int) -> Floats:
        return np.subtract(x.rows(start, stop).T, x.rows(0, 1).T, order="C")

    reaches = map_ranges(lambda *span: np.abs(columns(*span)).max(axis=1), x.n_rows, step, workers)
    reach = np.max(reaches, axis=0)
    divisor = np.where(reach > 0, reach, 1.0)[:, None]

    def mean_power(power: int, centre: Floats | float) -> Floats:
        def task(start: int, stop: int) -> tuple[Floats]:
            gaps = columns(start, stop) / divisor - centre
            return ((gaps**power).sum(axis=1, keepdims=True),)

        return sum_ranges(task, x.n_rows, step, workers)[0] / x.n_rows

    means = mean_power(1, 0.0)
    deviations = reach * np.sqrt(mean_power(2, means)[:, 0])
    return Moments(x.n_rows, x.rows(0, 1)[0].copy(), reach * means[:, 0], deviations)


def deviations_without_each_fold(x: Table, folds: Ints, workers: int | None) -> Floats:
    """(folds, p), in time that does not grow with their number."""
    n_left = len(folds) - np.bincount(folds)
    deviations = np.zeros((len(n_left), x.n_columns))
    for j, unit in enumerate(column_deviations(x, workers)):
        if not unit:
            continue
        column = conform(x.column_arrays()[j])
        scores = (column - column[0]) / unit
        scores -= scores.mean()
        first, second = (np.bincount(folds, values) for values in (scores, scores * scores))
        left = second.sum() - second - (first.sum() - first) ** 2 / n_left
        deviations[:, j] = unit * np.sqrt(left.clip(min=0) / n_left)
        for fold in np.flatnonzero(left < _LEAST_SHARE_LEFT * second.sum()):
            rest = column[folds != fold, None]
            deviations[fold, j] = column_deviations(Table("x", rest, rest.shape), workers)[0]
    return deviations


def plain_metric(n_columns: int, largest: float, squared: bool) -> Metric:
    # A power of two changes no rounding, and keeps squares from overflow and underflow.
    unit = math.ldexp(1.0, min(_SCALED_EXPONENT - math.frexp(largest)[1], 1000))
    return Metric(np.full((1, n_columns), unit), squared, unit)


def standard_metric(deviations: Floats, squared: bool) -> Metric:
    # A constant column adds the same to every distance, so it gets next to no weight.
    scales = 1 / np.where(deviations > 0, deviations.clip(min=1e-300), LARGEST_PREDICTOR)
    return Metric(np.atleast_2d(scales), squared, 1.0)
