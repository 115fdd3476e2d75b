"""How each type of field is written to a tree and read back. Reading checks the type."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from .._fitting.training import Deferred, Training
from .archive import Damaged, Tree


class Codec(Protocol):
    @property
    def name(self) -> str:
        """The type, as the format's description gives it."""

    def write(self, value: Any) -> Tree: ...

    def read(self, tree: Tree) -> Any: ...


def expect(holds: Any, what: str, tree: Tree) -> None:
    if not holds:
        raise Damaged(f"expected {what}; found {tree!r:.60}")


@dataclass(frozen=True)
class Plain:
    name: str
    type: type

    def write(self, value: Any) -> Tree:
        return self.type(value)

    def read(self, tree: Tree) -> Any:
        expect(type(tree) is self.type, self.name, tree)
        return tree


TEXT, FLAG, INTEGER = Plain("text", str), Plain("flag", bool), Plain("integer", int)


class _Number:
    """Python writes a float with all its bits, but JSON has no words for those not finite."""

    name = "number"

    def write(self, value: Any) -> Tree:
        if isinstance(value, int | np.integer):
            return int(value)
        return float(value) if np.isfinite(value) else {"float": repr(float(value))}

    def read(self, tree: Tree) -> Any:
        if isinstance(tree, dict) and str(tree.get("float")) in ("nan", "inf", "-inf"):
            return float(tree["float"])
        expect(type(tree) in (int, float), self.name, tree)
        return tree


NUMBER = _Number()


class Choice:
    def __init__(self, *choices: str) -> None:
        self.choices, self.name = choices, " | ".join(map(repr, choices))

    def write(self, value: str) -> Tree:
        assert value in self.choices, f"the format has no word for {value!r}"
        return value

    def read(self, tree: Tree) -> str:
        expect(isinstance(tree, str) and tree in self.choices, self.name, tree)
        return tree


@dataclass(frozen=True)
class Array:
    n_axes: int
    dtype: type | None = np.float64  # None keeps any numeric type

    @property
    def name(self) -> str:
        return f"{self.n_axes}-d {np.dtype(self.dtype) if self.dtype else 'numeric'} array"

    def write(self, value: Any) -> Tree:
        return np.asarray(value, self.dtype)

    def read(self, tree: Tree) -> Any:
        is_array = isinstance(tree, np.ndarray) and tree.ndim == self.n_axes
        expect(is_array and self.dtype in (None, tree.dtype.type), f"a {self.name}", tree)
        return tree


VECTOR, MATRIX, INTEGERS = Array(1), Array(2), Array(1, np.int64)


class Maybe:
    def __init__(self, item: Codec) -> None:
        self.item, self.name = item, f"{item.name} | null"

    def write(self, value: Any) -> Tree:
        return None if value is None else self.item.write(value)

    def read(self, tree: Tree) -> Any:
        return None if tree is None else self.item.read(tree)


class Many:
    """A tuple of any length."""

    def __init__(self, item: Codec) -> None:
        self.item, self.name = item, f"[{item.name}, ...]"

    def write(self, value: Any) -> Tree:
        return [self.item.write(item) for item in value]

    def read(self, tree: Tree) -> tuple[Any, ...]:
        expect(isinstance(tree, list), "a list", tree)
        return tuple(map(self.item.read, tree))


class Fixed:
    """A tuple with a type for each place."""

    def __init__(self, *items: Codec) -> None:
        self.items, self.name = items, f"[{', '.join(item.name for item in items)}]"

    def write(self, value: Any) -> Tree:
        return [codec.write(item) for codec, item in zip(self.items, value, strict=True)]

    def read(self, tree: Tree) -> tuple[Any, ...]:
        expect(isinstance(tree, list) and len(tree) == len(self.items), self.name, tree)
        return tuple(codec.read(item) for codec, item in zip(self.items, tree, strict=True))


class Pairs:
    """A dict, whose keys need not be text."""

    def __init__(self, key: Codec, value: Codec) -> None:
        self.items = Many(Fixed(key, value))
        self.name = self.items.name

    def write(self, value: Any) -> Tree:
        return self.items.write(value.items())

    def read(self, tree: Tree) -> dict[Any, Any]:
        return dict(self.items.read(tree))


class Either:
    """`special` for values of one type, which JSON holds as `written_as`, and else `usual`."""

    def __init__(self, held_as: type, written_as: type, special: Codec, usual: Codec) -> None:
        self.held_as, self.written_as = held_as, written_as
        self.special, self.usual, self.name = special, usual, f"{special.name} | {usual.name}"

    def write(self, value: Any) -> Tree:
        return (self.special if isinstance(value, self.held_as) else self.usual).write(value)

    def read(self, tree: Tree) -> Any:
        return (self.special if isinstance(tree, self.written_as) else self.usual).read(tree)


class Waiting:
    """A `Deferred`, which a file treats as a pickle does. Null stands for a value left out."""

    def __init__(self, purpose: str, item: Codec) -> None:
        self.purpose, self.item = purpose, Maybe(item)
        self.name = f"waiting({item.name})"

    def write(self, value: Deferred[Any]) -> Tree:
        return {"value": self.item.write(copy.copy(value).value)}

    def read(self, tree: Tree) -> Deferred[Any]:
        expect(isinstance(tree, dict) and "value" in tree, "a value", tree)
        return Deferred(self.purpose, Training(), None, self.item.read(tree["value"]))


# For each name in a file, its codec, or the attribute that it stands for and its codec.
Fields = dict[str, Codec | tuple[str, Codec]]


@dataclass(frozen=True)
class Kind:
    """One class as a record. The names are the format's own, and outlive the class's."""

    name: str
    type: type
    stored: Fields
    # Attributes that are left out, and how to make each from those that are read.
    rebuilt: dict[str, Callable[[dict[str, Any]], Any]] = field(default_factory=dict)
    # Kernels do not check their indexes, so the sizes of what is read must agree.
    agrees: Callable[[Any], bool] = lambda _: True

    @property
    def fields(self) -> dict[str, tuple[str, Codec]]:
        return {
            name: entry if isinstance(entry, tuple) else (name, entry)
            for name, entry in self.stored.items()
        }

    def write(self, value: Any) -> Tree:
        tree = {"kind": self.name}
        for name, (attribute, codec) in self.fields.items():
            tree[name] = codec.write(getattr(value, attribute))
        return tree

    def read(self, tree: Tree) -> Any:
        expect(isinstance(tree, dict) and str(tree.get("kind")) == self.name, self.name, tree)
        if odd := tree.keys() ^ {"kind", *self.stored}:
            raise Damaged(f"{self.name} has the wrong fields, such as {min(odd)!r:.60}")
        found = {}
        for name, (attribute, codec) in self.fields.items():
            try:
                found[attribute] = codec.read(tree[name])
            except Damaged as error:
                raise Damaged(f"in {name}, {error}") from error.__cause__
        value = self.type(**found, **{name: make(found) for name, make in self.rebuilt.items()})
        if not self.agrees(value):
            raise Damaged(f"the fields of {self.name} do not agree")
        return value


@dataclass(frozen=True)
class Converted:
    """A class that is stored as another, simpler one."""

    type: type
    kind: Kind
    take_apart: Callable[[Any], Any]
    rebuild: Callable[[Any], Any]

    @property
    def name(self) -> str:
        return self.kind.name

    def write(self, value: Any) -> Tree:
        return self.kind.write(self.take_apart(value))

    def read(self, tree: Tree) -> Any:
        return self.rebuild(self.kind.read(tree))


class OneOf:
    def __init__(self, *kinds: Kind | Converted) -> None:
        self.by_type = {kind.type: kind for kind in kinds}
        self.by_name = {kind.name: kind for kind in kinds}
        self.name = " | ".join(self.by_name)

    def write(self, value: Any) -> Tree:
        return self.by_type[type(value)].write(value)

    def read(self, tree: Tree) -> Any:
        name = tree.get("kind") if isinstance(tree, dict) else tree
        expect(isinstance(name, str) and name in self.by_name, "a known kind", name)
        return self.by_name[str(name)].read(tree)
