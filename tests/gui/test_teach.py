import numpy as np
import pytest
from drawn_nuclei import box, field
from drawn_tissue import KINDS, network, section, smear, square
from napari.layers.shapes._shapes_mouse_bindings import initiate_polygon_draw
from PIL import Image
from synthetic import paint, write_pyramid

import isostain as iso
from isostain.gui.panels.teach_regions import _verdict
from isostain.gui.views.examples import choose_class, example_layer
from isostain.gui.views.study import with_open_layers


def press(panel, trainer, action):
    trainer.actions[action].native.click()
    panel.wait()
    return panel.message.text()


def test_nuclei_are_taught_on_several_slides(viewer, dock, click, replay, answer, tmp_path):
    panel, counts = dock("Teach"), []
    tab = panel.nuclei
    for seed in range(2):
        viewer.layers.clear()
        image, truth = field(("tumour", "lymphocyte"), seed=seed)
        iso.show(write_pyramid(tmp_path / f"{seed}.tif", image, compression="zlib"), viewer)
        assert "no field" in click(panel, "Start from our detections")
        click(panel, "Draw fields")
        assert viewer.layers.selection.active.mode == "add_rectangle"
        viewer.layers.selection.active.add_rectangles([box(0, 0, 208, 383)])
        tab.marking.box.setCurrentText("benign")
        assert "Marked 66 nuclei" in click(panel, "Start from our detections")
        points = viewer.layers.selection.active
        nearest = np.hypot(*(points.data[:, None] - truth[["y", "x"]].to_numpy()).T).argmin(axis=0)
        tab.marking.box.setCurrentText("tumour")
        points.selected_data = set(range(66))
        tab.marking.relabel()
        tab.marking.box.setCurrentText("lymphocyte")
        points.selected_data = set(np.flatnonzero(truth.label.to_numpy()[nearest] == "lymphocyte").tolist())
        tab.marking.relabel()
        points.add(truth[truth.label == "lymphocyte"][["y", "x"]].to_numpy()[-1])
        counts.append((truth.label[:66] == "lymphocyte").sum() + 1)
    assert "On 2 slides" in tab.marking.counts.text()
    assert f"{sum(counts)} lymphocyte" in tab.marking.counts.text()
    assert "ready" in press(panel, tab.trainer, "train")
    assert tab.trainer.model.sources == ("0", "1")
    assert replay(panel)["model"].table.equals(tab.trainer.model.table)
    assert "lymphocyte" in click(panel, "Preview nuclei")
    assert replay(panel)["nuclei"].classes == ("lymphocyte", "tumour")
    path = answer(tmp_path / "nuclei.model")
    press(panel, tab.trainer, "save")
    assert iso.NucleusModel.load(path) == tab.trainer.model
    press(panel, tab.trainer, "use")
    before = iso.study_of(viewer)
    replay(panel)
    assert iso.study_of(viewer) == before

    cells = dock("Cells")
    cells.scoring["least_cells"].value = 10
    cells.classes.boxes["tumour"].click()
    click(cells, "Score")
    assert cells.tables()["region"].cells.item() == (truth.label == "tumour").sum()
    assert replay(cells)["result"].table.counted.item() == "tumour"
    press(panel, tab.trainer, "stop")
    cells.classes.boxes["tumour"].click()  # the untaught network has that class too
    click(cells, "Score")
    assert cells.tables()["region"].cells.item() == len(truth)

    saved = with_open_layers(panel.session).save(tmp_path / "study.json")
    viewer.layers.clear()
    iso.show(iso.Study.load(saved), viewer)
    tab.marking.start()
    assert (viewer.layers.selection.active.features.label == "lymphocyte").sum() == counts[1]


def test_regions_limit_every_score(viewer, dock, click, replay, answer, tmp_path):
    layer = iso.show(write_pyramid(tmp_path / "section.tif", paint(section()), 1, compression="zlib"), viewer)
    panel = dock("Teach")
    panel.tabs.bar.setCurrentIndex(1)
    tab = panel.tissue
    assert "no region model" in click(panel, "Whole slide")
    click(panel, "Tumour with no teaching")
    assert "Untaught" in tab.trainer.state.text()
    assert "tumour" in click(panel, "Preview regions")
    assert replay(panel)["result"].classes == ("tumour", "stroma")
    for name, x in (("tumour", 100), ("my 'stroma'", 600)):
        tab.marking.box.setCurrentText(name)
        click(panel, "Draw examples")
        viewer.layers.selection.active.add_polygons([square(100, x), square(400, x + 100)])
    press(panel, tab.trainer, "train")
    assert "Mean IoU" in tab.trainer.state.text() and "mistakes" not in tab.trainer.state.text()
    assert "often mistakes tumour:" in _verdict(tab.trainer.model.replace(iou=(0.3, 0.9)))
    assert replay(panel)["model"].table.equals(tab.trainer.model.table)
    assert "tumour" in click(panel, "Preview regions")
    found, shown = replay(panel)["result"], viewer.layers["section tissue classes"]
    assert found.classes == ("tumour", "my 'stroma'") and str(panel.session.folder) not in panel.script
    exported = [each["properties"]["classification"]["color"] for each in found.features()]
    np.testing.assert_allclose(exported, [shown.get_color(label)[:3] * 255 for label in (1, 2)], atol=0.01)
    panel.tabs.bar.setCurrentIndex(0)  # the button turns back to its own tab
    click(panel, "Whole slide")
    shares = panel.tables()["region"].percent
    assert shares.tolist() == pytest.approx([50, 50], abs=5)
    iso.edit_marker(panel.marker_now.name, panel.viewer, region_model=None)
    assert replay(panel)["result"].table.percent.tolist() == shares.tolist()
    assert viewer.layers["section tissue classes"].data[0][300, 200].compute() == 1
    whole = iso.score_area(layer).table.tissue_mm2.item()
    tab.classes.boxes["tumour"].click()
    view = [box(0, 0, *layer.data[0].shape[:2])]
    job = iso.prepared(layer, viewer)
    assert job.scored_in(view).area(job.slide).equals(job.regions.area(job.slide))
    saved = with_open_layers(panel.session).save(tmp_path / "study.json")
    study = iso.run_study(saved, tmp_path / "out", slides=False).study
    table = study.score_table("slide")
    iso.show(study, viewer)
    mask = np.asarray(viewer.layers["section mask"].data[0])
    assert np.count_nonzero(mask) == study.score_table().tissue_px.item()
    assert table.tissue_mm2.item() == pytest.approx(whole / 2, rel=0.1)
    assert table.tumour_percent.item() == shares[0]
    assert "tumour percent" in (tmp_path / "out/report.html").read_text(encoding="utf-8").replace("_", " ")

    answer(network(tmp_path / "net.onnx", 256))
    assert "does not state" in click(panel, "Use an ONNX file…")
    tab.names.value, tab.mpp.value = "tumour, other", 1
    click(panel, "Use an ONNX file…")
    replay(panel)
    assert tab.classes.ticked == ("tumour",)
    click(panel, "Whole slide")
    assert panel.tables()["region"].region.tolist() == ["tumour", "other"]
    reopened = iso.Study.load(with_open_layers(panel.session).save(saved, overwrite=True))
    assert reopened.score_table("slide").other_percent.item() == pytest.approx(50, abs=6)


def test_texture_is_taught_from_folders(viewer, dock, click, replay, answer, tmp_path):
    for kind in KINDS:
        (tmp_path / "smears" / kind).mkdir(parents=True)
        for seed in range(4):
            Image.fromarray(smear(kind, seed)).save(tmp_path / "smears" / kind / f"{seed}.png")
    layer = iso.show(
        write_pyramid(tmp_path / "two.tif", np.hstack([smear(kind, 9) for kind in KINDS]), compression="zlib"), viewer
    )
    halves = [box(0, x, 191, x + 191) for x in (0, 192)]
    regions = viewer.add_shapes(halves, shape_type="polygon", scale=layer.scale, units=layer.units)
    panel = dock("Teach")
    panel.tabs.bar.setCurrentIndex(2)
    tab, panel.regions.value = panel.texture, regions
    tab.form["mask_nuclei"].value, tab.mpp.value = True, 0.5
    answer(tmp_path / "smears")
    press(panel, tab.trainer, "train")
    assert "accuracy 100 %" in tab.trainer.state.text()
    assert replay(panel)["model"] == tab.trainer.model
    click(panel, "Classify regions")
    assert panel.tables()["region"].label.tolist() == replay(panel)["result"].table.label.tolist() == KINDS
    panel.table.picked.emit(1)
    assert [axes.get_title() for axes in tab.nearest.figure.axes] == ["this: smooth", *["smooth"] * 3]
    study = iso.study_of(viewer).replace(scores=()).scored()
    assert study.score_table().texture_label.tolist() == KINDS
    assert "fibrillary" in iso.write_report(study, tmp_path / "report.html").read_text(encoding="utf-8")
    answer(tmp_path / "smears/smooth")
    click(panel, "Classify a folder…")
    path = answer(tmp_path / "answers.csv")
    click(panel, "Export the folder's answers…")
    assert len(path.read_text().splitlines()) == 5
    assert replay(panel)["result"].table.label.tolist() == ["smooth"] * 4


def test_a_lasso_that_was_given_up_does_not_lend_its_class_to_the_next(viewer, dock, tmp_path):
    iso.show(write_pyramid(tmp_path / "a.tif", paint(section()), 1), viewer)
    session = dock("Teach").session
    layer = example_layer(session, viewer.layers[0], "tissue")
    choose_class(layer, "tumour")
    layer.mode = "add_polygon_lasso"
    initiate_polygon_draw(layer, (100.0, 100.0))
    layer._finish_drawing()
    choose_class(layer, "stroma")
    layer.add_polygons([square(200, 500)])
    assert [each.name for each in session.study.slides[0].examples.tissue.items] == ["stroma"]
