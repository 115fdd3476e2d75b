"""After `precompile`, nothing compiles.

Both tests share the suite's disk cache. A kernel that a process loads from it is one that it would
have compiled without it, so they count loads too.
"""

import ast
import gc
import json
import subprocess
import sys
from pathlib import Path

import pytest

import codanb
from codanb._kernels.jit import kernel

SCRIPT = """
import importlib, json, pkgutil, warnings
import numpy as np, pandas as pd
import codanb as cb
from codanb import _kernels, demo
from tests.storage.cases import CASES, fitted

def signatures():
    return {
        f"{module.name}.{name}": sorted(map(str, item.signatures))
        for module in pkgutil.iter_modules(_kernels.__path__)
        for name, item in vars(importlib.import_module(f"codanb._kernels.{module.name}")).items()
        if getattr(item, "__module__", "").endswith(f"_kernels.{module.name}")
        and hasattr(item, "py_func")
    }

cb.precompile()
before = signatures()
for name, case in CASES.items():
    case.ask(fitted(name))
demo.compare_models(demo.make_mines(3000))
list(demo.time_grids(*demo.make_polynomial(50_000, demo.N_PARTS)))
rng = np.random.default_rng(0)
x, y = rng.integers(9, size=(900, 3)), rng.integers(1, 9, size=(900, 6))
for form in np.float32, np.asfortranarray, pd.DataFrame, lambda values: values[::2]:
    cb.ilr_inv(form(y)), cb.clr(form(y)), cb.frechet_mean(form(y), 0), cb.pca(form(y), 2)
    cb.kl_regression(form(x), form(y)), cb.glm(form(y), form(x[:, 0]), family="poisson")
    cb.alpha_knn(form(x), form(y), form(x), metric="manhattan", standardize=True)
    cb.alpha_kernel(form(x), form(y), form(x), h=1, close_powers=True)
cb.js_divergence(y, y), cb.tune_alpha_knn(x, y, loss="js", progress=False)
far_apart = rng.random((900, 20)) + 1e6 * x[:, :1]
cb.alpha_knn(far_apart, y, far_apart[:30])
print(json.dumps([before, signatures()]))
"""


@pytest.fixture(scope="module")
def signatures():
    root = Path(__file__).parents[2]
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=root))


def names_taken_from_kernels():
    for source in Path(codanb.__file__).parent.rglob("*.py"):
        if "_kernels" in source.parts:
            continue
        nodes, modules = list(ast.walk(ast.parse(source.read_text("utf-8")))), {}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module == "_kernels":
                modules |= {name.asname or name.name: name.name for name in node.names}
            elif isinstance(node, ast.ImportFrom) and str(node.module).startswith("_kernels."):
                yield from (f"{node.module.split('.')[1]}.{name.name}" for name in node.names)
        for node in nodes:
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
                yield f"{modules[node.value.id]}.{node.attr}"


def names_that_plain_functions_choose_from():
    for source in Path(codanb.__file__).parent.glob("_kernels/*.py"):
        for function in ast.parse(source.read_text("utf-8")).body:
            if isinstance(function, ast.FunctionDef) and not function.decorator_list:
                names = (node.id for node in ast.walk(function) if isinstance(node, ast.Name))
                yield from (f"{source.stem}.{name}" for name in names)


def test_it_reaches_every_kernel_that_python_calls(signatures):
    before, _ = signatures
    called = {*names_taken_from_kernels(), *names_that_plain_functions_choose_from()} & set(before)
    assert {"lasso.follow_path", "design._write_dense"} <= called
    assert not sorted(name for name in called if not before[name])


def test_other_calls_and_inputs_need_no_other_code(signatures):
    before, after = signatures
    assert not {name: after[name] for name in after if after[name] != before[name]}


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(Exception, match="Untyped global name 'open'"):
            kernel(lambda: open)()
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
