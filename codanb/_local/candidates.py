"""Nearest neighbours among Dask partitions.

Each partition offers its own nearest rows for every query, and merging offers keeps the k nearest
of all. At first it offers only as many of the k as it could hold by chance. Queries for which that
may be too few are asked again. Where too many rows tie for the last place, only their sum travels.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._geometry.frechet import Powers
from .._kernels.groups import number
from .._kernels.nearest import Lists, Queries
from .._runtime.parallel import row_ranges, run
from .._runtime.typing import Floats, Ints
from .._tables import Table
from .metric import some_queries
from .neighbours import Batches, visit_neighbours
from .sources import Sources
from .spread import SpreadRows

_MOST_NEIGHBOURS = 100_000
_ENTRIES_PER_BATCH = 1 << 15
_RISK_OF_ASKING_AGAIN = 0.02  # if the rows are in random order


class Candidates(NamedTuple):
    lists: Lists  # sorted; their ids count the `rows` first, and then the `sums`
    rows: Floats  # of y
    sums: Floats
    horizons: Floats  # no row up to this distance is missing, unless k others are nearer

    def sources(self, powers: Powers) -> Sources:
        y = Table("y", self.rows, self.rows.shape)
        counts = np.append(np.ones(len(self.rows)), self.sums[:, -1]) if len(self.sums) else ()
        return replace(Sources.of_rows(y, y, powers), sums=self.sums, counts=np.asarray(counts))

    def are_nearest(self, k: int) -> Any:
        """For each query, whether its list is sure to hold the k nearest rows."""
        (distances, ids), counts = self.lists, np.append(np.ones(len(self.rows)), self.sums[:, -1])
        sure = (distances <= self.horizons[:, None]) & (distances < np.inf)
        return (counts[ids] * sure).sum(axis=1) >= k


class _Shortlists:
    """Cuts sorted lists down to the k nearest rows and all that tie with them, in k places."""

    def __init__(self, sources: Sources, n_queries: int, k: int):
        self._sources, self._k, shape = sources, k, (n_queries, k)
        self._lists = Lists(np.full(shape, np.inf), np.empty(shape, np.int64))
        # A query's sum of tied rows has the id -1 - query, until the ids are renumbered.
        self._ties = np.empty((n_queries, sources.powers.n_terms))

    def add(self, places: Ints, lists: Lists, tied: bool = True) -> None:
        (distances, ids), k, counts = lists, self._k, self._sources.counts
        last = (counts[ids].cumsum(axis=1) >= k).argmax(axis=1) if len(counts) else k - 1
        edge = distances[np.arange(len(ids)), last][:, None]
        kept = np.where(distances[:, :k] <= edge, distances[:, :k], np.inf), ids[:, :k].copy()
        if len(crowded := np.flatnonzero(distances[:, k : k + 1] == edge)):
            at_edge = distances[crowded] == edge[crowded]
            starts, first = np.append(0, at_edge.sum(axis=1).cumsum()), at_edge.argmax(axis=1)
            self._ties[places[crowded]] = self._sources.sum_runs(ids[crowded][at_edge], starts, 1)
            kept[0][crowded] = np.where(np.arange(k) <= first[:, None], kept[0][crowded], np.inf)
            kept[1][crowded, first] = -1 - places[crowded]
        self._lists.distances[places, : kept[0].shape[1]] = kept[0]
        self._lists.ids[places, : kept[1].shape[1]] = kept[1]

    def candidates(self, horizons: Floats | None = None) -> Candidates:
        """With only those of the sources that some list holds. Horizons default to their ends."""
        sources, (distances, ids) = self._sources, self._lists
        codes, distinct = number(np.where(distances < np.inf, ids, ids[:, :1]).ravel())
        n_single = sources.y.n_rows if sources.rows is None else len(sources.rows)
        kinds = (distinct >= 0) & (distinct < n_single), distinct >= n_single, distinct < 0
        single, merged, tied = (distinct[kind] for kind in kinds)
        renumbered = np.empty(len(distinct), np.int64)
        renumbered[np.concatenate([*map(np.flatnonzero, kinds)])] = np.arange(len(distinct))
        sums = np.concatenate([sources.sums[merged - n_single], self._ties[-1 - tied]])
        lists = Lists(distances, renumbered[codes].reshape(ids.shape))
        if horizons is None:
            horizons = distances.max(axis=1, where=distances < np.inf, initial=0.0)
        return Candidates(lists, sources.responses(single), sums, horizons)


def _count_offered(k: int, share: float, n_queries: int) -> int:
    """More than a partition with this share of the rows is likely to hold of any query's k."""
    from scipy.special import bdtrc

    risk = _RISK_OF_ASKING_AGAIN * share / n_queries
    count = 1 + int((bdtrc(np.arange(k), k, share) > risk).sum())
    return count if 2 * count <= k else k  # a small saving is not worth a second pass


def _search(
    sources: Sources, queries: Queries, workers: int, k: int, n_rows: int | None
) -> Candidates:
    """The offer may be short if `n_rows`, that of all partitions, is given."""
    n_own, n_queries = sources.y.n_rows, len(queries.points)
    k = min(n_own, k if n_rows is None else _count_offered(k, n_own / n_rows, n_queries))
    shortlists = _Shortlists(sources, n_queries, k)
    batches = Batches(max(1, _ENTRIES_PER_BATCH // k), False, shortlists.add, lambda _: None)
    visit_neighbours(sources, None, queries, k, batches, workers)
    return shortlists.candidates(np.full(n_queries, np.inf) if k == n_own else None)


def _merge(powers: Powers, k: int, *offers: Candidates) -> Candidates:
    distances = np.hstack([offer.lists.distances for offer in offers])
    order = distances.argsort(axis=1, kind="stable")  # which merges sorted runs
    distances = np.take_along_axis(distances, order, axis=1)
    # Each entry stands for a row or more, so none beyond the k-th can be needed.
    needed = (distances <= distances[:, :k].max(axis=1, keepdims=True)) & (distances < np.inf)
    width = needed.sum(axis=1).max()
    order = np.where(needed[:, :width], order[:, :width], order[:, :1])

    # Ids that count the rows of all offers, and then their sums.
    tables = [offer.rows for offer in offers] + [offer.sums for offer in offers]
    starts = np.cumsum([0, *map(len, tables)])
    ids = [
        np.where(own < len(rows), own + starts[i], own - len(rows) + starts[len(offers) + i])
        for i, ((_, own), rows, *_) in enumerate(offers)
    ]
    used, codes = np.unique(np.take_along_axis(np.hstack(ids), order, axis=1), return_inverse=True)
    shares = np.split(used, used.searchsorted(starts[1:-1]))
    kept = [
        t.take(own - start, axis=0) for t, own, start in zip(tables, shares, starts, strict=False)
    ]
    both = Candidates(
        Lists(np.where(needed, distances, np.inf)[:, :width].copy(), codes.reshape(order.shape)),
        np.concatenate(kept[: len(offers)]),
        np.concatenate(kept[len(offers) :]),
        np.min([offer.horizons for offer in offers], axis=0),
    )
    if width <= k:
        return both
    shortlists = _Shortlists(both.sources(powers), len(order), k)
    shortlists.add(np.arange(len(order)), both.lists)
    return shortlists.candidates(both.horizons)


def _visit(batches: Batches, places: Ints, lists: Lists, own: Ints) -> Any:
    return batches.visit(places[own], Lists(lists.distances[own], lists.ids[own]), True)


def visit_spread_neighbours(
    spread: SpreadRows,
    queries: Queries,
    k: int,
    make_batches: Callable[[Sources], Batches],
    workers: int | None,
) -> None:
    """As `visit_neighbours`, but the sources are known only once they have been found."""
    if k > _MOST_NEIGHBOURS:
        raise ValueError(
            f"k is {k}, and so many neighbours would have to travel from each partition. Use "
            f"k <= {_MOST_NEIGHBOURS} or alpha_kernel, or call .compute() on x and y."
        )
    powers = spread.powers
    n_cells = k * (2 + powers.n_terms // len(powers.alphas)) + powers.n_terms
    merge, pending = partial(_merge, powers, k), np.arange(len(queries.points))
    for n_rows in (spread.n_rows, None):
        asked, is_left = some_queries(queries, pending), np.ones(len(pending), np.bool_)
        for places, found in spread.passes(asked, n_cells, _search, merge, k, n_rows):
            done = np.flatnonzero(found.are_nearest(k))
            is_left[places[done]], batches = False, make_batches(found.sources(powers))
            shares = [done[slice(*span)] for span in row_ranges(len(done), batches.size)]
            visit = partial(_visit, batches, pending[places], found.lists)
            run(visit, shares, workers, batches.collect)
        pending = pending[is_left]
    assert not len(pending)
