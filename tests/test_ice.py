import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb


def test_curves_equal_a_plain_loop(rng):
    x, y = rng.integers(9, size=(12, 3)), rng.random((12, 4))
    fit, grid = cb.kl_regression(x, y), [0.5, -2, 3]
    result = cb.ice(fit.predict, x, 1, grid=grid)
    expected = [[fit.predict([[a, value, c]])[0] for value in grid] for a, _, c in x]
    assert_allclose(result.curves, expected)
    assert_allclose(result.mean, np.mean(expected, axis=0))


@pytest.mark.parametrize("library", [pd, pl])
def test_other_columns_reach_predict_as_they_are(library):
    x = library.DataFrame({"site": ["p", "q", "q"], "depth": [1, 4, 4]})
    result = cb.ice(lambda new: new["depth"] * (new["site"] == "q"), x, "depth", grid=[0.5, 2])
    assert_array_equal(result.curves[:, :, 0], [[0, 0], [0.5, 2], [0.5, 2]])
    assert x["depth"].to_list() == [1, 4, 4]


def test_labels_and_default_grid(rng):
    x, y = (
        pd.Series(rng.random(80), name="depth"),
        pd.DataFrame(rng.random((80, 2)), columns=[*"ab"]),
    )
    mean = cb.ice(cb.kl_regression(x, y).predict, x, "depth").mean
    assert mean.index.name == "depth" and list(mean.columns) == ["a", "b"]
    assert_allclose(mean.index, np.linspace(x.min(), x.max(), 50))
    assert_array_equal(cb.ice(np.exp, [3, 1, 3], 0).grid, [1, 3])


@pytest.mark.parametrize(
    ("predict", "options", "message"),
    [
        (None, {"feature": 0}, "must be a function"),
        (np.exp, {"feature": 2}, "out of range for 2 columns"),
        (lambda x: x[:1], {"feature": 0}, "returned 1 rows for the 100000"),
        (lambda x: x * np.nan, {"feature": 0}, "result for feature = 1 has a missing value"),
        (np.exp, {"feature": 0, "grid": np.ones(10**7)}, "curves would have shape"),
    ],
)
def test_errors(predict, options, message):
    with pytest.raises(ValueError, match=message):
        cb.ice(predict, np.ones((100_000, 2)), **options)


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        pa.RecordBatch.from_pandas,
        dict,
        lambda x: x.to_dict("records"),
        lambda x: x.to_records(index=False),
    ],
)
def test_a_table_keeps_its_names(convert, rng):
    x = pd.DataFrame(rng.random((20, 2)), columns=["u", "v"])
    predict = cb.kl_regression(x, rng.random((20, 3))).predict
    assert_allclose(cb.ice(predict, convert(x[["v", "u"]]), "u").mean, cb.ice(predict, x, "u").mean)
