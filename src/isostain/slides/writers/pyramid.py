"""Turning level 0 into the encoded tiles of a whole pyramid, in one pass."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from ..level import TILE, Level, Window, halved_shape, padded
from ..runner import run_tiles
from .halving import halve_into

Place = tuple[int, int, int]  # level, row, column
Encoder = Callable[[np.ndarray], bytes]


class TileSink(NamedTuple):
    """Where tiles go. `encode` runs on the workers; `put` runs on one thread, in a fixed order."""

    encode: Encoder
    put: Callable[[Place, bytes], None]


class PyramidLayout(NamedTuple):
    """The tile size and the levels' shapes. Each level is half the last, down to a single tile."""

    side: int
    shapes: list[tuple[int, int]]

    @classmethod
    def of(cls, level: Level) -> "PyramidLayout":
        side = level.aligned(TILE)
        shapes = [level.shape]
        while max(shapes[-1]) > side:
            shapes.append(halved_shape(shapes[-1]))
        return cls(side, shapes)

    def grid(self, level: int) -> tuple[int, int]:
        height, width = self.shapes[level]
        return -(-height // self.side), -(-width // self.side)

    def children(self, place: Place) -> list[list[Place]]:
        """The rows of tiles, one level finer, that a tile is averaged from."""
        level, row, column = place
        rows, columns = self.grid(level - 1)
        return [
            [(level - 1, y, x) for x in range(2 * column, min(2 * column + 2, columns))]
            for y in range(2 * row, min(2 * row + 2, rows))
        ]

    def descendants(self, place: Place, level: int) -> Iterator[Place]:
        """The tiles of a finer level under a tile, in the order that `_build` visits them."""
        if place[0] == level:
            yield place
            return
        for row in self.children(place):
            for child in row:
                yield from self.descendants(child, level)

    def window(self, place: Place) -> Window:
        """What a tile covers of level 0."""
        level, row, column = place
        span = self.side << level
        return Window(row * span, column * span, (row + 1) * span, (column + 1) * span).overlap(
            Window(0, 0, *self.shapes[0])
        )


def stream_pyramid(source: Level, layout: PyramidLayout, sink: TileSink, task: str) -> None:
    """Workers each build the small pyramid over one block; the calling thread joins their tops.

    The quadtree is walked depth first, so at most a few tiles of each level are ever held.
    """
    top = (len(layout.shapes) - 1, 0, 0)
    depth = min(2, top[0])
    blocks = run_tiles(
        partial(_block, source, layout, sink.encode),
        layout.descendants(top, depth),
        int(np.prod(layout.grid(depth))),
        task,
    )

    def finished(place: Place) -> np.ndarray | None:
        if place[0] > depth:
            return None
        tiles, pixels = next(blocks)
        for tile in tiles:
            sink.put(*tile)
        return pixels

    with closing(blocks):  # type: ignore[type-var]
        _build(top, layout, finished, lambda place, tile: sink.put(place, sink.encode(tile)))


def _block(
    source: Level, layout: PyramidLayout, encode: Encoder, top: Place
) -> tuple[list[tuple[Place, bytes]], np.ndarray]:
    tiles: list[tuple[Place, bytes]] = []
    block = layout.window(top)
    # Tile by tile stays in the processor's cache. A source whose own tiles would be cut is read at once.
    held = source.read(block) if any(layout.side % size for size in source.tile) else None

    def emit(place: Place, tile: np.ndarray) -> None:
        tiles.append((place, encode(tile)))

    def finished(place: Place) -> np.ndarray | None:
        if place[0]:
            return None
        window = layout.window(place)
        pixels = source.read(window) if held is None else held[window.within(block)]
        emit(place, padded(np.ascontiguousarray(pixels), layout.side, layout.side))
        return pixels

    return tiles, _build(top, layout, finished, emit)


def _build(
    place: Place,
    layout: PyramidLayout,
    finished: Callable[[Place], np.ndarray | None],
    emit: Callable[[Place, np.ndarray], None],
) -> np.ndarray:
    """A tile's pixels: those that `finished` has, or else its children's, averaged and emitted."""
    pixels = finished(place)
    if pixels is None:
        level, row, column = place
        height, width = layout.shapes[level]
        side = layout.side
        half = layout.side // 2
        pixels = np.empty((min(side, height - row * side), min(side, width - column * side), 3), np.uint8)
        for y, children in enumerate(layout.children(place)):
            for x, child in enumerate(children):
                quarter = pixels[y * half : (y + 1) * half, x * half : (x + 1) * half]
                halve_into(_build(child, layout, finished, emit), quarter)
        emit(place, padded(pixels, side, side))
    return pixels
