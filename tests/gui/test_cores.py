"""The TMA cores dock and its layer."""

import json

import numpy as np
import pandas as pd
import pytest
from drawn_arrays import write_array
from synthetic import tissue

import isostain as iso
from isostain.slides.sources import world_matrix


@pytest.fixture(scope="module")
def array(tmp_path_factory):
    return write_array(tmp_path_factory.mktemp("cores") / "block.tif")


def grid_of(viewer, name="block"):
    return iso.study_of(viewer).entry(name).grid


def drag(layer, start, end):
    """Press, move and release the mouse at a layer's own coordinates, through napari's handlers."""
    from napari.utils._test_utils import read_only_mouse_event
    from napari.utils.interactions import mouse_move_callbacks, mouse_press_callbacks, mouse_release_callbacks

    moves = [(mouse_move_callbacks, "mouse_move", point) for point in (start, end) if start != end]
    for send, kind, point in [(mouse_press_callbacks, "mouse_press", start), *moves]:
        send(layer, read_only_mouse_event(type=kind, is_dragging=True, position=layer.data_to_world(point)))
    mouse_release_callbacks(layer, read_only_mouse_event(type="mouse_release", position=layer.data_to_world(end)))


def test_edits_on_the_layer_reach_the_study_and_survive(viewer, dock, click, replay, answer, qtbot, array, tmp_path):
    slide = iso.show(array, viewer)
    panel = dock("TMA cores")
    click(panel, "Find cores")
    found, layer = grid_of(viewer), viewer.layers["block cores"]
    assert found == iso.find_cores(array) == replay(panel)["grid"]
    assert layer.features["name"].tolist() == ["A1", "A2", "A3", "A4", "B1", "B2", "B3", "B4"]

    click(panel, "Move or delete")
    a2, b3 = found.core("A2"), found.core("B3")
    drag(layer, (a2.y, a2.x), (a2.y + 20, a2.x - 10))
    assert (grid_of(viewer).core("A2").y, grid_of(viewer).core("A2").x) == pytest.approx(
        (a2.y + 20, a2.x - 10), abs=0.01
    )
    qtbot.waitUntil(lambda: panel.table.selected == [1])
    click(panel, "Exclude")
    assert replay(panel)["grid"].core("A2").excluded

    layer.data = layer.data[1:]  # napari then leaves the first shape with A1's features
    assert grid_of(viewer).names == found.names[1:] and grid_of(viewer).core("A3") == found.core("A3")
    qtbot.waitUntil(lambda: layer.features["name"].iloc[0] == "A2")
    click(panel, "Add")
    drag(layer, (b3.y, b3.x), (b3.y, b3.x))
    qtbot.waitUntil(lambda: len(layer.data) == 7)
    added = grid_of(viewer).core("B3")
    assert not added.missing and added.radius == pytest.approx(b3.radius, rel=0.1)

    edited = grid_of(viewer)
    layer.selected_data = {0}
    layer._copy_data()
    layer._paste_data()
    assert grid_of(viewer) == edited
    layer.name = "renamed"
    click(panel, "Find cores")
    assert grid_of(viewer) == edited
    pd.testing.assert_frame_equal(iso.score_area(slide, layer).table, iso.score_area(slide, edited).table)

    panel.table.clearSelection()
    panel.table.select([3])
    click(panel, "Insert or delete")
    assert grid_of(viewer).shape == (3, 4) and "C1" in layer.features["name"].tolist()
    click(panel, "Undo")
    panel.naming["corner"].value = "bottom right"
    assert layer.features["name"].iloc[-1] == "A1"

    answer(tmp_path / "saved.grid.json")
    click(panel, "Save…")
    saved = grid_of(viewer)
    viewer.layers.remove(layer)
    assert grid_of(viewer) == saved
    click(panel, "Start again")
    viewer.screenshot(flash=False)  # drawing after a removal can crash napari
    assert len(grid_of(viewer).cores) == 8
    click(panel, "Load…")
    assert grid_of(viewer) == saved

    iso.study_of(viewer).save(tmp_path / "study.json")
    viewer.layers.clear()
    iso.show(iso.Study.load(tmp_path / "study.json"), viewer)
    assert viewer.layers["block cores"].features["name"].tolist() == list(saved.names)
    viewer.layers["block cores"].remove(list(range(7)))
    assert grid_of(viewer) is None


def test_a_map_is_previewed_then_scored_by_case(viewer, dock, click, replay, answer, qtbot, array, tmp_path):
    iso.show(array, viewer)
    panel = dock("TMA cores")
    assert "no cores yet" in click(panel, "Import map…")
    click(panel, "Find cores")
    layer = viewer.layers["block cores"]
    answer(tmp_path / "map.csv").write_text("p3,007\np3,007\n,p2\np4,p2\n")
    click(panel, "Import map…")
    assert "4 rows × 2 columns, but the slide has 2 rows × 4 columns" in panel.maps.verdict.text()
    assert "The map has 4 rows" in click(panel, "Apply map")
    panel.maps.form["orientation"].value = "transposed"
    panel.maps.form["orientation"].value = "turned anticlockwise"
    qtbot.waitUntil(lambda: layer.features["shown"].iloc[0] == "A1\n007?")
    assert not grid_of(viewer).table.case.any()
    panel.parentWidget().hide()
    qtbot.waitUntil(lambda: layer.features["shown"].iloc[0] == "A1")
    panel.parentWidget().show()
    click(panel, "Apply map")
    assert grid_of(viewer).table.case.tolist() == ["007", "007", "p2", "p2", "p3", "p3", "", "p4"]
    assert replay(panel)["grid"] == grid_of(viewer)

    click(panel, "Score…")
    area = dock("Area scores")
    assert not area.regions.layers and not area.exclusions.layers  # the cores are the default, and serve no other slide
    click(area, "Score")
    entry, expected = iso.study_of(viewer).entry("block"), iso.score_area(array, grid_of(viewer))
    assert entry.use_grid and entry.regions is None
    np.testing.assert_allclose(area.tables()["case"].li, iso.by_case(expected).li)
    workbook = answer(tmp_path / "scores.xlsx")
    click(area, "Export…")
    replay(area)
    assert list(pd.read_excel(workbook, None)) == ["by region", "by case", "by slide"]

    answer(tmp_path / "cores.geojson")
    click(panel, "For QuPath…")
    assert (
        json.loads((tmp_path / "cores.geojson").read_text())["features"][0]["properties"]["metadata"]["case"] == "007"
    )


def test_sections_show_one_core_side_by_side(viewer, dock, click, replay, array, tmp_path):
    assert len(iso.show(iso.find_cores(array), viewer).data) == 8  # with no slide open
    viewer.layers.clear()
    first, second = iso.show(array, viewer), iso.show(write_array(tmp_path / "next.tif", shift=40), viewer)
    assert iso.show(iso.find_cores(first), viewer).name == "block cores"  # though the other slide is selected
    panel = dock("TMA cores")
    panel.source.value = first
    assert "No other open slide" in click(panel, "Compare sections")
    iso.show(iso.find_cores(second), viewer)
    iso.side_by_side([first, second], viewer, [np.eye(3)] * 2)  # not the button's own, so the click does not end it
    click(panel, "Compare sections")
    panel.go_to(5)
    replay(panel)
    for layer in first, second:
        core = grid_of(viewer, layer.name).core("B2")
        place = (world_matrix(layer) @ (core.y - 0.5, core.x - 0.5, 1))[:2]
        np.testing.assert_allclose(place, viewer.scene.camera.center[-2:], atol=0.01)
    assert viewer.canvas.grid.enabled
    click(panel, "Compare sections")
    assert [layer.name for layer in viewer.layers if layer.visible] == ["block", "block cores"]

    iso.show_cores(grid_of(viewer, "next").insert_column(0), second, viewer)
    assert "block and next: The layouts disagree" in click(panel, "Compare sections")
    assert not viewer.canvas.grid.enabled

    panel.source.value = viewer.add_image(tissue(), name="biopsy")
    assert "No tissue microarray was found in biopsy" in click(panel, "Find cores")


def test_cases_are_written_on_cores_only_where_they_fit(viewer, demo_folder):
    image = iso.show(demo_folder / "control A.ome.tif", viewer)
    grid = iso.find_cores(image)
    case = "S-2031-0048213-B7"
    layer = iso.show_cores(grid.replace(cores=[core.replace(case=case) for core in grid.cores]), image, viewer)
    for across, shows_case in ((60, False), (120, False), (200, True), (400, True)):  # a core's width on the screen
        viewer.scene.camera.zoom = across / (2 * grid.cores[0].radius * layer.scale[-1])
        label = layer.text.string(layer.features)[0]
        assert label == (f"A1 · {case}" if shows_case else "A1")
        assert not shows_case or len(label) * layer.text.size <= across
