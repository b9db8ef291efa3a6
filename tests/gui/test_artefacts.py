"""The layer of artefacts, and overruling it."""

import numpy as np
import pytest
from drawn_artefacts import CLEAN, stroke, under
from synthetic import write_pyramid

import isostain as iso


def marked(viewer):
    return np.asarray(viewer.layers["inked artefacts"].data[0]) > 0


def test_the_map_is_shown_overruled_and_saved(viewer, dock, click, replay, tmp_path):
    path = write_pyramid(tmp_path / "inked.tif", under(CLEAN, (60, 170, 90), stroke((300, 60), (700, 1040), 100)))
    iso.show(path, viewer)
    panel = dock("Area scores")
    assert "ink" in click(panel, "Show artefacts")
    assert replay(panel)["artefacts"].areas.keys() == {"ink"}
    assert marked(viewer)[[300, 800, 300], [400, 600, 800]].tolist() == [True, True, False]
    click(panel, "Score")
    before = panel.tables()["region"].artefact_percent.item()

    click(panel, "Draw areas to keep")
    keep = viewer.layers["inked keep"]
    keep.add_rectangles(np.array([(0, 0), (549.5, 1100)]))
    assert marked(viewer)[[300, 800], [400, 600]].tolist() == [False, True]
    assert viewer.layers.selection.active is keep and not panel.tables()
    click(panel, "Score")
    assert panel.tables()["region"].artefact_percent.item() == pytest.approx(before / 2, rel=0.15)

    study = iso.Study.load(iso.study_of(viewer).save(tmp_path / "study.json"))
    assert study.score_table("slide").artefact_percent.item() == pytest.approx(before / 2, rel=0.15)
    viewer.layers.remove(keep)
    click(panel, "Draw areas to keep")
    assert len(viewer.layers["inked keep"].data) == 1 and panel.tables()
