"""Texture as discrete wavelet frames (Fauzi et al., 2015)."""

from collections.abc import Iterator

import cv2
import numpy as np

LEVELS = 3
LOW = np.array([1 + 3**0.5, 3 + 3**0.5, 3 - 3**0.5, 1 - 3**0.5], np.float32) / 8  # Daubechies 2, with a gain of one
HIGH = LOW[::-1] * np.array([1, -1, 1, -1], np.float32)
REACH = 2 ** (LEVELS + 1)  # pixels that a coefficient can see on any side
QUIETEST = 1e-3  # grey levels squared; keeps the logarithm of a flat image finite


def frame_bands(grey: np.ndarray, levels: int = LEVELS) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The horizontal, vertical and diagonal details of each level, undecimated and so of the image's shape."""
    smooth = np.asarray(grey, np.float32)
    for level in range(levels):
        low, high = np.zeros((2, 3 * 2**level + 1), np.float32)
        low[:: 2**level] = LOW
        high[:: 2**level] = HIGH
        pairs = (low, high), (high, low), (high, high), (low, low)
        horizontal, vertical, diagonal, smooth = (cv2.sepFilter2D(smooth, -1, *pair) for pair in pairs)
        yield horizontal, vertical, diagonal


def frame_sums(grey: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Sums (count, n) over the pixels labelled 1 to `count`. The sums of an area's tiles add up to the area's."""
    inside = labels > 0
    owner = labels[inside].astype(np.intp) - 1

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, values, count)

    sums = [np.bincount(owner, minlength=count), total(grey[inside])]
    for bands in frame_bands(grey):
        horizontal, vertical, diagonal = (np.abs(band[inside]) for band in bands)
        sums += [total(horizontal**2 + vertical**2) / 2, total(horizontal + vertical) / 2]
        sums += [total(diagonal**2), total(diagonal)]
    return np.column_stack(sums)


def features_of(sums: np.ndarray) -> np.ndarray:
    """Features (count, 13) from `frame_sums`: the mean grey, then each band's log energy, then its sparsity.

    Horizontal and vertical details are pooled, so a quarter turn of the image changes little.
    """
    means = sums[:, 1:] / np.maximum(sums[:, :1], 1)
    energy = means[:, 1::2] + QUIETEST
    size = means[:, 2::2]
    return np.column_stack([means[:, 0], np.log(energy), size / np.sqrt(energy)])
