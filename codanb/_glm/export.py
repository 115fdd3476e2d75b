"""A fitted `glm` as a statsmodels result. Options that statsmodels would ignore are refused."""

import copy
from typing import Any

import numpy as np

from .._fitting.design import as_matrix, plain_design
from .._fitting.observations import Observations
from .._fitting.source import Chunk
from .._runtime.blas import serial_blas
from .._runtime.typing import Data, Floats, Ints
from .._tables import check_fits_in_memory, check_same_rows, read_choice, read_labels
from .._tables.labels import label
from .families import Gaussian
from .model import Model

_MOST_SANDWICH_CONDITION = 1e5
_LEAST_SQUARES_OPTIONS = {"method", "use_t"}
_GLM_OPTIONS = _LEAST_SQUARES_OPTIONS | {
    *("start_params", "maxiter", "tol", "atol", "rtol", "tol_criterion", "scale", "full_output"),
    *("disp", "max_start_irls", "wls_method", "optim_hessian", "attach_wls"),
}
_LAGS = {"maxlags", "kernel", "weights_func", "use_correction"}
_COVARIANCE_OPTIONS = {
    "nonrobust": set(),
    "fixed scale": {"scale"},
    **{f"HC{i}": set() for i in range(4)},
    "cluster": {"groups", "use_correction", "df_correction"},
    "HAC": _LAGS,
    "hac-panel": _LAGS | {"groups", "time", "df_correction"},
    "hac-groupsum": _LAGS | {"time", "df_correction"},
}


def _columns(chunk: Chunk, model: Model) -> Floats:
    """y, the offset, the weights, the frequencies, and then the terms in their own units."""
    design = model.estimate.design
    terms = as_matrix(plain_design(design.layout).terms(chunk))[
        :, design.layout.columns[design.kept]
    ]
    relative = chunk.relative_weights
    return np.column_stack([chunk.y.values[0], chunk.offset, relative, chunk.frequencies, terms])


def _reject_unknown(given: Any, known: set[str], what: str) -> None:
    if unknown := sorted(map(str, set(given) - known)):
        choices = f"Choose from {', '.join(sorted(known))}" if known else "It takes none"
        raise ValueError(f"{what} has no option {unknown[0]!r}, and would ignore it. {choices}.")


def _read_groups(groups: Data, observations: Observations) -> Ints:
    """One column of labels, or two for two-way clusters."""
    is_pair = isinstance(groups, list | tuple) and len(groups) == 2 < observations.n_given
    if getattr(groups, "shape", ())[1:] == (2,):
        cells = groups.iloc if hasattr(groups, "iloc") else groups
        groups, is_pair = [cells[:, 0], cells[:, 1]], True
    columns = [read_labels(column, "groups") for column in (groups if is_pair else [groups])]
    check_same_rows(*observations.arguments, *columns)
    if any(len(column.levels) < 2 for column in columns):
        raise ValueError("groups has only one label, which gives no standard errors. Use more.")
    return np.column_stack([column.codes for column in columns]) if is_pair else columns[0].codes


def _read_covariance(cov_type: Any, cov_kwds: Any, is_least_squares: bool) -> str:
    spellings = {name.lower(): name for name in _COVARIANCE_OPTIONS}
    name = spellings.get(str(cov_type).lower().replace("_", " "), cov_type)
    name = read_choice(name, "cov_type", _COVARIANCE_OPTIONS)
    if name in ("HC1", "HC2", "HC3") and not is_least_squares:
        raise ValueError(
            f"For a GLM, statsmodels' {name} is HC0 under another name. Ask for 'HC0', or fit "
            "with errors='robust' for a sandwich that is corrected for small samples."
        )
    known = _COVARIANCE_OPTIONS[name] | ({"use_t"} if name != "nonrobust" else set())
    _reject_unknown(cov_kwds or {}, known, f"cov_kwds for {name!r}")
    if name == "cluster" and "groups" not in (cov_kwds or {}):
        raise ValueError("cov_type='cluster' needs labels. Pass cov_kwds={'groups': labels}.")
    return name


def _check_solvable(terms: Floats, cov_type: str) -> None:
    # Its least squares would silently drop directions of a design this badly scaled, and its
    # sandwiches, which square the condition number, would lose their digits sooner still.
    if np.linalg.matrix_rank(terms, rtol=1e-14) < terms.shape[1] or (
        cov_type != "nonrobust"
        and np.linalg.cond(terms / np.abs(terms).max(axis=0)) > _MOST_SANDWICH_CONDITION
    ):
        raise ValueError(
            "statsmodels cannot solve this design, whose covariates are of extreme size or far "
            "from zero. Centre and rescale them, and fit again."
        )


def to_statsmodels(
    model: Model, observations: Observations, cov_type: Any, cov_kwds: Any, options: dict[str, Any]
) -> Any:
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import OLS, WLS

    if observations.spread is not None:
        raise ValueError("statsmodels needs all rows in memory. Call .compute(), and fit again.")
    family, estimate = model.family, model.estimate
    is_least_squares = isinstance(family, Gaussian) and family.peer is None
    cov_type = _read_covariance(cov_type, cov_kwds, is_least_squares)
    known = _LEAST_SQUARES_OPTIONS if is_least_squares else _GLM_OPTIONS
    _reject_unknown(options, known, "statsmodels' fit")
    # Its least squares has no frequencies, and its sandwiches take them for weights.
    repeats = observations.frequencies is not None and (is_least_squares or cov_type != "nonrobust")
    n_rows = int(observations.n_observations) if repeats else observations.n_rows
    check_fits_in_memory((8, n_rows, len(estimate.coef)), "statsmodels' design", "Use fewer rows.")

    with serial_blas():
        columns = model.rows(observations, None).map(_columns, (4 + len(estimate.coef),), model)
    positions = observations.used
    if repeats:
        counts = columns[:, 3].astype(np.intp)
        columns, positions = np.repeat(columns, counts, axis=0), np.repeat(positions, counts)
    (y, offset, weights, frequencies), terms = columns[:, :4].T, columns[:, 4:]
    _check_solvable(terms, cov_type)
    if cov_kwds is not None:
        cov_kwds = dict(cov_kwds)
        for key in cov_kwds.keys() & {"groups", "time"}:
            cov_kwds[key] = _read_groups(cov_kwds[key], observations)[positions]

    index = None if observations.index is None else observations.index[positions]
    endog, exog = label(y, index, "y"), label(terms, index, list(map(str, estimate.design.names)))
    if is_least_squares:
        peer = WLS(endog, exog, weights=weights) if observations.weights_vary else OLS(endog, exog)
    else:
        peer = GLM(
            endog,
            exog,
            family=family.to_statsmodels(families)
            if family.peer is None
            else copy.deepcopy(family.peer),
            offset=offset if model.has_exposure else None,
            var_weights=weights if observations.weights_vary else None,
            freq_weights=frequencies if observations.frequencies and not repeats else None,
        )
        options = {"start_params": estimate.term_coef()[:, 0], **options}
        options.setdefault("use_t", True if family.estimates_scale else None)
    return peer.fit(cov_type=cov_type, cov_kwds=cov_kwds, **options)
