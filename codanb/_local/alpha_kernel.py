"""α-kernel regression."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._geometry.frechet import rows_per_range, weighted_means
from .._kernels.frechet import Sink
from .._kernels.weights import excess_distances
from .._runtime.blas import serial_blas
from .._runtime.parallel import count_workers, even_ranges, row_ranges, run
from .._runtime.typing import Data, Floats, Labelled
from .._tables import read_choice, read_grid
from .neighbours import visit_neighbours
from .problem import Problem, predict_grid, read_training

_WEIGHTS_PER_ROW = 1152  # queries times bandwidths in one matrix product
_FEWEST_WEIGHTS = 100  # with fewer, making the terms would cost more than using them
_MOST_SUMS = 1 << 20


@dataclass(frozen=True)
class Bandwidths:
    grid: Floats
    squared: bool

    @classmethod
    def read(cls, h: Data, kernel: str) -> tuple["Bandwidths", bool]:
        grid, several = read_grid(h, "h", positive=True)
        squared = read_choice(kernel, "kernel", ("gaussian", "laplacian")) == "gaussian"
        return cls(grid, squared), several

    def check_rows(self, n_rows: int, what: str) -> None:
        """One row is enough for any bandwidth."""

    def sweep(
        self,
        problem: Problem,
        sink_for: Callable[[int, int], Sink],
        collect: Callable[[tuple[Sink, int]], object],
        workers: int | None,
    ) -> None:
        x, y, queries = problem.x, problem.y, problem.queries
        with np.errstate(over="ignore", divide="ignore"):
            widths = self.grid * problem.unit
            rates = np.clip(0.5 / widths**2 if self.squared else 1 / widths, 5e-324, 1e308)
        # Weights are relative to the nearest row's, so that a far query never gets 0 / 0.
        found: list[Floats] = []
        visit_neighbours(
            x,
            queries,
            1,
            problem.metric,
            row_ranges(queries.n_rows, 512),
            lambda _, __, best: best.distances[:, 0],
            found.append,
            workers,
        )
        nearest = np.concatenate(found)

        n_terms = len(problem.powers.alphas) * y.n_columns
        step = max(
            1, min(_WEIGHTS_PER_ROW, max(_FEWEST_WEIGHTS, _MOST_SUMS // n_terms)) // len(rates)
        )
        spans = even_ranges(queries.n_rows, step)
        # Threads share out the queries, unless those are few and the rows make more tasks.
        cut = rows_per_range(spans[0][1] * len(rates), y.n_columns, problem.powers)
        by_rows = len(spans) < min(4 * count_workers(workers), x.n_rows / cut)

        def predict(span: tuple[int, int]) -> tuple[Sink, int]:
            points, least, sink = queries.rows(*span), nearest[slice(*span)], sink_for(*span)

            def block(start: int, stop: int) -> tuple[Floats, Floats]:
                excess = excess_distances(x.rows(start, stop), points, least, problem.metric)
                return problem.responses(np.arange(start, stop)), excess

            shape = (len(points), x.n_rows, y.n_columns)
            weighted_means(block, shape, rates, problem.powers, sink, workers)
            return sink, len(points)

        with serial_blas():
            run(predict, spans, 1 if by_rows else workers, collect)


def alpha_kernel(
    x: Data,
    y: Data,
    x_new: Data,
    *,
    alpha: Data = 1.0,
    h: Data,
    kernel: str = "gaussian",
    close_powers: bool = False,
    standardize: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Labelled:
    """Predict each composition as a Fréchet mean of all rows, weighted by their distance.

    A query far from all rows gets its nearest ones.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame
    y : (n, D) array or frame
        Zeros are allowed for ``alpha > 0``.
    x_new : (m, p) or (m,) array or frame
    alpha, h : number or sequence
        The bandwidth `h` is in the units of `x`, or in standard deviations if `standardize`.
    kernel : {"gaussian", "laplacian"}
        Weights are ``exp(-d**2 / (2 * h**2))`` for the Euclidean distance d, or ``exp(-d / h)``
        for the Manhattan distance.
    close_powers, standardize : bool
        As in `alpha_knn`.

    Returns
    -------
    (m, D) closed rows. A sequence for `alpha` or `h` adds a leading axis, so both give an array of
    shape (A, H, m, D).

    Examples
    --------
    >>> cb.alpha_kernel([0, 1, 5], [[8, 2], [6, 4], [1, 9]], [0.5, 1000], h=0.5).round(3)
    array([[0.7, 0.3],
           [0.1, 0.9]])
    """
    return predict_grid(
        "alpha_kernel",
        *Bandwidths.read(h, kernel),
        (*read_training(x, y), x_new),
        alpha,
        close_powers=close_powers,
        standardize=standardize,
        workers=workers,
        progress=progress,
    )
