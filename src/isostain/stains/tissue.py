"""Which tiles of a slide an analysis must visit: those with tissue inside its regions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import shapely

from ..base.errors import IsostainError
from ..slides.level import Level, Window, around, grid_edges, in_blocks
from ..slides.raster import box_of, rasterise, reach_of
from ..slides.regions import Region, Regions
from ..slides.slide import Slide
from .artefacts.artefact_map import ArtefactMap, artefacts_of
from .glass import NEIGHBOURS, Glass
from .overview import FAINTEST, Overview, has_overview, overview_of

if TYPE_CHECKING:
    import pandas as pd

MOST_POINTS = 500  # a tile gets only its own piece of a longer outline


class RegionPart(NamedTuple):
    """What a region has of a tile. `geometry` is None where it has all of it."""

    row: int
    geometry: shapely.Geometry | None


class TissueTile(NamedTuple):
    """A window of a level and the regions that reach into it."""

    window: Window
    downsample: tuple[float, float]
    parts: list[RegionPart]

    def cropped(self, part: RegionPart, block: int) -> tuple[Window, np.ndarray | None]:
        """The whole blocks of the window that a part reaches, and which of their pixels are its own; None for all."""
        if part.geometry is None or part.geometry.is_empty:
            return self.window if part.geometry is None else Window(0, 0, 0, 0), None
        window = in_blocks(reach_of(part.geometry, self.downsample), block).overlap(self.window)
        return window, rasterise(part.geometry, window, self.downsample)


@dataclass(frozen=True, eq=False)
class UsableTissue:
    """A slide's regions, less its artefacts, with a map of where tissue may be."""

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
    def artefacts(self) -> ArtefactMap:
        return artefacts_of(self.slide, self._whole_rows, self.regions.kept_area)

    @cached_property
    def _whole_rows(self) -> list[Region]:
        return self.regions.rows(self.slide)

    @cached_property
    def rows(self) -> list[Region]:
        """One region for each row of the result's table, less its artefacts, whose share is among its details."""
        return [self.artefacts.cut(row) for row in self._whole_rows]

    def tiles(self, level: Level, side: int) -> list[TissueTile]:
        """The squares of a level that hold tissue and meet a region, row by row."""
        downsample = self.slide.downsample(level)
        edges = grid_edges(level.shape, side, downsample)
        wanted = np.ones((len(edges[0]) - 1, len(edges[1]) - 1), bool)
        if self.overview and self.glass:
            maybe = cv2.dilate((self.overview.strength > FAINTEST / 2).view(np.uint8), NEIGHBOURS)
            wanted = self.overview.share_in(maybe, *edges) > 0
        found: dict[tuple[int, int], TissueTile] = {}
        for index, region in enumerate(self.rows):
            if region.problem or region.geometry.is_empty:
                continue
            reach = reach_of(region.geometry, downsample).overlap(level.whole)
            squares = [each for each in reach.tiles(side, side) if wanted[each[0], each[1]]]
            windows = [square.overlap(level.whole) for *_, square in squares]
            for (row, column, _), window, piece in zip(
                squares, windows, _pieces(region.geometry, windows, downsample), strict=True
            ):
                if piece is None or not piece.is_empty:
                    found.setdefault((row, column), TissueTile(window, downsample, [])).parts.append(
                        RegionPart(index, piece)
                    )
        return [found[place] for place in sorted(found)]


def _pieces(
    area: shapely.Geometry, windows: Sequence[Window], downsample: tuple[float, float]
) -> Iterator[shapely.Geometry | None]:
    """What an area has of each window, which come row by row: None for all of it."""
    shapely.prepare(area)
    is_long = shapely.get_num_coordinates(area) > MOST_POINTS
    for _, line in groupby(windows, lambda window: window.top):
        row = list(line)
        bounds = np.multiply(row, downsample * 2)[:, [1, 0, 3, 2]]
        boxes = shapely.box(*bounds.T)
        strip = shapely.clip_by_rect(area, *box_of(around(row).grown(3), downsample).bounds) if is_long else area
        for box, met, whole in zip(bounds, shapely.intersects(area, boxes), shapely.covers(area, boxes), strict=True):
            if whole:
                yield None
            elif not met:
                yield shapely.Polygon()
            else:
                yield shapely.clip_by_rect(strip, *np.add(box, (-2, -2, 2, 2))) if is_long else area


def region_table(rows: Sequence[Region]) -> "pd.DataFrame":
    """The columns that every table of regions starts with: the name, then details such as a core's case."""
    import pandas as pd

    return pd.DataFrame([{"region": row.name, **row.details} for row in rows])
