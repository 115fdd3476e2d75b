"""More data than the cluster can hold, and a worker that dies. Each has a cluster of its own."""

import math
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import codanb as cb
from codanb.datasets import make_polynomial

from .conftest import start_cluster

WORKER_BYTES = 700 * 10**6
PARTS = [f"part{j}" for j in range(10)]
CALLS = {
    "kl_regression": lambda t, **sizes: cb.kl_regression(t["x"], t[PARTS], **sizes).summary(),
    "glm": lambda t, **sizes: cb.glm(t[PARTS], t["y"], family="poisson", **sizes).summary(),
}


@pytest.fixture(scope="module")
def table():
    x, parts = make_polynomial(250_000, 10, degree=1)
    y = np.random.default_rng(0).poisson(1 + parts[:, 0])
    return pd.DataFrame(parts, columns=PARTS).assign(x=x, y=y)


@pytest.fixture(scope="module")
def files(table, tmp_path_factory):
    """One file under many names, which spares the disk. A worker past its limit is killed."""
    folder = tmp_path_factory.mktemp("parquet")
    first = folder / "0.parquet"
    # Plain columns without nulls, through Arrow's own reader, cost a third of the time to read.
    schema = pa.schema(field.with_nullable(False) for field in pa.Schema.from_pandas(table))
    table.to_parquet(first, compression=None, index=False, use_dictionary=False, schema=schema)
    copies = math.ceil(4 * 2 * WORKER_BYTES / first.stat().st_size)
    for i in range(1, copies):
        os.link(first, folder / f"{i}.parquet")
    rules = {f"distributed.worker.memory.{rule}": False for rule in ("target", "spill", "pause")}
    with (
        dask.config.set(rules),
        start_cluster(tmp_path_factory.mktemp("small"), memory_limit=WORKER_BYTES) as client,
    ):
        processes = client.run(os.getpid)
        yield dd.read_parquet(folder, filesystem="arrow"), copies
        assert client.run(os.getpid) == processes


@pytest.mark.parametrize("name", CALLS)
def test_regressions_on_four_times_the_memory(name, table, files):
    lazy, copies = files
    expected = CALLS[name](table, frequencies=np.full(len(table), copies))
    assert_allclose(CALLS[name](lazy), expected, rtol=1e-6, atol=1e-9)


def test_a_knn_grid_on_four_times_the_memory(table, files):
    """Each row ties with its copy in every other file."""
    lazy, copies = files
    x_new, alpha = np.linspace(-2, 2, 100), np.linspace(-1, 1, 21)
    ks = [2, 100, copies, 2 * copies]
    expected = cb.alpha_knn(table["x"], table[PARTS], x_new, alpha=alpha, k=[1, 1, 1, 2])
    found = cb.alpha_knn(lazy["x"], lazy[PARTS], x_new, alpha=alpha, k=ks)
    assert_allclose(found, expected, rtol=1e-9)


def die_on_third_read(block, counter, block_id=None):
    if block_id[0] == 2:
        with open(counter, "a") as file:
            file.write(".")
        if os.path.getsize(counter) == 3:
            os._exit(1)
    return block


def test_a_fit_survives_the_loss_of_a_worker(tmp_path, rng):
    x, y = make_polynomial(4000, 3)
    lazy_x, lazy_y = (da.from_array(values, chunks=(1000, -1)) for values in (x, y))
    lazy_x = lazy_x.map_blocks(die_on_third_read, str(tmp_path / "reads"), meta=x[:0])
    with start_cluster(tmp_path) as client:
        processes = set(client.run(os.getpid).values())
        found = cb.kl_regression(lazy_x, lazy_y)
        assert set(client.run(os.getpid).values()) != processes
    assert_allclose(found.summary(), cb.kl_regression(x, y).summary(), rtol=1e-9)
