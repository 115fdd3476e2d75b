"""Statements about shares: intervals, marginal effects and likelihoods; and fits of many parts."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import codanb as cb
from codanb._response import linear
from codanb.datasets import make_polynomial

from ..fitting.models import fit, simulate
from ..naive import regression as naive

both = pytest.mark.parametrize("model", ["kl", "logratio"])


def encode(x):
    return np.c_[x["kind"] == "b", x["kind"] == "c", x["age"]]


def delta_method(result, function, h=1e-6):
    """The value and standard error of a function of the coefficients."""
    coef = np.asarray(result.coef)
    steps = h * np.eye(coef.size).reshape(-1, *coef.T.shape).mT
    gradient = np.array(
        [(function(coef + s) - function(coef - s)).ravel() / (2 * h) for s in steps]
    )
    return function(coef).ravel(), np.sqrt(np.einsum("ik,ij,jk->k", gradient, result.cov, gradient))


@both
@pytest.mark.parametrize("options", [{}, {"clusters": np.arange(240) // 20}])
def test_mean_interval_is_the_delta_method_on_logits(model, options, rng):
    data = simulate(model, rng)
    result, x = fit(model, data, **options), data["x"].iloc[5:12]
    logit, stderr = delta_method(result, lambda coef: special.logit(naive.shares(encode(x), coef)))
    found, margin = result.mean_interval(x, level=0.9), stats.t.ppf(0.95, result.df) * stderr
    assert found.index.equals(x.index) and list(found["mean"]) == [*"uvw"]
    for name, sign in {"mean": 0, "lower": -1, "upper": 1}.items():
        assert_allclose(
            found[name].to_numpy().ravel(), special.expit(logit + sign * margin), rtol=1e-6
        )


def test_intervals_keep_their_digits_near_a_vertex(rng):
    x = rng.normal(size=200)
    result = cb.logratio_regression(x, np.exp(np.c_[0 * x, 30 + x + rng.normal(size=200)]))
    bounds = result.summary().loc[(1, "intercept"), ["upper", "lower"]]
    found = result.mean_interval([0.0]).iloc[0]
    assert_allclose([found["lower", 0], found["upper", 0]], special.expit(-bounds), rtol=1e-9)
    assert_allclose([found["upper", 1], found["lower", 1]], special.expit(bounds), rtol=1e-15)


@both
def test_marginal_effects_are_mean_changes(model, rng):
    data, weights = simulate(model, rng), rng.uniform(0, 3, 240)
    result, x = fit(model, data, weights=weights), data["x"]

    def effects(coef):
        def mean(**changes):
            return np.average(naive.shares(encode(x.assign(**changes)), coef), 0, weights)

        slope = (mean(age=x.age + 1e-2) - mean(age=x.age - 1e-2)) / 2e-2
        return np.array([mean(kind="b") - mean(kind="a"), mean(kind="c") - mean(kind="a"), slope])

    found = result.marginal_effects(x, weights=weights)
    assert list(found.index[2:4]) == [("kind[b]", "w"), ("kind[c]", "u")]
    assert_allclose(found[["coef", "stderr"]].T, delta_method(result, effects), rtol=1e-5)


def test_marginal_effects_go_through_a_formula(rng):
    data = simulate("kl", rng)
    x = data["x"].assign(size=rng.uniform(1, 2, 240))
    matrix = formulaic.model_matrix("kind * age + I(age**2) + log(size)", x)
    result = cb.kl_regression(matrix, data["y"])
    found = result.marginal_effects(x)["coef"].unstack(sort=False)

    def mean(**changes):
        return result.predict(x.assign(**changes)).mean()

    assert list(found.index) == ["kind[b]", "kind[c]", "age", "size"]
    assert_allclose(found.loc["kind[c]"], mean(kind="c") - mean(kind="a"))
    for name in ("age", "size"):
        slope = (mean(**{name: x[name] + 1e-4}) - mean(**{name: x[name] - 1e-4})) / 2e-4
        assert_allclose(found.loc[name], slope, rtol=1e-5)
    with pytest.raises(ValueError, match="lacks the formula's variable"):
        result.marginal_effects(matrix)
    plain = cb.kl_regression(formulaic.model_matrix("kind + age", x), data["y"]).marginal_effects(x)
    assert_allclose(plain, fit("kl", data).marginal_effects(x), rtol=1e-5, atol=1e-12)


def test_residuals_and_likelihoods(rng):
    data = simulate("kl", rng)
    x, y = data["x"], cb.closure(data["y"])
    kl, ratios = fit("kl", data), fit("logratio", data)
    mean = kl.predict(x)
    assert_allclose(kl.residuals(x, 7 * y[[*"wuv"]]), (y - mean) / np.sqrt(mean * (1 - mean)))
    assert_allclose(kl.log_likelihood(x, y, by_row=True), (y * np.log(mean)).sum(axis=1))
    mean = ratios.predict(x)
    assert_allclose(ratios.residuals(x, y), cb.clr(y) - cb.clr(mean))
    gaps = cb.alr(y) - cb.alr(mean)
    density = stats.multivariate_normal.logpdf(gaps, cov=gaps.T @ gaps / 240) - np.log(y).sum(
        axis=1
    )
    assert ratios.log_likelihood(x, 7 * y) == pytest.approx(density.sum())


def test_a_level_without_a_part_is_named(rng):
    data = simulate("kl", rng)
    data["y"].loc[data["x"]["kind"] == "c", "v"] = 0
    with pytest.raises(cb.SeparationError, match="zeros of column 'v' in the category 'c'.*'kind'"):
        fit("kl", data)


@pytest.mark.parametrize("errors", ["robust", "HC0"])
@pytest.mark.parametrize("first", [1e-3, 1e3])
def test_wide_kl_equals_the_plain_fit(errors, first, rng, monkeypatch):
    x, y = make_polynomial(50, 170, n_predictors=2, zeros=True)
    x = pd.DataFrame(x).assign(kind=["rare"] * 4 + ["usual"] * 46)
    y[:, 0] *= first
    y[0] += 1e-4
    sizes = {"weights": rng.uniform(1, 2, 50), "frequencies": 1 + np.arange(50) % 2}
    wide = cb.kl_regression(x, y, errors=errors, **sizes)
    assert wide._whole.value is None and wide.converged
    monkeypatch.setattr(linear, "_MOST_PROMPT_COEFFICIENTS", 10**6)
    plain = cb.kl_regression(x, y, errors=errors, **sizes)
    assert_allclose(wide.summary(), plain.summary(), rtol=1e-6, atol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(wide)).cov, plain.cov)


def test_wide_kl_finds_separation(rng):
    x, y = make_polynomial(40, 400)
    y[x[:, 0] < x.max(), 7] = 0
    with pytest.raises(cb.SeparationError, match="column 7"):
        cb.kl_regression(x, y)


def test_a_covariance_that_waits_needs_the_same_rows():
    x, y = make_polynomial(200, 80)
    first, second = cb.logratio_regression(x, y), cb.logratio_regression(x, y)
    assert_allclose(first.stderr, naive.logratio_regression(x, y)[1])
    assert_allclose(np.sqrt(np.diag(first.cov)), first.summary()["stderr"])
    y[0, 0] *= 2
    assert first.tests()["df"].iloc[0] == 79
    with pytest.raises(ValueError, match="have changed"):
        second.tests()


def test_marginal_effects_over_part_of_the_levels(rng):
    data = simulate("kl", rng)
    result, x = fit("kl", data), data["x"]
    for kept in (x["kind"] != "a", x["kind"] == "c"):
        assert_allclose(result.marginal_effects(x, weights=kept), result.marginal_effects(x[kept]))


@pytest.mark.parametrize("formula", ["depth + I(depth > 0)", "np.sqrt(depth)"])
def test_a_jump_has_no_slope(formula, rng):
    x = pd.DataFrame({"depth": np.maximum(rng.normal(size=240), 0)})
    result = cb.kl_regression(formulaic.model_matrix(formula, x), simulate("kl", rng)["y"])
    with pytest.raises(ValueError, match="jumps.*'depth'"):
        result.marginal_effects(x)
