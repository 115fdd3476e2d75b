"""Orthonormal contrast matrices for ilr coordinates."""

import numpy as np

from .._runtime.typing import Data, Floats, Labelled
from .._tables import (
    Table,
    check_finite,
    check_fits_in_memory,
    read_count,
    read_table,
    reject_cells,
)
from .._tables.labels import label_rows

_TOLERANCE = 1e-7  # passes a basis held in float32


def _check_room(n_parts: int, n_matrices: float) -> None:
    remedy = "ilr needs no matrix for its default basis."
    check_fits_in_memory((round(n_matrices * n_parts), n_parts), "The basis and its copies", remedy)


def helmert_basis(D: int) -> Floats:
    """The default basis of `ilr`, equal to ``scipy.linalg.helmert(D)``.

    Row j contrasts the first j + 1 parts with the next one. The shape is (D - 1, D).

    Examples
    --------
    >>> cb.helmert_basis(3).round(3)
    array([[ 0.707, -0.707,  0.   ],
           [ 0.408,  0.408, -0.816]])
    """
    D = read_count(D, "D", least=2)
    _check_room(D, 1 + 1 / 8)  # `tri` starts from booleans
    sizes = np.arange(1.0, D)
    basis = np.tri(D - 1, D)
    np.fill_diagonal(basis[:, 1:], -sizes)
    basis /= np.sqrt(sizes * (sizes + 1))[:, None]
    return basis


def pivot_basis(D: int) -> Floats:
    """The basis of pivot coordinates: row j contrasts part j with all later parts.

    The shape is (D - 1, D).

    Examples
    --------
    >>> cb.pivot_basis(3).round(3)
    array([[ 0.816, -0.408, -0.408],
           [ 0.   ,  0.707, -0.707]])
    """
    _check_room(read_count(D, "D", least=2), 2)
    return 0.0 - helmert_basis(D)[::-1, ::-1]


def sbp_basis(signs: Data) -> Labelled:
    """The basis of balances for a sequential binary partition.

    Parameters
    ----------
    signs : (D - 1, D) array or frame
        A row for each split: 1 for the parts of the numerator, -1 for those of the denominator,
        and 0 for the rest. A frame gives a frame, which `ilr` matches to the parts by name.

    Examples
    --------
    >>> cb.sbp_basis([[1, -1, -1], [0, 1, -1]]).round(3)
    array([[ 0.816, -0.408, -0.408],
           [ 0.   ,  0.707, -0.707]])
    """
    table = read_table(signs, "signs")
    _check_room(table.n_columns, 2.25)
    reject_cells(table, lambda s: ~np.isin(s, (-1, 0, 1)), "{:g}", "Use only 1, -1 and 0.")
    above, below = table.whole() > 0, table.whole() < 0
    r, s = above.sum(axis=1, keepdims=True), below.sum(axis=1, keepdims=True)
    if not (r * s).all():
        raise ValueError(
            f"signs has no split in {table.describe_row(int((r * s).argmin()))}. Give every row "
            "at least one 1 and one -1."
        )
    basis = (above / r - below / s) * np.sqrt(r * s / (r + s))
    check_basis(
        Table("signs", basis, basis.shape),
        "In a sequential binary partition, each row splits one group that an earlier row made.",
    )
    return label_rows(basis, table, table.columns)


def check_basis(
    basis: Table, remedy: str = "Build it with helmert_basis, pivot_basis or sbp_basis."
) -> None:
    check_finite(basis)
    matrix = basis.whole()
    if basis.n_rows != basis.n_columns - 1:
        raise ValueError(
            f"{basis.name} has shape {matrix.shape}, but D parts need (D - 1, D), with one "
            f"contrast in each row. {remedy}"
        )
    _check_room(basis.n_columns, 2)
    sums = np.abs(matrix.sum(axis=1))
    if sums.max() > _TOLERANCE * np.sqrt(basis.n_columns):
        raise ValueError(
            f"{basis.name} must be orthonormal with zero-sum rows, but row {sums.argmax()} does "
            f"not sum to zero. {remedy}"
        )
    errors = np.abs(matrix @ matrix.T - np.eye(basis.n_rows))
    if errors.max() > 2 * _TOLERANCE:
        i, j = divmod(int(errors.argmax()), basis.n_rows)
        fault = f"row {i} is not of length 1" if i == j else f"rows {i} and {j} are not orthogonal"
        raise ValueError(f"{basis.name} must be orthonormal, but {fault}. {remedy}")
