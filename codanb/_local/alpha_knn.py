"""α-kNN regression."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._kernels.frechet import running_terms
from .._kernels.groups import number
from .._kernels.nearest import Lists, Queries
from .._kernels.sums import running_sums
from .._runtime.parallel import even_ranges, run
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import Table, read_choice, read_grid
from .balls import SummedTree, build_summed_tree
from .candidates import visit_spread_neighbours
from .distributed import read_model
from .metric import NO_FOLDS, Metric, some_queries, standard_metric
from .model import LocalFit, Model, as_given, read_training
from .neighbours import Batches, Index, build_index, limit_batch, visit_neighbours
from .output import Output, Sink, by_lane, count_lanes
from .sources import MOST_TABLE_CELLS, Sources, has_group
from .spread import SpreadRows
from .tree import sample_rows, spatial_order

SHORT_LIST = 100  # a list of neighbours up to this length is always the cheaper
# In entries of a list: the cost of any tree, of a ball, and of each row across its surface.
_TREE_COST, _BALL_COST, _SURFACE_COST = 4000, 40, 5
_BALLS_AT_ONCE, _FEWEST_BALLS, _FEWEST_BATCHES = 4096, 64, 8
_CACHED_CELLS = 1 << 17

_Pieces = list[tuple[Ints, Floats]]  # of a rising grid of k, each with room for its sums


class _Indexes(NamedTuple):
    n_listed: int  # how many of the lowest k take lists of neighbours; the others take balls
    lists: Index | None
    balls: SummedTree | None


@dataclass(frozen=True, eq=False)
class NearestRows:
    grid: Ints
    several: bool
    squared: bool
    cells: Ints  # the positions in the grid, by rising k
    ks: Ints  # in that order

    @classmethod
    def read(cls, k: Data, metric: str) -> "NearestRows":
        ks, several = read_grid(k, "k", positive=True)
        if (fractional := ks[ks != ks.round()]).size:
            raise ValueError(f"k must hold whole numbers; got {fractional[0]:g}.")
        squared = read_choice(metric, "metric", ("euclidean", "manhattan")) == "euclidean"
        grid = np.minimum(ks, 2.0**62).astype(np.int64)
        cells = grid.argsort(kind="stable")
        return cls(grid, several, squared, cells, grid[cells])

    def check_rows(self, n_rows: int, what: str) -> None:
        if (most := self.ks[-1]) > n_rows:
            raise ValueError(f"k is {most}, but {what} {n_rows} row(s). Use k <= {n_rows}.")

    def standard_metric(self, deviations: Floats) -> Metric:
        return standard_metric(deviations, self.squared).steadied()

    def hides_folds_cheaply(self, x: Table, folds: Ints, workers: int | None) -> bool:
        # Equal rows can be merged only within a fold, or where their folds are not held out.
        return self.ks[-1] <= SHORT_LIST and not has_group(x, NO_FOLDS, SHORT_LIST, workers)

    def _count_listed(self, sources: Sources, n_queries: float) -> int:
        if self.ks[-1] <= SHORT_LIST:
            return len(self.ks)
        n_sources, p = sources.x.n_rows, sources.x.n_columns
        lengths = np.minimum(self.ks, n_sources)
        balls = _BALL_COST + _SURFACE_COST * lengths ** (1 - 1 / p)
        tree = (_TREE_COST + n_sources) / n_queries
        from_each_k_on = np.append(balls[::-1].cumsum()[::-1] + tree, 0.0)
        fits = lengths * sources.powers.n_terms <= MOST_TABLE_CELLS
        return int((np.append(0.0, np.where(fits, lengths, np.inf)) + from_each_k_on).argmin())

    def build(self, sources: Sources, metric: Metric, workers: int | None) -> _Indexes:
        n_listed, lists, balls = self._count_listed(sources, math.inf), None, None
        if n_listed:
            like = metric.queries(sources.x.take(sample_rows(sources.x.n_rows, SHORT_LIST)))
            lists = build_index(sources, like, int(self.ks[n_listed - 1]), workers)
        if n_listed < len(self.ks):
            balls = build_summed_tree(sources, metric.scales, math.inf, 0, workers)
        return _Indexes(n_listed, lists, balls)

    def sweep(
        self,
        sources: Sources,
        index: _Indexes | SpreadRows | None,
        metric: Metric,
        queries: Queries,
        output: Output,
        workers: int | None,
    ) -> None:
        n_queries = len(queries.points)
        if isinstance(index, SpreadRows):
            summing = partial(_sum_lists, self.ks, self.cells, n_queries, output)
            visit_spread_neighbours(index, queries, int(self.ks[-1]), summing, workers)
            return
        n_listed, lists, balls = index or (self._count_listed(sources, n_queries), None, None)
        if n_listed:
            ks, cells = self.ks[:n_listed], self.cells[:n_listed]
            batches = _sum_lists(ks, cells, n_queries, output, sources)
            visit_neighbours(sources, lists, queries, int(ks[-1]), batches, workers)
        if n_listed < len(self.ks):
            n_folds = int(queries.folds.max(initial=-1)) + 1
            balls = balls or build_summed_tree(sources, metric.scales, n_queries, n_folds, workers)
            _sweep_balls(balls, queries, self.ks[n_listed:], self.cells[n_listed:], output, workers)


def _sums_from_table(sources: Sources, lists: Lists, pieces: _Pieces) -> Iterator[Floats]:
    """Each source's terms are made once, and rows may tie."""
    powers, n_queries = sources.powers, len(lists.ids)
    rows, distinct = number(lists.ids.ravel())
    rows, table = rows.reshape(n_queries, -1), sources.terms(distinct)
    carried, ranks = powers.empty_sums(2, n_queries), np.zeros(n_queries, np.int64)
    for due, sums in pieces:
        running_sums(table, rows, lists.distances, due, powers.in_logs, carried, ranks, sums)
        yield sums


def _sums_from_rows(sources: Sources, lists: Lists, pieces: _Pieces) -> Iterator[Floats]:
    """The same where nothing ties, with no table: terms are summed as they are made."""
    powers, carried, rank = sources.powers, np.zeros((sources.powers.n_terms, len(lists.ids))), 0
    for due, sums in pieces:
        rows, rank = sources.responses(lists.ids.T[rank : due[-1]]), due[-1]
        running_terms(rows, powers.alphas, powers.forms, powers.step, due, carried, sums)
        yield sums


def _sum_lists(ks: Ints, cells: Ints, n_queries: int, output: Output, sources: Sources) -> Batches:
    """Running sums over each query's sorted neighbours give every k."""
    # Where equal rows are merged, a list can be far shorter than k.
    powers, most = sources.powers, min(int(ks[-1]), len(sources.counts) or sources.x.n_rows)
    # A table pays where rows are neighbours often, and there are few means to make from them.
    table_pays = n_queries * most >= 2 * sources.x.n_rows and most >= 4 * len(ks)
    needs_table = table_pays or powers.closed or powers.in_logs is not None

    def visit(places: Ints, lists: Lists, tied: bool) -> Sink:
        sink, step = output.open(places), max(1, _CACHED_CELLS // (len(places) * powers.n_terms))
        summed = _sums_from_table if tied or needs_table else _sums_from_rows
        space = np.empty((min(step, len(ks)), powers.n_terms, len(places)))
        pieces = [(ks[i : i + step], space[: len(ks) - i]) for i in range(0, len(ks), step)]
        for i, sums in enumerate(summed(sources, lists, pieces)):
            sink.emit(sums, cells[i * step : (i + 1) * step])
        return sink

    size = max(1, min(count_lanes(powers), MOST_TABLE_CELLS // (4 * most * powers.n_terms)))
    return Batches(size, output.wants_order, visit, lambda sink: output.close(sink, len(ks)))


def _sweep_balls(
    balls: SummedTree, queries: Queries, ks: Ints, cells: Ints, output: Output, workers: int | None
) -> None:
    size = min(_BALLS_AT_ONCE, len(queries.points) // _FEWEST_BATCHES + 1)
    size = limit_batch(max(size, _FEWEST_BALLS), balls.sources.x)
    order = spatial_order(queries, size, workers)

    def task(span: tuple[int, int]) -> Sink:
        places = order[slice(*span)]
        batch, sink = some_queries(queries, places), output.open(places)

        def emit(i: int) -> None:
            sink.emit(by_lane(balls.sums(batch, int(ks[i]))[None]), cells[i : i + 1])

        run(emit, range(len(ks)), 1, lambda _: None)  # Ctrl-C can stop a run
        return sink

    run(task, even_ranges(len(order), size), workers, lambda sink: output.close(sink, len(ks)))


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

    Neighbours are exact. Rows at the k-th distance share what is left of k equally, so the order
    of the rows never matters. To predict again and again, use `fit_alpha_knn`.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame
    y : (n, D) array or frame
        Zeros are allowed for ``alpha > 0``.
    x_new : (m, p) or (m,) array or frame
        Either `x` and `y` may be Dask collections, or `x_new`, which gives a lazy result.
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
    method = NearestRows.read(k, metric)
    model = read_model(method, (x, y, x_new), alpha, close_powers, standardize, workers)
    return model.predict(x_new, "alpha_knn", workers, progress)


@dataclass(frozen=True, eq=False, repr=False)
class KNNFit(LocalFit):
    """What `fit_alpha_knn` returns: a `LocalFit` with its `k` and `metric`."""

    k: Any
    metric: str


def fit_alpha_knn(
    x: Data,
    y: Data,
    *,
    alpha: Data = 1.0,
    k: Data = 10,
    metric: str = "euclidean",
    close_powers: bool = False,
    standardize: bool = False,
    workers: int | None = None,
) -> KNNFit:
    """Check and index the rows once, so that `predict` need not pass over them.

    The arguments are those of `alpha_knn`. The fit keeps a copy of `x` and `y`, unless they are
    read-only memory maps.

    Examples
    --------
    >>> cb.fit_alpha_knn([0, 1, 5], [[8, 2], [6, 4], [1, 9]], k=2).predict([0.4])
    array([[0.7, 0.3]])
    """
    method = NearestRows.read(k, metric)
    model = Model.read(method, read_training(x, y), alpha, close_powers, standardize, workers)
    return KNNFit(
        model.fitted(workers),
        as_given(*read_grid(alpha, "alpha")),
        bool(close_powers),
        bool(standardize),
        as_given(method.grid, method.several),
        metric,
    )
