"""The network in the package, as the default detector."""

import json

import cv2
import numpy as np
import pytest
from drawn_nuclei import PROFILE, field, find, matching
from synthetic import EOSIN, HAEMATOXYLIN, WHITE, paint

import isostain as iso
from isostain.learning.cell_network import NetworkMaps
from isostain.scoring.nuclei.network import nuclei_in_maps
from isostain.slides.level import Window
from isostain.stains.dyes import basis


def test_it_is_the_default_and_tells_the_tumour_cells(tmp_path):
    image, truth = field(("tumour", "lymphocyte"))
    nuclei = find(image)
    matching(nuclei, truth)
    assert (nuclei.found_by, nuclei.classes) == ("the cell network", ("tumour", "stroma", "lymphocyte"))
    assert (nuclei.tumour == (nuclei.table.label == "tumour")).all()
    row = iso.score_nuclei(nuclei, least_cells=1).table.iloc[0]
    assert (row.counted, row.cells, row.tumour_cells) == ("all cells", len(truth), nuclei.tumour.sum())
    assert iso.score_nuclei(nuclei, classes="tumour").table.cells.item() == row.tumour_cells
    features = json.loads(iso.write_geojson(nuclei, tmp_path / "a.geojson").read_text("utf-8"))["features"]
    assert [each["properties"]["measurements"]["Tumour cell"] for each in features] == nuclei.tumour.tolist()


def test_marks_are_compared_with_its_classes_only_if_they_name_those():
    nuclei = find(field()[0])
    table = nuclei.table[["y", "x"]]
    own = iso.point_agreement(nuclei, table.assign(label=nuclei.table.label.replace("tumour", "Tumor"))).table.iloc[0]
    assert (own.compared, own.percent_agreement) == (len(table), 100)
    foreign = iso.point_agreement(nuclei, table.assign(label="benign")).table.iloc[0]
    assert (foreign.compared, foreign.f1) == (0, 1)
    graded = np.where(nuclei.grade > 0, "positive", "negative").astype(object)
    graded[:5] = "lymphocyte"
    mixed = iso.point_agreement(nuclei, table.assign(label=graded)).table.iloc[0]
    assert (mixed.compared, mixed.percent_agreement) == (len(table) - 5, 100)


def test_a_long_nucleus_is_one_nucleus_with_a_long_outline():
    layers = np.zeros((2, 200, 200), np.float32)
    layers[0] = 0.06
    for y in range(40, 170, 30):
        cv2.ellipse(layers[0], (100, y), (18, 5), 0, 0, 360, 0.6, -1)
    corners = find(paint(cv2.GaussianBlur(np.dstack(layers), (0, 0), 0.7))).outlines.corners()
    assert len(corners) == 5
    height, width = np.ptp(corners, axis=1).T
    assert (width > 2.3 * height).all()


def test_a_sliver_at_the_edge_of_the_image_is_not_counted():
    layers = np.zeros((2, 96, 96), np.float32)
    for centre in ((-6, 30), (6, 70)):
        cv2.circle(layers[1], centre, 9, 1.2, -1)
    assert find(paint(cv2.GaussianBlur(np.dstack(layers), (0, 0), 0.7))).table.y.tolist() == [pytest.approx(70, abs=2)]


def test_sensitivity_only_adds_nuclei():
    clutter = cv2.GaussianBlur(np.random.default_rng(1).normal(size=(200, 200, 2)), (0, 0), 4)
    image = paint((0.2 + 4 * clutter).clip(0))
    few, usual, many = ({*map(tuple, find(image, settings={"sensitivity": s}).outlines.centres)} for s in (0.3, 1, 3))
    assert few < usual < many


def test_nuclei_of_h_and_e_are_counted_and_not_scored(tmp_path):
    _, truth = field()
    layers = np.zeros((2, 384, 384), np.float32)
    layers[1, 12:-12, 12:-12] = 0.3
    for y, x, _ in truth.itertuples(index=False):
        cv2.circle(layers[0], (int(x), int(y)), 7, 0.7, -1)
    image = paint(cv2.GaussianBlur(np.dstack(layers), (0, 0), 0.7), (HAEMATOXYLIN, EOSIN))
    profile = iso.Profile(stains="H&E", white=WHITE, vectors=basis(np.array([HAEMATOXYLIN, EOSIN])))
    nuclei = find(image, profile=profile)
    assert not matching(nuclei, truth).grade.any()
    row = iso.score_nuclei(nuclei).table.iloc[0]
    assert (row.cells, row.category) == (len(truth), "")
    assert np.isnan([row.percent_positive, row.all_percent_positive, row.h_score, row.weighted_global]).all()
    assert "only counted" in row.note
    assert "Negative" not in iso.write_geojson(nuclei, tmp_path / "a.geojson").read_text("utf-8")
    with pytest.raises(iso.IsostainError):
        find(image, profile=PROFILE)


def test_a_lower_peak_inside_a_long_outline_is_dropped_and_one_beside_it_is_not():
    heat = np.zeros((1, 32, 32), np.float32)
    heat[0, 16, 16] = 0.9
    heat[0, 16, 21] = 0.6  # along the nucleus
    heat[0, 21, 16] = 0.5  # across it
    turn = np.arange(24) * np.pi / 12
    rays = 1 / np.hypot(np.cos(turn) / 20, np.sin(turn) / 5)
    maps = NetworkMaps(Window(64, 0, 128, 64), {"centres": heat, "rays": np.tile(rays[:, None, None], (1, 16, 16))})
    centres, radii, heights = nuclei_in_maps(maps, 0.3)
    assert centres.tolist() == [[97, 33], [107, 33]]
    assert heights == pytest.approx([0.9, 0.5])
    assert radii[0] == pytest.approx(rays)
