"""asv benchmarks of the zero-sum lasso."""

import codanb as cb
from codanb.sklearn import LassoClassifier, LassoRegressor

from .peers.lasso import simulate


class Lasso:
    params = (["gaussian", "binomial", "poisson"], [(500, 2_000), (10_000, 300)])
    param_names = ["family", "shape"]

    def setup(self, family, shape):
        self.x, self.y = simulate(*shape, family)
        self.fit = cb.lasso(self.x, self.y, family=family)

    def time_cross_validate(self, family, shape):
        cb.lasso(self.x, self.y, family=family)

    def peakmem_cross_validate(self, family, shape):
        cb.lasso(self.x, self.y, family=family)

    def time_one_penalty(self, family, shape):
        cb.lasso(self.x, self.y, family=family, penalty=self.fit.penalty)

    def time_stability(self, family, shape):
        self.fit.stability()

    def time_predict(self, family, shape):
        self.fit.predict(self.x)

    def track_steps(self, family, shape):
        return self.fit.n_iter


class LassoEstimators:
    params = ["gaussian", "binomial"]
    param_names = ["family"]

    def setup(self, family):
        self.x, self.y = simulate(500, 2_000, family)
        self.model = LassoRegressor() if family == "gaussian" else LassoClassifier()
        self.model.fit(self.x, self.y)

    def time_fit_and_predict(self, family):
        self.model.fit(self.x, self.y).predict(self.x)
