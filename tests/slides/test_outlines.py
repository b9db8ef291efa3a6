"""Outlines from other programs: their names, holes, cases and coordinates, and what broken files give."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from drawn_files import write_ndpi, write_scn, write_turned
from hypothesis import given, settings
from hypothesis import strategies as st
from roifile import ROI_TYPE, ImagejRoi
from synthetic import DATA, needs_data, tissue

import isostain as iso
from isostain.scoring.nuclei.sources import import_nuclei
from isostain.slides.outlines import files
from isostain.slides.region_sources import as_regions
from isostain.slides.regions import spans_cases
from isostain.slides.sources import as_slide
from isostain.tma.grid import Core

IMAGE = tissue(512)
SLIDE = as_slide(IMAGE)


def square(left, top, side):
    return [(left, top), (left + side, top), (left + side, top + side), (left, top + side)]


def feature(left, top, side, kind="annotation", **properties):
    geometry = shapely.geometry.mapping(shapely.Polygon(square(left, top, side)))
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": kind, **properties}}


def geojson(*features):
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return packed.getvalue()


def layered(vertex, polygon, ellipse, ruler):
    def region(kind, points, negative=0):
        vertices = "".join(f'<{vertex} X="{x}" Y="{y}"/>' for x, y in points)
        return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'

    tumour = region(polygon, square(0, 0, 100)) + region(polygon, square(10, 10, 50), 1)
    island = region(polygon, square(20, 20, 10))
    stroma = region(ellipse, [(0, 0), (200, 100)]) + region(ruler, [(0, 0), (9, 9), (0, 9)])
    layers = (
        f'<Annotation Name="{n}"><Regions>{r}</Regions></Annotation>'
        for n, r in [("T", tumour + island), ("Ś", stroma)]
    )
    return f"<Annotations>{''.join(layers)}</Annotations>".encode()


def asap(*annotations):
    def one(name, kind, group, points):
        corners = [f'<Coordinate Order="{n}" X="{x},0" Y="{y}"/>' for n, (x, y) in enumerate(points)]
        corners.insert(0, corners.pop(len(corners) // 2))
        inside = f"<Coordinates>{''.join(corners)}</Coordinates>"
        return f'<Annotation Name="{name}" Type="{kind}" PartOfGroup="{group}">{inside}</Annotation>'

    body = "".join(one(*each) for each in annotations)
    return f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>".encode()


def composite_roi():
    path = []
    for ring in (square(0, 0, 100), square(10, 10, 50)):
        for index, point in enumerate(ring):
            path += [min(index, 1), *point]
        path.append(4)
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, right=100, bottom=100, name="T")
    roi.multi_coordinates = np.array(path, np.float32)
    roi.shape_roi_size = len(path)
    return roi.tobytes()


NDPA = b"""<annotations>
<ndpviewstate><title>T</title><annotation type="freehand"><closed>1</closed><pointlist>
<point><x>1000000</x><y>-2000000</y></point><point><x>1050000</x><y>-2000000</y></point>
<point><x>1050000</x><y>-1975000</y></point></pointlist></annotation></ndpviewstate>
<ndpviewstate><title/><annotation type="circle"><x>950000</x><y>-2000000</y><radius>5000</radius></annotation>
</ndpviewstate><ndpviewstate><annotation type="pin"><x>0</x><y>0</y></annotation></ndpviewstate></annotations>"""
QUPATH = geojson(
    feature(0, 0, 100, classification={"names": ["Tumor", "Invasive"]}),
    feature(10, 10, 50, name="fold", classification={"name": "Artefact*"}),
    feature(200, 0, 10, classification={"name": "Region*"}),
    feature(70, 70, 9, "cell"),
    feature(80, 80, 9, "detection"),
)
FROM_QUPATH = [("Tumor: Invasive", 7500), ("Region*", 100)]
FROM_LAYERS = [("T", 7500), ("T", 100), ("Ś", np.pi * 5000)]
SAMPLES = {
    "a.geojson": (QUPATH, FROM_QUPATH),
    "a.geojson.gz": (gzip.compress(QUPATH, mtime=0), FROM_QUPATH),
    "a.zip": (zipped({"a.geojson": QUPATH, "__MACOSX/._a.geojson": b"x"}), FROM_QUPATH),
    "imagescope.xml": (layered("Vertex", 0, 2, 4), FROM_LAYERS),
    "utf16.xml": (layered("Vertex", 0, 2, 4).decode().encode("utf-16"), FROM_LAYERS),
    "halo.annotations": (layered("V", "Polygon", "Ellipse", "Ruler"), FROM_LAYERS),
    "asap.xml": (
        asap(
            ("Annotation 0", "Polygon", "Tumor", square(0, 0, 100)),
            ("Annotation 1", "Rectangle", "Exclusion", square(10, 10, 50)),
            ("margin", "Spline", "None", square(200, 0, 10)),
            ("dots", "PointSet", "None", square(0, 0, 9)),
        ),
        [("Tumor", 7500), ("margin", 100)],
    ),
    "a.roi": (composite_roi(), [("T", 7500)]),
    "RoiSet.zip": (
        zipped(
            {
                "oval.roi": ImagejRoi(roitype=ROI_TYPE.OVAL, right=200, bottom=100).tobytes(),
                "line.roi": ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9).tobytes(),
                "b.roi": ImagejRoi.frompoints(square(5, 5, 10), name="gland").tobytes(),
            }
        ),
        [("oval", np.pi * 5000), ("gland", 100)],
    ),
}


def written(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


@pytest.mark.parametrize("name", SAMPLES)
def test_outlines_keep_their_names_and_holes(tmp_path, name):
    data, truth = SAMPLES[name]
    table = iso.combine_regions(SLIDE, written(tmp_path, name, data)).table
    assert table.region.tolist() == [name for name, _ in truth]
    assert table.area_px.tolist() == pytest.approx([area for _, area in truth], rel=1e-3)


def test_ndp_view_counts_from_the_centre_of_the_glass(tmp_path):
    path = written(tmp_path, "a.ndpi.ndpa", NDPA)
    slide = iso.open_slide(write_ndpi(tmp_path / "a.ndpi", {0: IMAGE[:256]}, offset=(-2_000_000, 1_000_000)))
    for source in (slide, iso.write_slide(slide, tmp_path / "export.tif")):
        triangle, circle = iso.combine_regions(source, path).items
        assert (triangle.name, circle.name) == ("T", "region 2")
        assert triangle.geometry.bounds == pytest.approx((256, 128, 356, 178))
        assert circle.geometry.bounds == pytest.approx((146, 118, 166, 138))
    with pytest.raises(iso.IsostainError, match="NDPI file that it was drawn on"):
        as_regions(path, SLIDE)


def test_each_program_counts_from_its_own_corner_of_a_cropped_slide(tmp_path):
    slide = iso.open_slide(write_scn(tmp_path / "a.scn", {(300, 600): IMAGE}))
    corners = {
        "a.geojson": (geojson(feature(0, 0, 100)), (0, 0)),
        "asap.xml": (asap(("a", "Polygon", "None", square(600, 300, 100))), (0, 0)),
        "halo.annotations": (SAMPLES["halo.annotations"][0], (-88, -44)),
    }
    for name, (data, corner) in corners.items():
        assert as_regions(written(tmp_path, name, data), slide).items[0].geometry.bounds[:2] == corner


def test_qupaths_cores_keep_their_cases_and_missing_ones_get_no_score(tmp_path):
    cores = [
        feature(150 * n, 0, 140, "tmaCore", name=f"B-{n + 1}", isMissing=n == 2, metadata={"Case ID": f"00{n}"})
        for n in range(3)
    ]
    path = written(tmp_path, "a.geojson", geojson(*cores))
    table = iso.score_area(IMAGE, path, mpp=2).table
    assert table[["row", "column", "case"]].values.tolist() == [[1, 0, "000"], [1, 1, "001"], [1, 2, "002"]]
    assert table.li.notna().tolist() == [True, True, False]
    assert spans_cases(as_regions(path, SLIDE).rows(SLIDE))


def grid_of_six(**fields):
    places = [(row, column) for row in range(2) for column in range(3)]
    cores = [
        Core(id=n, row=row, column=column, y=50 + 90 * row, x=60 + 90 * column, radius=30, case=f"P{n}", missing=n == 4)
        for n, (row, column) in enumerate(places)
    ]
    return iso.Grid(cores=cores, **fields)


def test_our_own_geojson_gives_back_cores_cases_and_exclusions(tmp_path):
    regions = iso.combine_regions(SLIDE, grid_of_six(), exclude=[square(40, 40, 9)])
    again = iso.combine_regions(SLIDE, iso.write_geojson(regions, tmp_path / "a.geojson")).table
    assert again.drop(columns="area_px").equals(regions.table.drop(columns="area_px"))
    assert again.area_px.tolist() == pytest.approx(regions.table.area_px.tolist(), rel=1e-3)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("scheme", ["A1", "1-1"])
def test_drawings_on_the_stored_pixels_stay_on_their_tissue(tmp_path, orientation, scheme):
    """QuPath's outlines, and the cores and GeoJSON that version 0.2.0 saved, ignore the orientation tag."""
    stored = write_turned(tmp_path / "a.tif", IMAGE[:300, :400], orientation)
    slide = iso.open_slide(tmp_path / "a.tif")
    old = grid_of_six(image=stored.shape[:2]).named(scheme=scheme)
    saved = {key: value for key, value in old.to_dict().items() if key != "upright"} | {"version": 1}
    grid = iso.Grid.from_dict(saved).on(slide)
    outlines = as_regions(written(tmp_path, "old.geojson", geojson(*old.features())), slide).items
    ours = as_regions(iso.write_geojson(grid, tmp_path / "new.geojson"), slide).items
    for (name, before), outline in zip(old.items(), outlines, strict=True):
        core = grid.core(name)
        assert core.case == before.case
        around = IMAGE[int(core.y) - 9 : int(core.y) + 9, int(core.x) - 9 : int(core.x) + 9]
        assert (
            around.sum() == stored[int(before.y) - 9 : int(before.y) + 9, int(before.x) - 9 : int(before.x) + 9].sum()
        )
        for region in (outline, next(each for each in ours if each.name == name)):
            assert region.geometry.centroid.distance(shapely.Point(core.x, core.y)) < 0.1
    assert sorted(grid.cores, key=lambda core: (core.y, core.x)) == list(grid.cores)
    assert grid.on(slide) == grid == iso.Grid.from_dict(grid.to_dict()).on(slide)


def test_both_versions_of_a_saved_grid_open():
    folder = Path(__file__).parents[1] / "formats"
    old, new = (iso.Grid.load(folder / f"grid-{version}.json") for version in (1, 2))
    assert (old.upright, new.upright) == (False, True)
    assert old.table.equals(new.table)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (geojson(feature(0, 0, 9, "cell")), "only cells"),
        (b'<!DOCTYPE a [<!ENTITY a "b">]><Annotations>&a;</Annotations>', "entities"),
        (b"<html/>", "not a known kind"),
        (b"words", "not a known kind"),
        (b"[" * 100_000, "cannot be read"),
        (zipped({"a.json": QUPATH, "b.json": QUPATH}), "2 GeoJSON files"),
        (gzip.compress(b" " * 300_000), "limit"),
        (zipped({"a.json": b" " * 300_000}), "limit"),
    ],
    ids=range(8),
)
def test_unusable_files_are_refused_by_name_and_cause(tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(files, "MOST_BYTES", 200_000)
    with pytest.raises(iso.IsostainError, match=f"odd.xml.*{cause}"):
        as_regions(written(tmp_path, "odd.xml", data), SLIDE)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def check_read_or_refused(path):
    try:
        regions = iso.combine_regions(SLIDE, path)
    except iso.IsostainError as error:
        assert path.name in str(error)
    else:
        assert all(region.geometry.is_valid for region in regions.rows(SLIDE))


TOKENS = [b"", b"0", b"-", b"1e999", b"1e300", b"nan", b"null", b"[]", b"{}", b'"', b"<", b"\xff\xff", b"\0"]


@settings(max_examples=200, deadline=None)
@given(
    st.sampled_from([NDPA, *(data for data, _ in SAMPLES.values())]),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 8), st.sampled_from(TOKENS) | st.binary(max_size=4)), max_size=3
    ),
)
def test_a_garbled_file_is_read_or_clearly_refused(scratch, data, edits):
    for place, length, token in edits:
        start = int(place * len(data))
        data = data[:start] + token + data[start + length :]
    check_read_or_refused(written(scratch, "garbled.xml", data))


KEYS = "type geometry coordinates geometries properties name names classification metadata measurements row column"
WORDS = st.sampled_from(["Polygon", "MultiPolygon", "GeometryCollection", "Feature", "tmaCore", "A-1", "*"])
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=10,
)


@settings(max_examples=150, deadline=None)
@given(st.integers(0, 1000), JSON_VALUES)
def test_geojson_with_any_value_in_any_place_is_read_or_clearly_refused(scratch, choice, value):
    details = {"classification": {"names": ["a"]}, "metadata": {"case": "7"}, "measurements": {"row": 0, "column": 0}}
    saved = json.loads(geojson(feature(0, 0, 99, "tmaCore", name="A-1", **details)))

    def places(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    every = list(places(saved))
    node, key = every[choice % len(every)]
    node[key] = value
    check_read_or_refused(written(scratch, "garbled.geojson", json.dumps(saved).encode()))


@needs_data
def test_real_outlines_open():
    counts = {"imagescope.xml": 4, "halo.annotations": 6}
    for name, count in counts.items():
        assert len(as_regions(DATA / "annotations" / name, SLIDE).items) == count
    selections = DATA / "annotations/RoiSet.zip"
    assert len(as_regions(selections, SLIDE).items) == len(zipfile.ZipFile(selections).namelist())
    assert len(files.read_outlines(DATA / "annotations/ndpview.ndpa").regions) == 3


def test_qupaths_cells_are_turned_with_their_image(tmp_path):
    write_turned(tmp_path / "a.tif", IMAGE[:300, :400], 3)
    cells = written(tmp_path, "cells.geojson", geojson(feature(100, 50, 10, "cell")))
    assert import_nuclei(cells, iso.open_slide(tmp_path / "a.tif"), 0.5).outlines.centres.tolist() == [[245, 295]]
