import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from codanb.sklearn import DirichletMultinomialRegressor, DirichletRegressor

from ..response.test_dirichlet import both, regress, survey
from .test_sklearn import checks_that_cannot_apply, compositional_check_data  # noqa: F401


def estimator_of(counts, **options):
    return (DirichletMultinomialRegressor if counts else DirichletRegressor)(**options)


def inapplicable(estimator):
    found = checks_that_cannot_apply(estimator)
    if isinstance(estimator, DirichletRegressor):
        for name in ("check_sample_weights_shape", "check_sample_weights_not_overwritten"):
            found[name] = "its X fits its y exactly, so there is no finite precision"
    return found


@estimator_checks.parametrize_with_checks(
    [estimator_of(False), estimator_of(True)], expected_failed_checks=inapplicable
)
@pytest.mark.usefixtures("compositional_check_data")
def test_estimator_checks(estimator, check, monkeypatch):
    adapt = estimator_checks._enforce_estimator_tags_y  # no tag asks for counts
    monkeypatch.setattr(
        estimator_checks, "_enforce_estimator_tags_y", lambda *a: np.ceil(adapt(*a))
    )
    check(estimator)


@both
@pytest.mark.parametrize("precision", [None, [], "depth", ["depth", "site"], np.array([-1, 0])])
def test_estimators_equal_the_functions(counts, precision, rng):
    (x, y, _), weights = survey(rng, counts), rng.uniform(1, 2, 150)
    fitted = estimator_of(counts, precision=precision).fit(x, y, sample_weight=weights)
    n_chosen = 0 if precision is None else np.size(precision)
    z = x[["depth", "site"][:n_chosen]] if n_chosen else None
    fit = regress(counts, x, y, precision=z, weights=weights)
    pd.testing.assert_frame_equal(fitted.result_.summary(), fit.summary())
    np.testing.assert_allclose(fitted.precision_coef_, fit.precision_coef)
    np.testing.assert_allclose(fitted.predict(x), fit.predict(x))


@both
def test_search_over_the_precision(counts, rng):
    x, y, z = survey(rng, counts)
    grid = {"precision": [None, [0], [0, 1]]}
    search = GridSearchCV(estimator_of(counts), grid, cv=3, error_score="raise")
    scores = search.fit(z[["depth", "age"]].to_numpy(), y).cv_results_["mean_test_score"]
    assert len(set(scores)) == 3 and (scores < 0).all()
    for wrong in (["age"], [2], [True]):
        with pytest.raises(ValueError, match="precision"):
            estimator_of(counts, precision=wrong).fit(x, y)


def test_a_position_that_names_another_column_is_refused(rng):
    _, y, z = survey(rng, False)
    x = z[["depth", "age"]].set_axis([1, 0], axis=1)
    with pytest.raises(ValueError, match="position or the name of another"):
        DirichletRegressor(precision=[0]).fit(x, y)
