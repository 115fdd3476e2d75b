"""The α-transformation, which runs from log-ratios at 0 to raw shares at 1."""

import math

from .._kernels import simplex
from .._kernels.logratio import ILR
from .._runtime.typing import Data, Floats, Labelled
from .._tables import ZERO_REMEDY, Table, check_finite, check_parts, read_number, read_table
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label_rows, numbered
from .._tables.rowwise import map_rows
from .logratio import compositions, log_ratios, read_coordinates
from .provenance import Map, check_made_by, label_coordinates, remembered_parts

ALPHA_ZERO_REMEDY = f"Zeros are allowed only with alpha > 0. {ZERO_REMEDY}"

_NEGLIGIBLE_ALPHA = 2.0**-100


def away_from_zero(alpha: float) -> float:
    """An alpha that gives the same results to the last digit, and is safe to divide by."""
    return math.copysign(max(abs(alpha), _NEGLIGIBLE_ALPHA), alpha)


def alpha_coordinates(parts: Table, alpha: float, workers: int | None) -> Floats:
    """Coordinates of unchecked parts."""
    check_parts(parts, zeros=alpha > 0, zero_remedy=ALPHA_ZERO_REMEDY, workers=workers)
    if alpha == 0:
        return log_ratios(parts, ILR, workers)
    options = (away_from_zero(alpha),)
    return map_rows(simplex.alpha_transform, [parts], options, parts.n_columns - 1, workers)


@lazy_for_dask("x")
def alpha_transform(x: Data, alpha: float, *, workers: int | None = None) -> Labelled:
    """The α-transformation, ``H (D closure(x**alpha) - 1) / alpha``, with H the Helmert basis.

    It equals `ilr` at ``alpha=0`` and is continuous there.

    Parameters
    ----------
    x : (..., D) array or frame
        Parts in any unit. Zeros are allowed for ``alpha > 0``.
    alpha : float

    Returns
    -------
    (..., D - 1) array, or frame with columns ``alpha1``, ``alpha2``, ...

    Examples
    --------
    >>> cb.alpha_transform([0, 1, 4], 0.5).round(3)
    array([-1.414, -2.449])
    """
    parts = read_table(x, "x", nd=True)
    alpha = read_number(alpha, "alpha")
    values = alpha_coordinates(parts, alpha, workers)
    names = None if parts.index is None else numbered("alpha", values.shape[1])
    return label_coordinates(values, parts, names, Map("alpha", alpha))


@lazy_for_dask("z")
def alpha_transform_inv(z: Data, alpha: float, *, workers: int | None = None) -> Labelled:
    """The inverse of `alpha_transform`, as closed rows.

    Parameters
    ----------
    z : (..., D - 1) array or frame
        Unless alpha is 0, the simplex maps to a bounded region, and a row outside it is an error.
    alpha : float
        A frame made by `alpha_transform` with another alpha is an error.

    Examples
    --------
    >>> cb.alpha_transform_inv(cb.alpha_transform([0, 1, 4], 0.5), 0.5)
    array([0. , 0.2, 0.8])
    """
    table = read_coordinates(z, "alpha")
    alpha = read_number(alpha, "alpha")
    check_made_by(z, table, Map("alpha", alpha))
    n_parts = table.n_columns + 1
    if alpha == 0:
        values = compositions(table, ILR, workers)
    else:
        check_finite(table, workers)
        failure = (
            f"z is outside the image of the simplex for alpha={alpha:g} in {{}}. Pass the alpha "
            "that made z, or one nearer to 0, where the image is larger."
        )
        options = (away_from_zero(alpha),)
        values = map_rows(simplex.alpha_transform_inv, [table], options, n_parts, workers, failure)
    return label_rows(values, table, remembered_parts(z, n_parts))
