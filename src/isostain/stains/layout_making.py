"""Drawing a slide's layout from its overview."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ..slides.level import Window
from ..slides.raster import bounds_of, rasterise
from ..slides.slide import Slide
from .dyes import darkness, norm
from .layout import TissueLayout
from .overview import FAINTEST, has_overview, overview_of

SIDE = 128


class SampledArea(NamedTuple):
    """The part of a slide that a profile stands for, and the glass around it."""

    slide: Slide
    area: shapely.Geometry
    white: np.ndarray


def layout_of(sampled: SampledArea, unmixing: np.ndarray, side: int = SIDE) -> TissueLayout | None:
    """The layout of the tissue in an area; None if the slide has no overview, or no tissue there."""
    slide, area, white = sampled
    if area.is_empty or not has_overview(slide):
        return None
    overview = overview_of(slide, bounds_of(shapely.set_precision(area.envelope, 0.01)))  # less rounding errors
    moved = shapely.transform(area, lambda xy: xy - overview.origin[::-1])
    dark = darkness(overview.pixels, white)
    tissue = cv2.blur(norm(dark), (3, 3)) > FAINTEST
    tissue &= rasterise(moved, Window(0, 0, *tissue.shape), overview.downsample)
    if not tissue.any():
        return None
    left, top, width, height = cv2.boundingRect(tissue.view(np.uint8))
    within = Window(top, left, top + height, left + width).slices
    amounts = cv2.transform(dark[within], unmixing.T[:2])
    inside = tissue[within].astype(np.float32)
    maps = cv2.merge([inside, *(each * inside for each in cv2.split(amounts))])
    scale = min(1, side / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    cells = cv2.resize(maps, size, interpolation=cv2.INTER_AREA).reshape(-1, 3).clip(0)
    cell_px = overview.downsample[1] / scale
    return TissueLayout(
        width=size[0],
        cells=np.rint(255 * cells / np.maximum(cells.max(axis=0), 1e-6)),
        cell_px=round(cell_px, 4),
    )
