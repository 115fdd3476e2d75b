"""Which terms a regression has, and where each stands among the columns of its design.

The design's columns are the intercept, the numeric covariates, the derived columns and then the
factors' levels. Users see the intercept, the covariates in their order, and the derived columns.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from .._runtime.typing import Floats, Ints
from .._tables import Encoding
from .._tables.names import quote
from .lazy import lazy

_LISTED_COLUMNS = 6
_NAME_END = 24  # characters kept at each end of a long name


@dataclass(frozen=True)
class Layout:
    name: str  # of the argument, for messages
    encoding: Encoding | None
    derived: tuple[Hashable, ...] = ()
    # Positions among `derived` of columns that are left out if they follow from the others.
    optional: tuple[int, ...] = ()
    resolution: float = 0.0  # of the derived columns: less variation is rounding
    of_precision: bool = False  # whether the covariates are the observations' `precision`

    @lazy
    def level_counts(self) -> list[int]:
        """The number of columns of each factor."""
        levels = () if self.encoding is None else self.encoding.levels
        return [len(known) - 1 for known in levels if known is not None]

    @lazy
    def n_numeric(self) -> int:
        """Dense columns, without the intercept."""
        n_covariates = 0 if self.encoding is None else self.encoding.levels.count(None)
        return n_covariates + len(self.derived)

    @property
    def n_columns(self) -> int:
        return 1 + self.n_numeric + sum(self.level_counts)

    @property
    def width(self) -> int:
        """Numbers in a row of the design, with one for each factor."""
        return 1 + self.n_numeric + len(self.level_counts)

    @property
    def first_derived(self) -> int:
        return 1 + self.n_numeric - len(self.derived)

    @lazy
    def names(self) -> list[Hashable]:
        return ["intercept", *(() if self.encoding is None else self.encoding.terms), *self.derived]

    @lazy
    def columns(self) -> Ints:
        """The column of each of `names`."""
        columns, numeric, level = [0], 1, 1 + self.n_numeric
        for known in () if self.encoding is None else self.encoding.levels:
            if known is None:
                columns.append(numeric)
                numeric += 1
            else:
                columns += range(level, level + len(known) - 1)
                level += len(known) - 1
        return np.array([*columns, *range(numeric, 1 + self.n_numeric)])

    def check_names(self) -> None:
        if len(set(self.names)) < len(self.names):
            repeated = next(name for name, uses in Counter(self.names).items() if uses > 1)
            raise ValueError(
                f"Two terms of {self.name} would both be called {repeated!r}. Rename that column."
            )


def shorten(name: Hashable) -> str:
    text = quote(name)
    return text if len(text) <= 2 * _NAME_END + 3 else f"{text[:_NAME_END]}...{text[-_NAME_END:]}"


@dataclass(frozen=True)
class Wording:
    """Names the columns that take part in a combination of a layout's columns, for errors."""

    layout: Layout
    # A remark on a combination of the derived columns, in their own units.
    explain: Callable[[Floats], str] = field(default=lambda _: "")

    def __call__(self, combination: Floats, deviations: Floats, scale: Floats) -> str:
        """`deviations` are those of the columns, which have been divided by `scale` if numeric."""
        layout = self.layout
        sizes = np.abs(combination) * deviations
        sizes[0] = 0.0
        counts = sizes > 1e-5 * sizes.max()
        names = [
            f"column {shorten(layout.names[i])}" for i in np.flatnonzero(counts[layout.columns])
        ]
        if len(names) > _LISTED_COLUMNS:
            names[_LISTED_COLUMNS - 1 : -1] = [f"{len(names) - _LISTED_COLUMNS} more"]
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        derived = slice(layout.first_derived, 1 + layout.n_numeric)
        if not counts[derived].any():
            return listed
        return listed + self.explain((counts * combination)[derived] / scale[derived.start - 1 :])
