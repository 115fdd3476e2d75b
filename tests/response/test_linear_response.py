import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb
from codanb.datasets import make_polynomial

from ..naive import regression as naive

both = pytest.mark.parametrize("regress", [cb.kl_regression, cb.logratio_regression])


@pytest.fixture
def xy():
    return make_polynomial(500, 4, n_predictors=2, degree=1)


@pytest.fixture
def frames(xy):
    index = pd.RangeIndex(100, 600)
    return pd.DataFrame(xy[0], index, ["u", "v"]), pd.DataFrame(xy[1], index, list("abcd"))


@pytest.mark.parametrize(
    ("name", "model", "predictor"),
    [
        ("arctic_lake", "kl", "depth"),
        ("glacial", "kl", "Count"),
        ("arctic_lake", "logratio", "depth"),
    ],
)
def test_reference(data, reference, name, model, predictor):
    table = data(name)
    fit = getattr(cb, f"{model}_regression")(table[predictor], table.drop(columns=predictor))
    rows = reference("response_coefficients").query("data == @name and model == @model")
    assert len(rows) == fit.coef.size
    for row in rows.itertuples():
        term = "intercept" if row.term == "(Intercept)" else row.term
        assert fit.coef.loc[term, row.part] == pytest.approx(row.coef, rel=1e-7, abs=1e-9)


@given(st.integers(20, 700), st.integers(2, 9), st.integers(1, 6), st.integers(0, 99))
def test_fits_solve_their_equations(n, n_parts, p, seed):
    x, y = make_polynomial(n, n_parts, n_predictors=p, degree=1, rng=seed)
    fit = cb.logratio_regression(x, y)
    coef, stderr = naive.logratio_regression(x, y)
    assert_allclose(fit.coef, coef, atol=1e-11)
    assert_allclose(fit.stderr, stderr, rtol=1e-10)
    assert_allclose(fit.predict(x), naive.shares(x, coef), rtol=1e-10)
    assert_allclose(naive.kl_gradient(x, y, cb.kl_regression(x, y).coef), 0, atol=1e-11 * n)


def test_kl_agrees_with_mnlogit_and_its_sandwich():
    from statsmodels.discrete.discrete_model import MNLogit

    x, y = make_polynomial(400, 5, n_predictors=2, zeros=True)
    peer = MNLogit(y, naive.with_intercept(x)).fit(disp=False, cov_type="HC0")
    fit = cb.kl_regression(x, y * np.arange(1, 401)[:, None], errors="HC0")
    assert_allclose(fit.coef, peer.params, rtol=1e-8)
    assert_allclose(fit.stderr, peer.bse, rtol=1e-8)
    assert_allclose(fit.predict(x), peer.predict(), rtol=1e-8)


@pytest.mark.parametrize("shape", ["plain", "sorted", "rare level"])
def test_kl_on_many_rows(shape):
    x, y = make_polynomial(150_000, 3, n_predictors=2, zeros=True)
    if shape == "sorted":
        y, x = y[x[:, 0].argsort()], x[x[:, 0].argsort()]
    if shape == "rare level":
        x[:, 1] = np.isin(np.arange(len(x)), [1, 2, 3, 5, 7])
    fit = cb.kl_regression(x, y)
    assert_allclose(naive.kl_gradient(x, y, fit.coef), 0, atol=1e-8)


@pytest.mark.parametrize("rare", [0, 2])
def test_kl_resolves_a_trace_part(rng, rare):
    x = rng.normal(size=200)
    logs = np.outer(x, [0.5, -1.0, 2.0])
    logs[:, rare] -= 45
    fit = cb.kl_regression(x, np.exp(logs))
    assert_allclose(fit.coef, [[45, 45] if rare == 0 else [0, -45], [-1.5, 1.5]], atol=1e-8)


def test_close_fit_keeps_its_standard_errors(xy, rng):
    x = xy[0]
    y = naive.shares(x, np.array([[9.0], [3], [-2]])) * np.exp(1e-7 * rng.normal(size=(500, 2)))
    assert_allclose(cb.logratio_regression(x, y).stderr, naive.logratio_regression(x, y)[1], 1e-6)


@both
@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-200, 0), (1e200, 0), (1, 2.0**40)])
def test_unit_and_origin_of_a_predictor(regress, xy, scale, shift):
    x, y = np.round(xy[0] * 64) / 64, xy[1]
    moved = x * [scale, 1] + [shift, 0]
    plain, fit = regress(x, y), regress(moved, y)
    assert_allclose(fit.coef[1:] * [[scale], [1]], plain.coef[1:], rtol=1e-9)
    assert_allclose(fit.stderr[1:] * [[scale], [1]], plain.stderr[1:], rtol=1e-8)
    assert_allclose(fit.predict(moved), plain.predict(x), rtol=1e-9)


@both
def test_uncentred_powers(regress, xy, rng):
    year = rng.integers(2013, 2017, 500)
    far, near = (np.column_stack([t, t**2]) for t in (year, year - 2015))
    assert_allclose(regress(far, xy[1]).predict(far), regress(near, xy[1]).predict(near), 1e-9)


@both
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.int16),
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: pd.DataFrame(a).astype("Int64"),
        lambda a: pd.DataFrame(a).astype("float64[pyarrow]"),
        lambda a: pytest.importorskip("polars").DataFrame(a),
    ],
)
def test_input_forms(regress, xy, convert):
    x, y = np.round(10 * xy[0]), np.ceil(100 * xy[1])
    assert_array_equal(regress(convert(x), convert(y)).coef, regress(x, y).coef)


@both
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_unit_of_the_parts(regress, xy, unit):
    assert_allclose(regress(xy[0], xy[1] * unit).coef, regress(*xy).coef, rtol=1e-10)


@both
def test_frames_and_pickling(regress, frames):
    x, y = frames
    fit = pickle.loads(pickle.dumps(regress(x, y)))
    for table in (fit.coef, fit.stderr):
        assert list(table.index) == ["intercept", "u", "v"]
        assert list(table.columns) == ["b", "c", "d"]
    predicted = fit.predict(x[["v", "u"]])
    assert predicted.index.equals(x.index) and predicted.columns.equals(y.columns)
    assert_array_equal(predicted, fit.predict(x.to_numpy()))
    assert_array_equal(fit.predict(x[:1]), predicted[:1])
    assert "log-ratios to 'a'" in repr(fit)
    with pytest.raises(ValueError, match="lacks the column.*'v'"):
        fit.predict(x[["u"]])


@both
def test_any_number_of_workers(regress):
    x, y = make_polynomial(60_000, 6, n_predictors=3)
    one, three = regress(x, y, workers=1), regress(x, y, workers=3)
    assert_array_equal(one.coef, three.coef)
    assert_array_equal(one.stderr, three.stderr)


@both
def test_memory_map_is_not_copied(regress, tmp_path):
    arrays = []
    for name, array in zip("xy", make_polynomial(4_000_000, 3), strict=True):
        np.save(tmp_path / name, array)
        arrays.append(np.load(tmp_path / f"{name}.npy", mmap_mode="r"))
    regress(*(array[:100] for array in arrays))  # compiling allocates
    tracemalloc.start()
    regress(*arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arrays[0].nbytes / 4


@both
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y: (x.assign(w=2 * x.u + 1), y), "column 'u' and column 'w' are collinear"),
        (lambda x, y: (x.assign(w=0.1), y), "column 'w' is constant"),
        (lambda x, y: (x.assign(u=0), y), "column 'u' is constant"),
        (lambda x, y: (x, y.assign(c=0.0)), "zero in every row of column 'c'"),
        (lambda x, y: (x, y.assign(a=0.0)), "zero in every row of column 'a'"),
        (lambda x, y: (x.assign(v=x.v.drop(103)), y), "missing.*row 3 .*column 'v'"),
        (lambda x, y: (x.assign(v=np.inf), y), "infinite.*column 'v'"),
        (lambda x, y: (x, y.assign(b=y.b.drop(599))), "missing.*row 499 .*column 'b'"),
        (lambda x, y: (x, y.assign(b=np.inf)), "infinite.*column 'b'"),
        (lambda x, y: (x, y.assign(b=-1e-9)), "negative part.*column 'b'"),
        (lambda x, y: (x, y.mul(y.index != 105, axis=0)), "all zero in row 5"),
        (lambda x, y: (x.assign(w="text"), y), "column 'w' is always 'text'"),
        (lambda x, y: (x.assign(intercept=x.u**2), y), "named 'intercept'"),
        (lambda x, y: (x, y[::-1]), "different indexes"),
        (lambda x, y: (x, y[1:]), "500 rows but y has 499"),
        (lambda x, y: (x[:3], y[:3]), "too few"),
        (lambda x, y: (x, y.a), "1 part"),
        (lambda x, y: (x[:0], y[:0]), "empty"),
    ],
)
def test_errors(regress, frames, spoil, message):
    with pytest.raises(ValueError, match=message):
        regress(*spoil(*frames))


def test_zero_points_to_kl_regression(xy):
    xy[1][7, 2] = 0
    with pytest.raises(ValueError, match="zero at row 7, column 2.*kl_regression"):
        cb.logratio_regression(*xy)


@both
def test_far_queries_give_compositions_or_an_error(regress, xy):
    fit = regress(xy[0] / 1e3, xy[1])
    assert_allclose(fit.predict([[1e9, -1e9]]).sum(), 1)
    with pytest.raises(ValueError, match="row 1.*overflows"):
        fit.predict([[0, 0], [1e308, -1e308], [-1e308, 1e308]])


def test_separation_is_never_called_converged():
    """A part is absent wherever an indicator is 1, beside strong effects of other predictors."""
    for seed in range(300):
        rng = np.random.default_rng(seed)
        x = np.c_[rng.lognormal(0, 2, 30), rng.normal(size=30), np.arange(30) < 9]
        chance = cb.clr_inv(np.c_[rng.normal(0, 2, 30) - 9 - 3 * x[:, 1], np.zeros(30)])
        y = rng.multinomial(10_000, np.where(x[:, 2:] == 1, [1, 0], chance))
        with pytest.raises((ValueError, cb.ConvergenceWarning), match="separated|not converge"):
            cb.kl_regression(x, y)
