"""Kinds of fault that users of other tools report, where no single area's tests cover them."""

import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from drawn_arrays import write_array
from PIL import Image
from synthetic import amounts, other_batch, paint, tissue

import isostain as iso
from isostain.slides.regions import Region, Regions

IMAGE = tissue(700)


@pytest.fixture(scope="module")
def profile():
    return iso.fit_profile(IMAGE)


def python(code, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=os.environ | environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_fitted_transform_takes_what_fitting_refuses(profile):
    transform = iso.match(iso.fit_profile(other_batch(amounts(700), (0.7, 1.4))), profile, controls=True)
    blank = np.full((64, 64, 3), transform.source.white.round(), np.uint8)
    speck = blank.copy()
    speck[9, 9:11] = 90, 60, 40
    assert np.abs(transform.apply(blank) - profile.white).max() < 1.5
    assert (transform.apply(speck) != transform.apply(blank)).any(axis=2).sum() == 2
    for colour in ((200, 130, 110), 0, 255, np.nan):
        out = transform.apply(np.full((1, 1, 3), colour, float))
        assert out.dtype == np.uint8 and np.isfinite(iso.separate(out, profile)).all()
    assert transform.apply(blank * 0).max() < 20 and transform.apply(blank | 255).min() > 240


def inked(colour):
    stroke = cv2.line(np.zeros((700, 1200), np.float32), (950, 60), (950, 640), 1, 190)
    image = paint(np.pad(amounts(700), ((0, 0), (0, 500), (0, 0))))
    return np.rint(image * 10 ** -(cv2.GaussianBlur(stroke, (0, 0), 4)[..., None] * colour)).astype(np.uint8)


@pytest.mark.parametrize(
    "image",
    [
        pytest.param(np.pad(np.dstack([IMAGE, IMAGE[..., 0] | 255]), ((0, 0), (700, 0), (0, 0))), id="transparent"),
        pytest.param(inked([0.7, 0.2, 0.5]), id="green pen"),
        pytest.param(inked([0.5, 0.5, 0.5]), id="black pen"),
    ],
)
def test_what_lies_beside_the_tissue_is_not_scored(image, profile):
    found, clean = (iso.score_area(each, profile=profile).table.iloc[0] for each in (image, IMAGE))
    assert (found.tissue_px, found.li) == pytest.approx((clean.tissue_px, clean.li), rel=0.03)


def test_a_core_that_overhangs_keeps_its_coordinates(tmp_path, profile):
    image = np.asarray(iso.open_slide(write_array(tmp_path / "a.tif")).levels[0])[:, 220:]
    grid = iso.find_cores(image).move("A1", y=310, x=90, radius=225)
    scores = iso.score_area(image, grid, profile).table
    assert scores.tissue_px[0] / scores.tissue_px[1] == pytest.approx(0.76, abs=0.05) and scores.li[0] > 0
    first = json.loads(iso.write_geojson(grid, tmp_path / "a.geojson").read_text())["features"][0]
    assert shapely.geometry.shape(first["geometry"]).bounds == (-135, 85, 315, 535)


def test_drawn_regions_survive_a_new_row_and_a_new_search(tmp_path):
    path = write_array(tmp_path / "a.tif")
    fold = Regions(items=[Region(name="fold", geometry=shapely.box(0, 0, 310, 570), excluded=True)])
    grid = iso.find_cores(path).set_case("A1", "007")
    study = iso.Study().add(path, grid=grid, regions=fold).with_marker(focus=None)
    again = study.edit("a", grid=iso.find_cores(path, previous=grid.insert_row(0)))
    before, after = (each.scored().score_table().set_index("region") for each in (study, again))
    assert after.index.is_unique and after.case["B1"] == "007"
    assert after.tissue_px["B1"] == before.tissue_px["A1"] < 0.55 * before.tissue_px["A2"]


WRITE_ALL = """
import locale
import isostain as iso

locale.setlocale(locale.LC_ALL, "")
print(locale.localeconv()["decimal_point"])
slide = iso.open_slide("../a.png", 0.25)
profile = iso.fit_profile(slide)
profile.save("profile.json")
scores = iso.score_area(slide, profile=profile)
iso.write_table(scores, "scores.csv")
iso.write_geojson(scores, "scores.geojson")
iso.write_slide(iso.match(profile, profile).apply(slide), "a.ome.tif")
"""


@pytest.mark.skipif(not shutil.which("localedef"), reason="no way to make a German locale")
def test_a_german_locale_changes_no_file(tmp_path):
    if subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"]).returncode:
        pytest.skip("no definition of the German locale")
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    written = []
    for name, mark in (("C", "."), ("de_DE", ",")):
        (folder := tmp_path / f"in {name}").mkdir()
        assert python(WRITE_ALL, folder, LC_ALL=name, LOCPATH=str(tmp_path)).strip() == mark
        written.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert len(written[0]) == 4 and written[0] == written[1]


OPEN_ALL = """
import json, pathlib, resource
import isostain as iso
import isostain.slides.readers.plain, isostain.slides.readers.tiff, openpyxl

read_sheet, open_slide = iso.read_sheet, iso.open_slide
taken = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + (400 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
said = {}
for path in pathlib.Path().iterdir():
    try:
        (read_sheet if path.suffix in (".csv", ".xlsx") else open_slide)(path)
    except iso.IsostainError as error:
        said[path.name] = str(error)
print(json.dumps(said))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_input_past_the_limits_is_refused_in_little_memory(tmp_path):
    Image.new("RGB", (1, 1)).save(png := tmp_path / "untiled.png")
    data = bytearray(png.read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    png.write_bytes(data)
    for name, shape, tile in (("wide.tif", (512, 3_000_000), 512), ("tiles.tif", (32_768, 32_768), 16_384)):
        empty = iter([b""] * (-(-shape[1] // tile) * (shape[0] // tile)))
        options = {"shape": (*shape, 3), "dtype": np.uint8, "tile": (tile, tile), "compression": "zlib"}
        tifffile.imwrite(tmp_path / name, empty, photometric="rgb", **options)
    for name, rows in (("slides.csv", 20_001), ("rows.csv", 2_000_000)):
        (tmp_path / name).write_text("slide,batch,control\n" + "a.svs,A,no\n" * rows)
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", b" " * (40 << 20))
    limits = {
        "untiled.png": "500 megapixels",
        "wide.tif": "2,000,000 px",
        "tiles.tif": "8,192² px",
        "slides.csv": "1 to 20,000",
        "rows.csv": "100,000 rows",
        "large.xlsx": "32 MB",
    }
    said = json.loads(python(OPEN_ALL, tmp_path))
    assert [name for name, limit in limits.items() if limit not in said.get(name, "")] == [], said
