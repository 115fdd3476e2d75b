"""Regressions on persisted Dask data, on two worker processes, against memory and dask-glm."""

import contextlib
from functools import partial

import numpy as np

import codanb as cb
from codanb.datasets import make_polynomial

from ._case import Case
from .glm import TOLERANCE, simulate

N_ROWS, N_PARTITIONS = 10**7, 10


@contextlib.contextmanager
def two_workers():
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def persist(client, *arrays):
    """Dask arrays whose partitions of the same rows lie on the same worker."""
    import dask.array as da
    from dask import delayed

    workers, lazy = sorted(client.nthreads()), []
    for array in arrays:
        blocks = []
        for i, block in enumerate(np.array_split(array, N_PARTITIONS)):
            held = client.scatter(block, workers=[workers[i % len(workers)]], hash=False)
            blocks.append(da.from_delayed(delayed(held), block.shape, block.dtype))
        lazy.append(da.concatenate(blocks))
    return lazy


def _same_coef(ours, theirs):
    np.testing.assert_allclose(ours.coef, getattr(theirs, "coef", theirs), rtol=1e-6, atol=1e-7)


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
        "`glm`, poisson, on Dask, 10^7 x 10", ours, {"dask-glm, Newton": peer}, 5, _same_coef
    )


def cases():
    with two_workers() as client:
        parts, y = simulate("poisson", N_ROWS, 10)
        yield _against_memory(
            client, "`glm`, poisson,", partial(cb.glm, family="poisson"), parts, y
        )
        yield _against_dask_glm(client, parts, y)
        x, parts = make_polynomial(N_ROWS, 10, degree=1)
        for function in (cb.kl_regression, cb.logratio_regression):
            yield _against_memory(client, f"`{function.__name__}`", function, x, parts)


def width_cases():
    return ()
