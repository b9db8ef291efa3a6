"""With several slides open, the one that is worked on is the one in sight."""

import pytest
import shapely
from qtpy.QtWidgets import QTabBar
from synthetic import amounts, other_batch, tissue, write_pyramid

import isostain as iso
from isostain.gui.session import session_of
from isostain.gui.views.side_by_side import flip
from isostain.gui.views.study import with_open_layers
from isostain.slides.regions import Region, Regions
from isostain.study.contents import NotFitted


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

    area.score()  # and the other slide comes into sight meanwhile
    cells.work_on(b)
    area.wait()
    assert in_sight(viewer) == {"b", "b mask"} and area.source.value is b
    b.visible, a.visible = False, True
    qtbot.waitUntil(lambda: area.source.value is cells.source.value is a)
    assert in_sight(viewer) == {"a", "a mask"}  # the masks follow the eye in the layer list too

    click(area, "Draw exclusions")  # they are the slide's, whichever dock scores it
    drawn = cells.exclusions.value
    assert area.tables()
    drawn.add_rectangles([[0, 0], [200, 700]])
    assert "stale" in area.state.text()
    click(area, "Score")
    viewer.layers.remove(drawn)
    assert "drawn before still holds" in click(cells, "Score") and area.tables()
    assert cells.result.nuclei.outlines.centres[:, 0].min() > 195
    click(cells, "Preview")
    assert cells.previewed[1].outlines.centres[:, 0].min() > 195 and len(replay(cells)["nuclei"]) == len(
        cells.previewed[1]
    )
    cells.exclusions.value = None
    assert area.exclusions.value is None and not area.tables() and not iso.study_of(viewer).entry("a").regions

    before = iso.study_of(viewer)  # a job that began earlier must not bring back the scores of then
    click(area, "Score")
    area.session.adopt(before, before.replace(shown=("a",)))
    assert area.tables()

    tried = []  # after fitting, the action that needed it is tried again, and only once

    def unfitted():
        tried.append(True)
        raise NotFitted("Still not fitted.")

    area.guarded(unfitted)
    area.wait()
    assert len(tried) == 2 and area.message.text() == "Still not fitted."

    area.form["dab"].value = 0.33
    iso.edit_marker("", viewer, thresholds=iso.Thresholds())
    replay(area)
    assert iso.study_of(viewer).marker().thresholds.dab == 0.33

    def titles():
        return {bar.tabText(index) for bar in area.window().findChildren(QTabBar) for index in range(bar.count())}

    qtbot.waitUntil(lambda: {"Area", "Cells"} <= titles())

    (score,) = [
        each.native for each in area.buttons if each.text == "Score"
    ]  # a job passes no keys to the next control
    dock("Area scores")
    score.setFocus()
    click(area, "Score")
    assert area.window().focusWidget() is area
    ended = []
    cells.destroyed.connect(lambda: ended.append(True))
    viewer.window.remove_dock_widget(viewer.window.dock_widgets["IsoStain"])
    qtbot.waitUntil(lambda: bool(ended))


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


def test_normalise_exports_the_correction_of_a_batch(viewer, slides, dock, click, answer, tmp_path):
    study = iso.Study().add(tmp_path / "a.tif", "A", control=True).add(tmp_path / "b.tif", "B", control=True)
    iso.show(study := study.with_target("A").fitted(), viewer)
    panel = dock("Normalise")
    assert [panel.pair.target.value, panel.pair.source.value] == slides

    def exported(name):
        answer(tmp_path / name)
        assert "Wrote" in click(panel, "Export…")
        return iso.transform_of(tmp_path / name)

    assert exported("batch.tif") == study.transform("b")
    assert "batch's own correction" in click(panel, "Normalise")
    assert exported("alone.tif") == iso.transform_of(viewer.layers["b normalised separately"]) != study.transform("b")
    del viewer.layers["b normalised separately"]
    assert exported("again.tif") == study.transform("b")


def test_showing_a_study_normalises_every_open_slide(viewer, slides, tmp_path):
    a, b = slides
    patient = write_pyramid(tmp_path / "patient.tif", other_batch(amounts(600), (0.7, 1.4)))
    iso.show(patient, viewer)
    study = iso.Study().add(tmp_path / "a.tif", "A", control=True).add(tmp_path / "b.tif", "B", control=True)
    iso.show(study.add(patient, "B").with_target("A").fitted(), viewer)
    assert [layer.name for layer in viewer.layers] == ["a", "b", "b normalised", "patient", "patient normalised"]
    assert in_sight(viewer) == {"patient", "patient normalised"}
    other = iso.show(iso.match(iso.fit_profile(b), iso.fit_profile(a)).apply(b), viewer)
    assert other.name == "b normalised separately"
    assert iso.transform_of(viewer.layers["b normalised"]) == iso.study_of(viewer).transform("b")

    ring = shapely.box(50, 50, 400, 400) - shapely.box(100, 100, 200, 200)
    for shape in (ring, ring | shapely.box(450, 450, 500, 500)):  # for a slide that is open, and then in their place
        regions = Regions(items=[Region(name="ring", geometry=shape)])
        iso.show(iso.study_of(viewer).edit("a", regions=regions), viewer)
        assert iso.combine_regions(a, viewer.layers[-1]).area(iso.prepared(a, viewer).slide).equals(shape)
        assert with_open_layers(session_of(viewer)).entry("a").regions == regions
