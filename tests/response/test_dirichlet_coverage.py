"""Intervals of the Dirichlet regressions cover a known truth, in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

import codanb as cb

from ..naive import dirichlet as naive
from .test_dirichlet import both, regress


def covers(table, truth):
    return (np.asarray(table["lower"]) < truth) & (truth < np.asarray(table["upper"]))


def simulate(counts, x, n_parts, varying, n_runs, options=lambda rng: {}, copied=slice(None)):
    """Percent coverage of the mean's coefficients and of the precision's. Rows may be `copied`."""
    rng, design, hits = np.random.default_rng(0), naive.with_intercept(x), []
    mean = np.column_stack([np.linspace(-1, 0.5, n_parts - 1), np.full(n_parts - 1, 0.3)])
    truth = np.append(mean, [3.5, 0.3][: 1 + varying])
    a = naive.concentrations(truth, design, design[:, : 1 + varying])
    for _ in range(n_runs):
        y = naive.draw(rng, a, rng.integers(200, 2000, len(x)) if counts else None)
        precision = x[copied] if varying else None
        fit = regress(counts, x[copied], y[copied], precision=precision, **options(rng))
        hits.append(covers(fit._summary(0.95), truth))
    shares = 100 * np.mean(hits, axis=0)
    return np.array([shares[: mean.size].mean(), shares[mean.size :].mean()])


@both
@pytest.mark.parametrize(("n", "n_parts", "varying"), [(200, 4, True), (10, 8, False)])
def test_model_errors(counts, n, n_parts, varying):
    x = stats.norm.ppf((np.arange(n) + 0.5) / n) if varying else 1.0 * (np.arange(n) < 4)
    coverage = simulate(counts, x, n_parts, varying, 600)
    assert ((coverage >= 93) & (coverage <= 97)).all(), coverage


@both
@pytest.mark.parametrize("kind", ["robust", "weighted", "clustered"])
def test_sandwiches(counts, kind):
    x, members = stats.norm.ppf((np.arange(120) + 0.5) / 120), np.arange(120).repeat(2)
    options = {
        "robust": lambda rng: {"errors": "robust"},
        "weighted": lambda rng: {"weights": rng.lognormal(0, 0.5, 120)},
        "clustered": lambda rng: {"clusters": members // 2},
    }[kind]
    copied = members if kind == "clustered" else slice(None)
    coverage = simulate(counts, x, 4, True, 400, options, copied)
    assert ((coverage >= 92) & (coverage <= 99)).all(), coverage


def test_high_precision_gives_the_normal_model_in_small_samples(rng):
    """With two even parts, every interval and test must then be that of least squares."""
    x = rng.normal(size=(9, 2))
    y = cb.alr_inv(rng.normal(0, 1e-4, (9, 1)))
    fit, normal = cb.dirichlet_regression(x, y), cb.logratio_regression(x, y)
    columns = ["coef", "pvalue", "lower", "upper"]
    np.testing.assert_allclose(fit.summary()[columns][:3], normal.summary()[columns], rtol=1e-5)
    np.testing.assert_allclose(fit.stderr, normal.stderr * np.sqrt(6 / 9), rtol=1e-5)
    np.testing.assert_allclose(fit.tests()["pvalue"], normal.tests()["pvalue"], rtol=1e-5)
    np.testing.assert_allclose(fit.mean_interval(x), normal.mean_interval(x), atol=1e-9)
    ours, theirs = fit.marginal_effects(x), normal.marginal_effects(x)
    np.testing.assert_allclose(ours[columns], theirs[columns], rtol=1e-5)


def test_a_level_with_its_own_precision_is_as_if_fitted_alone(rng):
    x = 1.0 * (np.arange(60) < 3)
    y = cb.alr_inv(rng.normal(0, 1e-4 * (1 + x[:, None])))
    fit = cb.dirichlet_regression(x, y, precision=x)
    for level in 0, 1:
        own = cb.alr(y[x == level])[:, 0]
        interval = stats.t.interval(0.95, len(own) - 1, own.mean(), stats.sem(own))
        ends = fit.mean_interval([level]).to_numpy().reshape(3, 2)[1:, 1]
        np.testing.assert_allclose(np.log(ends / (1 - ends)), interval, rtol=1e-4)
    ours, effect = fit.summary().iloc[1], fit.marginal_effects(x).iloc[1]
    np.testing.assert_allclose([effect.pvalue, fit.tests().pvalue["all"]], ours.pvalue, rtol=1e-4)


@pytest.mark.parametrize("errors", ["model", "robust"])
@pytest.mark.parametrize("kind", ["small level", "skewed"])
def test_tests_have_their_size_with_few_rows_behind_a_precision(kind, errors):
    rng, rejected = np.random.default_rng(0), []
    for _ in range(300):
        z = rng.lognormal(size=39) if kind == "skewed" else 1.0 * (np.arange(60) < 3)
        x = np.column_stack([rng.normal(size=len(z)), z])
        y = rng.gamma([8, 6, 4, 2], size=(len(x), 4))
        fit = cb.dirichlet_regression(x, y, precision=z, errors=errors)
        rejected.append([test.pvalue < 0.05 for _, test in fit._tests()])
    sizes = np.mean(rejected, axis=0)
    assert ((sizes > 0.005) & (sizes < 0.085)).all(), sizes
