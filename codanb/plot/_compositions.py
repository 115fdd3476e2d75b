"""Figures of compositions themselves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .. import closure, frechet_mean
from .._runtime.typing import Data
from .._tables import Table, read_grid, read_parts
from ._style import axes, colours, dots, lone_marker, part_names, side_legend, text

_MOST_SEPARATE_BARS = 40


def _triangle(parts: Table, ax: Axes | None, colour: str) -> Axes:
    if parts.n_columns != 3:
        raise ValueError(
            f"y has {parts.n_columns} parts, but a triangle shows 3. Pick three, or add some up."
        )
    if ax is not None and ax.name != "ternary":
        raise ValueError('ax is not a triangle. Make it with add_subplot(projection="ternary").')
    triangle = axes(ax, projection="ternary")
    triangle.scatter(*closure(parts.values).T, color=colour, **dots(parts.n_rows))
    top, left, right = part_names(parts.columns, 3)
    triangle.set(tlabel=top, llabel=left, rlabel=right)
    triangle.grid(alpha=0.3)
    return triangle


def ternary(
    y: Data, fitted: Data = None, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Three-part compositions `y` in a triangle, with a curve through the rows of `fitted`.

    Order `fitted` along its predictor. `label` names the curve in a legend. An `ax` of your own
    needs ``projection="ternary"``.
    """
    parts = read_parts(y, "y", zeros=True)
    ax = _triangle(parts, ax, "0.45")
    if fitted is not None:
        curve = read_parts(fitted, "fitted", zeros=True, columns=parts.columns, n_columns=3)
        ax.plot(
            *closure(curve.values).T,
            linewidth=2,
            marker=lone_marker(curve.n_rows),
            label=None if label is None else text(label),
        )
        if label is not None:
            named = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
            side_legend(ax, named, [str(line.get_label()) for line in named])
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
