import numpy as np
import pandas as pd
import pytest
from drawn_nuclei import box, field, find
from sklearn.metrics import cohen_kappa_score, confusion_matrix

import isostain as iso
from isostain.scoring.clinical.agreement import agreement_of, point_agreement, score_agreement
from isostain.scoring.nuclei.marks import paired

IMAGE, TRUTH = field()


def test_kappas_and_confusion_are_the_textbook_ones():
    rng = np.random.default_rng(0)
    theirs = rng.integers(0, 4, 300)
    ours = (theirs + rng.integers(-1, 2, 300)).clip(0, 3)
    for names in (np.array(list("0123")), np.array(["negative", "weak", "moderate", "strong"])):
        result = agreement_of(names[ours], names[theirs])
        row = result.table.iloc[0]
        assert row.percent_agreement == pytest.approx(100 * np.mean(ours == theirs))
        assert row.kappa == pytest.approx(cohen_kappa_score(ours, theirs))
        assert row.quadratic_kappa == pytest.approx(cohen_kappa_score(ours, theirs, weights="quadratic"))
        assert (result.confusion.to_numpy() == confusion_matrix(theirs, ours)).all()
    assert np.isnan(agreement_of(["a", "a"], ["a", "a"]).table.kappa.item())


def test_pairing_prefers_more_pairs_to_closer_ones():
    one, other = paired(np.array([[0, 0], [0, 3.0]]), np.array([[0, 2.5], [0, 5.5], [50, 50]]), 3)
    assert (one.tolist(), other.tolist()) == ([0, 1], [0, 1])


def test_points_give_precision_sensitivity_and_calls():
    points = pd.concat([TRUTH[11:], pd.DataFrame({"y": [16], "x": [16], "label": ["weak"]})], ignore_index=True)
    points.loc[points.index[points.label == "strong"][:5], "label"] = "Negative"
    result = point_agreement(find(IMAGE), points)
    row = result.table.iloc[0]
    assert (row.precision, row.sensitivity) == pytest.approx((110 / 121, 110 / 111))
    assert row.percent_agreement == pytest.approx(100 * 105 / 110)
    assert result.confusion.at["negative", "strong"] == 5
    assert point_agreement(find(IMAGE), points, [box(48, 0, 384, 384)]).table.f1.item() == 1


def test_positive_and_negative_points_from_layers_and_files(tmp_path):
    from napari.layers import Points

    layers = [
        Points(TRUTH[(TRUTH.label == "negative") == (name == "negative")][["y", "x"]].to_numpy() - 0.5, name=name)
        for name in ("positive", "negative")
    ]
    (path := tmp_path / "points.csv").write_text(TRUTH.rename(columns=str.title).to_csv(), "utf-8-sig", newline="\r\n")
    for points, classes in ((layers, 2), (path, 4)):
        result = point_agreement(find(IMAGE), points)
        assert (result.table.f1.item(), result.table.kappa.item(), len(result.confusion)) == (1, 1, classes)
    with pytest.raises(iso.IsostainError, match="outside the image"):
        point_agreement(find(IMAGE), TRUTH[["y", "x"]] * 4)
    with pytest.raises(iso.IsostainError, match="column x"):
        point_agreement(find(IMAGE), TRUTH[["y"]])


def test_scores_are_paired_by_name(tmp_path):
    ours = pd.DataFrame(
        {
            "case": ["007", "7", "8", "9"],
            "category": ["low positive", "negative", "positive", ""],
            "allred": [4.0, 0, 8, np.nan],
            "percent_positive": [5, 0, 90, np.nan],
        }
    )
    path = tmp_path / "pathologist.csv"
    path.write_text("Case,Category,allred,percent_positive\n8,Positive,8,80%\n007,Low-positive,3,10\n7,positive,0,2\n")
    row = score_agreement(ours, path, on="case").table.iloc[0]
    assert (row.compared, row.percent_agreement) == pytest.approx((3, 200 / 3))
    assert score_agreement(ours, path, "allred", "case").confusion.at["3", "4"] == 1
    row = score_agreement(ours, path, "percent_positive", "case").table.iloc[0]
    assert (row.mean_difference, row.mean_absolute_difference) == pytest.approx((1, 17 / 3))
    with pytest.raises(iso.IsostainError, match="column region"):
        score_agreement(ours, path)
    with pytest.raises(iso.IsostainError, match="scores 007 twice"):
        score_agreement(pd.concat([ours, ours]), path, on="case")


def test_percentages_as_people_write_them(tmp_path):
    (tmp_path / "theirs.csv").write_text("region;li\nA1;12,5\nA2;30 %\nA3;n/a\n")
    ours = pd.DataFrame({"region": ["A1", "A2", "A3"], "li": [13.5, 31, 5]})
    row = iso.score_agreement(ours, tmp_path / "theirs.csv", "li").table.iloc[0]
    assert (row.compared, row.left_out, row.mean_difference) == (2, 1, 1)
