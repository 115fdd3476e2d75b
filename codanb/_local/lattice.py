"""The Gaussian kernel on one or two predictors, in time that grows with rows plus queries.

A Gaussian of width h is the convolution of two of width h / sqrt(2). The first spreads each row's
terms onto a lattice, and the second sums the lattice at each query. With a step of 0.42 h, that sum
is the convolution's integral to 2e-12. All weights are positive, so nothing cancels.

The lattice is kept in square tiles, and only round the rows that lie densely. Space is cut into
cells of a tile's size, and the points of a cell share one window of tiles and one matrix product.
A wider bandwidth starts from the points of the lattice before it, and takes in more of the rows.
"""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from .._kernels.groups import gather, number
from .._kernels.lattice import SIDE, TILE, add_window, axis_weights, spread_window, sum_window
from .._kernels.nearest import Queries
from .._runtime.parallel import even_ranges, map_ranges, row_ranges, rows_per_task, run
from .._runtime.typing import Floats, Ints
from .._tables import Table
from .direct import term_bounds
from .metric import Metric
from .sources import Sources
from .stages import LooseRows, Stage, loose_rows, settled_ids
from .tree import sample_rows

_STEP = 0.42  # of the lattice, in bandwidths
_STEP_BITS = 8  # so few that its multiples are exact
_VARIANCE = 0.5 / _STEP**2  # of each row on the lattice, in squared steps
_SPAN = 1.45  # a lattice serves bandwidths up to this multiple of its own, which exceeds sqrt(2)
_REACH = 8.6  # of a window, in standard deviations; the weight there is below 1e-16
_EDGE_ERROR = 2e-15  # from cutting the windows off, for each unit in a query's window
_FAR_ERROR = 1e-30  # the weight of a row that puts next to nothing into a query's window
_SIDES = {1: TILE, 2: SIDE}  # of a tile, in points
_DENSE = 64  # the fewest rows in a cell that go onto the lattice
_ROWS_PER_POINT = 2  # the fewest, on average, for which a lattice pays
_DIRECT_COST = 2  # of a row within reach, since its batch's other queries are given it too
_LEVEL_COST = 4  # of a window that few points share
_MOST_CELLS = 1 << 24
_WEIGHTS_PER_PRODUCT = 1 << 20
_PRODUCTS_PER_TASK = 16
_KEY_BASE = 1 << 32
_FARTHEST_CELL = 1 << 29  # from the origin
_OUTSIDE = -(1 << 62)  # the key of any cell that is further


class Grid(NamedTuple):
    """Where the points lie. Tile t has them at (t * side + 0.5) * step, and on in whole steps."""

    steps: Floats
    origin: Floats  # the tile whose key is 0

    @property
    def side(self) -> int:
        return _SIDES[len(self.steps)]

    @property
    def halo(self) -> int:
        """The points of the narrowest window beyond each side of its cell."""
        half = self.side // 2
        return math.ceil((_REACH * math.sqrt(_VARIANCE) - 0.5) / half) * half

    def _key(self, tiles: np.ndarray) -> Ints:
        tiles = tiles.astype(np.int64)
        return tiles[..., 0] if len(self.steps) == 1 else tiles[..., 0] * _KEY_BASE + tiles[..., 1]

    def corners(self, keys: Ints) -> Floats:
        """(keys, p): where tiles begin."""
        tiles = keys[:, None]
        if len(self.steps) == 2:
            first = (keys + _KEY_BASE // 2) // _KEY_BASE
            tiles = np.column_stack([first, keys - first * _KEY_BASE])
        return (tiles + self.origin) * (self.side * self.steps)

    def cells(self, points: Floats) -> Ints:
        """For each point, the key of the first tile in its cell's narrowest window."""
        with np.errstate(over="ignore"):
            tiles = np.divide(points.T, (self.side * self.steps)[:, None], order="C")
        tiles -= (self.origin + self.halo / self.side)[:, None]
        np.floor(tiles.clip(-_FARTHEST_CELL, _FARTHEST_CELL, out=tiles), out=tiles)
        return np.where((np.abs(tiles) < _FARTHEST_CELL).all(axis=0), self._key(tiles.T), _OUTSIDE)

    def window(self, margin: int = 0) -> Ints:
        """The keys of a window's tiles less its cell's, with `margin` more tiles all round."""
        line = range(-margin, 1 + 2 * self.halo // self.side + margin)
        return self._key(np.array(list(product(line, repeat=len(self.steps)))))

    def lines(self, corner: Floats, points: Floats, variances: Floats, margin: int = 0) -> Floats:
        """The `axis_weights` for the cell whose narrowest window begins at `corner`."""
        offsets = (points - corner) / self.steps + (margin * self.side - 0.5)
        return axis_weights(offsets, variances, self.side + 2 * (self.halo + margin * self.side))

    def points(self, keys: Ints) -> Floats:
        """All points of these tiles, in the order of their values."""
        inner = np.array(list(product(np.arange(self.side) + 0.5, repeat=len(self.steps))))
        return (self.corners(keys)[:, None] + inner * self.steps).reshape(-1, len(self.steps))


def _by_cell(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct keys, the positions by key, and where each key's positions start."""
    codes, distinct = number(keys)
    return distinct, *gather(codes, len(distinct))


class Lattice(NamedTuple):
    grid: Grid
    keys: Ints  # of the tiles, rising
    values: Floats  # (tiles, points, terms)
    core: Ints  # the cells that hold rows

    def slots(self, keys: Ints) -> Ints:
        found = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == keys, found, -1)

    def sums(self, sources: Sources, queries: Queries, rates: Floats) -> tuple[Floats, Floats]:
        grid, powers, (n_queries, p) = self.grid, sources.powers, queries.points.shape
        scales = queries.scales[queries.folds] if len(queries.scales) > 1 else queries.scales
        widths = (math.sqrt(0.5) / np.sqrt(rates))[:, None, None] / scales / grid.steps
        widths = np.broadcast_to(widths, (len(rates), n_queries, p))
        # A fold's own scales can make its bandwidth far wider than the lattice's.
        served = widths.max(axis=(0, 2)) < 2 * _SPAN / _STEP
        variances = widths.clip(max=2 * _SPAN / _STEP) ** 2 - _VARIANCE
        reach = _REACH * math.sqrt(variances[:, served].max(initial=0.0)) - 0.5
        margin = max(0, math.ceil((reach - grid.halo) / grid.side - 0.1))

        sums, masses = powers.empty_sums(len(rates), n_queries), powers.empty_sums(n_queries)
        cells, order, starts = _by_cell(grid.cells(queries.points))
        slots, corners = self.slots(cells[:, None] + grid.window(margin)), grid.corners(cells)
        for i in np.flatnonzero((slots >= 0).any(axis=1)):
            at = order[starts[i] : starts[i + 1]]
            # The last point has no decay, and so sums the whole window.
            points = np.vstack([*[queries.points[at]] * len(rates), corners[i]])
            own = np.vstack([*variances[:, at], np.full(p, np.inf)])
            found = sum_window(self.values, slots[i], grid.lines(corners[i], points, own, margin))
            sums[:, at], masses[at] = found[:-1].reshape(len(rates), len(at), -1), found[-1]
        sums *= np.sqrt((1 + _VARIANCE / variances).prod(axis=2, keepdims=True))
        largest = np.append(term_bounds(powers)[1].repeat(sources.y.n_columns), 1.0)
        far = _FAR_ERROR * sources.y.n_rows * largest
        return sums, np.where(served[:, None], _EDGE_ERROR * masses + far, np.inf)

    def spread(
        self,
        cells: tuple[Ints, Ints, Ints],
        read: Callable[[Ints], tuple[Floats, Floats]],
        variances: Floats,
        workers: int | None,
    ) -> None:
        """Add points, grouped as by `_by_cell`. `read` gives their places and their terms."""
        grid, (keys, order, starts) = self.grid, cells
        slots, corners = self.slots(keys[:, None] + grid.window()), grid.corners(keys)
        n_points, n_terms = slots.shape[1] * TILE, self.values.shape[2]
        size = max(_DENSE, _WEIGHTS_PER_PRODUCT // max(n_points, 8 * n_terms))
        density = 1 / np.sqrt(2 * np.pi * variances).prod()

        def task(job: tuple[int, Ints]) -> tuple[int, Floats]:
            (cell, ids), window = job, np.zeros((n_points, n_terms))
            for start, stop in row_ranges(len(ids), size):
                points, terms = read(ids[start:stop])
                spread_window(grid.lines(corners[cell], points, variances[None]), terms, window)
            return cell, window

        def add(done: tuple[int, Floats]) -> None:
            add_window(done[1], density, slots[done[0]], self.values)

        jobs = [
            (i, order[starts[i] + start : starts[i] + stop])
            for i in np.flatnonzero((slots >= 0).any(axis=1)).tolist()
            for start, stop in even_ranges(starts[i + 1] - starts[i], size * _PRODUCTS_PER_TASK)
        ]
        run(task, jobs, workers, add)


def _choose_grid(sources: Sources, metric: Metric, rate: float) -> Grid | None:
    with np.errstate(over="ignore"):
        mantissas, exponents = np.frexp(_STEP * np.sqrt(0.5 / rate) / metric.scales.max(axis=0))
    if not (np.isfinite(mantissas).all() and mantissas.all() and np.abs(exponents).max() < 900):
        return None
    steps = np.ldexp(np.floor(mantissas * 2**_STEP_BITS) / 2**_STEP_BITS, exponents)
    middle = np.median(sources.x.take(sample_rows(sources.x.n_rows, _DENSE)), axis=0)
    with np.errstate(over="ignore"):
        origin = np.floor(middle / (steps * _SIDES[len(steps)]))
    return Grid(steps, origin) if np.abs(origin).max() < 2.0 ** (44 - _STEP_BITS) else None


def _carried_core(previous: Lattice | None, grid: Grid) -> Ints:
    """The cells that overlap those of the previous lattice's rows."""
    if previous is None:
        return np.empty(0, np.int64)
    old = previous.grid
    ends = np.array(list(product([old.halo, old.halo + old.side], repeat=len(old.steps))))
    corners = old.corners(previous.core)[:, None] + ends * old.steps
    return np.unique(grid.cells(corners.reshape(-1, len(old.steps))))


def _find_cells(x: Table, ids: Ints, grid: Grid, workers: int | None) -> Ints:
    keys = np.empty(len(ids), np.int64)

    def task(start: int, stop: int) -> None:
        keys[start:stop] = grid.cells(x.take(ids[start:stop]))

    map_ranges(task, len(ids), rows_per_task(4 * x.n_columns), workers)
    return keys


def _next_lattice(
    sources: Sources, loose: Ints, previous: Lattice | None, grid: Grid, workers: int | None
) -> tuple[Lattice | None, Ints]:
    """Take in the previous lattice and the dense ones of the `loose` rows; return the others."""
    n_terms, p = sources.powers.n_terms, len(grid.steps)
    codes, cells = number(_find_cells(sources.x, loose, grid, workers))
    counts, carried = np.bincount(codes), _carried_core(previous, grid)
    counts[cells == _OUTSIDE], least = 0, _DENSE
    n_carried = 0 if previous is None else sources.x.n_rows - len(loose)
    while True:
        dense = (counts >= least) | np.isin(cells, carried)
        core = np.union1d(carried, cells[dense])
        tiles = np.unique(core[:, None] + grid.window())
        n_points = len(tiles) * TILE
        pays = n_carried + counts[dense].sum() >= _ROWS_PER_POINT * n_points
        if not (counts >= least).any() or (pays and n_points * n_terms <= _MOST_CELLS):
            break
        least *= 2
    if not len(core):
        return None, loose

    lattice = Lattice(grid, tiles, np.zeros((len(tiles), TILE, n_terms)), core)
    labels = np.where(dense, dense.cumsum() - 1, -1)[codes]
    del codes

    def read_rows(at: Ints) -> tuple[Floats, Floats]:
        return sources.x.take(loose[at]), sources.terms(loose[at])

    grouped = cells[dense], *gather(labels, int(dense.sum()))
    lattice.spread(grouped, read_rows, np.full(p, _VARIANCE), workers)
    if previous is not None:
        points, values = previous.grid.points(previous.keys), previous.values.reshape(-1, n_terms)

        def read_points(at: Ints) -> tuple[Floats, Floats]:
            return points[at], values[at]

        variances = _VARIANCE * (1 - (previous.grid.steps / grid.steps) ** 2)
        grouped = _by_cell(grid.cells(points))
        lattice.spread(grouped, read_points, variances, workers)
    return lattice, loose[labels < 0]


def _repays(sources: Sources, n_rates: int, n_queries: float, sharing: float) -> bool:
    """Each row meets a window once; for each rate, so does each query and each lattice point."""
    n_rows, p = sources.x.n_rows, sources.x.n_columns
    window = Grid(np.ones(p), np.zeros(p)).window().size * TILE
    if math.isinf(n_queries):
        return n_rows >= _ROWS_PER_POINT * window
    n_windows = n_rows + _LEVEL_COST * n_rates * (n_queries + window)
    return _DIRECT_COST * sharing * n_rows > window * n_windows


def lattice_stages(
    sources: Sources,
    metric: Metric,
    rates: Floats,
    n_queries: float,
    sharing: float,
    workers: int | None,
) -> Iterator[Stage]:
    """A stage for each span of bandwidths at which some rows are dense, if lattices pay."""
    if not _repays(sources, len(rates), n_queries, sharing):
        return
    loose, hidden = settled_ids(sources)
    cells, n_done, lattice = np.argsort(-rates, kind="stable"), 0, None

    def index(ids: Ints) -> LooseRows | None:
        return loose_rows(sources, ids, metric.scales, n_queries, workers)

    while n_done < len(cells):
        first, rate = n_done, rates[cells[n_done]]
        n_done = int(np.count_nonzero(rates >= rate / _SPAN**2))
        if (grid := _choose_grid(sources, metric, rate)) is None:
            continue
        is_first = lattice is None
        lattice, loose = _next_lattice(sources, loose, lattice, grid, workers)
        if lattice is None:
            continue
        if is_first and first:  # the narrower bandwidths, at which no rows were dense
            yield Stage(cells[:first], None, index(np.arange(sources.x.n_rows)))
        yield Stage(cells[first:n_done], lattice, index(np.concatenate([loose, hidden])))
