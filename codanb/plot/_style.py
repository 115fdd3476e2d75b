"""What all figures share: axes, names, colours and legends."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from .._runtime.typing import Data, Floats
from .._tables import Argument, check_same_rows, read_labels

_MOST_IN_LEGEND = 40
_LEGEND_ROWS = 20


def new_figure(**options: Any) -> Any:
    from matplotlib import pyplot  # picks a backend, which callers with their own axes may not want

    return pyplot.figure(layout="constrained", **options)


def axes(ax: Axes | None, **options: Any) -> Any:
    return new_figure().add_subplot(**options) if ax is None else ax


def text(name: Hashable) -> str:
    """Users' names are shown as they are, never read as mathematics."""
    return str(name).replace("$", r"\$")


def group_name(title: Hashable, level: Hashable) -> str:
    """A number alone would not say what it is of."""
    return text(level if isinstance(level, str) or title is None else f"{title} = {level}")


def part_names(columns: Iterable[Hashable] | None, count: int) -> list[str]:
    return [f"part {j}" for j in range(count)] if columns is None else [*map(text, columns)]


def colours(count: int) -> Any:
    """All different. The style's own, if it has enough: its cycle may be short, or repeat."""
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    own = list(dict.fromkeys(map(to_rgba, cycle)))
    if count <= len(own):
        return own[:count]
    if count <= 10:
        return matplotlib.colormaps["tab10"](np.arange(count))
    if count <= 20:
        return matplotlib.colormaps["tab20"](np.arange(count))
    # Steps of the golden ratio keep neighbours apart.
    places = (np.arange(count) * 0.618034 % 1).argsort().argsort()
    shades = matplotlib.colormaps["turbo"](np.linspace(0, 1, 256))
    return LinearSegmentedColormap.from_list("parts", shades, count)(places)


def dots(count: int) -> dict[str, Any]:
    """Scatter options that stay readable, and keep files small, as points multiply."""
    return {
        "s": float(np.clip(600 / np.sqrt(count), 3, 24)),
        "alpha": float(np.clip(25 / np.sqrt(count), 0.25, 0.8)),
        "linewidths": 0,
        "rasterized": count > 5000,
    }


def draw_rows(ax: Axes, points: Floats, rows: Argument, groups: Data, colour: str) -> None:
    """A dot for each row, in `colour` or in its group's, which `legend_of_labels` then lists."""
    if groups is None:
        ax.scatter(*points.T, color=colour, **dots(len(points)))
        return
    labels = read_labels(groups, "groups")
    check_same_rows(rows, labels)
    palette = np.array(colours(len(labels.levels)))
    order = np.random.default_rng(0).permutation(len(points))  # so that no group covers the others
    ax.scatter(*points[order].T, color=palette[labels.codes[order]], **dots(len(points)))
    if len(palette) <= _MOST_IN_LEGEND:
        for level, shade in zip(labels.levels, palette, strict=True):
            ax.plot(*points[:0].T, "o", color=shade, label=group_name(labels.title, level))


def legend_of_labels(ax: Axes) -> None:
    """List all that has a label, once, even from earlier calls on these axes."""
    named = {
        label: artist
        for artist in [*ax.lines, *ax.patches]
        if (label := str(artist.get_label())) and not label.startswith("_child")
    }
    if named:
        side_legend(ax, list(named.values()), list(named))


def lone_marker(count: int) -> str | None:
    """A line through one point would not show."""
    return "o" if count == 1 else None


def side_legend(ax: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    if len(names) > _MOST_IN_LEGEND:
        return
    legend = ax.legend(
        handles,
        ["-"] * len(names),  # set below, since matplotlib hides labels that start with "_"
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize="small",
        ncols=1 + (len(names) > _LEGEND_ROWS),
    )
    for entry, handle, name in zip(legend.get_texts(), legend.legend_handles, names, strict=True):
        entry.set_text(name)
        if isinstance(handle, PathCollection):  # dots may be too faint to tell apart
            handle.set_alpha(1)
            handle.set_sizes([30])
