"""Helpers that only borrow their arrays."""

from typing import Any


def borrowing(compiled: Any) -> Any:
    """Compile a kernel that allocates nothing without reference counts.

    The translator spares only arguments and their views. Other variables that hold arrays, such as
    tuples, are counted with an atomic step that inlining does not remove from a loop with many
    exits. Numba's own small helpers turn that off by the same option.
    """
    if hasattr(compiled, "targetoptions"):  # not so if NUMBA_DISABLE_JIT is set
        compiled.targetoptions["_nrt"] = False
    return compiled
