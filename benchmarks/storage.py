"""asv benchmarks of `save` and `load`, in memory so that the disk does not count."""

import io

import numpy as np

import codanb as cb

FITS = {
    "glm": lambda rng: cb.glm(rng.random((1000, 10)), rng.poisson(2, 1000), family="negbin"),
    "kl, 100 parts": lambda rng: cb.kl_regression(rng.random((2000, 5)), rng.random((2000, 100))),
    "pca, 20,000 parts": lambda rng: cb.pca(rng.random((50, 20_000)), 10),
    "knn, 10^6 rows": lambda rng: cb.fit_alpha_knn(rng.random((10**6, 2)), rng.random((10**6, 5))),
}


class Storage:
    params = list(FITS)
    param_names = ["fit"]

    def setup(self, name):
        self.fit, self.file = FITS[name](np.random.default_rng(0)), io.BytesIO()
        cb.save(self.fit, self.file)

    def time_save(self, name):
        cb.save(self.fit, io.BytesIO())

    def time_load(self, name):
        cb.load(self.file)

    def track_bytes(self, name):
        return len(self.file.getvalue())

    track_bytes.unit = "bytes"
