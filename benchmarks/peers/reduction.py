"""epca against NumPy evaluations of its loss, and against SciPy's L-BFGS."""

from functools import partial

import numpy as np

import codanb as cb

from ..data import FITS, read_parts, simulate
from ._case import Case


def clr(x):
    logs = np.log(np.asarray(x))
    return logs - logs.mean(axis=1, keepdims=True)


def epca_by_lbfgs(x, k, max_iter):
    """The loss that L-BFGS reaches over all unknowns, from clr-PCA, with zero-sum loadings."""
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    c = clr(x)
    n_rows, parts = len(c), np.exp(c)
    constant = (parts * (c - 1)).sum()

    def loss_and_gradient(unknowns):
        scores = unknowns[: n_rows * k].reshape(n_rows, k)
        basis = unknowns[n_rows * k :].reshape(k + 1, -1)
        theta = scores @ basis[:k] + basis[k]
        residual = np.exp(theta)
        loss = constant + residual.sum() - np.vdot(parts, theta)
        residual -= parts
        in_basis = np.vstack([scores.T @ residual, residual.sum(axis=0)])
        in_basis -= in_basis.mean(axis=1, keepdims=True)
        gradient = np.concatenate([(residual @ basis[:k].T).ravel(), in_basis.ravel()])
        return loss / n_rows, gradient / n_rows

    # With more threads, NumPy's and SciPy's copies of BLAS compete, which makes this slower.
    with threadpool_limits(1), np.errstate(all="ignore"):
        mean = c.mean(axis=0)
        loadings = np.linalg.svd(c - mean, full_matrices=False)[2][:k]
        start = np.concatenate([((c - mean) @ loadings.T).ravel(), loadings.ravel(), mean])
        options = {"maxiter": max_iter, "maxfun": 10 * max_iter}
        return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).fun


def no_higher(fit, loss):
    assert fit.converged
    assert fit.loss <= loss * (1 + 1e-9), f"epca ends at {fit.loss}, above {loss}"


def against_evaluations(name, x):
    _, k, center, reference = FITS[name]
    fit = cb.epca(np.asarray(x), k, center=center)
    c = clr(x)
    parts = np.exp(c)
    constant = (parts * (c - 1)).sum()

    def evaluations():
        for _ in range(250):
            theta = fit.scores @ fit.loadings + fit.center
            loss = constant + np.exp(theta).sum() - np.einsum("ij,ij->", parts, theta)
        return loss / len(c)

    def agree(ours, evaluated):
        no_higher(ours, reference)
        np.testing.assert_allclose(ours.loss, evaluated, rtol=1e-6)

    return Case(
        f"`epca`, {name}, k = {k}{', DataFrame' * hasattr(x, 'columns')}",
        partial(cb.epca, x, k, center=center),
        {"250 NumPy evaluations of the loss": evaluations},
        1,
        agree,
    )


def against_lbfgs(name, x, k, target):
    baselines = {"SciPy L-BFGS": partial(epca_by_lbfgs, x, k, 5000)}
    work = f"`epca`, {name}, k = {k}{', DataFrame' * hasattr(x, 'columns')}"
    return Case(work, partial(cb.epca, x, k), baselines, target, no_higher)


def public_cases(convert):
    for name, (file, k, _, _) in FITS.items():
        if (frame := read_parts(file)) is None:
            return
        if file == "mines":
            yield against_evaluations(name, convert(frame))
        else:
            yield against_lbfgs(name, convert(frame), k, 10)


def cases():
    yield from public_cases(np.ascontiguousarray)
    if (mines := read_parts("mines")) is not None:
        x = np.ascontiguousarray(mines)
        baselines = {"SciPy L-BFGS": partial(epca_by_lbfgs, x, 5, 2000)}
        work = "`epca`, mines, k = 5, against 2,000 iterations"
        yield Case(work, partial(cb.epca, x, 5), baselines, 10, no_higher)


def width_cases():
    yield from public_cases(lambda frame: frame)
    yield against_lbfgs("simulated 10,000 x 3", simulate(10_000, 3), 1, 5)
    yield against_lbfgs("simulated 1,000 x 200", simulate(1_000, 200), 5, 5)
