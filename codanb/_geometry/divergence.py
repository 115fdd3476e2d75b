"""Divergences between observed and fitted compositions."""

from .._kernels import simplex
from .._runtime.typing import Data, Labelled
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label_values
from .._tables.rowwise import broadcast, map_rows, read_pair


def _divergence(y: Data, fitted: Data, name: str, workers: int | None) -> Labelled:
    tables = broadcast(*read_pair(y, fitted, ("y", "fitted"), True, workers))
    values = map_rows(simplex.divergence, tables, (name == "js" or None,), 1, workers)
    return label_values(values[:, 0], tables[0], name)


@lazy_for_dask("y", "fitted")
def kl_divergence(y: Data, fitted: Data, *, workers: int | None = None) -> Labelled:
    """The Kullback-Leibler divergence of each pair of closed rows, ``sum(y * log(y / fitted))``.

    Both have shape (..., D), and their leading axes broadcast. 0 log 0 is 0, and the result is
    infinite where a positive part is fitted as 0.

    Examples
    --------
    >>> cb.kl_divergence([[1, 0], [1, 1]], [[1, 1], [1, 0]]).round(4)
    array([0.6931,    inf])
    """
    return _divergence(y, fitted, "kl", workers)


@lazy_for_dask("y", "fitted")
def js_divergence(y: Data, fitted: Data, *, workers: int | None = None) -> Labelled:
    """The Jensen-Shannon divergence of each pair of closed rows.

    It is the mean of the two KL divergences to their midpoint, so it is at most log 2. Both have
    shape (..., D), and their leading axes broadcast.

    Examples
    --------
    >>> cb.js_divergence([[1, 0], [1, 1]], [[0, 1], [1, 1]]).round(4)
    array([0.6931, 0.    ])
    """
    return _divergence(y, fitted, "js", workers)
