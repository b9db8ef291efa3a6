"""TIFF, OME-TIFF and Aperio SVS. tifffile parses the structure; tiles are read by offset and decoded here."""

import json
import os
import re
import struct
import sys
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from ...base.errors import IsostainError
from ..arrays import as_rgb8, check_brightfield
from ..level import TILE, UNSCANNED, Window
from ..slide import Slide
from .stored import NOTES_KEY, FileLevel, check_untiled, stated_mpp

MOST_TILE_PIXELS = 8192**2


class _File:
    """An open TIFF that threads share. It closes with its last level."""

    def __init__(self, path: Path) -> None:
        self.tiff, self.lock = tifffile.TiffFile(path), threading.Lock()
        weakref.finalize(self, self.tiff.close)

    def read(self, offset: int, count: int) -> bytes:
        if sys.platform == "win32":
            with self.lock:
                self.tiff.filehandle.seek(offset)
                data = self.tiff.filehandle.read(count)
        else:
            data = os.pread(self.tiff.filehandle.fileno(), count, offset)  # threads do not wait for each other
        if len(data) < count:
            raise EOFError("the file ends early")
        return data


class TiffLevel(FileLevel):
    """One page of RGB samples, or three pages of one channel each."""

    def __init__(self, path: Path, index: int, file: _File, pages: Sequence[Any]) -> None:
        super().__init__(path, index, _levels)
        self.file, self.pages, self.page = file, pages, pages[0].keyframe
        page = self.page
        self.shape, self.dtype = (page.imagelength, page.imagewidth), np.dtype(page.dtype).newbyteorder("=")
        self.bands = (page.samplesperpixel * len(pages),)
        self.tile = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        self.rows, self.columns = (-(-size // side) for size, side in zip(self.shape, self.tile, strict=True))
        if not page.is_tiled:
            check_untiled(*self.shape, path)
        elif self.tile[0] * self.tile[1] > MOST_TILE_PIXELS:
            raise IsostainError(f"{path.name} has tiles of over 8,192² px, which is the limit. Save smaller tiles.")
        for each in pages:
            if np.add(each.dataoffsets, each.databytecounts, dtype=np.int64).max() > file.tiff.filehandle.size:
                raise _truncated(path)
        self.is_jpeg = page.compression == COMPRESSION.JPEG and page.samplesperpixel == 3 and page.planarconfig == 1
        self.decode_segment, self.colour_space = page.decode, ""

    def decode(self, row: int, column: int) -> np.ndarray:
        place = row * self.columns + column
        if self.is_jpeg:
            pixels = self._segment(self.pages[0], place)
        else:
            places = range(place, len(self.page.dataoffsets), self.rows * self.columns)
            planes = [self._segment(page, place) for page in self.pages for place in places]
            pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        if pixels.shape[:2] != self.tile and np.less(pixels.shape[:2], self.tile_window(row, column).shape).any():
            raise ValueError("the tile is too small")
        return pixels

    def _segment(self, page: Any, place: int) -> np.ndarray:
        if not (count := int(page.databytecounts[place])):  # sparse files leave out what was not scanned
            samples = self.page.samplesperpixel if self.page.planarconfig == 1 else 1
            return np.full((*self.tile, samples), UNSCANNED if self.dtype == np.uint8 else 0, self.dtype)
        data = self.file.read(int(page.dataoffsets[place]), count)
        if not self.is_jpeg:
            return self.decode_segment(data, place, jpegtables=page.jpegtables)[0][0]
        if b"\xff\xd9" not in data[-16:] and not data.rstrip(b"\0").endswith(b"\xff\xd9"):
            raise ValueError("the JPEG data has no end")  # the decoder would fill the rest with grey
        space = self.colour_space or jpeg_colour_space(data, self.page.photometric)
        pixels = imagecodecs.jpeg8_decode(data, tables=page.jpegtables, colorspace=space, outcolorspace="RGB")
        self.colour_space = space
        return pixels


class StripLevel(FileLevel):
    """An untiled page, decoded once on first use."""

    def __init__(self, strips: TiffLevel) -> None:
        super().__init__(strips.path, strips.index, _levels)
        self.strips, self.shape, self.dtype, self.bands = strips, strips.shape, strips.dtype, strips.bands
        self.tile, self.lock = (TILE, TILE), threading.Lock()
        self.pixels: np.ndarray | None = None

    def read(self, window: Window) -> np.ndarray:
        with self.lock:
            if self.pixels is None:
                self.pixels = self.strips.read(self.whole)
                self.pixels.flags.writeable = False
        return self.pixels[window.slices]

    def decode(self, row: int, column: int) -> np.ndarray:
        return self.read(self.tile_window(row, column))


def jpeg_colour_space(data: bytes, photometric: int) -> str:
    """How a tile's components are coded. The stream decides where it says so; otherwise the TIFF tag does."""
    at = 2
    while at + 4 < len(data) and data[at] == 0xFF and data[at + 1] != 0xDA:
        marker, end = data[at + 1], at + 2 + int.from_bytes(data[at + 2 : at + 4])
        body = data[at + 4 : end]
        if marker == 0xE0 and body.startswith(b"JFIF"):
            return "YCbCr"
        if marker == 0xEE and body.startswith(b"Adobe"):
            return "YCbCr" if body[11] else "RGB"
        if marker in (0xC0, 0xC1, 0xC2):
            if body[6::3] == b"RGB":
                return "RGB"
            if len(set(body[7::3])) > 1:  # only chroma is ever subsampled
                return "YCbCr"
        at = end
    return "YCbCr" if photometric == PHOTOMETRIC.YCBCR else "RGB"


def read(path: Path) -> Slide:
    file = _File(path)
    page = file.tiff.pages.first
    if (
        page.is_ndpi
        or page.is_scn
        or page.is_bif
        or page.is_philips
        or page.compression == COMPRESSION.APERIO_JP2000_YCBC
    ):
        from . import vendor

        return vendor.read(path)
    stored = _levels(path, file)
    levels = as_rgb8(stored, path.name)
    if page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        check_brightfield(levels[-1], path.name)
    mpp, notes = _ome_details(page.description) if page.is_ome else _tiff_details(page)
    return Slide.of(levels, mpp=mpp, notes=notes)


def _levels(path: Path, file: _File | None = None) -> list[FileLevel]:
    file = file or _File(path)
    _check_whole(file, path)
    series = max(file.tiff.series, key=lambda each: each.keyframe.imagelength * each.keyframe.imagewidth)
    page = series.keyframe
    if file.tiff.is_qpi and page.samplesperpixel == 1:
        raise IsostainError(f"{path.name} is a fluorescence scan. Only brightfield RGB slides can be used.")
    channels = dict(zip(series.axes, series.shape, strict=True)).get("C", 1) if page.samplesperpixel == 1 else 1
    if len(series.pages) != channels or channels not in (1, 3):
        raise IsostainError(
            f"{path.name} holds {len(series.pages)} planes, as a fluorescence image or a stack does. "
            "Give one brightfield RGB plane."
        )
    known = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    if not (known or (page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG)):
        raise IsostainError(f"{path.name} stores its colours as {page.photometric.name}. Save it as RGB.")
    if any(each is None or each.parent is not file.tiff for each in series.pages):
        raise IsostainError(f"{path.name} is one part of a set of files. Save the slide as a single OME-TIFF.")
    stored = [list(level.pages) for level in series.levels]
    if channels == 1 and page.is_tiled and len(stored) == 1:
        stored += [[each] for each in _reduced_pages(file.tiff, page)]
    levels = [TiffLevel(path, index, file, pages) for index, pages in enumerate(stored)]
    return [level if level.page.is_tiled else StripLevel(level) for level in levels]


def _reduced_pages(tiff: Any, base: Any) -> list[Any]:
    """Lower levels that tifffile does not recognise as such: tiled pages of the base's proportions, ever smaller."""
    found = [base]
    for page in (series.keyframe for series in tiff.series):
        factor = base.imagewidth / page.imagewidth
        alike = page.is_tiled and page.is_reduced and page.shape[2:] == base.shape[2:] and page.dtype == base.dtype
        if alike and page.imagewidth < found[-1].imagewidth and abs(base.imagelength / factor - page.imagelength) < 2:
            found.append(page)
    return found[1:]


def _check_whole(file: _File, path: Path) -> None:
    """tifffile skips directories that lie past the end, which would hide that a copy was cut short."""
    tiff = file.tiff
    beyond = struct.unpack(tiff.tiff.offsetformat, file.read(tiff.pages.next_page_offset, tiff.tiff.offsetsize))[0]
    if max(beyond, *tiff.pages.first.subifds or (0,)) >= tiff.filehandle.size:
        raise _truncated(path)


def _truncated(path: Path) -> IsostainError:
    return IsostainError(f"{path.name} is truncated: it ends before its pixels do. Copy or scan it again.")


def _ome_details(description: str) -> tuple[float | None, dict[str, Any]]:
    root = ElementTree.fromstring(description)
    pixels = max(root.iterfind(".//{*}Pixels"), key=lambda each: int(each.attrib["SizeX"]) * int(each.attrib["SizeY"]))
    entries = root.iterfind(f".//{{*}}MapAnnotation[@Namespace='{NOTES_KEY}']//{{*}}M")
    notes = {entry.attrib["K"]: json.loads(entry.text or "null") for entry in entries}
    return stated_mpp(pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeXUnit", "µm")), notes


def _tiff_details(page: Any) -> tuple[float | None, dict[str, Any]]:
    text = page.description
    notes = json.loads(text)[NOTES_KEY] if text.startswith(f'{{"{NOTES_KEY}"') else {}
    if page.is_svs:
        stated = re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", text)
        return stated_mpp(stated[1].replace(",", ".")) if stated else None, notes
    per_unit = page.resolution[0] if "XResolution" in page.tags else 0
    if not per_unit:
        return None, notes
    if unit := page.is_imagej and re.search(r"^unit=(.+)$", text, re.MULTILINE):
        return stated_mpp(1 / per_unit, unit[1].replace("\\u00B5", "µ")), notes
    return stated_mpp({2: 25400, 3: 10000}.get(page.resolutionunit, 0) / per_unit), notes
