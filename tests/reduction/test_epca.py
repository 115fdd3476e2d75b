import _thread
import signal
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import codanb as cb
from codanb._reduction.epca.loss import ProfiledLoss, from_blocks
from codanb._reduction.epca.rows import distinct_rows, summarise
from codanb._runtime import progress as bars
from codanb._tables import read_table

from ..naive import reduction as naive
from .test_reduction import either_center, simulate


def sparse(rng, n_rows, n_parts, zero):
    """Proportions in which some parts are nearly always absent."""
    present = rng.random((n_rows, n_parts)) < np.geomspace(0.8, 0.03, n_parts)
    present[:, 0] |= ~present.any(axis=1)
    return np.where(present, rng.uniform(0.1, 1, present.shape), zero)


@pytest.fixture(scope="module")
def real(data):
    mines = data("mines").filter(like="PCT_HRS_").replace(0, 1e-6)
    gemas = data("gemas").loc[:, "Al":"Zr"]
    return {"mines": mines, "gemas_elements": gemas} | {n: data(n) for n in ("dietswap", "atlas")}


@pytest.mark.parametrize("case", range(5))
def test_reference_losses_in_any_order_and_unit(rng, real, reference, case):
    name, k, center, loss = reference("epca_loss").iloc[case]
    x = real[name]
    fit = cb.epca(x, k, center=center)
    assert fit.converged
    assert fit.loss <= 1.001 * loss
    assert fit.loss == pytest.approx(naive.epca_loss(naive.clr(x), naive.theta(fit)), rel=1e-9)

    shuffled = x.iloc[rng.permutation(len(x)), rng.permutation(x.shape[1])]
    other = cb.epca(shuffled * rng.uniform(1, 1000, (len(x), 1)), k, center=center)
    assert other.loss == pytest.approx(fit.loss, rel=1e-9)
    assert_allclose(other.scores.loc[x.index], fit.scores, atol=1e-6)
    assert_allclose(other.loadings[x.columns], fit.loadings, atol=1e-7)


@pytest.mark.parametrize(("k", "lowest_known"), [(5, 1.254), (6, 0.402)])
def test_imputed_hours_reach_the_lowest_known_minima(data, k, lowest_known):
    mines = data("mines")
    hours = mines.filter(like="PCT_HRS_").mul(mines.EMP_HRS_TOTAL, axis=0).round()
    assert cb.epca(cb.impute_counts(hours), k).loss <= 1.02 * lowest_known


@pytest.mark.parametrize("k", range(2, 8))
def test_dropping_a_few_rows_hardly_moves_the_loss(rng, real, k):
    x = real["mines"].to_numpy()
    whole = cb.epca(x, k).loss
    for n_dropped in (10, 100):
        fit = cb.epca(rng.permutation(x)[n_dropped:], k)
        theta = fit.transform(x) @ fit.loadings + fit.center
        assert naive.epca_loss(naive.clr(x), theta) == pytest.approx(whole, rel=0.03)


def test_the_papers_fraction_gives_five_components(real):
    assert len(cb.epca(real["mines"], 0.95, center=False).loadings) == 5


@either_center
@pytest.mark.parametrize("shape", [(100, 7), (12, 60)])
def test_the_fit_is_a_minimum(rng, shape, center):
    x = simulate(rng, *shape)
    c, fit = naive.clr(x), cb.epca(x, 2, center=center, tol=1e-13)
    assert fit.loss == pytest.approx(naive.epca_loss(c, naive.theta(fit)), rel=1e-12)
    assert fit.loss < naive.epca_loss(c, naive.theta(cb.pca(x, 2, center=center)))

    residual = np.exp(naive.theta(fit)) - np.exp(c)
    assert_allclose(residual @ fit.loadings.T, 0, atol=1e-7)
    residual -= residual.mean(axis=1, keepdims=True)
    assert_allclose(fit.scores.T @ residual / len(x), 0, atol=1e-5)
    if center:
        assert_allclose(residual.mean(axis=0), 0, atol=1e-5)

    explained = 1 - fit.loss / naive.epca_null_loss(c, center)
    squares = (fit.scores**2).sum(axis=0)
    assert_allclose(fit.explained_ratio, explained * squares / squares.sum(), rtol=1e-7)


def test_transform_minimises_each_rows_loss(rng):
    fit = cb.epca(simulate(rng, 50, 7), 3)
    new = simulate(rng, 10, 7) ** 1.5
    expected = [naive.epca_scores(c, fit.loadings, fit.center) for c in naive.clr(new)]
    assert_allclose(fit.transform(new), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(300, 9), (15, 40)])
def test_the_loss_never_rises(rng, shape):
    x = sparse(rng, *shape, 1e-6)
    n_iter = cb.epca(x, 3).n_iter
    with warnings.catch_warnings(action="ignore", category=cb.ConvergenceWarning):
        losses = np.array([cb.epca(x, 3, max_iter=i + 1).loss for i in range(n_iter)])
    assert losses[-1] < losses[0]
    assert (np.diff(losses) <= 1e-10 * losses[1:]).all()


def test_too_few_sweeps_are_reported(rng):
    with pytest.warns(cb.ConvergenceWarning, match="max_iter") as caught:
        fit = cb.epca(simulate(rng, 50, 8), 2, max_iter=1)
    assert caught[0].filename == __file__
    assert (fit.converged, fit.n_iter) == (False, 1)
    assert "not converged" in repr(fit)


def test_a_narrow_range_gives_pca(rng):
    x = simulate(rng, 60, 6) ** 1e-7
    fit, limit = cb.epca(x, 2), cb.pca(x, 2)
    assert fit.loss == pytest.approx(limit.loss, rel=1e-5)
    assert_allclose(fit.loadings, limit.loadings, atol=1e-5)


@pytest.mark.parametrize("zero", [1e-3, 1e-9, 1e-15])
@pytest.mark.parametrize(("shape", "k"), [((400, 8), 1), ((400, 8), 5), ((30, 40), 4)])
def test_wide_ranges_converge(rng, shape, k, zero):
    x = sparse(rng, *shape, zero)
    c, fit = naive.clr(x), cb.epca(x, k)
    assert fit.converged
    assert fit.loss == pytest.approx(naive.epca_loss(c, naive.theta(fit)), rel=1e-8)
    assert fit.loss < naive.epca_loss(c, naive.theta(cb.pca(x, k)))
    assert 0 < fit.explained_ratio.sum() < 1


def test_a_range_beyond_float64_is_refused(rng):
    x = simulate(rng, 20, 4)
    fit = cb.epca(x, 1)
    x[7, 2] = 1e-300
    with pytest.raises(ValueError, match=r"x has a part \(1e-300\).*row 7, column 2.*pca"):
        cb.epca(x, 1)
    with pytest.raises(ValueError, match="x_new has a part.*row 7, column 2"):
        fit.transform(x)


@pytest.mark.parametrize("options", [{"max_iter": 0}, {"max_iter": 1.5}, {"tol": 0}, {"tol": "a"}])
def test_bad_options(rng, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cb.epca(simulate(rng, 20, 4), 1, **options)


def test_repeated_rows_count_each_time(rng):
    x = simulate(rng, 20, 5)
    repeated = np.repeat(x, rng.integers(1, 30, 20), axis=0)
    jittered = repeated * (1 + 1e-7 * rng.normal(size=repeated.shape))
    assert_allclose(cb.epca(repeated, 2).loadings, cb.epca(jittered, 2).loadings, atol=1e-4)


def test_parts_with_equal_totals_are_sorted_alike(rng):
    column = rng.uniform(0.1, 0.9, 30)
    x = np.column_stack([np.ones(30), *(rng.permutation(column) for _ in range(4))])
    first, second = (distinct_rows(read_table(t, "x"), 1) for t in (x, x[::-1, ::-1]))
    assert np.array_equal(first.logs, second.logs)


def test_a_summary_keeps_the_mean_and_rare_rows(rng):
    x = sparse(rng, 3000, 5, 1e-6)
    x[0] = [1e-6, 1e-6, 1e-3, 1e-3, 1]
    rows = distinct_rows(read_table(x, "x"), 1)
    summary = summarise(rows, blur=1.0)
    assert len(summary.logs) < len(rows.logs) / 4
    assert_allclose(summary.weights @ summary.logs, naive.clr(x).mean(axis=0)[rows.order])
    assert np.abs(summary.logs - naive.clr(x[0])[rows.order]).max(axis=1).min() < 1e-8
    assert summarise(rows, blur=1e-9) is rows
    assert len(summarise(rows, 1.0, len(summary.logs) + 1).logs) > len(summary.logs)


def test_derivatives_match_differences(rng):
    x = simulate(rng, 70, 6)
    start = cb.pca(x, 2)
    basis, direction = np.vstack([start.loadings, start.center]), rng.normal(size=(3, 6))
    loss = ProfiledLoss(naive.clr(x), rng.dirichlet(np.ones(70)), 2, 1)
    h = 1e-5
    above, below, at = (loss.evaluate(basis + s * direction, None, 0.0) for s in (h, -h, 0))
    product, response = loss.curvature(at, direction, exact=True)
    slope = np.vdot(at.gradient, direction)
    assert slope == pytest.approx((above.loss - below.loss) / (2 * h), rel=1e-6)
    assert_allclose(product, (above.gradient - below.gradient) / (2 * h), rtol=1e-5, atol=1e-6)
    assert_allclose(response, (above.scores - below.scores)[:, :2] / (2 * h), atol=1e-5)


def test_the_metric_holds_the_gauss_newton_diagonal(rng):
    start = cb.pca(simulate(rng, 70, 6), 2)
    basis, c = np.vstack([start.loadings, start.center]), naive.theta(start)
    loss = ProfiledLoss(c, np.full(70, 1 / 70), 2, 1)
    at = loss.evaluate(basis, None, 0.0)
    assert_allclose(from_blocks(at.scores, 70)[:, :2], start.scores, atol=1e-10)
    for j in range(6):
        units = np.eye(3)[:, :, None] * np.eye(6)[j]
        block = np.array([loss.curvature(at, unit, exact=False)[0][:, j] for unit in units])
        assert_allclose(at.metric[:, j], block[np.tril_indices(3)], atol=1e-10)


def test_ctrl_c_ends_the_fit_at_once(rng, monkeypatch, request):
    # A shell's background jobs ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    evaluate, calls = ProfiledLoss.evaluate, []

    def interrupting(*args, **options):
        calls.append(1)
        if len(calls) == 3:
            _thread.interrupt_main()
        return evaluate(*args, **options)

    monkeypatch.setattr(ProfiledLoss, "evaluate", interrupting)
    with pytest.raises(KeyboardInterrupt):
        cb.epca(simulate(rng, 200, 8), 2)
    assert len(calls) == 3


@pytest.mark.parametrize("progress", [True, False])
def test_progress_bar(rng, monkeypatch, capsys, progress):
    monkeypatch.setattr(bars, "DELAY_SECONDS", 0)
    monkeypatch.setattr(bars, "_is_watched", lambda: True)
    cb.epca(simulate(rng, 30, 5), 2, progress=progress)
    assert ("EPCA" in capsys.readouterr().err) == progress
