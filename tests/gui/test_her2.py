import numpy as np
import pandas as pd
import pytest
from drawn_nuclei import box
from drawn_tissue import sheet
from synthetic import write_pyramid

import isostain as iso
from isostain.cli import main
from isostain.gui.views.study import with_open_layers


def test_grading_regrading_and_teaching(viewer, dock, click, replay, answer, tmp_path, monkeypatch):
    kinds = [{}, {"dab": 0.8}, {"dab": 0.8, "arc": 180}]
    image = np.vstack([np.hstack([sheet(**kind, seed=seed) for kind in kinds]) for seed in range(2)])
    path = write_pyramid(tmp_path / "her2.tif", image, compression="zlib")
    layer = iso.show(path, viewer)
    boxes = [box(y, x, y + 439, x + 439) for y in (0, 440) for x in (0, 440, 880)]
    regions = viewer.add_shapes(boxes, shape_type="polygon", scale=layer.scale, units=layer.units)
    panel = dock("HER2")
    panel.regions.value = regions
    click(panel, "Preview")
    assert panel.headline.text().startswith("Preview")
    assert replay(panel)["result"].overall.cells.item() > 200
    click(panel, "Score")
    assert panel.tables()["region"].score.tolist() == ["0", "3+", "2+"] * 2
    assert set(np.unique(np.asarray(viewer.layers["her2 membranes"].data[0][:, 440:880]))) >= {0, 3}
    with monkeypatch.context() as patch:
        patch.setattr(
            "isostain.study.analyses.her2.score_her2", lambda *_, **__: pytest.fail("the cells were found again")
        )
        panel.form["variant"].value = "gastric"
        panel.wait()
    table = panel.tables()["region"]
    assert table.score.tolist() == ["0", "3+", "3+"] * 2
    assert replay(panel)["result"].table.intense_percent.tolist() == table.intense_percent.tolist()
    with pytest.raises(SystemExit, match="0"):
        main(["her2", str(path), "--variant", "gastric", "-o", str(tmp_path)])
    command = pd.read_csv(tmp_path / "her2.csv")
    assert command.intense_percent.item() == pytest.approx(panel.tables()["slide"].intense_percent.item())

    assert "no examples" in click(panel, "Train")
    for grade, rows in {"1+": [0, 3], "3+": [1, 4], "2+": [2, 5]}.items():
        panel.marking.box.setCurrentText(grade)
        panel.table.clearSelection()
        panel.table.select(rows)
        click(panel, "Add the chosen rows")
    click(panel, "Train")
    assert "kappa" in panel.trainer.state.text()
    assert replay(panel)["model"] == panel.trainer.model
    click(panel, "Use for this marker")
    assert panel.tables()["region"].score.tolist() == ["1+", "3+", "2+"] * 2
    assert not panel.form["variant"].enabled

    saved = with_open_layers(panel.session).save(tmp_path / "study.json")
    panel.session.results.clear()  # as on reopening
    panel.refresh()
    assert "not the membranes" in panel.state.text()
    study = iso.Study.load(saved).edit("her2", case="case 1").replace(scores=()).scored()
    assert study.score_table().her2_score.tolist() == ["1+", "3+", "2+"] * 2
    case = study.score_table("case").iloc[0]
    assert (case.her2_score, case.her2_grade_min, case.her2_all_cells) == ("3+", 1, table.all_cells.sum())
    assert "a taught model" in iso.write_report(study, tmp_path / "report.html").read_text(encoding="utf-8")
