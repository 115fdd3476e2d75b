import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import codanb as cb
from codanb._glm import tuning

from ..fitting.models import simulate, take


def plain_loop(data, folds, family, options):
    """Each row's held-out log-likelihood."""
    out = np.empty(len(folds))
    for fold in np.unique(folds):
        training, held_out = (
            take(data, np.flatnonzero(rows)) for rows in (folds != fold, folds == fold)
        )
        held_out.pop("weights", None)
        fit = cb.glm(**training | options, family=family)
        out[folds == fold] = fit.log_likelihood(**held_out, by_row=True)
    return out


def test_the_mines_by_year(data):
    mines = data("mines")
    columns = {
        "parts": mines.filter(like="PCT_HRS"),
        "y": mines["NUM_INJURIES"],
        "covariates": mines[["TYPE_OF_MINE"]],
        "exposure": mines["AVG_EMP_TOTAL"],
    }
    result = cb.tune_glm(**columns, family="negbin", folds=mines["YEAR"])
    expected = plain_loop(
        columns, mines["YEAR"].to_numpy(), "negbin", {"coords": "alpha", "alpha": 1.5}
    )
    assert result.scores.loc["alpha=1.5", "loglik"] == pytest.approx(expected.sum(), rel=1e-12)
    published = {"alpha=1.5": -27_229.9, "alpha=1": -27_242.5}  # the second is raw shares
    assert_allclose(
        result.scores.loc[list(published), "loglik"], list(published.values()), atol=0.05
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_equal_a_plain_loop(weighted, rng):
    data, folds = simulate("negbin", rng), rng.integers(3, size=240)
    weights = rng.uniform(1, 3, 240) if weighted else np.ones(240)
    data |= {"weights": pd.Series(weights)} if weighted else {}
    candidates = {
        "none": {"parts": None},
        "ilr": {},
        "pca": {"coords": "pca", "n_components": 1},
        "epca": {"coords": "epca", "n_components": 1},
    }
    result = cb.tune_glm(**data, family="negbin", candidates=candidates, folds=folds)
    rows = np.array([plain_loop(data, folds, "negbin", options) for options in candidates.values()])
    rows *= weights / weights.mean()
    best = rows.sum(axis=1).argmax()
    gaps = rows - rows[best]
    assert_allclose(
        result.scores[["loglik", "gap"]], np.c_[rows.sum(axis=1), gaps.sum(axis=1)], atol=1e-6
    )
    assert_allclose(
        result.scores["stderr"],
        gaps.std(axis=1, ddof=1) * 240**0.5,
        rtol=0.02 if weighted else 1e-6,
    )
    assert result.best == list(candidates)[best]
    assert_allclose(result.fit.coef, cb.glm(**data | candidates[result.best], family="negbin").coef)


def test_defaults_find_the_true_coordinates(rng):
    parts = rng.dirichlet([1, 1, 1], 3000)
    truths = {"ilr": np.log(parts[:, 0] / parts[:, 1]), "alpha=1": 4 * parts[:, 0]}
    for name, mean in truths.items():
        result = cb.tune_glm(parts, rng.normal(mean, 0.3), family="gaussian", folds=3)
        assert result.scores.loc[name, "gap"] > -1e-6
        assert result.scores.loc["none", "gap"] < -10 * result.scores.loc["none", "stderr"]
    parts[0, 0] = 0
    assert "ilr" not in cb.tune_glm(parts, mean, family="gaussian", folds=2).scores.index


def test_random_folds_keep_clusters_whole(rng, monkeypatch):
    data, site, seen = simulate("gaussian", rng), np.arange(240) // 30, []
    score = tuning._Candidate.score

    def spy(self, training, held_out):
        seen.append(set(site[training]) & set(site[held_out]))
        return score(self, training, held_out)

    monkeypatch.setattr(tuning._Candidate, "score", spy)
    result = cb.tune_glm(**data, family="gaussian", candidates={"ilr": {}}, clusters=site)
    assert seen == [set()] * 8 and result.fit.df == 7


def test_a_candidate_that_cannot_be_fitted_is_named(rng):
    parts, y = rng.dirichlet([2] * 30, 25), rng.normal(size=25)
    candidates = {"ilr": {}, "pca": {"coords": "pca", "n_components": 2}}
    with pytest.warns(cb.InferenceWarning, match="'ilr'.*too few"):
        result = cb.tune_glm(parts, y, family="gaussian", candidates=candidates)
    assert result.best == "pca" and list(result.failures) == ["ilr"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": ["ilr"]}, "must map names"),
        ({"candidates": {"a": {"weights": 1}}}, "option 'weights'"),
        ({"candidates": {"a": {}, "b": {"coords": "clr"}}}, "coords must be"),
        ({"covariates": ["rare"] + [*"ab"] * 119 + ["a"]}, "'rare'.*only one fold"),
        ({"folds": 1}, "folds must be"),
    ],
)
def test_errors(options, message, rng):
    with pytest.raises(ValueError, match=message):
        cb.tune_glm(**simulate("gaussian", rng) | options, family="gaussian")


def test_groups_keep_their_intercepts_without_the_composition(rng):
    parts, group = rng.dirichlet([2] * 3, 200), np.arange(200) % 2
    result = cb.tune_glm(parts, rng.normal(5 * group), family="gaussian", by=group, folds=4)
    assert result.scores.loc["none", "gap"] > -5
    alone = cb.glm(None, 5.0 * group + parts[:, 0], family="gaussian", by=group)
    assert np.diff(alone.predict(by=[0, 1])) == pytest.approx(5, abs=0.1)


def test_a_chance_is_not_compared_with_a_density(rng):
    candidates = {"counts": {}, "normal": {"family": "gaussian"}}
    with pytest.raises(ValueError, match="'counts' is for whole numbers.*'normal' is for real"):
        cb.tune_glm(None, rng.poisson(1, 50), family="poisson", candidates=candidates)
