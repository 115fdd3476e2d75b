"""KL regression and log-ratio regression: compositions whose log-ratios are linear in x."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._fitting.design import Design, build_design, least_squares
from .._fitting.kl_fit import fit_kl, sandwich_roots
from .._fitting.newton import warn_unconverged
from .._kernels.design import predict_compositions, standard_errors, to_original_units
from .._runtime.blas import serial_blas
from .._runtime.typing import Data, Floats, Labelled
from .._tables import (
    ZERO_REMEDY,
    Table,
    check_parts,
    check_same_rows,
    conform,
    read_predictors,
    read_table,
    reject_absent_parts,
)
from .._tables.labels import label, numbered
from .._tables.rowwise import map_rows


@dataclass(frozen=True, eq=False, repr=False)
class LinearResponseResult:
    """A fit from `kl_regression` or `logratio_regression`.

    Attributes
    ----------
    method : "kl" or "logratio"
    coef, stderr : (1 + p, D - 1) arrays, or frames if `x` or `y` was a pandas object
        The intercept comes first. Column j is for the log of part j + 1 over the first part.
    n_rows : int
    converged : bool
    n_iter : int
        Newton iterations; 0 for least squares.
    predictor_names, part_names : tuple or None
    """

    method: str
    n_rows: int
    converged: bool
    n_iter: int
    predictor_names: tuple[Hashable, ...] | None
    part_names: tuple[Hashable, ...] | None
    _coef: Floats = field(kw_only=True)
    _stderr: Floats = field(kw_only=True)
    _is_labelled: bool = field(kw_only=True)
    # Predictions start from the predictors' means, which keeps their digits far from the origin.
    _centre: Floats = field(kw_only=True)
    _intercepts_at_centre: Floats = field(kw_only=True)

    # Frames are built on demand, since they take longer than a small fit.
    @cached_property
    def coef(self) -> Labelled:
        return self._label(self._coef.copy())

    @cached_property
    def stderr(self) -> Labelled:
        return self._label(self._stderr.copy())

    def _label(self, values: Floats) -> Labelled:
        if not self._is_labelled:
            return values
        terms = ["intercept", *(self.predictor_names or numbered("x", len(values) - 1))]
        return label(values, terms, list((self.part_names or range(values.shape[1] + 1))[1:]))

    def predict(self, x_new: Data, *, workers: int | None = None) -> Labelled:
        """Closed compositions, (m, D), for the (m, p) predictors `x_new`.

        A frame is matched by column name, and gives a frame.
        """
        x = read_predictors(
            x_new,
            "x_new",
            columns=self.predictor_names,
            n_columns=len(self._centre),
            workers=workers,
        )
        failure = "x_new is so large in {} that the prediction overflows. Check its units."
        coef = np.vstack([self._intercepts_at_centre, self._coef[1:]])
        options = (conform(self._centre), coef)
        values = map_rows(predict_compositions, [x], options, coef.shape[1] + 1, workers, failure)
        return values if x.index is None else label(values, x.index, self.part_names)

    def __repr__(self) -> str:
        title = "KL regression" if self.method == "kl" else "Log-ratio regression"
        reference = "the first part" if self.part_names is None else repr(self.part_names[0])
        status = "" if self.converged else ", NOT converged"
        return (
            f"{title} on {self.n_rows:,} rows{status}, with log-ratios to {reference}\n"
            f"coef:\n{self.coef}\nstderr:\n{self.stderr}"
        )


def _read(x: Data, y: Data, workers: int | None) -> tuple[Design, Table]:
    predictors = read_table(x, "x", vector="column")
    parts = read_table(y, "y", vector="column")
    if parts.n_columns < 2:
        check_parts(parts, zeros=True)
    check_same_rows(predictors, parts)
    return build_design(predictors, workers), parts


def _result(
    method: str, design: Design, y: Table, fitted: Floats, stderr: Floats, status: tuple[bool, int]
) -> LinearResponseResult:
    x = design.x
    coef, intercepts = to_original_units(fitted, design.whitening)
    return LinearResponseResult(
        method,
        x.n_rows,
        *status,
        x.names,
        y.names,
        _coef=coef,
        _stderr=stderr,
        _is_labelled=x.index is not None or y.index is not None,
        _centre=design.centre,
        _intercepts_at_centre=intercepts,
    )


def kl_regression(x: Data, y: Data, *, workers: int | None = None) -> LinearResponseResult:
    """Fit ``alr_inv(coef[0] + x @ coef[1:])`` to `y` by least Kullback-Leibler divergence.

    This is a multinomial logit on the closed rows. It models the mean share of each part, and
    allows zeros. Standard errors are the sandwich (HC0) ones, which assume no distribution.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame
        Predictors, without a column of ones.
    y : (n, D) array or frame
        Parts in any unit. Every row has the same weight, whatever its total.

    Returns
    -------
    LinearResponseResult

    Raises
    ------
    ValueError
        For collinear predictors, a part that is always zero, or predictors that separate a part's
        zeros from its other values. The message names the columns.

    Examples
    --------
    >>> fit = cb.kl_regression([0, 0, 1, 1], [[2, 0, 2], [2, 2, 0], [1, 2, 1], [1, 2, 1]])
    >>> fit.predict([0, 1])
    array([[0.5 , 0.25, 0.25],
           [0.25, 0.5 , 0.25]])
    """
    design, parts = _read(x, y, workers)
    with serial_blas():
        loss, minimum = fit_kl(design, parts)
        roots = sandwich_roots(loss, minimum, parts)
    if not minimum.converged:
        warn_unconverged("kl_regression", minimum.n_iter)
    coef = loss.coef(minimum.point)
    stderr = np.column_stack([standard_errors(root, design.whitening) for root in roots])
    status = minimum.converged, minimum.n_iter
    return _result("kl", design, parts, coef[1:] - coef[0], stderr, status)


def logratio_regression(x: Data, y: Data, *, workers: int | None = None) -> LinearResponseResult:
    """Fit ``coef[0] + x @ coef[1:]`` to ``alr(y)`` by least squares.

    Predictions are closed geometric means, and do not depend on which part is the reference.
    Standard errors are the ordinary least-squares ones.

    Parameters
    ----------
    x : (n, p) or (n,) array or frame
        Predictors, without a column of ones.
    y : (n, D) array or frame
        Positive parts, in any unit.

    Returns
    -------
    LinearResponseResult

    Examples
    --------
    >>> fit = cb.logratio_regression([0, 1, 2], [[1, 2, 9], [1, 4, 3], [1, 8, 1]])
    >>> np.exp(fit.coef).round(3)
    array([[2.   , 9.   ],
           [2.   , 0.333]])
    """
    design, parts = _read(x, y, workers)
    solution = least_squares(design, parts, of_log_ratios=True)
    if solution is None:
        reject_absent_parts(parts)
        check_parts(parts, zeros=False, zero_remedy=f"{ZERO_REMEDY} kl_regression allows zeros.")
    assert solution is not None  # only an invalid part has no finite log
    coef, squares, root = solution
    deviations = np.sqrt(squares / (parts.n_rows - design.n_terms))
    stderr = standard_errors(root, design.whitening)[:, None] * deviations
    return _result("logratio", design, parts, coef, stderr, (True, 0))
