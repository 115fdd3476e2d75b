"""Build k-d trees."""

import math

import numpy as np

from .._kernels import kdtree
from .._kernels.kdtree import Tree
from .._kernels.nearest import Queries
from .._runtime.parallel import map_ranges, row_ranges, rows_per_task
from .._runtime.typing import Floats, Ints
from .._tables import Table, check_fits_in_memory
from .metric import NO_FOLDS

SMALL_LEAF = 16
_SAMPLES_PER_LEAF = 4
_LEAVES_PER_BATCH = 4
_GOLDEN = (math.sqrt(5) - 1) / 2


def leaf_size(n_rows: int, n_columns: int, n_queries: float) -> float:
    """Each level costs a pass over the rows, so few queries are best served by a shallow tree."""
    return max(3 * SMALL_LEAF * math.sqrt(n_columns), 2 * n_rows / n_queries)


def sample_rows(n_rows: int, size: int) -> Ints:
    """One row from each of `size` equal stretches, in no step with any period of the data."""
    steps = np.arange(min(size, n_rows))
    stride = n_rows // len(steps)
    return steps * n_rows // len(steps) + (steps * _GOLDEN * stride).astype(np.int64) % stride


def build_tree(
    x: Table,
    scales: Floats,
    rows_per_leaf: float,
    workers: int | None,
    folds: Ints = NO_FOLDS,
    span: tuple[int, int] | None = None,
) -> Tree:
    """A tree over the rows of `x`, or a `span` of them. Its ids are their positions."""
    first, stop = span or (0, x.n_rows)
    n_rows, p = stop - first, x.n_columns
    n_leaves = 1 << max(0, round(math.log2(n_rows / rows_per_leaf)))
    check_fits_in_memory((n_rows, p + 2), "The index of x", "Pass fewer rows.")
    sample = sample_rows(n_rows, _SAMPLES_PER_LEAF * n_leaves)
    cuts = kdtree.Cuts(
        np.zeros(n_leaves, np.int64), np.zeros(n_leaves), np.zeros(n_leaves, np.int64)
    )
    kdtree.choose_cuts(x.take(first + sample), scales[0], np.arange(len(sample)), cuts)
    nodes = cuts.rows.argsort()
    cut_rows, leaves = sample[cuts.rows[nodes]], np.empty(n_rows, np.uint32)

    def drop(start: int, stop: int) -> None:
        rows, values = x.rows(first + start, first + stop), cuts.values.copy()
        kdtree.find_leaves(rows, cuts.axes, values, nodes, cut_rows - start, leaves[start:stop])

    def fill(start: int, stop: int) -> None:
        rows = x.rows(first + start, first + stop)
        kdtree.fill_leaves(rows, first + start, leaves[start:stop], ends, tree)

    step = max(rows_per_task(p), 16 * n_leaves)
    map_ranges(drop, n_rows, step, workers)
    starts, boxes = np.zeros(n_leaves + 1, np.int64), np.empty((2 * n_leaves, p, 2))
    kdtree.find_starts(leaves, starts)
    ends = starts.copy()
    tree = Tree(np.empty((p, n_rows)), np.empty(n_rows, np.int64), NO_FOLDS, starts, boxes)
    map_ranges(fill, n_rows, step, 1)
    kdtree.draw_boxes(tree)
    return tree._replace(folds=folds[tree.ids]) if len(folds) else tree


def spatial_order(queries: Queries, batch_size: int, workers: int | None) -> Ints:
    """An order in which the queries of a batch are near each other, and so share their rows."""
    points = queries.points
    if len(points) <= batch_size:
        return np.arange(len(points))
    return np.concatenate(spatial_batches(queries, batch_size, workers))


def spatial_batches(queries: Queries, size: int, workers: int | None) -> list[Ints]:
    """The places of about `size` queries in each of some boxes."""
    points = queries.points
    if len(points) <= size:
        return [np.arange(len(points))]
    table = Table("x_new", points, points.shape)
    tree = build_tree(table, queries.scales, max(SMALL_LEAF / 2, size / _LEAVES_PER_BATCH), workers)
    boxes = np.split(tree.ids, tree.starts[_LEAVES_PER_BATCH:-1:_LEAVES_PER_BATCH])
    return [box[start:stop] for box in boxes for start, stop in row_ranges(len(box), 2 * size)]
