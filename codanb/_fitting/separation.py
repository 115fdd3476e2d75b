"""Tell a fit that has no finite solution from one that is merely slow.

If the predictors set apart some zeros of the response, Newton's steps settle on a direction that
lowers the fitted values of those cells and changes nothing else. The likelihood rises for ever
along it, so such a step is its own proof.
"""

from typing import Literal, NamedTuple

import numpy as np

from .._kernels.design import linear_predictors
from .._runtime.errors import SeparationError
from .._runtime.typing import Floats
from .design import Whitened
from .layout import shorten
from .source import Chunk, RowSource

# "counts" have a log link. Of "binary" outcomes and of "parts", only the ratios matter.
Kind = Literal["counts", "binary", "parts"]

_TOLERANCE = 1e-9  # what counts as no change, beside the largest fall
_LASSO = " lasso can fit such data."


class _Fall(NamedTuple):
    harm: float  # the largest change that is no fall of a zero
    depth: float
    row: int
    part: int
    largest_part: int


def _has_events(chunk: Chunk, kind: Kind) -> np.ndarray:
    y = chunk.y_columns
    return np.vstack([y < 1, y > 0]) if kind == "binary" else y > 0


def _deepest_fall(chunk: Chunk, direction: Floats, kind: Kind) -> _Fall:
    change, events = linear_predictors(chunk.terms, direction), _has_events(chunk, kind)
    fall = -change if kind == "counts" else change.max(axis=0) - change
    part, row = np.unravel_index(fall.argmax(), fall.shape)
    harm = max(-fall.min(), np.where(events, fall, 0.0).max())
    largest = int(events[:, row].argmax())
    return _Fall(harm, fall[part, row], chunk.position(int(row)), int(part), largest)


def _events_by_level(chunk: Chunk, kind: Kind, counts: list[int]) -> tuple[Floats, ...]:
    events = _has_events(chunk, kind)
    return tuple(
        np.array([np.bincount(codes, part, count + 1) for part in events])
        for codes, count in zip(chunk.codes, counts, strict=True)
    )


def reject_eventless_levels(rows: RowSource, kind: Kind) -> None:
    """The commonest separation gets its own words."""
    covariates, y = rows.observations.covariates, rows.observations.y
    if covariates is None or y is None or not covariates.codes:
        return
    encoding = covariates.encoding
    factors = [pair for pair in zip(encoding.titles, encoding.levels, strict=True) if pair[1]]
    found = rows.reduce(_events_by_level, kind, [len(levels or ()) - 1 for _, levels in factors])
    for (title, levels), events in zip(factors, found, strict=True):
        if levels and not events.all():
            part, level = (int(i) for i in np.unravel_index(events.argmin(), events.shape))
            what = "nothing but events" if kind == "binary" and part == 0 else "no events"
            what = f"only zeros of {y.describe_column(part)}" if kind == "parts" else what
            n_others = (~events.all(axis=0)).sum() - 1
            others = f" (and {n_others} other categories likewise)" if n_others else ""
            raise SeparationError(
                f"The data are separated: y has {what} in the category {shorten(levels[level])} "
                f"of {covariates.name} column {shorten(title)}{others}, so its coefficient would "
                "be infinite. Merge it with another category, or drop its rows."
            )


def reject_separation(data: Whitened, direction: Floats, kind: Kind) -> None:
    """Raise if `direction`, with a column for each of y's cells, lowers only zeros of y."""
    rows, dense = data.rows, data.design.n_dense
    # No row of an orthonormal design is longer than this, so most steps fail on the first rows.
    bound = (
        2
        * np.sqrt(rows.observations.n_observations)
        * np.linalg.norm(direction[:dense], axis=0).max()
    )
    bound += 2 * len(data.design.layout.level_counts) * np.abs(direction).max()
    if rows.head().collect(_deepest_fall, direction, kind)[0].harm > _TOLERANCE * bound:
        return
    falls = rows.collect(_deepest_fall, direction, kind)
    deepest = max(falls, key=lambda fall: fall.depth)
    if not max(fall.harm for fall in falls) < _TOLERANCE * deepest.depth:
        return
    y = rows.observations.y
    assert y is not None
    others = 0.0 if kind == "counts" else direction[:, deepest.largest_part]
    columns = data.name_columns(direction[:, deepest.part] - others)
    where = (
        y.describe_cell(deepest.row, deepest.part)
        if kind == "parts"
        else y.describe_row(deepest.row)
    )
    lasso = _LASSO if rows.observations.parts is not None and data.design.layout.derived else ""
    raise SeparationError(
        f"The data are separated: in {data.design.layout.name}, {columns} can set apart rows in "
        f"which y has no events of some kind, such as {where}, so no finite coefficients fit best. "
        f"Drop those rows or predictors, or merge rare categories or parts.{lasso}"
    )
