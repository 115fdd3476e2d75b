"""What α-kNN and α-kernel regression share: their inputs, their distance and their output."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._geometry.frechet import read_powers, storing
from .._kernels.frechet import Powers, Sink
from .._kernels.nearest import Metric
from .._runtime.parallel import map_ranges, rows_per_task, sum_ranges
from .._runtime.progress import progress_bar
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import (
    Table,
    check_finite,
    check_fits_in_memory,
    check_same_rows,
    read_flag,
    read_grid,
    read_table,
    reject_cells,
)
from .._tables.labels import label

_LARGEST_PREDICTOR = 1e300
_SCALED_EXPONENT = 480  # squares, and sums of them, stay finite


@dataclass(frozen=True)
class Problem:
    """Training rows and queries."""

    x: Table
    y: Table
    queries: Table
    powers: Powers
    metric: Metric
    unit: float  # what a distance of 1 has become under the metric's scales
    y_rows: Ints | None = None  # where the rows of x are in y, if x is a subset

    def responses(self, ids: Ints) -> Floats:
        return self.y.take(ids if self.y_rows is None else self.y_rows[ids])


class Method(Protocol):
    """A grid of neighbourhoods: values of k, or of h."""

    @property
    def grid(self) -> np.ndarray: ...

    @property
    def squared(self) -> bool: ...

    def check_rows(self, n_rows: int, what: str) -> None:
        """Raise if the grid needs more training rows."""

    def sweep(
        self,
        problem: Problem,
        sink_for: Callable[[int, int], Sink],
        collect: Callable[[tuple[Sink, int]], object],
        workers: int | None,
    ) -> None:
        """Send the means for each range of queries to its sink, then collect (sink, its size)."""


def read_training(x: Data, y: Data) -> tuple[Table, Table]:
    tables = read_table(x, "x", vector="column"), read_table(y, "y", vector="column")
    check_same_rows(*tables)
    return tables


def largest_predictor(table: Table, workers: int | None) -> float:
    largest = check_finite(table, workers).largest
    if largest > _LARGEST_PREDICTOR:
        what = "a value too large to subtract ({:g})"
        reject_cells(table, lambda x: np.abs(x) > _LARGEST_PREDICTOR, what, "Rescale that column.")
    return largest


def column_deviations(x: Table, workers: int | None) -> Floats:
    """Standard deviations with divisor n, for columns of any size and offset."""
    origin, step = x.rows(0, 1).T, rows_per_task(x.n_columns)

    def offsets(start: int, stop: int) -> Floats:
        return np.subtract(x.rows(start, stop).T, origin, order="C")

    reaches = map_ranges(lambda *span: np.abs(offsets(*span)).max(axis=1), x.n_rows, step, workers)
    reach = np.max(reaches, axis=0)
    divisor = np.where(reach > 0, reach, 1.0)[:, None]

    def moments(start: int, stop: int) -> tuple[Floats, Floats]:
        scaled = offsets(start, stop) / divisor
        return scaled.sum(axis=1), np.square(scaled).sum(axis=1)

    first, second = sum_ranges(moments, x.n_rows, step, workers)
    return reach * np.sqrt(second / x.n_rows - (first / x.n_rows) ** 2)


def choose_metric(
    x: Table, largest: float, squared: bool, standardize: bool, workers: int | None
) -> tuple[Metric, float]:
    """The metric, and its `unit`."""
    if read_flag(standardize, "standardize"):
        deviations = column_deviations(x, workers)
        # A constant column adds the same to every distance, so it gets next to no weight.
        scales = 1 / np.where(deviations > 0, deviations.clip(min=1e-300), _LARGEST_PREDICTOR)
        return Metric(scales, squared), 1.0
    # A power of two changes no rounding, and keeps squares from overflow and underflow.
    unit = math.ldexp(1.0, min(_SCALED_EXPONENT - math.frexp(largest)[1], 1000))
    return Metric(np.full(x.n_columns, unit), squared), unit


def predict_grid(
    name: str,
    method: Method,
    several_cells: bool,
    data: tuple[Table, Table, Data],
    alpha: Data,
    *,
    close_powers: bool,
    standardize: bool,
    workers: int | None,
    progress: bool,
) -> Labelled:
    x, y, x_new = data
    queries = read_table(x_new, "x_new", vector="column", columns=x.columns, n_columns=x.n_columns)
    alphas, several_alphas = read_grid(alpha, "alpha")
    method.check_rows(x.n_rows, "x has")
    shape = (len(alphas), len(method.grid), queries.n_rows, y.n_columns)
    check_fits_in_memory(shape, "The result", "Pass a smaller grid, or x_new in batches.")
    largest = max(largest_predictor(x, workers), largest_predictor(queries, workers))
    powers = read_powers(y, alphas, close_powers, workers)
    metric, unit = choose_metric(x, largest, method.squared, standardize, workers)

    out = np.empty(shape)
    with progress_bar(name, queries.n_rows, progress) as advance:
        method.sweep(
            Problem(x, y, queries, powers, metric, unit),
            lambda start, _: storing(out, start),
            lambda done: advance(done[1]),
            workers,
        )
    out = out.reshape(shape[:1] * several_alphas + shape[1:2] * several_cells + shape[2:])
    if out.ndim > 2 or (queries.index is None and y.index is None):
        return out
    return label(out, queries.index, y.columns)
