"""Numba's disk cache, where a file that is damaged or cannot be written is only a miss."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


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
