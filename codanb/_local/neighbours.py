"""Exact nearest neighbours, with every row that ties with the k-th.

A search fills lists of a fixed length, and says how far each can be trusted. The queries for which
that is not beyond their k-th distance are searched again, with longer lists.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from .._kernels import kdtree
from .._kernels.kdtree import Tree
from .._kernels.nearest import Lists, Queries, new_lists, settle
from .._runtime.parallel import even_ranges, run
from .._runtime.typing import Floats, Ints
from .._tables import Table, check_fits_in_memory, conform
from .metric import some_queries
from .shards import SCREENED_QUERIES, SHARD_CELLS, SHARD_ROWS, Span, screen_rows, search_shards
from .sources import Sources
from .tree import build_tree, leaf_size, sample_rows, spatial_order

_FEW_PREDICTORS = 5  # with no more, a tree always pays
_PROBE_ROWS, _PROBE_QUERIES = 1 << 13, 16
_LARGEST_SHARE_SEEN = 0.25  # of the probe's rows; beyond it the screen is the faster
_MOST_ENTRIES = 1 << 20  # in the lists of one thread
_SPARE = 8  # places in a list, beyond a multiple of k
_CELLS_PER_TASK = 1 << 28
_ROWS_PER_FEW_QUERIES = 256  # with more for each query, no tree over all rows repays its memory

Index = Tree | Literal["screen"]
# Gives lists of a length for some queries, and the horizons that `settle` asks for.
_Search = Callable[[Queries, int], tuple[Lists, Floats]]
_Visits = tuple[list[Any], list[Ints]]  # their results, and the places of the unsettled queries


class Batches(NamedTuple):
    size: int
    in_order: bool  # otherwise nearby queries are taken together
    # Runs in threads. It gets the queries' places, their lists, and whether any rows in them tie.
    visit: Callable[[Ints, Lists, bool], Any]
    collect: Callable[[Any], object]  # gets the results in an order that the input decides


def tree_would_prune(sources: Sources, queries: Queries, k: int) -> bool:
    """Try one on a sample: what matters is how many dimensions the data really fill."""
    x, n_queries = sources.x, len(queries.points)
    if x.n_columns <= _FEW_PREDICTORS or n_queries < _PROBE_QUERIES:
        return x.n_columns <= _FEW_PREDICTORS
    size = min(_PROBE_ROWS, SHARD_CELLS // (_PROBE_QUERIES * x.n_columns) + 1)
    rows = x.subset(sample_rows(x.n_rows, size))
    probes = some_queries(queries, sample_rows(n_queries, _PROBE_QUERIES))
    tree = build_tree(rows, queries.scales, leaf_size(rows.n_rows, x.n_columns, n_queries), 1)
    # One more than its share of k, since a probe may be in the sample, and find itself at once.
    lists = new_lists(_PROBE_QUERIES, 1 + math.ceil(k * rows.n_rows / x.n_rows))
    return kdtree.search(tree, probes, lists) < _LARGEST_SHARE_SEEN * rows.n_rows * _PROBE_QUERIES


def limit_batch(n_queries: int, x: Table) -> int:
    """No more queries than a tree that does not prune can serve within a fraction of a second."""
    if x.n_columns <= _FEW_PREDICTORS:
        return n_queries
    return max(1, min(n_queries, _CELLS_PER_TASK // x.source.size))


def search_tree(tree: Tree, queries: Queries, length: int) -> tuple[Lists, Floats]:
    lists = new_lists(len(queries.points), length)
    kdtree.search(tree, queries, lists)
    return lists, lists.distances[:, -1].copy()


def build_index(sources: Sources, like: Queries, k: int, workers: int | None) -> Index:
    """An index for any number of queries, of which some are given."""
    x = sources.x
    if not tree_would_prune(sources, like, k):
        return "screen"
    size = leaf_size(x.n_rows, x.n_columns, math.inf) / 2  # endless queries repay one more level
    return build_tree(x, like.scales, size, workers, sources.folds)


def _choose_search(
    sources: Sources,
    index: Index | None,
    scales: Floats,
    shape: tuple[int, int],
    dtype: type,
    workers: int | None,
) -> tuple[_Search, int | None]:
    """For lists of that shape. Also how many queries the search wants at once, if it cares."""
    x, (n_queries, length) = sources.x, shape
    if isinstance(index, Tree):
        return partial(search_tree, index), None
    if index == "screen":
        if n_queries > SCREENED_QUERIES:  # threads share out the queries, and not the rows
            sources, workers = replace(sources, x=replace(x, source=conform(x.source[:]))), 1
        return partial(screen_rows, sources, dtype, workers), SCREENED_QUERIES
    few = x.n_rows > max(SHARD_ROWS, _ROWS_PER_FEW_QUERIES * n_queries)
    if few and n_queries * length <= _MOST_ENTRIES:
        return partial(search_shards, sources, workers), n_queries
    size = leaf_size(x.n_rows, x.n_columns, n_queries)
    tree = build_tree(x, scales, size, workers, sources.folds)
    return partial(search_tree, tree), None


def visit_neighbours(
    sources: Sources,
    index: Index | None,
    queries: Queries,
    k: int,
    batches: Batches,
    workers: int | None,
) -> None:
    """Hand each query's sources to `batches`, the nearest first."""
    if index is None and not tree_would_prune(sources, queries, k):
        index = "screen"
    screened = isinstance(index, str)
    # The screen's rough order needs more spare places, and its first try is in single precision.
    length = k + (k // 2 + _SPARE if screened else 1)
    dtype: type = np.float32
    if screened or batches.in_order:
        pending = np.arange(len(queries.points))
    else:
        pending = spatial_order(queries, batches.size, workers)
    unsettled: list[Ints] = []

    def visit(places: Ints, lists: Lists, horizons: Floats) -> _Visits:
        settled = np.empty(len(places), np.bool_)
        n_settled, tied = settle(lists, horizons, sources.counts, k, settled)
        if n_settled == len(places):
            return [batches.visit(places, lists, tied)], []
        lists = Lists(lists.distances[settled], lists.ids[settled])
        results = [batches.visit(places[settled], lists, tied)] if n_settled else []
        return results, [places[~settled]]

    def search_and_visit(span: Span) -> list[_Visits]:
        places = pending[span[0] : span[1]]
        is_all = len(queries.points) == len(places) <= batches.size  # and then in their own order
        lists, horizons = find(queries if is_all else some_queries(queries, places), length)
        if len(places) <= batches.size:
            return [visit(places, lists, horizons)]
        visits: list[_Visits] = []
        run(
            lambda p: visit(places[p], Lists(lists.distances[p], lists.ids[p]), horizons[p]),
            [slice(*part) for part in even_ranges(len(places), batches.size)],
            workers,
            visits.append,
        )
        return visits

    def collect(visits: list[_Visits]) -> None:
        for results, left in visits:
            unsettled.extend(left)
            for result in results:
                batches.collect(result)

    while True:
        length = min(length, sources.x.n_rows + 1)
        shape = len(pending), length
        find, size = _choose_search(sources, index, queries.scales, shape, dtype, workers)
        size = max(1, min(size or batches.size, _MOST_ENTRIES // length))
        run(search_and_visit, even_ranges(len(pending), size), workers, collect)
        if not unsettled:
            return
        pending, length, dtype = np.concatenate(unsettled), 4 * length + _SPARE, np.float64
        batches = batches._replace(size=max(1, batches.size // 4))
        unsettled.clear()
        shape = batches.size * min(length, sources.x.n_rows), sources.powers.n_terms
        check_fits_in_memory(shape, "The rows that tie for k-th place", "Pass fewer alphas.")
