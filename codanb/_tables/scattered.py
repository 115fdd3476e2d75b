"""Rows that are not one array, and are gathered only as they are asked for."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime.typing import Floats

_TALL = 1 << 16  # rows from which a frame's columns are worth leaving where they are
_NARROW = 256  # columns up to which gathering them block by block costs little


class Scattered(ABC):
    """Rows that are not one array. Indexing gathers only the rows asked for."""

    dtype = np.dtype(np.float64)
    ndim = 2
    shape: tuple[int, int]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @abstractmethod
    def __getitem__(self, rows: Any) -> Floats: ...


class Columns(Scattered):
    """A tall frame whose columns lie apart in memory."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self.arrays = arrays
        self.shape = (len(arrays[0]), len(arrays))

    def __getitem__(self, rows: Any) -> Floats:
        return np.moveaxis(np.array([column[rows] for column in self.arrays], np.float64), 0, -1)


class Broadcast(Scattered):
    """An array repeated along leading axes, to be read in ranges of rows."""

    def __init__(self, values: NDArray[Any], shape: tuple[int, ...]) -> None:
        self.view = np.broadcast_to(values, shape)
        self.shape = (self.view.size // shape[-1], shape[-1])

    def __getitem__(self, rows: slice) -> Floats:
        if self.view.ndim == 2:
            return self.view[rows]
        positions = np.arange(*rows.indices(self.shape[0]))
        return self.view[np.unravel_index(positions, self.view.shape[:-1])]


def is_tall(n_rows: int, n_columns: int) -> bool:
    return n_rows >= _TALL and 1 < n_columns <= _NARROW


def side_by_side(arrays: list[NDArray[Any]]) -> NDArray[Any] | Columns:
    """Numeric columns of one length as a table's rows."""
    if len(arrays) == 1:
        return arrays[0][:, None]
    return Columns(arrays) if is_tall(len(arrays[0]), len(arrays)) else np.array(arrays).T
