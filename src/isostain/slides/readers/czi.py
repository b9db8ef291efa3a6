"""Zeiss CZI, through its maker's library, which the extra ``czi`` installs."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import IsostainError
from ..level import padded
from ..safe_xml import parse_xml
from ..slide import TOP_SIDE
from .stored import FileLevel, PixelSize, PlaneAddress, StoredImage, stated_mpp

DEPTHS = {"Bgr24": np.uint8, "Bgr48": np.uint16}
CACHE_BYTES = 128 << 20  # of decoded blocks, each of which holds many tiles


class CziLevel(FileLevel):
    """A scene at a power of two. The library reads it from the nearest level that the file stores."""

    def __init__(self, address: PlaneAddress, index: int, file: Any, scene: int | None, bounds: Any) -> None:
        super().__init__(address, index)
        self.file = file
        self.scene = scene
        self.bounds = bounds
        self.factor = 2**index
        self.shape = (max(1, bounds.h // self.factor), max(1, bounds.w // self.factor))
        self.dtype = np.dtype(DEPTHS[file.pixel_types[0]])

    def decode(self, row: int, column: int) -> np.ndarray:
        window = self.tile_window(row, column)
        height, width = window.shape
        left = self.bounds.x + window.left * self.factor
        top = self.bounds.y + window.top * self.factor
        pixels = self.file.read(
            roi=(left, top, width * self.factor, height * self.factor),
            plane={"Z": self.address.plane},
            scene=self.scene,
            zoom=1 / self.factor,
            background_pixel=(1, 1, 1) if self.dtype == np.uint8 else (0, 0, 0),  # deep images seldom use every bit
        )
        return padded(np.ascontiguousarray(pixels[:height, :width, ::-1]), height, width)


def images(path: Path) -> list[StoredImage]:
    """Each scene. The label and the preview are attachments, which the library does not list."""
    if find_spec("pylibCZIrw") is None:
        raise IsostainError(f"{path.name} is a Zeiss CZI. To open it, run: pip install 'napari-isostain[czi]'")
    from pylibCZIrw import czi

    cache = czi.CacheOptions(type=czi.CacheType.Standard, max_memory_usage=CACHE_BYTES)
    file = czi.CziReader(str(path), cache_options=cache)
    extents = file.total_bounding_box
    problem = ""
    if list(file.pixel_types.values()) not in ([name] for name in DEPTHS) or extents["T"][1] > 1:
        problem = f"{path.name} is greyscale, fluorescence or a time series. Give a brightfield RGB slide."
    whole = file.total_bounding_rectangle_no_pyramid
    scenes = file.scenes_bounding_rectangle_no_pyramid or {None: whole}
    pixel_size = _pixel_size(file, path)
    return [
        StoredImage(
            shape=(bounds.h, bounds.w),
            open_levels=partial(_open_levels, file, scene, bounds),
            problem=problem,
            pixel_size=pixel_size,
            planes=extents["Z"][1],
            crop_origin=(bounds.y - whole.y, bounds.x - whole.x),
        )
        for scene, bounds in sorted(scenes.items())
    ]


def _open_levels(file: Any, scene: int | None, bounds: Any, address: PlaneAddress) -> list[CziLevel]:
    levels = [CziLevel(address, 0, file, scene, bounds)]
    if _has_pyramid(file):
        while max(levels[-1].shape) > TOP_SIDE:
            levels.append(CziLevel(address, len(levels), file, scene, bounds))
    return levels


def _has_pyramid(file: Any) -> bool:
    zooms = []

    def is_full_size(_index: int, block: Any) -> bool:
        zooms.append(block.get_zoom())
        return bool(zooms[-1] >= 1)  # False ends the search

    file.enumerate_subblocks(is_full_size)
    return min(zooms) < 1


def _pixel_size(file: Any, path: Path) -> PixelSize:
    root = parse_xml(file.raw_metadata, path.name)
    down, across = (root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "YX")
    return stated_mpp(down, "m"), stated_mpp(across, "m")
