"""Sums over rows for KL regression, which is a multinomial logit on shares.

`free` lists all parts but the one whose linear predictor is held at zero, and `coef` has a column
for each of them.
"""

import numpy as np

from .._runtime.typing import Floats, Ints
from .blocks import BLOCK, Stored, load, scaled
from .design import Terms, add_outer, add_totals, block_of, predict
from .elementary import exp, log
from .jit import kernel


@kernel
def close(block: Floats) -> Floats:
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
def softmax(block: Floats) -> Floats:
    """Turn the free linear predictors into shares in place, and return the log normalisers."""
    top, totals = np.zeros(block.shape[1]), np.empty(block.shape[1])
    for j in range(len(block)):
        for i in range(len(top)):
            top[i] = block[j, i] if block[j, i] > top[i] else top[i]
    for i in range(len(top)):
        totals[i] = exp(-top[i])
    for j in range(len(block)):
        for i in range(len(top)):
            block[j, i] = exp(block[j, i] - top[i])
            totals[i] += block[j, i]
    for i in range(len(top)):
        top[i] += log(totals[i])
        totals[i] = 1.0 / totals[i]
    for j in range(len(block)):
        for i in range(len(top)):
            block[j, i] *= totals[i]
    return top


@kernel
def observed_sums(terms: Terms, y: Stored, weights: Floats) -> tuple[Floats, int, int]:
    """The weighted sum of x y' for closed y, and how many zeros and invalid values were met."""
    n_zeros = n_invalid = 0
    sums = np.zeros((terms.n_columns, y.values.size // len(weights)))
    for start in range(0, len(weights), BLOCK):
        parts = load(y, start)
        cells = parts.reshape(-1)
        for i in range(len(cells)):
            n_zeros += cells[i] == 0.0
            n_invalid += cells[i] < 0.0
        totals = close(parts)
        for i in range(len(totals)):
            n_invalid += not (totals[i] > 0.0) & (totals[i] < np.inf)
        add_totals(block_of(terms, start), scaled(parts, weights[start:]), sums)
    return sums, n_zeros, n_invalid


@kernel(math="sums")
def fitted_sums(terms: Terms, weights: Floats, coef: Floats) -> tuple[float, Floats, Floats]:
    """With p the free shares, the weighted sums of the log normaliser, kron(x x', p) and
    kron(x x', p p').
    """
    total = 0.0
    diagonal, outer = np.zeros((coef.size, len(coef))), np.zeros((coef.size, coef.size))
    for start in range(0, len(weights), BLOCK):
        block, row_weights = block_of(terms, start), weights[start:]
        shares = predict(block, coef)
        normalisers = softmax(shares)
        for i in range(len(normalisers)):
            total += row_weights[i] * normalisers[i]
        weighted = scaled(shares, row_weights)
        add_outer(block, weighted, shares[:0], diagonal)
        add_outer(block, weighted, shares, outer)
    return total, diagonal, outer


@kernel
def scores(terms: Terms, y: Stored, coef: Floats, free: Ints) -> Floats:
    """The fitted less the observed share of each free part."""
    out = np.empty((len(free), terms.dense.shape[1]))
    for start in range(0, out.shape[1], BLOCK):
        shares, parts = predict(block_of(terms, start), coef), load(y, start)
        softmax(shares)
        close(parts)
        for k in range(len(free)):
            target, observed = out[k, start:], parts[free[k]]
            for i in range(len(observed)):
                target[i] = shares[k, i] - observed[i]
    return out
