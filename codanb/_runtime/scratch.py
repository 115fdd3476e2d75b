"""Working memory that the tasks of one call reuse."""

import math
import threading

import numpy as np

from .typing import Floats

_BLOCK_BYTES = 120_000  # glibc takes anything under 128 kB from its heap
_KEPT_BYTES = 48 << 20

_thread = threading.local()


def keep_freed_memory() -> None:
    """Let this thread reuse up to `_KEPT_BYTES` of what it frees, as it would outside Dask.

    Dask has glibc return freed memory to the system at once, and then faulting in each temporary
    array costs more than filling it. But only the top of a heap is returned, and a gap below it
    serves requests of any size (see `man mallopt`). So leave a gap, under one block that stays.
    """
    blocks = [np.empty(_BLOCK_BYTES, np.uint8) for _ in range(_KEPT_BYTES // _BLOCK_BYTES)]
    _thread.top = blocks[-1]


class Scratch(threading.local):
    """Each thread has its own. In a Dask worker, a new array for each task costs more than its use.

    The reason is that Dask has the allocator return all freed memory to the system at once.
    """

    _room = np.empty(0)

    def array(self, *shape: int) -> Floats:
        """Overwritten by the thread's next use."""
        if len(self._room) < (size := math.prod(shape)):
            self._room = np.empty(size)
        return self._room[:size].reshape(shape)
