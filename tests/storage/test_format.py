"""The format stays put while the code moves, and old files keep giving their numbers."""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest

import codanb as cb
from codanb._local.model import Model
from codanb._storage import versions
from codanb._storage.files import RESULT

from . import schema
from .cases import CASES, as_json, fitted
from .helpers import from_bytes, members, to_bytes

HERE = Path(__file__).parent
CURRENT = HERE / f"version_{versions.current_version()}"
ABSTRACT = {cb.RegressionResult, cb.ResponseResult, cb.LocalFit, cb.TuningResult}


def field_names(cls):
    return set(getattr(cls, "_fields", None) or (f.name for f in dataclasses.fields(cls)))


def test_every_public_result_class_is_saved_and_has_a_case():
    classes = {item for name in cb.__all__ if inspect.isclass(item := getattr(cb, name))}
    results = {cls for cls in classes if not issubclass(cls, Exception)} - ABSTRACT
    assert results == set(RESULT.by_type) == {type(fitted(name)) for name in CASES}


@pytest.mark.parametrize("kind", schema.kinds(), ids=lambda kind: kind.name)
def test_a_record_accounts_for_every_field_of_its_class(kind):
    stored = {attribute for attribute, _ in kind.fields.values()}
    assert stored | set(kind.rebuilt) == field_names(kind.type)


def test_a_local_model_has_no_field_that_loading_would_miss():
    rebuilt = {"method", "x", "sources", "metric", "index", "several_alphas", "shape"}
    assert field_names(Model) == rebuilt | {"predictors", "parts", "labelled"}


def test_the_records_are_those_of_the_current_version():
    assert len(schema.describe()) == len(schema.kinds()) + 1  # the labels
    released = json.loads((CURRENT / "schema.json").read_text())
    assert schema.describe() == released, "add a migration: see codanb/_storage/versions.py"


def test_every_record_and_type_of_label_occurs_in_a_kept_file():
    text = b"".join(members(f.read_bytes())["result.json"] for f in CURRENT.glob("*.codanb"))
    records = schema.describe()
    assert set(re.findall(r'{"(\w+)": ', text.decode())) >= set(records.pop("label"))
    assert set(re.findall(r'"kind": "(\w+)"', text.decode())) == set(records)
    assert b"codanb" not in text and b"statsmodels." not in text


def assert_close(found, expected, where):
    if isinstance(expected, dict):
        for key in expected:
            assert_close(found[key], expected[key], f"{where}/{key}")
    elif isinstance(expected, str):
        assert found == expected, where
    else:  # other processors round differently
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=where)


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("version_*/*.codanb")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_kept_file_gives_its_numbers(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_close(as_json(CASES[path.stem].ask(cb.load(path))), expected, path.stem)


def test_every_version_keeps_its_files():
    assert {path.stem for path in CURRENT.glob("*.codanb")} == set(CASES)
    for version in range(1, versions.current_version()):
        assert any(HERE.glob(f"version_{version}/*.codanb"))


def test_a_file_takes_the_migrations_after_its_version_in_order(monkeypatch):
    steps = list(versions.MIGRATIONS)
    monkeypatch.setattr(versions, "MIGRATIONS", steps)
    oldest = to_bytes(cb.PredictionRegion(0.25, 0.9, 10))
    steps.append(lambda tree: tree | {"n_rows": tree["n_rows"] + 1})
    newer = to_bytes(cb.PredictionRegion(0.25, 0.9, 10))
    steps.append(lambda tree: tree | {"n_rows": tree["n_rows"] * 2})
    assert (from_bytes(oldest).n_rows, from_bytes(newer).n_rows) == (22, 20)
