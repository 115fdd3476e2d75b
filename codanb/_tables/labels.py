"""The one labeller: results take the form that the input had."""

import contextlib
import json
from collections.abc import Hashable, Sequence
from typing import Any

from numpy.typing import NDArray

from .._runtime.typing import Data, Labelled
from . import Table

_PARTS_ATTRIBUTE = "codanb_parts"


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(1, count + 1)]


def label(values: NDArray[Any], index: Sequence[Hashable] | None, columns: Any = None) -> Labelled:
    """A Series for 1-d values, named by `columns`; otherwise a DataFrame."""
    import pandas as pd

    if isinstance(columns, list | tuple) and values.ndim == 2 and isinstance(columns[0], tuple):
        columns = pd.Index(list(columns))  # a MultiIndex again
    if values.ndim == 1:
        return pd.Series(values, index=index, name=columns, copy=False)
    return pd.DataFrame(values, index=index, columns=columns, copy=False)


def label_rows(values: NDArray[Any], like: Table, columns: Sequence[Hashable] | None) -> Labelled:
    """Give `values`, with a row for each row of `like`, the leading axes and index of `like`."""
    if like.index is None:
        return values if len(like.shape) == 2 else values.reshape(*like.shape[:-1], -1)
    if len(like.shape) == 1:
        return label(values[0], columns, like.index[0])
    return label(values, like.index, columns)


def label_values(values: NDArray[Any], like: Table, name: Hashable = None) -> Labelled:
    """The same for one value a row. A single 1-d composition gives a float."""
    if len(like.shape) == 1:
        return float(values[0])
    if like.index is None:
        return values.reshape(like.shape[:-1])
    return label(values, like.index, name)


def label_coordinates(
    values: NDArray[Any], parts: Table, columns: Sequence[Hashable] | None
) -> Labelled:
    """`label_rows`, and a note of the parts' names so that the inverse map can restore them."""
    result = label_rows(values, parts, columns)
    if parts.index is not None:
        # As text, because pandas copies attrs at every step, and writes them to Parquet as JSON.
        with contextlib.suppress(TypeError):  # names such as dates are not remembered
            result.attrs[_PARTS_ATTRIBUTE] = json.dumps(parts.columns.tolist())
    return result


def remembered_parts(z: Data, n_parts: int) -> list[Hashable] | None:
    note = getattr(z, "attrs", {}).get(_PARTS_ATTRIBUTE)
    if note is None or len(names := json.loads(note)) != n_parts:
        return None
    return [tuple(name) if isinstance(name, list) else name for name in names]


def named_index(values: NDArray[Any], name: Hashable) -> Any:
    import pandas as pd

    return pd.Index(values, name=name)
