"""What the regressions with a composition as response return."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._fitting.census import keep_rows
from .._fitting.estimate import Estimate
from .._fitting.inference import read_level, wald
from .._fitting.layout import Layout
from .._fitting.observations import Observations, assemble
from .._fitting.result import RegressionResult, frame, plain_index, row_index
from .._fitting.source import Chunk, RowSource, open_rows
from .._runtime.blas import serial_blas
from .._runtime.typing import Data, Floats, Labelled
from .._tables import (
    Covariates,
    check_finite,
    check_fits_in_memory,
    check_parts,
    read_covariates,
    read_table,
)
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label
from .marginal import marginal_effects
from .shares import fitted_shares, share_intervals


def product_index(outer: Any, inner: Any) -> Any:
    """Every pair, in the order given, of two named indexes."""
    import pandas as pd

    levels = [outer.repeat(len(inner)), inner[np.tile(np.arange(len(inner)), len(outer))]]
    return pd.MultiIndex.from_arrays(levels)


def read_like(x: Data, name: str, layout: Layout, workers: int | None) -> Covariates | None:
    """New rows of a fit's predictors, checked."""
    if layout.encoding is None:
        if x is not None:
            raise ValueError(f"The fit had no predictors in {layout.name}. Pass {name}=None.")
        return None
    if x is None:
        raise ValueError(f"The fit had predictors in {layout.name}. Pass these rows' as {name}.")
    found = read_covariates(x, name, layout.encoding)
    if found.numeric is not None:
        check_finite(found.numeric, workers)
    return found


def closed_parts(chunk: Chunk) -> Floats:
    y = chunk.y_columns.T
    return y / y.sum(axis=1, keepdims=True)


def pearson_residuals(chunk: Chunk, estimate: Estimate) -> Floats:
    """For one multinomial trial a row."""
    shares = fitted_shares(chunk, estimate)
    gap = closed_parts(chunk) - shares
    return np.where(gap == 0, 0.0, gap / np.sqrt(shares * (1 - shares)))


@dataclass(frozen=True, eq=False, repr=False)
class ResponseResult(RegressionResult):
    """A fit whose mean shares are ``alr_inv(coef[0] + x @ coef[1:])``.

    Attributes
    ----------
    coef, stderr, pvalues : (1 + p, D - 1) arrays, or frames if `x` or `y` was a pandas object
        The intercept comes first. Column j is for the log of part j + 1 over the first part.
    predictor_names, part_names : tuple or None
    cov, errors, df, n_rows, converged, n_iter
        See `RegressionResult`. `cov` and `summary` are indexed by part and term.
    """

    part_names: tuple[Hashable, ...] | None = field(kw_only=True)
    _is_labelled: bool = field(kw_only=True)

    @property
    def predictor_names(self) -> tuple[Hashable, ...] | None:
        encoding = self._estimate.design.layout.encoding
        return None if encoding is None else encoding.names

    @property
    def _n_parts(self) -> int:
        return self._estimate.coef.shape[1] + 1

    def _parts(self) -> Any:
        return plain_index(self.part_names or range(self._n_parts), "part")

    def _index(self) -> Any:
        return product_index(self._parts()[1:], plain_index(self._estimate.design.names, "term"))

    def _label(self, values: Floats, name: str) -> Labelled:
        if not self._is_labelled:
            return values
        return label(
            values, self._estimate.design.names, list(self.part_names or range(self._n_parts))[1:]
        )

    def _read(
        self,
        x: Data,
        name: str,
        workers: int | None,
        y: Data = None,
        zeros: bool = True,
        **sizes: Data,
    ) -> Observations:
        predictors, parts = read_like(x, name, self._estimate.design.layout, workers), None
        if y is not None:
            parts = read_table(y, "y", columns=self.part_names, n_columns=self._n_parts)
            check_parts(parts, zeros=zeros, workers=workers)
        found = assemble(predictors, y=parts, **sizes)
        return keep_rows(found, None, keep_levels=True)

    def _rows(self, observations: Observations, workers: int | None, width: int) -> RowSource:
        design = self._estimate.design
        return open_rows(observations, workers, design.layout.width + width).with_design(design)

    def _map(
        self,
        observations: Observations,
        workers: int | None,
        step: Callable[..., Floats],
        shape: tuple[int, ...],
        *options: Any,
        width: int = 0,
    ) -> Floats:
        """`step(chunk, estimate, *options)`, which holds `width` more numbers for each row."""
        rows = self._rows(observations, workers, 2 * self._n_parts + width)
        values = rows.map(step, shape, self._estimate, *options)
        if np.isnan(values.min()):
            x, row = (
                observations.covariates or observations.precision or observations.y,
                np.isnan(values.reshape(len(values), -1)).any(axis=1).argmax(),
            )
            assert x is not None
            raise ValueError(
                f"{x.name} is so large in {x.describe_row(int(row))} that the prediction "
                "overflows. Check its units."
            )
        return values

    def _label_rows(self, values: Floats, observations: Observations) -> Labelled:
        index = observations.index
        return (
            values
            if index is None
            else label(values, index, self.part_names if values.ndim > 1 else None)
        )

    @lazy_for_dask("x_new", columns=lambda fit: fit.part_names or range(fit._n_parts))
    def predict(self, x_new: Data, *, workers: int | None = None) -> Labelled:
        """Closed compositions, (m, D), for the (m, p) predictors `x_new`.

        A frame is matched by column name, and gives a frame.
        """
        rows = self._read(x_new, "x_new", workers)
        return self._label_rows(self._map(rows, workers, fitted_shares, (self._n_parts,)), rows)

    def mean_interval(
        self, x_new: Data, *, level: float = 0.95, workers: int | None = None
    ) -> Labelled:
        """`predict` with a confidence interval for each share, from the delta method on its logit.

        Returns
        -------
        A frame whose columns are mean, lower and upper, and within each the parts.
        """
        rows, estimate, n_parts = self._read(x_new, "x_new", workers), self._complete, self._n_parts
        options = estimate.whole.matrix, read_level(level)
        width = n_parts**2 * (len(estimate.coef) + 2)
        with serial_blas():
            values = self._map(rows, workers, share_intervals, (3, n_parts), *options, width=width)
        columns = product_index(plain_index(["mean", "lower", "upper"]), self._parts())
        return label(values.reshape(len(values), -1), row_index(rows.index), columns)

    def marginal_effects(
        self,
        x: Data,
        *,
        weights: Data = None,
        frequencies: Data = None,
        level: float = 0.95,
        workers: int | None = None,
    ) -> Labelled:
        """The mean over the rows of `x` of each share's slope in each numeric predictor.

        For a factor's level it is the mean change from the baseline. After a formula, pass the
        frame of its variables: effects are those of the variables, through all their terms.

        Parameters
        ----------
        x : (m, p) array or frame
            Usually the fitted rows. They are taken as given.
        weights, frequencies : (m,) array or Series, optional
            For a weighted mean, such as over the population of a survey.

        Returns
        -------
        A frame indexed by term and part, for all D parts, with the columns of `summary`. A term's
        effects sum to zero.
        """
        estimate, n_parts = self._complete, self._n_parts
        if estimate.design.layout.encoding is None:
            raise ValueError("The fit had no predictors in x, and so has no marginal effects.")
        shape = (6, len(estimate.coef), n_parts, estimate.coef.size)
        check_fits_in_memory(shape, "The effects' gradients", "Use fewer parts or predictors.")
        observations = self._read(x, "x", workers, weights=weights, frequencies=frequencies)
        with serial_blas():
            rows = self._rows(observations, workers, 2 * n_parts * len(estimate.coef))
            names, values, gradients = marginal_effects(rows, estimate, x)
            deviations = estimate.deviations(gradients.reshape(values.size, -1))
            df, widening = estimate.reference_of(gradients.reshape(-1, *estimate.coef.shape))
        columns = wald(values.ravel(), deviations, df, level, widening)
        return frame(columns, product_index(plain_index(names, "term"), self._parts()))

    def _describe(self, title: str) -> str:
        reference = "the first part" if self.part_names is None else repr(self.part_names[0])
        table = self.summary().to_string(float_format="{:.4g}".format, max_rows=60)
        return f"{title}, with log-ratios to {reference}: {self._describe_errors()}\n{table}"
