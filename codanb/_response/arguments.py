"""Read the arguments of a regression with a composition as response, and learn its design."""

from .._fitting.design import Whitened, check_enough_rows, whiten
from .._fitting.distributed import read_distributed
from .._fitting.layout import Layout, Wording
from .._fitting.observations import Observations, read_observations
from .._fitting.source import RowSource, open_rows
from .._runtime.typing import Data
from .._tables import Table, check_finite, check_parts, read_covariates, read_table
from .._tables.partitions import is_distributed


def read_arguments(
    x: Data,
    y: Data,
    weights: Data,
    frequencies: Data,
    clusters: Data,
    precision: Data = None,
    *,
    y_name: str = "y",
) -> Observations:
    """The values of x and y are left for the first passes to check."""
    predictors = None if x is None else read_covariates(x, "x")
    parts = read_table(y, y_name, vector="column")
    if parts.n_columns < 2:
        check_parts(parts, zeros=True)
    return read_observations(
        predictors,
        y=parts,
        weights=weights,
        frequencies=frequencies,
        clusters=clusters,
        precision=None if precision is None else read_covariates(precision, "precision"),
    )


def read_anywhere(data: tuple[Data, ...], y_name: str = "y") -> Observations:
    """`read_arguments(*data)`, or the same for Dask collections."""
    if not is_distributed(*data):
        return read_arguments(*data, y_name=y_name)
    roles = "covariates", "y", "weights", "frequencies", "clusters", "precision"
    arguments = dict(zip(roles, data, strict=False))
    found = read_distributed(arguments, renamed={"covariates": "x", "y": y_name})
    if found.y is not None and found.y.n_columns < 2:
        check_parts(found.y, zeros=True)
    return found


def whiten_predictors(observations: Observations, workers: int | None, n_coupled: int) -> Whitened:
    """`n_coupled` linear predictors share the largest matrix that a pass will sum."""
    y, layout = observations.y, Layout("x", observations.encoding)
    assert y is not None
    rows = open_rows(
        observations, workers, layout.width + y.n_columns, layout.n_columns * n_coupled
    )
    return whiten_covariates(rows, layout, observations.numeric)


def whiten_covariates(rows: RowSource, layout: Layout, numeric: Table | None) -> Whitened:
    layout.check_names()
    check_enough_rows(layout.name, rows.observations.n_observations, layout.n_columns)
    return whiten(rows, Wording(layout), lambda: numeric and check_finite(numeric, rows.workers))
