"""The sandwich covariance for clusters.

Its robust form is the one-step jackknife (CR3): the spread of the changes that leaving out each
cluster would make. What a single cluster alone informs borrows the pooled variance instead.
"""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import sandwich as kernels
from .._kernels.design import BASELINE, Terms, quadratic_forms
from .._runtime.typing import Floats, Ints
from .._tables import check_fits_in_memory
from .covariance import Kronecker
from .design import symmetric
from .likelihood import Scored, Solution
from .sandwich import Borrowing, Meat, pooled_covariance
from .source import Chunk, RowSource

# A cluster whose rows' leverages sum to less is corrected by one factor, too large by at most this.
_SLIGHT_LEVERAGE = 0.02
_FEW_CLUSTERS = 32  # so few are not worth a pass to find the slight ones
_BATCH_CELLS = 1 << 20  # of the Gram matrices of clusters that share a pass
_SATURATED = 1e-3  # share of the information on a direction that lies outside one cluster


class _Scores(NamedTuple):
    terms: Terms
    scores: Floats
    clusters: Ints
    leverages: Floats | None


def _scores(chunk: Chunk, likelihood: Scored, solution: Solution, robust: bool) -> _Scores:
    (scores, precision), leverages = likelihood.scores(chunk, solution.coef), None
    if robust:
        leverages = quadratic_forms(chunk.terms, solution.inverse_gram) * precision * chunk.weights
    return _Scores(chunk.terms, scores * chunk.weights, chunk.clusters, leverages)


def _add_scores(found: _Scores, totals: Floats, leverages: Floats) -> None:
    kernels.add_by_cluster(found.terms, found.scores, found.clusters, totals)
    if found.leverages is not None:
        intercept = Terms(found.terms.dense[:1], found.terms.indicators[:0], 1)
        kernels.add_by_cluster(intercept, found.leverages[None], found.clusters, leverages)


class _Jackknifed(NamedTuple):
    """A batch of clusters, on the columns of the design that their rows touch."""

    columns: Ints
    scores: Floats  # for each; under the bread, the change from leaving that cluster out
    information: Floats  # for each
    stands_alone: Any  # for each: whether it alone informs some direction
    saturated: Floats  # those directions, as columns of unit variance
    shifts: Floats  # for each that stands alone: what a shift of all its rows does to those
    leveraged: Floats  # the sum of each one's information, times its leverage in each direction
    row_squares: Floats  # the summed outer products of all the rows' scores


def _touched(chunk: Chunk) -> tuple[Ints]:
    terms = chunk.terms
    return (np.bincount(terms.indicators.ravel() - BASELINE, minlength=terms.n_columns + 1)[1:],)


def _batch_sums(
    chunk: Chunk, likelihood: Scored, coef: Floats, columns: Ints, places: Ints, size: int
) -> tuple[Floats, ...]:
    scores, precision = likelihood.scores(chunk, coef)
    dense, indicators, _ = chunk.terms
    renumbered = np.where(indicators == BASELINE, BASELINE, np.searchsorted(columns, indicators))
    terms, weighted = Terms(dense, renumbered, len(columns)), scores * chunk.weights
    precision = (precision * chunk.weights)[None]
    totals, grams = kernels.sums_by_cluster(
        terms, weighted, precision, places[chunk.clusters], size
    )
    return totals, grams, weighted * chunk.relative_weights @ scores.T


def _jackknife(
    rows: RowSource, likelihood: Scored, solution: Solution, batch: Ints, n_clusters: int
) -> _Jackknifed:
    places, columns = np.full(n_clusters, -1), np.arange(rows.design.n_dense)
    places[batch] = np.arange(len(batch))
    if rows.design.layout.level_counts:
        columns = np.append(columns, np.flatnonzero(rows.reduce(_touched)[0]))
    totals, grams, squares = rows.reduce(
        _batch_sums, likelihood, solution.coef, columns, places, len(batch)
    )
    root = np.linalg.cholesky(solution.inverse_gram[np.ix_(columns, columns)])
    leverages, vectors = np.linalg.eigh(root.T @ symmetric(grams) @ root)
    saturated = leverages > 1 - _SATURATED
    inflation = np.where(saturated, 0.0, 1 / np.maximum(1 - leverages, _SATURATED))
    directions = np.linalg.inv(root.T) @ vectors
    scores = directions * inflation[:, None] @ (vectors.mT @ (root.T @ totals))
    leveraged = (directions * np.square(leverages)[:, None] @ directions.mT).sum(axis=0)
    alone = saturated.any(axis=1)
    shifts = (directions @ (directions[:, 0] * saturated)[:, :, None])[alone, :, 0].T
    lone = directions.mT[saturated].T
    return _Jackknifed(columns, scores, grams[:, 0, 0], alone, lone, shifts, leveraged, squares)


class _Variances(NamedTuple):
    """Of the linear predictors, as the intercepts' scores show them."""

    of_rows: Floats  # for a unit of information
    of_clusters: Floats  # the same, with what a cluster's rows share
    shared: Floats  # of the shift that a cluster's rows share, which does not fall with its size


def _variances(solution: Solution, batches: list[_Jackknifed], n_observations: float) -> _Variances:
    information = np.concatenate([own.information for own in batches])
    freedom = 1 - len(solution.coef) / n_observations
    of_rows = np.sum([own.row_squares for own in batches], axis=0) / information.sum() / freedom
    of_clusters, shared = of_rows, 0 * of_rows
    if (others := ~np.concatenate([own.stands_alone for own in batches])).any():
        scores, sizes = (
            np.concatenate([own.scores[:, 0] for own in batches])[others],
            information[others],
        )
        of_clusters = max(of_rows, scores.T @ scores / sizes.sum(), key=np.trace)
        of_means = (scores.T / sizes**2) @ scores / len(sizes)
        if (noise := np.trace(of_rows) * (1 / sizes).mean()) < np.trace(of_means):
            shared = of_means * (1 - noise / np.trace(of_means))
    return _Variances(*(pooled_covariance(solution, own) for own in (of_rows, of_clusters, shared)))


def _with_borrowing(
    meat: Meat, solution: Solution, batches: list[_Jackknifed], rows: RowSource, n_clusters: int
) -> Meat:
    variances, inverse_gram = (
        _variances(solution, batches, rows.observations.n_observations),
        solution.inverse_gram,
    )
    lone = np.hstack([inverse_gram[:, own.columns] @ own.saturated for own in batches])
    if lone.size:
        shifts = np.hstack([inverse_gram[:, own.columns] @ own.shifts for own in batches])
        added = Kronecker(lone @ lone.T, variances.of_rows).matrix
        meat = meat._replace(added=added + Kronecker(shifts @ shifts.T, variances.shared).matrix)
    if solution.coef.shape[1] == 1:
        return meat
    leveraged = np.zeros(inverse_gram.shape)
    for own in batches:
        leveraged[np.ix_(own.columns, own.columns)] += own.leveraged
    borrowed = inverse_gram @ leveraged @ inverse_gram
    return meat._replace(
        borrowing=Borrowing(borrowed, inverse_gram / n_clusters, variances.of_clusters)
    )


def cluster_meat(rows: RowSource, likelihood: Scored, solution: Solution, robust: bool) -> Meat:
    assert rows.observations.clusters is not None
    n_clusters, n_columns = len(rows.observations.clusters.levels), len(solution.coef)
    shape = (*solution.coef.shape, n_clusters)
    check_fits_in_memory((2, *shape), "The clusters' scores", "Use fewer clusters or predictors.")
    if robust and n_clusters <= _FEW_CLUSTERS:
        totals, heavy = np.zeros(shape), np.arange(n_clusters)
    else:
        shapes = [shape, (1, 1, n_clusters)]
        totals, leverages = rows.fold(_scores, _add_scores, shapes, likelihood, solution, robust)
        heavy = np.flatnonzero(leverages > _SLIGHT_LEVERAGE)
        totals = totals * (1 / (1 - np.minimum(leverages, _SLIGHT_LEVERAGE)))

    size, found = max(1, _BATCH_CELLS // n_columns**2), []
    batches = [heavy[start : start + size] for start in range(0, len(heavy), size)]
    for batch, members in zip(batches, rows.of_clusters(batches), strict=True):
        found.append(own := _jackknife(members, likelihood, solution, batch, n_clusters))
        totals[own.columns[:, None], :, batch] = own.scores.swapaxes(0, 1)

    flat = totals.reshape(-1, n_clusters)
    factor = (n_clusters - 1) / n_clusters if robust else n_clusters / (n_clusters - 1)
    flat *= np.sqrt(factor)
    meat = Meat(flat @ flat.T, scores=flat)
    return _with_borrowing(meat, solution, found, rows, n_clusters) if found else meat
