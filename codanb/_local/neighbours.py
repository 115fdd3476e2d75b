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

from .._kernels import kdtree, screen
from .._kernels.kdtree import Tree
from .._kernels.nearest import FARTHEST, Lists, Queries, new_lists, settle
from .._kernels.ordering import sort_rows
from .._runtime.blas import serial_blas
from .._runtime.parallel import count_workers, even_ranges, row_ranges, run
from .._runtime.typing import Floats, Ints
from .._tables import Table, check_fits_in_memory, conform
from .metric import some_queries
from .sources import Sources
from .tree import build_tree, leaf_size, sample_rows, spatial_order

_FEW_PREDICTORS = 5  # with no more, a tree always pays
_PROBE_ROWS, _PROBE_QUERIES = 1 << 13, 16
_LARGEST_SHARE_SEEN = 0.25  # of the probe's rows; beyond it the screen is the faster
_SHARD_ROWS = 1 << 19  # beyond this, building a tree slows down
_SHARD_CELLS = 1 << 22  # is indexed, or screened, within a fraction of a second
_SCREENED_QUERIES = 512
_MOST_ENTRIES = 1 << 20  # in the lists of one thread
_MOST_STREAMS = 8
_SPARE = 8
_CELLS_PER_TASK = 1 << 28
_ROWS_PER_FEW_QUERIES = 256

Span = tuple[int, int]
Index = Tree | Literal["screen"]
# Gives lists of a length for some queries, and the horizons that `settle` asks for.
_Search = Callable[[Queries, int], tuple[Lists, Floats]]
_Visits = tuple[list[Any], list[Ints]]  # their results, and the places of the unsettled queries


class Batches(NamedTuple):
    size: int
    in_order: bool  # otherwise nearby queries are taken together
    visit: Callable[[Ints, Lists], Any]  # runs in threads, on the queries at these places
    collect: Callable[[Any], object]  # gets the results in an order that the input decides


def tree_would_prune(sources: Sources, queries: Queries, k: int) -> bool:
    """Try one on a sample: what matters is how many dimensions the data really fill."""
    x, n_queries = sources.x, len(queries.points)
    if x.n_columns <= _FEW_PREDICTORS or n_queries < _PROBE_QUERIES:
        return x.n_columns <= _FEW_PREDICTORS
    size = min(_PROBE_ROWS, _SHARD_CELLS // (16 * x.n_columns) + 1)
    rows = x.subset(sample_rows(x.n_rows, size))
    probes = some_queries(queries, sample_rows(n_queries, _PROBE_QUERIES))
    tree = build_tree(rows, queries.scales, leaf_size(rows.n_rows, x.n_columns, n_queries), 1)
    # One more than its share of k, since a probe may be in the sample, and find itself at once.
    lists = Lists(*new_lists(_PROBE_QUERIES, 1 + math.ceil(k * rows.n_rows / x.n_rows)))
    return kdtree.search(tree, probes, lists) < _LARGEST_SHARE_SEEN * rows.n_rows * _PROBE_QUERIES


def limit_batch(n_queries: int, x: Table) -> int:
    """No more queries than a tree that does not prune can serve within a fraction of a second."""
    if x.n_columns <= _FEW_PREDICTORS:
        return n_queries
    return max(1, min(n_queries, _CELLS_PER_TASK // x.source.size))


def search_tree(tree: Tree, queries: Queries, length: int) -> tuple[Lists, Floats]:
    lists = Lists(*new_lists(len(queries.points), length))
    kdtree.search(tree, queries, lists)
    return lists, lists.distances[:, -1].copy()


def _stream(
    improve: Callable[[Lists, Span], object],
    shards: list[Span],
    shape: tuple[int, int],
    workers: int | None,
) -> Lists:
    """Each thread carries lists of that shape through its share of the shards."""
    n_streams = min(count_workers(workers), _MOST_STREAMS, len(shards))

    def follow(number: int) -> Lists:
        lists = Lists(*new_lists(*shape))
        run(partial(improve, lists), shards[number::n_streams], 1, lambda _: None)
        return lists

    found: list[Lists] = []
    run(follow, range(n_streams), workers, found.append)
    if n_streams == 1:
        return found[0]
    distances, ids = (np.hstack(arrays) for arrays in zip(*found, strict=True))
    run(
        lambda span: sort_rows(distances[slice(*span)], ids[slice(*span)]),
        even_ranges(len(ids), max(1, _MOST_ENTRIES // (16 * ids.shape[1]))),
        workers,
        lambda _: None,
    )
    return Lists(distances[:, : shape[1]].copy(), ids[:, : shape[1]].copy())


def _search_shards(
    sources: Sources, workers: int | None, queries: Queries, length: int
) -> tuple[Lists, Floats]:
    """For few queries: each thread indexes one shard of the rows at a time."""
    x, n_queries = sources.x, len(queries.points)

    def improve(lists: Lists, shard: Span) -> None:
        size = leaf_size(shard[1] - shard[0], x.n_columns, n_queries)
        kdtree.search(build_tree(x, queries.scales, size, 1, sources.folds, shard), queries, lists)

    shards = even_ranges(x.n_rows, min(_SHARD_ROWS, _SHARD_CELLS // x.n_columns + 1))
    lists = _stream(improve, shards, (n_queries, length), workers)
    return lists, lists.distances[:, -1].copy()


def _choose_frame(sources: Sources, queries: Queries, dtype: type) -> tuple[screen.Frame, float]:
    """The frame, and what its distances must be multiplied by."""
    sample = sources.x.take(sample_rows(sources.x.n_rows, 15))
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    scales = queries.scales.min(axis=0)  # gives a lower bound for every fold
    size = float((np.abs(sample - centre) * scales).max()) or float(scales.max())
    error = (len(centre) + 8) * (float(np.finfo(dtype).eps) + 2.0**-50)
    frame = screen.Frame(centre, scales / size, queries.squared, error)
    return frame, size * size if queries.squared else size


def _screen(
    sources: Sources, dtype: type, workers: int | None, queries: Queries, length: int
) -> tuple[Lists, Floats]:
    x, (n_queries, p) = sources.x, queries.points.shape
    frame, unit = _choose_frame(sources, queries, dtype)
    lifted: Any = np.empty((n_queries, p + 1), dtype)
    screen.lift(queries.points, frame, lifted)
    columns = np.multiply(lifted.T, -2 if queries.squared else 1, order="C")
    columns[p] = 1
    folds = sources.folds, queries.folds

    def improve(lists: Lists, shard: Span) -> None:
        screen.search(x.rows(*shard), shard[0], folds, frame, columns, lists)

    shards = even_ranges(x.n_rows, max(_SCREENED_QUERIES, _SHARD_CELLS // (2 * p)))
    with serial_blas():
        lists = _stream(improve, shards, (n_queries, length), workers)
    underflow = p * math.sqrt(np.finfo(dtype).tiny)
    bounds = lists.distances[:, -1] + lifted[:, p] - underflow
    with np.errstate(over="ignore", invalid="ignore"):
        horizons = np.where(bounds < np.inf, np.minimum(bounds * unit, FARTHEST), np.inf)
    for start, stop in row_ranges(n_queries, max(1, _MOST_ENTRIES // (4 * length * p))):
        for first, last in row_ranges(length, max(1, _MOST_ENTRIES // p)):
            part = slice(start, stop), slice(first, last)
            rows = x.take(lists.ids[part].clip(min=0).ravel()).reshape(stop - start, -1, p)
            screen.measure(rows, queries, (start, first), lists.distances)
    return lists, horizons


def build_index(sources: Sources, like: Queries, k: int, workers: int | None) -> Index:
    """An index for any number of queries, of which some are given."""
    x = sources.x
    if not tree_would_prune(sources, like, k):
        return "screen"
    size = leaf_size(x.n_rows, x.n_columns, math.inf)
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
        if n_queries > _SCREENED_QUERIES:  # threads share out the queries, and not the rows
            sources, workers = replace(sources, x=replace(x, source=conform(x.source[:]))), 1
        return partial(_screen, sources, dtype, workers), _SCREENED_QUERIES
    few = x.n_rows > max(_SHARD_ROWS, _ROWS_PER_FEW_QUERIES * n_queries)
    if few and n_queries * length <= _MOST_ENTRIES:
        return partial(_search_shards, sources, workers), n_queries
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
        n_settled = settle(lists, horizons, sources.counts, k, settled)
        if n_settled == len(places):
            return [batches.visit(places, lists)], []
        lists = Lists(lists.distances[settled], lists.ids[settled])
        return [batches.visit(places[settled], lists)] if n_settled else [], [places[~settled]]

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
