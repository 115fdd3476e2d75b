"""Orthogonal projection, a row at a time, so that a row's scores never depend on its neighbours."""

import numpy as np

from .._runtime.typing import Floats
from .jit import kernel


@kernel(math="sums")
def project(logs: Floats, loadings: Floats, center: Floats, scores: Floats) -> float:
    """Fill `scores`, and return half the sum of the squared residuals."""
    n_components, n_parts = loadings.shape
    residual = np.empty(n_parts)
    squares = 0.0
    for i in range(len(logs)):
        for p in range(n_components):
            score = 0.0
            for j in range(n_parts):
                score += (logs[i, j] - center[j]) * loadings[p, j]
            scores[i, p] = score
        for j in range(n_parts):
            residual[j] = logs[i, j] - center[j]
        for p in range(n_components):
            score = scores[i, p]
            for j in range(n_parts):
                residual[j] -= score * loadings[p, j]
        for j in range(n_parts):
            squares += residual[j] * residual[j]
    return squares / 2
