"""Which tiles of a slide an analysis must visit: those with tissue inside its regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import shapely

from ..base.errors import IsostainError
from ..slides.level import Level, Window, grid_edges, in_blocks
from ..slides.raster import Pieces, bounds_of, box_of, outline_of, rasterise, reach_of
from ..slides.regions import Region, Regions
from ..slides.slide import Slide
from .glass import NEIGHBOURS, Glass
from .overview import FAINTEST, Overview, has_overview, overview_of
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

    def cropped(self, part: Part, block: int) -> tuple[Window, np.ndarray | None]:
        """The whole blocks of the window that a part reaches, and which of their pixels are its own; None for all."""
        if part.geometry is None or part.geometry.is_empty:
            return self.window if part.geometry is None else Window(0, 0, 0, 0), None
        window = in_blocks(reach_of(part.geometry, self.downsample), block).overlap(self.window)
        return window, rasterise(part.geometry, window, self.downsample)


@dataclass(frozen=True, eq=False)
class UsableTissue:
    """A slide's regions, less unscanned areas and pen strokes, with a map of where tissue may be."""

    slide: Slide
    regions: Regions

    @cached_property
    def overview(self) -> Overview | None:
        return overview_of(self.slide) if has_overview(self.slide) else None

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
        edges = grid_edges(level.shape, side, downsample)
        wanted = np.ones((len(edges[0]) - 1, len(edges[1]) - 1), bool)
        if self.overview and self.glass:
            maybe = cv2.dilate((self.overview.strength > FAINTEST / 2).view(np.uint8), NEIGHBOURS)
            wanted = self.overview.share_in(maybe, *edges) > 0
        found: dict[tuple[int, int], Tile] = {}
        for index, region in enumerate(self.rows):
            if region.problem or region.geometry.is_empty:
                continue
            shapely.prepare(region.geometry)
            pieces = Pieces(region.geometry) if shapely.get_num_coordinates(region.geometry) > MOST_POINTS else None
            for row, column, square in reach_of(region.geometry, downsample).overlap(level.whole).tiles(side, side):
                window = square.overlap(level.whole)
                if wanted[row, column] and region.geometry.intersects(box := box_of(window, downsample)):
                    whole = region.geometry.covers(box)
                    near = None if whole else region.geometry
                    if near and pieces:
                        near = pieces.clipped(box.buffer(2).envelope)
                    found.setdefault((row, column), Tile(window, downsample, [])).parts.append(Part(index, near))
        return [found[place] for place in sorted(found)]


def region_table(rows: Sequence[Region]) -> "pd.DataFrame":
    """The columns that every table of regions starts with: the name, then details such as a core's case."""
    import pandas as pd

    return pd.DataFrame([{"region": row.name, **row.details} for row in rows])
