"""Closure, and the operations of the Aitchison geometry."""

from dataclasses import replace

import numpy as np

from .._kernels import simplex
from .._kernels.logratio import CLR
from .._runtime.blas import serial_blas
from .._runtime.typing import Data, Labelled
from .._tables import ZERO_REMEDY, check_fits_in_memory, read_number, read_parts, read_table
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label, label_rows, label_values
from .._tables.rowwise import broadcast, map_rows, read_pair
from .logratio import log_ratios


@lazy_for_dask("x")
def closure(x: Data, total: float = 1.0, *, workers: int | None = None) -> Labelled:
    """Rescale each row of `x`, of shape (..., D), so that it sums to `total`.

    Examples
    --------
    >>> cb.closure([[1, 1, 2], [0, 3, 1]], 100)
    array([[25., 25., 50.],
           [ 0., 75., 25.]])
    """
    parts = read_parts(x, "x", zeros=True, nd=True, workers=workers)
    options = (read_number(total, "total", positive=True),)
    values = map_rows(simplex.close, [parts], options, parts.n_columns, workers)
    return label_rows(values, parts, parts.columns)


@lazy_for_dask("x", "y")
def perturb(x: Data, y: Data, *, workers: int | None = None) -> Labelled:
    """Addition in the simplex, ``closure(x * y)``.

    Both have shape (..., D), and their leading axes broadcast. Zeros are allowed.

    Examples
    --------
    >>> cb.perturb([1, 1, 2], [2, 1, 1])
    array([0.4, 0.2, 0.4])
    """
    first, second = broadcast(*read_pair(x, y, ("x", "y"), True, workers))
    failure = "x and y have no positive part in common in {}. Replace their zeros first."
    values = map_rows(simplex.perturb, [first, second], (), first.n_columns, workers, failure)
    return label_rows(values, first, first.columns)


@lazy_for_dask("x")
def power(x: Data, a: float, *, workers: int | None = None) -> Labelled:
    """Scalar multiplication in the simplex, ``closure(x**a)``, for any finite `a`.

    `x` has shape (..., D). Zeros are allowed for ``a > 0``.

    Examples
    --------
    >>> cb.power([0.1, 0.2, 0.7], 5000)
    array([0., 0., 1.])
    """
    a = read_number(a, "a")
    remedy = f"Zeros are allowed only with a > 0. {ZERO_REMEDY}"
    parts = read_parts(x, "x", zeros=a > 0, zero_remedy=remedy, nd=True, workers=workers)
    values = map_rows(simplex.power, [parts], (a,), parts.n_columns, workers)
    return label_rows(values, parts, parts.columns)


def _compare_clr(x: Data, y: Data, distance: bool, workers: int | None) -> Labelled:
    pair = read_pair(x, y, ("x", "y"), False, workers)
    tables = broadcast(*(replace(t, source=log_ratios(t, CLR, workers)) for t in pair))
    values = map_rows(simplex.inner_or_distance, tables, (distance,), 1, workers)
    return label_values(values[:, 0], tables[0])


@lazy_for_dask("x", "y")
def aitchison_inner(x: Data, y: Data, *, workers: int | None = None) -> Labelled:
    """The Aitchison inner product of each pair of rows, ``sum(clr(x) * clr(y))``.

    Both have shape (..., D), and their leading axes broadcast.

    Examples
    --------
    >>> round(cb.aitchison_inner([1, 2, 4], [4, 2, 1]), 4)
    -0.9609
    """
    return _compare_clr(x, y, False, workers)


@lazy_for_dask("x", "y")
def aitchison_distance(x: Data, y: Data, *, workers: int | None = None) -> Labelled:
    """The Aitchison distance of each pair of rows, ``norm(clr(x) - clr(y))``.

    Both have shape (..., D), and their leading axes broadcast. For all pairs of many rows, pass
    ``clr(x)`` to ``scipy.spatial.distance.pdist``.

    Examples
    --------
    >>> round(cb.aitchison_distance([1, 2, 4], [4, 2, 1]), 4)
    1.9605
    """
    return _compare_clr(x, y, True, workers)


def variation_matrix(x: Data, *, workers: int | None = None) -> Labelled:
    """The (D, D) matrix of sample variances of ``log(x[:, i] / x[:, j])``, with divisor n - 1.

    Examples
    --------
    >>> cb.variation_matrix([[1, 2, 4], [2, 4, 1]]).round(3)
    array([[0.   , 0.   , 2.162],
           [0.   , 0.   , 2.162],
           [2.162, 2.162, 0.   ]])
    """
    parts = read_table(x, "x")
    if parts.n_rows < 2:
        raise ValueError("x has 1 row, but a variance needs at least 2. Pass more rows.")
    shape = (parts.n_rows + 2 * parts.n_columns, parts.n_columns)
    check_fits_in_memory(shape, "The work on the variation matrix", "Pass fewer parts or rows.")
    centred = log_ratios(parts, CLR, workers)
    centred -= np.einsum("ij->j", centred) / parts.n_rows
    with serial_blas():
        values = centred.T @ centred
    halves = np.diag(values) / 2
    values -= halves[:, None] + halves
    values *= -2 / (parts.n_rows - 1)
    np.abs(values, out=values)  # rounding can leave proportional parts just below zero
    return values if parts.index is None else label(values, parts.columns, parts.columns)
