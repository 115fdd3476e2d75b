"""Run the main study of each paper: python -m codanb.demo [MINES_CSV]."""

import argparse
import csv
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numba.core import event

import codanb as cb
from codanb._runtime.blas import serial_blas
from codanb._runtime.typing import Floats
from codanb.datasets import MINE_PARTS, make_mines, make_polynomial

COLUMNS = ["YEAR", "TYPE_OF_MINE", "AVG_EMP_TOTAL", *MINE_PARTS, "NUM_INJURIES"]
N_COMPONENTS = 5
N_PARTS = 10  # of the local regressions' response
WARM_UP_ROWS = 20_000  # enough for the kernels that large data use
ROUNDED_ZERO = 1e-6  # one hour in a million, as in the paper


def read_mines(path: str) -> pd.DataFrame:
    mines = pd.read_csv(
        path, sep=None, engine="python", skipinitialspace=True, encoding="utf-8-sig"
    )
    mines = mines.rename(columns=lambda name: name.strip().upper()).dropna(how="all")
    if missing := [column for column in COLUMNS if column not in mines]:
        raise ValueError(
            f"it lacks the column(s) {', '.join(missing)}. The first line must name them, "
            f"separated by commas, semicolons or tabs; it was read as {list(mines)!r:.200}."
        )
    years = pd.to_numeric(mines["YEAR"], errors="coerce")
    if years.isna().any():
        raise ValueError(f"YEAR is not a number in row {years.isna().argmax()}. Correct that row.")
    if years.nunique() < 2:
        raise ValueError("YEAR needs at least two values, because the last year is the test set.")
    return mines


def paper_models(mines: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Each model's name, parts and options. As in the paper, reductions see all years."""
    yield "NB", mines[MINE_PARTS], {"coords": "raw"}
    parts = cb.replace_zeros(cb.closure(mines[MINE_PARTS]), ROUNDED_ZERO, method="simple")
    yield "NBILR", parts, {"coords": "ilr"}
    yield "NBPCA", parts, {"coords": cb.pca(parts, N_COMPONENTS)}
    yield "NBEPCA", parts, {"coords": cb.epca(parts, N_COMPONENTS, center=False)}


def evaluate(
    mines: pd.DataFrame, parts: pd.DataFrame, **options: Any
) -> tuple[cb.GLMResult, dict[str, float]]:
    """Fit on all years but the last, and measure the fit in and out of sample."""
    is_test = mines["YEAR"] == mines["YEAR"].max()

    def sample(rows: pd.Series) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
        chosen = mines[rows]
        given = {"covariates": chosen[["TYPE_OF_MINE"]], "exposure": chosen["AVG_EMP_TOTAL"]}
        return parts[rows], chosen["NUM_INJURIES"], given

    samples = {"in": sample(~is_test), "out": sample(is_test)}
    x, y, given = samples["in"]
    fit = cb.glm(x, y, family="negbin", **given, **options)
    measures = {}
    for name, (x, y, given) in samples.items():
        mean = fit.predict(x, **given)
        measures[f"chi-square {name}"] = cb.count_chi_square(y, mean, fit.dispersion)
        measures[f"mean error {name}"] = cb.mean_error(y, mean)
    measures["log-likelihood out"] = fit.log_likelihood(x, y, **given)
    return fit, dict(sorted(measures.items()))


def compare_models(mines: pd.DataFrame) -> pd.DataFrame:
    rows, start = {}, time.perf_counter()
    for name, parts, options in paper_models(mines):
        rows[name] = {
            **evaluate(mines, parts, **options)[1],
            "seconds": time.perf_counter() - start,
        }
        start = time.perf_counter()
    return pd.DataFrame(rows).T


def show(table: pd.DataFrame) -> str:
    digits = {"chi": 1, "mea": 4, "log": 1, "sec": 3}
    return table.to_string(formatters={c: f"{{:.{digits[c[:3]]}f}}".format for c in table})


def time_grids(x: Floats, y: Floats) -> Iterator[str]:
    x_new = np.random.default_rng(1).standard_normal(1000)
    for name, size, method in (
        ("alpha-kNN", "k", partial(cb.alpha_knn, k=range(2, 101))),
        ("alpha-kernel", "h", partial(cb.alpha_kernel, h=np.geomspace(0.05, 1, 10))),
    ):
        start = time.perf_counter()
        n_alphas, n_sizes, n_queries, n_parts = method(x, y, x_new, alpha=np.arange(11) / 10).shape
        yield (
            f"{name}: {n_alphas} alphas x {n_sizes} {size} x {n_queries:,} queries x {n_parts} "
            f"parts in {time.perf_counter() - start:.3f} seconds"
        )


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            print("Compiling the kernels. This takes a while, and is cached for later.", flush=True)

    def on_end(self, _: Any) -> None:
        pass


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m codanb.demo", description=__doc__)
    parser.add_argument("mines_csv", nargs="?", metavar="MINES_CSV", help="default: simulated data")
    parser.add_argument(
        "--rows", type=int, default=10**7, help="for the local regressions (10,000,000)"
    )
    options = parser.parse_args(arguments)
    if options.rows < 100:
        parser.error("--rows must be at least 100, the largest k")

    with event.install_listener("numba:compile", _CompileNotice()):
        try:
            mines = (
                make_mines(50_000) if options.mines_csv is None else read_mines(options.mines_csv)
            )
            # No time below includes compilation. That has one thread, so another makes the data.
            with serial_blas(), ThreadPoolExecutor(1) as pool:
                simulated = pool.submit(make_polynomial, options.rows, N_PARTS)
                compare_models(make_mines(5000))
                list(time_grids(*make_polynomial(min(options.rows, WARM_UP_ROWS), N_PARTS)))
            table = compare_models(mines)
        except (OSError, ValueError, csv.Error) as error:
            sys.exit(f"Cannot use {options.mines_csv}: {error}")
        source = options.mines_csv or "simulated data (pass MINES_CSV for the real data)"
        print(
            f"Gan and Valdez: negative binomial models of injuries\n{len(mines):,} rows of {source}"
        )
        print(f"In sample: before {mines['YEAR'].max():g}. Out of sample: that year.\n")
        print(show(table.drop(columns="log-likelihood out")), flush=True)

        print("\nTsagris, Stewart and Alenazi: grids of local regressions")
        print(f"{options.rows:,} simulated rows; alpha = 0 to 1, k = 2 to 100, h = 0.05 to 1")
        for line in time_grids(*simulated.result()):
            print(line, flush=True)


if __name__ == "__main__":
    main()
