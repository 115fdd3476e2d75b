"""Row-by-row operations on checked compositions."""

import numpy as np

from .._runtime.typing import Floats
from .elementary import expm1, log, log1p, log_into
from .jit import Switch, kernel
from .logratio import from_helmert, row_sum, softmax_in_place, to_helmert

_ROUNDING = 2.0**-50
_OUTSIDE = 1e-6  # further below zero than coordinates held in float32 can round


@kernel
def close(parts: Floats, total: float, out: Floats) -> None:
    for i in range(len(out)):
        size = row_sum(parts, i)
        for j in range(parts.shape[1]):
            out[i, j] = parts[i, j] / size * total


@kernel
def perturb(x: Floats, y: Floats, out: Floats) -> None:
    """Through logs, where no product overflows. Rows with no part in common give NaN."""
    first, second, logs = x.reshape(-1), y.reshape(-1), out.reshape(-1)
    for i in range(len(logs)):
        logs[i] = log(first[i]) + log(second[i])
    softmax_in_place(out)


@kernel
def _log_powers(parts: Floats, alpha: float, out: Floats) -> None:
    """The logs of `parts**alpha`, shifted so that the largest in each row is 0."""
    log_into(parts.reshape(-1), out.reshape(-1))
    sign = 1.0 if alpha >= 0 else -1.0
    for i in range(len(out)):
        top = -np.inf
        for j in range(out.shape[1]):
            top = max(top, sign * out[i, j])
        for j in range(out.shape[1]):
            out[i, j] = alpha * (out[i, j] - sign * top)


@kernel
def power(parts: Floats, alpha: float, out: Floats) -> None:
    _log_powers(parts, alpha, out)
    softmax_in_place(out)


@kernel
def alpha_transform(parts: Floats, alpha: float, out: Floats) -> None:
    # The contrasts remove constants, so powers less one will do, and they keep small alpha exact.
    excess = np.empty(parts.shape)
    _log_powers(parts, alpha, excess)
    flat = excess.reshape(-1)
    for i in range(len(flat)):
        flat[i] = expm1(flat[i])
    to_helmert(excess, out)
    for i in range(len(out)):
        scale = 1.0 / (alpha * (1.0 + row_sum(excess, i) / parts.shape[1]))
        for j in range(out.shape[1]):
            out[i, j] *= scale


@kernel
def alpha_transform_inv(z: Floats, alpha: float, out: Floats) -> None:
    """Rows that no composition maps to give NaN."""
    from_helmert(z, out)
    flat = out.reshape(-1)
    for i in range(len(flat)):
        excess = alpha * flat[i]
        on_edge = -_OUTSIDE < 1.0 + excess < _ROUNDING * out.shape[1]
        flat[i] = log1p(-1.0 if on_edge and alpha > 0 else excess) / alpha
    softmax_in_place(out)


@kernel(math="sums")
def inner_or_distance(x: Floats, y: Floats, distance: bool, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(x.shape[1]):
            total += (x[i, j] - y[i, j]) ** 2 if distance else x[i, j] * y[i, j]
        out[i, 0] = np.sqrt(total) if distance else total


@kernel(inline=True)
def kl_term(share: float, log_share: float, log_fitted: float) -> float:
    return share * (log_share - log_fitted) if share > 0.0 else 0.0


@kernel(inline=True)
def js_term(share: float, log_share: float, fitted: float, log_fitted: float) -> float:
    # Halving after the log keeps the smallest subnormal from becoming zero.
    log_middle = log(share + fitted) - np.log(2.0)
    return 0.5 * (kl_term(share, log_share, log_middle) + kl_term(fitted, log_fitted, log_middle))


@kernel
def divergence(y: Floats, fitted: Floats, symmetric: Switch, out: Floats) -> None:
    """KL, or JS if `symmetric`, of each pair of rows."""
    terms, closed = np.empty(y.shape), np.empty(y.shape)
    close(y, 1.0, terms)
    close(fitted, 1.0, closed)
    p, q = terms.reshape(-1), closed.reshape(-1)
    for i in range(len(p)):
        if symmetric is None:
            p[i] = kl_term(p[i], log(p[i]), log(q[i]))
        else:
            p[i] = js_term(p[i], log(p[i]), q[i], log(q[i]))
    for i in range(len(out)):
        out[i, 0] = max(row_sum(terms, i), 0.0)


@kernel
def replace_zeros(parts: Floats, delta: Floats, simple: bool, most: float, out: Floats) -> None:
    """`delta` has one row, or one for each, and is read only at zeros.

    A row gives NaN if a delta is not positive, or if they take over the share `most` of its total.
    """
    for i in range(len(out)):
        source = i if len(delta) > 1 else 0
        total, added = row_sum(parts, i), 0.0
        for j in range(parts.shape[1]):
            value = delta[source, j] if delta[source, j] > 0.0 else np.inf
            added += value if parts[i, j] == 0.0 else 0.0
        if simple:
            kept = written = total / (total + added)
        else:
            kept, written = (total - added) / total, 1.0
        if not kept >= 1.0 - most:
            kept = written = np.nan
        for j in range(parts.shape[1]):
            out[i, j] = delta[source, j] * written if parts[i, j] == 0.0 else parts[i, j] * kept
