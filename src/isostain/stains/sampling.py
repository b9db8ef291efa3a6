"""Full-resolution crops that stand for a slide's tissue, taken without reading all of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np
import shapely

from ..base.errors import IsostainError, Refusal
from ..slides.level import Level, Window, block_means
from ..slides.raster import Pieces, box_of, rasterise
from ..slides.regions import Region, Regions
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from .dyes import Stains, darkness, norm
from .glass import Glass, find_glass, flat_blocks
from .ink import ink_blocks, ink_masks
from .overview import FAINTEST, unscanned
from .places import Cells, Place, core_places, thinned

BLOCK = 4  # vectors come from the means of 4 × 4 pixels, which hold less noise and fewer JPEG artefacts
CROPS = 256  # in all, shared among the slides
FEWEST_CROPS = 16  # of each slide
PIXELS = 100_000  # kept for fitting, and as many again held out
BLOCKS = 150_000
SQUARE = 16  # of the chequerboard that parts fitting pixels from held-out ones; fine, so that both see every nucleus
FEWEST_BLOCKS = 100
KEPT = 2  # samples, of about 70 MB each
SHARE = 0.2  # tissue is darker than this share of its median
GAP = np.ones((9, 9), np.uint8)  # blocks; paler gaps of this size belong to the tissue around them


@dataclass(frozen=True, eq=False)
class Crop:
    """A window of a slide. The masks have one entry for each block."""

    slide: Slide
    pixels: np.ndarray
    blocks: np.ndarray
    tissue: np.ndarray
    fitting: np.ndarray  # the rest is held out
    core: Region | None
    coverage: float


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
        """Evenly spread tissue pixels, (n, 3), in the order of their crops."""
        places = [np.flatnonzero(crop.tissue & (crop.fitting != held_out)) for crop in self.crops]
        share = min(1, PIXELS / max(1, sum(map(len, places)) * BLOCK**2))
        rng, parts = np.random.default_rng(0), []
        for crop, blocks in zip(self.crops, places, strict=True):
            count = round(len(blocks) * BLOCK**2 * share)
            picks = ((np.arange(count) + rng.random(count)) * len(blocks) * BLOCK**2 / max(count, 1)).astype(int)
            row, column = divmod(blocks[picks // BLOCK**2], crop.tissue.shape[1])
            y, x = divmod(picks % BLOCK**2, BLOCK)
            height, width = crop.pixels.shape[:2]
            parts.append(crop.pixels[(row * BLOCK + y).clip(0, height - 1), (column * BLOCK + x).clip(0, width - 1)])
        return np.concatenate(parts)

    @property
    def coverage(self) -> float:
        return len(self.crops) / sum(1 / crop.coverage for crop in self.crops)

    def part(self, crops: Sequence[Crop]) -> "Sample":
        return Sample(crops, self.glass, self.stains, self.name)


_kept: ContextVar[dict[Any, Sample] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing(samples: dict[Any, Sample]) -> Iterator[None]:
    """Inside the block, the last few samples are kept in `samples` and not taken again."""
    token = _kept.set(samples)
    try:
        yield
    finally:
        _kept.reset(token)


def sample_tissue(
    slides: Sequence[Slide], regions: Sequence[Regions], stains: Stains, lenient: bool = False, most: int | None = None
) -> Sample:
    """Sample the slides of one batch, the same way every time. If `lenient`, damaged or dark ones are passed over."""
    if (kept := _kept.get()) is None:
        return _sample(slides, regions, stains, lenient, most)
    key = *((each.token, each.mpp, each.name) for each in slides), *regions, stains, lenient, most
    sample = kept[key] = kept.pop(key) if key in kept else _sample(slides, regions, stains, lenient, most)
    for old in list(kept)[:-KEPT]:
        kept.pop(old, None)
    return sample


def _sample(
    slides: Sequence[Slide], regions: Sequence[Regions], stains: Stains, lenient: bool, most: int | None
) -> Sample:
    name = slides[0].name if len(slides) == 1 else f"the batch of {slides[0].name}"
    count, found = max(FEWEST_CROPS, (most or CROPS) // len(slides)), []
    for slide, each in zip(slides, regions, strict=True):
        with Refusal() as refusal:
            read = _read_slide(slide, each, count)
            found.append((slide, read, _glass(read, slide.name)))
        if refusal.message and not (lenient and (found or slide is not slides[-1])):
            raise IsostainError(refusal.message)
    glass = found[0][2] if len(found) == 1 else _glass([each for _, read, _ in found for each in read], name)
    crops = [
        crop
        for slide, read, own in found
        for crop in _tissue_crops(slide, read, (own if own.seen else glass).white, stains)
    ]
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
    place: Place
    pixels: np.ndarray
    blocks: np.ndarray
    inside: np.ndarray
    flat: np.ndarray


def _read_slide(slide: Slide, regions: Regions, count: int) -> list[_Read]:
    area = regions.area(slide)
    cells = Cells(slide, area)
    cores = [row for row in regions.rows(slide) if row.is_core and not row.problem and row.geometry.area]
    places = core_places(slide, cores, count) if cores else cells.of_tissue(count)
    read = partial(_read, slide.pyramid[0], Pieces(area))
    reads = list(run_tiles(read, places, len(places), f"Sampling {slide.name}", local=True))
    inside = sum(np.count_nonzero(each.inside) for each in reads)
    if inside < FEWEST_BLOCKS:
        raise _too_little(slide.name)
    if _bare_blocks(reads, slide.name) < 0.05 * inside:  # the crops are all tissue, so look further for the glass
        reads += [_read(slide.pyramid[0], Pieces(shapely.Polygon()), place) for place in cells.of_glass()]
    return reads


def _bare_blocks(reads: Sequence[_Read], name: str) -> int:
    try:
        white = _glass(reads, name).white
    except IsostainError:
        return 0
    return int(sum(np.count_nonzero(cv2.inRange(each.blocks, white - 4, white + 4) & each.flat) for each in reads))


def _read(level: Level, area: Pieces, place: Place) -> _Read:
    window = place.window
    pixels = np.ascontiguousarray(level.read(window))
    blocks = block_means(pixels.astype(np.float32), BLOCK)
    near = area.clipped(box_of(window))
    inside = np.ones(blocks.shape[:2], bool)
    if near.area < window.shape[0] * window.shape[1]:
        moved = shapely.transform(near, lambda xy: xy - (window.left, window.top))
        inside = rasterise(moved, Window(0, 0, *blocks.shape[:2]), (BLOCK, BLOCK))
    return _Read(place, pixels, blocks, inside, flat_blocks(blocks))


def _glass(reads: Sequence[_Read], name: str) -> Glass:
    step = 1 + 2 * (sum(each.flat.size for each in reads) // 120_000)
    colours = np.concatenate([each.blocks.reshape(-1, 3)[::step] for each in reads])
    return find_glass(colours, np.concatenate([each.flat.ravel()[::step] for each in reads]), name)


def _tissue_crops(slide: Slide, reads: Sequence[_Read], white: np.ndarray, stains: Stains) -> list[Crop]:
    """Tissue is an area, not a choice of pixels, and its threshold follows the slide's own strength.

    A fixed cut on each pixel would drop more of a paler batch, and so bias the quantiles that are matched.
    """
    reads = [each for each in reads if each.inside.any()]

    def measure(read: _Read) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        dark = darkness(read.blocks, white)
        usable = read.inside & ~unscanned(read.blocks, 16)
        return np.where(usable, cv2.blur(norm(dark) * usable, (5, 5)) + 1e-6, 0), dark, ink_blocks(dark, stains)

    strengths, darks, inks = zip(*run_tiles(measure, reads, len(reads)), strict=True)
    clean = [np.where(ink, 0, strength) for strength, ink in zip(strengths, ink_masks(darks, inks), strict=True)]
    left, before = (sum(np.count_nonzero(each > FAINTEST) for each in maps) for maps in (clean, strengths))
    if left > before / 5:  # otherwise the "ink" is the tissue itself: very dense, or of other stains
        strengths = tuple(clean)
    stained = np.concatenate([each[each > FAINTEST][::7] for each in strengths])
    least = max(FAINTEST, SHARE * float(np.median(stained))) if stained.size else FAINTEST
    crops = []
    for read, strength in zip(reads, strengths, strict=True):
        tissue = (cv2.morphologyEx((strength > least).view(np.uint8), cv2.MORPH_CLOSE, GAP) > 0) & (strength > 0)
        if tissue.any():
            window, core, fitting, coverage = read.place
            y, x = np.indices(tissue.shape, sparse=True)
            squares = ((y * BLOCK + window.top) // SQUARE + (x * BLOCK + window.left) // SQUARE) % 2 == 0
            split = squares if fitting is None else np.full(tissue.shape, fitting)
            crops.append(Crop(slide, read.pixels, read.blocks, tissue, split, core, coverage))
    return crops
