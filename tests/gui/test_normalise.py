import threading

import dask.array as da
import napari
import numpy as np
import pytest
import tifffile
from npe2 import PluginManifest
from qtpy import QtWidgets as qt
from synthetic import HAEMATOXYLIN, amounts, other_batch, paint, tissue, write_pyramid

import isostain as iso
from isostain.gui.workspace.dock import STEPS
from isostain.slides.readers import SUFFIXES
from isostain.slides.sources import as_slide

PLUGIN = "napari-isostain"
SOURCE = other_batch(amounts(1100)[::-1], (0.7, 1.4))


@pytest.fixture
def layers(viewer, tmp_path):
    paths = [write_pyramid(tmp_path / "a.tif", tissue(1100)), write_pyramid(tmp_path / "it's b.tif", SOURCE, mpp=0.4)]
    return viewer.open([str(each) for each in paths], plugin=PLUGIN)


def test_the_main_job(viewer, layers, dock, click, answer, replay, tmp_path):
    target, source = layers
    panel = dock("Normalise")
    panel.pair.matching["controls"].value = True
    assert "strength of haematoxylin and DAB is fitted" in click(panel, "Normalise")
    result = viewer.layers["it's b normalised"]
    expected = iso.match(iso.fit_profile(source.source.path), iso.fit_profile(target.source.path), True).apply(source)
    assert all(isinstance(level, da.Array) for level in result.data) and np.array_equal(
        result.data[0], expected.levels[0]
    )
    assert result.scale.tolist() == [0.4, 0.4] and result.contrast_limits == [0, 255]
    shot = viewer.screenshot(flash=False)[..., :3]
    assert np.all(np.abs(shot.astype(int) - (236, 234, 238)) < 3, axis=2).mean() > 0.03  # the target's glass is drawn
    assert replay(panel)["transform"] == iso.transform_of(result) and len(viewer.layers) == 3

    answer(tmp_path / "out.ome.tif")
    assert "Wrote out.ome.tif" in click(panel, "Export…")
    assert iso.transform_of(tmp_path / "out.ome.tif") == iso.transform_of(result)
    answer(tmp_path / "a.tif")
    assert "overwrite the input" in click(panel, "Export…")
    with pytest.raises(iso.IsostainError, match="overwrite the input"):
        result.save(str(tmp_path / "a.tif"), plugin=PLUGIN)
    result.save(str(tmp_path / "saved.ome.zarr"))
    assert np.array_equal(iso.open_slide(tmp_path / "saved.ome.zarr").levels[0], result.data[0])

    iso.fit_profile(target).save(answer(tmp_path / "target.json"))
    panel.pair.use_profile(tmp_path / "target.json")
    panel.pair.matching["controls"].value, source.name = False, "renamed"
    assert "left as they are" in click(panel, "Normalise") and "renamed normalised" in viewer.layers
    assert replay(panel)["target"] == iso.fit_profile(target)


def test_other_images_keep_all_their_bits_when_saved(viewer, tmp_path):
    for image in (np.arange(4096, dtype=np.uint16).reshape(64, 64), SOURCE[:64, :64].astype(np.uint16) * 200, SOURCE):
        viewer.add_image(image).save(str(tmp_path / "a.tif"))
        assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), image)


def test_layers_of_other_readers_and_moved_regions(viewer):
    expected = iso.fit_profile(SOURCE)
    rgba = np.dstack([SOURCE, np.full(SOURCE.shape[:2], 255, np.uint8)])
    channels = da.from_array(SOURCE.transpose(2, 0, 1).copy())
    for data, options in [([rgba, rgba[::2, ::2]], {}), (SOURCE / 255, {}), (channels, {"rgb": False})]:
        layer = viewer.add_image(data, **options)
        assert iso.fit_profile(layer) == expected
        shown = iso.show(iso.match(expected, expected).apply(layer), viewer)
        assert np.array_equal(shown.data[0], SOURCE) and iso.prepared(shown, viewer).scanned.mpp is None
    viewer.layers.clear()
    layer = viewer.add_image(SOURCE, scale=(0.0005, 0.0005), units="mm", translate=(0.1, 0.2))
    box = np.array([[100, 300], [100, 700], [500, 700], [500, 300]])
    shapes = viewer.add_shapes((box - 0.5) * 0.5 + (100, 200), shape_type="polygon", units="um")
    assert iso.fit_profile(layer, shapes) == iso.fit_profile(SOURCE, [box])
    shown = iso.show(iso.sda(layer), viewer)
    assert np.allclose(shown.data_to_world((7, 9)), layer.data_to_world((7, 9)))
    labels = viewer.add_labels(
        np.pad(np.ones((100, 100), int), ((25, 150), (75, 100))),
        scale=(0.002, 0.002),
        units="mm",
        translate=(0.10075, 0.20075),
    )
    assert iso.combine_regions(layer, labels).items[0].geometry.bounds == pytest.approx((300, 100, 700, 500))


def test_vectors_and_darkness(viewer, layers, dock, click, answer, replay, tmp_path):
    panel = dock("Stain vectors")
    assert "Measure stains first" in click(panel, "Save profile…")
    panel.regions.value = shapes = viewer.add_shapes([[[200, 200], [150, 150]]], shape_type="ellipse", units="um")
    click(panel, "Measure stains")
    answer(tmp_path / "profile")
    click(panel, "Save profile…")
    assert iso.load_profile(tmp_path / "profile.json") == iso.fit_profile(layers[1], shapes) == replay(panel)["profile"]
    click(panel, "Add each stain alone")
    click(panel, "Copy for QuPath")
    assert iso.Profile.from_qupath(qt.QApplication.clipboard().text()).stains == "H-DAB"
    for suffix, start in (("svg", b"<?xml"), ("png", b"\x89PNG"), ("csv", b"\xef\xbb\xbfdarkness")):
        answer(tmp_path / f"cloud.{suffix}")
        panel.cloud.save()
        assert (tmp_path / f"cloud.{suffix}").read_bytes().startswith(start)
    viewer.theme = "light"
    assert panel.cloud.figure.get_facecolor()[0] > 0.8
    darkness = dock("Staining darkness")
    click(darkness, "Add darkness layer")
    assert [layer.name for layer in viewer.layers[3:]] == ["it's b haematoxylin", "it's b DAB", "it's b SDA"]
    assert np.array_equal(viewer.layers[-1].data[0], iso.sda(np.asarray(layers[1].data[0])))
    iso.show(iso.score_area(layers[1], shapes), viewer)
    assert [layer.name for layer in viewer.layers[3:] if layer.visible] == ["it's b mask"]
    panel.work_on(layers[0])
    assert "Measure stains first" in click(panel, "Copy for QuPath")


def test_errors_and_cancel_appear_in_the_dock(viewer, dock, click):
    panel = dock("Normalise")
    assert "No slide is open" in click(panel, "Normalise")
    viewer.add_image(SOURCE, name="<b>source")
    assert "no target" in click(panel, "Normalise")
    blank = viewer.add_image(np.full((300, 300, 3), 240, np.uint8), name="blank")
    assert "Too little tissue in blank" in click(panel, "Normalise")
    viewer.layers.remove(blank)
    viewer.add_image(tissue())
    panel.go.native.click()
    panel.cancel_button.click()
    panel.wait()
    assert panel.message.text() == "Cancelled." and len(viewer.layers) == 2 and panel.go.enabled


def test_every_dock_survives_anything_done_around_it(viewer, layers, dock, qtbot, monkeypatch):
    """Every button, with slides and without; then closed in mid-job, beside a second viewer."""
    for name in ("getSaveFileName", "getOpenFileName"):
        monkeypatch.setattr(qt.QFileDialog, name, lambda *_: ("", ""))
    monkeypatch.setattr(qt.QFileDialog, "getExistingDirectory", lambda *_: "")
    monkeypatch.setattr(qt.QMessageBox, "question", lambda *_: qt.QMessageBox.StandardButton.No)
    manifest = PluginManifest.from_distribution(PLUGIN).contributions
    assert {f"*{suffix}" for suffix in SUFFIXES} == set(manifest.readers[0].filename_patterns)
    titles = [title for pages in STEPS.values() for title in pages] + [each.display_name for each in manifest.widgets]
    panels = [dock(title) for title in dict.fromkeys(titles) if title != "Workspace"]
    normalise = dock("Normalise")
    for panel in panels:
        controls = (
            panel.findChildren(qt.QAbstractButton)
            + panel.findChildren(qt.QComboBox)
            + panel.findChildren(qt.QAbstractSpinBox)
        )
        own = [each for each in controls if not isinstance(each.parent(), qt.QTabBar | qt.QTableView)]
        assert [each for each in own if not each.toolTip()] == [], type(panel)
    second = napari.Viewer(show=False)
    for _ in range(2):
        for panel in panels:
            for button in panel.buttons:
                button.native.click()
                panel.cancel()
                panel.wait()
                assert "Unexpected" not in panel.message.text(), button.text
        layers[0].name = "renamed"
        normalise.go.native.click()
        viewer.layers.clear()
        normalise.wait()
        viewer.layers.clear()
    assert not iso.study_of(second).slides
    second.close()
    viewer.add_image(SOURCE)
    viewer.add_image(tissue())
    normalise.go.native.click()
    for docked in list(viewer.window.dock_widgets.values()):
        viewer.window.remove_dock_widget(docked)
        docked.deleteLater()
    qtbot.waitUntil(lambda: not any(each.name == "isostain job" for each in threading.enumerate()), timeout=20_000)
    viewer.add_image(tissue(), name="later").name = "still fine"
    viewer.theme = "light"


def test_a_picked_pair_reaches_the_other_docks(viewer, dock, click, replay, tmp_path):
    green = np.array([0.75, 0.25, 0.6])
    image = paint(np.hstack([amounts(400), amounts(400, 0)]), (HAEMATOXYLIN, green))
    (layer,) = viewer.open(str(write_pyramid(tmp_path / "green.tif", image, mpp=1)), plugin=PLUGIN)
    panel = dock("Stain vectors")
    assert "choose both layers" in click(panel, "Pick stains")
    for picker, left in zip(panel.drawn, (500, 100), strict=True):
        picker.value = viewer.add_shapes([[[100, left], [250, left + 150]]], shape_type="rectangle", units="um")
    panel.names[1].value = "HistoGreen"
    click(panel, "Pick stains")
    profile = replay(panel)["profile"]
    assert profile == panel.fitted[0] and profile.names[1] == "HistoGreen"
    assert "haematoxylin and HistoGreen" in click(panel, "Score with these stains")
    replay(panel)
    assert iso.study_of(viewer).marker().stains == profile.stains == dock("Study").profiling.value.stains
    assert profile.stains in dock("Normalise").pair.profiling["stains"].choices
    click(panel, "Measure stains")
    assert replay(panel)["profile"] == iso.fit_profile(layer, stains=profile)


def test_a_blank_field_reaches_the_layer_and_the_scores(viewer, dock, click, answer, tmp_path):
    light = np.linspace(0.7, 1, 400)[:, None, None]
    paths = [
        write_pyramid(tmp_path / f"{name}.tif", np.rint(paint(each) * light).astype(np.uint8), compression="zlib")
        for name, each in (("field", amounts(400, margin=0)), ("empty", np.zeros((400, 400, 2))))
    ]
    (layer,) = viewer.open(str(paths[0]), plugin=PLUGIN)
    panel = dock("Stain vectors")
    answer(paths[1])
    assert "now corrects the light of field" in click(panel, "Blank field…")
    wanted = np.asarray(iso.even_light(*paths).levels[0])
    assert np.array_equal(as_slide(viewer.layers[-1]).levels[0], wanted)
    for each in (layer, viewer.layers[-1]):
        assert np.array_equal(iso.prepared(each, viewer).slide.levels[0], wanted)
