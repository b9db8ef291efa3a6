"""Cell bodies, compartments, and the scores of markers that need them."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from drawn_tissue import sheet
from synthetic import DAB, HAEMATOXYLIN, WHITE, paint

import isostain as iso
from isostain.scoring.clinical import immune
from isostain.stains.dyes import basis

PROFILE = iso.Profile(white=WHITE, vectors=basis(np.array([HAEMATOXYLIN, DAB])))


def find(image, regions=None, **options):
    return iso.find_nuclei(image, regions, 0.5, PROFILE, **options)


def brown_nuclei():
    layers = np.zeros((2, 440, 440), np.float32)
    layers[0, 20:-20, 20:-20] = 0.05
    for row, column in np.ndindex(12, 12):
        cv2.circle(layers[0], (44 + 32 * column, 44 + 32 * row), 7, 0.25, -1)
        cv2.circle(layers[1], (44 + 32 * column, 44 + 32 * row), 7, 0.6, -1)
    return paint(cv2.GaussianBlur(np.dstack(layers), (0, 0), 0.8))


@pytest.fixture(scope="module")
def half_stained():
    return find(sheet(0.7, stained=72), compartment="membrane")


def test_a_body_ends_at_its_membrane_or_4_um_from_its_nucleus(half_stained):
    table = half_stained.table
    upper = table.y < 220
    assert (len(table), (table.grade > 0).tolist()) == (144, upper.tolist())
    assert table.cell_area[upper].median() == pytest.approx(np.pi * 6**2, rel=0.2)
    assert table.cell_area[~upper].median() == pytest.approx(np.pi * 7.6**2, rel=0.2)
    assert (table.completeness[upper].median(), table.completeness[~upper].median()) == (1, 0)
    assert table.membrane_dab[upper].median() == pytest.approx(0.55, abs=0.1)


def test_a_body_ends_at_the_glass_and_at_its_neighbour():
    layers = np.zeros((2, 160, 160), np.float32)
    labels = np.zeros((160, 160), np.uint8)
    layers[0, :88] = 0.1
    for label, x in enumerate((60, 76), 1):
        cv2.circle(layers[0], (x, 80), 5, 0.5, -1)
        cv2.circle(labels, (x, 80), 5, label, -1)
    radii = find(paint(np.dstack(layers)), segmentation=labels, compartment="cytoplasm").cells.radii[0]
    assert radii[::6].tolist() == pytest.approx([8, 8, 13, 13], abs=1)  # right, down, left and up


@pytest.mark.parametrize(
    ("image", "stained"),
    [(brown_nuclei(), "nucleus"), (sheet(cytoplasm=0.35), "cytoplasm"), (sheet(0.5), "membrane")],
    ids=["nuclear", "cytoplasmic", "membranous"],
)
def test_each_stain_is_found_in_its_own_compartment(image, stained):
    nuclei = find(image, compartment="membrane")
    for compartment in ("nucleus", "cytoplasm", "membrane"):
        percent = 100 * np.mean(iso.score_nuclei(nuclei, "X", compartment=compartment).nuclei.grade > 0)
        assert percent > 80 if compartment == stained else percent < 15, compartment


def test_a_nucleus_under_stained_cytoplasm_is_negative_unless_it_is_darker():
    def positive(nuclear_dab):
        layers = np.zeros((2, 200, 200), np.float32)
        layers[1] = 0.3
        for row, column in np.ndindex(6, 6):
            centre = 20 + 32 * column, 20 + 32 * row
            cv2.circle(layers[0], centre, 7, 0.4, -1)
            cv2.circle(layers[1], centre, 7, nuclear_dab, -1)
            cv2.circle(layers[1], centre, 14, 1.0, 2)
        nuclei = find(paint(cv2.GaussianBlur(np.dstack(layers), (0, 0), 0.6)))
        assert nuclei.table.dab.median() > 0.2
        return np.mean(nuclei.grade > 0)

    assert (positive(0.3), positive(0.7)) == pytest.approx((0, 1), abs=0.15)


def test_tiles_do_not_change_the_cells(half_stained):
    tiled = find(sheet(0.7, stained=72), compartment="membrane", tile=224)
    pd.testing.assert_frame_equal(tiled.table, half_stained.table, atol=1e-3)


def test_a_marker_s_name_sets_the_compartment(half_stained):
    image = sheet(0.7, stained=72)
    assert find(image, marker="CD 8 (SP57)").grade.tolist() == half_stained.grade.tolist()
    late = iso.score_nuclei(find(image), "E-cadherin").table.iloc[0]
    assert (late.compartment, late.percent_positive, late.category) == ("membrane", 50, "")
    own = iso.preset_for("CD8").replace(name="CD103")
    assert iso.score_nuclei(half_stained, own).table[["marker", "positive"]].values.tolist() == [["CD103", 72]]
    with pytest.raises(iso.IsostainError, match="compartment"):
        find(image, compartment="wall")
    with pytest.raises(iso.IsostainError, match="too coarse"):
        iso.find_nuclei(image, mpp=1, marker="CD8")


def test_cells_are_saved_and_go_to_qupath_with_both_outlines(half_stained, tmp_path):
    again = iso.Nuclei.load(half_stained.save(tmp_path / "cells.nuclei"))
    pd.testing.assert_frame_equal(again.table, half_stained.table)
    cells = json.loads(iso.write_geojson(again, tmp_path / "cells.geojson").read_text())["features"]
    assert {each["properties"]["objectType"] for each in cells} == {"cell"}
    for cell in cells:
        body, nucleus = (shapely.geometry.shape(cell[name]) for name in ("geometry", "nucleusGeometry"))
        assert body.is_valid and body.buffer(0.02).covers(nucleus) and body.area > nucleus.area
    assert cells[0]["properties"]["measurements"]["Membrane completeness"] == 1


def test_no_cells():
    nuclei = find(paint(np.zeros((99, 99, 2))), compartment="membrane")
    for marker in ("CD8", "PD-L1"):
        assert iso.score_nuclei(nuclei, marker).table.cells.item() == 0


def test_density_is_per_area_of_tissue_in_tumour_and_in_stroma(half_stained):
    left = half_stained.outlines.centres[:, 1] < 156  # 4 of the 12 columns
    row = iso.score_nuclei(half_stained.replace(tumour=left), "CD8").table.iloc[0]
    assert row.tissue_mm2 == pytest.approx(0.2**2, rel=0.05)
    assert (row.positive_in_tumour, row.positive_in_stroma) == (24, 48)
    assert row.tumour_mm2 + row.stroma_mm2 == pytest.approx(row.tissue_mm2)
    assert [row.density, row.density_in_tumour, row.density_in_stroma] == pytest.approx([1800] * 3, rel=0.15)


def test_pd_l1_counts_partial_membranes_and_immune_cytoplasm():
    partial = find(sheet(0.3, arc=100, stained=72), compartment="membrane")
    assert np.count_nonzero(partial.grade) < 5
    row = iso.score_nuclei(partial.replace(tumour=np.arange(144) >= 24), "PDL1").table.iloc[0]
    assert (row.tps, row.cps) == pytest.approx((40, 60), abs=3)
    brown = find(sheet(cytoplasm=0.3), marker="PD-L1")
    row = iso.score_nuclei(brown.replace(tumour=np.arange(144) >= 24), "PD-L1").table.iloc[0]
    assert (row.tps, row.cps) == pytest.approx((0, 20), abs=2)


@pytest.mark.parametrize(
    ("cells", "tumour", "others", "tps", "cps"),
    [
        (99, 99, 0, "", ""),
        (100, 0, 0, "under 1 %", "under 1"),
        (1000, 9, 0, "under 1 %", "under 1"),
        (1000, 9, 1, "under 1 %", "1 to 9"),
        (1000, 10, 89, "1 to 49 %", "1 to 9"),
        (1000, 10, 90, "1 to 49 %", "10 to 19"),
        (1000, 199, 0, "1 to 49 %", "10 to 19"),
        (1000, 200, 0, "1 to 49 %", "20 or more"),
        (1000, 499, 0, "1 to 49 %", "20 or more"),
        (1000, 500, 900, "50 % or more", "20 or more"),
    ],
)
def test_each_boundary_of_pd_l1(cells, tumour, others, tps, cps):
    counts = pd.DataFrame({"tumour_cells": [cells], "tumour_positive": [tumour], "immune_positive": [others]})
    row = immune.with_scores(counts, 100).iloc[0]
    assert (row.tps_category, row.cps_category) == (tps, cps)
    assert not row.cps > 100
