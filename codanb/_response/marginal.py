"""Average marginal effects on each share, of plain predictors or of a formula's variables."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._fitting.design import as_matrix
from .._fitting.estimate import Estimate
from .._fitting.observations import Observations
from .._fitting.source import Chunk, RowSource
from .._runtime.typing import Data, Floats
from .._tables import Covariates, read_covariates
from .._tables.containers import take_apart
from .shares import Effect, summed_shares, summed_slopes

# Differences over these shares of a variable's range must agree, if it has a slope.
_STEPS, _AGREEMENT = (1e-8, 1e-7), 1e-2


def _difference(after: Effect, before: Effect) -> Effect:
    return Effect(after.value - before.value, after.gradient - before.gradient)


def _stack(effects: list[Effect]) -> tuple[Floats, Floats]:
    return np.array([e.value for e in effects]), np.array([e.gradient for e in effects])


def _plain_effects(chunk: Chunk, estimate: Estimate) -> tuple[Floats, Floats]:
    """In the order of the design's columns: the numeric predictors, and then the levels."""
    design, x, coef = estimate.design, as_matrix(chunk.terms), estimate.coef
    numeric = np.arange(1, design.n_dense)
    changes = design.change(numeric, np.eye(len(numeric)))
    effects = [summed_slopes(x, change, chunk.weights, coef) for change in changes]
    first = design.n_dense
    for count in design.layout.level_counts:
        moved = x.copy()
        moved[:, first : first + count] = 0.0
        baseline = summed_shares(moved, chunk.weights, coef)
        for column in range(first, first + count):
            moved[:, column] = 1.0
            effects.append(_difference(summed_shares(moved, chunk.weights, coef), baseline))
            moved[:, column] = 0.0
        first += count
    return _stack(effects)


def _design_of(chunk: Chunk, covariates: Covariates) -> Floats:
    return as_matrix(Chunk(Observations(covariates), chunk.rows, chunk.design).terms)


def _moved_effect(
    chunk: Chunk, coef: Floats, after: Covariates, before: Covariates, step: Floats | None
) -> tuple[Floats, ...]:
    high, low = _design_of(chunk, after), _design_of(chunk, before)
    if step is None:
        return _difference(*(summed_shares(x, chunk.weights, coef) for x in (high, low)))
    return summed_slopes(
        as_matrix(chunk.terms), (high - low) / step[chunk.rows, None], chunk.weights, coef
    )


class _Move(NamedTuple):
    after: Data
    before: Data
    step: Floats | None = None  # between the two, for a slope


def _variables(spec: Any, x: Data) -> Any:
    """The formula's variables as a pandas frame, in the order in which it uses them."""
    used = [
        v
        for term in spec.formula
        for factor in term.factors
        for v in sorted(spec.factor_variables[factor])
    ]
    names = list(dict.fromkeys(str(v) for v in used if v in spec.required_variables))
    contents = take_apart(getattr(x, "__wrapped__", x), "x")
    if missing := [name for name in names if contents.names is None or name not in contents.names]:
        raise ValueError(
            f"x lacks the formula's variable {missing[0]!r}. Pass the frame that the matrix was "
            "made from, since a variable can enter several terms."
        )
    return contents.to_pandas()[names]


def _factor_levels(spec: Any, table: Any) -> dict[str, list[Hashable]]:
    found = {}
    for factor, state in spec.factor_contrasts.items():
        for name in map(str, spec.factor_variables[factor] & spec.required_variables):
            if not table[name].isin(state.levels).all():
                raise ValueError(
                    f"The formula makes categories of {name!r} in {factor.expr}, so it has no "
                    "slope. Put those categories in a column of their own."
                )
            found[name] = list(state.levels)
    return found


def _nudge(table: Any, name: str, size: float) -> _Move:
    values = table[name].to_numpy(np.float64)
    step = size * (np.ptp(values) or abs(values[0]) or 1.0)
    low, high = values - step, values + step
    if np.ptp(values):  # splines refuse values beyond their knots
        low, high = np.maximum(low, values.min()), np.minimum(high, values.max())
    return _Move(table.assign(**{name: high}), table.assign(**{name: low}), high - low)


def _effect_of(move: _Move, rows: RowSource, estimate: Estimate) -> Effect:
    encoding = estimate.design.layout.encoding
    frames = [read_covariates(table, "x", encoding) for table in (move.after, move.before)]
    return Effect(*rows.reduce(_moved_effect, estimate.coef, *frames, move.step))


def _formula_effects(
    rows: RowSource, estimate: Estimate, spec: Any, x: Data
) -> Iterator[tuple[str, Effect]]:
    table = _variables(spec, x)
    factors = _factor_levels(spec, table)
    for name in table.columns:
        if name in factors:
            baseline, *others = (table.assign(**{name: level}) for level in factors[name])
            for level, after in zip(factors[name][1:], others, strict=True):
                yield f"{name}[{level}]", _effect_of(_Move(after, baseline), rows, estimate)
            continue
        fine, coarse = (_effect_of(_nudge(table, name, size), rows, estimate) for size in _STEPS)
        if np.abs(fine.gradient - coarse.gradient).max() > _AGREEMENT * np.abs(fine.gradient).max():
            raise ValueError(
                f"The formula jumps, or is infinitely steep, at some values of {name!r} in x, so "
                "there is no mean slope. Put that term in a column of its own, or leave out "
                "those rows."
            )
        yield name, fine


def marginal_effects(
    rows: RowSource, estimate: Estimate, x: Data
) -> tuple[list[Hashable], Floats, Floats]:
    """Names, and for each a row of effects and a row of their gradients."""
    layout, count = estimate.design.layout, rows.observations.n_observations
    encoding = layout.encoding
    assert encoding is not None
    if encoding.spec is None:
        values, gradients = rows.reduce(_plain_effects, estimate)
        order = layout.columns[1:] - 1
        return layout.names[1:], values[order] / count, gradients[order] / count
    names, effects = zip(*_formula_effects(rows, estimate, encoding.spec, x), strict=True)
    values, gradients = _stack(list(effects))
    return list(names), values / count, gradients / count
