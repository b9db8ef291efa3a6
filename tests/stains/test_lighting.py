import pickle

import numpy as np
import pytest
from synthetic import DATA, WHITE, amounts, needs_data, paint, write_pyramid

import isostain as iso
from isostain.slides.level import Window
from isostain.slides.sources import as_slide
from isostain.stains.lighting import evenly_lit, lighting_of
from isostain.stains.measuring import ready_to_score

AMOUNTS = amounts(640, margin=110)
IMAGE = paint(AMOUNTS)
Y, X = np.mgrid[-1:1:640j, -1:1:640j][..., None]
LIGHTS = {
    "dark corners": 1 - 0.15 * (X**2 + Y**2),
    "a slope": 0.9 + 0.08 * X + 0.02 * Y,
    "off centre": np.exp(-0.1 * ((X - 0.4) ** 2 + (Y + 0.3) ** 2)),
    "coloured": 1 - np.array([0.04, 0.07, 0.12]) * (X**2 + Y**2),
    "steep": 1 - 0.06 * (X**2 + Y**2) ** 2,
}


def under(light, image=IMAGE):
    return np.rint(image * light).astype(np.uint8)


def scores(source, **options):
    return iso.score_area(source, **options).table[["li", "qs", "tissue_px"]].iloc[0].tolist()


@pytest.fixture(scope="module")
def profile():
    return iso.fit_profile(IMAGE)


@pytest.mark.parametrize("light", LIGHTS)
def test_uneven_light_moves_no_score(profile, light):
    shaded = under(LIGHTS[light])
    assert scores(shaded) == pytest.approx(scores(IMAGE), rel=0.02)
    assert scores(shaded, profile=profile) == pytest.approx(scores(IMAGE), rel=0.02)


@pytest.mark.parametrize("light", [0.85, np.array([0.93, 0.9, 0.96]), LIGHTS["dark corners"] * 0.9])
def test_a_slide_is_normalised_under_its_own_glass_and_light(tmp_path, profile, light):
    path = write_pyramid(tmp_path / "a.tif", under(light), compression="zlib")
    normalised = iso.match(profile, profile).apply(path)
    assert np.abs(np.asarray(normalised.levels[0]).astype(int) - IMAGE).mean() < 1
    export = iso.write_slide(normalised, tmp_path / "b.ome.tif", lossless=True)
    assert scores(export) == scores(normalised) == pytest.approx(scores(IMAGE), rel=0.02)


def test_even_light_has_no_seams_and_travels():
    level = pickle.loads(pickle.dumps(evenly_lit(as_slide(under(LIGHTS["off centre"]))).pyramid[0]))
    assert np.array_equal(level.read(Window(101, 37, 400, 555)), level.read(level.whole)[101:400, 37:555])


def test_an_even_scan_is_left_as_it_is():
    pale = np.zeros((640, 640, 2))
    pale[:200, :, 0] = 0.06
    pale[200:400, :, 0] = 0.03
    dome = np.dstack([0.08 * np.exp(-8 * (X**2 + Y**2)), 0 * X])
    for image in (IMAGE, paint(pale), paint(dome), np.pad(IMAGE, ((0, 200), (300, 0), (0, 0)))):
        slide = as_slide(image)
        assert evenly_lit(slide) is slide


def test_smooth_pale_tissue_is_not_taken_for_dim_glass(profile):
    flat = np.maximum(amounts(640, margin=0) * (amounts(640, margin=0) > 0.2), (0.05, 0))
    assert np.array_equal(ready_to_score(as_slide(paint(flat)), profile).profile.white, profile.white)


def test_a_dim_field_with_no_bare_glass_is_known_by_its_gaps():
    field = paint(amounts(400, margin=0))
    profile = iso.fit_profile(field)
    assert not lighting_of(as_slide(field)).has_bare_glass
    dim = ready_to_score(as_slide(under(0.85, field)), profile).profile
    assert dim.white == pytest.approx(0.85 * profile.white, abs=0.5)


def test_a_blank_field_corrects_a_field_that_is_full_of_tissue():
    field = paint(amounts(640, margin=0))
    light = LIGHTS["off centre"] * (1 + 0.03 * np.sin(3 * X))
    blank = under(light, paint(np.zeros((640, 640, 2)), seed=1))
    corrected = iso.even_light(under(light, field), blank=blank[::2, ::2])
    assert np.abs(corrected / (corrected.mean() / field.mean()) - field).mean() < 0.7
    for wrong, cause in [(field, "not a blank field"), (blank[:300], "another shape"), (blank // 8, "dark")]:
        with pytest.raises(iso.IsostainError, match=cause):
            iso.even_light(field, blank=wrong)


def test_a_dim_slide_does_not_move_its_batchs_profile(profile):
    batch = iso.fit_profile([IMAGE, under(0.8), IMAGE])
    assert np.abs(batch.white - WHITE).max() < 0.5
    assert np.abs(batch.vectors - profile.vectors).max() < 0.01
    tops = [np.quantile(each.amounts(each.pixels), 0.9, axis=0) for each in (batch, profile)]
    assert tops[0] == pytest.approx(tops[1], abs=0.01)


@needs_data
def test_real_scans_count_as_even():
    for path in [
        *DATA.glob("nuclear-cores/ZT76_17_A*"),
        *DATA.glob("two-scanners/*"),
        *DATA.glob("ki67-shidc/p1_031*g"),
    ]:
        slide = iso.open_slide(path)
        assert evenly_lit(slide) is slide
