"""Write docs/reference.md from the docstrings: python docs/build_reference.py."""

import importlib
import inspect
import re
from pathlib import Path

MODULES = ["codanb", "codanb.datasets", "codanb.plot", "codanb.sklearn"]
PAGE = Path(__file__).with_name("reference.md")


def signature(function):
    full = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    return str(inspect.Signature(plain))


def markdown(docstring):
    """The summary as prose, and the NumPy-style sections as they are written."""
    summary, *sections = re.split(r"\n\n(?=[A-Z][\w ]+\n-{3,}\n)", docstring, maxsplit=1)
    return "\n\n".join([summary, *(f"```text\n{text}\n```" for text in sections)])


def members(cls):
    """Public methods and properties that codanb defines, and not scikit-learn."""
    for name, member in inspect.getmembers(cls):
        function = member.fget if isinstance(member, property) else member
        is_ours = inspect.isfunction(function) and function.__module__.startswith("codanb")
        if is_ours and function.__doc__ and not name.startswith("_"):
            call = "" if isinstance(member, property) else signature(function)
            yield f"#### `{cls.__name__}.{name}{call}`\n\n{markdown(inspect.getdoc(function))}"


def entries(module):
    for name in sorted(module.__all__, key=str.lower):
        item = getattr(module, name)
        if callable(item):
            yield f"### `{name}`"
            if inspect.isfunction(item) or module.__name__ == "codanb.sklearn":
                yield f"`{name}{signature(item)}`"
            yield markdown(inspect.getdoc(item))
            yield from members(item) if inspect.isclass(item) else ()


def build():
    blocks = [
        "# API reference",
        "Built from the docstrings by `python docs/build_reference.py`. Examples assume `import "
        "codanb as cb`,\n`numpy as np` and `pandas as pd`. [Inputs](inputs.md) explains `workers` "
        "and `progress`.",
    ]
    for module in map(importlib.import_module, MODULES):
        blocks += [f"## `{module.__name__}`", inspect.getdoc(module), *entries(module)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
