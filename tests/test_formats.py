"""Files that earlier releases saved still open, whole. A sample is never rewritten; a new version adds one."""

import json
from pathlib import Path

import numpy as np
import pytest

import isostain as iso
from isostain.study.slide_task import SlideResults

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize(
    ("kind", "name"),
    [(iso.Profile, "profile-1.json"), (iso.Profile, "profile-2.json"), (iso.Transform, "transform-1.json")],
)
def test_nothing_of_a_saved_value_is_lost(kind, name):
    saved, again = json.loads((FORMATS / name).read_text("utf-8")), kind.load(FORMATS / name).to_dict()
    packed = ("pixels", "held_out", "layouts", "version")  # another zlib may pack the same pixels differently
    assert {key: again[key] for key in saved if key not in packed} == {
        key: saved[key] for key in saved if key not in packed
    }


def test_a_run_s_results_of_version_1_open_whole():
    saved = json.loads((FORMATS / "slide-results-1.json").read_text("utf-8"))
    again = SlideResults.load(FORMATS / "slide-results-1.json").to_dict()
    assert [{key: new[key] for key in old} for old, new in zip(saved["scores"], again["scores"], strict=True)] == saved[
        "scores"
    ]
    assert {each["method"] for each in again["scores"]} == {"1"}


def test_a_run_s_results_of_version_2_open_whole():
    saved = json.loads((FORMATS / "slide-results-2.json").read_text("utf-8"))
    again = SlideResults.load(FORMATS / "slide-results-2.json").to_dict()
    assert [{key: new[key] for key in old} for old, new in zip(saved["scores"], again["scores"], strict=True)] == saved[
        "scores"
    ]


def test_a_saved_study_of_version_2_keeps_its_scores():
    table = iso.Study.load(FORMATS / "study-1/study-2.json").score_table()
    assert table.li.tolist() == pytest.approx([8.5, 6.82], abs=0.01)
    assert table.cells.tolist() == [114, 114]


def test_a_saved_transform_and_export_keep_their_colours():
    transform = iso.Transform.load(FORMATS / "transform-1.json")
    assert transform.apply(np.array([[[226, 229, 221], [120, 130, 170], [90, 50, 30]]], np.uint8)).tolist() == [
        [[236, 234, 238], [84, 108, 167], [148, 95, 56]]
    ]
    assert iso.transform_of(FORMATS / "export-1.ome.tif") == transform
    assert iso.load_profile(FORMATS / "profile-1.json").pixels.shape == (2000, 3)


def test_a_saved_study_is_still_current():
    study = iso.Study.load(FORMATS / "study-1/study.json")
    assert study.table.state.tolist() == ["fitted", "fitted"]
    table = study.score_table()
    assert table.li.tolist() == pytest.approx([8.5, 6.82], abs=0.01) and table.cells.tolist() == [114, 114]
    assert iso.score_area(study.normalised("b")).table.li.item() == pytest.approx(table.li[1], abs=0.05)
    assert study.entry("a").exclusions.items[0].name == "fold"
