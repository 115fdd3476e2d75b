import re

import pandas as pd
import pytest

from codanb import demo
from codanb.datasets import make_mines


def test_demo_on_simulated_data(capsys):
    demo.main(["--rows", "1000"])
    printed = capsys.readouterr().out
    assert "simulated data" in printed and "11 alphas x 99 k x 1,000 queries x 10 parts" in printed
    assert "alpha-kernel: 11 alphas x 10 h x 1,000 queries x 10 parts" in printed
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


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("spell", [str.upper, str.lower])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_demo_reads_common_exports(separator, spell, encoding, tmp_path):
    mines, path = make_mines(50), tmp_path / "mines.csv"
    mines.rename(columns=spell).to_csv(path, sep=separator, index=False, encoding=encoding)
    pd.testing.assert_frame_equal(demo.read_mines(str(path)), mines, check_dtype=False)


def test_demo_explains_an_empty_file(tmp_path):
    (tmp_path / "mines.csv").touch()
    with pytest.raises(SystemExit, match="Cannot use"):
        demo.main([str(tmp_path / "mines.csv")])
