"""``isostain focus``."""

import numpy as np
import pandas as pd
import pytest
from drawn_arrays import write_array

import isostain as iso
from isostain.cli import main


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("focus")
    return write_array(folder / "sharp.tif"), write_array(folder / "soft.tif", blurred=[(0, 1)], shift=30)


def focus(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["focus", *map(str, arguments)])
    return stop.value.code


def test_slides_are_measured_and_listed_for_rescanning(scans, tmp_path):
    assert focus(*scans, "--cores", "-o", tmp_path / "focus.xlsx") == 0
    regions, rescan = pd.read_excel(tmp_path / "focus.xlsx", None).values()
    expected = iso.measure_focus(scans[1], iso.find_cores(scans[1])).table
    np.testing.assert_allclose(regions.blur[regions.slide == "soft"], expected.blur)
    assert rescan[["slide", "regions"]].to_numpy().tolist() == [["soft", "A2"]]
    assert (tmp_path / "soft.focus.png").read_bytes().startswith(b"\x89PNG")
    assert "too coarse" in focus(scans[0], "--mpp", 2, "-o", tmp_path / "coarse")


def test_two_scans_and_a_sheet_of_pairs(scans, tmp_path, capsys):
    assert focus(*scans, "--compare", "-o", tmp_path) == 0
    columns = ["l1_red", "blur_first", "blur_second"]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "rescans.csv")[columns], iso.compare_scans(*scans).table[columns])
    assert "two scans" in focus(scans[0], "--compare")
    sheet = scans[0].with_name("pairs.csv")
    sheet.write_text("first,second,first_result,second_result\nsharp.tif,soft.tif,2+,1+\nsharp.tif,sharp.tif,2+,2+\n")
    assert focus(sheet, "--quick", "-o", tmp_path / "pairs.xlsx") == 0
    assert "1 of 2 results flipped" in capsys.readouterr().out
    assert pd.read_excel(tmp_path / "pairs.xlsx", "concordance").iloc[1].tolist() == ["2+", 1, 1]
