"""The zero-sum lasso in plain NumPy: objective, optimality conditions, and a slow solver."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, xlogy

MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}


def simulate(rng, n_rows, n_parts, family):
    """Three factors and noise in the logs. y depends on the first four parts at most."""
    logs = rng.normal(size=(n_rows, 3)) @ rng.normal(0, 0.5, (3, n_parts))
    logs += rng.normal(size=logs.shape)
    coef = np.array([1.0, -1.0, 0.7, -0.7])[: min(4, n_parts // 2 * 2)]
    eta = logs[:, : len(coef)] @ coef
    if family == "gaussian":
        y = eta + rng.normal(0, 0.7, n_rows)
    else:
        y = (
            rng.binomial(1, expit(eta))
            if family == "binomial"
            else rng.poisson(np.exp(eta / 3 + 1))
        )
    return np.exp(logs + rng.normal(0, 2, n_parts)), y.astype(float)


def deviance(family, y, eta):
    if family == "gaussian":
        return (y - eta) ** 2
    if family == "binomial":
        return 2 * (np.logaddexp(0, eta) - y * eta)
    return 2 * (xlogy(y, y) - y * eta - y + np.exp(eta))


def objective(family, y, eta, coef, penalty, l1_ratio, weights=None):
    size = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2
    return np.average(deviance(family, y, eta), weights=weights) / 2 + penalty * size


def violation(family, x, y, eta, coef, penalty, l1_ratio=1.0, free=(), weights=None):
    """How far the optimality conditions are from holding, as a share of the penalty."""
    weights = np.ones(len(y)) if weights is None else weights
    residual = (MEANS[family](eta) - y) * weights / weights.sum()
    logs = np.log(x)
    gradient = residual @ (logs - logs.mean(axis=0)) + penalty * (1 - l1_ratio) * coef
    # Each part confines the multiplier of the zero sum to an interval, and they must all meet.
    lower = gradient + penalty * l1_ratio * np.where(coef > 0, 1, -1)
    upper = gradient + penalty * l1_ratio * np.where(coef < 0, -1, 1)
    unpenalised = [abs(residual @ column) for column in [np.ones(len(y)), *free]]
    return max((lower.max() - upper.min()) / 2, *unpenalised) / penalty


def solve(family, x, y, penalty, l1_ratio):
    """The intercept and coefficients by SLSQP, on their positive and negative parts."""
    logs, n_parts = np.log(x), x.shape[1]
    centred = logs - logs.mean(axis=0)

    def loss(unknowns):
        up, down = unknowns[1:].reshape(2, -1)
        eta = unknowns[0] + centred @ (up - down)
        size = l1_ratio * (up + down).sum() + (1 - l1_ratio) * ((up - down) ** 2).sum() / 2
        return deviance(family, y, eta).mean() / 2 + penalty * size

    zero_sum = {"type": "eq", "fun": lambda u: u[1 : 1 + n_parts].sum() - u[1 + n_parts :].sum()}
    bounds = [(None, None)] + [(0, None)] * (2 * n_parts)
    start, options = np.zeros(1 + 2 * n_parts), {"ftol": 1e-14, "maxiter": 500}
    found = minimize(
        loss, start, method="SLSQP", bounds=bounds, constraints=zero_sum, options=options
    ).x
    coef = found[1 : 1 + n_parts] - found[1 + n_parts :]
    return found[0] - logs.mean(axis=0) @ coef, coef
