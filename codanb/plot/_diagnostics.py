"""Figures for checking a regression, and for choosing one."""

import numpy as np
from matplotlib.axes import Axes

from .. import GLMTuning
from .._runtime.typing import Data, Floats
from .._tables import check_finite, check_same_rows, read_flag, read_table, reject_cells
from ._intervals import Scale, draw_bars, label_rows
from ._style import axes, colours, dots, part_names, side_legend, text

_MOST_BINS = 20


def _binned_means(x: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Over bins of about equal counts. Tied x share a bin, so the order of rows does not matter."""
    count = int(np.clip(np.sqrt(len(x)) / 2, 1, _MOST_BINS))
    edges = np.quantile(x, np.arange(1, count) / count, method="lower")
    bins = np.searchsorted(edges, x)
    sizes = np.bincount(bins)
    across, up = (np.bincount(bins, v)[sizes > 0] / sizes[sizes > 0] for v in (x, values))
    return across, up


def residuals(x: Data, values: Data, *, log: bool = False, ax: Axes | None = None) -> Axes:
    """The `values` from ``fit.residuals(...)`` against `x`, with their means over bins of `x`.

    `x` is one predictor, or the fitted means. A composition's residuals have a colour for each
    part. Under a right model the binned means stay near 0. `log=True` makes `x`'s axis logarithmic.
    """
    errors = read_table(values, "values", vector="column")
    against = read_table(x, "x", vector="column")
    n_parts, is_shared = errors.n_columns, against.n_columns == 1
    if not is_shared:
        against = read_table(x, "x", vector="column", columns=errors.names, n_columns=n_parts)
    check_same_rows(against, errors)
    for table in (against, errors):
        check_finite(table)
    if read_flag(log, "log"):
        reject_cells(against, lambda v: v <= 0, "a value that has no log ({:g})", "Pass log=False.")
    ax, lines = axes(ax), []
    ax.axhline(0, color="0.3", linewidth=0.8)
    across, up = np.broadcast_arrays(against.whole(), errors.whole())
    for own_x, own, colour in zip(across.T, up.T, colours(n_parts), strict=True):
        ax.scatter(own_x, own, color=colour if n_parts > 1 else "0.55", **dots(up.size))
        means = _binned_means(own_x, own)
        lines += ax.plot(*means, "o-", color=colour, markersize=4, markeredgecolor="black")
    title = "fitted value" if not is_shared or against.names is None else text(against.names[0])
    ax.set(xlabel=title, ylabel="residual", xscale="log" if log else "linear")
    if n_parts > 1:
        side_legend(ax, lines, part_names(errors.columns, n_parts))
    return ax


def candidate_scores(result: GLMTuning, ax: Axes | None) -> Axes:
    scores = result.scores
    gap, margin = scores["gap"].to_numpy(), 2 * scores["stderr"].to_numpy()
    rows, scored = np.arange(len(gap)), np.isfinite(gap)
    values = np.column_stack([gap, gap - margin, gap + margin])[scored]
    scale, ax = Scale.of(None, [np.append(values, 0)]), axes(ax)
    scale.prepare(ax, ax.xaxis)
    draw_bars(ax, rows[scored], values, scale, colours(1)[0], 0, 1)
    best = list(scores.index).index(result.best)
    ax.plot(0, best, "*", color="white", markeredgecolor="black", markersize=14)
    for row in rows[~scored]:
        reason = "not fitted" if scores.index[row] in result.failures else "a row is impossible"
        ax.text(0.02, row, reason, color="0.4", va="center", transform=ax.get_yaxis_transform())
    label_rows(ax, list(scores.index))
    ax.set_xlabel("held-out log-likelihood less the best, ± 2 s.e.")
    return ax
