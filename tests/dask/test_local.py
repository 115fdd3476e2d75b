import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import codanb as cb
from codanb._local import candidates, spread

from .cutting import cut

pytestmark = pytest.mark.usefixtures("cluster")

# The first partition that has rows has fewer than the largest k.
METHODS = {
    "knn": (cb.alpha_knn, {"k": [7, 1, 60, 2]}),
    "manhattan": (cb.alpha_knn, {"k": 5, "metric": "manhattan"}),
    "gaussian": (cb.alpha_kernel, {"h": [0.5, 0.01, 3]}),
    "laplacian": (cb.alpha_kernel, {"h": 0.1, "kernel": "laplacian"}),
}


def simulate(rng, n=400, p=2, zeros=False):
    """Sorted, so that most queries are far from most partitions."""
    x, y = np.sort(rng.normal(size=(n, p)), axis=0), rng.dirichlet([1, 2, 3], n)
    x[:, 1:] = rng.permutation(x[:, 1:]) * 5
    if zeros:
        y[: n * 3 // 4, 0] = y[n // 2 :: 3, 1] = 0
    return x, y, np.vstack([rng.normal(size=(20, p)), x[::50]])


def assert_as_in_memory(function, x, y, x_new, **options):
    expected = function(x, y, x_new, **options)
    assert_allclose(function(cut(x), cut(y), x_new, **options), expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("close_powers", [False, True])
@pytest.mark.parametrize(
    ("alpha", "zeros"), [([-40, -1, 0, 0.5, 1], False), ([1e-12, 0.5, 1, 30], True)]
)
def test_frechet_mean(alpha, zeros, close_powers, rng):
    y, weights = simulate(rng, zeros=zeros)[1], rng.uniform(size=400) * np.arange(400)
    weights[:50] = 0
    for given in (None, weights):
        expected = cb.frechet_mean(y, alpha, weights=given, close_powers=close_powers)
        lazy = None if given is None else cut(given)
        found = cb.frechet_mean(cut(y), alpha, weights=lazy, close_powers=close_powers)
        assert_allclose(found, expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("zeros", "options"),
    [
        (False, {"alpha": [-40, -1, 0, 0.5, 1], "standardize": True}),
        (True, {"alpha": [0.1, 1], "close_powers": True}),
        (True, {"alpha": 30}),
    ],
)
def test_grids_and_far_queries(method, zeros, options, rng):
    (function, grid), (x, y, x_new) = METHODS[method], simulate(rng, zeros=zeros)
    x_new = np.vstack([x_new, [[50, 0], [-1e6, 1e6], [1e200, 0]]])
    assert_as_in_memory(function, x, y, x_new, **grid, **options)


@pytest.mark.parametrize(("p", "n_values"), [(1, 3), (2, 6), (12, 2)])
@pytest.mark.parametrize("standardize", [False, True])
def test_ties_span_partitions(p, n_values, standardize, rng):
    x, y = 1e9 + rng.integers(n_values, size=(400, p)), simulate(rng)[1]
    x_new = np.vstack([x[:20], x[:20] + 0.5])
    options = {"alpha": [0, 1], "k": [1, 3, 50, 150, 400], "standardize": standardize}
    assert_as_in_memory(cb.alpha_knn, x, y, x_new, **options)
    assert_as_in_memory(cb.alpha_knn, x, y, x_new, **options | {"k": 3})


def test_only_the_sum_of_many_tied_rows_travels(rng, monkeypatch):
    received, visit = [], candidates.Candidates.sources
    monkeypatch.setattr(
        candidates.Candidates, "sources", lambda *found: received.append(found[0]) or visit(*found)
    )
    x, y, _ = simulate(rng)
    assert_as_in_memory(cb.alpha_knn, x, y, [[1e200, 0]], k=2)
    counts = [(len(found.rows), found.sums[:, -1].tolist()) for found in received]
    assert counts == [(0, [40, 180, 180]), (0, [400])]  # as offered, and merged


@pytest.mark.parametrize("order", ["random", "sorted", "tied"])
def test_short_offers_from_many_partitions(order, rng, monkeypatch):
    """In sorted rows one partition holds most of a query's neighbours, and is asked again."""
    x, y, x_new = simulate(rng, 1500, p=1)
    x = {"random": rng.permutation(x), "sorted": x, "tied": rng.permutation(x).round(1)}[order]
    offers, search = [], candidates._search
    monkeypatch.setattr(candidates, "_search", lambda *a: offers.append(search(*a)) or offers[-1])
    with dask.config.set(scheduler="synchronous"):
        lazy = [da.from_array(values, chunks=(100, -1)) for values in (x, y)]
        found = cb.alpha_knn(*lazy, x_new, k=[3, 60])
    assert_allclose(found, cb.alpha_knn(x, y, x_new, k=[3, 60]), rtol=1e-9)
    widths = [offer.lists.ids.shape[1] for offer in offers]
    assert max(widths[:15]) < 20
    assert widths[15:] == ([60] * 15 if order == "sorted" else [])


@pytest.mark.parametrize("method", ["knn", "gaussian"])
def test_many_queries_take_several_passes(method, rng, monkeypatch):
    monkeypatch.setattr(spread, "_SMALL_RESULT_CELLS", 3000 if method == "knn" else 150)
    function, grid = METHODS[method]
    assert_as_in_memory(function, *simulate(rng), **grid)


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian"])
def test_summaries_of_dense_partitions_add_to_direct_sums(kernel, rng):
    x, y, _ = simulate(rng, 40_000, p=1, zeros=True)
    x_new, options = np.linspace(-9, 9, 600), {"alpha": [0.5, 1], "h": [0.05, 1], "kernel": kernel}
    found = cb.alpha_kernel(cut(x), cut(y), x_new, **options)
    assert_allclose(found, cb.alpha_kernel(x, y, x_new, **options), rtol=0, atol=1e-9)


def test_frames_keep_their_labels(rng):
    x, y, x_new = simulate(rng)
    x, y = pd.DataFrame(x, columns=[*"uv"]), pd.DataFrame(y, columns=[*"abc"])
    x_new = pd.DataFrame(x_new, np.arange(len(x_new)) + 7, [*"vu"])
    same = pd.testing.assert_frame_equal
    same(cb.alpha_knn(cut(x), cut(y), x_new), cb.alpha_knn(x, y, x_new))
    same(cb.alpha_kernel(cut(x.u), cut(y), x_new, h=1), cb.alpha_kernel(x.u, y, x_new, h=1))
    same(cb.frechet_mean(cut(y), [0, 1]), cb.frechet_mean(y, [0, 1]))
    assert isinstance(lazy := cb.alpha_knn(x, y, cut(x_new)), dd.DataFrame)
    same(lazy.compute(), cb.alpha_knn(x, y, x_new))
    lazy = cb.alpha_knn(x.u, y, cut(x_new.u), k=[1, 2])
    assert_allclose(lazy.compute(), cb.alpha_knn(x.u, y, x_new.u, k=[1, 2]))


@pytest.mark.parametrize("alpha", [0.5, [0, 1]])
def test_fits_predict_lazily(alpha, rng):
    x, y, x_new = simulate(rng)
    knn = cb.fit_alpha_knn(x, y, alpha=alpha, k=[2, 5, 9])
    for fit in (knn, cb.fit_alpha_kernel(x, y, alpha=alpha, h=0.5)):
        for queries in (cut(x_new), da.from_array(x_new, chunks=10)):
            assert isinstance(lazy := fit.predict(queries), da.Array)
            assert_allclose(lazy.compute(), fit.predict(x_new), rtol=1e-9)
        assert lazy.shape == fit.predict(x_new).shape
        with pytest.raises(ValueError, match="x_new has 1 column"):
            fit.predict(cut(x_new[:, 0]))


def test_a_large_fit_is_sent_once(rng):
    x, y, x_new = simulate(rng, 30_000)
    fit, x_new = cb.fit_alpha_knn(x, pd.DataFrame(y)), pd.DataFrame(x_new)
    for lazy in (fit.predict(cut(x_new)), fit.predict(cut(x_new.to_numpy()))):
        sizes = [len(cloudpickle.dumps(task)) for task in dict(lazy.dask).values()]
        assert sum(size > y.nbytes for size in sizes) == 1
        assert_allclose(lazy.compute(), fit.predict(x_new))


def test_bad_input(rng):
    x, y, x_new = simulate(rng)
    with pytest.raises(ValueError, match="k is 401, but x has 400 row"):
        cb.alpha_knn(cut(x), cut(y), x_new, k=401)
    with pytest.raises(ValueError, match="partitioned differently"):
        cb.alpha_knn(cut(x), y, x_new)
    with pytest.raises(ValueError, match="weights are all zero"):
        cb.frechet_mean(cut(y), 1, weights=cut(np.zeros(400)))
    y[43, 1] = 0
    with pytest.raises(ValueError, match="In partition 3: y has a zero at row 3, column 1"):
        cb.alpha_kernel(cut(x), cut(y), x_new, h=1, alpha=0)


def test_what_would_gather_the_rows_is_refused(rng):
    x, y, x_new = map(cut, simulate(rng))
    many = da.ones(200_000), da.ones((200_000, 2))
    for call in (
        lambda: cb.alpha_knn(x, y, x_new),
        lambda: cb.alpha_knn(*many, [0], k=150_000),
        lambda: cb.fit_alpha_kernel(x, y, h=1),
        lambda: cb.tune_alpha_knn(x, y),
    ):
        with pytest.raises(ValueError, match=r"\.compute\(\)"):
            call()
