"""The clr, alr and ilr maps, and their inverses."""

from collections import Counter
from collections.abc import Hashable
from numbers import Integral

import numpy as np

from .._kernels.logratio import ALR, CLR, ILR, from_coordinates, to_coordinates
from .._runtime.blas import serial_blas
from .._runtime.parallel import map_ranges, rows_per_task
from .._runtime.typing import Data, Floats, Labelled
from .._tables import Table, check_finite, check_parts, conform, find_part, read_table, reject_cells
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label_rows, numbered
from .._tables.rowwise import new_rows
from .bases import check_basis
from .provenance import (
    DEFAULT_ILR,
    Map,
    check_made_by,
    fingerprint,
    label_coordinates,
    remembered_parts,
)


def log_ratios(
    parts: Table, kind: int, workers: int | None, *, ref: int = 0, basis: Floats | None = None
) -> Floats:
    """Coordinates of unchecked parts. A `basis` is applied to those of kind CLR."""
    n_rows, n_parts = parts.source.shape
    out = new_rows(n_rows, n_parts - (kind != CLR) if basis is None else len(basis))

    def task(start: int, stop: int) -> bool:
        if basis is None:
            return to_coordinates(parts.rows(start, stop), kind, ref, out[start:stop])
        centred = np.empty((stop - start, n_parts))
        if valid := to_coordinates(parts.rows(start, stop), kind, ref, centred):
            np.matmul(centred, basis.T, out=out[start:stop])
        return valid

    if n_parts < 2 or not all(map_ranges(task, n_rows, _step(parts, basis), workers)):
        check_parts(parts, zeros=False)
    return out


def compositions(
    z: Table, kind: int, workers: int | None, *, ref: int = 0, basis: Floats | None = None
) -> Floats:
    """The inverse of `log_ratios`, as closed rows."""
    n_rows, width = z.source.shape
    n_parts = width + (kind != CLR) if basis is None else basis.shape[1]
    out = new_rows(n_rows, n_parts)

    def task(start: int, stop: int) -> bool:
        rows = z.rows(start, stop)
        if basis is not None:
            with np.errstate(all="ignore"):
                rows = conform(rows @ basis)
        return from_coordinates(rows, kind, ref, out[start:stop])

    if not all(map_ranges(task, n_rows, _step(z, basis), workers)):
        check_finite(z)
        limit = np.finfo(np.float64).max / n_parts
        remedy = "Check that these are log-ratio coordinates."
        reject_cells(z, lambda rows: np.abs(rows) > limit, "a value too large ({:g})", remedy)
    return out


def _step(table: Table, basis: Floats | None) -> int:
    step = rows_per_task(table.n_columns)
    if basis is not None:
        return max(256, step)  # a matrix product needs enough rows to pay for reading the matrix
    # Where no copy has to fit the cache, longer tasks keep threads off each other's new pages.
    return 4 * step if table.n_rows > 16 * step and table.in_row_order else step


@lazy_for_dask("x")
def clr(x: Data, *, workers: int | None = None) -> Labelled:
    """Centred log-ratios, ``log(x) - mean(log(x))`` in each row.

    Parameters
    ----------
    x : (..., D) array or frame
        Positive parts, in any unit.

    Returns
    -------
    (..., D) array or frame, with rows that sum to zero.

    Examples
    --------
    >>> cb.clr([1, 2, 8]).round(3)
    array([-0.924, -0.231,  1.155])
    """
    parts = read_table(x, "x", nd=True)
    return label_rows(log_ratios(parts, CLR, workers), parts, parts.columns)


@lazy_for_dask("z")
def clr_inv(z: Data, *, workers: int | None = None) -> Labelled:
    """The inverse of `clr`: ``closure(exp(z))``, computed so that it never overflows.

    Parameters
    ----------
    z : (..., D) array or frame
        Any finite numbers; rows need not sum to zero.

    Examples
    --------
    >>> cb.clr_inv([1000, 0, -1000])
    array([1., 0., 0.])
    """
    table = read_table(z, "z", nd=True)
    check_made_by(z, table, Map("clr"))
    if table.n_columns < 2:
        check_parts(table, zeros=True)
    return label_rows(compositions(table, CLR, workers), table, table.columns)


@lazy_for_dask("x")
def alr(x: Data, ref: Hashable = 0, *, workers: int | None = None) -> Labelled:
    """Additive log-ratios: the log of each other part over the part `ref`.

    Parameters
    ----------
    x : (..., D) array or frame
        Positive parts, in any unit.
    ref : int or column name
        An integer is a position. Gan and Valdez use -1.

    Returns
    -------
    (..., D - 1) array or frame. Columns keep the names of their numerators.

    Examples
    --------
    >>> cb.alr([1, 2, 8]).round(3)
    array([0.693, 2.079])
    """
    parts = read_table(x, "x", nd=True)
    position = find_part(ref, "ref", parts.columns, parts.n_columns)
    values = log_ratios(parts, ALR, workers, ref=position)
    names = None if parts.index is None else parts.columns.delete(position)
    return label_coordinates(values, parts, names, Map("alr"))


@lazy_for_dask("z")
def alr_inv(z: Data, ref: Hashable = 0, *, workers: int | None = None) -> Labelled:
    """The inverse of `alr`, as closed rows.

    Parameters
    ----------
    z : (..., D - 1) array or frame
    ref : int or column name
        The position that the reference part takes, or its name. A frame made by `alr` remembers
        the parts' names and order in its ``attrs``. With any other frame, a named reference comes
        first, and an unnamed one is called ``"ref"``.

    Examples
    --------
    >>> cb.alr_inv(cb.alr([1, 2, 7], ref=-1), ref=-1)
    array([0.1, 0.2, 0.7])
    """
    table = read_table(z, "z", nd=True)
    check_made_by(z, table, Map("alr"))
    n_parts = table.n_columns + 1
    given, names = list(table.names or ()), remembered_parts(z, n_parts)
    left_out = list((Counter(names) - Counter(given)).elements()) if names else []
    if names is not None and len(left_out) == 1:
        position = find_part(ref, "ref", names, n_parts)
        if names[position] != left_out[0]:
            raise ValueError(
                f"z holds log-ratios to the part {left_out[0]!r}, but ref={ref!r}. Pass the ref "
                "that alr was given."
            )
        if (others := names[:position] + names[position + 1 :]) != given:
            table = read_table(z, "z", columns=others)
    elif given and not isinstance(ref, Integral):
        names = [ref, *given]
        position = find_part(ref, "ref", names, n_parts)
    else:
        position = find_part(ref, "ref", None, n_parts)
        names = [*given[:position], "ref", *given[position:]]
    return label_rows(compositions(table, ALR, workers, ref=position), table, names)


@lazy_for_dask("x")
def ilr(x: Data, basis: Data = None, *, workers: int | None = None) -> Labelled:
    """Isometric log-ratios, ``clr(x) @ basis.T``.

    Parameters
    ----------
    x : (..., D) array or frame
        Positive parts, in any unit.
    basis : (D - 1, D) array or frame, optional
        Orthonormal rows that sum to zero. A frame is matched to the parts by name. The default is
        `helmert_basis`, applied in O(D) a row.

    Returns
    -------
    (..., D - 1) array, or frame with columns ``ilr1``, ``ilr2``, ...

    Examples
    --------
    >>> cb.ilr([1, 2, 8]).round(3)
    array([-0.49 , -1.415])
    """
    parts = read_table(x, "x", nd=True)
    made_by = DEFAULT_ILR
    if basis is None:
        values = log_ratios(parts, ILR, workers)
    else:
        contrasts = read_table(basis, "basis", columns=parts.columns)
        check_basis(contrasts)
        if contrasts.n_columns != parts.n_columns:
            raise ValueError(
                f"basis is for {contrasts.n_columns} parts but x has {parts.n_columns}. Pass a "
                f"basis of shape {(parts.n_columns - 1, parts.n_columns)}."
            )
        with serial_blas():
            values = log_ratios(parts, CLR, workers, basis=contrasts.whole())
            if parts.index is not None:
                made_by = Map("ilr", fingerprint(contrasts.whole()))
    names = None if parts.index is None else numbered("ilr", values.shape[1])
    return label_coordinates(values, parts, names, made_by)


def read_coordinates(z: Data, prefix: str) -> Table:
    """Coordinates in their numbered order, however a frame of them has been rearranged."""
    table = read_table(z, "z", nd=True)
    if (given := table.names) is not None:
        names = numbered(prefix, table.n_columns)
        if list(given) != names and set(given) == set(names):
            return read_table(z, "z", columns=names)
    return table


@lazy_for_dask("z")
def ilr_inv(z: Data, basis: Data = None, *, workers: int | None = None) -> Labelled:
    """The inverse of `ilr`: ``clr_inv(z @ basis)``, as closed rows.

    Parameters
    ----------
    z : (..., D - 1) array or frame
        A frame made by `ilr` remembers the parts' names and the basis in its ``attrs``.
    basis : (D - 1, D) array or frame, optional
        The one that `ilr` was given; any other is then an error. A frame names the parts.

    Examples
    --------
    >>> cb.ilr_inv(cb.ilr([1, 2, 7]))
    array([0.1, 0.2, 0.7])
    """
    table = read_coordinates(z, "ilr")
    names = remembered_parts(z, table.n_columns + 1)
    if basis is None:
        check_made_by(z, table, DEFAULT_ILR)
        return label_rows(compositions(table, ILR, workers), table, names)
    contrasts = read_table(basis, "basis")
    check_basis(contrasts)
    if contrasts.n_rows != table.n_columns:
        raise ValueError(
            f"basis has {contrasts.n_rows} rows but z has {table.n_columns} coordinates. Pass the "
            "basis that ilr was given."
        )
    with serial_blas():
        # A basis with names may list the parts in another order than ilr met them in.
        if table.index is not None and (names is not None or contrasts.columns is None):
            same_parts = names is not None and set(names) == set(contrasts.names or ())
            in_order = read_table(basis, "basis", columns=names) if same_parts else contrasts
            check_made_by(z, table, Map("ilr", fingerprint(in_order.whole())))
        values = compositions(table, CLR, workers, basis=contrasts.whole())
    return label_rows(values, table, names if contrasts.columns is None else contrasts.columns)
