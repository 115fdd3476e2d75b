"""`python -m tests.storage.add_files` writes what the current version's folder lacks.

It overwrites nothing: the files of a released version are what users hold.
"""

import json
from pathlib import Path

import codanb as cb
from codanb._storage.versions import current_version

from .cases import CASES, as_json, fitted
from .schema import describe

if __name__ == "__main__":
    folder = Path(__file__).parent / f"version_{current_version()}"
    folder.mkdir(exist_ok=True)
    if not (schema := folder / "schema.json").exists():
        schema.write_text(json.dumps(describe(), indent=1) + "\n")
    for name, case in CASES.items():
        if not (path := folder / f"{name}.codanb").exists():
            answers = json.dumps(as_json(case.ask(fitted(name))))
            path.with_suffix(".json").write_text(answers + "\n")
            cb.save(fitted(name), path)
