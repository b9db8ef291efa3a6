"""Scanner formats that OpenSlide reads."""

from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import openslide

from ...base.errors import IsostainError
from ..arrays import to_rgb8
from ..level import Window
from .stored import FileLevel, PlaneAddress, StoredImage, stated_mpp


class VendorLevel(FileLevel):
    """A level cropped to the scanned bounds, as QuPath crops it, so that coordinates carry over."""

    def __init__(self, address: PlaneAddress, index: int, file: openslide.OpenSlide, bounds: Window) -> None:
        super().__init__(address, index)
        self.file = file
        self.bounds = bounds
        self.factor = file.level_downsamples[index]
        across, down = file.level_dimensions[index]
        height, width = bounds.shape
        self.shape = (max(1, height * down // file.dimensions[1]), max(1, width * across // file.dimensions[0]))

    def decode(self, row: int, column: int) -> np.ndarray:
        window = self.tile_window(row, column)
        left = self.bounds.left + round(window.left * self.factor)
        top = self.bounds.top + round(window.top * self.factor)
        return to_rgb8(np.asarray(self.file.read_region((left, top), self.index, window.shape[::-1])))


def images(path: Path) -> list[StoredImage]:
    """The slide; or, where the scanner took separate regions, each of these and then all together."""
    data_folder = path.with_suffix("")
    is_mirax = path.suffix.lower() == ".mrxs"
    if is_mirax and not data_folder.is_dir():
        raise IsostainError(f"{path.name} keeps its pixels in the folder {data_folder.name}. Copy that beside it.")
    file = openslide.OpenSlide(path)
    whole = openslide_image(file)
    if is_mirax:
        return [replace(whole, files=(data_folder,))]
    if file.properties.get(openslide.PROPERTY_NAME_VENDOR) == "hamamatsu" and "tiff.Make" in file.properties:
        from .ndpi import with_ndpi_details

        return [with_ndpi_details(whole, path)]
    prefixes = takewhile(lambda prefix: f"{prefix}x" in file.properties, (f"openslide.region[{n}]." for n in count()))
    regions = [openslide_image(file, prefix) for prefix in prefixes]
    if len(regions) < 2 or file.properties.get(openslide.PROPERTY_NAME_VENDOR) != "leica":
        return [whole]  # Ventana's regions are parts of one stitched scan
    return [*regions, replace(whole, role="composite")]


def openslide_image(file: openslide.OpenSlide, prefix: str = "openslide.bounds-") -> StoredImage:
    """The rectangle that the properties with this prefix give, or else the whole image."""
    properties = file.properties
    left = int(properties.get(f"{prefix}x", 0))
    top = int(properties.get(f"{prefix}y", 0))
    width = int(properties.get(f"{prefix}width", file.dimensions[0]))
    height = int(properties.get(f"{prefix}height", file.dimensions[1]))
    return StoredImage(
        shape=(height, width),
        open_levels=partial(_open_levels, file, Window(top, left, top + height, left + width)),
        pixel_size=(stated_mpp(properties.get("openslide.mpp-y")), stated_mpp(properties.get("openslide.mpp-x"))),
        read_icc=lambda: file.color_profile.tobytes() if file.color_profile else None,
        crop_origin=(top, left),
    )


def _open_levels(file: openslide.OpenSlide, bounds: Window, address: PlaneAddress) -> list[VendorLevel]:
    return [VendorLevel(address, index, file, bounds) for index in range(file.level_count)]
