"""Full-resolution crops that stand for a slide's tissue, taken without reading all of it."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np

from ..base.errors import IsostainError, Refusal
from ..slides.regions import Region, Regions
from ..slides.runner import run_slides
from ..slides.slide import Slide
from .cloud import ColourCloud, cloud_of
from .crops import BLOCK, FEWEST_BLOCKS, RawCrop, SlideCrops, glass_of, read_crops, too_little_tissue
from .dyes import darkness, norm
from .glass import Glass
from .layout_making import SampledArea
from .looks import WrongStains, check_look, stray_masks
from .overview import FAINTEST
from .places import thinned
from .stain_sets import StainChoice, StainSet, stain_set

CROPS = 256  # in all, shared among the slides
FEWEST_CROPS = 16  # of each slide
PIXELS = 100_000  # kept for fitting, and as many again held out
BLOCKS = 150_000
CHECKED_BLOCKS = 30_000
SQUARE = 16  # of the chequerboard that parts fitting pixels from held-out ones; fine, so that both see every nucleus
KEPT = 2  # samples, of about 70 MB each
SHARE = 0.2  # tissue is darker than this share of its median
GAP = np.ones((9, 9), np.uint8)  # blocks; paler gaps of this size belong to the tissue around them


@dataclass(frozen=True, eq=False)
class TissueCrop:
    """A window of a slide, under the glass of its batch. The masks have one entry for each block."""

    slide: Slide
    pixels: np.ndarray
    blocks: np.ndarray
    tissue: np.ndarray
    stray: np.ndarray  # a rare colour, which sets no vector
    fitting: np.ndarray  # the rest is held out
    core: Region | None
    coverage: float


@dataclass(frozen=True, eq=False)
class TissueSample:
    """Crops of tissue and the glass around them.

    `strays` has the name and fault of each slide with other stains, and `areas` what was sampled of the others.
    """

    crops: Sequence[TissueCrop]
    glass: Glass
    stains: StainSet
    name: str
    strays: tuple[tuple[str, str], ...] = ()
    areas: tuple[SampledArea, ...] = ()

    @cached_property
    def darkness(self) -> np.ndarray:
        """SDA of the tissue blocks that vectors are estimated from, (n, 3)."""
        return _darkness([crop.blocks[crop.tissue & crop.fitting & ~crop.stray] for crop in self.crops], self.glass)

    @cached_property
    def tissue_darkness(self) -> np.ndarray:
        """The same of all the tissue."""
        return _darkness([crop.blocks[crop.tissue] for crop in self.crops], self.glass)

    @cached_property
    def cloud(self) -> ColourCloud:
        return cloud_of(self.darkness, self.glass.white, self.stains, self.name)

    @cached_property
    def of_each_slide(self) -> "list[TissueSample]":
        groups: dict[Slide, list[TissueCrop]] = {}
        for crop in self.crops:
            groups.setdefault(crop.slide, []).append(crop)
        return [TissueSample(crops, self.glass, self.stains, slide.name) for slide, crops in groups.items()]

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
        rng = np.random.default_rng(0)
        parts = []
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

    def part(self, crops: Sequence[TissueCrop]) -> "TissueSample":
        return TissueSample(crops, self.glass, self.stains, self.name)


def _darkness(blocks: Sequence[np.ndarray], glass: Glass) -> np.ndarray:
    return darkness(thinned(np.concatenate(blocks), BLOCKS), glass.white)


_kept: ContextVar[dict[Any, TissueSample] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing(samples: dict[Any, TissueSample]) -> Iterator[None]:
    """Inside the block, the last few samples are kept in `samples` and not taken again."""
    token = _kept.set(samples)
    try:
        yield
    finally:
        _kept.reset(token)


def sample_tissue(
    slides: Sequence[Slide], regions: Sequence[Regions], stains: StainChoice, lenient: bool = False
) -> TissueSample:
    """Sample the slides of one batch, the same way every time. If `lenient`, damaged or dark ones are passed over."""
    if (kept := _kept.get()) is None:
        return _sample(slides, regions, stain_set(stains), lenient)
    key = *((each.token, each.mpp, each.name) for each in slides), *regions, stain_set(stains), lenient
    kept[key] = kept.pop(key) if key in kept else _sample(slides, regions, stain_set(stains), lenient)
    sample = kept[key]
    for old in list(kept)[:-KEPT]:
        kept.pop(old, None)
    return sample


def sample_to_check(slide: Slide, stains: StainSet, white: np.ndarray, count: int) -> TissueSample:
    """A few crops of one slide. `white` is its batch's glass, which serves if it shows none of its own."""
    return _merged([read_crops(slide, Regions(), count, white)], stains, slide.name, lenient=False)


def sample_glass(slide: Slide) -> Glass:
    """The glass alone, as `sample_tissue` finds it, whatever the stains."""
    return read_crops(slide, Regions(), CROPS).glass


def _sample(slides: Sequence[Slide], regions: Sequence[Regions], stains: StainSet, lenient: bool) -> TissueSample:
    name = slides[0].name if len(slides) == 1 else f"the batch of {slides[0].name}"
    count = max(FEWEST_CROPS, CROPS // len(slides))
    names = [slide.name for slide in slides]
    named = [
        slide.replace(name=f"{slide.name} (number {number})") if names.count(slide.name) > 1 else slide
        for number, slide in enumerate(slides, start=1)
    ]
    found = []
    results = run_slides(partial(_crops_or_problem, count), list(zip(named, regions, strict=True)))
    for number, result in enumerate(results, start=1):
        if isinstance(result, SlideCrops):
            found.append(result)
        elif not (lenient and (found or number < len(slides))):
            raise IsostainError(result)
    return _merged(found, stains, name, lenient)


def _crops_or_problem(count: int, sampled: tuple[Slide, Regions]) -> SlideCrops | str:
    slide, regions = sampled
    with Refusal() as refusal:
        return read_crops(slide, regions, count)
    return refusal.message


def _merged(slides: Sequence[SlideCrops], stains: StainSet, name: str, lenient: bool) -> TissueSample:
    """The crops of a batch under one glass. Slides of other stains are left out if `lenient`, or if they are few."""
    glass = _batch_glass(slides, name)
    kept: list[tuple[SlideCrops, list[TissueCrop]]] = []
    strays = []
    for slide in slides:
        try:
            kept.append((slide, _tissue_crops(slide, _white_of(slide, glass), stains)))
        except WrongStains as error:
            strays.append((slide.slide.name, str(error)))
    if strays and len(kept) <= (0 if lenient else len(strays)):
        raise WrongStains(strays[0][1])
    if strays:
        glass = _batch_glass([slide for slide, _ in kept], name)
    crops = [_under_glass(crop, slide, glass.white) for slide, own in kept for crop in own]
    if sum(np.count_nonzero(crop.tissue) for crop in crops) < FEWEST_BLOCKS:
        raise too_little_tissue(name)
    areas = tuple(SampledArea(slide.slide, slide.area, _white_of(slide, glass)) for slide, own in kept if own)
    if min(sum(np.count_nonzero(crop.tissue & (crop.fitting == side)) for crop in crops) for side in (0, 1)) < 25:
        for crop in crops:  # a speck of tissue can lie in one square
            crop.fitting[:] = np.indices(crop.fitting.shape).sum(axis=0) % 2 == 0
    return TissueSample(crops, glass, stains, name, tuple(strays), areas)


def _white_of(slide: SlideCrops, batch_glass: Glass) -> np.ndarray:
    return (slide.glass if slide.glass.seen else batch_glass).white


def _batch_glass(slides: Sequence[SlideCrops], name: str) -> Glass:
    """The median of the slides that show bare glass, or else a light one of their palest gaps."""
    if len(slides) == 1:
        return slides[0].glass
    if bare := [slide.glass.white for slide in slides if slide.shows_glass]:
        return Glass(np.median(bare, axis=0), True)
    if gaps := [slide.glass.white for slide in slides if slide.glass.seen]:  # tissue can only darken them
        return Glass(np.quantile(gaps, 0.75, axis=0, method="lower"), True)
    return glass_of([crop for slide in slides for crop in slide.crops], name)


def _under_glass(crop: TissueCrop, slide: SlideCrops, white: np.ndarray) -> TissueCrop:
    """The crop as it would be if its slide had the batch's glass."""
    own = slide.glass.white if slide.shows_glass else slide.lighting.glass
    if own is None or np.abs(white - own).max() < 0.5 or not slide.lighting.overrules(white):
        return crop
    gains = (white / own).astype(np.float32)
    table = np.rint(np.arange(256)[:, None] * gains).clip(0, 255).astype(np.uint8)
    return dataclasses.replace(crop, pixels=cv2.LUT(crop.pixels, table[None]), blocks=crop.blocks * gains)


def _tissue_crops(slide: SlideCrops, white: np.ndarray, stains: StainSet) -> list[TissueCrop]:
    """The crops that hold tissue. A slide of other stains is refused."""
    raws = [each for each in slide.crops if each.inside.any()]
    darks = [darkness(each.blocks, white) for each in raws]
    tissues = _tissue_masks(raws, darks)
    tissue = np.concatenate([dark[mask] for dark, mask in zip(darks, tissues, strict=True)])
    check_look(thinned(tissue, CHECKED_BLOCKS), stains, slide.slide.name)
    crops = []
    for raw, mask, stray in zip(raws, tissues, stray_masks(darks, tissues, stains), strict=True):
        if mask.any():
            window, core, fitting, coverage = raw.place
            y, x = np.ogrid[: mask.shape[0], : mask.shape[1]]
            squares = ((y * BLOCK + window.top) // SQUARE + (x * BLOCK + window.left) // SQUARE) % 2 == 0
            split = squares if fitting is None else np.full(mask.shape, fitting)
            crops.append(TissueCrop(slide.slide, raw.pixels, raw.blocks, mask, stray, split, core, coverage))
    return crops


def _tissue_masks(raws: Sequence[RawCrop], darks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Tissue is an area, not a choice of pixels, and its threshold follows the slide's own strength.

    A fixed cut on each pixel would drop more of a paler batch, and so bias the quantiles that are matched.
    """
    strengths = [
        np.where(raw.inside, cv2.blur(norm(dark) * raw.inside, (5, 5)) + 1e-6, 0)
        for raw, dark in zip(raws, darks, strict=True)
    ]
    stained = np.concatenate([each[each > FAINTEST][::7] for each in strengths])
    least = max(FAINTEST, SHARE * float(np.median(stained))) if stained.size else FAINTEST
    return [
        (cv2.morphologyEx((each > least).view(np.uint8), cv2.MORPH_CLOSE, GAP) > 0) & (each > 0) for each in strengths
    ]
