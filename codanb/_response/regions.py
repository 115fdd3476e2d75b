"""Prediction regions for compositions, by split conformal inference."""

import math
from dataclasses import dataclass

import numpy as np

from .._fitting.result import plain_index, row_index
from .._kernels.regions import angles, share_bounds
from .._runtime.typing import Data, Floats, Labelled
from .._tables import Table, read_number, read_parts
from .._tables.labels import label, label_values
from .._tables.rowwise import broadcast, map_rows, read_pair
from .result import product_index


def _distances(y: Data, fitted: Data, workers: int | None) -> tuple[Floats, Table]:
    observed, predicted = broadcast(*read_pair(y, fitted, ("y", "fitted"), True, workers))
    return map_rows(angles, [observed, predicted], (), 1, workers)[:, 0], observed


@dataclass(frozen=True, eq=False)
class PredictionRegion:
    """All compositions within `radius` of a fitted one. From `prediction_region`.

    Attributes
    ----------
    radius : float
        In the distance ``arccos(sum(sqrt(y * fitted)))`` between closed rows, from 0 to pi / 2.
    level : float
    n_rows : int
        The rows that set the radius.
    """

    radius: float
    level: float
    n_rows: int

    def contains(self, y: Data, fitted: Data, *, workers: int | None = None) -> Labelled:
        """Whether each row of `y` lies in the region around its row of `fitted`."""
        distances, rows = _distances(y, fitted, workers)
        inside = distances <= self.radius
        return bool(inside[0]) if len(rows.shape) == 1 else label_values(inside, rows, "contains")

    def bounds(self, fitted: Data, *, workers: int | None = None) -> Labelled:
        """The least and the greatest share of each part in the region around each fitted row.

        They hold for all parts at once, so each alone covers more than `level`.

        Returns
        -------
        A frame whose columns are lower and upper, and within each the parts.
        """
        table = read_parts(fitted, "fitted", zeros=True, workers=workers)
        values = map_rows(share_bounds, [table], (self.radius,), 2 * table.n_columns, workers)
        parts = plain_index(table.names or range(table.n_columns), "part")
        return label(
            values, row_index(table.index), product_index(plain_index(["lower", "upper"]), parts)
        )


def prediction_region(
    y: Data, fitted: Data, *, level: float = 0.9, workers: int | None = None
) -> PredictionRegion:
    """A region around any model's prediction that holds a new composition with chance `level`.

    The chance is an average over new rows that are drawn as these were. It needs no assumption
    about the model, and allows zeros.

    Parameters
    ----------
    y, fitted : (n, D) arrays or frames
        Observed and predicted parts, in any unit, of rows that neither the fit nor its tuning saw.
    level : float

    Returns
    -------
    PredictionRegion

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> held_out, new = rng.dirichlet([8, 4, 4], (2, 5000))
    >>> region = cb.prediction_region(held_out, [2, 1, 1])
    >>> float(region.contains(new, [2, 1, 1]).mean().round(1))
    0.9
    """
    level = read_number(level, "level")
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level:g}.")
    distances, _ = _distances(y, fitted, workers)
    # Rounding must not push a product that is a whole number up to the next.
    rank = max(1, math.ceil((len(distances) + 1) * level * (1 - 1e-15)))
    if rank > len(distances):
        raise ValueError(
            f"y has {len(distances)} row(s), too few for level={level:g}. Pass at least "
            f"{math.ceil(level / (1 - level) - 1e-9)} rows, or lower the level."
        )
    return PredictionRegion(
        float(np.partition(distances, rank - 1)[rank - 1]), level, len(distances)
    )
