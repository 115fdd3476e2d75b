"""Figures for the zero-sum lasso."""

import numpy as np
from matplotlib.axes import Axes

import codanb

from .._tables import read_count
from ._style import axes, colours, lone_marker, part_names, side_legend

_MOST_COUNTS = 8  # on the upper axis


def _penalty_axis(ax: Axes, fit: codanb.LassoResult) -> None:
    """The penalty falls to the right, and the upper axis counts the parts that it selects."""
    path = fit.path
    ax.axvline(fit.penalty, color="0.3", linewidth=0.8, linestyle="--")
    ax.set(xscale="log", xlabel=f"penalty (chosen: {fit.penalty:.3g})")
    ax.xaxis.set_inverted(True)
    logs = np.log(path.index.to_numpy())
    even = np.linspace(logs[0], logs[-1], _MOST_COUNTS)
    shown = path.iloc[np.unique(np.abs(logs - even[:, None]).argmin(axis=1))]
    counts = ax.secondary_xaxis("top")
    counts.set_ticks(shown.index, [str(count) for count in np.count_nonzero(shown, axis=1)])
    counts.tick_params(which="minor", top=False, labeltop=False)
    counts.set_xlabel("parts selected")


def lasso_path(fit: codanb.LassoResult, *, max_names: int = 10, ax: Axes | None = None) -> Axes:
    """Each part's coefficient against the penalty, with a dashed line at the chosen one.

    The `max_names` largest coefficients there are coloured and named; the other parts are grey.
    """
    path, coef = fit.path, fit.coef.to_numpy()
    penalties, values = path.index.to_numpy(), path.to_numpy()
    count = min(read_count(max_names, "max_names", least=0), int(np.count_nonzero(coef)))
    named = sorted(np.argsort(-np.abs(coef))[:count], key=lambda j: -coef[j])
    others = np.setdiff1d(np.flatnonzero(values.any(axis=0)), named).astype(int)
    ax, marker = axes(ax), lone_marker(len(penalties))
    ax.plot(penalties, values[:, others], color="0.8", linewidth=0.7, marker=marker)
    ax.axhline(0, color="0.3", linewidth=0.8)
    lines = [
        ax.plot(penalties, values[:, j], color=colour, marker=marker)[0]
        for j, colour in zip(named, colours(count), strict=True)
    ]
    _penalty_axis(ax, fit)
    ax.set(ylabel="coefficient of log(part)")
    if named:
        names = part_names(fit.part_names, len(coef))
        side_legend(ax, lines, [names[j] for j in named])
    return ax


def lasso_scores(fit: codanb.LassoResult, *, ax: Axes | None = None) -> Axes:
    """The held-out deviance against the penalty, with a band of one standard error.

    A dot marks the least deviance, and a dashed line the chosen penalty.
    """
    scores = fit.scores
    if scores is None:
        raise ValueError(
            "fit has a single penalty, so it was not cross-validated. Fit again with a sequence "
            "of penalties, or with the default."
        )
    penalties = scores.index.to_numpy()
    deviance, stderr = (
        scores[name].where(np.isfinite).to_numpy() for name in ("deviance", "stderr")
    )
    ax = axes(ax)
    (line,) = ax.plot(penalties, deviance)
    colour = line.get_color()
    ax.fill_between(
        penalties, deviance - stderr, deviance + stderr, color=colour, alpha=0.2, linewidth=0
    )
    ax.plot(scores.deviance.idxmin(), scores.deviance.min(), "o", color=colour)
    _penalty_axis(ax, fit)
    ax.set(ylabel=f"held-out {'squared error' if fit.family == 'gaussian' else 'deviance'}")
    return ax
