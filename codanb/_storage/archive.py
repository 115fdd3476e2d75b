"""The container: an uncompressed ZIP file of JSON, and of the `.npy` arrays that it refers to."""

import contextlib
import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from .._tables import check_fits_in_memory

# What JSON holds, and arrays.
Tree = Any

_HEADER, _RESULT = "codanb.json", "result.json"
_WORDS_PER_BYTE_OF_JSON = 4  # once it is parsed, at worst
_REMEDY = "Load it where there is more memory."


class Damaged(ValueError):
    """The file breaks the format."""


def write(file: IO[bytes], version: int, tree: Tree) -> None:
    """Members carry no date, so equal results give equal bytes."""
    arrays: dict[int, tuple[str, NDArray[Any]]] = {}

    def refer(array: NDArray[Any]) -> Tree:
        return {"array": arrays.setdefault(id(array), (f"arrays/{len(arrays)}.npy", array))[0]}

    text = json.dumps(tree, default=refer, allow_nan=False)
    # zipfile seeks back in any file that has `seek`, which a gzip file then refuses.
    onward: Any = SimpleNamespace(write=file.write, flush=file.flush)
    with zipfile.ZipFile(onward, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps({"version": version}))
        archive.writestr(zipfile.ZipInfo(_RESULT), text)
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only once it is whole and on the disk."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"path must name a regular file, which {str(path)!r} is not.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(path.parent)!r} does not exist. Create it first.")
    draft = path.with_name(f".codanb-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Reader:
    """It believes no size that the file states until it has found that many bytes there."""

    def __init__(self, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)
        with _parsing("it is not a whole ZIP archive"):
            self.archive = zipfile.ZipFile(file)
        members = self.archive.infolist()
        if _HEADER not in self.archive.namelist():
            raise Damaged(f"it holds no {_HEADER}")
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise Damaged("its members have been compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size or any(
            not 0 <= member.header_offset < size for member in members
        ):
            raise Damaged("it states more bytes than it holds")

    def version(self) -> int:
        header = self._json(_HEADER)
        version = header.get("version") if isinstance(header, dict) else None
        if type(version) is not int or version < 1:
            raise Damaged("it states no version")
        return version

    def tree(self) -> Tree:
        read_array = cache(self._array)

        def resolve(node: Tree) -> Tree:
            if isinstance(node, list):
                return [resolve(item) if isinstance(item, list | dict) else item for item in node]
            if not isinstance(node, dict):
                return node
            if node.keys() == {"array"}:
                return read_array(str(node["array"]))
            return {key: resolve(item) for key, item in node.items()}

        return resolve(self._json(_RESULT))

    def _json(self, name: str) -> Tree:
        with _parsing(f"{name} is missing"):
            size = self.archive.getinfo(name).file_size
        check_fits_in_memory((size, _WORDS_PER_BYTE_OF_JSON), f"The file's {name}", _REMEDY)
        with _parsing(f"{name} cannot be read"):
            return json.loads(self.archive.read(name))

    def _array(self, name: str) -> NDArray[Any]:
        problem = f"{name:.60} cannot be read"
        with _parsing(problem), self.archive.open(name) as member:
            layout = npy.read_magic(member)
            shape, _, dtype = npy.read_array_header_1_0(member)
            size = self.archive.getinfo(name).file_size - member.tell()
        if layout != (1, 0) or dtype.kind not in "biuf":
            raise Damaged(f"{name} is not an array of numbers")
        if math.prod(shape) * dtype.itemsize != size:
            raise Damaged(f"{name} states the shape {shape}, but holds {size} bytes")
        check_fits_in_memory((size // 8,), f"The file's {name}", _REMEDY)
        with _parsing(problem), self.archive.open(name) as member:
            array = npy.read_array(member, allow_pickle=False)
        return array.astype(np.dtype(dtype.type), copy=False)  # in this machine's byte order


@contextlib.contextmanager
def _parsing(problem: str) -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the three parsers raise a dozen kinds between them
        raise Damaged(f"{problem} ({str(error):.100})") from error
