"""The parametric regressions, by their textbook formulas."""

import numpy as np
from scipy import optimize, special, stats


def with_intercept(x):
    return np.column_stack([np.ones(len(x)), x])


def logratio_regression(x, y):
    design, z = with_intercept(x), np.log(y[:, 1:] / y[:, :1])
    coef = np.linalg.lstsq(design, z)[0]
    variance = ((z - design @ coef) ** 2).sum(axis=0) / (len(x) - design.shape[1])
    return coef, np.sqrt(np.outer(np.linalg.inv(design.T @ design).diagonal(), variance))


def shares(x, coef):
    eta = with_intercept(x) @ coef
    return special.softmax(np.column_stack([np.zeros(len(x)), eta]), axis=1)


def kl_gradient(x, y, coef):
    return with_intercept(x).T @ (shares(x, coef) - y / y.sum(axis=1, keepdims=True))[:, 1:]


def count_log_pmf(y, mean, dispersion):
    if dispersion == 0:
        return stats.poisson.logpmf(y, mean)
    return stats.nbinom.logpmf(y, 1 / dispersion, 1 / (1 + dispersion * mean))


def nonzero_clr(parts):
    out = np.zeros(parts.shape)
    for row, target in zip(parts, out, strict=True):
        logs = np.log(row[row > 0])
        target[row > 0] = logs - logs.mean()
    return out


def is_separated(x, y):
    """By linear programming: can some zeros of `y` be lowered while nothing else changes?

    `y` is a column of counts, or parts. For parts, each row is measured from its largest.
    """
    design, n_columns = with_intercept(x), y.shape[1]
    changes = np.kron(design, np.eye(n_columns)).reshape(*y.shape, -1)
    if n_columns > 1:
        changes = changes - changes[np.arange(len(y)), y.argmax(axis=1)][:, None]
    zeros, others = changes[y == 0], changes[y > 0]
    if not len(zeros):
        return False
    best = optimize.linprog(
        zeros.sum(axis=0), zeros, np.zeros(len(zeros)), others, np.zeros(len(others)), (-1, 1)
    )
    return best.fun < -1e-7
