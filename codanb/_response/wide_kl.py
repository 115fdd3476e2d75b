"""KL regression with more coefficients than rows, without ever forming the Hessian.

The Hessian has a small block for each part, less a term whose rank is the number of rows. So Newton
steps come from conjugate gradients, and standard errors from Woodbury's identity.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._fitting.covariance import Blocks
from .._fitting.design import Whitened, as_matrix
from .._fitting.likelihood import Solution
from .._fitting.newton import Expansion, inverse, minimise
from .._fitting.sandwich import row_factors
from .._fitting.source import Chunk
from .._kernels import multinomial
from .._runtime.parallel import even_ranges, run
from .._runtime.typing import Floats
from .._tables import check_fits_in_memory
from .kl import LEAST_CURVATURE, Multinomial, lone_variances

_LOOSEST_STEP, _TIGHTEST_STEP = 1e-2, 1e-10  # relative residuals at which a step is good enough
_CELLS_PER_TASK = 1 << 17


class _Rows(NamedTuple):
    """Each has a column for each observation."""

    x: Floats
    weights: Floats


def _blocks(rows: _Rows, shares: Floats) -> Floats:
    """For each part, the weighted sum of `share * x x'`."""
    size = len(rows.x)
    pairs = (rows.x[:, None] * (rows.x * rows.weights)).reshape(size * size, -1)
    return (shares @ pairs.T).reshape(-1, size, size)


@dataclass(frozen=True, eq=False)
class _Hessian:
    rows: _Rows
    shares: Floats  # of the free parts
    reference: Floats  # the share of the other
    totals: Floats  # observed, of the free parts

    def _times(self, vector: Floats) -> Floats:
        changes = vector @ self.rows.x
        changes *= self.shares
        weighted = (self.rows.x * self.rows.weights).T
        return changes @ weighted - self.shares @ (changes.sum(axis=0)[:, None] * weighted)

    def newton_step(self, gradient: Floats) -> tuple[Floats, bool]:
        blocks = _blocks(self.rows, np.vstack([self.shares, self.reference]))
        ridge = LEAST_CURVATURE * np.append(self.totals, self.totals.max())
        inverses = np.linalg.inv(blocks + ridge[:, None, None] * np.eye(blocks.shape[1]))
        convex = bool((inverses.diagonal(0, 1, 2) * ridge[:, None] < 1e-2).all())

        def precondition(residual: Floats) -> Floats:
            """As if every part, the reference too, were free and stood alone."""
            return np.einsum("kij,kj->ki", inverses[:-1], residual) + inverses[-1] @ residual.sum(
                axis=0
            )

        residual = -gradient.reshape(len(self.rows.x), -1).T
        step, direction = np.zeros(residual.shape), precondition(residual)
        size = first = np.vdot(residual, direction)
        tolerance = np.clip(np.sqrt(abs(first) / self.totals.sum()), _TIGHTEST_STEP, _LOOSEST_STEP)
        for _ in range(2 * self.shares.shape[1]):  # the rank bounds them, but for rounding
            if size <= tolerance**2 * first:
                break
            image = self._times(direction)
            length = size / np.vdot(direction, image)
            if not length > 0:
                return step.T.ravel(), False
            step += length * direction
            residual = residual - length * image
            preconditioned = precondition(residual)
            size, before = np.vdot(residual, preconditioned), size
            direction = preconditioned + size / before * direction
        return step.T.ravel(), convex


def _expand(likelihood: Multinomial, rows: _Rows, point: Floats) -> Expansion:
    shares = point.reshape(len(rows.x), -1).T @ rows.x
    normalisers, observed = multinomial.softmax(shares), likelihood.observed[:, likelihood.free]
    gradient = (rows.x * rows.weights) @ shares.T - observed
    hessian = _Hessian(rows, shares, np.exp(-normalisers), observed[0])
    return Expansion(
        rows.weights @ normalisers - observed.ravel() @ point, gradient.ravel(), hessian
    )


class _Influence:
    """How each row's score, times its factor, moves the coefficients."""

    def __init__(self, rows: _Rows, shares: Floats, scores: Floats, workers: int | None) -> None:
        self.x, self.workers = rows.x, workers
        self.shares, self.scores = shares * np.sqrt(rows.weights), scores
        self.roots = np.linalg.inv(np.linalg.cholesky(_blocks(rows, shares)))
        self.spans = even_ranges(len(shares), max(8, _CELLS_PER_TASK // rows.x.size))
        products = np.zeros((2, len(rows.weights), len(rows.weights)))
        run(self._products, self.spans, workers, products.__iadd__)
        self.coupling = inverse(np.eye(len(rows.weights)) - products[0]) @ products[1]

    def _whitened(self, span: tuple[int, int]) -> tuple[Floats, Floats]:
        parts, n_rows = slice(*span), self.x.shape[1]
        x = (self.roots[parts].reshape(-1, len(self.x)) @ self.x).reshape(-1, *self.x.shape)
        shares, scores = x * self.shares[parts, None], x * self.scores[parts, None]
        return shares.reshape(-1, n_rows), scores.reshape(-1, n_rows)

    def _products(self, span: tuple[int, int]) -> tuple[Floats, Floats]:
        shares, scores = self._whitened(span)
        return shares.T @ shares, shares.T @ scores

    def _of_parts(self, span: tuple[int, int]) -> Floats:
        shares, scores = self._whitened(span)
        scores += shares @ self.coupling
        return self.roots[slice(*span)].mT @ scores.reshape(-1, *self.x.shape)

    def covariances(self, first_is_free: bool) -> tuple[Floats, Floats]:
        """Against the first part: a block for each free part, and one for the reference."""
        first = self._of_parts((0, 1))[0] if first_is_free else np.zeros(self.x.shape)

        def task(span: tuple[int, int]) -> Floats:
            changes = self._of_parts(span) - first
            return changes @ changes.mT

        found: list[Floats] = []
        run(task, self.spans, self.workers, found.append)
        return np.concatenate(found), first @ first.T


def _design_rows(chunk: Chunk) -> Floats:
    return np.column_stack([chunk.weights, as_matrix(chunk.terms)])


def _score_rows(
    chunk: Chunk, likelihood: Multinomial, coef: Floats, inverse_gram: Floats
) -> Floats:
    scores, precision = likelihood.scores(chunk, coef)
    plain = chunk.weights * chunk.relative_weights
    return np.vstack([plain, *row_factors(chunk, precision, inverse_gram), scores]).T


def solve_wide(likelihood: Multinomial, data: Whitened, robust: bool) -> Solution:
    """Its `Blocks` are those of the sandwich for independent rows, against the first part."""
    source, n_columns, n_free = data.rows, data.design.n_columns, len(likelihood.free)
    shape = (source.n_rows, 6 * source.n_rows + 8 * n_free + 2 * n_columns**2)
    check_fits_in_memory(shape, "The working space", "Use fewer parts or predictors.")
    weights, *x = source.map(_design_rows, (1 + n_columns,)).T
    rows, count = _Rows(np.array(x), weights.copy()), source.observations.n_observations
    with np.errstate(all="ignore"):  # a step that overflows is halved
        minimum = minimise(
            partial(_expand, likelihood, rows),
            likelihood.start(),
            count,
            partial(likelihood.watch, data),
        )
    coef, inverse_gram = minimum.point.reshape(n_columns, n_free), inverse(data.gram)
    shares = minimum.expansion.hessian.shares

    found = source.map(_score_rows, (5 + n_free,), likelihood, coef, inverse_gram).T
    (plain, own, borrowed, expected, lone), scores = found[:5], np.ascontiguousarray(found[5:])
    scores *= np.sqrt(own if robust else plain)

    def covariances(design: Floats) -> Floats:
        influence = _Influence(rows._replace(x=design), shares, scores, source.workers)
        of_free, of_reference = influence.covariances(likelihood.free[0] == 0)
        out = np.repeat(of_reference[None], n_free + 1, axis=0)
        out[likelihood.free] = of_free
        return out[1:]

    blocks = covariances(rows.x)
    if robust:  # the pooled variance is that of a fit with only an intercept
        within = inverse_gram @ ((rows.x * (borrowed - lone)) @ rows.x.T) @ inverse_gram
        blocks += covariances(rows.x[:1]) * (count**2 / expected.sum()) * within
        every = np.vstack([shares, minimum.expansion.hessian.reference])
        squares = np.square(np.vstack([scores, scores.sum(axis=0)])).sum(axis=1) / expected.sum()
        scales = squares / (every * (1 - every) @ rows.weights / count)
        variances = np.empty((n_free + 1, n_columns, n_columns))
        variances[np.append(likelihood.free, likelihood.reference)] = scales[
            :, None, None
        ] * lone_variances(_blocks(rows, every), rows.x.T, every, lone)
        blocks += variances[1:] + variances[0]
    return Solution(
        coef,
        minimum.expansion.loss,
        None,
        Blocks(blocks),
        inverse_gram,
        np.empty((0, 0)),
        converged=minimum.converged,
        n_iter=minimum.n_iter,
    )
