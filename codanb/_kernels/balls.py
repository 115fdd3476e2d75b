"""The k nearest rows for a large k, as whole nodes of a k-d tree and the leaves on their edge.

The search goes down a level at a time. The nodes' weights and their least and greatest distances
bracket the k-th distance, and only nodes that overlap the bracket are opened. So the work grows
with the ball's surface, and not with its volume.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .elementary import from_bits, to_bits
from .jit import kernel
from .kdtree import Tree
from .nearest import Queries, add_gap, distances_to, scale_of
from .sums import SMALL_PRODUCT, add_product, add_row

_LEAST_STEP = 0.125  # of a bracket's width, where interpolation would take less
_SLACK = 8  # a level's bracket may hold one in this many of its rows


class Weights(NamedTuple):
    """How many rows the entries of a tree stand for."""

    entries: Ints  # in the tree's order
    nodes: Ints
    ranges: Ints  # (nodes, 2): the positions under each node
    hidden: Ints  # the positions that have a fold, by fold and then rising
    fold_starts: Ints  # in `hidden`
    hidden_totals: Ints  # the running total of their weights, from 0


@borrowing
@kernel(inline=True)
def _first_from(values: Ints, low: int, high: int, value: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < value else (low, middle)
    return low


@borrowing
@kernel
def _quantile(
    values: Floats, weights: Ints, count: int, rank: int, exact: bool
) -> tuple[float, float, float]:
    """Bracket the value at which the sorted `values` reach the weight `rank`.

    Also returns what share of the weight in the bracket that takes. Each step counts all values,
    which vectorises, and works on their bit patterns, so that any range takes few steps.
    """
    low, high, below, through = to_bits(np.inf), np.int64(0), 0, 0
    for i in range(count):
        low, high = min(low, to_bits(values[i])), max(high, to_bits(values[i]))
        through += weights[i]
    slack = 0 if exact else through // _SLACK
    while low < high and through - below > slack:
        step = min(max((rank - below - 0.5) / (through - below), _LEAST_STEP), 1 - _LEAST_STEP)
        cut, weight, under, over = low + np.int64(step * (high - low)), 0, low, high
        for i in range(count):
            bits = to_bits(values[i])
            weight += weights[i] * (bits <= cut)
            under = max(under, bits if bits <= cut else low)
            over = min(over, high if bits <= cut else bits)
        if weight < rank:
            low, below = over, weight
        else:
            high, through = under, weight
    return from_bits(low), from_bits(high), (rank - below) / (through - below)


@borrowing
@kernel(math="exact")
def _measure(
    boxes: Floats, nodes: Ints, count: int, queries: Queries, q: int, nears: Floats, fars: Floats
) -> None:
    """The least and the greatest distance to each node's box."""
    for j in range(boxes.shape[1]):
        centre, scale = queries.points[q, j], scale_of(queries, q, j)
        for i in range(count):
            node = np.uint64(nodes[i])
            below, above = boxes[node, j, 0] - centre, centre - boxes[node, j, 1]
            near, far = max(below, above, 0.0), min(below, above)
            nears[i] = add_gap(nears[i] if j else 0.0, near, scale, queries.squared)
            fars[i] = add_gap(fars[i] if j else 0.0, far, scale, queries.squared)


@kernel(math="exact")
def find_balls(
    tree: Tree,
    weights: Weights,
    node_sums: Floats,
    in_logs: Any,
    queries: Queries,
    k: int,
    first: int,
    enough: int,
    edges: Floats,
    out: Floats,
) -> tuple[int, Ints, Ints]:
    """Add to `out[query]` the nodes that are inside its ball, and list the leaves on its edge.

    It goes from query `first` until the list is long `enough`. `edges[query]` gets the k-th
    distance, and a row's weight there. Returns the next query, the leaves, and the query of each.
    """
    n_leaves = len(tree.starts) - 1
    nodes, kept = np.empty(n_leaves, np.int64), np.empty(n_leaves, np.int64)
    sizes, inside = np.empty(n_leaves, np.int64), np.empty(n_leaves + 1, np.int64)
    nears, fars = np.empty(n_leaves), np.empty(n_leaves)
    distances, counts = np.empty(len(tree.ids)), np.empty(len(tree.ids), np.int64)
    room = min(enough + n_leaves, len(out) * n_leaves)
    cut, cutters, n_cut, q = np.empty(room, np.int64), np.empty(room, np.int64), 0, first
    while q < len(out) and n_cut < enough:
        own_start = own_stop = 0
        if len(tree.folds):
            own_start = weights.fold_starts[queries.folds[q]]
            own_stop = weights.fold_starts[queries.folds[q] + 1]
        nodes[0], n_nodes, n_inside, wanted = 1, 1, 0, k
        while True:
            _measure(tree.boxes, nodes, n_nodes, queries, q, nears, fars)
            for i in range(n_nodes):
                sizes[i] = weights.nodes[np.uint64(nodes[i])]
            for i in range(n_nodes if own_start < own_stop else 0):
                a = _first_from(weights.hidden, own_start, own_stop, weights.ranges[nodes[i], 0])
                b = _first_from(weights.hidden, a, own_stop, weights.ranges[nodes[i], 1])
                sizes[i] -= weights.hidden_totals[b] - weights.hidden_totals[a]
            low = _quantile(nears, sizes, n_nodes, wanted, False)[0]
            high = _quantile(fars, sizes, n_nodes, wanted, False)[1]
            n_kept = 0
            for i in range(n_nodes):
                # A node that holds rows of the query's own fold has to be opened.
                node, near, size, to = nodes[i], nears[i], sizes[i], np.uint64(n_kept)
                far = fars[i] if size == weights.nodes[np.uint64(node)] else np.inf
                inside[np.uint64(n_inside)] = kept[to] = node
                nears[to], fars[to] = near, far
                n_inside += (far < low) & (size > 0)
                wanted -= size * (far < low)
                n_kept += (far >= low) & (near <= high) & (size > 0)
            if nodes[0] >= n_leaves:
                break
            n_nodes = 2 * n_kept
            for i in range(n_nodes):
                nodes[i] = 2 * kept[i >> 1] + (i & 1)

        n_rows = opening = 0
        for i in range(n_kept):
            if i + 1 < n_kept and kept[i + 1] == kept[i] + 1:
                continue  # leaves that follow each other make one longer loop
            start = tree.starts[kept[opening] - n_leaves]
            size = tree.starts[kept[i] + 1 - n_leaves] - start
            distances_to(tree.points, tree.folds, start, size, queries, q, distances, n_rows)
            for at in range(size):
                counts[np.uint64(n_rows + at)] = weights.entries[np.uint64(start + at)]
            n_rows, opening = n_rows + size, i + 1
        radius, _, share = _quantile(distances, counts, n_rows, wanted, True)
        edges[q, 0], edges[q, 1] = radius, share

        for i in range(n_kept):
            inside[np.uint64(n_inside)] = kept[i]
            cut[np.uint64(n_cut)], cutters[np.uint64(n_cut)] = kept[i] - n_leaves, q
            n_inside += fars[i] < radius
            n_cut += (nears[i] <= radius) & (radius <= fars[i])
        for i in range(n_inside):
            add_row(node_sums, inside[i], 1.0, in_logs, out, q)
        q += 1
    return q, cut[:n_cut], cutters[:n_cut]


@kernel(math="exact")
def add_edges(
    tree: Tree,
    positions: Ints,
    leaves: Ints,
    table: Floats,
    in_logs: Any,
    askers: Ints,
    asker_starts: Ints,
    queries: Queries,
    edges: Floats,
    out: Floats,
) -> None:
    """Add the rows at these `positions`, whose terms are in `table`, to the balls that hold them.

    `leaves` has each row's leaf, and `askers` the queries that have each leaf on their edge.
    """
    stop, n_terms = 0, table.shape[1]
    while stop < len(table):
        start, leaf = stop, leaves[stop]
        while stop < len(table) and leaves[stop] == leaf:
            stop += 1
        size, last = stop - start, asker_starts[leaf + 1]
        step = min(max(SMALL_PRODUCT // (size * n_terms), 8), 32, last - asker_starts[leaf])
        distances, shares = np.empty(size), np.empty((step, size))
        product = np.empty((step, n_terms))
        for first in range(asker_starts[leaf], last, step):
            some = askers[first : min(first + step, last)]
            for i, q in enumerate(some):
                distances_to(tree.points, tree.folds, positions[start], size, queries, q, distances)
                radius, share = edges[q, 0], edges[q, 1]
                for at in range(size):
                    shares[i, at] = (distances[at] < radius) + share * (distances[at] == radius)
            add_product(shares[: len(some)], table[start:stop], in_logs, some, out, product)
