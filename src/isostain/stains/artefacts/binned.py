"""A scan at a coarser scale, read from its stored levels."""

from typing import NamedTuple

import numpy as np

from ...slides.level import HalvedLevel, Level, Window, block_means, cells_of
from ...slides.slide import Slide


class Binned(NamedTuple):
    """A stored level, averaged over blocks of pixels."""

    level: Level
    block: int
    scale: tuple[float, float]  # level-0 pixels in one block

    @classmethod
    def of(cls, slide: Slide, downsample: float) -> "Binned":
        """A slide at about a downsample."""
        level = slide.level_for(downsample * 1.05)
        while isinstance(level, HalvedLevel):  # whose large tiles would be made whole
            level = level.source
        down, across = slide.downsample(level)
        block = max(1, round(downsample / across))
        return cls(level, block, (down * block, across * block))

    @property
    def whole(self) -> Window:
        return cells_of(self.level.whole, self.block)

    def read(self, window: Window) -> np.ndarray:
        pixels = self.level.read(Window(*(edge * self.block for edge in window)).overlap(self.level.whole))
        block = self.block
        while block % 2 == 0:  # halving has vector code
            pixels = block_means(pixels, 2)
            block //= 2
        return np.ascontiguousarray(block_means(pixels, block) if block > 1 else pixels)
