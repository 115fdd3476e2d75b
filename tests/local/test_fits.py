"""Fitted local models."""

import dataclasses
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import codanb as cb
from codanb._local import sources

from .shapes import spy

PAIRS = {
    "knn": (cb.fit_alpha_knn, cb.alpha_knn, {"k": 7}),
    "knn grid": (cb.fit_alpha_knn, cb.alpha_knn, {"k": [900, 2], "alpha": [0, 1]}),
    "kernel": (cb.fit_alpha_kernel, cb.alpha_kernel, {"h": 0.3, "standardize": True}),
    "kernel grid": (cb.fit_alpha_kernel, cb.alpha_kernel, {"h": [1, 0.1], "kernel": "laplacian"}),
}
each_pair = pytest.mark.parametrize(("fit", "function", "options"), PAIRS.values(), ids=PAIRS)
each_fit = pytest.mark.parametrize(
    "fit", [cb.fit_alpha_knn, partial(cb.fit_alpha_kernel, h=0.05)], ids=["knn", "kernel"]
)


@each_pair
@pytest.mark.parametrize("p", [1, 2, 30])
def test_equals_the_function_and_owns_its_data(fit, function, options, p, rng):
    x, y, new = rng.normal(size=(3000, p)), rng.gamma(2, size=(3000, 4)), rng.normal(size=(40, p))
    view = y.view()
    view.setflags(write=False)
    model, expected = fit(x, view, **options), function(x, y, new, **options)
    x[:], y[:] = 1.0, 1.0
    assert_allclose(model.predict(new), expected, rtol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))


@each_pair
def test_no_public_field_can_be_edited(fit, function, options, rng):
    model = fit(rng.random(1000), rng.random((1000, 3)), **options)
    public = {name: value for name, value in vars(model).items() if not name.startswith("_")}
    assert all(isinstance(value, int | float | str | tuple) for value in public.values())
    assert all(np.array_equal(public[name], value) for name, value in options.items())
    assert "on 1,000 rows, 1 predictor(s) and 3 parts\n  alpha=" in repr(model)
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.alpha = 0.5


@each_fit
def test_frames_are_matched_by_name(fit, rng):
    x = pd.DataFrame(rng.random((50, 2)), columns=["u", "v"], index=range(100, 150))
    y = pd.DataFrame(rng.random((50, 3)), columns=[*"abc"], index=x.index)
    predicted = fit(x, y).predict(x[["v", "u"]].assign(other="text")[:3])
    assert list(predicted.columns) == [*"abc"] and list(predicted.index) == [100, 101, 102]
    assert_allclose(predicted, fit(x.to_numpy(), y.to_numpy()).predict(x.to_numpy()[:3]))


@each_fit
def test_many_threads_at_once(fit, rng):
    model = fit(rng.random(20_000).round(3), rng.random((20_000, 3)))
    batches = rng.random((32, 300))
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal([*pool.map(model.predict, batches)], [*map(model.predict, batches)])


@pytest.mark.parametrize(
    "fit",
    [
        cb.fit_alpha_knn,
        partial(cb.fit_alpha_knn, k=50_000),
        partial(cb.fit_alpha_kernel, h=0.3),
        partial(cb.fit_alpha_kernel, h=0.3, kernel="laplacian"),
    ],
)
def test_predict_makes_no_pass_over_the_rows(fit, rng, monkeypatch):
    model = fit(rng.random(100_000), rng.random((100_000, 3)))
    calls = spy(monkeypatch, sources.Sources, "responses")
    model.predict([0.5])
    assert sum(ids.size for _, ids in calls) < 1000


@each_fit
def test_only_a_read_only_memory_map_is_not_copied(fit, tmp_path, rng):
    x, path = rng.random(100_000), tmp_path / "y.npy"
    np.save(path, rng.random((len(x), 100)))
    y = np.load(path, mmap_mode="r")
    fit(x[:5000], y[:5000])
    tracemalloc.start()
    model = fit(x, y, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 3

    writable = np.load(path, mmap_mode="r+")
    expected, model = model.predict(x[:3]), fit(x, writable)
    writable[:] = 1.0
    assert_array_equal(model.predict(x[:3]), expected)
