"""Individual conditional expectation curves."""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from ._runtime.progress import progress_bar
from ._runtime.typing import Data, Floats, Labelled
from ._tables import (
    Table,
    check_finite,
    check_fits_in_memory,
    find_part,
    read_grid,
    read_table,
    read_vector,
)
from ._tables.containers import take_apart
from ._tables.labels import label, named_index

_DEFAULT_POINTS = 50


@dataclass(frozen=True, eq=False, repr=False)
class ICEResult:
    """What `ice` returns.

    Attributes
    ----------
    feature : column name or position
    grid : (G,) array
    curves : (n, G, D) array
        Each row's prediction, with the feature set to each value of the grid.
    mean : (G, D) array, or frame if the predictions were pandas objects
        The arithmetic mean of the curves, also known as the partial dependence.
    """

    feature: Hashable
    grid: Floats
    curves: Floats
    mean: Labelled

    def __repr__(self) -> str:
        n_rows, n_points, n_parts = self.curves.shape
        return (
            f"ICE of feature {self.feature!r}: {n_rows:,} rows, {n_parts} part(s), "
            f"{n_points} points from {self.grid.min():g} to {self.grid.max():g}"
        )


def _vary(x: Data, feature: Hashable) -> tuple[Hashable, Table, Callable[[float], Data]]:
    """The feature's name, its values, and a way to set it that leaves the other columns' types."""
    if hasattr(x, "with_columns"):  # polars
        name = x.columns[find_part(feature, "feature", x.columns, x.width, "column")]
        return name, read_vector(x[[name]], "x"), lambda value: x.with_columns(**{name: value})
    if hasattr(x, "set_column"):  # Arrow
        at = find_part(feature, "feature", x.column_names, x.num_columns, "column")
        name, column = x.column_names[at], read_vector(x.select([at]), "x")
        array = sys.modules["pyarrow"].array
        return name, column, lambda value: x.set_column(at, name, array(np.full(len(x), value)))
    if not hasattr(x, "iloc") and (contents := take_apart(x, "x")).names is not None:
        x = contents.to_pandas()  # as an array, it would lose its names
        x = x if contents.held_index is None else x.set_axis(contents.held_index)
    if hasattr(x, "isetitem"):  # pandas
        position = find_part(feature, "feature", x.columns, x.shape[1], "column")

        def set_in_frame(value: float) -> Data:
            changed = x.copy()
            changed.isetitem(position, np.full(len(x), value))
            return changed

        return x.columns[position], read_vector(x.iloc[:, [position]], "x"), set_in_frame

    table = read_table(x, "x", vector="column")
    position = find_part(feature, "feature", table.columns, table.n_columns, "column")

    def set_in_array(value: float) -> Data:
        changed = table.values.astype(np.float64)
        changed[:, position] = value
        if np.ndim(x) == 2:
            return changed
        return changed[:, 0] if table.index is None else label(changed[:, 0], x.index, x.name)

    name = position if table.columns is None else table.columns[position]
    return name, read_vector(table.values[:, position], "x"), set_in_array


def ice(
    predict: Callable[[Data], Data],
    x: Data,
    feature: Hashable,
    *,
    grid: Data = None,
    progress: bool = True,
) -> ICEResult:
    """How each row's prediction changes as one predictor moves and the others stay.

    Parameters
    ----------
    predict : callable
        Takes a table like `x`, and returns (n, D) or (n,) predictions. It is called once for each
        value of the grid, so pass that of a fitted model, which does no work twice.
    x : (n, p) or (n,) array or frame
    feature : column name or position
    grid : sequence, optional
        By default the feature's distinct values, or 50 even steps over its range if it has more.

    Examples
    --------
    >>> x, y = [0, 1, 2], [[9, 1], [5, 5], [1, 9]]
    >>> cb.ice(cb.fit_alpha_knn(x, y, k=1).predict, x, 0).mean
    array([[0.9, 0.1],
           [0.5, 0.5],
           [0.1, 0.9]])
    """
    if not callable(predict):
        raise ValueError("predict must be a function. For a fitted model, pass its .predict.")
    name, column, set_to = _vary(x, feature)
    if grid is None:
        grid = np.unique(column.whole())
        if len(grid) > _DEFAULT_POINTS:
            grid = np.linspace(grid[0], grid[-1], _DEFAULT_POINTS)
    values, _ = read_grid(grid, "grid")

    def predict_at(value: float) -> Table:
        what = f"predict's result for feature = {value:g}"
        table = read_table(predict(set_to(value)), what, vector="column")
        if table.n_rows != column.n_rows:
            raise ValueError(
                f"predict returned {table.n_rows} rows for the {column.n_rows} of x. It must "
                "return one for each."
            )
        check_finite(table)
        return table

    first = predict_at(float(values[0]))
    shape = (first.n_rows, len(values), first.n_columns)
    check_fits_in_memory(shape, "The curves", "Pass a sample of the rows, or a shorter grid.")
    curves = np.empty((shape[1], shape[0], shape[2]))
    with progress_bar("ice", len(values), progress) as advance:
        for i, value in enumerate(values.tolist()):
            curves[i] = (predict_at(value) if i else first).values
            advance(1)
    mean = np.einsum("gnd->gd", curves) / first.n_rows
    if first.index is not None:
        mean = label(mean, named_index(values, name), first.columns)
    return ICEResult(name, values, curves.transpose(1, 0, 2), mean)
