"""Reading the crops of one slide, with its glass. This is all the reading that a profile needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely

from ..base.errors import IsostainError
from ..slides.level import Level, Window, block_means
from ..slides.raster import IndexedArea, bounds_of, box_of, rasterise, union_of
from ..slides.regions import Regions
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from .artefacts.artefact_map import ArtefactMap, artefacts_in
from .cloud import TooLittleColour
from .glass import Glass, find_glass, flat_blocks, require_brightfield
from .lighting import Lighting, evenly_lit, lighting_of, own_glass
from .overview import has_overview
from .places import CropGrid, CropPlace, core_places

BLOCK = 4  # vectors come from the means of 4 × 4 pixels, which hold less noise and fewer JPEG artefacts
FEWEST_BLOCKS = 100


@dataclass(frozen=True, eq=False)
class RawCrop:
    """A window's pixels and block means, with the blocks that are inside the regions and those that are flat."""

    place: CropPlace
    pixels: np.ndarray
    blocks: np.ndarray
    inside: np.ndarray
    flat: np.ndarray


@dataclass(frozen=True, eq=False)
class SlideCrops:
    """The crops of a slide under even light. `area` is what they stand for, less ink, folds and dirt."""

    slide: Slide
    area: shapely.Geometry
    crops: list[RawCrop]
    glass: Glass
    lighting: Lighting

    @property
    def shows_glass(self) -> bool:
        """Whether its glass is bare, and not a gap in tissue."""
        return self.glass.seen and self.lighting.has_bare_glass


def read_crops(scan: Slide, regions: Regions, count: int, batch_white: np.ndarray | None = None) -> SlideCrops:
    """About `count` crops of the tissue in some regions. With `batch_white`, no crops of glass are needed."""
    slide = evenly_lit(scan)
    area = regions.area(slide)
    grid = CropGrid(slide, area)
    cores = [row for row in regions.rows(slide) if row.is_core and not row.problem and row.geometry.area]
    places = core_places(slide, cores, count) if cores else grid.of_tissue(count)
    artefacts = artefacts_in(slide, [place.window for place in places], regions.kept_area)
    if not cores and not has_overview(slide) and "unscanned" in artefacts.areas:  # the crops were placed blindly
        artefacts = artefacts_in(slide, [bounds_of(area)], regions.kept_area)
        if (scanned := area - artefacts.areas.get("unscanned", shapely.Polygon())).area:
            grid = CropGrid(slide, scanned)
            places = grid.of_tissue(count)
    read = partial(_read, slide.pyramid[0], IndexedArea(area), artefacts)
    crops = list(run_tiles(read, places, len(places), f"Sampling {slide.name}", local=True))
    inside = sum(np.count_nonzero(each.inside) for each in crops)
    if inside < FEWEST_BLOCKS:
        if artefacts.areas:  # a black image is all unscanned
            glass_of(crops, slide.name)
        raise too_little_tissue(slide.name)
    if batch_white is not None:
        if lighting_of(scan).glass is None:
            require_brightfield(np.concatenate([each.blocks[::4, ::4].reshape(-1, 3) for each in crops]), slide.name)
        return SlideCrops(slide, area, crops, Glass(own_glass(scan, batch_white), True), lighting_of(scan))
    if _bare_blocks(crops, slide.name) < 0.05 * inside:  # the crops are all tissue, so look further for the glass
        crops += [
            _read(slide.pyramid[0], IndexedArea(shapely.Polygon()), artefacts, place) for place in grid.of_glass()
        ]
    glass = glass_of(crops, slide.name)
    if marked := [each for kind, each in artefacts.areas.items() if kind != "speck"]:
        area -= union_of(marked)
    return SlideCrops(slide, area, crops, glass, lighting_of(scan))


def crops_of_area(slide: Slide, area: shapely.Geometry, count: int) -> list[RawCrop]:
    """Up to `count` crops of an area, however small it is."""
    places = CropGrid(slide, area).of_tissue(count)
    artefacts = artefacts_in(slide, [place.window for place in places], area)
    return [_read(slide.pyramid[0], IndexedArea(area), artefacts, place) for place in places]


def glass_of(crops: Sequence[RawCrop], name: str) -> Glass:
    step = 1 + 2 * (sum(each.flat.size for each in crops) // 120_000)
    colours = np.concatenate([each.blocks.reshape(-1, 3)[::step] for each in crops])
    return find_glass(colours, np.concatenate([each.flat.ravel()[::step] for each in crops]), name)


def too_little_tissue(name: str) -> TooLittleColour:
    return TooLittleColour(
        f"Too little tissue in {name}: it is blank, or has under {FEWEST_BLOCKS * BLOCK**2:,} stained pixels. "
        "Choose a larger image or region with stained tissue."
    )


def _bare_blocks(crops: Sequence[RawCrop], name: str) -> int:
    try:
        white = glass_of(crops, name).white
    except IsostainError:
        return 0
    return int(sum(np.count_nonzero(cv2.inRange(each.blocks, white - 4, white + 4) & each.flat) for each in crops))


def _read(level: Level, area: IndexedArea, artefacts: ArtefactMap, place: CropPlace) -> RawCrop:
    window = place.window
    pixels = np.ascontiguousarray(level.read(window))
    blocks = block_means(pixels.astype(np.float32), BLOCK)
    near = area.clipped(box_of(window))
    inside = np.ones(blocks.shape[:2], bool)
    if near.area < window.shape[0] * window.shape[1]:
        moved = shapely.transform(near, lambda xy: xy - (window.left, window.top))
        inside = rasterise(moved, Window(0, 0, *blocks.shape[:2]), (BLOCK, BLOCK))
    inside &= ~artefacts.mask(window, BLOCK)
    return RawCrop(place, pixels, blocks, inside, flat_blocks(blocks))
