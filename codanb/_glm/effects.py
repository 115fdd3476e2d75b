"""Estimates with intervals, and the moves on the simplex that `reallocate` evaluates."""

from collections.abc import Hashable

import numpy as np

from .._runtime.typing import Data, Floats
from .._tables import find_part, read_table
from .coordinates import Coordinates

_ROUNDING = 4 * np.finfo(np.float64).eps


def coordinate_changes(
    coordinates: Coordinates,
    source: Hashable,
    target: Hashable,
    amounts: Floats,
    at: Data,
    workers: int | None,
) -> tuple[Floats, np.ndarray]:
    """Which moves stay where the coordinates are defined, and how each of those changes them."""
    if isinstance(at, dict):
        import pandas as pd

        at = pd.Series(at)
    table = coordinates.read(at, "at")
    if table.n_rows != 1:
        raise ValueError(f"at has {table.n_rows} rows. Pass one composition, such as their mean.")
    coordinates.check(table, workers)
    start = table.whole()[0]
    names = coordinates.part_names or table.names
    gains = find_part(target, "target", names, len(start))
    direction = np.zeros(len(start))
    if source is None:
        direction -= start
        direction[gains] = 0.0
        if not direction.any():
            raise ValueError("at is zero in every part but the target. Name a source.")
        direction /= -direction.sum()
    else:
        direction[find_part(source, "source", names, len(start))] = -1.0
        if direction[gains]:
            raise ValueError("source and target are the same part. Name two different ones.")
    direction[gains] = 1.0

    moved = start + amounts[:, None] * direction
    moved[np.abs(moved) <= _ROUNDING * start] = 0.0  # moving all of a part leaves exactly none
    feasible = (moved >= 0 if coordinates.allows_zeros else moved > 0).all(axis=1)
    values = coordinates.apply(read_table(np.vstack([start, moved[feasible]]), "at"), workers)
    return values[1:] - values[0], feasible
