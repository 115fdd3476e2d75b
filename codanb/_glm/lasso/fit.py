"""The zero-sum lasso: which few parts matter, among any number of them."""

from functools import partial
from typing import Any

import numpy as np

from ..._fitting.training import Training, fingerprint
from ..._runtime.blas import serial_blas
from ..._runtime.progress import progress_bar
from ..._runtime.typing import Data, Floats
from ..._tables import check_fits_in_memory, read_choice, read_flag, read_grid, read_number
from ..fit import read_arguments
from ..foreign import read_family
from .resampling import cross_validate, sort_by_fold
from .result import LassoResult, warn_unsettled
from .sample import FAMILIES, Sample, gather
from .solver import Schedule, first_penalty, round_to_zero_sum

_N_PENALTIES = 100
# Where the default path ends, as a share of its start.
_WIDE_END, _TALL_END = 1e-2, 1e-4


def _read_l1_ratio(value: Any) -> float:
    l1_ratio = read_number(value, "l1_ratio")
    if not 0 <= l1_ratio <= 1:
        raise ValueError(f"l1_ratio must be between 0 (ridge) and 1 (lasso); got {value}.")
    return l1_ratio


def _default_path(sample: Sample, start: float) -> Floats:
    end = _WIDE_END if sample.n_rows < len(sample.centre) else _TALL_END
    return start * np.geomspace(1, end, _N_PENALTIES)


def lasso(
    parts: Data,
    y: Data,
    *,
    family: str,
    penalty: Data = None,
    l1_ratio: float = 1.0,
    covariates: Data = None,
    exposure: Data = None,
    weights: Data = None,
    folds: Data = 10,
    rule: str = "1se",
    rng: Any = 0,
    workers: int | None = None,
    progress: bool = True,
) -> LassoResult:
    """Regress `y` on the few parts that matter. There may be more parts than rows.

    ``link(mean) = intercept + covariates @ a + log(parts) @ b + log(exposure)``

    It minimises ``mean(-loglik) + penalty * (l1_ratio * sum(abs(b)) + (1 - l1_ratio) *
    sum(b**2) / 2)`` with ``sum(b) = 0``, so row totals do not matter. The logs are not
    standardised, and the intercept and covariates are not penalised.

    Parameters
    ----------
    parts : (n, D) array or frame
        Positive parts, in any unit.
    y : (n,) array or Series
    family : "gaussian", "binomial" or "poisson"
        The Gaussian loss is ``RSS / (2 n)``. Binomial outcomes are 0 and 1.
    penalty : float or sequence, optional
        A number gives one fit. A sequence is cross-validated, and so is the default: 100 penalties
        from the least that selects nothing, down to 1e-4 of that, or 0.01 if ``n < D``.
    l1_ratio : float
        1 is the lasso. Less is the elastic net, which tends to select correlated parts together.
    covariates, exposure, weights : optional
        As in `glm`.
    folds : int or (n,) labels
        Random folds share out the zeros and the events of a binomial or Poisson `y` evenly. Pass
        labels to keep related rows together.
    rule : "1se" or "best"
        The largest penalty whose held-out deviance is within one standard error of the least, or
        the penalty with the least.
    rng : int or Generator
        Draws the folds.

    Returns
    -------
    LassoResult

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> parts = rng.lognormal(size=(100, 500))
    >>> y = np.log(parts[:, 3] / parts[:, 7]) + rng.normal(0, 0.5, 100)
    >>> fit = cb.lasso(parts, y, family="gaussian")
    >>> fit.coef[fit.coef.abs() > 0.2].round(1).to_dict()
    {3: 0.8, 7: -0.8}
    """
    distribution = read_family(read_choice(family, "family", FAMILIES))
    l1_ratio, rule = _read_l1_ratio(l1_ratio), read_choice(rule, "rule", ("1se", "best"))
    progress = read_flag(progress, "progress")
    penalties, is_tuned = None, True
    if penalty is not None:
        grid, is_tuned = read_grid(penalty, "penalty", positive=True)
        penalties = np.unique(grid)[::-1]
    if parts is None:
        raise ValueError("parts is None, so there is nothing to select. Use glm.")
    others = {"exposure": exposure, "weights": weights}
    read = partial(read_arguments, parts, y, distribution, "ilr", covariates, None, **others)
    observations = read()
    assert observations.parts is not None
    rows, spans = observations.used, list[slice]()
    if is_tuned:
        rows, spans = sort_by_fold(observations, distribution, folds, rng)

    with serial_blas():
        sample = gather(observations, rows, distribution, workers)
        entry = sample.entry_penalty()
        if penalties is None:
            penalties = _default_path(sample, first_penalty(entry, l1_ratio))
        check_fits_in_memory(
            (4, len(penalties), len(sample.columns)), "The path", "Pass fewer penalties."
        )
        schedule = Schedule(penalties, l1_ratio, entry, sample.rounding)
        n_solves = len(schedule) * (1 + len(spans))
        sample.condense(n_solves, workers)
        with progress_bar("lasso", n_solves, progress) as advance:
            if is_tuned:
                path, validation = cross_validate(
                    sample, distribution, schedule, spans, workers, advance
                )
            else:
                path, validation = schedule.solve(sample.task(), advance), None

    chosen = 0 if validation is None else validation.choose(rule)
    part_coef = path.coef[:, len(sample.shift) :]
    round_to_zero_sum(part_coef)
    ever_selected = np.flatnonzero(part_coef.any(axis=0))
    converged = path.converged and (validation is None or validation.converged)
    if not converged:
        warn_unsettled("lasso")
    return LassoResult(
        penalty=float(penalties[chosen]),
        l1_ratio=l1_ratio,
        rule=rule if is_tuned else None,
        converged=converged,
        n_iter=path.n_steps,
        part_names=observations.parts.names,
        _family=distribution,
        _design=sample.free_design,
        _free_coef=sample.free_coef(path.coef[chosen]),
        _has_exposure=exposure is not None,
        _shape=(sample.n_rows, len(sample.centre)),
        _penalties=penalties,
        _ever_selected=ever_selected,
        _path=part_coef[:, ever_selected],
        _chosen=chosen,
        _validation=validation,
        _training=Training(read, fingerprint(observations, workers)),
    )
