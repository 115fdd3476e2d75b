"""A regression's design, and the sums over its rows that every likelihood needs.

Numeric columns are dense. A factor stays one integer a row, and is added level by level.
Coefficients are a matrix with a row for each column of the design and a column for each linear
predictor, and a Hessian has that matrix's flat order. Only its lower triangle is complete.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.typing import Floats, Ints
from .blocks import BLOCK, Stored, add_products, combine, load, scaled, store, window
from .jit import Switch, kernel
from .logratio import take_logs

BASELINE = -1


class Terms(NamedTuple):
    """Some observations of a design."""

    dense: Floats  # a row for the intercept and for each numeric column
    indicators: Ints  # a row for each factor: the design's column that is 1, or BASELINE
    n_columns: int


@kernel
def logs_of(block: Floats) -> Floats:
    logs = np.empty(block.shape)
    take_logs(block.reshape(-1), logs.reshape(-1))
    return logs


@kernel
def _ilr(parts: Floats) -> Floats:
    logs = logs_of(parts)
    out, running = np.empty((len(parts) - 1, parts.shape[1])), np.zeros(parts.shape[1])
    for j in range(len(out)):
        count, scale = j + 1.0, 1.0 / np.sqrt((j + 1.0) * (j + 2.0))
        for i in range(len(running)):
            value = logs[j + 1, i] - logs[0, i]
            out[j, i] = (running[i] - count * value) * scale
            running[i] += value
    return out


@kernel
def _standardise(block: Floats, centre: Floats, scale: Floats, out: Floats, start: int) -> None:
    for j in range(len(block)):
        shift, factor, target = centre[j], 1.0 / scale[j], out[j, start:]
        for i in range(block.shape[1]):
            target[i] = (block[j, i] - shift) * factor


@kernel
def _write_dense(
    covariates: Stored,
    derived: Stored,
    take_ilr: Switch,
    centre: Floats,
    scale: Floats,
    matrix: Floats,
    out: Floats,
) -> None:
    for start in range(0, out.shape[1], BLOCK):
        first, second = load(covariates, start), load(derived, start)
        second = second if take_ilr is None else _ilr(second)
        split, size = first.shape
        block, at = (np.empty((len(matrix), size)), 0) if len(matrix) else (out, start)
        ones = block[0, at:]
        for i in range(size):
            ones[i] = 1.0
        _standardise(first, centre, scale, block[1:], at)
        _standardise(second, centre[split:], scale[split:], block[1 + split :], at)
        if len(matrix):
            store(combine(matrix, block), out, start)


def write_dense(covariates: Stored, derived: Stored, take_ilr: bool, *rest: Floats) -> None:
    """Given `centre, scale, matrix, out`, write `matrix.T @ [1, (x - centre) / scale]`.

    x is both tables side by side. An empty matrix stands for the identity.
    """
    _write_dense(covariates, derived, take_ilr or None, *rest)


@kernel
def block_of(terms: Terms, start: int) -> Terms:
    return Terms(window(terms.dense, start), window(terms.indicators, start), terms.n_columns)


@kernel
def predict(block: Terms, coef: Floats) -> Floats:
    eta = combine(coef, block.dense)
    for factor in range(len(block.indicators)):
        for i in range(eta.shape[1]):
            column = block.indicators[factor, i]
            if column != BASELINE:
                for k in range(len(eta)):
                    eta[k, i] += coef[column, k]
    return eta


@kernel(math="sums")
def add_totals(block: Terms, values: Floats, out: Floats) -> None:
    """`out += design.T @ values.T`."""
    dense = block.dense
    for k in range(len(values)):
        for j in range(len(dense)):
            total = 0.0
            for i in range(dense.shape[1]):
                total += dense[j, i] * values[k, i]
            out[j, k] += total
        for factor in range(len(block.indicators)):
            for i in range(dense.shape[1]):
                if block.indicators[factor, i] != BASELINE:
                    out[block.indicators[factor, i], k] += values[k, i]


@kernel
def _kronecker(dense: Floats, values: Floats) -> Floats:
    out = np.empty((len(dense) * len(values), dense.shape[1]))
    for j in range(len(dense)):
        for k in range(len(values)):
            row = j * len(values) + k
            for i in range(dense.shape[1]):
                out[row, i] = dense[j, i] * values[k, i]
    return out


@kernel
def add_outer(block: Terms, a: Floats, b: Floats, out: Floats) -> None:
    """Add `kron(x x', a b')` for each observation. With no rows in b, it stands for 1.

    Only the lower triangle of x x' is complete; if a and b are of one length, only the result's.
    """
    right = _kronecker(block.dense, b) if len(b) else block.dense
    add_products(_kronecker(block.dense, a), right, out)
    width = max(len(b), 1)
    for factor in range(len(block.indicators)):
        for i in range(a.shape[1]):
            column = block.indicators[factor, i]
            if column == BASELINE:
                continue
            for k in range(len(a)):
                row, weight = np.uint64(column * len(a) + k), a[k, i]
                for j in range(len(right)):
                    out[row, j] += weight * right[j, i]
                for earlier in range(factor + 1):
                    other = block.indicators[earlier, i]
                    if other != BASELINE:
                        for j in range(width):
                            out[row, other * width + j] += weight * b[j, i] if len(b) else weight


@kernel
def linear_predictors(terms: Terms, coef: Floats) -> Floats:
    """`(design @ coef).T`."""
    out = np.empty((coef.shape[1], terms.dense.shape[1]))
    for start in range(0, out.shape[1], BLOCK):
        store(predict(block_of(terms, start), coef), out, start)
    return out


@kernel
def weighted_sums(
    terms: Terms, values: Floats, curvatures: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The weighted sums of `x values'` and `kron(x x', curvatures)`. Either may be empty."""
    totals = np.zeros((terms.n_columns, len(values)))
    products = np.zeros((terms.n_columns * len(curvatures), terms.n_columns))
    for start in range(0, len(weights), BLOCK):
        block = block_of(terms, start)
        add_totals(block, scaled(window(values, start), weights[start:]), totals)
        weighted = scaled(window(curvatures, start), weights[start:])
        add_outer(block, weighted, weighted[:0], products)
    return totals, products


@kernel
def quadratic_forms(terms: Terms, matrix: Floats) -> Floats:
    """`x' matrix x` for each observation, for a symmetric matrix."""
    n_dense, size = terms.dense.shape
    out, corner = np.zeros(size), matrix[:n_dense, :n_dense].copy()
    for start in range(0, size, BLOCK):
        dense, target = window(terms.dense, start), out[start:]
        images = combine(corner, dense)
        for j in range(n_dense):
            for i in range(dense.shape[1]):
                target[i] += images[j, i] * dense[j, i]
    for factor in range(len(terms.indicators)):
        for i in range(size):
            column = terms.indicators[factor, i]
            if column != BASELINE:
                for j in range(n_dense):
                    out[i] += 2.0 * matrix[column, j] * terms.dense[j, i]
                for other in range(len(terms.indicators)):
                    if terms.indicators[other, i] != BASELINE:
                        out[i] += matrix[column, terms.indicators[other, i]]
    return out
