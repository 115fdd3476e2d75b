"""Predictors as an orthonormal design, and least squares on it."""

import numpy as np

from .._runtime.typing import Floats
from .blocks import BLOCK, Rows, add_products, combine, count_rows, inverse_cholesky, load
from .elementary import log
from .jit import kernel
from .logratio import softmax_in_place

# A column is collinear if the earlier ones leave less than this share of its variance,
_LEAST_NEW_VARIANCE = 1e-12
# or if what they leave is no more than the rounding of its values.
_ROUNDING = 4 * 2.0**-52

# `scaling` holds each predictor's mean and its mean magnitude. A whitening adds the matrix that
# makes a column of ones and the centred, scaled predictors orthonormal.
Whitening = tuple[Floats, Floats]


@kernel(math="sums")
def scaling_sums(x: Rows, weight: float) -> tuple[Floats]:
    scaling = np.zeros((2, x[0].size // count_rows(x)))
    for start in range(0, count_rows(x), BLOCK):
        block = load(x, start)
        for j in range(len(block)):
            total = magnitude = 0.0
            for i in range(block.shape[1]):
                value = block[j, i] * weight
                total += value
                magnitude += abs(value)
            scaling[0, j] += total
            scaling[1, j] += magnitude
    return (scaling,)


@kernel
def _standardised(x: Rows, scaling: Floats, start: int) -> Floats:
    block = load(x, start)
    out = np.empty((len(block) + 1, block.shape[1]))
    for i in range(block.shape[1]):
        out[0, i] = 1.0
    for j in range(len(block)):
        centre, factor = scaling[0, j], 1.0 / scaling[1, j] if scaling[1, j] else 0.0
        for i in range(block.shape[1]):
            out[j + 1, i] = (block[j, i] - centre) * factor
    return out


@kernel
def gram_sums(x: Rows, scaling: Floats) -> tuple[Floats]:
    gram = np.zeros((scaling.shape[1] + 1, scaling.shape[1] + 1))
    for start in range(0, count_rows(x), BLOCK):
        block = _standardised(x, scaling, start)
        add_products(block, block, gram)
    return (gram,)


@kernel
def whitening_matrix(gram: Floats, scaling: Floats, resolution: Floats) -> tuple[Floats, int]:
    """See `inverse_cholesky`. Scales `gram` to means. `resolution` is each predictor's noise."""
    n_rows = gram[0, 0]
    least = np.zeros(len(gram))
    for j in range(len(gram)):
        for k in range(len(gram)):
            gram[j, k] /= n_rows
        if j:
            noise = _ROUNDING + (resolution[j - 1] / scaling[1, j - 1] if scaling[1, j - 1] else 0)
            least[j] = _LEAST_NEW_VARIANCE * gram[j, j] + noise * noise
    return inverse_cholesky(gram, least)


@kernel(inline=True)
def design_block(x: Rows, whitening: Whitening, start: int) -> Floats:
    return combine(whitening[1], _standardised(x, whitening[0], start))


@kernel
def write_design(x: Rows, whitening: Whitening, out: Floats, first: int) -> None:
    """Fill the columns of `out` from `first` on."""
    for start in range(0, count_rows(x), BLOCK):
        block = design_block(x, whitening, start)
        for j in range(len(block)):
            target = out[j, first + start :]
            for i in range(block.shape[1]):
                target[i] = block[j, i]


@kernel
def _log_ratios(parts: Floats) -> Floats:
    base = np.empty(parts.shape[1])
    out = np.empty((len(parts) - 1, len(base)))
    for i in range(len(base)):
        base[i] = log(parts[0, i])
    for j in range(len(out)):
        for i in range(len(base)):
            out[j, i] = log(parts[j + 1, i]) - base[i]
    return out


@kernel(math="sums")
def residual_sums(
    x: Rows, y: Rows, whitening: Whitening, coef: Floats, of_log_ratios: bool
) -> tuple[Floats, Floats]:
    """With z the design and r the residuals from `coef`: z z' above r z', and r's squares."""
    n_responses, n_terms = coef.shape
    products = np.zeros((n_terms + n_responses, n_terms))
    squares = np.zeros(n_responses)
    for start in range(0, count_rows(x), BLOCK):
        z = design_block(x, whitening, start)
        observed = _log_ratios(load(y, start)) if of_log_ratios else load(y, start)
        fitted = combine(coef, z)
        both = np.empty((len(products), z.shape[1]))
        for j in range(n_terms):
            for i in range(z.shape[1]):
                both[j, i] = z[j, i]
        for k in range(n_responses):
            residuals, total = both[n_terms + k], 0.0
            for i in range(len(residuals)):
                residuals[i] = observed[k, i] - fitted[k, i]
                total += residuals[i] * residuals[i]
            squares[k] += total
        add_products(both, z, products)
    return products, squares


@kernel
def improve_least_squares(products: Floats, squares: Floats, coef: Floats) -> tuple[Floats, float]:
    """Move `coef` and `squares` to the least-squares fit, given `residual_sums`.

    Returns W, where `W.T @ W` inverts z z', and the least share that is left of any of `squares`,
    which is NaN if the response was invalid.
    """
    n_responses, n_terms = coef.shape
    root, _ = inverse_cholesky(products[:n_terms], np.zeros(n_terms))
    least_share = 1.0
    for k in range(n_responses):
        before = squares[k]
        if not before < np.inf:
            return root, np.nan
        for j in range(n_terms):
            overlap = 0.0
            for i in range(j + 1):
                overlap += root[j, i] * products[n_terms + k, i]
            for i in range(j + 1):
                coef[k, i] += overlap * root[j, i]
            squares[k] = max(squares[k] - overlap * overlap, 0.0)
        if before:
            least_share = min(least_share, squares[k] / before)
    return root, least_share


@kernel
def to_original_units(coef: Floats, whitening: Whitening) -> tuple[Floats, Floats]:
    """Rows of coefficients on the design as columns on the predictors, and the centred intercepts.

    Those are the intercepts at the predictors' means.
    """
    scaling = whitening[0]
    scaled = combine(coef, whitening[1])
    out = np.empty((coef.shape[1], len(coef)))
    centred = np.empty(len(coef))
    for k in range(len(coef)):
        out[0, k] = centred[k] = scaled[k, 0]
        for j in range(scaling.shape[1]):
            out[j + 1, k] = scaled[k, j + 1] / scaling[1, j]
            out[0, k] -= out[j + 1, k] * scaling[0, j]
    return out, centred


@kernel
def standard_errors(root: Floats, whitening: Whitening) -> Floats:
    """On the predictors, for coefficients on the design whose covariance is `root.T @ root`."""
    spread, _ = to_original_units(root, whitening)
    errors = np.zeros(len(spread))
    for j in range(len(spread)):
        unit = whitening[0][1, j - 1] if j else 1.0  # keeps the squares in range
        for k in range(spread.shape[1]):
            errors[j] += (spread[j, k] * unit) ** 2
        errors[j] = np.sqrt(errors[j]) / unit
    return errors


@kernel
def predict_compositions(x: Floats, centre: Floats, coef: Floats, out: Floats) -> None:
    """`alr_inv(coef[0] + (x - centre) @ coef[1:])`."""
    for i in range(len(out)):
        out[i, 0] = 0.0
        for k in range(coef.shape[1]):
            total = coef[0, k]
            for j in range(len(centre)):
                total += (x[i, j] - centre[j]) * coef[j + 1, k]
            out[i, k + 1] = total
    softmax_in_place(out)
