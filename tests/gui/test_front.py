"""With several slides open, the one that is worked on is the one in sight."""

import pytest
from qtpy.QtWidgets import QTabBar
from synthetic import amounts, other_batch, tissue, write_pyramid

import isostain as iso
from isostain.gui.views.side_by_side import flip


def in_sight(viewer):
    return {layer.name for layer in viewer.layers if layer.visible}


def choose(panel, layer):
    panel.source.value = layer
    panel.source.widget.native.activated.emit(0)


@pytest.fixture
def slides(viewer, tmp_path):
    images = {"a": tissue(700), "b": other_batch(amounts(700), (0.7, 1.4))}
    return [iso.show(write_pyramid(tmp_path / f"{name}.tif", image), viewer) for name, image in images.items()]


def test_a_mask_lies_alone_over_its_own_slide(viewer, slides, dock, click, replay, qtbot):
    a, b = slides
    area, cells = dock("Area scores"), dock("Cells")
    click(area, "Score")
    assert in_sight(viewer) == {"b", "b mask"}
    choose(area, a)
    assert in_sight(viewer) == {"a"} and cells.source.value is a
    click(area, "Set thresholds")
    assert in_sight(viewer) == {"a", "a mask"}
    click(cells, "Preview")
    assert in_sight(viewer) == {"a", "a nuclei"}
    choose(cells, b)
    assert in_sight(viewer) == {"b", "b mask"}
    choose(cells, a)
    assert in_sight(viewer) == {"a", "a nuclei"}

    area.form["dab"].value = 0.33
    iso.edit_marker("", viewer, thresholds=iso.Thresholds())
    replay(area)
    assert iso.study_of(viewer).marker().thresholds.dab == 0.33

    def titles():
        return {bar.tabText(index) for bar in area.window().findChildren(QTabBar) for index in range(bar.count())}

    qtbot.waitUntil(lambda: {"Area", "Cells"} <= titles())


def test_a_job_passes_no_keys_to_the_next_control(viewer, slides, dock, click):
    area = dock("Area scores")
    (score,) = [each.native for each in area.buttons if each.text == "Score"]
    score.setFocus()
    click(area, "Score")
    assert area.window().focusWidget() is area


def test_flipping_uncovers_no_other_slide_and_swaps_panels(viewer, slides, dock, click, replay):
    a, b = slides
    study = dock("Study")
    click(study, "Add open slides")
    iso.show(iso.Study(), viewer)
    replay(study)
    assert list(iso.study_of(viewer).names) == ["a", "b"]
    result = iso.show(iso.match(iso.fit_profile(b), iso.fit_profile(a), controls=True).apply(b), viewer)
    layout = iso.side_by_side([a, b, result], viewer)
    flip(viewer)
    assert layout.anchors == [a, result, b] and in_sight(viewer) == {"a", "b", "b normalised"}
    iso.side_by_side(None, viewer)
    study.work_on(a)
    flip(viewer)
    assert in_sight(viewer) == {"a"}


def test_showing_a_study_normalises_every_open_slide(viewer, slides, tmp_path):
    patient = write_pyramid(tmp_path / "patient.tif", other_batch(amounts(600), (0.7, 1.4)))
    iso.show(patient, viewer)
    study = iso.Study().add(tmp_path / "a.tif", "A", control=True).add(tmp_path / "b.tif", "B", control=True)
    iso.show(study.add(patient, "B").with_target("A").fitted(), viewer)
    assert {"b normalised", "patient normalised"} <= in_sight(viewer)
