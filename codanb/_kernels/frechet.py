"""The arithmetic of Fréchet means: rows become terms, and sums of terms become compositions.

A row's terms, and any sum of them, are all parts for the first alpha, then for the next, and
last the weight. The work is done on tiles of (parts, lanes), where a lane is a row or a query,
so that every loop runs across lanes and vectorises however few parts there are.
"""

import numpy as np

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .elementary import exp, expm1, log, log1p, log_into, moderate_exp, normal_log
from .jit import Switch, kernel
from .simplex import js_term, kl_term

# What stands for y**alpha in a sum, so that no digits are lost.
POWER = 0  # itself
EXCESS = 1  # y**alpha - 1, for alpha near 0
LOGARITHM = 2  # its log, where it could overflow or underflow
STEPPED = 3  # itself, reached from the previous alpha's by a product in place of an exponential

_LANES = 32
_TINY = 5e-324
_SAFE_LOG = 300.0


@kernel(inline=True)
def _new_tiles(size: int) -> Floats:
    """Three, each starting on a cache line, so that no vector straddles two."""
    width = size + -size % 8
    space = np.empty(3 * width + 7)
    skip = -np.int64(space.ctypes.data // 8) % 8
    return space[skip : skip + 3 * width].reshape(3, width)


@borrowing
@kernel
def _lane_sums(tile: Floats, out: Floats) -> None:
    """Here and below a tile is flat, and has as many lanes as `out`."""
    n_lanes = np.uint64(len(out))
    for j in range(np.uint64(len(tile)) // n_lanes):
        for i in range(n_lanes):
            out[i] = (out[i] if j else 0.0) + tile[j * n_lanes + i]


@kernel
def load_shares(rows: Floats, shares: Floats, logs: Floats, totals: Floats) -> None:
    """Closed `rows` as a tile, and their logs."""
    n_lanes, n_parts = np.uint64(len(rows)), np.uint64(rows.shape[1])
    for j in range(n_parts):
        for i in range(n_lanes):
            shares[j * n_lanes + i] = rows[i, j]
    _lane_sums(shares, totals)
    for j in range(n_parts):
        for i in range(n_lanes):
            part = shares[j * n_lanes + i]
            share = part / totals[i]
            shares[j * n_lanes + i] = _TINY if (share == 0.0) & (part > 0.0) else share
    log_into(shares, logs)


@borrowing
@kernel
def _raise(logs: Floats, alpha: float, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = exp(alpha * logs[i])


@borrowing
@kernel
def _next_terms(logs: Floats, factors: Floats, alpha: float, form: int, terms: Floats) -> None:
    """Replace the previous alpha's terms. `factors` are the shares to the power of the step."""
    if form == STEPPED:
        for i in range(len(terms)):
            terms[i] *= factors[i]
    elif form == POWER:
        _raise(logs, alpha, terms)
    elif form == EXCESS:
        for i in range(len(terms)):
            terms[i] = expm1(alpha * logs[i])
    else:
        for i in range(len(terms)):
            terms[i] = alpha * logs[i]


@kernel
def make_terms(
    rows: Floats, alphas: Floats, forms: Ints, step: float, places: Ints, out: Floats
) -> None:
    """Write the terms of each row to `out[places]`. `step` leads to an alpha that is STEPPED."""
    n_parts = np.uint64(rows.shape[1])
    space = np.empty((4, min(_LANES, len(rows)) * rows.shape[1]))
    for start in range(0, len(rows), _LANES):
        block, targets = rows[start : start + _LANES], places[start:]
        n_lanes, size = np.uint64(len(block)), block.size
        terms, logs, factors = space[0, :size], space[1, :size], space[2, :size]
        load_shares(block, terms, logs, space[3, : len(block)])
        if step:
            _raise(logs, step, factors)
        for a in range(np.uint64(len(alphas))):
            _next_terms(logs, factors, alphas[a], forms[a], terms)
            for j in range(n_parts):
                for i in range(n_lanes):
                    out[np.uint64(targets[i]), a * n_parts + j] = terms[j * n_lanes + i]
        for i in range(n_lanes):
            out[targets[i], -1] = 1.0


@kernel
def running_terms(
    rows: Floats, alphas: Floats, forms: Ints, step: float, ks: Ints, carried: Floats, out: Floats
) -> None:
    """Add `rows`, of shape (ranks, lanes, parts), to the (terms, lanes) sums that are `carried`.

    `out[i]` gets the sums when they have reached the rising `ks[i]`. No term may be a LOGARITHM.
    """
    n_lanes, size, n_done = rows.shape[1], rows.shape[1] * rows.shape[2], 0
    space, totals = _new_tiles(size), np.empty(n_lanes)
    terms, logs, factors = space[0, :size], space[1, :size], space[2, :size]
    sums, copies = carried.reshape(-1), out.reshape(len(out), -1)
    for rank in range(len(rows) + 1):
        while n_done < len(ks) and ks[n_done] == carried[-1, 0]:
            np.copyto(copies[n_done], sums)
            n_done += 1
        if rank == len(rows):
            return
        load_shares(rows[rank], terms, logs, totals)
        if step:
            _raise(logs, step, factors)
        for a in range(len(alphas)):
            _next_terms(logs, factors, alphas[a], forms[a], terms)
            for i in range(size):
                sums[np.uint64(a * size + i)] += terms[i]
        for i in range(n_lanes):
            carried[-1, i] += 1.0


@kernel(math="sums")
def close_terms(forms: Ints, places: Ints, table: Floats) -> None:
    """Closure to any fixed total gives the same mean; a mean power of 1 suits the excess form."""
    n_parts = (table.shape[1] - 1) // len(forms)
    for row in places:
        for a in range(len(forms)):
            terms, total = table[row, a * n_parts : (a + 1) * n_parts], 0.0
            if forms[a] == LOGARITHM:
                top = -np.inf
                for j in range(n_parts):
                    top = max(top, terms[j])
                for j in range(n_parts):
                    total += exp(terms[j] - top)
                log_total = log(total)
                for j in range(n_parts):
                    terms[j] = terms[j] - top - log_total
                continue
            for j in range(n_parts):
                total += terms[j]
            mean = total / n_parts
            shift, scale = (mean, 1.0 / (1.0 + mean)) if forms[a] == EXCESS else (0.0, 1.0 / mean)
            for j in range(n_parts):
                terms[j] = (terms[j] - shift) * scale


@borrowing
@kernel
def _plain_roots(means: Floats, root: float, logs: Floats, out: Floats) -> bool:
    """`means**root` and its logs, or False if a value needs more care than this takes."""
    n_unsafe = 0
    for i in range(len(means)):
        logs[i] = normal_log(means[i]) * root
        n_unsafe += (means[i] < 1e-300) | (abs(logs[i]) > _SAFE_LOG)
    if root == np.floor(root) and 0.0 < root < 16.0:  # repeated squaring beats an exponential
        power = np.int64(root)
        for i in range(len(means)):
            square = means[i] * means[i]
            fourth = square * square
            low = (means[i] if power & 1 else 1.0) * (square if power & 2 else 1.0)
            out[i] = low * (fourth if power & 4 else 1.0) * (fourth * fourth if power & 8 else 1.0)
    else:
        for i in range(len(means)):
            out[i] = moderate_exp(logs[i])
    return not n_unsafe


@borrowing
@kernel
def _careful_roots(means: Floats, root: float, form: int, logs: Floats, tops: Floats) -> None:
    """The logs of the roots, less each lane's largest."""
    if form == EXCESS:
        for i in range(len(means)):
            logs[i] = log1p(means[i] if means[i] > -1.0 else -1.0)
    else:
        for i in range(len(means)):
            logs[i] = means[i] if form == LOGARITHM else log(means[i])
    n_lanes = np.uint64(len(tops))
    n_parts = np.uint64(len(logs)) // n_lanes
    for j in range(n_parts):
        for i in range(n_lanes):
            at, top = j * n_lanes + i, tops[i] if j else -np.inf
            logs[at] *= root
            tops[i] = logs[at] if logs[at] > top else top
    for j in range(n_parts):
        for i in range(n_lanes):
            logs[j * n_lanes + i] -= tops[i]


@borrowing
@kernel
def _roots(
    sums: Floats, first: int, alpha: float, form: int, tiles: tuple[Floats, ...], totals: Floats
) -> bool:
    """From the terms of `sums` that begin at `first`: tiles of means, logs and roots.

    The roots are closed by `totals`. Returns whether all are safely above 0.
    """
    means, logs, roots = tiles
    n_lanes = np.uint64(len(totals))
    for i in range(n_lanes):
        # Logs need no division: closure removes a common factor.
        totals[i] = 1.0 if form == LOGARITHM else 1.0 / sums[-1, i]
    for j in range(np.uint64(len(means)) // n_lanes):
        for i in range(n_lanes):
            means[j * n_lanes + i] = sums[np.uint64(first) + j, i] * totals[i]
    plain = (form == POWER or form == STEPPED) and _plain_roots(means, 1 / alpha, logs, roots)  # noqa: SIM109
    if not plain:
        _careful_roots(means, 1 / alpha, form, logs, totals)
        _raise(logs, 1.0, roots)
    _lane_sums(roots, totals)
    return plain


@kernel
def store_means(
    sums: Floats, cells: Ints, alphas: Floats, forms: Ints, places: Ints, out: Floats
) -> None:
    """Turn `sums`, of shape (cells, terms, lanes), into `out[alpha, cells, places]`."""
    n_lanes, n_parts = np.uint64(len(places)), out.shape[3]
    size, totals = len(places) * n_parts, np.empty(len(places))
    space = _new_tiles(size)
    means, logs, roots = space[0, :size], space[1, :size], space[2, :size]
    for c in range(len(cells)):
        for a in range(len(alphas)):
            _roots(sums[c], a * n_parts, alphas[a], forms[a], (means, logs, roots), totals)
            shares = out[a, cells[c]]
            for i in range(n_lanes):
                row, scale = np.uint64(places[i]), 1.0 / totals[i]
                for j in range(np.uint64(n_parts)):
                    shares[row, j] = roots[j * n_lanes + i] * scale


@borrowing
@kernel(math="sums")
def _plain_kl(logs: Floats, totals: Floats, observed: Floats) -> float:
    """`_careful_loss` for KL where no fitted share is 0, as one long sum."""
    loss = 0.0
    for i in range(len(logs)):
        loss += kl_term(observed[0, i], observed[1, i], logs[i])
    for i in range(len(totals)):
        loss += normal_log(totals[i])
    return loss


@kernel
def _careful_loss(
    tiles: tuple[Floats, ...], totals: Floats, observed: Floats, symmetric: Switch
) -> float:
    losses, logs, shares = tiles
    n_lanes = np.uint64(len(totals))
    log_into(totals, losses)
    for j in range(np.uint64(len(logs)) // n_lanes):
        for i in range(n_lanes):
            shares[j * n_lanes + i] /= totals[i]
            logs[j * n_lanes + i] -= losses[i]
    if symmetric is not None:
        for i in range(len(logs)):
            losses[i] = js_term(observed[0, i], observed[1, i], shares[i], logs[i])
    else:
        for i in range(len(logs)):
            # A share that underflows is predicted as 0, and is scored as that.
            losses[i] = kl_term(observed[0, i], observed[1, i], logs[i] if shares[i] else -np.inf)
    _lane_sums(losses, totals)
    loss = 0.0
    for i in range(n_lanes):
        loss += totals[i]
    return loss


@kernel
def _score_means(
    sums: Floats,
    cells: Ints,
    alphas: Floats,
    forms: Ints,
    observed: Floats,
    symmetric: Switch,
    out: Floats,
) -> None:
    size, totals = observed.shape[1], np.empty(sums.shape[2])
    space = _new_tiles(size)
    tiles = space[0, :size], space[1, :size], space[2, :size]
    for c in range(len(cells)):
        for a in range(len(alphas)):
            plain = _roots(sums[c], a * (size // len(totals)), alphas[a], forms[a], tiles, totals)
            if plain and symmetric is None:
                out[a, cells[c]] += _plain_kl(tiles[1], totals, observed)
            else:
                out[a, cells[c]] += _careful_loss(tiles, totals, observed, symmetric)


def score_means(
    sums: Floats,
    cells: Ints,
    alphas: Floats,
    forms: Ints,
    observed: Floats,
    symmetric: bool,
    out: Floats,
) -> None:
    """Add the lanes' KL, or JS if `symmetric`, to `out[alpha, cells]`.

    `observed` has the two tiles of `load_shares`.
    """
    _score_means(sums, cells, alphas, forms, observed, symmetric or None, out)
