"""DICOM whole-slide images. A slide is a series: the files of one folder that share a Series Instance UID.

OpenSlide reads the series that it can. wsidicom reads the others, and those with several focal planes.
"""

import weakref
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openslide
from pydicom.filereader import read_partial
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from ...base.errors import IsostainError
from .formats import is_dicom
from .stored import FileLevel, PlaneAddress, StoredImage, channel_problem, stated_mpp
from .vendor import openslide_image

FUNCTIONAL_GROUPS = 0x5200  # the group of tags from which on a header can be very long


class DicomHeader(NamedTuple):
    """What one file says of itself. `is_level` is false for a label, an overview or a thumbnail."""

    path: Path
    series: str
    is_level: bool
    pixels: int
    planes: int


class DicomLevel(FileLevel):
    def __init__(self, address: PlaneAddress, index: int, slide: Any, level: Any, depth: float) -> None:
        super().__init__(address, index)
        self.slide = slide
        self.number = level.level
        self.depth = depth
        self.shape = (level.size.height, level.size.width)
        self.tile = (level.tile_size.height, level.tile_size.width)

    def decode(self, row: int, column: int) -> np.ndarray:
        return np.asarray(self.slide.read_tile(self.number, (column, row), z=self.depth, as_array=True))


def images(path: Path) -> list[StoredImage]:
    """The series that a file belongs to, or every series of a folder."""
    if path.is_dir():
        found = series_in(path)
        if not found:
            raise IsostainError(f"The folder {path.name} is not a DICOM slide or an OME-Zarr. Choose a slide in it.")
        return [replace(_image(levels), name=f"series of {levels[0].path.name}") for levels in found]
    return [_image(series_of(path))]


def series_in(folder: Path) -> list[list[DicomHeader]]:
    """The levels of each slide in a folder, the finest first."""
    by_series: dict[str, list[DicomHeader]] = {}
    for path in sorted(folder.iterdir()):
        header = header_of(path)
        if header and header.is_level:
            by_series.setdefault(header.series, []).append(header)
    return [sorted(levels, key=lambda header: -header.pixels) for levels in by_series.values()]


def series_of(path: Path) -> list[DicomHeader]:
    """The levels of the slide that a file belongs to, the finest first."""
    own = header_of(path)
    if own is None:
        raise IsostainError(f"{path.name} is not a DICOM whole-slide image. Give a file of a slide's series.")
    for levels in series_in(path.parent):
        if levels[0].series == own.series:
            return levels
    raise IsostainError(f"{path.name} is only a slide's label or overview. Put the rest of its series beside it.")


def header_of(path: Path) -> DicomHeader | None:
    """None for any other file, which must not keep the slides beside it from opening."""
    try:
        status = path.stat()
        return _read_header(path, status.st_size, status.st_mtime_ns)
    except OSError:
        return None


@lru_cache(maxsize=20_000)
def _read_header(path: Path, *_stamp: int) -> DicomHeader | None:
    if not is_dicom(path):
        return None
    try:
        with path.open("rb") as file:
            header = read_partial(file, stop_when=lambda tag, *_: tag.group >= FUNCTIONAL_GROUPS)
        if header.SOPClassUID != VLWholeSlideMicroscopyImageStorage:
            return None
        return DicomHeader(
            path=path,
            series=str(header.SeriesInstanceUID),
            is_level=header.ImageType[2] == "VOLUME",
            pixels=header.TotalPixelMatrixRows * header.TotalPixelMatrixColumns,
            planes=header.get("TotalPixelMatrixFocalPlanes") or 1,
        )
    except Exception:  # pydicom raises almost anything on a broken header
        return None


def _image(levels: list[DicomHeader]) -> StoredImage:
    files = tuple(level.path for level in levels)
    finest = [level for level in levels if level.pixels == levels[0].pixels]
    if len(finest) == 1 and finest[0].planes == 1:
        try:
            return replace(openslide_image(openslide.OpenSlide(files[0])), files=files, home=files[0])
        except openslide.OpenSlideError:
            pass  # such as JPEG tiles that are declared as YBR_FULL
    image = _wsidicom_image(files)
    if image.shape[0] * image.shape[1] != levels[0].pixels:  # wsidicom passes over a file that it cannot read
        raise IsostainError(f"{files[0].name}, the finest level of its slide, cannot be read. Copy or export it again.")
    return image


class _OpenSeries:
    """A series whose files close with its last level."""

    def __init__(self, files: tuple[Path, ...]) -> None:
        from wsidicom import WsiDicom

        self.slide = WsiDicom.open(files)
        self.read_tile = self.slide.read_tile
        weakref.finalize(self, self.slide.close)


def _wsidicom_image(files: tuple[Path, ...]) -> StoredImage:
    series = _OpenSeries(files)
    base = series.slide.pyramids[0].base_level
    is_colour = base.datasets[0].samples_per_pixel == 3
    return StoredImage(
        shape=(base.size.height, base.size.width),
        open_levels=partial(_open_levels, series),
        problem="" if is_colour else channel_problem(1, files[0]),
        pixel_size=(stated_mpp(base.mpp.height), stated_mpp(base.mpp.width)),
        planes=len(base.focal_planes),
        read_icc=partial(_icc_profile, base.datasets[0]),
        files=files,
        home=files[0],
    )


def _open_levels(series: _OpenSeries, address: PlaneAddress) -> list[DicomLevel]:
    pyramid = series.slide.pyramids[0]
    depth = sorted(pyramid.base_level.focal_planes)[address.plane]
    levels = [level for level in pyramid if depth in level.focal_planes]
    return [DicomLevel(address, index, series, level, depth) for index, level in enumerate(levels)]


def _icc_profile(dataset: Any) -> bytes | None:
    optical_paths = dataset.as_dataset().get("OpticalPathSequence")
    return optical_paths[0].get("ICCProfile") if optical_paths else None
