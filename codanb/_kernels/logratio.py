"""Log-ratio maps and their inverses, over a range of rows.

Rows are often too short for a vector, so exp and log run over a whole block of rows as one flat
array, and the work within rows follows while the block is in the L1 cache. Each map returns whether
its input was valid, which spares a separate pass over memory.
"""

import numpy as np

from .._runtime.typing import Floats
from .elementary import exp_in_place, log, log_into, moderate_exp, normal_log
from .jit import kernel

_BLOCK_CELLS = 1536
_MODERATE = 300.0

# How coordinates relate to the logs of the parts.
CLR, ALR, ILR = 0, 1, 2


@kernel(inline=True, math="sums")
def row_sum(rows: Floats, i: int) -> float:
    total = 0.0
    for j in range(rows.shape[1]):
        total += rows[i, j]
    return total


@kernel
def _helmert_scales(n_parts: int) -> Floats:
    scales = np.empty(n_parts - 1)
    for j in range(n_parts - 1):
        scales[j] = 1.0 / np.sqrt((j + 1.0) * (j + 2.0))
    return scales


@kernel
def _to_helmert(rows: Floats, scales: Floats, out: Floats) -> None:
    for i in range(len(out)):
        # Contrasts ignore a shift, and this one keeps the running sum small.
        first, running, count = rows[i, 0], 0.0, 1.0
        for j in range(len(scales)):
            value = rows[i, j + 1] - first
            out[i, j] = (running - count * value) * scales[j]
            running += value
            count += 1.0


@kernel
def _from_helmert(z: Floats, scales: Floats, out: Floats) -> None:
    last = np.uint64(len(scales))
    for i in range(len(out)):
        running, count = 0.0, float(last)
        for step in range(last):
            j = last - np.uint64(step + 1)
            scaled = z[i, j] * scales[j]
            out[i, j + np.uint64(1)] = running - count * scaled
            running += scaled
            count -= 1.0
        out[i, 0] = running


@kernel
def to_helmert(rows: Floats, out: Floats) -> None:
    """`rows @ helmert(D).T`, in O(D) a row."""
    _to_helmert(rows, _helmert_scales(rows.shape[1]), out)


@kernel
def from_helmert(z: Floats, out: Floats) -> None:
    """`z @ helmert(D)`, in O(D) a row."""
    _from_helmert(z, _helmert_scales(out.shape[1]), out)


@kernel
def _centre(logs: Floats, out: Floats) -> None:
    for i in range(len(out)):
        mean = row_sum(logs, i) / logs.shape[1]
        for j in range(logs.shape[1]):
            out[i, j] = logs[i, j] - mean


@kernel
def _subtract_reference(logs: Floats, ref: int, out: Floats) -> None:
    for i in range(len(out)):
        base = logs[i, ref]
        for j in range(ref):
            out[i, j] = logs[i, j] - base
        for j in range(np.uint64(ref), np.uint64(out.shape[1])):
            out[i, j] = logs[i, j + np.uint64(1)] - base


@kernel
def take_logs(parts: Floats, logs: Floats) -> bool:
    """For flat arrays. Returns whether all parts are positive and finite."""
    n_normal = 0
    for i in range(len(parts)):
        n_normal += (parts[i] > 1e-300) & (parts[i] < np.inf)
        logs[i] = normal_log(parts[i])
    if n_normal == len(parts):
        return True
    log_into(parts, logs)
    n_finite = 0
    for i in range(len(parts)):
        n_finite += abs(logs[i]) < np.inf
    return n_finite == len(parts)


@kernel
def _shift_long_rows(parts: Floats, kind: int, ref: int, out: Floats) -> bool:
    """clr or alr of rows that fill the cache by themselves, and so are best made in place."""
    valid = True
    for i in range(len(out)):
        if kind == CLR:
            valid &= take_logs(parts[i], out[i])
            shift = row_sum(out, i) / out.shape[1]
        else:
            valid &= take_logs(parts[i, :ref], out[i, :ref])
            valid &= take_logs(parts[i, ref + 1 :], out[i, ref:])
            shift = log(parts[i, ref])
        valid &= abs(shift) < np.inf
        for j in range(out.shape[1]):
            out[i, j] -= shift
    return valid


@kernel
def _map_blocks(parts: Floats, kind: int, ref: int, out: Floats) -> bool:
    n_rows, n_parts = parts.shape
    step = min(n_rows, max(1, _BLOCK_CELLS // n_parts))
    logs = np.empty((step, n_parts))
    scales = _helmert_scales(n_parts if kind == ILR else 1)
    valid = True
    for start in range(0, n_rows, step):
        valid &= take_logs(parts[start : start + step].reshape(-1), logs.reshape(-1))
        block = out[start : start + step]
        if kind == CLR:
            _centre(logs, block)
        elif kind == ALR:
            _subtract_reference(logs, ref, block)
        else:
            _to_helmert(logs, scales, block)
    return valid


def to_coordinates(parts: Floats, kind: int, ref: int, out: Floats) -> bool:
    is_long = parts.shape[1] > _BLOCK_CELLS and kind != ILR
    return (_shift_long_rows if is_long else _map_blocks)(parts, kind, ref, out)


@kernel
def _exp_if_moderate(logs: Floats, out: Floats) -> bool:
    """The usual case needs no shift by each row's largest value. `out` may not overlap `logs`."""
    n_moderate = 0
    for i in range(len(logs)):
        n_moderate += abs(logs[i]) < _MODERATE
        out[i] = moderate_exp(logs[i])
    return n_moderate == len(logs)


@kernel
def _softmax(logs: Floats, out: Floats) -> bool:
    """Closed exponentials of each row, and whether all logs were finite."""
    finite = True
    if not _exp_if_moderate(logs.reshape(-1), out.reshape(-1)):
        for i in range(len(logs)):
            top = logs[i, 0]
            for j in range(logs.shape[1]):
                top = max(top, logs[i, j])
                finite &= abs(logs[i, j]) < np.inf
            for j in range(logs.shape[1]):
                out[i, j] = logs[i, j] - top
        exp_in_place(out.reshape(-1))
    for i in range(len(out)):
        scale = 1.0 / row_sum(out, i)
        for j in range(out.shape[1]):
            out[i, j] *= scale
    return finite


@kernel
def softmax_in_place(logs: Floats) -> None:
    """Closed exponentials of each row. -inf gives a zero part."""
    step = max(1, _BLOCK_CELLS // logs.shape[1])
    for start in range(0, len(logs), step):
        _softmax(logs[start : start + step].copy(), logs[start : start + step])


@kernel
def from_coordinates(z: Floats, kind: int, ref: int, out: Floats) -> bool:
    n_rows, n_parts = out.shape
    step = min(n_rows, max(1, _BLOCK_CELLS // n_parts))
    scales = _helmert_scales(n_parts if kind == ILR else 1)
    space = np.empty((step, n_parts))
    valid = True
    for start in range(0, n_rows, step):
        source = z[start : start + step]
        logs = space[: len(source)]
        if kind == CLR:
            valid &= _softmax(source, out[start : start + step])
            continue
        if kind == ALR:
            for i in range(len(logs)):
                logs[i, ref] = 0.0
                for j in range(ref):
                    logs[i, j] = source[i, j]
                for j in range(np.uint64(ref), np.uint64(n_parts - 1)):
                    logs[i, j + np.uint64(1)] = source[i, j]
        else:
            _from_helmert(source, scales, logs)
        valid &= _softmax(logs, out[start : start + step])
    return valid
