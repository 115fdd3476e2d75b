"""A k-d tree that is cheap to build, because its cuts come from a sample.

Rows are dropped through the cuts in one pass, and boxes are then drawn round the rows themselves,
so the sample affects speed only. Cuts order rows by (value, id), which keeps tied data balanced.
Node 1 is the root, and node i has the children 2i and 2i + 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Floats, Ints
from .jit import kernel
from .nearest import (
    BLOCK,
    NO_ROW,
    Best,
    Metric,
    add_gap,
    close_list,
    distances_to,
    keep_best,
    new_list,
    open_list,
)
from .ordering import precedes, scramble, select

SAMPLES_PER_LEAF = 4


class Tree(NamedTuple):
    points: Floats  # (p, n), leaf after leaf
    ids: Ints  # rising within a leaf
    starts: Ints  # where each leaf begins
    boxes: Floats  # (nodes, p, 2): least and greatest values
    first_ids: Ints  # the lowest id under each node


class Cuts(NamedTuple):
    axes: Ints
    values: Floats
    rows: Ints


@kernel
def choose_cuts(x: Floats, scales: Floats, cuts: Cuts) -> None:
    """Halve a sample again and again, along its widest axis."""
    n_leaves = len(cuts.axes)
    size = SAMPLES_PER_LEAF * n_leaves
    keys, sample = np.empty(size), np.empty(size, np.int64)
    for i in range(size):
        sample[i] = i * len(x) // size + scramble(i, len(x) // size)
    for node in range(1, n_leaves):
        if node > 1 and not node & (node - 1):
            size //= 2
        low = node * size - len(sample)
        axis, widest = 0, -1.0
        for j in range(x.shape[1] if x.shape[1] > 1 else 0):
            least, greatest = np.inf, -np.inf
            for i in range(low, low + size, max(1, size // 32)):
                least, greatest = min(least, x[sample[i], j]), max(greatest, x[sample[i], j])
            if (greatest - least) * scales[j] > widest:
                axis, widest = j, (greatest - least) * scales[j]
        for i in range(low, low + size):
            keys[i] = x[sample[i], axis]
        middle = low + size // 2
        select(keys, sample, low, low + size, middle)
        cuts.axes[node], cuts.values[node], cuts.rows[node] = axis, keys[middle], sample[middle]


@kernel
def find_leaves(x: Floats, cuts: Cuts, by_row: Ints, leaves: NDArray[np.uint32]) -> None:
    """`by_row` lists the nodes in the order of their cuts' rows. The cuts' values are changed."""
    n_leaves, n_passed = len(cuts.axes), 0
    for start in range(0, len(x), BLOCK):
        # Ties go left until the cut's own row is passed, and right from then on. Lowering the cut
        # at that point is far cheaper than comparing ids.
        while n_passed < n_leaves and cuts.rows[by_row[n_passed]] <= start:
            passed = by_row[n_passed]
            cuts.values[passed] = np.nextafter(cuts.values[passed], -np.inf)
            n_passed += 1
        nodes, rows = leaves[start : start + BLOCK], x[start : start + BLOCK]
        for i in range(len(nodes)):
            nodes[i] = 1
        # A level at a time: the rows' steps are then independent, and overlap in the processor.
        while nodes[0] < n_leaves:
            for i in range(len(nodes)):
                node = nodes[i]
                nodes[i] = 2 * node + (rows[i, np.uint64(cuts.axes[node])] > cuts.values[node])
        for i in range(len(nodes)):
            nodes[i] -= n_leaves


@kernel
def fill_leaves(x: Floats, first_id: int, leaves: NDArray[np.uint32], tree: Tree) -> None:
    n_leaves = len(tree.starts) - 1
    ends = np.zeros(n_leaves + 1, np.int64)
    for i in range(len(x)):
        ends[leaves[i]] += 1
    position = 0
    for leaf in range(n_leaves + 1):
        tree.starts[leaf] = position
        position, ends[leaf] = position + ends[leaf], position
    for i in range(len(x)):
        slot = np.uint64(ends[leaves[i]])
        ends[leaves[i]] += 1
        tree.ids[slot] = first_id + i
        for j in range(x.shape[1]):
            tree.points[j, slot] = x[i, j]


@kernel
def draw_boxes(tree: Tree) -> None:
    """An empty node gets an inverted box, which is infinitely far from everything."""
    n_leaves, boxes = len(tree.starts) - 1, tree.boxes
    for leaf in range(n_leaves):
        start, stop = np.uint64(tree.starts[leaf]), np.uint64(tree.starts[leaf + 1])
        tree.first_ids[n_leaves + leaf] = tree.ids[start] if start < stop else NO_ROW
        for j in range(len(tree.points)):
            least, greatest = np.inf, -np.inf
            for i in range(start, stop):
                least, greatest = min(least, tree.points[j, i]), max(greatest, tree.points[j, i])
            boxes[n_leaves + leaf, j, 0], boxes[n_leaves + leaf, j, 1] = least, greatest
    for node in range(n_leaves - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        tree.first_ids[node] = min(tree.first_ids[left], tree.first_ids[right])
        for j in range(len(tree.points)):
            boxes[node, j, 0] = min(boxes[left, j, 0], boxes[right, j, 0])
            boxes[node, j, 1] = max(boxes[left, j, 1], boxes[right, j, 1])


@kernel(inline=True, math="exact")
def _box_distance(boxes: Floats, node: int, query: Floats, metric: Metric) -> float:
    total, at = 0.0, np.uint64(node)
    for j in range(len(query)):
        gap = max(boxes[at, j, 0] - query[j], query[j] - boxes[at, j, 1], 0.0)
        total = add_gap(total, gap, metric.scales[j], metric.squared)
    return total


@kernel(math="exact")
def search(tree: Tree, queries: Floats, metric: Metric, best: Best) -> int:
    """Improve each query's best k with this tree's rows, and return how many were looked at."""
    k, n_leaves = best.ids.shape[1], len(tree.starts) - 1
    keys, ids = new_list(k)
    distances = np.empty(BLOCK)
    waiting, waiting_distances = np.empty(64, np.int64), np.empty(64)
    n_seen = 0
    for q in range(len(queries)):
        query = queries[q]
        bound, bound_id = best.distances[q, k - 1], best.ids[q, k - 1]
        count = open_list(best, q, keys, ids)
        full, changed = k + k // 2 + 1 if count else k, False
        waiting[0], waiting_distances[0], n_waiting = 1, 0.0, 1
        while n_waiting:
            n_waiting -= 1
            node, distance = waiting[n_waiting], waiting_distances[n_waiting]
            while node < n_leaves and precedes(distance, tree.first_ids[node], bound, bound_id):
                left = _box_distance(tree.boxes, 2 * node, query, metric)
                right = _box_distance(tree.boxes, 2 * node + 1, query, metric)
                side = right < left
                waiting[n_waiting], waiting_distances[n_waiting] = (
                    2 * node + 1 - side,
                    max(left, right),
                )
                n_waiting += 1
                node, distance = 2 * node + side, min(left, right)
            if node < n_leaves:
                continue
            start, stop = tree.starts[node - n_leaves], tree.starts[node - n_leaves + 1]
            while start < stop and precedes(distance, tree.ids[start], bound, bound_id):
                size = min(BLOCK, stop - start)
                distances_to(tree.points, start, size, query, metric, distances)
                n_close = 0
                for i in range(size):
                    n_close += distances[i] <= bound
                for i in range(size if n_close else 0):
                    id_ = tree.ids[np.uint64(start + i)]
                    keys[np.uint64(count)], ids[np.uint64(count)] = distances[i], id_
                    count += precedes(distances[i], id_, bound, bound_id)
                if count >= full:
                    bound, bound_id = keep_best(keys, ids, count, k)
                    count, full, changed = k, k + k // 2 + 1, True
                start += size
                n_seen += size
        if changed or count > k:
            close_list(best, q, keys, ids, count)
    return n_seen
