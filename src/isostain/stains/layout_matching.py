"""How well two layouts agree once one is turned, mirrored and shifted onto the other."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from .layout import TissueLayout

FRAME = 80  # pixels across the square in which layouts are compared
RADIUS = 16  # pixels; the target's tissue is scaled to this radius of gyration
REACH = 10  # pixels that the tissue's centre may shift, as it does when pieces are lost
STEP = 4  # degrees
FINE = 1.2  # pixels; the blur at which patterns are compared
COARSE = 3.6
NEGLIGIBLE = 0.02  # of a stain's mean amount


class LayoutAgreement(NamedTuple):
    """Two layouts, one laid over the other. Pairs have an entry for each stain.

    Attributes
    ----------
    overlap : float
        The tissue that they share, of all that either has.
    fine, coarse : (2,) arrays
        The correlation of where each stain lies within that tissue, in detail and at large.
    """

    overlap: float
    fine: np.ndarray
    coarse: np.ndarray


def as_they_lie(source: TissueLayout, target: TissueLayout) -> LayoutAgreement:
    """The agreement with the centres of the tissue together, and no turn."""
    fixed = _framed(target, _zoom(target))
    found = [_agreement(_framed(source, zoom), fixed) for zoom in _zooms(source, target)]
    return max(found, key=lambda each: each.overlap)


@lru_cache(maxsize=64)
def lined_up(source: TissueLayout, target: TissueLayout) -> tuple[LayoutAgreement, np.ndarray]:
    """The agreement in the best pose, and the `fine` correlations that other poses give by chance."""
    fixed = _framed(target, _zoom(target))
    wanted = np.fft.rfft2(_features(fixed), axes=(0, 1))
    near = np.abs(np.fft.fftfreq(FRAME, 1 / FRAME)) <= REACH
    poses = []
    for zoom in _zooms(source, target):
        for mirrored in (False, True):
            upright = _framed(source, zoom, mirrored=mirrored)
            features = _features(upright)
            for degrees in range(0, 360, STEP):
                turn = cv2.getRotationMatrix2D((FRAME / 2, FRAME / 2), degrees, 1)
                spectrum = np.fft.rfft2(cv2.warpAffine(features, turn, (FRAME, FRAME)), axes=(0, 1))
                scores = np.fft.irfft2(np.einsum("yxc,yxc->yx", wanted, spectrum.conj())) * np.outer(near, near)
                shift = (np.array(divmod(int(scores.argmax()), FRAME)) + FRAME // 2) % FRAME - FRAME // 2
                turn[:, 2] += shift[::-1]
                poses.append((float(scores.max()), upright, turn))

    def agreement(pose: tuple[float, np.ndarray, np.ndarray]) -> LayoutAgreement:
        return _agreement(cv2.warpAffine(pose[1], pose[2], (FRAME, FRAME)), fixed)

    chance = np.median([agreement(pose).fine for pose in poses[:: len(poses) // 15 + 1]], axis=0)
    return agreement(max(poses, key=lambda pose: pose[0])), chance


def patchiness(layout: TissueLayout) -> np.ndarray:
    """For each stain, how much of its variation is left at large: about 0.38 for cells that are scattered at random."""
    maps = _framed(layout, _zoom(layout))
    weights = maps[..., :1] ** 2
    fine, coarse = (np.sqrt(_mean(_relative(maps, blur, weights) ** 2, weights)) for blur in (FINE, COARSE))
    return np.where(coarse > NEGLIGIBLE, coarse / np.maximum(fine, 1e-6), 0)


def _moments(layout: TissueLayout) -> tuple[np.ndarray, float]:
    """The centre (x, y) of the tissue and its radius of gyration, in cells."""
    moments = cv2.moments(np.ascontiguousarray(layout.maps[..., 0]))
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    return centre, max(1.0, float(np.sqrt((moments["mu20"] + moments["mu02"]) / moments["m00"])))


def _zoom(layout: TissueLayout) -> float:
    return RADIUS / _moments(layout)[1]


def _zooms(source: TissueLayout, target: TissueLayout) -> list[float]:
    """The scales to try: the one that makes the two equal in size, and that of equal, halved or doubled pixels.

    The second is right where tissue is lost, if the scanners are alike.
    """
    equal = _zoom(source)
    alike = _zoom(target) * source.cell_px / target.cell_px
    alike *= 2.0 ** round(np.log2(equal / alike))
    return [equal] if abs(alike / equal - 1) < 0.03 else [alike, equal]


def _framed(layout: TissueLayout, zoom: float, mirrored: bool = False) -> np.ndarray:
    maps = cv2.GaussianBlur(layout.maps, (0, 0), max(0.3, 0.4 / zoom), borderType=cv2.BORDER_CONSTANT)
    scales = np.array([-zoom if mirrored else zoom, zoom])
    move = np.column_stack([np.diag(scales), FRAME / 2 - scales * _moments(layout)[0]])
    return np.asarray(cv2.warpAffine(maps, move, (FRAME, FRAME)))


def _amounts(maps: np.ndarray, blur: float) -> np.ndarray:
    """Each stain's amount within the tissue, so that edges and gaps are no part of its pattern."""
    smooth = cv2.GaussianBlur(maps, (0, 0), blur)
    return np.asarray(smooth[..., 1:] / (smooth[..., :1] + 0.001))


def _relative(maps: np.ndarray, blur: float, weights: np.ndarray) -> np.ndarray:
    """By what share each amount departs from its mean."""
    amounts = _amounts(maps, blur)
    mean = _mean(amounts, weights)
    return np.asarray((amounts - mean) / np.maximum(mean, 1e-6))


def _features(maps: np.ndarray) -> np.ndarray:
    """The outline and the pattern of each stain, each of length one."""
    tissue = maps[..., :1]
    amounts = _amounts(maps, FINE)
    outline = cv2.GaussianBlur(maps[..., 0], (0, 0), FINE) - cv2.GaussianBlur(maps[..., 0], (0, 0), 2 * COARSE)
    features = np.dstack([outline, (amounts - _mean(amounts, tissue)) * tissue])
    return np.asarray(features / np.maximum(np.sqrt(np.sum(features**2, axis=(0, 1))), 1e-6), np.float32)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.sum(values * weights, axis=(0, 1)) / max(weights.sum(), 1e-6))


def _agreement(one: np.ndarray, other: np.ndarray) -> LayoutAgreement:
    weights = np.minimum(one[..., :1], other[..., :1]) ** 2
    correlations = []
    for blur in (FINE, COARSE):
        ours = _relative(one, blur, weights)
        theirs = _relative(other, blur, weights)
        spread = np.sqrt(_mean(ours**2, weights) * _mean(theirs**2, weights))
        correlations.append(_mean(ours * theirs, weights) / np.maximum(spread, 1e-6))
    outlines = [cv2.GaussianBlur(each[..., 0], (0, 0), 2 * FINE) for each in (one, other)]
    overlap = float(np.minimum(*outlines).sum() / np.maximum(*outlines).sum())
    return LayoutAgreement(overlap, correlations[0], correlations[1])
