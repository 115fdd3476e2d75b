"""The lasso's rows in the solver's layout, and the problems that leave some of them out."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._fitting.design import Design, as_matrix
from ..._fitting.observations import Observations
from ..._fitting.source import Chunk
from ..._kernels.lasso import BINOMIAL, GAUSSIAN, POISSON, Problem
from ..._kernels.logratio import CLR, to_coordinates
from ..._runtime.parallel import map_ranges, rows_per_task, sum_ranges
from ..._runtime.typing import Floats, Ints
from ..._tables import Table, check_fits_in_memory, check_parts
from ..families import Family
from ..model import fit_model
from .solver import Task, solve_without_parts

FAMILIES = {"gaussian": GAUSSIAN, "binomial": BINOMIAL, "poisson": POISSON}

_VECTOR = 8  # rows are padded to whole vectors, so that every column starts a cache line
_LEAST_BLOCK = 32
_ROWS_FOR_CENTRE = 32  # any rough centre will do, since the intercept is free
_ROWS_PER_GRAM = 1024
_GRADIENT_ROUNDING = 1e-13
_NO_GRADIENT = 10  # times its rounding
# A Gram matrix pays if the rows outnumber the columns, and it costs less than the solves' passes.
_LEAST_ROWS_PER_COLUMN, _COLUMNS_PER_SOLVE = 2, 50
# This share for each column makes a singular Gram matrix positive in spite of rounding.
_JITTER = 2.0**-50
_LEAST_SHARE_BY_DIFFERENCE = 1e-3  # of the weight; a smaller remainder would lose its digits
# Tolerances, as shares of one row's weight. A finite fit hardly moves from the first to the second.
_DIVERGENCE_TOLERANCES = np.array([1e-3, 1e-5])


def _padded(n_columns: int, n_rows: int) -> Floats:
    """An aligned array with a row for each column. Only its padding is set, to zero."""
    length = n_rows + -n_rows % _VECTOR
    memory = np.empty(n_columns * length + _VECTOR)
    first = -memory.ctypes.data // memory.itemsize % _VECTOR
    out = memory[first : first + n_columns * length].reshape(n_columns, length)
    out[:, n_rows:] = 0.0
    return out


def _clr(parts: Table, rows: Ints) -> Floats:
    logs = np.empty((len(rows), parts.n_columns))
    if parts.n_columns < 2 or not to_coordinates(parts.take(rows), CLR, 0, logs):
        check_parts(parts, zeros=False)
    return logs


@dataclass(slots=True)
class Sample:
    """A Gaussian y is held as its residual from the covariates' fit, which `shift` undoes."""

    whole: Task
    columns: Floats  # the design, and below it y
    n_rows: int
    free_design: Design
    centre: Floats  # of the clr
    shift: Floats  # to add to the free coefficients
    rounding: float  # in the gradient
    gram: Floats | None = None  # of `columns`, if it stands in for them

    def _gram_of(self, rows: slice | Ints) -> Floats:
        block, weights = self.columns[:, rows], self.whole.problem.weights[rows]
        if weights.min() < weights.max():
            block = block * np.sqrt(weights)
            return block @ block.T
        return block @ block.T * weights[0]

    def condense(self, n_solves: int, workers: int | None) -> None:
        """Least squares needs only the Gram matrix. Take it, if it pays over so many solves."""
        size = len(self.columns)
        pays = size <= min(self.n_rows / _LEAST_ROWS_PER_COLUMN, n_solves * _COLUMNS_PER_SOLVE)
        if self.whole.problem.family == GAUSSIAN and pays:
            step = max(_ROWS_PER_GRAM, rows_per_task(size))
            (self.gram,) = sum_ranges(
                lambda start, stop: (self._gram_of(slice(start, stop)),), self.n_rows, step, workers
            )

    def _from_gram(self, gram: Floats, share: float) -> Task:
        """As many made-up rows as columns, with the same Gram matrix: its Cholesky factor."""
        assert self.gram is not None
        size = len(gram)
        jitter = size * _JITTER * self.gram.diagonal() + np.finfo(np.float64).tiny
        columns = _padded(size, size)
        columns[:, :size] = np.linalg.cholesky(gram + np.diag(jitter)) * math.sqrt(size / share)
        weights = np.full(columns.shape[1], 1 / size)
        problem = self.whole.problem._replace(design=columns[:-1], y=columns[-1], weights=weights)
        return replace(self.whole, problem=problem, offset=np.zeros(len(weights)))

    def task(self, left_out: slice | Ints | None = None) -> Task:
        if left_out is None:
            return self.whole if self.gram is None else self._from_gram(self.gram, 1.0)
        weights = self.whole.problem.weights.copy()
        weights[left_out] = 0.0
        share = float(weights.sum())
        if not share:
            raise ValueError(
                "weights span so wide a range that a few rows hold all of the weight, and the "
                "others cannot be fitted alone. Cap the largest weights."
            )
        if self.gram is not None and share > _LEAST_SHARE_BY_DIFFERENCE:
            return self._from_gram(self.gram - self._gram_of(left_out), share)
        return replace(self.whole, problem=self.whole.problem._replace(weights=weights / share))

    def resample(self, left_out: slice | Ints) -> tuple[Task, Floats]:
        """`task`, and every row's weight, both with 0 for any row that has no finite fit.

        Without some rows, a rare category may have no events. Its coefficient is then infinite at
        every penalty, and its rows say nothing about the parts.
        """
        task, weights = self.task(left_out), self.whole.problem.weights
        problem = task.problem
        if problem.family == GAUSSIAN or problem.n_free == 1:
            return task, weights
        free = problem.design[: problem.n_free]
        tolerances = _DIVERGENCE_TOLERANCES / self.n_rows + self.rounding
        alone = replace(task, problem=problem._replace(design=free))
        rough, fine = solve_without_parts(alone, tolerances).coef
        finite = np.abs((fine - rough) @ free) < 1
        problem = problem._replace(weights=problem.weights * finite)
        return replace(task, problem=problem), weights * finite

    def free_coef(self, coef: Floats) -> Floats:
        """From a row of a path, the coefficients of `free_design` beside uncentred logs."""
        n_free = len(self.shift)
        free = coef[:n_free] + self.shift
        free[0] -= (self.centre * coef[n_free:]).sum() / self.free_design.whitening[0, 0]
        return free[:, None]

    def entry_penalty(self) -> float:
        """Where the first two parts enter the plain lasso: half the range of the gradient."""
        gradient = solve_without_parts(self.whole, np.array([self.rounding])).gradient
        entry = float(np.ptp(gradient[self.whole.problem.n_free :])) / 2
        # If no part ever enters, any penalty will do that is too large to fit rounding.
        return (
            entry
            if entry > _NO_GRADIENT * self.rounding
            else 1 + self.rounding / _GRADIENT_ROUNDING
        )


def gather(
    observations: Observations, rows: Ints, distribution: Family, workers: int | None
) -> Sample:
    """The rows in use, in the order of `rows`. Call it inside `serial_blas`."""
    parts, others = observations.parts, replace(observations, parts=None)
    assert parts is not None
    # This refuses what no penalty can mend: a constant y, and collinear or separating covariates.
    null = fit_model(others, distribution, None, None, "model", workers, False).estimate
    design, family = null.design, FAMILIES[distribution.name]
    n_rows, n_free = len(rows), design.n_columns
    size = n_free + parts.n_columns + 1
    check_fits_in_memory((size, n_rows), "The lasso's design", "Pass fewer rows or parts.")
    columns, (weights, offset) = _padded(size, n_rows), _padded(2, n_rows)
    centre = _clr(parts, rows[:: math.ceil(n_rows / _ROWS_FOR_CENTRE)]).mean(axis=0)

    def fill(start: int, stop: int) -> float:
        span = slice(start, stop)
        chunk = Chunk(others, rows[span], design)
        logs = _clr(parts, rows[span])
        logs -= centre
        columns[:n_free, span], columns[n_free:-1, span] = as_matrix(chunk.terms).T, logs.T
        columns[-1, span], weights[span], offset[span] = (
            chunk.y.values[0],
            chunk.weights,
            chunk.offset,
        )
        return float(np.vdot(logs, logs))

    squares = map_ranges(fill, n_rows, max(_LEAST_BLOCK, rows_per_task(size)), workers)
    mean_square = sum(squares) / (n_rows * parts.n_columns)
    weights /= weights.sum()
    y, start, shift = columns[-1], null.coef[:, 0], np.zeros(n_free)
    if family == GAUSSIAN:
        y -= start @ columns[:n_free]
        start, shift = shift, start
    # The rounding of eta grows with its size, and moves a Poisson mean in proportion.
    sizes = y * (1 + np.log1p(y) + np.abs(offset)) if family == POISSON else y
    rounding = _GRADIENT_ROUNDING * math.sqrt(weights @ sizes**2 * max(1.0, mean_square))
    problem = Problem(columns[:-1], n_free, y, weights, family, mean_square)
    return Sample(Task(problem, offset, start), columns, n_rows, design, centre, shift, rounding)
