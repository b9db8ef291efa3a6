import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from drawn_nuclei import GRADED, PROFILE, box, field, find, matching
from synthetic import DATA, needs_data, paint

import isostain as iso
from isostain.scoring.nuclei.found import Nuclei
from isostain.scoring.nuclei.outlines import Outlines
from isostain.slides.level import Level, Window

IMAGE, TRUTH = field()


@pytest.fixture(scope="module")
def nuclei():
    return find(IMAGE)


def test_finds_outlines_and_grades(nuclei):
    table = matching(nuclei, TRUTH, within=1)
    assert list(nuclei.table) == ["y", "x", "area", "haematoxylin", "dab", "grade", "region", "label"]
    assert table.grade.tolist() == [GRADED.index(label) for label in TRUTH.label]
    assert table.area.median() == pytest.approx(149 / 4, rel=0.2)
    assert table.dab[TRUTH.label == "strong"].mean() == pytest.approx(0.9, rel=0.2)


@pytest.mark.parametrize("method", ["network", "rings", "fauzi"])
def test_pale_and_black_nuclei_side_by_side(method):
    image, truth = field(("pale", "black", "tumour", "lymphocyte"))
    table = matching(find(image, settings={"method": method}), truth)
    assert ((table.grade == 3) == (truth.label == "black")).all()


@pytest.mark.parametrize(
    ("colour", "grade"),
    [((56, 30, 50), 3), ((12, 10, 22), 3), ((150, 115, 110), 1), ((40, 55, 120), 0)],
    ids=["black under a camera's flare", "bluish black", "light brown", "dark blue"],
)
def test_near_black_nuclei_are_strong(colour, grade):
    image = paint(np.zeros((64, 64, 2)))
    cv2.circle(image, (32, 32), 8, colour, -1)
    labels = cv2.circle(np.zeros((64, 64), np.uint8), (32, 32), 8, 1, -1)
    assert find(image, segmentation=labels).grade.tolist() == [grade]


def test_a_large_spotted_nucleus_stays_whole():
    layers = np.zeros((2, 128, 128), np.float32)
    cv2.circle(layers[1], (64, 64), 14, 0.8, -1)
    for centre in ((57, 62), (71, 67)):
        cv2.circle(layers[1], centre, 3, 1.6, -1)
    assert find(paint(np.dstack(layers))).table.area.tolist() == [pytest.approx(np.pi * 49, rel=0.25)]


@pytest.mark.parametrize("mpp", [0.25, 0.35, 0.8])
def test_works_in_microns(nuclei, mpp):
    scaled = find(cv2.resize(IMAGE, None, fx=0.5 / mpp, fy=0.5 / mpp), mpp=mpp)
    table = matching(scaled, TRUTH[["y", "x"]] * 0.5 / mpp, within=1 / mpp)
    assert table.area.median() == pytest.approx(nuclei.table.area.median(), rel=0.15)


def test_a_nucleus_on_the_corner_of_four_tiles_counts_once():
    image, truth = field(jitter=0)
    matching(find(image, tile=64), truth)


@pytest.mark.parametrize("method", ["network", "rings", "fauzi"])
def test_any_tile_size_gives_the_same_nuclei_in_clutter(method):
    clutter = cv2.GaussianBlur(np.random.default_rng(1).normal(size=(420, 451, 2)), (0, 0), 4)
    image = paint((0.2 + 4 * clutter).clip(0))
    whole, tiled = (find(image, tile=tile, settings={"method": method}) for tile in (1024, 101))
    assert len(whole) > 200
    assert whole == tiled


@needs_data
def test_a_view_of_a_real_core_has_the_nuclei_of_the_whole():
    slide = iso.open_slide(sorted(DATA.glob("nuclear-cores/ZT76*.jpg"))[0], mpp=0.23)
    profile = iso.fit_profile(slide)
    whole = iso.find_nuclei(slide, profile=profile).table.query("1001 <= y < 1703 and 907 <= x < 2205")
    view = iso.find_nuclei(slide, [box(1001, 907, 1703, 2205)], profile=profile, tile=200).table
    assert len(view) > 50
    pd.testing.assert_frame_equal(view.drop(columns="region"), whole.drop(columns="region").reset_index(drop=True))


def test_a_small_region_of_a_huge_slide_reads_little():
    class Endless(Level):
        shape, token, pixels = (200_000, 100_000), "endless", 0

        def read(self, window):
            self.pixels += np.prod(window.shape)
            return IMAGE[np.ix_(*(np.arange(part.start, part.stop) % 384 for part in window.slices))]

    level = Endless()
    found = find(iso.Slide.of([level], mpp=0.5), [box(384_00, 384_00, 384_00 + 384, 384_00 + 384)])
    matching(found, TRUTH[["y", "x"]] + 384_00)
    assert level.pixels < 1e7  # of 2e10; most are read to check the stains and the light


def test_regions_share_out_the_nuclei_and_exclusions_drop_them(nuclei):
    image, truth = field(jitter=0)
    halves = find(image, [box(0, 0, 384, 192.5), box(0, 192.5, 384, 384)])
    assert iso.score_nuclei(halves).table.cells.sum() == len(truth)
    kept = find(IMAGE, iso.combine_regions(IMAGE, exclude=[box(0, 0, 176, 384)]))
    assert len(kept) == (nuclei.table.y > 176).sum()


def test_glass_has_no_nuclei(tmp_path):
    nothing = find(paint(np.zeros((300, 300, 2))))
    assert nothing.table.empty
    assert not nothing.paint((0, 0, 50, 50)).any()
    assert Nuclei.load(nothing.save(tmp_path / "none.zip")) == nothing
    assert iso.score_nuclei(nothing).table.note.item().startswith("too few cells: 0")


def test_brown_cytoplasm_is_no_nucleus_when_told_so():
    layers = np.zeros((2, 128, 128), np.float32)
    cv2.circle(layers[0], (40, 64), 7, 0.3, -1)
    cv2.circle(layers[1], (90, 64), 7, 0.6, -1)
    image = paint(np.dstack(layers))
    assert len(find(image)) == 2
    assert find(image, settings={"nuclear_dab": False}).table.x.tolist() == [pytest.approx(40.5, abs=1)]


def test_regrading_keeps_the_nuclei_and_compares_with_at_least(nuclei):
    least = float(nuclei.dab[nuclei.grade > 0].min())
    assert (nuclei.regrade({"weak": least}).grade == nuclei.grade).all()
    stricter = nuclei.regrade([0.6, 2, 3])
    assert stricter.outlines is nuclei.outlines
    assert (stricter.grade == (nuclei.grade == 3)).all()
    assert stricter.token != nuclei.token
    with pytest.raises(iso.IsostainError, match="must rise"):
        nuclei.regrade({"weak": 0.5})


@pytest.mark.parametrize("downsample", [1, 2.003, 8, 48])
def test_painting_in_parts_equals_painting_whole(nuclei, downsample):
    side, by = int(384 / downsample), (downsample, downsample)
    whole, parts = nuclei.paint((0, 0, side, side), by, "index"), np.zeros((side, side), int)
    for *_, tile in Window(0, 0, side, side).tiles(side // 3, side // 3):
        tile = tile.overlap(Window(0, 0, side, side))
        parts[tile.slices] = nuclei.paint(tile, by, "index")
    assert whole.any()
    assert (whole == parts).all()
    assert (nuclei.paint((0, 0, side, side), by) == np.r_[0, nuclei.grade + 1][whole]).all()


def test_painted_and_exported_outlines_are_the_measured_ones(nuclei, tmp_path):
    painted = np.bincount(nuclei.paint((0, 0, 384, 384), by="index").ravel())[1:] / 4
    assert painted == pytest.approx(nuclei.table.area, rel=0.08)
    features = json.loads(iso.write_geojson(nuclei, tmp_path / "cells.geojson").read_text("utf-8"))["features"]
    polygons = [shapely.geometry.shape(each["geometry"]) for each in features]
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons) / 4 == pytest.approx(nuclei.table.area, rel=0.01)
    assert shapely.contains_xy(polygons, nuclei.table.x, nuclei.table.y).all()
    assert {each["properties"]["objectType"] for each in features} == {"detection"}
    names = [each["properties"]["classification"]["name"] for each in features]
    assert names == [("Negative", "1+", "2+", "3+")[grade] for grade in nuclei.grade]


def test_a_nucleus_takes_under_a_hundred_bytes(nuclei):
    arrays = nuclei.outlines.centres, nuclei.outlines.radii, nuclei.measures, nuclei.grade, nuclei.label
    assert sum(each.nbytes for each in arrays) / len(nuclei) < 100


def test_the_index_finds_what_a_scan_finds():
    centres = np.random.default_rng(0).uniform(0, 3000, (5000, 2))
    outlines = Outlines(centres=centres, radii=np.ones((5000, 24), np.float16))
    for edges in ((-50, -50, 300, 700), (255, 1000, 1025, 1001), (2900, 0, 9000, 9000), (-90, -90, -10, -10)):
        expected = ((centres >= edges[:2]) & (centres < edges[2:])).all(axis=1)
        assert outlines.inside(*edges).tolist() == np.flatnonzero(expected).tolist()


def test_saved_nuclei_come_back(nuclei, tmp_path):
    path = nuclei.regrade({"weak": 0.35}).save(tmp_path / "nuclei.zip")
    loaded = Nuclei.load(path)
    pd.testing.assert_frame_equal(loaded.table, nuclei.regrade({"weak": 0.35}).table)
    assert loaded.thresholds.weak == 0.35
    assert pickle.loads(pickle.dumps(loaded)) == loaded
    with pytest.raises(iso.IsostainError, match="already exists"):
        nuclei.save(path)
    with pytest.raises(iso.IsostainError, match="size differs"):
        loaded.on(IMAGE[:100])


def test_version_1_opens():
    loaded = Nuclei.load(Path(__file__).parents[1] / "formats/nuclei-1.zip")
    truth = field(side=128)[1]
    assert matching(loaded, truth).grade.tolist() == [GRADED.index(label) for label in truth.label]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mpp": None}, "needs the pixel size"),
        ({"mpp": 4}, "too small to find"),
        ({"model": PROFILE}, "not a nucleus model"),
        ({"settings": {"method": "magic"}}, "Invalid method"),
        ({"grading": 0.2}, "three DAB thresholds"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(iso.IsostainError, match=message):
        find(IMAGE, **options)
