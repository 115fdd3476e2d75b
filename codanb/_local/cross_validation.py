"""The one cross-validation loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._geometry.divergence import js_divergence, kl_divergence
from .._geometry.frechet import Powers
from .._geometry.simplex import closure
from .._runtime.parallel import count_workers, row_ranges, rows_per_task, run
from .._runtime.progress import progress_bar
from .._runtime.typing import Floats, Ints
from .._tables import Table
from .metric import NO_FOLDS, Metric, deviations_without_each_fold, plain_metric
from .model import Method
from .output import Scores
from .sources import Sources

LOSSES = {"kl": kl_divergence, "js": js_divergence}
# Indexing the other rows is repeated for each set of folds, and the rows within a set are compared
# one by one. Sets of this many times the root of n rows balance the two.
_SET_SIZE = 16
_FEWEST_FOLDS = 4  # in a set; larger folds are better left out whole, one at a time
_SMALL_CELLS = 1 << 14


@dataclass(frozen=True)
class CrossValidation:
    x: Table
    y: Table
    folds: Ints
    largest: float  # of the predictors
    powers: Powers
    loss: str
    workers: int | None
    progress: bool

    def _sets_of_folds(self, method: Method) -> Iterator[range]:
        """The folds that are held out in one sweep, where each query does not see its own."""
        sizes = np.bincount(self.folds)
        if method.hides_folds_cheaply(self.x, self.folds, self.workers):
            yield range(len(sizes))
            return
        first, ends, most = 0, np.append(0, sizes.cumsum()), _SET_SIZE * math.sqrt(len(self.folds))
        while first < len(sizes):
            stop = int(ends.searchsorted(ends[first] + most, "right")) - 1
            if stop < first + _FEWEST_FOLDS:
                stop = first + 1
            yield range(first, stop)
            first = stop

    def scores(self, method: Method, standardize: bool) -> Floats:
        """The mean divergence of held-out rows, for each alpha and each cell of the grid."""
        x, y, folds, workers = self.x, self.y, self.folds, self.workers
        deviations = deviations_without_each_fold(x, folds, workers) if standardize else None
        shape = len(self.powers.alphas), len(method.grid)

        def choose_metric(held_out: range) -> Metric:
            if deviations is None:
                return plain_metric(x.n_columns, self.largest, method.squared)
            return method.standard_metric(deviations[held_out.start : held_out.stop])

        def score(held_out: range) -> Floats:
            is_query = (folds >= held_out.start) & (folds < held_out.stop)
            rows, metric = np.flatnonzero(is_query), choose_metric(held_out)
            if len(held_out) == 1:
                sources = Sources.of_rows(x, y, self.powers, rows=np.flatnonzero(~is_query))
            else:
                labels = np.where(is_query, folds - held_out.start, -1)
                sources = Sources.of_rows(x, y, self.powers, folds=labels)
            own = sources.folds[rows] if len(sources.folds) else NO_FOLDS
            sources = sources.merge_equal_rows(len(rows), workers)
            output = Scores(np.zeros(shape), self.powers, advance, y, rows, self.loss == "js")
            method.sweep(sources, None, metric, metric.queries(x.take(rows), own), output, workers)
            return output.totals

        # Small data give each thread whole sets; large data would need an index for each.
        sets, totals = list(self._sets_of_folds(method)), np.zeros(shape)
        by_sets = x.source.size <= _SMALL_CELLS and len(sets) >= 2 * count_workers(workers)
        with progress_bar("tuning", x.n_rows * len(method.grid), self.progress) as advance:
            run(score, sets, workers if by_sets else 1, totals.__iadd__)
        return np.maximum(totals, 0.0) / x.n_rows

    def constant_score(self) -> float:
        """That of the training rows' mean composition."""
        y, n_folds = self.y, int(self.folds.max()) + 1
        spans = row_ranges(y.n_rows, max(rows_per_task(y.n_columns), n_folds))
        sums = np.zeros((n_folds + 2, y.n_columns))
        for start, stop in spans:
            shares = closure(y.rows(start, stop), workers=self.workers)
            for j, column in enumerate(shares.T):
                sums[1:-1, j] += np.bincount(self.folds[start:stop], column, n_folds)
        # Before and after each fold, since a difference from the total could cancel.
        others = sums.cumsum(axis=0)[:-2] + sums[::-1].cumsum(axis=0)[::-1][2:]
        losses = (
            LOSSES[self.loss](y.rows(*span), others[self.folds[slice(*span)]], workers=self.workers)
            for span in spans
        )
        return float(sum(loss.sum() for loss in losses) / y.n_rows)
