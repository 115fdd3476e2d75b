"""asv benchmarks of α-kNN, α-kernel, their tuning and ICE."""

import codanb as cb

from .peers.local import ALPHAS, BANDWIDTHS, KS, SHAPES, simulate, weak_signal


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


class KernelGrid:
    """10 alphas, 10 bandwidths, 1,000 queries and 10 parts, on a million rows."""

    params = [[("gaussian", 1), ("gaussian", 2), ("laplacian", 1)]]
    param_names = ["kernel and predictors"]

    def setup(self, kind):
        self.data, self.options = simulate(10**6, kind[1]), {"h": BANDWIDTHS, "kernel": kind[0]}
        cb.alpha_kernel(*(values[:20_000] for values in self.data), **self.options)

    def time_grid(self, kind):
        cb.alpha_kernel(*self.data, alpha=ALPHAS[1:], **self.options)

    def peakmem_grid(self, kind):
        cb.alpha_kernel(*self.data, alpha=ALPHAS[1:], **self.options)


FITS = {
    "k = 10": cb.fit_alpha_knn,
    "k = 10,000": lambda x, y: cb.fit_alpha_knn(x, y, k=10_000),
    "h = 0.1": lambda x, y: cb.fit_alpha_kernel(x, y, h=0.1),
}


class Fitted:
    params = list(FITS)
    param_names = ["model"]

    def setup(self, model):
        self.x, self.y, self.queries = simulate(10**6, 2, 10_000)
        self.fit = FITS[model](self.x, self.y)
        self.fit.predict(self.queries)

    def time_fit(self, model):
        FITS[model](self.x, self.y)

    def time_predict_one_row(self, model):
        self.fit.predict(self.queries[:1])

    def time_predict_many_rows(self, model):
        self.fit.predict(self.queries)


class DefaultTuning:
    """With a weak signal, so that the default k goes far."""

    params = (["tune_alpha_knn", "tune_alpha_kernel"], [1, 2])
    param_names = ["function", "predictors"]

    def setup(self, function, p):
        self.data = weak_signal(10_000, p)
        getattr(cb, function)(*self.data, alpha=1)

    def time_tuning(self, function, p):
        getattr(cb, function)(*self.data)


CALLS = {
    "alpha_kernel": lambda x, y: cb.alpha_kernel(x, y, x[:1000], alpha=ALPHAS, h=BANDWIDTHS),
    "tune_alpha_knn": lambda x, y: cb.tune_alpha_knn(x, y, alpha=ALPHAS, k=KS, standardize=False),
    "tune_alpha_kernel": lambda x, y: cb.tune_alpha_kernel(x, y, alpha=ALPHAS, h=BANDWIDTHS),
    "ice": lambda x, y: cb.ice(cb.fit_alpha_knn(x, y).predict, x, 0),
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
