import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import DATA, EOSIN, HAEMATOXYLIN, amounts, needs_data, other_batch, paint, tissue

import isostain as iso
from isostain.stains.curves import FITS

AMOUNTS, NEXT_SECTION = amounts(900), amounts(900, seed=1)
IMAGE, OTHER = paint(AMOUNTS), other_batch(AMOUNTS, (0.7, 1.4))


@pytest.fixture(scope="module")
def target():
    return iso.fit_profile(IMAGE)


@pytest.fixture(scope="module")
def fitted(target):
    return iso.match(iso.fit_profile(other_batch(NEXT_SECTION, (0.7, 1.4))), target, controls=True)


def off(one, other):
    return np.abs(one.astype(int) - other).mean()


def li(image, profile):
    return iso.score_area(image, profile=profile).table.li.item()


def by_formula(transform, pixels):
    found = -np.log10(np.maximum(pixels, 1) / transform.source.white) @ np.linalg.inv(transform.source.vectors)
    for stain, curve in enumerate(transform.curves):
        found[..., stain] = curve(found[..., stain])
    return (transform.target.white * 10 ** -(found @ transform.target.vectors)).clip(0, 255)


@given(st.integers(0, 9), st.integers(1, 23), st.integers(0, 1000))
def test_the_kernel_is_the_formula_rounded_for_any_colour_and_shape(fitted, height, width, seed):
    pixels = np.random.default_rng(seed).choice([0, 1, 255, *range(0, 256, 5)], (height, width, 3)).astype(np.uint8)
    for view in (pixels, pixels, pixels[::-1, ::-1, ::-1], pixels[:, 1:], np.asfortranarray(pixels)):  # new, then known
        assert np.abs(fitted.apply(view) - by_formula(fitted, view)).max(initial=0) < 0.52


def test_a_slide_matched_to_itself_does_not_change(target):
    for controls in (False, True):
        assert np.abs(iso.match(target, target, controls).apply(IMAGE).astype(int) - IMAGE).max() <= 1


def test_every_kind_of_source_gives_the_same_pixels(fitted):
    large = np.tile(OTHER, (2, 2, 1))
    expected = np.tile(fitted.apply(OTHER), (2, 2, 1))
    lazy = fitted.apply(da.from_array(large, (301, 517, 1)))
    assert isinstance(lazy, da.Array) and np.array_equal(lazy, expected)
    assert np.array_equal(fitted.apply(large), expected)
    assert np.array_equal(fitted.apply(large / 255), expected)
    assert np.array_equal(fitted.apply(da.from_array(large.astype(np.uint16) * 257)), expected)


def test_colour_matching_undoes_a_change_of_colour(target):
    shifted = other_batch(AMOUNTS)
    transform = iso.match(iso.fit_profile(other_batch(NEXT_SECTION)), target)
    assert off(shifted, IMAGE) > 8 and off(transform.apply(shifted), IMAGE) < 1.5


@pytest.mark.parametrize("fit", ["auto", *FITS])
def test_each_fit_undoes_a_change_of_strength(target, fit):
    source = iso.fit_profile(other_batch(NEXT_SECTION, (0.7, 1.4)))
    assert off(iso.match(source, target).apply(OTHER), IMAGE) > 5
    assert off(iso.match(source, target, True, fit).apply(OTHER), IMAGE) < 2.5  # noise alone gives 1


def test_splines_follow_a_bend_that_a_line_cannot():
    source = np.random.default_rng(0).gamma(1.5, 0.2, 50_000)
    wanted, at = 1.2 * (1 - np.exp(-1.8 * source)), np.linspace(0, 1, 50)
    errors = {name: np.abs(fit(source, wanted)(at) - 1.2 * (1 - np.exp(-1.8 * at))).max() for name, fit in FITS.items()}
    assert errors["bspline"] < 0.01 and errors["khan"] < 0.02 and min(errors["linear"], errors["p99"]) > 0.1


@given(st.sampled_from(list(FITS)), st.integers(0, 1000))
def test_any_curve_rises_keeps_glass_and_leaves_negatives(fit, seed):
    rng = np.random.default_rng(seed)
    source, wanted = (
        rng.normal(0, 0.02, 3000) + rng.gamma(2, 0.2, 3000) * (rng.random(3000) < rng.uniform(0.03, 1)) for _ in "ab"
    )
    curve = FITS[fit](source, wanted)
    assert curve(np.array([-0.3, 0])).tolist() == [-0.3, 0]
    assert (np.diff(curve(np.linspace(-1, 6, 500))) > 0).all()


def test_without_controls_dab_is_neither_invented_nor_lost():
    slides = {share: other_batch(amounts(700, share, seed=2)) for share in (0, 0.02, 0.6)}
    for wanted in (0, 0.8):
        target = iso.fit_profile(tissue(700, wanted))
        for share, slide in slides.items():
            for source in (slide, list(slides.values())):
                found = li(iso.match(iso.fit_profile(source), target).apply(slide), target)
                assert found == pytest.approx(li(paint(amounts(700, share, seed=2)), target), rel=0.08, abs=0.01)


def test_sampling_a_patchy_control_does_not_pass_for_a_batch_effect(monkeypatch):
    monkeypatch.setattr("isostain.stains.sampling.CROPS", 40)
    kinds = [paint(amounts(256, share, margin=0)) for share in (0.02, 0.2, 0.9)]
    patches = np.repeat([0, 1, 2], [180, 50, 26])

    def section(seed):
        rows = np.random.default_rng(seed).permutation(patches).reshape(16, 16)
        image = np.vstack([np.hstack([kinds[kind] for kind in row]) for row in rows])
        return iso.fit_profile(np.pad(image, ((0, 256), (0, 0), (0, 0)), constant_values=236))

    first, *others = map(section, range(4))
    for other in others:
        assert iso.match(other, first, controls=True).curves[1](np.array(0.7)) == pytest.approx(0.7, abs=0.03)


def test_two_negative_controls_fit_no_dab():
    negative = amounts(700, 0)
    transform = iso.match(iso.fit_profile(other_batch(negative, (0.7, 1))), iso.fit_profile(paint(negative)), True)
    assert transform.curves[0] and transform.curves[1] is None and "too little DAB" in transform.notes[0]


def test_unsafe_matches_are_refused(target):
    he = iso.fit_profile(paint(AMOUNTS, (HAEMATOXYLIN, EOSIN)), stains="H&E")
    for source, options, cause in [
        (iso.fit_profile(tissue(positive=0)), {"controls": True}, "source control has no DAB"),
        (iso.fit_profile(paint(AMOUNTS * (0.25, 1))), {"controls": True}, "times stronger"),
        (target, {"fit": "p99"}, "may be biology"),
        (target.colours, {"controls": True}, "colours only"),
        (he, {}, "same stains"),
        (IMAGE, {}, "not a profile"),
    ]:
        with pytest.raises(iso.IsostainError, match=cause):
            iso.match(source, target, **options)
    assert iso.match(he, he).fit == "linear"


def test_a_saved_transform_gives_the_same_pixels(tmp_path, fitted):
    again = iso.Transform.load(fitted.save(tmp_path / "a.json"))
    assert again == fitted and np.array_equal(again.apply(OTHER), fitted.apply(OTHER))


def test_a_normalised_slide_is_measured_with_its_targets_profile(tmp_path, fitted, target):
    slide = fitted.apply(iso.write_slide(OTHER, tmp_path / "a.tif", lossless=True))
    for source in (slide, iso.write_slide(slide, tmp_path / "b.ome.tif", lossless=True)):
        assert np.array_equal(iso.separate(source).levels[0], iso.separate(fitted.apply(OTHER), target))


@needs_data
def test_a_real_negative_core_stays_negative_against_a_strong_one():
    target = iso.fit_profile(DATA / "her2-cores/3_a1f1.jpg")
    negative = iso.open_slide(DATA / "her2-cores/0_aa1d.jpg")
    assert li(iso.match(iso.fit_profile(negative), target).apply(negative), target) < 0.1
