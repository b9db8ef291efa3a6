import shutil

import numpy as np
import pytest
from matplotlib.backend_bases import MouseEvent
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMessageBox
from synthetic import amounts, other_batch, tissue, write_pyramid

import isostain as iso
from isostain.gui.views.side_by_side import flip

PLUGIN = "napari-isostain"


def panels_of(viewer):
    """The names of the visible layers in each panel of the grid."""
    found = {}
    for index, layer in enumerate(viewer.layers):
        if layer.visible:
            found.setdefault(viewer.canvas.grid.position(index, viewer.layers), []).append(layer.name)
    return [found[place] for place in sorted(found)]


def test_qc_of_two_plain_layers(viewer, dock, click, answer, replay, tmp_path, qtbot):
    shifted = np.pad(other_batch(amounts(700), (0.7, 1.4)), ((90, 0), (30, 0), (0, 0)), mode="edge")
    target, source = viewer.add_image(tissue(700), name="Smith"), viewer.add_image(shifted, name="Jones")
    panel = dock("Batch QC")
    panel.pair.matching["controls"].value = True
    click(panel, "Compare")
    assert panel.advice.text() == replay(panel)["comparison"].sentence
    click(panel, "Match colours and fit intensities")
    replay(panel)
    result = viewer.layers["Jones normalised"]
    flip(viewer)
    assert (source.visible, result.visible) == (True, False)
    flip(viewer)
    assert result.visible and "no array was found" in click(panel, "Score the cores")
    answer(tmp_path / "qc.html")
    click(panel, "Write report…")
    page = (tmp_path / "qc.html").read_text("utf-8")
    assert panel.advice.text() in page and "Smith" not in page and "Jones" not in page

    click(panel, "Side by side")
    assert panels_of(viewer) == [["Smith"], ["Jones"], ["Jones normalised"]] and result.name_overlay.visible
    assert np.allclose(result.data_to_world((390, 330)), target.data_to_world((300, 300)), atol=2)
    masks = [iso.show(iso.score_area(each), viewer) for each in (target, result)]
    qtbot.wait(50)
    assert panels_of(viewer) == [["Smith", "Smith mask"], ["Jones"], ["Jones normalised", "Jones normalised mask"]]
    assert len(viewer.layers) == 5
    assert np.allclose(masks[1].data_to_world((5, 5)), result.data_to_world((5, 5)))
    viewer.layers.remove(source)
    qtbot.wait(50)
    assert panels_of(viewer) == [["Smith", "Smith mask"], ["Jones normalised", "Jones normalised mask"]]
    click(panel, "Side by side")
    assert len(viewer.layers) == 4 and not viewer.canvas.grid.enabled
    assert all(np.allclose(layer.data_to_world((5, 5)), (5, 5)) for layer in viewer.layers)


def drag(view, start, end):
    view.draw()
    to_screen = view.figure.axes[0].transData.transform
    for name, point in (("button_press_event", start), ("motion_notify_event", end), ("button_release_event", end)):
        view.callbacks.process(name, MouseEvent(name, view, *to_screen(point), 1))


def test_a_study_from_layers_to_scores_and_back_from_its_file(
    viewer, dock, click, answer, replay, tmp_path, qtbot, monkeypatch
):
    folder = tmp_path / "here"
    folder.mkdir()
    images = {"a": tissue(700), "b": other_batch(amounts(700)[::-1], (0.7, 1.4))}
    viewer.open([str(write_pyramid(folder / f"{name}.tif", image)) for name, image in images.items()], plugin=PLUGIN)
    study = dock("Study")
    click(study, "Add open slides")
    for row, batch in enumerate(("lot A", "lot B")):
        study.table.selectRow(row)
        qtbot.keyClicks(study.batch.native, batch)
        qtbot.keyClick(study.batch.native, Qt.Key.Key_Return)
        study.control.native.click()
    click(study, "Normalise batches")
    assert iso.study_of(viewer).table.state.tolist() == ["fitted"] * 2 and viewer.layers[-1].name == "b normalised"

    qc = dock("Batch QC")
    click(qc, "Compare")
    assert qc.tabs.views["overview"].drawing and "holds for every slide" in click(
        qc, "Match colours and fit intensities"
    )

    qc.what.value = "two layers"
    assert not qc.advice.text() and not qc.apply_button.native.isVisible()

    area = dock("Area scores")
    area.source.value = viewer.layers["a"]
    click(area, "Set thresholds")
    before = np.sum(np.asarray(viewer.layers["a mask"].data[0]) == 1)
    drag(area.cloud, (0.02, 0.2), (0.02, 0.5))
    qtbot.wait(50)
    assert iso.study_of(viewer).marker().thresholds.dab == pytest.approx(0.5, abs=0.02)
    click(area, "Score")
    assert (
        np.sum(np.asarray(viewer.layers["a mask"].data[0]) == 1) == area.result.table.positive_px.item() < 0.8 * before
    )
    area.source.value = viewer.layers["b"]  # the scan: its batch's transform is applied all the same
    click(area, "Draw exclusions")
    area.exclusions.value.add_rectangles([[0, 0], [100, 350]])
    assert "normalised to lot A" in click(area, "Score")
    assert replay(area)["result"].table.equals(area.result.table)
    scores = iso.study_of(viewer).score_table()
    assert scores.li[1] == pytest.approx(scores.li[0], rel=0.15) and scores.tissue_px[1] < 0.95 * scores.tissue_px[0]

    study.analyses["focus"].native.click()
    assert iso.study_of(viewer).marker().focus is None
    answer(tmp_path / "run")
    assert "2 of 2 slides are done" in click(study, "Run all…")
    assert iso.Study.load(tmp_path / "run/study.json").score_table().li.equals(scores.li)
    assert not study.session.unsaved
    study.session.study = study.session.study.edit("b", case="P1")
    asked = []
    monkeypatch.setattr(QMessageBox, "question", lambda *given: asked.append(given[2]))
    for quit_app in (True, False):  # as File > Exit and File > Close Window do
        study.window().close(quit_app=quit_app)
        assert study.window().isVisible() and "not saved" in asked.pop()
    answer(folder / "study.json")
    click(study, "Save study…")
    names = {layer.name for layer in viewer.layers if layer.name.startswith("b")}  # the slide in sight
    viewer.layers.clear()
    answer(shutil.move(folder, tmp_path / "there") / "study.json")
    click(study, "Open study…")
    assert {layer.name for layer in viewer.layers} == names and not asked
    qtbot.waitUntil(lambda: area.name == "b")
    area.source.value = viewer.layers["b normalised"]
    assert area.exclusions.value.name == "b exclude"
    click(area, "Score")
    assert iso.study_of(viewer).score_table().li.equals(scores.li)
    area.form["dab"].value = 0.3
    assert "stale" in area.state.text() and not area.tables()
    iso.show(iso.study_of(viewer).with_marker(thresholds=iso.Thresholds(dab=0.4)), viewer)
    assert area.form["dab"].value == 0.4

    click(study, "Side by side")
    assert [each[0] for each in panels_of(viewer)] == ["a", "b normalised"]
    assert not viewer.layers["b mask"].visible
    flip(viewer)
    assert [each[0] for each in panels_of(viewer)] == ["a", "b"]

    click(study, "Side by side")  # the masks of a study that was replaced do not come back with their slides
    click(area, "Score")
    study.work_on(viewer.layers["a"])
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    answer(iso.study_of(viewer).with_marker(thresholds=iso.Thresholds(dab=0.5)).save(tmp_path / "other.json"))
    click(study, "Open study…")
    study.work_on(viewer.layers["b normalised"])
    assert not viewer.layers["b mask"].visible


def test_the_demo_and_the_sample(viewer, demo_folder, monkeypatch, tmp_path):
    from isostain.gui.demo import demo_viewer

    monkeypatch.setattr("isostain.gui.reader.user_cache_path", lambda _: tmp_path)
    shutil.copytree(demo_folder, tmp_path / f"demo-{iso.__version__}")
    paths = [layer.metadata["isostain"].path for layer in viewer.open_sample(PLUGIN, "control-tmas")]
    study = iso.Study().add(paths[0], "lot A", control=True).add(paths[1], "lot B", control=True).with_target("lot A")
    demo = demo_viewer(study.with_marker(focus=None).scored().save(tmp_path / "study.json"))
    panel = demo.window.dock_widgets["Batch QC"]
    panel.wait()
    shown = panels_of(demo)
    assert [each[0] for each in shown] == ["control A", "control B", "control B normalised"]
    assert "control A cores" in shown[0] and "control B cores" in shown[2] and "fit intensities" in panel.advice.text()
    assert panel.tabs.height() > panel.tabs.views["quantiles"].height()
    panel.score_cores()
    panel.wait()
    exec(panel.script, variables := {"viewer": demo})
    assert variables["tables"]["after"].li.equals(panel.qc.scores["after"].li)
    assert demo.layers["control B scores"].features.li.notna().sum() == 22
    demo.close()
