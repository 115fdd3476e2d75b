"""EPCA's loss with the best scores put in, and its derivatives in the loadings and the centre.

Rows come in blocks of shape (columns, LANES), so that every loop runs across rows and every sum
over parts is a small matrix product. A `basis` holds k loadings and then the centre; `scores` hold
k scores and then a one. With `logs = clr(x)` and `theta = basis.T @ scores`:

    parts = exp(logs)    fitted = exp(theta)    residual = fitted - parts    gap = theta - logs

`factors` are the Cholesky factors of each row's Hessian in its scores.
"""

import numpy as np

from .._runtime.typing import Floats
from .cholesky import factor, packed, pair_products, solve, solve_upper
from .elementary import exp, expm1, log
from .jit import kernel

LANES = 64

# Bounds on a Newton step's largest change in theta. Below the first, the error that it leaves is
# rounding; below the second, the quadratic model can stand in for the loss.
_EXACT_STEP = 1e-8
_QUADRATIC_STEP = 0.05
# The first guess raises no theta by more, which keeps exp(theta) finite.
_LARGEST_GUESS = 60.0
# Newton's method sees no curvature in a part that is fitted far too low. This share of the
# shortfall stands in for it, so that the trust region restrains such parts too.
_SHORTFALL_WEIGHT = 0.3
# Every part gets this share of the mean block. Without it, a part of almost no weight would cost
# the zero-sum constraint all its digits.
_LEAST_METRIC = 1e-8


@kernel
def _matmul(a: Floats, b: Floats, out: Floats) -> None:
    np.dot(a, b, out)


@kernel
def _add_lane_sums(a: Floats, b: Floats, scratch: Floats, out: Floats) -> None:
    """`out += a @ b.T`."""
    np.dot(a, b.T, scratch)
    for p in range(len(out)):
        for j in range(out.shape[1]):
            out[p, j] += scratch[p, j]


@kernel
def _transposed(matrix: Floats) -> Floats:
    out = np.empty((matrix.shape[1], len(matrix)))
    for p in range(len(matrix)):
        for j in range(len(out)):
            out[j, p] = matrix[p, j]
    return out


@kernel
def _retreat(values: Floats, step: Floats, length: Floats) -> None:
    for p in range(len(step)):
        for i in range(LANES):
            values[p, i] -= length[i] * step[p, i]


@kernel
def _exponentiate(parts: Floats, gap: Floats, fitted: Floats, residual: Floats) -> None:
    for j in range(len(parts)):
        for i in range(LANES):
            part, grown, excess = parts[j, i], exp(gap[j, i]), expm1(gap[j, i])
            fitted[j, i] = part * grown
            residual[j, i] = part * excess


@kernel
def _step_lengths(move: Floats, residual: Floats, slack: float, lanes: Floats) -> int:
    """Find the share of its step that each row takes, and count the rows that move.

    If theta rises by at most r, the curvature grows by at most exp(r). A share of log(2 + r) / r
    therefore lowers the loss, with no need for a line search. `lanes` gets the shares, then r.
    """
    length, rise, size, gain = lanes[0], lanes[1], lanes[2], lanes[3]
    for i in range(LANES):
        rise[i], size[i], gain[i] = 1.0, 0.0, 0.0
    for j in range(len(move)):
        for i in range(LANES):
            fall = move[j, i]
            rise[i] = max(rise[i], -fall)
            size[i] = max(size[i], abs(fall))
            gain[i] += fall * residual[j, i]
    n_moving = 0
    for i in range(LANES):
        rough = (size[i] > _QUADRATIC_STEP) | (gain[i] * size[i] > slack)
        moving = rough & (size[i] > _EXACT_STEP)
        length[i] = min(1.0, log(2.0 + rise[i]) / rise[i]) if moving else 0.0
        n_moving += moving
    return n_moving


@kernel
def settle_scores(
    rows: tuple[Floats, Floats],
    basis: Floats,
    limits: tuple[bool, int, float],
    scores: Floats,
    out: tuple[Floats, Floats, Floats, Floats],
) -> int:
    """Minimise each row's loss by Newton's method, and count the rows that did not get there.

    `rows` is (logs, parts) and `out` is (fitted, residual, factors, losses). `limits` says whether
    to start cold, the most steps, and the error allowed in a row's loss. A row that has settled
    stays where it is, so the others in its block cannot affect it.
    """
    cold, max_steps, slack = limits
    k, n_parts = len(basis) - 1, basis.shape[1]
    loadings, columns, affine = basis[:k], _transposed(basis[:k]), _transposed(basis)
    pairs = np.empty((k * (k + 1) // 2, n_parts))
    pair_products(loadings, pairs)
    gap, move = np.empty((n_parts, LANES)), np.empty((n_parts, LANES))
    step, lanes = np.empty((k, LANES)), np.empty((4, LANES))
    length, rise, scratch = lanes[0], lanes[1], lanes[2]

    n_unsettled = 0
    for b in range(len(scores)):
        logs, parts, block = rows[0][b], rows[1][b], scores[b]
        fitted, residual, factors, losses = out[0][b], out[1][b], out[2][b], out[3][b]
        _matmul(affine, block, gap)
        for i in range(LANES):
            length[i] = 1.0
        _retreat(gap, logs, length)
        for count in range(max_steps + 1):
            guessing = cold and count == 0
            if guessing:  # weighted least squares, halfway between PCA's weights and EPCA's
                for j in range(n_parts):
                    for i in range(LANES):
                        fitted[j, i] = np.sqrt(parts[j, i])
                        residual[j, i] = fitted[j, i] * gap[j, i]
            else:
                _exponentiate(parts, gap, fitted, residual)
            _matmul(loadings, residual, step)
            _matmul(pairs, fitted, factors)
            factor(factors, k, scratch)
            solve(factors, step)
            _matmul(columns, step, move)
            n_moving = _step_lengths(move, residual, slack, lanes)
            if guessing:
                for i in range(LANES):
                    length[i] = min(1.0, _LARGEST_GUESS / rise[i])
            elif n_moving == 0 or count == max_steps:
                break
            _retreat(block, step, length)
            _retreat(gap, move, length)

        # A settled row's last step is so short that its effect need not be computed afresh.
        for i in range(LANES):
            n_unsettled += length[i] != 0.0
            length[i] = 1.0 if length[i] == 0.0 else 0.0
            losses[i] = 0.0
        _retreat(block, step, length)
        for j in range(n_parts):
            for i in range(LANES):
                fall, excess = length[i] * move[j, i], residual[j, i]
                losses[i] += excess - parts[j, i] * gap[j, i] - 0.5 * fall * excess
                residual[j, i] = excess - fitted[j, i] * fall
    return n_unsettled


@kernel
def add_derivatives(
    weights: Floats,
    basis: Floats,
    scores: Floats,
    settled: tuple[Floats, Floats, Floats],
    gradient: Floats,
    metric: Floats,
) -> None:
    """Add up the gradient in the basis, and each part's packed block of the Gauss-Newton matrix.

    `settled` is (fitted, residual, factors). A cell counts only as far as its row's scores cannot
    make up for a change in it, which is one minus its leverage.
    """
    k, n_parts = len(basis) - 1, basis.shape[1]
    columns = _transposed(basis[:k])
    cells, move = np.empty((n_parts, LANES)), np.empty((n_parts, LANES))
    unit, pairs = np.empty((k, LANES)), np.empty((len(metric), LANES))
    scratch = np.empty((len(metric), n_parts))

    for b in range(len(scores)):
        weight, block = weights[b], scores[b]
        fitted, residual, factors = settled[0][b], settled[1][b], settled[2][b]
        for j in range(n_parts):
            for i in range(LANES):
                move[j, i] = weight[i] * residual[j, i]
                cells[j, i] = 1.0
        _add_lane_sums(block, move, scratch[: k + 1], gradient)

        for p in range(k):
            for s in range(k):
                for i in range(LANES):
                    unit[s, i] = 1.0 if s == p else 0.0
            solve_upper(factors, unit[: p + 1])
            _matmul(columns, unit, move)
            for j in range(n_parts):
                for i in range(LANES):
                    cells[j, i] -= fitted[j, i] * move[j, i] * move[j, i]
        for j in range(n_parts):
            for i in range(LANES):
                shortfall = _SHORTFALL_WEIGHT * max(-residual[j, i], 0.0)
                cells[j, i] = weight[i] * (fitted[j, i] * max(cells[j, i], 1e-15) + shortfall)
        pair_products(block, pairs)
        _add_lane_sums(pairs, cells, scratch, metric)


@kernel
def add_curvature(
    rows: tuple[Floats, Floats, Floats, Floats, Floats],
    basis: Floats,
    direction: Floats,
    exact: bool,
    response: Floats,
    product: Floats,
) -> None:
    """Add up the Hessian times a `direction` of the basis, and find how the scores respond to it.

    `rows` is (weights, scores, fitted, residual, factors). Unless `exact`, terms in the residual
    are left out, which gives the Gauss-Newton matrix.
    """
    k, n_parts = len(basis) - 1, basis.shape[1]
    loadings, columns, turn = basis[:k], _transposed(basis[:k]), _transposed(direction)
    change, move = np.empty((n_parts, LANES)), np.empty((n_parts, LANES))
    pull, scratch = np.empty((k, LANES)), np.empty((k + 1, n_parts))

    for b in range(len(response)):
        weight, block, answer = rows[0][b], rows[1][b], response[b]
        fitted, residual, factors = rows[2][b], rows[3][b], rows[4][b]
        _matmul(turn, block, change)
        for j in range(n_parts):
            for i in range(LANES):
                change[j, i] *= -fitted[j, i]
        _matmul(loadings, change, answer)
        if exact:
            _matmul(direction[:k], residual, pull)
            for p in range(k):
                for i in range(LANES):
                    answer[p, i] -= pull[p, i]
        solve(factors, answer)
        _matmul(columns, answer, move)
        for j in range(n_parts):
            for i in range(LANES):
                change[j, i] = weight[i] * (fitted[j, i] * move[j, i] - change[j, i])
        _add_lane_sums(block, change, scratch, product)
        if exact:
            for p in range(k):
                for i in range(LANES):
                    pull[p, i] = weight[i] * answer[p, i]
            _add_lane_sums(pull, residual, scratch[:k], product[:k])


@kernel(math="sums")
def _total(values: Floats) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j]
    return total


@kernel
def factor_metric(metric: Floats, n_free: int) -> tuple[Floats, Floats]:
    """The Cholesky factors of each part's block, and of the sum of the blocks' inverses."""
    n_parts = metric.shape[1]
    factors = np.empty((len(metric), n_parts))
    for entry in range(len(metric)):
        least = _total(metric[entry]) * (_LEAST_METRIC / n_parts)
        for j in range(n_parts):
            factors[entry, j] = metric[entry, j] + least
    factor(factors, n_free, np.empty(n_parts))

    coupling, column = np.empty((len(metric), 1)), np.empty((n_free, n_parts))
    for p in range(n_free):
        for s in range(n_free):
            for j in range(n_parts):
                column[s, j] = 1.0 if s == p else 0.0
        solve(factors, column)
        for s in range(p + 1):
            coupling[packed(p, s), 0] = _total(column[s])
    factor(coupling, n_free, np.empty(1))
    return factors, coupling[: packed(n_free, 0)]


@kernel
def precondition(factors: Floats, coupling: Floats, residual: Floats) -> Floats:
    """Solve with each part's own block of the Hessian, for a step whose rows sum to zero.

    `residual` loses its Lagrange multiplier, which would only add rounding.
    """
    size, n_parts = residual.shape
    n_free = size if len(coupling) == len(factors) else size - 1
    step, multiplier = np.zeros((size, n_parts)), np.empty((n_free, 1))
    for p in range(n_free):
        for j in range(n_parts):
            step[p, j] = residual[p, j]
    solve(factors, step[:n_free])
    for p in range(n_free):
        multiplier[p, 0] = _total(step[p])
    solve(coupling, multiplier)

    for p in range(n_free):
        for j in range(n_parts):
            residual[p, j] -= multiplier[p, 0]
            step[p, j] = residual[p, j]
    solve(factors, step[:n_free])
    for p in range(n_free):
        mean = _total(step[p]) / n_parts
        for j in range(n_parts):
            step[p, j] -= mean
    return step
