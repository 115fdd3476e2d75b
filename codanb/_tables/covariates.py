"""Predictors of mixed type: numeric columns as a `Table`, and each factor as integer codes."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from .._runtime.typing import Data, Ints
from . import formulas
from .columns import NUMERIC_KINDS
from .containers import Contents, take_apart
from .factors import apply_levels, is_factor, learn_levels
from .table import Table, check_width, describe_row, outline, to_table


@dataclass(frozen=True)
class Encoding:
    """How the predictors of a fit became the columns of its design."""

    names: tuple[Hashable, ...] | None
    levels: tuple[tuple[Hashable, ...] | None, ...]  # None for a numeric column
    formula_terms: tuple[tuple[str, tuple[int, ...]], ...] | None = None
    spec: Any = field(default=None, compare=False, repr=False)  # formulaic's ModelSpec

    @property
    def titles(self) -> tuple[Hashable, ...]:
        """The name of each input column, or "x1", "x2", ... if they have none."""
        return self.names or tuple(f"x{j + 1}" for j in range(len(self.levels)))

    @property
    def terms(self) -> list[Hashable]:
        """A name for each column of the design. A factor's first level has none."""
        terms: list[Hashable] = []
        for title, levels in zip(self.titles, self.levels, strict=True):
            terms += [title] if levels is None else [f"{title}[{level}]" for level in levels[1:]]
        return terms

    @property
    def groups(self) -> list[tuple[Hashable, list[int]]]:
        """What one Wald test covers, as a name and positions among `terms`."""
        if self.formula_terms is not None:
            return [(term, list(positions)) for term, positions in self.formula_terms]
        groups, start = [], 0
        for title, levels in zip(self.titles, self.levels, strict=True):
            stop = start + (1 if levels is None else len(levels) - 1)
            groups.append((title, list(range(start, stop))))
            start = stop
        return groups


@dataclass(slots=True)
class Covariates:
    """`numeric` is not yet checked for NaN. `codes` has an array for each factor, in order."""

    name: str
    n_rows: int
    index: Any
    held_index: Any
    encoding: Encoding
    numeric: Table | None
    codes: list[Ints]

    def describe_row(self, row: int) -> str:
        return describe_row(self, row)


def read_covariates(data: Data, name: str, fitted: Encoding | None = None) -> Covariates:
    """Learn an encoding, or apply the `fitted` one."""
    if isinstance(data, Table):  # from an adapter, which has matched the columns
        return _all_numeric(replace(data, name=name), fitted)
    spec, wanted = (None, None) if fitted is None else (fitted.spec, fitted.names)
    if formulas.is_model_matrix(data, name):
        table = to_table(formulas.open_matrix(data, name, wanted, spec), name)
        return _all_numeric(table, fitted, data.model_spec)
    if spec is not None:
        contents = formulas.evaluate(spec, data, name, wanted)
    else:
        contents = take_apart(data, name, "column", wanted)
    if not isinstance(contents.cells, list):
        if contents.cells.dtype.kind in NUMERIC_KINDS:
            if fitted is None or not any(fitted.levels):
                return _all_numeric(to_table(contents, name), fitted)
        elif contents.cells.dtype.kind in "UT" and contents.cells.shape[1:] > (1,):
            raise ValueError(
                f"{name} is an array of text with several columns, so any numbers in it have "
                "become text too. Pass a frame, or an array of dtype object."
            )
    return _encode(contents, name, fitted)


def _all_numeric(table: Table, fitted: Encoding | None, spec: Any = None) -> Covariates:
    if fitted is None:
        terms = None if spec is None else formulas.terms_of(spec)
        fitted = Encoding(_read_names(table), (None,) * table.n_columns, terms, spec)
    else:
        check_width(table.name, table.n_columns, len(fitted.levels), "column")
        if any(fitted.levels):
            return _encode(_reopen(table), table.name, fitted)
    return Covariates(table.name, table.n_rows, table.index, table.held_index, fitted, table, [])


def _reopen(table: Table) -> Contents:
    return Contents(list(table.column_arrays()), table.columns, table.index, table.held_index)


def _encode(contents: Contents, name: str, fitted: Encoding | None) -> Covariates:
    whole = outline(contents, name)
    columns = contents.columns()
    if fitted is None:
        names = _read_names(whole)
        learned = {j: learn_levels(c, whole, j) for j, c in enumerate(columns) if is_factor(c)}
        codes = [codes for codes, _ in learned.values()]
        levels = tuple(learned[j][1] if j in learned else None for j in range(len(columns)))
        fitted = Encoding(names, levels)
    else:
        check_width(name, len(columns), len(fitted.levels), "column")
        codes = [
            apply_levels(columns[j], known, whole, j)
            for j, known in enumerate(fitted.levels)
            if known is not None
        ]

    numeric = None
    if positions := [j for j, known in enumerate(fitted.levels) if known is None]:
        numbers = contents.select(positions)
        if codes and numbers.names is None:  # errors must still point to the caller's columns
            numbers.names = positions
        numeric = to_table(numbers, name)
    return Covariates(name, whole.n_rows, whole.index, whole.held_index, fitted, numeric, codes)


def _read_names(table: Table) -> tuple[Hashable, ...] | None:
    names = table.names
    if names is not None and "intercept" in names:
        raise ValueError(
            f"{table.name} has a column named 'intercept', but the model adds its own term of "
            "that name. Leave the column out if it is constant, or rename it."
        )
    return names
