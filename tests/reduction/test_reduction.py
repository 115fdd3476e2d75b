"""pca, and what its result shares with epca's."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb

from ..naive import reduction as naive

both = pytest.mark.parametrize("reduce", [cb.pca, cb.epca])
either_center = pytest.mark.parametrize("center", [True, False])


def simulate(rng, n_rows, n_parts):
    logs = rng.normal(size=(n_rows, 3)) @ rng.normal(0, 0.5, (3, n_parts))
    return np.exp(logs + rng.normal(size=n_parts) + rng.normal(0, 0.3, logs.shape))


@pytest.fixture
def x(rng):
    return simulate(rng, 70, 6)


@pytest.fixture
def frame(x):
    return pd.DataFrame(x, index=[f"row{i}" for i in range(len(x))], columns=list("abcdef"))


@either_center
@pytest.mark.parametrize("shape", [(200, 7), (8, 40)])
def test_pca_is_the_svd_of_the_clr(rng, shape, center):
    x = simulate(rng, *shape)
    fit = cb.pca(x, 3, center=center)
    scores, loadings, mean, ratios = naive.pca(x, 3, center)
    signs = np.sign((loadings * fit.loadings).sum(axis=1))
    assert_allclose(fit.scores, scores * signs, atol=1e-11)
    assert_allclose(fit.loadings, loadings * signs[:, None], atol=1e-11)
    assert_allclose(fit.center, mean, atol=1e-13)
    assert_allclose(fit.explained_ratio, ratios, rtol=1e-11)
    assert fit.loss == pytest.approx(((naive.clr(x) - naive.theta(fit)) ** 2).sum() / 2 / len(x))


@both
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([1, 2, 3, 7, 65]),
    n_parts=st.sampled_from([2, 3, 5, 12]),
    k=st.integers(1, 4),
    scale=st.sampled_from([1e-6, 1.0, 3.0]),
    center=st.booleans(),
)
def test_every_fit_has_the_normal_form(reduce, seed, n_rows, n_parts, k, scale, center):
    x = simulate(np.random.default_rng(seed), n_rows, n_parts) ** scale
    k = min(k, n_rows, n_parts - 1)
    fit = reduce(x, k, center=center)
    assert fit.converged
    assert_allclose(fit.loadings @ fit.loadings.T, np.eye(k), atol=1e-13)
    assert_allclose(fit.loadings.sum(axis=1), 0, atol=1e-13)
    assert_allclose(fit.center.sum(), 0, atol=1e-12)
    assert (fit.loadings.max(axis=1) > -fit.loadings.min(axis=1) - 1e-6).all()

    gram = fit.scores.T @ fit.scores
    tiny = 1e-7 * gram.max() + 1e-25
    assert_allclose(gram, np.diag(np.sort(np.diag(gram))[::-1]), rtol=0, atol=tiny)
    if center:
        assert_allclose(fit.scores.mean(axis=0), 0, atol=1e-7 * scale)
    else:
        assert not fit.center.any()
    assert 0 <= fit.explained_ratio.sum() <= 1 + 1e-12


@both
@either_center
@pytest.mark.parametrize(("shape", "k"), [((90, 6), 2), ((9, 30), 3), ((20, 2), 1), ((2, 2), 1)])
def test_order_and_units_do_not_matter(rng, reduce, shape, k, center):
    x = simulate(rng, *shape)
    rows, parts = rng.permutation(len(x)), np.roll(np.arange(shape[1])[::-1], shape[1] // 3)
    units = 10 ** rng.uniform(-200, 200, (len(x), 1))
    fit, other = reduce(x, k, center=center), reduce(x[rows][:, parts] * units, k, center=center)
    assert_allclose(other.scores, fit.scores[rows], atol=1e-7)
    assert_allclose(other.loadings, fit.loadings[:, parts], atol=1e-7)
    assert_allclose(other.center, fit.center[parts], atol=1e-7)


@both
@pytest.mark.parametrize("shape", [(150, 6), (70, 150)])
def test_a_rows_scores_do_not_depend_on_the_others(rng, reduce, shape):
    x = simulate(rng, *shape)
    fit = reduce(x, 3)
    assert_array_equal(fit.transform(x), fit.scores)
    assert_array_equal(fit.transform(x[::-1])[::-1], fit.scores)
    for i in range(0, len(x), 13):
        assert_array_equal(fit.transform(x[i : i + 1]), fit.scores[i : i + 1])
    assert_array_equal(fit.transform(x[5]), fit.scores[5])


@both
def test_workers_change_no_bit(rng, reduce):
    x = simulate(rng, 4000, 70)
    one, three = reduce(x, 2, workers=1), reduce(x, 2, workers=3)
    assert_array_equal(one.scores, three.scores)
    assert_array_equal(one.loadings, three.loadings)
    assert one.loss == three.loss


@both
def test_inverse_transform(reduce, x):
    closed = x / x.sum(axis=1, keepdims=True)
    full = reduce(x, 5)
    assert_allclose(full.inverse_transform(full.scores), closed, rtol=1e-12)
    assert full.explained_ratio.sum() == pytest.approx(1)
    fit = reduce(x, 2)
    fitted = fit.inverse_transform(fit.scores)
    assert_allclose(naive.clr(fitted), naive.theta(fit), atol=1e-12)
    assert_allclose(fit.transform(fitted), fit.scores, atol=1e-10)


@both
@pytest.mark.parametrize("shape", [(40, 8), (6, 20)])
def test_components_beyond_the_rank_explain_nothing(rng, reduce, shape):
    x = np.exp(rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1])))
    fit = reduce(x, 4)
    assert fit.converged
    assert_allclose(naive.theta(fit), naive.clr(x), atol=1e-8)
    assert_allclose(fit.explained_ratio[2:], 0, atol=1e-15)
    assert_allclose(fit.loadings @ fit.loadings.T, np.eye(4), atol=1e-13)
    assert_allclose(fit.loadings.sum(axis=1), 0, atol=1e-13)


@both
def test_identical_rows(rng, reduce):
    row = np.array([1.0, 2.0, 3.0, 10.0])
    fit = reduce(row * rng.uniform(1, 9, (10, 1)), 2)
    assert_allclose(fit.center, naive.clr(row), atol=1e-13)
    assert_allclose(fit.scores, 0, atol=1e-13)
    assert_array_equal(fit.explained_ratio, 0)


@both
def test_a_fraction_is_resolved_by_pca(reduce, x):
    reached = np.cumsum(naive.pca(x, 5, True)[3])
    assert len(reduce(x, reached[1] - 1e-6).loadings) == 2
    assert len(reduce(x, reached[1] + 1e-6).loadings) == 3


def tied_design(kind, n_parts):
    pure = np.eye(n_parts)
    if kind == "lattice":
        first, second = np.triu_indices(n_parts)
        return 50 * (pure[first] + pure[second]) + 0.1
    return pure[: n_parts // 2 + 1 if kind == "wide" else n_parts] + 1e-6


@either_center
@pytest.mark.parametrize("kind", ["pure", "lattice", "wide"])
def test_tied_eigenvalues_give_every_component_whatever_the_rounding(rng, kind, center):
    for n_parts in range(4, 41):
        x = tied_design(kind, n_parts)
        shuffled = rng.permutation(x) * rng.uniform(1, 100, (len(x), 1))
        for k in (1, 2, 3)[: len(x) - 1]:
            fit = cb.pca(x, k, center=center)
            assert_allclose(fit.loadings @ fit.loadings.T, np.eye(k), atol=1e-13)
            assert_allclose(fit.explained_ratio, naive.pca(x, k, center)[3], rtol=1e-10)
            assert_allclose(cb.pca(shuffled, k, center=center).loadings, fit.loadings, atol=1e-10)


@both
@pytest.mark.parametrize("n_parts", [5, 9, 13, 21])
def test_a_fraction_that_tied_eigenvalues_reach_exactly(reduce, n_parts):
    assert len(reduce(np.eye(n_parts) + 0.1, 0.5).loadings) == n_parts // 2


@both
@pytest.mark.parametrize("labelled", [True, False])
def test_editing_a_result_changes_nothing_it_computes(rng, reduce, x, frame, labelled):
    parts, y = frame if labelled else x, rng.normal(size=len(x))
    fit = reduce(parts, 2)
    scores = np.array(fit.scores)

    def outputs():
        model = cb.glm(parts, y, family="gaussian", coords=fit)
        return fit.transform(x), fit.inverse_transform(scores), model.predict(x), repr(fit)

    before = outputs()
    for values in (fit.scores, fit.loadings, fit.center, fit.explained_ratio):
        values[:] = 7.0
    for old, new in zip(before, outputs(), strict=True):
        assert_array_equal(new, old)


@both
def test_a_copy_without_scores_holds_no_rows(rng, reduce):
    frame = pd.DataFrame(simulate(rng, 3000, 4), columns=list("abcd"))
    fit = reduce(frame, 2)
    stored = pickle.dumps(fit._without_scores())
    assert len(stored) < len(frame)
    bare = pickle.loads(stored)
    assert repr(bare) == repr(fit)
    assert not bare._loadings.flags.writeable
    pd.testing.assert_frame_equal(bare.loadings, fit.loadings)
    pd.testing.assert_frame_equal(bare.transform(frame), fit.scores)
    with pytest.raises(AttributeError, match="Call transform"):
        _ = bare.scores


def test_the_printout_says_what_is_explained(x):
    assert "of the clr variance" in repr(cb.pca(x, 2))
    assert "of epca's own loss" in repr(cb.epca(x, 2))


@both
def test_frames(reduce, x, frame):
    fit, plain = reduce(frame, 2), reduce(x, 2)
    names = ["PC1", "PC2"]
    pd.testing.assert_frame_equal(fit.scores, pd.DataFrame(plain.scores, frame.index, names))
    pd.testing.assert_frame_equal(fit.loadings, pd.DataFrame(plain.loadings, names, frame.columns))
    assert list(fit.center.index) == list(fit.part_names) == list("abcdef")
    assert list(fit.explained_ratio.index) == names

    shuffled = frame[list("fdbace")].assign(note="text")
    pd.testing.assert_frame_equal(fit.transform(shuffled), fit.scores, check_exact=True)
    assert_array_equal(fit.transform(x), plain.scores)
    back = fit.inverse_transform(fit.scores[names[::-1]])
    assert back.index.equals(frame.index)
    assert back.columns.equals(frame.columns)
    assert_allclose(back, plain.inverse_transform(plain.scores), rtol=1e-13)
    with pytest.raises(ValueError, match="x_new lacks the column.*'c'"):
        fit.transform(frame.drop(columns="c"))


@both
@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.ndarray.tolist, np.int32, np.float32, lambda x: x.astype(">f8")],
)
def test_any_numeric_input(rng, reduce, convert):
    counts = rng.integers(1, 100, (30, 5)).astype(float)
    assert_array_equal(reduce(convert(counts), 2).scores, reduce(counts, 2).scores)


@both
def test_the_result_is_frozen_and_pickles_and_prints(reduce, frame):
    before = frame.copy()
    fit = reduce(frame, 2)
    pd.testing.assert_frame_equal(frame, before)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).transform(frame), fit.scores)
    assert f"by {reduce.__name__}: 70 rows, 6 parts, 2 component(s)" in repr(fit)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.loss = 0


@both
@pytest.mark.parametrize(
    ("k", "message"),
    [
        (0, "positive"),
        (6, "at most 5"),
        (2.5, "whole number"),
        (1.0, "a count or a fraction"),
        ("2", "single number"),
        (np.nan, "finite"),
    ],
)
def test_bad_n_components(reduce, x, k, message):
    with pytest.raises(ValueError, match=f"n_components.*{message}"):
        reduce(x, k)


@both
def test_bad_input(reduce, x):
    fit = reduce(x, 2)
    with pytest.raises(ValueError, match="2 row.*at most 2"):
        reduce(x[:2], 3)
    with pytest.raises(ValueError, match="center must be True or False"):
        reduce(x, 2, center="no")
    with pytest.raises(ValueError, match="x_new has 5 column"):
        fit.transform(x[:, :5])
    with pytest.raises(ValueError, match="scores has 3 column"):
        fit.inverse_transform(x[:, :3])
    with pytest.raises(ValueError, match="scores has a missing value.*row 0, column 1"):
        fit.inverse_transform([[0, np.nan]])
    x[3, 4] = 0
    with pytest.raises(ValueError, match="x has a zero at row 3, column 4"):
        reduce(x, 2)
    with pytest.raises(ValueError, match="x_new has a zero at row 3, column 4"):
        fit.transform(x)
