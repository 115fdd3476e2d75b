"""The k nearest rows for a large k, as whole nodes of a k-d tree and the rows round their edge.

The search goes down a level at a time. The nodes' weights and their least and greatest distances
bracket the k-th distance, and only nodes that overlap the bracket are opened. So the work grows
with the ball's surface, and not with its volume.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .elementary import from_bits, to_bits
from .jit import kernel
from .kdtree import Tree, least_distance
from .nearest import Queries, add_gap, distances_to, scale_of

_MOST_BUCKETS = 2048


class Weights(NamedTuple):
    """How many rows the entries of a tree stand for."""

    entries: Floats  # in the tree's order
    nodes: Floats
    ranges: Ints  # (nodes, 2): the positions under each node
    hidden: Ints  # the positions that have a fold, by fold and then rising
    fold_starts: Ints  # in `hidden`
    hidden_totals: Floats  # the running total of their weights, from 0


@kernel(inline=True, math="exact")
def _greatest_distance(boxes: Floats, node: int, queries: Queries, q: int) -> float:
    total, at = 0.0, np.uint64(node)
    for j in range(boxes.shape[1]):
        centre = queries.points[q, j]
        gap = max(centre - boxes[at, j, 0], boxes[at, j, 1] - centre)
        total = add_gap(total, gap, scale_of(queries, q, j), queries.squared)
    return total


@kernel(inline=True)
def _first_from(values: Ints, low: int, high: int, value: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < value else (low, middle)
    return low


@kernel
def _bracket(
    values: Floats,
    weights: Floats,
    count: int,
    rank: float,
    ends: tuple[float, float],
    bins: Floats,
) -> tuple[float, float]:
    """Narrow down where the sorted `values`, moved to within `ends`, reach the weight `rank`.

    It takes one histogram, of bit patterns, so that any range is narrowed in a few steps.
    """
    low, high, shift = to_bits(ends[0]), to_bits(ends[1]), 0
    while (high - low) >> shift >= min(2 * count + 2, _MOST_BUCKETS):
        shift += 1 if (high - low) >> shift < 1 << 20 else 8
    for b in range(((high - low) >> shift) + 1):
        bins[b] = 0.0
    for i in range(count):
        bins[np.uint64((min(max(to_bits(values[i]), low), high) - low) >> shift)] += weights[i]
    chosen, total = 0, bins[0]
    while total < rank:
        chosen += 1
        total += bins[chosen]
    least, greatest = high, low
    for i in range(count):
        bits = min(max(to_bits(values[i]), low), high)
        inside = (bits - low) >> shift == chosen
        least, greatest = (
            min(least, bits if inside else high),
            max(greatest, bits if inside else low),
        )
    return from_bits(least), from_bits(greatest)


@kernel(math="exact")
def list_balls(
    tree: Tree, weights: Weights, queries: Queries, k: int, first: int, enough: int
) -> tuple[Ints, Floats, Ints]:
    """(ids, shares, starts) for the queries from `first` on, until there are `enough` entries.

    Node i has the id `len(tree.ids) + i`. A share is 1, except at the k-th distance.
    """
    n_leaves, n_entries = len(tree.starts) - 1, len(tree.ids)
    room = enough + n_entries + 2 * n_leaves
    ids, shares = np.empty(room, np.int64), np.empty(room)
    starts = np.zeros(len(queries.points) - first + 1, np.int64)
    nodes, kept = np.empty(n_leaves, np.int64), np.empty(n_leaves, np.int64)
    nears, fars, sizes = np.empty(n_leaves), np.empty(n_leaves), np.empty(n_leaves)
    distances, counts, bins = np.empty(n_entries), np.empty(n_entries), np.empty(_MOST_BUCKETS)
    close, close_counts = np.empty(n_entries), np.empty(n_entries)
    used, q = 0, first
    while q < len(queries.points) and used < enough:
        own_start = own_stop = 0
        if len(tree.folds):
            own_start = weights.fold_starts[queries.folds[q]]
            own_stop = weights.fold_starts[queries.folds[q] + 1]
        nodes[0], n_nodes, n_kept, wanted, low, high = 1, 1, 0, float(k), 0.0, np.inf
        while True:
            for i in range(n_nodes):
                node = nodes[i]
                nears[i] = least_distance(tree.boxes, node, queries, q)
                fars[i] = _greatest_distance(tree.boxes, node, queries, q)
                sizes[i] = weights.nodes[node]
                if own_start < own_stop:
                    a = _first_from(weights.hidden, own_start, own_stop, weights.ranges[node, 0])
                    b = _first_from(weights.hidden, a, own_stop, weights.ranges[node, 1])
                    sizes[i] -= weights.hidden_totals[b] - weights.hidden_totals[a]
            low = _bracket(nears, sizes, n_nodes, wanted, (low, high), bins)[0]
            high = _bracket(fars, sizes, n_nodes, wanted, (low, high), bins)[1]
            n_kept = 0
            for i in range(n_nodes):
                # A node that holds rows of the query's own fold has to be opened.
                whole = (fars[i] < low) & (sizes[i] == weights.nodes[nodes[i]])
                ids[used], shares[used] = n_entries + nodes[i], 1.0
                used += whole & (sizes[i] > 0)
                wanted -= sizes[i] if whole else 0.0
                kept[n_kept] = nodes[i]
                fars[n_kept] = fars[i] if sizes[i] == weights.nodes[nodes[i]] else np.inf
                n_kept += (not whole) & (nears[i] <= high) & (sizes[i] > 0)
            if nodes[0] >= n_leaves:
                break
            for i in range(n_kept):
                nodes[2 * i], nodes[2 * i + 1] = 2 * kept[i], 2 * kept[i] + 1
            n_nodes = 2 * n_kept

        n_rows = 0
        for i in range(n_kept):
            start, stop = tree.starts[kept[i] - n_leaves], tree.starts[kept[i] - n_leaves + 1]
            distances_to(tree.points, tree.folds, start, stop - start, queries, q, close)
            for j in range(stop - start):
                distances[np.uint64(n_rows + j)] = close[j]
                counts[np.uint64(n_rows + j)] = weights.entries[np.uint64(start + j)]
            n_rows += stop - start
        # The first step reads all rows, and later ones those that are still in the bracket.
        low, high = _bracket(
            distances, counts, n_rows, wanted, (low, np.nextafter(high, np.inf)), bins
        )
        n_close = 0
        for i in range(n_rows):
            wanted -= counts[i] if distances[i] < low else 0.0
            close[np.uint64(n_close)], close_counts[np.uint64(n_close)] = distances[i], counts[i]
            n_close += (low <= distances[i]) & (distances[i] <= high)
        while low < high:
            low, high = _bracket(close, close_counts, n_close, wanted, (low, high), bins)
            n_before, n_close = n_close, 0
            for i in range(n_before):
                wanted -= close_counts[i] if close[i] < low else 0.0
                close[n_close], close_counts[n_close] = close[i], close_counts[i]
                n_close += (low <= close[i]) & (close[i] <= high)
        tied = 0.0
        for i in range(n_close):
            tied += close_counts[i]

        n_rows, share = 0, wanted / tied
        for i in range(n_kept):
            start, stop = tree.starts[kept[i] - n_leaves], tree.starts[kept[i] - n_leaves + 1]
            if fars[i] < low:
                ids[used], shares[used] = n_entries + kept[i], 1.0
                used += 1
            else:
                for j in range(stop - start):
                    distance = distances[np.uint64(n_rows + j)]
                    ids[np.uint64(used)] = tree.ids[np.uint64(start + j)]
                    shares[np.uint64(used)] = share if distance == low else 1.0
                    used += distance <= low
            n_rows += stop - start
        q += 1
        starts[q - first] = used
    return ids[:used], shares[:used], starts[: q - first + 1]
