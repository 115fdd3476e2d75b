"""The training rows as a search sees them: single rows, and large groups of equal ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._geometry.frechet import Powers
from .._kernels import groups
from .._kernels.sums import add_rows
from .._runtime.parallel import map_ranges, row_ranges, rows_per_task, run
from .._runtime.typing import Floats, Ints
from .._tables import Table, conform
from .metric import NO_FOLDS

_SMALLEST_GROUP = 16
_REPEATS = 4  # of a row in a sample, to count as the sign of a group
_CACHED_CELLS = 1 << 16
MOST_TABLE_CELLS = 1 << 23


@dataclass(frozen=True, eq=False)
class Sources:
    """Ids count the single rows first, and then the `sums`."""

    x: Table  # a point for each source
    y: Table
    powers: Powers
    rows: Ints | None  # where the single rows are in y, unless they are all of it
    folds: Ints  # of each source, or empty. No query has the fold -1.
    sums: Floats  # the summed terms of sources that stand for several rows
    counts: Floats  # the rows in each source, or empty if that is always 1

    @classmethod
    def of_rows(
        cls, x: Table, y: Table, powers: Powers, rows: Ints | None = None, folds: Ints = NO_FOLDS
    ) -> "Sources":
        points = x if rows is None else x.subset(rows)
        return cls(points, y, powers, rows, folds, np.empty((0, powers.n_terms)), np.empty(0))

    def responses(self, ids: Ints) -> Floats:
        return self.y.take(ids if self.rows is None else self.rows[ids])

    def terms(self, ids: Ints) -> Floats:
        if not len(self.sums):
            return self.powers.terms(self.responses(ids))
        n_single = self.y.n_rows if self.rows is None else len(self.rows)
        single, summed = np.flatnonzero(ids < n_single), np.flatnonzero(ids >= n_single)
        table = np.empty((len(ids), self.powers.n_terms))
        self.powers.write_terms(self.responses(ids[single]), single, table)
        table[summed] = self.sums[ids[summed] - n_single]
        return table

    def sum_runs(self, ids: Ints, starts: Ints, workers: int | None) -> Floats:
        """The summed terms of each run of `ids`, from one of `starts` to the next."""
        total = self.powers.empty_sums(len(starts) - 1)
        step = max(1, _CACHED_CELLS // self.powers.n_terms)

        def task(span: tuple[int, int]) -> tuple[Floats, Floats]:
            first, stop = starts.searchsorted(span[0], "right") - 1, starts.searchsorted(span[1])
            size, sums = span[1] - span[0], self.powers.empty_sums(int(stop - first))
            own_starts = (starts[first : stop + 1] - span[0]).clip(0, size)
            runs, own = np.arange(len(sums)).repeat(np.diff(own_starts)), ids[slice(*span)]
            for a, b in row_ranges(size, step):
                add_rows(self.terms(own[a:b]), self.powers.in_logs, runs[a:b], sums)
            return total[first:stop], sums

        run(task, row_ranges(len(ids), 8 * step), workers, lambda done: self.powers.add(*done))
        return total

    def merge_equal_rows(self, n_queries: float, workers: int | None) -> "Sources":
        """Make one source of each group that the queries would otherwise read over and over."""
        least = max(_SMALLEST_GROUP, self.x.n_rows / (_SMALLEST_GROUP * n_queries))
        if not has_group(self.x, self.folds, least, workers):
            return self
        labels, points, folds = _label_groups(self.x, self.folds, least, workers)
        if not len(points):
            return self
        members, starts = groups.gather(labels, len(points))
        sums = self.sum_runs(members, starts, workers)
        single = np.flatnonzero(labels < 0)
        points = conform(np.concatenate([self.x.take(single), points]))
        return replace(
            self,
            x=Table(self.x.name, points, points.shape),
            rows=single if self.rows is None else self.rows[single],
            folds=np.concatenate([self.folds[single], folds]) if len(folds) else folds,
            sums=sums,
            counts=np.concatenate([np.ones(len(single)), sums[:, -1]]),
        )


def _hash_rows(x: Table, folds: Ints, stride: int, workers: int | None) -> Ints:
    """Equal keys for equal rows of one fold, among every `stride`-th row."""
    keys = np.empty(math.ceil(x.n_rows / stride), np.int64)

    def task(start: int, stop: int) -> None:
        rows = conform(x.source[start * stride : stop * stride : stride])
        groups.hash_rows(rows, keys[start:stop])

    map_ranges(task, len(keys), rows_per_task(x.n_columns), workers)
    return keys + folds[::stride] if len(folds) else keys


def has_group(x: Table, folds: Ints, least: float, workers: int | None) -> bool:
    """Whether a sample shows signs of `least` equal rows in one fold."""
    if x.n_rows < _REPEATS * least:
        return False
    keys = np.sort(_hash_rows(x, folds, int(least) // _REPEATS, workers))
    return bool((keys[_REPEATS - 1 :] == keys[: 1 - _REPEATS]).any())


def _label_groups(
    x: Table, folds: Ints, least: float, workers: int | None
) -> tuple[Ints, Floats, Ints]:
    """Each row's group, or -1, and each group's point and fold."""
    codes = groups.number(_hash_rows(x, folds, 1, workers))[0]
    is_large = np.bincount(codes) >= least
    members = np.empty(len(is_large), np.int64)
    members[codes] = np.arange(len(codes))
    members = members[is_large]
    labels, points = np.where(is_large, is_large.cumsum() - 1, -1)[codes], x.take(members)

    def verify(start: int, stop: int) -> None:
        groups.leave_out_unequal(x.rows(start, stop), points, labels[start:stop])

    map_ranges(verify, x.n_rows, rows_per_task(x.n_columns), workers)
    return labels, points, folds[members] if len(folds) else folds
