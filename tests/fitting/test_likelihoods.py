"""What holds for every likelihood on the engine."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import codanb as cb
from codanb._fitting import source
from codanb._glm.composition_terms import CompositionTerms, whiten_terms
from codanb._glm.fit import check_coordinates, read_arguments
from codanb._glm.foreign import read_family
from codanb._glm.likelihood import MeanLikelihood, describe_response
from codanb._glm.negbin import NegativeBinomial, histogram_of
from codanb._response import arguments
from codanb._response.kl import Multinomial

from .models import FAMILIES, MODELS, fit, simulate, take

every_model = pytest.mark.parametrize("model", MODELS)
every_error = pytest.mark.parametrize("errors", ["model", "robust", "HC0", "clusters"])


def with_errors(data, errors, rng):
    if errors == "clusters":
        return {**data, "clusters": pd.Series(rng.integers(12, size=len(data["y"])))}, {}
    return data, {"errors": errors}


def assert_same(one, other, rtol=1e-7):
    assert_frame_equal(one.summary(), other.summary(), rtol=rtol, atol=1e-10)
    assert_frame_equal(one.tests(), other.tests(), rtol=rtol, atol=1e-10)
    assert (one.n_rows, one.df) == (other.n_rows, other.df)
    for name in ("dispersion", "loglik", "aic"):
        assert_allclose(getattr(one, name, 0), getattr(other, name, 0), rtol=rtol)


@every_model
@every_error
@pytest.mark.parametrize("weighted", [False, True])
def test_frequencies_equal_repeated_rows(model, errors, weighted, rng):
    data, options = with_errors(simulate(model, rng), errors, rng)
    if weighted:
        data["weights"] = pd.Series(rng.uniform(1, 3, 240))
    counts = rng.integers(4, size=240)
    repeated = take(data, np.repeat(np.arange(240), counts))
    assert_same(fit(model, data, frequencies=counts, **options), fit(model, repeated, **options))


@every_model
@every_error
@pytest.mark.parametrize("equal", [False, True])
def test_weight_zero_equals_a_dropped_row(model, errors, equal, rng):
    """Even if it is wild, or is all of the baseline level or of a cluster."""
    data, options = with_errors(simulate(model, rng), errors, rng)
    x = data.get("x", data.get("covariates"))
    kept = (x.kind != "a") & (rng.random(240) < 0.9) & (data.get("clusters", 1) != 3)
    x.loc[~kept, "age"] = 1e200
    weights = pd.Series(1.0 if equal else rng.uniform(1, 3, 240), x.index) * kept
    dropped = take({**data, "weights": weights}, np.flatnonzero(kept))
    assert_same(fit(model, data, weights=1e-9 * weights, **options), fit(model, dropped, **options))


@every_model
@every_error
def test_any_partition_and_order_give_the_same_fit(model, errors, rng, monkeypatch):
    data, options = with_errors(simulate(model, rng), errors, rng)
    data["weights"] = pd.Series(rng.uniform(1, 3, 240))
    whole, x = fit(model, data, **options), data.get("x", data.get("covariates"))
    monkeypatch.setattr(source, "CELLS_PER_TASK", 24)
    monkeypatch.setattr(source, "_MOST_HELD_CELLS", 0)
    ordered = take(data, x.sort_values(["kind", "age"]).index)
    one, three = (fit(model, ordered, workers=workers, **options) for workers in (1, 3))
    assert_same(one, whole)
    assert_array_equal(one.cov, three.cov)


def expansion_of(model, data):
    """A function from a point to its loss and derivatives, and the size of a point."""
    weights = np.linspace(0.5, 2, len(data["y"]))
    if model not in FAMILIES:
        observations = arguments.read_arguments(data["x"], data["y"], weights, None, None)
        rows = arguments.whiten_predictors(observations, None, 2).rows
        return partial(Multinomial.of(rows).expand, rows), 2 * rows.design.n_columns
    family = read_family(FAMILIES[model])
    observations = read_arguments(**data, family=family, coords="ilr", by=None, weights=weights)
    terms = CompositionTerms(check_coordinates(observations, "ilr", None, None, None))
    rows = whiten_terms(terms, observations, None).rows
    response, size = describe_response(observations, family, None), rows.design.n_columns
    likelihood = MeanLikelihood(family.sized(response.magnitude), response)
    if model == "negbin":
        return partial(NegativeBinomial(likelihood).expand, rows, histogram_of(rows)), size + 1
    return partial(likelihood.expand, rows), size


@pytest.mark.parametrize(
    ("model", "last"),
    [(model, 0.1) for model in MODELS if model != "logratio"]  # which takes no Newton steps
    + [("negbin", last) for last in (-9.0, -3.0, 3.5)],
)
def test_derivatives_match_differences(model, last, rng):
    expand, size = expansion_of(model, simulate(model, rng))
    point, h = np.append(rng.normal(0, 0.3, size - 1), last), 1e-5
    here = expand(point)
    pairs = [(expand(point + step), expand(point - step)) for step in h * np.eye(size)]
    gradient = [(up.loss - down.loss) / (2 * h) for up, down in pairs]
    hessian = [(up.gradient - down.gradient) / (2 * h) for up, down in pairs]
    assert_allclose(here.gradient, gradient, rtol=1e-5, atol=1e-5)
    assert_allclose(np.tril(here.hessian), np.tril(hessian), rtol=1e-5, atol=1e-6)


@every_model
def test_a_start_from_a_sample_gives_the_same_fit(model, rng):
    data = simulate(model, rng, 500)
    many = take(data, np.repeat(np.arange(500), 140))
    assert_same(fit(model, many), fit(model, data, frequencies=np.full(500, 140)), rtol=1e-5)


@every_model
def test_a_pickle_holds_no_rows(model, rng):
    data = simulate(model, rng, 20_000)
    options = {"coords": "pca", "n_components": 1} if model in FAMILIES else {}
    original = fit(model, data, clusters=np.arange(20_000) // 2, **options)
    stored = pickle.dumps(original)
    assert len(stored) < 20_000
    assert_same(pickle.loads(stored), original, rtol=0)


@every_model
def test_edits_to_a_result_change_nothing(model, rng):
    data = simulate(model, rng)
    result, fresh = fit(model, data), fit(model, data)
    for table in (result.coef, result.stderr, result.pvalues, result.cov, result.summary()):
        table.iloc[:] = 0
    assert_same(result, fresh, rtol=0)
    new = {"x_new": data["x"]} if "x" in data else {k: v for k, v in data.items() if k != "y"}
    assert_array_equal(result.predict(**new), fresh.predict(**new))


@every_model
def test_the_covariance_is_in_the_order_of_the_summary(model, rng):
    result = fit(model, simulate(model, rng), errors="robust")
    table, cov = result.summary(), result.cov
    assert cov.index.equals(table.index) and cov.columns.equals(table.index)
    assert_allclose(np.sqrt(np.diag(cov)), table["stderr"], rtol=1e-10)
    assert_array_equal(np.asarray(result.coef).T.ravel(), table["coef"])
    of_kind = table.index.get_level_values(-1).str.startswith("kind")
    coef = table["coef"][of_kind]
    wald = coef @ np.linalg.solve(cov.loc[of_kind, of_kind], coef)
    assert_allclose(result.tests().loc["kind", ["statistic", "df"]], [wald / len(coef), len(coef)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -np.ones(240)}, "weights has a negative.*row 0"),
        ({"weights": np.zeros(240)}, "0 in every row"),
        ({"weights": np.full(240, np.nan)}, "weights has a missing"),
        ({"weights": pd.Series(1.0, range(1, 241))}, "different indexes"),
        ({"frequencies": np.full(240, 0.5)}, "fractional.*weights="),
        ({"frequencies": np.ones(9)}, "frequencies has 9"),
        ({"clusters": np.ones(240)}, "only one label"),
        ({"clusters": [1, 2, None] * 80}, "missing label at row 2"),
        ({"clusters": [1, 2] * 120, "errors": "model"}, "ignore clusters"),
        ({"errors": "HC3"}, "errors must be one of"),
    ],
)
@pytest.mark.parametrize("model", ["poisson", "kl"])
def test_errors(model, options, message, rng):
    with pytest.raises(ValueError, match=message):
        fit(model, simulate(model, rng), **options)


@pytest.mark.parametrize("coords", ["ilr", "raw"])
@pytest.mark.parametrize("family", ["negbin", "gamma"])
def test_glm_streams_a_memory_map(family, coords, tmp_path, rng):
    n, arrays = 2_000_000, []
    for name, array in {"x": rng.random((n, 3)), "y": 1 + rng.negative_binomial(1, 0.1, n)}.items():
        np.save(tmp_path / name, array)
        arrays.append(np.load(tmp_path / f"{name}.npy", mmap_mode="r"))
    options = {"family": family, "coords": coords, "errors": "robust", "workers": 1}
    cb.glm(*(array[:100] for array in arrays), **options)  # compiling allocates
    tracemalloc.start()
    cb.glm(*arrays, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n


def test_collinear_factors_are_named_in_a_few_lines(rng):
    town = rng.integers(600, size=9000)
    x = pd.DataFrame({"town": town, "county": town // 200}, dtype="category")
    with pytest.raises(cb.CollinearityError, match=r"town\[200\].* more.*county\[1\]") as caught:
        cb.glm(None, rng.normal(size=9000), family="gaussian", covariates=x)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("size", [1e-250, 1.0, 1e250])
def test_a_column_that_is_zero_in_the_first_rows(size, rng):
    x = np.c_[rng.normal(size=150_000), np.arange(150_000) > 149_900]
    y = x.sum(axis=1) + rng.normal(size=len(x))
    expected = np.linalg.lstsq(np.c_[np.ones(len(x)), x], y)[0]
    found = cb.glm(None, y, family="gaussian", covariates=x * [1, size]).coef
    assert_allclose(found * [1, 1, size], expected, rtol=1e-9)
