"""Coordinates that allow zeros, for compositions as predictors."""

import numpy as np

from .._runtime.typing import Floats, Ints
from .elementary import log_into
from .jit import kernel
from .logratio import row_sum, to_helmert


@kernel
def shares_after_first(parts: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = row_sum(parts, i)
        for j in range(out.shape[1]):
            out[i, j] = parts[i, j + 1] / total


@kernel
def nonzero_coordinates(parts: Floats, indicated: Ints, out: Floats) -> None:
    """The clr over each row's positive parts, with 0 for the others, in the Helmert basis; then
    whether each of the `indicated` parts is present.
    """
    logs = np.empty(parts.shape)
    log_into(parts.reshape(-1), logs.reshape(-1))
    for i in range(len(parts)):
        total = count = 0.0
        for j in range(parts.shape[1]):
            total += logs[i, j] if parts[i, j] > 0.0 else 0.0
            count += parts[i, j] > 0.0
        mean = total / count
        for j in range(parts.shape[1]):
            logs[i, j] = logs[i, j] - mean if parts[i, j] > 0.0 else 0.0
        for j in range(len(indicated)):
            out[i, parts.shape[1] - 1 + j] = parts[i, indicated[j]] > 0.0
    to_helmert(logs, out)
