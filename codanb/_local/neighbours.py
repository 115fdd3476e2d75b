"""Exact nearest neighbours. Of equally distant rows the earlier one wins.

The rows are cut into shards. With few queries, each thread indexes and searches its shards one at
a time, and the threads' lists are merged. Many queries share the indexes of all shards.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from .._kernels.nearest import Best, Metric
from .._kernels.ordering import sort_rows
from .._runtime.blas import serial_blas
from .._runtime.parallel import Result, count_workers, run
from .._tables import Table, conform
from .indexes import (
    Index,
    Space,
    build_screen,
    build_tree,
    empty_lists,
    some_lists,
    tree_would_prune,
)

Span = tuple[int, int]

_SHARD_ROWS_PER_QUERY = 512  # every query visits every shard
_CACHED_SHARD_CELLS = 1 << 18
_FAST_SHARD_ROWS = 1 << 19  # beyond this, building a tree slows down
_LARGEST_SHARD_CELLS = 1 << 22  # is indexed, or searched, within a fraction of a second
_MOST_STREAMS = 8
_MOST_STREAMED_NEIGHBOURS = 1 << 21
_NEIGHBOURS_PER_BATCH = 1 << 20
_UNCACHED_CELLS = 1 << 18  # from this size of x, it pays to put many queries in order


def _cut_shards(x: Table, n_queries: int, k: int, use_tree: bool) -> list[Span]:
    """Each has at least k rows."""
    wanted = min(_SHARD_ROWS_PER_QUERY * n_queries, max(_FAST_SHARD_ROWS, 16 * n_queries))
    largest = _LARGEST_SHARD_CELLS // (1 if use_tree else 4)  # a screen reads every cell
    cells = min(max(wanted * x.n_columns, _CACHED_SHARD_CELLS), largest)
    count = max(1, min(math.ceil(x.n_rows * x.n_columns / cells), x.n_rows // k))
    return list(pairwise(i * x.n_rows // count for i in range(count + 1)))


def _ignore(_: object) -> None:
    """For loops that go through the runner only so that Ctrl-C can stop them."""


@dataclass
class _Search:
    x: Table
    queries: Table
    k: int
    metric: Metric
    use_tree: bool
    visit: Callable[[int, int, Best], Any]
    collect: Callable[[Any], object]
    workers: int | None

    def index(self, shard: Span, space: Space) -> Index:
        build = build_tree if self.use_tree else build_screen
        return build(self.x.rows(*shard), shard[0], self.queries.n_rows, self.metric, space)

    def stream(self, shards: Sequence[Span], spans: Sequence[Span], n_streams: int) -> None:
        """Each thread holds one index at a time."""
        # A screen costs so little to build that it is better to share out the queries.
        by_queries = not self.use_tree and len(spans) >= n_streams
        n_lists = 1 if by_queries else n_streams
        lists = [empty_lists(self.queries.n_rows, self.k) for _ in range(n_lists)]

        def follow(number: int) -> None:
            share, best, space = slice(number, None, n_streams), lists[number % n_lists], Space()

            def search_shard(shard: Span) -> None:
                search = self.index(shard, space).search

                def improve(span: Span) -> None:
                    search(self.queries.rows(*span), self.metric, some_lists(best, slice(*span)))

                run(improve, spans[share] if by_queries else spans, 1, _ignore)

            run(search_shard, shards if by_queries else shards[share], 1, _ignore)

        def merge(span: Span) -> Any:
            distances = np.hstack([best.distances[slice(*span)] for best in lists])
            ids = np.hstack([best.ids[slice(*span)] for best in lists])
            sort_rows(distances, ids)
            return self.visit(*span, Best(distances[:, : self.k], ids[:, : self.k].copy()))

        run(follow, range(n_streams), self.workers, _ignore)
        run(merge, spans, self.workers, self.collect)

    def share_indexes(self, shards: Sequence[Span], spans: Sequence[Span]) -> None:
        """All indexes are kept, and each thread takes a batch of queries through them."""
        indexes: list[Index] = []
        run(lambda shard: self.index(shard, Space()), shards, self.workers, indexes.append)
        size = 1
        if self.use_tree and self.x.source.size >= _UNCACHED_CELLS:
            fitting = _NEIGHBOURS_PER_BATCH // (self.k * (spans[0][1] - spans[0][0]))
            size = max(1, min(fitting, len(spans) // (8 * count_workers(self.workers))))
        batches = [spans[i : i + size] for i in range(0, len(spans), size)]
        task = partial(self._search_batch, indexes)
        run(task, batches, self.workers, lambda results: [*map(self.collect, results)])

    def _search_batch(self, indexes: list[Index], batch: Sequence[Span]) -> list[Any]:
        first = batch[0][0]
        rows, order = self.queries.rows(first, batch[-1][1]), None
        if len(batch) > 1:
            order = indexes[0].visiting_order(rows)
            rows = conform(rows.take(order, axis=0))
        best = empty_lists(len(rows), self.k)
        pieces = [slice(start - first, stop - first) for start, stop in batch]

        def improve(job: tuple[slice, Index]) -> None:
            job[1].search(rows[job[0]], self.metric, some_lists(best, job[0]))

        def visit(i: int) -> Any:
            return self.visit(*batch[i], some_lists(best, pieces[i]))

        run(improve, list(product(pieces, indexes)), 1, _ignore)
        sort_rows(*best)
        if order is not None:
            places = np.empty_like(order)
            places[order] = np.arange(len(order))
            best = Best(best.distances.take(places, axis=0), best.ids.take(places, axis=0))
        results: list[Any] = []
        run(visit, range(len(batch)), 1, results.append)
        return results


def visit_neighbours(
    x: Table,
    queries: Table,
    k: int,
    metric: Metric,
    spans: Sequence[Span],
    visit: Callable[[int, int, Best], Result],
    collect: Callable[[Result], object],
    workers: int | None,
) -> None:
    """Call `visit(start, stop, neighbours)` for each span of queries, with the nearest row first.

    Visits run in threads, and `collect` gets their results in order.
    """
    use_tree = tree_would_prune(x, queries, k, metric)
    search = _Search(x, queries, k, metric, use_tree, visit, collect, workers)
    shards = _cut_shards(x, queries.n_rows, k, use_tree)
    n_streams = min(count_workers(workers), _MOST_STREAMS, len(shards))
    with nullcontext() if use_tree else serial_blas():
        if len(shards) > 1 and n_streams * queries.n_rows * k <= _MOST_STREAMED_NEIGHBOURS:
            search.stream(shards, spans, n_streams)
        else:
            search.share_indexes(shards, spans)
