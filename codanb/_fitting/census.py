"""Which rows are fitted, and what follows from that: their number, their weight and their levels.

A census of one partition's rows merges with those of others.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._runtime.parallel import CELLS_PER_TASK, row_ranges
from .._runtime.typing import Floats, Ints
from .._tables import Covariates, Table
from .._tables.names import quote

if TYPE_CHECKING:
    from .observations import Observations

PREDICTORS, LABELS = ("covariates", "precision"), ("clusters", "by")


class Weights(NamedTuple):
    n_observations: float = 0.0
    mean: float = 0.0
    least: float = np.inf
    most: float = 0.0

    def merged(self, other: Weights) -> Weights:
        count = self.n_observations + other.n_observations
        mean = self.mean + (other.mean - self.mean) * (other.n_observations / max(count, 1))
        return Weights(count, mean, min(self.least, other.least), max(self.most, other.most))


class Census(NamedTuple):
    weights: Weights
    # For each argument with levels, a mask of those in use for each factor. Empty if all are.
    levels_in_use: dict[str, list[Any]]

    def merged(self, other: Census) -> Census:
        masks = {
            role: [
                ours | theirs for ours, theirs in zip(own, other.levels_in_use[role], strict=True)
            ]
            for role, own in self.levels_in_use.items()
        }
        return Census(self.weights.merged(other.weights), masks)


def of_positive_weight(observations: Observations, positions: Ints | None) -> Observations:
    """These rows, or all, less any whose weight or frequency is 0."""
    for table in (observations.weights, observations.frequencies):
        if table is not None and not (values := table.values[:, 0]).all():
            positions = (
                np.flatnonzero(values) if positions is None else positions[values[positions] > 0]
            )
    return replace(observations, positions=positions)


def _weigh(found: Observations) -> Weights:
    if found.weights is None and found.frequencies is None:
        return Weights(found.n_rows, 1.0, 1.0, 1.0)

    def column(table: Table | None, start: int, stop: int) -> Floats:
        if table is None:
            return np.ones(stop - start)
        rows = slice(start, stop) if found.positions is None else found.positions[start:stop]
        return np.asarray(table.source[rows][:, 0], np.float64)

    total = Weights()
    for span in row_ranges(found.n_rows, CELLS_PER_TASK):
        weights, counts = column(found.weights, *span), column(found.frequencies, *span)
        count = float(counts.sum())
        total = total.merged(
            Weights(count, float((weights * (counts / count)).sum()), weights.min(), weights.max())
        )
    return total


def _factors(argument: Any) -> list[tuple[Ints, tuple[Hashable, ...]]]:
    if not isinstance(argument, Covariates):
        return [(argument.codes, argument.levels)]
    levels = [known for known in argument.encoding.levels if known is not None]
    return list(zip(argument.codes, levels, strict=True))


def take_census(found: Observations, count_levels: bool) -> Census:
    rows = slice(None) if found.positions is None else found.positions
    masks = {
        role: [
            np.bincount(codes[rows], minlength=len(levels)) > 0
            for codes, levels in _factors(argument)
        ]
        for role in PREDICTORS + LABELS
        if count_levels and (argument := getattr(found, role)) is not None
    }
    return Census(_weigh(found), masks)


def _without_unused_levels(argument: Any, masks: list[Any]) -> Any:
    """The codes of rows that are not fitted then mean nothing."""
    if all(used.all() for used in masks):
        return argument
    codes, levels = [], []
    for (own, known), used in zip(_factors(argument), masks, strict=True):
        codes.append(np.maximum(np.cumsum(used) - 1, 0)[own])
        levels.append(tuple(known[i] for i in np.flatnonzero(used)))
    if not isinstance(argument, Covariates):
        return replace(argument, codes=codes[0], levels=levels[0])
    encoding, remaining = argument.encoding, iter(levels)
    encoding = replace(
        encoding, levels=tuple(known and next(remaining) for known in encoding.levels)
    )
    for title, left in zip(encoding.titles, encoding.levels, strict=True):
        if left is not None and len(left) == 1:
            raise ValueError(
                f"In {argument.name}, column {quote(title)} is {quote(left[0])} in all rows that "
                "are fitted, and so collinear with the intercept. Leave it out."
            )
    return replace(argument, codes=codes, encoding=encoding)


def under_census(found: Observations, census: Census) -> Observations:
    """The observations as if only the counted rows had been passed."""
    weights = census.weights
    if not weights.n_observations:
        names = " or ".join(table.name for table in (found.weights, found.frequencies) if table)
        raise ValueError(
            f"{names} is 0 in every row, so nothing is left to fit. Make some of them positive."
        )
    recoded = {
        role: _without_unused_levels(getattr(found, role), masks)
        for role, masks in census.levels_in_use.items()
        if getattr(found, role) is not None
    }
    return replace(
        found,
        n_observations=weights.n_observations,
        mean_weight=weights.mean,
        weights_vary=weights.least < weights.most,
        **recoded,
    )


def keep_rows(
    observations: Observations, positions: Ints | None, keep_levels: bool = False
) -> Observations:
    """The observations as if only these rows, less any of no weight, had been passed.

    New rows `keep_levels`, since their codes are those of a fit.
    """
    kept = of_positive_weight(observations, positions)
    return under_census(kept, take_census(kept, kept.positions is not None and not keep_levels))
