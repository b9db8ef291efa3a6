"""Files dropped on the viewer, and layers saved from it."""

import json

import imagecodecs
import numpy as np
import pytest
import shapely
import tifffile
import zarr
from drawn_files import write_dicom, write_scans, write_turned
from synthetic import tissue

import isostain as iso
from isostain.gui.reader import get_outline_reader, get_reader
from isostain.slides.regions import Region

PLUGIN = "napari-isostain"
IMAGE = tissue(512)


def test_the_readers_claim_only_what_they_open(tmp_path):
    tifffile.imwrite(tmp_path / "grey.tif", IMAGE[..., 0])
    dark = IMAGE.transpose(2, 0, 1) // 8
    tifffile.imwrite(tmp_path / "dark.ome.tif", dark, photometric="minisblack", metadata={"axes": "CYX"})
    (tmp_path / "settings.json").write_text(json.dumps({"a": 1}))
    (tmp_path / "page.xml").write_text("<html/>")
    for path in (tmp_path, *tmp_path.iterdir()):
        assert get_reader(str(path)) is None
        assert get_outline_reader(str(path)) is None


def test_each_scan_and_each_dicom_series_is_a_layer(viewer, tmp_path):
    viewer.open(write_scans(tmp_path / "two.ome.tif", [IMAGE, IMAGE[::-1]]), plugin=PLUGIN)
    viewer.open(write_dicom(tmp_path / "case 7", [IMAGE[:256, :256]]), plugin=PLUGIN)
    viewer.open(sorted((tmp_path / "case 7").iterdir()), plugin=PLUGIN)
    shown = [(layer.name, layer.visible) for layer in viewer.layers]
    assert shown == [("two scan 0", True), ("two scan 1", False), ("case 7", True)]
    assert np.array_equal(viewer.layers[1].data, IMAGE[::-1])


def test_dropped_outlines_lie_on_their_slide_and_give_their_regions_back(viewer, tmp_path):
    ring = shapely.box(10, 10, 200, 200) - shapely.box(50, 50, 100, 100)
    core = {"row": 0, "column": 1, "case": "007", "tissue": ""}
    regions = iso.Regions(
        items=[
            Region(name="A2", geometry=ring | shapely.box(300, 10, 340, 50), details=core),
            Region(name="A3", geometry=shapely.box(10, 300, 90, 380), details=core, problem="missing core"),
            Region(name="fold", geometry=shapely.box(0, 0, 20, 20), excluded=True),
        ]
    )
    path = iso.write_geojson(regions, tmp_path / "b.geojson")
    with pytest.raises(Exception, match="Open the slide"):
        viewer.open(path, plugin=PLUGIN)
    for name, mpp in (("b", 0.25), ("a", 2)):
        write_turned(tmp_path / f"{name}.tif", IMAGE, 6, mpp)
        viewer.open(tmp_path / f"{name}.tif", plugin=PLUGIN)
    (shapes,) = viewer.open(path, plugin=None)
    again = iso.combine_regions(viewer.layers["b"], shapes).table
    assert again.drop(columns="area_px").equals(regions.table.drop(columns="area_px"))
    assert again.area_px.tolist() == pytest.approx(regions.table.area_px.tolist())


@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif", "a.ome.zarr"])
def test_the_lossless_writer_keeps_every_bit(viewer, tmp_path, name):
    deep = np.tile(IMAGE, (2, 2, 1))[:600, :700].astype(np.uint16) * 251 + 3
    for data, options in (([deep, deep[::2, ::2]], {"rgb": True}), (deep[..., 0] / np.float32(7), {})):
        layer = viewer.add_image(data, scale=(0.5, 0.5), units="um", **options)
        layer.save(str(tmp_path / name), plugin=PLUGIN)
        if name.endswith(".zarr"):
            saved = zarr.open_group(tmp_path / name)["0"][:]
            saved = np.moveaxis(saved, 0, 2) if layer.rgb else saved
        else:
            saved = tifffile.imread(tmp_path / name)
        assert saved.dtype == layer.dtype
        assert np.array_equal(saved, data[0] if layer.rgb else data)
        if layer.rgb:
            slide = iso.open_slide(tmp_path / name)
            assert (slide.mpp, len(slide.pyramid)) == (0.5, 2)


def test_two_scans_of_one_file_are_two_slides_of_the_study(viewer, dock, click, replay, tmp_path):
    layers = viewer.open(write_scans(tmp_path / "two.ome.tif", [IMAGE, tissue(512, 0.9)]), plugin=PLUGIN)
    panel = dock("Study")
    click(panel, "Add open slides")
    study = iso.study_of(viewer)
    assert [(each.name, each.scene) for each in study.slides] == [("two scan 0", 0), ("two scan 1", 1)]
    assert [iso.prepared(layer, viewer).name for layer in layers] == study.names
    iso.show(iso.Study(), viewer)
    replay(panel)
    assert iso.study_of(viewer).slides == study.slides


def test_the_study_dock_chooses_the_plane_and_applies_icc_profiles(viewer, dock, click, qtbot, tmp_path):
    stack = np.stack([IMAGE, IMAGE[::-1]])
    profile = imagecodecs.cms_profile("adobergb")
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, metadata={"axes": "ZYXS"}, iccprofile=profile)
    (layer,) = viewer.open(tmp_path / "a.ome.tif", plugin=PLUGIN)
    panel = dock("Study")
    click(panel, "Add open slides")
    panel.table.select([0])
    qtbot.keyClicks(panel.plane.native, "5\r")
    assert "no focal plane 5" in panel.message.text()
    assert (panel.plane.value, iso.study_of(viewer).entry("a").plane) == ("", None)
    qtbot.keyClicks(panel.plane.native, "0\r")
    assert np.array_equal(layer.data, IMAGE)
    panel.icc.native.click()
    truth = np.asarray(iso.open_slide(tmp_path / "a.ome.tif", plane=0, icc=True).levels[0])
    assert not np.array_equal(truth, IMAGE)
    assert np.array_equal(layer.data, truth)
    assert np.array_equal(iso.prepared(layer, viewer).slide.levels[0], truth)
    (again,) = viewer.open(tmp_path / "a.ome.tif", plugin=PLUGIN)
    with pytest.raises(iso.IsostainError, match="another focal plane or ICC choice"):
        iso.prepared(again, viewer)
