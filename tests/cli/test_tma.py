"""``isostain tma``, and the preparation that the scoring commands share."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from drawn_arrays import write_array
from synthetic import tissue, write_pyramid

import isostain as iso
from isostain.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tma")
    write_array(folder / "a.tif")
    write_array(folder / "b.tif", blurred=[(0, 1)], other=True)
    write_pyramid(folder / "biopsy.tif", tissue())
    (folder / "map.csv").write_text("p4,,p3,p3\np2,p2,007,007\n")
    return folder


def tma(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["tma", *map(str, arguments)])
    return stop.value.code


def test_a_mapped_and_normalised_array_scores_as_in_python(folder, tmp_path):
    a, b, out = folder / "a.tif", folder / "b.tif", tmp_path / "scores.xlsx"
    options = "--map", folder / "map.csv", "--orientation", "turned 180°", "--dab", 0.3, "--scheme", "A01", "-o", out
    assert tma(b, "--target", a, "--control", b, *options) == 0
    grid = iso.find_cores(b).named(scheme="A01")
    grid = iso.apply_map(grid, iso.read_map(folder / "map.csv"), iso.Placement(orientation="turned 180°"))
    transform = iso.match(iso.fit_profile(b), iso.fit_profile(a), controls=True)
    expected = iso.score_area(transform.apply(b), grid, thresholds={"dab": 0.3})
    sheets = pd.read_excel(out, None, dtype={"case": str})
    cores, cases = sheets["by region"], sheets["by case"]
    np.testing.assert_allclose(cores.li, expected.table.li)
    np.testing.assert_allclose(cases.li, iso.by_case(expected).li)
    assert cases.case.tolist() == ["007", "p2", "p3", "p4"] and cores.region[cores.blurred].tolist() == ["A02"]
    assert iso.Grid.load(tmp_path / "b.tma.grid.json") == grid
    assert len(json.loads((tmp_path / "b.tma.geojson").read_text())["features"]) == 8
    assert "already exists" in tma(b, *options)

    saved = "--grid", tmp_path / "b.tma.grid.json", "--transform", transform.save(tmp_path / "t.json")
    assert tma(b, *saved, "--dab", 0.3, "--exclude-blurred", "-o", tmp_path / "again") == 0
    again = pd.read_csv(tmp_path / "again/tma.csv")
    assert again.region[0] == "A01" and np.isnan(again.li[1]) and again.li[3] == pytest.approx(cores.li[3])


def test_regions_limit_the_cores(folder, tmp_path):
    for name, box in {"top": (0, 0, 2200, 570), "fold": (0, 0, 570, 570)}.items():
        (tmp_path / f"{name}.geojson").write_text(shapely.to_geojson(shapely.box(*box)))
    areas = "--regions", tmp_path / "top.geojson", "--exclude", tmp_path / "fold.geojson"
    assert tma(folder / "a.tif", *areas, "--no-focus", "-o", tmp_path) == 0
    assert pd.read_csv(tmp_path / "tma.csv").dropna(subset="li").region.tolist() == ["A2", "A3", "A4"]
    assert "cannot outline several" in tma(folder / "a.tif", folder / "b.tif", *areas, "-o", tmp_path / "two")


def test_refusals_name_their_cause_and_spare_other_slides(folder, tmp_path):
    a, options = folder / "a.tif", ("--map", folder / "map.csv")
    assert "2 columns, but the slide has" in tma(a, *options, "--orientation", "transposed", "-o", tmp_path)
    assert "overwrite the input" in tma(a, *options, "-o", folder / "map.csv", "--overwrite")
    assert not list(tmp_path.iterdir())
    assert tma(folder / "biopsy.tif", a, "-o", tmp_path) == 3
    table = pd.read_csv(tmp_path / "tma.csv")
    assert table.li.count() == 7 and "No tissue microarray" in table.note[table.slide == "biopsy"].item()
