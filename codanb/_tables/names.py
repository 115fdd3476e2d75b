"""Match columns by name, and compare the labels of rows."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np


def quote(label: Hashable) -> str:
    return repr(label.item() if isinstance(label, np.generic) else label)


def find_columns(
    present: Sequence[Hashable], wanted: Sequence[Hashable] | None, name: str
) -> list[int] | None:
    """Where the wanted columns are, or None if nothing needs to move."""
    if wanted is None or list(present) == list(wanted):
        return None
    counts = Counter(present)
    if missing := [label for label in wanted if label not in counts]:
        raise ValueError(
            f"{name} lacks the column(s) {', '.join(map(quote, missing))}. Add them, or pass an "
            "array to match columns by position."
        )
    if repeated := [c for c, uses in Counter(wanted).items() if max(uses, counts[c]) > 1]:
        raise ValueError(
            f"{name} cannot be matched by name, because the column {quote(repeated[0])} occurs "
            "more than once. Give every column its own name."
        )
    position = {label: i for i, label in enumerate(present)}
    return [position[label] for label in wanted]


def check_same_index(ours: Any, theirs: Any, our_name: str, their_name: str) -> None:
    """Two pandas indexes of one length must hold the same labels in the same order."""
    if ours.equals(theirs):
        return
    # `equals` also tells index types apart, which does not matter here.
    for row, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if quote(one) != quote(other):
            raise ValueError(
                f"{our_name} and {their_name} have different indexes, first at row {row} "
                f"({quote(one)} and {quote(other)}). Align them with .loc, or pass arrays to pair "
                "rows by position."
            )
