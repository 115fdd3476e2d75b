"""The memory guard counts a call's peak against the tightest limit."""

import tracemalloc

import numpy as np
import psutil
import pytest

import codanb as cb
from codanb._runtime import memory
from codanb._tables import check_fits_in_memory, options, read_table

GB = 10**9
SCRATCH = 5_000_000  # one task's rows


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": GB}),
        ("0::/jobs/7", {"jobs/memory.max": GB, "jobs/7/memory.max": "max"}),
        ("4:cpu,memory:/a:b\n0::/", {"memory/a:b/memory.limit_in_bytes": GB}),
        ("4:memory:/outside/the/container", {"memory/memory.limit_in_bytes": GB}),
    ],
)
def test_a_cgroup_limit(membership, files, tmp_path, monkeypatch):
    for name, content in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    with pytest.raises(ValueError, match="cgroup's memory limit is 1.0 GB"):
        check_fits_in_memory((GB // 8 - 1,), "The result", "")  # with what the process holds


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs enforced rlimits")
@pytest.mark.parametrize(("name", "field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_an_rlimit(name, field):
    process, resource = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(resource)
    process.rlimit(resource, (getattr(process.memory_info(), field) + GB // 2, before[1]))
    try:
        check_fits_in_memory((GB // 32,), "The result", "")
        with pytest.raises(ValueError, match=name):
            cb.helmert_basis(9000)
    finally:
        process.rlimit(resource, before)


_rng = np.random.default_rng(0)
TALL = _rng.integers(1, 99, (400_000, 10), dtype=np.int8)
HOLED = TALL * (TALL > 20) + np.eye(10, dtype=np.int8)[0]
WIDE = _rng.random((3, 1200))
SIGNS = np.tri(1199, 1200, dtype=np.int8) - np.eye(1199, 1200, 1, np.int8)
CALLS = {
    "a whole array": lambda: read_table(TALL, "x").whole(),
    "a whole frame": lambda: read_table(dict(enumerate(TALL.T)), "x").values,
    "clr": lambda: cb.clr(TALL, workers=1),
    "ilr_inv": lambda: cb.ilr_inv(TALL, workers=1),
    "closure": lambda: cb.closure(TALL, workers=1),
    "aitchison_distance": lambda: cb.aitchison_distance(TALL, TALL, workers=1),
    "tall variation_matrix": lambda: cb.variation_matrix(TALL, workers=1),
    "wide variation_matrix": lambda: cb.variation_matrix(WIDE),
    "helmert_basis": lambda: cb.helmert_basis(1200),
    "pivot_basis": lambda: cb.pivot_basis(1200),
    "sbp_basis": lambda: cb.sbp_basis(SIGNS),
    "ilr with a basis": lambda: cb.ilr(WIDE, cb.helmert_basis(1200)),
    "replace_zeros": lambda: cb.replace_zeros(HOLED, 1e-3, workers=1),
    "impute_counts": lambda: cb.impute_counts(HOLED, workers=1),
    "impute_below_limit": lambda: cb.impute_below_limit(HOLED[:100_000], 20, tol=1e9, workers=1),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_refused_where_its_peak_would_not_fit(name, monkeypatch):
    def with_room(size):
        def limit():
            return memory.Limit("the limit", size, tracemalloc.get_traced_memory()[0])

        monkeypatch.setattr(options, "tightest_limit", limit)
        CALLS[name]()

    CALLS[name]()
    monkeypatch.setattr(options, "_SMALL_BYTES", SCRATCH)
    tracemalloc.start()
    try:
        with_room(GB)
        peak = tracemalloc.get_traced_memory()[1]
        with_room(1.3 * peak + SCRATCH)
        with pytest.raises(ValueError, match="GB of memory"):
            with_room(0.99 * peak)
    finally:
        tracemalloc.stop()
