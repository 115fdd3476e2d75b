"""Find the maximum of a Dirichlet likelihood, or find that its precision has no finite one."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._fitting.design import Whitened
from ..._fitting.newton import MOST_PILOT_ITERATIONS, Expansion, Minimum, minimise, minimise_rows
from ..._fitting.source import Chunk, RowSource
from ..._kernels import multinomial
from ..._kernels.design import linear_predictors
from ..._runtime.errors import SeparationError
from ..._runtime.typing import Floats
from ..kl import Multinomial
from .likelihood import Dirichlet

# The start is a rough KL regression on a sample, with the shares moved this far towards equal ones.
_SOFTENING, _START_TOLERANCE = 1e-6, 0.03
_LEAST_SAMPLE, _SAMPLED_ROWS_PER_COLUMN = 1500, 100
_LEAST_START_EXCESS, _LARGEST_START_EXCESS = 0.05, 0.9
# Counts are as good as multinomial where overdispersion makes less than this share of the variance,
# and as good as all in one part where it leaves less than this.
_NEGLIGIBLE = 1e-6
_EXACT = 1e-18  # a variance of shares that is taken for none
_NEARLY_EXACT = 1e-10  # likewise, if Newton's method has failed
_LEAST_RUNAWAY_STEP, _STILL = 0.5, 1e-7  # in the log precision; the second is relative
_OVERDISPERSION_LEVEL = 0.05


class _Start(NamedTuple):
    point: Floats
    loss_scale: float


def _pearson_sums(chunk: Chunk, model: Dirichlet, coef: Floats) -> tuple[Floats, ...]:
    shares, y = linear_predictors(chunk.terms, coef), chunk.y_columns[model.order]
    reference = np.exp(-multinomial.softmax(shares))
    shares = np.maximum(np.vstack([shares, reference]), _SOFTENING / len(y))
    squares = (np.square(y / y.sum(axis=0) - shares) / shares).sum(axis=0)
    weights = chunk.weights
    return (
        weights @ np.minimum(squares / model.n_free, 1 / _SOFTENING),
        weights @ model.noise(chunk),
        weights.sum(),
    )


def _start(model: Dirichlet, kl: Multinomial, rows: RowSource) -> _Start:
    size = max(_LEAST_SAMPLE, _SAMPLED_ROWS_PER_COLUMN * model.mean.n_columns)
    some = rows.sample(size) if rows.n_rows > 2 * size else rows
    observed = kl.observed if some is rows else kl.on(some).observed
    softened = observed + _SOFTENING * (observed.mean(axis=1, keepdims=True) - observed)
    kl = replace(kl, observed=softened)
    expand, count = partial(kl.expand, some), softened[0].sum()
    mean = minimise(
        expand, kl.start(), count, None, MOST_PILOT_ITERATIONS, tolerance=_START_TOLERANCE
    ).point
    squares, noise, count = some.reduce(_pearson_sums, model, mean.reshape(-1, model.n_free))
    variance, noise = max(squares / count, _EXACT), noise / count
    excess = min(max(variance - noise, _LEAST_START_EXCESS * noise), _LARGEST_START_EXCESS)
    # A row's loss magnifies the rounding of its shares by the square root of its precision.
    row_scale = len(model.order) + max(variance, noise) ** -0.5 / 100
    point = model.at_precision(mean, np.log(1 / excess - 1))
    return _Start(point, rows.observations.n_observations * row_scale)


class _Extreme(NamedTuple):
    """The row whose log precision a step changes most, of those where it has ceased to matter."""

    change: float
    row: int
    is_high: bool
    elsewhere: float  # the largest change in the other rows


def _extreme(chunk: Chunk, model: Dirichlet, point: Floats, step: Floats, exact: float) -> _Extreme:
    variances, excess = model.variances(chunk, point)
    is_high = (excess < _NEGLIGIBLE * variances) if model.counts else (variances < exact)
    is_extreme = is_high | (model.counts & (1 - variances < _NEGLIGIBLE))
    changes = np.abs(model.log_precisions(chunk, step))
    extreme = np.where(is_extreme, changes, -1.0)
    row, elsewhere = int(extreme.argmax()), np.where(is_extreme, 0.0, changes).max()
    return _Extreme(extreme[row], chunk.position(row), bool(is_high[row]), elsewhere)


class _Runaway(Exception):
    """The likelihood rises for ever as some rows' precision goes to infinity or to zero."""

    def __init__(self, extreme: _Extreme, loss: float) -> None:
        self.extreme, self.loss = extreme, loss


class _Search:
    """Newton's method, with a watch for coefficients that run off."""

    def __init__(self, model: Dirichlet, kl: Multinomial, data: Whitened, start: _Start) -> None:
        self.model, self.kl, self.data, self.start = model, kl, data, start
        self.point, self.loss = start.point, np.inf  # of the last expansion

    def _expand(self, rows: RowSource, point: Floats) -> Expansion:
        found = self.model.expand(rows, point)
        self.point, self.loss = point, found.loss
        return found

    def _extreme(self, point: Floats, step: Floats, exact: float) -> _Extreme:
        found = self.data.rows.collect(_extreme, self.model, point, step, exact)
        return max(found)._replace(elsewhere=max(own.elsewhere for own in found))

    def _watch(self, step: Floats) -> None:
        self.kl.watch(self.data, step[: self.model.n_mean])
        found = self._extreme(self.point, step, _EXACT)
        # The density of shares grows without bound at an exact fit, whatever the other rows do.
        is_alone = found.elsewhere < _STILL * found.change or not self.model.counts
        if found.change > _LEAST_RUNAWAY_STEP and is_alone:
            raise _Runaway(found, self.loss)

    def overdispersed(self) -> Minimum:
        found = minimise_rows(
            lambda some: partial(self._expand, some), self.data.rows, *self.start, self._watch
        )
        if not found.converged or found.n_iter > MOST_PILOT_ITERATIONS:
            exact = _EXACT if found.converged else _NEARLY_EXACT
            extreme = self._extreme(found.point, found.point - self.start.point, exact)
            if extreme.change >= 0 and not (found.converged and self.model.counts):
                raise _Runaway(extreme, found.expansion.loss)
        return found

    def multinomial(self) -> Minimum:
        return minimise_rows(
            lambda some: partial(self.model.expand_multinomial, some),
            self.data.rows,
            self.start.point[: self.model.n_mean],
            self.start.loss_scale,
            partial(self.kl.watch, self.data),
        )


def _no_finite_precision(model: Dirichlet, rows: RowSource, extreme: _Extreme) -> SeparationError:
    y = rows.observations.y
    assert y is not None
    varies, where = model.precision.n_columns > 1, y.describe_row(extreme.row)
    if not extreme.is_high:
        reason, limit, remedy = "has all its counts in one part", "zero", "Use kl_regression."
    elif model.counts:
        reason, limit, remedy = "varies no more than a multinomial", "infinite", ""
    else:
        reason, limit = "is fitted exactly", "infinite"
        remedy = "A Dirichlet needs rows that vary about their mean: use kl_regression."
    if not varies:
        return SeparationError(
            f"{y.name} {reason} in every row, so the precision would be {limit}. {remedy}"
        )
    return SeparationError(
        f"The data are separated: precision sets apart rows in which {y.name} {reason}, such as "
        f"{where}, so their precision would be {limit}. Give precision fewer predictors, or merge "
        "its rare categories."
    )


def maximise(model: Dirichlet, kl: Multinomial, data: Whitened, can_vary: bool) -> Minimum:
    """Counts that are not overdispersed get a point with the mean's coefficients alone.

    Unless some row has two counts or more, they cannot vary more than a multinomial.
    """
    from scipy.special import chdtri

    search = _Search(model, kl, data, _start(model, kl, data.rows))
    if not can_vary:
        return search.multinomial()
    try:
        return search.overdispersed()
    except _Runaway as runaway:
        extreme, loss = runaway.extreme, runaway.loss
    if model.counts and (extreme.is_high or model.precision.n_columns > 1):
        # A precision with predictors can set apart a few rows that vary a little more by chance.
        found = search.multinomial()
        critical = chdtri(model.precision.n_columns, _OVERDISPERSION_LEVEL)
        if 2 * (found.expansion.loss - loss) < critical:
            return found
    raise _no_finite_precision(model, data.rows, extreme)
