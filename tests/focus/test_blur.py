import json

import cv2
import numpy as np
import pandas as pd
import pytest
from synthetic import DATA, EOSIN, HAEMATOXYLIN, WHITE, amounts, needs_data, paint, tissue, write_pyramid

import isostain as iso
from isostain.focus.blur import rescan_list

LEFT, RIGHT = ([(0, x), (0, x + 512), (512, x + 512), (512, x)] for x in (0, 512))


def scan(sigma=0, strength=1, side=512, seed=0):
    """Drawn tissue, defocused by `sigma` pixels before the camera adds its noise."""
    drawn = strength * amounts(side, seed=seed)
    return paint(cv2.GaussianBlur(drawn, (0, 0), sigma) if sigma else drawn, seed=seed)


def half_blurred():
    return np.hstack([scan(), scan(2.5, seed=1)])


def blur(image, mpp=0.5, **options):
    return iso.measure_focus(image, mpp=mpp, **options).blur


@pytest.mark.parametrize("method", ["edge", "wavelet"])
def test_the_index_rises_with_defocus(method):
    assert np.all(np.diff([blur(scan(sigma), method=method) for sigma in (0, 0.7, 1.2, 2, 4)]) > 0)


def test_very_pale_stroma_with_no_glass_is_tissue():
    noise = np.random.default_rng(0).normal(size=(256, 256))
    fibres = cv2.GaussianBlur(cv2.GaussianBlur(noise, (0, 0), 1.5), (0, 0), sigmaX=6, sigmaY=0.1)
    pale = np.dstack([0.02 + 0.02 * (fibres > fibres.std()), 0 * fibres])
    assert blur(paint(pale, noise=0.5)) < blur(paint(cv2.GaussianBlur(pale, (0, 0), 1), noise=0.5))


def test_ink_is_not_blurred_tissue():
    cover = cv2.GaussianBlur(cv2.line(np.zeros((512, 512), np.float32), (200, 0), (300, 512), 1, 110), (0, 0), 6)
    inked = cv2.GaussianBlur(scan(), (0, 0), 4) * cover[..., None] * (0.2, 0.6, 0.3) + scan() * (1 - cover[..., None])
    focus = iso.measure_focus(inked.round().astype(np.uint8), mpp=0.5)
    assert (focus.blurred_percent, focus.exclusions.items) == (0, ())
    assert np.isnan(focus.map[4, 3:5]).all() and focus.table.artefact_percent.item() > 20


def test_heavy_blur_is_not_lost_in_the_noise():
    assert iso.measure_focus(scan(10, strength=0.5), mpp=0.5).blurred_percent > 90


@needs_data
@pytest.mark.parametrize("sigma", [2, 3, 4])
def test_added_blur_is_read_in_micrometres(sigma):
    image = cv2.imread(str(DATA / "he/TCGA-B0-5698.png"))[..., ::-1].copy()
    expected = np.hypot(blur(image, 0.25), 2.563 * sigma * 0.25)
    assert blur(cv2.GaussianBlur(image, (0, 0), sigma), 0.25) == pytest.approx(expected, rel=0.25)


def test_pale_stain_is_not_blur():
    assert blur(scan(strength=0.3)) == pytest.approx(blur(scan()), rel=0.12)


def test_the_same_tissue_at_two_pixel_sizes():
    fine = scan(2, side=1024)
    assert blur(fine, 0.25) == pytest.approx(
        blur(cv2.resize(fine, (600, 600), interpolation=cv2.INTER_AREA), 0.4267), rel=0.12
    )


def test_glass_is_not_counted():
    wide = paint(np.pad(amounts(), ((512, 512), (1024, 0), (0, 0))))
    focus = iso.measure_focus(wide, mpp=0.5)
    assert focus.blur == pytest.approx(blur(scan()), rel=0.05)
    y, x = (np.argwhere(np.isfinite(focus.map)) * focus.scale + focus.origin).T
    assert (y.min(), y.max(), x.min()) == (512, 960, 1024)


@pytest.mark.parametrize("quick", [False, True])
def test_a_blurred_region_is_flagged_beside_a_pale_sharp_one(quick):
    image = np.hstack([scan(strength=0.4), scan(2.5)])
    focus = iso.measure_focus(image, [LEFT, RIGHT], 0.5, quick=quick)
    assert focus.table.blurred.tolist() == [False, True]
    assert rescan_list({"a": focus, "b": iso.measure_focus(scan(), mpp=0.5)}).regions.tolist() == ["region 2"]


def test_a_lone_region_is_judged_against_the_rest_of_the_slide():
    focus = iso.measure_focus(half_blurred(), [RIGHT], 0.5)
    assert focus.baseline == pytest.approx(blur(scan()), rel=0.1)


def test_a_reference_flags_a_slide_that_is_soft_all_over():
    focus = iso.measure_focus(scan(), mpp=0.5, tolerance=1.2)
    assert not focus.rescan
    assert focus.against(0.5).rescan
    assert not focus.against(0.5, tolerance=3).rescan
    with pytest.raises(iso.IsostainError, match="reference"):
        focus.against("sharp")


def test_flags_join_any_table_by_name():
    image = half_blurred()
    focus = iso.measure_focus(image, [LEFT, RIGHT], 0.5)
    assert focus.flag(iso.score_area(image, [LEFT, RIGHT])).blurred.tolist() == [False, True]
    assert focus.flag(pd.DataFrame({"region": ["region 2", "region 1", "region 2"]})).blurred.tolist() == [1, 0, 1]
    with pytest.raises(iso.IsostainError, match="not measured"):
        focus.flag(pd.DataFrame({"region": ["other"]}))


def test_exclusions_leave_the_sharp_half(tmp_path):
    image = half_blurred()
    focus, profile = iso.measure_focus(image, mpp=0.5), iso.fit_profile(image)
    sharp = iso.score_area(image, [LEFT], profile).table.li.item()
    assert iso.score_area(image, focus.exclusions, profile).table.li.item() == pytest.approx(sharp, rel=0.03)
    saved = iso.write_geojson(focus, tmp_path / "focus.geojson")
    assert len(json.loads(saved.read_text())["features"]) == 2
    assert iso.score_area(image, saved, profile).table.li.item() == pytest.approx(sharp, rel=0.03)
    assert not iso.measure_focus(scan(), mpp=0.5).exclusions.items


def test_a_sample_agrees_with_the_full_map(tmp_path, monkeypatch):
    monkeypatch.setattr("isostain.focus.blur.SAMPLES", 12)
    path = write_pyramid(tmp_path / "slide.tif", np.tile(half_blurred(), (4, 2, 1)), tile=240)
    full, quick = iso.measure_focus(path), iso.measure_focus(path, quick=True)
    assert quick.map.size < full.map.size / 20
    assert full.blurred_percent == pytest.approx(50, abs=5)
    assert quick.blurred_percent == pytest.approx(50, abs=15)


def test_regions_that_are_tiny_or_empty():
    speck, outside = [(200, 200), (200, 210), (210, 205)], [(900, 0), (900, 50), (950, 0)]
    table = iso.measure_focus(tissue(), [speck, outside], 0.5).table
    assert table.blur.notna().tolist() == [True, False]
    assert table.note[1].startswith("no tissue")


@pytest.mark.parametrize(
    ("image", "mpp", "message"),
    [
        (tissue(), 1.0, "too coarse"),
        (tissue(), None, "or give mpp"),
        (paint(np.zeros((300, 300, 2)), (HAEMATOXYLIN, EOSIN), WHITE), 0.5, "No tissue"),
        (tissue()[100:105, 100:105], 0.5, "No tissue"),
    ],
)
def test_refusals(image, mpp, message):
    with pytest.raises(iso.IsostainError, match=message):
        iso.measure_focus(image, mpp=mpp)


@needs_data
def test_a_real_pair():
    assert [iso.measure_focus(DATA / f"focus/{name}_focus.png", mpp=0.25).rescan for name in ("in", "out_of")] == [0, 1]
