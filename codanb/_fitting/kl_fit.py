"""Minimise the KL divergence from observed compositions to a multinomial logit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels import multinomial
from .._runtime.typing import Floats, Ints
from .._tables import Table, check_fits_in_memory, check_parts, reject_absent_parts
from .design import Design, sum_rows
from .newton import Expansion, Minimum, inverse_root, minimise
from .separation import reject_separation

_SAMPLED_ONE_IN = 32
_LEAST_CURVATURE = 1e-14  # relative to a part's total
_LEAST_SAMPLE = 2000
_MOST_SAMPLED_CELLS = 1 << 21
_MOST_PILOT_ITERATIONS = 15  # more are a sign that the sample is nearly separated


class KLLoss(NamedTuple):
    """The summed divergence, up to a constant. `y` enters it only through `observed`."""

    design: Design
    observed: Floats  # closed parts times the design, with a row for each part
    free: Ints  # every part but the one whose coefficients are held at zero

    def coef(self, point: Floats) -> Floats:
        coef = np.zeros(self.observed.shape)
        coef[self.free] = point.reshape(len(self.free), -1)
        return coef

    def expand(self, point: Floats) -> Expansion:
        design, n_free = self.design, len(self.free)
        options = (design.whitening, self.coef(point), self.free)
        normalisers, with_design, hessian = sum_rows(
            multinomial.fitted_sums, (design.x,), options, len(point), design.workers
        )
        hessian *= -1.0
        own = np.arange(n_free)
        by_part = hessian.reshape(n_free, design.n_terms, n_free, design.n_terms)
        by_part[own, :, own] += with_design.reshape(n_free, design.n_terms, design.n_terms)
        observed = self.observed[self.free].ravel()
        return Expansion(normalisers - observed @ point, with_design[:, 0] - observed, hessian)


def fit_kl(design: Design, y: Table) -> tuple[KLLoss, Minimum]:
    """Fit unchecked parts. Call it inside `serial_blas`."""
    size = (y.n_columns - 1) * design.n_terms
    check_fits_in_memory((8, size, size), "The Hessians", "Use fewer parts or predictors.")
    observed, n_zeros, n_invalid = _observed_sums(design, y)
    if n_invalid or y.n_columns < 2:
        check_parts(y, zeros=True)
    totals = observed[:, 0]
    if not totals.all():
        reject_absent_parts(y)
        raise ValueError(
            f"y's {y.describe_column(int(totals.argmin()))} is too small beside the other parts "
            "to be held as a share. Leave it out."
        )
    # Against a rare part, all coefficients would be nearly collinear.
    reference = totals.argmax()
    loss = KLLoss(design, observed, np.delete(np.arange(y.n_columns), reference))

    def watch(step: Floats) -> None:
        reject_separation(design, y, loss.coef(step))

    minimum = minimise(loss.expand, _start(loss, y), y.n_rows, watch if n_zeros else None)
    if n_zeros and minimum.n_iter > _MOST_PILOT_ITERATIONS:
        # The gradient is a difference of totals, and can round to 0 on the way to infinity.
        scale = np.repeat(np.sqrt(totals[loss.free]), design.n_terms)
        flattest = np.linalg.eigvalsh(minimum.expansion.hessian / scale / scale[:, None])[0]
        minimum = minimum._replace(
            converged=minimum.converged and bool(flattest > _LEAST_CURVATURE)
        )
    return loss, minimum


def _start(loss: KLLoss, y: Table) -> Floats:
    """The fit to a sample of many rows, which spares most passes over all; else constant shares."""
    totals = np.log(loss.observed[:, 0])
    constant = np.zeros((len(loss.free), loss.design.n_terms))
    constant[:, 0] = totals[loss.free] - totals.max()
    n_sampled = min(y.n_rows // _SAMPLED_ONE_IN, _MOST_SAMPLED_CELLS // constant.size)
    if n_sampled > max(_LEAST_SAMPLE, 20 * constant.size):
        rows = np.sort(np.random.default_rng(0).integers(y.n_rows, size=n_sampled))
        design = replace(loss.design, x=loss.design.x.subset(rows))
        sample = KLLoss(design, _observed_sums(design, y.subset(rows))[0], loss.free)
        pilot = minimise(sample.expand, constant.ravel(), n_sampled, None, _MOST_PILOT_ITERATIONS)
        if pilot.converged:
            return pilot.point
    return constant.ravel()


def _observed_sums(design: Design, y: Table) -> tuple[Floats, int, int]:
    width = y.n_columns + design.n_terms
    options = (design.whitening,)
    return sum_rows(multinomial.observed_sums, (design.x, y), options, width, design.workers)


def sandwich_roots(loss: KLLoss, minimum: Minimum, y: Table) -> Floats:
    """For each part after the first, W with `W.T @ W` the covariance of its log-ratio's fit."""
    design, size = loss.design, len(minimum.point)
    options = (design.whitening, loss.coef(minimum.point), loss.free)
    (filling,) = sum_rows(multinomial.score_sums, (design.x, y), options, size, design.workers)
    filling = np.tril(filling) + np.tril(filling, -1).T
    root = inverse_root(minimum.expansion.hessian)
    bread = np.zeros((y.n_columns, design.n_terms, size))
    bread[loss.free] = (root.T @ root).reshape(-1, design.n_terms, size)
    bread = bread[1:] - bread[0]
    covariances = (bread.reshape(size, size) @ filling).reshape(bread.shape) @ bread.mT
    values, vectors = np.linalg.eigh(covariances)
    return np.ascontiguousarray(np.sqrt(np.maximum(values, 0.0))[:, :, None] * vectors.mT)
