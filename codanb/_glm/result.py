"""What `glm` returns."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._fitting.inference import wald
from .._reduction.result import Reduction
from .._runtime.typing import Data, Floats, Labelled
from .._tables import check_fits_in_memory, read_grid, read_vector
from .._tables.covariates import Encoding
from .._tables.labels import label
from .coordinates import Coordinates
from .effects import coordinate_changes
from .families import Family, GaussianFamily
from .observations import Observations, read_observations

_MOST_SANDWICH_CONDITION = 1e5


class Model(NamedTuple):
    """What prediction and inference need, apart from the public fields that users may edit."""

    family: Family
    coordinates: Coordinates
    encoding: Encoding | None
    centre: Floats  # of the predictors; starting from it keeps their digits far from the origin
    centred_intercept: float
    slopes: Floats
    spread: Floats  # `spread @ spread.T` is the covariance of all coefficients
    df: int | None  # for Student's t, if the scale is estimated
    # The fitted rows, for statsmodels.
    predictors: Floats
    y: Floats
    offset: Floats | None
    index: Data

    def linear_predictor(self, predictors: Floats, offset: Floats) -> Floats:
        eta = offset + self.centred_intercept
        for row, centre, slope in zip(predictors, self.centre, self.slopes, strict=True):
            eta += (row - centre) * slope
        return eta

    def log_likelihood(
        self, y: Floats, eta: Floats, dispersion: float, workers: int | None
    ) -> float:
        free_share = 1 - len(self.spread) / len(self.y)
        return self.family.log_likelihood(y, eta, dispersion, free_share, workers)


@dataclass(frozen=True, eq=False, repr=False)
class GLMResult:
    """A fit from `glm`.

    Attributes
    ----------
    coef, stderr, pvalues : Series
        The intercept, then the covariates, then the coordinates. Standard errors use the expected
        information at the fitted dispersion. Tests use Student's t if the family estimates a
        scale, and the normal distribution otherwise.
    dispersion : float
        For counts, the variance is ``mean + dispersion * mean**2``, so Poisson fits have 0. For
        other families it is the scale: the unbiased residual variance, for "gaussian".
    loglik, aic : float
        As in R, `aic` counts an estimated dispersion as a parameter. Both are NaN for a family
        whose likelihood statsmodels cannot compute, such as Tweedie with a power above 2.
    family, coords : str
    n_rows : int
    converged : bool
    n_iter : int
    """

    coef: Labelled
    stderr: Labelled
    pvalues: Labelled
    dispersion: float
    loglik: float
    aic: float
    family: str
    coords: str
    n_rows: int
    converged: bool
    n_iter: int
    _model: Model = field(kw_only=True)

    @property
    def reduction(self) -> Reduction | None:
        """The `pca` or `epca` behind the coordinates, if there is one."""
        return self._model.coordinates.reduction

    @property
    def part_names(self) -> tuple[Hashable, ...] | None:
        return self._model.coordinates.part_names

    def predict(
        self,
        parts: Data,
        *,
        covariates: Data = None,
        exposure: Data = None,
        link: bool = False,
        workers: int | None = None,
    ) -> Labelled:
        """The mean response of each new row, or with ``link=True`` its linear predictor.

        Frames are matched by column name. `covariates` and `exposure` are needed exactly if the
        fit had them; ``exposure=1`` gives rates. A single 1-d composition gives a float.
        """
        rows, eta = self._linear_predictor(parts, None, covariates, exposure, workers)
        values = eta if link else self._model.family.mean(eta)
        if len(rows.parts.shape) == 1:
            return float(values[0])
        return values if rows.index is None else label(values, rows.index)

    def log_likelihood(
        self,
        parts: Data,
        y: Data,
        *,
        covariates: Data = None,
        exposure: Data = None,
        workers: int | None = None,
    ) -> float:
        """The summed log-likelihood of new rows, at the fitted coefficients and dispersion.

        On the fitted rows it equals `loglik`.
        """
        response = read_vector(y, "y")
        self._model.family.check(response)
        _, eta = self._linear_predictor(parts, response, covariates, exposure, workers)
        return self._model.log_likelihood(response.whole()[:, 0], eta, self.dispersion, workers)

    def _linear_predictor(
        self, parts: Data, y: Any, covariates: Data, exposure: Data, workers: int | None
    ) -> tuple[Observations, Floats]:
        model = self._model
        if (covariates is None) != (model.encoding is None):
            raise ValueError(
                "The fit has covariates. Pass the same columns as covariates=."
                if covariates is None
                else "The fit has no covariates. Leave them out, or fit again with them."
            )
        if (exposure is None) != (model.offset is None):
            raise ValueError(
                "The fit has an exposure. Pass exposure=, or exposure=1 for rates."
                if exposure is None
                else "The fit has no exposure. Leave it out, or fit again with it."
            )
        table = model.coordinates.read(parts, "parts")
        model.coordinates.check(table, workers)
        rows = read_observations(table, y, covariates, exposure, model.encoding)
        predictors = rows.predictors(model.coordinates.apply(table, workers))
        return rows, model.linear_predictor(predictors, rows.offset)

    def summary(self, *, level: float = 0.95) -> Labelled:
        """A frame with a row for each term: coef, stderr, pvalue, lower and upper."""
        import pandas as pd

        columns = wald(self.coef.to_numpy(), self.stderr.to_numpy(), self._model.df, level)
        return pd.DataFrame(columns, index=self.coef.index)

    def _contrasts(self, weights: Floats, level: float) -> dict[str, Floats]:
        """Inference for rows of weights on the coordinates' coefficients."""
        model, count = self._model, weights.shape[1]
        estimate = np.einsum("ik,k->i", weights, model.slopes[-count:])
        spread = np.einsum("ik,kj->ij", weights, model.spread[-count:])
        return wald(estimate, np.linalg.norm(spread, axis=1), model.df, level)

    def part_effects(self, *, level: float = 0.95) -> Labelled:
        """The fit as ``sum(coef * log(parts))``, with coefficients that sum to zero.

        They depend neither on the basis nor on the order of the parts. Multiplying one part by c,
        with the ratios of the others fixed, adds ``coef * log(c)`` to the linear predictor. Only
        "ilr" and "pca" coordinates have this form.

        Returns
        -------
        A frame with a row for each part: coef, stderr, pvalue, lower and upper.

        Examples
        --------
        >>> parts = pd.DataFrame({"a": [1, 2, 4, 1], "b": [1, 1, 2, 3], "c": [2, 1, 1, 1]})
        >>> y = np.log(parts.a**3 / parts.b / parts.c**2)
        >>> cb.glm(parts, y, family="gaussian").part_effects()["coef"].round(6).to_dict()
        {'a': 3.0, 'b': -1.0, 'c': -2.0}
        """
        import pandas as pd

        coordinates = self._model.coordinates
        if not coordinates.is_log_contrast:
            raise ValueError(
                f"{self.coords!r} coordinates are not linear in the logs of the parts, so no part "
                "has a single coefficient. Use reallocate, which works for all coordinates."
            )
        basis = coordinates.to_parts(np.eye(len(coordinates.terms)))
        names = coordinates.part_names or range(coordinates.n_parts)
        index = pd.Index(list(names), name="part", tupleize_cols=False)
        return pd.DataFrame(self._contrasts(basis.T, level), index=index)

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

        With a log link, ``exp(effect)`` is the ratio of the means. Intervals come from the delta
        method, and take a fitted reduction as given.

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
        A frame indexed by amount: effect, lower, upper and feasible. A move is not feasible, and
        has NaN in its row, if it makes a part negative, or zero where the coordinates need logs.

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
        import pandas as pd

        amounts, _ = read_grid(amount, "amount")
        coordinates = self._model.coordinates
        size = (4, len(amounts), coordinates.n_parts + len(self.coef))
        check_fits_in_memory(size, "The moves", "Pass fewer amounts.")
        changes, feasible = coordinate_changes(coordinates, source, target, amounts, at, workers)
        found = self._contrasts(changes, level)
        values = np.full((len(amounts), 3), np.nan)
        values[feasible] = np.column_stack([found["coef"], found["lower"], found["upper"]])
        frame = label(values, pd.Index(amounts, name="amount"), ["effect", "lower", "upper"])
        return frame.assign(feasible=feasible)

    def to_statsmodels(
        self, cov_type: str = "nonrobust", cov_kwds: Any = None, **options: Any
    ) -> Any:
        """The same model as a statsmodels result: OLS for "gaussian", and GLM otherwise.

        A negative binomial dispersion is held at its fitted value. All arguments go to the model's
        ``fit``: for example ``cov_type="cluster", cov_kwds={"groups": site}``.
        """
        from statsmodels.genmod.generalized_linear_model import GLM
        from statsmodels.regression.linear_model import OLS

        model = self._model
        terms = np.vstack([np.ones(self.n_rows), model.predictors]).T
        exog = label(terms, model.index, [str(name) for name in self.coef.index])
        endog = label(model.y.copy(), model.index, "y")
        if isinstance(model.family, GaussianFamily):
            peer = OLS(endog, exog)
        else:
            family = model.family.to_statsmodels(self.dispersion)
            offset = None if model.offset is None else model.offset.copy()
            peer = GLM(endog, exog, family=family, offset=offset)
            options = {"start_params": self.coef.to_numpy(copy=True), **options}
            options.setdefault("use_t", True if model.df else None)
        # Its least squares would silently drop directions of a design this badly scaled, and its
        # sandwiches, which square the condition number, would lose their digits sooner still.
        if np.linalg.matrix_rank(terms, rtol=1e-14) < len(self.coef) or (
            cov_type != "nonrobust"
            and np.linalg.cond(terms / np.abs(terms).max(axis=0)) > _MOST_SANDWICH_CONDITION
        ):
            raise ValueError(
                "statsmodels cannot solve this design, whose covariates are of extreme size or far "
                "from zero. Centre and rescale them, and fit again."
            )
        return peer.fit(cov_type=cov_type, cov_kwds=cov_kwds, **options)

    def __repr__(self) -> str:
        status = "" if self.converged else ", NOT converged"
        return (
            f"GLM, {self.family}, on {self.coords} coordinates: {self.n_rows:,} rows{status}\n"
            f"dispersion {self.dispersion:.6g}, log-likelihood {self.loglik:.8g}, "
            f"AIC {self.aic:.8g}\n"
            + self.summary().to_string(float_format="{:.4g}".format, max_rows=60)
        )
