"""The labelling index (LI) and the quick score (QS) of regions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from ...base.values import Value, digest
from ...slides.geojson import scored_features
from ...slides.level import Level, Window, around, in_blocks
from ...slides.region_sources import RegionsLike, as_regions
from ...slides.regions import Region
from ...slides.runner import run_tiles
from ...slides.slide import Slide
from ...slides.sources import Source, as_slide
from ...stains.measuring import ready_to_score, require_counterstain
from ...stains.overview import FAINTEST
from ...stains.profile import Profile
from ...stains.tissue import TissueTile, UsableTissue, region_table
from .kernel import BLOCK, UNIT, classify, packed_table

FEWEST_PIXELS = 1000
LEAST_OF_A_CORE = 0.005  # mm², about 50 cells; it matters where a core is cut down to its tumour


class Thresholds(Value):
    """How pixels are sorted, in log10 SDA units of the target batch.

    Examples
    --------
    >>> scores = iso.score_area("Ki67/case-02_a.ome.tif", thresholds=iso.Thresholds(mode="nuclear", dab=0.25))
    """

    mode: Literal["tissue", "nuclear"] = Field(
        "tissue", title="Share of", description="LI is a share of all the tissue, or of the area of the nuclei."
    )
    dab: float = Field(
        0.2, ge=0, le=3, title="Positive above DAB", description="A positive pixel has more DAB than this."
    )
    factor: float = Field(
        1.0,
        ge=0,
        le=20,
        title="DAB ÷ haematoxylin",
        description="It also has this many times more DAB than haematoxylin.",
    )
    haematoxylin: float = Field(
        0.15, ge=0, le=3, title="Nucleus above H", description="A negative nucleus has more haematoxylin than this."
    )
    tissue: float = Field(0.015, ge=0, le=1, title="Tissue above", description="Paler pixels are glass.")
    least_tissue: float = Field(
        10.0,
        ge=0,
        le=100,
        title="Least tissue (%)",
        description="A TMA core with less of its area in tissue gets no score.",
    )

    @property
    def share_of(self) -> str:
        return "nuclei" if self.mode == "nuclear" else "tissue"


@dataclass(frozen=True, eq=False)
class PixelRule:
    """Sorts pixels into glass, positive, negative nucleus and other tissue, by a profile from `ready_to_score`."""

    profile: Profile
    thresholds: Thresholds

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        limit = self.thresholds
        block = max(FAINTEST, limit.tissue)
        limits = [*np.multiply([block, limit.tissue, limit.dab, limit.haematoxylin], UNIT), limit.factor]
        return packed_table(self.profile.amount_table), np.array(limits, np.float32)

    def __call__(self, pixels: np.ndarray, mask: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The class of each pixel of a tile, and the counts that `classify` gives."""
        classes = np.ones(pixels.shape[:2], np.uint8) if mask is None else mask.astype(np.uint8)
        return classes, classify(np.ascontiguousarray(pixels).reshape(len(pixels), -1), *self._tables, classes)

    @property
    def token(self) -> str:
        return digest(self.profile.token, self.thresholds.token)


@dataclass(frozen=True, eq=False)
class AreaScores:
    """LI and QS for each region.

    Attributes
    ----------
    table : DataFrame
        region, its details, artefact_percent, li (percent), qs, share_of (tissue or nuclei), mean_dab, tissue_px,
        positive_px, negative_px, tissue_mm2, and a note that says why a region has no score.

    Examples
    --------
    >>> scores = iso.score_area("Ki67/case-02_a.ome.tif")
    >>> path = iso.write_geojson(scores, "area.geojson")
    """

    table: pd.DataFrame
    slide: Slide
    rows: list[Region]
    rule: PixelRule

    def features(self) -> Iterable[dict[str, object]]:
        """QuPath annotations, for `write_geojson`."""
        return scored_features(self.rows, self.table)


def score_area(
    source: Source,
    regions: RegionsLike | None = None,
    profile: Profile | None = None,
    thresholds: Thresholds | Mapping[str, object] | None = None,
    mpp: float | None = None,
) -> AreaScores:
    """Score the DAB-positive area of each region, from full-resolution pixels.

    LI is the positive share of the tissue (or of the nuclei), in percent. QS is LI ÷ 100 × the positives' mean DAB.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    regions : regions, optional
        Cores or drawn regions; all the tissue by default.
    profile : Profile, optional
        By default the profile that the slide was normalised to, or else its own.
    thresholds : Thresholds or dict, optional
        How pixels are sorted into positive, negative and glass. Amounts are in log10 SDA.
    mpp : float, optional
        µm per pixel, for the area in mm² and the sizes of artefacts.

    Returns
    -------
    AreaScores
        Its table has LI (percent) and QS for each region.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> scores = iso.score_area("Ki67/case-02_a.ome.tif", thresholds={"mode": "nuclear", "dab": 0.25})
    >>> scores.table.share_of.tolist()
    ['nuclei']
    """
    slide, profile = ready_to_score(as_slide(source, mpp), profile)
    usable = UsableTissue(slide, as_regions(regions, slide))
    rule = PixelRule(profile, thresholds if isinstance(thresholds, Thresholds) else Thresholds(**thresholds or {}))
    if rule.thresholds.mode == "nuclear":
        require_counterstain(profile, slide.name)
    level = slide.pyramid[0]
    tiles = usable.tiles(level, level.aligned(512))
    counts = np.zeros((len(usable.rows), 4), np.int64)
    for found in run_tiles(partial(_count, level, rule), tiles, len(tiles), f"Scoring {slide.name}"):
        for row, count in found:
            counts[row] += count
    return AreaScores(_table(usable.rows, counts, rule.thresholds, slide.mpp), slide, usable.rows, rule)


def classes_of(level: Level, rule: PixelRule, window: Window) -> np.ndarray:
    """The class of each pixel of any window."""
    blocks = in_blocks(window, BLOCK).overlap(level.whole)
    return rule(level.read(blocks))[0][window.within(blocks)]


def _count(level: Level, rule: PixelRule, tile: TissueTile) -> list[tuple[int, np.ndarray]]:
    parts = [(part.row, *tile.cropped(part, BLOCK)) for part in tile.parts]
    parts = [each for each in parts if all(each[1].shape)]
    pixels = level.read(outer := around([window for _, window, _ in parts]))
    return [(row, rule(pixels[window.within(outer)], mask)[1]) for row, window, mask in parts]


def _table(rows: list[Region], counts: np.ndarray, thresholds: Thresholds, mpp: float | None) -> pd.DataFrame:
    tissue, positive, negative, dab = counts.T
    base = positive + negative if thresholds.mode == "nuclear" else tissue
    notes = [_why_not(*each, thresholds, mpp) for each in zip(rows, tissue.tolist(), base.tolist(), strict=True)]
    scored = np.where([not note for note in notes], base, np.nan)
    return region_table(rows).assign(
        li=100 * positive / scored,
        qs=dab / UNIT / scored,
        share_of=thresholds.share_of,
        mean_dab=dab / UNIT / np.where((positive > 0) & (scored > 0), positive, np.nan),
        tissue_px=tissue,
        positive_px=positive,
        negative_px=negative,
        tissue_mm2=tissue * (mpp or np.nan) ** 2 / 1e6,
        note=notes,
    )


def _why_not(region: Region, tissue: int, base: int, thresholds: Thresholds, mpp: float | None) -> str:
    if region.obstacle:
        return region.obstacle
    if tissue < FEWEST_PIXELS:
        return f"too little tissue: {tissue} px"
    share = 100 * tissue / region.geometry.area
    if region.is_core and share < thresholds.least_tissue:
        return f"too little tissue: {share:.1f} % of the core"
    if region.is_core and mpp and tissue * mpp**2 < LEAST_OF_A_CORE * 1e6:
        return f"too little tissue: {tissue * mpp**2 / 1e6:.4f} mm²"
    return f"too few nuclei: {base} px" if base < FEWEST_PIXELS / 2 else ""
