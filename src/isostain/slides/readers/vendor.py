"""Scanner formats that OpenSlide reads."""

from pathlib import Path

import numpy as np
import openslide

from ..arrays import to_rgb8
from ..slide import Slide
from .stored import FileLevel, stated_mpp


class VendorLevel(FileLevel):
    """A level cropped to the scanned bounds, as QuPath crops it, so that coordinates carry over."""

    def __init__(self, path: Path, index: int, file: openslide.OpenSlide) -> None:
        super().__init__(path, index, _levels)
        self.file, self.factor = file, file.level_downsamples[index]
        left, top, width, height = (
            int(file.properties.get(f"openslide.bounds-{name}", whole))
            for name, whole in zip(("x", "y", "width", "height"), (0, 0, *file.dimensions), strict=True)
        )
        self.origin = top, left
        across, down = file.level_dimensions[index]
        self.shape = max(1, height * down // file.dimensions[1]), max(1, width * across // file.dimensions[0])

    def decode(self, row: int, column: int) -> np.ndarray:
        window = self.tile_window(row, column)
        corner = self.origin[1] + round(window.left * self.factor), self.origin[0] + round(window.top * self.factor)
        return to_rgb8(np.asarray(self.file.read_region(corner, self.index, window.shape[::-1])))


def _levels(path: Path) -> list[VendorLevel]:
    file = openslide.OpenSlide(path)
    return [VendorLevel(path, index, file) for index in range(file.level_count)]


def read(path: Path) -> Slide:
    levels = _levels(path)
    return Slide.of(levels, mpp=stated_mpp(levels[0].file.properties.get(openslide.PROPERTY_NAME_MPP_X)))
