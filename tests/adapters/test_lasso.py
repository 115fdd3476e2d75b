"""The lasso's estimators and figures."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import codanb as cb
from codanb import plot
from codanb.sklearn import LassoClassifier, LassoRegressor, ZeroReplacer

from ..naive.lasso import simulate


@estimator_checks.parametrize_with_checks(
    [LassoRegressor(1e-3), LassoClassifier(1e-3)],
    expected_failed_checks=lambda _: {
        "check_decision_proba_consistency": "its X is negative",
        "check_sample_weight_equivalence_on_sparse_data": "scikit-learn 1.6.0 ignores the tag",
    },
)
def test_estimator_checks(estimator, check, monkeypatch):
    """scikit-learn's tags can ask for X >= 0, but not for X > 0."""
    adapt = estimator_checks._enforce_estimator_tags_X

    def positive_x(*args, **options):
        adapted = adapt(*args, **options)
        return tuple(X + 1 for X in adapted) if isinstance(adapted, tuple) else adapted + 1

    monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_X", positive_x)
    if "sample_weight_equivalence" in check.func.__name__ and is_classifier(estimator):
        # scikit-learn 1.6.0 makes two classes by y's first row, which differs between its fits.
        monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_y", lambda _, y: y % 2)
    check(estimator)


def test_the_regressor_finds_covariates_and_exposure_in_x(rng):
    x, y = simulate(rng, 100, 5, "poisson")
    parts = pd.DataFrame(x, columns=list("abcde"))
    others = pd.DataFrame({"site": rng.choice(["n", "s"], 100), "years": rng.uniform(1, 2, 100)})
    weights, X = rng.uniform(1, 2, 100), others.join(parts)
    model = LassoRegressor(family="poisson", covariates=["site"], exposure="years", rule="best")
    model.fit(X, y, sample_weight=weights)
    given = {"covariates": others[["site"]], "exposure": others.years}
    fit = cb.lasso(parts, y, family="poisson", weights=weights, rule="best", **given)
    assert_array_equal(model.coef_, fit.coef)
    assert (model.intercept_, model.penalty_) == (fit.intercept, fit.penalty)
    assert_allclose(model.predict(X.iloc[:, ::-1]), fit.predict(parts, **given))


def test_the_classifier_in_a_pipeline(rng):
    x, y = simulate(rng, 100, 8, "binomial")
    X = pd.DataFrame(x, index=np.arange(100)[::-1] + 7)
    labels = pd.Series(np.where(y, "well", "ill"), X.index)
    model = make_pipeline(ZeroReplacer(1e-9), LassoClassifier()).fit(X, labels)
    chance = cb.lasso(x, y, family="binomial").predict(x)
    assert_allclose(model.predict_proba(X), np.c_[1 - chance, chance], rtol=1e-6)
    assert_array_equal(model.predict(X), np.where(chance > 0.5, "well", "ill"))
    with pytest.raises(ValueError, match="index"):
        model[-1].fit(X, labels[::-1])
    with pytest.raises(NotFittedError):
        model[-1].predict(X)


def test_the_figures_show_the_fit(rng):
    x, y = simulate(rng, 80, 30, "gaussian")
    fit = cb.lasso(pd.DataFrame(x).add_prefix("_$"), y, family="gaussian")
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert plot.lasso_path(fit, max_names=2, ax=left) is left
    assert [entry.get_text() for entry in left.get_legend().get_texts()] == [r"_\$0", r"_\$1"]
    assert_array_equal(left.lines[-3].get_xydata(), fit.path["_$0"].reset_index())
    assert plot.lasso_scores(fit, ax=right) is right
    assert_array_equal(right.lines[0].get_ydata(), fit.scores.deviance)
    assert right.lines[-1].get_xdata()[0] == fit.penalty
    figure.draw_without_rendering()


@pytest.mark.parametrize("penalty", [0.1, 99.0])
def test_the_figures_of_one_penalty(rng, penalty):
    fit = cb.lasso(*simulate(rng, 40, 5, "gaussian"), family="gaussian", penalty=penalty)
    ax = plot.lasso_path(fit, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert len(ax.lines) == 2 + len(fit.selected)
    with pytest.raises(ValueError, match="not cross-validated"):
        plot.lasso_scores(fit, ax=ax)
