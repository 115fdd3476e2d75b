"""The columns that a composition adds to a design: its coordinates, and those of each group."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._fitting.design import Design, Whitened, check_enough_rows, symmetric, whiten
from .._fitting.layout import Layout, Wording
from .._fitting.observations import Observations
from .._fitting.result import Group
from .._fitting.source import Chunk, open_rows
from .._runtime.typing import Data, Floats, Ints
from .._tables import Labels, Table, check_finite, read_labels, reject_absent_parts
from .._tables.names import quote
from .coordinates import Coordinates

_LISTED_PARTS = 6
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class CompositionTerms:
    """The coordinates; then for groups after the first, their intercepts and their extra slopes."""

    coordinates: Coordinates | None
    by: Hashable = None  # the name of the grouping
    groups: tuple[Hashable, ...] = ()
    own_intercepts: tuple[int, ...] = ()  # the groups that no covariate gives one already
    shared_intercepts: tuple[int, ...] = ()  # the covariates' terms that give the others theirs

    @property
    def _coordinate_names(self) -> list[Hashable]:
        return [] if self.coordinates is None else self.coordinates.terms

    @property
    def names(self) -> tuple[Hashable, ...]:
        own, groups = self._coordinate_names, [f"{self.by}[{group}]" for group in self.groups]
        slopes = [f"{name}:{group}" for group in groups[1:] for name in own]
        return (*own, *(groups[g] for g in self.own_intercepts), *slopes)

    def slopes(self, group: int) -> Ints:
        """Positions among `names` of the first group's slopes, or of what a later one adds."""
        count = len(self._coordinate_names)
        return np.arange(count) + (group * count + len(self.own_intercepts) if group else 0)

    def layout(self, observations: Observations) -> Layout:
        encoding = observations.encoding
        if self.coordinates is None:
            return Layout("covariates", encoding, self.names)
        # Presence can follow from other terms, as it does for a part that is never zero.
        first = len(self._coordinate_names) - len(self.coordinates.indicated)
        optional = [
            i for g in range(len(self.groups) or 1) for i in self.slopes(g)[first:].tolist()
        ]
        return Layout(
            "the design", encoding, self.names, tuple(optional), self.coordinates.resolution
        )

    def attach(self, observations: Observations, scores: Floats | None = None) -> Observations:
        """Observations whose chunks have these columns. `scores` are coordinates found already."""
        own = self.coordinates
        if own is not None and own.kind == "ilr" and own.basis is None and not self.groups:
            return replace(observations, derive=None)
        return replace(observations, derive=partial(self._derive, scores))

    def _derive(self, scores: Floats | None, found: Observations, rows: slice | Ints) -> Floats:
        if scores is not None:
            values = scores[rows]
        elif self.coordinates is None or found.parts is None:
            values = np.empty((rows.stop - rows.start if isinstance(rows, slice) else len(rows), 0))
        else:
            cells = found.parts.source[rows]
            values = self.coordinates.apply(Table("parts", cells, cells.shape), 1)
        if found.by is None:
            return values
        members = found.by.codes[rows, None] == np.arange(len(self.groups))
        slopes = (members[:, 1:, None] * values[:, None]).reshape(len(values), -1)
        return np.hstack([values, members[:, self.own_intercepts], slopes])

    def change(self, design: Design, amounts: Floats, group: int) -> Floats:
        """How a row of the design in this group changes, for each row of changes to coordinates."""
        first = design.layout.first_derived
        own = design.change(first + self.slopes(0), amounts)
        return own + design.change(first + self.slopes(group), amounts) if group else own

    def test_groups(self, layout: Layout, covariates: list[Group]) -> list[Group]:
        """A term's test covers its interactions too, so that no test depends on the baseline."""
        first = len(layout.names) - len(layout.derived)
        own = (first + self.slopes(0)).tolist()
        extra = [first + i for g in range(1, len(self.groups)) for i in self.slopes(g).tolist()]
        between = [first + len(own) + i for i in range(len(self.own_intercepts))] + extra
        found: list[Group] = [
            (name, [*at, *between] if set(at) & set(self.shared_intercepts) else at)
            for name, at in covariates
        ]
        found += [] if self.shared_intercepts else [(self.by, between)]
        return [*found, ("parts", own + extra), (f"parts:{self.by}", extra)]

    def read_groups(self, by: Data, n_rows: int) -> Labels | None:
        """New rows' groups, coded as the fit's. One label serves every row."""
        if (by is None) != (not self.groups):
            raise ValueError(
                f"The fit has slopes by {quote(self.by)}. Pass each row's group as by=."
                if by is None
                else "The fit has no groups. Leave by out, or fit again with it."
            )
        if by is None:
            return None
        labels = read_labels(
            [by] * n_rows
            if isinstance(by, Hashable) and by in self.groups or np.isscalar(by)
            else by,
            "by",
        )
        known = {group: code for code, group in enumerate(self.groups)}
        codes = np.array([known.get(level, -1) for level in labels.levels])[labels.codes]
        if codes.min() < 0:
            row = int(codes.argmin())
            raise ValueError(
                f"by has the unseen group {quote(labels.levels[labels.codes[row]])} at "
                f"{labels.describe_row(row)}. The fit knows only {list(self.groups)!r:.300}."
            )
        return replace(labels, codes=codes, levels=self.groups)


def _group_sizes(chunk: Chunk, count: int) -> tuple[Ints]:
    assert chunk.observations.by is not None
    return (np.bincount(chunk.observations.by.codes[chunk.rows], chunk.frequencies, count),)


def _sources(data: Whitened) -> tuple[int, ...]:
    """The covariates' terms from which the columns that a design has dropped follow."""
    layout, dropped, moments = (
        data.design.layout,
        list(data.design.dropped),
        symmetric(data.moments),
    )
    kept = layout.columns[data.design.kept]
    combinations = np.linalg.solve(moments[np.ix_(kept, kept)], moments[kept][:, dropped])
    involved = data.design.kept[(np.abs(combinations) > _NEGLIGIBLE).any(axis=1)]
    return tuple(i for i in involved.tolist() if 0 < i < len(layout.names) - len(layout.derived))


def composition_terms(
    coordinates: Coordinates | None, observations: Observations, workers: int | None
) -> CompositionTerms:
    by = observations.by
    if by is None:
        return CompositionTerms(coordinates)
    if len(by.levels) == 1:
        raise ValueError(f"by is always {quote(by.levels[0])}. Leave it out.")
    (sizes,) = open_rows(observations, workers, 2).reduce(_group_sizes, len(by.levels))
    least = 1 if coordinates is None else len(coordinates.terms) - len(coordinates.indicated) + 1
    if sizes.min() < least:
        raise ValueError(
            f"by has {sizes.min():.0f} row(s) in the group {quote(by.levels[sizes.argmin()])}, too "
            f"few for its own {least} coefficients. Merge it with another group."
        )
    title = "group" if by.title is None else by.title
    terms = CompositionTerms(None, title, by.levels, tuple(range(1, len(by.levels))))
    if observations.covariates is not None:
        layout = replace(terms.layout(observations), optional=tuple(range(len(terms.names))))
        rows = open_rows(terms.attach(observations), workers, layout.width, layout.n_columns)
        data = whiten(rows, Wording(layout), partial(_validate, observations, None))
        dropped = data.design.dropped
        own = [g for g in terms.own_intercepts if layout.first_derived + g - 1 not in dropped]
        terms = replace(terms, own_intercepts=tuple(own), shared_intercepts=_sources(data))
    return replace(terms, coordinates=coordinates)


def whiten_terms(
    terms: CompositionTerms, observations: Observations, workers: int | None
) -> Whitened:
    """For observations that `terms` is attached to."""
    layout = terms.layout(observations)
    layout.check_names()
    check_enough = partial(
        check_enough_rows, observations.arguments[0].name, observations.n_observations
    )
    check_enough(layout.n_columns - len(layout.optional))
    rows = open_rows(observations, workers, layout.width, layout.n_columns)
    wording = Wording(layout, partial(_name_parts, terms, observations.parts))
    data = whiten(rows, wording, partial(_validate, observations, terms.coordinates))
    check_enough(data.design.n_columns)
    return data


def _validate(observations: Observations, coordinates: Coordinates | None) -> None:
    if observations.parts is not None and coordinates is not None:
        parts = observations.in_use(observations.parts)
        if observations.spread is None:
            coordinates.check(parts, None)
        reject_absent_parts(parts)
    if observations.numeric is not None:
        check_finite(observations.in_use(observations.numeric))


def _name_parts(terms: CompositionTerms, parts: Table | None, combination: Floats) -> str:
    """Which parts are behind a combination of the terms, since coordinates mix them all."""
    coordinates, on_coordinates = terms.coordinates, combination[None, terms.slopes(0)]
    if groups := [g for g in range(1, len(terms.groups)) if combination[terms.slopes(g)].any()]:
        where = (
            "some group" if on_coordinates.any() else f"the group {quote(terms.groups[groups[0]])}"
        )
        return f" (the parts vary too little in {where} for its own slopes: merge parts or groups)"
    if coordinates is None or parts is None or coordinates.reduction is not None:
        return ""
    if coordinates.kind == "raw":
        dropped = parts.describe_column(0)
        remark = f"they leave a nearly constant share for {dropped}, which is dropped"
        return f" ({remark}; put a part that varies first)" if on_coordinates.all() else ""
    weights = np.abs(coordinates.to_parts(on_coordinates)[0])
    involved = np.flatnonzero(weights > 1e-4 * weights.max()).tolist()
    listed = ", ".join(f"{parts.describe_column(part):.47}" for part in involved[:_LISTED_PARTS])
    more = f" and {len(involved) - _LISTED_PARTS} more" if len(involved) > _LISTED_PARTS else ""
    return f" (made from parts' {listed}{more})" if involved else ""
