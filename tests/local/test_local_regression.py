"""Fréchet means, α-kNN and α-kernel regression."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb
from codanb._geometry import frechet

from ..naive import local as naive
from ..strategies import compositions

ALPHAS = [-1, -0.3, 0, 0.2, 1, 2]
METHODS = {
    "knn": lambda *data, size=3, **options: cb.alpha_knn(*data, k=size, **options),
    "kernel": lambda *data, size=3, **options: cb.alpha_kernel(*data, h=size, **options),
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


@pytest.fixture
def problem(rng):
    return rng.normal(size=(300, 2)), rng.gamma(2, size=(300, 4)), rng.normal(size=(70, 2))


@pytest.mark.parametrize("close_powers", [False, True])
@pytest.mark.parametrize("alpha", [1e-12, -1e-12, 0.001, 0.0101, 0.5, 15, 50, -50, 5000])
def test_means_are_accurate_at_any_alpha(alpha, close_powers, rng):
    y, weights = rng.lognormal(0, 6, (12, 5)), rng.random(12)
    options = {"close_powers": close_powers}
    expected = naive.precise_frechet_mean(y, alpha, weights, **options)
    assert_allclose(cb.frechet_mean(y, alpha, weights=weights, **options), expected, rtol=1e-12)
    running = cb.alpha_knn(np.arange(12), y, [0], alpha=alpha, k=range(1, 13), **options)[:, 0]
    expected = [naive.precise_frechet_mean(y[:k], alpha, **options) for k in range(1, 13)]
    assert_allclose(running, expected, rtol=1e-12)


@pytest.mark.parametrize("close_powers", [False, True])
@pytest.mark.parametrize("alpha", [1e-30, 1e-12, 0.001, 0.5, 50])
@pytest.mark.parametrize("everywhere", [False, True])
def test_means_with_zeros(alpha, close_powers, everywhere):
    y = np.array([[0, 1, 2, 0], [3, 1, 1, 0], [1, 5, 2, 0], [0, 1, 9, 0]])
    if everywhere:
        y[1, 1] = y[2, 2] = 0
    documented = 1e-7 if alpha < 1e-8 and (everywhere or close_powers) else 1e-11
    expected = naive.precise_frechet_mean(y, alpha, close_powers=close_powers)
    options = {"alpha": alpha, "close_powers": close_powers}
    assert_allclose(cb.frechet_mean(y, **options), expected, rtol=documented)
    assert_allclose(
        cb.alpha_knn(np.arange(4), y, [0], k=4, **options)[0], expected, rtol=documented
    )


def test_means_over_many_blocks_and_tasks(rng, monkeypatch):
    monkeypatch.setattr(frechet, "_PRODUCTS_PER_TASK", 1 << 25)
    y, weights = rng.gamma(9, size=(20_000, 3)), rng.random(20_000).round(1)
    alphas = [0, 0.5, 20]
    expected = [naive.frechet_mean(y, alpha, weights) for alpha in alphas]
    assert_allclose(cb.frechet_mean(y, alphas, weights=weights), expected, rtol=1e-12)


@given(compositions(), st.floats(-1e308, 1e308), st.booleans())
def test_mean_is_a_composition_and_ignores_the_order_of_rows(y, alpha, close_powers):
    mean = cb.frechet_mean(y, alpha, close_powers=close_powers)
    assert mean.min() >= 0 and mean.sum() == pytest.approx(1)
    assert_allclose(cb.frechet_mean(y[::-1], alpha, close_powers=close_powers), mean, rtol=1e-10)


def test_mean_of_a_frame_is_labelled():
    y = pd.DataFrame({"a": [1, 5], "b": [9, 5]})
    assert cb.frechet_mean(y, 1).to_dict() == pytest.approx({"a": 0.3, "b": 0.7})
    assert cb.frechet_mean(y, [0, 1]).loc[0.0, "a"] == pytest.approx(0.25)


@pytest.mark.parametrize("close_powers", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("ks", [[9, 1, 300, 9, 2], [4, 1, 4, 2]], ids=["tabulated", "gathered"])
def test_knn_grid(problem, metric, close_powers, ks):
    expected = [[naive.alpha_knn(*problem, a, k, metric, close_powers) for k in ks] for a in ALPHAS]
    ours = cb.alpha_knn(*problem, alpha=ALPHAS, k=ks, metric=metric, close_powers=close_powers)
    assert_allclose(ours, expected, rtol=1e-12)


@pytest.mark.parametrize("close_powers", [False, True])
@pytest.mark.parametrize("kernel", ["gaussian", "laplacian"])
def test_kernel_grid(problem, kernel, close_powers):
    hs, alphas = [0.5, 0.01, 30], [*ALPHAS, 20]
    expected = [
        [naive.alpha_kernel(*problem, a, h, kernel, close_powers) for h in hs] for a in alphas
    ]
    ours = cb.alpha_kernel(*problem, alpha=alphas, h=hs, kernel=kernel, close_powers=close_powers)
    assert_allclose(ours, expected, rtol=1e-11)


@each_method
@pytest.mark.parametrize("close_powers", [False, True])
def test_an_even_grid_of_alphas_equals_single_calls(method, close_powers, problem):
    alphas = np.arange(-20, 31) / 10
    expected = [method(*problem, alpha=alpha, close_powers=close_powers) for alpha in alphas]
    assert_allclose(method(*problem, alpha=alphas, close_powers=close_powers), expected, rtol=1e-12)


def test_arctic_lake_references(data, reference):
    lake = data("arctic_lake")
    x, y = lake["depth"], lake[["sand", "silt", "clay"]]
    for (alpha, k), rows in reference("arctic_alpha_knn").groupby(["alpha", "k"]):
        ours = cb.alpha_knn(x, y, rows["depth"], alpha=alpha, k=k, close_powers=True)
        pd.testing.assert_frame_equal(ours, rows[y.columns], rtol=0, atol=1e-12)
    for (kernel, alpha, h), rows in reference("arctic_alpha_kernel").groupby(
        ["kernel", "alpha", "h"]
    ):
        ours = cb.alpha_kernel(x, y, rows["depth"], alpha=alpha, h=h, kernel=kernel.lower())
        pd.testing.assert_frame_equal(ours, rows[y.columns], rtol=0, atol=1e-12)


@each_method
def test_shapes(method, problem):
    assert method(*problem).shape == (70, 4)
    assert method(*problem, alpha=[1]).shape == (1, 70, 4)
    assert method(*problem, size=[2, 3]).shape == (2, 70, 4)
    assert method(*problem[:2], problem[2][:1], alpha=ALPHAS, size=[2, 3]).shape == (6, 2, 1, 4)


@each_method
def test_identical_rows_predict_that_row(method):
    row = np.array([0.2, 0.3, 0.5])
    alphas = [-50, *ALPHAS, 1e-12, 50]
    ours = method(np.arange(10), np.tile(row, (10, 1)), [3.3, -40], alpha=alphas, size=[1, 2, 10])
    assert_allclose(ours, np.broadcast_to(row, ours.shape), rtol=1e-14)


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian"])
@pytest.mark.parametrize("h", [1e-300, 1e-3])
def test_a_far_query_gets_its_nearest_row(kernel, h, rng):
    y = rng.dirichlet([2, 2, 2], 10)
    ours = cb.alpha_kernel(np.arange(10), y, [1e6, -1e6], alpha=[0, 1, 50], h=h, kernel=kernel)
    assert_allclose(ours, np.broadcast_to(y[[-1, 0]], ours.shape), rtol=1e-13)


@pytest.mark.parametrize("p", [1, 2, 3, 8, 50])
def test_rows_far_from_the_origin_find_themselves(p, rng):
    x, y = np.tile(1e8 + np.arange(4.0)[:, None], p), rng.dirichlet([2, 2, 2], 4)
    assert_allclose(cb.alpha_knn(x, y, np.tile(x, (10, 1)), k=1), np.tile(y, (10, 1)), rtol=1e-14)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_the_predictors_does_not_matter(unit, problem):
    x, y, new = problem
    assert_allclose(cb.alpha_knn(x * unit, y, new * unit), cb.alpha_knn(*problem))
    assert_allclose(
        cb.alpha_kernel(x * unit, y, new * unit, h=unit), cb.alpha_kernel(*problem, h=1)
    )


@each_method
def test_standardize(method, problem):
    x, y, new = problem
    expected = method(x / x.std(axis=0), y, new / x.std(axis=0))
    x, new = x * [1e-9, 1e200], new * [1e-9, 1e200]
    assert_allclose(method(x, y, new, standardize=True), expected, rtol=1e-12)
    x, new = np.c_[x, np.full(300, 0.1)], np.c_[new, np.full(70, 1e9)]
    assert_allclose(method(x, y, new, standardize=True), expected, rtol=1e-12)


@each_method
@pytest.mark.parametrize("shape", [(400, 700), (60_000, 3)])
def test_workers_do_not_change_a_bit(method, shape, rng):
    problem = rng.random((shape[0], 2)), rng.random((shape[0], 9)), rng.random((shape[1], 2))
    one, three = (method(*problem, alpha=ALPHAS, size=[1, 30], workers=w) for w in (1, 3))
    assert_array_equal(one, three)


@each_method
@pytest.mark.parametrize("order", ["C", "F"])
def test_memory_mapped_rows_are_not_copied(method, order, tmp_path, rng):
    n = 400_000
    np.save(tmp_path / "y.npy", np.asarray(rng.random((n, 40)), order=order))
    x, y = rng.random(n), np.load(tmp_path / "y.npy", mmap_mode="r")
    method(x[:9], y[:9], x[:9])
    tracemalloc.start()
    method(x, y, x[:100], workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 301}, "k is 301, but x has 300 row.*k <= 300"),
        ({"k": [2, 0]}, "k must hold finite positive"),
        ({"k": 2.5}, "k must hold whole numbers; got 2.5"),
        ({"k": []}, "non-empty"),
        ({"alpha": np.nan}, "alpha must hold finite"),
        ({"metric": "cosine"}, "metric must be one of 'euclidean', 'manhattan'"),
        ({"standardize": "no"}, "standardize must be True or False"),
        ({"workers": 0}, "workers must be a positive"),
        ({"alpha": np.ones(10**5), "k": np.ones(10**5)}, r"would have shape .* 22,400\.0 GB"),
    ],
)
def test_bad_options(problem, options, message):
    with pytest.raises(ValueError, match=message):
        cb.alpha_knn(*problem, **options)


@each_method
def test_bad_data(method, problem):
    x, y, new = problem
    with pytest.raises(ValueError, match="x has 299 rows but y has 300"):
        method(x[1:], y, new)
    with pytest.raises(ValueError, match=r"x_new has 1 column.*write one row as \[\["):
        method(x, y, new[0])
    y[17, 2] = 0
    with pytest.raises(ValueError, match="y has a zero at row 17, column 2.*alpha > 0"):
        method(x, y, new, alpha=[1, 0])
    new[5, 1] = np.nan
    with pytest.raises(ValueError, match="x_new has a missing value .* row 5, column 1"):
        method(x, y, new)


def test_bad_weights():
    with pytest.raises(ValueError, match="weights has a negative value .* row 1"):
        cb.frechet_mean([[1, 2], [2, 1]], 1, weights=[1, -1])
    with pytest.raises(ValueError, match="weights are all zero"):
        cb.frechet_mean([[1, 2], [2, 1]], 1, weights=[0, 0])
