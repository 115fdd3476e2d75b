"""The scikit-learn estimators against the same baselines as their functions."""

import numpy as np

from . import _local_baselines as baselines
from ._case import Case
from .local import TREES, simulate


def cases():
    return ()


def width_cases():
    from skbio.stats.composition import alr, alr_inv, ilr

    from codanb.sklearn import AlphaKNNRegressor, LogRatio, LogRatioRegressor

    x, y, queries = simulate(10**6, 2)
    yield Case(
        "`LogRatio`, 1,000,000 x 10",
        lambda: LogRatio().fit_transform(y),
        {"scikit-bio": lambda: ilr(y)},
        2,
    )
    yield Case(
        "`AlphaKNNRegressor`, n = 10^6, p = 2",
        lambda: AlphaKNNRegressor(alpha=0.5).fit(x, y).predict(queries),
        {
            name: lambda f=f: baselines.alpha_knn(f, x, y, queries, [0.5], np.array([10]))[0, 0]
            for name, f in TREES.items()
        },
        2.5,
    )

    def least_squares():
        coef = np.linalg.lstsq(np.c_[np.ones(len(x)), x], alr(y))[0]
        return alr_inv(coef[0] + queries @ coef[1:])

    yield Case(
        "`LogRatioRegressor`, n = 10^6, p = 2",
        lambda: LogRatioRegressor().fit(x, y).predict(queries),
        {"alr and lstsq": least_squares},
        4,
    )
