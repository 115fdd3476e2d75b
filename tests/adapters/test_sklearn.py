import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.validation import check_is_fitted

import codanb as cb
from codanb import sklearn as adapters

TRANSFORMERS = [
    *(adapters.LogRatio(kind) for kind in ("ilr", "clr", "alr", "alpha")),
    adapters.ZeroReplacer(),
    adapters.CodaPCA(),
    adapters.EPCA(),
]
REGRESSORS = [
    adapters.AlphaKNNRegressor(),
    adapters.AlphaKernelRegressor(),
    adapters.KLRegressor(),
    adapters.LogRatioRegressor(),
]


def checks_that_cannot_apply(estimator):
    if not is_regressor(estimator):
        return {}
    return {
        "check_regressor_multioutput": "its y has negative values, so it is no composition",
        "check_sample_weights_pandas_series": "its y has one column",
        "check_sample_weights_not_an_array": "its y has one column",
        "check_sample_weight_equivalence_on_dense_data": "its X has more columns than rows",
        "check_sample_weight_equivalence_on_sparse_data": "scikit-learn 1.6.0 ignores the tag",
    }


@pytest.fixture
def compositional_check_data(monkeypatch):
    """scikit-learn's tags can ask for X >= 0 and y > 0, but not for X > 0, or two columns of y."""
    adapt_x, adapt_y = (getattr(estimator_checks, f"_enforce_estimator_tags_{v}") for v in "Xy")

    def positive_x(estimator, X, *args, **kwargs):
        if get_tags(estimator).input_tags.categorical:  # would round X, into collinear columns
            estimator = LinearRegression()
        X = adapt_x(estimator, X, *args, **kwargs)
        return X if is_regressor(estimator) else X + 1

    def two_part_y(estimator, y):
        y = adapt_y(estimator, np.array(y[:, 0]) if np.ndim(y) == 2 else y)  # some adapt twice
        return np.hstack([y, np.ones_like(y)]) if is_regressor(estimator) else y

    monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_X", positive_x)
    monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_y", two_part_y)


@estimator_checks.parametrize_with_checks(
    TRANSFORMERS + REGRESSORS, expected_failed_checks=checks_that_cannot_apply
)
def test_estimator_checks(estimator, check, compositional_check_data):
    check(estimator)


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_output_checks(transformer, check, compositional_check_data):
    getattr(estimator_checks, check)(type(transformer).__name__, transformer)


@pytest.fixture
def frames(rng):
    x = pd.DataFrame(rng.normal(size=(80, 2)), columns=["u", "v"], index=range(100, 180))
    return x, pd.DataFrame(rng.gamma(3, size=(80, 4)), columns=[*"abcd"], index=x.index)


@pytest.mark.parametrize(
    ("transformer", "function"),
    [
        (adapters.LogRatio(), cb.ilr),
        (adapters.LogRatio(basis=cb.pivot_basis(4)), lambda y: cb.ilr(y, cb.pivot_basis(4))),
        (adapters.LogRatio("alr", ref="c"), lambda y: cb.alr(y, "c")),
        (adapters.LogRatio("clr"), cb.clr),
        (adapters.LogRatio("alpha", alpha=0.3), lambda y: cb.alpha_transform(y, 0.3)),
        (adapters.CodaPCA(3), lambda y: cb.pca(y, 3).scores),
        (adapters.EPCA(3), lambda y: cb.epca(y, 3).scores),
    ],
)
def test_transformers_equal_the_functions(transformer, function, frames):
    _, y = frames
    fitted = clone(transformer).set_output(transform="pandas").fit(y)
    ours = pickle.loads(pickle.dumps(fitted)).transform(y[[*"dbca"]])
    pd.testing.assert_frame_equal(ours, function(y), check_column_type=False)
    assert_allclose(fitted.inverse_transform(ours.iloc[:, ::-1]), cb.closure(y), rtol=1e-6)


@pytest.mark.parametrize(
    ("regressor", "function"),
    [
        (REGRESSORS[0], lambda x, y: cb.alpha_knn(x, y, x)),
        (REGRESSORS[1], lambda x, y: cb.alpha_kernel(x, y, x, h=1)),
        (REGRESSORS[2], lambda x, y: cb.kl_regression(x, y).predict(x)),
        (REGRESSORS[3], lambda x, y: cb.logratio_regression(x, y).predict(x)),
    ],
)
def test_regressors_equal_the_functions(regressor, function, frames):
    x, y = frames
    fitted, expected = clone(regressor).fit(x, y), function(x, y)
    assert_allclose(fitted.predict(x[["v", "u"]]), expected)
    score = -cb.kl_divergence(y, expected).mean()
    assert fitted.score(x, y[[*"dcba"]]) == pytest.approx(score)
    assert adapters.kl_scorer(make_pipeline(fitted), x, y[[*"dcba"]]) == pytest.approx(score)
    with pytest.raises(ValueError, match="different indexes"):
        clone(regressor).fit(x, y[::-1])


def test_grid_search_in_two_processes_equals_tuning(frames):
    folds = np.arange(80) % 4
    grid = {"alpha": [0, 1], "k": [2, 9, 30]}
    search = GridSearchCV(
        REGRESSORS[0], grid, scoring=adapters.kl_scorer, cv=PredefinedSplit(folds), n_jobs=2
    ).fit(*frames)
    tuned = cb.tune_alpha_knn(*frames, folds=folds, standardize=False, **grid)
    assert_allclose(-search.cv_results_["mean_test_score"], np.ravel(tuned.scores))


def test_column_transformer_in_a_pipeline(frames):
    x, y = frames
    table = pd.concat([x, y.mask(y < 1, 0)], axis=1).assign(kind=["p", "q"] * 40)
    parts = make_pipeline(
        adapters.ZeroReplacer(0.01), adapters.LogRatio(), StandardScaler(copy=False)
    )
    columns = ColumnTransformer([("parts", parts, [*"abcd"]), ("kind", OneHotEncoder(), ["kind"])])
    target = cb.clr(cb.replace_zeros(table[[*"abcd"]], 0.01))["a"]
    model = make_pipeline(columns, LinearRegression()).fit(table, target)
    assert_allclose(model.predict(table), target, atol=1e-10)
    assert list(columns.get_feature_names_out()[:3]) == [f"parts__ilr{i}" for i in (1, 2, 3)]


def test_errors_name_the_cell(frames):
    _, y = frames
    y.loc[103, "b"] = 0
    with pytest.raises(ValueError, match=r"zero at row 3 \(index 103\), column 'b'"):
        adapters.LogRatio().fit(y)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_a_pipelines_fresh_index_is_no_mismatch(output, frames):
    x, y = frames
    pipeline = make_pipeline(StandardScaler(), adapters.KLRegressor())
    expected = cross_val_score(pipeline, x, y)
    pipeline.set_output(transform=output)
    assert_allclose(cross_val_score(pipeline, x.to_numpy(), y, error_score="raise"), expected)


def test_the_default_replacement_is_small_in_every_row():
    x = np.array([[0.9, 0.1, 0], [0.8, 0.2, 0], [0, 0, 1]])
    assert_allclose(adapters.ZeroReplacer().fit_transform(x), x, atol=0.01)


@pytest.mark.parametrize("estimator", TRANSFORMERS + REGRESSORS, ids=repr)
@pytest.mark.parametrize("fitted_before", [False, True])
def test_a_failed_fit_leaves_no_fit(estimator, fitted_before, frames):
    x, y = frames
    good, bad = ((x, y), (x, -y)) if is_regressor(estimator) else ((y,), (-y,))
    estimator = clone(estimator).fit(*good) if fitted_before else clone(estimator)
    if isinstance(estimator, adapters.ZeroReplacer):
        estimator.set_params(delta=0.01)  # which is stored before the parts are checked
    with pytest.raises(ValueError, match="negative"):
        estimator.fit(*bad)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)
    check_is_fitted(estimator.fit(*good))


@pytest.mark.parametrize("scorer", [adapters.kl_scorer, adapters.js_scorer])
def test_scorers_check_their_rows(scorer, frames):
    x, y = frames
    weights = pd.Series(np.arange(80.0), x.index)
    for model in (adapters.KLRegressor(), make_pipeline(StandardScaler(), adapters.KLRegressor())):
        model.fit(x, y)
        for arguments, message in [
            ((x, y[::-1]), "X and y have different indexes"),
            ((x, y, weights[::-1]), "X and sample_weight have different indexes"),
            ((x, y[:1]), "80 rows but y has 1"),
            ((x, y, -weights), "negative weight"),
            ((x, y, 0 * weights), "zero in every row"),
        ]:
            with pytest.raises(ValueError, match=message):
                scorer(model, *arguments)
    with pytest.raises(ValueError, match="different indexes"):
        scorer(adapters.KLRegressor().fit(x, y), x.to_dict("series"), y[::-1])


@pytest.mark.parametrize("kind", ["kl", "js"])
def test_scorers_take_routed_weights(kind, frames, rng):
    x, y = frames
    shared, weights = getattr(adapters, f"{kind}_scorer"), rng.random(80)
    losses = getattr(cb, f"{kind}_divergence")(y[60:], cb.alpha_knn(x[:60], y[:60], x[60:]))
    options = {"cv": [(np.arange(60), np.arange(60, 80))], "params": {"sample_weight": weights}}
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = {
            "weighted": pickle.loads(pickle.dumps(shared.set_score_request(sample_weight=True))),
            "plain": shared.set_score_request(sample_weight=False),
        }
        scores = cross_validate(adapters.AlphaKNNRegressor(), x, y, scoring=scoring, **options)
        with pytest.raises(UnsetMetadataPassedError):
            cross_validate(adapters.AlphaKNNRegressor(), x, y, scoring=shared, **options)
    assert_allclose(scores["test_weighted"], -np.average(losses, weights=weights[60:]))
    assert_allclose(scores["test_plain"], -losses.mean())


LINEAR = [(REGRESSORS[2], cb.kl_regression), (REGRESSORS[3], cb.logratio_regression)]


@pytest.mark.parametrize(("regressor", "function"), LINEAR)
def test_linear_regressors_take_factors(regressor, function, frames):
    x, y = frames
    x = x.assign(kind=["p", "q"] * 40, grade=pd.Categorical([3, 1, 2, 2] * 20))
    model, expected = clone(regressor).fit(x, y), function(x, y)
    assert list(model.feature_names_in_) == ["u", "v", "kind", "grade"]
    assert_allclose(model.coef_.T, expected.coef[1:])
    for new in (x.iloc[:, ::-1], x.to_numpy()):
        assert_allclose(model.predict(new), expected.predict(x))
    with pytest.raises(ValueError, match="unseen category 'r'"):
        model.predict(x.assign(kind="r"))


@pytest.mark.parametrize(("regressor", "function"), LINEAR)
def test_linear_regressors_take_weights(regressor, function, frames, rng):
    x, y = frames
    weights = pd.Series(rng.integers(0, 4, 80), x.index)
    repeated = function(*(table.loc[x.index.repeat(weights)] for table in frames))
    for form in (weights, weights.to_numpy() / 7, list(weights)):
        model = clone(regressor).fit(x, y, sample_weight=form)
        assert_allclose(model.predict(x), repeated.predict(x), rtol=1e-7)
    assert_allclose(model.result_.stderr, function(x, y, weights=weights).stderr)
    renumbered = clone(regressor).fit(x.reset_index(drop=True), y.to_numpy(), weights)
    assert_allclose(renumbered.coef_, model.coef_)
    with pytest.raises(ValueError, match="different indexes"):
        clone(regressor).fit(x, y, weights[::-1])
    with pytest.raises(ValueError, match="sample_weight has a negative weight"):
        clone(regressor).fit(x, y, -weights)


@pytest.mark.parametrize("kind", [adapters.KLRegressor, adapters.LogRatioRegressor])
def test_routed_weights_reach_the_fit_only_on_request(kind, frames, rng):
    (x, y), weights = frames, rng.random(80)
    options = {"params": {"sample_weight": weights}, "return_estimator": True, "cv": 2}
    with sklearn.config_context(enable_metadata_routing=True):
        model = kind().set_score_request(sample_weight=True)
        plain = cross_validate(model, x, y, **options)["estimator"][0]
        model.set_fit_request(sample_weight=True)
        weighted = cross_validate(model, x, y, **options)["estimator"][0]
    assert_allclose(plain.coef_, kind().fit(x[40:], y[40:]).coef_)
    assert_allclose(weighted.coef_, kind().fit(x[40:], y[40:], weights[40:]).coef_)
