import cv2
import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from synthetic import WHITE, tissue, write_pyramid

import isostain as iso
from isostain.focus.pairs import compare_pairs


def test_a_scan_equals_itself():
    found = iso.compare_scans(tissue(), tissue(), 0.5)
    assert np.allclose(found.affine, np.eye(3), atol=0.01)
    assert found.table.filter(like="l1_").to_numpy().max() == 0
    assert np.nanmax(found.map) < 0.1


@pytest.mark.parametrize("mpp", [(0.3, 0.4), (0.3, None)])
def test_a_turned_scan_at_another_pixel_size_is_lined_up(mpp):
    image, move = tissue(768), cv2.getRotationMatrix2D((384, 384), 95, 0.75)
    other = cv2.warpAffine(image, move, (800, 700), borderValue=WHITE.tolist())
    found = iso.compare_scans(image, other, mpp)
    x, y = move @ (600, 100, 1)
    assert found.affine @ (y + 0.5, x + 0.5, 1) == pytest.approx((100.5, 600.5, 1), abs=1)
    assert found.slides[1].mpp == pytest.approx(0.4, rel=0.01)
    assert np.nanmedian(found.map) < 4


def test_the_maps_show_where_the_scans_differ():
    image = tissue(768)
    other = image.copy()
    other[:384] = cv2.GaussianBlur(image, (0, 0), 2.5)[:384]
    found = iso.compare_scans(image, other, 0.5)
    assert np.nanmean(found.map[:370]) > 10 * np.nanmean(found.map[400:])
    assert np.nanmedian(found.blur_map[:5]) > 1 > abs(np.nanmedian(found.blur_map[7:]))


def test_the_distance_is_of_the_channel_that_changed():
    other = tissue()
    other[..., 0] = other[..., 0] * 0.9
    row = iso.compare_scans(tissue(), other).table.iloc[0]
    assert row.l1_red > 0.5 > 0.01 > row.l1_green
    assert np.isnan(row.blur_first)
    assert "pixel size" in row.note


def test_other_tissue_and_wrong_pixel_sizes_are_refused():
    with pytest.raises(iso.IsostainError, match="could not be lined up"):
        iso.compare_scans(tissue(), tissue(seed=5), 0.5)
    with pytest.raises(iso.IsostainError, match="Correct the pixel size"):
        iso.compare_scans(tissue(), tissue(), (0.25, 0.5))


def test_a_sheet_of_pairs(tmp_path):
    lines = ["First scan;Second scan;Result 1;Result 2"]
    for index, sigma in enumerate((0.1, 0.3, 0.5, 1.4, 1.7, 2)):
        write_pyramid(tmp_path / f"{index}a.tif", tissue(seed=index))
        write_pyramid(tmp_path / f"{index}b.tif", cv2.GaussianBlur(tissue(seed=index), (0, 0), sigma))
        lines.append(f"{index}a.tif;{index}b.tif;Positive;{'Negative' if sigma > 1 else 'positive'}")
    (sheet := tmp_path / "pairs.csv").write_text("\n".join([*lines, "0a.tif;1a.tif;Negative;Negative"]))
    study = compare_pairs(sheet)
    assert study.concordance.to_numpy().tolist() == [[1, 0], [3, 3]]
    assert "lined up" in study.table.note[6]
    test = study.tests.set_index("measure").loc["blur"]
    assert (test.flipped, test.unflipped, test.u, test.p) == (3, 3, *mannwhitneyu([4, 5, 6], [1, 2, 3]))
    sheet.write_text("\n".join([*lines, "0a.tif;gone.tif;a;b"]))
    with pytest.raises(iso.IsostainError, match="line 8"):
        compare_pairs(sheet)
