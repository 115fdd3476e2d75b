"""The families of `glm`. Those of statsmodels are stored by a closed list of names."""

from typing import Any, NamedTuple

from .._glm.families import Binomial, Counts, Gaussian, Tweedie
from .._glm.foreign import Foreign
from .codecs import FLAG, NUMBER, TEXT, Choice, Converted, Fields, Kind, Maybe, OneOf, Pairs

# For each of our names, the class in statsmodels and its parameters.
_FAMILIES = {
    "binomial": ("Binomial",),
    "gamma": ("Gamma",),
    "gaussian": ("Gaussian",),
    "inverse_gaussian": ("InverseGaussian",),
    "negative_binomial": ("NegativeBinomial", "alpha"),
    "poisson": ("Poisson",),
    "tweedie": ("Tweedie", "var_power", "eql"),
}
_LINKS = {
    "cauchy": ("Cauchy",),
    "cloglog": ("CLogLog",),
    "identity": ("Identity",),
    "inverse": ("InversePower",),
    "inverse_squared": ("InverseSquared",),
    "log": ("Log",),
    "log_complement": ("LogC",),
    "logit": ("Logit",),
    "loglog": ("LogLog",),
    "negative_binomial": ("NegativeBinomial", "alpha"),
    "normal_cdf": ("CDFLink",),
    "power": ("Power", "power"),
    "probit": ("Probit",),
    "sqrt": ("Sqrt",),
}
_PACKAGE = "statsmodels.genmod.families."
# A statsmodels model writes its rows' numbers of trials into `n`.
_INCIDENTAL = ("_check_link", "_link", "n")


class _Peer(NamedTuple):
    family: str
    family_parameters: dict[str, float]
    link: str
    link_parameters: dict[str, float]


def _refusal(what: str) -> ValueError:
    return ValueError(
        f"The fit cannot be saved, because {what}, and a file holds no code. Fit with one of "
        "statsmodels' own families and links, or use pickle."
    )


def _identify(item: Any, known: dict[str, Any], role: str) -> tuple[str, dict[str, float]]:
    kind = type(item)
    if kind.__module__.startswith(_PACKAGE):
        kind = kind.__mro__[1] if kind.__name__.islower() else kind  # a link's deprecated name
        for name, (class_name, *parameters) in known.items():
            if kind.__name__ == class_name:
                return name, {parameter: getattr(item, parameter) for parameter in parameters}
    raise _refusal(f"its {role}, {kind.__name__}, is not one of statsmodels' own")


def _state(item: Any) -> dict[str, Any]:
    def describe(value: Any) -> Any:
        if type(value).__module__.startswith(_PACKAGE):
            return type(value), _state(value)
        return value if isinstance(value, int | float) or hasattr(value, "dtype") else type(value)

    return {key: describe(value) for key, value in vars(item).items() if key not in _INCIDENTAL}


def _take_apart(peer: Any) -> _Peer:
    stored = _Peer(*_identify(peer, _FAMILIES, "family"), *_identify(peer.link, _LINKS, "link"))
    rebuilt = _rebuild(stored)
    if (_state(peer), _state(peer.link)) != (_state(rebuilt), _state(rebuilt.link)):
        raise _refusal("its family or link has been given a variance or distribution of its own")
    return stored


def _rebuild(peer: _Peer) -> Any:
    from statsmodels.genmod import families

    link = getattr(families.links, _LINKS[peer.link][0])(**peer.link_parameters)
    family = getattr(families, _FAMILIES[peer.family][0])
    return family(link=link, check_link=False, **peer.family_parameters)


def _has_its_parameters(peer: _Peer) -> bool:
    given = tuple(peer.family_parameters), tuple(peer.link_parameters)
    return given == (_FAMILIES[peer.family][1:], _LINKS[peer.link][1:])


_PEER = Converted(
    object,
    Kind(
        "statsmodels_family",
        _Peer,
        {
            "family": Choice(*_FAMILIES),
            "family_parameters": Pairs(TEXT, NUMBER),
            "link": Choice(*_LINKS),
            "link_parameters": Pairs(TEXT, NUMBER),
        },
        agrees=_has_its_parameters,
    ),
    _take_apart,
    _rebuild,
)

_SHARED: Fields = {
    "name": TEXT,
    "statsmodels": ("peer", Maybe(_PEER)),
    "loss_unit": NUMBER,
    "link_unit": ("eta_unit", NUMBER),
}
_POWER: Fields = _SHARED | {"power": NUMBER, "response_unit": ("unit", NUMBER)}
_OWN = (
    Kind(
        "count_family",
        Counts,
        _SHARED | {"overdispersion": NUMBER, "estimates_overdispersion": FLAG},
    ),
    Kind("binomial_family", Binomial, _SHARED),
    Kind("tweedie_family", Tweedie, _POWER),
    Kind("gaussian_family", Gaussian, _POWER),
)
FAMILY = OneOf(
    *_OWN,
    Kind(
        "family_with_other_link",
        Foreign,
        _SHARED | {"statsmodels": ("peer", _PEER), "distribution": OneOf(*_OWN)},
    ),
)
