"""What the regressions share: derivatives, the Newton loop, and the test for separation."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import codanb as cb
from codanb._fitting import newton
from codanb._fitting.count_fit import CountModel, Counts
from codanb._fitting.design import build_design
from codanb._fitting.kl_fit import fit_kl
from codanb._tables import read_table, read_vector

from ..naive import regression as naive


def assert_derivatives(expand, point, h=1e-5):
    here = expand(point)
    pairs = [(expand(point + step), expand(point - step)) for step in h * np.eye(len(point))]
    gradient = [(up.loss - down.loss) / (2 * h) for up, down in pairs]
    hessian = [(up.gradient - down.gradient) / (2 * h) for up, down in pairs]
    assert_allclose(here.gradient, gradient, rtol=1e-5, atol=1e-5)
    assert_allclose(np.tril(here.hessian), np.tril(hessian), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dispersion", [0, 1e-4, 0.05, 1, 40])
def test_count_derivatives(rng, dispersion):
    design = build_design(read_table(rng.normal(size=(300, 5)), "x"), None)
    y = read_vector(rng.negative_binomial(1, 0.1, 300), "y")
    model = CountModel(design, design.matrix(0, 300), y, rng.normal(size=300))
    coef = rng.normal(0, 0.3, 6)
    if dispersion:
        assert_derivatives(model.expand_negbin, np.append(coef, np.log(dispersion)))
    else:
        assert_derivatives(model.expand_coef, coef)


def test_kl_derivatives(rng):
    design = build_design(read_table(rng.normal(size=(300, 2)), "x"), None)
    loss, _ = fit_kl(design, read_table(rng.dirichlet([1, 3, 1, 1], 300), "y"))
    assert_derivatives(loss.expand, rng.normal(size=9))


@pytest.mark.parametrize("dispersion", [1e-14, 1e-6, 0.02, 1, 300])
@pytest.mark.parametrize(("y", "mean"), [(0, 3), (1, 1e-9), (7, 5), (2, 1e7), (10**6, 999_000)])
def test_count_likelihood_keeps_its_digits(y, mean, dispersion):
    with mpmath.workdps(60):
        r, gamma = 1 / mpmath.mpf(dispersion), mpmath.loggamma
        exact = gamma(y + r) - gamma(r) - gamma(y + 1) + r * mpmath.log(r / (r + mean))
        exact += y * mpmath.log(mean / (r + mean))
    (loss,) = Counts(np.array([y]), None).losses(np.log([mean]), np.array([dispersion]))
    assert -loss == pytest.approx(float(exact), rel=1e-12, abs=1e-14 * (y + 1))


def test_newton_leaves_a_concave_start():
    def expand(point):
        return newton.Expansion(-np.cos(point[0]), np.sin(point), np.cos(point)[None])

    minimum = newton.minimise(expand, np.array([3.0]), 1.0)
    assert minimum.converged
    assert np.cos(minimum.point[0]) == pytest.approx(1, abs=1e-15)


def test_a_fit_that_is_cut_short_says_so(monkeypatch, rng):
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    parts = rng.dirichlet([2, 2, 2], 50)
    with pytest.warns(cb.ConvergenceWarning, match="kl_regression"):
        assert "NOT converged" in repr(cb.kl_regression(parts[:, 0], parts))
    with pytest.warns(cb.ConvergenceWarning, match="glm"):
        assert not cb.glm(parts, rng.poisson(9 * parts[:, 0]), family="negbin").converged


@pytest.mark.parametrize("family", ["poisson", "negbin", "binomial", "kl"])
@settings(max_examples=80)
@given(seed=st.integers(0, 10**6))
def test_separation_agrees_with_linear_programming(family, seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(8, 30)
    parts, others = rng.dirichlet([2, 2], n), rng.poisson(0.4, (n, 2))
    x = np.column_stack([others, cb.ilr(parts)])
    assume(np.linalg.matrix_rank(naive.with_intercept(x)) == 4)
    if family == "kl":
        y = cells = rng.multinomial(rng.integers(1, 4), [0.5, 0.3, 0.2], n)
    elif family == "binomial":
        y = x[:, 2] + rng.normal(0, 0.5, n) > 0
        cells = np.column_stack([~y, y]).astype(int)
    else:
        y = rng.negative_binomial(0.5, 0.45, n)
        cells = y[:, None]
    assume(cells.any(axis=0).all())

    def fit():
        if family == "kl":
            return cb.kl_regression(x, y)
        return cb.glm(parts, y, family=family, covariates=others)

    if naive.is_separated(x, cells):
        with pytest.raises(ValueError, match="separated"):
            fit()
    else:
        assert fit().converged


def test_separation_names_the_column_among_many_rows(rng):
    x = pd.DataFrame({"depth": rng.normal(size=100_000), "dry": 0.0})
    y = pd.DataFrame(rng.dirichlet([2, 2, 2], len(x)), columns=["sand", "silt", "clay"])
    x.loc[77_777, "dry"], y.loc[77_777, "sand"] = 1, 0
    with pytest.raises(ValueError, match="in x, column 'dry' can.*row 77777, column 'sand'"):
        cb.kl_regression(x, y)
    counts = rng.poisson(3, len(x)) * (x["dry"] == 0)
    with pytest.raises(ValueError, match="design, column 'dry' can.*row 77777"):
        cb.glm(y + 0.1, counts, family="negbin", covariates=x)
