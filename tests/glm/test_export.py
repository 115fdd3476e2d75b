"""`to_statsmodels`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import codanb as cb

from ..fitting.models import fit, simulate


@pytest.mark.parametrize("model", ["gaussian", "poisson", "binomial"])
@pytest.mark.parametrize("sizes", [["weights"], ["frequencies"], ["weights", "frequencies"]])
def test_it_carries_the_weights(model, sizes, rng):
    data, site = simulate(model, rng), rng.choice([*"pqrstuvw"], 240)
    data |= {name: rng.integers(4, size=240) for name in sizes}
    cluster = {"groups": site, "use_correction": False}
    for ours, arguments, factor in [
        ({"errors": "model"}, (), 1),
        ({"errors": "HC0"}, ("HC0",), 1),
        ({"errors": "HC0", "clusters": site}, ("cluster", cluster), 8 / 7),
    ]:
        result = fit(model, data, **ours)
        peer = result.to_statsmodels(*arguments)
        assert_allclose(peer.params, result.coef, rtol=1e-7)
        assert_allclose(peer.bse * np.sqrt(factor), result.stderr, rtol=1e-6)


@pytest.mark.parametrize("name", ["parts", "y", "covariates", "exposure", "weights"])
@pytest.mark.parametrize("edit", ["cell", "exchange"])
def test_changed_data_are_refused(name, edit, rng):
    data = {key: rng.uniform(1, 2, 50) for key in ("y", "covariates", "exposure", "weights")}
    data["parts"] = rng.dirichlet([2, 2, 2], 50)
    result = cb.glm(**data, family="gamma")
    assert_allclose(result.to_statsmodels().params, result.coef)
    values = data[name]
    values[[7, 8]] = values[[8, 7]] if edit == "exchange" else np.nextafter(values[[7, 8]], 9)
    with pytest.raises(ValueError, match="have changed since the fit"):
        result.to_statsmodels()


def test_a_pickle_has_no_data_to_give(rng):
    result = pickle.loads(pickle.dumps(fit("poisson", simulate("poisson", rng))))
    with pytest.raises(ValueError, match="rows, which are gone"):
        result.to_statsmodels()


def test_least_squares_keeps_its_own_corrections(rng):
    result = fit("gaussian", simulate("gaussian", rng))
    assert (result.to_statsmodels("hc3").bse > result.to_statsmodels("HC0").bse).all()


def test_two_way_clusters(rng):
    result, groups = fit("gaussian", simulate("gaussian", rng)), rng.integers(30, size=(240, 2))
    expected = result.to_statsmodels().get_robustcov_results("cluster", groups=groups).bse
    for form in (groups, pd.DataFrame(groups).astype(str), list(groups.T)):
        assert_allclose(result.to_statsmodels("cluster", {"groups": form}).bse, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC1"}, "HC0 under another name"),
        ({"cov_type": "hc3"}, "HC0 under another name"),
        ({"cov_type": "robust"}, "cov_type must be"),
        ({"groups": range(240)}, "no option 'groups'"),
        ({"cov_kwds": {"groups": range(240)}}, "'nonrobust' has no option 'groups'"),
        ({"cov_type": "cluster"}, "needs labels"),
        ({"cov_type": "cluster", "cov_kwds": {"group": range(240)}}, "no option 'group'"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": [1, np.nan] * 120}}, "missing label"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": pd.Series(range(240))[::-1]}}, "indexes"),
    ],
)
def test_errors(options, message, rng):
    with pytest.raises(ValueError, match=message):
        fit("poisson", simulate("poisson", rng)).to_statsmodels(**options)


def test_a_new_column_is_no_change(rng):
    data = simulate("poisson", rng)
    result = fit("poisson", data)
    data["parts"]["note"] = data["covariates"]["note"] = "checked"
    assert_allclose(result.to_statsmodels().params, result.coef)
