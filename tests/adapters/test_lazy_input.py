"""Estimators and plots refuse a Dask collection without computing it."""

import dask
import dask.array as da
import numpy as np
import pytest

import codanb as cb
from codanb import plot
from codanb.sklearn import CodaPCA, GLMClassifier, KLRegressor

PARTS = np.random.default_rng(0).lognormal(size=(20, 3))
LAZY = da.from_array(PARTS, chunks=(10, 3))


@pytest.mark.parametrize(
    "call",
    [
        lambda: CodaPCA(2).fit(LAZY),
        lambda: KLRegressor().fit(PARTS, PARTS).predict(LAZY),
        lambda: GLMClassifier().fit(PARTS, LAZY[:, 0] > 1),
        lambda: plot.biplot(cb.pca(PARTS, 2), LAZY),
    ],
)
def test_nothing_is_gathered(call):
    with (
        dask.config.set(scheduler=lambda *_, **__: pytest.fail("It was computed.")),
        pytest.raises(ValueError, match=r"\.compute\(\)"),
    ):
        call()
