"""The README's first answer is right, and the manual's links lead somewhere."""

import re

import numpy as np
import pytest

from codanb import datasets

from .test_examples import CODE, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_first_answer_is_the_simulators_truth():
    risk = dict(zip(datasets.MINE_PARTS, datasets._WORK_LOG_RISK, strict=True))
    truth, block = 0.05 * (risk["PCT_HRS_OFFICE"] - risk["PCT_HRS_STRIP"]), CODE["README.md"][0]
    assert f"truth is {truth:.2f}" in block and "make_mines()" in block
    moves = []
    for seed in range(8):
        namespace = {}
        exec(block.replace("make_mines()", f"make_mines(rng={seed})"), namespace)
        moves.append(namespace["move"].iloc[0])
    assert moves[0]["lower"] < truth < moves[0]["upper"]
    assert np.mean([move["effect"] for move in moves]) == pytest.approx(truth, rel=0.2)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
