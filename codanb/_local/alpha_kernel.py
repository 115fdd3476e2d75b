"""α-kernel regression.

The bandwidths are taken in stages, from the narrowest. A stage may have a summary that stands for
the rows where they are dense, and sums the other rows one by one. A query for which the summary's
error bound is too wide gets the direct sum instead.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._kernels.kdtree import Tree
from .._kernels.nearest import Queries
from .._runtime.blas import serial_blas
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import Table, read_choice, read_grid
from .bins import bin_stages
from .direct import build_rows_tree, count_sharing, sweep_directly
from .distributed import read_model
from .lattice import lattice_stages
from .metric import Metric, standard_metric
from .model import LocalFit, Model, as_given, read_training
from .output import Output
from .partial_sums import sweep_partitions
from .sources import Sources
from .spread import SpreadRows
from .stages import Stage, sweep_stage


class _Index(NamedTuple):
    stages: tuple[Stage, ...]
    tree: Tree


@dataclass(frozen=True, eq=False)
class Bandwidths:
    grid: Floats
    several: bool
    squared: bool

    @classmethod
    def read(cls, h: Data, kernel: str) -> "Bandwidths":
        grid, several = read_grid(h, "h", positive=True)
        squared = read_choice(kernel, "kernel", ("gaussian", "laplacian")) == "gaussian"
        return cls(grid, several, squared)

    def check_rows(self, n_rows: int, what: str) -> None:
        """One row is enough for any bandwidth."""

    def standard_metric(self, deviations: Floats) -> Metric:
        return standard_metric(deviations, self.squared)

    def hides_folds_cheaply(self, x: Table, folds: Ints, workers: int | None) -> bool:
        return False  # a summary has to leave out the rows that are held out

    def _rates(self, metric: Metric) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            widths = self.grid * metric.unit
            return np.clip(0.5 / widths**2 if self.squared else 1 / widths, 5e-324, 1e308)

    def _stages(
        self, sources: Sources, metric: Metric, queries: Queries | None, workers: int | None
    ) -> Iterator[Stage]:
        """The bandwidths that they leave out get the direct sum."""
        rates, p = self._rates(metric), sources.x.n_columns
        if p > (2 if self.squared else 1) or sources.powers.in_logs is not None:
            return iter(())
        n_queries = math.inf if queries is None else len(queries.points)
        sharing = (
            math.inf if queries is None else count_sharing(sources, None, queries, rates).sum()
        )
        summarise = lattice_stages if self.squared else bin_stages
        return summarise(sources, metric, rates, n_queries, sharing, workers)

    def build(self, sources: Sources, metric: Metric, workers: int | None) -> _Index:
        with serial_blas():
            stages = tuple(self._stages(sources, metric, None, workers))
        return _Index(stages, build_rows_tree(sources, None, metric.scales, math.inf, workers))

    def sweep(
        self,
        sources: Sources,
        index: _Index | SpreadRows | None,
        metric: Metric,
        queries: Queries,
        output: Output,
        workers: int | None,
    ) -> None:
        if isinstance(index, SpreadRows):
            sweep_partitions(index, self, metric, queries, self._rates(metric), output, workers)
            return

        @cache
        def tree() -> Tree:
            if index is not None:
                return index.tree
            return build_rows_tree(sources, None, metric.scales, len(queries.points), workers)

        rates, left = self._rates(metric), np.ones(len(self.grid), np.bool_)
        directly = partial(sweep_directly, sources, queries, rates, output, workers)
        with serial_blas():
            stages: Iterable[Stage]
            stages = index.stages if index else self._stages(sources, metric, queries, workers)
            for stage in stages:
                left[stage.cells] = False
                unsure = sweep_stage(stage, sources, queries, rates, output, workers)
                if len(unsure):
                    directly(tree(), stage.cells, unsure)
                del stage  # before the next one is made
            if left.any():
                directly(tree(), np.flatnonzero(left), None)


def alpha_kernel(
    x: Data,
    y: Data,
    x_new: Data,
    *,
    alpha: Data = 1.0,
    h: Data,
    kernel: str = "gaussian",
    close_powers: bool = False,
    standardize: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Labelled:
    """Predict each composition as a Fréchet mean of all rows, weighted by their distance.

    A query far from all rows gets its nearest ones. Large problems are not summed row by row, but
    every share is within 1e-9 of that. To predict again and again, use `fit_alpha_kernel`.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame
    y : (n, D) array or frame
        Zeros are allowed for ``alpha > 0``.
    x_new : (m, p) or (m,) array or frame
        Either `x` and `y` may be Dask collections, or `x_new`, which gives a lazy result.
    alpha, h : number or sequence
        The bandwidth `h` is in the units of `x`, or in standard deviations if `standardize`.
    kernel : {"gaussian", "laplacian"}
        Weights are ``exp(-d**2 / (2 * h**2))`` for the Euclidean distance d, or ``exp(-d / h)``
        for the Manhattan distance.
    close_powers, standardize : bool
        As in `alpha_knn`.

    Returns
    -------
    (m, D) closed rows. A sequence for `alpha` or `h` adds a leading axis, so both give an array of
    shape (A, H, m, D).

    Examples
    --------
    >>> cb.alpha_kernel([0, 1, 5], [[8, 2], [6, 4], [1, 9]], [0.5, 1000], h=0.5).round(3)
    array([[0.7, 0.3],
           [0.1, 0.9]])
    """
    method = Bandwidths.read(h, kernel)
    model = read_model(method, (x, y, x_new), alpha, close_powers, standardize, workers)
    return model.predict(x_new, "alpha_kernel", workers, progress)


@dataclass(frozen=True, eq=False, repr=False)
class KernelFit(LocalFit):
    """What `fit_alpha_kernel` returns: a `LocalFit` with its `h` and `kernel`."""

    h: Any
    kernel: str


def fit_alpha_kernel(
    x: Data,
    y: Data,
    *,
    alpha: Data = 1.0,
    h: Data,
    kernel: str = "gaussian",
    close_powers: bool = False,
    standardize: bool = False,
    workers: int | None = None,
) -> KernelFit:
    """Check, index and sum up the rows once, so that `predict` reads as few as it can.

    The arguments are those of `alpha_kernel`. The fit keeps a copy of `x` and `y`, unless they are
    read-only memory maps.

    Examples
    --------
    >>> cb.fit_alpha_kernel([0, 1], [[8, 2], [6, 4]], h=0.5).predict([0.5])
    array([[0.7, 0.3]])
    """
    method = Bandwidths.read(h, kernel)
    model = Model.read(method, read_training(x, y), alpha, close_powers, standardize, workers)
    return KernelFit(
        model.fitted(workers),
        as_given(*read_grid(alpha, "alpha")),
        bool(close_powers),
        bool(standardize),
        as_given(method.grid, method.several),
        kernel,
    )
