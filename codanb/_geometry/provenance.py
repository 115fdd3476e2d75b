"""A frame of coordinates notes the parts and the map that made it, for the inverse map to read.

The notes are JSON text in ``attrs``, which pandas copies at every step and writes to Parquet.
"""

import contextlib
import json
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Data, Floats, Labelled
from .._tables import Table
from .._tables.labels import label_rows, numbered
from .bases import helmert_basis

_PARTS_ATTRIBUTE = "codanb_parts"
_MAP_ATTRIBUTE = "codanb_map"
_TOLERANCE = 1e-6  # passes a basis or an alpha held in float32


class Map(NamedTuple):
    """`kind` is "clr", "alr", "ilr" or "alpha". `setting` is alpha, or a basis' `fingerprint`."""

    kind: str
    setting: float | None = None


DEFAULT_ILR = Map("ilr")


@lru_cache(maxsize=16)
def _probes(n_parts: int) -> tuple[Floats, Floats]:
    waves = np.sin(np.arange(1.0, 2 * n_parts) ** 2) / n_parts**0.25
    return waves[: n_parts - 1], waves[n_parts - 1 :]


def fingerprint(basis: Floats) -> float:
    """A bilinear form of the basis, which rounding barely moves, unlike a hash."""
    left, right = _probes(basis.shape[1])
    return round(float(left @ basis @ right), 9)


def label_coordinates(
    values: Floats, parts: Table, columns: Sequence[Hashable] | None, made_by: Map
) -> Labelled:
    """`label_rows`, with the notes."""
    result = label_rows(values, parts, columns)
    if parts.index is not None:
        result.attrs[_MAP_ATTRIBUTE] = json.dumps(made_by)
        with contextlib.suppress(TypeError):  # names such as dates are not remembered
            result.attrs[_PARTS_ATTRIBUTE] = json.dumps(parts.columns.tolist())
    return result


def _note(z: Data, attribute: str) -> Any:
    text = getattr(z, "attrs", {}).get(attribute)
    return None if text is None else json.loads(text)


def remembered_parts(z: Data, n_parts: int) -> list[Hashable] | None:
    names = _note(z, _PARTS_ATTRIBUTE)
    if names is None or len(names) != n_parts:
        return None
    return [tuple(name) if isinstance(name, list) else name for name in names]


def check_made_by(z: Data, table: Table, expected: Map) -> None:
    """Refuse a frame that another map made, since inverting it gives plausible, wrong parts."""
    if (note := _note(z, _MAP_ATTRIBUTE)) is None:
        return
    made_by = Map(*note)
    if _agree(made_by, expected, table.n_columns + 1) or not _is_as_made(z, table, made_by):
        return
    if made_by.kind == "alpha":
        cause = f"alpha_transform with alpha={made_by.setting}"
        remedy = "Call alpha_transform_inv with that alpha"
    elif made_by.kind == expected.kind:
        cause = f"ilr with {'the default' if made_by.setting is None else 'another'} basis"
        remedy = "Pass the basis that ilr was given"
    else:
        cause, remedy = made_by.kind, f"Call {made_by.kind}_inv"
    raise ValueError(
        f"z was made by {cause}. {remedy}, or pass z.to_numpy() if you have converted it since."
    )


def _is_as_made(z: Data, table: Table, made_by: Map) -> bool:
    """Notes outlive a product such as ``z @ basis``, but the columns' names do not."""
    parts = remembered_parts(z, table.n_columns + 1)
    if parts is None and _PARTS_ATTRIBUTE in z.attrs:
        return False
    made = parts if made_by.kind == "alr" else numbered(made_by.kind, table.n_columns)
    return table.columns is not None and set(table.columns) <= set(made or ())


def _agree(one: Map, other: Map, n_parts: int) -> bool:
    one, other = (DEFAULT_ILR if given == Map("alpha", 0.0) else given for given in (one, other))
    if one == other or one.kind != other.kind:
        return one == other
    first, second = (
        fingerprint(helmert_basis(n_parts)) if given.setting is None else given.setting
        for given in (one, other)
    )
    return abs(first - second) <= _TOLERANCE
