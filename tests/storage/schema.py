"""Every record that the format has, found by walking down from the results."""

from codanb._storage.codecs import Kind
from codanb._storage.files import RESULT
from codanb._storage.labels import tags


def _walk(node, seen):
    if id(node) in seen:
        return
    seen[id(node)] = node
    if isinstance(node, dict | tuple):
        children = node.values() if isinstance(node, dict) else node
    elif type(node).__module__.startswith("codanb._storage"):
        children = vars(node).values()
    else:
        return
    for child in children:
        _walk(child, seen)


def kinds():
    _walk(RESULT, seen := {})
    return [node for node in seen.values() if isinstance(node, Kind)]


def describe():
    records = {
        kind.name: {name: codec.name for name, (_, codec) in kind.fields.items()}
        for kind in sorted(kinds(), key=lambda kind: kind.name)
    }
    return records | {"label": {tag: form.contents.name for tag, form in tags().items()}}
