"""asv benchmarks for the parametric regressions, their effects and the count measures."""

import numpy as np

import codanb as cb
from codanb.datasets import MINE_PARTS, make_mines, make_polynomial

from .data import read_public

COORDS = {
    "raw": {},
    "ilr": {},
    "nonzero": {},
    "alpha": {"alpha": 0.5},
    "pca": {"n_components": 5},
}


def mine_arguments(mines, coords="ilr"):
    parts = mines[list(MINE_PARTS)]
    if coords in ("ilr", "pca"):
        parts = cb.replace_zeros(parts, 1e-6, method="simple")
    return {
        "parts": parts,
        "covariates": mines[["TYPE_OF_MINE"]],
        "exposure": mines["AVG_EMP_TOTAL"],
    }


class NegativeBinomial:
    params = (["simulated", "mines"], list(COORDS))
    param_names = ["data", "coords"]

    def setup(self, data, coords):
        mines = make_mines(50_000) if data == "simulated" else read_public("mines")
        if mines is None:
            raise NotImplementedError("set CODANB_DATA")
        self.rows, self.y = mine_arguments(mines, coords), mines["NUM_INJURIES"]
        self.fit = self.fit_model(coords)

    def fit_model(self, coords):
        return cb.glm(y=self.y, family="negbin", coords=coords, **self.rows, **COORDS[coords])

    def time_glm(self, data, coords):
        self.fit_model(coords)

    def peakmem_glm(self, data, coords):
        self.fit_model(coords)

    def time_predict(self, data, coords):
        self.fit.predict(**self.rows)

    def track_iterations(self, data, coords):
        return self.fit.n_iter


class FittedGLM:
    def setup(self):
        mines = make_mines(50_000)
        self.rows, self.y = mine_arguments(mines), mines["NUM_INJURIES"]
        self.fit = cb.glm(y=self.y, family="negbin", **self.rows)
        self.mean, self.at = self.fit.predict(**self.rows), self.rows["parts"].mean()
        self.time_count_chi_square()
        self.time_part_effects()

    def time_summary(self):
        self.fit.summary()

    def time_part_effects(self):
        self.fit.part_effects()

    def time_reallocate(self):
        self.fit.reallocate(None, MINE_PARTS[-1], np.linspace(-0.05, 0.5, 100), at=self.at)

    def time_log_likelihood(self):
        self.fit.log_likelihood(y=self.y, **self.rows)

    def time_count_frequencies(self):
        cb.count_frequencies(self.y, self.mean, self.fit.dispersion)

    def time_count_chi_square(self):
        cb.count_chi_square(self.y, self.mean, self.fit.dispersion)

    def time_mean_error(self):
        cb.mean_error(self.y, self.mean)


class LinearResponse:
    params = (
        ["kl_regression", "logratio_regression"],
        [(39, 3), (1_000_000, 3), (1_000_000, 10), (10_000, 200)],
    )
    param_names = ["function", "shape"]

    def setup(self, function, shape):
        self.x, self.y = make_polynomial(*shape, degree=1)
        self.regress = getattr(cb, function)
        self.fit = self.regress(self.x, self.y)
        self.fit.predict(self.x[:1])

    def time_fit(self, function, shape):
        self.regress(self.x, self.y)

    def peakmem_fit(self, function, shape):
        self.regress(self.x, self.y)

    def time_predict(self, function, shape):
        self.fit.predict(self.x)
