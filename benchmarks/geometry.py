"""asv benchmarks of the geometry and of zero handling."""

import numpy as np
import pandas as pd

import codanb as cb

CALLS = {
    "closure": cb.closure,
    "clr": cb.clr,
    "clr_inv": cb.clr_inv,
    "alr": cb.alr,
    "alr_inv": cb.alr_inv,
    "ilr": cb.ilr,
    "ilr_inv": cb.ilr_inv,
    "alpha_transform": lambda x: cb.alpha_transform(x, 0.5),
    "alpha_transform_inv": lambda z: cb.alpha_transform_inv(z, 0.01),
    "perturb": lambda x: cb.perturb(x, x),
    "power": lambda x: cb.power(x, 0.5),
    "aitchison_inner": lambda x: cb.aitchison_inner(x, x),
    "aitchison_distance": lambda x: cb.aitchison_distance(x, x),
    "variation_matrix": cb.variation_matrix,
    "kl_divergence": lambda x: cb.kl_divergence(x, x),
    "js_divergence": lambda x: cb.js_divergence(x, x),
    "frechet_mean": lambda x: cb.frechet_mean(x, 0.5),
}
INPUTS = {
    "small": lambda rng: rng.uniform(0.1, 1, (39, 3)),
    "long": lambda rng: rng.uniform(0.1, 1, (10**6, 10)),
    "wide": lambda rng: rng.uniform(0.1, 1, (1000, 5000)),
    "frame": lambda rng: pd.DataFrame(rng.uniform(0.1, 1, (10**6, 10))),
}


class Geometry:
    params = (list(CALLS), list(INPUTS))
    param_names = ["function", "input"]

    def setup(self, function, given):
        self.x = INPUTS[given](np.random.default_rng(0))
        CALLS[function](self.x[:2])

    def time_call(self, function, given):
        CALLS[function](self.x)

    def peakmem_call(self, function, given):
        CALLS[function](self.x)

    peakmem_call.params = (list(CALLS), ["long"])


class Bases:
    def setup(self):
        self.signs, self.x = np.sign(cb.pivot_basis(200)), np.ones((10_000, 200))
        self.basis = cb.sbp_basis(self.signs)
        self.time_ilr_with_a_basis()

    def time_helmert_basis(self):
        cb.helmert_basis(200)

    def time_pivot_basis(self):
        cb.pivot_basis(200)

    def time_sbp_basis(self):
        cb.sbp_basis(self.signs)

    def time_ilr_with_a_basis(self):
        cb.ilr(self.x, self.basis)


class Zeros:
    params = (["replace_zeros", "impute_counts", "impute_below_limit"], [10**3, 10**4, 10**5])
    param_names = ["function", "rows"]

    def setup(self, function, rows):
        """18 correlated parts, four of them censored at their 30th percentiles."""
        rng = np.random.default_rng(0)
        factors = rng.normal(0, 0.4, (4, 18))
        logs = rng.normal(size=(rows, 4)) @ factors + rng.normal(7, 0.4, (rows, 18))
        self.x = np.ceil(np.exp(logs))
        limits = np.quantile(self.x, 0.3, axis=0)
        self.x[:, :4] *= self.x[:, :4] >= limits[:4]
        self.options = [] if function == "impute_counts" else [limits]
        getattr(cb, function)(self.x[:200], *self.options)

    def time_call(self, function, rows):
        getattr(cb, function)(self.x, *self.options)

    def peakmem_call(self, function, rows):
        getattr(cb, function)(self.x, *self.options)
