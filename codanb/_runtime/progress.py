"""A progress bar that appears only on long work, and only where a person is watching."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

DELAY_SECONDS = 2.0


def _is_watched() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(label: str, total: int | None, enabled: bool) -> Iterator[Callable[[int], None]]:
    """Yield `advance(steps)`, which any thread may call. `total=None` shows a plain count."""
    due = time.monotonic() + DELAY_SECONDS
    lock = threading.Lock()
    bar: Any = None
    done = 0

    def advance(steps: int) -> None:
        nonlocal bar, done
        with lock:
            done += steps
            if bar is not None:
                bar.update(steps)
            elif enabled and time.monotonic() >= due and _is_watched():
                from tqdm import tqdm

                bar = tqdm(desc=label, total=total, initial=done, leave=False)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
