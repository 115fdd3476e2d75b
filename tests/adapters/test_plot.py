"""Each figure shows the right numbers, on the caller's axes, with names as plain text."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import codanb as cb
from codanb import plot

NAMES = ["$\\nope$", "_hidden", "US$ and CA$"]
_rng = np.random.default_rng(0)
Y = pd.DataFrame(_rng.gamma(3, size=(60, 3)), columns=NAMES)
X = pd.DataFrame({NAMES[0]: _rng.random(60)})
COUNTS = _rng.poisson(2, 60)


def new_axes(projection=None):
    return Figure().add_subplot(projection=projection)


def fit():
    return cb.glm(Y, COUNTS, family="poisson")


def moves():
    return fit().reallocate(NAMES[0], NAMES[1], [0.5, -0.5, 9], at=[1, 1, 1])


NAMED = {
    "ternary": (lambda ax: plot.ternary(Y, Y[:5], label=NAMES[1], ax=ax), "ternary"),
    "path in a triangle": (lambda ax: plot.frechet_path(Y, ax=ax), "ternary"),
    "path": (lambda ax: plot.frechet_path(Y, ax=ax), None),
    "few bars": (lambda ax: plot.bars(Y[:3].set_axis(NAMES), ax=ax), None),
    "many bars": (lambda ax: plot.bars(Y, ax=ax), None),
    "ice": (lambda ax: plot.ice(cb.ice(cb.kl_regression(X, Y).predict, X, 0), ax=ax), None),
    "observed_predicted": (lambda ax: plot.observed_predicted(Y, Y**2, log=True, ax=ax), None),
    "biplot": (lambda ax: plot.biplot(cb.pca(Y, 2), ax=ax), None),
    "part_effects": (lambda ax: plot.part_effects(fit().part_effects(), ax=ax), None),
    "reallocation": (lambda ax: plot.reallocation(dict.fromkeys(NAMES, moves()), ax=ax), None),
}


@pytest.mark.parametrize("name", NAMED)
def test_names_stay_text(name):
    draw, projection = NAMED[name]
    ax, image = new_axes(projection), io.StringIO()
    assert draw(ax) is ax
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image, format="svg")
    for part in NAMES:
        assert f">{part}</text>" in image.getvalue()


def test_bars_are_closed_rows():
    heights = [
        [bar.get_height() for bar in layer] for layer in plot.bars(Y[:4], ax=new_axes()).containers
    ]
    assert_allclose(np.transpose(heights), cb.closure(Y[:4]))


def test_ternary_corners_follow_the_columns():
    ax = plot.ternary(Y, pd.DataFrame([[0, 0, 7]], columns=NAMES[::-1]), ax=new_axes("ternary"))
    assert_allclose(ax.lines[0].get_xydata(), [[0, 1]], atol=1e-12)  # the top


def test_path_and_ice_curves():
    ax = plot.frechet_path(Y, [1, 0], ax=new_axes())
    assert_allclose(ax.lines[2].get_ydata(), cb.frechet_mean(Y, [0, 1]).iloc[:, 2])
    result = cb.ice(cb.kl_regression(X, Y).predict, X, 0)
    ax = plot.ice(result, part=NAMES[1], max_curves=4, ax=new_axes())
    assert len(ax.lines) == 5
    assert_allclose(ax.lines[-1].get_ydata(), result.mean[NAMES[1]])


def test_tuning_sorts_the_grid_and_marks_the_best():
    best = cb.tune_alpha_knn(X, Y, alpha=[1, 0], k=[40, 1, 5])
    ax = plot.tuning(best, ax=new_axes())
    shown = ax.images[0].get_array()
    assert_allclose(shown, best.scores.sort_index().sort_index(axis=1))
    column, row = ax.lines[0].get_xydata()[0].astype(int)
    assert shown[row, column] == best.score


def test_scree_and_frequencies():
    assert plot.scree(cb.pca(Y, 2), ax=new_axes()).lines[0].get_ydata()[-1] == pytest.approx(1)
    arguments = COUNTS, np.full(60, 2.0), 0.1
    points = plot.count_frequencies(*arguments, ax=new_axes()).collections[0].get_offsets()
    assert_allclose(points.T, cb.count_frequencies(*arguments))


def test_effects():
    effects = fit().part_effects()
    bars = plot.part_effects(effects, ax=new_axes()).collections[0].get_segments()
    assert_allclose(np.array(bars)[:, :, 0], effects[["lower", "upper"]])
    curve = plot.reallocation(moves(), ax=new_axes()).lines[1]
    assert_allclose(curve.get_ydata(), moves()["effect"].sort_index())


def test_errors():
    with pytest.raises(ValueError, match="a triangle shows 3"):
        plot.ternary(np.ones((2, 4)))
    with pytest.raises(ValueError, match='projection="ternary"'):
        plot.ternary(Y, ax=new_axes())
    with pytest.raises(ValueError, match="at least two components"):
        plot.biplot(cb.pca(Y, 1))
