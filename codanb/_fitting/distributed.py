"""Observations that lie in Dask partitions.

The client holds a stand-in of one row, with the names, levels and totals of the whole. Each worker
reads its partitions through the ordinary gate, against those levels.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Data, Floats
from .._tables import (
    Encoding,
    Labels,
    Table,
    check_finite,
    read_covariates,
    read_labels,
    read_table,
)
from .._tables.cells import spells_number
from .._tables.columns import Coded, factorize, sort_levels
from .._tables.containers import Contents, take_apart
from .._tables.factors import is_factor, reject_measurements
from .._tables.partitions import Partitions, Piece, partition
from .._tables.table import outline
from .census import LABELS, PREDICTORS, Census, of_positive_weight, take_census, under_census
from .observations import Observations, assemble
from .training import fingerprint

_ROWS_APART = 1 << 36  # so that a row's position also tells its partition


@dataclass(frozen=True)
class Reader:
    """Reads any partition as observations. Arguments are keyed by their field there."""

    names: Mapping[str, str]  # what the caller calls each
    constants: Mapping[str, Data]  # such as one exposure for all rows
    part_names: tuple[Hashable, ...] | None
    encodings: Mapping[str, Encoding] = field(default_factory=dict)
    levels: Mapping[str, Any] = field(default_factory=dict)  # a pandas Index for each of LABELS
    census: Census | None = None

    def open(self, piece: Piece) -> Observations:
        data = {role: piece[name] for role, name in self.names.items() if name in piece}
        data |= self.constants
        for role in self.encodings.keys() & data.keys():
            data[role] = read_covariates(data[role], self.names[role], self.encodings[role])
        for role in self.levels.keys() & data.keys():
            own, known = read_labels(data[role], role), self.levels[role]
            codes = known.get_indexer(type(known)(own.levels, dtype=object, tupleize_cols=False))
            data[role] = replace(own, codes=codes[own.codes], levels=known)
        if "parts" in data:
            data["parts"] = read_table(data["parts"], "parts", columns=self.part_names)
        data["y"] = read_table(data["y"], self.names["y"], vector="column")
        return of_positive_weight(assemble(data.pop("covariates", None), **data), None)

    def read(self, number: int, piece: Piece) -> Observations:
        assert self.census is not None
        found = under_census(self.open(piece), self.census)
        return replace(found, first_row=number * _ROWS_APART)


@dataclass(frozen=True, eq=False)
class Spread:
    """Where the rows behind a stand-in are."""

    partitions: Partitions
    reader: Reader
    sizes: Mapping[int, int]  # the rows in use in each partition
    fingerprint: int | None  # if the first pass took it

    def partitions_of(self, stand_in: Observations) -> Partitions:
        """Without the arguments that this stand-in has dropped, which then need not be read."""
        given, names = self.partitions.arguments, self.reader.names.items()
        kept = {
            name: given[name] for role, name in names if name in given and getattr(stand_in, role)
        }
        return self.partitions if len(kept) == len(given) else partition(kept)

    def check_y(self, check: Callable[[Table], object]) -> None:
        self.partitions.collect(_check_y, self.reader, check)


def _check_y(number: int, piece: Piece, reader: Reader, check: Callable[[Table], object]) -> None:
    reader.open(piece).check_y(check)


@dataclass(slots=True)
class _StandIn(Table):
    def describe_row(self, row: int) -> str:
        return "partition {}, row {}".format(*divmod(row, _ROWS_APART))


def _levels_met(
    number: int, piece: Piece, names: list[str], labels: list[str]
) -> dict[str, dict[int, Coded]]:
    """For each argument and each column of labels in it: its levels, with the codes in use."""
    found: dict[str, dict[int, Coded]] = {}
    for name in names:
        columns = enumerate(take_apart(piece[name], name).columns())
        coded = {
            j: factorize(column) for j, column in columns if name in labels or is_factor(column)
        }
        found[name] = {
            j: replace(own, codes=np.flatnonzero(np.bincount(own.codes + 1)[1:]))
            for j, own in coded.items()
        }
    return found


def _union(one: Coded, other: Coded) -> Coded:
    """An order of the categories holds only if all partitions have the same."""
    if one.levels == other.levels:
        return replace(one, codes=np.union1d(one.codes, other.codes))
    levels = list({own.levels[i]: None for own in (one, other) for i in own.codes.tolist()})
    return Coded(np.arange(len(levels)), levels, one.categorical and other.categorical)


def _merge_levels(one: Any, other: Any) -> dict[str, dict[int, Coded]]:
    merged = {name: other[name] | columns for name, columns in one.items()}
    for name, columns in merged.items():
        columns |= {
            j: _union(one[name][j], other[name][j]) for j in one[name].keys() & other[name].keys()
        }
    return merged


def _locate_text(number: int, piece: Piece, name: str) -> None:
    contents = take_apart(piece[name], name)
    for j, column in enumerate(contents.columns()):
        if is_factor(column) and not (coded := factorize(column)).categorical:
            codes, levels = sort_levels(coded) if coded.codes.min() >= 0 else (coded.codes, ())
            if not all(map(spells_number, levels)):
                reject_measurements(codes, levels, outline(contents, name), j)


def _learn_encoding(partitions: Partitions, name: str, factors: dict[int, Coded]) -> Encoding:
    """From a small table that has every level, by the same rules as for data in memory."""
    example = partitions.examples[name]
    length = max([1, *(len(own.codes) for own in factors.values())])
    columns = [
        replace(own, codes=np.resize(own.codes, length))
        if (own := factors.get(j))
        else np.zeros(length)
        for j in range(1 if example.ndim == 1 else example.shape[1])
    ]
    names = getattr(example, "columns", None)
    names = (
        [example.name]
        if getattr(example, "name", None) is not None and example.ndim == 1
        else names
    )
    try:
        return read_covariates(Contents(columns, names), name).encoding
    except ValueError as error:
        failure = error
    partitions.collect(_locate_text, name)  # only a partition knows where a stray word stands
    raise failure


def _has_labels(example: Data) -> bool:
    dtypes = example.dtypes if hasattr(example, "columns") else [example.dtype]
    return any(dtype.kind not in "fiub" for dtype in dtypes)


def _learn_levels(partitions: Partitions, reader: Reader) -> Reader:
    import pandas as pd

    examples = partitions.examples
    predictors = {role: reader.names[role] for role in PREDICTORS if role in reader.names}
    labels = [role for role in LABELS if role in reader.names]
    names = labels + [name for name in predictors.values() if _has_labels(examples[name])]
    met = partitions.reduce(_levels_met, _merge_levels, names, labels) if names else {}
    return replace(
        reader,
        encodings={
            role: _learn_encoding(partitions, name, met.get(name, {}))
            for role, name in predictors.items()
        },
        levels={
            role: pd.Index(
                sort_levels(met[role][0])[1] if len(met[role][0]) else (),
                dtype=object,
                tupleize_cols=False,
            )
            for role in labels
        },
    )


class _Survey(NamedTuple):
    census: Census
    sizes: dict[int, int]  # rows in use, by partition
    present: dict[str, Floats]  # for each column of the parts and of y
    example: Observations  # names and shapes, with no values
    fingerprint: int

    def merged(self, other: "_Survey") -> "_Survey":
        present = {role: np.maximum(own, other.present[role]) for role, own in self.present.items()}
        census, mixed = (
            self.census.merged(other.census),
            hash((self.fingerprint, other.fingerprint)),
        )
        return _Survey(census, self.sizes | other.sizes, present, self.example, mixed)


def _blank(argument: Any) -> Any:
    """One row of ones, without row labels."""
    if isinstance(argument, Table):
        return Table(
            argument.name,
            np.ones((1, argument.n_columns)),
            (1, *argument.shape[1:]),
            argument.columns,
        )
    if isinstance(argument, Labels):
        return Labels(argument.name, np.zeros(1, np.int64), (), argument.title)
    codes, numeric = (
        [np.zeros(1, np.int64) for _ in argument.codes],
        argument.numeric and _blank(argument.numeric),
    )
    return replace(argument, n_rows=1, index=None, held_index=None, numeric=numeric, codes=codes)


def _survey(
    number: int, piece: Piece, reader: Reader, check: Callable[[Observations], object] | None
) -> _Survey:
    found = reader.open(piece)
    if check is not None:
        check(found)
    for role in reader.encodings:
        if (numeric := getattr(found, role).numeric) is not None:
            check_finite(found.in_use(numeric), 1)
    tables = {role: table for role in ("parts", "y") if (table := getattr(found, role))}
    present = {role: _presence(found.in_use(table)) for role, table in tables.items()}
    blank = Observations(None)
    for role in reader.names:
        setattr(blank, role, _blank(getattr(found, role)))
    may_lose_levels = found.weights is not None or found.frequencies is not None
    sizes = {number: found.n_rows}
    checksum = 0 if check is None else fingerprint(found, 1)
    return _Survey(take_census(found, may_lose_levels), sizes, present, blank, checksum)


def _presence(table: Table) -> Floats:
    """1 for each column that is not all zero, which is all that the stand-in is asked."""
    found = table.rows(0, 64).any(axis=0)
    return np.array(found if found.all() else [c.any() for c in table.column_arrays()], np.float64)


def read_distributed(
    arguments: Mapping[str, Data],
    check: Callable[[Observations], object] | None = None,
    *,
    renamed: Mapping[str, str] | None = None,
    part_names: tuple[Hashable, ...] | None = None,
) -> Observations:
    """`arguments` are keyed by their field of `Observations`, which the caller may have `renamed`.

    `check` refuses bad values of y or the parts in a partition, whose fingerprint is then taken
    too. Without it, the first pass does not read those values.
    """
    names = {
        role: (renamed or {}).get(role, role)
        for role, data in arguments.items()
        if data is not None
    }
    constants = (
        {"exposure": arguments["exposure"]} if np.isscalar(arguments.get("exposure")) else {}
    )
    partitions = partition(
        {name: arguments[role] for role, name in names.items() if role not in constants}
    )
    reader = _learn_levels(partitions, Reader(names, constants, part_names))
    survey = partitions.reduce(_survey, _Survey.merged, reader, check)

    stand_in, sizes = (
        survey.example,
        {number: size for number, size in survey.sizes.items() if size},
    )
    for role, values in survey.present.items():
        table = getattr(stand_in, role)
        setattr(stand_in, role, _StandIn(table.name, values[None], table.shape, table.columns))
    for role, known in reader.levels.items():
        getattr(stand_in, role).levels = tuple(known)
    if not isinstance(example := next(iter(partitions.examples.values())), np.ndarray):
        stand_in.y.index = example.index  # type: ignore[union-attr]
    reader = replace(reader, census=survey.census)
    spread = Spread(partitions.only(sizes), reader, sizes, check and survey.fingerprint)
    return replace(
        under_census(stand_in, survey.census), n_given=sum(sizes.values()), spread=spread
    )
