"""The guidelines' rules on counts and on given membranes, with no image."""

import numpy as np
import pandas as pd
import pytest

import isostain as iso
from isostain.scoring.her2.pooling import Her2Tally, graded_row
from isostain.scoring.her2.rules import Her2Settings, by_the_guideline, classes_of, clustered_class

BREAST = Her2Settings()
GASTRIC = Her2Settings(variant="gastric")


def cells_with(membrane):
    count = len(membrane)
    return iso.WholeCells(
        radii=np.ones((count, 24), np.float16),
        membrane=np.asarray(membrane, np.float16),
        cytoplasm=np.zeros(count, np.float32),
        colour=np.zeros((count, 3), np.uint8),
        solid=np.zeros(count, bool),
        dark_spots=np.zeros((0, 2)),
    )


@pytest.mark.parametrize(
    ("dab", "rays", "breast", "gastric"),
    [
        (0.9, 5, 0, 0),
        (0.1, 6, 1, 1),
        (0.9, 6, 1, 1),
        (0.9, 11, 1, 1),
        (0.1, 24, 1, 1),
        (0.3, 12, 2, 2),
        (0.3, 24, 2, 2),
        (0.9, 12, 2, 3),
        (0.9, 17, 2, 3),
        (0.9, 18, 3, 3),
    ],
)
def test_a_cell_s_class(dab, rays, breast, gastric):
    cells = cells_with([[dab] * rays + [0] * (24 - rays)])
    assert [classes_of(cells, each).item() for each in (BREAST, GASTRIC)] == [breast, gastric]


@pytest.mark.parametrize(("dab", "rays", "breast"), [(0.3, 6, 1), (0.3, 9, 2), (0.9, 6, 2)])
def test_two_opposite_walls_are_equivocal_in_the_breast_if_intense_or_nearly_closed(dab, rays, breast):
    cells = cells_with([([dab] * rays + [0] * (12 - rays)) * 2])
    assert classes_of(cells, BREAST).item() == breast
    assert classes_of(cells, GASTRIC).item() >= 2


@pytest.mark.parametrize("settings", [BREAST, GASTRIC])
def test_more_stain_anywhere_never_lowers_a_cell_or_a_grade(settings):
    rng = np.random.default_rng(0)
    pale = rng.random((5000, 24)) * rng.random((5000, 1)) * (rng.random((5000, 24)) < rng.random((5000, 1)))
    before = classes_of(cells_with(pale), settings)
    after = classes_of(cells_with(pale + 0.3 * rng.random(pale.shape) ** 4), settings)
    assert set(before) == {0, 1, 2, 3}
    assert (after >= before).all()
    for counts in rng.integers(1, [200, 15, 15, 15], (200, 4)):
        for raised in range(3):
            more = counts + np.eye(4, dtype=int)[raised + 1] - np.eye(4, dtype=int)[raised]
            assert by_the_guideline(more, 0, settings).grade >= by_the_guideline(counts, 0, settings).grade


@pytest.mark.parametrize(
    ("counts", "breast", "gastric"),
    [
        ((1000, 0, 0, 0), "0", "0"),
        ((996, 4, 0, 0), "0", "0"),
        ((995, 5, 0, 0), "0 (ultralow)", "0 (ultralow)"),
        ((901, 99, 0, 0), "0 (ultralow)", "0 (ultralow)"),
        ((900, 100, 0, 0), "0 (ultralow)", "1+"),
        ((899, 101, 0, 0), "1+", "1+"),
        ((800, 100, 100, 0), "1+", "2+"),
        ((899, 0, 101, 0), "2+", "2+"),
        ((995, 0, 0, 5), "2+", "0 (ultralow)"),
        ((900, 0, 0, 100), "2+", "3+"),
        ((899, 0, 0, 101), "3+", "3+"),
    ],
)
def test_each_boundary(counts, breast, gastric):
    assert [by_the_guideline(counts, 0, each).score for each in (BREAST, GASTRIC)] == [breast, gastric]


def test_stray_cells_count_if_they_touch_or_if_the_user_says_so():
    counts = (99_995, 0, 0, 5)
    assert by_the_guideline(counts, 0, BREAST).score == "0"
    assert by_the_guideline(counts, 3, BREAST).score == "2+"
    assert by_the_guideline((99_999, 0, 0, 1), 0, BREAST.replace(stray_percent=0)).score == "2+"


def test_a_cluster_is_five_touching_cells():
    row = np.column_stack([np.zeros(6), 15.0 * np.arange(6)])
    assert clustered_class(np.array([3, 3, 3, 3, 3, 0]), row) == 3
    assert clustered_class(np.array([3, 3, 2, 3, 3, 3]), row) == 2
    assert clustered_class(np.array([3, 3, 3, 3, 0, 3]), row) == 0


def row(tumour, others=(0, 0, 0, 0), dark_mm2=0.0, settings=BREAST, taught=None):
    return graded_row(Her2Tally(list(tumour), np.add(tumour, others).tolist(), 0, dark_mm2), settings, taught)


def test_stroma_does_not_dilute_the_grade():
    graded = row((150, 0, 50, 0), others=(2000, 0, 0, 0))
    assert (graded["score"], graded["counted"], graded["all_cells_score"]) == ("2+", "tumour cells", "0 (ultralow)")
    assert row((150, 0, 50, 0), (2000, 0, 0, 0), settings=BREAST.replace(count="all cells"))["grade"] == 0


@pytest.mark.parametrize(
    ("graded", "why"),
    [
        (row((200, 0, 0, 0), dark_mm2=0.01), "much dark DAB"),
        (row((160, 40, 0, 0), dark_mm2=0.03), "much dark DAB"),
        (row((10, 0, 50, 0), others=(2000, 0, 0, 0)), "too few tumour cells: 60"),
        (row((50, 0, 0, 0)), "too few cells: 50"),
    ],
)
def test_conflicting_evidence_gives_no_grade(graded, why):
    assert (graded["grade"], graded["score"]) == (None, "")
    assert why in graded["note"]


def test_only_a_3_plus_stands_with_no_counterstain():
    rows = [graded_row(Her2Tally(each, each, 0, 0, False), BREAST) for each in ([0, 0, 200, 0], [0, 0, 0, 200])]
    assert [each["score"] for each in rows] == ["", "3+"]
    assert "no counterstain" in iso.pool_her2(pd.DataFrame([rows[0], row((200, 0, 0, 0))]))["note"]


def test_a_case_is_graded_from_all_its_cells():
    cores = pd.DataFrame([row((1000, 0, 0, 0)), row((70, 0, 30, 0)), row((10, 0, 10, 0))])
    assert cores.score.tolist() == ["0", "2+", ""]
    case = iso.pool_her2(cores)
    assert (case["score"], case["cells"]) == ("0 (ultralow)", 1120)
    assert iso.pool_her2(pd.DataFrame([row((30, 0, 0, 30))] * 2))["score"] == "3+"


def test_other_tables_are_not_pooled():
    with pytest.raises(iso.IsostainError, match="not rows of HER2"):
        iso.pool_her2(pd.DataFrame({"grade": [1]}))


def test_a_case_under_a_model_has_the_highest_grade_of_over_a_tenth_of_its_cells():
    cores = [row((900, 0, 0, 0), taught=0), row((200, 0, 0, 0), taught=1), row((100, 0, 0, 0), taught=3)]
    assert iso.pool_her2(pd.DataFrame(cores))["score"] == "1+"


def test_rows_that_0_2_0_stored_are_pooled_from_their_percentages():
    old = {"unstained_percent": [100, 50], "faint_percent": 0, "moderate_percent": [0, 50], "intense_percent": 0}
    case = iso.pool_her2(pd.DataFrame(old).assign(cells=[300, 100], grade=[0, 2], reason=""))
    assert (case["score"], case["moderate_percent"]) == ("2+", 12.5)


def test_negative_cores_do_not_outvote_one_with_unexplained_stain():
    case = iso.pool_her2(pd.DataFrame([row((5000, 0, 0, 0)), row((200, 0, 0, 0), dark_mm2=0.01)]))
    assert (case["score"], "much dark DAB" in case["note"]) == ("", True)
