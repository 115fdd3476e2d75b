"""The k nearest rows for a large k, as whole nodes of a k-d tree and the rows round their edge.

The search goes down a level at a time. The nodes' weights and their least and greatest distances
bracket the k-th distance, and only nodes that overlap the bracket are opened. So the work grows
with the ball's surface, and not with its volume.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .elementary import from_bits, to_bits
from .jit import kernel
from .kdtree import Tree, least_distance
from .nearest import Queries, add_gap, distances_to, scale_of
from .sums import WeightedLists

_MOST_BUCKETS = 256
_WHOLE, _OPENED = 1, 2  # the uses of a node


class Weights(NamedTuple):
    """How many rows the entries of a tree stand for."""

    entries: Floats  # in the tree's order
    nodes: Floats
    ranges: Ints  # (nodes, 2): the positions under each node
    hidden: Ints  # the positions that have a fold, by fold and then rising
    fold_starts: Ints  # in `hidden`
    hidden_totals: Floats  # the running total of their weights, from 0


class _Front(NamedTuple):
    """Room for the nodes of one level."""

    nodes: Ints
    kept: Ints
    nears: Floats
    fars: Floats
    sizes: Floats
    bins: Floats


@borrowing
@kernel(inline=True, math="exact")
def _greatest_distance(boxes: Floats, node: int, queries: Queries, q: int) -> float:
    total, at = 0.0, np.uint64(node)
    for j in range(boxes.shape[1]):
        centre = queries.points[q, j]
        gap = max(centre - boxes[at, j, 0], boxes[at, j, 1] - centre)
        total = add_gap(total, gap, scale_of(queries, q, j), queries.squared)
    return total


@borrowing
@kernel(inline=True)
def _first_from(values: Ints, low: int, high: int, value: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < value else (low, middle)
    return low


@borrowing
@kernel
def _bracket(
    values: Floats,
    weights: Floats,
    count: int,
    rank: float,
    least: float,
    most: float,
    bins: Floats,
) -> tuple[float, float]:
    """Narrow down where the sorted `values`, moved to within the bounds, reach the weight `rank`.

    It takes one histogram, of bit patterns, so that any range is narrowed in a few steps.
    """
    low, high, shift = to_bits(least), to_bits(most), 0
    while (high - low) >> shift >= min(count + 4, _MOST_BUCKETS):
        shift += 1 if (high - low) >> shift < 1 << 20 else 8
    for b in range(((high - low) >> shift) + 1):
        bins[b] = 0.0
    for i in range(count):
        bins[np.uint64((min(max(to_bits(values[i]), low), high) - low) >> shift)] += weights[i]
    chosen, total = 0, bins[0]
    while total < rank:
        chosen += 1
        total += bins[chosen]
    first, last = high, low
    for i in range(count):
        bits = min(max(to_bits(values[i]), low), high)
        inside = (bits - low) >> shift == chosen
        first, last = min(first, bits if inside else high), max(last, bits if inside else low)
    return from_bits(first), from_bits(last)


@borrowing
@kernel(math="exact")
def _descend(
    tree: Tree, weights: Weights, queries: Queries, q: int, k: int, front: _Front, inside: Ints
) -> tuple[int, int, float, float, float]:
    """List the inner nodes that are inside the ball, and leave in `front` the leaves it needs.

    Returns the number of each, the weight that is still wanted, and a bracket of the radius.
    """
    nodes, kept, nears, fars, sizes, bins = front
    own_start = own_stop = 0
    if len(tree.folds):
        own_start = weights.fold_starts[queries.folds[q]]
        own_stop = weights.fold_starts[queries.folds[q] + 1]
    nodes[0], n_nodes, n_inside, wanted, low, high = 1, int(np.int64(1)), 0, float(k), 0.0, np.inf
    while True:
        for i in range(n_nodes):
            node = nodes[i]
            nears[i] = least_distance(tree.boxes, node, queries, q)
            fars[i] = _greatest_distance(tree.boxes, node, queries, q)
            sizes[i] = weights.nodes[np.uint64(node)]
            if own_start < own_stop:
                a = _first_from(weights.hidden, own_start, own_stop, weights.ranges[node, 0])
                b = _first_from(weights.hidden, a, own_stop, weights.ranges[node, 1])
                sizes[i] -= weights.hidden_totals[b] - weights.hidden_totals[a]
        low = _bracket(nears, sizes, n_nodes, wanted, low, high, bins)[0]
        high = _bracket(fars, sizes, n_nodes, wanted, low, high, bins)[1]
        n_kept, at_leaves = np.uint64(0), nodes[0] >= len(tree.starts) - 1
        for i in range(n_nodes):
            # A node that holds rows of the query's own fold has to be opened.
            near, size = nears[i], sizes[i]
            far = fars[i] if size == weights.nodes[np.uint64(nodes[i])] else np.inf
            inside[np.uint64(n_inside)] = kept[n_kept] = nodes[i]
            nears[n_kept], fars[n_kept] = near, far
            n_inside += (far < low) & (size > 0) & (not at_leaves)
            wanted -= size * (far < low)
            n_kept += np.uint64(((far >= low) | at_leaves) & (near <= high) & (size > 0))
        if at_leaves:
            return n_inside, int(np.int64(n_kept)), wanted, low, high
        n_nodes = 2 * int(np.int64(n_kept))
        for i in range(n_nodes):
            nodes[i] = 2 * kept[i >> 1] + (i & 1)


@borrowing
@kernel
def _find_radius(
    distances: Floats, counts: Floats, n: int, wanted: float, low: float, high: float, bins: Floats
) -> tuple[float, float]:
    """Where these rows, all within the bracket, reach the wanted weight, and the share there."""
    while low < high:
        low, high = _bracket(distances, counts, n, wanted, low, high, bins)
        n_left = np.uint64(0)
        for i in range(n):
            distance, count = distances[i], counts[i]
            distances[n_left], counts[n_left] = distance, count
            wanted -= count * (distance < low)
            n_left += np.uint64((low <= distance) & (distance <= high))
        n = int(np.int64(n_left))
    tied = 0.0
    for i in range(n):
        tied += counts[i]
    return low, wanted / tied


@kernel
def _renumber(items: Ints, uses: NDArray[np.uint8], starts: Ints) -> Ints:
    """Replace the items by their places in the list that is returned, which keeps their order."""
    n_leaves = len(starts) - 1
    n_items = 2 * n_leaves + starts[-1]
    places, distinct = np.empty(n_items, np.int64), np.empty(n_items, np.int64)
    count = 0
    for node in range(2 * n_leaves):
        if uses[node] & _WHOLE:
            places[node], distinct[count] = count, node
            count += 1
    for leaf in range(n_leaves):
        if uses[n_leaves + leaf] & _OPENED:
            for item in range(2 * n_leaves + starts[leaf], 2 * n_leaves + starts[leaf + 1]):
                places[item], distinct[count] = count, item
                count += 1
    for i in range(len(items)):
        items[i] = places[np.uint64(items[i])]
    return distinct[:count]


@kernel(math="exact")
def list_balls(
    tree: Tree, weights: Weights, queries: Queries, k: int, first: int, enough: int
) -> tuple[Ints, WeightedLists]:
    """Items, and lists of them for the queries from `first` on, until these are long `enough`.

    An item is a node, or a position in the tree plus the number of nodes. Its weight in a list is
    1, except at the k-th distance.
    """
    n_leaves, n_entries = len(tree.starts) - 1, len(tree.ids)
    room = enough + n_entries + 2 * n_leaves
    items, shares = np.empty(room, np.int64), np.empty(room)
    starts = np.zeros(len(queries.points) - first + 1, np.int64)
    nodes, numbers = np.empty((2, n_leaves), np.int64), np.empty((3, n_leaves))
    bins, by_row = np.empty(_MOST_BUCKETS), np.empty((3, n_entries))
    front = _Front(nodes[0], nodes[1], numbers[0], numbers[1], numbers[2], bins)
    distances, close, counts = by_row[0], by_row[1], by_row[2]
    used, q, uses = 0, first, np.zeros(2 * n_leaves, np.uint8)
    while q < len(queries.points) and used < enough:
        n_inside, n_edge, wanted, low, high = _descend(
            tree, weights, queries, q, k, front, items[used:]
        )
        n_close = np.uint64(0)
        for i in range(n_edge):
            if front.fars[i] < low:  # already counted
                continue
            leaf = front.kept[i] - n_leaves
            start, stop = tree.starts[leaf], tree.starts[leaf + 1]
            distances_to(tree.points, tree.folds, start, stop - start, queries, q, distances, start)
            n_within = 0.0
            for at in range(np.uint64(start), np.uint64(stop)):
                close[n_close], counts[n_close] = distances[at], weights.entries[at]
                n_within += weights.entries[at] * (distances[at] < low)
                n_close += np.uint64((low <= distances[at]) & (distances[at] <= high))
            wanted -= n_within
        radius, share = _find_radius(close, counts, np.int64(n_close), wanted, low, high, bins)

        first_item, used = used, used + n_inside
        for i in range(n_edge):
            items[used] = front.kept[i]
            used += front.fars[i] < radius
        for i in range(first_item, used):
            shares[i] = 1.0
            uses[np.uint64(items[i])] |= _WHOLE
        for i in range(n_edge):
            if front.nears[i] <= radius <= front.fars[i]:
                uses[front.kept[i]] |= _OPENED
                leaf = front.kept[i] - n_leaves
                for at in range(np.uint64(tree.starts[leaf]), np.uint64(tree.starts[leaf + 1])):
                    items[np.uint64(used)] = 2 * n_leaves + np.int64(at)
                    shares[np.uint64(used)] = share if distances[at] == radius else 1.0
                    used += distances[at] <= radius
        q += 1
        starts[q - first] = used
    distinct = _renumber(items[:used], uses, tree.starts)
    return distinct, WeightedLists(items[:used], shares[:used], starts[: q - first + 1])
