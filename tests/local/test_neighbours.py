"""The search finds exactly the rows that a stable sort of all distances finds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from codanb._kernels.nearest import Metric
from codanb._local import neighbours
from codanb._runtime.parallel import row_ranges
from codanb._tables import read_table

from ..naive import local as naive

PREDICTORS = {
    "random": lambda rng, shape: rng.normal(size=shape),
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
    "skewed": lambda rng, shape: rng.lognormal(0, 4, shape),
    "clustered": lambda rng, shape: rng.integers(5, size=(shape[0], 1)) * 1e6 + rng.random(shape),
    "tied": lambda rng, shape: rng.integers(3, size=shape) / 10,
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.1),
    "constant": lambda rng, shape: np.ones(shape),
    "far from the origin": lambda rng, shape: 1e8 + rng.integers(50, size=shape),
}


def search(x, queries, k, metric="euclidean", workers=None):
    found = []
    neighbours.visit_neighbours(
        read_table(x, "x"),
        read_table(queries, "x_new"),
        k,
        Metric(np.ones(x.shape[1]), metric == "euclidean"),
        row_ranges(len(queries), 16),
        lambda start, stop, best: best.ids,
        found.append,
        workers,
    )
    return np.concatenate(found)


def draw(kind, rng, n, p):
    x = PREDICTORS[kind](rng, (n, p))
    return x, np.vstack([x[::97][:15], PREDICTORS[kind](rng, (15, p)) + 0.05, x[:4] * -30 + 9])


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("p", [1, 2, 5, 20])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_equals_brute_force(kind, p, metric, rng):
    x, queries = draw(kind, rng, 3000, p)
    expected = naive.neighbours(x, queries, 3000, metric)
    for k in (1, 7, 300, 3000):
        np.testing.assert_array_equal(search(x, queries, k, metric), expected[:, :k])
        np.testing.assert_array_equal(search(x, queries[::9], k, metric), expected[::9, :k])


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("tree", [True, False], ids=["tree", "screen"])
@pytest.mark.parametrize("carried", [0, 10**6], ids=["kept", "streamed"])
def test_each_strategy_over_many_shards(kind, tree, carried, rng, monkeypatch):
    monkeypatch.setattr(neighbours, "_LARGEST_SHARD_CELLS", 900)
    monkeypatch.setattr(neighbours, "_MOST_STREAMED_NEIGHBOURS", carried)
    monkeypatch.setattr(neighbours, "tree_would_prune", lambda *_: tree)
    x, queries = draw(kind, rng, 4001, 3)
    for k, workers in ((1, 1), (40, 3), (700, 2)):
        for metric in ("euclidean", "manhattan"):
            expected = naive.neighbours(x, queries, k, metric)
            np.testing.assert_array_equal(search(x, queries, k, metric, workers), expected)


@given(st.data(), st.integers(1, 200), st.integers(1, 8))
def test_any_small_table(data, n, p):
    values = st.sampled_from([0.0, -0.0, 0.1, 0.2, 0.3, 1.0, -1.0, 1e8, 1e-8])
    x = data.draw(arrays(float, (n, p), elements=values))
    queries = data.draw(arrays(float, (20, p), elements=values))
    k = data.draw(st.integers(1, n))
    np.testing.assert_array_equal(search(x, queries, k), naive.neighbours(x, queries, k))


def test_rows_as_queries_do_not_make_a_tree_look_good(rng):
    x = read_table(rng.normal(size=(40_000, 30)), "x")
    assert not neighbours.tree_would_prune(x, x, 3, Metric(np.ones(30), True))


@pytest.mark.parametrize("kind", PREDICTORS)
def test_many_queries_searched_in_the_trees_order(kind, rng, monkeypatch):
    monkeypatch.setattr(neighbours, "_UNCACHED_CELLS", 0)
    x, queries = PREDICTORS[kind](rng, (900, 2)), PREDICTORS[kind](rng, (1001, 2))
    np.testing.assert_array_equal(search(x, queries, 5, workers=2), naive.neighbours(x, queries, 5))
