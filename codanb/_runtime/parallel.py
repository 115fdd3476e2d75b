"""The one thread runner.

Kernels are serial and release the GIL. Threads live for one call only, so nothing is shared between
callers and nothing is left to break after a fork. How work is cut never depends on the number of
workers, and partial results merge in order, so results are the same to the last bit.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from numbers import Integral
from typing import Any, TypeVar

import numba

from .blas import blas_is_held, serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

# Cells in one task of a cheap pass: long enough to hide Python's share, short enough for the cache.
CELLS_PER_TASK = 1 << 17
_VECTOR_LENGTH = 8

_thread = threading.local()  # `stop` is set while the thread works for a run of several threads


class _Stopped(Exception):
    """Unwinds a task whose run has been interrupted."""


def count_workers(workers: int | None) -> int:
    if workers is None:
        return numba.config.NUMBA_NUM_THREADS
    if isinstance(workers, bool) or not isinstance(workers, Integral) or workers < 1:
        raise ValueError(
            f"workers must be a positive whole number, or None for all cores; got {workers!r}."
        )
    return int(workers)


def row_ranges(n_rows: int, step: int) -> list[tuple[int, int]]:
    return [(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def even_ranges(n_rows: int, most: int) -> list[tuple[int, int]]:
    """Ranges of about equal length, in whole vectors, for work that is cut into few tasks."""
    if 0 < n_rows <= most:
        return [(0, n_rows)]
    count = math.ceil(n_rows / most)
    step = math.ceil(n_rows / max(1, count + count % 2))  # cores come in pairs
    return row_ranges(n_rows, min(most, step + -step % _VECTOR_LENGTH))


def rows_per_task(n_columns: int) -> int:
    return max(1, CELLS_PER_TASK // n_columns)


@contextmanager
def shared_threads(workers: int | None) -> Iterator[ThreadPoolExecutor]:
    """Runs within the block share their threads, which a fit of many short passes feels."""
    if (pool := getattr(_thread, "pool", None)) is not None:
        yield pool
        return
    with ThreadPoolExecutor(max(1, count_workers(workers) - 1), "codanb") as _thread.pool:
        try:
            yield _thread.pool
        finally:
            _thread.pool = None


def run(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int | None,
    collect: Callable[[Result], object],
) -> None:
    """Call `task` on every item, and `collect` on each result, in the items' order.

    The calling thread works too, so Ctrl-C takes effect when the running tasks end: keep each one
    well under a second, or let it call `run` in turn. Such an inner run stays on its thread, and
    stops with the outer one. If several tasks fail, the earliest one's error is raised.
    """
    n_threads = min(count_workers(workers), len(items))
    outer_stop = getattr(_thread, "stop", None)
    if n_threads <= 1 or outer_stop is not None:
        for item in items:
            if outer_stop is not None and outer_stop.is_set():
                raise _Stopped
            collect(task(item))
        return

    queue = enumerate(items)
    lock = threading.Lock()
    waiting: dict[int, Result] = {}
    errors: dict[int, Exception] = {}
    n_collected = 0
    stop = threading.Event()

    def work() -> None:
        nonlocal n_collected
        _thread.stop = stop
        while not (stop.is_set() or errors):
            with lock:
                entry = next(queue, None)
            if entry is None:
                return
            position, item = entry
            try:
                result = task(item)
                with lock:
                    waiting[position] = result
                    while n_collected in waiting:
                        collect(waiting.pop(n_collected))
                        n_collected += 1
            except Exception as error:
                errors[position] = error

    def assist(hold_blas: bool) -> None:
        with serial_blas() if hold_blas else nullcontext():
            work()

    with shared_threads(workers) as pool:
        helpers: list[Future[None]] = []
        try:
            helpers += (pool.submit(assist, blas_is_held()) for _ in range(n_threads - 1))
            work()
            for helper in helpers:
                helper.result()
        finally:
            stop.set()
            _thread.stop = None
            wait(helpers)
    if errors:
        raise errors[min(errors)]


def map_ranges(
    task: Callable[[int, int], Result], n_rows: int, step: int, workers: int | None
) -> list[Result]:
    """`task(start, stop)` for each range of `step` rows."""
    if workers is None and 0 < n_rows <= step:  # small calls feel every microsecond
        return [task(0, n_rows)]
    results: list[Result] = []
    run(lambda span: task(*span), row_ranges(n_rows, step), workers, results.append)
    return results


def sum_ranges(
    task: Callable[[int, int], tuple[Any, ...]], n_rows: int, step: int, workers: int | None
) -> tuple[Any, ...]:
    """Add up, field by field, the tuples that `task(start, stop)` returns, holding few at once."""
    totals: list[Any] = []

    def add(partial: tuple[Any, ...]) -> None:
        totals[:] = [a + b for a, b in zip(totals, partial, strict=True)] if totals else partial

    run(lambda span: task(*span), row_ranges(n_rows, step), workers, add)
    return tuple(totals)
