"""Numba's disk cache, where a file that is damaged or cannot be written is only a miss."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps


def _fingerprint() -> str:
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


FINGERPRINT = _fingerprint()


@cache
def _holds_kernels(folder: str) -> bool:
    return any(Path(folder).glob(f"*_{FINGERPRINT}-*.nbi"))


def _for_images(locator: Any) -> type:
    """A cache that was filled while an image was built must serve when that image runs."""

    class Locator(locator):
        def ensure_cache_path(self) -> None:
            try:
                super().ensure_cache_path()
            except OSError:  # Numba would pass over a folder that this user may only read
                if not _holds_kernels(self.get_cache_path()):
                    raise

        def get_source_stamp(self) -> str:
            return FINGERPRINT  # older Numba takes the file's time, which an image's layers round

    return Locator


class _Locators(CompileResultCacheImpl):
    _locator_classes = [_for_images(locator) for locator in CompileResultCacheImpl._locator_classes]


class _CheckedFiles:
    """Each entry carries a checksum, since LLVM would run damaged machine code, or abort on it.

    It carries its key too: processes that save at once can give one file name to two entries.
    """

    def __init__(self, files: Any) -> None:
        self.files = files

    def save(self, key: Any, data: Any) -> None:
        payload = dumps((key, data))
        self.files.save(key, (hashlib.sha256(payload).digest(), payload))

    def load(self, key: Any) -> Any:
        digest, payload = self.files.load(key) or (None, b"")
        if digest != hashlib.sha256(payload).digest():
            return None
        saved_key, data = pickle.loads(payload)
        return data if saved_key == key else None

    def flush(self) -> None:
        self.files.flush()


class ForgivingCache(FunctionCache):
    _impl_class = _Locators

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()  # saving reads the index first, so it must start afresh
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)
