"""The two Dirichlet likelihoods as their textbook formulas, and data that follow them."""

import mpmath
import numpy as np
from scipy.special import digamma, gammaln, softmax


def with_intercept(x):
    return np.column_stack([np.ones(len(x)), x])


def concentrations(point, x, z):
    """`point` is in the order of `summary`, and both designs hold their intercept."""
    mean, precision = point[: -z.shape[1]].reshape(-1, x.shape[1]), point[-z.shape[1] :]
    eta = np.column_stack([np.zeros(len(x)), x @ mean.T])
    return softmax(eta, axis=1) * np.exp(z @ precision)[:, None]


def log_density(a, y, counts, lgamma=gammaln, log=np.log):
    total, n = a.sum(axis=1), y.sum(axis=1)
    if not counts:
        return lgamma(total) + ((a - 1) * log(y / n[:, None]) - lgamma(a)).sum(axis=1)
    of_parts = lgamma(y + a) - lgamma(a) - lgamma(y + 1)
    return of_parts.sum(axis=1) - lgamma(n + total) + lgamma(total) + lgamma(n + 1)


def exact_loglik(point, x, y, counts):
    """With a constant precision, at mpmath's working precision."""
    exact, exp = np.vectorize(mpmath.mpf, [object]), np.vectorize(mpmath.exp, [object])
    powers = exp(
        np.column_stack([np.zeros(len(x)), exact(x) @ point[:-1].reshape(-1, x.shape[1]).T])
    )
    a = powers / powers.sum(axis=1)[:, None] * mpmath.exp(point[-1])
    functions = (np.vectorize(f, [object]) for f in (mpmath.loggamma, mpmath.log))
    return log_density(a, exact(y.astype(float)), counts, *functions).sum()


def scores(point, x, z, y, counts):
    """Each row's gradient of the log-likelihood."""
    a = concentrations(point, x, z)
    total, n = a.sum(axis=1, keepdims=True), y.sum(axis=1, keepdims=True)
    observed = digamma(y + a) - digamma(n + total) if counts else np.log(y / n)
    slopes = a * (observed - digamma(a) + digamma(total))
    of_precision = slopes.sum(axis=1, keepdims=True)
    of_mean = (slopes - a / total * of_precision)[:, 1:]
    return np.hstack([(of_mean[:, :, None] * x[:, None]).reshape(len(x), -1), of_precision * z])


def differences(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([function(point + move) - function(point - move) for move in moves]) / (
        2 * step
    )


def draw(rng, a, totals=None):
    """Shares, or counts with these totals. The logs of the gammas never underflow."""
    logs = np.log(rng.gamma(a + 1)) + np.log(rng.uniform(size=a.shape)) / a
    shares = softmax(logs, axis=1)
    return np.maximum(shares, 1e-300) if totals is None else rng.multinomial(totals, shares)
