"""No two parts share a colour, whatever the style."""

import matplotlib
import numpy as np
import pytest
from matplotlib import cycler, style
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from codanb import plot
from codanb.plot._style import colours

STYLES = [
    "default",
    "ggplot",
    "grayscale",
    {"axes.prop_cycle": cycler(linestyle=["-", ":"]) * cycler(color=["r", "red", "b"])},
    {"axes.prop_cycle": cycler(linestyle=["-", ":"])},
]


@pytest.mark.parametrize("look", STYLES)
def test_every_part_has_its_own_colour(look):
    with style.context(look):
        for count in (*range(2, 23), 130, 300):
            assert len(set(map(to_rgba, colours(count)))) == count
        ax = plot.bars(np.ones((2, 10)), ax=Figure().add_subplot())
    assert len({layer.patches[0].get_facecolor() for layer in ax.containers}) == 10


def test_a_style_with_enough_colours_is_followed():
    with style.context("ggplot"):
        own = matplotlib.rcParams["axes.prop_cycle"].by_key()["color"]
        assert colours(3) == [to_rgba(colour) for colour in own[:3]]
