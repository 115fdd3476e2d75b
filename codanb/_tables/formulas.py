"""A formulaic `ModelMatrix` as predictors. All parsing and evaluating is left to formulaic."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.typing import Data
from .columns import is_instance
from .containers import Contents, Wanted, take_apart
from .factors import apply_levels
from .names import find_columns
from .table import Table, outline


def is_model_matrix(data: Data, name: str) -> bool:
    if "formulaic" not in sys.modules:
        return False
    if is_instance(data, "formulaic", "ModelMatrices"):
        raise ValueError(f"{name} holds several model matrices. Pass one, such as {name}.rhs.")
    return is_instance(data, "formulaic", "ModelMatrix") and data.model_spec is not None


def _term_columns(spec: Any) -> dict[str, list[int]]:
    """The columns of each term but the intercept."""
    return {str(term): at for term, at in spec.term_indices.items() if term.degree and at}


def terms_of(spec: Any) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Each term, with its positions among the columns that `open_matrix` keeps."""
    terms, start = [], 0
    for term, columns in _term_columns(spec).items():
        terms.append((term, tuple(range(start, start + len(columns)))))
        start += len(columns)
    return tuple(terms)


def _levels(spec: Any) -> dict[str, list[Any]]:
    return {factor.expr: list(state.levels) for factor, state in spec.factor_contrasts.items()}


def open_matrix(matrix: Any, name: str, wanted: Wanted, fitted_spec: Any) -> Contents:
    """The `wanted` columns, or all but the intercept."""
    spec, inner = matrix.model_spec, matrix.__wrapped__
    if spec.na_action.value == "ignore" and _levels(spec):
        raise ValueError(
            f"{name} was made with na_action='ignore', which turns a missing category into the "
            "baseline. Make it with na_action='raise'."
        )
    if fitted_spec is not None:
        _check_same_state(spec, fitted_spec, name)
    names = list(spec.column_names)
    if wanted is None:
        positions = [j for columns in _term_columns(spec).values() for j in columns]
    else:
        positions = find_columns(names, wanted, name) or list(range(len(names)))
    if not positions:
        raise ValueError(
            f"{name} has only an intercept, which the model adds itself. Leave it out."
        )
    contents = take_apart(inner.toarray() if spec.output == "sparse" else inner, name)
    return replace(contents, names=names).select(positions)


def _check_same_state(spec: Any, fitted: Any, name: str) -> None:
    """A matrix made afresh has the fit's column names, but its own baselines, centres and knots."""
    for ours, theirs in [
        (_levels(fitted), _levels(spec)),
        (fitted.transform_state, spec.transform_state),
    ]:
        for factor in ours:
            if factor in theirs and not _equal(ours[factor], theirs[factor]):
                raise ValueError(
                    f"{name} encodes {factor} with other levels or constants than the fit did. "
                    "Make it with the model_spec of the matrix that was fitted."
                )


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    return np.array_equal(one, other)


def evaluate(spec: Any, data: Data, name: str, wanted: Wanted) -> Contents:
    """New data through a fit's spec. A frame of the design's own columns needs none."""
    variables = sorted(map(str, spec.required_variables))
    # Only the names that are wanted tell a Series that is a row from one that is a column.
    contents = take_apart(
        data, name, wanted=variables if is_instance(data, "pandas", "Series") else None
    )
    present = set(() if contents.names is None else contents.names)
    if not present and set(wanted or ()) != set(variables):
        raise ValueError(
            f"{name} has no column names, so it could hold the formula's variables or its terms. "
            f"Pass a frame with the column(s) {', '.join(map(repr, variables))}."
        )
    # The spec of a loaded fit has no formula.
    evaluates = present.issuperset(variables) and getattr(spec, "evaluates", True)
    if not present or (not evaluates and present.issuperset(wanted or ())):
        return take_apart(data, name, "column", wanted)
    find_columns(contents.names, variables, name)
    whole = outline(contents, name)
    frame = contents.to_pandas()
    nulls = frame[variables].isna().to_numpy()
    if nulls.any():
        row, j = divmod(int(nulls.argmax()), len(variables))
        raise ValueError(
            f"{name} has a missing value at {whole.describe_row(row)}, column {variables[j]!r}. "
            "Drop that row or fill the value in."
        )
    design = open_matrix(_materialize(spec, frame, whole), name, wanted, None)
    design.index, design.held_index = whole.index, whole.held_index
    return design


def _materialize(spec: Any, frame: Any, whole: Table) -> Any:
    from formulaic.errors import FormulaicError

    spec = spec.update(output="numpy", na_action="raise")
    materializer = spec.get_materializer(frame)
    try:
        matrix = materializer.get_model_matrix(spec)
    except (FormulaicError, ValueError) as error:
        raise ValueError(
            f"{whole.name} does not pass through the fit's formula. {error} Correct the data, or "
            "pass a ModelMatrix that is made with the model_spec of the fit's."
        ) from error
    # formulaic only warns of an unseen level, and encodes it as zeros.
    for factor, levels in _levels(spec).items():
        values = materializer.factor_cache[factor].values.__wrapped__
        place = Table(whole.name, whole.source, whole.shape, [factor], whole.index)
        apply_levels(take_apart(values, whole.name).columns()[0], levels, place, 0)
    return matrix
