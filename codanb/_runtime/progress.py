"""A progress bar that appears only on long work, and only where a person is watching."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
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


class progress_bar:
    """A context that gives `advance(steps)`, for any thread. `total=None` shows a plain count."""

    def __init__(self, label: str, total: int | None, enabled: bool) -> None:
        self.label, self.total, self.enabled = label, total, enabled
        self.due, self.lock, self.done = time.monotonic() + DELAY_SECONDS, threading.Lock(), 0
        self.bar: Any = None

    def advance(self, steps: int) -> None:
        with self.lock:
            self.done += steps
            if self.bar is not None:
                self.bar.update(steps)
            elif self.enabled and time.monotonic() >= self.due:
                self.bar, self.enabled = _open_bar(self.label, self.total, self.done), False

    def __enter__(self) -> Callable[[int], None]:
        return self.advance

    def __exit__(self, *error: object) -> None:
        if self.bar is not None:
            self.bar.close()
