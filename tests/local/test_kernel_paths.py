"""Every fast path of α-kernel regression stays within 1e-9 of the direct sum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb
from codanb._local import bins, lattice, sources

from ..naive import local as naive
from .shapes import PREDICTORS, draw, spy

SUMMARIES = {"gaussian": lattice.Lattice, "laplacian": bins.Bins}
PATHS = [("gaussian", 1), ("gaussian", 2), ("laplacian", 1)]


def summarise_small_data(patch):
    patch.setattr(lattice, "_DENSE", 8)
    patch.setattr(lattice, "_ROWS_PER_POINT", 0)
    patch.setattr(bins, "_SMALLEST_BIN", 16)


def responses(x, rng, zeros):
    """Parts over many orders of size. With zeros, one is absent on a side and one is rare."""
    y = rng.lognormal(0, 3, (len(x), 4))
    if zeros:
        y[:, 0] *= x[:, 0] < np.median(x[:, 0])
        y[:, 1] *= rng.random(len(x)) < 0.002
    return y, [0.001, 0.1, 1, 5] if zeros else [-3, -0.5, 0, 0.02, 1]


def assert_direct(ours, x, y, queries, alphas, hs, kernel):
    right = [[naive.alpha_kernel(x, y, queries, a, h, kernel) for h in hs] for a in alphas]
    assert_allclose(ours, right, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(("kernel", "p"), PATHS)
def test_summaries(kind, zeros, kernel, p, rng, monkeypatch):
    summarise_small_data(monkeypatch)
    monkeypatch.setattr(sources, "has_group", lambda *_: False)
    used = spy(monkeypatch, SUMMARIES[kernel], "sums")
    (x, queries), hs = draw(kind, rng, 1500, p), [0.3, 0.1, 0.13, 4]
    tails = x.max(axis=0) + 0.3 * np.arange(1, 14)[:, None]
    queries, (y, alphas) = np.vstack([queries[::2], tails]), responses(x, rng, zeros)
    ours = cb.fit_alpha_kernel(x, y, alpha=alphas, h=hs, kernel=kernel).predict(queries)
    assert used
    assert_direct(ours, x, y, queries, alphas, hs, kernel)


@settings(max_examples=25)
@given(
    st.sampled_from(PATHS),
    st.sampled_from(list(PREDICTORS)),
    st.lists(st.floats(-3, 2), min_size=1, max_size=3),
    st.booleans(),
    st.integers(0, 99),
)
def test_any_bandwidths(path, kind, exponents, zeros, seed):
    rng, (kernel, p), hs = np.random.default_rng(seed), path, 10 ** np.array(exponents)
    x, queries = draw(kind, rng, 600, p)
    queries = np.vstack([queries[::3], x[:10] + rng.normal(0, 4 * hs[0], (10, p))])
    y, alphas = responses(x, rng, zeros)
    with pytest.MonkeyPatch.context() as patch:
        summarise_small_data(patch)
        ours = cb.fit_alpha_kernel(x, y, alpha=alphas, h=hs, kernel=kernel).predict(queries)
    assert_direct(ours, x, y, queries, alphas, hs, kernel)


@pytest.mark.parametrize(("kernel", "p"), PATHS)
def test_a_large_call_is_summarised_alike_by_any_workers(kernel, p, rng, monkeypatch):
    used = spy(monkeypatch, SUMMARIES[kernel], "sums")
    x, y, hs = rng.normal(size=(60_000, p)), rng.gamma(2, size=(60_000, 3)), [0.2, 0.5]
    rows_read = spy(monkeypatch, sources.Sources, "terms")
    one, three = (
        cb.alpha_kernel(x, y, x[:3000], alpha=[-1, 0.5], h=hs, kernel=kernel, workers=w)
        for w in (1, 3)
    )
    assert used and sum(len(ids) for _, ids in rows_read) < 2 * 8 * len(x)
    assert_array_equal(one, three)
    assert_direct(one[:, :, :10], x, y, x[:10], [-1, 0.5], hs, kernel)


@pytest.mark.parametrize("kernel", SUMMARIES)
@pytest.mark.parametrize("p", [1, 2, 4])
@pytest.mark.parametrize("zeros", [False, True])
def test_a_narrow_bandwidth_reads_only_nearby_rows(kernel, p, zeros, rng, monkeypatch):
    x = rng.random((50_000, p))
    (y, alphas), h = responses(x, rng, zeros), 1e-4 * p
    rows_read = spy(monkeypatch, sources.Sources, "terms")
    ours = cb.alpha_kernel(x, y, x[:5] + h, alpha=alphas, h=[h], kernel=kernel)
    assert zeros or sum(len(ids) for _, ids in rows_read) < len(x) / 5
    assert_direct(ours, x, y, x[:5] + h, alphas, [h], kernel)


def test_a_far_row_with_a_tiny_part_counts_under_a_negative_alpha():
    x, y = np.r_[np.zeros(5), 12.0], np.r_[np.ones((5, 2)), [[1, 1e-40]]]
    ours = cb.alpha_kernel(x, y, [0], alpha=-1, h=1)
    assert ours[0, 1] < 1e-7
    assert_allclose(ours, naive.alpha_kernel(x, y, [0], -1, 1), rtol=1e-10)


@pytest.mark.parametrize(("kernel", "p"), PATHS)
@pytest.mark.parametrize("n_folds", [2, 25, 500])
@pytest.mark.parametrize("standardize", [False, True])
def test_tuning_through_summaries(kernel, p, n_folds, standardize, rng, monkeypatch):
    summarise_small_data(monkeypatch)
    monkeypatch.setattr("codanb._local.cross_validation._SET_SIZE", 6)
    monkeypatch.setattr("codanb._local.alpha_kernel.count_sharing", lambda *_: np.array(np.inf))
    used = spy(monkeypatch, SUMMARIES[kernel], "sums")
    x, y, hs = rng.normal(size=(500, p)), rng.gamma(2, size=(500, 3)), [0.15, 1]
    x[0] *= 20
    y[:, 0] *= x[:, 0] < -1
    y[np.abs(x[:, 0] - 1.5).argmin(), 0] = 1  # its share is predicted from far rows alone
    options = {"folds": n_folds, "kernel": kernel, "standardize": standardize}
    best = cb.tune_alpha_kernel(x, y, alpha=[0.7], h=hs, **options)

    def plain(*arguments):
        return naive.alpha_kernel(*arguments, kernel)

    right = naive.cross_validate(plain, x, y, [0.7], hs, best.folds, naive.kl, standardize)
    assert used or (kernel == "laplacian" and standardize)
    assert np.isfinite(right).all()
    assert_allclose(best.scores, right, rtol=1e-9)
