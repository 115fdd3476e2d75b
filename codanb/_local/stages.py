"""Kernel sums from a summary of the dense rows, checked against a bound on its error."""

from typing import NamedTuple, Protocol

import numpy as np

from .._geometry.frechet import Powers
from .._kernels.frechet import EXCESS
from .._kernels.kdtree import Tree
from .._kernels.nearest import Queries
from .._kernels.weights import find_unsure
from .._runtime.typing import Floats, Ints
from .direct import LEFT_OUT, depth_of_reach, run_in_batches, sum_within, term_bounds
from .output import Output, Sink
from .sources import Sources

_TOLERANCE = 2e-10  # of a share


class Summary(Protocol):
    def sums(self, sources: Sources, queries: Queries, rates: Floats) -> tuple[Floats, Floats]:
        """(rates, queries, terms), and a (queries, terms) bound on their errors."""


class Stage(NamedTuple):
    cells: Ints  # of the grid, by rising bandwidth
    summary: Summary
    loose: Tree | None  # the sources that the summary does not stand for


def settled_ids(sources: Sources) -> tuple[Ints, Ints]:
    """The sources that every query sees, which a summary may stand for, and the others."""
    if not len(sources.folds):
        return np.arange(sources.x.n_rows), sources.folds
    return np.flatnonzero(sources.folds < 0), np.flatnonzero(sources.folds >= 0)


def by_term(values: Floats, powers: Powers) -> Floats:
    """From a value for each alpha to one for each term, with 1 for the weight."""
    return np.append(values.repeat((powers.n_terms - 1) // len(values)), 1.0)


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
    depth, tolerances = depth_of_reach(sources), _tolerances(powers)
    beyond_reach = LEFT_OUT * by_term(term_bounds(powers)[0], powers)
    left: list[Ints] = []

    def task(places: Ints, batch: Queries) -> tuple[Sink | None, Ints]:
        sums, errors = stage.summary.sums(sources, batch, rates)
        if stage.loose is not None:
            shifts = np.zeros(len(places))
            sums += sum_within(sources, stage.loose, batch, rates, shifts, depth, workers)
            errors += beyond_reach
        unsure = np.zeros(len(places), np.bool_)
        find_unsure(sums, errors, *tolerances, output.exacting(places), unsure)
        if unsure.all():
            return None, places
        sink = output.open(places[~unsure])
        sink.emit(sums.compress(~unsure, axis=1) if unsure.any() else sums, cells)
        return sink, places[unsure]

    def collect(done: tuple[Sink | None, Ints]) -> None:
        left.append(done[1])
        if done[0] is not None:
            output.close(done[0], len(cells))

    run_in_batches(task, sources, queries, None, rates, workers, collect)
    return np.concatenate(left)
