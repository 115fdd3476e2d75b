"""Robust and clustered errors: their arithmetic, and whether they cover the truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import softmax

import codanb as cb
from codanb._fitting import clusters

from ..naive import regression as naive
from .models import fit, simulate

CHILD_PARTS = ["sleep", "sed", "lpa", "mvpa"]


def children_fit(table, **options):
    options.setdefault("covariates", table[["decimal_age", "sex"]])
    return cb.glm(table[CHILD_PARTS], table["z_bmi"], family="gaussian", **options)


def test_children_effects_match_r(data, reference):
    table, expected = data("children_days"), reference("children_effects")
    weights = table["imd_decile"]
    cases = {
        "plain": {},
        "HC0": {"errors": "HC0"},
        "HC0 clusters": {"errors": "HC0", "clusters": table["school"]},
        "weights model": {"errors": "model", "weights": weights},
        "weights HC0": {"errors": "HC0", "weights": weights},
        "frequencies": {"frequencies": weights},
    }
    assert set(cases) == set(expected["case"])
    for case, rows in expected.groupby("case"):
        found = children_fit(table, **cases[case]).part_effects().loc[rows["part"]]
        assert_allclose(found[["coef", "stderr"]], rows[["coef", "stderr"]], rtol=1e-9)


@pytest.mark.parametrize("covariates", [["decimal_age", "sex"], ["decimal_age"]])
def test_children_tests_match_r(data, reference, covariates):
    table, expected = data("children_days"), reference("children_tests").set_index("term")
    by_sex = children_fit(table, by=table["sex"], covariates=table[covariates])
    for term, result in {"parts": children_fit(table), "parts:sex": by_sex}.items():
        found = [*result.tests().loc[term], result.df]
        assert_allclose(found, expected.loc[term, ["F", "df", "pvalue", "df_residual"]], rtol=1e-9)


def test_city_budgets_match_stata(data):
    table = data("city_budgets")
    x = table[["minorityleft", "noleft", "houseval", "popdens"]]
    result = cb.kl_regression(x, table.loc[:, "governing":"urbanplanning"], errors="HC0")
    published = [0.1893638, 0.082542, -0.1400078, 0.0115814]
    assert_allclose(result.coef["safety"].iloc[1:], published, atol=5e-7)
    statistic, df, _ = result.tests().loc["all"]
    assert (statistic * df, df) == (pytest.approx(275.937, abs=5e-4), 20)


def test_a_lone_sample_is_not_significant(data):
    """Luxembourg has one sample. Trace elements must not lose their precision for that."""
    table = data("gemas")
    x, y = table[["COUNTRY"]], table.loc[:, "Al":"Zr"]
    robust, plain = (cb.kl_regression(x, y, errors=errors) for errors in ("robust", "HC0"))
    lone = f"COUNTRY[{table['COUNTRY'].value_counts().idxmin()}]"
    assert (plain.coef / plain.stderr).loc[lone].abs().max() > 10
    assert (robust.coef / robust.stderr).loc[lone].abs().max() < 3.5
    assert np.median(robust.stderr / plain.stderr) < 1.1


def poisson_pieces(data, result):
    x = pd.get_dummies(data["covariates"], drop_first=True, dtype=float)[
        ["kind_b", "kind_c", "age"]
    ]
    design = naive.with_intercept(np.c_[x, cb.ilr(data["parts"])])
    mean = result.predict(**{k: v for k, v in data.items() if k != "y"}).to_numpy()
    return design, mean, data["y"].to_numpy() - mean


@pytest.mark.parametrize(("n_clusters", "rtol"), [(9, 1e-7), (70, 2e-3), (1500, 0.01)])
@pytest.mark.parametrize("batch_cells", [1, 1 << 20])
def test_clusters_get_the_one_step_jackknife(n_clusters, rtol, batch_cells, rng, monkeypatch):
    monkeypatch.setattr(clusters, "_BATCH_CELLS", batch_cells)
    data, labels = simulate("poisson", rng, 3000), rng.integers(n_clusters, size=3000)
    labels[:400] = 0
    weights = rng.uniform(1, 3, 3000)
    result = fit("poisson", data, clusters=labels, weights=weights)
    design, mean, residuals = poisson_pieces(data, result)
    changes = []
    for label in np.unique(labels):
        own = labels == label
        others = design[~own].T * (weights * mean)[~own] @ design[~own]
        changes.append(np.linalg.solve(others, design[own].T @ (weights * residuals)[own]))
    expected = np.square(changes).sum(axis=0) * (len(changes) - 1) / len(changes)
    assert_allclose(result.stderr, np.sqrt(expected), rtol=rtol)
    assert result.df == len(changes) - 1


def test_robust_errors_by_their_formula(rng):
    data = simulate("poisson", rng, 40)
    result = fit("poisson", data, errors="robust")
    design, mean, residuals = poisson_pieces(data, result)
    bread = np.linalg.inv(design.T * mean @ design)
    h = mean * np.einsum("ij,jk,ik->i", design, bread, design)
    own = 1 / np.maximum(1 - h, 0.02) ** (1 + h)
    pooled = own @ residuals**2 / (own * (1 - h) @ mean)
    borrowed = h + (1 - h) * np.maximum(h - 2 * 6 / 40, 0)
    meat = design.T * (own * residuals**2 + borrowed * pooled * mean) @ design
    assert_allclose(result.cov, bread @ meat @ bread, rtol=1e-6)


@pytest.mark.parametrize("clustered", [False, True])
def test_logratio_sandwich_agrees_with_statsmodels(clustered, rng):
    data, labels = simulate("logratio", rng), np.arange(240) // 8
    x = data["x"][["age"]]
    result = cb.logratio_regression(
        x, data["y"], errors="HC0", clusters=labels if clustered else None
    )
    options = {"cov_type": "HC0"}
    if clustered:
        options = {"cov_type": "cluster", "cov_kwds": {"groups": labels, "use_correction": False}}
    for part, ratio in cb.alr(data["y"]).items():
        expected = sm.OLS(ratio, sm.add_constant(x)).fit(**options).bse
        assert_allclose(result.stderr[part], expected * np.sqrt(30 / 29 if clustered else 1))


def test_logratio_tests_are_hotellings(rng):
    from statsmodels.multivariate.manova import MANOVA

    x, y = rng.normal(size=(25, 1)), rng.dirichlet([2] * 5, 25)
    peer = MANOVA(cb.alr(y), sm.add_constant(x)).mv_test().results["x1"]["stat"]
    found = cb.logratio_regression(x, y).tests().loc["x1", "pvalue"]
    assert found == pytest.approx(peer.loc["Hotelling-Lawley trace", "Pr > F"])


def test_levels_within_clusters_leave_the_slopes_alone(rng):
    site, x = np.repeat(np.arange(10), 30), rng.normal(size=300)
    y = x + site + rng.normal(size=300)
    covariates = pd.DataFrame({"site": pd.Categorical(site), "x": x})
    result = cb.glm(None, y, family="gaussian", covariates=covariates, clusters=site)
    within = [v - np.bincount(site, v)[site] / 30 for v in (y, x)]
    expected = cb.glm(None, within[0], family="gaussian", covariates=within[1], clusters=site)
    assert result.stderr["x"] == pytest.approx(expected.stderr["x1"])
    assert_allclose(result.stderr.iloc[1:10], np.sqrt(2 / 30), rtol=0.25)


@pytest.mark.parametrize("errors", ["robust", "HC0"])
def test_a_test_beyond_the_clusters_says_so(errors, rng):
    result = fit("kl", simulate("kl", rng), clusters=np.arange(240) % 5, errors=errors)
    with pytest.warns(cb.InferenceWarning, match="'all'.*5 clusters"):
        table = result.tests()
    assert table["df"].to_dict() == {"kind": 4, "age": 2, "all": 6}
    assert table["pvalue"].isna().to_list() == [False, False, True]


PREDICTORS = {
    "normal, n = 15": lambda rng: rng.normal(size=15),
    "lognormal, n = 39": lambda rng: rng.lognormal(size=39),
    "1 row of 40": lambda rng: np.arange(40) < 1,
    "3 rows of 60": lambda rng: np.arange(60) < 3,
    "6 rows of 500": lambda rng: np.arange(500) < 6,
    "unequal variance": lambda rng: rng.normal(size=200),
    "survey weights": lambda rng: rng.normal(size=200),
    "8 clusters": lambda rng: rng.normal(size=300) + rng.normal(size=8)[CLUSTERS],
    "3 clusters of 8": lambda rng: (rng.permutation(8) < 3)[CLUSTERS],
}
CLUSTERS = np.repeat(np.arange(8), [5, 8, 12, 20, 25, 40, 60, 130])


@pytest.mark.parametrize("case", PREDICTORS)
@pytest.mark.parametrize("model", ["kl", "poisson"])
def test_intervals_cover_the_truth(model, case, rng):
    slopes = np.array([0, 0.0, 0.0] if "cluster" in case else [0, 0.2, -0.1])
    covered = []
    for _ in range(1000):
        x, options = PREDICTORS[case](rng).astype(float), {}
        logs = np.outer(x, slopes) + [0, 0.3, -0.5]
        if "cluster" in case:
            options["clusters"] = CLUSTERS
            logs += rng.normal(0, 0.3, (8, 3))[CLUSTERS]
        if "weights" in case:
            options["weights"] = rng.lognormal(0, 0.7, len(x))
        precision = 20 * np.exp(-x[:, None] * ("unequal" in case))
        if model == "kl":
            result = cb.kl_regression(x, rng.gamma(precision * softmax(logs, axis=1)), **options)
        else:
            y = rng.poisson(6 * np.exp(logs[:, 1]) * rng.gamma(precision, 1 / precision)[:, 0])
            result = cb.glm(None, y, family=model, covariates=x, errors="robust", **options)
        columns = result._columns(0.95)  # as `summary`, without the time that a frame takes
        truth = slopes[1 : 1 + columns["coef"].shape[1]]
        covered.append((columns["lower"][1] < truth) & (truth < columns["upper"][1]))
    assert 0.92 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize(
    ("model", "options"),
    [("kl", {}), ("logratio", {}), ("negbin", {}), ("gaussian", {"errors": "robust"})],
)
def test_joint_tests_have_their_size(model, options, rng):
    pvalues = []
    for _ in range(2500):
        parts = rng.dirichlet([2] * 5, 200)
        x = np.c_[rng.normal(size=200), rng.lognormal(size=200), np.arange(200) < 30]
        data = {"parts": parts, "y": rng.negative_binomial(3, 0.4, 200), "covariates": x}
        result = fit(
            model, data if model in ("negbin", "gaussian") else {"x": x, "y": parts}, **options
        )
        pvalues.append([test.pvalue for _, test in result._tests()])
    sizes = np.mean(np.array(pvalues) < 0.05, axis=0)
    assert (sizes >= 0.03).all() and (sizes <= 0.07).all(), sizes


def test_a_joint_test_of_a_clusters_own_predictor_has_its_size(rng):
    labels, rejected = np.arange(200) // 5, []
    for _ in range(1000):
        y = np.exp(rng.normal(size=(40, 4))[labels] + rng.normal(size=(200, 4)))
        result = cb.logratio_regression(rng.normal(size=40)[labels], y, clusters=labels)
        rejected.append(result._tests()[0][1].pvalue < 0.05)
    assert 0.03 <= np.mean(rejected) <= 0.07


@pytest.mark.parametrize("treated", [0, 7])
def test_one_treated_cluster_of_any_size(treated, rng):
    rejected = []
    for _ in range(600):
        y = rng.normal(0, 0.5, 8)[CLUSTERS] + rng.normal(size=300)
        result = cb.glm(
            None, y, family="gaussian", covariates=treated == CLUSTERS, clusters=CLUSTERS
        )
        rejected.append(result._columns(0.95)["pvalue"][1, 0] < 0.05)
    assert 0.01 <= np.mean(rejected) <= 0.08, np.mean(rejected)
