"""The one estimate: coefficients on a design, their whole covariance, and how to test them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Floats
from .._tables import read_choice
from .clusters import cluster_meat
from .covariance import Blocks, Covariance, check_covariance_fits
from .design import Design, Whitened
from .likelihood import Scored, Solution
from .observations import Observations
from .sandwich import Borrowing, Meat, row_meat, with_bread
from .source import RowSource

ERRORS = ("model", "robust", "HC0")
_TINY = np.finfo(np.float64).tiny
LEAST_SHARE_LEFT = 0.02  # of a variance, where the fit would hide it all


class Scales(NamedTuple):
    """How well each row's variance is known, where a regression of its own gives it.

    Each is a matrix on the design. A contrast's quadratic form in it, over that in `inverse_gram`,
    is a mean over the rows, weighted by how much each decides the contrast.
    """

    inverse_gram: Floats
    leverage: Floats  # the share of a row's variance that fitting the mean has hidden
    noise: Floats  # one over the residuals that its variance rests on


class Reference(NamedTuple):
    """Student's t for some contrasts, and what their standard errors are multiplied by."""

    df: Any  # None for the normal distribution
    widening: Any = 1.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """It holds nothing with a row for each observation."""

    design: Design
    coef: Floats  # a row for each column of the design, and a column for each linear predictor
    covariance: Covariance | Blocks
    borrowing: Borrowing | None
    errors: str
    df: float | None  # for Student's t; None for the normal distribution
    n_clusters: int | None
    n_observations: float
    converged: bool
    n_iter: int
    # Tests and intervals take the standard errors times this, where a scale is biased low.
    widening: float = 1.0
    scales: Scales | None = None  # they give each contrast its own df and widening

    def reference(self, quadratic_forms: Callable[[Floats], Any]) -> Reference:
        """For the contrasts that have these forms in a matrix, by Satterthwaite's rule."""
        if self.scales is None:
            return Reference(self.df, self.widening)
        total, hidden, noise = (np.maximum(quadratic_forms(m), _TINY) for m in self.scales)
        left = np.maximum(1 - hidden / total, LEAST_SHARE_LEFT)
        most = np.inf if self.errors == "model" else self.df
        return Reference(np.clip(left * total / noise, 1.0, most), left**-0.5)

    def reference_of(self, gradients: Floats) -> Reference:
        """For each of a stack of linear functions of `coef`."""

        def forms(matrix: Floats) -> Floats:
            sizes = np.maximum(np.abs(gradients).max(axis=(1, 2), keepdims=True), _TINY)
            return (matrix @ (gradients / sizes) * (gradients / sizes)).sum(axis=(1, 2))

        return self.reference(forms)

    @property
    def whole(self) -> Covariance:
        assert not isinstance(self.covariance, Blocks)
        return self.covariance

    def term_coef(self) -> Floats:
        """With a row for each of the design's names, in the predictors' own units."""
        return self.design.to_terms(self.coef) / self.design.units

    def term_stderr(self) -> Floats:
        return np.sqrt(self.design.term_variances(self.covariance.blocks)) / self.design.units

    def term_covariance(self) -> Floats:
        """Ordered by linear predictor, and within each by term."""
        check_covariance_fits(self.coef.size, 4)
        design, matrix = self.design, self.whole.matrix
        for _ in range(2):
            by_term = design.to_terms(matrix.reshape(len(self.coef), -1)) / design.units
            matrix = by_term.reshape(*self.coef.shape, -1).transpose(2, 1, 0).reshape(matrix.shape)
        return (matrix + matrix.T) / 2

    def deviations(self, gradients: Floats) -> Floats:
        """The standard error of each of a stack of linear functions of `coef`."""
        flat = gradients.reshape(len(gradients), self.coef.size)
        sizes = np.maximum(np.abs(flat).max(axis=1), _TINY)
        flat = flat.T / sizes
        return sizes * np.sqrt(np.maximum((self.whole.times(flat) * flat).sum(axis=0), 0.0))


def read_errors(errors: Any, observations: Observations, default: str = "model") -> str:
    clusters = observations.clusters
    if clusters is not None and len(clusters.levels) < 2:
        raise ValueError("clusters has only one label, which gives no standard errors. Use more.")
    if errors is None:
        return default if clusters is None and observations.weights is None else "robust"
    if read_choice(errors, "errors", ERRORS) == "model" and clusters is not None:
        raise ValueError("errors='model' would ignore clusters. Leave one of the two out.")
    return errors


def sum_meat(rows: RowSource, likelihood: Scored, solution: Solution, errors: str) -> Meat:
    check_covariance_fits(solution.coef.size, 8)
    meat = row_meat if rows.observations.clusters is None else cluster_meat
    return meat(rows, likelihood, solution, errors == "robust")


def estimate_from(data: Whitened, likelihood: Scored, solution: Solution, errors: str) -> Estimate:
    """Call it inside `serial_blas`. `Blocks` are taken to be of the kind asked for."""
    if errors == "model" or isinstance(solution.covariance, Blocks):
        return as_estimate(data, solution, errors, solution.covariance)
    meat = sum_meat(data.rows, likelihood, solution, errors)
    return as_estimate(data, solution, errors, *with_bread(solution, meat))


def as_estimate(
    data: Whitened,
    solution: Solution,
    errors: str,
    covariance: Covariance | Blocks,
    borrowing: Borrowing | None = None,
) -> Estimate:
    found = data.rows.observations
    n_clusters = None if found.clusters is None else len(found.clusters.levels)
    df: float | None = None
    if n_clusters is not None:
        df = n_clusters - 1
    elif solution.estimates_scale or errors == "robust":
        df = found.n_observations - len(solution.coef)
    return Estimate(
        design=data.design,
        coef=solution.coef,
        covariance=covariance,
        borrowing=borrowing,
        errors=errors,
        df=df,
        n_clusters=n_clusters,
        n_observations=found.n_observations,
        converged=solution.converged,
        n_iter=solution.n_iter,
    )
