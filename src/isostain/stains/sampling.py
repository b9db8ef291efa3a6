"""Full-resolution crops that stand for a slide's tissue, taken without reading all of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
import shapely

from ..base.errors import IsostainError
from ..slides.level import Level, Window, block_means
from ..slides.raster import bounds_of, box_of, rasterise
from ..slides.regions import Regions
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from .dyes import Stains, darkness, norm
from .glass import Glass, find_glass, flat_blocks
from .ink import ink_blocks
from .overview import COSTLIEST_OVERVIEW, FAINTEST, overview_cost, overview_of, unscanned

BLOCK = 4  # vectors come from the means of 4 × 4 pixels, which hold less noise and fewer JPEG artefacts
CROP = 256
CROPS = 256  # in all, shared among the slides
FEWEST_CROPS = 24  # of each slide
GLASS_CROPS = 12
PIXELS = 100_000  # kept for fitting, and as many again held out
BLOCKS = 150_000
SQUARE = 64  # the side of the chequerboard that parts fitting pixels from held-out ones
FEWEST_BLOCKS = 100
SHARE = 0.2  # tissue is darker than this share of its median
GAP = np.ones((9, 9), np.uint8)  # blocks; paler gaps of this size belong to the tissue around them


@dataclass(frozen=True, eq=False)
class Crop:
    """A window of a slide. The masks have one entry for each block."""

    slide: Slide
    window: Window
    pixels: np.ndarray
    blocks: np.ndarray
    tissue: np.ndarray
    fitting: np.ndarray  # the rest is held out


@dataclass(frozen=True, eq=False)
class Sample:
    """Crops of tissue and the glass around them."""

    crops: Sequence[Crop]
    glass: Glass
    stains: Stains
    name: str

    @cached_property
    def darkness(self) -> np.ndarray:
        """SDA of the tissue blocks that are used for fitting, (n, 3)."""
        blocks = np.concatenate([crop.blocks[crop.tissue & crop.fitting] for crop in self.crops])
        return darkness(thinned(blocks, BLOCKS), self.glass.white)

    @cached_property
    def fitting_pixels(self) -> np.ndarray:
        return self._pixels(held_out=False)

    @cached_property
    def held_out_pixels(self) -> np.ndarray:
        return self._pixels(held_out=True)

    def _pixels(self, held_out: bool) -> np.ndarray:
        """Evenly spread tissue pixels, (n, 3), in the order of their places."""
        places = [np.flatnonzero(crop.tissue & (crop.fitting != held_out)) for crop in self.crops]
        share = min(1, PIXELS / max(1, sum(map(len, places)) * BLOCK**2))
        rng, parts = np.random.default_rng(0), []
        for crop, blocks in zip(self.crops, places, strict=True):
            count = round(len(blocks) * BLOCK**2 * share)
            picks = ((np.arange(count) + rng.random(count)) * len(blocks) * BLOCK**2 / max(count, 1)).astype(int)
            (row, column), (y, x) = (
                divmod(blocks[picks // BLOCK**2], crop.tissue.shape[1]),
                divmod(picks % BLOCK**2, BLOCK),
            )
            height, width = crop.window.shape
            parts.append(crop.pixels[(row * BLOCK + y).clip(0, height - 1), (column * BLOCK + x).clip(0, width - 1)])
        return np.concatenate(parts)

    def part(self, crops: Sequence[Crop]) -> "Sample":
        return Sample(crops, self.glass, self.stains, self.name)


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows, evenly spread."""
    return rows if len(rows) <= most else rows[((np.arange(most) + 0.5) * len(rows) / most).astype(int)]


def sample_tissue(slides: Sequence[Slide], regions: Sequence[Regions], stains: Stains) -> Sample:
    """Sample the slides of one batch. The same slides always give the same crops."""
    name = slides[0].name if len(slides) == 1 else f"the batch of {slides[0].name}"
    count = max(FEWEST_CROPS, CROPS // len(slides))
    reads = [_read_slide(slide, each, count) for slide, each in zip(slides, regions, strict=True)]
    glass = _glass([each for read in reads for each in read], name)
    crops: list[Crop] = []
    for slide, read in zip(slides, reads, strict=True):
        own = glass if len(slides) == 1 else _glass(read, slide.name)
        crops += _tissue_crops(slide, read, (own if own.seen else glass).white, stains)
    if sum(np.count_nonzero(crop.tissue) for crop in crops) < FEWEST_BLOCKS:
        raise _too_little(name)
    if min(sum(np.count_nonzero(crop.tissue & (crop.fitting == side)) for crop in crops) for side in (0, 1)) < 25:
        for crop in crops:  # a speck of tissue can lie in one square
            crop.fitting[:] = np.indices(crop.fitting.shape).sum(axis=0) % 2 == 0
    return Sample(crops, glass, stains, name)


def sample_glass(slide: Slide) -> Glass:
    """The glass alone, as `sample_tissue` finds it, whatever the stains."""
    return _glass(_read_slide(slide, Regions(), CROPS), slide.name)


def _too_little(name: str) -> IsostainError:
    return IsostainError(
        f"Too little tissue in {name}: it is blank, or has under {FEWEST_BLOCKS * BLOCK**2:,} stained pixels. "
        "Choose a larger image or region with stained tissue."
    )


@dataclass(frozen=True, eq=False)
class _Read:
    window: Window
    pixels: np.ndarray
    blocks: np.ndarray
    inside: np.ndarray
    flat: np.ndarray


def _read_slide(slide: Slide, regions: Regions, count: int) -> list[_Read]:
    area = regions.area(slide)
    shapely.prepare(area)
    windows, glass = _choose_windows(slide, area, count)
    read = partial(_read, slide.pyramid[0], area)
    reads = list(run_tiles(read, windows, len(windows), f"Sampling {slide.name}"))
    if sum(np.count_nonzero(each.inside) for each in reads) < FEWEST_BLOCKS:
        raise _too_little(slide.name)
    try:
        inside = [_Read(r.window, r.pixels, r.blocks[r.inside], r.inside, r.flat[r.inside]) for r in reads]
        flat = np.concatenate([each.blocks[each.flat] for each in inside])
        bare = int(np.count_nonzero(np.abs(flat - _glass(inside, slide.name).white).max(axis=1) < 4))
    except IsostainError:
        bare = 0
    if bare < 0.05 * sum(np.count_nonzero(each.inside) for each in reads):  # look further for the glass
        reads += [_read(slide.pyramid[0], shapely.Polygon(), window) for window in glass()]
    return reads


def _read(level: Level, area: shapely.Geometry, window: Window) -> _Read:
    pixels = np.ascontiguousarray(level.read(window))
    blocks = block_means(pixels.astype(np.float32), BLOCK)
    moved = shapely.transform(area & box_of(window.grown(BLOCK)), lambda xy: xy - (window.left, window.top))
    inside = rasterise(moved, Window(0, 0, *blocks.shape[:2]), (BLOCK, BLOCK))
    return _Read(window, pixels, blocks, inside, flat_blocks(blocks))


def _choose_windows(
    slide: Slide, area: shapely.Geometry, count: int
) -> tuple[list[Window], Callable[[], list[Window]]]:
    """Cells of a grid that hold tissue, evenly spread, and a function that finds cells of bare glass."""
    level = slide.pyramid[0]
    side = level.tile[0] if level.tile[0] == level.tile[1] and 128 <= level.tile[0] <= 320 else CROP
    edges_y, edges_x = (np.append(np.arange(0, size, side), size) for size in slide.shape)

    def windows(cells: np.ndarray) -> list[Window]:
        rows, columns = np.divmod(cells, len(edges_x) - 1)
        corners = np.column_stack([edges_y[rows], edges_x[columns], edges_y[rows + 1], edges_x[columns + 1]])
        return [Window(*row) for row in corners.tolist()]

    grid = Window(0, 0, len(edges_y) - 1, len(edges_x) - 1)
    wanted = rasterise(area.buffer(side / 2, cap_style="square", join_style="mitre"), grid, (side, side))
    affordable = overview_cost(slide) <= COSTLIEST_OVERVIEW
    if np.count_nonzero(wanted) > count and affordable:
        overview = overview_of(slide, bounds_of(area))
        tissue = overview.share_in(overview.tissue, edges_y, edges_x)
        dense = wanted & (tissue > 0.1)
        wanted = dense if dense.any() else wanted & (tissue > 0)

    def glass() -> list[Window]:
        if not affordable:
            return windows(_spread(np.flatnonzero(~wanted), 4 * GLASS_CROPS))
        overview = overview_of(slide)
        near_white = np.abs(overview.pixels - overview.white.astype(np.float32)).max(axis=2) < 5
        bare = overview.share_in(near_white, edges_y, edges_x)
        return windows(_spread(np.flatnonzero(~wanted & (bare > 0) & (bare >= 0.8 * bare.max())), GLASS_CROPS))

    return windows(_spread(np.flatnonzero(wanted), count)), glass


def _spread(cells: np.ndarray, count: int) -> np.ndarray:
    """One cell from each of `count` equal runs. A seeded pick in each avoids falling in step with a TMA's grid."""
    if len(cells) <= count:
        return cells
    starts = np.arange(count + 1) * len(cells) // count
    return cells[np.random.default_rng(0).integers(starts[:-1], starts[1:])]


def _glass(reads: Sequence[_Read], name: str) -> Glass:
    colours = np.concatenate([each.blocks.reshape(-1, 3) for each in reads])
    flat = np.concatenate([each.flat.ravel() for each in reads])
    return find_glass(thinned(colours, 60_000), thinned(flat, 60_000), name)


def _tissue_crops(slide: Slide, reads: Sequence[_Read], white: np.ndarray, stains: Stains) -> list[Crop]:
    """Tissue is an area, not a choice of pixels, and its threshold follows the slide's own strength.

    A fixed cut on each pixel would drop more of a paler batch, and so bias the quantiles that are matched.
    """
    reads = [each for each in reads if each.inside.any()]

    def measure(read: _Read) -> tuple[np.ndarray, np.ndarray]:
        dark = darkness(read.blocks, white)
        usable = read.inside & ~unscanned(read.blocks, 16)
        return np.where(usable, cv2.blur(norm(dark) * usable, (5, 5)) + 1e-6, 0), ink_blocks(dark, stains)

    strengths, inks = zip(*run_tiles(measure, reads, len(reads)), strict=True)
    clean = [np.where(ink, 0, strength) for strength, ink in zip(strengths, inks, strict=True)]
    left, before = (sum(np.count_nonzero(each > FAINTEST) for each in maps) for maps in (clean, strengths))
    if left > before / 5:  # otherwise the "ink" is the tissue itself: very dense, or of other stains
        strengths = tuple(clean)
    stained = np.concatenate([each[each > FAINTEST][::7] for each in strengths])
    least = max(FAINTEST, SHARE * float(np.median(stained))) if stained.size else FAINTEST
    crops = []
    for read, strength in zip(reads, strengths, strict=True):
        tissue = (cv2.morphologyEx((strength > least).view(np.uint8), cv2.MORPH_CLOSE, GAP) > 0) & (strength > 0)
        if tissue.any():
            y, x = (
                (np.arange(size) * BLOCK + start) // SQUARE
                for size, start in zip(tissue.shape, read.window, strict=False)
            )
            crops.append(Crop(slide, read.window, read.pixels, read.blocks, tissue, (y[:, None] + x) % 2 == 0))
    return crops
