"""Tests and intervals of a Dirichlet fit that allow for few rows behind a precision.

Maximum likelihood overstates the precision, as it understates a normal variance by (n - p) / n.
Estimates and standard errors stay its own, but tests and intervals are corrected so that they are
exact in the limit of a high, constant precision, where the model is a normal one.

If the precision has predictors, a row's own rests on the rows that are like it, which may be few.
Each row then has its own n, from its leverage in the precision's design, and its own p / n, from
those rows' leverages in the mean's design.
"""

from dataclasses import replace

import numpy as np

from ..._fitting.design import Whitened, gram_sums, symmetric
from ..._fitting.estimate import LEAST_SHARE_LEFT, Estimate, Scales
from ..._fitting.newton import inverse
from ..._fitting.source import Chunk
from ..._kernels.design import quadratic_forms
from ..._runtime.typing import Floats
from .likelihood import Dirichlet


def _precision_grams(chunk: Chunk, model: Dirichlet, mean_inverse: Floats) -> tuple[Floats, ...]:
    """The plain one, and that with each row's leverage in the mean."""
    terms = model.precision.terms(chunk)
    leverages = quadratic_forms(chunk.terms, mean_inverse) * chunk.relative_weights
    return tuple(gram_sums(terms, own, chunk.weights) for own in (terms.dense[0], leverages))


def _scale_sums(
    chunk: Chunk, model: Dirichlet, own_inverse: Floats, smoother: Floats
) -> tuple[Floats, ...]:
    """What `Scales` needs on each design, and then the sums for the bias."""
    terms = model.precision.terms(chunk)
    shares = quadratic_forms(terms, own_inverse)
    hidden, noise = quadratic_forms(terms, smoother) / shares, shares / model.n_free
    bias = -np.log(np.maximum(1 - hidden, LEAST_SHARE_LEFT))
    pairs = [
        (chunk.terms, hidden),
        (chunk.terms, noise),
        (terms, hidden),
        (terms, noise),
        (terms, bias),
    ]
    return tuple(gram_sums(*pair, chunk.weights) for pair in pairs)


def _uneven(model: Dirichlet, data: Whitened) -> tuple[Scales, Scales, Floats]:
    """The mean's and the precision's, and the bias of the precision's coefficients."""
    mean_inverse = inverse(data.gram)
    gram, hidden = data.rows.reduce(_precision_grams, model, mean_inverse)
    own_inverse = inverse(gram)
    smoother = own_inverse @ symmetric(hidden) @ own_inverse
    *sums, bias = map(symmetric, data.rows.reduce(_scale_sums, model, own_inverse, smoother))
    mean, own = (
        Scales(bread, *(bread @ meat @ bread for meat in meats))
        for bread, meats in ((mean_inverse, sums[:2]), (own_inverse, sums[2:]))
    )
    return mean, own, own_inverse @ bias[:, :1]


def correct(
    model: Dirichlet, data: Whitened, mean: Estimate, precision: Estimate, covariance: Floats
) -> tuple[Estimate, Estimate, Floats]:
    """Also the bias of the precision's coefficients, whose `covariance` is the likelihood's."""
    n_rows, (n_columns, n_free) = mean.n_observations, mean.coef.shape
    inflation = n_rows / (n_rows - n_columns)
    if mean.errors == "model":
        df, widening = (n_rows - n_columns) * n_free / len(precision.coef), float(inflation**0.5)
        mean, precision = (replace(own, df=df, widening=widening) for own in (mean, precision))
    bias = np.full((1, 1), np.log(inflation))
    if len(precision.coef) > 1:
        of_mean, own, bias = _uneven(model, data)
        mean, precision = replace(mean, scales=of_mean), replace(precision, scales=own)
    # The square root is 1 in the normal limit, and more where counting adds noise.
    return mean, precision, bias * np.sqrt(n_rows * n_free / (2 * inverse(covariance)[0, 0]))
