"""Data for which no finite estimate exists."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import codanb as cb

from ..naive import regression as naive


@pytest.mark.parametrize("family", ["poisson", "negbin", "binomial", "kl"])
@settings(max_examples=80)
@given(seed=st.integers(0, 10**6))
def test_separation_agrees_with_linear_programming(family, seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(8, 30)
    parts, others = rng.dirichlet([2, 2], n), rng.poisson(0.4, (n, 2))
    x = np.column_stack([others, cb.ilr(parts)])
    assume(np.linalg.matrix_rank(naive.with_intercept(x)) == 4)
    if family == "kl":
        y = cells = rng.multinomial(rng.integers(1, 4), [0.5, 0.3, 0.2], n)
    elif family == "binomial":
        y = x[:, 2] + rng.normal(0, 0.5, n) > 0
        cells = np.column_stack([~y, y]).astype(int)
    else:
        y = rng.negative_binomial(0.5, 0.45, n)
        cells = y[:, None]
    assume(cells.any(axis=0).all())

    def fit():
        if family == "kl":
            return cb.kl_regression(x, y)
        return cb.glm(parts, y, family=family, covariates=others)

    if naive.is_separated(x, cells):
        with pytest.raises(cb.SeparationError, match="separated"):
            fit()
    else:
        assert fit().converged


def test_separation_names_the_column_among_many_rows(rng):
    x = pd.DataFrame({"depth": rng.normal(size=100_000), "dry": 0.0})
    y = pd.DataFrame(rng.dirichlet([2, 2, 2], len(x)), columns=["sand", "silt", "clay"])
    x.loc[77_777, "dry"], y.loc[77_777, "sand"] = 1, 0
    with pytest.raises(
        cb.SeparationError, match="in x, column 'dry' can.*row 77777, column 'sand'"
    ):
        cb.kl_regression(x, y)
    counts = rng.poisson(3, len(x)) * (x["dry"] == 0)
    with pytest.raises(cb.SeparationError, match="design, column 'dry' can.*row 77777"):
        cb.glm(y + 0.1, counts, family="negbin", covariates=x)
