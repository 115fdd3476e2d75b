"""The thread runner and the progress bar."""

import io
import sys
import threading

import numpy as np
import pytest
import threadpoolctl

import codanb as cb
from codanb._runtime import parallel
from codanb._runtime import progress as bars
from codanb._runtime.blas import serial_blas


def test_results_are_collected_in_order_though_tasks_finish_out_of_it():
    second_done, collected = threading.Event(), []

    def task(item):
        if item == 0:
            assert second_done.wait(60)
        elif item == 2:
            second_done.set()
        return item

    parallel.run(task, range(6), 2, collected.append)
    assert collected == [*range(6)]


def test_the_earliest_error_is_raised():
    later_failed = threading.Event()

    def task(item):
        if item == 0:
            later_failed.wait(60)
        later_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        parallel.run(task, range(4), 2, print)


def test_an_inner_run_stays_on_its_thread():
    def task(_):
        inner = parallel.map_ranges(lambda *_: threading.get_ident(), 50, 1, 4)
        return set(inner) == {threading.get_ident()}

    stayed = []
    parallel.run(task, range(4), 2, stayed.append)
    assert stayed == [True] * 4


class Terminal(io.StringIO):
    def isatty(self):
        return True


LONG_WORK = {
    "alpha_knn": lambda x, y, **o: cb.alpha_knn(x, y, x, **o),
    "alpha_kernel": lambda x, y, **o: cb.alpha_kernel(x, y, x, h=1, **o),
    "tuning": lambda x, y, **o: cb.tune_alpha_knn(x, y, **o),
    "ice": lambda x, y, **o: cb.ice(np.exp, x, 0, **o),
    "epca": lambda x, y, **o: cb.epca(y, 1, **o),
    "impute_below_limit": lambda x, y, **o: cb.impute_below_limit(y * (y > 1.1), 1.1, **o),
}


@pytest.mark.parametrize("name", LONG_WORK)
@pytest.mark.parametrize(
    ("stream", "delay", "progress", "shown"),
    [
        (Terminal, 0, True, True),
        (Terminal, 0, False, False),
        (Terminal, 3600, True, False),
        (io.StringIO, 0, True, False),
    ],
)
def test_progress(name, stream, delay, progress, shown, rng, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(bars, "DELAY_SECONDS", delay)
    LONG_WORK[name](rng.random(50), 1 + rng.random((50, 4)), progress=progress)
    assert (name in sys.stderr.getvalue().lower()) == shown


class ToLog:
    def write(self, text):
        pass


class BrokenTerminal(Terminal):
    def write(self, *text):
        raise BrokenPipeError

    fileno = write


class AsciiTerminal(io.TextIOWrapper):
    def isatty(self):
        return True


def closed(stream):
    stream.close()
    return stream


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "stream",
    [
        None,
        ToLog(),
        closed(io.StringIO()),
        closed(Terminal()),
        BrokenTerminal(),
        AsciiTerminal(io.BytesIO(), "ascii"),
    ],
)
def test_progress_survives_any_stderr(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(bars, "DELAY_SECONDS", 0)
    threads = threading.active_count()
    assert cb.ice(np.exp, [0.0, 1.0], 0, grid=[0, 1]).mean.ravel() == pytest.approx([1, np.e])
    assert threading.active_count() == threads


def blas_threads():
    return {
        lib["num_threads"] for lib in threadpoolctl.threadpool_info() if lib["user_api"] == "blas"
    }


def test_blas_is_held_until_the_last_caller_leaves():
    entered, may_leave, seen = threading.Event(), threading.Event(), []

    def other_caller():
        with serial_blas():
            entered.set()
            may_leave.wait(60)
            seen.append(blas_threads())

    with serial_blas():
        pass  # loads the libraries
    before, other = blas_threads(), threading.Thread(target=other_caller)
    with serial_blas():
        other.start()
        entered.wait(60)
    may_leave.set()
    other.join()
    assert seen == [{1}] and blas_threads() == before


@pytest.mark.parametrize("limit", [1, 3])
def test_a_limit_of_another_thread_is_not_made_permanent(limit):
    entered, may_leave = threading.Event(), threading.Event()

    def host():
        with threadpoolctl.threadpool_limits(limit, "blas"):
            entered.set()
            may_leave.wait(60)

    with serial_blas():
        pass
    before, other = blas_threads(), threading.Thread(target=host)
    other.start()
    entered.wait(60)
    with serial_blas():
        may_leave.set()
        other.join()
    assert blas_threads() == before
