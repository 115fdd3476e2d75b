"""The example scripts, and the code in the manual."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

matplotlib.use("Agg")
ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs" / "examples"
CODE = {
    str(page.relative_to(ROOT)): blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a script, check that it draws something, and return what it prints."""

    def run_script(script, *options):
        figure = tmp_path / "figure.png"
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [script, *options, "--figure", str(figure)])
        runpy.run_path(str(EXAMPLES / f"{script}.py"))
        assert pyplot.imread(figure).std() > 0.05
        return capsys.readouterr().out

    return run_script


@pytest.mark.parametrize("page", CODE)
def test_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in CODE[page]:
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        ("mines", [], r"nonzero( +-?\d+\.\d+){5}"),
        ("children", [], r"parts:sex +\d+\.\d+ +3 "),
        ("city", [], r"regions hold (8[89]|9[012])\.\d%"),
        ("arctic_lake", [], "KernelTuning: alpha="),
        ("glacial", [], "KNNTuning: alpha="),
        ("gemas", [], r"α-kernel +0\.\d+"),
        ("simulation", ["--quick"], r"segmented +no zeros +3( +\d\.\d\d){4}"),
        ("timing", ["--quick"], r"10,000( +\d+\.\d+){8}"),
    ],
)
def test_script(script, options, expected, run):
    assert re.search(expected, run(script, *options))


def assert_page_shows(page, output):
    """Each paragraph of the page's text blocks was printed, apart from its spacing."""
    blocks = re.findall(r"^```text\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    assert blocks
    for paragraph in "\n".join(blocks).split("\n\n"):
        assert f" {' '.join(paragraph.split())} " in f" {' '.join(output.split())} "


@pytest.mark.parametrize(
    ("script", "table"),
    [("children", "children_days"), ("city", "city_budgets"), ("mines", "mines")],
)
def test_a_page_has_the_figures_of_the_real_data(script, table, data_folder, run):
    assert_page_shows(EXAMPLES / f"{script}.md", run(script, str(data_folder / f"{table}.csv")))


def test_other_models_find_the_truth(capsys):
    page, namespace, errors = "docs/other-models.md", {}, []
    for seed in range(10):
        exec("\n".join(CODE[page]).replace("default_rng(0)", f"default_rng({seed})"), namespace)
        fits = namespace["hazards"], namespace["slopes"]
        errors.append([(fit["coef"] - namespace["truth"]) / fit["stderr"] for fit in fits])
    assert_page_shows(ROOT / page, capsys.readouterr().out)
    assert (np.abs(np.mean(errors, axis=0)) < 1).all()  # three standard errors of that mean
    assert np.std(errors, axis=(0, 2)) == pytest.approx([1, 1], abs=0.35)


def test_reference_is_current():
    builder = runpy.run_path(str(ROOT / "docs" / "build_reference.py"))
    assert builder["PAGE"].read_text("utf-8") == builder["build"](), "run docs/build_reference.py"
