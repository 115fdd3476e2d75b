"""Units, ranges and likelihoods of the families."""

import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import codanb as cb
from codanb._glm.families import Counts, Tweedie

from ..naive import regression as naive


@pytest.mark.parametrize("dispersion", [1e-14, 1e-6, 0.02, 1, 300])
@pytest.mark.parametrize(("y", "mean"), [(0, 3), (1, 1e-9), (7, 5), (2, 1e7), (10**6, 999_000)])
def test_count_likelihood_keeps_its_digits(y, mean, dispersion):
    with mpmath.workdps(60):
        r, gamma = 1 / mpmath.mpf(dispersion), mpmath.loggamma
        exact = gamma(y + r) - gamma(r) - gamma(y + 1) + r * mpmath.log(r / (r + mean))
        exact += y * mpmath.log(mean / (r + mean))
    (found,) = Counts("negbin", dispersion).log_density(np.array([y], float), np.log([mean]), 1.0)
    assert found == pytest.approx(float(exact), rel=1e-12, abs=1e-14 * (y + 1))


@pytest.mark.parametrize("power", [1.02, 1.5, 1.97])
@pytest.mark.parametrize("scale", [1e-4, 0.05, 30])
@pytest.mark.parametrize("y", [0, 0.01, 2.2])
def test_tweedie_density_is_its_series(y, scale, power):
    mean, shape = 2.0, (2 - power) / (power - 1)
    rate = mean ** (2 - power) / (scale * (2 - power))
    counts, unit = np.arange(1, 400_000), scale * (power - 1) * mean ** (power - 1)
    if y:
        terms = stats.poisson.logpmf(counts, rate) + stats.gamma.logpdf(y, counts * shape, 0, unit)
    expected = np.logaddexp.reduce(terms) if y else -rate
    (found,) = Tweedie("", power).log_density(np.array([y], float), np.log([mean]), scale)
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-7)


@pytest.mark.parametrize(
    "family",
    [
        families.Gamma(links.Log()),
        families.Gamma(),
        families.Gamma(links.Identity()),
        families.Gaussian(),
        families.Gaussian(links.Log()),
        families.InverseGaussian(),
        families.InverseGaussian(links.Log()),
        families.Tweedie(var_power=1.3),
        families.Tweedie(links.Sqrt(), var_power=1.5),
    ],
    ids=lambda family: f"{type(family).__name__}-{type(family.link).__name__}",
)
@pytest.mark.parametrize("unit", [1e-18, 1e12])
@pytest.mark.parametrize("errors", ["model", "robust"])
def test_the_unit_of_y_does_not_matter(family, unit, errors, rng):
    parts, y = rng.dirichlet([4, 4, 4], 80), rng.gamma(5, 0.2, 80)
    plain, scaled = (cb.glm(parts, y * u, family=family, errors=errors) for u in (1, unit))
    assert_allclose(scaled.mean_interval(parts), unit * plain.mean_interval(parts), rtol=1e-7)
    assert_allclose(scaled.pvalues.iloc[1:], plain.pvalues.iloc[1:], rtol=1e-7)
    assert scaled.loglik == pytest.approx(plain.loglik - 80 * np.log(unit))


@pytest.mark.parametrize("seed", range(8))
def test_steps_stay_in_the_range_of_an_inverse_link(seed):
    rng = np.random.default_rng(seed)
    parts = rng.dirichlet([2, 2, 2], 100)
    design = naive.with_intercept(cb.ilr(parts))
    y = rng.gamma(2, np.exp(1 + 0.7 * design[:, 1]) / 2)
    fit = cb.glm(parts, y, family=families.Gamma())
    assert fit.converged and (design @ fit.coef).min() > 0
    assert_allclose(design.T @ (y - 1 / (design @ fit.coef)), 0, atol=1e-7)
    bounds = fit.mean_interval(parts, level=0.999999)
    assert (bounds["lower"] > 0).all() and (bounds["mean"] < bounds["upper"]).all()


def test_a_minimum_on_the_edge_of_the_range_is_refused(rng):
    x = np.linspace(0, 1, 200)
    y = rng.poisson(np.maximum(20 * (x - 0.5), 0))
    with pytest.raises(ValueError, match="outside the family's range"):
        cb.glm(None, y, family=families.Poisson(links.Identity()), covariates=x)


def test_a_family_of_ones_own(rng):
    class Doubled(families.Gamma):
        pass

    parts, y = rng.dirichlet([4, 4, 4], 80), rng.gamma(5, 0.2, 80)
    fit = cb.glm(parts, y, family=Doubled(links.Log()))
    assert_allclose(fit.summary(), cb.glm(parts, y, family="gamma").summary(), rtol=1e-7)
    assert np.isnan(fit.loglik)


def test_a_likelihood_is_true_or_nan(rng):
    parts, y = rng.dirichlet([4, 4, 4], 60), rng.gamma(2, 1, 60) * (rng.random(60) < 0.5)
    exact, quasi = (families.Tweedie(var_power=1.5, eql=eql) for eql in (False, True))
    assert cb.glm(parts, y, family=quasi).loglik == cb.glm(parts, y, family=exact).loglik
    assert np.isfinite(cb.glm(parts, rng.gamma(5e6, 1e-6, 60), family=exact).aic)
    for fit in [
        cb.glm(parts, y, family=families.Tweedie(var_power=1)),
        cb.glm(parts, y + 1, family=families.Tweedie(var_power=2.5)),
        cb.glm(parts, y, family="gaussian", weights=1 + y),
        cb.glm(None, [0, 0, 2, 2], family="gaussian", covariates=[*"aabb"]),
    ]:
        assert np.isnan([fit.loglik, fit.aic]).all() and "AIC" not in repr(fit)


def test_a_slow_likelihood_waits_but_survives_pickling(rng):
    parts, y = rng.dirichlet([4, 4, 4], 60), rng.gamma(2, 1, 60)
    first, second = (cb.glm(parts, y, family=families.Tweedie(var_power=1.5)) for _ in range(2))
    expected, copy = first.log_likelihood(parts, y), pickle.loads(pickle.dumps(first))
    y[3] += 1
    assert copy.loglik == first.loglik == pytest.approx(expected)
    with pytest.raises(ValueError, match="loglik needs the fitted rows.*changed"):
        _ = second.loglik


def test_weighted_negbin_maximises_the_weighted_likelihood(rng):
    y, weights = rng.negative_binomial(2, 0.3, 300), rng.lognormal(size=300)
    fit, mean = cb.glm(None, y, family="negbin", weights=weights), np.average(y, weights=weights)
    best = optimize.minimize_scalar(
        lambda d: -weights @ naive.count_log_pmf(y, mean, d), bounds=(0.01, 5), method="bounded"
    )
    assert (fit.predict(), fit.dispersion) == (pytest.approx(mean), pytest.approx(best.x, rel=1e-4))


@pytest.mark.parametrize(
    ("link", "distribution"),
    [(links.CLogLog, stats.gumbel_l), (links.LogLog, stats.gumbel_r), (links.Probit, stats.norm)],
)
def test_an_outlier_counts_under_every_binary_link(link, distribution, rng):
    x = np.append(rng.normal(size=3000), [-14, 14])
    y = np.append(distribution.rvs(size=3000, random_state=rng) < x[:-2], [1, 0])

    def loss(coef):
        eta = coef[0] + coef[1] * x
        return -np.where(y, distribution.logcdf(eta), distribution.logsf(eta)).sum()

    family = families.Binomial(link())
    family.n = np.full(7, 3)  # as a fit to grouped data leaves it
    fit = cb.glm(None, y, family=family, covariates=x)
    best = optimize.minimize(loss, [0, 0.1], method="Nelder-Mead", options={"xatol": 1e-8})
    assert_allclose([*fit.coef, -fit.loglik], [*best.x, best.fun], atol=1e-6)


def test_a_fit_near_the_edge_is_sound_or_refused(rng):
    x, outcomes = np.linspace(0, 1, 100), set()
    for _ in range(20):
        y = rng.poisson(0.02 + 3 * x)
        try:
            fit = cb.glm(None, y, family=families.Poisson(links.Identity()), covariates=x)
            outcomes.add(bool((fit.stderr > 1e-3).all()))
        except ValueError as error:
            outcomes.add(str(error)[:36])
    assert outcomes == {True, "The Poisson(Identity) fit would have"}
