"""asv benchmarks of the estimators, the plots and the simulators."""

import io

import numpy as np
import pandas as pd

import codanb as cb
from codanb import datasets

TRANSFORMERS = ["LogRatio", "ZeroReplacer", "CodaPCA", "EPCA"]
REGRESSORS = ["AlphaKNNRegressor", "AlphaKernelRegressor", "KLRegressor", "LogRatioRegressor"]


class Estimators:
    params = TRANSFORMERS + REGRESSORS
    param_names = ["estimator"]

    def setup(self, name):
        from codanb import sklearn

        self.x, self.y = map(pd.DataFrame, datasets.make_polynomial(100_000, 10, n_predictors=2))
        self.estimator = getattr(sklearn, name)()
        self.time_fit_and_apply(name)

    def time_fit_and_apply(self, name):
        if name in TRANSFORMERS:
            self.estimator.fit_transform(self.y)
        else:
            self.estimator.fit(self.x, self.y).score(self.x[:1000], self.y[:1000])


class RegressionEstimators:
    """With weights, on a frame that has a column of text."""

    params = ["GLMRegressor", "GLMClassifier", "KLRegressor", "LogRatioRegressor"]
    param_names = ["estimator"]

    def setup(self, name):
        from codanb import sklearn

        x, y = map(pd.DataFrame, datasets.make_polynomial(100_000, 10, n_predictors=2))
        rng, options = np.random.default_rng(0), {}
        if name.startswith("GLM"):
            x, y, options = y, rng.poisson(y[0] + 0.5), {"covariates": ["kind"]}
            if name == "GLMRegressor":
                options["family"] = "poisson"
            else:
                y = y > 0
        self.x, self.y = x.add_prefix("x").assign(kind=rng.choice([*"pqrs"], len(x))), y
        self.estimator, self.weights = getattr(sklearn, name)(**options), rng.random(len(x))
        self.time_fit(name)
        self.time_predict(name)

    def time_fit(self, name):
        self.estimator.fit(self.x, self.y, sample_weight=self.weights)

    def time_predict(self, name):
        self.estimator.predict(self.x)


def _counts(y):
    return (10 * y[:, 0]).round()


def _moves(y):
    return cb.glm(y, _counts(y), family="poisson").reallocate(0, 1, [0, 0.1], at=[1, 1, 1])


PLOT_ARGUMENTS = {
    "ternary": lambda x, y: (y, y[:50]),
    "frechet_path": lambda x, y: (y,),
    "bars": lambda x, y: (y,),
    "ice": lambda x, y: (cb.ice(cb.kl_regression(x, y).predict, x, 0),),
    "tuning": lambda x, y: (cb.tune_alpha_knn(x, y),),
    "observed_predicted": lambda x, y: (y, y**2),
    "scree": lambda x, y: (cb.pca(y, 2),),
    "biplot": lambda x, y: (cb.pca(y, 2),),
    "count_frequencies": lambda x, y: (_counts(y), 10 * y[:, 0], 0.1),
    "part_effects": lambda x, y: (cb.glm(y, _counts(y), family="poisson").part_effects(),),
    "reallocation": lambda x, y: (_moves(y),),
    "reallocations": lambda x, y: (
        cb.glm(y, _counts(y), family="poisson").reallocations([0, 0.1], at=[1, 1, 1]),
    ),
    "fitted_shares": lambda x, y: (x[:50], cb.kl_regression(x, y).mean_interval(x[:50])),
    "residuals": lambda x, y: (x, cb.kl_regression(x, y).residuals(x, y)),
}


class Plots:
    params = list(PLOT_ARGUMENTS)
    param_names = ["plot"]

    def setup(self, name):
        self.arguments = PLOT_ARGUMENTS[name](*datasets.make_polynomial(2000))
        self.time_render(name)

    def time_render(self, name):
        from matplotlib.figure import Figure

        from codanb import plot

        figure = Figure()
        if name == "reallocations":
            plot.reallocations(*self.arguments, figure=figure)
        else:
            ax = figure.add_subplot(projection="ternary" if name == "ternary" else None)
            getattr(plot, name)(*self.arguments, ax=ax)
        figure.savefig(io.BytesIO())


class Simulators:
    params = ["make_mines", "make_polynomial", "make_segmented"]
    param_names = ["function"]

    def setup(self, name):
        getattr(datasets, name)(10)

    def time_simulate(self, name):
        getattr(datasets, name)(100_000)
