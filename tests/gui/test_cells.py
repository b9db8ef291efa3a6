import json

import cv2
import numpy as np
import pandas as pd
import pytest
from drawn_nuclei import box, field
from pandas.testing import assert_frame_equal
from synthetic import write_pyramid

import isostain as iso
from isostain.cli import main
from isostain.gui.views.examples import find_layer
from isostain.gui.views.study import with_open_layers
from isostain.slides.regions import Region, Regions


@pytest.fixture
def drawn(tmp_path, viewer):
    """A slide's file, its layer and its nuclei."""
    image, truth = field(side=800)
    path = write_pyramid(tmp_path / "field.tif", image, compression="zlib")
    return path, iso.show(path, viewer), truth


def no_detecting(monkeypatch):
    monkeypatch.setattr("isostain.scoring.finding._nuclei_in", lambda *_: pytest.fail("the nuclei were detected again"))


def test_thresholds_move_the_overlay_and_the_study(viewer, dock, click, replay, answer, drawn, tmp_path, monkeypatch):
    path, _, truth = drawn
    panel = dock("Cells")
    click(panel, "Preview")
    assert panel.headline.text().startswith("Preview")
    assert len(replay(panel)["nuclei"]) > 200
    click(panel, "Score")
    assert panel.tables()["region"].positive.item() == (truth.label != "negative").sum()
    assert len(viewer.layers["field hot spots"].data) == 1
    assert "green outline" in click(panel, "Go to the hot spot")
    weak = tuple(truth[truth.label == "weak"][["y", "x"]].iloc[0].astype(int))

    def outline():
        return np.asarray(viewer.layers["field nuclei"].data[weak[0], weak[1] : weak[1] + 12]).max()

    assert outline() == 2
    with monkeypatch.context() as patch:
        no_detecting(patch)
        panel.grading["weak"].value = 0.42  # past moderate, which gives way
        panel.marker_box.value = "ER"
        panel.wait()
        assert outline() == 1
        saved = with_open_layers(panel.session).save(tmp_path / "study.json")
        table = panel.tables()["region"]
        assert table.positive.item() == truth.label.isin(["moderate", "strong"]).sum()
        assert len(viewer.layers["field hot spots"].data) == 0
        again = iso.Study.load(saved).with_marker("", grading=iso.Grading(), focus=None).scored()
        assert again.score_table().positive.item() == (truth.label != "negative").sum()

    numbers = ["cells", "weak", "moderate", "strong", "h_score", "allred", "category"]
    main_arguments = ["cells", str(path), "--marker", "ER", "--weak", "0.42", "--moderate", "0.42", "-o", str(tmp_path)]
    with pytest.raises(SystemExit, match="0"):
        main(main_arguments)
    fresh = iso.Study.load(saved).replace(scores=()).scored().score_table()
    for other in (replay(panel)["result"].table, pd.read_csv(tmp_path / "cells.csv"), fresh):
        assert_frame_equal(other[numbers], table[numbers], check_dtype=False)

    objects = answer(tmp_path / "cells.geojson")
    click(panel, "Export…")
    kinds = [each["properties"]["objectType"] for each in json.loads(objects.read_text())["features"]]
    assert kinds == ["annotation"] + ["detection"] * len(truth)
    listing = answer(tmp_path / "nuclei.csv")
    click(panel, "Export nuclei…")
    assert len(pd.read_csv(listing)) == len(replay(panel)["nuclei"]) == len(truth)

    viewer.window.remove_dock_widget(viewer.window.dock_widgets["IsoStain"])
    viewer.layers.clear()
    no_detecting(monkeypatch)
    iso.show(iso.Study.load(saved), viewer)
    assert outline() == 1
    assert dock("Cells").grading.value.weak == 0.42


def test_cases_graders_and_agreement(viewer, dock, click, replay, answer, drawn, tmp_path):
    _, layer, truth = drawn
    panel = dock("Cells")
    squares = {"a": ("1", 0, 0), "b": ("1", 0, 400), "c": ("2", 400, 0)}
    cores = [
        Region(
            name=name,
            geometry=iso.combine_regions(layer, [box(y, x, y + 400, x + 400)]).items[0].geometry,
            details={"case": case, "row": y // 400, "column": x // 400},
        )
        for name, (case, y, x) in squares.items()
    ]
    study = iso.prepared(layer, viewer).study.edit("field", regions=Regions(items=cores))
    study = study.with_marker("", cells=iso.Scoring(least_cells=200), focus=None).scored()
    panel.session.study = study
    by_case = panel.tables()["case"]
    assert panel.tables()["region"].percent_positive.isna().all()
    assert by_case.category.tolist() == study.score_table("case").category.tolist() == ["high", ""]
    assert panel.tables()["slide"].cells.item() == by_case.cells.sum() == 3 * 144

    click(panel, "Score")
    assert "nuclei positive" in panel.headline.text() and "Ki67" not in panel.headline.text()  # of several cases

    panel.regions.value = None
    click(panel, "Score")
    sheet = answer(tmp_path / "pathologist.csv")
    sheet.write_text("Region;Category\nall tissue;High\n")
    click(panel, "Compare with a sheet…")
    assert panel.agreement.found.table.percent_agreement.item() == 100
    assert_frame_equal(replay(panel)["agreement"].table, panel.agreement.found.table)

    strict = truth.assign(label=np.where(truth.label.isin(["negative", "weak"]), "negative", "positive"))
    strict[:80].to_csv(answer(tmp_path / "examples.csv"), index=False)
    click(panel, "Import points")
    assert len(find_layer(panel.session, "field", "grades").data) == 80
    click(panel, "Train")
    assert replay(panel)["model"] == panel.grader.model
    click(panel, "Use for this marker")
    assert panel.tables()["region"].positive.item() == (strict.label == "positive").sum()
    assert replay(panel)["result"].table.positive.item() == (strict.label == "positive").sum()
    strict.to_csv(answer(tmp_path / "all.csv"), index=False)
    click(panel, "Compare with points")
    assert panel.agreement.found.table[["f1", "kappa"]].to_numpy().tolist() == [[1, 1]]
    click(panel, "Stop using")
    assert panel.tables()["region"].positive.item() == (truth.label != "negative").sum()


def test_another_tool_s_nuclei_outlive_their_layer(viewer, dock, click, replay, drawn, tmp_path):
    _, layer, truth = drawn
    labels = np.zeros((800, 800), np.int32)
    for number, row in enumerate(truth[:150].itertuples(), 1):
        cv2.circle(labels, (int(row.x), int(row.y)), 6, number, -1)
    other = viewer.add_labels(labels, scale=layer.scale, units=layer.units)
    direct = iso.score_nuclei(iso.find_nuclei(layer, segmentation=other)).table
    panel = dock("Cells")
    panel.finding.other.value = other
    assert "150 nuclei" in click(panel, "Use these nuclei")
    viewer.layers.remove(other)
    layer.name = "renamed"
    click(panel, "Score")
    saved = with_open_layers(panel.session).save(tmp_path / "study.json")
    rerun = iso.Study.load(saved).replace(scores=()).scored().score_table()
    for table in (panel.tables()["region"], replay(panel)["result"].table, rerun):
        assert (table.cells.item(), table.h_score.item()) == (150, direct.h_score.item())
    click(panel, "Detect again")
    assert "stale" in panel.state.text()
    panel.score()
    panel.cancel()
    panel.wait()
    assert panel.message.text() == "Cancelled."
    viewer.layers.clear()
    assert "No slide is open" in click(panel, "Preview")
