"""The one JIT decorator."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numba

from .cache import FINGERPRINT, ForgivingCache
from .linking import Kernel

# No mode assumes finite values, so checks for NaN and infinity survive in all of them.
_FASTMATH = {
    "exact": False,  # rounds as NumPy does, for results that are compared for ties
    "fused": {"contract"},
    "sums": {"contract", "reassoc"},  # lets a sum run in vector lanes
}

# A flag that is part of the argument types, so that a branch on `is None` compiles only if taken.
Switch = Literal[True] | None


def kernel(
    function: Callable[..., Any] | None = None,
    *,
    inline: bool = False,
    math: Literal["exact", "fused", "sums"] = "fused",
) -> Any:
    """Compile `function` on its first call, without the GIL, and cache it on disk.

    `inline=True` is for helpers that are called inside a loop that must vectorise.
    """
    if function is None:
        return partial(kernel, inline=inline, math=math)
    if numba.config.DISABLE_JIT:
        return function
    # Numba checks only a kernel's own file for changes, but names cache files after __qualname__.
    # With the fingerprint in that name, a changed helper in another file is never served stale.
    function.__qualname__ += f"_{FINGERPRINT}"
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": _FASTMATH[math],
        "forceinline": inline,
        "no_cfunc_wrapper": True,
    }
    compiled = Kernel(function, {}, options)
    with contextlib.suppress(RuntimeError, OSError):  # no cache folder: compile in each process
        compiled._cache = ForgivingCache(function)  # as `enable_caching` does with its own class
    return compiled
