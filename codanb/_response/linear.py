"""KL regression and log-ratio regression: compositions whose log-ratios are linear in x."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._fitting.covariance import Blocks, Kronecker
from .._fitting.estimate import Estimate, estimate_from, read_errors
from .._fitting.least_squares import LeastSquares, responses
from .._fitting.newton import warn_unconverged
from .._fitting.observations import Observations
from .._fitting.source import Chunk
from .._fitting.training import Deferred, Training, fingerprint
from .._runtime.blas import serial_blas
from .._runtime.parallel import shared_threads
from .._runtime.typing import Data, Floats, Labelled
from .._tables import read_flag
from .arguments import read_anywhere, whiten_predictors
from .kl import Multinomial
from .result import ResponseResult, closed_parts, pearson_residuals
from .shares import log_shares
from .wide_kl import solve_wide

# Beyond these sizes, the covariances between parts wait for their first use.
_MOST_PROMPT_COEFFICIENTS = 600  # in KL regression, if there are fewer rows
_MOST_PROMPT_LOG_RATIOS = 64
_MOST_PICKLED_COVARIANCES = 2000  # rows of the matrix that a pickle computes in order to keep it
_LEAST_EIGENVALUE = 1e-12


def _multinomial_density(chunk: Chunk, estimate: Estimate) -> Floats:
    return (closed_parts(chunk) * log_shares(chunk, estimate)).sum(axis=1)


def _clr_residuals(chunk: Chunk, estimate: Estimate) -> Floats:
    gap = np.log(chunk.y_columns.T) - log_shares(chunk, estimate)
    return gap - gap.mean(axis=1, keepdims=True)


def _logistic_normal_density(
    chunk: Chunk, estimate: Estimate, root: Floats, level: float
) -> Floats:
    gap = root @ (responses(chunk) - estimate.design.predict(chunk, estimate.coef))
    return level - np.square(gap).sum(axis=0) / 2 - np.log(closed_parts(chunk)).sum(axis=1)


@dataclass(frozen=True, eq=False)
class _Fit:
    estimate: Estimate
    residual_covariance: Floats | None = None  # of the log-ratios, by maximum likelihood


@dataclass(frozen=True, eq=False, repr=False)
class LinearResponseResult(ResponseResult):
    """A fit from `kl_regression` or `logratio_regression`.

    Attributes
    ----------
    method : "kl" or "logratio"
    coef, stderr, pvalues, predictor_names, part_names
        See `ResponseResult`.
    cov, errors, df, n_rows, converged, n_iter
        See `RegressionResult`.
    """

    method: str
    _whole: Deferred[_Fit] = field(kw_only=True)

    @property
    def _complete(self) -> Estimate:
        return self._whole.get().estimate

    def _portable(self) -> "LinearResponseResult":
        """For workers that only predict: pickling the rest could start a pass over the rows."""
        return replace(self, _whole=Deferred(self._whole.purpose, Training(), None))

    def residuals(self, x: Data, y: Data, *, workers: int | None = None) -> Labelled:
        """Pearson residuals, (m, D), with no scale divided out.

        For KL regression they are ``(y - mean) / sqrt(mean * (1 - mean))`` on closed rows. For
        log-ratio regression they are ``clr(y) - clr(mean)``.
        """
        rows = self._read(x, "x", workers, y, zeros=self.method == "kl")
        step = pearson_residuals if self.method == "kl" else _clr_residuals
        return self._label_rows(self._map(rows, workers, step, (self._n_parts,)), rows)

    def log_likelihood(
        self, x: Data, y: Data, *, by_row: bool = False, workers: int | None = None
    ) -> Labelled:
        """The summed log-likelihood of given rows, or each row's with `by_row`.

        For log-ratio regression it is the logistic-normal density of the closed rows. KL regression
        assumes no distribution, and gives what it maximises: ``sum(y * log(mean))`` on closed rows.
        Values from the two cannot be compared.
        """
        rows = self._read(x, "x", workers, y, zeros=self.method == "kl")
        if self.method == "kl":
            values = self._map(rows, workers, _multinomial_density, ())
        else:
            with serial_blas():
                values = self._map(rows, workers, _logistic_normal_density, (), *self._normal())
        return (
            self._label_rows(values, rows) if read_flag(by_row, "by_row") else float(values.sum())
        )

    def _normal(self) -> tuple[Floats, float]:
        """What whitens the log-ratios' residuals, and the log of their density's constant."""
        covariance = self._whole.get().residual_covariance
        assert covariance is not None
        values, vectors = np.linalg.eigh(covariance)
        if not values[0] > _LEAST_EIGENVALUE * values[-1]:
            raise ValueError(
                "The fit has no likelihood, because some log-ratio is fitted exactly, as it is "
                "with fewer rows than parts. Compare models by aitchison_distance instead."
            )
        return (vectors / np.sqrt(values)).T, -float(np.log(2 * np.pi * values).sum()) / 2

    def __repr__(self) -> str:
        return self._describe("KL regression" if self.method == "kl" else "Log-ratio regression")


def _fit_kl(observations: Observations, errors: str, workers: int | None, whole: bool) -> _Fit:
    assert observations.y is not None
    with serial_blas(), shared_threads(workers):
        data = whiten_predictors(observations, workers, observations.y.n_columns - 1)
        likelihood = Multinomial.of(data.rows)
        is_wide = len(likelihood.start()) > max(_MOST_PROMPT_COEFFICIENTS, observations.n_rows)
        is_plain = errors != "model" and observations.clusters is None and not observations.spread
        if is_wide and is_plain and not whole:
            solution = solve_wide(likelihood, data, errors == "robust")
        else:
            solution = likelihood.solve(data)
        return _Fit(likelihood.rebase(estimate_from(data, likelihood, solution, errors)))


def _fit_logratio(
    observations: Observations, errors: str, workers: int | None, whole: bool
) -> _Fit:
    assert observations.y is not None
    n_ratios = observations.y.n_columns - 1
    cross = whole or errors != "model" or n_ratios <= _MOST_PROMPT_LOG_RATIOS
    with serial_blas():
        data = whiten_predictors(observations, workers, 1 if errors == "model" else n_ratios)
        likelihood = LeastSquares(n_ratios, cross)
        solution = likelihood.solve(data)
        estimate = estimate_from(data, likelihood, solution, errors)
    if not isinstance(solution.covariance, Kronecker):
        return _Fit(estimate)
    return _Fit(
        estimate, solution.covariance.between * (1 - len(solution.coef) / estimate.n_observations)
    )


def _regress(
    method: str, data: tuple[Data, ...], errors: str | None, workers: int | None
) -> LinearResponseResult:
    read = partial(read_anywhere, data)
    observations = read()
    errors = read_errors(errors, observations, "robust" if method == "kl" else "model")
    refit = partial(_fit_kl if method == "kl" else _fit_logratio, errors=errors, workers=workers)
    fit, purpose = refit(observations, whole=False), "The covariance between so many parts"
    if isinstance(fit.estimate.covariance, Blocks):
        size = fit.estimate.coef.size if method == "kl" else fit.estimate.coef.shape[1]
        training = Training(read, fingerprint(observations, workers))
        whole = Deferred(
            purpose, training, partial(refit, whole=True), pickles=size <= _MOST_PICKLED_COVARIANCES
        )
    else:
        whole = Deferred(purpose, Training(), None, fit)
    assert observations.y is not None
    return LinearResponseResult(
        method,
        part_names=observations.y.names,
        _estimate=fit.estimate,
        _whole=whole,
        _is_labelled=observations.index is not None,
    )


def kl_regression(
    x: Data,
    y: Data,
    *,
    weights: Data = None,
    frequencies: Data = None,
    clusters: Data = None,
    errors: str | None = None,
    workers: int | None = None,
) -> LinearResponseResult:
    """Fit ``alr_inv(coef[0] + x @ coef[1:])`` to `y` by least Kullback-Leibler divergence.

    This is a multinomial logit on the closed rows. It models the mean share of each part, and
    allows zeros. Its standard errors assume no distribution.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame, or formulaic ModelMatrix
        Predictors, without a column of ones. Text and categorical columns are encoded as in `glm`.
    y : (n, D) array or frame
        Parts in any unit. A row's total gives it no weight.
    weights, frequencies, clusters, errors
        As in `glm`. The default errors are "robust". "model" gives those of one multinomial trial a
        row, which for shares are an upper bound.

    Returns
    -------
    LinearResponseResult

    Raises
    ------
    CollinearityError, SeparationError
        For collinear predictors, and for ones that separate a part's zeros from its other values.
        Both are a ValueError, and name the columns.

    Examples
    --------
    >>> fit = cb.kl_regression([0, 0, 1, 1], [[2, 0, 2], [2, 2, 0], [1, 2, 1], [1, 2, 1]])
    >>> fit.predict([0, 1])
    array([[0.5 , 0.25, 0.25],
           [0.25, 0.5 , 0.25]])
    """
    result = _regress("kl", (x, y, weights, frequencies, clusters), errors, workers)
    if not result.converged:
        warn_unconverged("kl_regression", result.n_iter)
    return result


def logratio_regression(
    x: Data,
    y: Data,
    *,
    weights: Data = None,
    frequencies: Data = None,
    clusters: Data = None,
    errors: str | None = None,
    workers: int | None = None,
) -> LinearResponseResult:
    """Fit ``coef[0] + x @ coef[1:]`` to ``alr(y)`` by least squares.

    Predictions are closed geometric means, and do not depend on which part is the reference.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame, or formulaic ModelMatrix
        Predictors, without a column of ones. Text and categorical columns are encoded as in `glm`.
    y : (n, D) array or frame
        Positive parts, in any unit.
    weights, frequencies, clusters, errors
        As in `glm`. The "model" errors are those of ordinary least squares.

    Returns
    -------
    LinearResponseResult

    Examples
    --------
    >>> fit = cb.logratio_regression([0, 1, 2], [[1, 2, 9], [1, 4, 3], [1, 8, 1]])
    >>> np.exp(fit.coef).round(3)
    array([[2.   , 9.   ],
           [2.   , 0.333]])
    """
    return _regress("logratio", (x, y, weights, frequencies, clusters), errors, workers)
