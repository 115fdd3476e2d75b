"""Reductions, means and local regression on persisted Dask data, against the same in memory."""

from functools import partial

import numpy as np

import codanb as cb
from codanb.datasets import make_polynomial

from ..data import simulate
from ._case import Case, assert_close
from .dask_regression import N_ROWS, persist, two_workers

ALPHAS = np.linspace(0.1, 1, 10)


def _same_loss(ours, theirs):
    assert ours.converged
    assert_close(ours.loss, theirs.loss)


def _same_shares(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


def _case(work, call, lazy, arrays, agree=_same_shares):
    in_memory = {"codanb in memory": partial(call, *arrays)}
    return Case(f"{work} on Dask, 10^7 x 10", partial(call, *lazy), in_memory, 0.5, agree)


def _reductions(client):
    parts = [simulate(N_ROWS, 10)]
    lazy = persist(client, *parts)
    for method in (cb.pca, cb.epca):
        call = partial(method, n_components=3)
        yield _case(f"`{method.__name__}`, k = 3,", call, lazy, parts, _same_loss)


def _local(client, p, metric="euclidean", kernel="gaussian"):
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(N_ROWS, p)), make_polynomial(N_ROWS, 10, degree=1)[1]
    lazy, shared = persist(client, *arrays), {"alpha": ALPHAS, "x_new": rng.normal(size=(1000, p))}
    yield _case(
        "`frechet_mean`, 10 alphas,", partial(cb.frechet_mean, alpha=ALPHAS), lazy[1:], arrays[1:]
    )
    for name, k in (("k = 10", 10), ("grid", range(2, 101))):
        call = partial(cb.alpha_knn, k=k, metric=metric, **shared)
        yield _case(f"α-kNN {name}, p = {p},", call, lazy, arrays)
    call = partial(
        cb.alpha_kernel, x_new=shared["x_new"][:100], alpha=0.5, h=[0.1, 0.2], kernel=kernel
    )
    yield _case(f"α-kernel, 100 queries, 2 bandwidths, p = {p},", call, lazy, arrays)


def cases():
    with two_workers() as client:
        yield from _reductions(client)
        yield from _local(client, 2)


def width_cases():
    with two_workers() as client:
        yield from _local(client, 1, "manhattan", "laplacian")
