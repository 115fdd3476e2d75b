"""Seeded simulators of data like those in the two papers."""

import math
from typing import Any

import numpy as np
import pandas as pd

from . import closure, clr_inv
from ._runtime.parallel import row_ranges
from ._runtime.typing import Floats
from ._tables import check_fits_in_memory, read_count

__all__ = ["MINE_PARTS", "make_mines", "make_polynomial", "make_segmented"]

_WORK = "UNDERGROUND SURFACE STRIP AUGER CULM_BANK DREDGE OTHER_SURFACE SHOP_YARD MILL_PREP OFFICE"
MINE_PARTS = [f"PCT_HRS_{work}" for work in _WORK.split()]

_MINE_TYPES = np.array(["Mill", "Sand & gravel", "Surface", "Underground"])
_TYPE_SHARES = [0.05, 0.47, 0.43, 0.05]
_TYPE_MAIN_WORK = np.array([8, 2, 2, 0])
_TYPE_LOG_STAFF = np.array([2.9, 1.3, 1.9, 3.5])
_TYPE_LOG_RISK = np.array([0.0, -0.1, 0.1, 0.0])
_CHANCE_OF_WORK = np.array(  # by type of mine and kind of work
    [
        [0.00, 0.00, 0.02, 0.00, 0.02, 0.00, 0.02, 0.05, 1.00, 0.65],
        [0.00, 0.00, 1.00, 0.00, 0.00, 0.15, 0.01, 0.01, 0.05, 0.55],
        [0.00, 0.00, 1.00, 0.03, 0.02, 0.01, 0.01, 0.02, 0.35, 0.55],
        [1.00, 0.80, 0.05, 0.01, 0.00, 0.00, 0.01, 0.05, 0.25, 0.60],
    ]
)
_WORK_LOG_RISK = np.array([1.0, 0.0, 0.0, 0.3, 0.0, 0.3, 0.2, 0.2, 0.6, -0.8])
_DISPERSION = 0.8
_NOISE = 0.5
_SHARE_OF_ROWS_WITH_ZEROS = 0.2
_BLOCK_ROWS = 1 << 16


def make_mines(n: int = 20_000, *, rng: Any = 0) -> pd.DataFrame:
    """A table shaped like the mine injury data of Gan and Valdez.

    It has `n` rows and the columns ``YEAR`` (2013 to 2016), ``TYPE_OF_MINE``, ``AVG_EMP_TOTAL``
    (the exposure), the ten `MINE_PARTS` (shares of hours, mostly zero) and ``NUM_INJURIES``.
    Injuries are negative binomial with dispersion 0.8, and their log rate is linear in the shares.

    Examples
    --------
    >>> from codanb.datasets import make_mines
    >>> make_mines(100).shape
    (100, 14)
    """
    n = read_count(n, "n")
    check_fits_in_memory((n, 4 * len(MINE_PARTS)), "The working space", "Ask for fewer rows.")
    rng = np.random.default_rng(rng)
    kind = rng.choice(len(_MINE_TYPES), n, p=_TYPE_SHARES)
    hours = rng.gamma(1.5, size=(n, len(MINE_PARTS)))
    hours[np.arange(n), _TYPE_MAIN_WORK[kind]] += rng.gamma(6, size=n)
    shares = closure(hours * (rng.random(hours.shape) < _CHANCE_OF_WORK[kind]))
    staff = np.ceil(rng.lognormal(_TYPE_LOG_STAFF[kind], 1.1)).astype(np.int64)
    mean = staff * np.exp(-4.0 + _TYPE_LOG_RISK[kind] + shares @ _WORK_LOG_RISK)
    return pd.DataFrame(
        {
            "YEAR": rng.integers(2013, 2017, n),
            "TYPE_OF_MINE": _MINE_TYPES[kind],
            "AVG_EMP_TOTAL": staff,
            **dict(zip(MINE_PARTS, shares.T, strict=True)),
            "NUM_INJURIES": rng.poisson(mean * rng.gamma(1 / _DISPERSION, _DISPERSION, n)),
        }
    )


def make_polynomial(
    n: int = 1000,
    n_parts: int = 3,
    *,
    n_predictors: int = 1,
    degree: int = 2,
    zeros: bool = False,
    rng: Any = 0,
) -> tuple[Floats, Floats]:
    """Predictors `x`, (n, p), and compositions `y`, (n, D), whose log-ratios are polynomial in x.

    `x` is standard normal. Each log part is a random intercept, plus ``x**d / d!`` for d up to
    `degree` times standard normal coefficients, plus noise with standard deviation 0.5. With
    `zeros`, a fifth of the rows lose a third of their parts, chosen at random.

    Examples
    --------
    >>> from codanb.datasets import make_polynomial
    >>> x, y = make_polynomial(100, 5, zeros=True)
    >>> x.shape, y.shape, float(y.min())
    ((100, 1), (100, 5), 0.0)
    """
    powers = range(1, read_count(degree, "degree") + 1)
    features = [lambda x, d=d: x**d / math.factorial(d) for d in powers]
    return _simulate(features, n, n_parts, n_predictors, zeros, rng)


def make_segmented(
    n: int = 1000, n_parts: int = 3, *, n_predictors: int = 1, zeros: bool = False, rng: Any = 0
) -> tuple[Floats, Floats]:
    """As `make_polynomial`, but each log part has one slope below ``x = 0`` and another above.

    Examples
    --------
    >>> from codanb.datasets import make_segmented
    >>> x, y = make_segmented(100, 4, n_predictors=2)
    >>> x.shape, y.shape
    ((100, 2), (100, 4))
    """
    features = [lambda x: np.minimum(x, 0), lambda x: np.maximum(x, 0)]
    return _simulate(features, n, n_parts, n_predictors, zeros, rng)


def _simulate(
    features: list[Any], n: int, n_parts: int, n_predictors: int, zeros: bool, rng: Any
) -> tuple[Floats, Floats]:
    n, n_parts = read_count(n, "n"), read_count(n_parts, "n_parts", least=2)
    n_predictors = read_count(n_predictors, "n_predictors")
    check_fits_in_memory((n, n_parts + n_predictors), "The data", "Ask for fewer rows.")
    rng = np.random.default_rng(rng)
    intercepts = rng.normal(0, 0.5, n_parts)
    slopes = rng.normal(0, n_predictors**-0.5, (len(features) * n_predictors, n_parts))
    x, y = rng.standard_normal((n, n_predictors)), np.empty((n, n_parts))
    for start, stop in row_ranges(n, _BLOCK_ROWS):
        logs = np.hstack([feature(x[start:stop]) for feature in features]) @ slopes
        logs += rng.normal(intercepts, _NOISE, logs.shape)
        if zeros:
            rows = np.flatnonzero(rng.random(len(logs)) < _SHARE_OF_ROWS_WITH_ZEROS)
            lost = rng.random((len(rows), n_parts)).argsort(axis=1)[:, : max(1, n_parts // 3)]
            logs[rows[:, None], lost] = np.finfo(np.float64).min / 2
        y[start:stop] = clr_inv(logs)
    return x, y
