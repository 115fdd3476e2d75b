"""Check that codanb and its peers agree, then time them side by side and print a table."""

import argparse
import importlib
import os
import pkgutil
import platform
import statistics
import time
import timeit
from importlib.metadata import version

import codanb

from . import peers

TOPICS = [module.name for module in pkgutil.iter_modules(peers.__path__) if module.name[0] != "_"]
SECONDS_PER_SIDE = 1.0
LIBRARIES = [
    "numpy",
    "scipy",
    "numba",
    "scikit-bio",
    "statsmodels",
    "scikit-learn",
    "glum",
    "pykdtree",
    "faiss-cpu",
]


def first_call(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def median_seconds(function, first):
    """The median of up to 9 timings. A call of over three seconds is timed only that first once."""
    if first > 3 * SECONDS_PER_SIDE:
        return first
    time.sleep(0.15)  # BLAS and OpenMP threads spin for a while after the other side's last call
    loops = max(1, int(0.005 / first))
    repeats = min(9, max(3, int(SECONDS_PER_SIDE / first)))
    return statistics.median(timeit.repeat(function, number=loops, repeat=repeats)) / loops


def show(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"


def table_row(case):
    ours, first = first_call(case.ours)
    if first < 10 * SECONDS_PER_SIDE:  # loading kernels and starting workers would show
        ours, first = first_call(case.ours)
    times = {}
    for name, baseline in case.baselines.items():
        theirs, their_first = first_call(baseline)
        case.agree(ours, theirs)
        del theirs
        times[name] = median_seconds(baseline, their_first)
    del ours
    seconds = median_seconds(case.ours, first)
    fastest = min(times, key=times.get)
    ratio = times[fastest] / seconds
    verdict = "" if ratio >= case.target else " **missed**"
    return (
        f"| {case.work} | {fastest} | {show(times[fastest])} | {show(seconds)} "
        f"| {ratio:,.{3 if case.target < 0.1 else 1}f}x | {case.target:g}x{verdict} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--width", action="store_true", help="time awkward inputs instead")
    parser.add_argument("--only", default="", metavar="TEXT", help="only rows that hold TEXT")
    parser.add_argument("--skip", metavar="TEXT", help="no rows that hold TEXT")
    options = parser.parse_args()
    if unknown := set(options.topics) - set(TOPICS):
        parser.error(f"unknown topic {', '.join(unknown)}; choose from {', '.join(TOPICS)}")

    codanb.precompile(progress=False)
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {libraries}\n")
    print("| Work | Fastest baseline | Its time | codanb | Ratio | Target |")
    print("|---|---|---:|---:|---:|---:|")
    for topic in options.topics or TOPICS:
        module = importlib.import_module(f"{peers.__name__}.{topic}")
        for case in module.width_cases() if options.width else module.cases():
            if options.only in case.work and not (options.skip and options.skip in case.work):
                print(table_row(case), flush=True)


if __name__ == "__main__":
    main()
