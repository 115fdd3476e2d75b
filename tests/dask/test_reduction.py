import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import codanb as cb
from codanb._reduction.epca import distributed

from ..fitting.test_likelihoods import assert_same
from .cutting import cut, cut_all

pytestmark = pytest.mark.usefixtures("cluster")


def simulate(rng, n=400, n_parts=5):
    """Sorted, so that no partition is like the whole."""
    factors = rng.normal(size=(n, 2)) * [1.0, 0.5]
    logs = factors[factors[:, 0].argsort()] @ rng.normal(size=(2, n_parts))
    return np.exp(logs + rng.normal(size=n_parts) + rng.normal(0, 0.2, logs.shape))


def assert_same_reduction(found, expected, atol=1e-9):
    assert found.converged
    assert_allclose(found.loss, expected.loss, rtol=1e-9, atol=1e-18)
    for name in ("loadings", "center", "explained_ratio"):
        assert type(getattr(found, name)) is type(getattr(expected, name))
        assert_allclose(getattr(found, name), getattr(expected, name), atol=atol)
    assert_allclose(found.scores.compute(), expected.scores, atol=10 * atol)


@pytest.mark.parametrize("method", [cb.pca, cb.epca])
@pytest.mark.parametrize(
    ("n_parts", "n_components", "center"), [(5, 2, True), (5, 0.9, False), (2, 1, True)]
)
def test_fits_equal_those_in_memory(method, n_parts, n_components, center, rng):
    x = simulate(rng, n_parts=n_parts)
    found, expected = (method(data, n_components, center=center) for data in (cut(x), x))
    assert_same_reduction(found, expected)
    assert repr(found) == repr(expected) or n_parts == 2  # whose loss is rounding


@pytest.mark.parametrize("method", [cb.pca, cb.epca])
def test_frames_give_lazy_frames_and_a_pickle_holds_no_rows(method, rng, tmp_path):
    x = pd.DataFrame(simulate(rng), np.arange(400) * 2, [*"abcde"])
    found, expected = method(cut(x), 2), method(x, 2)
    assert_same_reduction(found, expected)
    pd.testing.assert_frame_equal(found.scores.compute(), expected.scores, atol=1e-9)
    back = found.inverse_transform(found.transform(cut(x[[*"edcba"]])))
    assert isinstance(back, dd.DataFrame)
    pd.testing.assert_frame_equal(back.compute(), expected.inverse_transform(expected.scores))

    cb.save(found, tmp_path / "fit")
    assert cb.load(tmp_path / "fit").loadings.equals(found.loadings)
    assert len(stored := pickle.dumps(found)) < 3000
    with pytest.raises(AttributeError, match="transform"):
        pickle.loads(stored).scores  # noqa: B018
    assert pickle.loads(pickle.dumps(expected)).scores.equals(expected.scores)


@pytest.mark.parametrize(
    ("n_components", "center", "sample"), [(2, True, 500), (1, False, 500), (2, True, 6)]
)
def test_epca_finishes_on_all_rows(n_components, center, sample, rng, monkeypatch):
    """The curvature of six rows is of no use, and has to be dropped."""
    monkeypatch.setattr(distributed, "_MOST_SAMPLED", sample)
    x = simulate(rng, 3000)
    found = cb.epca(cut(x, (0, 0, 0.4, 1)), n_components, center=center, tol=1e-13)
    assert_same_reduction(found, cb.epca(x, n_components, center=center, tol=1e-13), atol=1e-6)


def test_epca_fits_all_components_exactly(rng, monkeypatch):
    monkeypatch.setattr(distributed, "_MOST_SAMPLED", 50)
    x = simulate(rng, n_parts=3)
    assert_same_reduction(cb.epca(cut(x), 2), cb.epca(x, 2), atol=1e-8)


@pytest.mark.parametrize("coords", ["pca", "epca"])
def test_glm_reduces_the_rows_that_it_fits(coords, rng):
    parts = pd.DataFrame(simulate(rng), columns=[*"abcde"])
    data = {"parts": parts, "y": pd.Series(rng.poisson((parts.a / parts.b) ** 0.2))}
    if coords == "pca":  # none in the first partition that has rows
        data["frequencies"] = pd.Series(rng.integers(3, size=400) * (parts.index > 50))
    options = {"family": "poisson", "coords": coords, "n_components": 2}
    found, expected = cb.glm(**cut_all(data), **options), cb.glm(**data, **options)
    assert_same(found, expected, rtol=1e-9)
    assert_allclose(found.reduction.loadings, expected.reduction.loadings, atol=1e-9)
    assert_allclose(found.predict(cut(parts)).compute(), expected.predict(parts), rtol=1e-9)


@pytest.mark.parametrize("method", [cb.pca, cb.epca])
def test_bad_input(method, rng):
    x = simulate(rng)
    with pytest.raises(ValueError, match="has 400 row.* at most 4"):
        method(cut(x), 5)
    with pytest.raises(ValueError, match="x is a Dask vector"):
        method(da.ones(10, chunks=5), 1)
    with pytest.raises(ValueError, match="x is empty"):
        method(cut(x[:0]), 1)
    x[43, 1] = 0
    with pytest.raises(ValueError, match="In partition 3: x has a zero at row 3, column 1"):
        method(cut(x), 1)
