"""No route to a score passes by the check of a slide's stains."""

import cv2
import numpy as np
import pytest
from synthetic import DAB, DATA, EOSIN, HAEMATOXYLIN, amounts, needs_data, other_batch, paint, write_pyramid

import isostain as iso
from isostain.slides.sources import as_slide
from isostain.stains import measuring
from isostain.stains.dyes import degrees, unit
from isostain.stains.qc import stray_notes

AMOUNTS = amounts(400)
IMAGE = paint(AMOUNTS)
RED = unit(np.array([0.2, 0.86, 0.47]))
STROMA = (AMOUNTS[..., :1] > 0.01) * (AMOUNTS[..., :1] < 0.2)
WRONG = {
    "H&E": paint(amounts(400, 0) + STROMA * (0, 0.25), (HAEMATOXYLIN, EOSIN)),
    "pale H&E": paint(0.4 * amounts(400, 0) + STROMA * (0, 0.04), (HAEMATOXYLIN, EOSIN)),
    "sparse Fast Red": paint(amounts(400, 0.03), (HAEMATOXYLIN, RED)),
}
BARE = paint(AMOUNTS * (0, 1) + STROMA * (0, 0.05))


@pytest.fixture(scope="module")
def transform():
    return iso.match(iso.fit_profile(other_batch(AMOUNTS, (0.7, 1.4))), iso.fit_profile(IMAGE), controls=True)


def routes(image, transform, folder):
    """The slide as it is, normalised and exported, each with and without a profile."""
    scan = iso.open_slide(write_pyramid(folder / "scan.tif", image))
    export = iso.write_slide(transform.apply(scan), folder / "export.ome.tif")
    return [
        (source, profile) for source in (scan, transform.apply(scan), export) for profile in (None, transform.target)
    ]


@pytest.mark.parametrize("name", WRONG)
def test_other_stains_get_no_score(tmp_path, transform, name):
    for source, profile in routes(WRONG[name], transform, tmp_path):
        for score in (iso.score_area, iso.find_nuclei, iso.score_her2):
            with pytest.raises(iso.IsostainError, match="pink"):
                score(source, profile=profile)


def test_no_counterstain_gets_only_a_share_of_tissue(tmp_path, transform):
    for source, profile in routes(BARE, transform, tmp_path):
        assert iso.score_area(source, profile=profile).table.li.item() > 5
        with pytest.raises(iso.IsostainError, match="no counterstain"):
            iso.score_area(source, profile=profile, thresholds={"mode": "nuclear"})
        assert iso.score_nuclei(iso.find_nuclei(source, profile=profile)).table.percent_positive.isna().all()


def test_a_slide_keeps_its_counterstain_under_a_profile_that_has_none():
    assert measuring.ready_to_score(as_slide(IMAGE), iso.fit_profile(BARE)).profile.has_counterstain


def test_a_slide_is_looked_at_once(monkeypatch, transform):
    slide = as_slide(IMAGE)
    first = [measuring.ready_to_score(slide, profile) for profile in (None, transform.target)]
    monkeypatch.delattr("isostain.stains.sampling.read_crops")
    assert [measuring.ready_to_score(slide, profile) for profile in (None, transform.target)] == first


def test_undoing_a_transform_gives_the_scan_back(transform):
    scan = other_batch(AMOUNTS, (0.7, 1.4))
    assert np.abs(transform.inverse.apply(transform.apply(scan)).astype(int) - scan).mean() < 0.6


@pytest.mark.parametrize("colour", [(200, 160, 70), (180, 130, 60), (120, 160, 90), (200, 70, 80), (60, 150, 220)])
def test_a_rare_pigment_sets_no_vector(colour):
    image = paint(amounts(700, 0.03))
    cover = np.zeros(image.shape[:2], np.float32)
    for centre in np.random.default_rng(0).integers(60, 640, (8, 2)).tolist():
        cv2.circle(cover, centre, 7, 1, -1)
    cover = cv2.GaussianBlur(cover, (0, 0), 2)[..., None]
    spoilt = np.rint(image * (1 - cover) + cover * colour).astype(np.uint8)
    assert degrees(iso.fit_profile(spoilt).vectors, iso.fit_profile(image).vectors)[:2].max() < 1.5


@pytest.mark.parametrize(
    ("stranger", "fault"),
    [
        (paint(amounts(400, 0.9), (HAEMATOXYLIN, unit(np.array([0.08, 0.35, 0.93])))), "Its DAB is"),
        (BARE, "no haematoxylin"),
        (WRONG["H&E"], "looks like H&E"),
    ],
)
def test_one_slide_does_not_move_its_batch_and_is_named(stranger, fault):
    mates = [paint(amounts(400, share, seed)) for seed, share in enumerate((0.1, 0.2, 0.3))]
    alone = iso.fit_profile(mates)
    mixed = iso.fit_profile([*mates, as_slide(stranger).replace(name="odd one")])
    assert degrees(mixed.vectors, alone.vectors).max() < 0.1 and not alone.strays
    (note,) = stray_notes(mixed)
    assert note.startswith("odd one") and fault in note
    assert "odd one" not in str(iso.match(mixed, alone).to_dict())


def test_a_slightly_different_slide_cannot_capture_the_edge():
    mates = [paint(amounts(400, 0.1, seed)) for seed in range(3)]
    yellower = paint(amounts(400, 0.9), (HAEMATOXYLIN, unit(DAB + np.array([-0.1, -0.08, 0.08]))))
    assert degrees(iso.fit_profile([*mates, yellower]).vectors[1], iso.fit_profile(mates).vectors[1]) < 2


def test_a_reddish_dab_beside_a_greenish_blue_is_dab():
    pair = unit(np.array([[0.84, 0.43, 0.33], [0.37, 0.65, 0.66]]))
    assert degrees(iso.fit_profile(paint(AMOUNTS, pair)).vectors[:2], pair).max() < 3


def test_dab_is_found_where_it_tints_most_of_the_blue():
    pair = unit(np.array([[0.76, 0.58, 0.29], [0.48, 0.6, 0.64]]))
    tinted = amounts(400, 0.6)
    tinted[:, 90:, 1] += 0.6 * tinted[:, 90:, 0]
    assert not iso.fit_profile(paint(tinted, pair)).absent


@needs_data
def test_real_pale_he_is_refused_and_real_dab_is_not():
    with pytest.raises(iso.IsostainError, match="looks like H&E"):
        iso.fit_profile(DATA / "odd/he-taken-for-dab.png")
    for path in [*DATA.glob("her2-snapshots/*"), *DATA.glob("ki67-shidc/p1_0309*.jpg"), DATA / "odd/cd31.png"]:
        assert iso.fit_profile(path).stains == "H-DAB"
