"""The response distributions of `glm`: what each accepts, how it is fitted, and its likelihood."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._fitting.count_fit import CountModel, Counts
from .._fitting.design import Design, least_squares
from .._fitting.kl_fit import fit_kl
from .._fitting.newton import MAX_ITERATIONS, Expansion, inverse_root, minimise
from .._runtime.typing import Floats
from .._tables import Table, check_counts, read_table, reject_cells
from .._tables.containers import is_instance

NAMES = ("negbin", "poisson", "gaussian", "binomial")
_FAMILIES = "statsmodels.genmod.families.family"
_LINKS = "statsmodels.genmod.families.links"


class Estimate(NamedTuple):
    """A fit on the design. `root.T @ root` is the covariance of `coef`."""

    coef: Floats
    root: Floats
    dispersion: float
    converged: bool = True
    n_iter: int = 0


@dataclass(frozen=True, eq=False)
class CountFamily:
    name: str
    has_log_link = True
    is_binary = False
    estimates_scale = False

    @property
    def n_extra_parameters(self) -> int:
        return int(self.name == "negbin")

    def check(self, y: Table) -> None:
        check_counts(y)

    def fit(self, design: Design, y: Table, offset: Floats) -> Estimate:
        model = CountModel(design, design.matrix(0, y.n_rows), y, offset)
        minimum, dispersion = (
            model.fit_negbin() if self.name == "negbin" else (model.fit_poisson(), 0.0)
        )
        root = inverse_root(model.information(minimum.point, dispersion))
        return Estimate(minimum.point, root, dispersion, minimum.converged, minimum.n_iter)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def log_likelihood(
        self, y: Floats, eta: Floats, dispersion: float, _: float, workers: int | None
    ) -> float:
        return -float(Counts(y, workers).losses(eta, np.array([dispersion]))[0])

    def to_statsmodels(self, dispersion: float) -> Any:
        from statsmodels.genmod import families

        return families.NegativeBinomial(alpha=dispersion) if dispersion else families.Poisson()


@dataclass(frozen=True, eq=False)
class GaussianFamily:
    name = "gaussian"
    has_log_link = False
    is_binary = False
    estimates_scale = True
    n_extra_parameters = 1

    def check(self, y: Table) -> None:
        largest = np.abs(y.whole()).max()
        if largest and not 1e-100 < largest < 1e100:
            raise ValueError(
                f"y reaches a size of {largest:g}, at which its variance cannot be computed. "
                "Express it in another unit."
            )

    def fit(self, design: Design, y: Table, offset: Floats) -> Estimate:
        solution = least_squares(design, y, of_log_ratios=False)
        assert solution is not None  # y has been checked
        coef, squares, root = solution
        variance = float(squares[0]) / (y.n_rows - design.n_terms)
        return Estimate(coef[0], root * np.sqrt(variance), variance)

    def mean(self, eta: Floats) -> Floats:
        return eta

    def log_likelihood(
        self, y: Floats, eta: Floats, dispersion: float, free_share: float, _: int | None
    ) -> float:
        """At the maximum-likelihood variance, which is `free_share` of the unbiased one."""
        variance = dispersion * free_share
        if not variance:  # an exact fit
            return np.inf if np.allclose(y, eta, 1e-12, 1e-12 * np.abs(y).max()) else -np.inf
        with np.errstate(over="ignore"):
            misfit = np.square(y - eta).sum() / variance
        return -0.5 * float(misfit + len(y) * np.log(2 * np.pi * variance))


@dataclass(frozen=True, eq=False)
class StatsmodelsFamily:
    name: str
    family: Any

    def _is(self, *kinds: str) -> bool:
        return any(is_instance(self.family, _FAMILIES, kind) for kind in kinds)

    @property
    def has_log_link(self) -> bool:
        return is_instance(self.family.link, _LINKS, "Log")

    @property
    def _has_logit_link(self) -> bool:
        return type(self.family.link).__name__ == "Logit"  # the other links are its subclasses

    @property
    def is_binary(self) -> bool:
        return self._is("Binomial")

    @property
    def estimates_scale(self) -> bool:
        return not self._is("Binomial", "Poisson", "NegativeBinomial")

    @property
    def n_extra_parameters(self) -> int:
        return int(self.estimates_scale)

    def check(self, y: Table) -> None:
        power = self.family.var_power if self._is("Tweedie") else 0
        if self.name == "binomial":
            remedy = "Code the outcome as 0 or 1, with one row for each trial."
            reject_cells(
                y, lambda v: (v != 0) & (v != 1), "a value other than 0 or 1 ({:g})", remedy
            )
        elif self.is_binary:
            remedy = "Pass outcomes or proportions."
            reject_cells(y, lambda v: (v < 0) | (v > 1), "a value outside 0 to 1 ({:g})", remedy)
        elif self._is("Poisson", "NegativeBinomial"):
            check_counts(y)
        elif self._is("Gamma", "InverseGaussian") or power >= 2:
            remedy = "This family needs positive values; Tweedie(var_power=1.5) allows zeros."
            reject_cells(y, lambda v: v <= 0, "a value that is not positive ({:g})", remedy)
        elif power >= 1:
            reject_cells(y, lambda v: v < 0, "a negative value ({:g})", "This family allows none.")

    def fit(self, design: Design, y: Table, offset: Floats) -> Estimate:
        from statsmodels.genmod.generalized_linear_model import GLM

        matrix, values = design.matrix(0, y.n_rows), y.whole()[:, 0]
        start, is_finite = self._check_separation(design, matrix, y, offset)
        if start is not None and self.has_log_link and self._variance_power not in (None, 1):
            start = self._damped_start(matrix, values, offset)
        typical = np.abs(values).mean() or 1.0
        tolerance = 1e-10 * abs(float(typical * self.family.link.deriv(np.array(typical))))
        model = GLM(values, matrix.T, family=self.family, offset=offset, hasconst=True)
        try:
            with np.errstate(all="ignore"):  # what matters is checked below
                result = model.fit(start, MAX_ITERATIONS, tol=tolerance, tol_criterion="params")
                weights = self.family.weights(result.mu)
            failed = not np.isfinite(weights).all() or self._out_of_range(result.mu).any()
        except ValueError:  # its iterations left the range
            failed = True
        if failed:
            raise ValueError(
                f"The {self.name} fit has means outside the family's range. Give the family a link "
                "that keeps them inside, such as Log(), and look for categories with no events."
            )
        root = inverse_root((matrix * weights) @ matrix.T) * np.sqrt(result.scale)
        dispersion = result.scale
        if self._is("Poisson", "NegativeBinomial"):
            dispersion = getattr(self.family, "alpha", 0.0)
        n_iter = result.fit_history["iteration"]
        converged = is_finite and bool(result.converged)
        return Estimate(result.params, root, float(dispersion), converged, n_iter)

    @property
    def _variance_power(self) -> float | None:
        powers = {"Gamma": 2, "InverseGaussian": 3, "Tweedie": getattr(self.family, "var_power", 0)}
        return next((power for kind, power in powers.items() if self._is(kind)), None)

    def _out_of_range(self, mean: Floats) -> Any:
        least, most = -np.inf if self._is("Gaussian") else 0, 1 if self.is_binary else np.inf
        return ~((least <= mean) & (mean <= most))

    def _damped_start(self, matrix: Floats, y: Floats, offset: Floats) -> Floats:
        """The optimum under a log link. statsmodels' undamped steps overshoot it on skewed data."""
        power, unit = self._variance_power or 0, y.mean()
        y = y / unit

        def integral(eta: Floats, exponent: float) -> Floats:
            return np.expm1(exponent * eta) / exponent if exponent else eta

        def expand(coef: Floats) -> Expansion:
            eta = coef @ matrix + offset
            fitted, observed = np.exp((2 - power) * eta), y * np.exp((1 - power) * eta)
            loss = (integral(eta, 2 - power) - y * integral(eta, 1 - power)).sum()
            curvature = (2 - power) * fitted - (1 - power) * observed
            return Expansion(loss, matrix @ (fitted - observed), (matrix * curvature) @ matrix.T)

        start = np.zeros(len(matrix))
        start[0] = -np.logaddexp.reduce(offset) + np.log(len(y))
        with np.errstate(all="ignore"):  # a step that overflows is halved
            coef = minimise(expand, start, len(y)).point
        coef[0] += np.log(unit)
        return coef

    def _check_separation(
        self, design: Design, matrix: Floats, y: Table, offset: Floats
    ) -> tuple[Floats | None, bool]:
        """statsmodels reports separated data as converged, so try a logit or Poisson fit first.

        Separation does not depend on the variance. Returns a start, if that fit has the right link,
        and whether it converged.
        """
        values = y.whole()
        if self.is_binary:
            outcomes = read_table(np.hstack([1 - values, values]), "outcomes")
            outcomes.index = y.index
            loss, minimum = fit_kl(design, outcomes)
            logit = np.diff(loss.coef(minimum.point), axis=0)[0]
            return logit if self._has_logit_link else None, minimum.converged
        if self.has_log_link and values.min() >= 0:
            minimum = CountModel(design, matrix, y, offset).fit_poisson()
            return minimum.point, minimum.converged
        return None, True

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore" if self.is_binary else None, invalid="ignore"):
            mean = np.asarray(self.family.fitted(eta))
        if (outside := self._out_of_range(mean)).any():
            raise ValueError(
                f"The {self.name} fit gives row {outside.argmax()} a mean outside the family's "
                f"range ({mean[outside.argmax()]:g}). Use a link such as Log()."
            )
        return mean

    def log_likelihood(
        self, y: Floats, eta: Floats, dispersion: float, free_share: float, _: int | None
    ) -> float:
        if self._is("Gaussian"):
            return GaussianFamily().log_likelihood(y, self.mean(eta), dispersion, free_share, None)
        if self.is_binary and self._has_logit_link and np.isin(y, (0, 1)).all():
            return -float(np.logaddexp(0, (1 - 2 * y) * eta).sum())  # statsmodels clips this
        scale = dispersion if self.estimates_scale else 1.0
        return float(self.family.loglike(y, self.mean(eta), scale=scale))

    def to_statsmodels(self, dispersion: float) -> Any:
        return copy.deepcopy(self.family)


Family = CountFamily | GaussianFamily | StatsmodelsFamily


def read_family(family: Any) -> Family:
    if is_instance(family, _FAMILIES, "Family"):
        name = f"{type(family).__name__}({type(family.link).__name__})"
        return StatsmodelsFamily(name, copy.deepcopy(family))
    if not isinstance(family, str) or family not in NAMES:
        raise ValueError(
            f"family must be one of {', '.join(map(repr, NAMES))}, or an instance of a statsmodels "
            f"family such as Gamma(link=Log()); got {family!r:.80}."
        )
    if family == "binomial":
        from statsmodels.genmod.families import Binomial

        return StatsmodelsFamily(family, Binomial())
    return GaussianFamily() if family == "gaussian" else CountFamily(family)
