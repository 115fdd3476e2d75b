"""The scikit-learn estimators against the same baselines as their functions."""

import numpy as np

from . import _local_baselines as baselines
from ._case import Case
from .local import TREES, simulate


def cases():
    return ()


def width_cases():
    from skbio.stats.composition import alr, alr_inv, ilr
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    from codanb.sklearn import (
        AlphaKNNRegressor,
        GLMClassifier,
        GLMRegressor,
        LogRatio,
        LogRatioRegressor,
    )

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

    def agree(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)

    # As for `glm`, the peer gets ready-made coordinates.
    z, rng = ilr(y), np.random.default_rng(0)
    counts = rng.poisson(np.exp(0.3 * z[:, 0] - 0.2 * z[:, 1]))
    events, newton = counts > 0, {"solver": "newton-cholesky", "tol": 1e-8}
    yield Case(
        "`GLMRegressor`, Poisson, 1,000,000 x 10",
        lambda: GLMRegressor(family="poisson").fit(y, counts).predict(y[:1000]),
        {
            "scikit-learn": lambda: (
                PoissonRegressor(alpha=0, **newton).fit(z, counts).predict(z[:1000])
            )
        },
        4,
        agree,
    )
    yield Case(
        "`GLMClassifier`, 1,000,000 x 10",
        lambda: GLMClassifier().fit(y, events).predict_proba(y[:1000]),
        {
            "scikit-learn": lambda: (
                LogisticRegression(C=1e14, **newton).fit(z, events).predict_proba(z[:1000])
            )
        },
        3,
        agree,
    )
