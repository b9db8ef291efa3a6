"""PNG, JPEG, BMP, JPEG 2000 and WebP images, which are decoded whole."""

import threading
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from ..level import Window
from .formats import JPEG_END, picture_format
from .stored import (
    FileLevel,
    PlaneAddress,
    StoredImage,
    channel_problem,
    size_from_resolution,
    truncated_error,
    untiled_problem,
)

COLOUR_MODES = ("RGB", "RGBA", "RGBX", "P", "CMYK")
PNG_DEPTH_AT = 24
_limit_lock = threading.Lock()


class PictureLevel(FileLevel):
    def __init__(self, address: PlaneAddress) -> None:
        super().__init__(address, 0)
        self.pixels = _decode(address.path)
        self.pixels.flags.writeable = False
        self.shape = self.pixels.shape[:2]
        self.bands = self.pixels.shape[2:]
        self.dtype = self.pixels.dtype

    def read(self, window: Window) -> np.ndarray:
        return self.pixels[window.slices]

    def decode(self, row: int, column: int) -> np.ndarray:
        return self.read(self.tile_window(row, column))


def images(path: Path) -> list[StoredImage]:
    with _open_picture(path) as picture:
        shape = (picture.height, picture.width)
        # A PNG's own getexif would decode all its pixels.
        orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation)
        profile = picture.info.get("icc_profile")
        across, down = picture.info.get("dpi", (0, 0))
        return [
            StoredImage(
                shape=shape,
                open_levels=lambda address: [PictureLevel(address)],
                problem=untiled_problem(shape, path) if picture.mode in COLOUR_MODES else channel_problem(1, path),
                pixel_size=size_from_resolution(across, down, "inch"),
                is_tiled=False,
                orientation=orientation if isinstance(orientation, int) else 1,
                read_icc=lambda: profile,
            )
        ]


def _open_picture(path: Path) -> ImageFile:
    """Pillow's limit on size is lower than ours, and global, so it is lifted just while the header is read."""
    with _limit_lock:
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            return Image.open(path, formats=[picture_format(path)])
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _decode(path: Path) -> np.ndarray:
    with _open_picture(path) as picture:
        data = path.read_bytes()
        # Pillow would keep only the top eight bits of these, which a 12-bit camera hardly uses.
        if picture.format == "JPEG2000":
            return np.asarray(imagecodecs.jpeg2k_decode(data))
        if picture.format == "PNG" and data[PNG_DEPTH_AT] == 16:
            return np.asarray(imagecodecs.png_decode(data))
        # Pillow takes three times the memory, but only it can tell whether a JPEG with another ending is whole.
        if picture.format == "JPEG" and picture.mode == "RGB" and data.endswith(JPEG_END):
            return np.asarray(imagecodecs.jpeg8_decode(data, outcolorspace="RGB"))
        mode = "RGBA" if picture.has_transparency_data else "RGB"
        try:
            return np.asarray(picture if picture.mode == mode else picture.convert(mode))
        except OSError as error:
            if "truncated" in str(error).lower():
                raise truncated_error(path) from error
            raise
