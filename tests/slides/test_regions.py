import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from synthetic import DATA, needs_data, tissue

import isostain as iso
from isostain.slides.level import Window
from isostain.slides.raster import outline_of, rasterise
from isostain.slides.region_sources import as_regions
from isostain.slides.regions import Region, Regions
from isostain.slides.sources import as_slide

SLIDE = as_slide(tissue())


def square(top, left, side):
    return [(top, left), (top, left + side), (top + side, left + side), (top + side, left)]


@given(st.integers(0, 10_000))
def test_a_pixel_belongs_to_a_region_if_its_centre_does(seed):
    points = np.random.default_rng(seed).uniform(-10, 70, (7, 2))  # usually crosses itself
    geometry = as_regions([points], SLIDE).items[0].geometry - shapely.Point(30, 30).buffer(8.1)
    y, x = np.indices((50, 40)) + 0.5
    assert np.array_equal(rasterise(geometry, Window(5, 9, 55, 49)), shapely.contains_xy(geometry, x + 9, y + 5))


@given(st.integers(0, 10_000), st.sampled_from([0, 0.01, 0.3, 0.5, 0.6, 0.8, 0.99, 1]))
def test_outlines_are_valid_and_give_their_mask_back(seed, share):
    mask = np.random.default_rng(seed).random((30, 40)) < share
    outline = outline_of(mask, origin=(6, 10), scale=(3, 2))
    assert outline.is_valid
    assert outline.area == 6 * mask.sum()
    assert np.array_equal(rasterise(outline, Window(2, 5, 32, 45), (3, 2)), mask)


def test_geojson_names_classes_and_exclusions(tmp_path):
    def feature(box, **properties):
        return {"type": "Feature", "geometry": shapely.geometry.mapping(shapely.box(*box)), "properties": properties}

    features = [
        feature((0, 0, 100, 50), name="=1+1"),
        feature((200, 0, 300, 50), classification={"name": "Tumor"}),
        feature((0, 0, 50, 50), name="fold", classification={"name": "Exclude"}),
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 1]}},
    ]
    (tmp_path / "a.geojson").write_text(
        "\ufeff" + json.dumps({"type": "FeatureCollection", "features": features}), "utf-8"
    )
    rows = as_regions(tmp_path / "a.geojson", SLIDE).rows(SLIDE)
    assert [(row.name, row.geometry.area) for row in rows] == [("=1+1", 2500), ("Tumor", 5000)]


def test_regions_combine():
    regions = iso.combine_regions(
        SLIDE, [square(0, 0, 100)], exclude=[square(0, 0, 10)], within=[square(-50, -50, 100)]
    )
    assert regions.area(SLIDE).area == 2400
    assert iso.combine_regions(SLIDE, exclude=[square(0, 0, 12)]).area(SLIDE).area == 512**2 - 144


@given(st.integers(0, 10_000), st.sampled_from([0, 0.05, 0.5, 1]), st.sampled_from([0, 0.05, 0.5, 1]))
def test_rows_are_cut_to_the_slide_and_the_limit_less_the_exclusions(seed, limited, left_out):
    random = np.random.default_rng(seed)
    within, *excluded = (outline_of(random.random((9, 9)) < s, scale=(64, 64)) for s in (limited, left_out, 0.05))
    drawn = [shapely.Point(random.uniform(-30, 540, 2)).buffer(50), shapely.box(64, 64, 192, 256)]
    items = [Region(name="r", geometry=each, excluded=index > 1) for index, each in enumerate(drawn + excluded)]
    allowed = (shapely.box(0, 0, 512, 512) - excluded[0] - excluded[1]).buffer(0)
    for row, geometry in zip(Regions(items=items, within=within).rows(SLIDE), drawn, strict=True):
        assert (row.geometry ^ (geometry & (allowed & within).buffer(0)).buffer(0)).area < 1e-6


@pytest.mark.parametrize(
    ("regions", "cause"),
    [
        ([], "no area"),
        ([[(0, 0), (1, 1)]], "three or more"),
        (3, "cannot serve"),
        ([square(900, 900, 9)], "cover nothing"),
    ],
)
def test_unusable_regions_are_refused(regions, cause):
    with pytest.raises(iso.IsostainError, match=cause):
        iso.fit_profile(SLIDE, regions)


@needs_data
def test_real_qupath_files_open():
    for path in (DATA / "qupath").glob("*.geojson"):
        assert all(each.geometry.area > 0 for each in as_regions(path, SLIDE).items)
