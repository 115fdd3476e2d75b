"""The arguments of a regression as one set of rows, read the same way to fit and to predict."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._runtime.parallel import CELLS_PER_TASK, row_ranges
from .._runtime.typing import Data, Floats, Ints
from .._tables import (
    Covariates,
    Encoding,
    Labels,
    Table,
    check_counts,
    check_same_rows,
    read_labels,
    read_vector,
    reject_cells,
)
from .._tables.names import quote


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

    @property
    def n_rows(self) -> int:
        return self.n_given if self.positions is None else len(self.positions)

    @property
    def index(self) -> Data:
        """That of the first pandas argument."""
        return next((a.index for a in self.arguments if a.index is not None), None)


def read_observations(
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
    """Rows of weight or frequency 0 are left out of the result's `positions`."""
    found = Observations(covariates, parts, y, by=by, precision=precision)
    if exposure is not None:
        found.exposure = read_vector(exposure, "exposure")
        remedy = "Exposure must be positive: drop that row, since it could have no events."
        reject_cells(found.exposure, lambda v: v <= 0, "a zero or negative value ({:g})", remedy)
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
        found.clusters = read_labels(clusters, "clusters")
    arguments = found.arguments
    if arguments:
        check_same_rows(*arguments)
    found.n_observations = found.n_given = arguments[0].n_rows if arguments else 1
    return found if weights is None and frequencies is None else keep_rows(found, None)


def keep_rows(observations: Observations, positions: Ints | None) -> Observations:
    """The observations as if only these rows, less any of no weight, had been passed."""
    sizes = [table for table in (observations.weights, observations.frequencies) if table]
    for table in sizes:
        values = table.values[:, 0]
        if not values.all():
            positions = (
                np.flatnonzero(values) if positions is None else positions[values[positions] > 0]
            )
    kept = replace(observations, positions=positions)
    if not kept.n_rows:
        raise ValueError(
            f"{' or '.join(table.name for table in sizes)} is 0 in every row, so nothing is left "
            "to fit. Give some rows a positive value."
        )
    kept.n_observations = kept.n_rows
    if sizes:
        _total_weights(kept)
    if positions is not None:
        kept.covariates = kept.covariates and _levels_in_use(kept.covariates, positions)
        kept.precision = kept.precision and _levels_in_use(kept.precision, positions)
        kept.clusters = kept.clusters and _labels_in_use(kept.clusters, positions)
        kept.by = kept.by and _labels_in_use(kept.by, positions)
    return kept


def _total_weights(found: Observations) -> None:
    def column(table: Table | None, start: int, stop: int) -> Floats:
        if table is None:
            return np.ones(stop - start)
        rows = slice(start, stop) if found.positions is None else found.positions[start:stop]
        return np.asarray(table.source[rows][:, 0], np.float64)

    spans = row_ranges(found.n_rows, CELLS_PER_TASK)
    found.n_observations = float(sum(column(found.frequencies, *span).sum() for span in spans))
    if found.weights is not None:
        found.mean_weight, found.weights_vary = 0.0, False
        first = column(found.weights, 0, 1)[0]
        for span in spans:
            weights, shares = column(found.weights, *span), column(found.frequencies, *span)
            found.mean_weight += float((weights * (shares / found.n_observations)).sum())
            found.weights_vary |= bool((weights != first).any())


def _recode(codes: Ints, levels: tuple[Hashable, ...], positions: Ints) -> tuple[Ints, Any]:
    """Without the levels that these rows lack. The codes of other rows then mean nothing."""
    used = np.bincount(codes[positions], minlength=len(levels)) > 0
    if used.all():
        return codes, levels
    renumbered = np.maximum(np.cumsum(used) - 1, 0)
    return renumbered[codes], tuple(levels[i] for i in np.flatnonzero(used))


def _labels_in_use(labels: Labels, positions: Ints) -> Labels:
    codes, levels = _recode(labels.codes, labels.levels, positions)
    return replace(labels, codes=codes, levels=levels)


def _levels_in_use(covariates: Covariates, positions: Ints) -> Covariates:
    encoding, codes = covariates.encoding, list(covariates.codes)
    levels = list(encoding.levels)
    factors = [(j, known) for j, known in enumerate(levels) if known is not None]
    for factor, (j, known) in enumerate(factors):
        codes[factor], used = _recode(codes[factor], known, positions)
        levels[j] = used
        if len(used) == 1:
            raise ValueError(
                f"In {covariates.name}, column {quote(encoding.titles[j])} is {quote(used[0])} in "
                "all rows that are fitted, and so collinear with the intercept. Leave it out."
            )
    return replace(covariates, codes=codes, encoding=replace(encoding, levels=tuple(levels)))
