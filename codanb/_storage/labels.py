"""The names of parts, columns, levels and groups, and the pandas objects that carry them."""

import datetime
from collections.abc import Callable, Hashable
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from .._tables.labels import label
from .archive import Damaged, Tree
from .codecs import (
    FLAG,
    INTEGER,
    MATRIX,
    NUMBER,
    TEXT,
    Choice,
    Codec,
    Converted,
    Either,
    Fixed,
    Kind,
    Many,
    Maybe,
    expect,
)

_NUMERIC_TYPES = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bool"),
)


class _Tagged(NamedTuple):
    """A type that JSON lacks, written as ``{tag: contents}``."""

    type: Any
    contents: Codec
    take_apart: Callable[[Any], Any]
    rebuild: Callable[[Any], Hashable]


def _take_timestamp_apart(stamp: Any) -> tuple[str, str, str | None]:
    zone = getattr(stamp.tz, "key", None) or getattr(stamp.tz, "zone", None)  # zoneinfo's, pytz's
    return stamp.isoformat(), stamp.unit, zone


def _rebuild_timestamp(parts: tuple[str, str, str | None]) -> Hashable:
    import pandas as pd

    text, unit, zone = parts
    stamp = pd.Timestamp(text).as_unit(unit)
    return stamp if zone is None else stamp.tz_convert(ZoneInfo(zone))


@cache
def tags() -> dict[str, _Tagged]:
    """Subclasses come before their bases."""
    import pandas as pd

    def in_iso_format(kind: Any) -> _Tagged:
        return _Tagged(kind, TEXT, kind.isoformat, kind.fromisoformat)

    def in_numpy_units(kind: Any) -> _Tagged:
        return _Tagged(
            kind,
            Fixed(INTEGER, TEXT, INTEGER),
            lambda time: (time.astype(np.int64), *np.datetime_data(time.dtype)),
            lambda parts: kind(parts[0], parts[1:]),
        )

    unit = Choice("s", "ms", "us", "ns")
    return {
        "numpy_datetime": in_numpy_units(np.datetime64),
        "numpy_timedelta": in_numpy_units(np.timedelta64),
        "numpy": _Tagged(
            np.bool_ | np.integer | np.floating,
            Fixed(Choice(*_NUMERIC_TYPES), LABEL),
            lambda number: (number.dtype.name, number.item()),
            lambda pair: np.dtype(pair[0]).type(pair[1]),
        ),
        "bytes": _Tagged(bytes, TEXT, bytes.hex, bytes.fromhex),
        "decimal": _Tagged(Decimal, TEXT, str, Decimal),
        "uuid": _Tagged(UUID, TEXT, str, UUID),
        "timestamp": _Tagged(
            pd.Timestamp, Fixed(TEXT, unit, Maybe(TEXT)), _take_timestamp_apart, _rebuild_timestamp
        ),
        "datetime": in_iso_format(datetime.datetime),
        "date": in_iso_format(datetime.date),
        "time": in_iso_format(datetime.time),
        "duration": _Tagged(
            pd.Timedelta,
            Fixed(INTEGER, unit),
            lambda span: (span.asm8.astype(np.int64), span.unit),
            lambda pair: pd.Timedelta(np.timedelta64(*pair)),
        ),
        "timedelta": _Tagged(
            datetime.timedelta,
            Fixed(INTEGER, INTEGER, INTEGER),
            lambda span: (span.days, span.seconds, span.microseconds),
            lambda parts: datetime.timedelta(*parts),
        ),
        "period": _Tagged(
            pd.Period,
            Fixed(INTEGER, TEXT),
            lambda period: (period.ordinal, period.freqstr),
            lambda pair: pd.Period(ordinal=pair[0], freq=pair[1]),
        ),
        "interval": _Tagged(
            pd.Interval,
            Fixed(LABEL, LABEL, Choice("left", "right", "both", "neither")),
            lambda interval: (interval.left, interval.right, interval.closed),
            lambda parts: pd.Interval(*parts),
        ),
    }


class _Label:
    name = "label"

    def write(self, value: Hashable) -> Tree:
        if value is None or isinstance(value, str | int):  # JSON writes a subclass as its base
            return value
        if type(value) is float:
            return NUMBER.write(value)
        if isinstance(value, tuple):
            return [self.write(item) for item in value]
        for tag, form in tags().items():
            if isinstance(value, form.type) and value == value:  # which NaT is not
                return {tag: form.contents.write(form.take_apart(value))}
        raise ValueError(
            f"The name {value!r:.60} cannot be saved, because it is a {type(value).__name__}. "
            "Use text, numbers, dates, intervals or tuples of those, and fit again."
        )

    def read(self, tree: Tree) -> Hashable:
        if tree is None or type(tree) in (str, bool, int, float):
            return tree
        if isinstance(tree, list):
            return tuple(map(self.read, tree))
        expect(isinstance(tree, dict) and len(tree) == 1, "a label", tree)
        ((tag, contents),) = tree.items()
        if tag not in tags():
            return NUMBER.read(tree)
        try:
            return tags()[tag].rebuild(tags()[tag].contents.read(contents))
        except (ValueError, TypeError, ArithmeticError, KeyError) as error:
            raise Damaged(f"expected a {tag}; found {contents!r:.60}") from error


LABEL = _Label()
LABELS = Many(LABEL)
NAMES = Maybe(LABELS)


class _Axis(NamedTuple):
    labels: tuple[Any, ...]
    titles: tuple[Hashable, ...] | None  # one for each level; None if it is no pandas index
    is_multi: bool = False
    dtype: str | None = None  # None leaves it to pandas


def _take_axis_apart(axis: Any) -> _Axis:
    import pandas as pd

    if not isinstance(axis, pd.Index):
        return _Axis(tuple(axis), None)
    dtype = str(axis.dtype) if str(axis.dtype) in (*_NUMERIC_TYPES, "object") else None
    return _Axis(tuple(axis.tolist()), tuple(axis.names), isinstance(axis, pd.MultiIndex), dtype)


def _rebuild_axis(axis: _Axis) -> Any:
    import pandas as pd

    if axis.titles is None:
        return list(axis.labels)
    try:
        if axis.is_multi:
            return pd.MultiIndex.from_tuples(axis.labels, names=axis.titles)
        (title,) = axis.titles
        return pd.Index(list(axis.labels), axis.dtype, name=title, tupleize_cols=False)
    except (ValueError, TypeError, OverflowError) as error:
        raise Damaged(f"the labels of an axis do not agree ({str(error):.100})") from error


AXIS = Converted(
    object,
    Kind(
        "axis",
        _Axis,
        {
            "labels": LABELS,
            "titles": NAMES,
            "is_multi": FLAG,
            "dtype": Maybe(Choice(*_NUMERIC_TYPES, "object")),
        },
    ),
    _take_axis_apart,
    _rebuild_axis,
)


class _Frame(NamedTuple):
    values: Any
    rows: Any
    columns: Any


_FRAME = Converted(
    object,
    Kind(
        "frame",
        _Frame,
        {"values": MATRIX, "rows": AXIS, "columns": AXIS},
        agrees=lambda frame: frame.values.shape == (len(frame.rows), len(frame.columns)),
    ),
    lambda frame: _Frame(frame.to_numpy(), frame.index, frame.columns),
    lambda frame: label(*frame),
)
MATRIX_OR_FRAME = Either(np.ndarray, np.ndarray, MATRIX, _FRAME)
