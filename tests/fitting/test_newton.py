"""The Newton loop."""

import numpy as np
import pytest

import codanb as cb
from codanb._fitting import newton


def test_newton_leaves_a_concave_start():
    def expand(point):
        return newton.Expansion(-np.cos(point[0]), np.sin(point), np.cos(point)[None])

    minimum = newton.minimise(expand, np.array([3.0]), 1.0)
    assert minimum.converged
    assert np.cos(minimum.point[0]) == pytest.approx(1, abs=1e-15)


def test_a_fit_that_is_cut_short_says_so(monkeypatch, rng):
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    parts = rng.dirichlet([2, 2, 2], 50)
    with pytest.warns(cb.ConvergenceWarning, match="kl_regression"):
        assert "NOT converged" in repr(cb.kl_regression(parts[:, 0], parts))
    with pytest.warns(cb.ConvergenceWarning, match="glm"):
        assert not cb.glm(parts, rng.poisson(9 * parts[:, 0]), family="negbin").converged
