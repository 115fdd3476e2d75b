"""Generalised linear models with a composition as predictor."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from .._fitting.design import Design, build_design, check_enough_rows
from .._fitting.inference import wald
from .._fitting.newton import warn_unconverged
from .._kernels.design import standard_errors, to_original_units
from .._runtime.blas import serial_blas
from .._runtime.typing import Data, Floats
from .._tables import Table, read_vector, reject_absent_parts
from .._tables.covariates import Covariates
from .._tables.labels import label
from .coordinates import Coordinates, choose_coordinates, fit_coordinates
from .families import Family, read_family
from .observations import Observations, read_observations
from .result import GLMResult, Model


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
    workers: int | None = None,
) -> GLMResult:
    """Regress `y` on a composition, and on other covariates.

    ``link(mean) = intercept + covariates @ a + coordinates(parts) @ b + log(exposure)``

    Parameters
    ----------
    parts : (n, D) array or frame
        In any unit.
    y : (n,) array or Series
    family : str or statsmodels family
        "negbin" has variance ``mean + dispersion * mean**2``, with the dispersion by maximum
        likelihood. It and "poisson" have a log link, "gaussian" the identity, and "binomial", for
        outcomes 0 and 1, the logit. "binomial" and statsmodels' families are fitted by statsmodels.
    coords : str or Reduction
        "ilr", "pca", "epca" and a fitted `pca` or `epca` need positive parts. These allow zeros:
        "raw" (the closed parts after the first), "alpha" (`alpha_transform`, with a positive
        `alpha`) and "nonzero" (the clr over each row's positive parts and 0 elsewhere, in the
        Helmert basis).
    n_components : int or float
        For "pca" and "epca", as in `pca`.
    alpha : float
        For "alpha".
    covariates : (n, p) or (n,) array or frame, optional
        A text or categorical column becomes an indicator for each level but the first in sorted
        order. A pandas categorical sorts in the order of its categories.
    exposure : (n,) array or Series, optional
        Positive sizes that the mean is proportional to. Needs a log link.

    Returns
    -------
    GLMResult

    Raises
    ------
    ValueError
        Also where no finite estimate exists: for collinear columns, a category with no events, and
        other separated data. The message names the columns.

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
    import pandas as pd

    distribution = read_family(family)
    if exposure is not None and not distribution.has_log_link:
        raise ValueError(
            f"exposure needs a log link, which the {distribution.name} family lacks. Leave it out, "
            "or pass it as a covariate."
        )
    table, coordinates = choose_coordinates(parts, coords, n_components, alpha, workers)
    response = read_vector(y, "y")
    distribution.check(response)
    rows = read_observations(table, response, covariates, exposure)
    values = np.array(response.values[:, 0], dtype=np.float64)
    _reject_identifiers(rows.covariates)
    _reject_eventless(distribution, values, rows.covariates)
    if distribution.estimates_scale and values.min() == values.max():
        raise ValueError(f"y is {values[0]:g} in every row, so there is nothing to explain.")
    coordinates, scores = fit_coordinates(coordinates, table, n_components, workers)
    design = _build_design(rows, coordinates, scores, workers)
    with serial_blas():
        estimate = distribution.fit(design, response, rows.offset)
    if not estimate.converged:
        warn_unconverged("glm", estimate.n_iter)

    coef, centred_intercept = to_original_units(np.array([estimate.coef]), design.whitening)
    stderr = standard_errors(estimate.root, design.whitening)
    model = Model(
        family=distribution,
        coordinates=coordinates,
        encoding=None if rows.covariates is None else rows.covariates.encoding,
        centre=design.centre,
        centred_intercept=centred_intercept[0],
        slopes=coef[1:, 0].copy(),
        spread=to_original_units(estimate.root, design.whitening)[0],
        df=table.n_rows - design.n_terms if distribution.estimates_scale else None,
        predictors=design.x.values.T,
        y=values,
        offset=None if exposure is None else rows.offset,
        index=rows.index,
    )
    eta = model.linear_predictor(model.predictors, rows.offset)
    loglik = model.log_likelihood(values, eta, estimate.dispersion, workers)
    terms: Any = pd.Index(["intercept", *design.x.columns], tupleize_cols=False)
    return GLMResult(
        coef=label(coef[:, 0], terms, "coef"),
        stderr=label(stderr, terms, "stderr"),
        pvalues=label(wald(coef[:, 0], stderr, model.df, 0.95)["pvalue"], terms, "pvalue"),
        dispersion=estimate.dispersion,
        loglik=loglik,
        aic=2 * (design.n_terms + distribution.n_extra_parameters - loglik),
        family=distribution.name,
        coords=coordinates.kind,
        n_rows=table.n_rows,
        converged=estimate.converged and getattr(coordinates.reduction, "converged", True),
        n_iter=estimate.n_iter,
        _model=model,
    )


def _build_design(
    rows: Observations, coordinates: Coordinates, scores: Floats, workers: int | None
) -> Design:
    terms = [] if rows.covariates is None else rows.covariates.encoding.terms
    resolution = np.repeat([0.0, coordinates.resolution], [len(terms), scores.shape[1]])
    terms += coordinates.terms
    if repeated := [name for name, uses in Counter(["intercept", *terms]).items() if uses > 1]:
        raise ValueError(
            f"Two terms would both be called {repeated[0]!r}. Rename that column of covariates or "
            "parts."
        )
    check_enough_rows("parts", len(scores), len(terms) + 1)
    predictors = rows.predictors(scores).T
    x = Table("the design", predictors, predictors.shape, terms)
    try:
        return build_design(x, workers, resolution, partial(_name_parts, rows.parts, coordinates))
    except ValueError as error:
        collinear = error
    reject_absent_parts(rows.parts)  # the plainer reason, if it applies
    raise collinear


def _name_parts(parts: Table, coordinates: Coordinates, combination: Floats) -> str:
    """Which parts are behind a combination of the terms, since coordinates mix them all."""
    on_coordinates = combination[None, -len(coordinates.terms) :]
    if coordinates.kind == "raw" and on_coordinates.all():
        return (
            f" (they leave a nearly constant share for {parts.describe_column(0)}, which is "
            "dropped; put a part that varies first)"
        )
    if coordinates.kind == "raw" or coordinates.reduction is not None or not on_coordinates.any():
        return ""
    weights = np.abs(coordinates.to_parts(on_coordinates)[0])
    involved = np.flatnonzero(weights > 1e-4 * weights.max()).tolist()
    return f" (made from parts' {', '.join(map(parts.describe_column, involved)):.300})"


def _reject_identifiers(covariates: Covariates | None) -> None:
    if covariates is None:
        return
    for title, levels in zip(covariates.encoding.titles, covariates.encoding.levels, strict=True):
        if levels is not None and len(levels) == covariates.n_rows:
            raise ValueError(
                f"In covariates, column {title!r} has a category of its own for "
                "every row. Leave it out, or convert it to numbers."
            )


def _find_level_without(covariates: Covariates, events: Any) -> str | None:
    encoding = covariates.encoding
    factors = [(t, v) for t, v in zip(encoding.titles, encoding.levels, strict=True) if v]
    for (title, levels), codes in zip(factors, covariates.codes, strict=True):
        totals = np.bincount(codes, events)
        if not totals.all():
            return f"the category {levels[totals.argmin()]!r} of covariates column {title!r}"
    return None


def _reject_eventless(family: Family, y: Floats, covariates: Covariates | None) -> None:
    """The commonest separation gets its own words."""
    if not (family.is_binary or (family.has_log_link and y.min() >= 0)):
        return
    for bound, what in [(0, "no events"), (1, "nothing but events")][: 1 + family.is_binary]:
        varies = y != bound
        if not varies.any():
            raise ValueError(f"y has {what}: it is {bound} in every row, so nothing can be fitted.")
        if covariates is not None and (level := _find_level_without(covariates, varies)):
            raise ValueError(
                f"y has {what} in {level}, so its coefficient would be infinite (separation). "
                "Merge it with another category, or drop its rows."
            )
