import mpmath
import numpy as np
from scipy.special import rel_entr


def close(x):
    x = np.asarray(x, dtype=float)
    return x / x.sum(axis=-1, keepdims=True)


def frechet_mean(y, alpha, weights=None, close_powers=False):
    y = close(y)
    if alpha == 0:
        return close(np.exp(np.average(np.log(y), axis=0, weights=weights)))
    powers = close(y**alpha) if close_powers else y**alpha
    return close(np.average(powers, axis=0, weights=weights) ** (1 / alpha))


@mpmath.workdps(60)
def precise_frechet_mean(y, alpha, weights=None, close_powers=False):
    def closed(row):
        return row / row.sum()

    alpha = mpmath.mpf(alpha)
    powers = [closed(np.array([mpmath.mpf(float(v)) for v in row])) ** alpha for row in y]
    powers = [closed(row) for row in powers] if close_powers else powers
    weights = [1] * len(y) if weights is None else weights
    total = sum(row * mpmath.mpf(weight) for row, weight in zip(powers, weights, strict=True))
    return closed(total ** (1 / alpha)).astype(float)


def distances(x, query, squared):
    x = np.reshape(x, (len(x), -1))
    # Column by column, so that rounding, and with it every tie, does not depend on NumPy's blocks.
    return sum(np.abs(gap) ** (2 if squared else 1) for gap in (x - query).T)


def knn_weights(x, query, k, metric="euclidean"):
    d = distances(x, query, metric == "euclidean")
    edge = np.sort(d)[k - 1]
    return (d < edge) + (d == edge) * (k - (d < edge).sum()) / (d == edge).sum()


def alpha_knn(x, y, x_new, alpha, k, metric="euclidean", close_powers=False):
    weights = [knn_weights(x, query, k, metric) for query in x_new]
    return np.array([frechet_mean(y[w > 0], alpha, w[w > 0], close_powers) for w in weights])


def alpha_kernel(x, y, x_new, alpha, h, kernel="gaussian", close_powers=False):
    means = []
    for query in x_new:
        d = distances(x, query, kernel == "gaussian")
        weights = np.exp((d.min() - d) / (2 * h**2 if kernel == "gaussian" else h))
        means.append(frechet_mean(y, alpha, weights, close_powers))
    return np.array(means)


def kl(y, fitted):
    return rel_entr(close(y), close(fitted)).sum(axis=-1)


def js(y, fitted):
    middle = close(y) + close(fitted)
    return (kl(y, middle) + kl(fitted, middle)) / 2


def cross_validate(predict, x, y, alphas, sizes, folds, loss, standardize=False):
    scores = np.zeros((len(alphas), len(sizes)))
    for fold in set(folds):
        test = np.asarray(folds) == fold
        scaled = x / x[~test].std(axis=0) if standardize else x
        for i, alpha in enumerate(alphas):
            for j, size in enumerate(sizes):
                fitted = predict(scaled[~test], y[~test], scaled[test], alpha, size)
                scores[i, j] += loss(y[test], fitted).sum()
    return scores / len(x)
