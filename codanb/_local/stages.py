"""Kernel sums from a summary of the dense rows, checked against a bound on its error."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from .._geometry.frechet import Powers
from .._kernels.frechet import EXCESS
from .._kernels.kdtree import Tree
from .._kernels.nearest import Queries
from .._kernels.weights import find_unsure
from .._runtime.typing import Floats, Ints
from .direct import best_batch, build_rows_tree, largest_batch, run_in_batches, sum_within
from .metric import some_queries
from .output import Output, Sink, by_lane
from .sources import Sources
from .tree import spatial_batches

_TOLERANCE = 2e-10  # of a share
_LEFT_OUT = 1e-11  # the weight of all loose rows beyond reach, where a row at the query has 1


class Summary(Protocol):
    def sums(self, sources: Sources, queries: Queries, rates: Floats) -> tuple[Floats, Floats]:
        """(rates, queries, terms), and a (queries, terms) bound on their errors."""


class LooseRows(NamedTuple):
    """The sources that are summed one by one, out to the weight `exp(-depth)`."""

    tree: Tree
    depth: float
    beyond: Floats  # a bound on the sum of all further ones


class Stage(NamedTuple):
    cells: Ints  # of the grid, by rising bandwidth
    summary: Summary | None
    loose: LooseRows | None


def loose_rows(
    sources: Sources, ids: Ints, scales: Floats, n_queries: float, workers: int | None
) -> LooseRows | None:
    if not len(ids):
        return None
    total = sources.sum_runs(ids, np.array([0, len(ids)]), workers)[0]
    tree, weight = build_rows_tree(sources, ids, scales, n_queries, workers), _LEFT_OUT / total[-1]
    return LooseRows(tree, -math.log(weight), weight * total)


def settled_ids(sources: Sources) -> tuple[Ints, Ints]:
    """The sources that every query sees, which a summary may stand for, and the others."""
    if not len(sources.folds):
        return np.arange(sources.x.n_rows), sources.folds
    return np.flatnonzero(sources.folds < 0), np.flatnonzero(sources.folds >= 0)


def _tolerances(powers: Powers) -> tuple[Floats, Floats]:
    """As `find_unsure` takes them.

    A relative error in a sum is divided by alpha in its root. But it comes from errors in the
    weights, which move the log of a mean by no more than their size times the range of the logs.
    """
    alphas, for_weights = powers.alphas, _TOLERANCE / max(1.0, powers.log_range)
    relative = (_TOLERANCE * np.abs(alphas)).clip(for_weights, _TOLERANCE)
    tolerances = np.append(np.where(powers.forms == EXCESS, np.inf, relative), for_weights)
    return tolerances, np.where(alphas > 0, relative ** alphas.clip(min=1.0), 0.0)


def sweep_stage(
    stage: Stage,
    sources: Sources,
    queries: Queries,
    all_rates: Floats,
    output: Output,
    workers: int | None,
) -> Ints:
    """Returns the places of the queries that it could not serve."""
    cells, rates, powers = stage.cells, all_rates[stage.cells], sources.powers
    loose, tolerances, size = stage.loose, _tolerances(powers), largest_batch(sources, rates)
    loose_size = size if loose is None else best_batch(sources, loose.tree, queries, rates)
    left: list[Ints] = []

    def task(places: Ints, batch: Queries) -> tuple[Sink | None, Ints]:
        if stage.summary is None:
            sums = powers.empty_sums(len(rates), len(places))
            errors = powers.empty_sums(len(places))
        else:
            sums, errors = stage.summary.sums(sources, batch, rates)
        if loose is not None:
            errors += loose.beyond
            for at in spatial_batches(batch, loose_size, 1):
                few, shifts = some_queries(batch, at), np.zeros(len(at))
                found = sum_within(sources, loose.tree, few, rates, shifts, loose.depth, workers)
                sums[:, at] += found
        unsure = np.zeros(len(places), np.bool_)
        find_unsure(sums, errors, *tolerances, output.exacting(places), unsure)
        if unsure.all():
            return None, places
        sink = output.open(places[~unsure])
        sink.emit(by_lane(sums[:, ~unsure] if unsure.any() else sums), cells)
        return sink, places[unsure]

    def collect(done: tuple[Sink | None, Ints]) -> None:
        left.append(done[1])
        if done[0] is not None:
            output.close(done[0], len(cells))

    batches = spatial_batches(queries, size, workers)
    run_in_batches(task, sources, queries, batches, len(rates), workers, collect)
    return np.concatenate(left)
