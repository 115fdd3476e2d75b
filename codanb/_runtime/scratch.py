"""Working memory that the tasks of one call reuse."""

import math
import threading

import numpy as np

from .typing import Floats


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
