"""Searches that keep no index: they pass over the rows a shard at a time.

Each gives lists of a length for the queries, and the horizons that `settle` asks for.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._kernels import kdtree, screen
from .._kernels.nearest import FARTHEST, Lists, Queries, new_lists
from .._runtime.blas import serial_blas
from .._runtime.parallel import count_workers, even_ranges, row_ranges, run
from .._runtime.typing import Floats
from .sources import Sources
from .tree import build_tree, leaf_size, sample_rows

SHARD_ROWS = 1 << 18  # beyond this, building a tree slows down
SHARD_CELLS = 1 << 22  # is indexed, or screened, within a fraction of a second
SCREENED_QUERIES = 512  # a side of the matrix product
_MOST_STREAMS = 8
_FRAME_ROWS = 15
_MEASURED_CELLS = 1 << 18

Span = tuple[int, int]


def _stream(
    improve: Callable[[Lists, Span], object],
    shards: list[Span],
    shape: tuple[int, int],
    workers: int | None,
) -> Lists:
    """Each thread carries lists of that shape through its share of the shards."""
    n_streams = min(count_workers(workers), _MOST_STREAMS, len(shards))

    def follow(number: int) -> Lists:
        lists = new_lists(*shape)
        run(partial(improve, lists), shards[number::n_streams], 1, lambda _: None)
        return lists

    found: list[Lists] = []
    run(follow, range(n_streams), workers, found.append)
    if n_streams == 1:
        return found[0]
    distances, ids = (np.hstack(arrays) for arrays in zip(*found, strict=True))
    kept = distances.argpartition(shape[1] - 1, axis=1)[:, : shape[1]]
    return Lists(np.take_along_axis(distances, kept, 1), np.take_along_axis(ids, kept, 1))


def search_shards(
    sources: Sources, workers: int | None, queries: Queries, length: int
) -> tuple[Lists, Floats]:
    """For few queries: each thread indexes one shard of the rows at a time."""
    x, n_queries = sources.x, len(queries.points)

    def improve(lists: Lists, shard: Span) -> None:
        size = leaf_size(shard[1] - shard[0], x.n_columns, n_queries)
        kdtree.search(build_tree(x, queries.scales, size, 1, sources.folds, shard), queries, lists)

    shards = even_ranges(x.n_rows, min(SHARD_ROWS, SHARD_CELLS // x.n_columns + 1))
    lists = _stream(improve, shards, (n_queries, length), workers)
    return lists, lists.distances[:, -1].copy()


def _choose_frame(sources: Sources, queries: Queries, dtype: type) -> tuple[screen.Frame, float]:
    """The frame, and what its distances must be multiplied by."""
    sample = sources.x.take(sample_rows(sources.x.n_rows, _FRAME_ROWS))
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    scales = queries.scales.min(axis=0)  # gives a lower bound for every fold
    size = float((np.abs(sample - centre) * scales).max()) or float(scales.max())
    error = (len(centre) + 8) * (float(np.finfo(dtype).eps) + 2.0**-50)
    frame = screen.Frame(centre, scales / size, queries.squared, error)
    return frame, size * size if queries.squared else size


def screen_rows(
    sources: Sources, dtype: type, workers: int | None, queries: Queries, length: int
) -> tuple[Lists, Floats]:
    """For many predictors: rank all rows roughly, and measure those that come first."""
    x, (n_queries, p) = sources.x, queries.points.shape
    frame, unit = _choose_frame(sources, queries, dtype)
    lifted: Any = np.empty((n_queries, p + 1), dtype)
    screen.lift(queries.points, frame, lifted)
    columns = np.multiply(lifted.T, -2 if queries.squared else 1, order="C")
    columns[p] = 1
    folds = sources.folds, queries.folds

    def improve(lists: Lists, shard: Span) -> None:
        screen.search(x.rows(*shard), shard[0], folds, frame, columns, lists)

    shards = even_ranges(x.n_rows, max(SCREENED_QUERIES, SHARD_CELLS // (2 * p)))
    with serial_blas():
        lists = _stream(improve, shards, (n_queries, length), workers)
    underflow = p * math.sqrt(np.finfo(dtype).tiny)
    bounds = lists.distances[:, -1] + lifted[:, p] - underflow
    if dtype is np.float32 and np.median(bounds) <= 0:  # neighbours are closer than its rounding
        return screen_rows(sources, np.float64, workers, queries, length)
    with np.errstate(over="ignore", invalid="ignore"):
        horizons = np.where(bounds < np.inf, np.minimum(bounds * unit, FARTHEST), np.inf)
    for start, stop in row_ranges(n_queries, max(1, _MEASURED_CELLS // (length * p))):
        for first, last in row_ranges(length, max(1, _MEASURED_CELLS // p)):
            part = slice(start, stop), slice(first, last)
            rows = x.take(lists.ids[part].clip(min=0).ravel()).reshape(stop - start, -1, p)
            screen.measure(rows, queries, (start, first), lists.distances)
    return lists, horizons
