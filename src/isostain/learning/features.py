"""Multi-scale features of each pixel. They do not change when the tissue is turned, or with the tiling."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from ..slides.level import Level, Window

PER_SCALE = 5


def read_mirrored(level: Level, window: Window) -> np.ndarray:
    """The pixels of a window that may overhang the level, which is mirrored at its edges."""
    inside = window.overlap(level.whole)
    margins = (
        inside.top - window.top,
        window.bottom - inside.bottom,
        inside.left - window.left,
        window.right - inside.right,
    )
    return np.asarray(cv2.copyMakeBorder(level.read(inside), *margins, cv2.BORDER_REFLECT))


def smooth(image: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of `sigma` pixels that reaches 3 σ."""
    side = 2 * int(np.ceil(3 * sigma)) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma))


def halved(image: np.ndarray) -> np.ndarray:
    """The means of 2 × 2 blocks of an image with even sides."""
    return np.asarray(cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA))


def halo_of(scales: Sequence[float]) -> int:
    """The halo, in pixels, that `feature_maps` needs."""
    return int(np.ceil(3 * max(scales))) + 1


def feature_maps(channels: Sequence[np.ndarray], scales: Sequence[float]) -> Iterator[np.ndarray]:
    """For each float32 channel and each scale (σ, in pixels): its mean, spread, slope and two curvatures."""
    for channel in channels:
        square = channel * channel
        for sigma in scales:
            mean = smooth(channel, sigma)
            yield mean
            yield np.sqrt(np.maximum(smooth(square, sigma) - mean * mean, 0))
            y, x = (cv2.Sobel(mean, -1, *order, ksize=1, scale=sigma / 2) for order in ((0, 1), (1, 0)))
            yield np.sqrt(y * y + x * x)
            yy, xx = (cv2.Sobel(mean, -1, *order, ksize=1, scale=sigma**2 / 2) for order in ((0, 2), (2, 0)))
            xy = cv2.Sobel(mean, -1, 1, 1, ksize=3, scale=sigma**2 / 4)
            apart = np.sqrt((yy - xx) ** 2 + xy * xy)
            yield yy + xx + apart
            yield yy + xx - apart
