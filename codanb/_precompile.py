"""Fill Numba's cache, by calls that between them reach every kernel with every argument type."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ._geometry.alpha_transform import alpha_transform, alpha_transform_inv
from ._geometry.bases import helmert_basis
from ._geometry.divergence import js_divergence, kl_divergence
from ._geometry.logratio import alr, alr_inv, clr, clr_inv, ilr, ilr_inv
from ._geometry.mean import frechet_mean
from ._geometry.simplex import (
    aitchison_distance,
    aitchison_inner,
    closure,
    perturb,
    power,
    variation_matrix,
)
from ._glm.count_measures import count_chi_square, count_frequencies, mean_error
from ._glm.fit import glm
from ._glm.lasso.fit import lasso
from ._local.alpha_kernel import alpha_kernel, fit_alpha_kernel
from ._local.alpha_knn import alpha_knn, fit_alpha_knn
from ._local.tuning import tune_alpha_kernel, tune_alpha_knn
from ._reduction.epca.fit import epca
from ._reduction.pca import pca
from ._response.dirichlet.fit import dirichlet_multinomial_regression, dirichlet_regression
from ._response.linear import kl_regression, logratio_regression
from ._response.regions import prediction_region
from ._runtime.progress import progress_bar
from ._runtime.typing import Floats
from ._tables import read_flag
from ._zeros.below_limit import impute_below_limit
from ._zeros.replacement import impute_counts, replace_zeros

Calls = Iterator[Callable[[], Any]]

_FEW_ROWS, _MANY_ROWS = 200, 30_000
# Powers that are held as logs, as excesses over 1, and as they are.
_ALPHAS = ([-20.0, 0.0, 0.5], [0.5])


def _rows(n_rows: int, n_columns: int) -> Floats:
    return np.random.default_rng(n_columns).uniform(0.01, 1.0, (n_rows, n_columns))


def _geometry(y: Floats, zeros: Floats) -> Calls:
    for of_one in closure, clr, clr_inv, alr, alr_inv, ilr, ilr_inv, variation_matrix:
        yield partial(of_one, y)
    for of_two in perturb, aitchison_distance, aitchison_inner, kl_divergence, js_divergence:
        yield partial(of_two, y, y)
    yield lambda: clr(_rows(2, 2000))
    basis = helmert_basis(y.shape[1])
    yield lambda: ilr_inv(ilr(y, basis=basis), basis=basis)
    yield lambda: power(y, 2)
    yield lambda: alpha_transform_inv(alpha_transform(zeros, 0.5), 0.5)
    for alpha in _ALPHAS:
        yield partial(frechet_mean, y, alpha, close_powers=True)
        yield partial(frechet_mean, y, alpha, weights=y[:, 0])
    for method in "simple", "multiplicative":
        yield partial(replace_zeros, zeros, 0.01, method=method)
    yield lambda: impute_below_limit(zeros, 0.1)
    yield lambda: impute_counts(np.floor(10 * zeros))


def _reductions(y: Floats) -> Calls:
    def use(reduce: Callable[..., Any], parts: Floats) -> None:
        fit = reduce(parts, 2)
        fit.inverse_transform(fit.transform(parts))

    for reduce in pca, partial(epca, progress=False):
        yield partial(use, reduce, y)
        yield partial(use, reduce, _rows(8, 40))


def _predictor_models(x: Floats, y: Floats, zeros: Floats) -> Calls:
    from statsmodels.genmod.families import Tweedie

    counts = np.floor(np.exp(3 * x[:, 0]))

    def use(family: Any, response: Floats, parts: Floats = y, **options: Any) -> None:
        fit = glm(parts, response, family=family, progress=False, **options)
        mean = fit.predict(parts)
        fit.mean_interval(parts)
        fit.log_likelihood(parts, response)
        fit.reallocate(0, 1, 0.001, at=y[0])
        if family == "negbin":
            count_chi_square(response, mean, fit.dispersion)
            count_frequencies(response, mean, fit.dispersion)
            mean_error(response, mean)

    for family in "negbin", "poisson", "gaussian", "gamma", Tweedie(var_power=1.5):
        yield partial(use, family, counts)
    for options in _kinds_of_errors():
        yield partial(use, "negbin", counts, **options)
        yield partial(use, "gaussian", counts, **options)
    yield partial(use, "binomial", counts % 2, zeros, coords="raw")
    yield partial(use, "poisson", counts, zeros, coords="nonzero")
    for family, response in ("gaussian", counts), ("poisson", counts), ("binomial", counts % 2):
        yield partial(lasso, y, response, family=family, covariates=x[:, 1], progress=False)


def _kinds_of_errors() -> Iterator[dict[str, Any]]:
    yield {"errors": "model"}
    yield {"errors": "robust"}
    for errors in "robust", "HC0":
        yield {"errors": errors, "clusters": np.arange(_FEW_ROWS) % 20}


def _response_models(x: Floats, y: Floats) -> Calls:
    counts = np.ceil(20 * y)

    def use(regress: Callable[..., Any], **options: Any) -> None:
        fit = regress(x, counts, **options)
        fit.predict(x)
        fit.mean_interval(x)
        fit.marginal_effects(x)
        fit.residuals(x, counts)
        fit.log_likelihood(x, counts)

    linear = kl_regression, logratio_regression
    for regress in *linear, dirichlet_regression, dirichlet_multinomial_regression:
        for options in _kinds_of_errors():
            yield partial(use, regress, **options)
    for regress in linear:
        yield partial(regress, x[:20], _rows(20, 250))
    yield lambda: prediction_region(y, y[::-1]).bounds(y)


def _local_models(x: Floats, y: Floats) -> Calls:
    def use(call: Callable[..., Any], fit: Callable[..., Any], x: Floats, **options: Any) -> None:
        parts, queries = _rows(len(x), 3), x[:: len(x) // _FEW_ROWS]
        call(x, parts, queries, progress=False, **options)
        fit(x, parts, **options).predict(queries, progress=False)

    plane, wide = _rows(_MANY_ROWS, 2), _rows(_MANY_ROWS // 10, 20)
    clustered = wide + 1e6 * wide[:, :1].round()  # too fine for the screen in single precision
    for points in x, plane, plane[:, :1], plane.round(1), wide, clustered:
        for alpha in _ALPHAS:
            yield partial(use, alpha_knn, fit_alpha_knn, points, alpha=alpha, k=5)
        yield partial(use, alpha_knn, fit_alpha_knn, points, k=[5, len(points) // 2])
        for kernel in "gaussian", "laplacian":
            options = {"h": [0.001, 0.3], "kernel": kernel}
            yield partial(use, alpha_kernel, fit_alpha_kernel, points, **options)
    for alpha in _ALPHAS:
        yield partial(use, alpha_kernel, fit_alpha_kernel, x, alpha=alpha, h=0.3)
        for tune in tune_alpha_knn, tune_alpha_kernel:
            for loss in "kl", "js":
                yield partial(tune, x, y, alpha=alpha, loss=loss, progress=False)


def precompile(*, progress: bool = True) -> None:
    """Compile every kernel now, so that no later call waits for the compiler.

    The code goes to Numba's disk cache, which later processes load if they have the same packages
    and the same kind of processor. Where there is no writable cache, only this process gains.
    """
    x, y = _rows(_FEW_ROWS, 2), _rows(_FEW_ROWS, 4)
    zeros = np.where((y < 0.1) & (np.arange(4) > 0), 0.0, y)
    calls = [
        *_geometry(y, zeros),
        *_reductions(y),
        *_predictor_models(x, y, zeros),
        *_response_models(x, y),
        *_local_models(x, y),
    ]
    with progress_bar("precompile", len(calls), read_flag(progress, "progress")) as advance:
        for call in calls:
            call()
            advance(1)
