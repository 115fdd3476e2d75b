"""The one JIT decorator."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numba

from .cache import ForgivingCache

# No mode assumes finite values, so checks for NaN and infinity survive in all of them.
_FASTMATH = {
    "exact": False,  # rounds as NumPy does, for results that are compared for ties
    "fused": {"contract"},
    "sums": {"contract", "reassoc"},  # lets a sum run in vector lanes
}


def _fingerprint() -> str:
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_FINGERPRINT = _fingerprint()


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
    function.__qualname__ += f"_{_FINGERPRINT}"
    compiled = numba.njit(
        nogil=True,
        error_model="numpy",
        fastmath=_FASTMATH[math],
        forceinline=inline,
        no_cfunc_wrapper=True,
    )(function)
    with contextlib.suppress(RuntimeError, OSError):  # no cache folder: compile in each process
        compiled._cache = ForgivingCache(function)  # as `enable_caching` does with its own class
    return compiled
