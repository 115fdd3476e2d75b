"""Predictors as an orthonormal design, with the one check for collinear columns.

Every regression is fitted on that design, so neither the unit nor the origin of a predictor has any
effect on the arithmetic. The design is formed block by block, and the predictors are not copied.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import design as kernels
from .._kernels.blocks import BLOCK, Rows
from .._runtime.parallel import map_ranges, rows_per_task, sum_ranges
from .._runtime.typing import Floats
from .._tables import Table, check_finite, check_fits_in_memory, conform

_LISTED_COLUMNS = 12
# If a fit leaves less than this share of a sum of squares, subtraction has lost too many digits.
_LEAST_ACCURATE_SHARE = 1e-3


def rows_as_stored(table: Table, start: int, stop: int) -> Rows:
    """A range of rows for `blocks.load`, which spares frames a transposition."""
    values = table.source[start:stop]
    if values.shape[1] == 1 or values.strides[0] < values.strides[1]:
        return conform(values.T), True
    return conform(values), False


def task_length(width: int) -> int:
    """Rows in a task: whole blocks, and enough to pay for merging a matrix of this width."""
    return BLOCK * max(4, rows_per_task(width) // BLOCK)


def sum_rows(
    kernel: Callable[..., tuple[Any, ...]],
    tables: tuple[Table, ...],
    options: tuple[Any, ...],
    width: int,
    workers: int | None,
) -> tuple[Any, ...]:
    """Add up `kernel(*rows of each table, *options)`, which handles `width` numbers a row."""

    def task(start: int, stop: int) -> tuple[Any, ...]:
        return kernel(*[rows_as_stored(table, start, stop) for table in tables], *options)

    n_rows = tables[0].n_rows
    if workers is None and n_rows <= BLOCK:  # small calls feel every microsecond
        return task(0, n_rows)
    with np.errstate(invalid="ignore", over="ignore"):  # callers look for invalid sums
        return sum_ranges(task, n_rows, task_length(width), workers)


@dataclass(slots=True)
class Design:
    x: Table
    whitening: kernels.Whitening
    spread: Floats  # the variances of the ones and of the scaled predictors
    workers: int | None
    # A remark on a combination of the predictors, in their own units, for error messages.
    explain: Callable[[Floats], str] | None = None

    @property
    def n_terms(self) -> int:
        return self.x.n_columns + 1

    @property
    def centre(self) -> Floats:
        return self.whitening[0][0]

    def matrix(self, start: int, stop: int) -> Floats:
        """The design itself for a range of rows, with a row for each term."""
        out = np.empty((self.n_terms, stop - start))

        def task(a: int, b: int) -> None:
            rows = rows_as_stored(self.x, start + a, start + b)
            kernels.write_design(rows, self.whitening, out, a)

        map_ranges(task, stop - start, task_length(self.n_terms), self.workers)
        return out

    def name_columns(self, combination: Floats, always: int | None = None) -> str:
        """Name the predictors that count in a combination of the centred, scaled ones."""
        weights = np.abs(combination[1:]) * np.sqrt(self.spread[1:])
        counts = weights > 1e-5 * weights.max()
        if always is not None:
            counts[always] = True
        names = [self.x.describe_column(j) for j in np.flatnonzero(counts).tolist()]
        if len(names) > _LISTED_COLUMNS:
            names[_LISTED_COLUMNS - 1 : -1] = [f"{len(names) - _LISTED_COLUMNS} more"]
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        if self.explain is None:
            return listed
        scale = self.whitening[0][1]
        return listed + self.explain(counts * combination[1:] / np.where(scale > 0, scale, 1.0))


def check_enough_rows(name: str, n_rows: int, n_terms: int) -> None:
    if n_rows <= n_terms:
        raise ValueError(
            f"{name} has {n_rows} row(s), too few for {n_terms} coefficients and their standard "
            f"errors. Pass at least {n_terms + 1} rows, or use fewer predictors."
        )


def build_design(
    x: Table,
    workers: int | None,
    resolution: Floats | None = None,
    explain: Callable[[Floats], str] | None = None,
) -> Design:
    """Check unchecked predictors. Variation below a column's `resolution` is taken for noise."""
    n_rows, n_columns = x.source.shape
    check_enough_rows(x.name, n_rows, n_columns + 1)
    check_fits_in_memory((4, n_columns, n_columns), "The normal equations", "Use fewer predictors.")
    (scaling,) = sum_rows(kernels.scaling_sums, (x,), (1.0 / n_rows,), n_columns, workers)
    (gram,) = sum_rows(kernels.gram_sums, (x,), (scaling,), n_columns, workers)
    resolution = np.zeros(n_columns) if resolution is None else resolution
    matrix, dependent = kernels.whitening_matrix(gram, scaling, resolution)
    design = Design(x, (scaling, matrix), gram.diagonal(), workers, explain)
    if dependent >= 0:
        check_finite(x, workers)
        raise ValueError(_describe_collinearity(design, dependent, resolution[dependent - 1]))
    return design


def _describe_collinearity(design: Design, term: int, resolution: float) -> str:
    x, column = design.x, term - 1
    if not math.isfinite(design.spread[term]):
        return f"{x.name} has values of extreme size in {x.describe_column(column)}. Rescale it."
    combination = design.whitening[1][term]
    values = x.values[:, column]
    low, high = float(values.min()), float(values.max())
    if high - low <= max(10 * resolution, 1e-14 * abs(high)):
        design.spread = np.zeros(design.n_terms)
        return (
            f"In {x.name}, {design.name_columns(combination, column)} is constant, and so "
            "collinear with the intercept. Leave it out: the intercept is added for you."
        )
    return (
        f"In {x.name}, {design.name_columns(combination, column)} are collinear: one follows from "
        "the others and the intercept. Leave one out. If they are powers of one variable, centre "
        "it first."
    )


def least_squares(
    design: Design, y: Table, of_log_ratios: bool
) -> tuple[Floats, Floats, Floats] | None:
    """Regress the columns of `y`, or their log-ratios to the first; None if any is not finite.

    Returns a row of coefficients on the design and a residual sum of squares for each, and W, where
    `W.T @ W` is the coefficients' covariance for a residual variance of 1.
    """
    coef = np.zeros((y.n_columns - of_log_ratios, design.n_terms))
    options = (design.whitening, coef, of_log_ratios)
    for _ in range(2):  # a second pass, over the residuals, only for a very close fit
        products, squares = sum_rows(
            kernels.residual_sums, (design.x, y), options, sum(coef.shape), design.workers
        )
        root, share = kernels.improve_least_squares(products, squares, coef)
        if math.isnan(share):
            return None
        if share > _LEAST_ACCURATE_SHARE:
            break
    return coef, squares, root
