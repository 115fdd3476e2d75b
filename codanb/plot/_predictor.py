"""Figures for reductions, and for regressions whose predictor is a composition."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

import codanb

from .._runtime.typing import Data
from .._tables import read_count, read_table
from .._tables.partitions import is_distributed
from ._style import axes, dots, draw_rows, legend_of_labels, part_names


def scree(fit: codanb.Reduction, *, ax: Axes | None = None) -> Axes:
    """Each component's explained ratio as a bar, and their running total as a line."""
    ratios = np.asarray(fit.explained_ratio)
    numbers = np.arange(1, len(ratios) + 1)
    ax = axes(ax)
    ax.bar(numbers, ratios, label="each")
    ax.plot(numbers, ratios.cumsum(), "o-", color="C1", label="in all")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="component", ylabel="explained", ylim=(0, 1.04))
    ax.legend(frameon=False, loc="center right")
    return ax


def biplot(
    fit: codanb.Reduction,
    parts: Data = None,
    *,
    components: Sequence[int] = (1, 2),
    max_arrows: int = 15,
    groups: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Scores on two `components`, numbered from 1, with arrows for the parts that load most.

    The scores are those of the fitted rows, or of `parts`. All arrows are stretched by one factor,
    to the size of the cloud. `groups`, a label for each row, colours the scores.
    """
    count = len(fit.loadings)
    chosen = [read_count(number, "components") - 1 for number in components]
    if len(chosen) != 2 or max(chosen) >= count:
        raise ValueError(
            f"components must be two numbers from 1 to the fit's {count}; got {components}. "
            "A biplot needs a fit with at least two components."
        )
    found = getattr(fit, "scores", None) if parts is None else fit.transform(parts)
    if found is None or is_distributed(found):
        raise ValueError(
            "A biplot needs rows in memory, and a fit that was loaded, is part of a glm or ran on "
            "Dask has none. Pass some as parts, after .compute() if they are a Dask collection."
        )
    rows = read_table(found, "the fit" if parts is None else "parts")
    scores, loadings = rows.whole()[:, chosen], np.asarray(fit.loadings)[chosen].T
    lengths = np.hypot(*loadings.T)
    tips = loadings * (0.8 * np.hypot(*scores.T).max() / lengths.max())
    names = part_names(fit.part_names, len(tips))
    ax = axes(ax)
    draw_rows(ax, scores, rows, groups, "0.55")
    ink = "C3" if groups is None else "black"
    for j in np.argsort(-lengths)[: read_count(max_arrows, "max_arrows", least=0)]:
        x, y = tips[j]
        arrow = {"arrowstyle": "->", "color": ink, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (x, y), (0, 0), arrowprops=arrow)
        # Names continue their arrows, so that those of arrows close together do not cross.
        angle = np.degrees(np.arctan2(y, x)) + 180 * (x < 0)
        place = {"ha": "right" if x < 0 else "left", "va": "center", "rotation": angle}
        ax.text(x, y, names[j], place, rotation_mode="anchor", color=ink, fontsize="small")
    ax.update_datalim(1.35 * tips)
    ax.set_aspect("equal", adjustable="datalim")
    ax.autoscale_view()
    ratios = np.asarray(fit.explained_ratio)
    across, up = (f"PC{p + 1} ({ratios[p]:.1%})" for p in chosen)
    ax.set(xlabel=across, ylabel=up)
    if groups is not None:
        legend_of_labels(ax)
    return ax


def count_frequencies(
    y: Data, mean: Data, dispersion: float, *, max_count: int = 99, ax: Axes | None = None
) -> Axes:
    """Expected against observed frequencies of each count, from `codanb.count_frequencies`.

    The scales are logarithmic, and linear below 1 so that counts that never occur stay in view.
    """
    observed, expected = codanb.count_frequencies(y, mean, dispersion, max_count=max_count)
    ax = axes(ax)
    ax.scatter(observed, expected, **dots(len(observed)))
    ends = [0, max(observed.max(), expected.max())]
    ax.plot(ends, ends, color="0.3", linewidth=0.8)
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    ax.set(xlabel="observed frequency", ylabel="expected frequency", box_aspect=1)
    return ax
