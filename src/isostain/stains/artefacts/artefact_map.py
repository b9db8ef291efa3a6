"""The artefact map of a slide, which every profile and score leaves out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import shapely

from ...base.caches import RecentValues
from ...slides.geojson import region_features
from ...slides.level import Window, cells_of
from ...slides.raster import IndexedArea, bounds_of, box_of, rasterise, reach_of, union_of
from ...slides.region_sources import RegionsLike, as_regions
from ...slides.regions import Region, Regions
from ...slides.runner import run_tiles
from ...slides.slide import Slide
from ...slides.sources import Source, as_slide
from ..lighting import evenly_lit
from .search import HALO, KINDS, POOL, ArtefactSearch, SearchedSection

if TYPE_CHECKING:
    import pandas as pd

SHARE_COLUMN = "artefact_percent"
MOST_LOST = 50  # percent of a region's tissue
SECTION = 768  # squares; about 6 mm
SMALL_SECTION = 64
CROP_SECTION = 16

recent_searches: RecentValues[dict[Window, SearchedSection]] = RecentValues(32)  # the sections of each scan


@dataclass(frozen=True, eq=False)
class ArtefactMap:
    """What lies on a slide besides stained tissue.

    Attributes
    ----------
    areas : dict of str to shapely geometry
        In level-0 pixels, x first, for each kind that was found: unscanned (fill, black corners, a dark surround), ink,
        dirt (smudges, a coverslip's edge), fold, and speck (carbon, dust). What the user keeps is not in them.
    table : DataFrame
        A row for each kind: kind, pieces, area_px and area_mm2.
    regions : Regions
        The same areas as exclusions.

    Examples
    --------
    >>> pixels = np.array(iso.open_slide("control A.ome.tif").levels[-1])
    >>> pixels[:40] = 0  # a strip that the scanner left out
    >>> "unscanned" in iso.find_artefacts(pixels, mpp=4).areas
    True
    """

    slide: Slide
    sections: Sequence[SearchedSection]
    square: tuple[float, float]  # level-0 pixels in one of the sections' squares
    kept: shapely.Geometry

    def _less_kept(self, parts: Sequence[shapely.Geometry]) -> shapely.Geometry:
        area = union_of(parts) if parts else shapely.Polygon()
        return area if self.kept.is_empty else area - self.kept

    @cached_property
    def areas(self) -> dict[str, shapely.Geometry]:
        found = {
            kind: self._less_kept([each.areas[kind] for each in self.sections if kind in each.areas]) for kind in KINDS
        }
        return {kind: area for kind, area in found.items() if not area.is_empty}

    @cached_property
    def _all(self) -> IndexedArea:
        return IndexedArea(union_of(self.areas.values()) if self.areas else shapely.Polygon())

    @cached_property
    def _over_tissue(self) -> IndexedArea:
        return IndexedArea(
            self._less_kept([each.over_tissue for each in self.sections if not each.over_tissue.is_empty])
        )

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [(kind, shapely.get_num_geometries(area), area.area) for kind, area in self.areas.items()]
        table = pd.DataFrame(rows, columns=["kind", "pieces", "area_px"])
        return table.assign(area_mm2=table.area_px * (self.slide.mpp or math.nan) ** 2 / 1e6)

    @property
    def regions(self) -> Regions:
        items = tuple(Region(name=kind, geometry=area, excluded=True) for kind, area in self.areas.items())
        return Regions(items=items, image=self.slide.shape)

    def features(self) -> Iterator[dict[str, object]]:
        """An annotation for each kind, which QuPath ignores in its measurements."""
        return region_features(self.regions)

    def mask(self, window: Window, block: int = 1) -> np.ndarray:
        """Which blocks of `block` × `block` pixels of a level-0 window lie under an artefact."""
        blocks = cells_of(Window(0, 0, *window.shape), block)
        near = self._all.clipped(box_of(window.grown(block))) if self.areas else shapely.Polygon()
        if near.is_empty:
            return np.zeros(blocks.shape, bool)
        return rasterise(shapely.transform(near, lambda xy: xy - (window.left, window.top)), blocks, (block, block))

    def cut(self, row: Region) -> Region:
        """A region less its artefacts, with the share of its tissue that they hide, and no score if that is most."""
        if row.problem or row.geometry.is_empty:
            return row.replace(details=row.details | {SHARE_COLUMN: None})
        if not self._all.area.intersects(row.geometry):
            return row.replace(details=row.details | {SHARE_COLUMN: 0.0})
        rest = row.geometry - self._all.near(row.geometry)
        lost = _area_in(self._over_tissue.near(row.geometry), row.geometry)
        covered = row.geometry.area - rest.area - _area_in(self.areas.get("unscanned"), row.geometry)
        if covered > row.geometry.area / 2:  # so much that the tissue's outline is hidden too
            lost = covered
        percent = round(100 * lost / (lost + self._tissue_in(rest)), 2) if lost else 0.0
        problem = f"artefacts hide {percent:.0f} % of the tissue" if percent > MOST_LOST else ""
        return row.replace(geometry=rest, details=row.details | {SHARE_COLUMN: percent}, problem=problem)

    def _tissue_in(self, area: shapely.Geometry) -> float:
        """In level-0 pixels."""
        if area.is_empty:
            return 0
        block = POOL * self.square[0], POOL * self.square[1]
        reach = reach_of(area, block)
        squares = 0
        for section in self.sections:
            top = section.window.top // POOL
            left = section.window.left // POOL
            whole = Window(top, left, top + section.tissue.shape[0], left + section.tissue.shape[1])
            if all((part := reach.overlap(whole)).shape):
                near = shapely.clip_by_rect(area, *box_of(part.grown(1), block).bounds)
                squares += int(section.tissue[part.within(whole)][rasterise(near, part, block)].sum())
        return min(squares * math.prod(self.square), area.area)


def _area_in(area: shapely.Geometry | None, region: shapely.Geometry) -> float:
    if area is None or area.is_empty:
        return 0
    return float(area.area if region.covers(area) else (area & region).area)


def pooled_share(table: "pd.DataFrame") -> dict[str, float]:
    """The share that artefacts hide in the scored regions of a table together; empty if the table does not say."""
    if SHARE_COLUMN not in table or table[SHARE_COLUMN].isna().all():
        return {}
    shares = table[SHARE_COLUMN].astype(float)
    left = next((table[name].astype(float) for name in ("tissue_px", "cells") if name in table), None)
    if left is None or not left[shares < 100].sum():
        return {SHARE_COLUMN: round(float(shares.mean()), 2)}
    whole = (left / (1 - shares / 100))[shares < 100]
    return {SHARE_COLUMN: round(float((whole * shares).sum() / whole.sum()), 2)}


def find_artefacts(source: Source, regions: RegionsLike | None = None, mpp: float | None = None) -> ArtefactMap:
    """Map the ink, folds, carbon, dirt and unscanned areas of a slide.

    Every profile and score makes this map by itself and leaves out what it marks; call this to see it. It is made from
    the scan, also when `source` is a normalised view of it.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    regions : regions, optional
        Only their surroundings are searched. Areas given as ``combine_regions(slide, keep=…)`` are never marked.
    mpp : float, optional
        µm per pixel, where the source does not state it. Without any, sizes are judged as if it were 0.5.

    Returns
    -------
    ArtefactMap
        The areas of each kind of artefact.

    Examples
    --------
    >>> artefacts = iso.find_artefacts("Ki67/case-02_a.ome.tif")
    >>> list(artefacts.table.columns)
    ['kind', 'pieces', 'area_px', 'area_mm2']
    """
    slide = as_slide(source, mpp)
    given = as_regions(regions, slide)
    return artefacts_of(slide, given.rows(slide), given.kept_area)


def artefacts_of(slide: Slide, rows: Sequence[Region], kept: shapely.Geometry) -> ArtefactMap:
    """A map that covers the regions that can be scored."""
    return artefacts_in(slide, [bounds_of(row.geometry) for row in rows if not row.obstacle], kept)


def artefacts_in(slide: Slide, wanted: Sequence[Window], kept: shapely.Geometry) -> ArtefactMap:
    """A map that covers some level-0 windows. No part of a scan is searched twice."""
    scan = slide
    while scan.origin:
        scan = scan.origin[0]
    search = ArtefactSearch.of(evenly_lit(scan).replace(mpp=slide.mpp))
    windows = _windows(search, wanted)
    known = recent_searches.get((search.coarse.level.token, search.scale), dict)
    missing = [each for each in windows if each not in known]
    work = partial(search.section, on_threads=len(missing) == 1)
    task = f"Looking for artefacts in {slide.name}" if missing else None
    known.update(zip(missing, run_tiles(work, missing, len(missing), task), strict=True))
    return ArtefactMap(slide, [known[each] for each in windows], search.scale, kept)


def _windows(search: ArtefactSearch, wanted: Sequence[Window]) -> list[Window]:
    """The sections that hold the wanted windows.

    They lie on a fixed grid, so that the map is the same whatever asks for it. Only on a large slide with no small
    level, where a section costs as much as scoring it, are small windows searched by themselves.
    """
    squares = [_squares_of(each, search.scale).overlap(search.whole) for each in wanted]
    squares = [each for each in squares if all(each.shape)]
    height, width = (HALO * math.ceil(size / HALO / max(1, round(size / SECTION))) for size in search.whole.shape)
    sections = _tiles_over(squares, height, width, search.whole)
    if search.is_cheap or not squares or 16 * _size(squares) > _size(sections):
        return sections
    side = CROP_SECTION if max(max(each.shape) for each in squares) <= 2 * CROP_SECTION else SMALL_SECTION
    return _tiles_over(squares, side, side, search.whole)


def _squares_of(window: Window, scale: tuple[float, float]) -> Window:
    top, left, bottom, right = np.divide(window, scale * 2).tolist()
    return Window(int(top), int(left), math.ceil(bottom), math.ceil(right))


def _tiles_over(windows: Sequence[Window], height: int, width: int, whole: Window) -> list[Window]:
    return sorted({tile.overlap(whole) for each in windows for *_, tile in each.tiles(height, width)})


def _size(windows: Sequence[Window]) -> int:
    return sum(math.prod(each.shape) for each in windows)
