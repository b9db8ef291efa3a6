"""Scans, DICOM series, focal planes and ICC profiles as slides of a study, by every way in."""

import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from commands import status
from drawn_files import write_dicom, write_scans
from synthetic import tissue, write_pyramid

import isostain as iso
from isostain.tma.grid import Core

RICH = tissue(384, 0.8)
POOR = tissue(384, 0.1, seed=1)
OLDER = Path(__file__).parents[1] / "formats/study-1-turned"


def shown(study):
    return [(each.name, each.batch, each.control) for each in study.slides]


def test_a_run_scores_each_scan_and_each_series_once(tmp_path):
    folder = tmp_path / "slides"
    write_dicom(folder / "P7", [RICH])
    write_scans(folder / "P8.ome.tif", [RICH, POOR])
    assert status("run", folder, "--case-pattern", r"P\d|\d", "-o", tmp_path / "out") == 0
    table = pd.read_csv(tmp_path / "out/scores.csv")
    assert table[["slide", "case"]].values.tolist() == [["P7", "P7"], ["P8 scan 0", "P8"], ["P8 scan 1", "P8"]]
    assert table.li.tolist() == pytest.approx(
        [iso.score_area(each, mpp=0.5).table.li[0] for each in (RICH, RICH, POOR)]
    )
    assert iso.Study.load(tmp_path / "out/study.json").open("P8 scan 1").scan.scene == 1


def test_a_folder_of_one_series_is_a_batch_only_among_batches(tmp_path):
    for name in ("one", "two"):
        write_dicom(tmp_path / name, [RICH[:128, :128]])
    assert shown(iso.read_folders(tmp_path)) == [("one", "", False), ("two", "", False)]
    write_dicom(tmp_path / "three/control 1", [RICH[:128, :128]])
    assert shown(iso.read_folders(tmp_path)) == [
        ("one", "one", False),
        ("control 1", "three", True),
        ("two", "two", False),
    ]


def test_files_that_differ_only_in_suffix_keep_it(tmp_path):
    for name in ("a.tif", "a.svs", "b.tif"):
        write_pyramid(tmp_path / name, RICH)
    assert iso.read_folders(tmp_path).names == ["a.svs", "a.tif", "b"]


def test_a_sheet_and_add_take_all_scans_or_one(tmp_path):
    two = write_scans(tmp_path / "two.ome.tif", [RICH, POOR])
    shutil.copy(two, tmp_path / "other.ome.tif")
    write_dicom(tmp_path / "stack", [RICH[:128, :128], POOR[:128, :128]])
    rows = ["slide,scene,plane", "two.ome.tif,,", "other.ome.tif,1,", *(f"stack/slide {n}.dcm,,0" for n in range(3))]
    (tmp_path / "sheet.csv").write_text("\n".join(rows))
    study = iso.read_sheet(tmp_path / "sheet.csv")
    assert study.names == ["two scan 0", "two scan 1", "other scan 1", "stack"]
    assert np.array_equal(study.open("other scan 1").levels[0], POOR)
    assert np.array_equal(study.open("stack").levels[0], RICH[:128, :128])
    added = iso.Study().add(two).add(tmp_path / "other.ome.tif", scene=1).add(tmp_path / "stack", plane=0)
    assert added.slides == study.slides
    with pytest.raises(iso.IsostainError, match="which scene the drawings"):
        iso.Study().add(two, regions=[[(0, 0), (0, 9), (9, 0)]])


def test_another_plane_makes_the_scores_stale_and_commands_can_choose_it(tmp_path):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, np.stack([RICH, POOR, POOR]), metadata={"axes": "ZYXS", "PhysicalSizeX": 0.5})
    middle = iso.Study().add(path).scored()
    first = middle.edit("a", plane=0)
    assert "li" not in first.score_table() or first.score_table().li.isna().all()
    assert first.scored().score_table().li[0] > 2 * middle.score_table().li[0]
    assert status("cells", path, "--plane", 0, "-o", tmp_path / "a.csv") == 0
    assert pd.read_csv(tmp_path / "a.csv").percent_positive[0] > 60


def test_qc_says_when_batches_carry_different_icc_profiles(tmp_path):
    study = iso.Study()
    for name, profile in (("a", "srgb"), ("b", "adobergb"), ("c", "srgb")):
        embedded = imagecodecs.cms_profile(profile)
        tifffile.imwrite(tmp_path / f"{name}.tif", RICH, iccprofile=embedded)
        study = study.add(tmp_path / f"{name}.tif", name, mpp=0.5)
    study = study.with_target("a").fitted()
    assert [sum("ICC profiles differ" in note for note in study.qc(name).notes) for name in "bc"] == [1, 0]
    converted = study.edit("b", icc=True)
    assert converted.table.state.tolist() == ["fitted", "stale", "fitted"]
    assert iso.Study.load(converted.save(tmp_path / "study.json")).open("b").scan.icc_applied
    with pytest.raises(iso.IsostainError, match="Only one of a and b has its ICC profile applied"):
        converted.edit("b", batch="a").open("b")


def test_cases_of_qupaths_cores_reach_the_table_by_case(tmp_path):
    path = write_pyramid(tmp_path / "array.tif", np.hstack([RICH, POOR]))
    cores = [Core(id=n, row=0, column=n, y=192, x=192 + 384 * n, radius=180, case=f"00{n}") for n in range(2)]
    outlines = iso.write_geojson(iso.Grid(cores=cores), tmp_path / "cores.geojson")
    study = iso.Study().add(path, marker="ER", regions=outlines).scored()
    cases = study.score_table("case")
    assert cases.case.tolist() == ["000", "001"]
    assert cases.percent_positive[0] > 60 > 25 > cases.percent_positive[1]


def check_on_the_brown_square(study, name):
    entry = study.entry(name)
    pixels = np.asarray(study.open(name).levels[0])
    y, x = np.nonzero(pixels[..., 2] < 140)
    assert entry.regions.items[0].geometry.bounds == (x.min(), y.min(), x.max() + 1, y.max() + 1)
    core = entry.grid.core("A2")
    assert (core.y, core.x, core.case) == (y.mean() + 0.5, x.mean() + 0.5, "P2")
    assert entry.examples.nuclei == ((core.y, core.x, "positive"),)
    assert entry.grid.image == pixels.shape[:2]


def test_drawings_saved_by_0_2_0_stay_on_their_tissue(tmp_path):
    study = iso.Study.load(OLDER / "study.json")
    again = iso.Study.load(study.save(tmp_path / "again.json"))
    for name in ("turned", "oblong", "two"):
        check_on_the_brown_square(study, name)
        check_on_the_brown_square(again, name)
    assert [each.mpp for each in study.slides] == [1, 0.5, 1, 1]
    with pytest.raises(iso.IsostainError, match="drawn on its label or macro photo"):
        study.entry("macro").check_drawings()


def test_they_are_moved_when_a_missing_file_is_found_again(tmp_path):
    lost = iso.Study.load(shutil.copy(OLDER / "study.json", tmp_path))
    lost = iso.Study.load(lost.save(tmp_path / "saved again.json"))
    found = lost.locate("two", OLDER / "two.ome.tif")
    for name in ("turned", "oblong", "two"):
        check_on_the_brown_square(found, name)
