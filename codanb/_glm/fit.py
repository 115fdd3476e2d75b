"""Generalised linear models with a composition as predictor."""

from functools import partial
from typing import Any

from .._fitting.distributed import read_distributed
from .._fitting.estimate import read_errors
from .._fitting.newton import warn_unconverged
from .._fitting.observations import Observations, read_observations
from .._fitting.training import Deferred, Training, fingerprint
from .._runtime.typing import Data
from .._tables import Encoding, read_covariates, read_flag, read_labels, read_vector
from .._tables.containers import take_apart
from .._tables.partitions import is_distributed
from .._tables.values import read_column
from .coordinates import Coordinates, choose_coordinates, read_composition
from .families import Family
from .foreign import read_family
from .model import Model, fit_model
from .result import GLMResult

# Rows times squared parts, up to which a truncated fit makes its ilr fit at once.
_LARGEST_PROMPT_FIT = 10**10


def glm(
    parts: Data,
    y: Data,
    *,
    family: Any,
    coords: Any = "ilr",
    n_components: int | float | None = None,
    alpha: float | None = None,
    covariates: Data = None,
    exposure: Data = None,
    by: Data = None,
    weights: Data = None,
    frequencies: Data = None,
    clusters: Data = None,
    errors: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> GLMResult:
    """Regress `y` on a composition, and on other covariates.

    ``link(mean) = intercept + covariates @ a + coordinates(parts) @ b + log(exposure)``

    Parameters
    ----------
    parts : (n, D) array or frame, or None
        In any unit. None fits the covariates alone.
    y : (n,) array or Series
    family : str or statsmodels family
        "negbin" has variance ``mean + dispersion * mean**2``, with the dispersion by maximum
        likelihood. It, "poisson" and "gamma" have a log link, "gaussian" the identity, and
        "binomial", for outcomes 0 and 1, the logit.
    coords : str or Reduction
        "ilr", "pca", "epca" and a fitted `pca` or `epca` need positive parts. These allow zeros:
        "raw" (the closed parts after the first), "alpha" (`alpha_transform`, with a positive
        `alpha`) and "nonzero" (the clr over each row's positive parts and 0 elsewhere, in the
        Helmert basis, and an indicator of presence for each part that is sometimes zero).
    n_components : int or float
        For "pca" and "epca", as in `pca`.
    alpha : float
        For "alpha".
    covariates : (n, p) or (n,) array or frame, or formulaic ModelMatrix, optional
        A text or categorical column becomes an indicator for each level but the first in sorted
        order. A categorical sorts in the order of its categories.
    exposure : (n,) array or Series, optional
        Positive sizes that the mean is proportional to. Needs a log link.
    by : (n,) labels, optional
        Each group gets its own intercept, and its own slopes on the coordinates.
    weights : (n,) array or Series, optional
        Relative weights, as in a survey. Their scale changes nothing, and a row of weight 0 is as
        if dropped.
    frequencies : (n,) array or Series, optional
        Whole numbers. The fit is that with each row repeated so often.
    clusters : (n,) labels, optional
        Rows that share a label may be correlated.
    errors : "model", "robust" or "HC0", optional
        The likelihood's standard errors, a sandwich that holds in small samples and groups, or the
        plain sandwich. The default is "robust" with weights or clusters, and "model" otherwise.

    Returns
    -------
    GLMResult

    Raises
    ------
    CollinearityError, SeparationError
        Where no estimate exists. Both are a ValueError, and name the columns.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> hours = pd.DataFrame(rng.dirichlet([2, 2, 2], 5000), columns=["pit", "mill", "office"])
    >>> injuries = rng.poisson(np.sqrt(hours.pit / hours.office))
    >>> fit = cb.glm(hours, injuries, family="poisson")
    >>> list(fit.coef.index)
    ['intercept', 'ilr1', 'ilr2']
    >>> fit.part_effects()["coef"].round(1).tolist()[::2]
    [0.5, -0.5]
    """
    distribution = read_family(family)
    others = {
        "exposure": exposure,
        "weights": weights,
        "frequencies": frequencies,
        "clusters": clusters,
    }
    read = partial(read_arguments, parts, y, distribution, coords, covariates, by, **others)
    if is_distributed(parts, y, covariates, by, *others.values()):
        check = partial(_check_partition, distribution, coords, n_components, alpha)
        arguments = {"parts": parts, "y": y, "covariates": covariates, "by": by, **others}
        read = partial(
            read_distributed, arguments, check, part_names=getattr(coords, "part_names", None)
        )
    observations = read()
    errors, progress = read_errors(errors, observations), read_flag(progress, "progress")
    coordinates = check_coordinates(observations, coords, n_components, alpha, workers)
    model = fit_model(
        observations, distribution, coordinates, n_components, errors, workers, progress
    )
    if not model.estimate.converged:
        warn_unconverged("glm", model.estimate.n_iter)

    if observations.spread is None:
        read = partial(
            _read_again,
            read,
            observations.parts and observations.parts.names,
            observations.encoding,
        )
    training = Training(read, fingerprint(observations, workers))
    loglik = Deferred("loglik", training, partial(model.loglik, workers=workers))
    if not model.family.has_slow_density:
        loglik.value = model.loglik(observations, workers)
    full = None
    if (fitted := model.terms.coordinates) is not None and fitted.is_truncated:
        refit = partial(_fit_ilr, distribution, fitted, errors, workers)
        full = Deferred("An effect after truncated coordinates", training, refit)
        if observations.n_rows * fitted.n_parts**2 <= _LARGEST_PROMPT_FIT:
            full.value = refit(observations)
    return GLMResult(
        _estimate=model.estimate, _model=model, _full=full, _loglik=loglik, _training=training
    )


def _read_again(
    read: partial[Observations], part_names: Any, encoding: Encoding | None
) -> Observations:
    """A table may have gained columns since the fit, such as its predictions."""
    parts, y, family, coords, covariates, by = read.args
    if part_names is not None:
        parts = take_apart(parts, "parts", "row", part_names)
    if encoding is not None and encoding.names is not None and encoding.spec is None:
        covariates = take_apart(covariates, "covariates", "column", encoding.names)
    return read_arguments(parts, y, family, coords, covariates, by, **read.keywords)


def _check_exposure(exposure: Data, family: Family) -> None:
    if exposure is not None and not family.has_log_link:
        raise ValueError(
            f"exposure needs a log link, which the {family.name} family lacks. Leave it out, or "
            "pass it as a covariate."
        )


def _check_partition(
    family: Family, coords: Any, n_components: Any, alpha: Any, rows: Observations
) -> None:
    _check_exposure(rows.exposure, family)
    assert rows.y is not None
    family.check(read_vector(rows.in_use(rows.y), "y"))
    if rows.parts is not None:
        choose_coordinates(rows.parts, coords, n_components, alpha).check(
            rows.in_use(rows.parts), 1
        )


def read_arguments(
    parts: Data, y: Data, family: Family, coords: Any, covariates: Data, by: Data, **others: Data
) -> Observations:
    """y is checked, but not the values of parts and covariates."""
    _check_exposure(others.get("exposure"), family)
    table = None if parts is None else read_composition(parts, coords)
    response = read_column(y, "y")
    encoded = None if covariates is None else read_covariates(covariates, "covariates")
    groups = None if by is None else read_labels(by, "by")
    observations = read_observations(encoded, table, response, by=groups, **others)
    family.check(read_vector(observations.in_use(response), "y"))
    return observations


def check_coordinates(
    observations: Observations, coords: Any, n_components: Any, alpha: Any, workers: int | None
) -> Coordinates | None:
    parts = observations.parts
    if parts is None:
        if not (isinstance(coords, str) and coords == "ilr" and n_components is alpha is None):
            raise ValueError(
                "parts is None, so coords, n_components and alpha mean nothing. Leave them out."
            )
        return None
    coordinates = choose_coordinates(parts, coords, n_components, alpha)
    # The design's first pass checks plain ilr, and partitions have been checked.
    if (coordinates.kind != "ilr" or observations.by) and observations.spread is None:
        coordinates.check(observations.in_use(parts), workers)
    return coordinates


def _fit_ilr(
    family: Family,
    truncated: Coordinates,
    errors: str,
    workers: int | None,
    observations: Observations,
) -> Model | str:
    """The fit on all coordinates, or why there is none."""
    ilr = Coordinates("ilr", truncated.n_parts, truncated.part_names)
    try:
        model = fit_model(observations, family, ilr, None, errors, workers, False)
    except ValueError as error:
        return str(error)
    return model if model.estimate.converged else "It does not converge."
