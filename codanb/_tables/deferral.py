"""Calls that map rows to rows give a lazy result for Dask collections."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from .._runtime.typing import Data
from .labels import label
from .partitions import Piece, is_dask_frame, is_distributed, partition

Function = TypeVar("Function", bound=Callable[..., Any])

# A row of this value is valid both as parts and as any kind of coordinates.
_EXAMPLE_VALUE = 1e-3


def _apply(number: int, piece: Piece, call: Callable[..., Data], attrs: dict[str, Any]) -> Data:
    for name, notes in attrs.items():  # Dask keeps pandas' notes only on its description
        piece[name] = piece[name].copy(deep=False)
        piece[name].attrs = notes
    return call(**piece)


def _one_row(example: Data) -> Data:
    values = np.full((1, *example.shape[1:]), _EXAMPLE_VALUE)
    if isinstance(example, np.ndarray):
        return values
    row = label(values, None, example.columns)
    row.attrs = example.attrs
    return row


def _example(call: Callable[..., Data], examples: Piece) -> Data:
    """The result for no rows. Bad options are refused here, and not first on a worker."""
    for name, example in examples.items():
        if example.ndim != 2:
            raise ValueError(
                f"{name} is a Dask vector. Pass a table with a row for each composition."
            )
    return call(**{name: _one_row(example) for name, example in examples.items()})[:0]


def _defer(
    function: Callable[..., Data], rows: tuple[str, ...], columns: Any, arguments: dict[str, Any]
) -> Data:
    # A map may pair all rows with one composition. A fit's arguments are for each row, or scalars.
    most_axes = 1 if columns is None else 0
    spread = {
        name: arguments.pop(name)
        for name in rows
        if name in arguments
        and (is_distributed(arguments[name]) or np.ndim(arguments[name]) > most_axes)
    }
    partitions = partition(spread)
    arguments["workers"] = arguments.get("workers") or 1
    fit: Any = arguments.get("self")
    if hasattr(fit, "_portable"):
        arguments["self"] = fit._portable()
    call, examples = functools.partial(_through, function, arguments), partitions.examples
    frames = [examples[name] for name in examples if is_dask_frame(spread[name])]
    if columns is None:
        example = _example(call, examples)
    else:
        names = columns(fit)
        example = np.empty((0,) if names is None else (0, len(names)))
        example = label(example, [], None if names is None else list(names)) if frames else example
    if not isinstance(example, np.ndarray):
        if not frames:
            raise ValueError(
                "A pandas argument cannot label a Dask array's rows. Pass it as an array."
            )
        example.index = frames[0].index
    attrs = {name: table.attrs for name, table in examples.items() if getattr(table, "attrs", None)}
    return partitions.join(_apply, example, call, attrs)


def _through(function: Callable[..., Data], options: dict[str, Any], /, **rows: Data) -> Data:
    return function(**options, **rows)


def lazy_for_dask(
    *rows: str, columns: Callable[[Any], Any] | None = None
) -> Callable[[Function], Function]:
    """`rows` names the arguments that may be Dask collections.

    A map's result is learned from a made-up row. A fit's method instead gives `columns(fit)`: the
    names of its result's columns, or None for one value a row. If the fit has a method
    `_portable`, what that returns is sent to the workers in its place.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def wrapper(*values: Any, **options: Any) -> Data:
            if "dask" not in sys.modules or not is_distributed(*values, *options.values()):
                return function(*values, **options)
            arguments = inspect.signature(function).bind(*values, **options).arguments
            if not is_distributed(*map(arguments.get, rows)):
                return function(*values, **options)  # which refuses the other collection
            return _defer(wrapper, rows, columns, dict(arguments))

        return cast(Function, wrapper)

    return decorate
