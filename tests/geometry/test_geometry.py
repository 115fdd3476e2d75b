import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skbio.stats import composition as skbio

import codanb as cb

from ..naive import local as naive
from ..strategies import compositions

SIGNS = [[1, 1, -1, -1], [1, -1, 0, 0], [0, 0, 1, -1]]
MAPS = {
    "clr": (cb.clr, cb.clr_inv, ()),
    "alr": (cb.alr, cb.alr_inv, (-1,)),
    "ilr": (cb.ilr, cb.ilr_inv, ()),
    "alpha": (cb.alpha_transform, cb.alpha_transform_inv, (0.2,)),
    "negative alpha": (cb.alpha_transform, cb.alpha_transform_inv, (-0.2,)),
}


def plain_clr(x):
    return np.log(x) - np.log(x).mean(axis=-1, keepdims=True)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.random((5, 4)), index=[*"vwxyz"], columns=[*"abcd"])


@pytest.mark.parametrize("shape", [(1, 2), (70_001, 3), (999, 10), (301, 17), (5, 2000)])
def test_maps_equal_their_formulas(shape, rng):
    x, n_parts = rng.lognormal(0, 2, shape), shape[1]
    helmert, pivot, closed = scipy.linalg.helmert(n_parts), cb.pivot_basis(n_parts), naive.close(x)
    for forward, inverse, options, expected in [
        (cb.clr, cb.clr_inv, (), plain_clr(x)),
        (cb.alr, cb.alr_inv, (1,), np.delete(np.log(x / x[:, [1]]), 1, axis=1)),
        (cb.ilr, cb.ilr_inv, (), plain_clr(x) @ helmert.T),
        (cb.ilr, cb.ilr_inv, (pivot,), plain_clr(x) @ pivot.T),
        (
            cb.alpha_transform,
            cb.alpha_transform_inv,
            (0.3,),
            (n_parts * naive.close(x**0.3) - 1) / 0.3 @ helmert.T,
        ),
    ]:
        for layout in (np.ascontiguousarray, np.asfortranarray):
            assert_allclose(forward(layout(x), *options), expected, atol=1e-12)
            assert_allclose(inverse(layout(expected), *options), closed, rtol=1e-11)
        assert_array_equal(forward(x, *options, workers=1), forward(x, *options, workers=3))


@pytest.mark.parametrize("name", ["clr", "alr", "ilr", "clr_inv", "alr_inv", "ilr_inv", "closure"])
@pytest.mark.parametrize("shape", [(4,), (6, 4), (2, 3, 4), (2, 1, 3, 4)])
def test_maps_agree_with_scikit_bio(name, shape, rng):
    x = rng.random(shape)
    x = cb.clr(x) if name == "clr_inv" else x
    assert_allclose(getattr(cb, name)(x), getattr(skbio, name)(x), atol=1e-14, strict=True)


@pytest.mark.parametrize("shape", [(4,), (6, 4), (2, 3, 4)])
def test_operations_agree_with_scikit_bio(shape, rng):
    x, y, basis = rng.random(shape), rng.random(shape), skbio.sbp_basis(np.array(SIGNS))
    assert_allclose(cb.perturb(x, y), skbio.perturb(x, y), strict=True)
    assert_allclose(cb.power(x, -1.5), skbio.power(x, -1.5), strict=True)
    assert_allclose(cb.alr(x, 2), skbio.alr(x, 2))
    assert_allclose(cb.sbp_basis(SIGNS), basis, atol=1e-15)
    assert_allclose(cb.ilr(x, basis), skbio.ilr(x, basis))


def test_other_shared_functions_agree_with_scikit_bio(rng):
    x, y = rng.dirichlet([2] * 4, (2, 6))
    assert_allclose(cb.aitchison_inner(x[:, None], y), skbio.inner(x, y))
    assert_allclose(cb.variation_matrix(x), skbio.pairwise_vlr(x).data, atol=1e-14)
    assert_allclose(cb.perturb(x, cb.power(cb.frechet_mean(x, 0), -1)), skbio.centralize(x))
    x = cb.closure(np.where(x < 0.15, 0, x))
    assert_allclose(cb.replace_zeros(x, 0.01), skbio.multi_replace(x, 0.01))


@pytest.mark.parametrize("name", MAPS)
@given(x=compositions(), unit=st.sampled_from([1e-200, 100, 1e200]))
def test_round_trip_in_any_unit(name, x, unit):
    forward, inverse, options = MAPS[name]
    assert_allclose(forward(x * unit, *options), forward(x, *options), atol=1e-11)
    assert_allclose(inverse(forward(x, *options), *options), cb.closure(x), rtol=1e-10)


@given(compositions(), st.floats(-5, 5))
def test_the_simplex_is_a_vector_space(x, a):
    y = x[::-1, ::-1]
    assert_allclose(cb.ilr(cb.perturb(x, cb.power(y, a))), cb.ilr(x) + a * cb.ilr(y), atol=1e-11)
    assert_allclose(cb.aitchison_inner(x, y), (cb.ilr(x) * cb.ilr(y)).sum(axis=1), atol=1e-10)
    gaps = np.linalg.norm(cb.ilr(x) - cb.ilr(y), axis=1)
    assert_allclose(cb.aitchison_distance(x, y), gaps, atol=1e-12)


@given(compositions(), st.integers(0, 99))
def test_divergences_with_zeros(y, seed):
    rng = np.random.default_rng(seed)
    y, fitted = y.copy(), rng.random(y.shape)
    y[:, 1:] *= rng.random(y[:, 1:].shape) < 0.7
    fitted[:, 1:] *= rng.random(y[:, 1:].shape) < 0.9
    assert_allclose(cb.kl_divergence(y, fitted), naive.kl(y, fitted), atol=1e-14)
    assert_allclose(cb.js_divergence(y, fitted), naive.js(y, fitted), atol=1e-14)


def test_extremes():
    assert_array_equal(cb.clr_inv([1000, 0, -1000]), [1, 0, 0])
    assert_array_equal(cb.clr_inv([1e308, 1e308, -1e308]), [0.5, 0.5, 0])
    assert_allclose(cb.clr_inv([-5000, -5001]), cb.closure([np.e, 1]))
    assert_array_equal(cb.power([0.1, 0.2, 0.7], 5000), [0, 0, 1])
    assert_array_equal(cb.power([0.1, 0.2, 0.7], -1e308), [1, 0, 0])
    assert_allclose(cb.perturb([1e200, 3e200], [1e200, 1e200]), [0.25, 0.75])
    assert_allclose(cb.perturb([1e-200, 3e-200], [1e-200, 1e-200]), [0.25, 0.75])
    assert_allclose(cb.clr([5e-324, 1]), np.log(5e-324) * np.array([0.5, -0.5]))


@pytest.mark.parametrize("alpha", [0, 1e-320, 1e-12, -1e-12])
def test_alpha_transform_is_continuous_at_zero(alpha, frame):
    x = frame.to_numpy()
    assert_allclose(cb.alpha_transform(x, alpha), cb.ilr(x), atol=1e-10)
    assert_allclose(cb.alpha_transform_inv(cb.ilr(x), alpha), cb.closure(x), atol=1e-10)


@pytest.mark.parametrize("alpha", [0.1, 1, 2])
def test_alpha_transform_keeps_zeros(alpha, rng):
    x = cb.closure((rng.random((200, 7)) + 0.1) * (rng.random((200, 7)) < [1, *[0.6] * 6]))
    assert_allclose(cb.alpha_transform_inv(cb.alpha_transform(x, alpha), alpha), x, rtol=1e-11)


@pytest.mark.parametrize("n_parts", [2, 3, 11])
def test_bases(n_parts):
    assert_allclose(cb.helmert_basis(n_parts), scipy.linalg.helmert(n_parts))
    signs = np.eye(n_parts - 1, n_parts) - np.triu(np.ones((n_parts - 1, n_parts)), 1)
    assert_allclose(cb.pivot_basis(n_parts), cb.sbp_basis(signs))


@pytest.mark.parametrize(
    ("forward", "inverse", "options"), [*MAPS.values(), (cb.alr, cb.alr_inv, ("c",))]
)
def test_frames_keep_their_labels_there_and_back(forward, inverse, options, frame):
    z = forward(frame, *options)
    pd.testing.assert_frame_equal(inverse(z, *options), cb.closure(frame))
    pd.testing.assert_frame_equal(inverse(z.iloc[:, ::-1], *options)[[*"abcd"]], cb.closure(frame))
    row = forward(frame.loc["x"], *options)
    pd.testing.assert_series_equal(row, z.loc["x"])
    pd.testing.assert_series_equal(inverse(row, *options), cb.closure(frame).loc["x"])


def test_parts_are_matched_by_name(frame):
    shuffled = frame[[*"dbac"]]
    basis = cb.sbp_basis(pd.DataFrame(SIGNS, columns=frame.columns))
    assert_allclose(cb.ilr(shuffled, basis), cb.ilr(frame, basis))
    pd.testing.assert_frame_equal(cb.ilr_inv(cb.ilr(shuffled, basis), basis), cb.closure(frame))
    assert_allclose(cb.kl_divergence(frame, shuffled), 0, atol=1e-15)
    assert cb.aitchison_distance(frame, shuffled.loc["w"]).idxmin() == "w"
    assert cb.variation_matrix(frame).loc["a", "c"] == pytest.approx(
        np.log(frame.a / frame.c).var()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: cb.ilr(x, np.eye(3, 4)), "row 0 does not sum to zero"),
        (lambda x: cb.ilr(x, SIGNS), "row 0 is not of length 1"),
        (lambda x: cb.ilr(x, cb.helmert_basis(4)[[0, 1, 1]]), "rows 1 and 2 are not orthogonal"),
        (lambda x: cb.ilr(x, cb.helmert_basis(4).T), r"need \(D - 1, D\)"),
        (lambda x: cb.ilr(x, cb.helmert_basis(3)), "basis is for 3 parts but x has 4"),
        (lambda x: cb.ilr_inv(x, cb.helmert_basis(4)), "basis has 3 rows but z has 4"),
        (lambda x: cb.sbp_basis([[1, -1, 0], [0, 1, -1]]), "splits one group"),
        (lambda x: cb.sbp_basis([[1, 1, 0], [0, 1, -1]]), "no split in row 0"),
        (lambda x: cb.helmert_basis(10**7), "GB"),
        (lambda x: cb.alr(x, 4), "ref=4 is out of range"),
        (lambda x: cb.alr(x, "e"), "must name exactly one"),
        (lambda x: cb.alr_inv(cb.alr(x, "c")), "log-ratios to the part 'c'"),
        (lambda x: cb.alpha_transform_inv([[0, 0], [9, 0]], 1), "outside the image .* row 1"),
        (lambda x: cb.perturb([1, 0], [0, 1]), "no positive part in common"),
        (lambda x: cb.perturb(x, x.to_numpy()[:2]), r"shape \(5, 4\) but y has shape \(2, 4\)"),
        (lambda x: cb.kl_divergence(x, x[::-1]), "different indexes"),
        (lambda x: cb.kl_divergence(x[[*"abc"]], x), "fitted has the part.*'d'"),
        (lambda x: cb.kl_divergence(x[[*"abc"]], x.mean()), "fitted has the part.*'d'"),
        (lambda x: cb.power([0, 1], -1), "only with a > 0"),
        (lambda x: cb.clr_inv([[0, 1], [np.nan, 0]]), "missing value .* row 1, column 0"),
        (lambda x: cb.ilr_inv([[0, np.inf]]), "infinite value at row 0, column 1"),
    ],
)
def test_errors(call, message, frame):
    with pytest.raises(ValueError, match=message):
        call(frame)


@pytest.mark.parametrize("columns", [[*"aabc"], pd.MultiIndex.from_product([[*"pq"], [1, 2]])])
@pytest.mark.parametrize("name", MAPS)
def test_unusual_names_come_back(name, columns, frame):
    forward, inverse, options = MAPS[name]
    frame = frame.set_axis(columns, axis=1)
    pd.testing.assert_frame_equal(inverse(forward(frame, *options), *options), cb.closure(frame))


def test_coordinates_can_be_saved_whatever_the_parts_are_called(frame, tmp_path):
    for names in (frame.columns, pd.interval_range(0, 4)):
        cb.ilr(frame.set_axis(names, axis=1)).to_parquet(tmp_path / "z.parquet")
        assert_allclose(cb.ilr_inv(pd.read_parquet(tmp_path / "z.parquet")), cb.closure(frame))


@pytest.mark.parametrize("compare", [cb.aitchison_distance, cb.kl_divergence])
def test_all_pairs_need_memory_for_the_result_only(compare, rng):
    x = rng.random((500, 50))
    expected = compare(x[7], x)
    tracemalloc.start()
    pairs = compare(x[:, None], x, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(pairs[7], expected)
    assert peak < 5 * pairs.nbytes


def test_alr_inv_names_the_reference_of_a_frame_from_elsewhere():
    z = pd.DataFrame([[0.0, np.log(2)]])
    assert cb.alr_inv(z).iloc[0].to_dict() == pytest.approx({"ref": 0.25, 0: 0.25, 1: 0.5})
    assert list(cb.alr_inv(z, -1)) == [0, 1, "ref"]
    assert list(cb.alr_inv(z, "rest")) == ["rest", 0, 1]
