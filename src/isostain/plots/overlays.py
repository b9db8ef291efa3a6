"""What an analysis counted, drawn over pictures of its slide. Nothing here needs a window."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import cv2
import numpy as np
import shapely

from ..scoring.area.kernel import GLASS, NEGATIVE, POSITIVE
from ..scoring.area.scores import PixelRule
from ..scoring.clinical.hot_spot import HotSpot
from ..scoring.her2.overlay import INSET
from ..scoring.nuclei.outlines import Outlines
from ..slides.level import Window, around
from ..slides.raster import bounds_of
from ..slides.regions import Region
from ..slides.slide import Slide
from ..stains.dyes import darkness
from .lettering import LegendEntry
from .slide_picture import SlidePicture

UNCOUNTED = LegendEntry("not counted", (150, 150, 150))
HOT_SPOT = LegendEntry("hot spot", (0, 200, 83))
FINEST_DOTS = 1.5  # µm per pixel; from here on a cell is too small to show as a line
DOT_UM = 5.0
LINE_UM = 0.4
MOST_SAMPLES = 300_000
SAMPLE_PITCH = 12  # level-0 pixels
DARKEST_GLASS = 40  # grey levels under white
DARKER_THAN_GLASS = 12
MARGIN = 0.04  # of a region's size, around it in a picture


class TissueSamples(NamedTuple):
    """Places (y, x in level-0 pixels) where something was counted, and how stained each is."""

    points: np.ndarray
    stain: np.ndarray


@dataclass(frozen=True, eq=False)
class Overlay:
    """A result as it is drawn. This base class draws nothing but the regions.

    Attributes
    ----------
    slide : Slide
        The pixels to show.
    rows : sequence of Region
        What was scored of each region, in the order of the result's table.
    legend : sequence of LegendEntry
    hot_spots : dict
        The hot spot of each row that has one.

    Examples
    --------
    >>> class Darkened(iso.Overlay):
    ...     def draw(self, picture):
    ...         picture.pixels[:] //= 2
    >>> slide = iso.open_slide("Ki67/case-02_a.ome.tif")
    >>> Darkened(slide, iso.Regions().rows(slide)).thumbnail(side=100).shape[1]
    100
    """

    knows_places: ClassVar[bool] = False  # its `samples` need no pixels

    slide: Slide
    rows: Sequence[Region]
    legend: Sequence[LegendEntry] = ()
    hot_spots: Mapping[int, HotSpot] = field(default_factory=dict)

    def draw(self, picture: SlidePicture) -> None:
        """Mark what was counted on a picture of `slide`, at any scale."""

    def samples(self, overview: SlidePicture, rows: Sequence[int]) -> TissueSamples:
        """What is known of some rows without reading more than an overview, to choose typical fields by."""
        sparse = overview.thinned(SAMPLE_PITCH)
        is_tissue, stain = self._tissue_and_stain(sparse.pixels)
        inside = sparse.covered_by(self.rows[index].geometry for index in rows)
        places = np.argwhere(inside if overview.is_blank else inside & is_tissue)
        return TissueSamples((places + 0.5) * sparse.scale + sparse.origin, stain[tuple(places.T)])

    def _tissue_and_stain(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        darkest = 255 - pixels.min(axis=2).astype(np.int16)
        return darkest > min(np.percentile(darkest, 2), DARKEST_GLASS) + DARKER_THAN_GLASS, darkest

    def window_of(self, rows: Sequence[int] | None = None) -> Window:
        """The level-0 window around some rows; the whole slide if nothing is left of them."""
        return window_around(self.slide, self.rows if rows is None else [self.rows[index] for index in rows])

    def thumbnail(self, rows: Sequence[int] | None = None, side: int = 192, overlaid: bool = True) -> np.ndarray:
        """A small picture of some regions.

        Parameters
        ----------
        rows : list of int, optional
            Positions in the result's table. By default all the regions.
        side : int
            The most pixels in either direction.
        overlaid : bool
            False gives the bare tissue.

        Returns
        -------
        (y, x, 3) uint8 array
        """
        picture = SlidePicture.of(self.slide, self.window_of(rows), side)
        if overlaid:
            self.draw(picture)
        return picture.pixels


def window_around(slide: Slide, regions: Sequence[Region]) -> Window:
    """The level-0 window that shows some regions with a margin; the whole slide if they are empty."""
    whole = slide.pyramid[0].whole
    windows = [bounds_of(each.geometry) for each in regions if not each.geometry.is_empty]
    window = around(windows)
    window = window.grown(math.ceil(MARGIN * max(window.shape))).overlap(whole)
    return window if windows and all(window.shape) else whole


@dataclass(frozen=True, eq=False, kw_only=True)
class AreaOverlay(Overlay):
    """The pixels that an area score took for stained, and for unstained nuclei."""

    SHOWN: ClassVar = {
        POSITIVE: LegendEntry("stained area", (232, 50, 30)),
        NEGATIVE: LegendEntry("unstained nuclei", (30, 100, 232)),
    }

    rule: PixelRule
    legend: Sequence[LegendEntry] = tuple(SHOWN.values())

    @cached_property
    def _scored(self) -> shapely.STRtree:
        return shapely.STRtree([row.geometry for row in self.rows if not row.problem])

    def draw(self, picture: SlidePicture) -> None:
        """A shrunken picture is sorted by its own averaged pixels, so it only resembles what was counted."""
        if picture.is_blank:
            return
        scored = picture.covered_by(self._scored.geometries[self._scored.query(picture.box)])
        classes = self.rule(picture.pixels)[0] * scored
        for value, entry in self.SHOWN.items():
            mask = classes == value
            inner = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
            picture.tint(inner, entry.colour, 0.3)
            picture.tint(mask & ~inner, entry.colour, 0.8)

    def _tissue_and_stain(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The amount of chromogen is used, since unlike a threshold it averages as the pixels do."""
        profile = self.rule.profile
        chromogen = darkness(pixels, profile.white) @ profile.unmixing[:, 1].astype(np.float32)
        return self.rule(pixels)[0] != GLASS, chromogen


@dataclass(frozen=True, eq=False, kw_only=True)
class CellOverlay(Overlay):
    """Cells in the colours of their grades.

    Attributes
    ----------
    outlines : Outlines
    grades : (n,) uint8 array
        Positions in `legend`, whose last entry is for the cells that were not counted.
    members : list of arrays
        For each row, the positions of the cells that were counted in it.
    stained : (n, 24) bool array, optional
        Only these parts of each outline are drawn. A cell of grade 0 then gets a dot.
    """

    knows_places: ClassVar[bool] = True

    outlines: Outlines
    grades: np.ndarray
    members: Sequence[np.ndarray]
    stained: np.ndarray | None = None

    @cached_property
    def _shown_as(self) -> np.ndarray:
        shown = np.full(len(self.grades), len(self.legend) - 1, np.uint8)
        for members in self.members:
            shown[members] = self.grades[members]
        return shown

    def draw(self, picture: SlidePicture) -> None:
        reach = self.outlines.reach
        cells = self.outlines.inside(*np.add(picture.bounds, [-reach, -reach, reach, reach]))
        shown = self._shown_as[cells]
        mpp = picture.scale[1] * (picture.slide_mpp or 1)
        if mpp >= FINEST_DOTS:
            self._draw_dots(picture, cells, shown, DOT_UM / mpp)
            return
        width = max(1, round(LINE_UM / mpp))
        if self.stained is None:
            corners = picture.placed(self.outlines.corners(cells))
            for value, entry in enumerate(self.legend):
                picture.draw_lines(corners[shown == value], entry.colour, width)
            return
        has_lines = (shown > 0) & (shown < len(self.legend) - 1)
        self._draw_dots(picture, cells[~has_lines], shown[~has_lines], DOT_UM / 2 / mpp)
        self._draw_arcs(picture, cells[has_lines], shown[has_lines], self.stained[cells[has_lines]], width)

    def _draw_arcs(
        self, picture: SlidePicture, cells: np.ndarray, shown: np.ndarray, stained: np.ndarray, width: int
    ) -> None:
        centres = self.outlines.centres[cells, None]
        corners = picture.placed(centres + INSET * (self.outlines.corners(cells) - centres))
        segments = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2)
        drawn = stained & np.roll(stained, 1, axis=1)
        for value, entry in enumerate(self.legend):
            picture.draw_lines(segments[drawn & (shown[:, None] == value)], entry.colour, width, closed=False)

    def _draw_dots(self, picture: SlidePicture, cells: np.ndarray, shown: np.ndarray, diameter: float) -> None:
        """Where several cells share a pixel the last one shows, so no grade looks commoner than it is."""
        places = np.floor(picture.placed(self.outlines.centres[cells])).astype(int)
        seen = ((places >= 0) & (places < picture.shape)).all(axis=1)
        labels = np.zeros(picture.shape, np.uint8)
        labels[tuple(places[seen].T)] = shown[seen] + 1
        side = max(1, round(diameter))
        labels = cv2.dilate(labels, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
        for value, entry in enumerate(self.legend, 1):
            picture.tint(labels == value, entry.colour, 0.85)

    def samples(self, overview: SlidePicture, rows: Sequence[int]) -> TissueSamples:
        cells = np.concatenate([self.members[index] for index in rows])
        if not len(cells):
            return super().samples(overview, rows)
        cells = cells[:: 1 + len(cells) // MOST_SAMPLES]
        grades = self.grades[cells]
        return TissueSamples(self.outlines.centres[cells], grades if self.stained is not None else grades > 0)
