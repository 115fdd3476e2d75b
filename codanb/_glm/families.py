"""The response distributions of `glm`, with their links: what each accepts, and its likelihood.

A row's log density is `saturated(y, scale) - half deviance / scale`. So that no fit depends on the
unit of y, `rows` gives the half deviance in multiples of `loss_unit`.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from .._kernels import counts, families, tweedie
from .._runtime.typing import Floats
from .._tables import Table, check_counts, conform, reject_cells


def check_size(y: Table, limit: float) -> None:
    largest = max(-float(y.values.min()), float(y.values.max()))
    if largest and not 1 / limit < largest < limit:
        raise ValueError(
            f"y reaches a size of {largest:g}, at which its variance cannot be computed. "
            "Express it in another unit."
        )


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    peer: Any = field(default=None, kw_only=True)  # the statsmodels family that was passed, if any
    loss_unit: float = field(default=1.0, kw_only=True)
    eta_unit: float = field(default=1.0, kw_only=True)  # a large change in the linear predictor

    is_binary: ClassVar[bool] = False
    has_log_link: ClassVar[bool] = True
    estimates_scale: ClassVar[bool] = False
    # Whether the Hessian is the expected information, whatever y is.
    is_canonical: ClassVar[bool] = False
    has_slow_density: ClassVar[bool] = False

    def check(self, y: Table) -> None:
        raise NotImplementedError

    def sized(self, typical: float) -> Self:
        """The family for a y of this typical size."""
        return self

    def rows(self, eta: Floats, y: Floats) -> Floats:
        """Each row's loss and its derivatives, laid out as in the kernels."""
        raise NotImplementedError

    def link(self, mean: float) -> float:
        return float(np.log(mean))

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def mean_limits(self, eta: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """An interval for the mean, from one around `eta`."""
        with np.errstate(over="ignore"):
            return self.mean(lower), self.mean(upper)

    def variance(self, mean: Floats) -> Floats:
        raise NotImplementedError

    def saturated(self, y: Floats, scale: float) -> Floats:
        """The log density of each y where the mean equals it; NaN if there is no density."""
        raise NotImplementedError

    def log_density(self, y: Floats, eta: Floats, scale: float) -> Floats:
        with np.errstate(all="ignore"):
            losses = self.rows(eta, y)[families.LOSS]
            return self.saturated(y, scale) - losses * (np.float64(self.loss_unit) / scale)

    def dispersion(self, scale: float) -> float:
        return scale

    @property
    def support(self) -> str:
        """Likelihoods can be compared only between families of one support."""
        return "whole numbers"

    def to_statsmodels(self, module: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Counts(Family):
    """The variance is `mean + overdispersion * mean**2`."""

    overdispersion: float = 0.0
    estimates_overdispersion: bool = False

    @property
    def is_canonical(self) -> bool:  # type: ignore[override]
        return not self.overdispersion

    def check(self, y: Table) -> None:
        check_counts(y)

    def rows(self, eta: Floats, y: Floats) -> Floats:
        if self.overdispersion:
            return counts.negbin_rows(eta, y, self.overdispersion)
        return families.power_rows(eta, y, 1.0, 1.0)

    def variance(self, mean: Floats) -> Floats:
        return mean + self.overdispersion * mean**2

    def saturated(self, y: Floats, scale: float) -> Floats:
        values, positions = distinct_counts(y)
        return -counts.count_terms(values, self.overdispersion)[0][positions]

    def dispersion(self, scale: float) -> float:
        return self.overdispersion

    def to_statsmodels(self, module: Any) -> Any:
        if self.overdispersion:
            return module.NegativeBinomial(alpha=self.overdispersion)
        return module.Poisson()


def distinct_counts(y: Floats) -> tuple[Floats, Any]:
    """Few values among which are all the counts, and where each count is among them."""
    largest = y.max()
    if largest < len(y) / 16:
        return np.arange(largest + 1), y.astype(np.intp)
    return np.unique(y, return_inverse=True)


@dataclass(frozen=True, eq=False)
class Binomial(Family):
    is_binary = is_canonical = True
    has_log_link = False

    def check(self, y: Table) -> None:
        if self.peer is None:
            remedy = "Code the outcome as 0 or 1, with one row for each trial or with frequencies."
            reject_cells(
                y, lambda v: (v != 0) & (v != 1), "a value other than 0 or 1 ({:g})", remedy
            )
        else:
            remedy = "Pass outcomes or proportions."
            reject_cells(y, lambda v: (v < 0) | (v > 1), "a value outside 0 to 1 ({:g})", remedy)

    def rows(self, eta: Floats, y: Floats) -> Floats:
        return families.logit_rows(eta, y)

    def link(self, mean: float) -> float:
        return float(np.log(mean) - np.log1p(-mean))

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-eta))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def saturated(self, y: Floats, scale: float) -> Floats:
        return np.where((y == 0) | (y == 1), 0.0, np.nan)

    def to_statsmodels(self, module: Any) -> Any:
        return module.Binomial()


@dataclass(frozen=True, eq=False)
class Tweedie(Family):
    """The variance is `scale * mean**power`. Power 2 is the gamma, and 3 the inverse Gaussian."""

    power: float = 2.0
    unit: float = 1.0
    estimates_scale = True

    @property
    def has_slow_density(self) -> bool:  # type: ignore[override]
        return 1 < self.power < 2

    @property
    def support(self) -> str:
        return "zeros and real numbers" if self.has_slow_density else "real numbers"

    def check(self, y: Table) -> None:
        if self.power >= 2:
            remedy = "This family needs positive values; Tweedie(var_power=1.5) allows zeros."
            reject_cells(y, lambda v: v <= 0, "a value that is not positive ({:g})", remedy)
        elif self.power > 0:
            reject_cells(y, lambda v: v < 0, "a negative value ({:g})", "This family allows none.")
        check_size(y, 10 ** (300 / max(1, abs(2 - self.power))))

    def sized(self, typical: float) -> Self:
        return replace(self, unit=typical, loss_unit=typical ** (2 - self.power))

    def rows(self, eta: Floats, y: Floats) -> Floats:
        return families.power_rows(eta, y, self.power, self.unit)

    def variance(self, mean: Floats) -> Floats:
        return np.abs(mean) ** self.power

    def saturated(self, y: Floats, scale: float) -> Floats:
        if not scale > 0 or not (self.power in (0, 3) or 1 < self.power <= 2):
            return np.full(len(y), np.nan)
        if self.power < 2 and self.power:
            return tweedie.saturated_log_density(conform(y), self.power, scale)
        level = -0.5 * np.log(2 * np.pi * scale)
        if self.power == 2:
            level -= counts.stirling_remainder(1 / scale)[0]
        return level - self.power / 2 * np.log(y) if self.power else np.full(len(y), level)

    def to_statsmodels(self, module: Any) -> Any:
        return module.Gamma(module.links.Log())


@dataclass(frozen=True, eq=False)
class Gaussian(Tweedie):
    power: float = 0.0
    has_log_link = False
    is_canonical = True

    def check(self, y: Table) -> None:
        check_size(y, 1e100)

    def sized(self, typical: float) -> Self:
        return self

    def rows(self, eta: Floats, y: Floats) -> Floats:
        out = np.ones((families.N_MEAN_ROWS, len(y)))
        out[families.SLOPE] = eta - y
        out[families.LOSS] = np.square(out[families.SLOPE]) / 2
        return out

    def link(self, mean: float) -> float:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def to_statsmodels(self, module: Any) -> Any:
        return module.Gaussian()
