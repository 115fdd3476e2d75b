"""The Laplacian kernel on one predictor, in time that grows with rows plus queries.

The sorted rows are cut into bins. Moving a query away from some rows shrinks all their weights by
one factor, so one sum stands for all rows to the left of a bin, and one for all to its right.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._geometry.frechet import weighted_sums
from .._kernels.groups import gather, number
from .._kernels.nearest import Queries
from .._runtime.parallel import row_ranges, run
from .._runtime.typing import Floats, Ints
from .metric import Metric
from .sources import Sources
from .stages import Stage, loose_rows, settled_ids

_SMALLEST_BIN = 256
_FEWEST_BINS = 8
_MOST_CELLS = 1 << 24
_LEAST_SHARING = 100  # queries that must read each row, for sorting the rows to pay
_UNDERFLOW_ERROR = 1e-250


class Bins(NamedTuple):
    points: Floats  # rising
    ids: Ints
    size: int
    scale: float
    before: Floats  # (bins, rates, terms): the earlier bins' sum, at the last of their points
    after: Floats  # the later bins' sum, at the first of their points

    def _decay(self, rates: Floats, gaps: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(np.multiply.outer(-rates, np.abs(gaps) * self.scale))[..., None]

    def own_sums(self, sources: Sources, number: int, at: Floats, rates: Floats) -> Floats:
        """Over the rows of one bin."""
        rows = slice(number * self.size, (number + 1) * self.size)
        points, ids = self.points[rows], self.ids[rows]

        def block(start: int, stop: int) -> tuple[Floats, Floats, int]:
            with np.errstate(over="ignore"):
                distances = np.abs(at[:, None] - points[start:stop]) * self.scale
            return sources.terms(ids[start:stop]), distances, 0

        return weighted_sums(block, (len(at), len(ids)), rates, sources.powers, 1)

    def sums(self, sources: Sources, queries: Queries, rates: Floats) -> tuple[Floats, Floats]:
        at, last = queries.points[:, 0], len(self.points) - 1
        bins = (self.points.searchsorted(at, "right") - 1).clip(min=0) // self.size
        previous, following = (bins * self.size - 1).clip(min=0), (bins + 1) * self.size
        sums = self._decay(rates, at - self.points[previous]) * self.before[bins].swapaxes(0, 1)
        gaps = at - self.points[following.clip(max=last)]
        sums += self._decay(rates, gaps) * self.after[bins].swapaxes(0, 1)
        codes, distinct = number(bins)
        order, starts = gather(codes, len(distinct))
        for own, places in zip(distinct.tolist(), np.split(order, starts[1:-1]), strict=True):
            sums[:, places] += self.own_sums(sources, own, at[places], rates)
        return np.ascontiguousarray(sums), np.full(sums.shape[1:], _UNDERFLOW_ERROR)


def _build_bins(
    sources: Sources, ids: Ints, scale: float, rates: Floats, workers: int | None
) -> Bins:
    points = sources.x.take(ids)[:, 0]
    order, n_cells = points.argsort(), len(rates) * sources.powers.n_terms
    size = max(_SMALLEST_BIN, math.ceil(2 * len(ids) * n_cells / _MOST_CELLS))
    edges = np.array(row_ranges(len(ids), size)) - [0, 1]
    before, after = np.zeros((2, len(edges), len(rates), sources.powers.n_terms))
    bins = Bins(points[order], ids[order], size, scale, before, after)
    ends = bins.points[edges]

    def sum_at_both_ends(number: int) -> None:
        sums = bins.own_sums(sources, number, ends[number], rates)
        if number:
            after[number - 1] = sums[:, 0]
        if number + 1 < len(ends):
            before[number + 1] = sums[:, 1]

    run(sum_at_both_ends, range(len(ends)), workers, lambda _: None)
    first_decays, last_decays = bins._decay(rates, np.diff(ends, axis=0).T).transpose(1, 2, 0, 3)
    for i in range(1, len(ends) - 1):
        before[i + 1] += last_decays[i - 1] * before[i]
        after[-i - 2] += first_decays[-i] * after[-i - 1]
    return bins


def bin_stages(
    sources: Sources,
    metric: Metric,
    rates: Floats,
    n_queries: float,
    sharing: float,
    workers: int | None,
) -> Iterator[Stage]:
    """One stage for all rates, if it pays."""
    if sharing < _LEAST_SHARING or len(metric.scales) > 1:
        return
    ids, others = settled_ids(sources)
    if len(ids) >= _FEWEST_BINS * _SMALLEST_BIN:
        cells = np.argsort(-rates, kind="stable")
        bins = _build_bins(sources, ids, float(metric.scales[0, 0]), rates[cells], workers)
        yield Stage(cells, bins, loose_rows(sources, others, metric.scales, n_queries, workers))
