"""α-kNN regression."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._kernels import frechet
from .._kernels.frechet import LOGARITHM, Sink
from .._kernels.nearest import Best
from .._runtime.parallel import even_ranges, map_ranges, rows_per_task
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import read_choice, read_grid
from .neighbours import visit_neighbours
from .problem import Problem, predict_grid, read_training

_LANES = 128  # queries that share each call of a kernel
_HELD_CELLS = 1 << 20
_LARGEST_TABLE_CELLS = 12_000_000
_CELLS_WORTH_A_TASK = 1 << 18


def _table_pays(problem: Problem, ks: Ints) -> bool:
    """Whether rows are neighbours often enough, and means are few enough, to raise rows once."""
    n_rows, forms = problem.x.n_rows, problem.powers.forms
    return (
        problem.queries.n_rows * int(ks[-1]) >= 2 * n_rows
        and ks[-1] >= 4 * len(ks)
        and n_rows * len(forms) * problem.y.n_columns <= _LARGEST_TABLE_CELLS
        and LOGARITHM not in forms.tolist()
    )


def _term_table(problem: Problem, workers: int | None) -> Floats:
    shape = len(problem.powers.alphas), problem.y.n_columns
    table = np.empty((problem.x.n_rows, shape[0] * shape[1]))

    def task(start: int, stop: int) -> None:
        terms = np.empty((*shape, stop - start))
        frechet.all_terms(problem.responses(np.arange(start, stop)), problem.powers, terms)
        table[start:stop] = terms.reshape(-1, stop - start).T

    map_ranges(task, len(table), max(32, rows_per_task(4 * table.shape[1])), workers)
    return table


@dataclass(frozen=True)
class NearestRows:
    grid: Ints
    squared: bool

    @classmethod
    def read(cls, k: Data, metric: str) -> tuple["NearestRows", bool]:
        ks, several = read_grid(k, "k", positive=True)
        if (fractional := ks[ks != ks.round()]).size:
            raise ValueError(f"k must hold whole numbers; got {fractional[0]:g}.")
        squared = read_choice(metric, "metric", ("euclidean", "manhattan")) == "euclidean"
        return cls(np.minimum(ks, 2.0**62).astype(np.int64), squared), several

    def check_rows(self, n_rows: int, what: str) -> None:
        if (most := self.grid.max()) > n_rows:
            raise ValueError(f"k is {most}, but {what} {n_rows} row(s). Use k <= {n_rows}.")

    def sweep(
        self,
        problem: Problem,
        sink_for: Callable[[int, int], Sink],
        collect: Callable[[tuple[Sink, int]], object],
        workers: int | None,
    ) -> None:
        cells = np.argsort(self.grid, kind="stable")
        ks = self.grid[cells]
        most = int(ks[-1])
        powers, n_parts = problem.powers, problem.y.n_columns
        n_terms = len(powers.alphas) * n_parts
        table = _term_table(problem, workers) if _table_pays(problem, ks) else None
        held = most * n_parts if table is None else max(most, len(ks) * n_terms)
        # Small neighbourhoods take more queries at once, or Python's share would show.
        wanted = _LANES * max(1, _CELLS_WORTH_A_TASK // (_LANES * most * n_terms))
        wanted *= 2 if problem.queries.n_rows >= 16 * _LANES else 1  # tasks remain for all cores
        step = max(1, min(wanted, 4 * _LANES, _HELD_CELLS // held))

        def visit(start: int, stop: int, best: Best) -> tuple[Sink, int]:
            sink = sink_for(start, stop)
            if table is None:
                frechet.running_means(problem.responses(best.ids.T), ks, cells, powers, sink)
            else:
                sums = np.empty((len(powers.alphas), len(ks), n_parts, stop - start))
                frechet.tabulated_sums(table, best.ids, ks, cells, sums)
                frechet.emit_all(sums, self.grid.astype(np.float64), powers, sink)
            return sink, stop - start

        spans = even_ranges(problem.queries.n_rows, step)
        visit_neighbours(
            problem.x, problem.queries, most, problem.metric, spans, visit, collect, workers
        )


def alpha_knn(
    x: Data,
    y: Data,
    x_new: Data,
    *,
    alpha: Data = 1.0,
    k: Data = 10,
    metric: str = "euclidean",
    close_powers: bool = False,
    standardize: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Labelled:
    """Predict each composition as the Fréchet mean of its k nearest rows.

    Neighbours are exact, and of equally distant rows the earlier one wins.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame
    y : (n, D) array or frame
        Zeros are allowed for ``alpha > 0``.
    x_new : (m, p) or (m,) array or frame
    alpha, k : number or sequence
        A whole grid costs one search for the largest k.
    metric : {"euclidean", "manhattan"}
    close_powers : bool
        As in `frechet_mean`.
    standardize : bool
        Measure each predictor in its standard deviations in `x` (divisor n).

    Returns
    -------
    (m, D) closed rows. A sequence for `alpha` or `k` adds a leading axis, so both give an array of
    shape (A, K, m, D).

    Examples
    --------
    >>> y = [[8, 2], [6, 4], [1, 9]]
    >>> cb.alpha_knn([0, 1, 5], y, [0.4], k=2)
    array([[0.7, 0.3]])
    >>> cb.alpha_knn([0, 1, 5], y, [0.4], alpha=[0, 0.5, 1], k=[1, 2]).shape
    (3, 2, 1, 2)
    """
    return predict_grid(
        "alpha_knn",
        *NearestRows.read(k, metric),
        (*read_training(x, y), x_new),
        alpha,
        close_powers=close_powers,
        standardize=standardize,
        workers=workers,
        progress=progress,
    )
