"""The two kinds of index over a shard of rows, and the choice between them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import kdtree, screen
from .._kernels.nearest import BLOCK, NO_ROW, Best, Metric
from .._runtime.typing import Floats, Ints
from .._tables import Table, conform

_PROBE_CELLS = 1 << 22
_SMALLEST_LEAF = 24
_FEW_PREDICTORS = 5
_HANDFUL = 6  # of queries
_PROBE_ROWS, _PROBE_QUERIES = 1 << 13, 16
_LARGEST_SHARE_SEEN = 0.35  # of the probe's rows; beyond it the matrix product is the faster


class Index(NamedTuple):
    search: Callable[[Floats, Metric, Best], Any]
    cuts: kdtree.Cuts | None = None

    def visiting_order(self, queries: Floats) -> Ints:
        """Leaf by leaf, so that each query finds its part of the tree in the cache."""
        if self.cuts is None:
            return np.arange(len(queries))
        leaves, cuts = np.empty(len(queries), np.uint32), self.cuts
        own = cuts._replace(values=cuts.values.copy())
        kdtree.find_leaves(queries, own, np.arange(len(cuts.rows)), leaves)
        return leaves.argsort()


class Space:
    """Large arrays that pass from one index to the next, since fresh memory is slow to get."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}

    def take(self, name: str, shape: tuple[int, ...], dtype: type = np.float64) -> NDArray[Any]:
        size = math.prod(shape)
        if name not in self.arrays or len(self.arrays[name]) < size:
            self.arrays[name] = np.empty(size, dtype)
        return self.arrays[name][:size].reshape(shape)


def empty_lists(n_queries: int, k: int) -> Best:
    return Best(np.full((n_queries, k), np.inf), np.full((n_queries, k), NO_ROW))


def some_lists(best: Best, rows: slice) -> Best:
    return Best(best.distances[rows], best.ids[rows])


def build_tree(x: Floats, first_id: int, n_queries: int, metric: Metric, space: Space) -> Index:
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
    return Index(partial(kdtree.search, tree), cuts)


def build_screen(x: Floats, first_id: int, n_queries: int, metric: Metric, space: Space) -> Index:
    if n_queries <= _HANDFUL:
        bare = screen.Screen(x, first_id, np.zeros(x.shape[1]), np.empty((0, 0, 0)))
        return Index(partial(screen.search, bare))
    centre = np.median(_spread_sample(x, 64), axis=0)
    lifted = space.take("lifted", (math.ceil(len(x) / BLOCK), x.shape[1] + 1, BLOCK))
    if metric.squared:
        screen.lift(x, centre, metric.scales, lifted)
    else:
        screen.lift(x, np.zeros(len(centre)), np.ones(len(centre)), lifted)
    return Index(partial(screen.search, screen.Screen(x, first_id, centre, lifted)))


def _spread_sample(values: Any, size: int) -> Floats:
    return conform(values[:: math.ceil(values.shape[0] / size)])


def tree_would_prune(x: Table, queries: Table, k: int, metric: Metric) -> bool:
    """Try one on a sample: what matters is how many dimensions the data really fill."""
    if x.n_columns <= _FEW_PREDICTORS or queries.n_rows < _PROBE_QUERIES:
        return x.n_columns <= _FEW_PREDICTORS
    rows = _spread_sample(x.source, min(_PROBE_ROWS, _PROBE_CELLS // x.n_columns + 1))
    probes = _spread_sample(queries.source, _PROBE_QUERIES)
    # One more than its share of k, since a probe may be in the sample, and find itself at once.
    best = empty_lists(len(probes), min(len(rows), 1 + math.ceil(k * len(rows) / x.n_rows)))
    n_seen = build_tree(rows, 0, queries.n_rows, metric, Space()).search(probes, metric, best)
    return n_seen < _LARGEST_SHARE_SEEN * len(rows) * len(probes)
