"""Lining up two scans of one slide, whatever their pixel sizes, offsets and turns."""

import cv2
import numpy as np

from ..base.errors import IsostainError
from ..slides.slide import Slide
from ..stains.overview import Overview

FEWEST_MATCHES = 12
SCALE_DOUBT = 0.1  # how far the found scale may lie from the one that the pixel sizes give


def align(one: Slide, other: Slide, views: tuple[Overview, Overview]) -> np.ndarray:
    """The 3 × 3 affine from (y, x) in the level-0 pixels of `other` to those of `one`."""
    finder = cv2.SIFT_create(3000, contrastThreshold=0.02)
    (fixed, fixed_looks), (moving, moving_looks) = (finder.detectAndCompute(_contrast(view), None) for view in views)
    pairs = []
    if min(len(fixed), len(moving)) >= FEWEST_MATCHES:
        nearest = cv2.BFMatcher().knnMatch(moving_looks, fixed_looks, 2)
        pairs = [best for best, second in nearest if best.distance < 0.8 * second.distance]
    pairs = list({pair.trainIdx: pair for pair in pairs}.values())  # many points on one would shrink the slide to it
    found = None
    agree = np.zeros(0)
    if len(pairs) >= FEWEST_MATCHES:
        start = np.array([moving[pair.queryIdx].pt[::-1] for pair in pairs]) + 0.5
        end = np.array([fixed[pair.trainIdx].pt[::-1] for pair in pairs]) + 0.5
        start = start * views[1].downsample + views[1].origin
        end = end * views[0].downsample + views[0].origin
        found, agree = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=3 * max(views[0].downsample))
    if found is None or agree.sum() < FEWEST_MATCHES:
        raise IsostainError(
            f"{one.name} and {other.name} could not be lined up: they show no tissue in common. "
            "Choose two scans of the same glass slide."
        )
    scale = float(np.sqrt(np.linalg.det(found[:, :2])))
    if one.mpp and other.mpp and abs(scale * one.mpp / other.mpp - 1) > SCALE_DOUBT:
        raise IsostainError(
            f"If {one.name} has {one.mpp:.3g} µm per pixel, the tissue shows that {other.name} has "
            f"{scale * one.mpp:.3g}, not {other.mpp:.3g}. Correct the pixel size of one of them."
        )
    return np.vstack([found, [0, 0, 1]])


def placing(origin: tuple[float, float], downsample: tuple[float, float]) -> np.ndarray:
    """The affine from the pixel indices of a picture to level-0 coordinates."""
    matrix = np.diag([*downsample, 1.0])
    matrix[:2, 2] = np.add(origin, np.multiply(downsample, 0.5))
    return matrix


def warped(pixels: np.ndarray, back: np.ndarray, shape: tuple[int, ...], smooth: bool) -> np.ndarray:
    """A picture of `shape`, whose (y, x) indices the affine `back` takes to those of `pixels`. Outside is zero."""
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST)
    return np.asarray(cv2.warpAffine(pixels, back[[1, 0]][:, [1, 0, 2]], (shape[1], shape[0]), flags=flags))


def _contrast(view: Overview) -> np.ndarray:
    """Staining darkness over the whole 8-bit range, so that pale slides have landmarks too."""
    darkest = max(float(np.quantile(view.strength, 0.995)), 0.1)
    return np.asarray((255 * view.strength / darkest).clip(0, 255), np.uint8)
