import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("CODANB_DATA"):
        pytest.skip("set CODANB_DATA to the folder of public data sets")
    return Path(os.environ["CODANB_DATA"]).resolve()


@pytest.fixture(scope="session")
def data(data_folder):
    """`data("mines")` reads a public data set."""
    return lambda name: pd.read_csv(data_folder / f"{name}.csv")


@pytest.fixture(scope="session")
def reference(data_folder):
    """`reference("mines_fit")` reads right answers, from the folder beside the data."""
    folder = data_folder.parent / "reference"
    if not folder.is_dir():
        pytest.skip("no folder 'reference' beside CODANB_DATA")
    return lambda name: pd.read_csv(folder / f"{name}.csv")
