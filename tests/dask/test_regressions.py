import pickle
import platform

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from numpy.testing import assert_allclose

import codanb as cb
from codanb._fitting import dask_source
from codanb._tables import partitions

from ..fitting.models import MODELS, fit, simulate, take
from ..fitting.test_likelihoods import assert_same
from .cutting import cut, cut_all

pytestmark = pytest.mark.usefixtures("cluster")


def sorted_by_level(model, rng, n=240):
    """So that a partition lacks some levels, and a level spans partitions."""
    data = simulate(model, rng, n)
    return take(data, data.get("x", data.get("covariates"))["kind"].sort_values().index)


@pytest.mark.parametrize("model", MODELS)
def test_fits_and_predictions_equal_those_in_memory(model, rng):
    data = sorted_by_level(model, rng)
    found, expected = fit(model, cut_all(data)), fit(model, data)
    assert_same(found, expected, rtol=1e-9)
    assert type(found.coef) is type(expected.coef)
    new = {"x_new": data["x"]} if "x" in data else {k: v for k, v in data.items() if k != "y"}
    assert_allclose(found.predict(**cut_all(new)).compute(), expected.predict(**new), rtol=1e-9)
    assert len(pickle.dumps(found)) < 20_000


@pytest.mark.parametrize("model", ["poisson", "kl"])
@pytest.mark.parametrize("n_clusters", [None, 7, 150])
def test_weights_and_clusters(model, n_clusters, rng):
    """Weight 0 takes out the first level, and all of a partition."""
    data = sorted_by_level(model, rng, 600)
    kind = data.get("x", data.get("covariates"))["kind"]
    data["weights"] = rng.uniform(1, 3, 600) * (kind != "a")
    data["frequencies"] = pd.Series(rng.integers(3, size=600))
    if n_clusters:
        data["clusters"] = pd.Series(rng.integers(n_clusters, size=600)).map("site {}".format)
    assert_same(fit(model, cut_all(data)), fit(model, data), rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"coords": "nonzero"},
        {"coords": "alpha", "alpha": 0.5},
        {"coords": "pca"},
        {"coords": "epca"},
    ],
)
def test_coordinates_and_groups(options, rng):
    data = sorted_by_level("poisson", rng)
    data["by"] = data.pop("covariates")["kind"].astype(pd.CategoricalDtype([*"cdab"]))
    if options["coords"] in ("pca", "epca"):
        options = {"coords": getattr(cb, options["coords"])(data["parts"][[*"wuv"]], 1)}
    else:
        data["parts"].loc[200:, "v"] = 0
    del data["exposure"]
    found, expected = (fit("poisson", d, exposure=2, **options) for d in (cut_all(data), data))
    assert_same(found, expected, rtol=1e-9)
    moves = [result.reallocations(1, at={"u": 3, "v": 3, "w": 4}) for result in (found, expected)]
    pd.testing.assert_frame_equal(*moves, rtol=1e-9)


@pytest.mark.parametrize("family", ["negbin", "binomial"])
def test_arrays_of_many_rows(family, rng):
    parts = rng.dirichlet([3, 4, 5], 150_000)
    y = rng.negative_binomial(2, 1 / (1 + 2 * parts[:, 0]))
    y = y > 0 if family == "binomial" else y
    assert_same(cb.glm(cut(parts), cut(y), family=family), cb.glm(parts, y, family=family), 1e-9)


def test_a_sample_of_frames_has_the_levels_and_weights_of_all(rng):
    """Each partition has categories of its own. A wrong sample would cost iterations."""
    data = sorted_by_level("poisson", rng, 100_000)
    data["weights"] = pd.Series(rng.integers(4, size=100_000))
    data["by"] = pd.Series(rng.choice([7, 9], 100_000))
    lazy = cut_all(data)
    lazy["covariates"] = lazy["covariates"].astype({"kind": "category"})
    found, expected = (fit("poisson", given) for given in (lazy, data))
    assert_same(found, expected, rtol=1e-9)
    assert found.n_iter == expected.n_iter


@pytest.mark.parametrize(
    "settings", [{}, {"scheduler": "threads", "dataframe.shuffle.method": "disk"}]
)
def test_columns_of_a_shuffled_frame_keep_their_rows(settings, rng):
    """Each run of a shuffle may order the rows of a key anew, which their index does not show."""
    data = simulate("kl", rng, 2000)
    table = data["x"].join(data["y"]).assign(key=rng.integers(30, size=2000))
    expected = cb.logratio_regression(table["age"] * 2, table[[*"uvw"]])
    by_name = cb.logratio_regression(table[["age"]], table[[*"uvw"]])
    squares = ((table["u"] - by_name.predict(table)["u"]) ** 2).sum()
    with dask.config.set(settings):
        lazy = dd.from_pandas(table, npartitions=8)
        keys = dd.from_pandas(pd.DataFrame({"key": range(30)}), npartitions=8)
        for rows in (lazy.set_index("key"), lazy.merge(keys, on="key")):
            assert_same(cb.logratio_regression(rows["age"] * 2, rows[[*"uvw"]]), expected, 1e-9)
            both = rows.assign(share=expected.predict(rows["age"])["u"]).compute()
            assert_allclose(both["share"], expected.predict(both["age"])["u"])
            gaps = rows["u"] - by_name.predict(rows)["u"]
            assert_allclose((gaps**2).sum().compute(), squares)


def test_a_categorized_frame(rng):
    table = pd.DataFrame(rng.gamma(3, size=(60, 3)), columns=[*"xuv"]).assign(g=[*"abc"] * 20)
    lazy, parts = dd.from_pandas(table, npartitions=3).categorize(["g"]), [*"uv"]
    assert_allclose(cb.clr(lazy[parts]).compute(), cb.clr(table[parts]))
    for x in ["x"], ["x", "g"]:
        expected = cb.kl_regression(table[x], table[parts])
        assert_allclose(cb.kl_regression(lazy[x], lazy[parts]).coef, expected.coef)
    assert_allclose(expected.predict(lazy).compute(), expected.predict(table))


def test_parts_named_true_and_false(rng):
    table = pd.DataFrame(rng.gamma(3, size=(9, 2)), columns=[True, False])
    pd.testing.assert_frame_equal(
        cb.clr(dd.from_pandas(table, npartitions=2)).compute(), cb.clr(table)
    )


def test_arguments_from_separate_runs_of_a_shuffle_are_refused(rng):
    table = pd.DataFrame(rng.gamma(3, size=(400, 3)), columns=[*"xuv"])
    expected = cb.logratio_regression(table["x"].values, table[[*"uv"]].values).coef
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        rows = dd.from_pandas(table.assign(key=np.arange(400) % 30), npartitions=4).set_index("key")
        for x in rows["x"], rows["x"].values:
            with pytest.raises(ValueError, match=r"separate runs .* \.persist\(\)"):
                cb.logratio_regression(x, rows[[*"uv"]].values)
        keys = dd.from_pandas(pd.DataFrame({"key": range(30), "unused": 0}), npartitions=4)
        merged = rows.reset_index().merge(keys, on="key")
        with pytest.raises(ValueError, match="separate runs"):
            cb.logratio_regression(merged.map_partitions(lambda own: own["x"]), merged[[*"uv"]])
        both, kept = rows.values, rows.persist()
        for x, y in (both[:, 0], both[:, 1:]), (kept["x"].values, kept[[*"uv"]].values):
            assert_allclose(cb.logratio_regression(x, y).coef, expected)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators differ.")
def test_workers_reuse_freed_memory():
    def count_faults(number, piece):
        np.ones(400_000)
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(20):
            np.ones(400_000)  # 780 pages
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    resource = pytest.importorskip("resource")
    assert partitions.partition({"x": cut(np.ones(10))}).reduce(count_faults, max) < 780


def test_columns_of_parquet_files_keep_their_partitions(tmp_path, rng):
    data = simulate("kl", rng)
    table = data["x"].join(data["y"])
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    with get_task_stream() as stream:
        found = cb.logratio_regression(lazy["age"], lazy[[*"uvw"]])
    assert_same(found, cb.logratio_regression(table["age"], data["y"]), rtol=1e-9)
    assert len(stream.data) == 4 * 12  # each pass reads and sums a file in one task


@pytest.mark.parametrize(
    ("name", "column", "value", "message"),
    [
        ("parts", "v", 0, r"partition 4: parts has a zero at row 68 \(index 200\), column 'v'"),
        ("covariates", "age", np.nan, "partition 4: covariates has a missing.*row 68 .*'age'"),
        ("covariates", "kind", None, "partition 4: covariates has a missing.*row 68 .*'kind'"),
        ("covariates", "kind", "C", "both 'C' and 'c'"),
        ("y", None, -1, "partition 4: y has a negative count.*row 68"),
    ],
)
def test_a_bad_cell_is_named(name, column, value, message, rng):
    data = simulate("poisson", rng)
    data[name].loc[200 if column is None else (200, column)] = value
    with pytest.raises(ValueError, match=message):
        fit("poisson", cut_all(data))


@pytest.mark.parametrize("model", ["kl", "logratio"])
@pytest.mark.parametrize(
    ("value", "what"), [(np.nan, "a missing"), (-1, "a negative"), (np.inf, "an infinite")]
)
def test_a_bad_part_of_the_response_is_named(model, value, what, rng):
    data = simulate(model, rng)
    data["y"].loc[200, "v"] = value
    with pytest.raises(ValueError, match=f"partition 4: y has {what}.*row 68 .*'v'"):
        fit(model, cut_all(data))


def test_errors_of_the_whole(rng):
    data = simulate("kl", rng)
    x, y = data["x"], data["y"]
    text = x.assign(age=x["age"].astype(str).mask(x.index == 200, "BDL"))
    lone = x.assign(flag=(x.index == 200).astype(float))
    for arguments, message in [
        ((text, y), "partition 4: x holds text.*row 68 .*'BDL'"),
        ((x, y.assign(v=0.0)), "zero in every row of column 'v'"),
        ((lone, y.assign(v=y["v"] * (1 - lone["flag"]))), "separated.*partition 4, row 68"),
        ((x[:0], y[:0]), "empty"),
        ((x, y["u"]), "y has 1 part"),
    ]:
        with pytest.raises(ValueError, match=message):
            cb.kl_regression(*map(cut, arguments))
    with pytest.raises(ValueError, match="different indexes"):
        cb.kl_regression(cut(x), cut(y.set_axis(y.index + 1)))
    with pytest.raises(ValueError, match=r"\.compute\(\)"):
        fit("gaussian", cut_all(simulate("gaussian", rng))).to_statsmodels()


def test_tasks_return_only_sums(rng, monkeypatch):
    """The sample that a fit starts from is the exception, and it is bounded."""
    sizes, sampled, call = [], [], partitions._Task.__call__

    def measure(task, number, parts):
        result = call(task, number, parts)
        if task.function is dask_source._chosen:
            sampled.append(len(result["y"]))
        else:
            sizes.append(len(pickle.dumps(result)))
        return result

    monkeypatch.setattr(partitions._Task, "__call__", measure)
    with dask.config.set(scheduler="synchronous"):
        fit("negbin", cut_all(simulate("negbin", rng, 100_000)), errors="robust")
    assert sizes and max(sizes) < 10_000
    assert sum(sampled) == 2 * (100_000 // 32)  # for the Poisson fit, and then with a dispersion
