"""The lasso at given penalties is the minimum of its objective."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb
from codanb._glm.lasso import solver
from codanb._kernels import lasso_algebra as algebra

from ...naive import lasso as naive

FAMILIES = ["gaussian", "binomial", "poisson"]
each_family = pytest.mark.parametrize("family", FAMILIES)


def assert_optimal(fit, x, y, tolerance=1e-6, **options):
    coef = fit.coef.to_numpy()
    eta = fit.intercept + np.log(x) @ coef
    assert fit.converged
    assert coef.sum() == sum(coef[::-1]) == 0
    found = naive.violation(fit.family, x, y, eta, coef, fit.penalty, fit.l1_ratio, **options)
    assert found < tolerance


def test_reference_minima(data, reference):
    crohn = data("crohn")
    y = crohn.pop("crohn")
    for row in reference("crohn_lasso").itertuples():
        fit = cb.lasso(crohn, y, family=row.family, penalty=row.penalty, l1_ratio=row.l1_ratio)
        eta = fit.predict(crohn, link=True)
        found = naive.objective(row.family, y, eta, fit.coef, row.penalty, row.l1_ratio)
        assert found == pytest.approx(row.objective, abs=1e-9)
        assert len(fit.selected) == row.n_selected
        assert fit.coef["g__Roseburia"] == pytest.approx(row.g__Roseburia, abs=2e-6)
    assert cb.lasso(crohn, y, family="binomial").path.index[0] == pytest.approx(0.303463, abs=1e-6)


@each_family
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
def test_against_a_general_solver(rng, family, l1_ratio):
    x, y = naive.simulate(rng, 60, 7, family)
    fit = cb.lasso(x, y, family=family, penalty=0.06, l1_ratio=l1_ratio)
    intercept, coef = naive.solve(family, x, y, 0.06, l1_ratio)
    assert_allclose(fit.coef, coef, atol=1e-5)
    assert fit.intercept == pytest.approx(intercept, abs=1e-4)
    assert fit.selected == np.flatnonzero(np.abs(coef) > 1e-6).tolist()


@given(
    seed=st.integers(0, 10**6),
    family=st.sampled_from(FAMILIES),
    n_rows=st.sampled_from([3, 9, 40, 1100]),
    n_parts=st.sampled_from([2, 3, 11, 150]),
    penalty=st.sampled_from([3.0, 0.1, 1e-2, 1e-4]),
    l1_ratio=st.sampled_from([1.0, 1.0, 0.5, 0.02]),
    rounded=st.booleans(),
)
def test_every_fit_is_optimal(seed, family, n_rows, n_parts, penalty, l1_ratio, rounded):
    rng = np.random.default_rng(seed)
    x, y = naive.simulate(rng, n_rows, n_parts, family)
    x, y[:2] = np.round(x / 5) + 0.5 if rounded else x, (0, 1)
    weights = rng.uniform(0.1, 3, n_rows)
    fit = cb.lasso(x, y, family=family, penalty=penalty, l1_ratio=l1_ratio, weights=weights)
    assert_optimal(fit, x, y, weights=weights)


@each_family
@pytest.mark.parametrize("shape", [(50, 400), (300, 20)])
def test_the_default_path(rng, family, shape):
    x, y = naive.simulate(rng, *shape, family)
    path = cb.lasso(x, y, family=family).path
    start = np.ptp((y - y.mean()) @ np.log(x)) / (2 * len(y))
    assert_allclose(path.index, start * np.geomspace(1, 0.01 if shape[0] < shape[1] else 1e-4, 100))
    assert not path.iloc[0].any()
    assert not path.sum(axis=1).any()
    assert len(cb.lasso(x, y, family=family, penalty=start * (1 - 1e-6)).selected) == 2
    for penalty, coef in path.iloc[1::14].iterrows():
        alone = cb.lasso(x, y, family=family, penalty=penalty)
        assert_optimal(alone, x, y)
        assert_allclose(coef, alone.coef, atol=1e-5)


@each_family
@pytest.mark.parametrize("shape", [(40, 100), (400, 12)])
def test_order_and_row_totals_do_not_matter(rng, family, shape):
    x, y = naive.simulate(rng, *shape, family)
    rows, parts = rng.permutation(shape[0]), rng.permutation(shape[1])
    other = x[rows][:, parts] * 10 ** rng.uniform(-100, 100, (len(x), 1))
    fit = cb.lasso(x, y, family=family, penalty=0.03)
    shuffled = cb.lasso(other, y[rows], family=family, penalty=0.03)
    assert_array_equal(shuffled.coef != 0, fit.coef[parts] != 0)
    assert_allclose(shuffled.coef, fit.coef[parts], atol=1e-7)
    assert_allclose(shuffled.predict(other), fit.predict(x)[rows], atol=1e-6)


@each_family
def test_proportional_parts_share_their_coefficient(rng, family):
    x, y = naive.simulate(rng, 80, 10, family)
    single = cb.lasso(x, y, family=family, penalty=0.05).coef
    copies = cb.lasso(np.c_[x, 3 * x[:, :1], x[:, :1]], y, family=family, penalty=0.05).coef
    assert_allclose(copies[[0, 10, 11]], single[0] / 3, rtol=1e-4)
    assert_allclose(copies[1:10], single[1:], atol=1e-6)


@pytest.mark.parametrize("difference", [1e-3, 1e-7, 1e-9])
def test_parts_that_nearly_agree(rng, difference):
    for _ in range(10):
        x, y = naive.simulate(rng, 40, 100, "gaussian")
        x = np.c_[x, x * (1 + difference * rng.normal(size=x.shape))]
        assert_optimal(cb.lasso(x, y, family="gaussian", penalty=1e-5), x, y, tolerance=1e-5)


@each_family
@pytest.mark.parametrize("n_parts", [8, 200])
def test_covariates_and_exposure_are_free(rng, family, n_parts):
    x, y = naive.simulate(rng, 120, n_parts, family)
    covariates = pd.DataFrame(
        {"site": rng.choice(list("abc"), 120), "age": rng.normal(5e4, 1e3, 120)}
    )
    exposure = rng.uniform(0.5, 9, 120) if family == "poisson" else None
    fit = cb.lasso(x, y, family=family, penalty=0.05, covariates=covariates, exposure=exposure)
    assert list(fit.covariate_coef.index) == ["site[b]", "site[c]", "age"]
    free = np.array([covariates.site == "b", covariates.site == "c", covariates.age], float)
    eta = fit.intercept + fit.covariate_coef.to_numpy() @ free + np.log(x) @ fit.coef.to_numpy()
    eta += 0 if exposure is None else np.log(exposure)
    assert_allclose(
        fit.predict(x, covariates=covariates, exposure=exposure),
        naive.MEANS[family](eta),
        atol=1e-9,
    )
    free[2] = (free[2] - 5e4) / 1e3
    assert naive.violation(family, x, y, eta, fit.coef.to_numpy(), 0.05, free=free) < 1e-6


@each_family
def test_a_tiny_penalty_gives_glm(rng, family):
    x, y = naive.simulate(rng, 300, 6, family)
    effects = cb.glm(x, y, family=family).part_effects()
    assert_allclose(cb.lasso(x, y, family=family, penalty=1e-300).coef, effects.coef, atol=1e-7)


@pytest.mark.parametrize("shape", [(200, 5), (60, 300)])
def test_separated_data(rng, shape):
    x = rng.lognormal(size=shape)
    y = (x[:, 0] > x[:, 1]) * 1.0
    assert_optimal(cb.lasso(x, y, family="binomial", penalty=1e-6), x, y)
    assert {0, 1} <= set(cb.lasso(x, y, family="binomial").selected)


@pytest.mark.parametrize("shape", [(30, 60), (200, 8)])
def test_the_units_of_y_and_of_the_logs_do_not_matter(rng, shape):
    x, y = naive.simulate(rng, *shape, "gaussian")
    coef = cb.lasso(x, y, family="gaussian").coef
    for unit, origin in [(1e-60, 0), (1e60, 0), (1, 1e7)]:
        assert_allclose(
            cb.lasso(x, y * unit + origin, family="gaussian").coef / unit, coef, atol=1e-6
        )
    assert_allclose(cb.lasso(x**1e-5, y, family="gaussian").coef * 1e-5, coef, atol=1e-4)


def test_huge_counts(rng):
    x = rng.lognormal(size=(100, 30))
    y = rng.poisson(1e9 * x[:, 0] / x[:, 1]).astype(float)
    fit = cb.lasso(x, y, family="poisson", penalty=1e5)
    assert_optimal(fit, x, y)
    assert_allclose(fit.coef[:2], [1, -1], atol=1e-3)


@each_family
def test_more_active_parts_than_rows(rng, family, monkeypatch):
    monkeypatch.setattr(solver, "_FIRST_ROOM", 3)
    monkeypatch.setattr(solver, "_CELLS_PER_CALL", 1)
    x, y = naive.simulate(rng, 25, 300, family)
    fit = cb.lasso(x, y, family=family, penalty=0.1, l1_ratio=0.05)
    assert len(fit.selected) > 50
    assert_optimal(fit, x, y)


def test_twenty_thousand_parts(rng):
    x, y = naive.simulate(rng, 100, 20_000, "gaussian")
    assert_optimal(cb.lasso(x, y, family="gaussian", penalty=0.02), x, y)


def test_a_fit_that_does_not_settle_says_so(rng, monkeypatch):
    monkeypatch.setattr(solver, "_TOLERANCE", -1.0)
    x, y = naive.simulate(rng, 30, 4, "binomial")
    with pytest.warns(cb.ConvergenceWarning, match="lasso did not converge") as caught:
        fit = cb.lasso(x, y, family="binomial", penalty=0.1)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert "not converged" in repr(fit)


@pytest.mark.parametrize("size", [1, 4, 7, 22])
def test_the_factor_follows_its_columns(rng, size):
    design, weights = rng.normal(size=(30, 1500)), rng.random(1500)
    columns, upper = rng.permutation(30)[:size], np.zeros((25, 25))
    for first, stop in [(0, size // 3), (size // 3, size)]:
        algebra.append_to_factor(
            upper, first, algebra.gram_rows(design, columns[:stop], first, weights)
        )
    right = rng.normal(size=size)
    solved = np.array([right, right])
    algebra.solve_lower(upper, size, solved)
    algebra.drop_from_factor(upper, size, size // 2, solved)
    algebra.solve_upper(upper, size - 1, solved[0])
    kept = design[np.delete(columns, size // 2)]
    assert_allclose(
        (kept * weights) @ kept.T @ solved[0, :-1], np.delete(right, size // 2), rtol=1e-7
    )
