"""The pen strokes on a slide, as areas that no analysis counts."""

from functools import partial

import cv2
import numpy as np
import shapely

from ..slides.level import Level, Window, block_means, grid_edges
from ..slides.raster import box_of, outline_of
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from .dyes import TEXTBOOK, darkness, hue, norm
from .ink import GREENEST, MARGIN, STROKE
from .overview import Overview

SIDE, HALO = 384, 32  # blocks of about 4 px
SHORTEST = 1000  # level-0 pixels, or half of a small image
PALEST = 0.27  # the norm of SDA
ROUGHEST = 0.05  # the fine texture of ink, as a share of its darkness; tissue has several times more


def pen_strokes(slide: Slide, overview: Overview, bounds: Window) -> shapely.Geometry:
    """Green ink anywhere, and blue or black ink where it is smooth, as on glass; near `bounds`.

    Losing strongly stained tissue would be worse than counting ink, so a dark patch with texture or a brown rim stays.
    """
    least = max(3, round(3 * len(STROKE) / max(overview.downsample)) | 1)
    shortest = min(SHORTEST, min(slide.shape) / 2) / max(overview.downsample)
    maybe = _long_patches((overview.strength > PALEST).view(np.uint8), least, shortest)
    if maybe.any():  # on most slides nothing is dark for long enough, whatever its colour
        green, solid = _ink_coloured(darkness(overview.pixels, overview.white))
        maybe = _long_patches((green | solid) & ~overview.unscanned, least, shortest)
    if not maybe.any():
        return shapely.Polygon()
    level = slide.level_for(4)
    block = max(1, round(4 / slide.downsample(level)[0]))
    scale = np.multiply(slide.downsample(level), block)
    shape = -(-level.shape[0] // block), -(-level.shape[1] // block)
    edges = grid_edges(shape, SIDE, scale)
    reach = cv2.dilate(maybe, np.ones((2 * least + 3,) * 2, np.uint8))
    places = np.argwhere(overview.share_in(reach, *edges) > 0)
    windows = [Window(y, x, y + SIDE, x + SIDE) for y, x in (places * SIDE).tolist()]
    windows = [each for each in windows if box_of(each, tuple(scale)).intersects(box_of(bounds))]
    found = run_tiles(partial(_strokes_in, level, block, scale, overview.white), windows, len(windows))
    return shapely.union_all(list(found))


def _long_patches(mask: np.ndarray, width: int, length: float) -> np.ndarray:
    """The middles of those patches of a mask that are at least so wide and so long."""
    middles = cv2.erode(mask, np.ones((width, width), np.uint8), borderValue=0)
    outlines, _ = cv2.findContours(middles, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    long = [each for each in outlines if max(cv2.boundingRect(each)[2:]) >= length]
    return np.asarray(middles & cv2.drawContours(np.zeros_like(middles), long, -1, 1, cv2.FILLED))


def _ink_coloured(dark: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of green, and of dark blue or black: the angles of `hue` as inequalities, which cost a tenth as much."""
    first, _, normal = TEXTBOOK["H-DAB"]
    along, across, out = cv2.split(cv2.transform(dark, np.array([first, np.cross(normal, first), normal])))
    flat, slope = cv2.magnitude(along, across), np.tan(np.radians([GREENEST["H-DAB"], 22, -4])).tolist()
    green = (flat > PALEST) & (out > slope[0] * flat)
    return green.view(np.uint8), ((flat > 0.45) & (across < slope[1] * along) & (out > slope[2] * flat)).view(np.uint8)


def _strokes_in(level: Level, block: int, scale: np.ndarray, white: np.ndarray, window: Window) -> shapely.Geometry:
    outer = Window(*(edge * block for edge in window.grown(HALO))).overlap(level.whole)
    dark = darkness(block_means(level.read(outer), block), white)
    green, solid = _ink_coloured(dark)
    ink, solid = cv2.morphologyEx(green, cv2.MORPH_OPEN, MARGIN), cv2.morphologyEx(solid, cv2.MORPH_OPEN, STROKE)
    if solid.any():
        strength, (count, patches) = norm(dark), cv2.connectedComponents(solid)
        roughness = np.abs(strength - cv2.blur(strength, (5, 5))) / np.maximum(strength, 0.1)
        for patch in (patches == label for label in range(1, count)):
            rim = (cv2.dilate(patch.view(np.uint8), MARGIN) > 0) & ~patch & (strength > 0.15)
            if np.median(roughness[patch]) < ROUGHEST and rim.any() and np.mean(hue(dark[rim])[0] > 24) < 0.3:
                ink[patch] = 1
    if not ink.any():
        return shapely.Polygon()
    return outline_of(
        cv2.dilate(ink, MARGIN) > 0, (outer.top // block * scale[0], outer.left // block * scale[1]), scale
    )
