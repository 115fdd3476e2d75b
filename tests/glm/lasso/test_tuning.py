"""The lasso's cross-validation, stability, result and refusals."""

import pickle
import re
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import codanb as cb

from ...manual.test_examples import EXAMPLES
from ...naive import lasso as naive
from .test_solution import each_family


@pytest.fixture
def table(rng):
    x, y = naive.simulate(rng, 90, 6, "gaussian")
    parts = pd.DataFrame(x, index=[f"row{i}" for i in range(90)], columns=list("abcdef"))
    return parts, pd.Series(y, parts.index)


@each_family
@pytest.mark.parametrize("n_parts", [6, 120])
def test_scores_are_those_of_separate_fits(rng, family, n_parts):
    x, y = naive.simulate(rng, 80, n_parts, family)
    folds, weights = rng.choice(list("pqrs"), 80), rng.uniform(0.2, 2, 80)
    others = {"covariates": rng.normal(size=80)}
    if family == "poisson":
        others["exposure"] = rng.uniform(1, 2, 80)
    penalties = [0.02, 2.0, 0.1, 0.3]
    fit = cb.lasso(x, y, family=family, penalty=penalties, folds=folds, weights=weights, **others)

    def held_out(test, penalty):
        given = {name: values[~test] for name, values in (others | {"weights": weights}).items()}
        alone = cb.lasso(x[~test], y[~test], family=family, penalty=penalty, **given)
        eta = alone.predict(x[test], link=True, **{name: v[test] for name, v in others.items()})
        return np.average(naive.deviance(family, y[test], eta), weights=weights[test])

    assert list(fit.scores.index) == list(fit.path.index) == sorted(penalties, reverse=True)
    means = np.array([[held_out(folds == fold, p) for p in fit.scores.index] for fold in "pqrs"])
    sizes = [weights[folds == fold].sum() for fold in "pqrs"]
    deviance = np.average(means, axis=0, weights=sizes)
    variance = np.average((means - deviance) ** 2, axis=0, weights=sizes)
    assert_allclose(fit.scores.deviance, deviance, rtol=1e-5)
    assert_allclose(fit.scores.stderr, np.sqrt(variance / 3), rtol=1e-4)
    assert_array_equal(fit.scores.n_selected, (fit.path != 0).sum(axis=1))


@each_family
def test_the_rules_and_the_true_parts(rng, family):
    x, y = naive.simulate(rng, 400, 500, family)
    fit, best = (cb.lasso(x, y, family=family, rule=rule) for rule in ("1se", "best"))
    scores = fit.scores
    assert best.penalty == scores.deviance.idxmin()
    bar = scores.deviance.min() + scores.stderr[best.penalty]
    assert fit.penalty == scores.index[scores.deviance <= bar].max() > best.penalty
    assert_array_equal(fit.coef, fit.path.loc[fit.penalty])
    assert_array_equal(np.sign(fit.coef[:4]), [1, -1, 1, -1])
    shares = fit.stability(20)
    assert shares[:4].min() > shares[4:].max()


def test_crohns_disease_on_rows_that_the_tuning_did_not_see(data):
    crohn = data("crohn")
    y, predicted = crohn.pop("crohn"), np.empty(len(crohn))
    for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(crohn, y):
        fit = cb.lasso(crohn.iloc[train], y.iloc[train], family="binomial")
        predicted[test] = fit.predict(crohn.iloc[test])
    assert roc_auc_score(y, predicted) >= 0.80


@each_family
@pytest.mark.parametrize("shape", [(60, 90), (3000, 50)])
def test_workers_change_no_bit(rng, family, shape):
    x, y = naive.simulate(rng, *shape, family)
    one, three = (cb.lasso(x, y, family=family, folds=3, workers=count) for count in (1, 3))
    assert one.path.equals(three.path)
    assert one.scores.equals(three.scores)
    assert one.stability(4, workers=1).equals(three.stability(4, workers=3))


@each_family
def test_a_weight_of_zero_drops_a_row_and_the_scale_is_nothing(rng, family):
    x, y = naive.simulate(rng, 70, 9, family)
    weights = rng.integers(0, 3, 70)
    kept = weights > 0
    fit = cb.lasso(x, y, family=family, weights=weights * 1e-9)
    dropped = cb.lasso(x[kept], y[kept], family=family, weights=weights[kept])
    assert_allclose(fit.scores, dropped.scores, rtol=1e-7)
    assert fit.stability(5).equals(dropped.stability(5))
    repeated = cb.lasso(
        x.repeat(weights, axis=0), y.repeat(weights), family=family, penalty=fit.penalty
    )
    assert_allclose(fit.coef, repeated.coef, atol=1e-7)


def test_a_fold_that_holds_nearly_all_the_weight(rng):
    x, y = naive.simulate(rng, 100, 5, "gaussian")
    heavy = np.arange(100) < 50
    weights = np.where(heavy, 1e15, 1.0)
    fit = cb.lasso(x, y, family="gaussian", penalty=[0.1], folds=heavy, weights=weights)
    light = cb.lasso(x[~heavy], y[~heavy], family="gaussian", penalty=0.1)
    assert_allclose(fit.scores.deviance, ((y - light.predict(x))[heavy] ** 2).mean(), rtol=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_two_events_never_share_a_fold(rng, family):
    x, y = rng.lognormal(size=(30, 5)), np.r_[1.0, 1.0, np.zeros(28)]
    for seed in range(10):
        assert np.isfinite(cb.lasso(x, y, family=family, folds=2, rng=seed).scores.deviance).all()
    with pytest.raises(ValueError, match="One of the folds holds all 2 row.*events"):
        cb.lasso(x, y, family=family, folds=np.arange(30) // 10)


@pytest.mark.parametrize("rare", ["a", "z"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_rare_category_does_not_decide_the_penalty(rng, family, rare):
    x, y = naive.simulate(rng, 200, 10, family)
    site, folds, y[:2] = rng.choice(["m", "n"], 200), np.arange(200) % 10, (0, 1)
    without = cb.lasso(x[2:], y[2:], family=family, covariates=site[2:], folds=folds[2:])
    site[:2] = rare
    fit = cb.lasso(x, y, family=family, covariates=site, folds=folds)
    assert fit.converged
    assert f"{2 if family == 'binomial' else 1} row(s) were not scored" in repr(fit)
    assert fit.scores.deviance.min() == pytest.approx(without.scores.deviance.min(), rel=0.03)
    assert fit.stability(10)[:2].min() == 1


@pytest.mark.parametrize("n_parts", [5, 200])
def test_a_category_that_a_fold_lacks(rng, n_parts):
    x, y = naive.simulate(rng, 100, n_parts, "gaussian")
    fit = cb.lasso(x, y, family="gaussian", covariates=["a", "z", *rng.choice(["m", "n"], 98)])
    assert fit.converged
    assert fit.scores.deviance.min() < y.var() / 2


@each_family
@pytest.mark.parametrize("constant", [True, False])
def test_an_empty_model_says_so(rng, family, constant):
    x = np.outer(rng.uniform(1, 9, 60), [1, 2, 3]) if constant else rng.lognormal(size=(60, 3))
    y = rng.integers(0, 2, 60)
    fit = cb.lasso(x, y, family=family, penalty=None if constant else 9.0)
    assert fit.selected == []
    assert "The model is empty" in repr(fit)
    assert_allclose(fit.predict(x), y.mean())
    assert not fit.stability(3).any()


def test_stability_is_the_share_of_halves(rng):
    x, y = naive.simulate(rng, 41, 30, "gaussian")
    fit, counts = cb.lasso(x, y, family="gaussian", penalty=0.2), np.zeros(30)
    for seed in np.random.default_rng(5).integers(2**63, size=7):
        half = np.random.default_rng(seed).permutation(41) % 2 == 0
        counts[cb.lasso(x[half], y[half], family="gaussian", penalty=0.2).selected] += 1
    assert_allclose(fit.stability(7, rng=5), counts / 7)
    with pytest.raises(ValueError, match="stability needs the fitted rows, which are gone"):
        pickle.loads(pickle.dumps(fit)).stability()
    y[0] += 1
    with pytest.raises(ValueError, match="they have changed"):
        fit.stability()


def test_frames_are_matched_by_name(table):
    parts, y = table
    before = parts.copy()
    fit, plain = (cb.lasso(x, y, family="gaussian") for x in (parts, parts.to_numpy()))
    assert parts.equals(before)
    assert (
        list(fit.coef.index)
        == list(fit.path.columns)
        == list(fit.stability(2).index)
        == list("abcdef")
    )
    assert fit.selected == ["abcdef"[j] for j in plain.selected]
    predicted = fit.predict(parts[list("fedcba")].assign(note="text"))
    assert predicted.index.equals(parts.index)
    assert_allclose(predicted, plain.predict(parts.to_numpy()), rtol=1e-12)
    assert fit.predict(parts.iloc[3]) == pytest.approx(predicted.iloc[3])
    with pytest.raises(ValueError, match="index"):
        cb.lasso(parts, y[::-1], family="gaussian")


def test_the_result_pickles_prints_and_cannot_be_corrupted(table):
    parts, y = table
    fit = cb.lasso(parts, y, family="gaussian")
    copy = pickle.loads(pickle.dumps(fit))
    for values in (fit.coef, fit.path, fit.scores, fit.covariate_coef):
        values[:] = 7
    fit.selected.clear()
    assert repr(fit) == repr(copy)
    assert f"{len(fit.selected)} of 6 parts selected, 90 rows" in repr(fit)
    assert fit.predict(parts).equals(copy.predict(parts))
    assert cb.lasso(parts, y, family="gaussian", penalty=0.1).scores is None
    assert "a smaller one may" in repr(cb.lasso(parts, y, family="gaussian", penalty=[1, 0.5]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "negbin"}, "family must be one of 'gaussian', 'binomial', 'poisson'"),
        ({"family": "binomial"}, "y has a value other than 0 or 1"),
        ({"penalty": 0}, "penalty must hold finite positive"),
        ({"penalty": []}, "penalty must be a number or"),
        ({"l1_ratio": 1.5}, "l1_ratio must be between"),
        ({"rule": "min"}, "rule must be one of"),
        ({"folds": 91}, "at most one fold a row"),
        ({"folds": [0, 1]}, "folds has 2"),
        ({"folds": np.arange(90) < 5, "weights": np.arange(90) < 5}, "only one label among"),
        ({"weights": np.r_[1e300, np.full(89, 1e-300)]}, "Cap the largest weights"),
        ({"exposure": np.ones(90)}, "exposure needs a log link"),
        ({"covariates": np.ones(90)}, "constant"),
        ({"covariates": np.r_[np.nan, np.arange(89)]}, "covariates has a missing value"),
        ({"y": np.ones(90)}, "nothing to explain"),
        ({"parts": None}, "parts is None"),
        ({"parts": np.ones((90, 1))}, "at least 2"),
        ({"parts": 1 - np.eye(90, 3, -77)}, "zero at row 77, column 0.*replace_zeros"),
    ],
)
def test_bad_arguments(table, options, message):
    with pytest.raises(ValueError, match=message):
        cb.lasso(**{"parts": table[0], "y": table[1], "family": "gaussian"} | options)


def test_bad_new_rows(table):
    parts, y = table
    age = np.arange(90.0)
    plain, adjusted = (
        cb.lasso(parts, y, family="gaussian", penalty=0.1, covariates=c) for c in (None, age)
    )
    with pytest.raises(ValueError, match="has no covariates"):
        plain.predict(parts, covariates=age)
    with pytest.raises(ValueError, match="has covariates"):
        adjusted.predict(parts)
    with pytest.raises(ValueError, match="covariates has a missing value"):
        adjusted.predict(parts, covariates=age * np.nan)
    tiny = cb.lasso(parts, y, family="gaussian", penalty=0.1, covariates=age * 1e-200)
    with pytest.raises(ValueError, match="predictors are so large in row 1"):
        tiny.predict(parts, covariates=age * 1e200)
    with pytest.raises(ValueError, match="parts has a zero"):
        plain.predict(parts.assign(f=0))


def test_the_example_script(tmp_path, monkeypatch, capsys):
    script, figure = EXAMPLES / "crohn.py", tmp_path / "figure.png"
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [script.name, "--figure", str(figure)])
    runpy.run_path(str(script))
    pyplot.close("all")
    assert re.search(r"^genus 0 +0\.\d+ +1\.0", capsys.readouterr().out, re.M)
    assert pyplot.imread(figure).std() > 0.05
