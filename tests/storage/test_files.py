"""Writing is all or nothing, and a file that is not ours and whole gets a clear error."""

import gzip
import io
import json
import os
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

import codanb as cb

from .cases import CASES, NEW, fitted
from .helpers import assert_identical, from_bytes, members, to_bytes, zipped

DAMAGED = "is damaged, or was not written by codanb.save"


@pytest.fixture(scope="module")
def content():
    return to_bytes(fitted("pca"))


def test_a_path_is_replaced_whole_and_keeps_its_mode_and_links(tmp_path, content):
    path, link = tmp_path / "fit", tmp_path / "latest"
    cb.save(fitted("region"), str(path))
    path.chmod(0o640)
    link.symlink_to(path)
    cb.save(fitted("pca"), link)
    assert path.read_bytes() == content and path.stat().st_mode & 0o777 == 0o640
    assert link.is_symlink() and sorted(tmp_path.iterdir()) == [path, link]
    assert cb.load(link).loss == fitted("pca").loss


@pytest.mark.parametrize("failure", [OSError("No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, content, failure):
    path = tmp_path / "fit"
    path.write_bytes(content)

    def fail(_):
        assert path.read_bytes() == content
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        cb.save(fitted("region"), path)
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


def test_wrong_arguments(tmp_path):
    with pytest.raises(ValueError, match=r"Call save\(fit, path\)"):
        cb.save("fit.codanb", fitted("region"))
    with pytest.raises(ValueError, match="regular file"):
        cb.save(fitted("region"), tmp_path)
    with pytest.raises(FileNotFoundError, match="absent' does not exist"):
        cb.save(fitted("region"), tmp_path / "absent" / "fit")
    with pytest.raises(ValueError, match="binary mode"):
        cb.save(fitted("region"), io.StringIO())
    with pytest.raises(ValueError, match="binary mode"):
        cb.load(3)


def test_a_compressed_stream(tmp_path, content):
    with gzip.open(tmp_path / "fit.gz", "wb") as file:
        cb.save(fitted("pca"), file)
    with gzip.open(tmp_path / "fit.gz") as file:
        assert to_bytes(cb.load(file)) == content


def test_a_stream_that_cannot_seek():
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        cb.save(fitted("region"), file)
    with open(reading, "rb") as file:
        with pytest.raises(ValueError, match=r"io.BytesIO\(path.read\(\)\)"):
            cb.load(file)
        assert from_bytes(file.read()).radius == fitted("region").radius


def test_numpy_can_read_the_arrays(content):
    with np.load(io.BytesIO(content)) as archive:
        np.testing.assert_array_equal(archive["arrays/0"][:-1], fitted("pca").loadings)


def test_every_truncation_is_refused(content):
    for size in range(len(content)):
        with pytest.raises(ValueError, match=DAMAGED):
            from_bytes(content[:size])


def test_a_flipped_bit_is_refused_or_changes_nothing(content, tmp_path):
    path = tmp_path / "fit"
    for at, byte in list(enumerate(content))[::3]:
        path.write_bytes(content[:at] + bytes([byte ^ 1 << at % 8]) + content[at + 1 :])
        try:
            loaded = cb.load(path)
        except ValueError as error:
            assert DAMAGED in str(error)
        else:
            assert to_bytes(loaded) == content


def test_foreign_files(content):
    np.savez(arrays := io.BytesIO(), a=np.ones(3))
    compressed = zipped(members(content), zipfile.ZIP_DEFLATED)
    for foreign in b"a,b\n1,2\n", pickle.dumps(fitted("pca")), arrays.getvalue(), compressed:
        with pytest.raises(ValueError, match=DAMAGED):
            from_bytes(foreign)


def test_a_newer_file_is_recognised_whatever_else_it_holds():
    newer = zipped({"codanb.json": '{"version": 999}', "other": ""})
    with pytest.raises(ValueError, match="format version 999.*Upgrade"):
        from_bytes(newer)


def with_first_array(content, array):
    np.save(file := io.BytesIO(), array)
    return zipped(members(content) | {"arrays/0.npy": file.getvalue()})


def test_an_array_of_objects_is_not_unpickled(content):
    with pytest.raises(ValueError, match="not an array of numbers"):
        from_bytes(with_first_array(content, np.array([{}])))


def test_the_other_byte_order(content):
    swapped = fitted("pca")._basis.astype(np.dtype(float).newbyteorder())
    loaded = from_bytes(with_first_array(content, swapped))
    assert_identical(loaded.transform(NEW.parts), fitted("pca").transform(NEW.parts))


def test_a_stated_size_is_checked_before_it_is_allocated(content):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**8, 4)}
    np.lib.format.write_array_header_1_0(array := io.BytesIO(), header)
    parts = members(to_bytes(cb.coordinates(np.ones((1, 3)))))
    parts["result.json"] = parts["result.json"].replace(b'parts": 3', b'parts": 3000000000000')
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="states the shape"):
            from_bytes(zipped(members(content) | {"arrays/0.npy": array.getvalue()}))
        with pytest.raises(ValueError, match="GB of memory"):
            from_bytes(zipped(parts))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@pytest.mark.parametrize("name", ["glm_probit", "kl_formula", "lasso", "knn_tuning"])
def test_a_field_of_the_wrong_type_is_refused(name):
    contents = members(to_bytes(fitted(name)))
    tree = json.loads(contents["result.json"])
    for node, key in slots(tree):
        original, node[key] = node[key], {"kind": "os.system"}
        with pytest.raises(ValueError, match=DAMAGED):
            from_bytes(zipped(contents | {"result.json": json.dumps(tree)}))
        node[key] = original


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith(("kn", "ke"))])
def test_arrays_whose_sizes_disagree_are_refused(name):
    contents = members(to_bytes(fitted(name)))
    for member in [member for member in contents if member.endswith(".npy")]:
        array = np.load(io.BytesIO(contents[member]))
        np.save(file := io.BytesIO(), np.ones([n + 1 for n in array.shape], array.dtype))
        with pytest.raises(ValueError, match="do not agree"):
            from_bytes(zipped(contents | {member: file.getvalue()}))
