"""Intervals for means, groups, zeros, and truncated coordinates."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import codanb as cb

from ..fitting.models import FAMILIES, fit, simulate, take

AT = {"u": 30, "v": 30, "w": 40}


def without_y(data):
    return {name: values for name, values in data.items() if name != "y"}


@pytest.mark.parametrize("model", FAMILIES)
def test_rows_agree_with_statsmodels(model, rng):
    data = simulate(model, rng)
    result = fit(model, data)
    peer = result.to_statsmodels()
    found = result.mean_interval(**without_y(data), level=0.8)
    assert list(found) == ["mean", "lower", "upper"] and found.index.equals(data["y"].index)
    eta, design = result.predict(**without_y(data), link=True), peer.model.exog
    margin = np.diff(peer.t_test(design).conf_int(0.2))[:, 0] / 2
    inverse = np.asarray if model == "gaussian" else peer.family.link.inverse
    assert_allclose(found, inverse(np.c_[eta, eta - margin, eta + margin]), rtol=1e-6)
    residuals = peer.resid if model == "gaussian" else peer.resid_pearson
    assert_allclose(result.residuals(**data), residuals, rtol=1e-6, atol=1e-8)
    assert result.log_likelihood(**data, by_row=True).sum() == pytest.approx(result.loglik)


def test_robust_errors_reach_every_statement(rng):
    data = simulate("poisson", rng)
    result = fit("poisson", data, clusters=np.arange(240) // 20, weights=rng.uniform(1, 3, 240))
    space, fitted = cb.coordinates(data["parts"]), (result.coef, result.cov)
    assert_allclose(result.part_effects(), space.part_effects(*fitted, df=11))
    moves = result.reallocations([5, 10], at=AT).iloc[:, :3]
    assert_allclose(moves, space.reallocations(*fitted, [5, 10], at=AT, df=11).iloc[:, :3])
    new = {"covariates": {"kind": "a", "age": 0}, "exposure": 1, "link": True}
    expected = result.summary().loc["intercept", ["coef", "lower", "upper"]]
    assert_allclose(result.mean_interval([1, 1, 1], **new).iloc[0], expected)


def test_pivot_is_the_first_pivot_coordinate(rng):
    data = simulate("gaussian", rng)
    found = cb.glm(data["parts"], data["y"], family="gaussian").part_effects()["pivot"]
    pivots = cb.ilr(data["parts"][[*"vuw"]].to_numpy(), cb.pivot_basis(3))
    expected = cb.glm(None, data["y"], family="gaussian", covariates=pivots).coef["x1"]
    assert found["v"] == pytest.approx(expected)


def test_reallocations_are_every_pair(rng):
    result = fit("poisson", simulate("poisson", rng))
    table = result.reallocations(35, at=AT)
    assert table.index.names == ["source", "target"] and table["feasible"].sum() == 2
    assert len(table) == 6
    for (source, target), row in table.iterrows():
        expected = result.reallocate(source, target, 35, at=AT).iloc[0]
        assert_allclose(row.astype(float), expected.astype(float))


@pytest.mark.parametrize("options", [{}, {"coords": "alpha", "alpha": 0.5}, {"coords": "nonzero"}])
def test_groups_equal_separate_fits(options, rng):
    data = simulate("poisson", rng, 600)
    kind = data.pop("covariates")["kind"]
    if options:  # one group has no zeros
        data["parts"]["v"] *= (rng.random(600) < 0.6) | (kind == "b")
    joint = fit("poisson", data, by=kind, **options)
    moves = joint.reallocate("u", "w", [5, 9], at=AT)
    assert moves.index.names == ["kind", "amount"]
    for level in "abc":
        own = take(data, np.flatnonzero(kind == level))
        alone = fit("poisson", own, **options)
        expected = alone.reallocate("u", "w", [5, 9], at=AT).iloc[:, :3]
        assert_allclose(moves.loc[level].iloc[:, :3], expected, rtol=1e-6)
        assert_allclose(joint.predict(**without_y(own), by=level), alone.predict(**without_y(own)))
        if not options:
            assert_allclose(joint.part_effects().loc[level], alone.part_effects(), rtol=1e-6)


def test_tests_by_group_do_not_depend_on_the_baseline(rng):
    data = simulate("gaussian", rng)
    kind = data["covariates"]["kind"]
    tables = [
        fit("gaussian", data, by=kind).tests(),
        fit("gaussian", data, by=kind.astype(pd.CategoricalDtype([*"cab"]))).tests(),
        fit("gaussian", {**data, "covariates": data["covariates"][["age"]]}, by=kind).tests(),
    ]
    assert tables[0]["df"].to_dict() == {"age": 1, "kind": 6, "parts": 6, "parts:kind": 4, "all": 9}
    for table in tables[1:]:
        assert_allclose(table.loc[tables[0].index], tables[0])


def test_errors_of_groups(rng):
    data = simulate("gaussian", rng)
    with pytest.raises(ValueError, match="2 row.* group True, too few"):
        fit("gaussian", data, by=np.arange(240) < 2)
    result = fit("gaussian", data, by=np.arange(240) % 2)
    for by, message in [
        (None, "Pass each row's group"),
        (7, "unseen group 7"),
        ([0, 1], "by has 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.predict(**without_y(data), by=by)


def test_a_formula_gives_the_terms(rng):
    data = simulate("poisson", rng)
    frame = data["covariates"]
    matrix = formulaic.model_matrix("kind + bs(age, df=4)", frame)
    result = fit("poisson", {**data, "covariates": matrix})
    assert result.tests()["df"].to_dict() == {"kind": 2, "bs(age, df=4)": 4, "parts": 2, "all": 8}
    assert_allclose(
        result.predict(**without_y(take(data, [3, 9]))), result.to_statsmodels().mu[[3, 9]]
    )


def test_no_composition(rng):
    data = simulate("poisson", rng)
    result = fit("poisson", {**data, "parts": None})
    assert list(result.tests().index) == ["kind", "age", "all"] and result.coords is None
    assert_allclose(result.predict(**without_y(data)), result.to_statsmodels().mu)
    with pytest.raises(ValueError, match="no composition"):
        result.part_effects()
    with pytest.raises(ValueError, match="parts is None"):
        fit("poisson", {**data, "parts": None}, coords="raw")


def test_nonzero_tells_rows_of_one_part_apart(rng):
    kinds = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 1, 1]])
    present = kinds[rng.integers(6, size=30_000)]
    parts = present * rng.gamma(2, size=present.shape)
    result = cb.glm(
        parts, rng.poisson(np.exp(present @ [1, 0, -1])), family="poisson", coords="nonzero"
    )
    assert_allclose(result.predict(np.eye(3), link=True), [1, 0, -1], atol=0.05)
    moves = result.reallocations(0.01, at=[0.5, 0.5, 0])
    assert list(moves.index[moves["feasible"]]) == [(0, 1), (1, 0)]


def test_an_indicator_that_follows_from_other_terms_is_left_out(rng):
    parts, wet = rng.dirichlet([2] * 4, 200), rng.random(200) < 0.5
    parts[:, 1] *= wet
    parts[:, 2:] *= (rng.random(200) < 0.5)[:, None]
    options = {"family": "gaussian", "coords": "nonzero"}
    y = rng.normal(size=200)
    assert list(cb.glm(parts, y, **options).coef.index[4:]) == ["present[1]", "present[2]"]
    assert cb.coordinates(parts, "nonzero").names[3:] == ["present[1]", "present[2]"]
    covariates = np.where(wet, "wet", "dry")
    assert list(cb.glm(parts, y, covariates=covariates, **options).coef.index[5:]) == ["present[2]"]


def test_frequencies_reach_the_reduction(rng):
    data, counts = simulate("gaussian", rng), rng.integers(4, size=240)
    options = {"coords": "pca", "n_components": 1}
    expected = fit("gaussian", take(data, np.repeat(np.arange(240), counts)), **options)
    assert_allclose(
        fit("gaussian", data, frequencies=counts, **options).part_effects(), expected.part_effects()
    )


def test_truncated_effects_hold_on_the_atlas(data, rng):
    parts = data("atlas")
    parts = cb.impute_counts(parts) if (parts == 0).any(axis=None) else parts
    truth, reduction = np.zeros(130), cb.pca(parts, 5)
    truth[np.log(parts).std().argsort().iloc[-2:]] = [1, -1]
    covered, rejected = [], []
    for _ in range(20):
        y = np.log(parts) @ truth + rng.normal(size=len(parts))
        effects = cb.glm(parts, y, family="gaussian", coords=reduction).part_effects()
        covered.append((effects["lower"] <= truth) & (truth <= effects["upper"]))
        rejected.append(effects["pvalue"][truth == 0] < 0.05)
    assert np.mean(covered) >= 0.93 and np.mean(rejected) <= 0.07


@pytest.mark.parametrize("method", ["pca", "epca"])
def test_truncated_moves_hold_on_gemas(method, data, rng):
    parts = data("gemas").loc[:, "Al":"Zr"]
    reduction, at = getattr(cb, method)(parts, 3), parts.mean()
    amount, signal = 0.2 * at["Zn"], np.log(parts["Zn"] / parts["Cr"])
    truth, covered = np.log(0.8) - np.log1p(amount / at["Cr"]), []
    for _ in range(300):
        result = cb.glm(
            parts, signal + rng.normal(size=len(parts)), family="gaussian", coords=reduction
        )
        move = result.reallocate("Zn", "Cr", amount, at=at).iloc[0]
        covered.append(move["lower"] <= truth <= move["upper"])
    assert np.mean(covered) >= 0.93
    change = np.diff(
        result.predict(
            np.array(
                [at, at + amount * np.subtract(at.index == "Cr", at.index == "Zn", dtype=float)]
            )
        )
    )
    assert move["effect"] == pytest.approx(change[0])


def test_too_many_parts_leave_effects_unbounded(rng):
    parts = rng.dirichlet([2] * 40, 30)
    result = cb.glm(parts, rng.normal(size=30), family="gaussian", coords="pca", n_components=2)
    assert np.isfinite(result.summary()).all(axis=None)
    with pytest.warns(cb.InferenceWarning, match="cannot bound.*too few.*lasso"):
        effects = result.part_effects()
    assert np.isfinite(effects["coef"]).all() and (effects["pvalue"] == 1).all()
    assert (effects["lower"] == -np.inf).all() and (effects["upper"] == np.inf).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"basis": cb.pivot_basis(3)}, {"coords": "raw"}, {"coords": "alpha", "alpha": 0.5}],
)
def test_coordinates_read_an_outside_fit(options, rng):
    import statsmodels.api as sm

    data = simulate("gaussian", rng)
    space, age = cb.coordinates(data["parts"], **options), data["covariates"]["age"]
    design = space.transform(data["parts"][[*"wvu"]]).iloc[:, ::-1].assign(age=age, one=1)
    peer = sm.OLS(data["y"], design).fit()
    options.pop("basis", None)
    ours = cb.glm(data["parts"], data["y"], family="gaussian", covariates=age, **options)
    for cov in (peer.cov_params(), peer.cov_params().to_numpy(), peer.cov_params()[::-1]):
        found = space.reallocate(peer.params, cov, "u", "w", 5, at=AT, df=peer.df_resid)
        assert_allclose(found.iloc[:, :3], ours.reallocate("u", "w", 5, at=AT).iloc[:, :3])


def test_errors_of_coordinates(rng):
    parts = rng.dirichlet([2] * 3, 50)
    space, coef = cb.coordinates(parts), pd.Series([1.0, 2.0], ["ilr1", "ilr2"])
    for arguments, message in [
        ((np.ones(3), np.eye(3)), "3 entries without names"),
        ((coef.iloc[:1], np.eye(1)), "lacks.*'ilr2'"),
        ((coef, -np.eye(2)), "not a covariance"),
        ((coef * np.nan, np.eye(2)), "missing.*'ilr1'"),
    ]:
        with pytest.raises(ValueError, match=message):
            space.part_effects(*arguments)
    with pytest.raises(ValueError, match="Truncated"):
        cb.coordinates(parts, cb.pca(parts, 1)).part_effects([1.0], [[1.0]])


def test_a_group_that_is_also_a_term_under_another_name(rng):
    data = simulate("gaussian", rng)
    frame = data["covariates"]
    expected = fit("gaussian", data, by=frame["kind"]).tests()
    data["covariates"] = formulaic.model_matrix("C(kind) + age", frame)
    assert_allclose(fit("gaussian", data, by=frame["kind"].to_numpy()).tests(), expected)


def test_groups_of_any_type(rng):
    data = simulate("gaussian", rng)
    for by in (pd.qcut(data["covariates"]["age"], 2), pd.Series([(0, "a"), (1, "b")] * 120)):
        result = fit("gaussian", data, by=by)
        assert set(result.part_effects().index.get_level_values(0)) == set(by)
        assert_allclose(
            result.predict(**without_y(data), by=by[0])[0],
            result.predict(**without_y(data), by=by)[0],
        )


@pytest.mark.parametrize("options", [{}, {"coords": "epca", "n_components": 1}, {"coords": "raw"}])
def test_a_row_of_no_weight_may_hold_anything(options, rng):
    data, weights = simulate("gamma", rng), np.arange(240.0) >= 3
    expected = fit("gamma", take(data, np.arange(3, 240)), errors="robust", **options)
    data["y"][:3] = [0, np.nan, -1]
    data["exposure"][0] = data["parts"].loc[1] = 0
    data["covariates"].loc[2, "age"] = np.nan
    assert_allclose(
        fit("gamma", data, weights=weights, **options).summary(), expected.summary(), 1e-6
    )
    data["y"][9] = 0
    with pytest.raises(ValueError, match="not positive .* row 9"):
        fit("gamma", data, weights=weights, **options)
