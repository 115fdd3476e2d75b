"""PCA and EPCA's loss in plain NumPy."""

import numpy as np
from scipy.optimize import minimize


def clr(x):
    logs = np.log(np.asarray(x, dtype=float))
    return logs - logs.mean(axis=-1, keepdims=True)


def pca(x, k, center):
    """Scores, loadings, centre and explained ratios, with arbitrary signs."""
    c = clr(x)
    mean = c.mean(axis=0) if center else np.zeros(c.shape[1])
    u, s, vt = np.linalg.svd(c - mean, full_matrices=False)
    return u[:, :k] * s[:k], vt[:k], mean, s[:k] ** 2 / (s**2).sum()


def theta(fit):
    return np.asarray(fit.scores) @ np.asarray(fit.loadings) + np.asarray(fit.center)


def epca_loss(c, theta):
    """The mean of sum(exp(c) (c - theta) - exp(c) + exp(theta)), without its cancellation."""
    gap = theta - c
    return (np.exp(c) * (np.expm1(gap) - gap)).sum(axis=-1).mean()


def epca_scores(c, loadings, center):
    """The best scores of one row."""
    return minimize(
        lambda a: epca_loss(c, a @ loadings + center),
        loadings @ (c - center),
        jac=lambda a: loadings @ (np.exp(a @ loadings + center) - np.exp(c)),
        hess=lambda a: (loadings * np.exp(a @ loadings + center)) @ loadings.T,
        method="trust-exact",
        options={"gtol": 1e-10},
    ).x


def epca_null_loss(c, center):
    if not center:
        return epca_loss(c, 0.0)
    return minimize(lambda m: epca_loss(c, m - m.mean()), c.mean(axis=0), tol=1e-10).fun
