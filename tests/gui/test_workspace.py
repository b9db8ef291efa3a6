"""From a folder of images to reviewed cases, in the one dock."""

import numpy as np
import pandas as pd
import pytest
from drawn_nuclei import box, field
from napari._app_model import get_app_model
from PIL import Image
from qtpy import QtWidgets as qt
from qtpy.QtCore import Qt

import isostain as iso
from isostain.gui.controls.window import Dockable
from isostain.gui.workspace.dock import workspace_of

NAMES = ["p1_a", "p1_b", "p2_a"]
FIELDS = [field(("negative", "negative", "strong"), seed=seed) for seed in range(3)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, (image, _) in zip(NAMES, FIELDS, strict=True):
        Image.fromarray(image).save(tmp_path / f"photos/{name}.png")
    return tmp_path / "photos"


def choose(box, text):
    box.setCurrentIndex(box.findText(text))
    box.activated.emit(box.currentIndex())
    box.textActivated.emit(text)


@pytest.fixture
def scored(viewer, folder, dock, click, monkeypatch):
    """The workspace after a folder was dropped, described and scored."""
    notifications = []
    monkeypatch.setattr("isostain.gui.controls.whole_study.show_info", notifications.append)
    viewer.open(folder, plugin="napari-isostain")
    slides = dock("Slides")
    slides.wait()
    assert "marker" in click(slides, "Score")
    choose(slides.marker, "Ki67")
    assert "pixel size" in click(slides, "Score")
    slides.pixel_size.box.value = 0.5
    slides.wait()
    choose(slides.cases.native, "the first part of the name")
    assert slides.table.source.frame.case.tolist() == ["p1", "p1", "p2"]
    iso.edit_marker("Ki67", viewer, cells={"least_cells": 10, "classes": ()})
    click(slides, "Score")
    assert notifications == ["3 of 3 slides scored."]
    workspace = workspace_of(viewer)
    assert workspace.step == "Review"
    workspace.current_page.wait()
    return workspace


def positives(viewer, name):
    return iso.study_of(viewer).score_table().set_index("slide").all_positive[name]


def test_a_folder_is_scored_corrected_decided_and_exported(
    viewer, scored, folder, dock, click, answer, qtbot, monkeypatch
):
    review = scored.current_page
    alone = [
        iso.score_nuclei(iso.find_nuclei(folder / f"{name}.png", mpp=0.5)).table.all_positive.item() for name in NAMES
    ]
    assert [positives(viewer, name) for name in NAMES] == alone
    monkeypatch.setattr("isostain.study.analyses.cells.find_nuclei", lambda *_, **__: pytest.fail("scored again"))
    assert sorted(each.title for each in review.gallery.items) == ["p1", "p2"]
    qtbot.keyClick(review.gallery, Qt.Key.Key_Down)
    review.wait()
    name = review.slide.name
    assert review.gallery.currentRow() == 1 and all(layer.name.startswith(name) for layer in viewer.layers)

    before = positives(viewer, name)
    truth = FIELDS[NAMES.index(name)][1]
    negative = truth[truth.label == "negative"][["y", "x"]].to_numpy()
    world = (negative[0] - 0.5) * 0.5
    review.tools.hover(world)
    assert review.message.text().startswith("Negative") and "µm²" in review.message.text()
    headline = review.headline.text()
    review.tools.tools["Grade"].click()
    review.tools.click(world)
    assert review.headline.text() != headline  # at once, before the tables follow
    review.tools.tools["Add +"].click()
    review.tools.click((24, 24))
    review.wait()
    assert positives(viewer, name) == before + 2
    review.tools.tools["Delete"].click()
    review.tools.lasso.click()
    review.tools.lasso_layer.add_polygons([box(0, 0, 384, 176)])
    review.tools.use_lasso()
    review.wait()
    assert iso.study_of(viewer).score_table().set_index("slide").all_cells[name] == (truth.x > 176).sum()
    click(review, "Undo")
    assert positives(viewer, name) == before + 2
    assert click(review, "To Teach").startswith("2 corrected")

    review.grade.setCurrentText("low")
    assert "reason" in click(review, "Overrule")
    review.reason.setText("stroma")
    click(review, "Overrule")
    review.gallery.setCurrentRow(0)
    review.wait()
    click(review, "Accept")
    scored.refresh()
    assert scored.next_step.text().startswith("Next, in Export")

    iso.edit_marker("Ki67", viewer, grading={"weak": 0.25})
    scored.refresh()
    assert scored.step_buttons["Score"].text().endswith("⟳")
    monkeypatch.setattr(qt.QMessageBox, "question", lambda *_: qt.QMessageBox.StandardButton.Yes)
    path = answer(folder.parent / "scores.xlsx")
    click(dock("Export"), "Tables…")
    cases = pd.read_excel(path, "by case")
    assert sorted(cases.review) == ["accepted", "overruled"]
    assert (cases.positive.sum(), cases.corrected_cells.sum()) == (sum(alone) + 2, 2)
    scored.refresh()
    assert scored.next_step.text() == "All is done."


def test_what_is_drawn_counts_at_once_and_outlives_its_layer(viewer, scored, dock, click, qtbot):
    drawing = dock("Draw")
    name = drawing.name
    cells = iso.study_of(viewer).record(name, "cells").summary["all_cells"]
    click(drawing, "Draw regions")
    viewer.layers.selection.active.add_polygons([box(0, 0, 384, 176)])
    qtbot.waitUntil(lambda: iso.study_of(viewer).record(name, "cells").summary["all_cells"] < cells / 2, timeout=60_000)
    drawing.wait()
    scored.chooser.following.click()
    drawing.wait()
    assert not any(layer.name.startswith(name) for layer in viewer.layers)
    scored.chooser.previous.click()
    drawing.wait()
    regions = viewer.layers[f"{name} regions"]
    regions.selected_data = {0}
    regions.remove_selected()
    assert iso.study_of(viewer).entry(name).regions is None


def test_a_pixel_size_is_measured_and_remembered(viewer, folder, dock, click, qtbot, monkeypatch):
    workspace_of(viewer).take([folder])
    slides = dock("Slides")
    slides.wait()
    zoom = viewer.scene.camera.zoom
    monkeypatch.setattr(qt.QInputDialog, "getDouble", lambda *_: (50.0, True))
    click(slides, "Measure a scale bar")
    slides.pixel_size.ruler.add_lines([[(10, 10), (10, 210)]])
    qtbot.waitUntil(lambda: iso.study_of(viewer).slides[-1].mpp == 0.25, timeout=20_000)
    slides.wait()
    assert viewer.scene.camera.zoom == pytest.approx(4 * zoom, rel=0.2)  # it still fills the view
    assert np.allclose(viewer.layers[0].scale, 0.25) and len(viewer.layers) == 1
    slides.pixel_size.microscope.addItem("bench 40×")
    choose(slides.pixel_size.microscope, "bench 40×")
    slides.pixel_size.box.value = 0.4
    choose(slides.pixel_size.microscope, "bench 40×")
    slides.wait()
    assert iso.study_of(viewer).slides[0].mpp == 0.25


def test_the_menu_brings_forward_and_never_opens_a_second(viewer, qtbot):
    def from_the_menu(command):
        get_app_model().commands.execute_command(f"napari-isostain.{command}")
        qtbot.wait(50)
        qtbot.waitUntil(lambda: not any("(" in name for name in viewer.window.dock_widgets), timeout=20_000)

    for command in ("workspace", "cells", "normalise", "her2", "normalise"):
        from_the_menu(command)
    assert sorted(viewer.window.dock_widgets) == ["IsoStain", "Normalise"]
    docked = [each for each in viewer.window._qt_window.findChildren(Dockable) if each.dock]
    assert len(docked) == 2 and not any(each.dock.isHidden() for each in docked)
    assert type(workspace_of(viewer).current_page).__name__ == "Her2Panel"
