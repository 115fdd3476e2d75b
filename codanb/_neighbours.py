"""Exact nearest neighbours. Of equally distant rows the earlier one wins.

The rows are cut into shards. With few queries, each thread indexes and searches its shards one at
a time, and the threads' lists are merged. Many queries share the indexes of all shards.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._blas import serial_blas
from ._inputs import Table, conform
from ._kernels import kdtree, screen
from ._kernels.nearest import BLOCK, NO_ROW, Best, Metric
from ._kernels.ordering import sort_rows
from ._parallel import Result, count_workers, run
from ._typing import Floats

_Search = Callable[[Floats, Metric, Best], object]

_SHARD_ROWS_PER_QUERY = 512  # every query visits every shard
_CACHED_SHARD_CELLS = 1 << 18
_FAST_SHARD_ROWS = 1 << 19  # beyond this, building a tree slows down
_LARGEST_SHARD_CELLS = 1 << 22  # is indexed, or searched, within a fraction of a second
_MOST_STREAMS = 8
_MOST_STREAMED_NEIGHBOURS = 1 << 21
_SMALLEST_LEAF = 24
_FEW_PREDICTORS = 5
_HANDFUL = 6  # of queries
_PROBE_ROWS, _PROBE_QUERIES = 1 << 13, 16
_LARGEST_SHARE_SEEN = 0.35  # of the probe's rows; beyond it the matrix product is the faster


class _Space:
    """Large arrays that pass from one index to the next, since fresh memory is slow to get."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}

    def take(self, name: str, shape: tuple[int, ...], dtype: type = np.float64) -> NDArray[Any]:
        size = math.prod(shape)
        if name not in self.arrays or len(self.arrays[name]) < size:
            self.arrays[name] = np.empty(size, dtype)
        return self.arrays[name][:size].reshape(shape)


def _empty_lists(n_queries: int, k: int) -> Best:
    return Best(np.full((n_queries, k), np.inf), np.full((n_queries, k), NO_ROW))


def _build_tree(x: Floats, first_id: int, n_queries: int, metric: Metric, space: _Space) -> _Search:
    n_rows, p = x.shape
    # Each level costs a pass over the rows, so few queries are best served by a shallow tree.
    leaf_size = max(_SMALLEST_LEAF * math.sqrt(p), n_rows / (n_queries * p))
    n_leaves = 1 << max(0, round(math.log2(n_rows / leaf_size)))
    cuts = kdtree.Cuts(
        np.zeros(n_leaves, np.int64), np.zeros(n_leaves), np.zeros(n_leaves, np.int64)
    )
    leaves = space.take("leaves", (n_rows,), np.uint32)
    tree = kdtree.Tree(
        points=space.take("points", (p, n_rows)),
        ids=space.take("ids", (n_rows,), np.int64),
        starts=np.empty(n_leaves + 1, np.int64),
        boxes=np.empty((2 * n_leaves, p, 2)),
        first_ids=np.empty(2 * n_leaves, np.int64),
    )
    kdtree.choose_cuts(x, metric.scales, cuts)
    kdtree.find_leaves(x, cuts, cuts.rows.argsort(), leaves)
    kdtree.fill_leaves(x, first_id, leaves, tree)
    kdtree.draw_boxes(tree)
    return partial(kdtree.search, tree)


def _build_screen(
    x: Floats, first_id: int, n_queries: int, metric: Metric, space: _Space
) -> _Search:
    if n_queries <= _HANDFUL:
        bare = screen.Screen(x, first_id, np.zeros(x.shape[1]), np.empty((0, 0, 0)))
        return partial(screen.search, bare)
    centre = np.median(_spread_sample(x, 64), axis=0)
    lifted = space.take("lifted", (math.ceil(len(x) / BLOCK), x.shape[1] + 1, BLOCK))
    if metric.squared:
        screen.lift(x, centre, metric.scales, lifted)
    else:
        screen.lift(x, np.zeros(len(centre)), np.ones(len(centre)), lifted)
    return partial(screen.search, screen.Screen(x, first_id, centre, lifted))


def _spread_sample(values: Any, size: int) -> Floats:
    return conform(values[:: math.ceil(values.shape[0] / size)])


def _tree_would_prune(x: Table, queries: Table, k: int, metric: Metric) -> bool:
    """Try one on a sample: what matters is how many dimensions the data really fill."""
    if x.n_columns <= _FEW_PREDICTORS or queries.n_rows < _PROBE_QUERIES:
        return x.n_columns <= _FEW_PREDICTORS
    rows = _spread_sample(x.source, min(_PROBE_ROWS, _LARGEST_SHARD_CELLS // x.n_columns + 1))
    probes = _spread_sample(queries.source, _PROBE_QUERIES)
    # One more than its share of k, since a probe may be in the sample, and find itself at once.
    best = _empty_lists(len(probes), min(len(rows), 1 + math.ceil(k * len(rows) / x.n_rows)))
    n_seen = _build_tree(rows, 0, queries.n_rows, metric, _Space())(probes, metric, best)
    return n_seen < _LARGEST_SHARE_SEEN * len(rows) * len(probes)  # type: ignore[operator]


def _cut_shards(x: Table, n_queries: int, k: int, use_tree: bool) -> list[tuple[int, int]]:
    """Each has at least k rows."""
    wanted = min(_SHARD_ROWS_PER_QUERY * n_queries, max(_FAST_SHARD_ROWS, 16 * n_queries))
    largest = _LARGEST_SHARD_CELLS // (1 if use_tree else 4)  # a screen reads every cell
    cells = min(max(wanted * x.n_columns, _CACHED_SHARD_CELLS), largest)
    count = max(1, min(math.ceil(x.n_rows * x.n_columns / cells), x.n_rows // k))
    return list(pairwise(i * x.n_rows // count for i in range(count + 1)))


def _ignore(_: object) -> None:
    """For loops that go through the runner only so that Ctrl-C can stop them."""


def visit_neighbours(
    x: Table,
    queries: Table,
    k: int,
    metric: Metric,
    spans: Sequence[tuple[int, int]],
    visit: Callable[[int, int, Best], Result],
    collect: Callable[[Result], object],
    workers: int | None,
) -> None:
    """Call `visit(start, stop, neighbours)` for each span of queries, with the nearest row first.

    Visits run in threads, and `collect` gets their results in order.
    """
    n_queries = queries.n_rows
    use_tree = _tree_would_prune(x, queries, k, metric)
    build = _build_tree if use_tree else _build_screen
    shards = _cut_shards(x, n_queries, k, use_tree)
    n_streams = min(count_workers(workers), _MOST_STREAMS, len(shards))
    streaming = len(shards) > 1 and n_streams * n_queries * k <= _MOST_STREAMED_NEIGHBOURS
    streamed: list[Best] = []
    searches: list[_Search] = []

    def index(shard: tuple[int, int], space: _Space | None = None) -> _Search:
        return build(x.rows(*shard), shard[0], n_queries, metric, space or _Space())

    def stream(share: tuple[Sequence[tuple[int, int]], Sequence[tuple[int, int]], Best]) -> None:
        own_shards, own_spans, best = share
        space = _Space()

        def search_shard(shard: tuple[int, int]) -> None:
            search = index(shard, space)

            def improve(span: tuple[int, int]) -> None:
                rows = slice(*span)
                search(queries.rows(*span), metric, Best(best.distances[rows], best.ids[rows]))

            run(improve, own_spans, 1, _ignore)

        run(search_shard, own_shards, 1, _ignore)

    def finish(span: tuple[int, int]) -> Result:
        if streaming:
            distances = np.hstack([best.distances[slice(*span)] for best in streamed])
            ids = np.hstack([best.ids[slice(*span)] for best in streamed])
        else:
            distances, ids = best = _empty_lists(span[1] - span[0], k)
            rows = queries.rows(*span)
            run(lambda search: search(rows, metric, best), searches, 1, _ignore)
        sort_rows(distances, ids)
        return visit(*span, Best(distances[:, :k], np.ascontiguousarray(ids[:, :k])))

    with nullcontext() if use_tree else serial_blas():
        if streaming and not use_tree and len(spans) >= n_streams:
            # A screen costs so little to build that it is better to share out the queries.
            streamed.append(_empty_lists(n_queries, k))
            shares = [(shards, spans[i::n_streams], streamed[0]) for i in range(n_streams)]
            run(stream, shares, workers, _ignore)
        elif streaming:
            streamed += [_empty_lists(n_queries, k) for _ in range(n_streams)]
            shares = [(shards[i::n_streams], spans, streamed[i]) for i in range(n_streams)]
            run(stream, shares, workers, _ignore)
        else:
            run(index, shards, workers, searches.append)
        run(finish, spans, workers, collect)
