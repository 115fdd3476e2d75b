"""Training rows that lie in Dask partitions, and passes over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._geometry.frechet import Powers
from .._kernels.nearest import Queries
from .._runtime.parallel import row_ranges
from .._runtime.typing import Ints
from .._tables import conform
from .._tables.partitions import Partitions, Piece
from .metric import some_queries
from .model import read_training
from .sources import Sources

Value = TypeVar("Value")

# A worker holds several partial results at once, so each must be well below a partition's size.
_RESULTS_PER_PARTITION = 4
_SMALL_RESULT_CELLS = 1 << 21


def _run(
    number: int,
    piece: Piece,
    powers: Powers,
    step: Callable[..., Value],
    queries: Queries,
    workers: int,
    *options: Any,
) -> Value:
    sources = Sources.of_rows(*read_training(**piece), powers)
    sources = sources.merge_equal_rows(len(queries.points), workers)
    return step(sources, queries._replace(points=conform(queries.points)), workers, *options)


@dataclass(frozen=True, eq=False)
class SpreadRows:
    """Checked rows. It takes the place of a model's index."""

    partitions: Partitions
    powers: Powers
    n_rows: int
    most_cells: int  # in one partition
    workers: int  # threads for each partition

    def passes(
        self,
        queries: Queries,
        cells_per_query: int,
        step: Callable[..., Value],
        merge: Callable[..., Value],
        *options: Any,
    ) -> Iterator[tuple[Ints, Value]]:
        """The places of as many queries as one pass can serve, and the merged results for them.

        `step` takes a partition's sources, those queries, a number of threads, and the options.
        `merge` takes any number of its results.
        """
        room = max(_SMALL_RESULT_CELLS, self.most_cells // _RESULTS_PER_PARTITION)
        for span in row_ranges(len(queries.points), max(1, room // cells_per_query)):
            places = np.arange(*span)
            arguments = self.powers, step, some_queries(queries, places), self.workers, *options
            merged: Any = self.partitions.combine(_run, merge, *arguments)
            yield places, merged
