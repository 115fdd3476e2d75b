"""The one labeller: results take the form that the input had."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from .._runtime.typing import Labelled
from .table import Table


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(1, count + 1)]


@lru_cache(maxsize=16)  # pandas takes longer to make one than a small call takes in all
def _text_index(names: tuple[str, ...]) -> Any:
    import pandas as pd

    return pd.Index(names)


def label(values: NDArray[Any], index: Sequence[Hashable] | None, columns: Any = None) -> Labelled:
    """A Series for 1-d values, named by `columns`; otherwise a DataFrame."""
    import pandas as pd

    if isinstance(columns, list | tuple) and values.ndim == 2:
        if isinstance(columns[0], tuple):
            columns = pd.Index(list(columns))  # a MultiIndex again
        elif set(map(type, columns)) == {str}:
            columns = _text_index(tuple(columns)).copy(deep=True)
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


def named_index(values: NDArray[Any], name: Hashable) -> Any:
    import pandas as pd

    return pd.Index(values, name=name)
