import numpy as np
import pytest
import shapely
from drawn_nuclei import PROFILE
from scipy.spatial import KDTree
from scipy.stats import binomtest

import isostain as iso
from isostain.scoring.clinical.hot_spot import hot_spot
from isostain.scoring.clinical.scores import Scoring, score_counts
from isostain.scoring.clinical.weighted_global import weighted_global
from isostain.scoring.nuclei.found import Nuclei
from isostain.scoring.nuclei.outlines import Outlines
from isostain.scoring.nuclei.tumour_area import tumour_area
from isostain.slides.regions import Region


def scored(counts, marker="ER", **options):
    return score_counts([counts], Scoring(marker=marker, **options)).iloc[0]


def share(positive, marker="ER", total=3000, **options):
    return scored([total - positive, 0, 0, positive], marker, **options)


def grid_of(grade, rows=None, label=0, classes=()):
    """Nuclei 10 px apart, with a 2D array's grades."""
    centres = np.argwhere(np.ones(grade.shape)) * 10 + 5.0
    return Nuclei(
        name="slide",
        shape=(10 * grade.shape[0], 10 * grade.shape[1]),
        mpp=1,
        profile=PROFILE,
        rows=rows or [Region(name="all", geometry=shapely.box(0, 0, 9999, 9999))],
        outlines=Outlines(centres=centres, radii=np.full((grade.size, 24), 3, np.float16)),
        measures=np.zeros((grade.size, 6), np.float32),
        grade=grade.ravel().astype(np.uint8),
        label=np.broadcast_to(label, grade.shape).ravel().astype(np.uint8),
        classes=classes,
        found_by="a test",
    )


@pytest.mark.parametrize(
    ("positive", "proportion"),
    [(0, 0), (1, 1), (29, 1), (30, 2), (300, 2), (301, 3), (1000, 3), (1001, 4), (2000, 4), (2001, 5), (3000, 5)],
)
def test_allred_proportion(positive, proportion):
    row = share(positive)
    assert (row.allred_proportion, row.allred) == (proportion, proportion + 3 if positive else 0)


@pytest.mark.parametrize(
    ("positives", "intensity"),
    [((0, 0, 0), 0), ((51, 49, 0), 1), ((50, 50, 0), 2), ((0, 51, 49), 2), ((0, 50, 50), 3), ((50, 0, 50), 2)],
)
def test_allred_intensity_rounds_halves_up(positives, intensity):
    assert scored([500, *positives]).allred_intensity == intensity


@pytest.mark.parametrize(
    ("marker", "positive", "category"),
    [
        ("ER", 0, "negative"),
        ("ER", 29, "negative"),
        ("ER", 30, "low positive"),
        ("ER", 300, "low positive"),
        ("ER", 301, "positive"),
        ("PR", 29, "negative"),
        ("PR", 30, "positive"),
        ("Ki67", 150, "low"),
        ("Ki67", 151, "intermediate"),
        ("Ki67", 899, "intermediate"),
        ("Ki67", 900, "high"),
        ("p53", 3000, ""),
        ("AR", 3000, ""),
    ],
)
def test_categories(marker, positive, category):
    assert share(positive, marker).category == category


@pytest.mark.parametrize(("cutoff", "first_high"), [(15, 450), (13.3, 399), (20, 600)])
def test_one_ki67_cutoff(cutoff, first_high):
    assert [share(n, "Ki67", ki67_cutoff=cutoff).category for n in (first_high - 1, first_high)] == ["low", "high"]


def test_h_score_and_p53_tiers():
    row = scored([80, 60, 40, 20], "p53")
    assert (row.h_score, row.percent_positive) == (100, 60)
    assert row[["percent_negative", "percent_weak", "percent_moderate", "percent_strong"]].tolist() == [40, 30, 20, 10]
    assert (share(0).h_score, share(3000).h_score) == (0, 300)


@pytest.mark.parametrize("positive", [0, 1, 47, 120])
def test_the_interval_is_wilsons(positive):
    row, expected = share(positive, total=120), binomtest(positive, 120).proportion_ci(method="wilson")
    assert (row.ci_low / 100, row.ci_high / 100) == pytest.approx(expected, abs=1e-9)


def test_too_few_cells_give_no_score_and_say_why():
    few, enough = share(50, total=99), share(50, total=100)
    assert np.isnan([few.percent_positive, few.h_score, few.allred]).all()
    assert (few.cells, few.category, few.note) == (99, "", "too few cells: 99 of the 100 needed")
    assert (enough.percent_positive, enough.note) == (50, "")


def test_no_counterstain_gives_no_score():
    nuclei = grid_of(np.ones((30, 30))).replace(profile=PROFILE.replace(absent=("haematoxylin",)))
    row = iso.score_nuclei(nuclei).table.iloc[0]
    assert np.isnan([row.percent_positive, row.hot_spot]).all()
    assert (row.positive, row.category, row.note[:15]) == (900, "", "no counterstain")


def test_cores_cases_and_the_slide():
    grade = np.zeros((10, 40), int)
    grade[:, :6] = 3

    def core(name, left, right, case, problem=""):
        details = {"case": case, "category": "theirs"}
        return Region(name=name, geometry=shapely.box(left, 0, right, 100), details=details, problem=problem)

    cores = [core("A1", 0, 60, "007"), core("A2", 40, 120, "007"), core("A3", 200, 300, "8"), core("A4", 0, 9, None)]
    scores = iso.score_nuclei(grid_of(grade, [*cores, core("A5", 300, 400, "9", "missing core")]), "er")
    assert scores.table.cells.tolist() == [60, 80, 100, 10, 0]
    assert scores.table.note.tolist()[2::2] == ["", "missing core"]
    assert (scores.table.map_category == "theirs").all()
    cases = scores.by_case.set_index("case")
    assert cases.loc["007", ["regions", "cells", "percent_positive", "allred"]].tolist() == [2, 120, 50, 7]
    assert cases.note.to_dict() == {"007": "", "8": "", "9": "missing core"}
    assert scores.by_slide[["cells", "positive", "marker"]].iloc[0].tolist() == [220, 60, "ER"]


def test_a_cases_tissue_types_are_not_pooled():
    grade = np.zeros((10, 40), int)
    grade[:, :10] = 3
    cores = [
        Region(name=str(at), geometry=shapely.box(at, 0, at + 100, 100), details={"case": "007", "tissue": tissue})
        for at, tissue in ((0, "tumour"), (100, "normal"), (200, "tumour"))
    ]
    scores = iso.score_nuclei(grid_of(grade, cores))
    for cases in (scores.by_case, iso.by_case(scores)):
        assert dict(zip(cases.tissue, cases.percent_positive, strict=True)) == {"tumour": 50, "normal": 0}


def test_scores_can_be_limited_to_classes():
    tumour = np.arange(30) < 10
    nuclei = grid_of(np.tile(tumour, (20, 1)), label=tumour, classes=("stroma", "tumour"))
    everything, only = (iso.score_nuclei(nuclei, "Ki-67", classes) for classes in (None, "tumour"))
    assert everything.table[["counted", "cells"]].iloc[0].tolist() == ["all cells", 600]
    assert only.table[["counted", "cells", "percent_positive"]].iloc[0].tolist() == ["tumour", 200, 100]
    assert only.by_case.empty
    with pytest.raises(iso.IsostainError, match="Choose from stroma, tumour"):
        iso.score_nuclei(nuclei, classes="tumor")
    with pytest.raises(iso.IsostainError, match="score_her2"):
        iso.score_nuclei(nuclei, "HER-2")


def test_the_hot_spot_is_found_and_exported():
    grade = np.zeros((100, 100), int)
    grade[10:40, 60:90] = 1
    scores = iso.score_nuclei(grid_of(grade))
    row = scores.table.iloc[0]
    assert (row.percent_positive, row.hot_spot, scores.by_slide.hot_spot.item()) == (9, 100, 100)
    assert np.hypot(row.hot_spot_y - 250, row.hot_spot_x - 750) < 45
    assert [each["properties"]["name"] for each in scores.features()] == ["all", "all hot spot"]
    assert np.isnan(iso.score_nuclei(grid_of(grade[:20, :24])).table.hot_spot.item())


def test_a_hot_spot_on_the_rim_is_drawn_around_its_own_nuclei_only():
    grade, core = np.ones((40, 80), int), shapely.box(0, 0, 400, 400)
    grade[:, :35] = 0
    nuclei = grid_of(grade, [Region(name="A1", geometry=core)])
    ((name, percent, outline),) = iso.score_nuclei(nuclei).hot_spots()
    inside = shapely.contains_xy(outline, *nuclei.outlines.centres.T[::-1])
    assert name == "A1" and core.covers(outline)
    assert (inside.sum(), 100 * grade.ravel()[inside].mean()) == pytest.approx((500, percent), rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_ranking_by_squares_loses_no_hot_spot(seed):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 2000, (20_000, 2))
    positive = rng.random(20_000) < 0.1 + 0.5 * np.exp(-((centres - 700) ** 2).sum(axis=1) / 200**2)
    members = KDTree(centres).query(centres[np.unique(centres // 20, axis=0, return_index=True)[1]], 100)[1]
    assert hot_spot(centres, positive, 100, 1).percent == positive[members].sum(axis=1).max()


def test_the_tumour_figure_stands_beside_that_of_all_cells():
    tumour = np.tile(np.arange(40) % 20 < 10, (20, 1))
    tumour[10:, 20:] = False
    grade = tumour & (np.arange(40) < 20)
    cores = [
        Region(name=str(at), geometry=shapely.box(at, 0, at + 200, 200), details={"case": "007"}) for at in (0, 200)
    ]
    nuclei = grid_of(grade, cores, tumour, ("stroma", "tumour")).replace(tumour=tumour.ravel())
    beside = ["all_cells", "all_percent_positive", "tumour_cells", "tumour_percent_positive"]
    for classes in ([], "tumour"):
        scores = iso.score_nuclei(nuclei, classes=classes)
        assert scores.table[beside].to_numpy().tolist() == [[400, 50, 200, 100], [400, 0, 100, 0]]
        for pooled in (scores.by_case, scores.by_slide, iso.by_case(scores)):
            assert pooled[beside].iloc[0].tolist() == pytest.approx([800, 25, 300, 200 / 3])
            assert pooled.weighted_global.item() == pytest.approx(scores.by_slide.weighted_global.item())
    taught = nuclei.replace(classes=("negative", "positive"))
    assert iso.score_nuclei(taught, classes="tumour").table.cells.tolist() == [200, 100]
    unknown = iso.score_nuclei(nuclei.replace(tumour=None)).table
    assert unknown[["tumour_cells", "tumour_percent_positive"]].isna().all(axis=None)


def test_the_weighted_global_score_weighs_by_area_and_not_by_cells():
    rng = np.random.default_rng(0)
    loose = np.mgrid[6.25:500:12.5, 6.25:1500:12.5].reshape(2, -1).T
    crowded = np.mgrid[2.5:500:5, 1502.5:2000:5].reshape(2, -1).T
    positive = np.r_[np.zeros(len(loose), bool), rng.random(len(crowded)) < 0.8]
    score = weighted_global(2 * np.vstack([loose, crowded]), positive, mpp=0.5)
    assert 100 * positive.mean() > 50
    assert score == pytest.approx((0.75 * 0 + 0.25 * 80, 1.0), rel=0.02)
    assert weighted_global(loose, np.ones(len(loose), bool), 1).percent == 100


def test_the_tumour_area_is_where_tumour_cells_crowd():
    tumour = np.zeros((40, 60), bool)
    tumour[:, :30] = True
    tumour[20, 10] = False
    tumour[20, 50] = True
    nuclei = grid_of(np.zeros(tumour.shape))
    area = tumour_area(nuclei.replace(tumour=tumour.ravel()))
    assert area.covers(shapely.box(0, 0, 285, 400))
    assert not area.intersects(shapely.box(320, 0, 600, 400))
    assert tumour_area(nuclei) is None
