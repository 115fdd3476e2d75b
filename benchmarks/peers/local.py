"""α-kNN, α-kernel and their tuning against trees, faiss and NumPy."""

from functools import partial

import numpy as np

import codanb as cb

from ..data import frame_of, read_public
from . import _local_baselines as baselines
from ._case import Case, assert_close

ALPHAS, KS = np.arange(11) / 10, np.arange(2, 101)
TREES = {"pykdtree": baselines.pykdtree, "SciPy tree": baselines.scipy_tree}
SHAPES = {
    "": lambda rng, size: rng.normal(size=size),
    "sorted": lambda rng, size: (x := rng.normal(size=size))[x[:, 0].argsort()],
    "skewed": lambda rng, size: rng.lognormal(0, 3, size),
    "clustered": lambda rng, size: rng.integers(20, size=(size[0], 1)) + rng.normal(0, 1e-3, size),
    "tied": lambda rng, size: rng.integers(30, size=size).astype(float),
    "far from the origin": lambda rng, size: 1e6 + rng.normal(size=size),
}


def simulate(n, p, m=1000, parts=10, shape="", frame=False):
    rng = np.random.default_rng(1)
    x, y = SHAPES[shape](rng, (n, p)), rng.random((n, parts))
    y += 0.01
    arrays = x, y, SHAPES[shape](rng, (m, p))
    return [frame_of(a) for a in arrays] if frame else arrays


def _gemas():
    if (gemas := read_public("gemas")) is None:
        return None
    gemas = gemas.dropna(subset=gemas.loc[:, "sand":"LOI"].columns)
    return gemas[["MeanTemp", "AnnPrec"]].to_numpy(), gemas.loc[:, "sand":"LOI"].to_numpy()


def _mostly_close(ours, theirs):
    """faiss, in float32, swaps rows that are nearly equally distant."""
    assert np.isclose(ours, theirs, rtol=1e-9).mean() > 0.99


def _agree_under_ties(x, y, queries, ours, theirs):
    """The peers break ties as they please, so check a few queries by brute force instead."""

    def stable(x, queries, k):
        return np.array([((x - q) ** 2).sum(axis=1).argsort(kind="stable")[:k] for q in queries])

    assert ours.shape == theirs.shape
    assert_close(ours[:, :, :3], baselines.alpha_knn(stable, x, y, queries[:3], ALPHAS, KS))


def _knn(work, data, target, searches=TREES, alphas=ALPHAS, ks=KS, agree=assert_close):
    return Case(
        f"α-kNN {work}",
        partial(cb.alpha_knn, *data, alpha=alphas, k=ks, progress=False),
        {name: partial(baselines.alpha_knn, f, *data, alphas, ks) for name, f in searches.items()},
        target,
        agree,
    )


def _tune_knn(work, x, y, target, rtol=1e-9):
    folds, alphas = np.random.default_rng(0).permutation(len(x)) % 10, ALPHAS[1:]
    return Case(
        f"`tune_alpha_knn`, {work}",
        lambda: cb.tune_alpha_knn(x, y, alpha=alphas, k=KS, folds=folds, progress=False).scores,
        {
            n: partial(baselines.tune_alpha_knn, f, x, y, alphas, KS, folds)
            for n, f in TREES.items()
        },
        target,
        partial(np.testing.assert_allclose, rtol=rtol),
    )


def _kernel(work, data, target, alphas=ALPHAS[1:], n_bandwidths=10):
    hs = np.geomspace(1, 0.05, n_bandwidths) * np.asarray(data[0]).std(axis=0).max()
    return Case(
        f"`alpha_kernel`, {work}",
        partial(cb.alpha_kernel, *data, alpha=alphas, h=hs, progress=False),
        {"NumPy": partial(baselines.alpha_kernel, *data, alphas, hs)},
        target,
    )


def _tune_kernel(work, x, y, target):
    folds, alphas = np.random.default_rng(0).permutation(len(x)) % 10, ALPHAS[1:]
    hs = np.geomspace(1, 0.05, 10) * np.asarray(x).std(axis=0).max()
    return Case(
        f"`tune_alpha_kernel`, {work}",
        lambda: cb.tune_alpha_kernel(x, y, alpha=alphas, h=hs, folds=folds, progress=False).scores,
        {"NumPy": partial(baselines.tune_alpha_kernel, x, y, alphas, hs, folds)},
        target,
    )


def cases():
    for power, target in ((7, 10), (6, 5)):
        for p in (1, 2):
            yield _knn(f"grid, n = 10^{power}, p = {p}", simulate(10**power, p), target)
    with_faiss = {**TREES, "faiss": baselines.faiss}
    yield _knn("grid, n = 10^6, p = 5", simulate(10**6, 5), 2, with_faiss, agree=_mostly_close)
    only_faiss = {"faiss": baselines.faiss}  # here a tree is many times slower
    yield _knn("grid, n = 10^6, p = 20", simulate(10**6, 20), 2, only_faiss, agree=_mostly_close)
    if gemas := _gemas():
        yield _tune_knn("Gemas", *gemas, 10, rtol=0.01)  # tied predictors
    yield _tune_knn("n = 50,000", *simulate(50_000, 2)[:2], 10)
    yield _kernel("n = 20,000, 1,000 queries", simulate(20_000, 2), 2)
    yield _tune_kernel("n = 5,000", *simulate(5000, 2)[:2], 2)
    if gemas:
        yield _kernel("Gemas", (*gemas, gemas[0]), 2)
        yield _tune_kernel("Gemas", *gemas, 2)


def width_cases():
    for power, target in ((7, 5), (6, 2.5)):
        n, work = 10**power, f"grid, n = 10^{power}, p = 2"
        for shape in list(SHAPES)[1:]:
            data = simulate(n, 2, shape=shape)
            agree = partial(_agree_under_ties, *data) if shape == "tied" else assert_close
            yield _knn(f"{work}, {shape}", data, target, agree=agree)
        x, y, queries = simulate(n, 2)
        yield _knn(f"{work}, queries outside", (x, y, queries + 20), target)
        yield _knn(f"{work}, one query", (x, y, queries[:1]), target)
        one_cell = {"alphas": [0.5], "ks": np.array([10])}
        yield _knn(f"one (α, k), n = 10^{power}, p = 2", (x, y, queries), target, **one_cell)
        yield _knn(f"{work}, D = 3", simulate(n, 2, parts=3), target)
        yield _knn(f"{work}, DataFrame", simulate(n, 2, frame=True), target)
    yield _knn("grid, n = 10^6, p = 2, D = 200", simulate(10**6, 2, parts=200), 2.5)
    yield _knn("one (α, k), n = m = 10^6, p = 2", simulate(10**6, 2, 10**6), 2.5, **one_cell)
    yield _knn("grid, n = m = 10^4, p = 2", simulate(10**4, 2, 10**4), 2.5)
    yield _knn("one (α, k), n = m = 39, D = 3", simulate(39, 1, 39, 3), 1, **one_cell)
    searches = {**TREES, "faiss": baselines.faiss}
    for p in (8, 12):
        yield _knn(f"grid, n = 10^6, p = {p}", simulate(10**6, p), 1, searches, agree=_mostly_close)
    data, only_faiss = simulate(10**6, 20, 1), {"faiss": baselines.faiss}
    yield _knn("grid, n = 10^6, p = 20, one query", data, 1, only_faiss, agree=_mostly_close)
    data = simulate(5000, 2, 5000, 200)
    yield _knn("one (α, k), n = m = 5,000, D = 200", data, 1, alphas=[0.5], ks=np.array([100]))
    yield _knn("grid, n = 10^6, p = 5, skewed", simulate(10**6, 5, shape="skewed"), 1)
    for work, options in {
        "skewed": {"shape": "skewed"},
        "D = 3": {"parts": 3},
        "DataFrame": {"frame": True},
    }.items():
        yield _tune_knn(f"n = 20,000, {work}", *simulate(20_000, 2, **options)[:2], 5)
        yield _kernel(f"n = 20,000, {work}", simulate(20_000, 2, **options), 1)
    yield _tune_knn("n = 2,000, D = 200", *simulate(2000, 2, parts=200)[:2], 5)
    yield _kernel("n = 5,000, D = 200", simulate(5000, 2, parts=200), 1)
    yield _kernel("n = 10^6, one query", simulate(10**6, 2, 1), 1)
    yield _kernel("n = 20,000, one (α, h)", simulate(20_000, 2), 1, [0.5], 1)
    yield _kernel("n = m = 39, D = 3, one (α, h)", simulate(39, 1, 39, 3), 1, [0.5], 1)
