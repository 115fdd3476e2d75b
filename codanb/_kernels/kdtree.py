"""A k-d tree that is cheap to build, because its cuts come from a sample.

Rows are dropped through the cuts in one pass, and boxes are then drawn round the rows themselves,
so the sample affects speed only. Cuts order rows by (value, id), which keeps tied data balanced.
Node 1 is the root, and node i has the children 2i and 2i + 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .jit import kernel
from .nearest import (
    BLOCK,
    Lists,
    Queries,
    add_gap,
    close_list,
    cut_list,
    distances_to,
    open_list,
    scale_of,
)
from .ordering import select

_UNSEEN, _PARTLY_TAKEN, _TAKEN = 0, 1, 2


class Tree(NamedTuple):
    points: Floats  # (p, n), leaf after leaf
    ids: Ints
    folds: Ints  # in the same order, or empty
    starts: Ints  # where each leaf begins
    boxes: Floats  # (nodes, p, 2): least and greatest values


class Cuts(NamedTuple):
    axes: Ints
    values: Floats
    rows: Ints  # in the sample


@kernel
def choose_cuts(sample: Floats, scales: Floats, order: Ints, cuts: Cuts) -> None:
    """Halve the sample again and again, along its widest axis. `order` starts as 0, 1, 2..."""
    size, keys = len(sample), np.empty(len(sample))
    for node in range(1, len(cuts.axes)):
        if node > 1 and not node & (node - 1):
            size //= 2
        low = node * size - len(sample)
        axis, widest = 0, -1.0
        for j in range(len(scales) if len(scales) > 1 else 0):
            least, greatest = np.inf, -np.inf
            for i in range(low, low + size, max(1, size // 32)):
                least, greatest = (
                    min(least, sample[order[i], j]),
                    max(greatest, sample[order[i], j]),
                )
            if (greatest - least) * scales[j] > widest:
                axis, widest = j, (greatest - least) * scales[j]
        for i in range(low, low + size):
            keys[i] = sample[order[i], axis]
        middle = low + size // 2
        select(keys, order, low, low + size, middle)
        cuts.axes[node], cuts.values[node], cuts.rows[node] = axis, keys[middle], order[middle]


@kernel
def find_leaves(
    x: Floats, axes: Ints, values: Floats, nodes: Ints, rows: Ints, leaves: NDArray[np.uint32]
) -> None:
    """`nodes` are in the order of their cuts' `rows` in `x`. The cuts' `values` are changed."""
    n_leaves, n_passed = len(axes), 0
    for start in range(0, len(x), BLOCK):
        # Ties go left until the cut's own row is passed, and right from then on. Lowering the cut
        # at that point is far cheaper than comparing ids.
        while n_passed < n_leaves and rows[n_passed] <= start:
            values[nodes[n_passed]] = np.nextafter(values[nodes[n_passed]], -np.inf)
            n_passed += 1
        at, block = leaves[start : start + BLOCK], x[start : start + BLOCK]
        for i in range(len(at)):
            at[i] = 1
        # A level at a time: the rows' steps are then independent, and overlap in the processor.
        while at[0] < n_leaves:
            for i in range(len(at)):
                node = at[i]
                at[i] = 2 * node + (block[i, np.uint64(axes[node])] > values[node])
        for i in range(len(at)):
            at[i] -= n_leaves


@kernel
def find_starts(leaves: NDArray[np.uint32], starts: Ints) -> None:
    """`starts` begins as zeros."""
    for leaf in leaves:
        starts[leaf + np.uint32(1)] += 1
    for leaf in range(len(starts) - 1):
        starts[leaf + 1] += starts[leaf]


@kernel
def fill_leaves(
    x: Floats, first_id: int, leaves: NDArray[np.uint32], ends: Ints, tree: Tree
) -> None:
    for i in range(len(x)):
        slot = np.uint64(ends[leaves[i]])
        ends[leaves[i]] += 1
        tree.ids[slot] = first_id + i
        for j in range(x.shape[1]):
            tree.points[j, slot] = x[i, j]


@kernel
def draw_boxes(tree: Tree) -> None:
    """An empty node gets an inverted box, which is as far as can be from everything."""
    n_leaves, boxes = len(tree.starts) - 1, tree.boxes
    for leaf in range(n_leaves):
        start, stop = np.uint64(tree.starts[leaf]), np.uint64(tree.starts[leaf + 1])
        for j in range(len(tree.points)):
            least, greatest = np.inf, -np.inf
            for i in range(start, stop):
                least, greatest = min(least, tree.points[j, i]), max(greatest, tree.points[j, i])
            boxes[n_leaves + leaf, j, 0], boxes[n_leaves + leaf, j, 1] = least, greatest
    for node in range(n_leaves - 1, 0, -1):
        for j in range(len(tree.points)):
            boxes[node, j, 0] = min(boxes[2 * node, j, 0], boxes[2 * node + 1, j, 0])
            boxes[node, j, 1] = max(boxes[2 * node, j, 1], boxes[2 * node + 1, j, 1])


@borrowing
@kernel(inline=True, math="exact")
def least_distance(boxes: Floats, node: int, queries: Queries, q: int) -> float:
    total, at = 0.0, np.uint64(node)
    for j in range(boxes.shape[1]):
        centre = queries.points[q, j]
        gap = max(boxes[at, j, 0] - centre, centre - boxes[at, j, 1], 0.0)
        total = add_gap(total, gap, scale_of(queries, q, j), queries.squared)
    return total


@kernel(math="exact")
def search(tree: Tree, queries: Queries, lists: Lists) -> int:
    """Improve each query's list with this tree's rows, and return how many were looked at."""
    length, n_leaves = lists.ids.shape[1], len(tree.starts) - 1
    keys, ids = np.empty(2 * length + BLOCK), np.empty(2 * length + BLOCK, np.int64)
    distances = np.empty(BLOCK)
    waiting, waiting_distances = np.empty(64, np.int64), np.empty(64)
    n_seen = 0
    for q in range(len(queries.points)):
        bound, count = lists.distances[q, length - 1], open_list(lists, q, keys, ids)
        waiting[0], waiting_distances[0], n_waiting = 1, 0.0, 1
        while n_waiting:
            n_waiting -= 1
            node, distance = waiting[n_waiting], waiting_distances[n_waiting]
            while node < n_leaves and distance < bound:
                left = least_distance(tree.boxes, 2 * node, queries, q)
                right = least_distance(tree.boxes, 2 * node + 1, queries, q)
                side = right < left
                waiting[n_waiting] = 2 * node + 1 - side
                waiting_distances[n_waiting] = max(left, right)
                n_waiting += 1
                node, distance = 2 * node + side, min(left, right)
            if node < n_leaves:
                continue
            start, stop = tree.starts[node - n_leaves], tree.starts[node - n_leaves + 1]
            while start < stop and distance < bound:
                size = min(BLOCK, stop - start)
                distances_to(tree.points, tree.folds, start, size, queries, q, distances)
                n_close = 0
                for i in range(size):
                    n_close += distances[i] < bound
                for i in range(size if n_close else 0):
                    keys[np.uint64(count)] = distances[i]
                    ids[np.uint64(count)] = tree.ids[np.uint64(start + i)]
                    count += distances[i] < bound
                if count > (length + length // 2 if bound < np.inf else length - 1):
                    bound, count = cut_list(keys, ids, count, length), length
                start += size
                n_seen += size
        close_list(lists, q, keys, ids, count)
    return n_seen


@kernel(math="exact")
def rows_within(tree: Tree, queries: Queries, reaches: Floats) -> tuple[Ints, Ints]:
    """The positions in the tree that some query reaches, ring by ring, and where each ring ends.

    `reaches` has a row for each ring, and rises from one to the next.
    """
    n_leaves, n_rows = len(tree.starts) - 1, len(tree.ids)
    found, ends, n_found = np.empty(n_rows, np.int64), np.empty(len(reaches), np.int64), 0
    states, taken = np.zeros(2 * n_leaves, np.uint8), np.empty(n_rows, np.bool_)
    waiting, distances = np.empty(64, np.int64), np.empty(BLOCK)
    for ring in range(len(reaches)):
        for q in range(len(queries.points)):
            waiting[0], n_waiting, reach = 1, 1, reaches[ring, q]
            while n_waiting:
                n_waiting -= 1
                node = waiting[n_waiting]
                if states[node] == _TAKEN or least_distance(tree.boxes, node, queries, q) > reach:
                    continue
                if node < n_leaves:
                    waiting[n_waiting], waiting[n_waiting + 1] = 2 * node + 1, 2 * node
                    n_waiting += 2
                    continue
                first, stop = tree.starts[node - n_leaves], tree.starts[node - n_leaves + 1]
                n_left = 0
                for start in range(first, stop, BLOCK):
                    size = min(BLOCK, stop - start)
                    distances_to(tree.points, tree.folds[:0], start, size, queries, q, distances)
                    for i in range(size):
                        had = states[node] != _UNSEEN and taken[start + i]
                        taken[start + i] = had or distances[i] <= reach
                        n_left += not taken[start + i]
                        if taken[start + i] and not had:
                            found[n_found] = start + i
                            n_found += 1
                states[node] = _PARTLY_TAKEN if n_left else _TAKEN
                while node > 1 and states[node] == _TAKEN and states[node ^ 1] == _TAKEN:
                    node //= 2
                    states[node] = _TAKEN
        ends[ring] = n_found
    return found[:n_found], ends
