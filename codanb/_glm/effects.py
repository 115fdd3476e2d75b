"""Statements about parts, from any estimate of the coordinates' coefficients."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._fitting.result import frame, plain_index
from .._runtime.typing import Data, Floats, Labelled
from .._tables import check_fits_in_memory, find_part, read_grid, read_table
from .coordinates import Coordinates

_ROUNDING = 4 * np.finfo(np.float64).eps

# For some coordinates, a row of changes to them for each effect.
Contrasts = Callable[[Coordinates], Floats]
# The columns of `wald` for such effects.
Inference = Callable[[Contrasts], dict[str, Floats]]


class Start(NamedTuple):
    parts: Floats
    names: tuple[Hashable, ...] | None


def part_effects(coordinates: Coordinates, infer: Inference) -> Labelled:
    columns, n_parts = infer(Coordinates.log_contrasts), coordinates.n_parts
    columns["pivot"] = columns["coef"] * np.sqrt(n_parts / (n_parts - 1))
    return frame(columns, plain_index(coordinates.labels, "part"))


def _read_start(coordinates: Coordinates, at: Data) -> Start:
    table = coordinates.read(at, "at")
    if table.n_rows != 1:
        raise ValueError(f"at has {table.n_rows} rows. Pass one composition, such as their mean.")
    coordinates.check(table, None)
    return Start(table.whole()[0], coordinates.part_names or table.names)


def _direction(start: Start, source: Hashable, target: Hashable) -> Floats:
    size = len(start.parts)
    gains, direction = find_part(target, "target", start.names, size), np.zeros(size)
    if source is None:
        direction -= start.parts
        direction[gains] = 0.0
        if not direction.any():
            raise ValueError("at is zero in every part but the target. Name a source.")
        direction /= -direction.sum()
    else:
        direction[find_part(source, "source", start.names, size)] = -1.0
        if direction[gains]:
            raise ValueError("source and target are the same part. Name two different ones.")
    direction[gains] = 1.0
    return direction


def _effects_of_moves(
    coordinates: Coordinates,
    infer: Inference,
    start: Floats,
    moves: Floats,
    index: Any,
    workers: int | None,
) -> Labelled:
    moved = start + moves
    moved[np.abs(moved) <= _ROUNDING * start] = 0.0  # moving all of a part leaves exactly none
    feasible = (moved >= 0 if coordinates.allows_zeros else moved > 0).all(axis=1)
    if coordinates.kind == "nonzero":  # these jump where a part appears, however little of it
        feasible &= ((moved > 0) == (start > 0)).all(axis=1)
    compositions = read_table(np.vstack([start, moved[feasible]]), "at")

    def changes(of: Coordinates) -> Floats:
        values = of.apply(compositions, workers)
        return values[1:] - values[0]

    found, values = infer(changes), np.full((3, len(moves)), np.nan)
    values[:, feasible] = found["coef"], found["lower"], found["upper"]
    effect, lower, upper = values
    return frame({"effect": effect, "lower": lower, "upper": upper, "feasible": feasible}, index)


def reallocate(
    coordinates: Coordinates,
    infer: Inference,
    source: Hashable,
    target: Hashable,
    amount: Data,
    at: Data,
    workers: int | None,
) -> Labelled:
    amounts, _ = read_grid(amount, "amount")
    check_fits_in_memory((8, len(amounts), coordinates.n_parts), "The moves", "Pass fewer amounts.")
    start = _read_start(coordinates, at)
    moves = amounts[:, None] * _direction(start, source, target)
    return _effects_of_moves(
        coordinates, infer, start.parts, moves, plain_index(amounts, "amount"), workers
    )


def reallocations(
    coordinates: Coordinates, infer: Inference, amount: Data, at: Data, workers: int | None
) -> Labelled:
    import pandas as pd

    (amounts, several), size = read_grid(amount, "amount"), coordinates.n_parts
    remedy = "Call reallocate for the pairs that matter."
    check_fits_in_memory((8, size * (size - 1) * len(amounts), size), "The moves", remedy)
    start = _read_start(coordinates, at)
    sources, targets = np.nonzero(~np.eye(size, dtype=bool))
    directions = np.eye(size)[targets] - np.eye(size)[sources]
    moves = (directions[:, None] * amounts[:, None]).reshape(-1, size)
    names = plain_index(start.names or range(size))
    levels = {
        "source": names[sources].repeat(len(amounts)),
        "target": names[targets].repeat(len(amounts)),
    }
    if several:
        levels["amount"] = np.tile(amounts, len(sources))
    index = pd.MultiIndex.from_arrays(list(levels.values()), names=list(levels))
    return _effects_of_moves(coordinates, infer, start.parts, moves, index, workers)
