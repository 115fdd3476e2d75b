"""Refit the lasso on some of its rows: for cross-validation, and for stability."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..._fitting.folds import cut_folds
from ..._fitting.observations import Observations
from ..._kernels.families import LOSS
from ..._runtime.parallel import row_ranges, rows_per_task, run
from ..._runtime.progress import progress_bar
from ..._runtime.typing import Data, Floats, Ints
from ..._tables import conform
from ..families import Family, Gaussian
from .sample import Sample, gather
from .solver import Path, Schedule


@dataclass(frozen=True, slots=True)
class Validation:
    deviance: Floats  # the held-out mean at each penalty
    stderr: Floats
    n_folds: int
    n_unscored: int  # rows that had no finite prediction
    converged: bool

    def choose(self, rule: str) -> int:
        best = int(self.deviance.argmin())
        margin = self.stderr[best] if rule == "1se" else 0.0
        return int(np.argmax(self.deviance <= self.deviance[best] + margin))


@dataclass(frozen=True, slots=True)
class _Fold:
    deviance: Floats  # the weighted sum at each penalty
    weight: float
    n_unscored: int
    converged: bool


def _has_events(family: Family) -> bool:
    """If so, folds share them out evenly, which keeps some in every training set."""
    return not isinstance(family, Gaussian)


def sort_by_fold(
    observations: Observations, family: Family, folds: Data, rng: Any
) -> tuple[Ints, list[slice]]:
    """The rows in use, fold after fold, and where each fold lies among them."""
    used, codes = observations.used, cut_folds(folds, observations, rng, _has_events(family))
    order = np.argsort(codes, kind="stable")
    bounds = [0, *(1 + np.flatnonzero(np.diff(codes[order]))).tolist(), len(order)]
    if len(bounds) == 2:
        raise ValueError("folds has only one label among the rows with weight. Use more.")
    if _has_events(family):
        assert observations.y is not None
        events = observations.y.values[used, 0] > 0
        _check_outcomes(codes, events, "events")
        if family.is_binary:
            _check_outcomes(codes, ~events, "zeros")
    return used[order], [slice(*pair) for pair in pairwise(bounds)]


def _check_outcomes(codes: Ints, present: Any, what: str) -> None:
    if present.any() and np.ptp(codes[present]) == 0:
        raise ValueError(
            f"One of the folds holds all {present.sum()} row(s) in which y has {what}, which "
            "leaves none to train on. Choose other folds, or pass one number as penalty."
        )


def _score(sample: Sample, family: Family, coef: Floats, rows: slice, weights: Floats) -> Floats:
    """The weighted sum of the rows' deviances at each penalty."""
    problem, totals = sample.whole.problem, np.zeros(len(coef))
    columns = np.flatnonzero(coef.any(axis=0))
    coef = coef[:, columns]
    for start, stop in row_ranges(rows.stop - rows.start, rows_per_task(4 * len(coef))):
        span = slice(rows.start + start, rows.start + stop)
        eta = coef @ problem.design[columns, span] + sample.whole.offset[span]
        eta[:, weights[span] == 0] = 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            losses = family.rows(eta.ravel(), conform(np.tile(problem.y[span], len(coef))))[LOSS]
            totals += 2 * losses.reshape(eta.shape) @ weights[span]
    return totals


def cross_validate(
    sample: Sample,
    family: Family,
    schedule: Schedule,
    folds: list[slice],
    workers: int | None,
    advance: Callable[[int], None],
) -> tuple[Path, Validation]:
    """The path on all rows, and its scores. It runs beside the folds, to keep all threads busy."""

    def fit(fold: slice | None) -> Path | _Fold:
        if fold is None:
            return schedule.solve(sample.task(), advance)
        task, weights = sample.resample(fold)
        path = schedule.solve(task, advance, scoring=True)
        deviance = _score(sample, family, path.coef, fold, weights)
        n_unscored = np.count_nonzero(weights[fold] == 0)
        return _Fold(deviance, float(weights[fold].sum()), int(n_unscored), path.converged)

    results: list[Any] = []
    run(fit, [None, *folds], workers, results.append)
    whole, *every = results
    scored = [fold for fold in every if fold.weight]
    if len(scored) < 2:
        raise ValueError(
            "Without any one fold, the covariates set apart the outcomes of y, so no penalty can "
            "be scored. Use fewer covariates, or pass one number as penalty."
        )
    weights = np.array([fold.weight for fold in scored])
    with np.errstate(over="ignore", invalid="ignore"):  # a held-out Poisson mean can overflow
        means = np.array([fold.deviance for fold in scored]) / weights[:, None]
        deviance = np.average(means, axis=0, weights=weights)
        variance = np.average((means - deviance) ** 2, axis=0, weights=weights) / (len(scored) - 1)
    stderr = np.where(np.isfinite(deviance), np.sqrt(variance), np.inf)
    n_unscored = sum(fold.n_unscored for fold in every)
    converged = all(fold.converged for fold in every)
    return whole, Validation(deviance, stderr, len(folds), n_unscored, converged)


def selection_shares(
    observations: Observations,
    family: Family,
    penalty: float,
    l1_ratio: float,
    seeds: list[int],
    workers: int | None,
    progress: bool,
) -> tuple[Floats, bool]:
    """Each part's share of the half-samples that select it, and whether all of them converged.

    Each seed draws one half, stratified as folds are.
    """
    sample = gather(observations, observations.used, family, workers)
    schedule = Schedule(np.array([penalty]), l1_ratio, sample.entry_penalty(), sample.rounding)
    n_solves = len(schedule) * len(seeds)
    sample.condense(n_solves, workers)
    counts, converged = np.zeros(len(sample.centre)), []

    def add(path: Path) -> None:
        counts[path.coef[0, len(sample.shift) :] != 0] += 1
        converged.append(path.converged)

    with progress_bar("stability", n_solves, progress) as advance:

        def fit(seed: int) -> Path:
            left_out = np.flatnonzero(cut_folds(2, observations, seed, _has_events(family)))
            return schedule.solve(sample.resample(left_out)[0], advance)

        run(fit, seeds, workers, add)
    return counts / len(seeds), all(converged)
