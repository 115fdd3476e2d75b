"""The format's version, and the steps that bring an older file up to it.

A released version never changes. To change a record, append a function that rewrites the previous
version's tree, which raises the version, and add files of the new version to the tests.
"""

from collections.abc import Callable

from .archive import Tree

# The first takes version 1 to version 2. A tree is dicts, lists, plain values and arrays.
MIGRATIONS: list[Callable[[Tree], Tree]] = []


def current_version() -> int:
    return 1 + len(MIGRATIONS)


def migrate(tree: Tree, version: int) -> Tree:
    for step in MIGRATIONS[version - 1 :]:
        tree = step(tree)
    return tree
