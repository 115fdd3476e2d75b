import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import codanb as cb
from codanb.datasets import make_polynomial


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_regions_hold_their_share_of_new_rows(zeros, seed):
    x, y = make_polynomial(20_000, 4, zeros=zeros, rng=seed)
    fitted = cb.alpha_knn(x[:2000], y[:2000], x, k=30)
    region = cb.prediction_region(y[2000:10_000], fitted[2000:10_000])
    assert 0.88 <= region.contains(y[10_000:], fitted[10_000:]).mean() <= 0.92


def test_few_rows_still_give_the_level(rng):
    draws = rng.dirichlet([2, 2, 2], (3000, 10))
    inside = [cb.prediction_region(y[:9], [1, 1, 1]).contains(y[9], [1, 1, 1]) for y in draws]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.02)
    with pytest.raises(ValueError, match="8 row.*at least 9"):
        cb.prediction_region(draws[0, :8], [1, 1, 1])


def test_the_radius_is_an_order_statistic(rng):
    y, fitted = rng.dirichlet([1, 2, 3], (2, 99))
    expected = np.sort(np.arccos(np.sqrt(y * fitted).sum(axis=1)))[79]
    assert cb.prediction_region(100 * y, fitted, level=0.8).radius == pytest.approx(expected)
    assert cb.prediction_region(y, y).radius == 0


@given(st.integers(0, 99), st.floats(0.1, 1.5))
def test_bounds_are_the_extremes_of_the_region(seed, radius):
    rng = np.random.default_rng(seed)
    fitted, region = (
        rng.dirichlet([1, 1, 1]) * [1, 1, seed % 2],
        cb.PredictionRegion(radius, 0.9, 9),
    )
    grid = np.array([(i, j, 150 - i - j) for i in range(151) for j in range(151 - i)]) ** 2.0
    inside = cb.closure(grid[region.contains(grid, fitted)])
    lower, upper = (region.bounds(fitted)[side].to_numpy()[0] for side in ("lower", "upper"))
    assert (lower <= inside + 1e-12).all() and (inside <= upper + 1e-12).all()
    assert_allclose([lower, upper], [inside.min(axis=0), inside.max(axis=0)], atol=0.02)


def test_frames_are_matched_by_name(rng):
    y, fitted = (pd.DataFrame(rng.dirichlet([2] * 3, 50), range(5, 55), [*"abc"]) for _ in range(2))
    region = cb.prediction_region(y, fitted[[*"cab"]])
    assert region.radius == cb.prediction_region(y.to_numpy(), fitted.to_numpy()).radius
    assert region.contains(y, fitted).index.equals(y.index)
    assert list(region.bounds(fitted)["upper"]) == [*"abc"]
    with pytest.raises(ValueError, match="different indexes"):
        region.contains(y, fitted[::-1])
