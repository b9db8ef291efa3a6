"""One resolution of a slide: anything that can read a window of pixels."""

import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..base.values import digest

TILE = 512
UNSCANNED = 255  # how transparent and missing areas are drawn


class Window(NamedTuple):
    """Rows ``top:bottom`` and columns ``left:right`` of a level."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def overlap(self, other: "Window") -> "Window":
        top = max(self.top, other.top)
        left = max(self.left, other.left)
        return Window(top, left, max(top, min(self.bottom, other.bottom)), max(left, min(self.right, other.right)))

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def grown(self, halo: int) -> "Window":
        return Window(self.top - halo, self.left - halo, self.bottom + halo, self.right + halo)

    def tiles(self, height: int, width: int) -> Iterator[tuple[int, int, "Window"]]:
        """The row, column and whole window of each tile that this window touches."""
        for row in range(self.top // height, -(-self.bottom // height)):
            for column in range(self.left // width, -(-self.right // width)):
                yield row, column, Window(row * height, column * width, (row + 1) * height, (column + 1) * width)


def cells_of(window: Window, side: int) -> Window:
    """The cells of a grid of `side` pixels that a window touches."""
    return Window(window.top // side, window.left // side, -(-window.bottom // side), -(-window.right // side))


def in_blocks(window: Window, side: int) -> Window:
    """A window grown to whole blocks of `side` pixels."""
    return Window(*(side * edge for edge in cells_of(window, side)))


def grid_edges(shape: tuple[int, int], side: int, scale: Sequence[float] | np.ndarray = (1, 1)) -> list[np.ndarray]:
    """Where squares of `side` pixels start and end on an image, down and across, times `scale`."""
    return [np.append(np.arange(0, size, side), size) * by for size, by in zip(shape, scale, strict=True)]


def around(windows: list[Window]) -> Window:
    """The smallest window that holds all of them; one cell if there are none."""
    corners = np.array(windows or [Window(0, 0, 1, 1)])
    return Window(*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist())


class Level(ABC):
    """Pixels on demand. `token` changes whenever they might."""

    shape: tuple[int, int]
    token: str
    tile: tuple[int, int] = (TILE, TILE)
    dtype: np.dtype = np.dtype(np.uint8)
    bands: tuple[int, ...] = (3,)

    @abstractmethod
    def read(self, window: Window) -> np.ndarray:
        """The pixels of a window that lies inside the level. The caller must not change them."""

    def parts(self, window: Window) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """The window in the pieces that it is stored in: each one's place in the window, and its pixels."""
        yield window.within(window), self.read(window)

    @property
    def whole(self) -> Window:
        return Window(0, 0, *self.shape)

    def aligned(self, side: int) -> int:
        """The size nearest `side` whose squares never cut a stored tile, if a practical one exists."""
        height, width = self.tile
        if height != width or height % 16 or height > max(side, 1024):
            return side
        return height * max(1, round(side / height))


class TiledLevel(Level):
    """A level stored on a fixed grid, so that it reads the same in parts as whole."""

    @abstractmethod
    def read_tile(self, row: int, column: int) -> np.ndarray:
        """One tile. It may overhang the level."""

    def parts(self, window: Window) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        columns = list(_spans(window.left, window.right, self.tile[1]))
        for row, to_rows, from_rows in _spans(window.top, window.bottom, self.tile[0]):
            for column, to_columns, from_columns in columns:
                yield (to_rows, to_columns), self.read_tile(row, column)[from_rows, from_columns]

    def read(self, window: Window) -> np.ndarray:
        pixels = np.empty((*window.shape, *self.bands), self.dtype)
        for place, part in self.parts(window):
            if part.shape == pixels.shape:
                return part
            pixels[place] = part
        return pixels

    def tile_window(self, row: int, column: int) -> Window:
        height, width = self.tile
        return Window(row * height, column * width, (row + 1) * height, (column + 1) * width).overlap(self.whole)


def _spans(start: int, stop: int, side: int) -> Iterator[tuple[int, slice, slice]]:
    """Along one axis: each tile's index, and the part that it shares with a span, counted from each of the two."""
    for edge in range(start - start % side, stop, side):
        first = max(start, edge)
        last = min(stop, edge + side)
        yield edge // side, slice(first - start, last - start), slice(first - edge, last - edge)


class MappedLevel(Level):
    """A function of each pixel of another level. `name` identifies the function."""

    def __init__(
        self,
        source: Level,
        function: Callable[[np.ndarray], np.ndarray],
        name: str,
        dtype: type = np.uint8,
        bands: tuple[int, ...] = (3,),
    ) -> None:
        self.source = source
        self.function = function
        self.shape = source.shape
        self.tile = source.tile
        self.dtype = np.dtype(dtype)
        self.bands = bands
        self.token = digest(source.token, name)

    def read(self, window: Window) -> np.ndarray:
        return self.function(self.source.read(window))


class HalvedLevel(TiledLevel):
    """A level that the file lacks, averaged from the one below. Recent tiles are kept, 75 MB in all."""

    _recent: "OrderedDict[tuple[str, int, int], np.ndarray]" = OrderedDict()  # noqa: RUF012
    _lock = threading.Lock()
    _KEPT = 96

    def __init__(self, source: Level) -> None:
        self.source = source
        self.shape = halved_shape(source.shape)
        self.token = digest(source.token, "halved")

    def read_tile(self, row: int, column: int) -> np.ndarray:
        key = self.token, row, column
        with self._lock:
            pixels = self._recent.pop(key, None)
        if pixels is None:
            below = Window(*(2 * edge for edge in self.tile_window(row, column)))
            pixels = block_means(self.source.read(below.overlap(self.source.whole)), 2)
            pixels.flags.writeable = False
        with self._lock:
            self._recent[key] = pixels
            if len(self._recent) > self._KEPT:
                self._recent.popitem(last=False)
        return pixels


def halved_shape(shape: tuple[int, int]) -> tuple[int, int]:
    return (shape[0] + 1) // 2, (shape[1] + 1) // 2


def padded(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """The pixels with their last row and column repeated up to a size."""
    if pixels.shape[:2] == (height, width):
        return pixels
    return cv2.copyMakeBorder(pixels, 0, height - pixels.shape[0], 0, width - pixels.shape[1], cv2.BORDER_REPLICATE)


def block_means(pixels: np.ndarray, side: int) -> np.ndarray:
    """The mean of each `side` × `side` block. A partial block repeats its edge."""
    rows = -(-pixels.shape[0] // side)
    columns = -(-pixels.shape[1] // side)
    return cv2.resize(padded(pixels, rows * side, columns * side), (columns, rows), interpolation=cv2.INTER_AREA)
