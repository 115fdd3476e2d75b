"""Figures for regressions whose response is a composition."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from .. import GLMTuning, ICEResult, TuningResult, closure
from .._runtime.typing import Data
from .._tables import check_same_rows, find_part, read_count, read_parts, read_table, read_vector
from .._tables.rowwise import broadcast, read_pair
from ._diagnostics import candidate_scores
from ._intervals import Scale, draw_band
from ._style import axes, colours, dots, lone_marker, part_names, side_legend, text

_MOST_TICKS = 11
_INTERVAL = ("mean", "lower", "upper")


def ice(
    result: ICEResult, *, part: Hashable = None, max_curves: int = 30, ax: Axes | None = None
) -> Axes:
    """The mean curve of each part, or of one `part`, over those of up to `max_curves` rows."""
    n_rows, _, n_parts = result.curves.shape
    columns = getattr(result.mean, "columns", None)
    names, palette = part_names(columns, n_parts), colours(n_parts)
    shown = range(n_parts) if part is None else [find_part(part, "part", columns, n_parts)]
    n_curves = min(n_rows, read_count(max_curves, "max_curves", least=0))
    order = result.grid.argsort()
    grid, mean = result.grid[order], np.asarray(result.mean)[order]
    curves = result.curves[np.linspace(0, n_rows - 1, n_curves).astype(int)][:, order]
    ax, lines = axes(ax), []
    for j in shown:
        ax.plot(grid, curves[:, :, j].T, color=palette[j], alpha=0.15, linewidth=0.6)
        lines += ax.plot(
            grid,
            mean[:, j],
            color=palette[j],
            linewidth=2.2,
            zorder=3,
            marker=lone_marker(len(grid)),
        )
    named = not isinstance(result.feature, int)
    ax.set_xlabel(text(result.feature) if named else f"feature {result.feature}")
    ax.set_ylabel("predicted share" if n_parts > 1 else "prediction")
    if n_parts > 1:
        side_legend(ax, lines, [names[j] for j in shown])
    return ax


def fitted_shares(
    x: Data,
    interval: Data,
    *,
    observed: tuple[Data, Data] | None = None,
    part: Hashable = None,
    ax: Axes | None = None,
) -> Axes:
    """The curve and band of each part, or of one `part`, from ``fit.mean_interval(grid)``.

    `x` is the predictor that varies along the grid. ``observed=(x, y)`` adds rows of data as dots.
    """
    outer = getattr(getattr(interval, "columns", None), "levels", [()])[0]
    if not set(_INTERVAL) <= set(outer):
        raise ValueError(
            "interval must be the frame that mean_interval returns for a composition, with the "
            "columns mean, lower and upper for each part."
        )
    along, tables = read_vector(x, "x"), [read_table(interval[c], "interval") for c in _INTERVAL]
    check_same_rows(along, tables[0])
    columns, n_parts = tables[0].columns, tables[0].n_columns
    shown = range(n_parts) if part is None else [find_part(part, "part", columns, n_parts)]
    is_numbered = list(columns) == list(range(n_parts))
    names, palette = part_names(None if is_numbered else columns, n_parts), colours(n_parts)
    if observed is not None:
        if not isinstance(observed, tuple | list) or len(observed) != 2:
            raise ValueError("observed must be a pair (x, y): the predictor, and the parts.")
        seen = read_vector(observed[0], "observed x")
        y = read_parts(observed[1], "observed y", zeros=True, columns=columns, n_columns=n_parts)
        check_same_rows(seen, y)
        shares = closure(y.values)
    values, ax, lines = np.stack([table.whole() for table in tables], axis=2), axes(ax), []
    for j in shown:
        if observed is not None:
            ax.scatter(seen.values, shares[:, j], color=palette[j], **dots(y.n_rows * len(shown)))
        lines.append(draw_band(ax, along.whole()[:, 0], values[:, j], Scale(None, 1), palette[j]))
    ax.set(xlabel="x" if along.names is None else text(along.names[0]), ylabel="mean share")
    side_legend(ax, lines, [names[j] for j in shown])
    return ax


def tuning(result: TuningResult | GLMTuning, *, ax: Axes | None = None) -> Axes:
    """The scores of a tuning, with a star on the best.

    For α-kNN and α-kernel they are a heat map, in which infinite scores are grey. For `tune_glm`,
    each candidate has its gap to the best, with two standard errors either way.
    """
    if isinstance(result, GLMTuning):
        return candidate_scores(result, ax)
    sizes = getattr(result, f"{result.parameter}_grid")
    rows, columns = result.alpha_grid.argsort(), sizes.argsort()
    scores = np.asarray(result.scores)[rows][:, columns]
    ax = axes(ax)
    ax.set_facecolor("0.85")
    # Most of the colours go to the scores near the best.
    norm = PowerNorm(0.5)
    image = ax.imshow(np.ma.masked_invalid(scores), origin="lower", aspect="auto", norm=norm)
    ax.figure.colorbar(image, ax=ax, label=f"mean {result.loss.upper()} divergence")
    best_row = np.searchsorted(result.alpha_grid[rows], result.alpha)
    best_column = np.searchsorted(sizes[columns], getattr(result, result.parameter))
    ax.plot(best_column, best_row, "*", color="white", markeredgecolor="black", markersize=14)
    for axis, values in ((ax.xaxis, sizes[columns]), (ax.yaxis, result.alpha_grid[rows])):
        ticks = range(0, len(values), -(-len(values) // _MOST_TICKS))
        axis.set_ticks(ticks, [f"{float(f'{values[i]:.3g}'):g}" for i in ticks])
    ax.set(xlabel=result.parameter, ylabel="α")
    return ax


def observed_predicted(y: Data, fitted: Data, *, log: bool = False, ax: Axes | None = None) -> Axes:
    """Predicted against observed shares, in a colour for each part.

    `log=True` spreads out small parts. Its axes turn linear below the least positive observed
    share, so that zeros stay in view.
    """
    tables = broadcast(*read_pair(y, fitted, ("y", "fitted"), True, None))
    observed, predicted = (closure(table.values) for table in tables)
    n_parts = observed.shape[1]
    ax = axes(ax)
    clouds = [
        ax.scatter(observed[:, j], predicted[:, j], color=colour, **dots(observed.size))
        for j, colour in enumerate(colours(n_parts))
    ]
    both = np.concatenate([observed, predicted])
    if log:
        least = 10 ** np.floor(np.log10(observed[observed > 0].min()))
        ax.set_xscale("symlog", linthresh=least)
        ax.set_yscale("symlog", linthresh=least)
    ends = [both.min(), both.max()]
    ax.plot(ends, ends, color="0.3", linewidth=0.8)
    ax.set(xlabel="observed share", ylabel="predicted share", box_aspect=1)
    side_legend(ax, clouds, part_names(tables[0].columns, n_parts))
    return ax
