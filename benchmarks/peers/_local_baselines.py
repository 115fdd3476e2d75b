"""α-kNN, α-kernel and their tuning as a skilled user would write them without codanb."""

import numpy as np


def scipy_tree(x, queries, k):
    from scipy.spatial import cKDTree

    tree = cKDTree(x, balanced_tree=False, compact_nodes=False)  # the fastest to build
    return tree.query(queries, k, workers=-1)[1].reshape(len(queries), k)


def pykdtree(x, queries, k):
    from pykdtree.kdtree import KDTree

    tree = KDTree(np.ascontiguousarray(x))
    return tree.query(np.ascontiguousarray(queries), k)[1].reshape(len(queries), k)


def faiss(x, queries, k):
    import faiss

    return faiss.knn(*(np.ascontiguousarray(a, np.float32) for a in (queries, x)), int(k))[1]


def _close(values):
    values /= np.einsum("...j->...", values)[..., None]
    return values


def _running_means(rows, alphas, ks):
    """For each alpha, the (K, m, D) means of `rows`, which is (neighbours, m, D)."""
    rows = _close(rows)
    cells = slice(ks[0] - 1, ks[-1])  # every grid here is a run of consecutive k
    for alpha in alphas:
        terms = np.log(rows) if alpha == 0 else rows**alpha
        sums = np.cumsum(terms, axis=0)[cells] if len(ks) > 1 else terms.sum(axis=0)[None]
        yield _close(np.exp(sums / ks[:, None, None]) if alpha == 0 else sums ** (1 / alpha))


def alpha_knn(search, x, y, queries, alphas, ks):
    x, y, queries = np.asarray(x), np.asarray(y), np.asarray(queries)
    out = np.empty((len(alphas), len(ks), len(queries), y.shape[1]))
    for a, means in enumerate(_running_means(y[search(x, queries, ks[-1]).T], alphas, ks)):
        out[a] = means
    return out


def alpha_kernel(x, y, queries, alphas, hs):
    from scipy.spatial.distance import cdist

    x, y, queries = np.asarray(x), _close(np.array(y)), np.asarray(queries)
    terms = np.hstack([np.log(y) if alpha == 0 else y**alpha for alpha in alphas])
    out = np.empty((len(alphas), len(hs), len(queries), y.shape[1]))
    step = max(1, 2**23 // len(x))
    for start in range(0, len(queries), step):
        distances = cdist(queries[start : start + step], x, "sqeuclidean")
        distances -= distances.min(axis=1, keepdims=True)
        weights = np.empty_like(distances)
        for cell, h in enumerate(hs):
            np.exp(np.multiply(distances, -0.5 / h**2, out=weights), out=weights)
            means = weights @ terms / weights.sum(axis=1, keepdims=True)
            for a, part in enumerate(np.hsplit(means, len(alphas))):
                roots = np.exp(part) if alphas[a] == 0 else part ** (1 / alphas[a])
                out[a, cell, start : start + step] = _close(roots)
    return out


def cut_kernel(x, y, queries, alpha, h):
    """Over the rows within 9 h, as a sparse matrix. A query with none gets its nearest row."""
    from scipy.sparse import coo_array
    from scipy.spatial import cKDTree

    tree = cKDTree(x, balanced_tree=False, compact_nodes=False)
    pairs = cKDTree(queries).sparse_distance_matrix(tree, 9 * h, output_type="ndarray")
    weights = np.exp(-0.5 * (pairs["v"] / h) ** 2)
    rows, columns = pairs["j"], pairs["j"]
    if len(rows) < len(x):  # raise only the rows that are used
        columns = np.arange(len(rows))
    else:
        rows = slice(None)
    terms = _close(np.array(y[rows])) ** alpha
    sums = coo_array((weights, (pairs["i"], columns)), (len(queries), len(terms))) @ terms
    lonely = ~sums.any(axis=1)
    sums[lonely] = y[tree.query(queries[lonely])[1]] ** alpha
    return _close((sums / sums.max(axis=1, keepdims=True)) ** (1 / alpha))


def _tune(predict, x, y, folds):
    from scipy.special import xlogy

    x, y = np.asarray(x), _close(np.array(y))
    total = xlogy(y, y).sum()
    for fold in np.unique(folds):
        test = folds == fold
        positive = np.flatnonzero(y[test]) if not y[test].all() else slice(None)
        observed = y[test].ravel()[positive]
        with np.errstate(divide="ignore"):
            total = total - np.array(
                [
                    np.log(fitted.reshape(len(fitted), -1)[:, positive]) @ observed
                    for fitted in predict(x[~test], y[~test], x[test])
                ]
            )
    return total / len(x)


def tune_alpha_knn(search, x, y, alphas, ks, folds):
    def predict(x, y, queries):
        return _running_means(y[search(x, queries, ks[-1]).T], alphas, ks)

    return _tune(predict, x, y, folds)


def leave_one_out(x, y, alphas, ks):
    """One query for k + 1, of which the first is the row itself."""
    near, y = scipy_tree(x, x, ks[-1] + 1)[:, 1:], _close(np.array(y))
    totals = np.full((len(alphas), len(ks)), np.vdot(y, np.log(y)))
    for rows in np.array_split(np.arange(len(x)), len(x) // 256):  # which stay in the cache
        for a, means in enumerate(_running_means(y[near[rows].T], alphas, ks)):
            totals[a] -= np.log(means, out=means).reshape(len(ks), -1) @ y[rows].ravel()
    return totals / len(x)


def tune_alpha_kernel(x, y, alphas, hs, folds):
    return _tune(lambda *data: alpha_kernel(*data, alphas, hs), x, y, folds)
