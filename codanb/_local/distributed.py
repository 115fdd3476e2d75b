"""A model for one call, whose training rows may lie in Dask partitions."""

from typing import NamedTuple

from .._geometry.frechet import Support, check_support, choose_powers
from .._runtime.typing import Data, Floats
from .._tables import read_flag, read_grid, read_table
from .._tables.partitions import Piece, is_distributed, partition, threads_per_task, with_length
from .metric import Moments, column_moments, largest_predictor, plain_metric
from .model import Method, Model, read_training
from .sources import Sources
from .spread import SpreadRows


class _Survey(NamedTuple):
    n_rows: int
    most_rows: int  # in one partition
    largest: float  # of the predictors
    support: Support
    moments: Moments | None

    def merged(self, other: "_Survey") -> "_Survey":
        return _Survey(
            self.n_rows + other.n_rows,
            max(self.most_rows, other.most_rows),
            max(self.largest, other.largest),
            self.support.merged(other.support),
            self.moments and other.moments and self.moments.merged(other.moments),
        )


def _check_and_survey(
    number: int, piece: Piece, alphas: Floats, standardize: bool, workers: int
) -> _Survey:
    x, y = read_training(**piece)
    largest, support = largest_predictor(x, workers), check_support(y, alphas, workers)
    moments = column_moments(x, workers) if standardize else None
    return _Survey(x.n_rows, x.n_rows, largest, support, moments)


def read_model(
    method: Method,
    data: tuple[Data, Data, Data],
    alpha: Data,
    close_powers: bool,
    standardize: bool,
    workers: int | None,
) -> Model:
    """`data` is x, y and x_new."""
    x, y, x_new = data
    if not is_distributed(x, y):
        return Model.read(method, read_training(x, y), alpha, close_powers, standardize, workers)
    if is_distributed(x_new):
        raise ValueError(
            "The training rows and x_new cannot both be Dask collections. Call .compute() on "
            "x_new, or on x and y."
        )
    partitions, threads = partition({"x": x, "y": y}), threads_per_task(workers)
    x, y = partitions.outline("x", "column"), partitions.outline("y", "column")
    # A pass can be long, so all else is checked before it.
    read_table(x_new, "x_new", vector="column", columns=x.names, n_columns=x.n_columns)
    (alphas, several), closed = read_grid(alpha, "alpha"), read_flag(close_powers, "close_powers")
    options = alphas, read_flag(standardize, "standardize"), threads
    survey = partitions.reduce(_check_and_survey, _Survey.merged, *options)

    method.check_rows(survey.n_rows, "x has")
    powers = choose_powers(survey.support, alphas, closed)
    if survey.moments is None:
        metric = plain_metric(x.n_columns, survey.largest, method.squared)
    else:
        metric = method.standard_metric(survey.moments.deviations)
    most_cells = survey.most_rows * (x.n_columns + y.n_columns)
    spread = SpreadRows(partitions, powers, survey.n_rows, most_cells, threads)
    x, y = with_length(x, survey.n_rows), with_length(y, survey.n_rows)
    sources = Sources.of_rows(x, y, powers)
    shape, labelled = (survey.n_rows, x.n_columns), y.index is not None
    return Model(method, x, sources, metric, spread, several, shape, x.names, y.columns, labelled)
