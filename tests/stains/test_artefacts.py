import json
import pickle

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from commands import status
from drawn_artefacts import CLEAN, MARGIN, SIDE, folded, grains, in_an_eyepiece, stains, stroke, under
from synthetic import DAB, DATA, HAEMATOXYLIN, needs_data, other_batch, paint, write_pyramid

import isostain as iso
from isostain.slides.level import Level, Window
from isostain.slides.regions import Region
from isostain.slides.sources import as_slide
from isostain.stains.artefacts import artefact_map
from isostain.stains.artefacts.search import ArtefactSearch

BESIDE = (70, 60), (80, 1040)
ACROSS = (300, 60), (700, 1040)
WITHIN = (250, 400), (850, 480)
RED, BLUE, BLACK, GREEN = (200, 20, 25), (75, 130, 210), (45, 42, 45), (60, 170, 90)
INKED = under(CLEAN, BLACK, stroke(*ACROSS, 100))
SPOILT = {
    "red beside": ("ink", lambda: under(CLEAN, RED, stroke(*BESIDE, 90))),
    "streaky black beside": ("ink", lambda: under(CLEAN, BLACK, stroke(*BESIDE, 90, streaky=True))),
    "brown beside": ("ink", lambda: under(CLEAN, (160, 90, 40), stroke(*BESIDE, 60))),
    "thin blue beside": ("ink", lambda: under(CLEAN, BLUE, stroke(*BESIDE, 30))),
    "blue across": ("ink", lambda: under(CLEAN, BLUE, stroke(*ACROSS, 80))),
    "black across": ("ink", lambda: INKED),
    "red within": ("ink", lambda: under(CLEAN, RED, stroke(*WITHIN, 80))),
    "thin green within": ("ink", lambda: under(CLEAN, GREEN, stroke(*WITHIN, 30))),
    "a coverslip's edge": ("dirt", lambda: under(CLEAN, (190, 190, 190), stroke((0, 60), (SIDE, 70), 14))),
    "carbon": ("speck", lambda: under(CLEAN, (20, 20, 20), grains())),
    "a fold": ("fold", folded),
    "an eyepiece": ("unscanned", lambda: in_an_eyepiece(CLEAN)),
    "black fill": ("unscanned", lambda: np.pad(CLEAN, ((0, 200), (300, 0), (0, 0)))),
}


@pytest.fixture(scope="module")
def profile():
    return iso.fit_profile(CLEAN)


@pytest.fixture(scope="module")
def clean():
    return iso.score_area(CLEAN).table.iloc[0]


def box(top, left, bottom, right):
    return [(top, left), (top, right), (bottom, right), (bottom, left)]


@pytest.mark.parametrize("name", SPOILT)
def test_an_artefact_is_named_and_moves_no_score(name, clean):
    kind, spoil = SPOILT[name]
    slide = as_slide(spoil(), 0.5)
    assert iso.find_artefacts(slide).table.kind.tolist() == [kind]
    row = iso.score_area(slide).table.iloc[0]
    assert row.li == pytest.approx(clean.li, abs=0.25)
    if kind != "unscanned":
        assert row.artefact_percent == pytest.approx(100 - 100 * row.tissue_px / clean.tissue_px, abs=4)
        assert row.artefact_percent < 25


def test_carbon_is_found_though_jpeg_smears_the_colour_around_it(tmp_path):
    cover = grains()
    found = iso.find_artefacts(write_pyramid(tmp_path / "a.tif", under(CLEAN, (20, 20, 20), cover)))
    assert found.mask(Window(0, 0, SIDE, SIDE))[cover > 0.5].mean() > 0.85


@pytest.mark.parametrize("chromogen", [DAB, (0.21, 0.85, 0.48)], ids=["DAB", "Fast Red"])
def test_strong_stain_is_no_artefact(chromogen):
    black_nuclei = stains(0.5) * (1, 3.5)
    solid = stains()
    solid[300:700, 300:700, 1] = 0.9 * (solid[300:700, 300:700].sum(axis=2) < 0.25)
    band = stains()
    band[500:600, MARGIN:-MARGIN, 1] += 0.6 * (band[500:600, MARGIN:-MARGIN].sum(axis=2) < 0.25)
    for amounts in (stains(), black_nuclei, solid, band, cv2.GaussianBlur(solid, (0, 0), 6)):
        assert iso.find_artefacts(paint(amounts, (HAEMATOXYLIN, chromogen))).areas == {}


def test_a_region_that_loses_most_of_its_tissue_has_no_score(profile):
    regions = [box(480, 430, 620, 580), box(200, 600, 500, 900), box(0, 200, 140, 450)]
    area = iso.score_area(INKED, regions, profile).table
    assert area.li.isna().tolist() == [True, False, True]
    assert area.note[0].startswith("artefacts hide") and area.artefact_percent[0] > 50
    assert area.artefact_percent[1] == 0
    nuclei = iso.find_nuclei(INKED, regions[:2], 0.5, profile, settings={"method": "rings"})
    cells = iso.score_nuclei(nuclei).table
    assert (cells.note[0], cells.artefact_percent.tolist()) == (area.note[0], area.artefact_percent[:2].tolist())


def test_a_core_with_no_score_does_not_count_as_scored_in_its_case(profile):
    cores = [
        Region(name=name, geometry=shapely.box(*bounds), details={"row": 0, "column": 0, "case": "1"})
        for name, bounds in {"A1": (430, 480, 580, 620), "A2": (600, 200, 900, 500)}.items()
    ]
    case = iso.by_case(iso.score_area(INKED, iso.Regions(items=cores), profile)).iloc[0]
    assert (case.cores, case.cores_scored) == (2, 1)


def test_the_user_overrules_the_map(profile, tmp_path):
    kept = iso.combine_regions(INKED, keep=[box(0, 0, 550, SIDE)])
    assert iso.find_artefacts(INKED, kept).areas["ink"].bounds[1] == 550
    marked, overruled = (iso.score_area(INKED, each, profile).table.iloc[0] for each in (None, kept))
    assert overruled.li > marked.li + 2
    assert overruled.artefact_percent == pytest.approx(marked.artefact_percent / 2, rel=0.15)
    again = iso.score_area(INKED, iso.write_geojson(kept, tmp_path / "a.geojson"), profile)
    assert again.table.iloc[0].li == overruled.li


def test_commands_write_the_map_and_take_overrules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pyramid("a.tif", INKED)
    assert not status("artefacts", "a.tif", "-o", "map")
    assert pd.read_csv("map/artefacts.csv")[["slide", "kind"]].values.tolist() == [["a", "ink"]]
    assert iso.combine_regions("a.tif", "map/a.artefacts.geojson").items[0].excluded
    whole = {"geometry": shapely.box(0, 0, SIDE, SIDE).__geo_interface__, "properties": {"name": "Not artefact"}}
    (tmp_path / "keep.geojson").write_text(json.dumps([{"type": "Feature", **whole}]))
    assert not status("artefacts", "a.tif", "--exclude", "keep.geojson", "-o", "kept")
    assert pd.read_csv("kept/artefacts.csv").empty


def test_one_search_of_the_scan_serves_every_view_and_tiling(tmp_path, profile, monkeypatch):
    image = under(under(other_batch(stains()), (20, 20, 20), grains()), BLUE, stroke(*ACROSS, 80))
    one, other = (write_pyramid(tmp_path / f"{tile}.tif", image, tile=tile, compression="zlib") for tile in (240, 512))
    found = iso.find_artefacts(one).areas
    assert found.keys() == {"ink", "speck"} and found == iso.find_artefacts(other).areas
    search = ArtefactSearch.of(iso.open_slide(one))
    assert pickle.loads(pickle.dumps(search)).section(search.whole).areas == found
    monkeypatch.setattr(ArtefactSearch, "section", lambda *_, **__: pytest.fail("searched again"))
    normalised = iso.match(iso.fit_profile(one), profile).apply(one)
    assert iso.find_artefacts(normalised).areas == found


def test_sections_meet_without_seams(monkeypatch):
    whole = iso.find_artefacts(INKED).areas["ink"]
    monkeypatch.setattr(artefact_map, "SECTION", 32)
    parted = iso.find_artefacts(INKED)
    assert len(parted.sections) == 4 and parted.areas["ink"].equals(whole)


def test_black_fill_on_a_large_slide_with_no_pyramid(profile, clean):
    class Filled(Level):
        shape, token = (12_000, 12_000), "black fill"

        def read(self, window):
            pixels = np.zeros((*window.shape, 3), np.uint8)
            part = window.overlap(scanned := Window(5000, 5000, 5000 + SIDE, 5000 + SIDE))
            if all(part.shape):
                pixels[part.within(window)] = CLEAN[part.within(scanned)]
            return pixels

    row = iso.score_area(iso.Slide.of([Filled()], mpp=0.5), profile=profile).table.iloc[0]
    assert (row.li, row.tissue_px) == pytest.approx((clean.li, clean.tissue_px), rel=0.01)
    assert row.artefact_percent == 0


@needs_data
def test_real_pen_beside_tissue(profile, clean):
    for name, width in (("pen_red", 110), ("pen_black", 644)):
        pen = cv2.resize(cv2.imread(str(DATA / f"artefacts/{name}.png"))[:, :width, ::-1], (330, SIDE))
        beside = np.rint((pen / 244).clip(0, 1) * CLEAN[:100, :100].mean(axis=(0, 1))).astype(np.uint8)
        row = iso.score_area(np.hstack([beside, CLEAN]), profile=profile).table.iloc[0]
        assert row.li == pytest.approx(clean.li, abs=0.3), name


@needs_data
def test_the_black_nuclei_of_a_grey_dab_are_not_carbon():
    grey_dab = np.array([[0.85, 0.45, 0.28], [0.52, 0.55, 0.65]])
    for path in sorted((DATA / "nuclear-cores").glob("*.jp*g")):
        core = cv2.resize(cv2.imread(str(path))[..., ::-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        own = iso.fit_profile(core)
        amounts = own.amounts(core.reshape(-1, 3))[:, :2].reshape(*core.shape[:2], 2)
        restained = np.rint(236 * 10 ** -((amounts * (0.8, 1.25)) @ grey_dab)).clip(0, 255).astype(np.uint8)
        marked = iso.find_artefacts(restained).mask(Window(0, 0, *core.shape[:2]))
        assert marked[amounts[..., 1] > 0.5].mean() < 0.02, path.name
