"""Run the path kernel, in slices short enough for Ctrl-C."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._kernels.lasso import TALLY, Penalties, Problem, State, follow_path
from ..._runtime.typing import Floats
from ..._tables import check_fits_in_memory

_CELLS_PER_CALL = 1 << 28
_FIRST_ROOM = 520  # columns of the factor; a power of two would crowd the cache's sets
_NO_PARTS = 1e200  # a penalty that no gradient reaches

# The optimality conditions hold to this share of the penalty, or else to rounding. Less will do for
# a fit that is only scored, and still less for one that is only the start of the next.
_TOLERANCE, _SCORING_TOLERANCE, _PASSING_TOLERANCE = 1e-8, 1e-5, 1e-3
# Warm starts lose their worth over a larger fall in the penalty, so such a fall is taken in steps.
_STEEPEST_FALL = 0.7
# No penalty empties a ridge fit. Its path starts where that of this l1_ratio does, as in glmnet.
_LEAST_L1_RATIO = 1e-3


@dataclass(frozen=True, slots=True)
class Task:
    """A problem, and where to start on it."""

    problem: Problem
    offset: Floats
    free_coef: Floats


@dataclass(frozen=True, slots=True)
class Path:
    coef: Floats  # (penalties, columns)
    gradient: Floats  # of the loss, at the last penalty
    n_steps: int
    converged: bool


def _start(task: Task) -> State:
    problem = task.problem
    n_columns, n_rows = problem.design.shape
    tally = np.zeros(1, TALLY)
    tally["n_active"] = tally["n_watched"] = problem.n_free
    room = min(n_columns, _FIRST_ROOM)
    by_column, by_row = np.zeros((7, n_columns)), np.zeros((6, n_rows))
    state = State(tally, np.arange(n_columns), np.empty((room, room)), *by_column, *by_row)
    state.coef[: problem.n_free] = task.free_coef
    state.eta[:] = task.offset + task.free_coef @ problem.design[: problem.n_free]
    return state


def _with_room(state: State) -> State:
    n_active, old = int(state.tally["n_active"][0]), len(state.upper)
    if n_active <= old:
        return state
    room = min(len(state.order), n_active * 3 // 2)
    check_fits_in_memory(
        (2, room, room), f"A lasso of {n_active:,} active parts", "Raise l1_ratio or the penalty."
    )
    upper = np.empty((room, room))
    upper[:old, :old] = state.upper
    return state._replace(upper=upper)


def _follow(task: Task, penalties: Penalties, advance: Callable[[int], None]) -> Path:
    state = _start(task)
    coef = np.zeros((len(penalties.lasso), len(task.problem.design)))
    tally = state.tally[0]
    while (n_solved := int(tally["n_solved"])) < len(coef):
        state = _with_room(state)
        follow_path(task.problem, penalties, state, coef, _CELLS_PER_CALL)
        advance(int(tally["n_solved"]) - n_solved)
    return Path(coef, state.gradient, int(tally["n_steps"]), not tally["n_unsettled"])


def solve_without_parts(task: Task, tolerances: Floats) -> Path:
    """The free columns alone, fitted to each of the falling tolerances."""
    count = len(tolerances)
    return _follow(
        task, Penalties(np.full(count, _NO_PARTS), np.zeros(count), tolerances), lambda _: None
    )


def first_penalty(entry: float, l1_ratio: float) -> float:
    """The least penalty that selects nothing, if `entry` is that of the plain lasso."""
    return entry / max(l1_ratio, _LEAST_L1_RATIO)


class Schedule:
    """Falling penalties, with further ones wherever they fall too steeply."""

    def __init__(self, wanted: Floats, l1_ratio: float, entry: float, rounding: float) -> None:
        """Parts enter the plain lasso at the penalty `entry`. `rounding` is the gradient's."""
        steps, places = [max(first_penalty(entry, l1_ratio), wanted[0])], []
        for penalty in wanted.tolist():
            while steps[-1] * _STEEPEST_FALL > max(penalty, rounding):
                steps.append(steps[-1] * _STEEPEST_FALL)
            if penalty < steps[-1]:
                steps.append(penalty)
            places.append(len(steps) - 1)
        self._penalties, self._places = np.array(steps), places
        self._l1_ratio, self._entry, self._rounding = l1_ratio, entry, rounding

    def __len__(self) -> int:
        return len(self._penalties)

    def solve(self, task: Task, advance: Callable[[int], None], *, scoring: bool = False) -> Path:
        """The minimum at each of the wanted penalties. `advance` counts all of them."""
        every, l1_ratio = self._penalties, self._l1_ratio
        shares = np.full(len(every), _PASSING_TOLERANCE)
        shares[self._places] = _SCORING_TOLERANCE if scoring else _TOLERANCE
        tolerance = shares * np.minimum(every, self._entry) + self._rounding
        path = _follow(
            task, Penalties(every * l1_ratio, every * (1 - l1_ratio), tolerance), advance
        )
        return (
            path if len(self._places) == len(every) else replace(path, coef=path.coef[self._places])
        )


def round_to_zero_sum(coef: Floats) -> None:
    """Move each row by rounding, so that it sums to exactly zero in any order of addition."""
    for row in coef:
        kept = np.flatnonzero(row)
        if len(kept):
            values = row[kept]
            grid = math.ulp(float(np.abs(values).sum()))
            values = np.rint(values / grid) * grid
            values[np.abs(values).argmax()] -= values.sum()
            row[kept] = values
