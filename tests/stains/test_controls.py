import cv2
import numpy as np
import pytest
from synthetic import DATA, WHITE, amounts, needs_data, other_batch, paint

import isostain as iso

AT = np.array([0.3, 0.5, 0.8])
SHARES = [0.05, 0.8, 0.2, 0.05, 0.5, 0.9, 0.3, 0.05, 0.6]


def array(shares=SHARES, seed=0):
    """Amounts of a 3 × 3 array whose square cores have these positive shares."""
    cores = [amounts(240, share, seed + index, margin=20) for index, share in enumerate(shares)]
    return np.vstack([np.hstack(cores[row : row + 3]) for row in (0, 3, 6)])


@pytest.fixture(scope="module")
def target():
    return iso.fit_profile(paint(array()))


def test_sections_are_accepted_however_they_lie(target):
    section = array(seed=20)
    section[:240, 480:] = 0  # a core is lost
    turn = cv2.getRotationMatrix2D((360, 360), 107, 1) + np.array([[0, 0, 190], [0, 0, 150]])
    image = other_batch(cv2.warpAffine(section[:, ::-1].copy(), turn, (1100, 1020)), (0.8, 1.3))
    transform = iso.match(iso.fit_profile(image), target, controls=True)
    assert transform.curves[1](1.3 * AT) == pytest.approx(AT, rel=0.08)


def test_a_pen_mark_beside_one_control_is_no_part_of_its_layout(target):
    image = paint(np.pad(array(seed=20), ((0, 0), (0, 700), (0, 0))))
    stroke = cv2.line(np.zeros(image.shape[:2], np.float32), (1150, 0), (1250, 720), 1, 220)
    inked = np.rint(image * 10 ** -(cv2.GaussianBlur(stroke, (0, 0), 4)[..., None] * (0.7, 0.25, 0.5))).astype(np.uint8)
    assert iso.match(iso.fit_profile(inked), target, controls=True).fit == "bspline"


def test_other_tissue_is_refused_though_it_has_the_same_share(target):
    shuffled = iso.fit_profile(paint(array([0.9, 0.05, 0.6, 0.2, 0.05, 0.05, 0.8, 0.3, 0.5], seed=20)))
    for function in (iso.match, iso.compare):
        with pytest.raises(iso.IsostainError, match=r"not sections of one block.*different places"):
            function(shuffled, target, controls=True)


def test_the_order_of_several_controls_does_not_matter():
    blocks = [paint(array()), paint(amounts(500, 0.3))]
    iso.match(iso.fit_profile(blocks), iso.fit_profile(blocks[::-1]), controls=True)
    with pytest.raises(iso.IsostainError, match="target slide 2"):
        iso.match(iso.fit_profile([blocks[1], blocks[1]]), iso.fit_profile(blocks[::-1]), controls=True)


@pytest.mark.parametrize("share", [0.17, 0.45])
@pytest.mark.parametrize("gain", [1, 1.4])
def test_a_different_positive_share_does_not_become_stain(share, gain):
    wanted = iso.fit_profile(paint(amounts(700, 0.3)))
    comparison = iso.compare(iso.fit_profile(paint(amounts(700, share) * (1, gain))), wanted, controls=True)
    transform = comparison.transforms["fit"]
    assert transform.curves[1](gain * AT) == pytest.approx(AT, rel=0.06)
    assert (comparison.advice == "fit") == (gain != 1)
    assert comparison.shares[0] / comparison.shares[1] == pytest.approx(share / 0.3, rel=0.15)
    assert "left out of the fit" in transform.notes[0]


def test_profiles_with_no_map_match_unless_their_shares_differ(target):
    old = target.replace(layouts=())
    assert "could not be laid over" in iso.match(old, target, controls=True).notes[0]
    with pytest.raises(iso.IsostainError, match="tissue is positive"):
        iso.match(iso.fit_profile(paint(amounts(600, 0.08))), old, controls=True)


def test_a_transform_holds_no_map_of_a_slide(target):
    assert "layouts" in target.to_dict() and "layouts" not in str(iso.match(target, target).to_dict())


def test_a_control_may_be_a_piece_beside_other_tissue(target):
    slide = np.hstack([paint(amounts(720, 0.9)), paint(array(seed=20))])
    piece = [[(0, 720), (0, 1440), (720, 1440), (720, 720)]]
    assert iso.match(iso.fit_profile(slide, piece), target, controls=True).fit == "bspline"
    assert np.abs(iso.fit_profile(slide, piece).white - WHITE).max() < 1


@needs_data
def test_real_cores_with_like_shares_are_told_apart():
    one, other = (iso.fit_profile(DATA / f"nuclear-cores/{name}.jpg") for name in ("ZT76_17_B_1_5", "ZT80_16_B_1_2"))
    with pytest.raises(iso.IsostainError, match="not sections of one block"):
        iso.match(one, other, controls=True)
