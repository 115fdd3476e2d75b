"""Ask BLAS for one thread, so that it neither competes with ours nor changes the rounding.

threadpoolctl ignores the request while another thread of the program has a limit of its own on a
process-wide OpenBLAS. That thread's limit then holds, and is left alone.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple


class _Controllers(NamedTuple):
    per_thread: Any  # a limit on these reaches only the thread that sets it; None if there are none
    process_wide: Any
    # threadpoolctl reserves OpenBLAS for the thread that sets it, until that thread leaves a
    # `with` block. A block on no library hands it back, as another thread may be the last holder.
    no_limit: Any


@cache
def _controllers() -> _Controllers:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    per_thread: list[str] = []
    process_wide: list[str] = []
    for library in blas.info():
        api, layer = library["internal_api"], library.get("threading_layer")
        is_local = api == "mkl" or (api, layer) == ("openblas", "openmp")
        (per_thread if is_local else process_wide).append(library["filepath"])
    return _Controllers(
        blas.select(filepath=per_thread) if per_thread else None,
        blas.select(filepath=process_wide),
        blas.select(filepath=[]).limit(),
    )


class _SharedLimit:
    """Overlapping calls share the process-wide limit, and the last one to end lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limiter: Any = None

    def acquire(self, controllers: _Controllers) -> None:
        with self.lock:
            if not self.holders:
                with controllers.no_limit:
                    self.limiter = controllers.process_wide.limit(limits=1)
            self.holders += 1

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.lift()

    def lift(self) -> None:
        limiter, self.limiter = self.limiter, None
        if limiter is None:
            return
        # Any other count is another thread's doing, and then the counts we saw were that thread's.
        if all(library["num_threads"] == 1 for library in _controllers().process_wide.info()):
            with _controllers().no_limit:
                limiter.restore_original_limits()


_shared = _SharedLimit()
_thread = threading.local()


def _reset_after_fork() -> None:
    global _shared
    inherited, _shared = _shared, _SharedLimit()
    inherited.lift()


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
    shared, controllers = _shared, _controllers()
    own = controllers.per_thread
    with nullcontext() if own is None else own.limit(limits=1):
        shared.acquire(controllers)
        try:
            _thread.holding = True
            yield
        finally:
            _thread.holding = False
            shared.release()
