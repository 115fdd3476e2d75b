import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import codanb as cb
from codanb.sklearn import GLMClassifier, GLMRegressor, ZeroReplacer

PARTS = [*"abc"]


def checks_that_cannot_apply(estimator):
    checks = {
        "check_sample_weight_equivalence_on_dense_data": "its X has more columns than rows",
        "check_sample_weight_equivalence_on_sparse_data": "scikit-learn 1.6.0 ignores the tag",
    }
    if is_classifier(estimator):
        checks["check_decision_proba_consistency"] = "its X has negative values"
        for name in (
            "sample_weights_shape",
            "sample_weights_not_overwritten",
            "classifiers_classes",
        ):
            checks[f"check_{name}"] = "its classes are separated, so no estimate exists"
    return checks


@pytest.fixture
def positive_check_data(monkeypatch):
    adapt_x = estimator_checks._enforce_estimator_tags_X

    def positive_x(*args, **kwargs):
        X = adapt_x(*args, **kwargs)
        return tuple(table + 1 for table in X) if isinstance(X, tuple) else X + 1

    monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_X", positive_x)


@estimator_checks.parametrize_with_checks(
    [GLMRegressor(), GLMRegressor(family="gamma"), GLMClassifier()],
    expected_failed_checks=checks_that_cannot_apply,
)
@pytest.mark.filterwarnings("ignore:.* is ignored, since coords")
def test_estimator_checks(estimator, check, positive_check_data):
    check(estimator)


@pytest.fixture
def table(rng):
    X = pd.DataFrame(rng.gamma(3, size=(300, 3)), columns=PARTS, index=range(100, 400))
    X = X.assign(age=rng.normal(size=300), kind=rng.choice(["p", "q"], 300))
    X = X.assign(staff=rng.integers(1, 9, 300), site=rng.choice(["north", "south"], 300))
    return X, pd.Series(rng.poisson(X.staff * np.sqrt(X.a / X.b)), X.index)


def test_by_default_every_column_is_a_part(table):
    X, y = table
    ours = GLMRegressor(family="poisson").fit(X[PARTS], y)
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(cb.ilr(X[PARTS]), y)
    assert_allclose(ours.predict(X[PARTS[::-1]]), peer.predict(cb.ilr(X[PARTS])), rtol=1e-7)
    assert ours.score(X, y) == pytest.approx(r2_score(y, ours.predict(X)))


@pytest.mark.parametrize("form", ["names", "positions", "array", "listed parts"])
def test_columns_take_their_roles(form, table, rng):
    X, y = table
    weights, roles = rng.random(300), {"covariates": ["age", "kind"], "exposure": "staff"}
    given = {role: X[columns] for role, columns in roles.items()} | {"by": X.site}
    expected = cb.glm(X[PARTS], y, family="negbin", weights=weights, **given)
    mean, roles = expected.predict(X[PARTS], **given), roles | {"by": "site"}
    if form in ("positions", "array"):
        roles = {"covariates": np.array([3, 4]), "exposure": -2, "by": 6}
    if form == "listed parts":
        X, roles = X.assign(unused=None), roles | {"parts": pd.Index(PARTS)}
    X = X.to_numpy() if form == "array" else X
    model = GLMRegressor(family="negbin", **roles).fit(X, y, sample_weight=weights)
    assert_allclose(model.result_.stderr, expected.stderr)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), mean)


def test_no_parts(table):
    X, y = table
    model = GLMRegressor(parts=[], covariates="kind").fit(X, y)
    assert_allclose(model.predict(X), y.groupby(X.kind).transform("mean"))


def test_an_option_that_does_not_apply_warns(table):
    X, y = table[0][PARTS], table[1]
    with pytest.warns(UserWarning, match="alpha is ignored, since coords is not 'alpha'"):
        model = GLMRegressor(alpha=0.5).fit(X, y)
    assert_array_equal(model.predict(X), GLMRegressor().fit(X, y).predict(X))


def test_a_reduction_is_fitted_inside_each_fold(table):
    X, y = table[0][PARTS], table[1]
    options = {"family": "poisson", "coords": "pca", "n_components": 1}
    halves = [slice(0, 150), slice(150, 300)]
    loop = [cb.glm(X[a], y[a], **options).predict(X[b]) for a, b in (halves[::-1], halves)]
    assert_allclose(cross_val_predict(GLMRegressor(**options), X, y, cv=2), pd.concat(loop))


def test_a_search_finds_the_true_alpha(rng):
    X = rng.dirichlet([1, 1, 1], 2000)
    model, scoring = GLMRegressor(family="poisson", coords="alpha"), "neg_mean_poisson_deviance"
    search = GridSearchCV(model, {"alpha": [0.25, 1, 2]}, scoring=scoring, cv=3)
    assert search.fit(X, rng.poisson(np.exp(3 * X[:, 0]))).best_params_ == {"alpha": 1}


@pytest.mark.parametrize("labels", [["few", "many"], [False, True], [7, -1]])
def test_the_classifier_is_logistic_regression(labels, table, rng):
    X, weights = table[0][PARTS], rng.integers(0, 3, 300)
    y = pd.Series(np.array(labels)[(table[1] > 4).astype(int)], X.index)
    ours = GLMClassifier().fit(X, y, sample_weight=weights)
    peer = LogisticRegression(C=1e14, solver="newton-cholesky", tol=1e-10)
    peer.fit(z := cb.ilr(X), y, sample_weight=weights)
    assert_array_equal(ours.classes_, peer.classes_)
    assert_array_equal(ours.predict(X), peer.predict(z))
    for method in ("predict_proba", "predict_log_proba", "decision_function"):
        assert_allclose(getattr(ours, method)(X), getattr(peer, method)(z), atol=1e-7)
    assert ours.score(X, y, weights) == peer.score(z, y, weights)


def test_a_categorical_target_has_sorted_classes(table):
    X, y = table[0][PARTS], np.where(table[1] > 4, "many", "few")
    ordered = pd.Series(pd.Categorical(y, ["many", "few"], ordered=True), X.index)
    models = [GLMClassifier().fit(X, labels) for labels in (y, ordered)]
    assert list(models[1].classes_) == ["few", "many"]  # as scikit-learn's metrics assume
    assert_allclose(*(model.predict_proba(X) for model in models))


@pytest.mark.parametrize("estimator", [GLMRegressor(), GLMClassifier()], ids=repr)
def test_rows_are_checked(estimator, table):
    X, y = table[0][PARTS], table[1] > 4 if is_classifier(estimator) else table[1]
    model, weights = clone(estimator).fit(X, y), pd.Series(1.0, X.index)
    for method in (model.score, model.fit):
        for arguments in [(X, y[::-1]), (X, y, weights[::-1])]:
            with pytest.raises(ValueError, match="different indexes"):
                method(*arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)
    pipeline = make_pipeline(ZeroReplacer(), model).set_output(transform="pandas")
    assert pipeline.fit(X.to_numpy(), y).score(X.to_numpy(), y) == model.fit(X, y).score(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["nope"]}, "covariates='nope' must name exactly one of the columns"),
        ({"parts": PARTS, "covariates": ["a"]}, "'a' is given as parts and again as covariates"),
        ({"parts": [True, True, False]}, "parts must list names or positions"),
        ({"parts": [], "family": "poisson"}, "no column of X"),
        ({"parts": PARTS, "family": "poisson", "exposure": ["staff", "age"]}, "exposure"),
        ({}, "column 'kind'"),
    ],
)
def test_errors(options, message, table):
    with pytest.raises(ValueError, match=message):
        GLMRegressor(**options).fit(*table)
