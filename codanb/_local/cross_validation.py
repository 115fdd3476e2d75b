"""The one cross-validation loop."""

from typing import Any

import numpy as np

from .._kernels.frechet import SCORE_JS, SCORE_KL, Powers, Sink, load_shares
from .._runtime.parallel import count_workers, run
from .._runtime.progress import progress_bar
from .._runtime.typing import Data, Floats, Ints
from .._tables import Table, check_same_rows, read_choice, read_count
from .problem import Method, Problem, choose_metric, largest_predictor

_LOSSES = {"kl": SCORE_KL, "js": SCORE_JS}
_SMALL_CELLS = 1 << 18


def read_folds(folds: Data, x: Table, y: Table, rng: Any) -> Ints:
    """Each row's fold, numbered from 0."""
    if np.isscalar(folds) or getattr(folds, "ndim", 1) == 0 or folds is None:
        n_folds = read_count(folds, "folds", least=2)
        if n_folds > x.n_rows:
            raise ValueError(
                f"folds is {n_folds}, but x has {x.n_rows} row(s). Use at most one fold a row."
            )
        return np.random.default_rng(rng).permutation(x.n_rows) % n_folds

    import pandas as pd

    try:
        labels = (
            np.fromiter(folds, object) if isinstance(folds, list | tuple) else np.asarray(folds)
        )
        codes = pd.factorize(labels.reshape(len(labels)))[0].astype(np.int64)
    except (TypeError, ValueError):
        raise ValueError(
            "folds must be a number, or one label for each row. From a list of (train, test) "
            "splits, label each row with the split that tests it."
        ) from None
    index = folds.index if isinstance(folds, pd.Series | pd.DataFrame) else None
    table = Table("folds", codes[:, None], (len(codes), 1), index=index)
    check_same_rows(x, y, table)
    if (missing := (codes < 0) | np.ma.getmask(folds).ravel()).any():
        row = table.describe_row(int(missing.argmax()))
        raise ValueError(f"folds has a missing label at {row}. Give every row a fold.")
    if not codes.any():
        raise ValueError("folds has only one label, which leaves no rows to train on. Use more.")
    return codes


def smallest_training_size(folds: Ints) -> int:
    return len(folds) - int(np.bincount(folds).max())


def cross_validate(
    name: str,
    method: Method,
    data: tuple[Table, Table, Ints],
    powers: Powers,
    *,
    loss: str,
    standardize: bool,
    workers: int | None,
    progress: bool,
) -> Floats:
    """The mean divergence of held-out rows, for each alpha and each cell of the method's grid."""
    x, y, folds = data
    mode = _LOSSES[read_choice(loss, "loss", _LOSSES)]
    method.check_rows(smallest_training_size(folds), "the smallest training set has")
    largest = largest_predictor(x, workers)
    shape = (len(powers.alphas), len(method.grid), 1, 1)

    def score_fold(fold: int) -> Floats:
        kept, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        training, scores = x.subset(kept), np.zeros(shape)
        metric, unit = choose_metric(training, largest, method.squared, standardize, workers)
        problem = Problem(training, y, x.subset(held_out), powers, metric, unit, kept)

        def sink_for(start: int, stop: int) -> Sink:
            observed = np.empty((2, y.n_columns, stop - start))
            load_shares(y.take(held_out[start:stop]), *observed, np.empty(stop - start))
            return Sink(mode, np.zeros(shape), 0, observed)

        def collect(done: tuple[Sink, int]) -> None:
            np.add(scores, done[0].out, out=scores)
            advance(done[1])

        method.sweep(problem, sink_for, collect, workers)
        return scores

    # Small data give each thread whole folds; large data would need a copy of x for each.
    sizes = np.bincount(folds)
    by_folds = x.source.size <= _SMALL_CELLS and sizes.max() * 4 * count_workers(workers) <= len(
        folds
    )
    totals = np.zeros(shape)
    with progress_bar(name, x.n_rows, progress) as advance:
        run(score_fold, range(len(sizes)), workers if by_folds else 1, totals.__iadd__)
    return np.maximum(totals[:, :, 0, 0], 0.0) / x.n_rows
