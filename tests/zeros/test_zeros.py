import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import codanb as cb
from codanb._kernels import censored

from ..strategies import compositions


@pytest.mark.parametrize("method", ["multiplicative", "simple"])
@given(x=compositions(), seed=st.integers(0, 99), axes=st.integers(0, 2))
def test_replace_zeros_equals_its_formula(method, x, seed, axes):
    rng = np.random.default_rng(seed)
    x = x * (rng.random(x.shape) < [1, *[0.6] * (x.shape[1] - 1)])
    delta = rng.uniform(1e-9, 1e-8, x.shape[2 - axes :])
    total, filled = x.sum(axis=1, keepdims=True), np.where(x == 0, delta, x)
    if method == "simple":
        expected = filled * total / filled.sum(axis=1, keepdims=True)
    else:
        expected = np.where(x == 0, delta, x * (2 - filled.sum(axis=1, keepdims=True) / total))
    ours = cb.replace_zeros(x, delta, method=method)
    assert_allclose(ours, expected, rtol=1e-13)
    assert_allclose(ours.sum(axis=1), x.sum(axis=1))


def test_thresholds_are_matched_by_name():
    x = pd.DataFrame({"a": [0, 5], "b": [10, 0]})
    assert_allclose(cb.replace_zeros(x, pd.Series({"b": 2, "a": 1})), [[1, 9], [3, 2]])


def test_impute_counts_equals_a_plain_loop(rng):
    counts = rng.poisson([0.3, 1, 5, 40], (60, 4)) * rng.choice([1, 300], (60, 1))
    shares = counts / counts.sum(axis=1, keepdims=True)
    smallest, expected = np.where(counts > 0, shares, 1).min(axis=0), []
    for row, share in zip(counts, shares, strict=True):
        t = (counts.sum(axis=0) - row) / (counts.sum() - row.sum())
        s = 1 / stats.gmean(t)
        value = t * s / (row.sum() + s)
        value = np.where(value > smallest, 0.65 * smallest, value) * (row == 0)
        expected.append(value + share * (1 - value.sum()))
    assert_allclose(cb.impute_counts(counts), expected, rtol=1e-13)


def test_impute_counts_reference(data, reference):
    ours = cb.impute_counts(data("pigs"))
    pd.testing.assert_frame_equal(ours, reference("pigs_counts"), rtol=1e-12, atol=0)


def test_data_without_zeros_are_unchanged(rng):
    x = rng.integers(1, 9, (1, 4))
    assert_array_equal(cb.impute_below_limit(x, 0.5), x)
    assert_array_equal(cb.replace_zeros(x, 0.5), x)
    assert_array_equal(cb.impute_counts(x), cb.closure(x))


@pytest.mark.parametrize("limit", [-30, -6.01, -5.99, 0, 4])
def test_truncated_moments(limit):
    expected = stats.truncnorm(-np.inf, limit).stats()
    assert_allclose(censored.truncated_moments(float(limit)), expected, rtol=1e-6)


def test_imputed_logs_are_the_true_conditional_means(rng):
    """With many rows, the fit approaches the true model's expectation, found by sampling."""
    root = np.array([[1, 0, 0], [0.7, 0.6, 0], [0.5, -0.4, 0.5]])
    ratios = rng.normal(size=(40_000, 3)) @ root.T
    x = np.exp(np.c_[ratios, np.zeros(len(ratios))])
    limits = np.array([0.8, 0.7, 0, 0])
    ours = np.log(cb.impute_below_limit(np.where(x < limits, 0, x), limits))
    covariance = root @ root.T
    slope = covariance[:2, 2] / covariance[2, 2]
    rest = covariance[:2, :2] - np.outer(slope, covariance[2, :2])
    for row in np.flatnonzero((x[:, :2] < limits[:2]).all(axis=1))[:5]:
        draws = rng.multivariate_normal(slope * ratios[row, 2], rest, 400_000)
        below = draws[(draws < np.log(limits[:2])).all(axis=1)]
        assert_allclose(ours[row, :2], below.mean(axis=0), atol=0.02)


@given(st.integers(0, 999), st.integers(8, 40), st.integers(3, 12))
def test_imputation_respects_limits_units_and_order(seed, n_rows, n_parts):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=(n_rows, n_parts))
    limits = rng.uniform(0.2, 0.6, x.shape)
    hidden = x < limits
    hidden[:2] = hidden[np.arange(n_rows), x.argmax(axis=1)] = False
    x[hidden] = 0
    ours = cb.impute_below_limit(x, limits)
    assert_array_equal(ours[~hidden], x[~hidden])
    assert (ours > 0).all() and (ours < limits)[hidden].all()
    units = 10.0 ** rng.integers(-200, 200, (n_rows, 1))
    assert_allclose(cb.impute_below_limit(x * units, limits * units) / units, ours, rtol=1e-9)
    assert_allclose(
        cb.impute_below_limit(x[::-1, ::-1], limits[::-1, ::-1])[::-1, ::-1], ours, rtol=1e-4
    )


def test_workers_do_not_change_a_bit(rng):
    x = rng.lognormal(size=(20_000, 6)) * [1, 1, 1, 1, 1, 1e3]
    x[x < 0.3] = 0
    assert_array_equal(*(cb.impute_below_limit(x, 0.3, workers=w) for w in (1, 3)))


def test_la_paloma(data):
    x, limits = data("la_paloma"), data("la_paloma_limits").set_index("part")["limit"]
    assert_allclose(
        cb.impute_below_limit(x * 1e-9, limits * 1e-9),
        1e-9 * cb.impute_below_limit(x, limits),
        rtol=1e-10,
    )
    with pytest.warns(cb.ConvergenceWarning, match="did not converge in 2 iterations"):
        cb.impute_below_limit(x, limits, max_iter=2)


def test_censored_gemas_is_recovered(data):
    truth = data("gemas").loc[:, "Al":"Zr"].astype(float)
    limits = truth.quantile(0.3) * truth.columns.isin(["Ba", "Mg", "Mn", "Sr"])
    hidden = (truth < limits).to_numpy()
    errors = np.log(cb.impute_below_limit(truth.mask(hidden, 0), limits) / truth).to_numpy()
    assert np.sqrt(np.mean(errors[hidden] ** 2)) <= 0.335


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: cb.replace_zeros(x, 0), "delta must be a finite positive"),
        (lambda x: cb.replace_zeros(x, [1, -1, 1]), "'b', but delta is -1.* must be positive"),
        (lambda x: cb.replace_zeros(x, 2.01), "over half .* row 1"),
        (lambda x: cb.replace_zeros(x, 4.01, method="simple"), "over half .* row 1"),
        (lambda x: cb.replace_zeros(x, [1, np.inf, 1]), "row 1, column 'b', but delta is inf"),
        (lambda x: cb.replace_zeros(x, x * np.nan), "row 0, column 'c', but delta is nan"),
        (lambda x: cb.replace_zeros(x, [1, 1]), "delta has 2 column"),
        (lambda x: cb.replace_zeros(x, np.ones((2, 3))), "x has 3 rows but delta has 2"),
        (lambda x: cb.impute_counts(x / 2), r"fractional count \(4.5\) at row 0, column 'a'"),
        (lambda x: cb.impute_counts(x * 1e17), "too large to be exact"),
        (lambda x: cb.impute_below_limit(np.tri(999, 400, 1), 1), "398 zeros in row 0.* 300"),
        (lambda x: cb.impute_counts(x), "fewer than 2 positive values in column 'c'"),
        (lambda x: cb.impute_below_limit(x, 1), "fewer than 2 positive values in column 'c'"),
        (lambda x: cb.impute_below_limit(x, [1, 0, 1]), "row 1, column 'b', but limits is 0"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(pd.DataFrame({"a": [9, 8, 7], "b": [4, 0, 4], "c": [0, 0, 2]}))


@pytest.mark.parametrize(("method", "delta"), [("multiplicative", 2), ("simple", 4)])
def test_replacements_may_take_half_of_a_row(method, delta):
    assert_allclose(cb.replace_zeros([8, 0, 0], delta, method=method), [4, 2, 2])


@pytest.mark.parametrize("none", [0, np.nan, -1, np.inf])
@pytest.mark.parametrize("call", [cb.replace_zeros, cb.impute_below_limit])
def test_a_threshold_is_read_only_at_zeros(call, none):
    x = pd.DataFrame([[5, 0, 5], [4, 2, 4], [3, 1, 6]], columns=[*"abc"])
    per_part = [none, 0.5, none]
    for thresholds in (per_part, pd.Series(per_part), np.where(x == 0, 0.5, none)):
        assert_array_equal(call(x, thresholds), call(x, 0.5))


def test_limits_in_another_unit_are_refused():
    percent = pd.DataFrame({"Si": [30, 28, 31, 25], "Ni": [0, 0.002, 0.004, 0], "Cd": 1e-5})
    for in_ppm in (10, [0, 10, 0], np.where(percent == 0, [[10], [0], [0], [12]], np.nan)):
        with pytest.raises(ValueError, match="at least 10 for column 'Ni'.*0.004.*units of x"):
            cb.impute_below_limit(percent, in_ppm)
    # One laboratory's limit may exceed all that another saw, and Cd has no zero to impute.
    limits = np.array([[0.01], [0.001], [0.001], [0.001]]) * np.ones(3)
    assert (cb.impute_below_limit(percent, limits) > 0).all(axis=None)
