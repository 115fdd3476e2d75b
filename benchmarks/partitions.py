"""asv benchmarks of fits to persisted Dask arrays, on two worker processes."""

import contextlib

import numpy as np

import codanb as cb
from codanb.datasets import make_polynomial

from .peers.dask_regression import persist, two_workers

FITS = {
    "glm": lambda x, parts, y: cb.glm(parts, y, family="poisson"),
    "logratio": lambda x, parts, y: cb.logratio_regression(x, parts),
    "knn": lambda x, parts, y: cb.alpha_knn(x, parts, np.linspace(-2, 2, 1000), k=range(2, 101)),
}


class DaskFit:
    """The smaller size shows the cost of the passes themselves."""

    params = [list(FITS), [10**5, 4 * 10**6]]
    param_names = ["fit", "n"]

    def setup(self, name, n):
        x, parts = make_polynomial(n, 10, degree=1)
        y = np.random.default_rng(0).poisson(1 + parts[:, 0])
        self.cluster = contextlib.ExitStack()
        self.data = persist(self.cluster.enter_context(two_workers()), x, parts, y)
        FITS[name](*self.data)  # the workers load their kernels

    def teardown(self, name, n):
        self.cluster.close()

    def time_fit(self, name, n):
        FITS[name](*self.data)
