"""Figures of compositions themselves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from .. import PredictionRegion, closure, frechet_mean
from .._runtime.typing import Data, Floats
from .._tables import Table, read_flag, read_grid, read_parts
from ._style import (
    axes,
    colours,
    draw_rows,
    legend_of_labels,
    lone_marker,
    part_names,
    side_legend,
    text,
)

_MOST_SEPARATE_BARS = 40
_MOST_REGIONS = 2000
_MOST_OUTLINED = 10
_OUTLINE_POINTS = 361
_LARGEST_RADIUS = np.pi / 2 - 1e-6  # at a right angle, a rim can miss the triangle altogether


def _triangle(parts: Table, ax: Axes | None, colour: str, groups: Data = None) -> Axes:
    if parts.n_columns != 3:
        raise ValueError(
            f"y has {parts.n_columns} parts, but a triangle shows 3. Pick three, or add some up."
        )
    if ax is not None and ax.name != "ternary":
        raise ValueError('ax is not a triangle. Make it with add_subplot(projection="ternary").')
    triangle = axes(ax, projection="ternary")
    draw_rows(triangle, closure(parts.values), parts, groups, colour)
    top, left, right = part_names(parts.columns, 3)
    triangle.set(tlabel=top, llabel=left, rlabel=right)
    triangle.grid(alpha=0.3)
    return triangle


def _outlines(centres: Floats, radius: float) -> Floats:
    """The edge of the region around each closed row, as an array (rows, points, 3).

    The roots of the shares lie on a sphere, where a region is a cap. Where its rim leaves the
    triangle, a share of 0 keeps the outline on the triangle's side and inside the cap.
    """
    roots, radius = np.sqrt(centres), min(radius, _LARGEST_RADIUS)
    first = np.cross(roots, np.eye(3)[roots.argmin(axis=1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    turn = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS)[:, None]
    sideways = np.cos(turn) * first[:, None] + np.sin(turn) * np.cross(roots, first)[:, None]
    rim = np.cos(radius) * roots[:, None] + np.sin(radius) * sideways
    return closure(np.maximum(rim, 0.0) ** 2)


def _draw_regions(ax: Any, centres: Floats, region: PredictionRegion, colour: Any) -> None:
    """One path, so that regions which overlap are no darker."""
    corners = ax.transProjection.transform(np.eye(3))
    outlines = _outlines(centres, region.radius) @ corners
    path = Path.make_compound_path(*(Path(outline, closed=True) for outline in outlines))
    edge = colour if len(centres) <= _MOST_OUTLINED else "none"
    label = f"{100 * region.level:g}% region"
    # add_patch would walk the path in Python, for limits that a triangle does not need.
    ax.add_artist(PathPatch(path, facecolor=to_rgba(colour, 0.15), edgecolor=edge, label=label))


def ternary(
    y: Data,
    fitted: Data = None,
    *,
    groups: Data = None,
    region: PredictionRegion | None = None,
    join: bool = True,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Three-part compositions `y` in a triangle, with a curve through the rows of `fitted`.

    Parameters
    ----------
    y : (n, 3) array or frame
    fitted : (m, 3) array or frame, optional
        In the order of its predictor.
    groups : (n,) labels, optional
        Each group's rows of `y` have a colour.
    region : PredictionRegion, optional
        Shades the region around each row of `fitted`, for up to 2,000 rows. It must have been made
        from these three parts.
    join : bool
        False marks the rows of `fitted` instead of joining them.
    label : str, optional
        Names the curve in a legend.
    ax : Axes, optional
        It needs ``projection="ternary"``.
    """
    parts, join = read_parts(y, "y", zeros=True), read_flag(join, "join")
    if region is not None and (fitted is None or not isinstance(region, PredictionRegion)):
        raise ValueError("region must come from prediction_region, with its centres as fitted.")
    ax = _triangle(parts, ax, "0.45", groups)
    if fitted is not None:
        curve = read_parts(fitted, "fitted", zeros=True, columns=parts.columns, n_columns=3)
        if region is not None and curve.n_rows > _MOST_REGIONS:
            raise ValueError(
                f"fitted has {curve.n_rows:,} rows, but at most {_MOST_REGIONS:,} regions are "
                "drawn. Predict on a grid of the predictor."
            )
        centres = closure(curve.values)
        (line,) = ax.plot(
            *centres.T,
            color=None if groups is None else "black",
            linewidth=2 if join else 0,
            marker=lone_marker(curve.n_rows) if join else "D",
            label=None if label is None else text(label),
        )
        if region is not None:
            _draw_regions(ax, centres, region, line.get_color())
    if any(option is not None for option in (groups, region, label)):
        legend_of_labels(ax)
    return ax


def frechet_path(
    y: Data,
    alpha: Data = None,
    *,
    weights: Data = None,
    close_powers: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The Fréchet mean of `y` as `alpha` runs from -1 to 1, or from 0.05 if there are zeros.

    Three parts are drawn in a triangle, among the rows. Other numbers of parts, or an ordinary
    `ax`, give each part's share against alpha.
    """
    parts = read_parts(y, "y", zeros=True)
    if alpha is None:
        alpha = np.arange(-20 if parts.values.all() else 1, 21) / 20
    alphas = np.sort(read_grid(alpha, "alpha")[0])
    path = np.asarray(frechet_mean(y, alphas, weights=weights, close_powers=close_powers))
    in_triangle = parts.n_columns == 3 if ax is None else ax.name == "ternary"
    if not in_triangle:
        ax = axes(ax)
        lines = [
            ax.plot(alphas, shares, color=colour, marker=lone_marker(len(alphas)))[0]
            for shares, colour in zip(path.T, colours(parts.n_columns), strict=True)
        ]
        ax.set(xlabel="α", ylabel="share in the Fréchet mean")
        side_legend(ax, lines, part_names(parts.columns, parts.n_columns))
        return ax
    ax = _triangle(parts, ax, "goldenrod")
    ax.plot(*path.T, "--", color="C2")
    marked = sorted({0, int(np.abs(alphas).argmin()), len(alphas) - 1})
    marks = [
        ax.plot(*path[[i]].T, shape, color="black")[0]
        for i, shape in zip(marked, "s^o", strict=False)
    ]
    side_legend(ax, marks, [f"α = {alphas[i]:g}" for i in marked])
    return ax


def bars(y: Data, *, ax: Axes | None = None) -> Axes:
    """A stacked bar for each closed row of `y`. More than 40 bars are drawn without gaps."""
    parts = read_parts(y, "y", zeros=True)
    shares, rows = closure(parts.values), np.arange(parts.n_rows)
    tops = shares.cumsum(axis=1)
    ax = axes(ax)
    separate = parts.n_rows <= _MOST_SEPARATE_BARS
    layers = []
    for top, share, colour in zip(tops.T, shares.T, colours(parts.n_columns), strict=True):
        if separate:
            layers.append(ax.bar(rows, share, bottom=top - share, color=colour))
        else:
            edges = np.arange(parts.n_rows + 1) - 0.5
            low, high = np.append(top - share, 0), np.append(top, 0)
            layers.append(ax.fill_between(edges, low, high, step="post", color=colour, linewidth=0))
    ax.set(ylim=(0, 1), xlim=(-0.5, parts.n_rows - 0.5), xlabel="row", ylabel="share")
    if separate and parts.index is not None:
        names = ["" if name is None else text(name) for name in parts.index]
        ax.set_xticks(rows, names, rotation=90 * (sum(map(len, names)) > 40))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    side_legend(ax, layers[::-1], part_names(parts.columns, parts.n_columns)[::-1])
    return ax
