"""A progress bar that appears only on long work, and only where a person is watching."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

DELAY_SECONDS = 2.0


class _Stream:
    """Stands for stderr. A write that failed would end the call, with tqdm's own lock held."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> None:
        with suppress(Exception):
            self.stream.write(text)

    def flush(self) -> None:
        with suppress(Exception):
            self.stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _is_watched() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or sys.stderr.isatty()


def _open_bar(label: str, total: int | None, done: int) -> Any:
    """None where no one watches. Programs put any object in stderr's place, or close it."""
    with suppress(Exception):
        if _is_watched():
            from tqdm import tqdm

            class Bar(tqdm):
                monitor_interval = 0  # the monitor is a thread that would outlive the call

            stream = _Stream(sys.stderr)
            return Bar(
                desc=label, total=total, initial=done, leave=False, file=stream, dynamic_ncols=True
            )
    return None


@contextmanager
def progress_bar(label: str, total: int | None, enabled: bool) -> Iterator[Callable[[int], None]]:
    """Yield `advance(steps)`, which any thread may call. `total=None` shows a plain count."""
    due = time.monotonic() + DELAY_SECONDS
    lock = threading.Lock()
    bar: Any = None
    done = 0

    def advance(steps: int) -> None:
        nonlocal bar, done, enabled
        with lock:
            done += steps
            if bar is not None:
                bar.update(steps)
            elif enabled and time.monotonic() >= due:
                bar, enabled = _open_bar(label, total, done), False

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
