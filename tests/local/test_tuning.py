import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb

from ..naive import local as naive
from ..strategies import compositions

TUNERS = [cb.tune_alpha_knn, cb.tune_alpha_kernel]


@pytest.fixture
def problem(rng):
    x = rng.normal(size=(90, 2)) * [1, 5]
    return x, np.exp(np.c_[np.sin(x), x[:, 0]] + rng.normal(0, 0.3, (90, 3)))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("loss", ["kl", "js"])
@pytest.mark.parametrize(
    ("tune", "plain", "grid"),
    [
        (cb.tune_alpha_knn, naive.alpha_knn, {"k": [18, 1, 4]}),
        (cb.tune_alpha_kernel, naive.alpha_kernel, {"h": [0.003, 0.7, 4]}),
    ],
)
def test_scores_equal_a_plain_loop(tune, plain, grid, loss, zeros, standardize, problem, rng):
    x, y = problem
    if zeros:
        y[:, 1:] *= rng.random((90, 2)) < 0.7
    alphas = [0.3, 1] if zeros else [-1, 0, 0.5]
    folds = rng.permutation(["a"] * 70 + ["b"] * 19 + ["c"])
    best = tune(x, y, alpha=alphas, folds=folds, loss=loss, standardize=standardize, **grid)
    ((name, sizes),) = grid.items()
    expected = naive.cross_validate(
        plain, x, y, alphas, sizes, folds, getattr(naive, loss), standardize
    )
    assert_allclose(best.scores, expected, rtol=1e-9)
    assert np.isinf(expected).any() == (zeros and loss == "kl")
    row, cell = alphas.index(best.alpha), sizes.index(getattr(best, name))
    assert expected[row, cell] == pytest.approx(
        expected.min(), rel=1e-12
    )  # at k = 1 all alphas tie
    scaled = x / x.std(axis=0) if standardize else x
    assert_allclose(best.predict(x[:5]), plain(scaled, y, scaled[:5], best.alpha, sizes[cell]))


@given(compositions(min_rows=4), st.integers(2, 4), st.integers(0, 99))
def test_numbered_folds_are_even_and_give_their_labels_scores(y, n_folds, seed):
    x = np.arange(len(y))
    best = cb.tune_alpha_knn(x, y, alpha=[0, 1], folds=n_folds, rng=seed)
    assert len(np.bincount(best.folds)) == n_folds and np.ptp(np.bincount(best.folds)) <= 1
    expected = naive.cross_validate(
        naive.alpha_knn, x, y, [0, 1], best.k_grid, best.folds, naive.kl
    )
    assert_allclose(best.scores, expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("tune", TUNERS)
def test_repeatable_for_any_workers(tune, rng):
    x, y = rng.random((900, 2)), rng.random((900, 3))
    one, three = (tune(x, y, folds=3, workers=w).scores for w in (1, 3))
    assert_array_equal(one, three)
    assert not np.array_equal(one, tune(x, y, folds=3, rng=1).scores)


@pytest.mark.parametrize("tune", TUNERS)
def test_result_pickles_and_owns_its_data(tune, problem):
    x, y = pd.DataFrame(problem[0], columns=["u", "v"]), pd.DataFrame(problem[1], columns=[*"abc"])
    best, new = tune(x, y), x.iloc[3:6].copy()
    expected = best.predict(new)
    x.iloc[:], y.iloc[:] = 1.0, 1.0
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(best)).predict(new[["v", "u"]]), expected
    )
    assert list(expected.columns) == [*"abc"] and list(expected.index) == [3, 4, 5]
    assert best.scores.loc[best.alpha, getattr(best, best.parameter)] == best.score


def test_default_grids_fit_the_data(problem):
    x, y = problem
    assert cb.tune_alpha_knn(x, y).alpha_grid.min() == -1
    assert cb.tune_alpha_knn(x, y).k_grid.max() == 81
    small, large = cb.tune_alpha_kernel(x, y), cb.tune_alpha_kernel(1e6 * x + 1e7, y)
    assert_allclose(large.h_grid, 1e6 * small.h_grid)
    assert_allclose(large.scores, small.scores, rtol=1e-8)
    y[0, 0] = 0
    assert cb.tune_alpha_knn(x, y).alpha_grid.min() > 0


@pytest.mark.parametrize("tune", TUNERS)
def test_default_calls_on_real_data_with_zeros(tune, data):
    glacial, gemas = data("glacial"), data("gemas").dropna(subset=["sand", "silt", "clay"])
    for x, y in [
        (glacial["Count"], glacial.iloc[:, :4]),
        (gemas[["MeanTemp", "AnnPrec"]], gemas.loc[:, "sand":"LOI"]),
    ]:
        best = tune(x, y)
        assert best.score < 1.05 * cb.kl_divergence(y, cb.frechet_mean(y, 1)).mean()
        assert_allclose(best.predict(x).sum(axis=1), 1)


def test_the_edge_is_reported(problem):
    assert "edge in k:" in repr(cb.tune_alpha_knn(*problem, alpha=1, k=[40, 50, 60]))
    assert "edge" not in repr(cb.tune_alpha_knn(*problem, alpha=1, k=[1, 4, 60]))


@pytest.mark.parametrize("tune", TUNERS)
def test_infinite_everywhere_points_to_js(tune, problem):
    x, y = problem
    y[1:, 0] = 0
    with pytest.raises(ValueError, match='loss="js"'):
        tune(x, y)
    assert np.isfinite(tune(x, y, loss="js").scores).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be a whole number, at least 2"),
        ({"folds": 91}, "folds is 91, but x has 90"),
        ({"folds": [0, 1]}, "x has 90 rows but folds has 2"),
        ({"folds": ["a"] * 90}, "only one label"),
        ({"folds": ["a", "b", None] * 30}, "missing label at row 2"),
        ({"folds": ["a", "b", np.nan] * 30}, "missing label at row 2"),
        ({"folds": [(np.arange(9), np.arange(9, 90))] * 2}, "one label for each row"),
        ({"k": [82]}, "smallest training set has 81"),
        ({"loss": "mse"}, "loss must be one of"),
    ],
)
def test_bad_options(problem, options, message):
    with pytest.raises(ValueError, match=message):
        cb.tune_alpha_knn(*problem, **options)


def test_default_bandwidths_reach_the_bulk_of_a_skewed_predictor(rng):
    x = rng.lognormal(0, 2.5, 1000)
    y = np.exp(np.c_[np.sin(3 * np.log(x)), np.zeros(1000)] + rng.normal(0, 0.1, (1000, 2)))
    wide = cb.tune_alpha_kernel(x, y, h=np.geomspace(1e-4, 1e4, 40))
    assert cb.tune_alpha_kernel(x, y).score < 1.1 * wide.score
