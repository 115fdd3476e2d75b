"""A cache file that is damaged, or cannot be written, costs a compilation and nothing else."""

import os
import shutil
import tempfile

import numba
import pytest

from codanb._kernels.jit import kernel


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def new_kernel():
    """As a new process would define it."""

    @kernel
    def triple(x):
        return 3 * x

    return triple


def is_hit(x=2):
    triple = new_kernel()
    assert triple(x) == 3 * x
    return bool(triple.stats.cache_hits)


def flip_a_bit(content):
    at = len(content) // 2
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        *[(suffix, lambda content: b"") for suffix in ("nbi", "nbc")],
        *[(suffix, lambda content: content[:-40]) for suffix in ("nbi", "nbc")],
        *[(suffix, lambda content: bytes(len(content))) for suffix in ("nbi", "nbc")],
        ("nbc", flip_a_bit),
    ],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(folder, suffix, damage):
    assert not is_hit()
    (file,) = folder.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [is_hit(), is_hit()] == [False, True]


def test_another_signatures_code_is_a_miss(folder):
    assert not is_hit(2) and not is_hit(0.5)
    for_integers, for_floats = sorted(folder.rglob("*.nbc"))
    shutil.copy(for_integers, for_floats)
    assert not is_hit(0.5)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_cannot_be_written(folder, suffix):
    assert not is_hit()
    (file,) = folder.rglob(f"*.{suffix}")
    file.unlink()
    file.mkdir()  # permissions would not stop root
    assert not is_hit()


def test_a_folder_that_is_lost_after_import(folder):
    triple = new_kernel()
    shutil.rmtree(folder)
    folder.touch()
    assert triple(2) == 6


def test_a_filled_folder_that_is_read_only_is_used(folder, monkeypatch):
    assert not is_hit()

    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # with which Numba probes a folder
    assert is_hit()


def test_a_source_file_whose_time_was_rounded_is_a_hit(folder, tmp_path):
    source = tmp_path / "source.py"
    source.write_text("def triple(x):\n    return 3 * x")
    hits = []
    for time in 1000.5, 1000:
        os.utime(source, (time, time))
        exec(compile(source.read_text(), source, "exec"), names := {"__name__": __name__})
        triple = kernel(names["triple"])
        assert triple(2) == 6
        hits.append(bool(triple.stats.cache_hits))
    assert hits == [False, True]
