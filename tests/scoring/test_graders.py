from pathlib import Path

import numpy as np
import pytest
from drawn_nuclei import GRADED, field, find, matching

import isostain as iso
from isostain.scoring.taught.graders import Grader, key_and_yellow, train_grader

IMAGE, TRUTH = field((*GRADED, "black"))
OTHER, OTHER_TRUTH = field((*GRADED, "black"), seed=1)
POINTS = TRUTH.replace({"label": {"black": "strong"}})
EXPECTED = [GRADED.index(label) for label in OTHER_TRUTH.label.replace("black", "strong")]


def test_cmyk_of_known_colours():
    colours = np.array([[1, 1, 1], [0.2, 0.4, 0.8], [0.5, 0.3, 0.1], [0, 0, 0]])
    assert key_and_yellow(colours) == pytest.approx(np.array([[0, 0], [0.2, 0], [0.5, 0.8], [1, 0]]))


@pytest.mark.parametrize("method", ["cmyk", "fauzi"])
def test_fitted_rules_grade_another_field_black_nuclei_included(method, tmp_path):
    grader = train_grader([(find(IMAGE), POINTS)], method)
    assert grader.table.percent.min() > 95
    graded = find(OTHER, grading=Grader.load(grader.save(tmp_path / "grader.zip")))
    assert matching(graded, OTHER_TRUTH).grade.tolist() == EXPECTED
    assert graded.graded_by == grader.title


@pytest.mark.parametrize("method", ["cmyk", "fauzi"])
def test_the_examples_set_the_cut_and_dab_the_strength_where_none_is_marked(method):
    strict = POINTS.assign(label=np.where(POINTS.label.isin(["negative", "weak"]), "negative", "positive"))
    graded = find(OTHER).regrade(train_grader([(find(IMAGE), strict)], method))
    assert matching(graded, OTHER_TRUTH).grade.tolist() == [0 if grade == 1 else grade for grade in EXPECTED]


def test_version_1_opens():
    grader = Grader.load(Path(__file__).parents[1] / "formats/nucleus-grader-1.zip")
    assert matching(find(OTHER).regrade(grader), OTHER_TRUTH).grade.tolist() == EXPECTED


def test_refusals():
    nuclei = find(IMAGE)
    with pytest.raises(iso.IsostainError, match="0 points labelled moderate"):
        train_grader([(nuclei, POINTS[POINTS.label != "moderate"])])
    with pytest.raises(iso.IsostainError, match=r"nuclei\.on"):
        train_grader([(nuclei.replace(slide=None), POINTS)], "fauzi")
