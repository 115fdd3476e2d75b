"""Sums over a large number of nearest rows, from sums that the nodes of a tree hold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.balls import Weights, list_balls
from .._kernels.groups import gather
from .._kernels.kdtree import Tree
from .._kernels.nearest import Queries
from .._runtime.typing import Floats, Ints
from .sources import MOST_TABLE_CELLS, Sources
from .tree import SMALL_LEAF, build_tree

_ENTRIES_AT_ONCE = 1 << 20


class SummedTree(NamedTuple):
    tree: Tree
    weights: Weights
    sources: Sources  # with the nodes as further sources
    ids: Ints  # of the items of `list_balls` among them

    def sums(self, queries: Queries, k: int) -> Floats:
        """(queries, terms): the sum over each query's k nearest rows."""
        sums, done = self.sources.powers.empty_sums(len(queries.points)), 0
        while done < len(sums):
            items, lists = list_balls(self.tree, self.weights, queries, k, done, _ENTRIES_AT_ONCE)
            first, done = done, done + len(lists.starts) - 1
            self.sources.sum_lists(self.ids[items], lists, sums[first:done])
        return sums


def build_summed_tree(
    sources: Sources, scales: Floats, n_queries: float, n_folds: int, workers: int | None
) -> SummedTree:
    n_sources, powers = sources.x.n_rows, sources.powers
    fewest_rows = n_sources * max(powers.n_terms / MOST_TABLE_CELLS, 1 / (SMALL_LEAF * n_queries))
    tree = build_tree(sources.x, scales, max(SMALL_LEAF, fewest_rows), workers, sources.folds)
    n_leaves = width = len(tree.starts) - 1
    sums, ranges = powers.empty_sums(2 * n_leaves), np.zeros((2 * n_leaves, 2), np.int64)
    sums[n_leaves:] = sources.sum_runs(tree.ids, tree.starts, workers)
    while width:
        edges = tree.starts[:: n_leaves // width]
        ranges[width : 2 * width] = np.column_stack([edges[:-1], edges[1:]])
        sums[width // 2 : width] = sums[width : 2 * width : 2]
        if width > 1:
            powers.add(sums[width // 2 : width], sums[width + 1 : 2 * width : 2])
        width //= 2

    entries = sources.counts[tree.ids] if len(sources.counts) else np.ones(n_sources)
    hidden: Ints
    hidden, fold_starts = gather(tree.folds, n_folds)
    totals = np.append(0.0, entries[hidden].cumsum())
    weights = Weights(entries, sums[:, -1].copy(), ranges, hidden, fold_starts, totals)
    extended = np.concatenate([sources.sums, sums]) if len(sources.sums) else sums
    ids = np.append(n_sources + np.arange(2 * n_leaves), tree.ids)
    return SummedTree(tree, weights, replace(sources, sums=extended), ids)
