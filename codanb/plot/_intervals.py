"""Estimates with intervals, which may be infinite, as rows of bars or as curves with bands."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullLocator

from .._runtime.typing import Floats
from .._tables import read_choice
from ._style import text

_RATIOS = {"log": "ratio of means", "logit": "odds ratio"}
_LARGEST_LOG_RATIO = 300.0  # an axis's margins must not overflow either
_OUT_OF_VIEW = 100.0  # times the largest finite value
_DODGE = 0.6  # of a row's height, shared among groups


class _RatioLocator(Locator):
    """Round numbers on a log axis, which for ratios often spans far less than a decade."""

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        if high < 4 * low:
            return MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        steps = (1.0, 2.0, 5.0) if high < 200 * low else (1.0,)
        return LogLocator(subs=steps, numticks=6).tick_values(low, high)


class Scale(NamedTuple):
    """How values of the linear predictor are placed along an axis."""

    link: str | None
    far: float  # stands in for infinity

    @classmethod
    def of(cls, link: str | None, tables: Iterable[Floats]) -> "Scale":
        largest = max(np.abs(values[np.isfinite(values)]).max(initial=0) for values in tables)
        link = None if link is None else read_choice(link, "scale", _RATIOS)
        return cls(link, _OUT_OF_VIEW * (largest or 1.0))

    @property
    def title(self) -> str:
        return "change in the linear predictor" if self.link is None else _RATIOS[self.link]

    def place(self, values: Any) -> Floats:
        values = np.clip(values, -self.far, self.far)
        if self.link is None:
            return values
        return np.exp(np.clip(values, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))

    def prepare(self, ax: Axes, axis: Axis) -> None:
        """Set the axis's scale, and draw the line of no effect."""
        across = axis is ax.xaxis
        if self.link is not None:
            (ax.set_xscale if across else ax.set_yscale)("log")
            axis.set_major_locator(_RatioLocator())
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter("{x:g}")
        elif across:
            ax.locator_params("x", nbins=6)
        (ax.axvline if across else ax.axhline)(float(self.place(0.0)), color="0.3", linewidth=0.8)


@contextmanager
def _without_rescaling(ax: Axes) -> Iterator[None]:
    limits = ax.dataLim.frozen()
    yield
    ax.dataLim.set(limits)


def _is_unbounded(values: Floats) -> Any:
    return np.isinf(values[:, 1:]).any(axis=1)


def draw_bars(
    ax: Axes, rows: Floats, values: Floats, scale: Scale, colour: Any, group: int, n_groups: int
) -> Line2D:
    """`values` has the columns estimate, lower and upper. An infinite bar is dotted."""
    rows = rows + _DODGE * (group - (n_groups - 1) / 2) / n_groups
    (estimate, lower, upper), unbounded = scale.place(values).T, _is_unbounded(values)
    ax.hlines(rows[~unbounded], lower[~unbounded], upper[~unbounded], color=colour)
    (points,) = ax.plot(estimate, rows, "o", color=colour, markersize=5)
    if unbounded.any():
        with _without_rescaling(ax):
            ax.hlines(rows[unbounded], lower[unbounded], upper[unbounded], colour, ":")
    return points


def draw_band(ax: Axes, x: Floats, values: Floats, scale: Scale, colour: Any) -> Line2D:
    """The same as a curve along `x`. An infinite band is dotted, and NaN leaves a gap."""
    order = x.argsort()
    x, values = x[order], values[order]
    (estimate, lower, upper), unbounded = scale.place(values).T, _is_unbounded(values)
    (curve,) = ax.plot(x, estimate, color=colour)
    colour = curve.get_color()
    ax.fill_between(x, lower, upper, where=~unbounded, color=colour, alpha=0.2, linewidth=0)
    known = np.pad(~np.isnan(estimate), 1)
    if (lone := known[1:-1] & ~known[:-2] & ~known[2:]).any():  # a line through one would not show
        ax.plot(x[lone], estimate[lone], "o", color=colour)
        at, ends = x[lone & ~unbounded], np.array([lower, upper])[:, lone & ~unbounded]
        ax.plot([at, at], ends, "_-", color=colour, markersize=10)
    if unbounded.any():
        with _without_rescaling(ax):
            ax.vlines(x[unbounded], lower[unbounded], upper[unbounded], colour, ":", alpha=0.5)
    return curve


def label_rows(ax: Axes, names: Sequence[Hashable]) -> None:
    ax.set_yticks(range(len(names)), [*map(text, names)])
    ax.set_ylim(len(names) - 0.5, -0.5)


def unbounded_key(tables: Iterable[Floats]) -> list[tuple[Line2D, str]]:
    """A legend's entry for dotted intervals, if there are any."""
    if not any(_is_unbounded(values).any() for values in tables):
        return []
    return [(Line2D([], [], color="0.3", linestyle=":"), "infinite interval")]
