"""The arithmetic of Fréchet means: rows become terms, terms are summed, sums become compositions.

All arrays here are (parts, lanes), where a lane is a row or a query, so that every loop runs across
lanes and vectorises however few parts there are.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .elementary import exp, expm1, log, log1p, log_into, moderate_exp, normal_log
from .jit import kernel
from .logratio import row_sum
from .simplex import js_term, kl_term

# What stands for y**alpha in a sum, so that no digits are lost.
POWER = 0  # itself
EXCESS = 1  # y**alpha - 1, for alpha near 0
LOGARITHM = 2  # its log, where it could overflow or underflow
STEPPED = 3  # itself, reached from the previous alpha's by a product in place of an exponential

# What becomes of each mean.
STORE, SCORE_KL, SCORE_JS = 0, 1, 2

_TERMS, _LOGS, _FACTORS = 0, 1, 2
_TINY = 5e-324
_SAFE_LOG = 300.0


class Powers(NamedTuple):
    alphas: Floats  # never exactly 0
    forms: Ints
    step: float  # from the previous alpha to one of the STEPPED form
    closed: bool  # whether each row's powers are closed before they are summed


class Sink(NamedTuple):
    """Means go to `out[alpha, cell, first + lane]`; scores are added to `out[alpha, cell]`."""

    mode: int
    out: Floats
    first: int
    observed: Floats  # (2, parts, lanes): the shares that are scored against, and their logs


@kernel(inline=True)
def log_add_exp(a: float, b: float) -> float:
    top = a if a > b else b
    return top + log1p(exp(-abs(a - b))) if top > -np.inf else top


@kernel
def _lane_sums(values: Floats, out: Floats) -> None:
    for j in range(len(values)):
        for i in range(len(out)):
            out[i] = (out[i] if j else 0.0) + values[j, i]


@kernel
def load_shares(rows: Floats, shares: Floats, logs: Floats, totals: Floats) -> None:
    """Closed `rows`, with a lane for each, and their logs."""
    for j in range(len(shares)):
        for i in range(len(totals)):
            shares[j, i] = rows[i, j]
    _lane_sums(shares, totals)
    for j in range(len(shares)):
        for i in range(len(totals)):
            share = shares[j, i] / totals[i]
            shares[j, i] = _TINY if (share == 0.0) & (shares[j, i] > 0.0) else share
    log_into(shares.reshape(-1), logs.reshape(-1))


@kernel
def _exponentiate(logs: Floats, out: Floats, totals: Floats) -> None:
    """Shift each lane's largest log to 0, and give the exponentials and their totals."""
    for j in range(len(logs)):
        for i in range(len(totals)):
            top = totals[i] if j else -np.inf
            totals[i] = logs[j, i] if logs[j, i] > top else top
    for j in range(len(logs)):
        for i in range(len(totals)):
            logs[j, i] -= totals[i]
    flat_logs, flat_out = logs.reshape(-1), out.reshape(-1)
    for i in range(len(flat_logs)):
        flat_out[i] = exp(flat_logs[i])
    _lane_sums(out, totals)


@kernel
def _raise(logs: Floats, alpha: float, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = exp(alpha * logs[i])


@kernel
def _load(rows: Floats, powers: Powers, tiles: Floats, totals: Floats) -> None:
    """Prepare `tiles`, of shape (3, parts, lanes), for `_next_terms`."""
    load_shares(rows, tiles[_TERMS], tiles[_LOGS], totals)
    if powers.step:
        _raise(tiles[_LOGS].reshape(-1), powers.step, tiles[_FACTORS].reshape(-1))


@kernel
def _next_terms(tiles: Floats, powers: Powers, a: int, totals: Floats) -> None:
    """Replace the previous alpha's terms, in `tiles[_TERMS]`, by those for alpha number `a`."""
    alpha, form, out = powers.alphas[a], powers.forms[a], tiles[_TERMS]
    flat_logs, factors, terms = (
        tiles[_LOGS].reshape(-1),
        tiles[_FACTORS].reshape(-1),
        out.reshape(-1),
    )
    if form == STEPPED:
        for i in range(len(terms)):
            terms[i] *= factors[i]
    elif form == POWER:
        _raise(flat_logs, alpha, terms)
    elif form == EXCESS:
        for i in range(len(terms)):
            terms[i] = expm1(alpha * flat_logs[i])
    else:
        for i in range(len(terms)):
            terms[i] = alpha * flat_logs[i]
    if not powers.closed:
        return

    # Closure to any fixed total gives the same mean; a mean power of 1 suits the excess form.
    if form == LOGARITHM:
        _exponentiate(out, np.empty(out.shape), totals)
    else:
        _lane_sums(out, totals)
    for i in range(len(totals)):
        totals[i] = log(totals[i]) if form == LOGARITHM else totals[i] / len(out)
    for j in range(len(out)):
        for i in range(len(totals)):
            if form == LOGARITHM:
                out[j, i] -= totals[i]
            elif form == EXCESS:
                out[j, i] = (out[j, i] - totals[i]) / (1.0 + totals[i])
            else:
                out[j, i] /= totals[i]


@kernel
def _score(logs: Floats, fitted: Floats, sink: Sink, spare: Floats) -> float:
    losses, log_totals, totals, observed = spare[0], spare[1], spare[2], sink.observed
    for i in range(len(totals)):
        log_totals[i], totals[i], losses[i] = log(totals[i]), 1.0 / totals[i], 0.0
    for j in range(len(logs)):
        if sink.mode == SCORE_KL:
            for i in range(len(totals)):
                # A share that underflows is predicted as 0, and is scored as that.
                log_share = logs[j, i] - log_totals[i] if fitted[j, i] * totals[i] else -np.inf
                losses[i] += kl_term(observed[0, j, i], observed[1, j, i], log_share)
        else:
            for i in range(len(totals)):
                share, log_share = fitted[j, i] * totals[i], logs[j, i] - log_totals[i]
                losses[i] += js_term(observed[0, j, i], observed[1, j, i], share, log_share)
    return row_sum(spare, 0)


@kernel
def _plain_roots(sums: Floats, scale: float, root: float, logs: Floats, out: Floats) -> bool:
    """`(sums * scale)**root` and its logs, or False if a value needs more care than this takes."""
    n_unsafe = 0
    for i in range(len(sums)):
        mean = sums[i] * scale
        logs[i] = normal_log(mean) * root
        n_unsafe += (mean < 1e-300) | (abs(logs[i]) > _SAFE_LOG)
    if root == np.floor(root) and 0.0 < root < 16.0:  # repeated squaring beats an exponential
        power = int(root)
        for i in range(len(sums)):
            mean = sums[i] * scale
            square = mean * mean
            fourth = square * square
            low = (mean if power & 1 else 1.0) * (square if power & 2 else 1.0)
            out[i] = low * (fourth if power & 4 else 1.0) * (fourth * fourth if power & 8 else 1.0)
    else:
        for i in range(len(sums)):
            out[i] = moderate_exp(logs[i])
    return not n_unsafe


@kernel(math="sums")
def _plain_kl(logs: Floats, totals: Floats, observed: Floats) -> float:
    """`_score` for KL where no fitted share is 0, as one long sum."""
    shares, log_shares, loss = observed[0].reshape(-1), observed[1].reshape(-1), 0.0
    for i in range(len(logs)):
        loss += kl_term(shares[i], log_shares[i], logs[i])
    for i in range(len(totals)):
        loss += normal_log(totals[i])
    return loss


@kernel
def _aligned(size: int) -> Floats:
    """Memory that starts on a cache line, so that no vector straddles two."""
    space = np.empty(size + 7)
    skip = -np.int64(space.ctypes.data // 8) % 8
    return space[skip : skip + size]


@kernel
def new_workspace(n_parts: int, n_lanes: int) -> Floats:
    return _aligned((2 * n_parts + 3) * n_lanes).reshape(-1, n_lanes)


@kernel
def emit(
    sums: Floats, weight: float, powers: Powers, a: int, cell: int, sink: Sink, work: Floats
) -> None:
    """Hand `sink` the means whose terms, of total `weight`, add up to `sums`."""
    n_parts, form, root, scale = len(sums), powers.forms[a], 1.0 / powers.alphas[a], 1.0 / weight
    logs, fitted, totals = work[:n_parts], work[n_parts : 2 * n_parts], work[-1]
    flat_sums, flat_logs = sums.reshape(-1), logs.reshape(-1)
    plain = form == POWER or form == STEPPED  # noqa: SIM109
    if plain and _plain_roots(flat_sums, scale, root, flat_logs, fitted.reshape(-1)):
        _lane_sums(fitted, totals)
        if sink.mode == SCORE_KL:
            sink.out[a, cell, 0, 0] += _plain_kl(flat_logs, totals, sink.observed)
            return
    else:
        if form == EXCESS:
            for i in range(len(flat_sums)):
                excess = flat_sums[i] * scale
                flat_logs[i] = log1p(excess if excess > -1.0 else -1.0) * root
        else:
            for i in range(len(flat_sums)):
                flat_logs[i] = (log(flat_sums[i] * scale) if plain else flat_sums[i]) * root
        _exponentiate(logs, fitted, totals)

    if sink.mode == STORE:
        out = sink.out[a, cell, sink.first :]
        for i in range(len(totals)):
            share = 1.0 / totals[i]
            for j in range(n_parts):
                out[i, j] = fitted[j, i] * share
    else:
        sink.out[a, cell, 0, 0] += _score(logs, fitted, sink, work[2 * n_parts :])


@kernel
def running_means(rows: Floats, ks: Ints, cells: Ints, powers: Powers, sink: Sink) -> None:
    """Emit the mean of each lane's first k rows, for every alpha and each of the rising `ks`.

    `rows` is (neighbours, lanes, parts), and `cells` says where each k stands in the caller's grid.
    """
    n_neighbours, n_lanes, n_parts = rows.shape
    space = _aligned((3 + len(powers.alphas)) * n_parts * n_lanes).reshape(-1, n_parts, n_lanes)
    tiles, sums = space[:3], space[3:]
    work, terms = new_workspace(n_parts, n_lanes), tiles[_TERMS].reshape(-1)
    n_done = 0
    for rank in range(n_neighbours):
        _load(rows[rank], powers, tiles, work[0])
        n_due = n_done
        while n_due < len(ks) and ks[n_due] == rank + 1:
            n_due += 1
        for a in range(len(sums)):
            _next_terms(tiles, powers, a, work[0])
            flat_sums = sums[a].reshape(-1)
            if rank and powers.forms[a] == LOGARITHM:
                for i in range(len(flat_sums)):
                    flat_sums[i] = log_add_exp(flat_sums[i], terms[i])
            else:
                for i in range(len(flat_sums)):
                    flat_sums[i] = (flat_sums[i] if rank else 0.0) + terms[i]
            for due in range(n_done, n_due):
                emit(sums[a], rank + 1.0, powers, a, cells[due], sink, work)
        n_done = n_due


@kernel
def all_terms(rows: Floats, powers: Powers, out: Floats) -> None:
    """Fill `out`, of shape (alphas, parts, rows)."""
    tiles, totals = np.empty((3, out.shape[1], len(rows))), np.empty(len(rows))
    _load(rows, powers, tiles, totals)
    for a in range(len(out)):
        _next_terms(tiles, powers, a, totals)
        terms, copy = tiles[_TERMS].reshape(-1), out[a].reshape(-1)
        for i in range(len(terms)):
            copy[i] = terms[i]


@kernel
def tabulated_sums(table: Floats, ids: Ints, ks: Ints, cells: Ints, out: Floats) -> None:
    """The sums of `running_means`, from a `table` with each row's terms for all alphas."""
    n_parts, total = out.shape[2], np.empty(table.shape[1])
    for lane in range(len(ids)):
        for due in range(len(ks)):
            for rank in range(ks[due - 1] if due else 0, ks[due]):
                row = np.uint64(ids[lane, rank])
                for t in range(len(total)):
                    total[t] = (total[t] if rank else 0.0) + table[row, t]
            for a in range(len(out)):
                for j in range(n_parts):
                    out[a, cells[due], j, lane] = total[a * n_parts + j]


@kernel
def emit_all(sums: Floats, weights: Floats, powers: Powers, sink: Sink) -> None:
    """`sums` is (alphas, cells, parts, lanes), and `weights` has each cell's total weight."""
    work = new_workspace(sums.shape[2], sums.shape[3])
    for a in range(sums.shape[0]):
        for cell in range(sums.shape[1]):
            emit(sums[a, cell], weights[cell], powers, a, cell, sink, work)
