"""Sums over rows for least squares, with one response or with the log-ratios of parts."""

import numpy as np

from .._runtime.typing import Floats
from .blocks import BLOCK, Stored, add_products, load, scaled
from .design import Terms, add_outer, add_totals, block_of, logs_of, predict
from .jit import kernel


@kernel
def _residuals(block: Terms, observed: Floats, coef: Floats) -> Floats:
    """More observed values than linear predictors are parts, whose log-ratios are meant."""
    out = predict(block, coef)
    if len(observed) == len(out):
        for k in range(len(out)):
            for i in range(out.shape[1]):
                out[k, i] = observed[k, i] - out[k, i]
        return out
    logs = logs_of(observed)
    for k in range(len(out)):
        for i in range(out.shape[1]):
            out[k, i] = logs[k + 1, i] - logs[0, i] - out[k, i]
    return out


@kernel(math="sums")
def residual_sums(
    terms: Terms, y: Stored, weights: Floats, coef: Floats, cross: bool
) -> tuple[Floats, Floats, Floats]:
    """With r the residuals, the weighted sums of x x', x r', and r r' or else its diagonal."""
    n_columns, n_responses = coef.shape
    gram, totals = np.zeros((n_columns, n_columns)), np.zeros(coef.shape)
    squares = np.zeros((n_responses, n_responses if cross else 1))
    for start in range(0, len(weights), BLOCK):
        block = block_of(terms, start)
        residuals = _residuals(block, load(y, start), coef)
        weighted, row_weights = (
            scaled(residuals, weights[start:]),
            scaled(block.dense[:1], weights[start:]),
        )
        add_outer(block, row_weights, row_weights[:0], gram)
        add_totals(block, weighted, totals)
        if cross:
            add_products(weighted, residuals, squares)
            continue
        for k in range(n_responses):
            total = 0.0
            for i in range(residuals.shape[1]):
                total += weighted[k, i] * residuals[k, i]
            squares[k, 0] += total
    return gram, totals, squares
