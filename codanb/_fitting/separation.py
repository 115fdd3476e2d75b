"""Tell a fit that has no finite solution from one that is merely slow.

If the predictors set apart some zeros of the response, Newton's steps settle on a direction that
lowers the fitted values of those cells and changes nothing else. The likelihood rises for ever
along it, so such a step is its own proof.
"""

import numpy as np

from .._runtime.parallel import row_ranges
from .._runtime.typing import Floats
from .._tables import Table
from .design import Design

_TOLERANCE = 1e-9  # what counts as no change, beside the largest fall
_CELLS_AT_ONCE = 1 << 15


def reject_separation(design: Design, y: Table, direction: Floats) -> None:
    """Raise if `direction`, with a row for each column of `y`, lowers only zeros of `y`.

    One column is a count with a log link. Several are parts, of which only the ratios matter.
    """
    # No row of an orthonormal design is longer than this, so most steps fail on the first rows.
    bound = 2 * np.sqrt(y.n_rows) * np.linalg.norm(direction, axis=1).max()
    step = max(1, _CELLS_AT_ONCE // max(direction.shape))
    harm = deepest = 0.0
    cell = (0, 0)
    for start, stop in row_ranges(y.n_rows, step):
        change = (direction @ design.matrix(start, stop)).T
        fall = -change if y.n_columns == 1 else change.max(axis=1, keepdims=True) - change
        harm = max(harm, -fall.min(), fall[y.rows(start, stop) > 0].max(initial=0.0))
        if harm > _TOLERANCE * bound:
            return
        if fall.max() > deepest * (1 + 1e-6):
            row, column = divmod(int(fall.argmax()), y.n_columns)
            deepest, cell = fall.max(), (start + row, column)
    if harm >= _TOLERANCE * deepest:
        return
    others = 0.0 if y.n_columns == 1 else direction[y.rows(cell[0], cell[0] + 1).argmax()]
    columns = design.name_columns((direction[cell[1]] - others) @ design.whitening[1])
    where = y.describe_cell(*cell) if y.name == "y" else y.describe_row(cell[0])
    raise ValueError(
        f"The data are separated: in {design.x.name}, {columns} can set apart rows in which y has "
        f"no events of some kind, such as {where}, so no finite coefficients fit best. Drop those "
        "rows or predictors, or merge rare categories or parts."
    )
