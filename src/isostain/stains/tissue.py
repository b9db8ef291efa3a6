"""Which tiles of a slide an analysis must visit: those with tissue inside its regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import shapely

from ..base.errors import IsostainError
from ..slides.level import Level, Window
from ..slides.raster import bounds_of, box_of, outline_of, rasterise
from ..slides.regions import Region, Regions
from ..slides.slide import Slide
from .glass import NEIGHBOURS, Glass
from .overview import COSTLIEST_OVERVIEW, FAINTEST, Overview, overview_cost, overview_of
from .pen import pen_strokes

if TYPE_CHECKING:
    import pandas as pd

MOST_POINTS = 500  # a tile gets only its own piece of a longer outline


class Part(NamedTuple):
    """What a region has of a tile. `geometry` is None where it has all of it."""

    row: int
    geometry: shapely.Geometry | None


class Tile(NamedTuple):
    """A window of a level and the regions that reach into it."""

    window: Window
    downsample: tuple[float, float]
    parts: list[Part]

    def mask(self, part: Part) -> np.ndarray | None:
        """The pixels of the window that belong to a part; None for all."""
        return None if part.geometry is None else rasterise(part.geometry, self.window, self.downsample)


@dataclass(frozen=True, eq=False)
class Survey:
    """A slide's regions, less unscanned areas and pen strokes, with a map of where tissue may be."""

    slide: Slide
    regions: Regions

    @cached_property
    def overview(self) -> Overview | None:
        """None for a large slide with no pyramid, where a small picture would cost as much as the analysis."""
        return overview_of(self.slide) if overview_cost(self.slide) <= COSTLIEST_OVERVIEW else None

    @cached_property
    def glass(self) -> Glass | None:
        """The slide's own glass, if it shows any."""
        try:
            return self.overview.glass if self.overview and self.overview.glass.seen else None
        except IsostainError:
            return None

    @cached_property
    def rows(self) -> list[Region]:
        """One region for each row of the result's table."""
        unusable = []
        if self.overview and self.overview.unscanned.any():
            unusable.append(outline_of(self.overview.unscanned, scale=self.overview.downsample))
        if self.overview and self.glass:
            wanted = [each.geometry for each in self.regions.items if not each.excluded and not each.geometry.is_empty]
            bounds = bounds_of(shapely.GeometryCollection(wanted)) if wanted else self.slide.pyramid[0].whole
            unusable.append(pen_strokes(self.slide, self.overview, bounds))
        left_out = (Region(name="unusable", geometry=each, excluded=True) for each in unusable if not each.is_empty)
        return self.regions.replace(items=(*self.regions.items, *left_out)).rows(self.slide)

    def tiles(self, level: Level, side: int) -> list[Tile]:
        """The squares of a level that hold tissue and meet a region, row by row."""
        downsample = self.slide.downsample(level)
        edges = [
            np.append(np.arange(0, size, side), size) * by for size, by in zip(level.shape, downsample, strict=True)
        ]
        wanted = np.ones((len(edges[0]) - 1, len(edges[1]) - 1), bool)
        if self.overview and self.glass:
            maybe = cv2.dilate((self.overview.strength > FAINTEST / 2).view(np.uint8), NEIGHBOURS)
            wanted = self.overview.share_in(maybe, *edges) > 0
        found: dict[tuple[int, int], Tile] = {}
        for index, region in enumerate(self.rows):
            if region.problem or region.geometry.is_empty:
                continue
            shapely.prepare(region.geometry)
            top, left, bottom, right = np.divide(bounds_of(region.geometry), downsample * 2)
            reach = Window(int(top), int(left), int(bottom) + 1, int(right) + 1).overlap(level.whole)
            for row, column, square in reach.tiles(side, side):
                window = square.overlap(level.whole)
                if wanted[row, column] and region.geometry.intersects(box := box_of(window, downsample)):
                    whole = region.geometry.covers(box)
                    near = None if whole else region.geometry
                    if near and shapely.get_num_coordinates(near) > MOST_POINTS:
                        near = shapely.clip_by_rect(near, *box.buffer(2).bounds)
                    found.setdefault((row, column), Tile(window, downsample, [])).parts.append(Part(index, near))
        return [found[place] for place in sorted(found)]


def region_table(rows: Sequence[Region]) -> "pd.DataFrame":
    """The columns that every table of regions starts with: the name, then details such as a core's case."""
    import pandas as pd

    return pd.DataFrame([{"region": row.name, **row.details} for row in rows])
