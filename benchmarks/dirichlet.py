"""asv benchmarks for the two Dirichlet models."""

import numpy as np

import codanb as cb

MODELS = ["dirichlet_regression", "dirichlet_multinomial_regression"]


def simulate(model, n, n_parts, p):
    """Normal predictors, a precision of 5 for each part, and from 100 to 2,000 counts a row."""
    rng = np.random.default_rng(0)
    x, coef = rng.normal(size=(n, p)), rng.normal(0, 0.3, (1 + p, n_parts))
    shares = cb.closure(rng.gamma(5 * n_parts * cb.clr_inv(coef[0] + x @ coef[1:])))
    return x, shares if model == MODELS[0] else rng.multinomial(rng.integers(100, 2001, n), shares)


class Dirichlet:
    params = (MODELS, [(39, 3, 1), (20_000, 6, 3), (1_000_000, 6, 3), (1_000, 100, 3)])
    param_names = ["model", "shape"]

    def setup(self, model, shape):
        self.x, self.y = simulate(model, *shape)
        self.regress = getattr(cb, model)
        self.fit = self.regress(self.x, self.y, errors="robust")
        self.time_residuals(model, shape)

    def time_fit(self, model, shape):
        self.regress(self.x, self.y)

    def peakmem_fit(self, model, shape):
        self.regress(self.x, self.y)

    def time_varying_precision(self, model, shape):
        self.regress(self.x, self.y, precision=self.x)

    def time_robust_errors(self, model, shape):
        self.regress(self.x, self.y, errors="robust")

    def time_log_likelihood(self, model, shape):
        self.fit.log_likelihood(self.x, self.y)

    def time_residuals(self, model, shape):
        self.fit.residuals(self.x, self.y)

    def track_iterations(self, model, shape):
        return self.fit.n_iter
