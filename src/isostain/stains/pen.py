"""The pen strokes on a slide, as areas that no analysis counts."""

from functools import partial

import cv2
import numpy as np
import shapely

from ..slides.level import Level, Window, block_means
from ..slides.raster import outline_of
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from .dyes import darkness, hue, norm
from .ink import GREENEST, MARGIN, STROKE
from .overview import Overview

SIDE, HALO = 384, 32  # blocks of about 4 px
ROUGHEST = 0.05  # the fine texture of ink, as a share of its darkness; tissue has several times more


def pen_strokes(slide: Slide, overview: Overview) -> shapely.Geometry:
    """Green ink anywhere, and blue or black ink where it is smooth, as on glass.

    Losing strongly stained tissue would be worse than counting ink, so a dark patch with texture or a brown rim stays.
    """
    brown, green = np.zeros((2, *overview.strength.shape), np.float32)
    strong = overview.strength > 0.3
    brown[strong], green[strong] = hue(darkness(overview.pixels[strong], overview.white))
    maybe = (strong & (green > GREENEST["H-DAB"])) | ((overview.strength > 0.45) & (brown < 22) & (green > -4))
    least = max(1, round(0.7 * 4 * len(STROKE) / max(overview.downsample)))
    maybe = cv2.erode(maybe.view(np.uint8), np.ones((least, least), np.uint8), borderValue=0)
    level = slide.level_for(4)
    block = max(1, round(4 / slide.downsample(level)[0]))
    scale = np.multiply(slide.downsample(level), block)
    shape = -(-level.shape[0] // block), -(-level.shape[1] // block)
    edges = [np.append(np.arange(0, size, SIDE), size) * by for size, by in zip(shape, scale, strict=True)]
    reach = cv2.dilate(maybe, np.ones((2 * least + 3,) * 2, np.uint8))
    places = np.argwhere(overview.share_in(reach, *edges) > 0) if maybe.any() else np.empty((0, 2), int)
    windows = [Window(y, x, y + SIDE, x + SIDE) for y, x in (places * SIDE).tolist()]
    found = run_tiles(partial(_strokes_in, level, block, scale, overview.white), windows, len(windows))
    return shapely.union_all(list(found))


def _strokes_in(level: Level, block: int, scale: np.ndarray, white: np.ndarray, window: Window) -> shapely.Geometry:
    outer = Window(*(edge * block for edge in window.grown(HALO))).overlap(level.whole)
    dark = darkness(block_means(level.read(outer), block), white)
    strength, around = norm(dark), cv2.blur(dark, (5, 5))
    brown, green = hue(around)
    ink = cv2.morphologyEx(((norm(around) > 0.3) & (green > GREENEST["H-DAB"])).view(np.uint8), cv2.MORPH_OPEN, MARGIN)
    solid = ((strength > 0.45) & (brown < 22) & (green > -4)).view(np.uint8)
    count, patches = cv2.connectedComponents(cv2.morphologyEx(solid, cv2.MORPH_OPEN, STROKE))
    roughness = np.abs(strength - cv2.blur(strength, (5, 5))) / np.maximum(strength, 0.1)
    for patch in (patches == label for label in range(1, count)):
        rim = (cv2.dilate(patch.view(np.uint8), MARGIN) > 0) & ~patch & (strength > 0.15)
        if np.median(roughness[patch]) < ROUGHEST and rim.any() and np.mean(brown[rim] > 24) < 0.3:
            ink[patch] = 1
    return outline_of(
        cv2.dilate(ink, MARGIN) > 0, (outer.top // block * scale[0], outer.left // block * scale[1]), scale
    )
