"""Kernel sums row by row, over the rows that are near enough to matter."""

import math
from collections.abc import Callable

import numpy as np

from .._geometry.frechet import Powers, rows_per_range, weighted_sums
from .._kernels.frechet import EXCESS, LOGARITHM
from .._kernels.kdtree import Tree, rows_within
from .._kernels.nearest import Queries
from .._kernels.weights import excess_distances
from .._runtime.parallel import Result, count_workers, run
from .._runtime.typing import Floats, Ints
from .metric import NO_FOLDS, some_queries
from .neighbours import limit_batch, search_tree
from .output import Output, Sink, by_lane
from .sources import Sources
from .tree import build_tree, leaf_size, sample_rows, spatial_batches

_LEFT_OUT = 1e-12  # all rows beyond reach add less than this share of the least positive term
_UNDERFLOW = 746.0  # exp(-746) is 0
_WEIGHTS_PER_ROW = 1152  # queries times bandwidths in one matrix product
_FEWEST_QUERIES = 32  # with fewer, making the terms would cost more than using them
_MOST_SUMS = 1 << 20
_PROBE_ROWS, _PROBE_QUERIES = 512, 64
_SEARCHES_PER_QUERY = 4


def term_bounds(powers: Powers) -> tuple[Floats, Floats]:
    """For each alpha, bounds below the least positive power of a share and above the largest."""
    n_parts = (powers.n_terms - 1) // len(powers.alphas)
    with np.errstate(over="ignore"):
        ratios = np.exp(np.abs(powers.alphas) * powers.log_range)
    if powers.closed:
        return 1 / ratios, np.full(len(ratios), float(n_parts))
    return np.where(powers.alphas > 0, 1 / ratios, 1.0), np.where(powers.alphas > 0, 1.0, ratios)


def depth_of_reach(sources: Sources) -> float:
    """Minus the log of the least weight that has to be summed."""
    powers, y = sources.powers, sources.y
    log_ratio = np.abs(powers.alphas).max() * powers.log_range + powers.closed * math.log(
        y.n_columns
    )
    return math.log(y.n_rows / _LEFT_OUT) + float(log_ratio)


def count_sharing(sources: Sources, ids: Ints | None, queries: Queries, rates: Floats) -> Floats:
    """For each rate, about how many queries reach a typical one of these sources, or of all."""
    n_queries, n_rows = len(queries.points), sources.x.n_rows if ids is None else len(ids)
    if n_queries <= _FEWEST_QUERIES or n_rows <= _PROBE_ROWS:
        return np.full(len(rates), float(n_queries))
    rows = sample_rows(n_rows, _PROBE_ROWS)
    points = sources.x.take(rows if ids is None else ids[rows]).T.copy()
    probes = some_queries(queries, sample_rows(n_queries, _PROBE_QUERIES))
    distances = excess_distances(points, NO_FOLDS, probes, np.zeros(len(probes.points)))
    with np.errstate(over="ignore"):
        reaches = depth_of_reach(sources) / rates
    counts = np.array([np.count_nonzero(distances <= reach) for reach in reaches])
    return n_queries * counts / distances.size


def largest_batch(sources: Sources, rates: Floats) -> int:
    most = min(_WEIGHTS_PER_ROW, _MOST_SUMS // sources.powers.n_terms) // len(rates)
    return limit_batch(max(_FEWEST_QUERIES, most), sources.x)


def best_batch(sources: Sources, tree: Tree, queries: Queries, rates: Floats) -> int:
    """More queries share the cost of a row's terms, but reach more rows that few of them need."""
    sharing = count_sharing(sources, tree.ids, queries, rates[-1:])[0]
    most = largest_batch(sources, rates)
    if 2 * sharing > len(queries.points):  # no batch can leave out many rows
        return most
    return min(most, max(_FEWEST_QUERIES, int(math.sqrt(_FEWEST_QUERIES * sharing))))


def build_rows_tree(
    sources: Sources, ids: Ints | None, scales: Floats, n_queries: float, workers: int | None
) -> Tree:
    """Over the sources with these ids, or all."""
    x, folds = sources.x, sources.folds
    if ids is not None:
        x, folds = x.subset(ids), folds[ids] if len(folds) else folds
    size = leaf_size(x.n_rows, x.n_columns, _SEARCHES_PER_QUERY * n_queries)
    tree = build_tree(x, scales, size, workers, folds)
    return tree if ids is None else tree._replace(ids=ids[tree.ids])


def sum_within(
    sources: Sources,
    tree: Tree,
    queries: Queries,
    rates: Floats,
    shifts: Floats,
    depth: float,
    workers: int | None,
) -> Floats:
    """(rates, queries, terms), with the weights `exp(-rate * (distance - shift))`.

    The rates fall, so each reaches the rows of the one before, and a ring of further ones.
    """
    with np.errstate(over="ignore"):
        reaches = shifts + depth / rates[:, None]
    positions, ring_ends = rows_within(tree, queries, reaches)

    def block(start: int, stop: int) -> tuple[Floats, Floats, int]:
        at = positions[start:stop]
        folds = tree.folds[at] if len(tree.folds) else tree.folds
        excess = excess_distances(tree.points.take(at, axis=1), folds, queries, shifts)
        return sources.terms(tree.ids[at]), excess, int(ring_ends.searchsorted(start, "right"))

    return weighted_sums(block, (len(shifts), len(positions)), rates, sources.powers, workers)


def run_in_batches(
    task: Callable[[Ints, Queries], Result],
    sources: Sources,
    queries: Queries,
    batches: list[Ints],
    n_rates: int,
    workers: int | None,
    collect: Callable[[Result], object],
) -> None:
    """`task(places, queries)` for each batch of places."""
    # Threads share out the queries, unless those are few and the rows make more tasks.
    n_ranges = sources.x.n_rows / rows_per_range(n_rates * len(batches[0]), sources.powers)
    by_rows = len(batches) < min(2 * count_workers(workers), n_ranges)
    run(lambda b: task(b, some_queries(queries, b)), batches, 1 if by_rows else workers, collect)


def _lacks_a_part(sums: Floats, powers: Powers) -> Ints:
    """The queries with a part that is zero in all rows nearby, so that far ones decide it."""
    parts = sums[:, :, :-1].reshape(*sums.shape[:2], len(powers.alphas), -1)
    plain = (powers.forms != EXCESS) & (powers.forms != LOGARITHM)
    lacking = (parts < np.where(plain, term_bounds(powers)[0], -np.inf)[:, None]).any(
        axis=(0, 2, 3)
    )
    if powers.in_logs is not None:
        lacking |= np.isneginf(sums).any(axis=(0, 2))
    return np.flatnonzero(lacking)


def sweep_directly(
    sources: Sources,
    queries: Queries,
    all_rates: Floats,
    output: Output,
    workers: int | None,
    tree: Tree,
    cells: Ints,
    places: Ints | None,
) -> None:
    """For these cells of the grid, and the queries at these places, or all."""
    cells = cells[np.argsort(-all_rates[cells], kind="stable")]
    rates, depth, powers = all_rates[cells], depth_of_reach(sources), sources.powers

    def task(places: Ints, batch: Queries) -> Sink:
        # Weights are relative to the nearest row's, so that a far query never gets 0 / 0.
        nearest = search_tree(tree, batch, 1)[1]
        sums = sum_within(sources, tree, batch, rates, nearest, depth, workers)
        for i in range(len(rates) if powers.has_zeros else 0):
            if len(again := _lacks_a_part(sums[i : i + 1], powers)):
                few, rate = some_queries(batch, again), rates[i : i + 1]
                far = max(depth, _UNDERFLOW) if powers.in_logs is None else math.inf
                sums[i, again] = sum_within(sources, tree, few, rate, nearest[again], far, workers)
        sink = output.open(places, nearest)
        sink.emit(by_lane(sums), cells)
        return sink

    def collect(sink: Sink) -> None:
        output.close(sink, len(cells))

    chosen = queries if places is None else some_queries(queries, places)
    batches = spatial_batches(chosen, best_batch(sources, tree, chosen, rates), workers)
    batches = batches if places is None else [places[batch] for batch in batches]
    run_in_batches(task, sources, queries, batches, len(rates), workers, collect)
