"""The demo, the example scripts, and the code in the manual."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from codanb import demo
from codanb.datasets import make_mines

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
        ("timing", ["--quick"], r"10,000( +\d+\.\d+){6}"),
    ],
)
def test_script(script, options, expected, tmp_path, monkeypatch, capsys):
    figure = tmp_path / "figure.png"
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [script, *options, "--figure", str(figure)])
    runpy.run_path(str(EXAMPLES / f"{script}.py"))
    assert re.search(expected, capsys.readouterr().out)
    assert pyplot.imread(figure).std() > 0.05


def test_demo_on_simulated_data(capsys):
    demo.main(["--rows", "1000"])
    printed = capsys.readouterr().out
    assert "simulated data" in printed and "11 alphas x 99 k x 1,000 queries x 10 parts" in printed
    for model in ("NB", "NBILR", "NBPCA", "NBEPCA"):
        assert re.search(rf"^{model}( +-?\d+\.\d+){{5}}$", printed, re.M)


def test_demo_gives_the_reference_measures(data_folder, capsys):
    demo.main([str(data_folder / "mines.csv"), "--rows", "100"])
    assert re.search(r"^NB +316\.0 +113\.1 +-0\.0155 +-0\.0295 ", capsys.readouterr().out, re.M)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda mines: mines.drop(columns="PCT_HRS_AUGER"), "lacks the column.* PCT_HRS_AUGER"),
        (lambda mines: mines.assign(YEAR=2013), "YEAR needs at least two values"),
        (lambda mines: mines.assign(PCT_HRS_AUGER="none"), "text.*'PCT_HRS_AUGER'"),
    ],
)
def test_demo_explains_a_bad_file(spoil, message, tmp_path):
    spoil(make_mines(500)).to_csv(tmp_path / "mines.csv")
    with pytest.raises(SystemExit, match=message):
        demo.main([str(tmp_path / "mines.csv")])


def test_reference_is_current():
    builder = runpy.run_path(str(ROOT / "docs" / "build_reference.py"))
    assert builder["PAGE"].read_text("utf-8") == builder["build"](), "run docs/build_reference.py"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!http)([\w./-]+)[^)]*\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
