"""What `glm` returns."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._fitting.inference import wald
from .._fitting.observations import Observations, read_observations
from .._fitting.result import (
    Group,
    RegressionResult,
    covariate_groups,
    frame,
    plain_index,
    row_index,
)
from .._fitting.training import Deferred, Training
from .._reduction.result import Reduction
from .._runtime.errors import InferenceWarning
from .._runtime.typing import Data, Floats, Labelled
from .._tables import read_flag, read_vector
from .._tables.deferral import lazy_for_dask
from .._tables.labels import label
from . import effects
from .coordinates import Coordinates
from .export import to_statsmodels
from .model import Model
from .new_rows import label_predictions, read_new_covariates, read_new_parts

Columns = dict[str, Floats]


def _contrast(model: Model, contrasts: effects.Contrasts, group: int, level: float) -> Columns:
    estimate, terms = model.estimate, model.terms
    assert terms.coordinates is not None
    rows = terms.change(estimate.design, contrasts(terms.coordinates), group)
    return wald(rows @ estimate.coef[:, 0], estimate.deviations(rows), estimate.df, level)


def _hull(own: Columns, full: Columns | None) -> Columns:
    """Keep the estimates of a truncated fit, but answer for the bias that truncation may cause."""
    if full is None:
        full = wald(own["coef"], np.full(len(own["coef"]), np.inf), None, 0.5)
    return {
        "coef": own["coef"],
        "stderr": np.maximum(own["stderr"], np.hypot(full["stderr"], full["coef"] - own["coef"])),
        "pvalue": np.maximum(own["pvalue"], full["pvalue"]),
        "lower": np.minimum(own["lower"], full["lower"]),
        "upper": np.maximum(own["upper"], full["upper"]),
    }


@dataclass(frozen=True, eq=False, repr=False)
class GLMResult(RegressionResult):
    """A fit from `glm`. Each table is a new copy, which is free to be edited.

    Attributes
    ----------
    coef, stderr, pvalues : Series
        The intercept, then the covariates, then the coordinates. The model's own standard errors
        use the expected information at the fitted dispersion.
    dispersion : float
        For counts, the variance is ``mean + dispersion * mean**2``, so Poisson fits have 0. For
        other families it is Pearson's scale: the unbiased residual variance, for "gaussian".
    loglik, aic : float
        As in R, `aic` counts an estimated dispersion as a parameter. Both are NaN where there is no
        true likelihood: with unequal weights, for an exact fit, and for a quasi-likelihood.
    family : str
    coords : str or None
    link_scale : "log", "logit" or None
        Under these, the exponential of an effect is a ratio of means, or of odds.
    cov, errors, df, n_rows, converged, n_iter
        See `RegressionResult`.
    """

    _model: Model = field(kw_only=True)
    # After truncated coordinates: the fit on all of them, or why there is none.
    _full: Deferred[Model | str] | None = field(kw_only=True)
    _loglik: Deferred[float] = field(kw_only=True)
    _training: Training = field(kw_only=True)

    @property
    def family(self) -> str:
        return self._model.family.name

    @property
    def link_scale(self) -> str | None:
        family = self._model.family
        return (
            "log"
            if family.has_log_link
            else "logit"
            if family.is_binary and family.is_canonical
            else None
        )

    @property
    def coords(self) -> str | None:
        coordinates = self._model.terms.coordinates
        return None if coordinates is None else coordinates.kind

    @property
    def dispersion(self) -> float:
        return self._model.family.dispersion(self._model.scale)

    @property
    def loglik(self) -> float:
        return self._loglik.get()

    @property
    def aic(self) -> float:
        family = self._model.family
        has_dispersion = family.estimates_scale or getattr(
            family, "estimates_overdispersion", False
        )
        return 2 * (len(self._estimate.coef) + has_dispersion - self.loglik)

    @property
    def reduction(self) -> Reduction | None:
        """The `pca` or `epca` behind the coordinates, if there is one, without its scores."""
        coordinates = self._model.terms.coordinates
        if coordinates is None or coordinates.reduction is None:
            return None
        return coordinates.reduction._without_scores()

    @property
    def part_names(self) -> tuple[Hashable, ...] | None:
        coordinates = self._model.terms.coordinates
        return None if coordinates is None else coordinates.part_names

    def _index(self) -> Any:
        return plain_index(self._estimate.design.names)

    def _label(self, values: Floats, name: str) -> Labelled:
        return label(values[:, 0], self._index(), name)

    def _groups(self) -> list[Group]:
        return self._model.terms.test_groups(
            self._estimate.design.layout, covariate_groups(self._estimate)
        )

    def _read(
        self, parts: Data, y: Data, covariates: Data, exposure: Data, by: Data, workers: int | None
    ) -> Observations:
        model = self._model
        encoding = model.estimate.design.layout.encoding
        table = read_new_parts(parts, model.terms.coordinates, covariates, workers)
        encoded = read_new_covariates(covariates, encoding, exposure, model.has_exposure, workers)
        response = None if y is None else read_vector(y, "y")
        if response is not None:
            model.family.check(response)
        counted = table or encoded or response
        groups = model.terms.read_groups(by, 1 if counted is None else counted.n_rows)
        return read_observations(encoded, table, response, exposure=exposure, by=groups)

    def _portable(self) -> "GLMResult":
        """For workers that only predict: pickling the rest could start a pass over the rows."""
        return replace(self, _full=None, _loglik=Deferred("loglik", Training(), None))

    @lazy_for_dask("parts", "covariates", "exposure", "by", columns=lambda fit: None)
    def predict(
        self,
        parts: Data = None,
        *,
        covariates: Data = None,
        exposure: Data = None,
        by: Data = None,
        link: bool = False,
        workers: int | None = None,
    ) -> Labelled:
        """The mean response of each new row, or with ``link=True`` its linear predictor.

        Frames are matched by column name. `covariates`, `exposure` and `by` are needed exactly if
        the fit had them; ``exposure=1`` gives rates. A single 1-d composition gives a float.
        """
        rows = self._read(parts, None, covariates, exposure, by, workers)
        eta = self._model.linear_predictor(rows, workers)
        return label_predictions(
            eta if read_flag(link, "link") else self._model.family.mean(eta), rows
        )

    def mean_interval(
        self,
        parts: Data = None,
        *,
        covariates: Data = None,
        exposure: Data = None,
        by: Data = None,
        link: bool = False,
        level: float = 0.95,
        workers: int | None = None,
    ) -> Labelled:
        """`predict` with a confidence interval, as a frame: mean, lower and upper.

        The interval is for the mean, and not for a new y. It is made on the scale of the link.
        """
        rows = self._read(parts, None, covariates, exposure, by, workers)

        def infer(model: Model) -> Columns:
            eta = model.linear_predictor(rows, workers)
            return wald(eta, model.deviations(rows, workers), model.estimate.df, level)

        found, family = self._infer(infer, self._full_model()), self._model.family
        mean, lower, upper = found["coef"], found["lower"], found["upper"]
        if not read_flag(link, "link"):
            mean, (lower, upper) = family.mean(mean), family.mean_limits(mean, lower, upper)
        return frame({"mean": mean, "lower": lower, "upper": upper}, row_index(rows.index))

    def residuals(
        self,
        parts: Data,
        y: Data,
        *,
        covariates: Data = None,
        exposure: Data = None,
        by: Data = None,
        workers: int | None = None,
    ) -> Labelled:
        """Pearson residuals: ``y - mean`` over the root of the family's variance function.

        As in R, a scale is not divided out, so those of "gaussian" are the plain residuals.
        """
        rows, family = self._read(parts, y, covariates, exposure, by, workers), self._model.family
        assert rows.y is not None
        mean = family.mean(self._model.linear_predictor(rows, workers))
        gap = rows.y.whole()[:, 0] - mean
        with np.errstate(divide="ignore", invalid="ignore"):  # a mean can round to its limit
            values = np.where(gap == 0, 0.0, gap / np.sqrt(family.variance(mean)))
        return label_predictions(values, rows)

    def log_likelihood(
        self,
        parts: Data,
        y: Data,
        *,
        covariates: Data = None,
        exposure: Data = None,
        by: Data = None,
        by_row: bool = False,
        workers: int | None = None,
    ) -> Labelled:
        """The log-likelihood of given rows at the fitted coefficients and dispersion.

        It is their sum, which on the fitted rows equals `loglik`, or each row's with `by_row`.
        """
        rows = self._read(parts, y, covariates, exposure, by, workers)
        values = self._model.log_densities(rows, workers)
        return (
            label_predictions(values, rows) if read_flag(by_row, "by_row") else float(values.sum())
        )

    def _full_model(self, stacklevel: int = 3) -> Model | None:
        full = None if self._full is None else self._full.get()
        if isinstance(full, str):
            warnings.warn(
                "The data cannot bound this effect, so its interval is infinite: the coordinates "
                f"are truncated, and the fit on all of them fails. {full}",
                InferenceWarning,
                stacklevel=stacklevel,
            )
            return None
        return full

    def _infer(self, infer: Callable[[Model], Columns], full: Model | None) -> Columns:
        own = infer(self._model)
        return own if self._full is None else _hull(own, None if full is None else infer(full))

    def _effects(
        self, make: Callable[[Coordinates, effects.Inference], Labelled], level: float
    ) -> Labelled:
        """A table of effects, for each group if there are any."""
        import pandas as pd

        terms = self._model.terms
        if terms.coordinates is None:
            raise ValueError("The fit has no composition, so its parts have no effects.")
        full = self._full_model(stacklevel=4)

        def in_group(group: int, contrasts: effects.Contrasts) -> Columns:
            return self._infer(lambda model: _contrast(model, contrasts, group, level), full)

        tables = [
            make(terms.coordinates, partial(in_group, g)) for g in range(len(terms.groups) or 1)
        ]
        if not terms.groups:
            return tables[0]
        joined = pd.concat(tables)
        groups = plain_index(terms.groups, terms.by).repeat(len(tables[0]))
        inner = [joined.index.get_level_values(i) for i in range(joined.index.nlevels)]
        return joined.set_axis(pd.MultiIndex.from_arrays([groups, *inner]))

    def part_effects(self, *, level: float = 0.95) -> Labelled:
        """The fit as ``sum(coef * log(parts))``, with coefficients that sum to zero.

        They depend neither on the basis nor on the order of the parts. Multiplying one part by c,
        with the ratios of the others fixed, adds ``coef * log(c)`` to the linear predictor. Only
        "ilr" and "pca" coordinates have this form.

        After fewer than D - 1 components, each interval also spans that of the ilr fit, and each
        p-value is the larger of the two.

        Returns
        -------
        A frame with a row for each part (within each group, after `by`): coef, stderr, pvalue,
        lower, upper, and pivot, the coefficient of that part's first pivot coordinate.

        Examples
        --------
        >>> parts = pd.DataFrame({"a": [1, 2, 4, 1], "b": [1, 1, 2, 3], "c": [2, 1, 1, 1]})
        >>> y = np.log(parts.a**3 / parts.b / parts.c**2)
        >>> cb.glm(parts, y, family="gaussian").part_effects()["coef"].round(6).to_dict()
        {'a': 3.0, 'b': -1.0, 'c': -2.0}
        """
        return self._effects(effects.part_effects, level)

    def reallocate(
        self,
        source: Hashable,
        target: Hashable,
        amount: Data,
        *,
        at: Data,
        level: float = 0.95,
        workers: int | None = None,
    ) -> Labelled:
        """The change in the linear predictor when `amount` moves from one part to another.

        With a log link, ``exp(effect)`` is the ratio of the means. After fewer than D - 1
        components, each interval also spans that of the ilr fit.

        Parameters
        ----------
        source, target : column name or position
            ``source=None`` takes from all other parts, in proportion to their sizes.
        amount : float or sequence
            In the units of `at`. A negative amount moves the other way.
        at : (D,) array, Series or dict
            The composition to start from.

        Returns
        -------
        A frame indexed by amount (within each group, after `by`): effect, lower, upper and
        feasible. A move is not feasible, and has NaN in its row, if it makes a part negative, or
        zero where the coordinates need logs, or under "nonzero" changes which parts are zero.

        Examples
        --------
        >>> parts = pd.DataFrame({"a": [1, 2, 4, 1], "b": [1, 1, 2, 3], "c": [2, 1, 1, 1]})
        >>> fit = cb.glm(parts, np.log2(parts.a / parts.b), family="gaussian")
        >>> fit.reallocate("b", "a", [10, 40], at=[30, 30, 40]).round(6)
                effect  lower  upper  feasible
        amount...
        10.0       1.0    1.0    1.0      True
        40.0       NaN    NaN    NaN     False
        """
        move = partial(
            effects.reallocate, source=source, target=target, amount=amount, at=at, workers=workers
        )
        return self._effects(move, level)

    def reallocations(
        self, amount: Data, *, at: Data, level: float = 0.95, workers: int | None = None
    ) -> Labelled:
        """`reallocate` for every ordered pair of parts, indexed by source and target.

        A sequence of amounts adds an inner level.
        """
        return self._effects(
            partial(effects.reallocations, amount=amount, at=at, workers=workers), level
        )

    def to_statsmodels(
        self, cov_type: str = "nonrobust", cov_kwds: Any = None, **options: Any
    ) -> Any:
        """The same model as a statsmodels result: OLS or WLS for "gaussian", and GLM otherwise.

        It has the fit's weights and frequencies, and a negative binomial dispersion is held at its
        fitted value. The arguments go to the model's ``fit``, so its covariance is that of
        `cov_type`, whatever the fit's `errors`. The data that were passed to `glm` are read again,
        and must be unchanged; a pickled fit has none.
        """
        observations = self._training.reread("to_statsmodels")
        return to_statsmodels(self._model, observations, cov_type, cov_kwds, options)

    def __repr__(self) -> str:
        on = "with no composition" if self.coords is None else f"on {self.coords} coordinates"
        measures = f"dispersion {self.dispersion:.6g}"
        if self._loglik.value is not None and not np.isnan(self._loglik.value):
            measures += f", log-likelihood {self.loglik:.8g}, AIC {self.aic:.8g}"
        table = self.summary().to_string(float_format="{:.4g}".format, max_rows=60)
        return f"GLM, {self.family}, {on}: {self._describe_errors()}\n{measures}\n{table}"
