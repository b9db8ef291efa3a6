"""A picture of part of a slide, to draw on in the slide's own coordinates."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import shapely

from ..learning.colours import Colour
from ..slides.level import Window
from ..slides.raster import rasterise
from ..slides.runner import read_window
from ..slides.slide import Slide
from ..stains.overview import COSTLIEST_OVERVIEW, overview_cost
from .lettering import BLACK, draw_scale_bar, write_tag

BLANK = 236  # the grey of a picture whose pixels would cost too much to read
MOST_ENLARGED = 1.4  # a level this much too coarse is taken rather than one with up to 16 times its pixels
READ_AT_ONCE = 1 << 20  # pixels; threads would only slow a smaller window
SUBPIXEL_BITS = 4
LETTERS_ACROSS = 17  # a picture is this many letters high, so that they are legible however small it is printed


@dataclass(frozen=True, eq=False)
class SlidePicture:
    """RGB pixels, and where they lie on their slide.

    Attributes
    ----------
    pixels : (y, x, 3) uint8 array
    origin, scale : (float, float)
        The top left corner and the size of a pixel, as y and x in level-0 pixels.
    slide_mpp : float or None
        µm per level-0 pixel.
    is_blank : bool
        The slide is large and has no pyramid, so its pixels were not read.

    Examples
    --------
    >>> slide = iso.open_slide("Ki67/case-02_a.ome.tif")
    >>> picture = iso.SlidePicture.of(slide, slide.pyramid[0].whole, side=200)
    >>> max(picture.shape)
    200
    """

    pixels: np.ndarray
    origin: tuple[float, float]
    scale: tuple[float, float]
    slide_mpp: float | None
    is_blank: bool = False

    @classmethod
    def of(cls, slide: Slide, window: Window, side: int | None = None) -> Self:
        """A level-0 window at full resolution, or shrunk to at most `side` pixels."""
        window = window.overlap(slide.pyramid[0].whole)
        shrink = max(1.0, max(window.shape) / side) if side else 1.0
        if overview_cost(slide) * math.prod(window.shape) / math.prod(slide.shape) > COSTLIEST_OVERVIEW:
            shape = [math.ceil(size / shrink) for size in window.shape]
            return cls(np.full((*shape, 3), BLANK, np.uint8), window[:2], (shrink, shrink), slide.mpp, True)
        level = slide.level_for(shrink * MOST_ENLARGED if shrink > 1 else 1)
        down, across = slide.downsample(level)
        top, left, bottom, right = np.divide(window, (down, across) * 2).tolist()
        part = Window(int(top), int(left), math.ceil(bottom), math.ceil(right)).overlap(level.whole)
        pixels = read_window(level, part) if math.prod(part.shape) > READ_AT_ONCE else level.read(part).copy()
        if side and max(part.shape) > side:
            size = [max(1, round(each * side / max(part.shape))) for each in part.shape[::-1]]
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        scale = down * part.shape[0] / pixels.shape[0], across * part.shape[1] / pixels.shape[1]
        return cls(pixels, (part.top * down, part.left * across), scale, slide.mpp)

    def copy(self) -> Self:
        return replace(self, pixels=self.pixels.copy())

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Top, left, bottom and right in level-0 pixels."""
        top, left = self.origin
        return top, left, top + self.shape[0] * self.scale[0], left + self.shape[1] * self.scale[1]

    @property
    def box(self) -> shapely.Polygon:
        top, left, bottom, right = self.bounds
        return shapely.box(left, top, right, bottom)

    def thinned(self, pitch: float) -> Self:
        """Only so many of the pixels that they lie at most `pitch` level-0 pixels apart."""
        step = max(1, int(pitch / max(self.scale)))
        pixels = np.ascontiguousarray(self.pixels[::step, ::step])
        return replace(self, pixels=pixels, scale=(self.scale[0] * step, self.scale[1] * step))

    @property
    def letter_size(self) -> int:
        return max(9, round(math.sqrt(math.prod(self.shape)) / LETTERS_ACROSS))

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Level-0 points (y, x) in the picture's pixels."""
        return np.asarray((points - self.origin) / self.scale)

    def _placed_area(self, area: shapely.Geometry) -> shapely.Geometry:
        """The part of an area that shows, with its cut edges out of sight."""
        top, left, bottom, right = self.bounds
        margin = 16 * max(self.scale)
        near = shapely.clip_by_rect(area, left - margin, top - margin, right + margin, bottom + margin)
        return shapely.transform(near, lambda xy: self.placed(xy[:, ::-1])[:, ::-1])

    def covered_by(self, areas: Iterable[shapely.Geometry]) -> np.ndarray:
        """Which pixels lie in any of some level-0 areas."""
        covered = np.zeros(self.shape, bool)
        for area in areas:
            if not (near := self._placed_area(area)).is_empty:
                left, top, right, bottom = near.bounds
                reach = Window(int(top), int(left), int(bottom) + 1, int(right) + 1).overlap(Window(0, 0, *self.shape))
                covered[reach.slices] |= rasterise(near, reach)
        return covered

    def draw_lines(self, lines: Iterable[np.ndarray], colour: Colour, width: int, closed: bool = True) -> None:
        """Smooth lines through points (y, x) that are given in the picture's pixels."""
        points = [np.rint((each[:, ::-1] - 0.5) * (1 << SUBPIXEL_BITS)).astype(np.int32) for each in lines]
        cv2.polylines(self.pixels, points, closed, colour, width, cv2.LINE_AA, SUBPIXEL_BITS)

    def outline(self, area: shapely.Geometry, colour: Colour, width: int = 2) -> None:
        """Draw the outline of an area that is given in level-0 pixels. `width` is in the picture's pixels."""
        rings = shapely.get_rings(shapely.get_parts(self._placed_area(area)))
        self.draw_lines([shapely.get_coordinates(ring)[:, ::-1] for ring in rings], colour, width)

    def tint(self, mask: np.ndarray, colour: Colour, opacity: float) -> None:
        """Mix a colour into the pixels of a mask, with an opacity from 0 to 1."""
        mixed = np.arange(256)[:, None, None] * (1 - opacity) + np.multiply(colour, opacity)
        cv2.copyTo(cv2.LUT(self.pixels, mixed.astype(np.uint8)), mask.view(np.uint8), self.pixels)

    def hatch(self, mask: np.ndarray, colour: Colour) -> None:
        """Stripes through which the tissue is still seen."""
        if mask.any():
            y, x = np.ogrid[: self.shape[0], : self.shape[1]]
            step = max(6, self.letter_size // 2)
            self.tint(mask, colour, 0.25)
            self.tint(mask & ((y + x) % step < step // 3), colour, 0.7)

    def tag(self, text: str, y: float, x: float, ground: Colour = BLACK, size: int | None = None) -> None:
        """A label whose top left corner is at a level-0 point."""
        top, left = self.placed(np.array([y, x])).tolist()
        write_tag(self.pixels, text, top, left, size or self.letter_size, ground)

    def add_scale_bar(self, size: int | None = None) -> None:
        """It counts the slide's pixels if their size is unknown."""
        unit = "µm" if self.slide_mpp else "px"
        draw_scale_bar(self.pixels, self.scale[1] * (self.slide_mpp or 1), size or self.letter_size, unit)


def side_by_side(pictures: Sequence[np.ndarray], gap: int = 6) -> np.ndarray:
    """Pictures in a grid on white, at most four to a row."""
    columns = math.ceil(len(pictures) / math.ceil(len(pictures) / 4))
    height = max(each.shape[0] for each in pictures) + gap
    width = max(each.shape[1] for each in pictures) + gap
    sheet = np.full((math.ceil(len(pictures) / columns) * height - gap, columns * width - gap, 3), 255, np.uint8)
    for index, pixels in enumerate(pictures):
        row, column = divmod(index, columns)
        sheet[row * height :, column * width :][: pixels.shape[0], : pixels.shape[1]] = pixels
    return sheet
