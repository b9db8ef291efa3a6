import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

import isostain as iso
from isostain.tma.cases import by_case
from isostain.tma.grid import Grid
from isostain.tma.naming import letters
from isostain.tma.sections import match_grids


def test_names(make_grid):
    grid = make_grid()
    assert grid.names[:5] == ("A1", "A2", "A3", "A4", "B1")
    assert grid.named(scheme="A-1", corner="bottom right").names[0] == "C-4"
    assert grid.named(scheme="A1 by column").names[1] == "B1"
    assert [letters(n) for n in (25, 26, 52)] == ["Z", "AA", "BA"]
    assert grid.rename("A1", "liver").rename("Liver", "") == grid
    with pytest.raises(iso.IsostainError, match="name B2"):
        grid.rename("A1", "b2")
    with pytest.raises(iso.IsostainError, match="no core 'Z9'"):
        grid.move("Z9", y=1)


def test_inserted_lines_rename_cores_and_leave_cases_on_them(make_grid):
    grid = make_grid().set_case("B2", "007").insert_row(1).insert_column(0)
    assert (grid.shape, grid.core("C3").case, grid.core("C3").y) == ((4, 5), "007", 200)
    assert (grid.core("B2").missing, grid.core("B2").y, grid.core("A1").x) == (True, 150, 0)
    assert grid.delete_row(1).delete_column(0).table.equals(make_grid().set_case("B2", "007").table)


def test_deleting_changes_no_other_name(make_grid):
    grid = make_grid().named(corner="bottom left")
    assert grid.delete(["A1", "A2", "A3", "A4"]).names == grid.names[:8]


def test_added_cores_take_the_nearest_free_place(make_grid):
    grid = make_grid(missing=[(1, 1)]).set_case("B2", "7")
    assert grid.add(205, 190).core("B2").model_dump(include={"case", "missing"}) == {"case": "7", "missing": False}
    assert grid.add(100, 500).core("A5").x == 500
    assert grid.add(0, 100).core("C2").case == "7"
    assert Grid().add(50, 50, 20).add(50, 100).add(100, 50).names == ("A1", "A2", "B1")


def test_edited_circles_are_reconciled(make_grid):
    grid = make_grid(missing=[(2, 2)]).set_case("A2", "7")
    circles = [(core.id, core.y + 1e-4, core.x, core.radius) for core in grid.cores]
    assert grid.reconciled(circles) == grid
    edited = grid.reconciled([(1, 100, 500, 40), (1, 110, 200, 45), *circles[2:], (None, 400, 100, 30)])
    assert (edited.core("A2").y, edited.core("A2").radius, edited.core("A2").case) == (110, 45, "7")
    assert (edited.core("A5").case, edited.core("D1").radius, edited.core("C3").missing) == ("", 30, True)
    assert "A1" not in edited.names


def test_overlapping_circles_share_no_area(make_grid):
    grid = make_grid().move("A1", radius=90).move("B1", y=160).move("C3", x=200).move("C4", y=200, x=410, radius=9)
    outlines = [region.geometry for region in grid.regions.items]
    circles = [shapely.Point(core.x, core.y).buffer(core.radius) for core in grid.cores]
    assert sum(each.area for each in outlines) == pytest.approx(shapely.union_all(outlines).area)
    assert shapely.union_all(outlines).area == pytest.approx(shapely.union_all(circles).area, rel=1e-3)


def test_scores_keep_a_row_for_missing_and_excluded_cores(draw, tmp_path):
    image, _ = draw((2, 3), gaps=[(0, 1)], radius=40, pitch=100, dark=0.4)
    grid = iso.find_cores(image).mark("B1", excluded=True).set_case(["A1", "A2", "A3"], "007")
    scores = iso.score_area(image, grid, iso.fit_profile(image))
    assert scores.table.note.tolist() == ["", "missing core", "", "excluded core", "", ""]
    assert by_case(scores)[["case", "cores", "cores_scored"]].values.tolist() == [["007", 3, 2]]
    first = json.loads(iso.write_geojson(grid, tmp_path / "cores.geojson").read_text())["features"][0]["properties"]
    assert (first["objectType"], first["name"], first["metadata"]) == ("annotation", "A1", {"case": "007"})


def test_version_1_opens():
    grid = Grid.load(Path(__file__).parents[1] / "formats/grid-1.json")
    assert (grid.names, grid.core("A1").case, len(grid.deleted)) == (("A1", "A2", "liver"), "007", 1)


def test_sections_match_by_name(make_grid):
    one = make_grid((6, 8), [(1, 2), (4, 4)], jitter=8)
    other = make_grid((6, 8), [(1, 2), (0, 5)], jitter=8)
    assert match_grids(one, other).table.usable.sum() == 45
    assert len(match_grids(one, other.delete_row(5)).pairs) == 40
    assert not match_grids(make_grid(), make_grid()).problem


def test_sections_that_disagree_are_refused(make_grid):
    grid = make_grid((6, 8), jitter=8)
    with pytest.raises(iso.IsostainError, match=r"\+1 in rows"):
        match_grids(grid, grid.delete_row(0))
    assert "+1 in rows" in match_grids(grid.delete_row(5), grid.delete_row(0), strict=False).problem
    assert "3 rows" in match_grids(make_grid(), make_grid().delete_row(0), strict=False).problem
    assert "A1" in match_grids(grid.set_case("A1", "1"), grid.set_case("A1", "2"), strict=False).problem
    mirrored = Grid(cores=[core.replace(column=7 - core.column, x=900 - core.x) for core in grid.cores])
    assert "flipped left-right" in match_grids(grid, mirrored, strict=False).problem
    assert not match_grids(grid, mirrored.named(corner="top right")).problem


@pytest.mark.parametrize(("li", "pooled"), [([10, 50], 40), ([100, 75], 100 * 160 / 210)], ids=["tissue", "nuclear"])
def test_cases_pool_their_cores(li, pooled):
    table = pd.DataFrame(
        {
            "case": ["1", "1", "1", "2", ""],
            "li": [*li, np.nan, np.nan, np.nan],
            "tissue_px": [100, 300, 5, 0, 9],
            "positive_px": [10, 150, 5, 0, 0],
            "negative_px": [0, 50, 0, 0, 0],
        }
    )
    first, second = by_case(table).itertuples()
    assert (first.li, first.cores, first.cores_scored, first.tissue_px) == (pytest.approx(pooled), 3, 2, 400)
    assert np.isnan(second.li)
    assert second.note == "no core has a score"


def test_blur_is_no_score():
    table = pd.DataFrame({"case": ["1", "1", "2"], "li": [10, np.nan, np.nan], "tissue_mm2": 1.0, "blur": [1, 2, 3]})
    cases = by_case(table)
    assert (cases.cores_scored.tolist(), cases.tissue_mm2[0], cases.note[1]) == ([1, 0], 1, "no core has a score")
    assert by_case(table[["case", "blur"]]).blur.tolist() == [1.5, 3]


def test_cell_scores_are_weighted_and_grades_not_averaged():
    table = pd.DataFrame({"case": "1", "cells": [100, 300], "percent_positive": [0, 40], "allred": [0, 6]})
    (row,) = by_case(table).to_dict("records")
    assert (row["percent_positive"], row["cells"], row["allred_max"], "allred" in row) == (30, 400, 6, False)
    with pytest.raises(iso.IsostainError, match="Import a map"):
        by_case(table.assign(case=""))


def test_a_core_drawn_again_gets_its_case_back(make_grid):
    grid = make_grid().set_case("B2", "007", "tonsil").delete("B2").add(205, 195)
    assert (grid.core("B2").case, grid.core("B2").tissue, grid.core("B2").y, grid.deleted) == ("007", "tonsil", 205, ())
