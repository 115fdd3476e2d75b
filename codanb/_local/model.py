"""What α-kNN and α-kernel regression share: their inputs, their fitted state and their output."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from .._geometry.frechet import read_powers
from .._kernels import scan
from .._kernels.nearest import Queries
from .._runtime.progress import progress_bar
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import (
    Table,
    check_fits_in_memory,
    check_same_rows,
    read_flag,
    read_grid,
    read_table,
)
from .._tables.labels import label
from .._tables.partitions import is_distributed, threads_per_task
from .lazy import predict_lazily
from .metric import (
    LARGEST_PREDICTOR,
    Metric,
    column_deviations,
    largest_predictor,
    plain_metric,
)
from .output import Output, Predictions
from .sources import Sources


class Method(Protocol):
    """A grid of neighbourhoods: values of k, or of h."""

    @property
    def grid(self) -> np.ndarray: ...

    @property
    def several(self) -> bool:
        """Whether the grid was given as a sequence."""

    @property
    def squared(self) -> bool: ...

    def check_rows(self, n_rows: int, what: str) -> None:
        """Raise if the grid needs more training rows."""

    def standard_metric(self, deviations: Floats) -> Metric: ...

    def build(self, sources: Sources, metric: Metric, workers: int | None) -> Any:
        """An index that serves any queries."""

    def sweep(
        self,
        sources: Sources,
        index: Any,
        metric: Metric,
        queries: Queries,
        output: Output,
        workers: int | None,
    ) -> None:
        """Send each query's sums to `output`. With no `index`, build what these queries repay."""

    def hides_folds_cheaply(self, x: Table, folds: Ints, workers: int | None) -> bool:
        """Whether one sweep over all rows beats a sweep for each of some sets of folds."""


def read_training(x: Data, y: Data) -> tuple[Table, Table]:
    tables = read_table(x, "x", vector="column"), read_table(y, "y", vector="column")
    check_same_rows(*tables)
    return tables


def _is_read_only_file(values: Any) -> bool:
    while isinstance(values, np.ndarray):
        if isinstance(values, np.memmap) and values.mode == "r":
            return True
        values = values.base
    return False


def _own(table: Table) -> Table:
    """With cells that no one else can change, and without row labels."""
    source = table.source
    if not _is_read_only_file(source):
        remedy = "Pass a read-only memory map, which is not copied."
        check_fits_in_memory(source.shape, f"The fit's copy of {table.name}", remedy)
        source = np.array(source[:], order="C")
    return Table(table.name, source, table.shape, table.names)


@dataclass(frozen=True, eq=False)
class Model:
    method: Method
    x: Table  # every row, whereas `sources` merges equal ones
    sources: Sources
    metric: Metric
    index: Any
    several_alphas: bool
    shape: tuple[int, int]  # of x
    predictors: Any  # their names, or None
    parts: Any
    labelled: bool  # whether y was a pandas object

    @classmethod
    def read(
        cls,
        method: Method,
        data: tuple[Table, Table],
        alpha: Data,
        close_powers: bool,
        standardize: bool,
        workers: int | None,
    ) -> "Model":
        """Check the training rows, but neither copy nor index them."""
        x, y = data
        alphas, several = read_grid(alpha, "alpha")
        method.check_rows(x.n_rows, "x has")
        largest = largest_predictor(x, workers)
        sources = Sources.of_rows(x, y, read_powers(y, alphas, close_powers, workers))
        if read_flag(standardize, "standardize"):
            metric = method.standard_metric(column_deviations(x, workers))
        else:
            metric = plain_metric(x.n_columns, largest, method.squared)
        shape, labelled = (x.n_rows, x.n_columns), y.index is not None
        return cls(method, x, sources, metric, None, several, shape, x.names, y.columns, labelled)

    def fitted(self, workers: int | None) -> "Model":
        x = _own(self.x)
        sources = replace(self.sources, x=x, y=_own(self.sources.y))
        sources = sources.merge_equal_rows(math.inf, workers)
        index = self.method.build(sources, self.metric, workers)
        return replace(self, x=x, sources=sources, index=index)

    def predict(self, x_new: Data, name: str, workers: int | None, progress: bool) -> Labelled:
        if is_distributed(x_new):
            model = self.fitted(workers) if self.index is None else self
            threads = threads_per_task(workers)
            predict = partial(model.predict, name=name, workers=threads, progress=False)
            return predict_lazily(predict, x_new)
        method, sources = self.method, self.sources
        new = read_table(
            x_new, "x_new", vector="column", columns=self.predictors, n_columns=self.shape[1]
        )
        shape = (len(sources.powers.alphas), len(method.grid), new.n_rows, sources.y.n_columns)
        check_fits_in_memory(shape, "The result", "Pass a smaller grid, or x_new in batches.")
        points = new.whole()
        if not scan.extent(points.ravel())[2] <= LARGEST_PREDICTOR:
            largest_predictor(new, workers)
        if self.index is None:
            sources = sources.merge_equal_rows(new.n_rows, workers)

        means = np.empty(shape)
        with progress_bar(name, new.n_rows * len(method.grid), progress) as advance:
            queries, output = (
                self.metric.queries(points),
                Predictions(means, sources.powers, advance),
            )
            method.sweep(sources, self.index, self.metric, queries, output, workers)
        if not method.several:
            means = means[:, 0]
        if not self.several_alphas:
            means = means[0]
        if means.ndim > 2 or (new.index is None and not self.labelled):
            return means
        return label(means, new.index, self.parts)


def as_given(grid: np.ndarray, several: bool) -> Any:
    """A number or a tuple, neither of which can be edited."""
    return tuple(grid.tolist()) if several else grid[0].item()


@dataclass(frozen=True, eq=False, repr=False)
class LocalFit:
    """What `KNNFit` and `KernelFit` share.

    Attributes
    ----------
    alpha : float, or tuple for a sequence
    close_powers, standardize : bool
    """

    _model: Model
    alpha: Any
    close_powers: bool
    standardize: bool

    def predict(
        self, x_new: Data, *, workers: int | None = None, progress: bool = True
    ) -> Labelled:
        """Closed compositions for (m, p) or (m,) predictors, in the shape of the one-call function.

        Any number of threads may call this at once. Dask predictors give a lazy result.
        """
        return self._model.predict(x_new, "predict", workers, progress)

    def __repr__(self) -> str:
        (n_rows, p), n_parts = self._model.shape, self._model.sources.y.n_columns
        options = ", ".join(f"{k}={v!r}" for k, v in vars(self).items() if not k.startswith("_"))
        sizes = f"{n_rows:,} rows, {p} predictor(s) and {n_parts} parts"
        return f"{type(self).__name__} on {sizes}\n  {options}"
