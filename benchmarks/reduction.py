"""asv benchmarks of pca and epca."""

import numpy as np

import codanb as cb
from codanb._reduction.epca.descent import descend
from codanb._reduction.epca.loss import ProfiledLoss
from codanb._runtime.blas import serial_blas

from .data import FITS, read_parts, simulate
from .peers.reduction import epca_by_lbfgs


class Reduce:
    params = (["pca", "epca"], [(50_000, 10), (200, 1_000)])
    param_names = ["method", "shape"]

    def setup(self, method, shape):
        self.x, self.reduce = simulate(*shape), getattr(cb, method)
        self.fit = self.reduce(self.x, 5)

    def time_fit(self, method, shape):
        self.reduce(self.x, 5)

    def peakmem_fit(self, method, shape):
        self.reduce(self.x, 5)

    def time_transform(self, method, shape):
        self.fit.transform(self.x)

    def time_inverse_transform(self, method, shape):
        self.fit.inverse_transform(self.fit.scores)

    def track_loss(self, method, shape):
        return self.fit.loss

    track_loss.unit = "loss per row"


class EpcaOnPublicData:
    params = list(FITS)
    param_names = ["fit"]

    def setup(self, fit):
        name, self.k, self.center, _ = FITS[fit]
        self.x = read_parts(name)
        if self.x is None:
            raise NotImplementedError("CODANB_DATA is not set")
        self.fit = cb.epca(self.x, self.k, center=self.center)

    def time_epca(self, fit):
        cb.epca(self.x, self.k, center=self.center)

    def track_loss(self, fit):
        return self.fit.loss

    track_loss.unit = "loss per row"


class LbfgsOnTheMines:
    """A yardstick for `EpcaOnPublicData`: a twentieth of 2,000 iterations, which end far higher."""

    number, repeat, rounds, warmup_time = 1, 1, 1, 0

    def setup(self):
        self.x = read_parts("mines")
        if self.x is None:
            raise NotImplementedError("CODANB_DATA is not set")

    def time_100_iterations(self):
        epca_by_lbfgs(self.x, 5, 100)


class EpcaSweep:
    """One sweep from the PCA solution, at sizes ten times apart, to show linear growth."""

    params = [[(10**5, 10), (10**6, 10), (500, 500), (500, 5_000)]]
    param_names = ["shape"]
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup(self, shape):
        x = simulate(*shape)
        cb.epca(x[:20, :10], 5)  # compiles
        start = cb.pca(x, 5)
        self.loss = ProfiledLoss(cb.clr(x), np.full(len(x), 1 / len(x)), 5, None)
        with serial_blas():
            self.point = self.loss.evaluate(np.vstack([start.loadings, start.center]), None, 0.0)

    def time_sweep(self, shape):
        with serial_blas():
            descend(self.loss, self.point, True, (1, 0.0), lambda steps: None)
