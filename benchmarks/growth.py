"""Time and peak memory at the largest sizes: python -m benchmarks.growth."""

import argparse
import math
import tempfile
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import codanb as cb

from .peers.local import ALPHAS, KS, simulate
from .reduction import EpcaSweep


def report(work, call, x, y):
    """Memory is the peak that NumPy and Numba allocate during the call, less what it returns."""
    call(x[:2000], y[:2000])
    start = time.perf_counter()
    call(x, y)
    seconds = time.perf_counter() - start
    tracemalloc.start()  # slows the call, so it is made again
    result = call(x, y)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    print(f"| {work} | {seconds:.2f} s | {(peak - kept) / 1e6:.1f} MB |", flush=True)


def memory_mapped(path, n_rows, n_columns, rng):
    values = np.lib.format.open_memmap(path, "w+", np.float64, (n_rows, n_columns))
    for start in range(0, n_rows, 10**6):
        values[start : start + 10**6] = rng.uniform(0.01, 1, (10**6, n_columns))
    values.flush()
    return np.load(path, mmap_mode="r")


def main():
    argparse.ArgumentParser(
        description=__doc__, epilog="Needs 3.2 GB of disk, and ten minutes."
    ).parse_args()

    def grid(x, y):
        return cb.alpha_knn(x, y, x[:1000], alpha=ALPHAS, k=KS)

    def tune(x, y):
        return cb.tune_alpha_knn(x, y, alpha=ALPHAS[1:], k=KS, standardize=False).score

    def tune_kernel(x, y):
        return cb.tune_alpha_kernel(x, y, standardize=False).score

    def kernel(x, y):
        return cb.alpha_kernel(x, y, x[: 10**4], alpha=ALPHAS[1:], h=0.3)

    print("| One EPCA sweep, k = 5 | Time | For each cell |\n|---|---:|---:|")
    for shape in EpcaSweep.params[0]:
        sweep = EpcaSweep()
        steps = partial(sweep.time_sweep, shape), partial(sweep.setup, shape)
        seconds = min(timeit.repeat(*steps, number=1, repeat=3))
        per_cell = seconds * 1e9 / math.prod(shape)
        print(f"| {shape[0]:,} x {shape[1]:,} | {seconds * 1e3:.1f} ms | {per_cell:.0f} ns |")

    print("\n| Work | Time | Peak memory beyond inputs and outputs |\n|---|---:|---:|")
    x, y, _ = simulate(10**7, 2)
    report("α-kNN grid, n = 10^7, p = 2", grid, x, y)
    report("`tune_alpha_knn`, n = 10^6", tune, x[: 10**6], y[: 10**6])
    report("`alpha_kernel`, 10^4 queries, n = 10^6, 10 α", kernel, x[: 10**6], y[: 10**6])
    for p in (1, 2):
        report(f"`tune_alpha_kernel`, n = 10^6, p = {p}", tune_kernel, x[: 10**6, :p], y[: 10**6])
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(0)
        x, y = (memory_mapped(Path(folder) / f"{d}.npy", 10**8, d, rng) for d in (1, 3))
        report("α-kNN grid, memmap of 10^8 x 3", grid, x, y)
        report("`kl_regression`, the same", cb.kl_regression, x, y)
        report("`logratio_regression`, the same", cb.logratio_regression, x, y)
        for family in ("gaussian", "gamma"):
            report(f"`glm`, {family}, the same", partial(cb.glm, family=family), y, x)
        del x, y


if __name__ == "__main__":
    main()
