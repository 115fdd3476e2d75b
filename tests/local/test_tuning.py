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


def weak_signal(rng, n):
    x = rng.normal(size=n)
    return x, cb.clr_inv(np.outer(np.tanh(x), [0, 0.1, -0.1, 0.05, 0]))


@pytest.mark.parametrize(("n", "alpha", "most"), [(20_000, None, 0.0005), (200_000, 1, 0.00015)])
def test_the_default_k_grows_with_the_rows(n, alpha, most, rng):
    (x, mean), (new, truth) = weak_signal(rng, n), weak_signal(rng, 2000)
    best = cb.tune_alpha_knn(x, rng.gamma(5 * mean), alpha=alpha)
    assert cb.kl_divergence(truth, best.predict(new)).mean() < most
    assert best.score < best.constant_score and "k" not in best.on_edge
    assert_array_equal(best.k_grid[:102], [*range(1, 101), 200, 400])


def test_the_default_k_stops_when_the_score_stops_improving(rng):
    x = rng.random(3000)
    y = np.exp(np.c_[np.sin(60 * x), np.zeros(3000)] + rng.normal(0, 0.1, (3000, 2)))
    assert cb.tune_alpha_knn(x, y).k_grid.max() == 100


def test_the_default_k_crosses_a_plateau_of_tied_rows(rng):
    x = np.arange(3000) // 500
    best = cb.tune_alpha_knn(x, rng.gamma(2, size=(3000, 3)), alpha=1)
    assert np.ptp(best.scores[0, best.k_grid < 400]) < 1e-12 and best.k_grid.max() > 500


@pytest.mark.parametrize("tune", TUNERS)
def test_default_tuning_of_the_mines_on_their_hours(tune, data):
    mines = data("mines")
    best = tune(mines["EMP_HRS_TOTAL"], mines.filter(like="PCT_HRS_"))
    assert best.score < best.constant_score


def test_tuning_tries_both_units(data):
    gemas = data("gemas")
    x, y = gemas[["longitude", "latitude", "MeanTemp", "AnnPrec"]], gemas.loc[:, "Al":"Zr"]
    best, raw = cb.tune_alpha_knn(x, y), cb.tune_alpha_knn(x, y, standardize=False)
    assert best.standardize and best.fit.standardize and not raw.standardize
    assert best.score == pytest.approx(0.072, abs=0.002) and raw.score > 0.085


@pytest.mark.parametrize("tune", TUNERS)
@pytest.mark.parametrize("noise", [1e-3, 1e3])
def test_the_better_units_win(tune, noise, rng):
    x = rng.normal(size=(300, 2))
    y = np.exp(np.c_[np.sin(2 * x[:, 0]), np.zeros(300)] + rng.normal(0, 0.1, (300, 2)))
    x[:, 1] *= noise
    best, fixed = tune(x, y), tune(x, y, standardize=noise > 1)
    assert best.standardize == (noise > 1)
    assert_array_equal(best.scores, fixed.scores)
    assert_array_equal(best.predict(x), fixed.predict(x))
    assert not cb.tune_alpha_kernel(x, y, h=[0.3, 1]).standardize


@pytest.mark.parametrize("loss", ["kl", "js"])
@pytest.mark.parametrize("folds", [4, 90])
def test_a_constant_is_scored_on_the_same_folds(loss, folds, problem):
    best = cb.tune_alpha_knn(*problem, loss=loss, folds=folds)

    def constant(x, y, new, *_):
        return np.tile(naive.frechet_mean(y, 1), (len(new), 1))

    right = naive.cross_validate(constant, *problem, [1], [1], best.folds, getattr(naive, loss))
    assert best.constant_score == pytest.approx(right.item(), rel=1e-12)
    assert f"{best.score:.4g}, against {right.item():.4g} for a constant" in repr(best)


def test_limits_are_no_edges(problem):
    assert cb.tune_alpha_knn(*problem, alpha=[1, 9], k=[4]).on_edge == ()
    assert cb.tune_alpha_knn(*problem, alpha=[1], k=[1, 81]).on_edge == ()
    assert cb.tune_alpha_knn(*problem, alpha=[0.9, 9], k=[2, 81]).on_edge == ("alpha", "k")


@pytest.mark.parametrize("tune", TUNERS)
def test_editing_a_result_changes_nothing(tune, problem):
    best = tune(*problem)
    predicted, printed = best.predict(problem[0]), repr(best)
    for value in vars(best).values():
        if isinstance(value, np.ndarray):
            value[...] = 1
    assert_array_equal(best.predict(problem[0]), predicted)
    assert repr(best) == printed
