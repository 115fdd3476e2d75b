"""Sums over rows for KL regression, which is a multinomial logit on shares.

`coef` has a row for every part, and `free` lists all parts but the one whose row is held at zero.
Symmetric results are complete only in their lower triangles.
"""

import numpy as np

from .._runtime.typing import Floats, Ints
from .blocks import BLOCK, Rows, add_lower_products, add_products, combine, count_rows, load
from .design import Whitening, design_block
from .elementary import exp, log
from .jit import kernel


@kernel
def _close(block: Floats) -> Floats:
    """Close each observation in place, and return the totals."""
    totals = np.zeros(block.shape[1])
    for j in range(len(block)):
        for i in range(len(totals)):
            totals[i] += block[j, i]
    for j in range(len(block)):
        for i in range(len(totals)):
            block[j, i] /= totals[i]
    return totals


@kernel
def _softmax(block: Floats) -> Floats:
    """Turn linear predictors into shares in place, and return the logs of the normalisers."""
    top = np.zeros(block.shape[1])
    for j in range(len(block)):
        for i in range(len(top)):
            top[i] = block[j, i] if block[j, i] > top[i] else top[i]
    for j in range(len(block)):
        for i in range(len(top)):
            block[j, i] = exp(block[j, i] - top[i])
    totals = _close(block)
    for i in range(len(top)):
        top[i] += log(totals[i])
    return top


@kernel
def _kronecker(weights: Floats, free: Ints, z: Floats) -> Floats:
    out = np.empty((len(free) * len(z), z.shape[1]))
    for k in range(len(free)):
        weight = weights[free[k]]
        for j in range(len(z)):
            row = out[k * len(z) + j]
            for i in range(len(row)):
                row[i] = weight[i] * z[j, i]
    return out


@kernel
def observed_sums(x: Rows, y: Rows, whitening: Whitening) -> tuple[Floats, int, int]:
    """Closed parts times the design, and how many zeros and invalid values were met."""
    n_parts, n_terms = y[0].size // count_rows(y), len(whitening[1])
    n_zeros = n_invalid = 0
    products = np.zeros((n_parts, n_terms))
    for start in range(0, count_rows(x), BLOCK):
        parts = load(y, start)
        cells = parts.reshape(-1)
        for i in range(len(cells)):
            n_zeros += cells[i] == 0.0
            n_invalid += cells[i] < 0.0
        totals = _close(parts)
        for i in range(len(totals)):
            n_invalid += not (totals[i] > 0.0) & (totals[i] < np.inf)
        add_products(parts, design_block(x, whitening, start), products)
    return products, n_zeros, n_invalid


@kernel(math="sums")
def fitted_sums(
    x: Rows, whitening: Whitening, coef: Floats, free: Ints
) -> tuple[float, Floats, Floats]:
    """With u the fitted shares times the design z: the log normalisers' sum, u z', and u u'."""
    size = len(free) * coef.shape[1]
    total, with_design, with_self = 0.0, np.zeros((size, coef.shape[1])), np.zeros((size, size))
    for start in range(0, count_rows(x), BLOCK):
        z = design_block(x, whitening, start)
        shares = combine(coef, z)
        normalisers = _softmax(shares)
        for i in range(len(normalisers)):
            total += normalisers[i]
        u = _kronecker(shares, free, z)
        add_products(u, z, with_design)
        add_lower_products(u, u, with_self)
    return total, with_design, with_self


@kernel
def score_sums(x: Rows, y: Rows, whitening: Whitening, coef: Floats, free: Ints) -> tuple[Floats]:
    """The sum of the outer products of each row's gradient: the filling of the sandwich."""
    size = len(free) * coef.shape[1]
    products = np.zeros((size, size))
    for start in range(0, count_rows(x), BLOCK):
        z = design_block(x, whitening, start)
        residuals, parts = combine(coef, z), load(y, start)
        _softmax(residuals)
        _close(parts)
        for j in range(len(parts)):
            for i in range(parts.shape[1]):
                residuals[j, i] -= parts[j, i]
        scores = _kronecker(residuals, free, z)
        add_lower_products(scores, scores, products)
    return (products,)
