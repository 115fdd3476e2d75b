"""Inputs for the benchmarks of pca and epca."""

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


def read_parts(name):
    """A public data set as a frame of positive parts, or None without CODANB_DATA."""
    if not os.environ.get("CODANB_DATA"):
        return None
    frame = pd.read_csv(Path(os.environ["CODANB_DATA"]) / f"{name}.csv")
    if name == "mines":
        return frame.filter(like="PCT_HRS_").replace(0, 1e-6)
    return frame.loc[:, "Al":"Zr"] if name == "gemas" else frame


def simulate(n_rows, n_parts):
    """Five factors and noise in the logs."""
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(n_rows, 5)) @ rng.normal(0, 0.4, (5, n_parts))
    return np.exp(logs + rng.normal(size=n_parts) + rng.normal(0, 0.3, logs.shape))
