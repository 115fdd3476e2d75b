"""The example scripts, and the code in the manual."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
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
        ("arctic_lake", [], "KernelTuning: alpha="),
        ("glacial", [], "KNNTuning: alpha="),
        ("gemas", [], r"α-kernel +0\.\d+"),
        ("simulation", ["--quick"], r"segmented +no zeros +3( +\d\.\d\d){4}"),
        ("timing", ["--quick"], r"10,000( +\d+\.\d+){8}"),
    ],
)
def test_script(script, options, expected, tmp_path, monkeypatch, capsys):
    figure = tmp_path / "figure.png"
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [script, *options, "--figure", str(figure)])
    runpy.run_path(str(EXAMPLES / f"{script}.py"))
    assert re.search(expected, capsys.readouterr().out)
    assert pyplot.imread(figure).std() > 0.05


def test_reference_is_current():
    builder = runpy.run_path(str(ROOT / "docs" / "build_reference.py"))
    assert builder["PAGE"].read_text("utf-8") == builder["build"](), "run docs/build_reference.py"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!http)([\w./-]+)[^)]*\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
