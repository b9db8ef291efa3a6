"""The pixels of TIFF pages. tifffile parses the structure; tiles are read by offset and decoded here."""

import os
import sys
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from ..level import TILE, UNSCANNED, Window
from .formats import JPEG_END
from .stored import FileLevel, PlaneAddress, truncated_error
from .ycbcr import subsampling_of, unpack_subsampled, ycbcr_to_rgb

JPEG_CODINGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


class SharedTiff:
    """An open TIFF that threads share. It closes with its last level."""

    def __init__(self, path: Path) -> None:
        self.tiff = tifffile.TiffFile(path)
        self.lock = threading.Lock()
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


def tiff_levels(address: PlaneAddress, file: SharedTiff, pyramid: Sequence[Sequence[Any]]) -> list[FileLevel]:
    """A level for each list of pages: one page of RGB samples, or a page for each channel."""
    levels: list[TiffLevel] = []
    for index, pages in enumerate(pyramid):
        levels.append(TiffLevel(address, index, file, pages, finer=levels[-1] if levels else None))
    return [level if level.page.is_tiled else StripLevel(level) for level in levels]


class TiffLevel(FileLevel):
    """The tiles or strips of one level. A tile that is missing is averaged from the `finer` level."""

    def __init__(
        self, address: PlaneAddress, index: int, file: SharedTiff, pages: Sequence[Any], finer: "TiffLevel | None"
    ) -> None:
        super().__init__(address, index)
        page = pages[0].keyframe
        self.file = file
        self.pages = pages
        self.page = page
        self.finer = finer
        self.shape = (page.imagelength, page.imagewidth)
        self.dtype = np.dtype(page.dtype).newbyteorder("=")
        self.bands = (page.samplesperpixel * len(pages),)
        self.tile = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        self.rows, self.columns = (-(-size // side) for size, side in zip(self.shape, self.tile, strict=True))
        for each in pages:
            if np.add(each.dataoffsets, each.databytecounts, dtype=np.int64).max() > file.tiff.filehandle.size:
                raise truncated_error(address.path)
        is_interleaved = page.planarconfig == PLANARCONFIG.CONTIG
        is_jpeg = page.compression == COMPRESSION.JPEG
        self.is_plain_jpeg = is_jpeg and page.samplesperpixel == 3 and is_interleaved and not page.jpegheader
        # Only JPEG's decoder converts to RGB by itself, and only when it is given all three samples.
        self.is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and not (
            page.compression in JPEG_CODINGS and is_interleaved
        )
        self.is_packed = (
            self.is_ycbcr
            and is_interleaved
            and page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
            and subsampling_of(page) != (1, 1)
        )
        self.decode_segment = page.decode
        self.colour_space = ""

    def decode(self, row: int, column: int) -> np.ndarray:
        place = row * self.columns + column
        if not self.pages[0].databytecounts[place]:
            return self._missing_tile(self.tile_window(row, column))
        if self.is_plain_jpeg:
            pixels = self._decode_jpeg(place)
        elif self.is_packed:
            shape = self.tile if self.page.is_tiled else self.tile_window(row, column).shape
            pixels = unpack_subsampled(self._bytes(self.pages[0], place), self.page, shape)
        else:
            places = range(place, len(self.page.dataoffsets), self.rows * self.columns)
            planes = [self._decode_other(page, each) for page in self.pages for each in places]
            pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        if pixels.shape[:2] != self.tile and np.less(pixels.shape[:2], self.tile_window(row, column).shape).any():
            raise ValueError("the tile is too small")
        return ycbcr_to_rgb(pixels, self.page) if self.is_ycbcr else pixels

    def _bytes(self, page: Any, place: int) -> bytes:
        return self.file.read(int(page.dataoffsets[place]), int(page.databytecounts[place]))

    def _decode_other(self, page: Any, place: int) -> np.ndarray:
        if not page.databytecounts[place]:  # one channel of a sparse file
            return self._blank(self.tile)[..., :1]
        data = self._bytes(page, place)
        return self.decode_segment(data, place, jpegtables=page.jpegtables, jpegheader=self.page.jpegheader)[0][0]

    def _decode_jpeg(self, place: int) -> np.ndarray:
        data = self._bytes(self.pages[0], place)
        if JPEG_END not in data[-16:] and not data.rstrip(b"\0").endswith(JPEG_END):
            raise ValueError("the JPEG data has no end")  # the decoder would fill the rest with grey
        space = self.colour_space or jpeg_colour_space(data, self.page.photometric)
        pixels = imagecodecs.jpeg8_decode(data, tables=self.pages[0].jpegtables, colorspace=space, outcolorspace="RGB")
        self.colour_space = space
        return pixels

    def _missing_tile(self, window: Window) -> np.ndarray:
        """Sparse files leave out what was not scanned, and some Aperio files lack tiles of their lower levels."""
        if self.finer is None or not self.finer.holds_any(self._in_finer(window)):
            return self._blank(window.shape)
        below = self.finer.read(self._in_finer(window))
        return cv2.resize(below, window.shape[::-1], interpolation=cv2.INTER_AREA)

    def _blank(self, shape: tuple[int, int]) -> np.ndarray:
        return np.full((*shape, *self.bands), UNSCANNED if self.dtype == np.uint8 else 0, self.dtype)

    def _in_finer(self, window: Window) -> Window:
        assert self.finer is not None
        factors = np.tile(np.divide(self.finer.shape, self.shape), 2)
        return Window(*np.rint(factors * window).astype(int).tolist())

    def holds_any(self, window: Window) -> bool:
        """Whether this level or a finer one stores a tile that touches the window."""
        counts = self.pages[0].databytecounts
        if any(counts[row * self.columns + column] for row, column, _ in window.tiles(*self.tile)):
            return True
        return self.finer is not None and self.finer.holds_any(self._in_finer(window))


class StripLevel(FileLevel):
    """An untiled page, decoded once on first use."""

    def __init__(self, strips: TiffLevel) -> None:
        super().__init__(strips.address, strips.index)
        self.strips = strips
        self.shape = strips.shape
        self.dtype = strips.dtype
        self.bands = strips.bands
        self.tile = (TILE, TILE)
        self.lock = threading.Lock()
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
        marker = data[at + 1]
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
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
