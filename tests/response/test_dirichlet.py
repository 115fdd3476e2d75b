"""The two Dirichlet regressions: their fits, their accuracy and what they refuse."""

import pickle
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import codanb as cb
from codanb._fitting import newton, source
from codanb._fitting.design import symmetric
from codanb._response.arguments import read_arguments
from codanb._response.dirichlet import fit as fitting
from codanb._response.dirichlet.likelihood import Dirichlet

from ..naive import dirichlet as naive

both = pytest.mark.parametrize("counts", [False, True], ids=["shares", "counts"])
PARTS = ["a", "b", "c", "d"]


def regress(counts, *arguments, **options):
    function = cb.dirichlet_multinomial_regression if counts else cb.dirichlet_regression
    return function(*arguments, **options)


def survey(rng, counts, n=150):
    """A number and a factor for the mean, others for the precision, and a largest part inside."""
    x = pd.DataFrame({"site": rng.choice(list("pqr"), n), "depth": rng.normal(50, 9, n)})
    z = pd.DataFrame({"lab": rng.choice(list("uv"), n), "depth": x["depth"], "age": rng.random(n)})
    truth = np.append([[0, 0.3, -0.3, -0.01], [0, 0, 0.4, 0.02], [-1, 0, 0, 0]], [2, 0.5, 0.01, 0])
    a = naive.concentrations(truth, design(x), design(z))
    y = naive.draw(rng, a, rng.integers(1, 200, n) if counts else None)
    return x, pd.DataFrame(y, columns=PARTS), z


def design(frame):
    columns = [pd.get_dummies(frame[[name]], drop_first=True) for name in frame]
    return naive.with_intercept(pd.concat(columns, axis=1).to_numpy(float))


def assert_same(one, other, rtol=1e-7):
    pd.testing.assert_frame_equal(one.summary(), other.summary(), rtol=rtol, atol=1e-10)
    pd.testing.assert_frame_equal(one.cov, other.cov, rtol=rtol, atol=1e-11)
    np.testing.assert_allclose(one.loglik, other.loglik, rtol=1e-10)


@both
def test_agrees_with_the_textbook(counts, rng):
    x, y, z = survey(rng, counts)
    fit = regress(counts, x, y, precision=z)
    point, data = fit.summary()["coef"].to_numpy(), (design(x), design(z), y.to_numpy(), counts)
    hessian = naive.differences(lambda p: naive.scores(p, *data).sum(axis=0), point, 1e-6)
    np.testing.assert_allclose(naive.scores(point, *data).sum(axis=0), 0, atol=1e-8)
    np.testing.assert_allclose(fit.cov, np.linalg.inv(-hessian), rtol=1e-4, atol=1e-9)
    np.testing.assert_allclose(fit.summary()["stderr"] ** 2, np.diag(fit.cov))
    assert fit.cov.index.equals(fit.summary().index)
    assert list(fit.precision_coef.index) == ["intercept", "lab[v]", "depth", "age"]
    np.testing.assert_array_equal(fit.precision_coef, fit.summary().loc["log precision", "coef"])

    a, n = naive.concentrations(point, *data[:2]), data[2].sum(axis=1, keepdims=True)
    by_row = naive.log_density(a, *data[2:])
    np.testing.assert_allclose(fit.log_likelihood(x, y, precision=z, by_row=True), by_row)
    np.testing.assert_allclose([fit.loglik, fit.log_likelihood(x, y, precision=z)], by_row.sum())
    assert fit.aic == pytest.approx(2 * (16 - fit.loglik))
    np.testing.assert_allclose(fit.predict_precision(z), a.sum(axis=1))
    np.testing.assert_allclose(fit.predict(x), cb.closure(a))
    law = stats.dirichlet_multinomial(a[0], n[0, 0]) if counts else stats.dirichlet(a[0])
    residuals = fit.residuals(x, y, precision=z)
    np.testing.assert_allclose(residuals.iloc[0], (y.iloc[0] - law.mean()) / np.sqrt(law.var()))


@both
@pytest.mark.parametrize("clustered", [False, True])
def test_plain_sandwich(counts, clustered, rng):
    x, y, z = survey(rng, counts)
    weights, groups = rng.uniform(0.2, 3, 150), np.arange(150) // (3 if clustered else 1)
    clusters = groups if clustered else None
    fit = regress(counts, x, y, precision=z, weights=weights, clusters=clusters, errors="HC0")
    point, data = fit.summary()["coef"].to_numpy(), (design(x), design(z), y.to_numpy(), counts)
    bread = np.linalg.inv(
        naive.differences(lambda p: weights @ naive.scores(p, *data), point, 1e-6)
    )
    scores = pd.DataFrame(weights[:, None] * naive.scores(point, *data)).groupby(groups).sum()
    expected = bread @ (scores.T @ scores).to_numpy() @ bread * (50 / 49 if clustered else 1)
    np.testing.assert_allclose(fit.cov, expected, rtol=1e-4, atol=1e-8)
    assert np.isnan([fit.loglik, fit.aic]).all()


@both
@pytest.mark.parametrize("errors", ["model", "robust", "HC0", "clusters"])
def test_frequencies_equal_repeated_rows(counts, errors, rng):
    x, y, z = survey(rng, counts)
    frequencies, clusters = rng.integers(0, 4, 150), np.arange(150) // 4

    def fit(rows, **options):
        options |= {"clusters": clusters[rows]} if errors == "clusters" else {"errors": errors}
        return regress(counts, x.iloc[rows], y.iloc[rows], precision=z.iloc[rows], **options)

    assert_same(
        fit(np.arange(150), frequencies=frequencies), fit(np.arange(150).repeat(frequencies))
    )


@both
def test_weight_zero_equals_a_dropped_row(counts, rng):
    x, y, z = survey(rng, counts)
    weights = rng.uniform(1, 3, 150) * (np.arange(150) > 20)
    z.loc[:5, "lab"], y.iloc[3, 0], kept = "only here", 0, weights > 0
    dropped = regress(counts, x[kept], y[kept], precision=z[kept], weights=weights[kept] * 7)
    assert_same(regress(counts, x, y, precision=z, weights=weights), dropped)
    assert dropped.errors == "robust"


@both
@pytest.mark.parametrize("options", [{}, {"errors": "robust"}, {"clusters": np.arange(4000) % 45}])
def test_any_partition_gives_the_same_fit(counts, options, rng, monkeypatch):
    x, y, z = survey(rng, counts, 4000)
    whole = regress(counts, x, y, precision=z, **options)
    monkeypatch.setattr(source, "_CELLS_PER_CHUNK", 1)
    monkeypatch.setattr(source, "_MOST_HELD_CELLS", 0)
    monkeypatch.setattr(newton, "_SAMPLED_ONE_IN", 2)
    one, two = (regress(counts, x, y, precision=z, workers=n, **options) for n in (1, 2))
    assert_same(whole, one, 1e-5)
    pd.testing.assert_frame_equal(one.summary(), two.summary(), check_exact=True)


@both
@pytest.mark.parametrize("log_precision", [-4, 2, 12])
def test_derivatives_match_differences(counts, log_precision, rng):
    x, y, z = survey(rng, counts)
    data, precision = fitting._whiten(read_arguments(x, y, rng.random(150), None, None, z), 1)
    model = Dirichlet(data.design, precision, np.array([0, 1, 3, 2]), counts)
    point = model.at_precision(np.zeros(12), log_precision) + rng.normal(0, 0.3, 16)
    here = model.expand(data.rows, point)
    for field, ours in [("loss", here.gradient), ("gradient", symmetric(here.hessian))]:
        theirs = naive.differences(lambda p, f=field: getattr(model.expand(data.rows, p), f), point)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8 * np.abs(ours).max())


@given(st.integers(0, 2**32), st.booleans(), st.integers(2, 6), st.floats(-2, 5))
def test_order_and_units_change_no_fitted_value(seed, counts, n_parts, log_precision):
    rng = np.random.default_rng(seed)
    x, order = rng.normal(size=(60, 2)), rng.permutation(n_parts)
    a = cb.clr_inv(x @ rng.normal(0, 0.4, (2, n_parts))) * np.exp(log_precision)
    y = naive.draw(rng, a, np.full(60, 1000) if counts else None)
    units = 1 if counts else rng.uniform(1, 1e4, (60, 1))
    fit, other = regress(counts, x, y), regress(counts, 1e5 + x * 300, (y * units)[:, order])
    np.testing.assert_allclose(fit.predict(x)[:, order], other.predict(1e5 + x * 300), rtol=1e-7)
    np.testing.assert_allclose(fit.tests(), other.tests(), rtol=1e-5, atol=1e-200)
    assert fit.loglik == pytest.approx(other.loglik, rel=1e-9)


@pytest.mark.parametrize(
    ("precision", "total", "tiny"),
    [
        (0.05, None, None),
        (1e6, None, None),
        (1e12, None, None),
        (50, None, np.s_[3, 1]),
        (50, None, np.s_[:, 1]),
        (0.05, 10**9, None),
        (1e6, 10**9, None),
        (1e6, 10**6, None),
        (5, 8, None),
    ],
)
def test_accuracy_at_extremes(precision, total, tiny, rng):
    x, counts = rng.normal(size=30), total is not None
    a = cb.alr_inv(np.outer(x, [0.5, -0.3])) * precision
    y = naive.draw(rng, a, total and np.full(30, total))
    if tiny:
        y[tiny] = 1e-300
    fit = regress(counts, x, y)
    point = np.array([mpmath.mpf(value) for value in fit.summary()["coef"]])

    def loglik(point):
        return naive.exact_loglik(point, naive.with_intercept(x), y, counts)

    with mpmath.workdps(50):
        gradient = naive.differences(loglik, point, 2.0**-50).astype(float)
        assert fit.loglik == pytest.approx(float(loglik(point)), rel=1e-10)
    assert fit.converged
    np.testing.assert_allclose(fit.cov @ gradient, 0, atol=1e-9)  # the Newton step that is left


@pytest.mark.parametrize("case", ["arctic", "arctic varying", "city"])
def test_dirichletreg(case, data, reference):
    if case == "city":
        city = data("city_budgets")
        x, y = (
            city[["houseval", "popdens", "noleft", "minorityleft"]],
            city.loc[:, "governing":"urbanplanning"],
        )
        fit = cb.dirichlet_regression(x, y, precision=city[["popdens"]])
    else:
        lake = data("arctic_lake")
        precision = lake["depth"] if case == "arctic varying" else None
        fit = cb.dirichlet_regression(lake["depth"], lake.iloc[:, :3], precision=precision)
    theirs = reference("dirichlet").query("case == @case").set_index(["part", "term"])
    assert list(fit.summary().index) == list(theirs.index)
    columns = ["coef", "stderr"]
    np.testing.assert_allclose(fit.summary()[columns], theirs[columns], rtol=0, atol=1e-5)
    assert fit.loglik == pytest.approx(theirs["loglik"].iloc[0], abs=1e-5)


def test_mglm(data, reference):
    cells, theirs = data("gut_cells"), reference("gut_cells_dirichlet_multinomial")
    worm = cells.pop("condition").str.startswith("H.poly").astype(float)
    for x, (_, loglik, precision) in zip([None, worm], theirs.to_numpy(), strict=True):
        fit = cb.dirichlet_multinomial_regression(x, cells, precision=x)
        assert fit.loglik == pytest.approx(loglik, abs=1e-6)
        assert np.exp(fit.precision_coef["intercept"]) == pytest.approx(precision, rel=1e-5)


@both
def test_no_predictors(counts, rng):
    _, y, _ = survey(rng, counts)
    fit, ones = regress(counts, None, y), np.ones((150, 1))
    point = fit.summary()["coef"].to_numpy()
    scores = naive.scores(point, ones, ones, y.to_numpy(), counts)
    np.testing.assert_allclose(scores.sum(axis=0), 0, atol=1e-8)
    assert fit.log_likelihood(None, y) == pytest.approx(fit.loglik)
    assert fit.residuals(None, y).shape == y.shape
    np.testing.assert_allclose(fit.predict(None), cb.alr_inv(point[None, :-1]))
    assert fit.tests().empty
    with pytest.raises(ValueError, match="no marginal effects"):
        fit.marginal_effects(None)


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("single", [False, True])
def test_no_overdispersion_gives_the_multinomial(varying, single, rng):
    x, totals = rng.normal(size=80), np.ones(80, int) if single else rng.integers(20, 500, 80)
    shares = cb.alr_inv(np.outer(x, [0.5, -0.3]))
    y = rng.multinomial(1, shares) if single else np.round(shares * totals[:, None])
    z, totals = x if varying else None, y.sum(axis=1)
    fit = cb.dirichlet_multinomial_regression(x, y, precision=z)
    theirs = cb.kl_regression(x, y, frequencies=totals, errors="model")
    assert fit.converged and "no overdispersion" in repr(fit)
    assert list(fit.precision_coef) == [np.inf, 0][: 1 + varying]
    assert np.isinf(fit.predict_precision(z)).all()
    pd.testing.assert_frame_equal(fit.summary().iloc[:4], theirs.summary(), check_index_type=False)
    pd.testing.assert_frame_equal(fit.tests(), theirs.tests())
    expected = stats.multinomial.logpmf(y, totals, fit.predict(x)).sum()
    np.testing.assert_allclose([fit.loglik, fit.log_likelihood(x, y, precision=z)], expected)
    residuals = theirs.residuals(x, y) * np.sqrt(totals)[:, None]
    np.testing.assert_allclose(fit.residuals(x, y, precision=z), residuals, atol=1e-7)
    plain = cb.dirichlet_multinomial_regression(x, y, precision=z, errors="HC0")
    np.testing.assert_allclose(
        plain.stderr, cb.kl_regression(x, y, weights=totals, errors="HC0").stderr, rtol=1e-6
    )


@pytest.mark.parametrize("far", [-1e4, 1e4])
def test_outliers_whose_shares_or_precision_cannot_be_held(far, rng):
    x = rng.normal(size=200)
    y = naive.draw(
        rng, cb.alr_inv(np.outer(x, [1, -1])) * np.exp(3 + x / 2)[:, None], np.full(200, 90)
    )
    usual = regress(True, x, y, precision=x)
    fit = regress(
        True,
        np.append(x, far),
        [*y, [0, 9 * (far > 0), 9 * (far < 0)]],
        precision=np.append(x, abs(far)),
    )
    np.testing.assert_allclose(fit.summary()["coef"], usual.summary()["coef"], rtol=1e-6)


def test_recovers_from_a_wild_start():
    """KL regression fits these rows exactly, with a slope that is far too steep."""
    x, rng = np.linspace(-2, 2, 12), np.random.default_rng(0)
    y = cb.alr_inv(np.sign(x)[:, None] * rng.uniform(40, 600, (12, 1)))
    fit = cb.dirichlet_regression(x, y)
    assert fit.converged and fit.predict_precision() < 1


def test_one_huge_row_does_not_hide_overdispersion(rng):
    totals = np.append(10**9, np.full(60, 50))
    y = naive.draw(rng, np.full((61, 3), 2.0), totals)
    fit = cb.dirichlet_multinomial_regression(rng.normal(size=61), y)
    assert 4 < fit.predict_precision() < 9


def test_separation(rng):
    x, y, z = survey(rng, True)
    with pytest.raises(cb.SeparationError, match=r"only zeros of column 'b' in the category 'q'"):
        regress(True, x, y.assign(a=y["a"] + 1, b=y["b"] * (x["site"] != "q")))
    rare = (np.arange(150) < 30) * 1.0
    with pytest.raises(cb.SeparationError, match="column 'x1' can set apart"):
        regress(True, rare, y.assign(a=y["a"] + 1, b=y["b"] * (1 - rare)))
    even, lumped = y.copy(), y.copy()
    even.iloc[:30], lumped.iloc[:30] = 25, 9 * np.eye(4, dtype=int)[np.arange(30) % 4]
    with pytest.raises(cb.SeparationError, match=r"no more than a multinomial, such as row \d\d?,"):
        regress(True, rare, even, precision=rare)
    with pytest.raises(cb.SeparationError, match="sets apart rows in which counts has all its"):
        regress(True, rare, lumped, precision=rare)
    with pytest.raises(cb.SeparationError, match="one part in every row"):
        regress(True, z["age"][:30], lumped[:30])


def test_exact_fits_have_no_precision(rng):
    x, y, _ = survey(rng, False)
    for exact in (cb.alr_inv(np.outer(x["depth"], [0.01, 0.02])), np.ones((150, 3))):
        with pytest.raises(cb.SeparationError, match="fitted exactly in every row"):
            cb.dirichlet_regression(x, exact)
    x.loc[7, "site"] = "z"
    with pytest.raises(cb.SeparationError, match="fitted exactly, such as row 7"):
        cb.dirichlet_regression(x, y, precision=x["site"])


@pytest.mark.parametrize(
    ("counts", "value", "message"),
    [
        (False, 0.0, "a zero at row 4.*kl_regression.*dirichlet_multinomial_regression"),
        (False, -1.0, "negative part"),
        (False, np.nan, "missing value"),
        (True, 0.5, r"fractional count \(0.5\) at row 4.*dirichlet_regression"),
        (True, 1e17, "too large"),
        (True, -1.0, "negative part"),
    ],
)
def test_bad_responses(counts, value, message, rng):
    x, y, _ = survey(rng, counts)
    fit, y = regress(counts, x, y), y.astype(float)
    y.iloc[4, 1] = value
    for call in (lambda x, y: regress(counts, x, y), fit.residuals, fit.log_likelihood):
        with pytest.raises(ValueError, match=message):
            call(x, y)


def test_bad_arguments(rng):
    x, y, z = survey(rng, False)
    for precision, message in [
        (
            z.assign(twice=2 * z["age"]),
            "In precision, column 'age' and column 'twice' are collinear",
        ),
        (z.assign(age=z["age"].where(z.index != 9)), "precision has a missing value.*row 9"),
        (z[1:], "precision has 149"),
        (z[::-1], "index"),
    ]:
        with pytest.raises(ValueError, match=message):
            cb.dirichlet_regression(x, y, precision=precision)
    with pytest.raises(ValueError, match="named 'log precision'"):
        cb.dirichlet_regression(x, y.rename(columns={"b": "log precision"}))
    with pytest.raises(ValueError, match="too small to be held as a share"):
        cb.dirichlet_regression([0, 1, 2], [[1, 2], [1e-300, 1e300], [2, 1]])
    with pytest.raises(ValueError, match="Pass these rows' as precision"):
        cb.dirichlet_regression(x, y, precision=z).residuals(x, y)
    with pytest.raises(ValueError, match="Pass precision=None"):
        cb.dirichlet_regression(x, y).log_likelihood(x, y, precision=z)


@both
def test_formulas_and_pickles(counts, rng):
    model_matrix = pytest.importorskip("formulaic").model_matrix
    x, y, z = survey(rng, counts)
    plain = regress(counts, x, y, precision=z)
    matrices = model_matrix("site + depth", x), model_matrix("lab + scale(depth) + age", z)
    fit = pickle.loads(pickle.dumps(regress(counts, matrices[0], y, precision=matrices[1])))
    np.testing.assert_allclose(fit.tests(), plain.tests(), rtol=1e-6)
    assert list(fit.tests().index[2:5]) == [
        "all",
        "log precision:lab",
        "log precision:scale(depth)",
    ]
    np.testing.assert_allclose(fit.predict_precision(z[:9]), plain.predict_precision(z[:9]))
    np.testing.assert_allclose(fit.marginal_effects(x), plain.marginal_effects(x), rtol=1e-4)


@both
def test_streams_its_rows(counts, rng, monkeypatch):
    monkeypatch.setattr(source, "_MOST_HELD_CELLS", 0)
    x, y = rng.normal(size=(600_000, 2)), rng.geometric(0.1, (600_000, 6)).astype(float)
    regress(counts, x[:99], y[:99], precision=x[:99], errors="robust")
    tracemalloc.start()
    regress(counts, x, y, precision=x, errors="robust", workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 2
