"""The arguments of a regression as one set of rows, read the same way to fit and to predict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.typing import Data, Floats, Ints
from .._tables import (
    Covariates,
    Encoding,
    Labels,
    Table,
    check_counts,
    check_finite,
    check_same_rows,
    read_labels,
    read_vector,
    reject_cells,
)
from .._tables.values import read_column
from .census import keep_rows, of_positive_weight


@dataclass(slots=True)
class _InUse(Table):
    """A copy of some rows, which names each as the whole does."""

    original: Any = None
    positions: Any = None

    def describe_row(self, row: int) -> str:
        return self.original.describe_row(int(self.positions[row]))


@dataclass(slots=True)
class Observations:
    """Nothing here is a copy of the caller's numbers."""

    covariates: Covariates | None
    parts: Table | None = None  # a composition among the predictors
    y: Table | None = None
    exposure: Table | None = None  # may have one row, for all
    weights: Table | None = None
    frequencies: Table | None = None
    clusters: Labels | None = None
    by: Labels | None = None
    precision: Covariates | None = None  # the predictors of a Dirichlet model's precision
    # Gives the predictors that some rows' parts become. If None, they become ilr coordinates.
    derive: Callable[["Observations", slice | Ints], Floats] | None = None

    n_given: int = 0  # rows in the arguments
    positions: Ints | None = None  # the rows in use, if not all
    n_observations: float = 0.0  # the rows in use, each as often as its frequency
    mean_weight: float = 1.0
    weights_vary: bool = False
    first_row: int = 0  # of a partition, among all
    spread: Any = None  # where the rows are, if the arguments here only stand in for them

    @property
    def arguments(self) -> list[Any]:
        """Those that have a row for each observation."""
        found: list[Any] = [self.parts, self.covariates, self.y, self.weights, self.frequencies]
        if self.exposure is not None and len(self.exposure.shape) > 1:
            found.append(self.exposure)
        found += [self.clusters, self.by, self.precision]
        return [argument for argument in found if argument is not None]

    @property
    def encoding(self) -> Encoding | None:
        return None if self.covariates is None else self.covariates.encoding

    @property
    def numeric(self) -> Table | None:
        return None if self.covariates is None else self.covariates.numeric

    @property
    def used(self) -> Ints:
        return np.arange(self.n_given) if self.positions is None else self.positions

    def in_use(self, table: Table) -> Table:
        """The rows of an argument that checks apply to: one of no weight may hold anything."""
        if self.positions is None or len(table.shape) == 1:
            return table
        values = (
            table.take(self.positions) if len(self.positions) else np.ones((1, table.n_columns))
        )
        return _InUse(
            table.name,
            values,
            values.shape,
            table.columns,
            original=table,
            positions=self.positions,
        )

    def check_y(self, check: Callable[[Table], object]) -> None:
        """On the rows in use, wherever they are."""
        assert self.y is not None
        if self.spread is None:
            check(self.in_use(self.y))
        else:
            self.spread.check_y(check)

    @property
    def n_rows(self) -> int:
        return self.n_given if self.positions is None else len(self.positions)

    @property
    def index(self) -> Data:
        """That of the first pandas argument."""
        return next((a.index for a in self.arguments if a.index is not None), None)


def assemble(
    covariates: Covariates | None,
    parts: Table | None = None,
    y: Table | None = None,
    *,
    exposure: Data = None,
    weights: Data = None,
    frequencies: Data = None,
    clusters: Data = None,
    by: Labels | None = None,
    precision: Covariates | None = None,
) -> Observations:
    """Read and align the arguments. Weights are checked, but not yet counted."""
    found = Observations(covariates, parts, y, by=by, precision=precision)
    if exposure is not None:
        found.exposure = read_column(exposure, "exposure")
        if found.exposure.n_rows == 1 and not np.ndim(exposure):  # one number serves every row
            found.exposure.shape = (1,)
    if weights is not None:
        found.weights = read_vector(weights, "weights")
        remedy = "Weights cannot be negative."
        reject_cells(found.weights, lambda v: v < 0, "a negative value ({:g})", remedy)
    if frequencies is not None:
        found.frequencies = read_vector(frequencies, "frequencies")
        check_counts(found.frequencies, "For relative weights, use weights=.")
    if clusters is not None:
        found.clusters = (
            clusters if isinstance(clusters, Labels) else read_labels(clusters, "clusters")
        )
    arguments = found.arguments
    if arguments:
        check_same_rows(*arguments)
    found.n_observations = found.n_given = arguments[0].n_rows if arguments else 1
    if found.exposure is not None:
        sizes = of_positive_weight(found, None).in_use(found.exposure)
        check_finite(sizes)
        remedy = "Exposure must be positive: drop that row, since it could have no events."
        reject_cells(sizes, lambda v: v <= 0, "a zero or negative value ({:g})", remedy)
    return found


def read_observations(
    covariates: Covariates | None, *tables: Table | None, **others: Data
) -> Observations:
    """`assemble`, with the rows of weight or frequency 0 left out of the result's `positions`."""
    found = assemble(covariates, *tables, **others)
    return found if found.weights is None and found.frequencies is None else keep_rows(found, None)
