"""A slide at a chosen pixel size, for analyses that work in µm."""

import cv2
import numpy as np

from ..base.errors import IsostainError
from ..base.values import digest
from .level import Level, Window, block_means
from .slide import Slide


def known_mpp(slide: Slide, job: str) -> float:
    if slide.mpp is None:
        raise IsostainError(
            f"{job} needs the pixel size, and {slide.name} does not state it. "
            "Set Pixel size in the dock, or give mpp, in µm per pixel."
        )
    return slide.mpp


def at_resolution(slide: Slide, mpp: float, tolerance: float = 0.02) -> Level:
    """A level of `mpp` µm per pixel, or within `tolerance` of it where that spares interpolation.

    ``slide.downsample(level)`` gives its exact scale. It reads the same in parts as whole.
    """
    wanted = mpp / known_mpp(slide, "This analysis")
    level = slide.level_for(wanted * (1 + tolerance))
    ratio = wanted / slide.downsample(level)[1]
    if (whole := int(ratio * (1 + tolerance))) > 1:
        level = _BinnedLevel(level, whole)
        ratio /= whole
    if abs(ratio - 1) <= tolerance:
        return level
    return ResampledLevel(level, (max(1, round(level.shape[0] / ratio)), max(1, round(level.shape[1] / ratio))))


class _BinnedLevel(Level):
    def __init__(self, source: Level, side: int) -> None:
        self.source = source
        self.side = side
        self.token = digest(source.token, "binned", side)
        self.shape = (-(-source.shape[0] // side), -(-source.shape[1] // side))

    def read(self, window: Window) -> np.ndarray:
        below = Window(*(self.side * edge for edge in window)).overlap(self.source.whole)
        return block_means(self.source.read(below), self.side)


class ResampledLevel(Level):
    """Bilinear, to enlarge or to shrink by under two. Positions are rounded for the whole level, so windows agree."""

    def __init__(self, source: Level, shape: tuple[int, int]) -> None:
        self.source = source
        self.shape = shape
        self.token = digest(source.token, "resampled", shape)

    def read(self, window: Window) -> np.ndarray:
        y, x = (
            (np.rint(((np.arange(part.start, part.stop) + 0.5) * theirs / ours - 0.5) * 32) / 32).clip(0, theirs - 1)
            for part, ours, theirs in zip(window.slices, self.shape, self.source.shape, strict=True)
        )
        below = Window(int(y[0]), int(x[0]), int(y[-1]) + 2, int(x[-1]) + 2).overlap(self.source.whole)
        across, down = np.meshgrid((x - below.left).astype(np.float32), (y - below.top).astype(np.float32))
        return cv2.remap(self.source.read(below), across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
