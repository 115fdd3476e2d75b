"""Choose among coordinates for `glm` by held-out log-likelihood."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._fitting.census import keep_rows
from .._fitting.estimate import read_errors
from .._fitting.folds import cut_folds
from .._fitting.observations import Observations
from .._fitting.result import frame, plain_index
from .._reduction.result import Reduction
from .._runtime.errors import InferenceWarning
from .._runtime.progress import progress_bar
from .._runtime.typing import Data, Floats, Ints, Labelled
from .._tables import check_parts, read_flag
from .._tables.names import quote
from .fit import check_coordinates, glm, read_arguments
from .foreign import read_family
from .model import fit_model
from .result import GLMResult

_ALPHAS = {f"alpha={alpha:g}": alpha for alpha in (0.25, 0.5, 0.75, 1.0, 1.25, 1.5)}
_SHARE_EXPLAINED = 0.95
_OPTIONS = ("parts", "family", "coords", "n_components", "alpha", "covariates", "exposure", "by")


@dataclass(frozen=True, eq=False, repr=False)
class GLMTuning:
    """What `tune_glm` returns.

    Attributes
    ----------
    scores : frame
        A row for each candidate: loglik, summed over all held-out rows; gap, which is that less the
        best one's; and stderr, of the gap. A gap within two of those is no clear loss.
    best : name of a candidate
    fit : GLMResult
        The best candidate on all rows. Its intervals do not allow for its having been chosen.
    failures : dict
        For each candidate that could not be fitted in some fold, why not. Its scores are NaN.
    """

    best: Hashable
    fit: GLMResult
    failures: dict[Hashable, str]
    _names: tuple[Hashable, ...] = field(kw_only=True)
    _scores: Floats = field(kw_only=True)

    @property
    def scores(self) -> Labelled:
        columns = dict(zip(("loglik", "gap", "stderr"), self._scores.T.copy(), strict=True))
        return frame(columns, plain_index(self._names, "candidate"))

    def __repr__(self) -> str:
        table = self.scores.to_string(float_format="{:.1f}".format)
        edge = self._names[1 : len(_ALPHAS) + 1] == tuple(_ALPHAS) and self.best == [*_ALPHAS][-1]
        remark = ", the largest alpha tried; pass candidates to try more" if edge else ""
        return f"GLMTuning: the best is {quote(self.best)}{remark}\n{table}"


def _default_candidates(
    observations: Observations, workers: int | None
) -> dict[Hashable, dict[str, Any]]:
    if observations.parts is None:
        raise ValueError("parts is None, so there are no coordinates to choose. Pass candidates.")
    candidates: dict[Hashable, dict[str, Any]] = {"none": {"parts": None}}
    candidates |= {name: {"coords": "alpha", "alpha": alpha} for name, alpha in _ALPHAS.items()}
    if not check_parts(
        observations.in_use(observations.parts), zeros=True, workers=workers
    ).has_zeros:
        candidates["ilr"] = {"coords": "ilr"}
        for kind in ("pca", "epca"):
            candidates[kind] = {"coords": kind, "n_components": _SHARE_EXPLAINED}
    return candidates


def _check_candidates(candidates: Any) -> None:
    if not (
        isinstance(candidates, Mapping)
        and candidates
        and all(isinstance(o, Mapping) for o in candidates.values())
    ):
        raise ValueError(
            "candidates must map names to options of glm, as in {'raw': {'coords': 'raw'}}."
        )
    for name, options in candidates.items():
        if unknown := [key for key in options if key not in _OPTIONS]:
            raise ValueError(
                f"The candidate {quote(name)} has the option {unknown[0]!r}, but candidates "
                f"may differ only in {', '.join(_OPTIONS)}."
            )
        if isinstance(options.get("coords"), Reduction):
            raise ValueError(
                f"The candidate {quote(name)} has a fitted reduction, which may have seen the "
                "held-out rows. Pass coords='pca' or 'epca' with n_components."
            )


def _reject_lost_levels(whole: Observations, training: Observations) -> None:
    pairs: list[tuple[str, Any, Any]] = []
    if whole.covariates and training.covariates:
        ours, theirs = whole.covariates.encoding, training.covariates.encoding
        names = [f"covariates column {quote(title)}" for title in ours.titles]
        pairs += zip(names, ours.levels, theirs.levels, strict=True)
    if whole.by and training.by:
        pairs.append(("by", whole.by.levels, training.by.levels))
    for name, every, kept in pairs:
        if every != kept:
            lost = next(level for level in every if level not in kept)
            raise ValueError(
                f"The category {quote(lost)} of {name} occurs in only one fold, so its rows cannot "
                "be predicted from the others. Merge it with another category."
            )


class _Candidate:
    """Its options are checked at once, so that only the data can make it fail later."""

    def __init__(
        self, shared: dict[str, Any], options: Mapping[str, Any], workers: int | None
    ) -> None:
        self.arguments = shared | dict(options)
        data = dict(self.arguments)
        self.family, self.n_components = (
            read_family(data.pop("family")),
            data.pop("n_components", None),
        )
        coords, alpha = data.pop("coords", "ilr"), data.pop("alpha", None)
        self.rows = read_arguments(family=self.family, coords=coords, **data)
        self.coordinates = check_coordinates(self.rows, coords, self.n_components, alpha, workers)
        self.workers = workers

    def score(self, training: Ints, held_out: Ints) -> Floats:
        rows = keep_rows(self.rows, training)
        _reject_lost_levels(self.rows, rows)
        try:
            model = fit_model(
                rows, self.family, self.coordinates, self.n_components, "model", self.workers, False
            )
        except ValueError as error:
            raise type(error)(f"With one fold held out: {error}") from None
        if not model.estimate.converged:
            raise ValueError("The fit does not converge.")
        return model.log_densities(replace(self.rows, positions=held_out), self.workers)


def _reject_mixed_supports(entries: dict[Hashable, _Candidate], observations: Observations) -> None:
    assert observations.y is not None
    has_zeros = not observations.in_use(observations.y).values.all()
    supports = {
        entry.family.support.removeprefix("" if has_zeros else "zeros and "): name
        for name, entry in entries.items()
    }
    if len(supports) > 1:
        first, second = (f"{quote(name)} is for {kind}" for kind, name in [*supports.items()][:2])
        raise ValueError(
            f"The candidate {first}, but {second}. A chance cannot be compared with a density, so "
            "pass families of one kind."
        )


def _summarise(densities: Floats, observations: Observations, positions: Ints) -> Floats:
    """Each candidate's total, its gap to the best, and that gap's standard error."""
    counts, weights = (
        np.ones(len(positions)) if table is None else table.take(positions)[:, 0]
        for table in (observations.frequencies, observations.weights)
    )
    weights = weights / observations.mean_weight
    totals = densities @ (counts * weights)
    best = np.nanargmax(totals)
    with np.errstate(invalid="ignore"):  # a row may be impossible under a candidate
        gaps = totals - totals[best]
        centred = weights * (densities - densities[best] - gaps[:, None] / counts.sum())
        if (clusters := observations.clusters) is not None:
            centred = np.array(
                [np.bincount(clusters.codes[positions], row * counts) for row in centred]
            )
            counts = np.ones(centred.shape[1])
        variances = np.square(centred) @ counts * (counts.sum() / (counts.sum() - 1))
    return np.column_stack([totals, gaps, np.sqrt(variances)])


def tune_glm(
    parts: Data,
    y: Data,
    *,
    family: Any,
    candidates: Mapping[Hashable, Mapping[str, Any]] | None = None,
    folds: Data = 10,
    rng: Any = 0,
    covariates: Data = None,
    exposure: Data = None,
    by: Data = None,
    weights: Data = None,
    frequencies: Data = None,
    clusters: Data = None,
    errors: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> GLMTuning:
    """Score choices of coordinates by the log-likelihood of held-out rows, and fit the best.

    Reductions are fitted inside each fold. Arguments that are not listed are those of `glm`.

    Parameters
    ----------
    candidates : dict, optional
        Maps a name to options of `glm`: any of coords, n_components, alpha, family, covariates,
        exposure, by, and ``parts=None``. By default: no composition; alpha from 0.25 to 1.5; and if
        there are no zeros, ilr, and pca and epca with 95% of the variance.
    folds : int or (n,) labels
        Random folds keep each of `clusters` whole, and share out a binary response's events.
    rng : int or Generator

    Returns
    -------
    GLMTuning

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> parts = rng.dirichlet([1, 1, 1], 2000)
    >>> cb.tune_glm(parts, rng.poisson(np.exp(3 * parts[:, 0])), family="poisson").best
    'alpha=1'
    """
    shared = {
        "parts": parts,
        "y": y,
        "family": family,
        "covariates": covariates,
        "exposure": exposure,
        "by": by,
    }
    shared |= {"weights": weights, "frequencies": frequencies, "clusters": clusters}
    plain = _Candidate(shared, {} if parts is None else {"coords": "raw"}, workers)
    observations = plain.rows
    read_errors(errors, observations)
    candidates = _default_candidates(observations, workers) if candidates is None else candidates
    _check_candidates(candidates)
    entries = {name: _Candidate(shared, options, workers) for name, options in candidates.items()}
    _reject_mixed_supports(entries, observations)
    positions = observations.used
    labels = cut_folds(folds, observations, rng, plain.family.is_binary)
    held_out = [labels == fold for fold in np.unique(labels)]

    densities, failures = np.empty((len(entries), len(positions))), {}
    with progress_bar(
        "tune_glm", len(entries) * len(held_out), read_flag(progress, "progress")
    ) as advance:
        for row, (name, entry) in zip(densities, entries.items(), strict=True):
            try:
                for held in held_out:
                    row[held] = entry.score(positions[~held], positions[held])
                    advance(1)
            except ValueError as error:
                row[:], failures[name] = np.nan, error
    if len(failures) == len(entries):
        raise next(iter(failures.values()))
    if failures:
        name, reason = next(iter(failures.items()))
        warnings.warn(
            f"{len(failures)} candidate(s) could not be fitted in every fold, and have no score; "
            f"see failures. For {quote(name)}: {reason}",
            InferenceWarning,
            stacklevel=2,
        )
    scores = _summarise(densities, observations, positions)
    best = list(entries)[np.nanargmax(scores[:, 0])]
    fit = glm(**entries[best].arguments, errors=errors, workers=workers, progress=progress)
    reasons = {name: str(error) for name, error in failures.items()}
    return GLMTuning(best, fit, reasons, _names=tuple(entries), _scores=scores)
