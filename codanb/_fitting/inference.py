"""Wald tests and intervals."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .._tables import read_number
from .covariance import Kronecker, check_covariance_fits
from .estimate import Estimate
from .sandwich import Borrowing

_LEAST_EIGENVALUE = 1e-12  # of a correlation matrix; any less is rounding
_BORROWED_PER_PART = 0.4  # chosen by simulating the size of tests


def read_level(level: float) -> float:
    level = read_number(level, "level")
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level:g}.")
    return level


def critical_value(df: Any, level: float) -> Any:
    """From the t distribution with `df`, or else the normal."""
    from scipy import special

    tail = (1 - read_level(level)) / 2
    return -(special.ndtri(tail) if df is None else special.stdtrit(df, tail))


def wald(
    estimate: Floats, stderr: Floats, df: Any, level: float, widening: Any = 1.0
) -> dict[str, Floats]:
    """Two-sided tests and intervals. `df` and `widening` may differ between the estimates."""
    from scipy import special

    margin = stderr * widening * critical_value(df, level)
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        below = -np.abs(np.where(estimate == 0, 0.0, estimate / stderr)) / widening
    return {
        "coef": estimate,
        "stderr": stderr,
        "pvalue": 2 * (special.ndtr(below) if df is None else special.stdtr(df, below)),
        "lower": estimate - margin,
        "upper": estimate + margin,
    }


def term_columns(estimate: Estimate, level: float) -> dict[str, Floats]:
    df, widening = estimate.reference(lambda matrix: estimate.design.term_variances(matrix[None]))
    return wald(estimate.term_coef(), estimate.term_stderr(), df, level, widening)


class JointTest(NamedTuple):
    statistic: float  # Wald's, over df
    df: int
    pvalue: float  # NaN if the data cannot support the test


def _quadratic_form(covariance: Floats, values: Floats) -> float:
    """The trace of `values.T @ inv(covariance) @ values`, or NaN if there is no inverse."""
    scale = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
    if not scale.all():
        return np.inf if values[scale == 0].any() and not scale.any() else np.nan  # an exact fit
    eigenvalues, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    if eigenvalues[0] < _LEAST_EIGENVALUE:
        return np.nan
    return float((np.square(vectors.T @ (values / scale[:, None])) / eigenvalues[:, None]).sum())


def _restricted(matrix: Floats, basis: Floats, size: int) -> Floats:
    """From the covariance of all coefficients, that of these contrasts in every predictor."""
    for _ in range(2):
        matrix = (basis @ matrix.reshape(basis.shape[1], -1)).reshape(size, -1).T
    return matrix


def _wald_statistics(estimate: Estimate, basis: Floats) -> tuple[float, float]:
    """Wald's statistic, and the one that the p-value is taken from."""
    values, covariance = basis @ estimate.coef, estimate.whole
    if isinstance(covariance, Kronecker):
        root = np.linalg.cholesky(basis @ covariance.within @ basis.T)
        statistic = _quadratic_form(covariance.between, np.linalg.solve(root, values).T)
        return statistic, statistic
    check_covariance_fits(values.size, 6)
    matrix = _restricted(covariance.matrix, basis, values.size)
    statistic = _quadratic_form(matrix, values.reshape(-1, 1))
    if estimate.borrowing is None:
        return statistic, statistic
    matrix = matrix + _more_borrowed(estimate.borrowing, basis)
    return statistic, _quadratic_form(matrix, values.reshape(-1, 1))


def _more_borrowed(borrowing: Borrowing, basis: Floats) -> Floats:
    """A term that few rows decide has too few residuals to vary in every part's direction."""
    from scipy.linalg import eigh

    usual = basis @ borrowing.usual @ basis.T
    ratios, vectors = eigh(basis @ borrowing.borrowed @ basis.T, usual)
    directions, n_more = usual @ vectors, len(borrowing.pooled) - 1
    excess = directions * np.maximum(ratios - 1, 0.0) @ directions.T
    return Kronecker(_BORROWED_PER_PART * n_more * excess, borrowing.pooled).matrix


def _under_scales(estimate: Estimate, basis: Floats, statistic: float) -> Any:
    """The larger p-value: if all contrasts share one estimated scale, or if each has its own."""
    from scipy import linalg, special

    scales, n_predictors = estimate.scales, estimate.coef.shape[1]
    assert scales is not None
    df = len(basis) * n_predictors
    noise, total = (basis @ matrix @ basis.T for matrix in (scales.noise, scales.inverse_gram))
    directions = linalg.eigh(noise, total)[1].T @ basis  # the best known come first
    shared = estimate.reference(lambda matrix: (directions @ matrix * directions).sum())
    pvalue = special.fdtrc(df, shared.df, statistic / (df * shared.widening**2))

    own = estimate.reference(lambda matrix: (directions @ matrix * directions).sum(axis=1))
    matrix = _restricted(estimate.whole.matrix, directions, df)
    values = (directions @ estimate.coef).ravel()
    scores = linalg.solve_triangular(np.linalg.cholesky(matrix), values, lower=True)
    ratios = np.square(scores).reshape(len(basis), -1).mean(axis=1) / own.widening**2
    squares = special.chdtri(n_predictors, special.fdtrc(n_predictors, own.df, ratios))
    return max(pvalue, special.chdtrc(df, squares.sum()))


def joint_test(estimate: Estimate, terms: Ints) -> JointTest:
    """Test that these terms are zero in every linear predictor.

    A covariance that is itself estimated in many dimensions inflates the statistic. Hotelling's
    distribution allows for that, and is the usual F where the dimension is 1.
    """
    from scipy import special

    n_predictors, freedom = estimate.coef.shape[1], estimate.df
    df = len(terms) * n_predictors
    n_scales = n_predictors if isinstance(estimate.covariance, Kronecker) else 1
    estimated = {"robust": df, "model": n_scales, "HC0": 1}[estimate.errors]
    if freedom is not None and (df if estimate.n_clusters else estimated) > freedom:
        return JointTest(np.nan, df, np.nan)
    # Any basis of the contrasts gives the same test, and an orthonormal one keeps its digits.
    basis = np.linalg.qr(estimate.design.to_terms(np.eye(len(estimate.coef)))[terms].T)[0].T
    statistic, corrected = _wald_statistics(estimate, basis)
    if freedom is None:
        return JointTest(statistic / df, df, float(special.chdtrc(df, statistic)))
    rank = min(estimated, df // estimated)
    denominator = max(rank * (freedom - estimated - 1) + 2, 1)
    ratio = corrected * denominator / (freedom * rank * df * estimate.widening**2)
    pvalue = special.fdtrc(df, denominator, ratio)
    if estimate.scales is not None:
        scaled = _under_scales(estimate, basis, corrected) if np.isfinite(corrected) else pvalue
        pvalue = scaled if estimate.errors == "model" else np.maximum(pvalue, scaled)
    return JointTest(statistic / df, df, float(pvalue))
