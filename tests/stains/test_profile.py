import json

import cv2
import dask.array as da
import numpy as np
import pytest
from synthetic import DAB, DATA, EOSIN, HAEMATOXYLIN, WHITE, amounts, needs_data, paint, tissue, write_pyramid

import isostain as iso
from isostain.slides.level import Level
from isostain.stains.dyes import TEXTBOOK, degrees, unit
from isostain.stains.factorise import non_negative_pair
from isostain.stains.vectors import _assigned

AMOUNTS = amounts(900)
IMAGE = paint(AMOUNTS)
HE = paint(
    AMOUNTS * (1.3, 0.6) + (AMOUNTS[..., :1] > 0.01) * (AMOUNTS[..., :1] < 0.2) * (0, 0.25), (HAEMATOXYLIN, EOSIN)
)
METHODS = ["macenko", "li", "li-nmf", "snmf", "li-snmf", "vahadane"]


def turn(profile, truth=(HAEMATOXYLIN, DAB)):
    return degrees(profile.vectors[:2], np.array(truth)).max()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("stains", "image", "second"), [("H-DAB", IMAGE, DAB), ("H&E", HE, EOSIN)], ids=["dab", "he"])
def test_every_method_finds_known_stains_the_same_way_each_time(method, stains, image, second):
    profile = iso.fit_profile(image, stains=stains, method=method)
    assert turn(profile, (HAEMATOXYLIN, second)) < (3 if method == "macenko" else 9)
    assert np.abs(profile.white - WHITE).max() < 0.5
    assert profile == iso.fit_profile(image, stains=stains, method=method)
    assert not profile.absent and not profile.notes


def test_amounts_are_the_non_negative_least_squares():
    from scipy.optimize import nnls

    vectors, colours = np.array([HAEMATOXYLIN, DAB]), np.random.default_rng(0).normal(0.2, 0.5, (3, 200))
    expected = np.transpose([nnls(vectors.T, each)[0] for each in colours.T])
    assert np.allclose(non_negative_pair(vectors @ vectors.T, vectors @ colours), expected)


def test_two_vectors_nearest_one_stain_are_assigned_one_to_one():
    pair = unit(np.array([[0.6, 0.7, 0.38], [0.7, 0.68, 0.2]]))
    assert np.array_equal(_assigned(pair, TEXTBOOK["H-DAB"]), pair[::-1])
    assert np.array_equal(_assigned(pair[::-1], TEXTBOOK["H-DAB"]), pair[::-1])


@pytest.mark.parametrize("white", [(232, 228, 196), (190, 190, 190), (220, 230, 246), (246, 222, 240), (255, 255, 255)])
def test_yellow_grey_and_saturated_glass(white):
    profile = iso.fit_profile(paint(AMOUNTS, white=np.array(white), noise=0.8 * (white[0] < 255)))
    assert np.abs(profile.white - white).max() < 1 and turn(profile) < 3


def with_ink(colour):
    stroke = np.zeros(IMAGE.shape[:2], np.float32)
    cv2.line(stroke, (100, 0), (500, 900), 1, 190)
    return np.rint(IMAGE * 10 ** -(cv2.GaussianBlur(stroke, (0, 0), 4)[..., None] * colour)).astype(np.uint8)


@pytest.mark.parametrize(
    "image",
    [
        np.pad(IMAGE, ((0, 300), (500, 0), (0, 0))),
        np.pad(IMAGE, ((0, 0), (900, 0), (0, 0)), constant_values=255),
        np.pad(np.dstack([IMAGE, np.full((900, 900), 255, np.uint8)]), ((0, 0), (900, 0), (0, 0))),
        with_ink([0.7, 0.2, 0.5]),
        with_ink([0.8, 0.45, 0.05]),
        with_ink([0.5, 0.5, 0.5]),
        with_ink([0.05, 0.7, 0.55]),
        paint(AMOUNTS * np.where(np.arange(900)[:, None] > 450, (1, 5), (1, 1))),
    ],
    ids=["black border", "white fill", "transparent", "green", "blue", "black", "red", "near-black DAB"],
)
def test_borders_ink_and_black_nuclei_do_not_steer_the_profile(image):
    profile, clean = iso.fit_profile(image), iso.fit_profile(IMAGE)
    assert np.abs(profile.white - WHITE).max() < 1
    assert turn(profile, clean.vectors[:2]) < 1.5


@pytest.mark.parametrize(("kept", "absent"), [((1, 0), "DAB"), ((0, 1), "haematoxylin")])
@pytest.mark.parametrize("method", ["macenko", "vahadane"])
def test_an_absent_stain_is_recorded_and_never_estimated(kept, absent, method):
    profile = iso.fit_profile(paint(AMOUNTS * kept), method=method)
    assert profile.absent == (absent,) and f"No {absent}" in profile.notes[0]
    assert np.allclose(profile.vectors[kept.index(0)], TEXTBOOK["H-DAB"][kept.index(0)], atol=1e-6)


def test_rare_dab_is_found():
    assert turn(iso.fit_profile(tissue(900, positive=0.01))) < 3


def test_a_third_chromogen_is_said_and_left_out():
    red = np.roll(AMOUNTS[..., 1], 11, (0, 1)) * (np.arange(900) < 300)
    profile = iso.fit_profile(paint(np.dstack([AMOUNTS, red]), (HAEMATOXYLIN, DAB, unit(np.array([0.1, 0.92, 0.38])))))
    assert "third colour" in profile.notes[0] and turn(profile) < 4


def speck():
    image = np.full((512, 512, 3), 240, np.uint8)
    image[9, 9:11] = (90, 60, 40)
    return image


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.full((512, 512, 3), 243, np.uint8), {}, "Too little tissue"),
        (speck(), {}, "Too little tissue"),
        (np.full((1, 1, 3), 90, np.uint8), {}, "Too little tissue"),
        (np.full((64, 64, 3), np.nan), {}, "Too little tissue"),
        (np.full((512, 512, 3), (200, 130, 110), np.uint8), {}, "one flat colour"),
        (np.zeros((512, 512, 3), np.uint8), {}, "no bright background"),
        (255 - IMAGE, {}, "fluorescence"),
        (IMAGE[..., 0], {}, "greyscale"),
        (IMAGE[..., [0, 0, 0]], {}, "grey throughout"),
        (HE, {}, "looks like H&E"),
        (IMAGE, {"stains": "H&E"}, "looks like DAB"),
        (IMAGE, {"method": "best"}, "method.*macenko"),
        ([], {}, "empty"),
        ({"a": 1}, {}, "not an image"),
    ],
)
def test_fitting_refuses_by_name(image, options, cause):
    with pytest.raises(iso.IsostainError, match=cause):
        iso.fit_profile(image, **options)


def test_a_region_without_glass_takes_it_from_the_slide():
    dense = paint(AMOUNTS + (AMOUNTS[..., :1] > 0.01) * (0.1, 0))
    profile = iso.fit_profile(dense, [[(300, 300), (300, 500), (500, 500), (500, 300)]])
    assert np.abs(profile.white - WHITE).max() < 1 and not profile.notes
    assert "No bare glass" in iso.fit_profile(dense[300:500, 300:500]).notes[0]


def test_a_huge_pyramid_is_sampled_not_read():
    class Repeated(Level):
        read_pixels = 0

        def __init__(self, step):
            self.shape, self.step, self.token = (102_400 // step,) * 2, step, f"repeated {step}"

        def read(self, window):
            Repeated.read_pixels += np.prod(window.shape)
            rows, columns = (np.arange(part.start, part.stop) * self.step % 900 for part in window.slices)
            return IMAGE[rows][:, columns]

    assert turn(iso.fit_profile(iso.Slide.of([Repeated(step) for step in (1, 16, 128)]))) < 3
    assert Repeated.read_pixels < 80e6  # of 10,000e6


def test_a_file_and_its_pixels_give_one_profile(tmp_path):
    path = write_pyramid(tmp_path / "a.tif", IMAGE, compression="zlib")
    assert iso.fit_profile(path) == iso.fit_profile(IMAGE) == iso.fit_profile(da.from_array(IMAGE, 333))


def test_darkness_and_amounts_follow_their_formulas_in_the_kind_of_their_source():
    profile, image = iso.fit_profile(IMAGE), np.vstack([IMAGE[:50], np.zeros((1, 900, 3), np.uint8)])
    darkness = -np.log10(np.minimum(np.maximum(image, 1) / profile.white, 1))
    assert np.allclose(iso.sda(image, profile), darkness, atol=1e-6)
    assert np.allclose(iso.sda(IMAGE)[:50], darkness[:50], atol=1e-6)
    lazy = iso.separate(da.from_array(image, (20, 400, 3)), profile)
    assert lazy.dtype == np.float32 and lazy.chunks[0] == (20, 20, 11)
    assert np.allclose(lazy, darkness @ np.linalg.inv(profile.vectors), atol=1e-5)
    alone = iso.stain_alone(IMAGE, "dab", profile)
    assert np.abs(alone.astype(int) - paint(AMOUNTS * (0, 1), noise=0)).mean() < 2


def test_profiles_save_whole_and_refuse_other_files(tmp_path):
    profile = iso.fit_profile(IMAGE)
    assert iso.load_profile(profile.save(tmp_path / "a.json")) == profile
    saved = profile.to_dict()
    for text, cause in [
        ("{", "not valid JSON"),
        ("[]", "not an isostain profile"),
        (json.dumps(saved | {"version": 3}), "version 3"),
        (json.dumps(saved | {"white": [1, 2]}), "damaged"),
        (json.dumps(saved | {"pixels": "AAAA"}), "damaged"),
    ]:
        (tmp_path / "b.json").write_text(text)
        with pytest.raises(iso.IsostainError, match=cause):
            iso.load_profile(tmp_path / "b.json")


def test_qupath_strings():
    profile = iso.fit_profile(IMAGE)
    again = iso.Profile.from_qupath(f"setColorDeconvolutionStains('{profile.to_qupath()}');".replace('": "', '" : " '))
    assert np.allclose(again.vectors, profile.vectors, atol=1e-4) and np.array_equal(again.white, WHITE)
    with pytest.raises(iso.IsostainError, match="not a QuPath stain string"):
        iso.Profile.from_qupath("H-DAB")


@needs_data
def test_real_odd_slides():
    assert iso.fit_profile(DATA / "odd/dab-only-1.jpeg").absent == ("haematoxylin",)
    assert iso.fit_profile(DATA / "odd/grey-background.jpg").white == pytest.approx([203] * 3, abs=1)
    pen = np.asarray(iso.open_slide(DATA / "odd/tcga-green-pen.png").levels[0])
    assert (
        turn(
            iso.fit_profile(pen, stains="H&E"),
            iso.fit_profile(np.hstack([pen[:, :130], pen[:, 470:]]), stains="H&E").vectors[:2],
        )
        < 4
    )
    for path in (DATA / "he").iterdir():
        with pytest.raises(iso.IsostainError, match="looks like H&E"):
            iso.fit_profile(path)
    lines = (DATA / "qupath/stain-strings.txt").read_text().splitlines()
    assert {iso.Profile.from_qupath(line).stains for line in lines if "miR" not in line} == {"H-DAB", "H&E"}
