"""Where on a slide to take crops."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ..slides.level import Window, grid_edges
from ..slides.raster import bounds_of, rasterise
from ..slides.regions import Region
from ..slides.slide import Slide
from .dyes import darkness
from .overview import has_overview, overview_of

CROP = 256
GLASS_CROPS = 12
STRATA = 64
CORE_CROP_UM = 226  # Van Eycke et al. take 500 px at 0.452 µm


class CropPlace(NamedTuple):
    """A window to sample. A core's crop is wholly for fitting or wholly held out; any other is split between both."""

    window: Window
    core: Region | None = None
    fitting: bool | None = None
    coverage: float = 1  # the share of such windows that were picked


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows, evenly spread."""
    return rows if len(rows) <= most else rows[((np.arange(most) + 0.5) * len(rows) / most).astype(int)]


def core_places(slide: Slide, cores: Sequence[Region], count: int) -> list[CropPlace]:
    """The tiled reference of a TMA: a crop left of each core's centre to fit on, and one right of it to check on."""
    most = np.sqrt(count * CROP**2 / len(cores) / 2)
    places = []
    for core in cores:
        centre = core.geometry.centroid
        diameter = 2 * np.sqrt(core.geometry.area / np.pi)
        side = max(4, int(min(most, 0.44 * diameter, CORE_CROP_UM / slide.mpp if slide.mpp else most)))
        top = round(centre.y - side / 2)
        middle = round(centre.x)
        for left in (middle - side, middle):
            window = Window(top, left, top + side, left + side).overlap(slide.pyramid[0].whole)
            if all(window.shape):
                places.append(CropPlace(window, core, left < middle))
    return places


class CropGrid:
    """A grid over a slide, on its stored tiles where they suit, from which crops are picked."""

    def __init__(self, slide: Slide, area: shapely.Geometry) -> None:
        self.slide = slide
        self.area = area
        height, width = slide.pyramid[0].tile
        self.side = height if height == width and 128 <= height <= 320 else CROP
        self.edges = grid_edges(slide.shape, self.side)

    @cached_property
    def inside(self) -> np.ndarray:
        reach = self.area.buffer(self.side / 2, cap_style="square", join_style="mitre")
        return rasterise(reach, Window(0, 0, *(len(each) - 1 for each in self.edges)), (self.side, self.side))

    def of_tissue(self, count: int) -> list[CropPlace]:
        """Evenly spread over how brown and how dark the cells look, so that the sample has the slide's own mix.

        Even places alone can miss the share of positive tissue by a tenth, which a fit would turn into stain.
        """
        if np.count_nonzero(self.inside) <= count or not has_overview(self.slide):
            return self._spread(self.inside, count)
        overview = overview_of(self.slide, bounds_of(self.area))
        tissue = overview.share_in(overview.tissue, *self.edges)
        dense = self.inside & (tissue > 0.1)
        cells = np.flatnonzero(dense if dense.any() else self.inside & (tissue > 0))
        red, _, blue = (each * overview.tissue for each in cv2.split(darkness(overview.pixels, overview.white)))
        brown, dark = (overview.share_in(each, *self.edges).ravel()[cells] for each in (blue - 0.5 * red, red))
        stratum = brown.argsort(kind="stable").argsort() * STRATA // max(1, len(cells))
        ordered = cells[np.lexsort((np.where(stratum % 2, -dark, dark), stratum))]
        return self._places(thinned(ordered, count), len(cells))

    def of_glass(self) -> list[CropPlace]:
        if not has_overview(self.slide):
            return self._spread(~self.inside, 4 * GLASS_CROPS)
        overview = overview_of(self.slide)
        near_white = cv2.inRange(overview.pixels, overview.white - 4.5, overview.white + 4.5) > 0
        bare = overview.share_in(near_white, *self.edges)
        return self._spread((bare > 0) & (bare >= 0.8 * bare.max()), GLASS_CROPS)

    def _spread(self, wanted: np.ndarray, count: int) -> list[CropPlace]:
        """One cell from each of `count` equal runs. A seeded pick avoids falling in step with a TMA's grid."""
        cells = np.flatnonzero(wanted)
        if len(cells) <= count:
            return self._places(cells, len(cells))
        starts = np.arange(count + 1) * len(cells) // count
        return self._places(cells[np.random.default_rng(0).integers(starts[:-1], starts[1:])], len(cells))

    def _places(self, cells: np.ndarray, among: int) -> list[CropPlace]:
        share = len(cells) / max(1, among)
        rows, columns = np.divmod(cells, self.inside.shape[1])
        ys, xs = self.edges
        return [
            CropPlace(Window(*each), coverage=share)
            for each in np.c_[ys[rows], xs[columns], ys[rows + 1], xs[columns + 1]].tolist()
        ]
