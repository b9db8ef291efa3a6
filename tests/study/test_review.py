"""A pathologist's corrections and decisions: they reach every table, and outlive new thresholds and scoring again."""

import json

import numpy as np
import pandas as pd
import pytest
from drawn_nuclei import box, field, find
from drawn_tissue import sheet
from hypothesis import given
from hypothesis import strategies as st
from synthetic import write_pyramid

import isostain as iso
from isostain.scoring.nuclei.corrections import corrected

IMAGE, TRUTH = field(("negative", "strong"))
NEGATIVE = TRUTH[TRUTH.label == "negative"][["y", "x"]].to_numpy()
POSITIVE = TRUTH[TRUTH.label == "strong"][["y", "x"]].to_numpy()


def at(place, **verdict):
    return iso.CellCorrection(y=place[0], x=place[1], **verdict)


CORRECTIONS = [at(NEGATIVE[0], grade=2), at(NEGATIVE[1], grade=1), at(POSITIVE[0], deleted=True), at((48, 48), grade=0)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    paths = [write_pyramid(folder / f"{name}.tif", IMAGE, compression="zlib") for name in ("a", "b", "alone")]
    study = iso.Study().add(paths[:2], marker="Ki67", case="P1").add(paths[2], marker="Ki67")
    return study.with_marker(cells={"least_cells": 10, "classes": ()}, focus=None).scored(folder=folder)


def counts(study, name="a"):
    row = study.score_table().set_index("slide").loc[name]
    return row.all_cells, row.all_positive


def test_corrections_count_and_the_automatic_figure_stays(study, monkeypatch):
    cells, positive = counts(study)
    assert (cells, positive) == (len(TRUTH), len(POSITIVE))
    monkeypatch.setattr("isostain.study.analyses.cells.find_nuclei", lambda *_, **__: pytest.fail("found again"))
    after = study.with_corrections("a", CORRECTIONS).scored()
    assert counts(after) == (cells, positive + 1)
    for per in ("region", "slide", "case"):
        table = after.score_table(per)
        assert table.automatic_percent_positive.tolist() == study.score_table(per).percent_positive.tolist()
        assert table.corrected_cells[0] == 4 and table.percent_positive[0] != table.automatic_percent_positive[0]


def test_they_outlive_thresholds_saving_and_scoring_again(study, tmp_path):
    cells, positive = counts(study)
    after = study.with_corrections("a", CORRECTIONS)
    strict = after.with_marker(grading={"weak": 2.8, "moderate": 2.9, "strong": 3}).scored()
    assert counts(strict) == (cells, 2)
    again = iso.Study.load(after.scored().save(tmp_path / "study.json"))
    assert counts(again) == counts(again.replace(scores=()).scored()) == (cells, positive + 1)
    assert counts(again.edit("a", corrections={}).scored()) == (cells, positive)


def test_they_reach_the_exports_and_a_run_keeps_the_cells(study, tmp_path, monkeypatch):
    iso.run_study(study.replace(scores=()).with_corrections("a", CORRECTIONS), tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/scores-by-case.csv").corrected_cells.item() == 4
    monkeypatch.setattr("isostain.study.analyses.cells.find_nuclei", lambda *_, **__: pytest.fail("found again"))
    nuclei = iso.SlideJob(iso.Study.load(tmp_path / "out/study.json"), "a").restored("cells").nuclei
    assert nuclei.table.corrected.sum() == 3
    features = json.loads(iso.write_geojson(nuclei, tmp_path / "a.geojson").read_text("utf-8"))["features"]
    assert sum(each["properties"]["measurements"]["Grade"] > 0 for each in features) == len(POSITIVE) + 1
    assert iso.Nuclei.load(nuclei.save(tmp_path / "a.nuclei")).grade.tolist() == nuclei.grade.tolist()


@pytest.fixture(scope="module")
def nuclei():
    """With every optional array filled in."""
    found = find(IMAGE, [box(0, 0, 384, 208), box(0, 112, 384, 384)], compartment="membrane")
    return found.replace(overlaid=np.arange(len(found)) % 5 == 0)


PLACES = st.sampled_from([*map(tuple, NEGATIVE[:6]), *map(tuple, POSITIVE[-3:]), (48.0, 48.0), (112.0, 304.0)])
VERDICTS = st.sampled_from([{"grade": 0}, {"grade": 3}, {"deleted": True}, {"label": "stroma"}])


@given(st.lists(st.tuples(PLACES, VERDICTS), min_size=1, max_size=8))
def test_the_quick_bookkeeping_equals_working_it_out_afresh(nuclei, verdicts):
    corrections = [at(place, **verdict) for place, verdict in verdicts]
    quick = corrected(nuclei, corrections)
    checked = quick.plain().replace()
    assert [each.tolist() for each in quick.members] == [each.tolist() for each in checked.members]
    assert corrected(quick, corrections).token == quick.token
    assert corrected(quick, ()) is nuclei


def test_her2_cells_can_be_corrected(tmp_path):
    study = iso.Study().add(write_pyramid(tmp_path / "h.tif", sheet(), compression="zlib"), marker="HER2", case="P2")
    study = study.with_marker(focus=None, her2={"least_cells": 20}).scored(folder=tmp_path)
    centres = iso.SlideJob(study, "h").restored("her2").nuclei.outlines.centres
    case = study.with_corrections("h", [at(each, grade=3) for each in centres[:60]]).scored().score_table("case")
    assert (case.her2_score.item(), case.her2_automatic_score.item()) == ("3+", "0")


def test_a_decision_holds_only_for_the_score_that_was_seen(study, tmp_path):
    decided = study.accept("P1").overrule("alone", "low", "=only stroma is stained")
    decided = iso.Study.load(decided.save(tmp_path / "study.json"))
    assert decided.score_table("case").review.item() == "accepted"
    slides = decided.score_table("slide")
    assert slides.review.tolist() == ["", "", "overruled"] and slides.reviewed_grade[2] == "low"
    assert slides.category[2] == "high"
    changed = decided.with_corrections("a", CORRECTIONS[:2]).scored()
    assert changed.score_table("case").review.item() == "accepted before the score changed"
    assert changed.accept("P1").score_table("case").review.item() == "accepted"
    for cause, decide in {
        "reason": lambda: study.overrule("P1", "low", " "),
        "no case": lambda: study.accept("P9"),
    }.items():
        with pytest.raises(iso.IsostainError, match=cause):
            decide()


def test_the_doubtful_come_first(study, tmp_path):
    percent = study.score_table().percent_positive[0]
    near = study.with_marker(cells=study.marker("Ki67").cells.replace(ki67_cutoff=round(percent + 7.5))).scored()
    blank = write_pyramid(tmp_path / "blank.tif", np.full((300, 300, 3), 240, np.uint8))
    items = iso.review_items(near.add(blank, marker="Ki67").scored())
    assert [each.title for each in items] == ["blank", "alone", "P1"]  # two slides narrow the interval of P1
    assert "near" in items[1].doubts[0] and not items[2].doubts and items[2].places == (("a", None), ("b", None))


def test_a_case_whose_slides_disagree_is_doubted(study):
    uneven = study.with_corrections("a", [at(each, grade=0) for each in POSITIVE]).scored()
    assert iso.review_items(uneven)[0].doubts[-1].startswith("its parts range from 0 % to")


def test_a_case_that_has_lost_a_slide_is_doubted(study, tmp_path):
    items = iso.review_items(study.add(tmp_path / "lost.tif", marker="Ki67", case="P1").scored())
    assert "1 of 3 parts not scored" in items[0].doubts
