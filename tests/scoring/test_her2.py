import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from drawn_tissue import sheet
from sklearn.metrics import cohen_kappa_score
from synthetic import DAB, EOSIN, HAEMATOXYLIN, WHITE, paint, tissue

import isostain as iso
from isostain.scoring.her2.model import Her2Model, train_her2
from isostain.slides.level import Window
from isostain.slides.regions import Region, Regions
from isostain.stains.dyes import basis

PROFILE = iso.Profile(white=WHITE, vectors=basis(np.array([HAEMATOXYLIN, DAB])))
ALL_CELLS = {"count": "all cells"}


def score(image, regions=None, **options):
    return iso.score_her2(image, regions, 0.5, PROFILE, **options)


@pytest.mark.parametrize(
    ("drawn", "breast", "gastric"),
    [
        ({}, "0", "0"),
        ({"dab": 0.12, "arc": 140, "stained": 8}, "0 (ultralow)", "0 (ultralow)"),
        ({"dab": 0.12, "arc": 140}, "1+", "1+"),
        ({"dab": 0.9, "arc": 100}, "1+", "1+"),
        ({"dab": 0.35, "arc": 200}, "2+", "2+"),
        ({"dab": 0.35}, "2+", "2+"),
        ({"dab": 0.9, "arc": 200}, "2+", "3+"),
        ({"dab": 0.9, "stained": 8}, "2+", "0 (ultralow)"),
        ({"dab": 0.9, "stained": 24}, "3+", "3+"),
        ({"dab": 0.9, "cytoplasm": 0.25}, "3+", "3+"),
        ({"dab": 0.9, "nucleus": 0.05}, "3+", "3+"),
        ({"cytoplasm": 0.3}, "0", "0"),
    ],
)
def test_grades(drawn, breast, gastric):
    scores = score(sheet(**drawn))
    assert (scores.table.score.item(), scores.regrade(variant="gastric").table.score.item()) == (breast, gastric)


@pytest.mark.parametrize("dab", [0.14, 0.6, 0.9, 1.6])
def test_a_short_thick_arc_counts_however_dark(dab):
    assert score(sheet(dab, arc=110, width=4, radii=(7, 13))).table.grade.item() >= 1


def test_brown_nuclei_are_not_membrane():
    assert score(tissue(positive=0.5)).table.score.item() == "0"


def test_a_cluster_counts_in_a_gastric_biopsy():
    assert score(sheet(0.9, stained=8), variant="gastric", settings={"biopsy": True}).table.grade.item() == 3
    assert score(sheet(0.9, stained=3), variant="gastric", settings={"biopsy": True}).table.grade.item() == 0


def test_much_dab_with_no_membranes_is_not_a_0():
    row = score(sheet(cytoplasm=0.9)).table.iloc[0]
    assert (row.score, "much dark DAB" in row.note) == ("", True)


@pytest.mark.parametrize(("dab", "grade"), [(0.12, 1), (0.35, 2), (0.9, 3)])
def test_the_grade_holds_when_the_pixel_size_is_a_fifth_off(dab, grade):
    assert [iso.score_her2(sheet(dab), None, mpp, PROFILE).table.grade.item() for mpp in (0.4, 0.6)] == [grade] * 2


def test_each_cell_is_measured_and_drawn(tmp_path):
    scores = score(sheet(0.9, arc=180, stained=72), settings=ALL_CELLS)
    upper = scores.cell_table.y < 220
    assert (len(upper), scores.table.unstained_percent.item()) == (144, 50)
    assert scores.cell_table.completeness[upper].median() == pytest.approx(0.6, abs=0.09)  # with the round ends
    level = scores.pyramid[0]
    whole = level.read(level.whole)
    assert (np.unique(whole[:220]).tolist(), whole[225:].any()) == ([0, 2], False)
    assert np.array_equal(level.read(Window(50, 77, 130, 141)), whole[50:130, 77:141])
    assert len(json.loads(iso.write_geojson(scores, tmp_path / "her2.geojson").read_text())["features"]) == 145


def test_tiles_do_not_change_the_cells(monkeypatch):
    whole = score(sheet(0.5)).table
    monkeypatch.setattr("isostain.scoring.finding.WHOLE_CELL_TILE", 224)
    assert np.allclose(score(sheet(0.5)).table.select_dtypes(float), whole.select_dtypes(float))


def strip(*images):
    boxes = [[(0, x), (0, x + 440), (440, x + 440), (440, x)] for x in range(0, 440 * len(images), 440)]
    return np.hstack(images), boxes


def test_regions_the_slide_and_an_empty_region():
    scores = score(*strip(sheet(), sheet(0.9), paint(np.zeros((440, 440, 2)))), settings=ALL_CELLS)
    assert scores.table.score.tolist() == ["0", "3+", ""]
    assert scores.table.note[2] == "too few cells: 0"
    assert (scores.overall.cells.item(), scores.overall.intense_percent.item()) == (288, 50)
    assert score(paint(np.zeros((99, 99, 2)))).table.grade.isna().all()


def test_a_case_has_one_grade():
    image, _ = strip(sheet(), sheet(0.35, stained=24), sheet(0.9))
    cores = [
        Region(name=str(x), geometry=shapely.box(x, 0, x + 440, 440), details={"case": case})
        for x, case in ((0, "a"), (440, "a"), (880, "b"))
    ]
    scores = score(image, Regions(items=cores), settings=ALL_CELLS)
    assert scores.table.score.tolist() == ["0", "2+", "3+"]
    assert scores.by_case[["case", "score", "all_cells"]].values.tolist() == [
        ["a", "0 (ultralow)", 288],
        ["b", "3+", 144],
    ]
    assert iso.pool_her2(scores.table[:2], ALL_CELLS)["score"] == "0 (ultralow)"


def graded_strip():
    return score(*strip(*(sheet(dab, seed=seed) for seed, dab in enumerate((0, 0, 0, 0.3, 0.33, 0.36, 0.8, 0.9, 1)))))


def test_a_forest_learns_its_teacher_s_grades(tmp_path):
    scores = graded_strip()
    model = train_her2([(scores, [0, 0, 0, "1+", "1+", "1", 3, 3, None])])
    table = score(sheet(0.34, seed=20), model=model.save(tmp_path / "her2.model")).table
    assert (model.kappa, table.grade.item(), table.rule_grade.item()) == (1, 1, 2)
    mixed = train_her2([(scores, [0, 1, 2, 2, 0, 1, 3, 3, 0])])
    assert mixed.kappa == pytest.approx(cohen_kappa_score(mixed.grades, mixed.left_out, weights="quadratic"))
    assert mixed.kappa < 0.5
    for grades, message in ([2] * 9, "two grades"), ([4] * 9, "not a HER2 grade"), ({"A-1": 0}, "no region"):
        with pytest.raises(iso.IsostainError, match=message):
            train_her2([(scores, grades)])
    with pytest.raises(iso.IsostainError, match="other settings"):
        score(sheet(), variant="gastric", model=model)
    sample = Her2Model.load(Path(__file__).parents[1] / "formats/her2-model-2.zip")
    assert (sample.method, scores.regrade(sample).nuclei is scores.nuclei) == ("network", True)
    assert scores.regrade(sample).table.grade.tolist() == list(sample.grades)
    old = Her2Model.load(Path(__file__).parents[1] / "formats/her2-model-1.zip")
    assert scores.regrade(old).table.grade.tolist() == [0, 0, 0, 2, 2, 2, 3, 3, 3]


def test_refusals():
    h_and_e = iso.Profile(stains="H&E", white=WHITE, vectors=basis(np.array([HAEMATOXYLIN, EOSIN])))
    for options, message in [
        ({"mpp": 2}, "too coarse"),
        ({}, "needs the pixel size"),
        ({"mpp": 0.5, "variant": "lung"}, "variant"),
        ({"mpp": 0.5, "profile": h_and_e}, "H-DAB"),
    ]:
        with pytest.raises(iso.IsostainError, match=message):
            iso.score_her2(sheet(), **options)


def test_a_zoomed_out_overlay_has_the_classes_of_a_close_one():
    for dab, classes in (0, [0]), (0.9, [0, 3]):
        close, *_, far = score(np.tile(sheet(dab), (1, 5, 1))).pyramid
        assert far.mpp >= 1.5
        assert np.unique(far.read(far.whole)).tolist() == np.unique(close.read(close.whole)).tolist() == classes
