import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import codanb as cb

from ..response.test_dirichlet import assert_same, both, regress, survey
from .cutting import cut, cut_all

pytestmark = pytest.mark.usefixtures("cluster")


@both
@pytest.mark.parametrize("option", [None, "weights", "clusters"])
def test_fits_and_predictions_equal_those_in_memory(counts, option, rng):
    """A partition lacks some of the precision's levels, and weight 0 takes out its first."""
    x, y, z = survey(rng, counts, 240)
    z["lab"] = np.repeat([*"tuv"], 80)
    options = {"precision": z}
    if option:
        options[option] = pd.Series(rng.integers(1, 40, 240) * (z["lab"] != "t"))
    found, expected = (
        regress(counts, cut(x), cut(y), **cut_all(options)),
        regress(counts, x, y, **options),
    )
    assert_same(found, expected)
    assert_allclose(found.predict(cut(x)).compute(), expected.predict(x))
    assert_allclose(
        found.predict_precision(cut(z[80:])).compute(), expected.predict_precision(z[80:])
    )


def test_arrays_that_are_not_overdispersed(rng):
    x = rng.normal(size=(4000, 1))
    y = np.round(200 * cb.alr_inv(x * [0.5, -0.3]))
    found = regress(True, cut(x), cut(y))
    assert found.predict_precision() == np.inf
    assert_same(found, regress(True, x, y))


@both
def test_no_predictors_and_bad_cells(counts, rng):
    y = survey(rng, counts, 240)[1].astype(float)
    assert_same(regress(counts, None, cut(y)), regress(counts, None, y))
    y.loc[200, "b"] = 0.5 if counts else 0
    with pytest.raises(ValueError, match=r"partition 4: \w+ has a (zero|fractional).* row 68"):
        regress(counts, None, cut(y))
