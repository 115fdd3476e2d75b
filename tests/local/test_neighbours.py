"""Every path of α-kNN gives the rows the weights that a sort of all distances gives them."""

import importlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb
from codanb._kernels import groups
from codanb._local import balls, neighbours, shards, sources

from ..naive import local as naive
from .shapes import PREDICTORS, draw, spy

knn = importlib.import_module("codanb._local.alpha_knn")
METRICS = ["euclidean", "manhattan"]


def parts(n):
    return np.random.default_rng(1).gamma(2, size=(n, 3))


def expected(x, queries, ks, metric="euclidean"):
    return [naive.alpha_knn(x, parts(len(x)), queries, 0.5, k, metric) for k in ks]


def predict(x, queries, ks, **options):
    return cb.alpha_knn(x, parts(len(x)), queries, alpha=0.5, k=ks, **options)


def only_balls(patch):
    patch.setattr(knn.NearestRows, "_count_listed", lambda *_: 0)
    patch.setattr(knn, "SHORT_LIST", 1)


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("p", [1, 2, 5, 20])
@pytest.mark.parametrize("metric", METRICS)
def test_equals_brute_force(kind, p, metric, rng):
    (x, queries), ks = draw(kind, rng, 2000, p), [1, 7, 300, 2000]
    right = np.array(expected(x, queries, ks, metric))
    assert_allclose(predict(x, queries, ks, metric=metric), right, rtol=1e-12)
    assert_allclose(predict(x, queries[::9], ks, metric=metric), right[:, ::9], rtol=1e-12)
    for k, own in zip(ks, right, strict=True):
        fit = cb.fit_alpha_knn(x, parts(2000), alpha=0.5, k=k, metric=metric)
        assert_allclose(fit.predict(queries), own, rtol=1e-12)


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("tree", [True, False], ids=["tree", "screen"])
def test_many_shards(kind, tree, rng, monkeypatch):
    monkeypatch.setattr(neighbours, "SHARD_ROWS", 300)
    monkeypatch.setattr(shards, "SHARD_CELLS", 900)
    monkeypatch.setattr(neighbours, "_ROWS_PER_FEW_QUERIES", 0)
    monkeypatch.setattr(neighbours, "tree_would_prune", lambda *_: tree)
    monkeypatch.setattr(sources, "has_group", lambda *_: False)
    streams = spy(monkeypatch, shards, "_stream")
    x, queries = draw(kind, rng, 2001, 3)
    for metric in METRICS:
        one, three = (predict(x, queries, [1, 40], metric=metric, workers=w) for w in (1, 3))
        assert_allclose(one, expected(x, queries, [1, 40], metric), rtol=1e-12)
        assert_array_equal(one, three)
    assert len(streams[0][1]) > 3


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("p", [2, 30])
def test_many_queries(kind, p, rng):
    x, queries = PREDICTORS[kind](rng, (300, p)), PREDICTORS[kind](rng, (1100, p))
    ours = predict(x, queries, [5], workers=2)
    assert_allclose(ours[:, ::7], expected(x, queries[::7], [5]), rtol=1e-12)


@pytest.mark.parametrize("kind", PREDICTORS)
def test_balls_in_small_pieces(kind, rng, monkeypatch):
    only_balls(monkeypatch)
    monkeypatch.setattr(balls, "_ENTRIES_AT_ONCE", 200)
    monkeypatch.setattr(sources, "_CACHED_CELLS", 200)
    monkeypatch.setattr(balls, "rows_per_task", lambda _: 7)
    (x, queries), ks = draw(kind, rng, 2000, 2), [1, 30, 999, 2000]
    assert_allclose(predict(x, queries, ks), expected(x, queries, ks), rtol=1e-12)


@given(st.data(), st.integers(1, 200), st.integers(1, 8), st.booleans())
def test_any_small_table(data, n, p, by_balls):
    values = st.sampled_from([0.0, -0.0, 0.1, 0.2, 0.3, 1.0, -1.0, 1e8, 1e-8])
    x = data.draw(arrays(float, (n, p), elements=values))
    queries = data.draw(arrays(float, (20, p), elements=values))
    ks = data.draw(st.lists(st.integers(1, n), min_size=1, max_size=3))
    with pytest.MonkeyPatch.context() as patch:
        if by_balls:
            only_balls(patch)
        assert_allclose(predict(x, queries, ks), expected(x, queries, ks), rtol=1e-12)


@pytest.mark.parametrize("kind", ["random", "skewed", "tied", "mostly zero"])
@pytest.mark.parametrize("n_folds", [3, 40, 400])
@pytest.mark.parametrize(("p", "by_balls"), [(1, True), (2, True), (2, False), (25, False)])
def test_tuning_hides_each_rows_own_fold(kind, n_folds, p, by_balls, rng, monkeypatch):
    if by_balls:
        only_balls(monkeypatch)
    x, y, ks = PREDICTORS[kind](rng, (400, p)), parts(400), [2, 90]
    standardize = kind in ("random", "skewed")  # the ties of the others depend on the last bit
    best = cb.tune_alpha_knn(x, y, alpha=[0.5], k=ks, folds=n_folds, standardize=standardize)
    right = naive.cross_validate(
        naive.alpha_knn, x, y, [0.5], ks, best.folds, naive.kl, standardize
    )
    assert_allclose(best.scores, right, rtol=1e-10)


@pytest.mark.parametrize("alpha", [-40, 0, 40])
@pytest.mark.parametrize("k", [10, 700])
def test_ties_and_balls_at_any_alpha(alpha, k, rng):
    x, y = np.r_[np.zeros(600), rng.normal(size=900).round(2)], parts(1500)
    fit = cb.fit_alpha_knn(x, y, alpha=alpha, k=k, close_powers=True)
    right = naive.alpha_knn(x, y, x[595:615], alpha, k, close_powers=True)
    assert_allclose(fit.predict(x[595:615]), right, rtol=1e-11)


@pytest.mark.parametrize("kind", ["random", "tied"])
def test_a_grid_of_k_in_many_pieces(kind, rng, monkeypatch):
    monkeypatch.setattr(knn, "_CACHED_CELLS", 0)
    (x, queries), ks = draw(kind, rng, 2000, 2), [3, 1, 3, 2, 9]
    assert_allclose(predict(x, queries, ks), expected(x, queries, ks), rtol=1e-12)


def test_a_year_of_mines_gets_its_mean(data):
    mines = data("mines")
    for rows in (mines, mines.sort_values("PCT_HRS_STRIP")):
        hours = rows.filter(like="PCT_HRS_")
        mean = cb.closure(hours[rows["YEAR"] == 2015]).mean()
        assert mean["PCT_HRS_STRIP"] == pytest.approx(0.68, abs=0.005)
        assert_allclose(cb.alpha_knn(rows["YEAR"], hours, [2015], k=100).iloc[0], mean, rtol=1e-12)


@pytest.mark.parametrize("standardize", [False, True])
def test_the_order_of_the_rows_does_not_matter(standardize, rng):
    line = np.arange(17) * 0.37 + 5
    x = np.array(np.meshgrid(line, line)).reshape(2, -1).T.repeat(2, axis=0)
    y, folds = parts(len(x)), np.arange(len(x)) % 2

    def results(order):
        options = {"alpha": [0, 1], "k": [1, 3, 8, 200], "standardize": standardize}
        scores = cb.tune_alpha_knn(x[order], y[order], folds=folds[order], **options).scores
        return np.append(cb.alpha_knn(x[order], y[order], x, **options), scores)

    first = results(np.arange(len(x)))
    for _ in range(8):
        assert_allclose(results(rng.permutation(len(x))), first, rtol=1e-12)


def test_a_large_group_is_summed_once(rng, monkeypatch):
    x = np.r_[np.zeros(20_000), rng.normal(size=1000)]
    calls = spy(monkeypatch, sources.Sources, "responses")
    predict(x, rng.normal(0, 1e-4, 3000), [50])
    assert len(x) / 2 < sum(ids.size for _, ids in calls) < 1.1 * len(x)


def test_rows_with_one_hash_are_not_taken_as_equal(rng, monkeypatch):
    monkeypatch.setattr(groups, "hash_rows", lambda rows, out: out.fill(7))
    x, queries = draw("tied", rng, 500, 2)
    assert_allclose(predict(x, queries, [9]), expected(x, queries, [9]), rtol=1e-12)


def test_rows_as_queries_do_not_make_a_tree_look_good(rng, monkeypatch):
    x, screens = rng.normal(size=(40_000, 30)), spy(monkeypatch, neighbours, "screen_rows")
    cb.fit_alpha_knn(x, parts(len(x)), k=3).predict(x[:1])
    assert screens


@pytest.mark.parametrize("p", [1, 30])
def test_distances_that_overflow_tie(p, rng):
    x, y = rng.normal(size=(50, p)), parts(50)
    for standardize in (False, True):
        ours = cb.alpha_knn(x, y, np.full((1, p), 1e300), k=3, standardize=standardize)
        assert_allclose(ours[0], cb.frechet_mean(y, 1))


def test_an_outlier_that_would_swamp_all_other_gaps_is_refused():
    x, y = np.append(np.arange(99) / 100, 1e240), parts(100)
    assert_allclose(cb.alpha_knn(x, y, x[:9], k=1), cb.closure(y[:9]))
    x[-1] = 1e290
    with pytest.raises(ValueError, match=r"so large .* row 99"):
        cb.alpha_knn(x, y, x[:9], k=1)
