"""Lazy results, and the calls that refuse lazy data."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import codanb as cb

from .cutting import cut

pytestmark = pytest.mark.usefixtures("cluster")

MAPS = {
    "closure": lambda x: cb.closure(x, 100),
    "clr": lambda x: cb.clr_inv(cb.clr(x)),
    "alr": lambda x: cb.alr_inv(cb.alr(x, -1), -1),
    "ilr": lambda x: cb.ilr(x, cb.pivot_basis(3)),
    "ilr_inv": lambda x: cb.ilr_inv(cb.ilr(x)),
    "alpha": lambda x: cb.alpha_transform_inv(cb.alpha_transform(x, 0.5), 0.5),
    "perturb": lambda x: cb.perturb(cb.power(x, 2), [1, 2, 3]),
    "distance": lambda x: cb.aitchison_distance(x, x + 1),
    "divergence": lambda x: cb.kl_divergence(x, x + 1),
    "replace_zeros": lambda x: cb.replace_zeros(x * (x > 1.05), [0.01, 0.02, 0.03]),
    "by cell": lambda x: cb.replace_zeros(x * (x > 1.05), x / 100),
    "coordinates": lambda x: cb.coordinates([[1, 2, 3]], "alpha", alpha=0.5).transform(x),
}


@pytest.fixture
def frame(rng):
    return pd.DataFrame(1 + rng.random((60, 3)), pd.RangeIndex(100, 160), [*"abc"])


def refuse_to_compute(*_, **__):
    raise AssertionError("computed too soon")


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("labelled", [False, True])
def test_maps_are_lazy_and_equal(name, labelled, frame):
    data = frame if labelled else frame.to_numpy()
    with dask.config.set(scheduler=refuse_to_compute):
        lazy = MAPS[name](cut(data))
    found, expected = lazy.compute(), MAPS[name](data)
    assert_array_equal(found, expected)
    if labelled:
        assert found.index.equals(expected.index)
        assert expected.ndim == 1 or list(lazy.columns) == list(expected.columns)


def test_known_sizes_stay_known(frame):
    array = cb.ilr(da.from_array(frame.to_numpy(), chunks=(25, 2)))
    assert array.chunks == ((25, 25, 10), (2,))
    assert_array_equal(array, cb.ilr(frame))
    lazy = dd.from_pandas(frame, npartitions=3)
    assert cb.clr(lazy).divisions == lazy.divisions


def test_a_bad_option_is_refused_at_once_and_a_bad_cell_by_its_partition(frame):
    with pytest.raises(ValueError, match="ref='d'"):
        cb.alr(cut(frame), "d")
    frame.iloc[40, 1] = 0
    with pytest.raises(ValueError, match=r"partition 4: x has a zero at row 7 \(index 140\).*'b'"):
        cb.clr(cut(frame)).compute()


@pytest.mark.parametrize(
    "other",
    [
        lambda x: x,
        lambda x: cut(x, (0, 0.5, 1)),
        lambda x: cut(x, (0, 0, 0.2, 0.2, 0.55, 1)),
    ],
)
def test_other_partitions_are_refused(other, frame):
    with pytest.raises(ValueError, match="partitioned differently"):
        cb.perturb(cut(frame), other(frame)).compute()


@pytest.mark.parametrize(
    "call",
    [
        cb.impute_counts,
        cb.variation_matrix,
        lambda x: cb.impute_below_limit(x, 0.1),
        lambda x: cb.tune_alpha_knn(x, x),
        lambda x: cb.alpha_knn(np.ones((9, 3)), np.ones((9, 3)), np.ones((1, 3)), k=x),
        lambda x: cb.tune_glm(x, np.ones(60), family="poisson"),
        lambda x: cb.lasso(x, np.arange(60), family="gaussian"),
        lambda x: cb.prediction_region(x, x),
        lambda x: cb.ice(cb.closure, x, 0),
        lambda x: cb.ilr(np.ones((2, 3)), x),
    ],
)
@pytest.mark.parametrize("labelled", [False, True])
def test_nothing_gathers_unasked(call, labelled, frame):
    lazy = cut(frame if labelled else frame.to_numpy())
    with (
        dask.config.set(scheduler=refuse_to_compute),
        pytest.raises(ValueError, match=r"\.compute\(\)"),
    ):
        call(lazy)


def test_other_lazy_tables_are_refused(frame):
    import polars as pl
    import pyarrow as pa
    import pyarrow.dataset

    for lazy in (pl.from_pandas(frame).lazy(), pyarrow.dataset.dataset(pa.table(frame))):
        with pytest.raises(ValueError, match=r"\.compute\(\).*\.collect\(\).*\.to_table\(\)"):
            cb.clr(lazy)
