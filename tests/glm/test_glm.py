import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import codanb as cb

from ..naive import regression as naive

Log = sm.families.links.Log


@pytest.fixture
def sites(rng):
    """The arguments of a negative binomial model, as pandas objects."""
    n, index = 600, pd.RangeIndex(1000, 1600)
    parts = pd.DataFrame(rng.dirichlet([2, 3, 2, 4], n), index, list("abcd"))
    kind = rng.choice(["pit", "mill", "yard"], n)
    covariates = pd.DataFrame({"kind": kind, "age": rng.integers(0, 40, n)}, index)
    exposure = pd.Series(rng.uniform(1, 5, n), index)
    mean = exposure * np.sqrt(parts.a / parts.c) * np.exp(0.01 * covariates.age - (kind == "pit"))
    y = pd.Series(rng.negative_binomial(2, 2 / (2 + mean)), index)
    return {"parts": parts, "y": y, "covariates": covariates, "exposure": exposure}


def fit_to(sites, **changes):
    return cb.glm(**{"family": "negbin", **sites, **changes})


def predict(fit, sites, **changes):
    return fit.predict(**{k: v for k, v in {**sites, **changes}.items() if k != "y"})


def design_of(sites, coordinates):
    kind, age = sites["covariates"]["kind"], sites["covariates"]["age"]
    return naive.with_intercept(np.column_stack([kind == "pit", kind == "yard", age, coordinates]))


@pytest.mark.parametrize("model", ["NB", "NBILR", "NBPCA"])
def test_mines_reference(data, reference, model):
    mines = data("mines")
    parts = mines.filter(like="PCT_HRS")
    parts = parts if model == "NB" else cb.replace_zeros(parts, 1e-6, method="simple")
    coords = cb.pca(parts, 5) if model == "NBPCA" else {"NB": "raw", "NBILR": "ilr"}[model]
    columns = {
        "parts": parts,
        "y": mines["NUM_INJURIES"],
        "covariates": mines[["TYPE_OF_MINE"]],
        "exposure": mines["AVG_EMP_TOTAL"],
    }
    train, test = (
        {name: values[rows] for name, values in columns.items()}
        for rows in (mines["YEAR"] < 2016, mines["YEAR"] == 2016)
    )
    fit = fit_to(train, coords=coords)
    terms = reference("mines_coefficients").query("model == @model")
    signs = np.ones(len(terms))
    signs[4:] = {"NB": 1, "NBILR": -1, "NBPCA": np.sign(fit.coef[4:] * terms["coef"].values[4:])}[
        model
    ]
    assert_allclose(fit.coef * signs, terms["coef"], rtol=1e-6)
    assert_allclose(fit.stderr, terms["stderr"], rtol=1e-6)
    assert_allclose(fit.pvalues, terms["pvalue"], rtol=1e-6)
    expected = reference("mines_fit").set_index("model").loc[model]
    assert_allclose([1 / fit.dispersion, fit.loglik], expected[["r", "loglik"]], rtol=1e-7)
    for name, rows in (("train", train), ("test", test)):
        mean = predict(fit, rows)
        found = cb.count_chi_square(rows["y"], mean, fit.dispersion), cb.mean_error(rows["y"], mean)
        assert_allclose(found, expected[[f"chi2_{name}", f"me_{name}"]], rtol=1e-6)


def test_negbin_agrees_with_statsmodels(sites):
    fit = fit_to(sites)
    design = design_of(sites, cb.ilr(sites["parts"]))
    peer = sm.NegativeBinomial(sites["y"], design, exposure=sites["exposure"])
    peer = peer.fit(method="newton", disp=False)
    assert list(fit.coef.index) == [
        "intercept",
        "kind[pit]",
        "kind[yard]",
        "age",
        "ilr1",
        "ilr2",
        "ilr3",
    ]
    assert_allclose([*fit.coef, fit.dispersion], peer.params, rtol=1e-8)
    assert_allclose([fit.loglik, fit.aic], [peer.llf, peer.aic], rtol=1e-12)
    assert_allclose(predict(fit, sites), peer.predict(), rtol=1e-8)


@pytest.mark.parametrize(
    ("family", "peer_family", "response"),
    [
        ("poisson", sm.families.Poisson(), lambda y: y),
        ("gaussian", sm.families.Gaussian(), lambda y: y - 0.5),
        ("binomial", sm.families.Binomial(), lambda y: y > 1),
        (None, sm.families.Binomial(sm.families.links.Probit()), lambda y: y / (y + 1)),
        ("gamma", sm.families.Gamma(Log()), lambda y: y + 0.5),
        (None, sm.families.Gamma(Log()), lambda y: y + 0.5),
        (None, sm.families.InverseGaussian(Log()), lambda y: y + 0.5),
        (None, sm.families.Gaussian(Log()), lambda y: y - 0.5),
        (None, sm.families.Binomial(sm.families.links.CLogLog()), lambda y: y > 1),
        (None, sm.families.Poisson(sm.families.links.Sqrt()), lambda y: y + 3),
        (None, sm.families.Tweedie(var_power=1.5), lambda y: 0.3 * y),
        (None, sm.families.NegativeBinomial(alpha=0.4), lambda y: y),
        (None, sm.families.Gaussian(), lambda y: y - 0.5),
    ],
)
def test_families(sites, family, peer_family, response):
    exposure = sites["exposure"] if isinstance(peer_family.link, Log) else None
    sites = {**sites, "y": response(sites["y"]), "exposure": exposure}
    fit = fit_to(sites, family=family or peer_family)
    design = design_of(sites, cb.ilr(sites["parts"]))
    peer = sm.GLM(sites["y"].astype(float), design, family=peer_family, exposure=exposure)
    peer = peer.fit(tol=1e-12, tol_criterion="params")
    assert fit.converged
    assert_allclose(fit.coef, peer.params, rtol=1e-7)
    assert_allclose(fit.stderr, peer.bse, rtol=1e-7)
    assert_allclose(predict(fit, sites), peer.fittedvalues, rtol=1e-7, atol=1e-9)
    if isinstance(peer_family.link, sm.families.links.Probit):  # proportions have no likelihood
        assert np.isnan([fit.loglik, fit.aic]).all()
        with pytest.raises(ValueError, match="no likelihood"):
            fit.log_likelihood(**sites)
    else:
        is_gaussian = isinstance(peer_family, sm.families.Gaussian)  # at the likeliest variance
        expected = peer.llf_scaled(peer.deviance / 600) if is_gaussian else peer.llf
        assert_allclose([fit.loglik, fit.log_likelihood(**sites)], expected, rtol=1e-9)
    ours, result = fit.summary(), fit.to_statsmodels()
    theirs = np.column_stack([result.params, result.bse, result.pvalues, result.conf_int()])
    assert_allclose(ours, theirs, rtol=1e-6, atol=1e-10)
    assert list(result.params.index) == list(ours.index)


def test_robust_errors_come_from_statsmodels(sites):
    fit, groups = fit_to(sites), np.arange(600) // 20
    assert_allclose(fit.to_statsmodels().bse, fit.stderr, rtol=1e-8)
    family = sm.families.NegativeBinomial(alpha=fit.dispersion)
    design = design_of(sites, cb.ilr(sites["parts"]))
    peer = sm.GLM(sites["y"], design, family=family, exposure=sites["exposure"].to_numpy())
    for options in ({"cov_type": "HC0"}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}):
        assert_allclose(fit.to_statsmodels(**options).bse, peer.fit(**options).bse, rtol=1e-5)
    with pytest.raises(ValueError, match="Centre and rescale"):
        fit_to(sites, covariates=sites["covariates"]["age"] + 1e10).to_statsmodels()


@pytest.mark.parametrize("coords", ["raw", "alpha", "nonzero", "pca", "epca"])
def test_coordinates(sites, rng, coords):
    from scipy.linalg import helmert

    parts, options = sites["parts"], {}
    if coords in ("pca", "epca"):
        options["n_components"] = 2
        values = getattr(cb, coords)(parts, 2).scores
    else:
        sites["parts"] = parts = 7 * parts.assign(b=parts.b * (rng.random(600) < 0.6))
        if coords == "alpha":
            options["alpha"] = 0.5
        values = {
            "raw": cb.closure(parts).iloc[:, 1:],
            "alpha": cb.alpha_transform(parts, 0.5),
            "nonzero": np.c_[naive.nonzero_clr(parts.to_numpy()) @ helmert(4).T, parts.b > 0],
        }[coords]
    fit = fit_to(sites, family="poisson", coords=coords, **options)
    design = design_of(sites, values)
    peer = sm.GLM(sites["y"], design, sm.families.Poisson(), exposure=sites["exposure"]).fit()
    assert_allclose(fit.coef, peer.params, rtol=1e-7)
    assert_allclose(predict(fit, sites, parts=parts[list("dbca")]), peer.fittedvalues, rtol=1e-7)
    for unit in (1e-200, 1e200):
        scaled = fit_to(sites, parts=parts * unit, family="poisson", coords=coords, **options)
        assert_allclose(scaled.coef, fit.coef, rtol=1e-6)


def test_a_fitted_reduction_matches_parts_by_name(sites):
    reduction = cb.pca(sites["parts"], 2)
    fit = fit_to(sites, coords=reduction, parts=sites["parts"][list("dcba")])
    for loadings in (reduction.loadings, fit.reduction.loadings):
        loadings.iloc[:] = 0
    named = fit_to(sites, coords="pca", n_components=2)
    assert_allclose(fit.coef, named.coef, rtol=1e-10)
    assert_allclose(predict(fit, sites), predict(named, sites), rtol=1e-10)


def test_underdispersed_counts_get_the_poisson_fit(rng):
    parts, y = rng.dirichlet([2, 2, 2], 20), [2, 3] * 10
    fit, poisson = cb.glm(parts, y, family="negbin"), cb.glm(parts, y, family="poisson")
    assert fit.dispersion == 0 and fit.converged
    assert_array_equal(fit.stderr, poisson.stderr)
    assert_allclose(fit.to_statsmodels().bse, poisson.stderr)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.01, 0.5, 8]), st.sampled_from([0.7, 20, 1e6]))
def test_no_dispersion_is_more_likely(seed, dispersion, level):
    rng = np.random.default_rng(seed)
    parts = rng.dirichlet([2, 2, 2], 120)
    noise = rng.gamma(1 / dispersion, dispersion, 120) if dispersion else 1
    y = rng.poisson(level * parts[:, 0] / 0.3 * noise)
    fit = cb.glm(parts, y, family="negbin")
    mean = fit.predict(parts)
    score = naive.with_intercept(cb.ilr(parts)).T @ ((y - mean) / (1 + fit.dispersion * mean))
    assert_allclose(score, 0, atol=1e-9 * (1 + level))
    others = [0, *np.geomspace(1e-6, 100, 30)]
    assert fit.loglik > max(naive.count_log_pmf(y, mean, d).sum() for d in others) - 1e-5


def test_one_large_exact_count_does_not_hide_overdispersion(rng):
    parts, y = rng.dirichlet([2, 2, 2], 200), rng.negative_binomial(1, 0.3, 200)
    y[0] = 100_000
    fit = cb.glm(parts, y, family="negbin", covariates=np.arange(200) == 0)
    rest = cb.glm(parts[1:], y[1:], family="negbin")
    assert fit.dispersion == pytest.approx(rest.dispersion, rel=0.1)


def test_a_few_huge_counts_do_not_derail_the_fit():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        parts, size = rng.dirichlet([1, 1], 300), rng.lognormal(0, 3, (300, 2))
        mean = np.exp(np.minimum(5 + 8 * size @ rng.normal(size=2) / size.std(), 18))
        y = rng.poisson(mean * rng.gamma(0.05, 20, 300))
        assert cb.glm(parts, y, family="negbin", covariates=size).converged


def test_barely_overdispersed_counts_converge(rng):
    parts, y = rng.dirichlet([2, 2, 2], 400), rng.poisson(50, 400)
    noise = rng.normal(size=400)

    def excess(spread):
        mean = cb.glm(parts, y, family="poisson", exposure=np.exp(spread * noise)).predict(
            parts, exposure=np.exp(spread * noise)
        )
        return ((y - mean) ** 2 - y).sum()

    y = np.round(50 + 0.8 * (y - 50))
    edge = optimize.brentq(excess, 0, 1)
    for beyond in (1e-3, 1e-5, 1e-7, 1e-9):
        fit = cb.glm(parts, y, family="negbin", exposure=np.exp((edge + beyond) * noise))
        assert fit.converged and 0 <= fit.dispersion < beyond


@pytest.mark.parametrize("family", ["negbin", "poisson", sm.families.Tweedie(var_power=1.5)])
@pytest.mark.parametrize("factor", [1e6, 1e-200])
def test_units_change_only_their_own_coefficient(sites, family, factor):
    plain = fit_to(sites, family=family)
    covariates = sites["covariates"].assign(age=sites["covariates"]["age"] * factor)
    fit = fit_to(sites, family=family, covariates=covariates, exposure=sites["exposure"] * factor)
    units = np.where(fit.coef.index == "age", factor, 1)
    assert_allclose(fit.coef * units + np.log(factor) * np.eye(7)[0], plain.coef, rtol=1e-8)
    assert_allclose(fit.stderr * units, plain.stderr, rtol=1e-8)
    assert fit.dispersion == pytest.approx(plain.dispersion, rel=1e-8)


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.astype({"kind": "category"}),
        lambda f: f.astype({"kind": object, "age": object}),
        lambda f: f.astype({"kind": pd.CategoricalDtype(["unused", "mill", "pit", "yard"])}),
        lambda f: f.convert_dtypes(),
        lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.to_numpy(),
        lambda f: f.to_numpy().tolist(),
        lambda f: dict(f.items()),
        lambda f: pytest.importorskip("polars").from_pandas(f),
        lambda f: pytest.importorskip("polars").from_pandas(f.astype({"kind": "category"})),
        lambda f: pytest.importorskip("pyarrow").table(f),
        lambda f: pytest.importorskip("pyarrow").table(f.astype({"kind": "category"})),
    ],
)
def test_covariate_forms(sites, convert):
    plain, covariates = fit_to(sites), convert(sites["covariates"])
    fit = fit_to(sites, covariates=covariates)
    assert_array_equal(fit.coef, plain.coef)
    assert_array_equal(predict(fit, sites, covariates=covariates), predict(plain, sites))


@pytest.mark.parametrize(
    "convert",
    [
        pd.Series.to_frame,
        pd.Series.tolist,
        pd.Series.convert_dtypes,
        lambda s: s.to_numpy(dtype=None if s.dtype.kind in "if" else str),
        lambda s: pytest.importorskip("polars").Series(s.tolist()),
    ],
)
def test_single_column_forms(sites, convert):
    sites["covariates"] = sites["covariates"]["kind"]
    changed = {name: convert(sites[name]) for name in ("y", "exposure", "covariates")}
    assert_array_equal(fit_to(sites, **changed).coef, fit_to(sites).coef)


def test_a_factor_equals_its_indicators(sites):
    indicators = design_of(sites, np.empty((600, 0)))[:, 1:]
    assert_allclose(fit_to(sites, covariates=indicators).summary(), fit_to(sites).summary(), 1e-7)


def test_a_categorical_keeps_its_own_order(sites):
    kind = sites["covariates"]["kind"].astype(pd.CategoricalDtype(["yard", "mill", "pit"]))
    assert list(fit_to(sites, covariates=kind).coef.index[1:3]) == ["kind[mill]", "kind[pit]"]


def test_prediction_on_other_rows(sites):
    fit = pickle.loads(pickle.dumps(fit_to(sites)))
    whole = predict(fit, sites)
    assert whole.index.equals(sites["y"].index)
    pits = {name: values[sites["covariates"]["kind"] == "pit"] for name, values in sites.items()}
    found = predict(fit, pits, covariates=pits["covariates"][["age", "kind"]].assign(extra="?"))
    assert_array_equal(found, whole[found.index])
    expected = naive.count_log_pmf(pits["y"], found, fit.dispersion).sum()
    assert fit.log_likelihood(**pits) == pytest.approx(expected, rel=1e-12)
    assert predict(fit, {name: values.iloc[3] for name, values in sites.items()}) == whole.iloc[3]
    assert_allclose(predict(fit, sites, exposure=1) * sites["exposure"], whole)
    assert_allclose(predict(fit, sites, link=True), np.log(whole))
    assert "kind[yard]" in repr(fit)


def test_any_number_of_workers(rng):
    parts, y = rng.dirichlet(np.ones(8), 50_000), rng.negative_binomial(1, 0.3, 50_000)
    one, three = (cb.glm(parts, y, family="negbin", workers=w) for w in (1, 3))
    assert one.summary().equals(three.summary()) and one.loglik == three.loglik


def other(name, **columns):
    return lambda s: {name: s[name].assign(**columns)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"y": s["y"] - 1}, "negative count"),
        (lambda s: {"y": s["y"] + 0.5}, "fractional count.*row 0"),
        (lambda s: {"y": s["y"] * 0}, "no events"),
        (lambda s: {"y": s["y"][::-1]}, "different indexes"),
        (lambda s: {"y": s["y"].to_numpy()[1:]}, "600 rows but y has 599"),
        (lambda s: {"exposure": s["exposure"] * (s["y"].index != 1004)}, "exposure.*zero.*row 4"),
        (lambda s: {"exposure": -s["exposure"]}, "must be positive"),
        (lambda s: {"exposure": s["exposure"].reset_index(drop=True)}, "different indexes"),
        (lambda s: {"covariates": s["covariates"][::-1]}, "different indexes"),
        (lambda s: {"family": "gaussian"}, "exposure needs a log link"),
        (lambda s: {"family": "binomial", "exposure": None}, "other than 0 or 1"),
        (lambda s: {"family": sm.families.Gamma(Log())}, "not positive"),
        (lambda s: {"family": "gaussian", "exposure": None, "y": s["y"] * 1e-200}, "another unit"),
        (lambda s: {"family": sm.families.Gamma}, "family must be"),
        (lambda s: {"coords": "clr"}, "coords must be"),
        (lambda s: {"coords": "pca"}, "needs n_components"),
        (lambda s: {"n_components": 2}, "n_components applies only"),
        (lambda s: {"coords": "alpha"}, "needs alpha"),
        (lambda s: {"alpha": 0.5}, "alpha applies only"),
        (other("parts", b=0.0), "zero at row 0.*'b'.*replace_zeros.*nonzero"),
        (other("parts", e="text"), "text.*'e'"),
        (other("parts", b=lambda p: 2 * p.a), "'ilr1'.*'a', column 'b'.* is constant"),
        (other("parts", d=lambda p: p.c), "collinear"),
        (lambda s: {"parts": s["parts"].assign(c=0), "coords": "nonzero"}, "every row.*'c'"),
        (lambda s: {"parts": s["parts"].assign(a=0), "coords": "raw"}, "every row.*'a'"),
        (other("covariates", days=lambda c: 365 * c.age), "'age' and column 'days' are collinear"),
        (other("covariates", also=lambda c: c.kind), r"'kind\[pit\]' and column 'also\[pit\]'"),
        (other("covariates", kind="pit"), "'kind' is always 'pit'"),
        (other("covariates", kind=lambda c: c.kind.drop(1002)), "missing.*row 2 .*'kind'"),
        (other("covariates", age=lambda c: c.age.drop(1002)), "missing.*row 2 .*'age'"),
        (other("covariates", kind=["pit"] + [1] * 599), "text.*'kind'"),
        (other("covariates", when=pd.Timestamp("2020-01-01")), "not a number.*'when'"),
        (
            other("covariates", site=lambda c: c.index.astype(str)),
            "'site' has a category of its own",
        ),
        (lambda s: {"covariates": s["covariates"][[]]}, "covariates is empty"),
        (
            lambda s: {"covariates": np.ma.masked_equal(s["covariates"]["age"].to_numpy(), 3)},
            "missing",
        ),
    ],
)
def test_errors(sites, change, message):
    with pytest.raises(ValueError, match=message):
        fit_to(sites, **change(sites))


@pytest.mark.parametrize(
    "family", ["negbin", "poisson", "binomial", sm.families.Tweedie(var_power=1.5)]
)
@pytest.mark.parametrize("level", ["mill", "yard"])
def test_a_category_with_no_events(sites, family, level):
    y = (sites["y"] > 1) & (sites["covariates"]["kind"] != level)
    with pytest.raises(ValueError, match=f"no events in the category '{level}'.*'kind'"):
        fit_to(sites, y=y, family=family, exposure=None)
    indicators = pd.get_dummies(sites["covariates"], drop_first=True)
    with pytest.raises(ValueError, match="separated.*kind_yard"):
        fit_to(sites, y=y, family=family, exposure=None, covariates=indicators)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"exposure": None}, "has an exposure"),
        (lambda s: {"covariates": None}, "has covariates"),
        (lambda s: {"covariates": s["covariates"][["age"]]}, "lacks.*'kind'"),
        (lambda s: {"covariates": s["covariates"]["age"]}, "1 column.* 2 are expected"),
        (lambda s: {"parts": s["parts"][list("abc")]}, "lacks.*'d'"),
        (other("covariates", kind="shaft"), "unseen category 'shaft' at row 0"),
        (other("covariates", age="old"), "text.*'age'"),
    ],
)
def test_prediction_errors(sites, change, message):
    with pytest.raises(ValueError, match=message):
        predict(fit_to(sites), sites, **change(sites))


@pytest.mark.parametrize("name", ["covariates", "exposure"])
def test_prediction_refuses_what_the_fit_lacked(sites, name):
    with pytest.raises(ValueError, match=f"has no {name}"):
        predict(fit_to(sites, **{name: None}), sites)


@pytest.mark.parametrize("dispersion", [0, 1e-3, 0.7, 30])
def test_count_measures(rng, dispersion):
    mean = np.append(rng.lognormal(1, 1.5, 5000), [0, 2000])
    y = rng.poisson(mean)
    observed, expected = cb.count_frequencies(pd.Series(y), mean, dispersion, max_count=40)
    assert list(observed) == [(y == j).sum() for j in range(41)]
    plain = np.exp(naive.count_log_pmf(np.arange(41)[:, None], mean, dispersion)).sum(axis=1)
    assert_allclose(expected, plain, rtol=1e-10)
    chi_square = cb.count_chi_square(y, mean, dispersion, max_count=40)
    observed, plain = np.append(observed, (y > 40).sum()), np.append(plain, len(y) - plain.sum())
    assert chi_square == pytest.approx(((observed - plain) ** 2 / plain).sum(), rel=1e-8)
    assert cb.mean_error(y, mean) == pytest.approx(y.mean() - mean.mean())


def test_count_measures_at_their_limits():
    assert cb.count_chi_square([0, 0], [0, 0], 0) == 0
    assert cb.count_chi_square([0, 1], [0, 0], 0) == np.inf
    assert 1e150 < cb.count_chi_square([1, 1, 500], [1, 1, 1], 0) < np.inf
    for arguments, message in [
        (([0.5], [1], 0), "fractional"),
        (([1], [-1], 0), "mean has a negative"),
        (([1], [1], -1), "dispersion"),
        (([1, 2], [1], 0), "2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            cb.count_chi_square(*arguments)
    with pytest.raises(ValueError, match="Lower max_count"):
        cb.count_frequencies([1], [1], 0, max_count=10**13)


def test_a_higher_peak_far_from_the_poisson_fit_is_found():
    rng = np.random.default_rng(1035)
    parts, exposure = rng.dirichlet([1] * 4, 25), rng.lognormal(0, 2, 25)
    y = rng.poisson(0.3 * exposure * rng.gamma(0.5, 2, 25))
    family, design = sm.families.NegativeBinomial(alpha=1), sm.add_constant(cb.ilr(parts))
    at_one = sm.GLM(y, design, family, exposure=exposure).fit().llf
    assert cb.glm(parts, y, family="poisson", exposure=exposure).loglik < at_one - 2
    assert cb.glm(parts, y, family="negbin", exposure=exposure).loglik >= at_one


@pytest.mark.parametrize("seed", [3, 22])
def test_gamma_converges_on_skewed_data(seed):
    rng = np.random.default_rng(seed)
    parts, x = rng.dirichlet([1] * 5, 100), rng.lognormal(0, 1, 100)
    y = np.sqrt(parts[:, 0] / parts[:, 1]) * rng.gamma(0.5, 2, 100)
    fit = cb.glm(parts, y, family=sm.families.Gamma(sm.families.links.Log()), covariates=x)
    score = (y / fit.predict(parts, covariates=x) - 1) @ np.c_[np.ones(100), x, cb.ilr(parts)]
    assert_allclose(score, 0, atol=1e-6)


def test_new_rows_far_from_the_data(rng):
    parts, x = rng.dirichlet([5] * 3, 300), rng.normal(size=300)
    fit = cb.glm(parts, x + rng.normal(size=300) > 0, family="binomial", covariates=x)
    eta = fit.predict(parts[:1], covariates=[1e5], link=True)[0]
    assert fit.log_likelihood(parts[:1], [0], covariates=[1e5]) == pytest.approx(-eta)
    fit = cb.glm(parts, rng.gamma(50, 1 / (9 + x)), family=sm.families.Gamma(), covariates=x)
    with pytest.raises(ValueError, match="row 1 a mean outside the family's range"):
        fit.predict(parts[:2], covariates=[0, -50])


def test_robust_errors_are_right_or_refused(rng):
    parts, y = rng.dirichlet([2] * 3, 2000), rng.poisson(2, 2000)
    t = rng.integers(4, size=2000)

    def error(origin):
        covariates = np.c_[t + origin, (t + origin) ** 2]
        return (
            cb.glm(parts, y, family="poisson", covariates=covariates)
            .to_statsmodels("HC0")
            .bse["x2"]
        )

    assert error(10) == pytest.approx(error(0), rel=1e-6)
    with pytest.raises(ValueError, match="Centre and rescale"):
        error(2013)


def test_inputs_that_would_mislead(rng):
    parts, y = pd.DataFrame(rng.dirichlet([2] * 3, 90), columns=[*"abc"]), rng.poisson(2, 90)
    groups = pd.CategoricalIndex([1, 2, 3] * 30)
    assert len(cb.glm(parts, y, family="poisson", covariates=groups).coef) == 5
    fit = cb.glm(parts, y, family="poisson", covariates={"g": ["u", "v"] * 45})
    expected = fit.predict(parts.iloc[3], covariates=["v"])
    assert fit.predict(parts.iloc[[3]], covariates={"g": "v"}).to_dict() == {3: expected}
    for options, message in [
        ({"covariates": {"ilr1": rng.random(90)}}, "both be called 'ilr1'"),
        ({"covariates": np.c_[["u", "v"] * 45, y]}, "have become text too"),
        ({"covariates": ["Mill", "mill ", "Pit"] * 30}, "both 'Mill' and 'mill '"),
        ({"y": np.full(90, 0.1), "family": "gaussian"}, "y is 0.1 in every row"),
        ({"parts": parts * [1e-8, 1, 1], "coords": "raw"}, "nearly constant share for column 'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            cb.glm(**{"parts": parts, "y": y, "family": "poisson"} | options)
    with pytest.raises(ValueError, match="Most of y is above max_count=99"):
        cb.count_chi_square(y + 1000, y + 50_000, 0)
