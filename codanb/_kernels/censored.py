"""The E step for a normal model of log parts, some of which are known only to be below a limit."""

import math

import numpy as np

from .._runtime.typing import Floats, Ints
from .jit import kernel

_MAX_SWEEPS = 30
_SWEEP_TOLERANCE = 1e-2  # in standard deviations; the error left is of the order of its square


@kernel
def truncated_moments(limit: float) -> tuple[float, float]:
    """Mean and variance of a standard normal variable, given that it is below `limit`."""
    if limit > -6.0:
        density = math.exp(-0.5 * limit * limit) * math.sqrt(2.0 / math.pi)
        ratio = density / math.erfc(-limit / math.sqrt(2.0))
        return -ratio, 1.0 - ratio * (ratio + limit)
    # Far in the tail the forms above cancel; Laplace's continued fraction does not.
    rest = 0.0
    for term in range(30, 1, -1):
        rest = term / (rest - limit)
    gap = 1.0 / (rest - limit)
    return limit - gap, gap * (rest - gap)


@kernel
def _invert(matrix: Floats, size: int) -> None:
    """Invert the positive definite top-left block in place, by Gauss-Jordan steps."""
    for pivot in range(size):
        scale = 1.0 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for b in range(size):
            matrix[pivot, b] *= scale
        for a in range(size):
            if a != pivot:
                factor = matrix[a, pivot]
                matrix[a, pivot] = 0.0
                for b in range(size):
                    matrix[a, b] -= factor * matrix[pivot, b]


@kernel
def _truncate(limits: Floats, mean: Floats, covariance: Floats, size: int, sites: Floats) -> None:
    """Condition a normal vector on lying below `limits`, by expectation propagation.

    Each limit is stood in for by a normal factor, whose precision and shift are a row of `sites`.
    One limit is handled exactly.
    """
    column = covariance[-1]  # a spare row
    for _ in range(_MAX_SWEEPS):
        largest_move = 0.0
        for a in range(size):
            variance = covariance[a, a]
            outer_variance = 1.0 / (1.0 / variance - sites[a, 0])
            outer_mean = outer_variance * (mean[a] / variance - sites[a, 1])
            spread = math.sqrt(outer_variance)
            offset, shrinkage = truncated_moments((limits[a] - outer_mean) / spread)
            new_mean = outer_mean + spread * offset
            new_variance = outer_variance * max(shrinkage, 1e-8)
            sites[a, 0] = 1.0 / new_variance - 1.0 / outer_variance
            sites[a, 1] = new_mean / new_variance - outer_mean / outer_variance

            move = new_mean - mean[a]
            largest_move = max(largest_move, abs(move) / spread)
            for b in range(size):
                column[b] = covariance[a, b] / variance
            for b in range(size):
                mean[b] += column[b] * move
                for c in range(size):
                    covariance[b, c] += (new_variance - variance) * column[b] * column[c]
        if size == 1 or largest_move < _SWEEP_TOLERANCE:
            return


@kernel(math="sums")
def expect(
    residuals: Floats,
    starts: Ints,
    columns: Ints,
    limits: Floats,
    precision: Floats,
    sites: Floats,
) -> Floats:
    """Write the expected value into each censored cell, and return the sum of their covariances.

    `residuals` and `limits` are logs less the model's mean. Row i owns the entries from `starts[i]`
    to `starts[i + 1]` of `columns`, `limits` and `sites`; the last carry over between calls.
    """
    n_parts = residuals.shape[1]
    most = 0
    for i in range(len(residuals)):
        most = max(most, starts[i + 1] - starts[i])
    total = np.zeros((n_parts, n_parts))
    covariance, pull, mean = np.empty((most + 1, most)), np.empty(most), np.empty(most)
    for i in range(len(residuals)):
        first, size = starts[i], starts[i + 1] - starts[i]
        hidden, own_sites = columns[first : first + size], sites[first : first + size]
        for a in range(size):
            residuals[i, hidden[a]] = 0.0
        for a in range(size):
            force = own_sites[a, 1]
            for j in range(n_parts):
                force -= precision[hidden[a], j] * residuals[i, j]
            pull[a] = force
            for b in range(size):
                covariance[a, b] = precision[hidden[a], hidden[b]]
            covariance[a, a] += own_sites[a, 0]
        _invert(covariance, size)
        for a in range(size):
            mean[a] = 0.0
            for b in range(size):
                mean[a] += covariance[a, b] * pull[b]
        _truncate(limits[first : first + size], mean, covariance, size, own_sites)
        for a in range(size):
            residuals[i, hidden[a]] = mean[a]
            for b in range(size):
                total[hidden[a], hidden[b]] += covariance[a, b]
    return total
