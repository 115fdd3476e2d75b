"""Lazy predictions for queries that lie in Dask partitions."""

from collections.abc import Callable

import numpy as np

from .._runtime.typing import Data
from .._tables.labels import label
from .._tables.partitions import Piece, partition


def _predict(number: int, piece: Piece, predict: Callable[[Data], Data], as_frame: bool) -> Data:
    means = predict(piece["x_new"])
    return means if as_frame else np.moveaxis(np.asarray(means), -2, 0)


def predict_lazily(predict: Callable[[Data], Data], x_new: Data) -> Data:
    """A frame for a frame, unless there is a grid, whose axes lead those of a Dask array."""
    partitions = partition({"x_new": x_new})
    like = partitions.outline("x_new", "column")
    row = like.values if like.columns is None else label(like.values, None, like.columns)
    example = predict(row)  # wrong columns are refused here, and not first on a worker
    if like.index is not None and example.ndim == 2:
        example = label(np.asarray(example)[:0], like.index, getattr(example, "columns", None))
        return partitions.join(_predict, example, predict, True)
    example = np.moveaxis(np.asarray(example), -2, 0)[:0]
    return np.moveaxis(partitions.join(_predict, example, predict, False), 0, -2)
