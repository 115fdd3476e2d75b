"""asv benchmarks of α-kNN, α-kernel, their tuning and ICE."""

import numpy as np

import codanb as cb

from .peers.local import ALPHAS, KS, SHAPES, simulate

BANDWIDTHS = np.geomspace(0.05, 1, 10)


class KnnGrid:
    """The slides' grid: 11 alphas, k = 2 to 100, 1,000 queries and 10 parts."""

    params = [[(10**7, 1), (10**7, 2), (10**6, 2), (10**6, 5), (10**6, 20)]]
    param_names = ["rows and predictors"]

    def setup(self, shape):
        self.data = simulate(*shape)
        cb.alpha_knn(*(values[:2000] for values in self.data))

    def time_grid(self, shape):
        cb.alpha_knn(*self.data, alpha=ALPHAS, k=KS)

    def peakmem_grid(self, shape):
        cb.alpha_knn(*self.data, alpha=ALPHAS, k=KS)


class KnnOnAwkwardData:
    params = [name for name in SHAPES if name]
    param_names = ["predictors"]

    def setup(self, shape):
        self.data = simulate(10**6, 2, 10**5, shape=shape)
        cb.alpha_knn(*(values[:100] for values in self.data))

    def time_many_queries(self, shape):
        cb.alpha_knn(*self.data, alpha=0.5)


CALLS = {
    "alpha_kernel": lambda x, y: cb.alpha_kernel(x, y, x[:1000], alpha=ALPHAS, h=BANDWIDTHS),
    "tune_alpha_knn": lambda x, y: cb.tune_alpha_knn(x, y, alpha=ALPHAS, k=KS),
    "tune_alpha_kernel": lambda x, y: cb.tune_alpha_kernel(x, y, alpha=ALPHAS, h=BANDWIDTHS),
    "ice": lambda x, y: cb.ice(lambda new: cb.alpha_knn(x, y, new), x, 0),
}


class Local:
    params = (list(CALLS), [200, 5000])
    param_names = ["function", "rows"]

    def setup(self, function, rows):
        self.x, self.y, _ = simulate(rows, 2)
        CALLS[function](self.x[:200], self.y[:200])

    def time_call(self, function, rows):
        CALLS[function](self.x, self.y)

    def peakmem_call(self, function, rows):
        CALLS[function](self.x, self.y)
