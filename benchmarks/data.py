"""The public data sets, and inputs for the benchmarks of pca and epca."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

# Name: (data set, components, centre, the loss to reach).
FITS = {
    "mines, no centre": ("mines", 5, False, 2.68164),
    "mines": ("mines", 5, True, 2.39231),
    "gemas_elements": ("gemas", 3, True, 3.08840),
    "dietswap": ("dietswap", 5, True, 9.96514),
    "atlas": ("atlas", 5, True, 390.717),
}


def read_public(name):
    """A public data set, or None without CODANB_DATA."""
    folder = os.environ.get("CODANB_DATA")
    return pd.read_csv(Path(folder) / f"{name}.csv") if folder else None


def read_parts(name):
    """Its parts, made positive."""
    if (frame := read_public(name)) is None:
        return None
    if name == "mines":
        return frame.filter(like="PCT_HRS_").replace(0, 1e-6)
    return frame.loc[:, "Al":"Zr"] if name == "gemas" else frame


def simulate(n_rows, n_parts):
    """Five factors and noise in the logs."""
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(n_rows, 5)) @ rng.normal(0, 0.4, (5, n_parts))
    return np.exp(logs + rng.normal(size=n_parts) + rng.normal(0, 0.3, logs.shape))


def frame_of(values):
    """A frame as `read_csv` makes one, with each column in memory of its own."""
    return pd.DataFrame({f"c{j}": column.copy() for j, column in enumerate(values.T)}, copy=False)
