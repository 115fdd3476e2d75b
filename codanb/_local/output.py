"""What becomes of each mean: it is stored, or it is scored against a held-out row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._geometry.frechet import Powers
from .._kernels import frechet
from .._runtime.typing import Floats, Ints
from .._tables import Table, conform

_NO_ROWS = conform(np.empty((0, 0)))
_CELLS_PER_TILE = 1 << 14
_MOST_SCATTERED_MEANS = 200  # for each query
_FEWEST_LANES, _MOST_LANES = 32, 1024


def count_lanes(powers: Powers) -> int:
    """How many queries to take at once: as many as keep their sums in the cache."""
    return min(max(_CELLS_PER_TILE // powers.n_terms // 8 * 8, _FEWEST_LANES), _MOST_LANES)


def by_lane(sums: Floats) -> Floats:
    """From (cells, queries, terms) to the order that a sink takes."""
    return np.ascontiguousarray(sums.swapaxes(1, 2))


class Sink(NamedTuple):
    """For one thread's batch of queries."""

    emit: Callable[[Floats, Ints], None]  # takes (cells, terms, queries) and the cells' positions
    n_queries: int
    scores: Floats = _NO_ROWS


class Output(Protocol):
    @property
    def wants_order(self) -> bool:
        """Whether taking the queries out of their order would cost more than it could gain."""

    def open(self, places: Ints, shifts: Floats | float = 0.0) -> Sink:
        """For the queries at these positions, whose weights are 1 at the distances `shifts`."""

    def close(self, sink: Sink, n_cells: int) -> None:
        """Called by one thread at a time, in an order that the input decides."""

    def exacting(self, places: Ints) -> Floats:
        """Positive for the parts that must be right however small they are. It may be empty."""


@dataclass
class Predictions:
    means: Floats  # (alphas, cells, queries, parts)
    powers: Powers
    advance: Callable[[int], None]

    @property
    def wants_order(self) -> bool:
        return len(self.means) * self.means.shape[1] > _MOST_SCATTERED_MEANS

    def open(self, places: Ints, shifts: Floats | float = 0.0) -> Sink:
        def emit(sums: Floats, cells: Ints) -> None:
            frechet.store_means(sums, cells, powers.alphas, powers.forms, places, self.means)

        powers = self.powers
        return Sink(emit, len(places))

    def close(self, sink: Sink, n_cells: int) -> None:
        self.advance(sink.n_queries * n_cells)

    def exacting(self, places: Ints) -> Floats:
        return _NO_ROWS


@dataclass
class Scores:
    totals: Floats  # (alphas, cells)
    powers: Powers
    advance: Callable[[int], None]
    y: Table
    rows: Ints  # of each query in y
    symmetric: bool
    wants_order: bool = False

    def open(self, places: Ints, shifts: Floats | float = 0.0) -> Sink:
        powers, scores = self.powers, np.zeros(self.totals.shape)
        observed = np.empty((2, len(places) * self.y.n_columns))
        frechet.load_shares(self.y.take(self.rows[places]), *observed, np.empty(len(places)))

        def emit(sums: Floats, cells: Ints) -> None:
            frechet.score_means(
                sums, cells, powers.alphas, powers.forms, observed, self.symmetric, scores
            )

        return Sink(emit, len(places), scores)

    def close(self, sink: Sink, n_cells: int) -> None:
        self.totals += sink.scores
        self.advance(sink.n_queries * n_cells)

    def exacting(self, places: Ints) -> Floats:
        return _NO_ROWS if self.symmetric else self.y.take(self.rows[places])
