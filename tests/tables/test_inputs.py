"""Data as users hold it gives the clean answer, or an error that says why, from every function."""

import io
import tracemalloc
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb
from codanb._tables import scattered

_rng = np.random.default_rng(0)
PARTS = _rng.integers(1, 120, (40, 4)).astype(float)
X = _rng.integers(0, 120, (40, 2)).astype(float)
COUNTS = _rng.poisson(3, 40)

NEED_POSITIVE = {
    "clr": cb.clr,
    "alr": cb.alr,
    "ilr": cb.ilr,
    "ilr with a basis": lambda p: cb.ilr(p, cb.pivot_basis(4)),
    "aitchison_inner": lambda p: cb.aitchison_inner(p, [1, 2, 3, 4]),
    "aitchison_distance": lambda p: cb.aitchison_distance([1, 2, 3, 4], p),
    "variation_matrix": cb.variation_matrix,
    "pca": lambda p: cb.pca(p, 2).scores,
    "epca": lambda p: cb.epca(p, 2).scores,
    "glm": lambda p: cb.glm(p, COUNTS, family="negbin").coef,
    "logratio_regression": lambda p: cb.logratio_regression(X, p).coef,
}
CALLS = NEED_POSITIVE | {
    "closure": cb.closure,
    "perturb": lambda p: cb.perturb(p, p),
    "power": lambda p: cb.power(p, 2),
    "alpha_transform": lambda p: cb.alpha_transform(p, 0.5),
    "kl_divergence": lambda p: cb.kl_divergence(p, PARTS[::-1]),
    "js_divergence": lambda p: cb.js_divergence(PARTS[::-1], p),
    "frechet_mean": lambda p: cb.frechet_mean(p, [0.001, 2]),
    "replace_zeros": lambda p: cb.closure(cb.replace_zeros(p, 1e-300)),
    "impute_below_limit": lambda p: cb.closure(cb.impute_below_limit(p, 1)),
    "alpha_knn": lambda p: cb.alpha_knn(X, p, X, alpha=2),
    "alpha_kernel": lambda p: cb.alpha_kernel(X, p, X, alpha=2, h=9),
    "tune_alpha_knn": lambda p: cb.tune_alpha_knn(X, p, folds=2).scores,
    "tune_alpha_kernel": lambda p: cb.tune_alpha_kernel(X, p, folds=2).scores,
    "kl_regression": lambda p: cb.kl_regression(X, p).coef,
}
WITH_ZEROS = {name: call for name, call in CALLS.items() if name not in NEED_POSITIVE} | {
    "replace_zeros": lambda p: cb.replace_zeros(p, 0.5),
    "impute_counts": cb.impute_counts,
    **{
        f"glm {coords}": lambda p, c=coords: cb.glm(p, COUNTS, family="poisson", coords=c).coef
        for coords in ("raw", "nonzero")
    },
}
ON_REAL_NUMBERS = {
    "clr_inv": cb.clr_inv,
    "alr_inv": cb.alr_inv,
    "ilr_inv": cb.ilr_inv,
    "alpha_knn": lambda x: cb.alpha_knn(x, PARTS, x, standardize=True),
    "alpha_kernel": lambda x: cb.alpha_kernel(x, PARTS, x, h=9),
    "tune_alpha_knn": lambda x: cb.tune_alpha_knn(x, PARTS, folds=2).predict(x),
    "kl_regression": lambda x: cb.kl_regression(x, PARTS).predict(x),
    "logratio_regression": lambda x: cb.logratio_regression(x, PARTS).predict(x),
    "glm": lambda x: cb.glm(PARTS, COUNTS, family="poisson", covariates=x).coef,
    "ice": lambda x: cb.ice(cb.kl_regression(X, PARTS).predict, x, 1).mean,
}


def frame(values):
    return pd.DataFrame(values, columns=[*"abcd"][: values.shape[1]])


def read_only(values):
    values = values.copy()
    values.setflags(write=False)
    return values


FORMS = {
    "int8": lambda v: v.astype(np.int8),
    "uint64": lambda v: v.astype(np.uint64),
    "float32": lambda v: v.astype(np.float32),
    "big-endian": lambda v: v.astype(">f8"),
    "Fortran": np.asfortranarray,
    "strided": lambda v: np.repeat(v[::-1], 2, axis=1)[::-1, ::2],
    "unaligned": lambda v: np.frombuffer(b"0" + v.tobytes(), offset=1).reshape(v.shape),
    "read-only": read_only,
    "masked nowhere": lambda v: np.ma.array(v, mask=False),
    "list": lambda v: v.tolist(),
    "Decimal": lambda v: frame(v).map(Decimal),
    "pandas": frame,
    "dict": lambda v: frame(v).to_dict("list"),
    "pandas mixed": lambda v: frame(v).astype({"a": "int16"}),
    "nullable": lambda v: frame(v).convert_dtypes(),
    "Arrow": lambda v: frame(v).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda v: pl.from_pandas(frame(v).astype({"a": "int16"})),
    "Arrow table": lambda v: pa.table(frame(v)),
    "record batch": lambda v: pa.RecordBatch.from_pandas(frame(v)),
    "stored index": lambda v: pa.Table.from_pandas(frame(v), preserve_index=True),
    "polars with a stored index": lambda v: pl.from_arrow(FORMS["stored index"](v)),
    "Arrow dictionaries": lambda v: pa.table(
        {name: pa.array(column).dictionary_encode() for name, column in frame(v).items()}
    ),
    "sparse columns": lambda v: frame(v).astype(pd.SparseDtype(float, 0)),
    "dict of Series": lambda v: frame(v).to_dict("series"),
    "list of Series": lambda v: [row[:: (-1) ** i] for i, row in frame(v).iterrows()],
    "list of dicts": lambda v: frame(v).to_dict("records"),
    "structured": lambda v: frame(v).to_records(index=False),
}


@pytest.fixture(params=["short", "tall"])
def any_height(request, monkeypatch):
    """The columns of a tall frame are left where they lie."""
    if request.param == "tall":
        monkeypatch.setattr(scattered, "_TALL", 1)


@pytest.mark.parametrize("name", CALLS)
def test_parts_in_any_form(name, any_height):
    expected = np.asarray(CALLS[name](PARTS.copy()))
    scaled = {unit: lambda v, unit=unit: v * unit for unit in (1e-200, 1e200)}
    for form, convert in (FORMS | scaled).items():
        ours = np.asarray(CALLS[name](convert(PARTS)))
        tolerance = 1e-7 if (name, form in scaled) == ("epca", True) else 1e-11
        assert_allclose(ours, expected, rtol=tolerance, atol=tolerance, err_msg=str(form))


@pytest.mark.parametrize("name", WITH_ZEROS)
def test_parts_with_zeros_in_any_form(name, any_height):
    call, parts = WITH_ZEROS[name], PARTS * (np.arange(PARTS.size).reshape(PARTS.shape) % 7 > 0)
    expected = np.asarray(call(parts.copy()))
    for form, convert in FORMS.items():
        assert_allclose(call(convert(parts)), expected, rtol=1e-11, atol=1e-11, err_msg=form)


@pytest.mark.parametrize("name", ON_REAL_NUMBERS)
def test_real_numbers_in_any_form(name, any_height):
    call = ON_REAL_NUMBERS[name]
    for form, convert in FORMS.items():
        if form == "Arrow dictionaries":  # among covariates, those are factors
            continue
        assert_allclose(np.asarray(call(convert(X))), call(X), rtol=1e-11, err_msg=form)


@pytest.mark.parametrize("name", CALLS)
def test_input_is_left_alone(name):
    parts = PARTS.copy()
    result = np.asarray(CALLS[name](parts))
    assert_array_equal(parts, PARTS)
    assert parts.flags.writeable and not np.shares_memory(result, parts)


def spoiled(value, row=7, column=2):
    parts = PARTS.copy()
    parts[row, column] = value
    return parts


BAD = {
    "negative": (spoiled(-1), r"negative part \(-1\) at row 7, column 2\. .*correct"),
    "NaN": (spoiled(np.nan), r"missing value .* at row 7, column 2\. Drop"),
    "infinite": (spoiled(np.inf), r"infinite value at row 7, column 2\. Drop"),
    "empty row": (spoiled(0, column=slice(None)), "all zero in row 7.* Drop"),
    "masked": (np.ma.masked_equal(spoiled(999), 999), "missing value .* row 7, column 2"),
    "masked rows": (list(np.ma.masked_equal(spoiled(999), 999)), "missing value .* row 7"),
    "nullable": (frame(spoiled(np.nan)).convert_dtypes(), "missing value .* row 7, column 'c'"),
    "polars null": (pl.from_pandas(frame(spoiled(np.nan))), "missing value .* row 7, column 'c'"),
    "dictionary null": (
        FORMS["Arrow dictionaries"](spoiled(np.nan)),
        "missing value .* row 7, column 'c'",
    ),
    "below a limit": (
        frame(spoiled(999)).astype({"b": str, "c": str}).replace("999.0", "<0.5"),
        "holds text.* row 7, column 'c': '<0.5'.*impute_below_limit",
    ),
    "lazy": (pl.from_pandas(frame(PARTS)).lazy(), "is lazy.*collect"),
    "text": (frame(PARTS).assign(c="1.5"), "holds text.* column 'c'"),
    "polars text": (pl.from_pandas(frame(PARTS).assign(c="x")), "holds text.* column 'c'"),
    "dates": (frame(PARTS).assign(c=pd.Timestamp(0)), "holds a Timestamp.* column 'c'"),
    "categories": (frame(PARTS).astype({"c": "category"}), "holds text.* column 'c'"),
    "complex": (PARTS + 1j, "dtype complex128"),
    "sparse": (scipy.sparse.csr_array(PARTS), r"sparse.*\.toarray\(\)"),
    "no rows": (PARTS[:0], "is empty"),
    "ragged": ([[1, 2], [1]], "rows of different lengths"),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("fault", BAD)
def test_bad_parts(name, fault):
    parts, message = BAD[fault]
    with pytest.raises(ValueError, match=message):
        CALLS[name](parts)


@pytest.mark.parametrize("name", NEED_POSITIVE)
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_a_zero_points_to_the_remedies(name, zero):
    remedies = "replace_zeros.*impute_below_limit.*impute_counts"
    with pytest.raises(ValueError, match=f"a zero at row 7, column 2.*{remedies}"):
        NEED_POSITIVE[name](spoiled(zero))


@pytest.mark.parametrize(
    "convert", [np.array, np.asfortranarray, lambda v: frame(v).astype({"a": "f4"})]
)
@pytest.mark.parametrize("value", [np.nan, -1, 0])
def test_the_first_fault_in_a_large_table_is_named(convert, value):
    parts = np.ones((700_000, 3))
    parts[[400_001, 699_999]] = value
    for call in (cb.clr, cb.closure):
        with pytest.raises(ValueError, match="row 400001"):
            call(convert(parts))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "call", [lambda x, y: cb.alpha_knn(x, y, [0.5]), cb.kl_regression, cb.logratio_regression]
)
def test_a_tall_frame_is_not_copied(library, call, rng):
    x, y = rng.random(10**6), library.DataFrame({str(j): rng.random(10**6) for j in range(20)})
    if library is pd:
        y["last"] = x  # as after read_csv, the columns now lie apart
    call(x[:999], y[:999])
    tracemalloc.start()
    call(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6  # half of y


def test_errors_use_the_callers_labels():
    with pytest.raises(ValueError, match=r"row 7 \(index 107\), column 'c'"):
        cb.clr(frame(spoiled(0)).set_axis(range(100, 140)))
    with pytest.raises(ValueError, match=r"row \(1, 2\), column 2"):
        cb.clr(spoiled(0).reshape(8, 5, 4))


def through_parquet(table):
    return pq.read_table(io.BytesIO(table.to_parquet()))


WITH_INDEX = {
    "dict of Series": lambda f: f.to_dict("series"),
    "dict of dicts": lambda f: f.to_dict(),
    "list of Series": lambda f: [row for _, row in f.iterrows()],
    "Parquet": through_parquet,
    "record batch": pa.RecordBatch.from_pandas,
}
WITH_NAMES = WITH_INDEX | {
    "pandas": lambda f: f,
    "polars": pl.from_pandas,
    "list of dicts": lambda f: f.to_dict("records"),
    "named tuples": lambda f: list(f.itertuples(index=False)),
    "structured": lambda f: f.to_records(index=False),
    "structured rows": lambda f: list(f.to_records(index=False)),
}


@pytest.mark.parametrize("form", WITH_NAMES)
def test_new_data_are_matched_by_name(form):
    convert, x = WITH_NAMES[form], frame(X)
    ours = cb.alpha_knn(convert(x), PARTS, convert(x[["b", "a"]].assign(note="unused")))
    assert_allclose(ours, cb.alpha_knn(X, PARTS, X))
    fit = cb.kl_regression(x, PARTS)
    curves = cb.ice(fit.predict, convert(x[["b", "a"]]), "a").curves
    assert_allclose(curves, cb.ice(fit.predict, x, "a").curves)
    with pytest.raises(ValueError, match=r"x_new.* lacks the column\(s\) 'b'"):
        cb.alpha_knn(x, PARTS, convert(x[["a"]]))
    assert_allclose(cb.aitchison_distance(frame(PARTS), convert(frame(PARTS)[[*"dcab"]])), 0)


@pytest.mark.parametrize("series", [pd.Series, pd.Index, lambda v, name: pl.Series(name, v)])
def test_a_named_column_must_be_the_fitted_one(series):
    with pytest.raises(ValueError, match=r"x_new lacks the column\(s\) 'a'"):
        cb.alpha_knn(series(X[:, 0], name="a"), PARTS, series(X[:, 1], name="b"))


@pytest.mark.parametrize("form", WITH_INDEX)
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(100, 140),
        pd.Index(np.arange(40) ** 2),
        pd.Index([f"s{i}" for i in range(40)], name="site"),
        pd.to_datetime(np.arange(40), unit="D"),
        pd.MultiIndex.from_product([[*"uv"], range(20)]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_an_index_inside_a_container_is_checked(form, index):
    x, y = WITH_INDEX[form](frame(X).set_axis(index)), frame(PARTS).set_axis(index)
    assert_allclose(cb.alpha_knn(x, y, X), cb.alpha_knn(X, PARTS, X))
    assert isinstance(cb.clr_inv(x), np.ndarray)
    with pytest.raises(ValueError, match="x and y have different indexes"):
        cb.alpha_knn(x, y[::-1], X)


def test_the_pieces_of_a_container_must_agree():
    a, b = frame(X)["a"] + 1, frame(X)["b"] + 1
    for x, message in [
        ({"a": a, "b": b[::-1]}, r"x\['a'\] and x\['b'\] have different indexes"),
        ({"a": a, "b": b[1:]}, "columns of different lengths"),
        ({"a": a, "b": X}, r"x\['b'\] is not one column"),
        ([{"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3}], r"x\[0\] lacks the column\(s\) 'c'"),
    ]:
        with pytest.raises(ValueError, match=message):
            cb.closure(x)


def test_labelled_arrays_are_matched_by_name():
    x, expected = frame(X), cb.alpha_knn(X, PARTS, X)
    matrix = formulaic.model_matrix("b + a", x, output="numpy")
    assert_allclose(cb.alpha_knn(x, PARTS, matrix), expected)
    xarray = pytest.importorskip("xarray")
    assert_allclose(cb.alpha_knn(x, PARTS, xarray.DataArray(x[["b", "a"]])), expected)
    with pytest.raises(ValueError, match="different indexes"):
        cb.alpha_knn(xarray.DataArray(x[::-1]), frame(PARTS), X)


def test_a_frames_row_is_one_query():
    x = frame(X)
    assert_allclose(cb.alpha_knn(x, PARTS, x.iloc[5][::-1]), cb.alpha_knn(X, PARTS, X[5:6]))


def test_indexes_must_agree():
    with pytest.raises(ValueError, match=r"different indexes, first at row 0 \(0 and 39\)"):
        cb.alpha_knn(frame(X), frame(PARTS)[::-1], X)


def test_a_series_for_one_predictor_is_a_row_or_the_right_column():
    table = frame(PARTS)
    expected = cb.alpha_knn(PARTS[:, 2], PARTS, PARTS[5, 2])
    assert_allclose(cb.alpha_knn(table[["c"]], PARTS, table.iloc[5]), expected)
    with pytest.raises(ValueError, match=r"x_new lacks the column\(s\) 'c'"):
        cb.alpha_knn(table["c"], PARTS, table["a"])


def test_integer_labels_are_names_too():
    table = pd.DataFrame(PARTS)
    row, backwards = table.iloc[0], table.iloc[0, ::-1]
    assert cb.aitchison_distance(row, backwards) == cb.aitchison_distance(backwards, row) == 0
    assert_allclose(cb.pca(table, 2).transform(backwards), cb.pca(table, 2).scores.iloc[0])
    with pytest.raises(ValueError, match="ref=1 could be a position or the name"):
        cb.alr(table.set_axis([1, 2, 3, 4], axis=1), 1)
