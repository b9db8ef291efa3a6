"""A pathologist's work outlives renaming and a second run, and the report owns up to it."""

import pandas as pd
import pytest
from commands import status
from drawn_nuclei import field
from synthetic import write_pyramid

import isostain as iso

IMAGE, TRUTH = field(("negative", "strong"))
CELL = TRUTH[TRUTH.label == "negative"].iloc[0]
SETTINGS = {"marker": "Ki67", "pages": False, "cells": {"least_cells": 10}, "focus": None}


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    for name in ("Adler", "Baker"):
        write_pyramid(folder / f"{name}.tif", IMAGE, compression="zlib")
    study = iso.run_study(folder, folder / "out", **SETTINGS).study
    study = study.with_corrections("Adler", [iso.CellCorrection(y=CELL.y, x=CELL.x, grade=3)]).scored()
    return folder, study.accept("Adler").overrule("Baker", "low, as Adler", "Mrs Cole's block was mixed up")


def decisions(study, per="slide"):
    return study.score_table(per).review.tolist()


def test_scores_and_decisions_follow_a_slide_to_its_new_name_or_case(reviewed):
    _, study = reviewed
    renamed = study.edit("Adler", name="A")
    assert renamed.score_table("slide").drop(columns="slide").equals(study.score_table("slide").drop(columns="slide"))
    assert decisions(renamed.edit("A", case="P1").edit("A", case="P2"), "case") == ["accepted"]


def test_a_decision_passes_to_no_other_tissue(reviewed):
    folder, study = reviewed
    joined = study.replace(reviews=study.reviews[1:]).edit("Adler", case="P1").edit("Baker", case="P1")
    assert "review" not in joined.score_table("case")
    assert decisions(study.remove("Baker").add(folder / "Baker.tif", marker="Ki67")) == ["accepted", ""]


def test_running_the_folder_again_keeps_corrections_and_decisions(reviewed, capsys):
    folder, study = reviewed
    study.save(folder / "out" / "study.json", overwrite=True)
    for _ in range(2):
        iso.run_study(folder, folder / "out", **SETTINGS)
        table = pd.read_csv(folder / "out" / "scores-by-slide.csv")
        assert table.review.tolist() == ["accepted", "overruled"]
        assert table.all_positive[0] == table.all_positive[1] + 1
    study.edit("Adler", case="P1").save(folder / "out" / "study.json", overwrite=True)
    assert status("run", folder, "--marker", "Ki67", "--no-pages", "-o", folder / "out") == 0
    assert "Your edited study is now study-edited-" in capsys.readouterr().out


def test_the_report_states_corrections_and_decisions_without_names(reviewed, tmp_path):
    page = iso.write_report(reviewed[1], tmp_path / "report.html").read_text("utf-8")
    assert "deleted 1 of the cells" in page and "overruled 1 of the grades" in page
    assert "low, as S001" in page and "automatic" in page.partition("Methods")[0].lower()
    assert "Adler" not in page and "Cole" not in page


def test_cores_of_no_case_are_reviewed_too(demo_folder):
    path = demo_folder / "control A.ome.tif"
    grid = iso.find_cores(path)
    grid = grid.replace(cores=grid.cores[:3])
    mapped = grid.replace(cores=[grid.cores[0].replace(case="P1"), *grid.cores[1:]])
    study = iso.Study().add(path, grid=grid).with_marker(focus=None).scored()
    assert [item.doubts for item in iso.review_items(study)] == [("pools cores that have no case",)]
    items = iso.review_items(study.edit("control A", grid=mapped).scored())
    expected = [("control A A2", ("no case",)), ("control A A3", ("no case",)), ("P1", ())]
    assert [(item.title, item.doubts) for item in items] == expected


def test_the_report_does_not_name_a_slides_other_files(reviewed, tmp_path):
    (tmp_path / "Cole cells.geojson").write_text("{}")
    study = reviewed[1].edit("Baker", segmentation=tmp_path / "Cole cells.geojson").scored()
    assert "Cole cells.geojson" in study.record("Baker", "cells").problem
    page = iso.write_report(study, tmp_path / "report.html").read_text("utf-8")
    assert "(a file) holds no cells" in page and "Cole" not in page
