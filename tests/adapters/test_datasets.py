import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb
from codanb.datasets import MINE_PARTS, make_mines, make_polynomial, make_segmented


def test_mines_are_sparse_and_overdispersed():
    mines = make_mines()
    assert mines.equals(make_mines()) and not mines.equals(make_mines(rng=1))
    assert_allclose(mines[MINE_PARTS].sum(axis=1), 1)
    assert (mines[MINE_PARTS] == 0).to_numpy().mean() > 0.7
    given = {"covariates": mines[["TYPE_OF_MINE"]], "exposure": mines["AVG_EMP_TOTAL"]}
    fit = cb.glm(mines[MINE_PARTS], mines["NUM_INJURIES"], family="negbin", coords="raw", **given)
    assert fit.dispersion == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    ("make", "features"),
    [(make_polynomial, lambda x: np.c_[x, x**2]), (make_segmented, lambda x: np.c_[x, abs(x)])],
)
def test_relationships(make, features):
    x, y = make(5000, 6, n_predictors=2)
    assert_array_equal(y, make(5000, 6, n_predictors=2)[1])

    def noise(design):
        return (cb.ilr(y) - cb.ilr(cb.logratio_regression(design, y).predict(design))).std()

    assert noise(features(x)) == pytest.approx(0.5, abs=0.01)
    assert noise(x) > 0.55
    zeros = (make(5000, 6, zeros=True)[1] == 0).sum(axis=1)
    assert set(zeros) == {0, 2} and np.mean(zeros > 0) == pytest.approx(0.2, abs=0.02)
