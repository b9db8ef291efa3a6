"""A study that 0.2.0 saved shows all that it showed, marked as older, until it is scored again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import isostain as iso
from isostain.study import contents, files, staleness
from isostain.study.contents import NotFitted
from isostain.study.version_1 import UNEDITED_SCORING, unedited_marker

SAVED = Path(__file__).parents[1] / "formats/study-1-full"
OLDER = "made by an older method (release 0.2.0)"


@pytest.fixture(scope="module")
def study():
    return iso.Study.load(SAVED / "study.json")


def assert_shows_what_it_showed(study):
    for per in ("region", "slide", "case"):
        then = pd.read_csv(SAVED / f"shown-by-{per}.csv", dtype={"her2_score": str}).drop(columns="note")
        now = study.score_table(per)
        if per == "case":
            then = then.drop(columns=["blur", "blurred_percent"])  # these now count cores with no score too
        for column in then.dropna(axis=1, how="all"):
            shown = then[column].notna()
            wanted = then[column][shown].tolist()
            if pd.api.types.is_float_dtype(then[column]):
                wanted = pytest.approx(wanted)
            assert now[column][shown].tolist() == wanted, (per, column)


def test_every_score_still_shows_and_is_marked(study):
    assert_shows_what_it_showed(study)
    for per in ("region", "slide", "case"):
        assert study.score_table(per).note.str.contains(OLDER, regex=False).all()
    stale = study.score_table().set_index("slide").loc["segmented"]
    assert pd.isna(stale.li) and "area scores are stale" in stale.note
    assert set(study.table.state) == {"fitted", "no batch"}


def test_drawings_models_and_nuclei_are_whole(study):
    saved = json.loads((SAVED / "study.json").read_text("utf-8"))
    for old, entry in zip(saved["slides"], study.slides, strict=True):
        new = entry.model_dump(mode="json")
        assert (new["grid"] or {}).get("cores") == (old["grid"] or {}).get("cores")
        assert new["examples"]["nuclei"] == old["examples"]["nuclei"]
        names = [each["name"] for each in (old["regions"] or {"items": []})["items"]]
        assert [each.name for each in (entry.regions or iso.Regions()).items] == names
    assert iso.NucleusModel.load(study.marker("ER").nucleus_model.path).classes
    assert iso.RegionModel.load(study.marker("CK").region_model.path).classes == ("tumour", "stroma")
    job = iso.SlideJob(study, "taught")
    assert len(job.restored("cells").nuclei) == 64
    assert "cells" not in job.results  # they are there to look at, and never pass for today's


def test_markers_with_the_former_default_detector_get_the_network(study):
    saved = json.loads((SAVED / "study.json").read_text("utf-8"))
    assert "rings" in {marker["detection"]["method"] for marker in saved["markers"]}
    for marker in saved["markers"]:
        then = marker["detection"]["method"]
        assert study.marker(marker["name"]).detection.method == {"rings": "network", "fauzi": "fauzi"}[then]


def test_it_stays_whole_when_it_is_saved_again(study, tmp_path):
    assert_shows_what_it_showed(iso.Study.load(study.save(tmp_path / "again.json")))


def test_one_table_never_pools_two_methods(study):
    partly = study.scored(["control a"])
    table = partly.score_table().set_index("slide")
    assert table.li["control a"].notna().all() and not table.note["control a"].str.contains("older").any()
    assert pd.isna(table.li["array"])
    assert "older method are left out" in table.note["array"]
    assert "li" not in partly.score_table("case").query("marker == 'Ki67'").dropna(axis=1, how="all")
    assert table.li["taught"].notna().all()  # another marker's scores are not touched
    assert iso.SlideJob(partly, "array").tables("area")["region"].li.count() == 3


def test_scoring_again_renews_everything_with_the_taught_models(study):
    with pytest.raises(NotFitted, match="older method"):
        iso.SlideJob(study, "array").result("area")
    table = study.scored().score_table()
    assert not table.note.str.contains("older|stale").any()
    assert table.her2_score.dropna().tolist() == ["3+", "3+", "0", "0"]
    assert table.texture_label.dropna().tolist() == ["smooth"]
    assert table.cells[table.slide == "taught"].tolist() == [32, 32]


def test_the_older_scores_of_a_missing_slide_are_not_thrown_away(tmp_path):
    copy = shutil.copytree(SAVED, tmp_path / "copy")
    (copy / "smear.tif").unlink()
    assert iso.Study.load(copy / "study.json").scored(["smear"]).score_table().texture_label.count() == 1


def test_a_new_field_makes_no_stored_score_stale(study, tmp_path, monkeypatch):
    path = study.save(tmp_path / "today.json")
    for module in (contents, staleness):
        monkeypatch.setattr(module, "digest_of", lambda parts: files.digest_of([*parts, "a later release's field"]))
    assert_shows_what_it_showed(iso.Study.load(path))


def test_a_setting_that_was_edited_by_hand_makes_its_scores_stale(study, tmp_path):
    for path in (study.save(tmp_path / "today.json"), shutil.copytree(SAVED, tmp_path / "copy") / "study.json"):
        path.write_text(path.read_text("utf-8").replace('"dab":0.25', '"dab":0.5'), "utf-8")
        table = iso.Study.load(path).score_table().query("slide == 'array'")
        assert table.li.isna().all() and table.cells.sum() > 100


def test_the_report_does_not_give_today_s_methods_for_older_scores(study, tmp_path):
    page = iso.write_report(study, tmp_path / "report.html").read_text("utf-8")
    assert "made by release 0.2.0" in page and "Wilson" not in page


def test_todays_rule_does_not_regrade_an_older_case(study):
    record = next(each for each in study.scores if each.kind == "her2" and "3+" in each.columns["score"])
    count = len(record.table)
    negative = {"grade": [0] * count, "score": ["0"] * count, "category": ["negative"] * count}
    study = study.with_scores([record.replace(columns=record.columns | negative, overlapping=False)])
    assert study.edit(record.slide, case="one").score_table("case").set_index("case").her2_score["one"] == "0"


def test_pdl1_gets_the_grading_of_its_preset():
    saved = json.loads((SAVED / "study.json").read_text("utf-8"))
    saved["markers"].append(unedited_marker("ER") | {"name": "PD-L1", "cells": UNEDITED_SCORING | {"marker": "PD-L1"}})
    assert iso.Study.from_dict(saved).marker("PD-L1").grading == iso.Grading(weak=0.1, completeness=0.25)
