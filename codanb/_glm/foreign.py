"""Families by name or from statsmodels. Those without a kernel lend their variance and link."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._kernels.families import CURVATURE, EXPECTED, LOSS, N_MEAN_ROWS, SLOPE
from .._runtime.typing import Floats
from .._tables import Table
from .._tables.columns import is_instance
from .families import Binomial, Counts, Family, Gaussian, Tweedie, check_size

_NAMED = {
    "negbin": Counts("negbin", estimates_overdispersion=True),
    "poisson": Counts("poisson"),
    "gaussian": Gaussian("gaussian"),
    "binomial": Binomial("binomial"),
    "gamma": Tweedie("gamma"),
}
_FAMILIES = "statsmodels.genmod.families.family"
_LINKS = "statsmodels.genmod.families.links"
_DIFFERENCE_STEP = 1e-5
_LEAST_ROOM = 1e-8


def _log_chances(link: Any, eta: Floats, mean: Floats) -> tuple[Floats, Floats, Floats, Any]:
    """The logs of the mean, of 1 less it, and of its slope's size; and that slope's sign.

    statsmodels clips chances near 0 and 1, after which an outlier would count for nothing.
    """
    if is_instance(link, _LINKS, "CDFLink"):
        return link.dbn.logcdf(eta), link.dbn.logsf(eta), link.dbn.logpdf(eta), 1.0
    if is_instance(link, _LINKS, "CLogLog") or is_instance(link, _LINKS, "LogLog"):
        mirrored = is_instance(link, _LINKS, "LogLog")
        log_hazard = -eta if mirrored else eta
        hazard = np.exp(log_hazard)
        event = np.where(hazard > 1e-300, np.log(-np.expm1(-hazard)), log_hazard)
        return (*((-hazard, event) if mirrored else (event, -hazard)), log_hazard - hazard, 1.0)
    change = link.inverse_deriv(eta)
    return np.log(mean), np.log1p(-mean), np.log(np.abs(change)), np.sign(change)


def _binary_terms(link: Any, eta: Floats, mean: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    log_one, log_zero, log_change, sign = _log_chances(link, eta, mean)
    # Far in a tail, a rate that is 0 over 0 belongs to an outcome that is certain.
    of_one, of_zero = (np.nan_to_num(np.exp(log_change - logs)) for logs in (log_one, log_zero))
    loss = -np.where(y > 0, y * log_one, 0.0) - np.where(y < 1, (1 - y) * log_zero, 0.0)
    return loss, sign * ((1 - y) * of_zero - y * of_one), of_one * of_zero


@dataclass(frozen=True, eq=False)
class Foreign(Family):
    """Rows use only the link's inverse: elsewhere statsmodels clips means near 0."""

    distribution: Family | None = None  # None for a family of the user's own

    @property
    def is_binary(self) -> bool:  # type: ignore[override]
        return is_instance(self.peer, _FAMILIES, "Binomial")

    @property
    def has_log_link(self) -> bool:  # type: ignore[override]
        return is_instance(self.peer.link, _LINKS, "Log")

    @property
    def estimates_scale(self) -> bool:  # type: ignore[override]
        fixed = ("Binomial", "Poisson", "NegativeBinomial")
        return not any(is_instance(self.peer, _FAMILIES, kind) for kind in fixed)

    @property
    def has_slow_density(self) -> bool:  # type: ignore[override]
        return self.distribution is not None and self.distribution.has_slow_density

    @property
    def support(self) -> str:
        return "values of its own" if self.distribution is None else self.distribution.support

    @property
    def _range(self) -> tuple[float, float]:
        is_signed = self.distribution is None or getattr(self.distribution, "power", 1) == 0
        return (0, 1) if self.is_binary else (-np.inf if is_signed else 0, np.inf)

    def check(self, y: Table) -> None:
        if self.distribution is not None:
            self.distribution.check(y)
        check_size(y, 1e30)

    def sized(self, typical: float) -> Self:
        if self.is_binary:
            return self
        slope = float(self.peer.link.inverse_deriv(np.array([self.link(typical)]))[0])
        variance = float(self.variance(np.array([typical]))[0])
        return replace(self, eta_unit=abs(typical / slope), loss_unit=typical**2 / variance)

    def link(self, mean: float) -> float:
        with np.errstate(all="ignore"):
            return float(np.log(mean) if self.has_log_link else self.peer.link(np.array([mean]))[0])

    def _inverse(self, eta: Floats) -> Floats:
        """NaN outside the family's range."""
        least, most = self._range
        with np.errstate(all="ignore"):
            mean = np.asarray(self.peer.link.inverse(eta), np.float64)
        inside = (least <= mean) & (mean <= most)
        if least == 0 and is_instance(self.peer.link, _LINKS, "Power"):
            inside &= eta >= 0  # a square root link would turn back at 0
        return np.where(inside, mean, np.nan)

    def _terms(self, eta: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """The loss, its slope, and its expected curvature."""
        mean = self._inverse(eta)
        if self.is_binary:
            return _binary_terms(self.peer.link, eta, mean, y)
        change = self.peer.link.inverse_deriv(eta)
        weight = change / self.variance(mean) / self.loss_unit
        loss = np.square(self.peer.resid_dev(y, mean)) / (2 * self.loss_unit)
        return loss, (mean - y) * weight, change * weight

    def is_at_edge(self, eta: Floats) -> bool:
        """Whether some mean has no room left in the family's range."""
        room = _LEAST_ROOM * self.eta_unit
        return any(np.isnan(self._inverse(eta + shift)).any() for shift in (-room, room))

    def rows(self, eta: Floats, y: Floats) -> Floats:
        out, step = np.empty((N_MEAN_ROWS, len(y))), _DIFFERENCE_STEP * self.eta_unit
        out[LOSS], out[SLOPE], out[EXPECTED] = self._terms(eta, y)
        observed = (self._terms(eta + step, y)[1] - self._terms(eta - step, y)[1]) / (2 * step)
        out[CURVATURE] = np.where(np.isfinite(observed), observed, out[EXPECTED])
        return out

    def mean(self, eta: Floats) -> Floats:
        mean = self._inverse(eta)
        if (outside := np.isnan(mean)).any():
            raise ValueError(
                f"The {self.name} fit gives row {outside.argmax()} a mean outside the family's "
                "range. Use a link such as Log()."
            )
        return mean

    def mean_limits(self, eta: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """An end that leaves the range, or passes a pole of the link, becomes the range's own."""
        least, most = self._range
        mean, rises = self._inverse(eta), self.peer.link.inverse_deriv(eta) > 0
        below = self._inverse(np.where(rises, lower, upper))
        above = self._inverse(np.where(rises, upper, lower))
        return np.where(below <= mean, below, least), np.where(above >= mean, above, most)

    def variance(self, mean: Floats) -> Floats:
        return self.peer.variance(mean)

    def saturated(self, y: Floats, scale: float) -> Floats:
        if self.distribution is None:  # nothing says whether its likelihood is a true one
            return np.full(len(y), np.nan)
        return self.distribution.saturated(y, scale)

    def dispersion(self, scale: float) -> float:
        return scale if self.distribution is None else self.distribution.dispersion(scale)


def _distribution(peer: Any, name: str) -> Family | None:
    """Ours for statsmodels' own family, with our link."""
    kind = type(peer).__name__ if type(peer).__module__ == _FAMILIES else None
    power = {"Gaussian": 0, "Gamma": 2, "InverseGaussian": 3}.get(kind or "")
    power = peer.var_power if kind == "Tweedie" else power
    if power is not None:
        return (Tweedie if power else Gaussian)(name, float(power), peer=peer)
    if kind in ("Poisson", "NegativeBinomial"):
        return Counts(name, float(getattr(peer, "alpha", 0.0)), peer=peer)
    return Binomial(name, peer=peer) if kind == "Binomial" else None


def _shares_link(ours: Family, link: Any) -> bool:
    if isinstance(ours, Gaussian):
        return is_instance(link, _LINKS, "Power") and link.power == 1
    if isinstance(ours, Binomial):
        return type(link).__name__ == "Logit"  # the other links for shares are its subclasses
    return type(link).__name__ == "Log" and getattr(ours, "power", 1) >= 1


def read_family(family: Any) -> Family:
    if is_instance(family, _FAMILIES, "Family"):
        peer, name = copy.deepcopy(family), f"{type(family).__name__}({type(family.link).__name__})"
        if is_instance(peer, _FAMILIES, "Binomial"):
            peer.n = 1  # a fit to grouped data leaves its numbers of trials here
        ours = _distribution(peer, name)
        if ours is not None and _shares_link(ours, peer.link):
            return ours
        return Foreign(name, ours, peer=peer)
    if not isinstance(family, str) or family not in _NAMED:
        raise ValueError(
            f"family must be one of {', '.join(map(repr, _NAMED))}, or an instance of a "
            f"statsmodels family such as Tweedie(var_power=1.5); got {family!r:.80}."
        )
    return _NAMED[family]
