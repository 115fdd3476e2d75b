"""Sums over a large number of nearest rows, from sums that the nodes of a tree hold."""

from typing import NamedTuple

import numpy as np

from .._kernels.balls import Weights, add_edges, find_balls
from .._kernels.groups import gather
from .._kernels.kdtree import Tree
from .._kernels.nearest import Queries
from .._runtime.parallel import row_ranges, rows_per_task, run
from .._runtime.typing import Floats, Ints
from .sources import MOST_TABLE_CELLS, Sources
from .tree import SMALL_LEAF, build_tree

_ENTRIES_AT_ONCE = 1 << 20


class SummedTree(NamedTuple):
    tree: Tree
    weights: Weights
    node_sums: Floats
    sources: Sources

    def sums(self, queries: Queries, k: int) -> Floats:
        """(queries, terms): the sum over each query's k nearest rows."""
        powers, n_queries, done = self.sources.powers, len(queries.points), 0
        sums, edges = powers.empty_sums(n_queries), np.empty((n_queries, 2))
        while done < n_queries:
            done, cut, cutters = find_balls(
                self.tree,
                self.weights,
                self.node_sums,
                powers.in_logs,
                queries,
                k,
                done,
                _ENTRIES_AT_ONCE,
                edges,
                sums,
            )
            self._add_edges(cut, cutters, queries, edges, sums)
        return sums

    def _add_edges(
        self, cut: Ints, cutters: Ints, queries: Queries, edges: Floats, sums: Floats
    ) -> None:
        """Leaf by leaf, so that a row's terms are made once, and used from the cache."""
        tree, powers = self.tree, self.sources.powers
        order, starts = gather(cut, len(tree.starts) - 1)
        askers, leaves = cutters[order], np.flatnonzero(np.diff(starts))
        sizes = tree.starts[leaves + 1] - tree.starts[leaves]
        positions = (tree.starts[leaves + 1] - sizes.cumsum()).repeat(sizes)
        positions += np.arange(len(positions))
        leaves = leaves.repeat(sizes)

        def add(span: tuple[int, int]) -> None:
            at, own = positions[slice(*span)], leaves[slice(*span)]
            table = self.sources.terms(tree.ids[at])
            add_edges(tree, at, own, table, powers.in_logs, askers, starts, queries, edges, sums)

        run(add, row_ranges(len(positions), rows_per_task(powers.n_terms)), 1, lambda _: None)


def build_summed_tree(
    sources: Sources, scales: Floats, n_queries: float, n_folds: int, workers: int | None
) -> SummedTree:
    n_sources, powers = sources.x.n_rows, sources.powers
    fewest_rows = n_sources * max(powers.n_terms / MOST_TABLE_CELLS, 1 / (SMALL_LEAF * n_queries))
    tree = build_tree(sources.x, scales, max(1.5 * SMALL_LEAF, fewest_rows), workers, sources.folds)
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

    entries = np.ones(n_sources, np.int64)
    if len(sources.counts):
        entries[:] = sources.counts[tree.ids]
    hidden: Ints
    hidden, fold_starts = gather(tree.folds, n_folds)
    totals = np.append(0, entries[hidden].cumsum())
    weights = Weights(entries, sums[:, -1].astype(np.int64), ranges, hidden, fold_starts, totals)
    return SummedTree(tree, weights, sums, sources)
