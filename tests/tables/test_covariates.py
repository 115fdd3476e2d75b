"""Factors, formulas, labels and folds are read alike from every container."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from codanb._tables import check_same_rows, read_covariates, read_folds, read_labels, read_table

KINDS = ["pit", "mill", "yard", "mill", "pit", "pit"]
FRAME = pd.DataFrame({"age": [3.0, 1, 4, 1, 5, 9], "kind": KINDS, "crew": [2, 7, 1, 8, 2, 8]})

TABLES = {
    "pandas": lambda f: f,
    "pandas object": lambda f: f.astype(object),
    "nullable": lambda f: f.convert_dtypes(),
    "pandas on Arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "Arrow": pa.table,
    "record batch": pa.RecordBatch.from_pandas,
    "dict of lists": lambda f: f.to_dict("list"),
    "dict of Series": lambda f: f.to_dict("series"),
    "dict of dicts": lambda f: f.to_dict(),
    "list of dicts": lambda f: f.to_dict("records"),
    "list of Series": lambda f: [row for _, row in f.iterrows()],
    "named tuples": lambda f: list(f.itertuples(index=False)),
    "structured": lambda f: f.to_records(index=False),
}


def dictionary(values, levels, ordered=False):
    codes = [None if value is None else levels.index(value) for value in values]
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.uint8()), levels, ordered=ordered)


def in_chunks(values):
    halves = [pa.array(half, pa.string()) for half in (values[:2], values[2:])]
    return pa.chunked_array([half.dictionary_encode(null_encoding="encode") for half in halves])


TEXT = {
    "list": list,
    "object array": lambda v: np.array(v, object),
    "masked": lambda v: np.ma.array([c or "" for c in v], mask=[c is None for c in v]),
    "Series": pd.Series,
    "Index": pd.Index,
    "string": lambda v: pd.array(v, "string"),
    "polars": pl.Series,
    "polars frame": lambda v: pl.DataFrame({"g": v}),
    "Arrow": pa.array,
    "Arrow view": lambda v: pa.table({"g": pa.array(v, pa.string_view())}),
}
CATEGORICAL = {
    "pandas": lambda v: pd.Series(v, dtype="category"),
    "CategoricalIndex": pd.CategoricalIndex,
    "polars": lambda v: pl.Series(v, dtype=pl.Categorical),
    "dictionary": lambda v: pa.array(v).dictionary_encode(),
    "dictionaries with a null level": in_chunks,
    "pandas on a dictionary": lambda v: pd.Series(pd.arrays.ArrowExtensionArray(in_chunks(v))),
}
ORDERED = {
    "pandas": lambda v, levels: pd.Categorical(v, levels),
    "Enum": lambda v, levels: pl.Series(v, dtype=pl.Enum(levels)),
    "dictionary": lambda v, levels: dictionary(v, levels, ordered=True),
    "Arrow from pandas": lambda v, levels: pa.table(pd.DataFrame({"g": pd.Categorical(v, levels)})),
}
COLUMNS = [*TEXT.values(), *CATEGORICAL.values()]


@pytest.mark.parametrize("form", TABLES)
def test_mixed_columns(form):
    read = read_covariates(TABLES[form](FRAME), "x")
    assert read.encoding.terms == ["age", "kind[pit]", "kind[yard]", "crew"]
    assert read.encoding.groups == [("age", [0]), ("kind", [1, 2]), ("crew", [3])]
    backwards = TABLES[form](FRAME[["crew", "kind", "age"]].assign(note="unused"))
    for covariates in (read, read_covariates(backwards, "x_new", read.encoding)):
        assert covariates.numeric.names == ("age", "crew")
        assert_array_equal(covariates.numeric.whole(), FRAME[["age", "crew"]])
        assert_array_equal(covariates.codes, [[1, 0, 2, 0, 1, 1]])


def test_numbers_are_neither_copied_nor_scanned():
    values = np.full((70_000, 2), np.nan)
    for data in (values, pd.DataFrame(values, copy=False)):
        assert np.shares_memory(read_covariates(data, "x").numeric.source, values)
    mixed = pd.DataFrame(values).assign(g=["u", "v"] * 35_000)
    first = read_covariates(mixed, "x").numeric.column_arrays()[0]
    assert np.shares_memory(first, mixed[0].to_numpy())


def test_one_new_row():
    encoding = read_covariates(FRAME, "x").encoding
    for row in (FRAME.iloc[2], FRAME.iloc[2].to_dict(), [[4, "yard", 1]]):
        new = read_covariates(row, "x_new", encoding)
        assert (new.numeric.whole().tolist(), new.codes[0].tolist()) == ([[4, 1]], [2])


@pytest.mark.parametrize("form", COLUMNS)
def test_levels_are_sorted_and_nulls_refused(form):
    labels, read = read_labels(form(KINDS), "by"), read_covariates(form(KINDS), "x")
    assert labels.levels == read.encoding.levels[0] == ("mill", "pit", "yard")
    assert labels.codes.tolist() == read.codes[0].tolist() == [1, 0, 2, 0, 1, 1]
    holed = form(["pit", "mill", "yard", None])
    for call in (read_labels, read_covariates, lambda *a: read_covariates(*a, read.encoding)):
        with pytest.raises(ValueError, match="x has a missing (label|value) at row 3"):
            call(holed, "x")


@pytest.mark.parametrize("form", ORDERED)
def test_a_chosen_order_is_kept_without_unused_levels(form):
    column = ORDERED[form](KINDS, ["shaft", "yard", "pit", "mill"])
    read = read_covariates(column, "x")
    assert read.encoding.levels[0] == read_labels(column, "by").levels == ("yard", "pit", "mill")
    assert_array_equal(read_covariates(column, "x", read.encoding).codes, [[1, 2, 0, 2, 1, 1]])


@pytest.mark.parametrize("form", CATEGORICAL)
@pytest.mark.parametrize("levels", [("AA", "Aa", "aa"), ("0.1", "0.2", "BDL")])
def test_categories_are_taken_as_written(form, levels):
    assert read_covariates(CATEGORICAL[form]([*levels] * 2), "x").encoding.levels == (levels,)


@pytest.mark.parametrize("form", TEXT)
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["0.1", "0.2", "BDL", "0.1"], "row 2.*'BDL'.*mostly numbers.*impute_below_limit"),
        (["1,5", *["<0.5"] * 9, "2e-3"], "row 1.*'<0.5'.*impute_below_limit"),
        (["7", "7", "7", "lost"], r"row 3.*'lost'.*are labels\.$"),
        (["0.1", "0.2", "0.1"], "numbers written as text"),
        ([str(age) for age in range(30)] * 2, "numbers written as text"),
        (["AA", "Aa", "aa"], "both 'AA' and 'Aa'"),
    ],
)
def test_text_that_is_no_factor(form, cells, message):
    with pytest.raises(ValueError, match=message):
        read_covariates(TEXT[form](cells), "x")


def test_levels_of_rarer_types():
    bins = pd.cut(FRAME.age, [0, 3, 10]).to_frame()
    assert read_covariates(pa.table(bins), "x").encoding == read_covariates(bins, "x").encoding
    assert read_covariates(np.array(["v", "u"], "T"), "x").encoding.terms == ["x1[v]"]


def test_a_few_numbered_levels_are_a_factor():
    assert read_covariates(["2014", "2013"] * 3, "x").encoding.terms == ["x1[2014]"]


def test_a_column_named_intercept():
    for data in (FRAME.assign(intercept=1), FRAME.age.rename("intercept")):
        with pytest.raises(ValueError, match="x has a column named 'intercept'"):
            read_covariates(data, "x")


@pytest.mark.parametrize("output", ["pandas", "numpy", "sparse"])
def test_a_model_matrix(output):
    formula = "center(age) + kind + kind:crew"
    matrix = formulaic.model_matrix(formula, FRAME, output=output)
    expected = formulaic.model_matrix(formula, FRAME).iloc[:, 1:]
    read = read_covariates(matrix, "x")
    encoding = pickle.loads(pickle.dumps(read.encoding))
    assert encoding.terms == list(expected)
    assert encoding.groups == [("center(age)", [0]), ("kind", [1, 2]), ("kind:crew", [3, 4, 5])]
    assert_allclose(read.numeric.whole(), expected)

    new, expected = FRAME.iloc[4:], expected.iloc[4:]
    encoded = [matrix.model_spec.get_model_matrix(new), expected]
    for data in [convert(new) for convert in TABLES.values()] + encoded:
        assert_allclose(read_covariates(data, "x_new", encoding).numeric.whole(), expected)
    assert read_covariates(new, "x_new", encoding).index.equals(new.index)
    assert_allclose(read_covariates(new.iloc[0], "x_new", encoding).numeric.whole(), expected[:1])


@pytest.mark.filterwarnings("ignore:Data has categories", "ignore:Constructing a Categorical")
@pytest.mark.parametrize("source", ["pandas", "polars"])
def test_new_data_that_a_formula_would_distort(source):
    formula = "center(age) + kind + C(crew) + I(age > 2)"
    encoding = read_covariates(formulaic.model_matrix(formula, TABLES[source](FRAME)), "x").encoding
    for data, message in [
        (FRAME.assign(kind=KINDS[:5] + ["dock"]), "unseen category 'dock' at row 5"),
        (FRAME.assign(crew=3), r"unseen category 3 at row 0, column 'C\(crew\)'"),
        (FRAME.assign(kind=FRAME.kind.drop(1)), "missing value at row 1, column 'kind'"),
        (FRAME.assign(age=FRAME.age.drop(2)), "missing value at row 2, column 'age'"),
        (FRAME.assign(age="old"), "does not pass through the fit's formula"),
        (FRAME.to_numpy(), "no column names.*'age', 'crew', 'kind'"),
        (FRAME[["age", "kind"]], "lacks the column.*'crew'"),
        (formulaic.model_matrix(formula, FRAME.replace("mill", "dock")), "encodes kind"),
        (formulaic.model_matrix(formula, FRAME.assign(age=FRAME.age + 1)), "encodes center"),
        (formulaic.model_matrix(formula, FRAME, na_action="ignore"), "na_action='ignore'"),
        (formulaic.model_matrix("age ~ kind", FRAME), r"x_new\.rhs"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_covariates(data, "x_new", encoding)


@pytest.mark.parametrize(
    "values",
    [
        [(2, "a"), (1, "b"), (2, "a")],
        ["a", 1, "a"],
        np.array([9, 4, 9], ">i4"),
        np.array([[9.5], [4], [9.5]]),
        np.array(["2021", "2020", "2021"], "M8[ns]"),
        pd.Series([2**62 + 1, 2**62, 2**62 + 1], dtype="Int64").to_frame(),
        pd.MultiIndex.from_arrays([[2, 1, 2], [0, 0, 0]]),
        pd.to_datetime(["2021", "2020", "2021"], utc=True),
        pl.Series([True, False, True]),
    ],
)
def test_labels_of_any_type(values):
    assert read_labels(values, "by").codes.tolist() == [1, 0, 1]


def test_labels_know_their_rows():
    labels = read_labels(FRAME.kind[::-1], "clusters")
    assert labels.title == "kind"
    with pytest.raises(ValueError, match="x and clusters have different indexes"):
        check_same_rows(read_covariates(FRAME, "x"), labels)
    for other in (FRAME, "kind", [[1], [2]]):
        with pytest.raises(ValueError, match="by must hold one label for each row"):
            read_labels(other, "by")


def test_folds():
    rows = [read_table(np.ones((103, 1)), "x")]
    assert_array_equal(read_folds(5, rows, 7), np.random.default_rng(7).permutation(103) % 5)
    strata = np.arange(103) % 17 == 0
    dealt = [read_folds(5, rows, seed, strata) for seed in range(5)]
    for folds in dealt:
        for members in (folds, folds[strata], folds[~strata]):
            assert np.ptp(np.bincount(members, minlength=5)) == 1
    assert len(np.unique(dealt, axis=0)) == 5
    for folds, message in [
        (104, "x has 103 row"),
        ([0, 1], "103 rows but folds has 2"),
        (["a"] * 103, "only one label"),
        ([(np.arange(3), np.arange(3, 5))] * 2, r"\(train, test\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_folds(folds, rows, 0)
