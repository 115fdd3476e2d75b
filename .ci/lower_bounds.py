"""Print pip constraints that pin each run-time dependency to its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["dask"] + extras["plot"] + extras["sklearn"]:
    print(re.sub(r"\[.*\]", "", requirement).replace(">=", "=="))  # a constraint takes no extras
