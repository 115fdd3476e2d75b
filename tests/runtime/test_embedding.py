"""Another library can depend on codanb. Each test runs in a process of its own."""

import os
import select
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import codanb

PACKAGE = Path(codanb.__file__).parent
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

WORK = """
import numpy as np
import codanb as cb

def work(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.random((60_000, 2)), rng.random((60_000, 5))
    results = [
        cb.ilr(y, cb.pivot_basis(5)),
        cb.alpha_knn(x, y, x[:600], alpha=[0, 1], k=[3, 90]),
        cb.alpha_kernel(x, y, x[:50], h=0.1),
        cb.kl_regression(x, y).coef,
        cb.epca(y[:3000], 2).scores,
        cb.glm(y, rng.poisson(2, len(y)), family="negbin").coef.to_numpy(),
    ]
    return b"".join(result.tobytes() for result in results)
"""


def command(*pieces):
    return [sys.executable, "-c", "\n".join(map(textwrap.dedent, pieces))]


def run(*pieces, folder=PACKAGE.parent, **variables):
    environment = {k: v for k, v in (os.environ | variables).items() if v is not None}
    done = subprocess.run(
        command(*pieces), cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "codanb", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_import_is_light_and_changes_no_setting():
    run("""
        import logging, os, random, signal, sys, threading, warnings
        import numba, numpy as np, threadpoolctl
        from numba.core import event

        def settings():
            return (
                dict(os.environ), np.geterr(), np.get_printoptions(), list(warnings.filters),
                np.random.get_state()[1].tobytes(), random.getstate(), threading.active_count(),
                signal.getsignal(signal.SIGINT), list(logging.root.handlers), list(sys.path),
                threadpoolctl.threadpool_info(),
                {name: value for name, value in vars(numba.config).items() if name.isupper()},
            )

        before = settings()
        with event.install_recorder("numba:compile") as compilations:
            import codanb
        assert settings() == before
        assert not compilations.buffer
        heavy = "formulaic matplotlib narwhals pandas psutil sklearn statsmodels tqdm"
        assert not set(heavy.split()) & set(sys.modules)
    """)


def test_eight_threads_at_once():
    run(
        WORK,
        """
        from concurrent.futures import ThreadPoolExecutor
        import scipy.linalg, threadpoolctl

        limits = threadpoolctl.threadpool_info()
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(work, range(8)))
        assert results == [work(seed) for seed in range(8)]
        assert threadpoolctl.threadpool_info() == limits
        """,
    )


@posix_only
def test_forked_pool_after_use():
    run(
        WORK,
        """
        import multiprocessing

        expected = [work(0), work(1)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(work, range(2)).get(120) == expected
        """,
    )


@posix_only
def test_no_writable_cache(copy):
    # Permissions do not stop root, but no one can make a folder where a file is.
    (copy / "codanb" / "_kernels" / "__pycache__").touch()
    printed = run(
        "import codanb; print(codanb.closure([1, 3]), codanb.__file__)",
        folder=copy,
        HOME=os.devnull,
        XDG_CACHE_HOME=os.devnull,
        NUMBA_CACHE_DIR=None,
    )
    assert printed.startswith("[0.25 0.75]") and str(copy) in printed
    assert not list(copy.rglob("*.nbi"))


def test_the_cache_is_used_but_never_stale(copy):
    script = """
        import codanb
        from numba.core import event

        with event.install_recorder("numba:compile") as compilations:
            print(codanb.closure([1, 3]), bool(compilations.buffer))
    """
    assert run(script, folder=copy) == "[0.25 0.75] True"
    assert run(script, folder=copy) == "[0.25 0.75] False"
    helper = copy / "codanb" / "_kernels" / "logratio.py"  # `closure` is in another file
    helper.write_text(helper.read_text().replace("total += rows[i, j]", "total += 2 * rows[i, j]"))
    assert run(script, folder=copy) == "[0.125 0.375] True"
    (helper.parent / "family").mkdir()
    (helper.parent / "family" / "helper.py").write_text("WIDTH = 8")
    assert run(script, folder=copy) == "[0.125 0.375] True"


@posix_only
@pytest.mark.parametrize(
    "call",
    [
        "cb.alpha_kernel(x[:n, :2], y[:n], x[:n, :2], alpha=[0, 1], h=[1, 2])",
        "cb.alpha_knn(x[:n], y[:n], x[:n], metric='manhattan')",
        "cb.tune_alpha_knn(x[:n], y[:n])",
        "cb.tune_alpha_kernel(x[: n // 4, :2], y[: n // 4], folds=20)",
        "cb.impute_below_limit(y[:n].reshape(-1, 400).round(), 0.5, max_iter=1)",
        "cb.epca(y[:n] ** 2, 4)",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    script = f"""
        import signal
        import numpy as np
        import codanb as cb

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        x, y = rng.random((500_000, 40)), rng.random((500_000, 10))
        n = 3000
        {call}
        n = len(x)
        print("ready", flush=True)
        try:
            while True:
                {call}
        except KeyboardInterrupt:
            print("stopped", flush=True)
    """
    with subprocess.Popen(command(script), cwd=PACKAGE.parent, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline().strip() == b"ready"
            time.sleep(1.5)
            child.send_signal(signal.SIGINT)
            assert select.select([child.stdout], [], [], 1.0)[0], "still running after a second"
            assert child.stdout.readline().strip() == b"stopped"
        finally:
            child.kill()
