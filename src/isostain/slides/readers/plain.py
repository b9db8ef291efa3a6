"""PNG and JPEG images, which are decoded whole."""

from pathlib import Path

import numpy as np
from PIL import ImageFile, JpegImagePlugin, PngImagePlugin

from ...base.errors import IsostainError
from ..arrays import as_rgb8
from ..level import Window
from ..slide import Slide
from .stored import FileLevel, check_untiled, stated_mpp


class PictureLevel(FileLevel):
    def __init__(self, path: Path) -> None:
        super().__init__(path, 0, _levels)
        with path.open("rb") as file:
            is_png = file.read(4) == b"\x89PNG"
        # Image.open would apply Pillow's own, lower limit on size.
        image: ImageFile.ImageFile = (PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile)(path)
        with image:
            check_untiled(image.height, image.width, path)
            if image.mode not in ("RGB", "RGBA", "P", "CMYK"):
                raise IsostainError(f"{path.name} is a greyscale image. Stains can only be told apart in an RGB image.")
            mode = "RGBA" if image.has_transparency_data else "RGB"
            self.pixels = np.asarray(image if image.mode == mode else image.convert(mode))
            self.dpi = image.info.get("dpi", (0,))[0]
        self.shape, self.bands = self.pixels.shape[:2], self.pixels.shape[2:]

    def read(self, window: Window) -> np.ndarray:
        return self.pixels[window.slices]

    def decode(self, row: int, column: int) -> np.ndarray:
        return self.read(self.tile_window(row, column))


def _levels(path: Path) -> list[PictureLevel]:
    return [PictureLevel(path)]


def read(path: Path) -> Slide:
    level = PictureLevel(path)
    return Slide.of(as_rgb8([level], path.name), mpp=stated_mpp(25400 / level.dpi) if level.dpi else None)
