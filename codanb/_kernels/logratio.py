"""Log-ratio maps and their inverses, over a range of rows.

Rows are often too short for a vector, so exp and log run over a whole block of rows as one flat
array, and the work within rows follows while the block is in the L1 cache. Each map returns whether
its input was valid, which spares a separate pass over memory.
"""

import numpy as np

from .._typing import Floats
from .elementary import exp_in_place, log_into
from .jit import kernel

_BLOCK_CELLS = 1536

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
def _to_helmert(rows: Floats, scales: Floats, out: Floats) -> float:
    check = 0.0
    for i in range(len(out)):
        # Contrasts ignore a shift, and this one keeps the running sum small.
        first, running, count = rows[i, 0], 0.0, 1.0
        for j in range(len(scales)):
            value = rows[i, j + 1] - first
            out[i, j] = (running - count * value) * scales[j]
            running += value
            count += 1.0
        check += running
    return check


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
def _centre(logs: Floats, out: Floats) -> float:
    check = 0.0
    for i in range(len(out)):
        mean = row_sum(logs, i) / logs.shape[1]
        for j in range(logs.shape[1]):
            out[i, j] = logs[i, j] - mean
        check += mean
    return check


@kernel
def _subtract_reference(logs: Floats, ref: int, out: Floats) -> float:
    check = 0.0
    for i in range(len(out)):
        base, total = logs[i, ref], 0.0
        for j in range(out.shape[1]):
            value = (logs[i, j] if j < ref else logs[i, j + 1]) - base
            out[i, j] = value
            total += value
        check += total
    return check


@kernel
def to_coordinates(parts: Floats, kind: int, ref: int, out: Floats) -> bool:
    n_rows, n_parts = parts.shape
    step = min(n_rows, max(1, _BLOCK_CELLS // n_parts))
    logs = np.empty((step, n_parts))
    scales = _helmert_scales(n_parts if kind == ILR else 1)
    check = 0.0  # the log of any invalid part is NaN or infinite, and so then is this
    for start in range(0, n_rows, step):
        log_into(parts[start : start + step].reshape(-1), logs.reshape(-1))
        block = out[start : start + step]
        if kind == CLR:
            check += _centre(logs, block)
        elif kind == ALR:
            check += _subtract_reference(logs, ref, block)
        else:
            check += _to_helmert(logs, scales, block)
    return np.isfinite(check)


@kernel
def softmax_in_place(logs: Floats) -> None:
    """Closed exponentials of each row. -inf gives a zero part."""
    n_rows, n_parts = logs.shape
    for i in range(n_rows):
        top = logs[i, 0]
        for j in range(n_parts):
            top = logs[i, j] if logs[i, j] > top else top
        for j in range(n_parts):
            logs[i, j] -= top
    exp_in_place(logs.reshape(-1))
    for i in range(n_rows):
        scale = 1.0 / row_sum(logs, i)
        for j in range(n_parts):
            logs[i, j] *= scale


@kernel
def from_coordinates(z: Floats, kind: int, ref: int, out: Floats) -> bool:
    n_rows, n_parts = out.shape
    step = max(1, _BLOCK_CELLS // n_parts)
    scales = _helmert_scales(n_parts if kind == ILR else 1)
    valid = True
    for start in range(0, n_rows, step):
        source, block = z[start : start + step], out[start : start + step]
        given, logs = source.reshape(-1), block.reshape(-1)
        if kind == CLR:
            for i in range(len(logs)):
                logs[i] = given[i]
        elif kind == ALR:
            for i in range(len(block)):
                block[i, ref] = 0.0
                for j in range(n_parts - 1):
                    block[i, np.uint64(j + (j >= ref))] = source[i, j]
        else:
            _from_helmert(source, scales, block)
        for i in range(len(logs)):
            valid &= abs(logs[i]) < np.inf
        softmax_in_place(block)
    return valid
