"""The two public functions."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._fitting.covariance import check_covariance_fits
from ..._fitting.design import Design, Whitened, plain_design
from ..._fitting.estimate import read_errors
from ..._fitting.layout import Layout
from ..._fitting.newton import warn_unconverged
from ..._fitting.observations import Observations
from ..._fitting.source import Chunk, RowSource
from ..._runtime.blas import serial_blas
from ..._runtime.parallel import shared_threads
from ..._runtime.typing import Data, Floats
from ..arguments import read_anywhere, whiten_covariates, whiten_predictors
from ..kl import Multinomial
from .errors import estimates_from
from .likelihood import Dirichlet, check_response
from .result import PRECISION, DirichletResult
from .solve import maximise


def _whiten(observations: Observations, workers: int | None) -> tuple[Whitened, Design]:
    """The rows under the mean's design, and the precision's design."""
    assert observations.y is not None
    data, own = (
        whiten_predictors(observations, workers, observations.y.n_columns),
        observations.precision,
    )
    if own is None:
        return data, plain_design(Layout("precision", None, of_precision=True))
    layout = Layout(own.name, own.encoding, of_precision=True)
    precision = whiten_covariates(data.rows, layout, own.numeric)
    return replace(data, rows=precision.rows.with_design(data.design)), precision.design


def _constant_sums(chunk: Chunk, model: Dirichlet) -> tuple[Floats, int]:
    return chunk.weights @ model.constants(chunk), int((model.noise(chunk) < 1).sum())


def _check(model: Dirichlet, rows: RowSource) -> tuple[float, bool]:
    """The loss's constant, and whether any row can be overdispersed."""
    constant, n_can_vary = rows.reduce(_constant_sums, model)
    if not np.isfinite(constant):
        rows.observations.check_y(partial(check_response, counts=model.counts, workers=1))
    return constant, n_can_vary > 0


def _regress(
    arguments: tuple[Data, ...], counts: bool, errors: str | None, workers: int | None
) -> DirichletResult:
    observations = read_anywhere(arguments, "counts" if counts else "y")
    errors, y = read_errors(errors, observations), observations.y
    assert y is not None
    if PRECISION in (y.names or ()):
        raise ValueError(f"{y.name} has a part named {PRECISION!r}, as the fit does. Rename it.")
    with serial_blas(), shared_threads(workers):
        data, precision = _whiten(observations, workers)
        check_covariance_fits(data.design.n_columns * y.n_columns + precision.n_columns, 10)
        kl = Multinomial.of(data.rows)
        model = Dirichlet(data.design, precision, np.append(kl.free, kl.reference), counts)
        constant, can_vary = _check(model, data.rows)
        minimum = maximise(model, kl, data, can_vary)
        found = estimates_from(model, data, minimum, errors)
    cross, loglik = found.cross, -float(minimum.expansion.loss + constant)
    if observations.weights_vary:
        loglik = np.nan
    if cross is not None:
        cross = kl.against_first(cross.reshape(len(cross), -1, model.n_free)).reshape(cross.shape)
    n_parameters = model.n_mean + precision.n_columns
    return DirichletResult(
        "dirichlet_multinomial" if counts else "dirichlet",
        loglik,
        2 * (n_parameters - loglik),
        part_names=y.names,
        _estimate=kl.rebase(found.mean),
        _is_labelled=observations.index is not None,
        _precision_design=precision,
        _precision=found.precision,
        _cross=cross,
        _bias=found.bias,
    )


def dirichlet_regression(
    x: Data,
    y: Data,
    *,
    precision: Data = None,
    weights: Data = None,
    frequencies: Data = None,
    clusters: Data = None,
    errors: str | None = None,
    workers: int | None = None,
) -> DirichletResult:
    """Fit ``y ~ Dirichlet(precision * alr_inv(coef[0] + x @ coef[1:]))`` by maximum likelihood.

    A share's variance is ``mean * (1 - mean) / (1 + precision)``. This is the "alternative" form
    of R's DirichletReg.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame, or formulaic ModelMatrix
        Predictors, without a column of ones. Text and categorical columns are encoded as in `glm`.
        None fits one mean for all rows.
    y : (n, D) array or frame
        Positive parts, in any unit. For zeros, use `kl_regression` or
        `dirichlet_multinomial_regression`.
    precision : like `x`, optional
        Predictors in which the log of the precision is linear. By default it is constant.
    weights, frequencies, clusters, errors
        As in `glm`. The "model" errors come from the observed information.

    Returns
    -------
    DirichletResult

    Raises
    ------
    CollinearityError, SeparationError
        For collinear predictors, and for rows that are fitted exactly and so have no finite
        precision. Both are a ValueError.

    Examples
    --------
    >>> y = [[6, 3, 1], [5, 3, 2], [7, 2, 1], [2, 4, 4], [3, 3, 4], [1, 4, 5]]
    >>> cb.dirichlet_regression([0, 0, 0, 1, 1, 1], y).predict([0, 1]).round(2)
    array([[0.6 , 0.27, 0.13],
           [0.19, 0.37, 0.44]])
    """
    result = _regress((x, y, weights, frequencies, clusters, precision), False, errors, workers)
    if not result.converged:
        warn_unconverged("dirichlet_regression", result.n_iter)
    return result


def dirichlet_multinomial_regression(
    x: Data,
    counts: Data,
    *,
    precision: Data = None,
    weights: Data = None,
    frequencies: Data = None,
    clusters: Data = None,
    errors: str | None = None,
    workers: int | None = None,
) -> DirichletResult:
    """Fit counts that are multinomial, with shares that follow `dirichlet_regression`'s model.

    A row of total n varies ``(n + precision) / (1 + precision)`` times as much as a multinomial.
    Counts that vary no more than one get the multinomial fit, with infinite precision.

    Parameters
    ----------
    x, precision, weights, frequencies, clusters, errors
        As in `dirichlet_regression`.
    counts : (n, D) array or frame
        Whole numbers, with zeros allowed. A row with a larger total tells more.

    Returns
    -------
    DirichletResult
        Its `loglik` includes the multinomial coefficient.

    Raises
    ------
    CollinearityError, SeparationError
        As in `kl_regression`. The second is also raised if `precision` sets apart rows that are
        not overdispersed from rows that are.

    Examples
    --------
    >>> counts = [[30, 9, 1], [12, 20, 8], [25, 15, 0], [5, 10, 25], [14, 16, 10], [2, 22, 16]]
    >>> fit = cb.dirichlet_multinomial_regression([0, 0, 0, 1, 1, 1], counts)
    >>> round(fit.predict_precision(), 1)
    12.1
    """
    result = _regress((x, counts, weights, frequencies, clusters, precision), True, errors, workers)
    if not result.converged:
        warn_unconverged("dirichlet_multinomial_regression", result.n_iter)
    return result
