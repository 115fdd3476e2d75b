"""The likelihood of KL regression: a multinomial logit on closed rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._fitting.covariance import Dense, Kronecker, check_covariance_fits
from .._fitting.design import Whitened, symmetric
from .._fitting.estimate import Estimate
from .._fitting.likelihood import Solution
from .._fitting.newton import MOST_PILOT_ITERATIONS, Expansion, Minimum, inverse, minimise_rows
from .._fitting.separation import reject_eventless_levels, reject_separation
from .._fitting.source import Chunk, RowSource
from .._kernels import multinomial
from .._kernels.design import linear_predictors, weighted_sums
from .._runtime.typing import Floats, Ints
from .._tables import check_parts, reject_absent_parts

LEAST_CURVATURE = 1e-14  # relative to a part's total


def _observed_sums(chunk: Chunk) -> tuple[Floats, int, int]:
    return multinomial.observed_sums(chunk.terms, chunk.y, chunk.weights)


def _fitted_sums(chunk: Chunk, coef: Floats) -> tuple[float, Floats, Floats]:
    return multinomial.fitted_sums(chunk.terms, chunk.weights, coef)


def _share_blocks(chunk: Chunk, coef: Floats) -> tuple[Floats]:
    shares = linear_predictors(chunk.terms, coef)
    reference = np.exp(-multinomial.softmax(shares))
    _, sums = weighted_sums(chunk.terms, shares[:0], np.vstack([shares, reference]), chunk.weights)
    return (sums.reshape(len(coef), -1, len(coef)).swapaxes(0, 1),)


def diagonal_less_outer(diagonal: Floats, outer: Floats) -> Floats:
    """A softmax's Hessian, in place of `outer`. `diagonal` sums `kron(x x', d)` for vectors d."""
    n_columns = diagonal.shape[1]
    n_free = len(diagonal) // n_columns
    outer *= -1.0
    own, by_part = np.arange(n_free), outer.reshape(n_columns, n_free, n_columns, n_free)
    by_part[:, own, :, own] += diagonal.reshape(n_columns, n_free, n_columns).swapaxes(0, 1)
    return outer


def lone_variances(blocks: Floats, x: Floats, shares: Floats, factors: Floats) -> Floats:
    """For each part by itself, the covariance that rows `x` add at a scale of 1.

    The log of a share is far less certain where that share is small, so a level with one row
    cannot rely on the typical variance alone. `blocks` holds each part's sum of `share * x x'`.
    """
    scale = np.sqrt(blocks.diagonal(0, 1, 2))[:, None]
    correlations = blocks / scale / scale.mT + LEAST_CURVATURE * np.eye(x.shape[1])
    inverses = np.linalg.inv(correlations) / scale / scale.mT
    pairs = (x[:, :, None] * x[:, None]).reshape(len(x), x.shape[1] ** 2)
    return inverses @ (shares * factors @ pairs).reshape(blocks.shape) @ inverses


def _lone_covariance(
    coef: Floats, blocks: Floats, information: Floats, x: Floats, factors: Floats, typical: Floats
) -> Floats:
    """Each part has its own scale, since trace parts vary far less than a multinomial's."""
    n_free, shares = coef.shape[1], coef.T @ x.T
    reference = np.exp(-multinomial.softmax(shares))
    scales = np.append(
        typical.diagonal() / information.diagonal(), typical.sum() / information.sum()
    )
    own = scales[:, None, None] * lone_variances(blocks, x, np.vstack([shares, reference]), factors)
    matrix = Kronecker(own[-1], np.ones((n_free, n_free))).matrix
    matrix.reshape(*coef.shape, *coef.shape)[:, np.arange(n_free), :, np.arange(n_free)] += own[:-1]
    return matrix


@dataclass(frozen=True, eq=False)
class Multinomial:
    """The summed divergence, up to a constant. `y` enters it only through `observed`."""

    observed: Floats  # the design's products with the closed parts
    # Coefficients are against the largest part. Against a rare one, all would be nearly collinear.
    free: Ints
    has_zeros: bool

    @classmethod
    def of(cls, rows: RowSource) -> "Multinomial":
        """Checks the parts."""
        y = rows.observations.y
        assert y is not None
        observed, n_zeros, n_invalid = rows.reduce(_observed_sums)
        if n_invalid:
            rows.observations.check_y(partial(check_parts, zeros=True))
        totals = observed[0]
        if not totals.all():
            reject_absent_parts(y)
            raise ValueError(
                f"In {y.name}, {y.describe_column(int(totals.argmin()))} is zero in all rows that "
                "are fitted, or too small beside the other parts to be held as a share. Leave it "
                "out."
            )
        return cls(observed, np.delete(np.arange(len(totals)), totals.argmax()), bool(n_zeros))

    @property
    def reference(self) -> int:
        return int(np.setdiff1d(np.arange(len(self.free) + 1), self.free)[0])

    def for_all_parts(self, values: Floats) -> Floats:
        """Put a zero for the reference part into the last axis."""
        out = np.zeros((*values.shape[:-1], len(self.free) + 1))
        out[..., self.free] = values
        return out

    def against_first(self, values: Floats) -> Floats:
        values = self.for_all_parts(values)
        return values[..., 1:] - values[..., :1]

    def on(self, rows: RowSource) -> "Multinomial":
        """For some of the rows."""
        return replace(self, observed=rows.reduce(_observed_sums)[0])

    def start(self) -> Floats:
        """Constant shares."""
        totals, coef = np.log(self.observed[0]), np.zeros((len(self.observed), len(self.free)))
        coef[0] = totals[self.free] - totals.max()
        return coef.ravel()

    def expand(self, rows: RowSource, point: Floats) -> Expansion:
        normalisers, diagonal, outer = rows.reduce(_fitted_sums, point.reshape(-1, len(self.free)))
        observed, hessian = (
            self.observed[:, self.free].ravel(),
            diagonal_less_outer(diagonal, outer),
        )
        return Expansion(normalisers - observed @ point, diagonal[:, 0] - observed, hessian)

    def scores(self, chunk: Chunk, coef: Floats) -> tuple[Floats, Floats]:
        return multinomial.scores(chunk.terms, chunk.y, coef, self.free), chunk.terms.dense[0]

    def watch(self, data: Whitened, step: Floats) -> None:
        if self.has_zeros:
            reject_eventless_levels(data.rows, "parts")
            reject_separation(
                data, self.for_all_parts(step.reshape(len(self.observed), -1)), "parts"
            )

    def may_have_run_off(self, minimum: Minimum) -> bool:
        """The gradient is a difference of totals, and can round to 0 on the way to infinity."""
        return self.has_zeros and minimum.converged and minimum.n_iter > MOST_PILOT_ITERATIONS

    def solve(self, data: Whitened) -> Solution:
        rows, start, n_free = data.rows, self.start(), len(self.free)
        check_covariance_fits(len(start), 8)

        def expander(some: RowSource) -> partial[Expansion]:
            return partial((self if some is rows else self.on(some)).expand, some)

        count = rows.observations.n_observations
        minimum = minimise_rows(expander, rows, start, count, partial(self.watch, data))
        hessian, converged = minimum.expansion.hessian, minimum.converged
        if self.may_have_run_off(minimum):
            scale = np.tile(np.sqrt(self.observed[0, self.free]), len(self.observed))
            converged = bool(
                np.linalg.eigvalsh(hessian / scale / scale[:, None])[0] > LEAST_CURVATURE
            )
        bread, coef = Dense(inverse(hessian), n_free), minimum.point.reshape(-1, n_free)
        information = symmetric(hessian[:n_free, :n_free]) / count

        def lone_covariance(x: Floats, factors: Floats, typical: Floats) -> Floats:
            blocks = symmetric(rows.reduce(_share_blocks, coef)[0])
            return _lone_covariance(coef, blocks, information, x, factors, typical)

        return Solution(
            coef=coef,
            loss=minimum.expansion.loss,
            bread=bread,
            covariance=bread,
            inverse_gram=inverse(data.gram),
            typical_information=information,
            lone_covariance=lone_covariance,
            converged=converged,
            n_iter=minimum.n_iter,
        )

    def rebase(self, estimate: Estimate) -> Estimate:
        """The estimate with the first part as reference."""
        covariance = estimate.covariance
        if isinstance(covariance, Dense):
            matrix = covariance.matrix
            for _ in range(2):
                matrix = self.against_first(matrix.reshape(-1, *estimate.coef.shape))
                matrix = matrix.reshape(covariance.matrix.shape).T
            covariance = Dense(np.ascontiguousarray(matrix), len(self.free))
        if (borrowing := estimate.borrowing) is not None:
            borrowing = borrowing._replace(
                pooled=self.against_first(self.against_first(borrowing.pooled).T)
            )
        coef = self.against_first(estimate.coef)
        return replace(estimate, coef=coef, covariance=covariance, borrowing=borrowing)
