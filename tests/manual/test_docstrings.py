"""The examples in docstrings run, and print what they show."""

import doctest
import importlib
import pkgutil

import numpy as np
import pandas as pd
import pytest

import codanb as cb

EXAMPLES = [
    test
    for module in pkgutil.walk_packages(cb.__path__, "codanb.")
    if "._kernels" not in module.name
    for test in doctest.DocTestFinder().find(importlib.import_module(module.name))
    if test.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda test: test.name)
def test_example(example):
    example.globs = {"cb": cb, "np": np, "pd": pd}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(example).failed == 0
