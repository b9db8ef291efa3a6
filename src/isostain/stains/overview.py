"""A small picture of a slide that shows where its tissue is."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..base.caches import RecentValues
from ..slides.level import HalvedLevel, Level, MappedLevel, Window, block_means
from ..slides.runner import read_window
from ..slides.slide import Slide
from .dyes import darkness, norm
from .glass import BLACK, NEIGHBOURS, Glass, find_glass, flat_blocks

FAINTEST = 0.025  # the norm of SDA under which nothing is tissue
COSTLIEST_OVERVIEW = 1 << 27  # stored pixels
KEPT = 4
WIDEST_BLACK = 160  # level-0 pixels; a wider black area is not a cluster of dark nuclei


@dataclass(frozen=True, eq=False)
class Overview:
    """The pixels of a window of a slide, `downsample` (down, across) times coarser, from `origin` (y, x) on."""

    pixels: np.ndarray
    origin: tuple[float, float]
    downsample: tuple[float, float]
    name: str

    @property
    def white(self) -> np.ndarray:
        return self.glass.white

    @cached_property
    def glass(self) -> Glass:
        step = 1 + self.pixels[..., 0].size // 100_000
        colours = self.pixels.reshape(-1, 3)[::step].astype(np.float32)
        return find_glass(colours, flat_blocks(self.pixels).ravel()[::step], self.name)

    @cached_property
    def unscanned(self) -> np.ndarray:
        return unscanned(self.pixels, max(3, round(WIDEST_BLACK / min(self.downsample))))

    @cached_property
    def strength(self) -> np.ndarray:
        """The norm of SDA, with unscanned black as zero."""
        return np.where(self.unscanned, 0, norm(darkness(self.pixels, self.white)))

    @cached_property
    def tissue(self) -> np.ndarray:
        return np.asarray(cv2.blur(self.strength, (3, 3)) > FAINTEST)

    def share_in(self, mask: np.ndarray, edges_y: np.ndarray, edges_x: np.ndarray) -> np.ndarray:
        """The mean of a mask, or any image the size of the overview, in each cell of a grid of level-0 edges."""
        sums = cv2.integral(mask.astype(np.float32), sdepth=cv2.CV_64F)
        spans = []
        for axis, edges in enumerate((edges_y, edges_x)):
            at = (edges - self.origin[axis]) / self.downsample[axis]
            first = np.floor(at[:-1]).clip(0, mask.shape[axis] - 1).astype(int)
            spans.append((first, np.ceil(at[1:]).clip(first + 1, mask.shape[axis]).astype(int)))
        (top, bottom), (left, right) = spans
        rows = sums[bottom] - sums[top]
        return np.asarray((rows[:, right] - rows[:, left]) / np.outer(bottom - top, right - left))


recent_overviews: RecentValues[Overview] = RecentValues(KEPT)  # every analysis of a slide starts from its overview


def overview_of(slide: Slide, window: Window | None = None, side: int = 1024) -> Overview:
    """An overview of about `side` pixels across, or of all there are."""
    window = window or slide.pyramid[0].whole
    return recent_overviews.get((slide.token, slide.name, window, side), lambda: _overview(slide, window, side))


def _overview(slide: Slide, window: Window, side: int) -> Overview:
    level = slide.level_for(max(window.shape) / side)
    down, across = slide.downsample(level)
    part = Window(
        int(window.top / down), int(window.left / across), int(window.bottom / down) + 1, int(window.right / across) + 1
    ).overlap(level.whole)
    factor = max(1, round(max(part.shape) / side))
    pixels = read_window(level, part, f"Looking at {slide.name}")
    pixels = block_means(pixels, factor) if factor > 1 else pixels
    return Overview(pixels, (part.top * down, part.left * across), (down * factor, across * factor), slide.name)


def overview_cost(slide: Slide) -> int:
    """How many stored pixels must be decoded for the smallest picture of the whole slide."""
    level: Level = slide.pyramid[-1]
    while isinstance(level, HalvedLevel | MappedLevel):
        level = level.source
    return level.shape[0] * level.shape[1]


def has_overview(slide: Slide) -> bool:
    """False for a large slide with no pyramid, where a small picture would cost as much as an analysis."""
    return overview_cost(slide) <= COSTLIEST_OVERVIEW


def unscanned(pixels: np.ndarray, least: int) -> np.ndarray:
    """Black areas of `least` pixels across or more, with their blurred edges. Near-black nuclei are smaller."""
    black = cv2.inRange(pixels, (0, 0, 0), (BLACK, BLACK, BLACK))
    if not cv2.countNonZero(black):
        return black.view(bool)
    wide = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((least, least), np.uint8))
    return np.asarray(cv2.dilate(wide, NEIGHBOURS, iterations=2) > 0)
