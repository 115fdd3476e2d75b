"""Assign rows to the folds of a cross-validation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Data, Ints
from .factors import read_labels
from .options import read_count
from .table import Argument, check_same_rows


def read_folds(
    folds: Data, rows: Sequence[Argument], rng: Any, strata: NDArray[Any] | None = None
) -> Ints:
    """Each row's fold, numbered from 0, from a number of folds or from one label a row.

    `rows` are the other arguments, with which labels must agree. `strata` has a value for each
    row; random folds then share out the rows of each value as evenly as they can.
    """
    if folds is None or np.isscalar(folds) or getattr(folds, "ndim", 1) == 0:
        return _deal(read_count(folds, "folds", least=2), rows[0], rng, strata)
    remedy = (
        "A number of folds will do too. From a list of (train, test) splits, label each row with "
        "the split that tests it."
    )
    labels = read_labels(folds, "folds", remedy)
    check_same_rows(*rows, labels)
    if len(labels.levels) == 1:
        raise ValueError("folds has only one label, which leaves no rows to train on. Use more.")
    return labels.codes


def _deal(n_folds: int, first: Argument, rng: Any, strata: NDArray[Any] | None) -> Ints:
    if n_folds > first.n_rows:
        raise ValueError(
            f"folds is {n_folds}, but {first.name} has {first.n_rows} row(s). Use at most one "
            "fold a row."
        )
    turns = np.random.default_rng(rng).permutation(first.n_rows)
    if strata is not None:  # one stratum after another, each in random order
        turns[np.lexsort((turns, strata))] = np.arange(first.n_rows)
    return turns % n_folds
