"""Regressions on persisted Dask data, on two worker processes, against memory and dask-glm."""

import contextlib
import itertools
from functools import partial

import numpy as np
import pandas as pd

import codanb as cb
from codanb.datasets import make_polynomial

from ._case import Case, assert_close
from .glm import TOLERANCE, simulate

N_ROWS, N_PARTITIONS = 10**7, 10
PARTS = [f"p{j}" for j in range(6)]


@contextlib.contextmanager
def two_workers():
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def scatter(client, pieces):
    """Delayed pieces, dealt to the workers in turn."""
    from dask import delayed

    workers = itertools.cycle(sorted(client.nthreads()))
    return [delayed(client.scatter(piece, workers=[next(workers)], hash=False)) for piece in pieces]


def persist(client, *arrays):
    """Dask arrays whose partitions of the same rows lie on the same worker."""
    import dask.array as da

    lazy = []
    for array in arrays:
        blocks = np.array_split(array, N_PARTITIONS)
        held = zip(scatter(client, blocks), blocks, strict=True)
        lazy.append(da.concatenate([da.from_delayed(own, b.shape, b.dtype) for own, b in held]))
    return lazy


def _same_coef(ours, theirs):
    assert_close(ours.coef, theirs.coef)


def _near_coef(ours, coef):
    np.testing.assert_allclose(ours.coef, coef, rtol=1e-6, atol=1e-7)


def _against_memory(client, name, function, *arrays):
    ours, in_memory = partial(function, *persist(client, *arrays)), partial(function, *arrays)
    return Case(
        f"{name} on Dask, 10^7 x 10", ours, {"codanb in memory": in_memory}, 0.5, _same_coef
    )


def _against_dask_glm(client, parts, y):
    from dask_glm.algorithms import newton
    from dask_glm.families import Poisson

    lazy_parts, design, lazy_y = persist(client, parts, np.c_[np.ones(len(y)), cb.ilr(parts)], y)
    peer = partial(newton, design, lazy_y, family=Poisson, tol=TOLERANCE)
    ours = partial(cb.glm, lazy_parts, lazy_y, family="poisson")
    return Case(
        "`glm`, poisson, on Dask, 10^7 x 10", ours, {"dask-glm, Newton": peer}, 5, _near_coef
    )


def cases():
    with two_workers() as client:
        parts, y = simulate("poisson", N_ROWS, 10)
        yield _against_memory(
            client, "`glm`, poisson,", partial(cb.glm, family="poisson"), parts, y
        )
        yield _against_dask_glm(client, parts, y)
        y = np.random.default_rng(0).negative_binomial(2, 1 / (1 + parts[:, 0] ** 0.2))
        yield _against_memory(client, "`glm`, negbin,", partial(cb.glm, family="negbin"), parts, y)
        x, parts = make_polynomial(N_ROWS, 10, degree=1)
        for function in (cb.kl_regression, cb.logratio_regression, cb.dirichlet_regression):
            yield _against_memory(client, f"`{function.__name__}`", function, x, parts)


def _table(rng):
    table = pd.DataFrame(rng.dirichlet(np.full(len(PARTS), 4.0), N_ROWS), columns=PARTS)
    table[["a", "b"]] = rng.normal(size=(N_ROWS, 2))
    table["site"] = pd.Categorical.from_codes(rng.integers(12, size=N_ROWS), [*"ABCDEFGHIJKL"])
    table["size"] = rng.uniform(1, 2, N_ROWS)
    table["y"] = rng.poisson(table["size"] * np.exp(0.2 * table["a"]) * table["p0"] ** 0.3)
    return table


def width_cases():
    """Columns of one frame in 16 partitions, with a factor of 12 levels."""
    import dask.dataframe as dd

    table, predictors = _table(np.random.default_rng(0)), ["a", "b", "site"]
    calls = {
        "`glm`, poisson,": lambda t: cb.glm(
            t[PARTS], t["y"], family="poisson", covariates=t[predictors], exposure=t["size"]
        ),
        "`glm`, gaussian,": lambda t: cb.glm(t[PARTS], t["a"], family="gaussian"),
        "`kl_regression`": lambda t: cb.kl_regression(t[predictors], t[PARTS]),
        "`logratio_regression`": lambda t: cb.logratio_regression(t[predictors], t[PARTS]),
        "`dirichlet_regression`": lambda t: cb.dirichlet_regression(t[["a", "b"]], t[PARTS]),
    }
    with two_workers() as client:
        pieces = [table.iloc[rows] for rows in np.array_split(np.arange(N_ROWS), 16)]
        lazy = dd.from_delayed(scatter(client, pieces), table.iloc[:0]).persist()
        for name, call in calls.items():
            work, in_memory = f"{name} on a Dask frame, 10^7 x 6", partial(call, table)
            yield Case(work, partial(call, lazy), {"codanb in memory": in_memory}, 0.5, _same_coef)
