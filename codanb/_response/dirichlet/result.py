"""What the two Dirichlet regressions return."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._fitting.design import Design
from ..._fitting.estimate import Estimate
from ..._fitting.inference import JointTest, term_columns
from ..._fitting.observations import Observations, read_observations
from ..._fitting.result import covariate_groups, joint_tests, plain_index
from ..._fitting.source import Chunk
from ..._runtime.typing import Data, Floats, Labelled
from ..._tables import Covariates, read_flag, read_table
from ..._tables.deferral import lazy_for_dask
from ..._tables.labels import label
from ..result import ResponseResult, pearson_residuals, product_index, read_like
from .likelihood import Dirichlet, check_response

PRECISION = "log precision"


def _residuals(chunk: Chunk, estimate: Estimate, model: Dirichlet, point: Floats) -> Floats:
    return pearson_residuals(chunk, estimate) / np.sqrt(model.variances(chunk, point)[0])[:, None]


def _log_density(chunk: Chunk, estimate: Estimate, model: Dirichlet, point: Floats) -> Floats:
    return -model.row_values(chunk, point).loss - model.constants(chunk)


def _precisions(chunk: Chunk, model: Dirichlet, point: Floats) -> Floats:
    return np.exp(model.log_precisions(chunk, point))


@dataclass(frozen=True, eq=False, repr=False)
class DirichletResult(ResponseResult):
    """A fit from `dirichlet_regression` or `dirichlet_multinomial_regression`.

    Attributes
    ----------
    method : "dirichlet" or "dirichlet_multinomial"
    coef, stderr, pvalues, predictor_names, part_names
        Those of the mean. See `ResponseResult`.
    precision_coef : Series
        The coefficients of the log precision. For counts that are not overdispersed, the intercept
        is infinite and any others are 0. These then have NaN for their errors and tests.
    loglik, aic : float
        NaN with unequal `weights`, since the weighted sum is then no likelihood.
    cov, errors, df, n_rows, converged, n_iter
        See `RegressionResult`. `cov` and `summary` end with the part "log precision", and `tests`
        with a row for each of its terms, which "all" does not cover.

    Notes
    -----
    Maximum likelihood overstates the precision in small samples. P-values and intervals allow for
    that, unless `errors` is "HC0", so they are wider than `stderr` alone would make them.
    """

    method: str
    loglik: float
    aic: float
    _precision_design: Design = field(kw_only=True)
    _precision: Estimate | None = field(kw_only=True)  # None if it is infinite
    _cross: Floats | None = field(kw_only=True)  # as in `Estimates`
    _bias: Floats | None = field(kw_only=True)

    @property
    def _counts(self) -> bool:
        return self.method == "dirichlet_multinomial"

    def _at_fit(self) -> tuple[Dirichlet, Floats]:
        estimate, order = self._estimate, np.roll(np.arange(self._n_parts), -1)
        model = Dirichlet(estimate.design, self._precision_design, order, self._counts)
        if self._precision is None:
            return model, model.at_precision(estimate.coef.ravel())
        return model, np.append(estimate.coef, self._precision.coef)

    def _precision_terms(self) -> Floats:
        if self._precision is None:
            return np.append(np.inf, np.zeros(self._precision_design.n_columns - 1))
        return self._precision.term_coef()[:, 0]

    @property
    def precision_coef(self) -> Labelled:
        import pandas as pd

        index = plain_index(self._precision_design.names)
        return pd.Series(self._precision_terms(), index, name=PRECISION)

    def _index(self) -> Any:
        terms = plain_index(self._precision_design.names, "term")
        return super()._index().append(product_index(plain_index([PRECISION], "part"), terms))

    def _unbiased_precision(self) -> Estimate | None:
        if self._precision is None or self._bias is None:
            return self._precision
        return replace(self._precision, coef=self._precision.coef - self._bias)

    def _summary(self, level: float) -> dict[str, Floats]:
        coef, estimate = self._precision_terms(), self._unbiased_precision()
        if estimate is None:
            own = dict.fromkeys(["stderr", "pvalue", "lower", "upper"], np.full(len(coef), np.nan))
        else:
            own = term_columns(estimate, level)
        own["coef"] = coef
        return {name: np.append(mean, own[name]) for name, mean in super()._summary(level).items()}

    @property
    def cov(self) -> Labelled:
        index, mean, size = self._index(), self._estimate.design, self._estimate.coef.size
        matrix = np.full((len(index), len(index)), np.nan)
        matrix[:size, :size] = self._estimate.term_covariance()
        if self._precision is not None and self._cross is not None:
            matrix[size:, size:] = self._precision.term_covariance()
            cross = self._precision_design.to_terms(self._cross) / self._precision_design.units
            for row, values in enumerate(cross, size):
                by_term = mean.to_terms(values.reshape(mean.n_columns, -1)) / mean.units
                matrix[row, :size] = matrix[:size, row] = by_term.T.ravel()
        return label(matrix, index, index)

    def _tests(self) -> list[tuple[Hashable, JointTest]]:
        own = self._unbiased_precision()
        found = [] if own is None else joint_tests(own, covariate_groups(own))
        return super()._tests() + [(f"{PRECISION}:{name}", test) for name, test in found]

    def _read_precision(self, precision: Data, workers: int | None) -> Covariates | None:
        return read_like(precision, "precision", self._precision_design.layout, workers)

    def _by_row(
        self,
        step: Callable[..., Floats],
        shape: tuple[int, ...],
        x: Data,
        y: Data,
        precision: Data,
        workers: int | None,
    ) -> tuple[Floats, Observations]:
        parts = read_table(y, "y", columns=self.part_names, n_columns=self._n_parts)
        check_response(parts, self._counts, workers)
        covariates = self._read(x, "x", workers).covariates
        rows = read_observations(
            covariates, y=parts, precision=self._read_precision(precision, workers)
        )
        width = self._precision_design.layout.width
        return self._map(rows, workers, step, shape, *self._at_fit(), width=width), rows

    @lazy_for_dask("precision", columns=lambda fit: None)
    def predict_precision(self, precision: Data = None, *, workers: int | None = None) -> Labelled:
        """The precision for each row of its predictors, or one number if it has none."""
        covariates = self._read_precision(precision, workers)
        if covariates is None:
            return float(np.exp(self._precision_terms()[0]))
        rows = read_observations(None, precision=covariates)
        if self._precision is None:
            return self._label_rows(np.full(rows.n_rows, np.inf), rows)
        source = self._rows(rows, workers, self._precision_design.layout.width)
        return self._label_rows(source.map(_precisions, (), *self._at_fit()), rows)

    def residuals(
        self, x: Data, y: Data, *, precision: Data = None, workers: int | None = None
    ) -> Labelled:
        """Pearson residuals, (m, D): each closed part less its mean, over its standard deviation.

        `precision` holds these rows' predictors of the precision, if the fit had any.
        """
        shape = (self._n_parts,)
        return self._label_rows(*self._by_row(_residuals, shape, x, y, precision, workers))

    def log_likelihood(
        self,
        x: Data,
        y: Data,
        *,
        precision: Data = None,
        by_row: bool = False,
        workers: int | None = None,
    ) -> Labelled:
        """The summed log-likelihood of given rows, or each row's with `by_row`.

        It is the density of the closed rows, which compares with that of `logratio_regression`, or
        the probability of the counts given their total. `precision` is as in `residuals`.
        """
        values, rows = self._by_row(_log_density, (), x, y, precision, workers)
        return (
            self._label_rows(values, rows) if read_flag(by_row, "by_row") else float(values.sum())
        )

    def __repr__(self) -> str:
        title = "Dirichlet-multinomial regression" if self._counts else "Dirichlet regression"
        limit = " (multinomial: no overdispersion)" if self._precision is None else ""
        return f"{self._describe(title + limit)}\nloglik {self.loglik:.6g}, AIC {self.aic:.6g}"
