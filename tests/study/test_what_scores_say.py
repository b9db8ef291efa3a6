"""Tables say what was done to a slide and what was counted, and slips that would change a score are refused."""

import cv2
import numpy as np
import pandas as pd
import pytest
from commands import status
from drawn_nuclei import PROFILE, box, field, find
from synthetic import write_pyramid

import isostain as iso


@pytest.fixture
def study(folder):
    return iso.read_sheet(folder / "sheet.csv").with_target("lot A")


def test_an_export_is_not_corrected_twice(study, folder):
    study = study.fitted()
    export, transform = iso.write_slide(study.normalised("Müller-2"), folder / "done.tif"), study.transform("b control")
    own = iso.match(iso.fit_profile(folder / "Müller-2.tif"), transform.target)
    for each in (transform, own):
        with pytest.raises(iso.IsostainError, match="normalised already"):
            each.apply(export)
    batch = "--target", folder / "a control.tif", "--control", folder / "b control.tif"
    assert "normalised already" in status("cells", export, *batch, "-o", folder / "out")
    assert iso.match(iso.fit_profile(export), transform.source).apply(export).notes["earlier"] == [transform.to_dict()]


def test_the_table_names_each_slide_s_correction_and_what_li_is_of(study):
    table = study.with_marker(focus=None).scored().score_table()
    assert table.correction.tolist() == ["target"] * 2 + ["colour and strength"] * 2
    assert set(table.share_of) == {"tissue"}
    assert study.edit("b control", control=False).fitted().correction("Müller-2") == "colour only"
    batch = study.fitted().batch("lot B")
    blue = batch.replace(transform=batch.transform.replace(curves=(batch.transform.curves[0], None)))
    assert study.fitted().with_batch(blue).correction("Müller-2") == "colour and haematoxylin"
    assert study.with_correction("lot B", "none").fitted().correction("Müller-2") == "none"


def test_settings_reach_the_study_s_markers_and_keep_their_mode(folder):
    study = iso.Study().add(folder / "Smith-1.tif", marker="Ki67").add(folder / "Müller-2.tif", marker="CD3")
    every = study.with_marker(thresholds=iso.Thresholds(dab=0.25))
    found = [(each.name, each.thresholds.dab, each.thresholds.mode) for each in every.markers]
    assert found == [("Ki67", 0.25, "nuclear"), ("CD3", 0.25, "tissue")]
    one = study.with_marker("ki-67", thresholds={"mode": "tissue"})
    assert [(each.name, each.thresholds.mode) for each in one.markers] == [("Ki67", "tissue")]
    assert iso.Marker.named("Ki-67 (MIB-1)").cells.marker == "Ki67"
    with pytest.raises(iso.IsostainError, match="not found"):
        study.with_marker(region_model=folder / "absent.model")


def test_controls_without_the_marker_of_their_slides_are_refused(folder):
    (folder / "sheet.csv").write_text("slide,batch,control,markers\na control.tif,A,yes,\nSmith-1.tif,A,,Ki67")
    with pytest.raises(iso.IsostainError, match="controls have no marker"):
        iso.read_sheet(folder / "sheet.csv")


def test_a_sheet_brings_maps_grids_and_regions(demo_folder, folder):
    first, second = (demo_folder / f"control {name}.ome.tif" for name in "AB")
    grid = iso.find_cores(second).set_case("A1", "saved")
    grid.save(folder / "b.json")
    (folder / "map.csv").write_text("".join(",".join([f"P{row}"] * 6) + "\n" for row in range(4)))
    iso.write_geojson(iso.score_area(folder / "Smith-1.tif", [box(0, 0, 300, 300)]), folder / "r.geojson")
    rows = ["slide,batch,control,map,grid,regions", f"{first},A,,map.csv,,", f"{second},A,,,b.json,"]
    (folder / "sheet.csv").write_text("\n".join([*rows, "Smith-1.tif,A,,,,r.geojson"]))
    study = iso.read_sheet(folder / "sheet.csv")
    assert [study.slides[0].grid.core("C2").case, study.slides[1].grid] == ["P2", grid]
    assert study.slides[2].regions.items[0].geometry.area == 300**2
    by_hand = iso.Study().add(second, "A", grid=folder / "b.json").add(folder / "Smith-1.tif", "A")
    assert by_hand.edit("Smith-1", regions=folder / "r.geojson").slides == study.slides[1:]

    (folder / "sheet.csv").write_text("\n".join([*rows[:1], "Smith-1.tif,A,,,b.json,"]))
    for refused in lambda: iso.read_sheet(folder / "sheet.csv"), lambda: iso.score_area(folder / "Smith-1.tif", grid):
        with pytest.raises(iso.IsostainError, match="another size"):
            refused()


def cores(*cases):
    grid = iso.Grid().add(96, 96, 90).add(96, 288)
    return grid.set_case(0, cases[0]).set_case(1, cases[1])


def test_scores_within_tumour_say_so():
    image, _ = field()
    tumour = iso.combine_regions(image, [box(0, 0, 384, 190)])
    tumour = tumour.replace(items=[tumour.items[0].replace(name="tumour")])
    regions = iso.combine_regions(image, cores("P1", "P1"), within=tumour)
    scores = iso.score_nuclei(find(image, regions), least_cells=1)
    assert {*scores.table.counted, *scores.by_case.counted, *scores.by_slide.counted} == {"cells in tumour"}
    assert "no tumour here" in scores.table.note[1]
    assert iso.by_case(iso.score_area(image, regions, PROFILE)).within.item() == "tumour"


def test_an_array_of_several_cases_has_no_verdict_of_its_own():
    image, _ = field()
    for cases, verdict in (("P1", "P1"), True), (("P1", "P2"), False), (("", ""), False):
        assert bool(iso.score_nuclei(find(image, cores(*cases)), least_cells=1).by_slide.category.item()) == verdict
        her2 = iso.score_her2(image, cores(*cases), 0.5, PROFILE, settings={"least_cells": 1})
        assert (her2.table.grade.tolist(), bool(her2.overall.score.item())) == ([0, 0], verdict)


@pytest.mark.parametrize("prefix", ["", "her2_"])
def test_her2_is_pooled_over_the_cells_of_a_case(prefix):
    columns = {"cells": [100, 300], "grade": [0, 3], "intense_percent": [0, 40], "nucleus_to_membrane": [160, 3]}
    cases = iso.by_case(pd.DataFrame(columns).add_prefix(prefix).assign(case="P1"))
    found = cases.drop(columns=["case", "cores", "cores_scored", "note"]).iloc[0].to_dict()
    wanted = {"grade_min": 0, "grade_max": 3, "intense_percent": 30, "cells": 400}
    assert found == {prefix + name: value for name, value in wanted.items()}


def test_a_map_whose_headings_run_against_the_names_needs_a_decision(tmp_path):
    grid = cores("", "").add(288, 96).add(288, 288)
    for text, corner, flip in (
        (",2,1\nA,P2,P1\nB,P4,P3", "top right", "flipped left-right"),
        (",1,2\nB,P3,P4\nA,P1,P2", "bottom left", "flipped top-bottom"),
    ):
        (tmp_path / "map.csv").write_text(text)
        cases = iso.read_map(tmp_path / "map.csv")
        with pytest.raises(iso.IsostainError, match=f"headings start at the {corner}"):
            iso.apply_map(grid, cases)
        for settled in (grid.named(corner=corner), cases), (grid, cases, iso.Placement(orientation=flip)):
            assert iso.apply_map(*settled).core("A1").case == "P1"


@pytest.mark.parametrize("command", ["cells", "her2"])
def test_cell_commands_flag_blur(command, tmp_path):
    image, _ = field(side=512)
    slide = write_pyramid(tmp_path / "soft.tif", cv2.GaussianBlur(image, (0, 0), 3.5), 0.5, compression="zlib")
    assert status(command, slide, "--profile", PROFILE.save(tmp_path / "p.json"), "-o", tmp_path) == 0
    assert np.all(pd.read_csv(tmp_path / f"{command}.csv").blurred)
