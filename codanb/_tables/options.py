"""Check options: numbers, grids, choices, and the size of what they ask for."""

import math
from collections.abc import Collection, Hashable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._runtime.memory import tightest_limit
from .._runtime.typing import Floats
from .containers import reject_lazy

_SMALL_BYTES = 1 << 26  # up to this, arrays go unchecked, and room is left for them


def read_number(value: Any, name: str, *, positive: bool = False) -> float:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, float | int | Real):
        raise ValueError(f"{name} must be a single number; got {value!r:.60}.")
    if not math.isfinite(value) or (positive and value <= 0):
        raise ValueError(f"{name} must be a finite{' positive' * positive} number; got {value}.")
    return float(value)


def read_count(value: Any, name: str, *, least: int = 1) -> int:
    number = read_number(value, name)
    if not number.is_integer() or number < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value}.")
    return int(number)


def read_grid(values: Any, name: str, *, positive: bool = False) -> tuple[Floats, bool]:
    """A number or a sequence of them as a new 1-d array, and whether it was a sequence."""
    reject_lazy(values, name)
    grid = np.asarray(values)
    if grid.dtype.kind not in "fiu" or grid.ndim > 1 or not grid.size:
        raise ValueError(
            f"{name} must be a number or a non-empty, flat sequence of numbers; got {values!r:.60}."
        )
    valid = np.isfinite(grid) & (grid > 0) if positive else np.isfinite(grid)
    if not valid.all():
        raise ValueError(
            f"{name} must hold finite{' positive' * positive} numbers; got {grid[~valid][0]}."
        )
    return np.array(grid, dtype=np.float64, ndmin=1), grid.ndim == 1


def read_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r:.60}.")
    return bool(value)


def read_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r:.60}."
        )
    return value


def check_fits_in_memory(shape: tuple[int, ...], what: str, remedy: str) -> None:
    """Refuse, before it is allocated, a float64 array for which the process has no room.

    Where a step holds several arrays at its peak, `shape` must count the cells of them all.
    """
    needed = 8 * math.prod(shape)
    if needed <= _SMALL_BYTES:
        return
    limit = tightest_limit()
    if limit.held + needed + _SMALL_BYTES > limit.size:
        raise ValueError(
            f"{what} would have shape {shape} and take {needed / 1e9:,.1f} GB of memory, but "
            f"{limit.source} is {limit.size / 1e9:,.1f} GB, of which this process already holds "
            f"{limit.held / 1e9:,.1f} GB. {remedy}"
        )


def find_part(
    ref: Hashable, name: str, columns: Sequence[Hashable] | None, n_parts: int, kind: str = "part"
) -> int:
    """The position of a part that is given by position or by name. Integers are positions."""
    if isinstance(ref, int | Integral):
        if not -n_parts <= int(ref) < n_parts:
            raise ValueError(
                f"{name}={ref} is out of range for {n_parts} {kind}s. Pass a position from 0 to "
                f"{n_parts - 1}, or a column name."
            )
        if columns is not None and ref in columns and list(columns)[int(ref)] != ref:
            raise ValueError(
                f"{name}={ref} could be a position or the name of another {kind}. Give the "
                f"{kind}s text names, or pass a negative position."
            )
        return int(ref) % n_parts
    if columns is None:
        raise ValueError(f"{name}={ref!r} is a name, but the {kind}s have none. Pass a position.")
    if list(columns).count(ref) != 1:
        raise ValueError(
            f"{name}={ref!r} must name exactly one of the {kind}s {list(columns)!r:.300}."
        )
    return list(columns).index(ref)
