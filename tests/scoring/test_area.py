import json

import cv2
import numpy as np
import pytest
import shapely
from synthetic import DAB, HAEMATOXYLIN, WHITE, paint, tissue, write_pyramid

import isostain as iso
from isostain.scoring.area.masks import class_labels, region_labels
from isostain.slides.level import Window
from isostain.slides.regions import Region, Regions
from isostain.stains.dyes import basis

PROFILE = iso.Profile(white=WHITE, vectors=basis(np.array([HAEMATOXYLIN, DAB])))


def stripes(white=WHITE):
    """Tissue that is a quarter brown, a quarter blue nuclei and half pale, above noisy glass."""
    amounts = np.zeros((800, 600, 2))
    amounts[:104, :, 1], amounts[104:208, :, 0], amounts[208:416, :, 0] = 0.6, 0.4, 0.08
    return paint(amounts, white=white, noise=2)


def core(name, *box, **fields):
    return Region(name=name, geometry=shapely.box(*box), details={"row": 0, "column": 0}, **fields)


@pytest.mark.parametrize(("mode", "li"), [("tissue", 25), ("nuclear", 50)])
def test_known_li_and_qs_with_noisy_glass_not_counted(mode, li):
    row = iso.score_area(stripes(), profile=PROFILE, thresholds={"mode": mode}, mpp=0.5).table.iloc[0]
    assert (row.li, row.qs, row.tissue_mm2) == pytest.approx((li, li * 0.006, 416 * 600 / 4e6), rel=0.005)


def test_greyer_glass_and_black_borders_are_not_tissue():
    for image in (stripes(WHITE - 12), np.pad(stripes(), ((0, 0), (0, 400), (0, 0)))):
        assert iso.score_area(image, profile=PROFILE).table.li.item() == pytest.approx(25, abs=0.3)


def test_pixels_follow_the_published_rule():
    image, limits = tissue(), iso.Thresholds(dab=0.3, factor=2, haematoxylin=0.2)
    blue, brown, _ = np.moveaxis(iso.separate(image, PROFILE), 2, 0)
    positive = (brown > 0.3) & (brown > 2 * blue)
    row = iso.score_area(image, profile=PROFILE, thresholds=limits).table.iloc[0]
    expected = positive.sum(), (~positive & (blue > 0.2)).sum(), brown[positive].mean()
    assert (row.positive_px, row.negative_px, row.mean_dab) == pytest.approx(expected, rel=0.003)


def test_scores_and_masks_agree_at_any_tile_size(tmp_path):
    image, regions = tissue(1300), [[(50.3, 99), (700, 1290), (1250, 300)]]
    scores = [
        iso.score_area(write_pyramid(tmp_path / f"{tile}.tif", image, tile=tile, compression="zlib"), regions, PROFILE)
        for tile in (240, 1024)
    ]
    assert scores[0].table.equals(scores[1].table)
    level = class_labels(scores[0].slide, scores[0].rows, scores[0].rule)[0]
    mask = level.read(level.whole)
    assert [np.sum(mask == 1), np.sum(mask > 0)] == scores[0].table[["positive_px", "tissue_px"]].iloc[0].tolist()
    assert np.array_equal(level.read(Window(301, 403, 777, 999)), mask[301:777, 403:999])
    assert region_labels(scores[0].slide, scores[0].rows)[1].read(Window(0, 0, 650, 650)).sum() == pytest.approx(
        scores[0].rows[0].geometry.area / 4, rel=0.005
    )


def test_a_core_without_enough_tissue_has_no_score_and_says_why(tmp_path):
    regions = Regions(
        items=[
            core("overhangs", -100, -100, 100, 208),
            core("negative", 200, 104, 400, 400),
            core("sliver", 0, 400, 600, 800),
            core("glass", 0, 500, 200, 700),
            core("outside", 900, 0, 999, 99),
            core("lost", 0, 0, 99, 99, problem="missing core"),
            Region(name="fold", geometry=shapely.box(0, 0, 100, 52), excluded=True),
        ]
    )
    scores = iso.score_area(stripes(), regions, PROFILE)
    assert scores.table.li.tolist() == pytest.approx([100 / 3, 0, *[np.nan] * 4], abs=0.1, nan_ok=True)
    assert [note.split(":")[0] for note in scores.table.note] == [
        *["", "", "too little tissue", "too little tissue"],
        *["nothing left to score", "missing core"],
    ]
    first, *_, last = json.loads(iso.write_geojson(scores, tmp_path / "a.geojson").read_text())["features"]
    assert first["properties"]["objectType"] == "annotation" and first["properties"]["measurements"]["li"] > 33
    assert "li" not in last["properties"]["measurements"]


def test_a_core_that_is_cut_down_to_a_sliver_has_no_score():
    regions = iso.combine_regions(
        stripes(), Regions(items=[core("A1", 0, 0, 400, 400)]), within=[[(0, 0), (0, 90), (90, 90), (90, 0)]]
    )
    assert iso.score_area(stripes(), regions, PROFILE, mpp=0.5).table.note.item() == "too little tissue: 0.0020 mm²"


def test_he_is_not_scored():
    with pytest.raises(iso.IsostainError, match="H&E profile"):
        iso.score_area(stripes(), profile=PROFILE.replace(stains="H&E"))


def test_near_black_dab_and_dense_nuclei_are_not_taken_for_ink():
    amounts = np.zeros((700, 700, 2), np.float32)
    amounts[50:300, 50:650, 1] = 4
    amounts[400:650, 50:650, 0] = np.random.default_rng(0).uniform(0.55, 1.2, (25, 60)).repeat(10, 0).repeat(10, 1)
    row = iso.score_area(paint(cv2.GaussianBlur(amounts, (0, 0), 2)), profile=PROFILE).table.iloc[0]
    assert row.tissue_px > 2 * 250 * 600


def test_ignored_areas_and_unscored_cores_come_back_from_geojson(tmp_path):
    regions = Regions(items=[core("A1", 0, 0, 300, 208), core("A2", 300, 0, 600, 208, problem="excluded core")])
    saved = json.loads(
        iso.write_geojson(iso.score_area(stripes(), regions, PROFILE), tmp_path / "a.geojson").read_text()
    )
    ignored = {
        "geometry": shapely.box(0, 0, 300, 104).__geo_interface__,
        "properties": {"classification": {"name": "Ignore*"}},
    }
    (tmp_path / "b.geojson").write_text(json.dumps([*saved["features"], {"type": "Feature", **ignored}]))
    assert iso.score_area(stripes(), tmp_path / "b.geojson", PROFILE).table.li.tolist() == pytest.approx(
        [0, np.nan], nan_ok=True
    )
