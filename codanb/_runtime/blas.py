"""Hold BLAS to one thread, so that it neither competes with ours nor changes the rounding."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple


class _Libraries(NamedTuple):
    per_thread: list[Any]  # a limit on these reaches only the thread that sets it
    shared: list[Any]
    none: Any


class _SharedLimit:
    """Overlapping calls share the process-wide limit, and the last one to end lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.originals: list[int] = []


_shared = _SharedLimit()
_thread = threading.local()


@cache
def _libraries() -> _Libraries:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    per_thread = blas.select(internal_api="mkl").lib_controllers
    per_thread += (
        blas.select(internal_api="openblas").select(threading_layer="openmp").lib_controllers
    )
    shared = [library for library in blas.lib_controllers if library not in per_thread]
    return _Libraries(per_thread, shared, blas.select(internal_api=[]))


def _set_threads(libraries: list[Any], counts: list[int] | None = None) -> list[int]:
    """Set each library's thread count, by default to 1, and return the counts they had."""
    originals = [library.num_threads for library in libraries]
    if libraries:
        # threadpoolctl reserves OpenBLAS for the thread that sets it, until that thread leaves a
        # `limit` block. This empty one hands it back, since another thread may be the last holder.
        with _libraries().none.limit():
            for library, count in zip(libraries, counts or [1] * len(libraries), strict=True):
                library.set_num_threads(count)
    return originals


def _reset_after_fork() -> None:
    global _shared
    inherited, _shared = _shared, _SharedLimit()
    if inherited.holders:
        _set_threads(_libraries().shared, inherited.originals)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def blas_is_held() -> bool:
    return getattr(_thread, "holding", False)


@contextmanager
def serial_blas() -> Iterator[None]:
    """The runner extends this to the threads that it starts within the block."""
    if blas_is_held():
        yield
        return
    limit, libraries = _shared, _libraries()
    own = _set_threads(libraries.per_thread)
    with limit.lock:
        if not limit.holders:
            limit.originals = _set_threads(libraries.shared)
        limit.holders += 1
    try:
        _thread.holding = True
        yield
    finally:
        _thread.holding = False
        with limit.lock:
            limit.holders -= 1
            if not limit.holders:
                _set_threads(libraries.shared, limit.originals)
        _set_threads(libraries.per_thread, own)
