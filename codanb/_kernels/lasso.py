"""The zero-sum lasso's path, by an active-set Newton method.

With the signs of the active parts fixed, the objective is smooth. A step minimises its quadratic
model under the zero sum, and drops each part that reaches zero on the way. Parts that violate the
optimality conditions enter before the next step. The model's Cholesky factor is updated as parts
come and go, and is rebuilt with new curvature only when the steps since have cost as much.

`order` lists the columns: the free ones and the active parts, as in the factor; then the parts that
passed screening, which are watched at every step; then the rest, checked once the others settle.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Floats, Ints
from .elementary import exp, expm1, log1p
from .jit import kernel
from .lasso_algebra import (
    append_to_factor,
    column_products,
    combine_columns,
    dot,
    drop_from_factor,
    gram_rows,
    solve_lower,
    solve_upper,
)

GAUSSIAN, BINOMIAL, POISSON = range(3)

_MOST_STEPS = 1000  # at one penalty
# Steps creep along a direction with almost no slope or curvature, as between parts that agree to
# nine digits. After so many, the tolerance widens by this factor.
_SLOW_STEPS, _SLOW_SLACK = 200, 100.0
_LEAST_GAIN = 0.1  # a step must gain this share of what its slope promises
_MOST_HALVINGS = 200
_COLUMNS_PER_STEP = 10  # rebuilding the factor costs about one step for so many columns
# At most so many parts enter at once, and one more for every few that are active.
_ENTERING, _ACTIVE_PER_ENTERING = 4, 8
_TIE = 1e-9
_LEAST_INDEPENDENCE = 1e-4  # the squared sine of the angle between two steps that are mixed
_MOST_STRETCH = 4.0

TALLY = np.dtype(
    [
        ("n_solved", np.int64),  # penalties
        ("n_unsettled", np.int64),  # penalties at which the steps ran out
        ("n_steps", np.int64),
        ("n_steps_here", np.int64),  # at the current penalty
        ("n_active", np.int64),
        ("n_watched", np.int64),
        ("n_factored", np.int64),
        ("can_repeat", np.bool_),  # whether the last step moved only columns that are still active
        ("factor_age", np.int64),  # in steps
        ("factor_ridge", np.float64),
        ("factor_weight", np.float64),  # the sum of the curvature
    ]
)


class Problem(NamedTuple):
    design: Floats  # (columns, rows): the free columns, and then the logs of the parts
    n_free: int
    y: Floats
    weights: Floats  # they sum to one, and are zero for a row that is left out
    family: int
    mean_square: float  # of the logs


class Penalties(NamedTuple):
    """A falling sequence of weights on `sum(abs(b))` and on `sum(b**2) / 2`."""

    lasso: Floats
    ridge: Floats
    tolerance: Floats  # on the optimality conditions


class State(NamedTuple):
    tally: NDArray[Any]  # one TALLY
    order: Ints
    upper: Floats
    # A value for each column:
    coef: Floats
    sign: Floats
    gradient: Floats  # of the loss
    slope: Floats  # the same less the constraint's multiplier; if active, with the penalty's too
    last_slope: Floats  # at the last penalty that was solved
    step: Floats
    last_step: Floats
    # A value for each row:
    eta: Floats
    variance: Floats
    residual: Floats  # weighted
    curvature: Floats  # the weighted variance, as it was when the factor was built
    eta_step: Floats
    last_eta_step: Floats


@kernel
def _expand(problem: Problem, state: State) -> None:
    """The loss's first two derivatives in each row's eta."""
    y, weights, eta = problem.y, problem.weights, state.eta
    variance, residual = state.variance, state.residual
    if problem.family == GAUSSIAN:
        for i in range(len(y)):
            variance[i], residual[i] = 1.0, weights[i] * (eta[i] - y[i])
    elif problem.family == BINOMIAL:
        for i in range(len(y)):
            odds = exp(-abs(eta[i]))
            likely = 1.0 / (1.0 + odds)
            unlikely = odds * likely
            variance[i] = likely * unlikely
            residual[i] = weights[i] * (1.0 - y[i] - unlikely if eta[i] > 0 else unlikely - y[i])
    else:
        for i in range(len(y)):
            variance[i] = exp(eta[i] if weights[i] > 0 else 0.0)
            residual[i] = weights[i] * (variance[i] - y[i])


@kernel(math="sums")
def _total(weights: Floats, values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += weights[i] * values[i] if weights[i] > 0 else 0.0
    return total


@kernel
def _rise_over_tangent(problem: Problem, state: State, share: float) -> float:
    """How far the loss lies above its tangent after a share of the step, free of cancellation."""
    eta, step, variance, rise = state.eta, state.eta_step, state.variance, state.residual
    if problem.family == GAUSSIAN:
        for i in range(len(eta)):
            rise[i] = (share * step[i]) ** 2 / 2
    elif problem.family == BINOMIAL:
        for i in range(len(eta)):
            unlikely = variance[i] / (0.5 + np.sqrt(max(0.25 - variance[i], 0.0)))
            move = -share * step[i] if eta[i] > 0 else share * step[i]
            rise[i] = log1p(unlikely * expm1(move)) - unlikely * move
    else:
        for i in range(len(eta)):
            rise[i] = variance[i] * (expm1(share * step[i]) - share * step[i])
    return _total(problem.weights, rise)


@kernel
def _measure(state: State, n_free: int, stop: int, lasso: float, ridge: float) -> float:
    """Set the slopes of the first `stop` columns, and return the worst violation among them."""
    order, gradient, slope = state.order, state.gradient, state.slope
    n_active = state.tally[0].n_active
    multiplier, worst = 0.0, 0.0
    for j in range(n_free):
        slope[j] = gradient[j]
        worst = max(worst, abs(slope[j]))
    for j in order[n_free:n_active]:
        slope[j] = gradient[j] + lasso * state.sign[j] + ridge * state.coef[j]
        multiplier += slope[j] / (n_active - n_free)
    if n_active == n_free < stop:
        low, high = np.inf, -np.inf
        for j in order[n_free:stop]:
            low, high = min(low, gradient[j]), max(high, gradient[j])
        multiplier = (low + high) / 2
    for j in order[n_free:n_active]:
        slope[j] -= multiplier
        worst = max(worst, abs(slope[j]))
    for j in order[n_active:stop]:
        slope[j] = gradient[j] - multiplier
        worst = max(worst, abs(slope[j]) - lasso)
    return worst


@kernel
def _bring_forward(order: Ints, start: int, stop: int, values: Floats, bar: float) -> int:
    """Put first, of the columns from `start` to `stop`, those beyond the bar. Return their end."""
    end = start
    for place in range(start, stop):
        if abs(values[order[place]]) > bar:
            order[end], order[place] = order[place], order[end]
            end += 1
    return end


@kernel
def _enter(state: State, n_free: int, slope: Floats, bar: float) -> None:
    """Activate the watched parts whose slopes lie furthest beyond the bar, and any that tie."""
    tally, order = state.tally[0], state.order
    start = tally.n_active
    # From the empty model, only the two extremes are sure to move.
    most = 2 if start == n_free else _ENTERING + start // _ACTIVE_PER_ENTERING
    end = _bring_forward(order, start, tally.n_watched, slope, bar)
    steepest = 0.0
    for j in order[start:end]:
        steepest = max(steepest, abs(slope[j]))
    while end - start > most and steepest - bar > _TIE * steepest:
        bar += (steepest - bar) / 4
        end = _bring_forward(order, start, end, slope, bar)
    for j in order[start:end]:
        state.sign[j], state.last_step[j] = -1.0 if slope[j] > 0 else 1.0, 0.0
    tally.n_active = end


@kernel
def _update_factor(problem: Problem, state: State, ridge: float) -> None:
    tally, curvature = state.tally[0], state.curvature
    is_exact = problem.family == GAUSSIAN and ridge == tally.factor_ridge
    if tally.factor_age * _COLUMNS_PER_STEP >= tally.n_active and not is_exact:
        tally.n_factored = 0
    if tally.n_factored == 0:
        tally.factor_age, tally.factor_ridge = 0, ridge
        tally.factor_weight = _total(problem.weights, state.variance)
        for i in range(len(curvature)):
            curvature[i] = problem.weights[i] * state.variance[i]
    tally.factor_age += 1
    first = tally.n_factored
    if first == tally.n_active:
        return
    rows = gram_rows(problem.design, state.order[: tally.n_active], first, curvature)
    # A multiple of sum(b)**2 changes nothing on the constraint, and adds curvature across it.
    across = problem.mean_square * tally.factor_weight
    for place in range(max(first, problem.n_free), tally.n_active):
        row = rows[place - first]
        for p in range(np.uint64(problem.n_free), np.uint64(place + 1)):
            row[p] += across
        row[place] += tally.factor_ridge
    append_to_factor(state.upper, first, rows)
    tally.n_factored = tally.n_active


@kernel
def _minimise_model(state: State, n_free: int) -> None:
    """Set the step. Parts that it takes to zero move to just behind the active ones."""
    tally, order, coef, step = state.tally[0], state.order, state.coef, state.step
    size = tally.n_active
    solved, move = np.empty((2, size)), np.empty(size)
    downhill, constraint = solved[0], solved[1]
    for p in range(size):
        downhill[p], constraint[p] = -state.slope[order[p]], 0.0 if p < n_free else 1.0
        step[order[p]] = 0.0
    solve_lower(state.upper, size, solved)

    while True:
        multiplier = 0.0
        if size > n_free:
            multiplier = dot(downhill, constraint, size) / dot(constraint, constraint, size)
        for p in range(size):
            downhill[p] -= multiplier * constraint[p]
            move[p] = downhill[p]
        solve_upper(state.upper, size, move)

        share, leaving = 1.0, -1
        for p in range(n_free, size):
            j = order[p]
            room, speed = state.sign[j] * (coef[j] + step[j]), -state.sign[j] * move[p]
            if speed > 0 and room <= share * speed:
                share, leaving = max(room, 0.0) / speed, p
        if size == n_free + 1:  # a lone part is zero, but for rounding
            share, leaving = 0.0, n_free
        for p in range(size):
            step[order[p]] += share * move[p]
            downhill[p] *= 1 - share
        if leaving < 0:
            break
        drop_from_factor(state.upper, size, leaving, solved)
        size -= 1
        j = order[leaving]
        for p in range(leaving, size):
            order[p] = order[p + 1]
        order[size], step[j] = j, -coef[j]
    tally.n_active = tally.n_factored = size


@kernel(math="sums")
def _conjugate(problem: Problem, state: State, ridge: float) -> None:
    """Mix the step with the last one as the true curvature advises, unless a sign would change.

    This is the method of conjugate gradients, with an outdated factor as its preconditioner.
    """
    moving = state.order[: state.tally[0].n_active]
    step, last, eta_step, eta_last = (
        state.step,
        state.last_step,
        state.eta_step,
        state.last_eta_step,
    )
    weights, variance = problem.weights, state.variance
    own = mixed = other = own_fall = other_fall = 0.0
    for i in range(len(weights)):
        curvature = weights[i] * variance[i]
        own += curvature * eta_step[i] * eta_step[i]
        mixed += curvature * eta_step[i] * eta_last[i]
        other += curvature * eta_last[i] * eta_last[i]
    for j in moving:
        own_fall -= state.slope[j] * step[j]
        other_fall -= state.slope[j] * last[j]
        if j >= problem.n_free:
            own += ridge * step[j] * step[j]
            mixed += ridge * step[j] * last[j]
            other += ridge * last[j] * last[j]
    determinant, of_last = own * other - mixed**2, 0.0
    if state.tally[0].can_repeat and determinant > _LEAST_INDEPENDENCE * own * other:
        of_last = (own * other_fall - mixed * own_fall) / determinant
    of_step = (own_fall - of_last * mixed) / own
    if not 0 < of_step < _MOST_STRETCH:
        return
    for j in moving:
        if state.sign[j] * (state.coef[j] + of_step * step[j] + of_last * last[j]) < 0:
            return
    for j in moving:
        step[j] = of_step * step[j] + of_last * last[j]
    for i in range(len(weights)):
        eta_step[i] = of_step * eta_step[i] + of_last * eta_last[i]


@kernel
def _take_step(problem: Problem, state: State, ridge: float) -> None:
    tally, step = state.tally[0], state.step
    moving = state.order[: tally.n_active]
    _minimise_model(state, problem.n_free)
    combine_columns(problem.design, moving, step, state.eta_step)
    all_stay = tally.n_active == len(moving)
    if all_stay and tally.factor_age > 1 and (problem.family != GAUSSIAN or ridge > 0):
        _conjugate(problem, state, ridge)
    promise, ridge_rise = 0.0, 0.0
    for j in moving:
        promise -= state.slope[j] * step[j]
        ridge_rise += ridge * step[j] ** 2 / 2 if j >= problem.n_free else 0.0

    share = 1.0
    for _ in range(_MOST_HALVINGS):
        rise = _rise_over_tangent(problem, state, share) + share**2 * ridge_rise
        if rise <= (1 - _LEAST_GAIN) * share * abs(promise):
            break
        share /= 2
    if share < 1:  # the model was poor, and no part has reached zero after all
        tally.n_active, tally.n_factored = len(moving), 0
    for j in moving:
        state.coef[j] += share * step[j]
        state.last_step[j] = step[j]
    eta, eta_step, last_eta_step = state.eta, state.eta_step, state.last_eta_step
    for i in range(len(eta)):
        eta[i] += share * eta_step[i]
        last_eta_step[i] = eta_step[i]
    tally.can_repeat = all_stay
    tally.n_steps += 1
    tally.n_steps_here += 1


@kernel
def _screen(state: State, penalties: Floats) -> Floats:
    """Watch the parts that pass the strong rule, and forecast their slopes at the next penalty."""
    tally, slope, last_slope = state.tally[0], state.slope, state.last_slope
    k = tally.n_solved
    fall = penalties[k - 1] - penalties[k]
    last_fall = penalties[k - 2] - penalties[k - 1] if k > 1 else 0.0
    reach = fall / last_fall if fall < 2 * last_fall else 0.0
    forecast = np.empty(len(slope))
    for j in state.order[: tally.n_active]:
        slope[j] = -penalties[k - 1] * state.sign[j]
    for j in range(len(slope)):
        forecast[j] = slope[j] + reach * (slope[j] - last_slope[j])
        last_slope[j] = slope[j]
    bar = penalties[k] - fall
    tally.n_watched = _bring_forward(state.order, tally.n_active, len(slope), slope, bar)
    return forecast


@kernel
def follow_path(
    problem: Problem, penalties: Penalties, state: State, path: Floats, budget: int
) -> None:
    """Go on filling a row of `path` for each penalty.

    It returns early after reading `budget` cells, or if the active columns outgrow the factor.
    """
    design, n_free, tally, order = problem.design, problem.n_free, state.tally[0], state.order
    n_columns, n_rows = design.shape
    while budget > 0:
        k = tally.n_solved
        lasso, ridge, tolerance = penalties.lasso[k], penalties.ridge[k], penalties.tolerance[k]
        exhausted = tally.n_steps_here >= _MOST_STEPS
        if tally.n_steps_here >= _SLOW_STEPS:
            tolerance *= _SLOW_SLACK
        _expand(problem, state)
        column_products(design, order[: tally.n_watched], state.residual, state.gradient)
        settled = _measure(state, n_free, tally.n_watched, lasso, ridge) <= tolerance
        if settled or exhausted:
            column_products(design, order[tally.n_watched :], state.residual, state.gradient)
            settled = _measure(state, n_free, n_columns, lasso, ridge) <= tolerance
            tally.n_watched = _bring_forward(order, tally.n_watched, n_columns, state.slope, lasso)
            budget -= design.size

        if settled or exhausted:
            for j in order[: tally.n_active]:
                path[k, j] = state.coef[j]
            tally.n_unsettled += not settled
            tally.n_solved, tally.n_steps_here = k + 1, 0
            if k + 1 == len(path):
                return
            lasso, ridge = penalties.lasso[k + 1], penalties.ridge[k + 1]
            forecast = _screen(state, penalties.lasso)
            if tally.n_active == n_free:
                continue
            _enter(state, n_free, forecast, lasso + tolerance)
        else:
            _enter(state, n_free, state.slope, lasso + tolerance)
        if tally.n_active > len(state.upper):
            return
        _measure(state, n_free, tally.n_active, lasso, ridge)
        _update_factor(problem, state, ridge)
        _take_step(problem, state, ridge)
        budget -= 4 * tally.n_watched * n_rows
