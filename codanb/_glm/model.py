"""A `glm` without its labels: how it is fitted to some rows, and what it gives for others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._fitting.covariance import Kronecker
from .._fitting.estimate import Estimate, estimate_from
from .._fitting.least_squares import LeastSquares
from .._fitting.likelihood import Likelihood
from .._fitting.observations import Observations
from .._fitting.source import Chunk, RowSource, open_rows
from .._kernels.design import quadratic_forms
from .._runtime.blas import serial_blas
from .._runtime.parallel import shared_threads
from .._runtime.progress import progress_bar
from .._runtime.typing import Floats
from .._tables.names import quote
from .composition_terms import CompositionTerms, composition_terms, whiten_terms
from .coordinates import Coordinates, fit_reduction
from .families import Family, Gaussian
from .likelihood import MeanLikelihood, describe_response, response_rows
from .negbin import NegativeBinomial
from .new_rows import reject_overflow


def _predict(chunk: Chunk, estimate: Estimate) -> Floats:
    return estimate.design.predict(chunk, estimate.coef)[0] + chunk.offset


def _deviation(chunk: Chunk, covariance: Floats) -> Floats:
    return np.sqrt(np.maximum(quadratic_forms(chunk.terms, covariance), 0.0))


def _log_density(chunk: Chunk, model: "Model") -> Floats:
    return model.family.log_density(
        chunk.y.values[0], _predict(chunk, model.estimate), model.density_scale
    )


def _saturated(chunk: Chunk, family: Family, scale: float) -> tuple[float]:
    return (float(chunk.weights @ family.saturated(chunk.y.values[0], scale)),)


@dataclass(frozen=True, eq=False)
class Model:
    family: Family
    terms: CompositionTerms
    estimate: Estimate
    scale: float  # Pearson's, or 1 for a family that has none
    loss: float  # in the family's `loss_unit`
    has_exposure: bool

    @property
    def density_scale(self) -> float:
        """A Gaussian's density is at its maximum-likelihood variance, as in R."""
        if not isinstance(getattr(self.family, "distribution", self.family), Gaussian):
            return self.scale
        return self.scale * (1 - len(self.estimate.coef) / self.estimate.n_observations)

    def rows(self, observations: Observations, workers: int | None) -> RowSource:
        design = self.estimate.design
        return open_rows(self.terms.attach(observations), workers, design.layout.width).with_design(
            design
        )

    def _map(
        self,
        observations: Observations,
        workers: int | None,
        step: Callable[..., Floats],
        option: Any,
    ) -> Floats:
        with serial_blas():
            return self.rows(observations, workers).map(step, (), option)

    def linear_predictor(self, observations: Observations, workers: int | None) -> Floats:
        return reject_overflow(self._map(observations, workers, _predict, self.estimate))

    def deviations(self, observations: Observations, workers: int | None) -> Floats:
        """The standard error of each row's linear predictor."""
        covariance = np.array(self.estimate.whole.matrix, order="C")
        return self._map(observations, workers, _deviation, covariance)

    def log_densities(self, observations: Observations, workers: int | None) -> Floats:
        values = self._map(observations, workers, _log_density, self)
        if np.isnan(values).any():
            self.family.mean(self.linear_predictor(observations, workers))
            raise ValueError(
                f"The {self.family.name} fit has no likelihood for row {np.isnan(values).argmax()} "
                "of y: it is exact, or a quasi-likelihood fit. Compare residuals instead."
            )
        return values

    def loglik(self, observations: Observations, workers: int | None = None) -> float:
        """Of the fitted rows. NaN where there is only a quasi- or pseudo-likelihood."""
        scale = self.density_scale
        if observations.weights_vary or not scale > 0:
            return np.nan
        with serial_blas():
            (saturated,) = response_rows(observations, workers).reduce(
                _saturated, self.family, scale
            )
        value = float(saturated - self.loss * (self.family.loss_unit / scale))
        return value if np.isfinite(value) else np.nan


def _reject_identifiers(observations: Observations) -> None:
    if observations.covariates is not None:
        encoding = observations.covariates.encoding
        for title, levels in zip(encoding.titles, encoding.levels, strict=True):
            if levels is not None and len(levels) == observations.n_observations:
                raise ValueError(
                    f"In covariates, column {quote(title)} has a category of its own for every "
                    "row. Leave it out, or convert it to numbers."
                )


def _slow_coordinates(
    coordinates: Coordinates | None, observations: Observations, workers: int | None
) -> Floats | None:
    """EPCA's scores take too long to find in every pass, so rows in memory keep them."""
    if coordinates is None or coordinates.kind != "epca" or observations.spread is not None:
        return None
    assert observations.parts is not None
    scores = np.empty((observations.n_given, len(coordinates.terms)))
    scores[observations.used] = coordinates.apply(observations.in_use(observations.parts), workers)
    return scores


def fit_model(
    observations: Observations,
    family: Family,
    coordinates: Coordinates | None,
    n_components: Any,
    errors: str,
    workers: int | None,
    progress: bool,
) -> Model:
    """y has been checked, and so have the parts unless the coordinates are plain ilr."""
    _reject_identifiers(observations)
    with serial_blas(), shared_threads(workers), progress_bar("glm", None, progress) as advance:
        response = describe_response(observations, family, workers)
        scores = None
        if coordinates is not None and n_components is not None:
            coordinates, scores = fit_reduction(
                coordinates, observations, n_components, workers, progress
            )
        if scores is None:
            scores = _slow_coordinates(coordinates, observations, workers)
        terms = composition_terms(coordinates, observations, workers)
        data = whiten_terms(terms, terms.attach(observations, scores), workers)
        data.rows.advance = advance

        family = family.sized(response.magnitude)
        likelihood: Likelihood
        if isinstance(family, Gaussian):
            likelihood = LeastSquares(1)
            solution = likelihood.solve(data)
        elif getattr(family, "estimates_overdispersion", False):
            best, solution = NegativeBinomial(MeanLikelihood(family, response)).solve(data)
            likelihood, family = best, best.family
        else:
            likelihood = MeanLikelihood(family, response)
            solution = likelihood.solve(data)
        estimate = estimate_from(data, likelihood, solution, errors)

    assert isinstance(solution.covariance, Kronecker)
    scale = solution.covariance.between.item() * family.loss_unit
    if coordinates is not None and coordinates.reduction is not None:
        estimate = replace(
            estimate, converged=estimate.converged and coordinates.reduction.converged
        )
    return Model(family, terms, estimate, scale, solution.loss, observations.exposure is not None)
