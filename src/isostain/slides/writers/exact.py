"""Writing images that are not 8-bit RGB, such as 16-bit photos and maps of darkness, with every bit."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tifffile
import zarr

from ...base.errors import IsostainError
from ...base.files import staged
from ..arrays import ArrayLevel
from ..level import TILE, Level, Window
from ..runner import run_tiles
from ..sources import PixelArray
from .ngff import CODEC, check_replaceable, multiscales


def write_exact(arrays: Sequence[PixelArray], path: Path, mpp: float | None, is_rgb: bool) -> Path:
    """Write the levels of a y-x or y-x-RGB(A) image as they are, as OME-TIFF, TIFF or OME-Zarr, replacing any file."""
    if len(arrays[0].shape) != (3 if is_rgb else 2):
        raise IsostainError(
            f"An image shaped {arrays[0].shape} is a stack, which {path.name} cannot hold. Save a plane."
        )
    levels = [ArrayLevel(array) for array in arrays]
    is_zarr = path.suffix.lower() == ".zarr"
    if is_zarr:
        check_replaceable(path)
    with staged(path, overwrite=True) as part:
        if is_zarr:
            _write_zarr(levels, part, mpp)
        else:
            _write_tiff(levels, part, mpp, is_ome=".ome." in path.name.lower())
    return path


def _tiles(level: Level) -> Iterator[tuple[Window, np.ndarray]]:
    windows = [tile.overlap(level.whole) for *_, tile in level.whole.tiles(TILE, TILE)]
    return zip(windows, run_tiles(level.read, windows, len(windows), "Writing the image", local=True), strict=True)


def _write_tiff(levels: Sequence[Level], path: Path, mpp: float | None, is_ome: bool) -> None:
    is_ome = is_ome and levels[0].dtype not in (np.int64, np.uint64, np.float16)  # OME has no such types
    with tifffile.TiffWriter(path, bigtiff=True, ome=is_ome) as tiff:
        for index, level in enumerate(levels):
            per_cm = 1e4 / mpp * level.shape[1] / levels[0].shape[1] if mpp else None
            tiff.write(
                (pixels for _, pixels in _tiles(level)),
                shape=(*level.shape, *level.bands),
                dtype=level.dtype,
                tile=(TILE, TILE),
                photometric="rgb" if level.bands else "minisblack",
                compression="adobe_deflate",
                subfiletype=int(index > 0),
                subifds=len(levels) - 1 if is_ome and index == 0 else None,
                resolution=(per_cm, per_cm) if per_cm else None,
                resolutionunit="CENTIMETER" if per_cm else None,
                metadata=({"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}) if is_ome else None,
            )


def _write_zarr(levels: Sequence[Level], path: Path, mpp: float | None) -> None:
    factors = [levels[0].shape[1] / level.shape[1] for level in levels]
    attributes = {"multiscales": multiscales(mpp, factors, has_channels=bool(levels[0].bands))}
    group = zarr.create_group(path, zarr_format=2, attributes=attributes)
    for index, level in enumerate(levels):
        array = group.create_array(
            str(index),
            shape=(*level.bands, *level.shape),
            chunks=(*level.bands, TILE, TILE),
            dtype=level.dtype,
            compressors=CODEC,
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )
        for window, pixels in _tiles(level):
            array[(..., *window.slices)] = np.moveaxis(pixels, 2, 0) if level.bands else pixels
