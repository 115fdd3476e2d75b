"""asv benchmarks for standard errors, tests, intervals, regions and the choice of coordinates."""

import numpy as np
import pandas as pd

import codanb as cb
from codanb.datasets import make_polynomial

from .peers.glm import our_family, simulate


class Families:
    params = ["gaussian", "poisson", "binomial", "gamma", "tweedie"]
    param_names = ["family"]

    def setup(self, family):
        self.parts, self.y = simulate(family, 10**6, 10)
        self.time_glm(family)

    def time_glm(self, family):
        cb.glm(self.parts, self.y, family=our_family(family))

    def peakmem_glm(self, family):
        self.time_glm(family)


class Options:
    params = ["robust", "HC0", "weights", "10 clusters", "100,000 clusters", "by", "1,000 levels"]
    param_names = ["option"]

    def setup(self, option):
        rng, n = np.random.default_rng(0), 10**6
        self.parts, self.y = simulate("poisson", n, 10)
        self.options = {
            "weights": {"weights": rng.lognormal(size=n)},
            "10 clusters": {"clusters": rng.integers(10, size=n)},
            "100,000 clusters": {"clusters": rng.integers(10**5, size=n)},
            "by": {"by": rng.integers(3, size=n)},
            "1,000 levels": {"covariates": pd.Categorical(rng.integers(1000, size=n))},
        }.get(option, {"errors": option})
        self.time_glm(option)

    def time_glm(self, option):
        cb.glm(self.parts, self.y, family="poisson", **self.options)


class OfGLM:
    def setup(self):
        self.parts, self.y = simulate("poisson", 100_000, 10)
        self.fit = cb.glm(self.parts, self.y, family="poisson", errors="robust")
        self.space, self.at = cb.coordinates(self.parts), self.parts.mean(axis=0)
        self.outside = self.fit.coef, self.fit.cov
        self.time_mean_interval()
        self.time_tune_glm()

    def time_tests(self):
        self.fit.tests()

    def time_cov(self):
        return self.fit.cov

    def time_mean_interval(self):
        self.fit.mean_interval(self.parts)

    def time_residuals(self):
        self.fit.residuals(self.parts, self.y)

    def time_reallocations(self):
        self.fit.reallocations([0.01, 0.02], at=self.at)

    def time_coordinates(self):
        cb.coordinates(self.parts).transform(self.parts)

    def time_outside_effects(self):
        self.space.part_effects(*self.outside)
        self.space.reallocate(*self.outside, 0, 1, 0.01, at=self.at)

    def time_tune_glm(self):
        cb.tune_glm(self.parts[:5000], self.y[:5000], family="poisson", folds=3)


class OfShares:
    def setup(self):
        self.x, self.y = make_polynomial(100_000, 6, n_predictors=3, degree=1)
        self.fit = cb.kl_regression(self.x, self.y)
        self.fitted = self.fit.predict(self.x)
        self.region = cb.prediction_region(self.y, self.fitted)
        self.time_bounds()

    def time_tests(self):
        self.fit.tests()

    def time_mean_interval(self):
        self.fit.mean_interval(self.x)

    def time_marginal_effects(self):
        self.fit.marginal_effects(self.x)

    def time_residuals(self):
        self.fit.residuals(self.x, self.y)

    def time_log_likelihood(self):
        self.fit.log_likelihood(self.x, self.y)

    def time_prediction_region(self):
        cb.prediction_region(self.y, self.fitted)

    def time_contains(self):
        self.region.contains(self.y, self.fitted)

    def time_bounds(self):
        self.region.bounds(self.fitted)
