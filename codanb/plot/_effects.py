"""Figures of the effects of parts, for one group or several."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from .._runtime.typing import Data, Floats
from .._tables import read_table
from ._intervals import Scale, draw_band, draw_bars, label_rows, unbounded_key
from ._style import axes, colours, group_name, new_figure, side_legend, text

_MOST_PANELS = 132  # all pairs of 12 parts
_PANEL_INCHES = (2.6, 1.9)
_PANELS_OF_BARS_IN_A_ROW = 4
_NOTE = {"ha": "center", "va": "center", "color": "0.4", "backgroundcolor": "white"}


class _Effects(NamedTuple):
    """One group's rows of a frame."""

    name: str | None
    values: Floats  # estimate, lower and upper
    index: Any  # without the group


def _read_groups(frame: Data, name: str, estimate: str, depth: int) -> list[_Effects]:
    """`depth` index levels say what each effect is of. One more, outside them, is the group."""
    table = read_table(frame, name, columns=[estimate, "lower", "upper"], n_columns=3)
    values, index = table.whole(), table.index
    if index is None or index.nlevels == depth:
        return [_Effects(None, values, index)]
    if index.nlevels != depth + 1:
        raise ValueError(
            f"{name} has the index levels {list(index.names)}, but this figure shows {depth}, "
            "within groups. Select rows with .loc, or use plot.reallocations for pairs of parts."
        )
    codes, levels = index.get_level_values(0).factorize()
    return [
        _Effects(group_name(index.names[0], level), values[rows], index[rows].droplevel(0))
        for code, level in enumerate(levels)
        for rows in [codes == code]
    ]


def _legend(owner: Any, handles: Sequence[Any], groups: Sequence[_Effects]) -> None:
    named = [(h, g.name) for h, g in zip(handles, groups, strict=True) if g.name is not None]
    if entries := named + unbounded_key(group.values for group in groups):
        side_legend(owner, *zip(*entries, strict=True))


def _draw_forest(
    ax: Axes, groups: Sequence[_Effects], labels: Sequence[Sequence[Hashable]], scale: Scale
) -> list[Any]:
    """A row for each label, shared by the groups that have it."""
    distinct = dict.fromkeys(label for own in labels for label in own)
    names = list(labels[0]) if len(groups) == 1 else list(distinct)  # names may repeat
    place, handles = {label: row for row, label in enumerate(names)}, []
    for g, (group, colour) in enumerate(zip(groups, colours(len(groups)), strict=True)):
        rows = range(len(names)) if list(labels[g]) == names else [place[i] for i in labels[g]]
        handles.append(draw_bars(ax, np.array(rows), group.values, scale, colour, g, len(groups)))
    label_rows(ax, names)
    return handles


def part_effects(effects: Data, *, ax: Axes | None = None) -> Axes:
    """A forest plot of the frame from ``fit.part_effects()``, with a colour for each group.

    An infinite interval is dotted, and runs off the axes.
    """
    groups = _read_groups(effects, "effects", "coef", 1)
    scale, ax = Scale.of(None, (group.values for group in groups)), axes(ax)
    scale.prepare(ax, ax.xaxis)
    labels = [
        [f"part {j}" for j in range(len(values))] if index is None else index
        for _, values, index in groups
    ]
    _legend(ax, _draw_forest(ax, groups, labels, scale), groups)
    ax.set_xlabel("coefficient of log(part)")
    return ax


def _amounts(index: Any) -> Floats:
    if index is None or (amounts := index.get_level_values(-1)).dtype.kind not in "iuf":
        raise ValueError(
            "moves has no amounts. Pass the frame that reallocate returns, or use "
            "plot.reallocations for pairs of parts."
        )
    return np.asarray(amounts, dtype=np.float64)


def reallocation(moves: Data, *, scale: str | None = None, ax: Axes | None = None) -> Axes:
    """The curve and band of a frame from ``fit.reallocate(...)``, or of a dict of them by name.

    Each group has its own curve. Moves that are not feasible leave a gap, and infinite intervals
    are dotted. With ``scale=fit.link_scale``, effects under a log or logit link show as ratios.
    """
    curves = []
    for name, frame in moves.items() if isinstance(moves, dict) else [(None, moves)]:
        for group in _read_groups(frame, "moves", "effect", 1):
            words = [text(name)] if isinstance(moves, dict) else []
            words += [] if group.name is None else [group.name]
            curves.append(group._replace(name=", ".join(words) or None))
    if not curves:
        raise ValueError("moves is an empty dict. Pass at least one frame from reallocate.")
    amounts = [_amounts(curve.index) for curve in curves]
    axis, ax = Scale.of(scale, (curve.values for curve in curves)), axes(ax)
    # A lone curve follows the axes' own cycle, so that several calls can share them.
    palette = colours(len(curves)) if len(curves) > 1 else [None]
    axis.prepare(ax, ax.yaxis)
    lines = [
        draw_band(ax, x, curve.values, axis, colour)
        for x, curve, colour in zip(amounts, curves, palette, strict=True)
    ]
    ax.set(xlabel="amount moved", ylabel=axis.title)
    _legend(ax, lines, curves)
    return ax


def _only(groups: Sequence[_Effects], *labels: Hashable) -> list[_Effects]:
    """The rows whose first index levels hold these labels."""
    found = []
    for name, values, index in groups:
        rows = np.all([index.isin([label], level=i) for i, label in enumerate(labels)], axis=0)
        found.append(_Effects(name, values[rows], index[rows]))
    return found


def _arrange(groups: Sequence[_Effects], has_amounts: bool) -> list[list[tuple[Hashable, ...]]]:
    """Rows of panels. Each is for a source and a target, or without amounts for a source."""
    keys = dict.fromkeys(row[: 2 if has_amounts else 1] for g in groups for row in g.index)
    if len(keys) > _MOST_PANELS:
        raise ValueError(
            f"moves would take {len(keys):,} panels, and {_MOST_PANELS} is the most. Select the "
            "parts that matter, as in moves.query('source in @parts and target in @parts')."
        )
    if has_amounts:
        sources = dict.fromkeys(source for source, _ in keys)
        return [[key for key in keys if key[0] == source] for source in sources]
    width = _PANELS_OF_BARS_IN_A_ROW
    return [list(keys)[start : start + width] for start in range(0, len(keys), width)]


def reallocations(
    moves: Data, *, scale: str | None = None, figure: FigureBase | None = None
) -> Any:
    """The frame from ``fit.reallocations(...)`` as small multiples, all on one scale.

    With a sequence of amounts, each pair of parts has a panel like `reallocation`. With a single
    amount, each source has a forest plot of its targets. Groups have colours.

    Parameters
    ----------
    moves : frame
        Or some of its rows, with all the levels of its index.
    scale : "log", "logit" or None
        ``fit.link_scale`` shows effects as ratios of means, or of odds, where they are such.
    figure : Figure or SubFigure, optional
        An empty one, with ``layout="constrained"``.

    Returns
    -------
    A 2-d array of axes.
    """
    levels = list(getattr(getattr(moves, "index", None), "names", ()))
    has_amounts = levels[-3:] == ["source", "target", "amount"]
    if not has_amounts and levels[-2:] != ["source", "target"]:
        raise ValueError(
            "moves is not indexed by source and target. Pass the frame that reallocations returns; "
            "select rows with a list, as in .loc[['sleep']], which keeps the index's levels."
        )
    groups = _read_groups(moves, "moves", "effect", 3 if has_amounts else 2)
    axis, grid = Scale.of(scale, (group.values for group in groups)), _arrange(groups, has_amounts)
    shape = len(grid), max(map(len, grid))
    if figure is None:
        width, height = _PANEL_INCHES
        if not has_amounts:
            height = max(height, 0.25 * len(groups[0].index.unique(1)) + 0.5)
        figure = new_figure(figsize=(width * shape[1] + 1.2, height * shape[0] + 0.5))
    panels = figure.subplots(*shape, sharex=True, sharey=has_amounts, squeeze=False)
    for keys, row in zip(grid, panels, strict=True):
        for key, ax in zip(keys, row, strict=False):
            own = _only(groups, *key)
            axis.prepare(ax, ax.yaxis if has_amounts else ax.xaxis)
            if has_amounts:
                handles = [
                    draw_band(ax, _amounts(group.index), group.values, axis, colour)
                    for group, colour in zip(own, colours(len(own)), strict=True)
                ]
            else:
                handles = _draw_forest(ax, own, [g.index.get_level_values(1) for g in own], axis)
            if all(np.isnan(group.values).all() for group in own):
                ax.text(0.5, 0.5, "not feasible", _NOTE, transform=ax.transAxes)
            title = " to ".join(map(text, key)) if has_amounts else f"from {text(key[0])} to"
            ax.set_title(title, fontsize="medium", y=1)  # a given height saves much time
        for ax in row[len(keys) :]:
            ax.set_visible(False)
    for above, below in zip(panels[:-1].flat, panels[1:].flat, strict=True):
        above.tick_params(labelbottom=not below.get_visible())
    figure.supxlabel("amount moved" if has_amounts else axis.title, fontsize="medium")
    if has_amounts:
        figure.supylabel(axis.title, fontsize="medium")
    _legend(panels[0, len(grid[0]) - 1], handles, groups)
    return panels
