"""α-kNN, α-kernel and their tuning against trees, faiss and NumPy."""

from functools import partial

import numpy as np

import codanb as cb

from ..data import frame_of, read_public
from . import _local_baselines as baselines
from ._case import Case, assert_close

ALPHAS, KS = np.arange(11) / 10, np.arange(2, 101)
BANDWIDTHS = np.geomspace(0.05, 1, 10)
AS_THEY_ARE = {"standardize": False, "progress": False}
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


def _shared_ties(x, y, query, alpha, k):
    distances = ((x - query) ** 2).sum(axis=1)
    edge = np.partition(distances, k - 1)[k - 1]
    inside, tied = (cb.closure(y[rows]) ** alpha for rows in (distances <= edge, distances == edge))
    total = inside.sum(axis=0) - (len(inside) - k) * tied.mean(axis=0)
    return cb.closure(total ** (1 / alpha))


def _agree_under_ties(x, y, queries, ours, theirs, alpha=ALPHAS[-1], k=KS[-1]):
    """The peers break ties as they please, so check a few of the last cell by brute force."""
    assert ours.shape == theirs.shape
    last = ours.reshape(-1, *ours.shape[-2:])[-1]
    assert_close(last[:3], [_shared_ties(x, y, query, alpha, k) for query in queries[:3]])


def _agree_with_direct_sum(data, alphas, hs, ours, _):
    """For a baseline that does less: check the ends of the grid for a few queries."""
    x, y, queries = data
    ends = baselines.alpha_kernel(x, y, queries[:2], alphas[[0, -1]], hs[[0, -1]])
    np.testing.assert_allclose(ours[[0, -1]][:, [0, -1], :2], ends, rtol=0, atol=1e-9)


def _agree_in_score(ours, theirs):
    """Two tunings of one data set should find about the same."""
    np.testing.assert_allclose(ours.score, theirs.score, rtol=0.03)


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
        lambda: cb.tune_alpha_knn(x, y, alpha=alphas, k=KS, folds=folds, **AS_THEY_ARE).scores,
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


def _large_kernel_grid(p, shape, ratio):
    (x, y, queries), alphas = (data := simulate(10**7, p, shape=shape)), ALPHAS[1:]
    few = 500  # NumPy's time is linear in the rows
    return Case(
        f"`alpha_kernel` grid, n = 10^7, p = {p}{_and(shape)}",
        partial(cb.alpha_kernel, *data, alpha=alphas, h=BANDWIDTHS, progress=False),
        {
            f"NumPy on 1/{few} of the rows": partial(
                baselines.alpha_kernel, x[::few], y[::few], queries, alphas, BANDWIDTHS
            )
        },
        ratio / few,
        partial(_agree_with_direct_sum, data, alphas, BANDWIDTHS),
    )


def _narrow_kernel(p, shape, target):
    data, alpha, h = simulate(10**6, p, shape=shape), np.array([0.5]), np.array([0.002])
    return Case(
        f"`alpha_kernel`, n = 10^6, p = {p}, h = 0.002{_and(shape)}",
        partial(cb.alpha_kernel, *data, alpha=alpha, h=h, progress=False),
        {"SciPy tree cut at 9 h": partial(baselines.cut_kernel, *data, 0.5, 0.002)},
        target,
        partial(_agree_with_direct_sum, data, alpha, h),
    )


def _fitted(shape, share):
    from sklearn.neighbors import KNeighborsRegressor

    from codanb.sklearn import AlphaKNNRegressor

    x, y, queries = simulate(10**6, 2, 10**5, shape=shape)
    y, work = cb.closure(y), f"n = 10^6, p = 2{_and(shape)}"

    def agree(ours, theirs):
        if shape == "tied":
            return _agree_under_ties(x, y, queries[: len(ours)], ours, theirs, 1, 10)
        assert_close(ours, theirs)

    def fit_peer(n_jobs=None):
        return KNeighborsRegressor(10, n_jobs=n_jobs).fit(x, y)

    yield Case(
        f"`fit_alpha_knn`, {work}",
        partial(cb.fit_alpha_knn, x, y),
        {"scikit-learn": fit_peer},
        2 * share,
        lambda *fits: agree(*(fit.predict(queries[:100]) for fit in fits)),
    )
    peers = {"scikit-learn": fit_peer(), "scikit-learn, all cores": fit_peer(-1)}
    fit, estimator = cb.fit_alpha_knn(x, y), AlphaKNNRegressor().fit(x, y)
    for model, m, target in ((fit, 1, 10), (estimator, 1, 3), (fit, 100, 3), (fit, 10**5, 3)):
        yield Case(
            f"`{type(model).__name__}.predict`, {m:,} row(s), {work}",
            partial(model.predict, queries[:m]),
            {name: partial(peer.predict, queries[:m]) for name, peer in peers.items()},
            target * share,
            agree,
        )


def _leave_one_out(shape, target):
    (x, y, _), alphas = simulate(32_000, 2, shape=shape), ALPHAS[1:]
    return Case(
        f"`tune_alpha_knn`, leave one out, n = 32,000{_and(shape)}",
        lambda: cb.tune_alpha_knn(x, y, alpha=alphas, k=KS, folds=len(x), **AS_THEY_ARE).scores,
        {"SciPy tree": partial(baselines.leave_one_out, x, y, alphas, KS)},
        target,
        # Among tied rows the baseline takes any, and may take the row itself.
        _agree_at_the_largest_k if shape == "tied" else assert_close,
    )


def _agree_at_the_largest_k(ours, theirs):
    np.testing.assert_allclose(ours[:, -1], theirs[:, -1], rtol=0.03)


def _many_predictors(n, p, shape, target):
    from sklearn.neighbors import KNeighborsRegressor

    x, y, queries = simulate(n, p, shape=shape)
    y, peer = cb.closure(y), KNeighborsRegressor(10, algorithm="brute", n_jobs=-1)
    return Case(
        f"α-kNN, n = {n:,}, p = {p:,}{_and(shape)}",
        partial(cb.alpha_knn, x, y, queries, progress=False),
        {"scikit-learn": lambda: peer.fit(x, y).predict(queries)},
        target,
        _mostly_close,
    )


def weak_signal(n, p, shape=""):
    """Noisy shares that follow the first predictor's rank, so that the best k is large."""
    x, rng = simulate(n, p, shape=shape)[0], np.random.default_rng(2)
    ranks = np.sort(x[:, 0]).searchsorted(x[:, 0]) / n
    return x, rng.gamma(10 * cb.clr_inv(np.outer(2 * ranks - 1, np.linspace(-0.1, 0.1, 10))))


def _against_short_grid(tune, n, p, shape, target):
    data = weak_signal(n, p, shape)
    return Case(
        f"Default `{tune.__name__}`, n = {n:,}, p = {p}{_and(shape)}",
        partial(tune, *data, progress=False),
        {"codanb, k up to 100": partial(cb.tune_alpha_knn, *data, k=range(1, 101), progress=False)},
        target,
        _agree_in_score,
    )


def _and(shape):
    return f", {shape}" if shape else ""


def _at_any_size(shape="", share=1.0):
    for p, ratio in ((1, 100), (2, 20)):
        yield _large_kernel_grid(p, shape, ratio * share)
        yield _narrow_kernel(p, shape, 2 * share)
    yield from _fitted(shape, share)
    yield _leave_one_out(shape, 3 * share)
    for n, p in ((20_000, 1000), (5000, 10_000)):
        yield _many_predictors(n, p, shape, share)
    for p, knn_times, kernel_times in ((1, 5, 2), (2, 10, 10)):
        yield _against_short_grid(cb.tune_alpha_knn, 200_000, p, shape, share / knn_times)
        yield _against_short_grid(cb.tune_alpha_kernel, 10**6, p, shape, share / kernel_times)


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
    yield from _at_any_size()


def width_cases():
    for power, target in ((7, 5), (6, 2.5)):
        n, work = 10**power, f"grid, n = 10^{power}, p = 2"
        for shape in list(SHAPES)[1:]:
            data = simulate(n, 2, shape=shape)
            if shape == "tied":  # every tied row counts, where the peers read k of them
                yield _knn(f"{work}, tied", data, 1, agree=partial(_agree_under_ties, *data))
            else:
                yield _knn(f"{work}, {shape}", data, target)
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
    for shape in ("skewed", "clustered", "tied"):
        yield from _at_any_size(shape, 0.5)
