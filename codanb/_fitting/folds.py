"""Folds for a regression's observations."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.typing import Data, Ints
from .._tables import read_count, read_folds
from .observations import Observations


def cut_folds(folds: Data, observations: Observations, rng: Any, by_events: bool) -> Ints:
    """A fold for each row in use. Random folds keep clusters whole, or else share out events."""
    used = slice(None) if observations.positions is None else observations.positions
    if not np.isscalar(folds):
        return read_folds(folds, observations.arguments, rng)[used]
    assert observations.y is not None
    if (clusters := observations.clusters) is not None:
        one_each = replace(clusters, codes=np.arange(len(clusters.levels)))
        count = min(read_count(folds, "folds", least=2), one_each.n_rows)
        return read_folds(count, [one_each], rng)[clusters.codes[used]]
    y = (
        observations.y
        if observations.positions is None
        else observations.y.subset(observations.positions)
    )
    return read_folds(folds, [y], rng, y.values[:, 0] > 0 if by_events else None)
