"""EPCA's loss as a function of the basis alone: the loadings, and below them the centre."""

import math
from dataclasses import dataclass

import numpy as np

from ..._kernels.elementary import exp_in_place
from ..._kernels.epca import LANES, add_curvature, add_derivatives, settle_scores
from ..._runtime.parallel import sum_ranges
from ..._runtime.typing import Floats
from ..._tables import check_fits_in_memory

# Few enough for a task's arrays to stay in the L2 cache.
_CELLS_PER_TASK = 1 << 15
# A trial basis whose scores need more Newton steps is judged by where they have got to.
_TRIAL_STEPS = 40
_FINAL_STEPS = 1000
_EPSILON = 2.0**-52
# A trial that overshoots this far could overflow its derivatives, and has no use for them.
_HOPELESS_LOSS = 1e100


def check_size(n_rows: int, n_parts: int, n_components: int) -> None:
    pairs = (n_components + 1) ** 2
    cells = (n_rows + LANES) * (7 * n_parts + pairs // 2 + 4 * n_components) + 4 * pairs * n_parts
    check_fits_in_memory((cells,), "EPCA's working memory", "Use fewer components or rows.")


def to_blocks(rows: Floats) -> Floats:
    """(n, columns) as (blocks, columns, LANES). Copies of the last row fill the last block."""
    n_full, n_left = divmod(len(rows), LANES)
    blocks = np.empty((n_full + (n_left > 0), rows.shape[1], LANES))
    by_row = blocks.transpose(0, 2, 1)
    by_row[:n_full] = rows[: n_full * LANES].reshape(n_full, LANES, rows.shape[1])
    by_row[n_full:, :n_left] = rows[n_full * LANES :]
    by_row[n_full:, n_left:] = rows[-1]
    return blocks


def from_blocks(blocks: Floats, n_rows: int) -> Floats:
    return blocks.transpose(0, 2, 1).reshape(-1, blocks.shape[1])[:n_rows]


def blocks_per_task(n_parts: int) -> int:
    return max(1, _CELLS_PER_TASK // (n_parts * LANES))


def _exp(logs: Floats) -> Floats:
    parts = logs.copy()
    exp_in_place(parts.reshape(-1))
    return parts


def _zero_scores(n_blocks: int, n_components: int) -> Floats:
    scores = np.zeros((n_blocks, n_components + 1, LANES))
    scores[:, -1] = 1.0
    return scores


def _empty_factors(n_blocks: int, n_components: int) -> Floats:
    return np.empty((n_blocks, n_components * (n_components + 1) // 2, LANES))


def best_scores(rows: Floats, basis: Floats, out: Floats) -> tuple[float, int]:
    """Fill in the scores of clr rows. Return their total loss, and how many did not settle."""
    logs = to_blocks(rows)
    scores = _zero_scores(len(logs), len(basis) - 1)
    losses = np.empty((len(logs), LANES))
    work = np.empty_like(logs), np.empty_like(logs), _empty_factors(len(logs), len(basis) - 1)
    limits = True, _FINAL_STEPS, 0.0
    n_unsettled = settle_scores((logs, _exp(logs)), basis, limits, scores, (*work, losses))
    out[:] = from_blocks(scores[:, :-1], len(rows))
    return float(losses.reshape(-1)[: len(rows)].sum()), n_unsettled


def rounding_blur(largest_log: float, mean_total: float) -> float:
    """The rounding error of theta, in units of the root of the loss."""
    return _EPSILON * max(1.0, largest_log) * math.sqrt(mean_total)


@dataclass(slots=True)
class Point:
    """A basis with its best scores, and the loss and its derivatives there."""

    basis: Floats
    scores: Floats
    loss: float
    gradient: Floats
    metric: Floats  # each part's block of the Gauss-Newton matrix, packed


class ProfiledLoss:
    """The weighted loss of clr rows, minimised over their scores."""

    def __init__(self, rows: Floats, weights: Floats, n_components: int, workers: int | None):
        self._logs = to_blocks(rows)
        self._weights = np.zeros((len(self._logs), LANES))
        self._weights.reshape(-1)[: len(rows)] = weights
        self._parts = _exp(self._logs)
        self._fitted, self._residual = np.empty_like(self._logs), np.empty_like(self._logs)
        self._factors = _empty_factors(len(self._logs), n_components)
        self._step = blocks_per_task(rows.shape[1])
        self._workers = workers
        total = float(np.einsum("bjl,bl->", self._parts, self._weights))
        self._blur = rounding_blur(float(rows.max()), total)

    def noise(self, loss: float) -> float:
        """How far rounding in theta can move a loss of this size."""
        return self._blur * (math.sqrt(abs(loss)) + self._blur) + 100 * _EPSILON * abs(loss)

    def evaluate(self, basis: Floats, scores: Floats | None, slack: float) -> Point:
        """The loss, to within about `slack`. `scores` are a first guess, and are overwritten."""
        n_blocks, size, n_parts = len(self._logs), *basis.shape
        limits = scores is None, _FINAL_STEPS if scores is None else _TRIAL_STEPS, slack
        best = _zero_scores(n_blocks, size - 1) if scores is None else scores

        def task(start: int, stop: int) -> tuple[float, Floats, Floats]:
            span = slice(start, stop)
            weights, block = self._weights[span], best[span]
            settled = self._fitted[span], self._residual[span], self._factors[span]
            losses = np.empty_like(weights)
            rows = self._logs[span], self._parts[span]
            settle_scores(rows, basis, limits, block, (*settled, losses))
            gradient = np.zeros((size, n_parts))
            metric = np.zeros((size * (size + 1) // 2, n_parts))
            total = float(np.vdot(weights, losses))
            if not total < _HOPELESS_LOSS:
                return math.inf, gradient, metric
            add_derivatives(weights, basis, block, settled, gradient, metric)
            return total, gradient, metric

        return Point(basis, best, *sum_ranges(task, n_blocks, self._step, self._workers))

    def curvature(self, point: Point, direction: Floats, exact: bool) -> tuple[Floats, Floats]:
        """The Hessian times `direction`, and the scores' response, at the last point evaluated."""
        response = np.empty((len(self._logs), len(direction) - 1, LANES))

        def task(start: int, stop: int) -> tuple[Floats]:
            span = slice(start, stop)
            settled = self._fitted[span], self._residual[span], self._factors[span]
            rows = self._weights[span], point.scores[span], *settled
            product = np.zeros(direction.shape)
            add_curvature(rows, point.basis, direction, exact, response[span], product)
            return (product,)

        return sum_ranges(task, len(response), 4 * self._step, self._workers)[0], response

    def score_products(self, point: Point) -> Floats:
        """The weighted sums of the products of the scores, with the one that follows them."""
        return np.einsum("bpl,bql->pq", point.scores * self._weights[:, None], point.scores)
