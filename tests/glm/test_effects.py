import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import codanb as cb

from ..naive import regression as naive

NAMES = ["sleep", "sit", "walk", "run"]
TRUTH = np.array([0.4, -0.5, 0.0, 0.1])
DAY = pd.Series([480.0, 720, 200, 40], NAMES)
COORDS = [
    {"coords": "raw"},
    {"coords": "ilr"},
    {"coords": "nonzero"},
    {"coords": "alpha", "alpha": 0.5},
    {"coords": "pca", "n_components": 2},
    {"coords": "epca", "n_components": 2},
]


def simulate(rng, n=400):
    parts = pd.DataFrame(rng.dirichlet([5, 6, 3, 2], n), columns=NAMES)
    return parts, rng.negative_binomial(3, 3 / (3 + 4 * np.exp(np.log(parts) @ TRUTH)))


def test_part_effects_depend_on_neither_basis_nor_order(rng):
    parts, y = simulate(rng)
    effects = cb.glm(parts, y, family="poisson").part_effects()
    assert list(effects.columns) == ["coef", "stderr", "pvalue", "lower", "upper", "pivot"]
    assert list(effects.index) == NAMES
    assert effects["coef"].sum() == pytest.approx(0, abs=1e-14)
    peer = sm.GLM(y, naive.with_intercept(cb.alr(parts)), sm.families.Poisson()).fit(tol=1e-13)
    theirs = np.column_stack([peer.params, peer.bse, peer.pvalues, peer.conf_int()])
    assert_allclose(effects.iloc[1:, :5], theirs[1:], rtol=1e-6)
    for options in ({}, {"coords": "pca", "n_components": 3}, {"coords": "alpha", "alpha": 0}):
        other = cb.glm(parts[NAMES[::-1]], y, family="poisson", **options).part_effects()
        assert_allclose(other.loc[NAMES], effects, rtol=1e-7)


def test_part_effects_reproduce_a_reduced_fit(rng):
    parts, y = simulate(rng)
    fit = cb.glm(parts, y, family="negbin", coords="pca", n_components=2)
    rest = fit.predict(parts, link=True) - np.log(parts) @ fit.part_effects()["coef"]
    assert np.ptp(rest) < 1e-12


@pytest.mark.parametrize("options", [COORDS[i] for i in (0, 2, 3, 5)], ids=str)
def test_other_coordinates_point_to_reallocate(rng, options):
    with pytest.raises(ValueError, match="reallocate"):
        cb.glm(*simulate(rng), family="poisson", **options).part_effects()


@pytest.mark.parametrize("options", COORDS, ids=str)
@pytest.mark.parametrize("source", ["sit", None])
def test_reallocate_is_the_difference_of_two_predictions(rng, options, source):
    parts, y = simulate(rng)
    fit = cb.glm(parts, y, family="negbin", covariates=rng.normal(size=400), **options)
    amounts = np.array([-30, 0, 10, 200.0])
    moves = fit.reallocate(source, "run", amounts, at=DAY[::-1])
    assert list(moves.columns) == ["effect", "lower", "upper", "feasible"]
    assert moves.index.name == "amount" and moves["feasible"].all()
    direction = [0, -1, 0, 1] if source else [-480 / 1400, -720 / 1400, -200 / 1400, 1]
    after = fit.predict(DAY.values + np.outer(amounts, direction), covariates=[2] * 4, link=True)
    before = fit.predict(DAY, covariates=2, link=True)
    assert_allclose(moves["effect"], after - before, atol=1e-12)
    in_shares = fit.reallocate(source, 3, amounts / 1440, at=(DAY / 1440).to_dict())
    assert_allclose(in_shares.iloc[:, :3], moves.iloc[:, :3], atol=1e-9)


def test_reallocate_interval_is_the_wald_one(rng):
    parts, y = simulate(rng, 30)
    fit = cb.glm(parts, y, family="gaussian")
    change = cb.ilr(DAY + [30, -30, 0, 0]) - cb.ilr(DAY)
    expected = fit.to_statsmodels().t_test([0, *change]).conf_int(alpha=0.2)
    assert_allclose(fit.reallocate(1, 0, 30, at=DAY, level=0.8)[["lower", "upper"]], expected)


@pytest.mark.parametrize("options", COORDS, ids=str)
def test_infeasible_moves_are_marked(rng, options):
    fit = cb.glm(*simulate(rng), family="poisson", **options)
    moves = fit.reallocate("run", "sit", [-0.5, 0.1, 0.1 + 0.2, 0.31], at=[0.2, 0.4, 0.1, 0.3])
    allows_zeros = options["coords"] in ("raw", "alpha")  # "nonzero" keeps which parts are zero
    assert list(moves["feasible"]) == [False, True, allows_zeros, False]
    assert moves.iloc[:, :3].notna().eq(moves["feasible"], axis=0).all(axis=None)
    assert not fit.reallocate(None, "sit", 5000, at=DAY)["feasible"].any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "sit"}, "same part"),
        ({"target": "swim"}, "target='swim'"),
        ({"amount": np.nan}, "amount"),
        ({"at": [DAY, DAY]}, "one composition"),
        ({"at": DAY[:3]}, "lacks.*'run'"),
        ({"at": [1, 1, 0, 1]}, "at has a zero"),
        ({"level": 95}, "level"),
    ],
)
def test_reallocate_errors(rng, changes, message):
    fit = cb.glm(*simulate(rng), family="poisson")
    with pytest.raises(ValueError, match=message):
        fit.reallocate(**{"source": "sit", "target": "run", "amount": 5, "at": DAY, **changes})


def test_intervals_cover_the_truth(rng):
    moves = {"sit": [0, -30, 0, 30], None: 30 * np.append(-DAY[:3] / 1400, 1)}
    truth = [*TRUTH, *(np.log(1 + move / DAY) @ TRUTH for move in moves.values())]
    repeats, covered = 1500, 0
    for _ in range(repeats):
        fit = cb.glm(*simulate(rng), family="negbin")
        frames = [fit.part_effects(), *(fit.reallocate(s, "run", 30, at=DAY) for s in moves)]
        lower, upper = (np.concatenate([f[side] for f in frames]) for side in ("lower", "upper"))
        covered += (lower < truth) & (truth < upper)
    assert_allclose(covered / repeats, 0.95, atol=0.02)
