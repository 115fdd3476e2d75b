"""Each figure shows the right numbers, on the caller's axes, with names as plain text."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import codanb as cb
from codanb import plot

NAMES = ["$\\nope$", "_hidden", "US$ and CA$"]
_rng = np.random.default_rng(0)
Y = pd.DataFrame(_rng.gamma(3, size=(60, 3)), columns=NAMES)
X = pd.DataFrame({NAMES[0]: _rng.random(60)})
COUNTS = _rng.poisson(2, 60)
GROUPS = pd.Series(NAMES * 20, name=NAMES[0])


def new_axes(projection=None):
    return Figure().add_subplot(projection=projection)


def fit():
    return cb.glm(Y, COUNTS, family="poisson")


def grouped():
    return cb.glm(Y, COUNTS, family="poisson", by=GROUPS)


def moves(model=None):
    return (model or fit()).reallocate(NAMES[0], NAMES[1], [0.5, -0.5, 9], at=[1, 1, 1])


def interval():
    return cb.kl_regression(X, Y).mean_interval(X)


def candidates():
    options = [{"parts": None}, {"coords": "ilr"}, {"coords": "raw"}]
    return cb.tune_glm(
        Y, COUNTS, family="poisson", candidates=dict(zip(NAMES, options, strict=True))
    )


def band(collection):
    """The least and the greatest height at each x, in the order of x."""
    corners = np.vstack([path.vertices for path in collection.get_paths()])
    return pd.Series(corners[:, 1]).groupby(corners[:, 0]).agg(["min", "max"])


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


NAMED = {
    "ternary": (lambda ax: plot.ternary(Y, Y[:5], label=NAMES[1], ax=ax), "ternary"),
    "path in a triangle": (lambda ax: plot.frechet_path(Y, ax=ax), "ternary"),
    "path": (lambda ax: plot.frechet_path(Y, ax=ax), None),
    "few bars": (lambda ax: plot.bars(Y[:3].set_axis(NAMES), ax=ax), None),
    "many bars": (lambda ax: plot.bars(Y, ax=ax), None),
    "ice": (lambda ax: plot.ice(cb.ice(cb.kl_regression(X, Y).predict, X, 0), ax=ax), None),
    "observed_predicted": (lambda ax: plot.observed_predicted(Y, Y**2, log=True, ax=ax), None),
    "biplot": (lambda ax: plot.biplot(cb.pca(Y, 2), ax=ax), None),
    "groups in a triangle": (
        lambda ax: plot.ternary(Y.to_numpy(), groups=GROUPS, ax=ax),
        "ternary",
    ),
    "groups in a biplot": (
        lambda ax: plot.biplot(cb.pca(Y, 2), groups=GROUPS, max_arrows=0, ax=ax),
        None,
    ),
    "fitted_shares": (lambda ax: plot.fitted_shares(X, interval(), ax=ax), None),
    "residuals": (lambda ax: plot.residuals(X, Y, ax=ax), None),
    "candidates": (lambda ax: plot.tuning(candidates(), ax=ax), None),
    "effects by group": (lambda ax: plot.part_effects(grouped().part_effects()[::4], ax=ax), None),
    "moves by group": (lambda ax: plot.reallocation(moves(grouped()), ax=ax), None),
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


def test_a_biplot_of_a_fit_that_holds_no_rows():
    fit = cb.glm(Y, np.arange(60.0), family="gaussian", coords="pca", n_components=2).reduction
    with pytest.raises(ValueError, match="Pass some as parts"):
        plot.biplot(fit)
    dots = plot.biplot(fit, Y[:9], ax=new_axes()).collections[0].get_offsets()
    np.testing.assert_allclose(dots, cb.pca(Y, 2).scores[:9])


@pytest.mark.parametrize("kind", ["ternary", "biplot"])
def test_each_dot_has_the_colour_of_its_group(kind):
    groups = pd.Series(np.arange(60) // 20, name="site")
    if kind == "ternary":
        ax = plot.ternary(Y, groups=groups, ax=new_axes("ternary"))
        places = ax.transProjection.transform(cb.closure(Y))
    else:
        ax = plot.biplot(cb.pca(Y, 2), groups=groups, ax=new_axes())
        places = cb.pca(Y, 2).scores.to_numpy()
    assert legend(ax) == ["site = 0", "site = 1", "site = 2"]
    keys = np.array([to_rgb(key.get_color()) for key in ax.get_legend().legend_handles])
    assert len(np.unique(keys, axis=0)) == 3
    shown = ax.collections[0].get_facecolor()[ax.collections[0].get_offsets()[:, 0].argsort(), :3]
    assert_allclose(shown, keys[groups][places[:, 0].argsort()])


@pytest.mark.parametrize(
    ("centres", "radius"),
    [
        ([[1, 1, 1]], 0.3),
        ([[1, 0, 0], [0, 1, 1]], 0.5),
        ([[8, 1, 1], [6, 3, 1], [1, 1, 8]], 0.35),
        ([[1, 6, 3]], 0.55),
    ],
)
def test_the_shaded_pixels_are_the_region(centres, radius, rng):
    region, points = cb.PredictionRegion(radius, 0.9, 100), rng.dirichlet([2, 2, 2], 2000)
    ax = plot.ternary(centres, centres, region=region, ax=new_axes("ternary"))
    assert legend(ax) == ["90% region"]
    for artist in ax.get_children():
        artist.set_visible(artist in ax.patches)
    ax.patches[0].set_edgecolor("none")
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    x, y = ax.transData.transform(ax.transProjection.transform(points)).astype(int).T
    shaded = np.asarray(canvas.buffer_rgba())[::-1][y, x, 0] < 240
    inside = np.any([region.contains(points, centre) for centre in centres], axis=0)
    assert 0.1 < inside.mean() < 0.99
    assert (shaded == inside).mean() > 0.99  # all but pixels on the edge


def test_fitted_shares():
    expected = interval().xs(NAMES[1], axis=1, level=1).iloc[X.iloc[:, 0].argsort()]
    observed = X, Y[NAMES[::-1]]
    ax = plot.fitted_shares(X, interval(), observed=observed, part=NAMES[1], ax=new_axes())
    assert_allclose(ax.lines[0].get_ydata(), expected["mean"])
    assert_allclose(band(ax.collections[1]), expected[["lower", "upper"]])
    assert_allclose(ax.collections[0].get_offsets(), np.c_[X, cb.closure(Y)[NAMES[1]]])


def test_residuals_match_parts_by_name_and_keep_ties_together(rng):
    ax = plot.residuals(Y[NAMES[::-1]], -Y, ax=new_axes())
    assert_allclose(ax.collections[0].get_offsets(), np.outer(Y[NAMES[0]], [1, -1]))
    x, values = rng.integers(0, 3, 500), rng.normal(size=500)
    means = plot.residuals(x, values, ax=new_axes()).lines[1].get_xydata()
    assert_allclose(means, pd.Series(values).groupby(x).mean().reset_index())


def test_candidates_show_their_gaps_and_failures():
    options = {"ilr": {}, "bad": {"covariates": np.ones(60)}, "none": {"parts": None}}
    with pytest.warns(cb.InferenceWarning):
        result = cb.tune_glm(Y, COUNTS, family="poisson", candidates=options)
    ax, scores = plot.tuning(result, ax=new_axes()), result.scores.dropna()
    bars = np.array(ax.collections[0].get_segments())
    assert_allclose(bars[:, :, 0], scores[["gap"]].values + scores[["stderr"]].values * [-2, 2])
    assert_allclose(bars[:, 0, 1], [0, 2])
    assert_allclose(ax.lines[-1].get_xydata(), [[0, list(options).index(result.best)]])
    assert [(t.get_text(), t.get_position()[1]) for t in ax.texts] == [("not fitted", 1)]


def test_effects_by_group():
    effects = grouped().part_effects().iloc[1:]  # the first group lacks a part
    ax = plot.part_effects(effects, ax=new_axes())
    bars = np.vstack([collection.get_segments() for collection in ax.collections])
    assert_allclose(bars[:, :, 0], effects[["lower", "upper"]])
    ticks = [tick.get_text().replace("\\$", "$") for tick in ax.get_yticklabels()]
    assert [ticks[round(row)] for row in bars[:, 0, 1]] == list(effects.index.get_level_values(1))
    assert len(set(bars[:, 0, 1])) == len(effects)


@pytest.mark.parametrize("scale", [None, "log"])
def test_infinite_intervals_run_off_the_axes(scale, rng):
    model = cb.glm(
        rng.gamma(3, size=(8, 10)), COUNTS[:8], family="poisson", coords="pca", n_components=1
    )
    with pytest.warns(cb.InferenceWarning):
        effects, frame = model.part_effects(), model.reallocate(0, 1, [0.1, 0.2], at=np.ones(10))
    across = plot.part_effects(effects, ax=new_axes())
    up = plot.reallocation(frame, scale=scale, ax=new_axes())
    for ax, axis, (low, high) in ((across, 0, across.get_xlim()), (up, 1, up.get_ylim())):
        ends = np.array(ax.collections[-1].get_segments())[:, :, axis]
        assert (ends[:, 0] < low).all() and (ends[:, 1] > high).all() and np.isfinite(ends).all()
        assert legend(ax) == ["infinite interval"]
        ax.figure.savefig(io.BytesIO())
    assert np.ptp(across.get_xlim()) < 1.2 * np.ptp(effects["coef"])


@pytest.mark.parametrize("scale", [None, "log"])
def test_each_panel_has_its_pair(scale):
    frame, place = grouped().reallocations([0.1, 0.3], at=[1, 2, 3]), np.exp if scale else np.array
    panels = plot.reallocations(frame, scale=scale, figure=Figure())
    assert panels.shape == (3, 2) and panels[2, 1].get_yscale() == (scale or "linear")
    for g, group in enumerate(sorted(NAMES)):
        expected = place(frame.sort_index().loc[group, NAMES[2], NAMES[1]].iloc[:, :3].to_numpy())
        assert_allclose(panels[2, 1].lines[1 + g].get_ydata(), expected[:, 0])
        assert_allclose(band(panels[2, 1].collections[g]), expected[:, 1:])
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        panels[0, 0].figure.savefig(image, format="svg")
    assert f">{NAMES[2]} to {NAMES[0]}</text>" in image.getvalue()


def test_one_amount_gives_a_forest_for_each_source():
    frame = fit().reallocations(0.2, at=[1, 2, 3])
    panels = plot.reallocations(frame, scale="log", figure=Figure())
    bars = np.vstack([ax.collections[0].get_segments() for ax in panels.flat])
    assert_allclose(bars[:, :, 0], np.exp(frame[["lower", "upper"]]))
    low, high = panels[0, 0].get_xlim()
    assert sum(low < tick < high for tick in panels[0, 0].get_xticks()) >= 2


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plot.biplot(cb.pca(Y, 2), groups=GROUPS[::-1], ax=ax), "different indexes"),
        (lambda ax: plot.ternary(Y, region=cb.prediction_region(Y, Y**2)), "centres as fitted"),
        (lambda ax: plot.fitted_shares(X, Y, ax=ax), "frame that mean_interval returns"),
        (lambda ax: plot.fitted_shares(X[::-1], interval(), ax=ax), "different indexes"),
        (lambda ax: plot.residuals(X - 1, Y, log=True, ax=ax), "has no log"),
        (lambda ax: plot.reallocation(moves(), scale="ratio", ax=ax), "scale must be one of"),
        (lambda ax: plot.reallocation(fit().reallocations(0.1, at=Y[:1]), ax=ax), "reallocations"),
        (lambda ax: plot.reallocations(moves()), "not indexed by source and target"),
    ],
)
def test_misuse(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(new_axes())


def test_an_empty_panel_says_why():
    panels = plot.reallocations(fit().reallocations(1.5, at=[1, 2, 3]), figure=Figure())
    assert [[note.get_text() for note in ax.texts] for ax in panels[0]] == [
        ["not feasible"],
        [],
        [],
    ]


def test_too_many_panels_are_refused(rng):
    model = cb.glm(rng.gamma(3, size=(60, 13)), COUNTS, family="poisson")
    with pytest.raises(ValueError, match="156 panels"):
        plot.reallocations(model.reallocations([0, 0.1], at=np.ones(13)))


def test_errors():
    with pytest.raises(ValueError, match="a triangle shows 3"):
        plot.ternary(np.ones((2, 4)))
    with pytest.raises(ValueError, match='projection="ternary"'):
        plot.ternary(Y, ax=new_axes())
    with pytest.raises(ValueError, match="at least two components"):
        plot.biplot(cb.pca(Y, 1))
