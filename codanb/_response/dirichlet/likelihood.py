"""The two Dirichlet likelihoods, with one design for the mean and one for the log precision.

A point holds the mean's coefficients in their flat order, and then the precision's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._fitting.design import Design, symmetric
from ..._fitting.lazy import lazy
from ..._fitting.newton import Expansion
from ..._fitting.source import Chunk, RowSource
from ..._kernels import dirichlet as kernels
from ..._kernels.design import BASELINE, Terms
from ..._runtime.typing import Floats, Ints
from ..._tables import Table, check_counts, check_parts, reject_cells
from ..kl import diagonal_less_outer

_ZERO_REMEDY = (
    "A Dirichlet has no zeros. Use kl_regression for shares with zeros, or "
    "dirichlet_multinomial_regression for counts."
)
_FRACTION_REMEDY = "For shares, use dirichlet_regression, or kl_regression if there are zeros."


def check_response(y: Table, counts: bool, workers: int | None) -> None:
    extent = check_parts(y, zeros=counts, zero_remedy=_ZERO_REMEDY, workers=workers)
    if counts:
        check_counts(y, _FRACTION_REMEDY)
    elif extent.smallest / extent.largest / y.n_columns == 0:
        what, remedy = "a part too small to be held as a share ({:g})", "Use kl_regression."
        reject_cells(y, lambda v: v / v.sum(axis=1, keepdims=True) == 0, what, remedy)


class RowValues(NamedTuple):
    mean_scores: Floats  # a row for each free part
    precision_scores: Floats  # one row
    loss: Floats  # less its constant


@dataclass(frozen=True, eq=False)
class Dirichlet:
    mean: Design
    precision: Design
    order: Ints  # of the parts; the last is the reference
    counts: bool

    @property
    def n_free(self) -> int:
        return len(self.order) - 1

    @property
    def n_mean(self) -> int:
        return self.mean.n_columns * self.n_free

    def split(self, point: Floats) -> tuple[Floats, Floats]:
        """The coefficient matrices of the mean and of the log precision."""
        return point[: self.n_mean].reshape(-1, self.n_free), point[self.n_mean :, None]

    @lazy
    def _places(self) -> tuple[Ints, Ints]:
        """Where each design's columns stand in the joined one, in which they share the intercept.

        Dense columns come before levels, and in both the mean's come first.
        """
        mean, precision = np.arange(self.mean.n_columns), np.arange(self.precision.n_columns)
        mean[self.mean.n_dense :] += self.precision.n_dense - 1
        precision[1 : self.precision.n_dense] += self.mean.n_dense - 1
        precision[self.precision.n_dense :] += self.mean.n_columns - 1
        return mean, precision

    def terms(self, chunk: Chunk) -> tuple[Terms, Terms]:
        """Those of the mean, and the joined ones. The chunk may be under either design."""
        mean = self.mean.terms(chunk) if chunk.design.layout.of_precision else chunk.terms
        if self.precision.n_columns == 1:
            return mean, mean
        own = self.precision.terms(chunk)
        indicators = [
            np.append(places, BASELINE)[terms.indicators]
            for places, terms in zip(self._places, (mean, own), strict=True)
        ]
        dense = np.concatenate([mean.dense, own.dense[1:]])
        return mean, Terms(dense, np.concatenate(indicators), mean.n_columns + own.n_columns - 1)

    def across(self, sums: Floats) -> Floats:
        """From the sums of `kron(x x', h)` on the joined design, those of `kron(z, h) x'`.

        The result has a row for each of the precision's coefficients. If h is longer than the
        free parts, its last entry gives further columns, for the precision itself.
        """
        (mean, precision), size = self._places, sums.shape[1]
        rows = symmetric(sums.reshape(size, -1, size).swapaxes(0, 1))[:, precision]
        of_mean = rows[: self.n_free, :, mean].transpose(1, 2, 0).reshape(len(precision), -1)
        return np.hstack([of_mean, *rows[self.n_free :, :, precision]])

    def _for_kernels(self, point: Floats) -> kernels.Point:
        mean, own = self.split(point)
        precision = np.zeros((self.mean.n_columns + len(own) - 1, 1))
        precision[self._places[1]] = own
        return kernels.Point(mean, precision, self.order, self.counts)

    def expand(self, rows: RowSource, point: Floats) -> Expansion:
        loss, of_mean, of_precision, diagonal, outer, mixed = rows.reduce(
            _expansion_sums, self, self._for_kernels(point)
        )
        hessian, size = np.zeros((len(point), len(point))), self.n_mean
        hessian[:size, :size] = diagonal_less_outer(diagonal, outer)
        hessian[size:] = self.across(mixed)
        return Expansion(loss, np.append(of_mean, of_precision[self._places[1]]), hessian)

    def expand_multinomial(self, rows: RowSource, mean: Floats) -> Expansion:
        """In the mean alone, at infinite precision."""
        loss, gradient, hessian = self.expand(rows, self.at_precision(mean))
        return Expansion(loss, gradient[: len(mean)], hessian[: len(mean), : len(mean)])

    def at_precision(self, mean: Floats, log_precision: float = kernels.MULTINOMIAL) -> Floats:
        return np.concatenate([mean, [log_precision], np.zeros(self.precision.n_columns - 1)])

    def row_values(self, chunk: Chunk, point: Floats) -> RowValues:
        values = kernels.row_values(*self.terms(chunk), chunk.y, self._for_kernels(point))
        return RowValues(values[:-2], values[-2:-1], values[-1])

    def log_precisions(self, chunk: Chunk, point: Floats) -> Floats:
        return self.precision.predict(chunk, self.split(point)[1])[0]

    def noise(self, chunk: Chunk) -> Floats:
        """The variance that counting adds to each row's shares, over `mean * (1 - mean)`."""
        return 1 / chunk.y_columns.sum(axis=0) if self.counts else np.zeros(chunk.size)

    def variances(self, chunk: Chunk, point: Floats) -> tuple[Floats, Floats]:
        """Each row's variance over `mean * (1 - mean)`, and what of it is not from counting."""
        noise = self.noise(chunk)
        excess = (1 - noise) / (1 + np.exp(self.log_precisions(chunk, point)))
        return noise + excess, excess

    def constants(self, chunk: Chunk) -> Floats:
        return kernels.constant_terms(chunk.y, chunk.size, self.counts)


def _expansion_sums(chunk: Chunk, model: Dirichlet, point: kernels.Point) -> tuple[Floats, ...]:
    return kernels.expansion_sums(*model.terms(chunk), chunk.y, chunk.weights, point)
