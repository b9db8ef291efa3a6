"""A marker's name is enough for its scores, by slide and by case."""

import pandas as pd
import pytest
from commands import status
from drawn_tissue import sheet
from synthetic import write_pyramid

from isostain.study.opening import as_study


def scored(folder, marker, images):
    paths = [write_pyramid(folder / f"{name}.tif", image, compression="zlib") for name, image in images.items()]
    study = as_study(folder, None, marker, case_pattern="^[a-z]")[0].with_marker(focus=None)
    return paths, study.scored()


def test_a_case_has_one_her2_grade(tmp_path):
    images = {"a1": sheet(0.12), "a2": sheet(0.35, stained=48), "b1": sheet(0.9), "c1": sheet(cytoplasm=0.9)}
    _, study = scored(tmp_path, "HER2 (4B5)", images)
    cases = study.score_table("case").set_index("case")
    assert cases.her2_score.tolist() == ["2+", "3+", ""]
    assert (cases.her2_grade_min["a"], cases.her2_all_cells["a"]) == (1, 288)
    assert "much dark DAB" in cases.note["c"]


@pytest.mark.parametrize(
    ("marker", "score", "basis"), [("CD8", "density", "tissue_mm2"), ("PDL1", "tps", "tumour_cells")]
)
def test_immune_scores_are_pooled_and_are_those_of_the_command(tmp_path, marker, score, basis):
    paths, study = scored(tmp_path, marker, {"a1": sheet(0.7, stained=36), "a2": sheet(0.7)})
    slides = study.score_table()
    assert slides.positive.tolist() == pytest.approx([36, 144], abs=6)
    pooled = (slides[score] * slides[basis]).sum() / slides[basis].sum()
    assert study.score_table("case")[score].item() == pytest.approx(pooled)
    assert status("cells", paths[0], "--marker", marker, "-o", tmp_path / "out") == 0
    assert pd.read_csv(tmp_path / "out/cells.csv")[score].item() == pytest.approx(slides[score][0])
