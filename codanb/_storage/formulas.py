"""What is kept of a formula: its constants and levels, but nothing that could be evaluated."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from .archive import Tree
from .codecs import TEXT, Converted, Kind, Many, Pairs
from .labels import LABEL, LABELS


class _Contrasts(NamedTuple):
    levels: tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class StoredSpec:
    """Stands in for formulaic's `ModelSpec`, so that a new matrix is checked against the fit's."""

    required_variables: tuple[str, ...]
    levels: dict[str, tuple[Hashable, ...]]
    transform_state: dict[str, Any]

    evaluates = False

    @property
    def factor_contrasts(self) -> dict[Any, _Contrasts]:
        return {_Factor(name): _Contrasts(levels) for name, levels in self.levels.items()}

    def update(self, **_: Any) -> NoReturn:
        raise ValueError(
            "A loaded fit does not evaluate its formula, since a formula can run any code. Pass "
            "a ModelMatrix, as in model_spec.get_model_matrix(frame) with the model_spec of the "
            "fitted matrix, or a frame of the design's own columns."
        )

    @property
    def formula(self) -> NoReturn:
        raise ValueError(
            "The effects of a formula's variables need the formula, which a loaded fit does not "
            "evaluate, since a formula can run any code. Compute them before saving, or fit again."
        )


class _Factor(NamedTuple):
    expr: str


class _Constants:
    """The state of one transform, such as a spline's knots. Sequences come back as tuples."""

    name = "constants"

    def write(self, value: Any) -> Tree:
        if isinstance(value, Mapping):
            return {"mapping": _MAPPING.write(value)}
        if hasattr(value, "tolist"):
            return self.write(value.tolist())
        if isinstance(value, list | tuple):
            return [self.write(item) for item in value]
        return LABEL.write(value)

    def read(self, tree: Tree) -> Any:
        if isinstance(tree, dict) and "mapping" in tree:
            return _MAPPING.read(tree["mapping"])
        return Many(self).read(tree) if isinstance(tree, list) else LABEL.read(tree)


_MAPPING = Pairs(LABEL, _Constants())


def _without_formula(spec: Any) -> StoredSpec:
    levels = {factor.expr: tuple(state.levels) for factor, state in spec.factor_contrasts.items()}
    return StoredSpec(
        tuple(sorted(map(str, spec.required_variables))),
        dict(sorted(levels.items())),
        dict(sorted(spec.transform_state.items())),
    )


SPEC = Converted(
    object,
    Kind(
        "formula",
        StoredSpec,
        {
            "variables": ("required_variables", Many(TEXT)),
            "levels": Pairs(TEXT, LABELS),
            "constants": ("transform_state", _MAPPING),
        },
    ),
    _without_formula,
    lambda spec: spec,
)
