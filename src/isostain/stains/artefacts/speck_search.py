"""A close look at the places where a speck may lie, and at no more of them than needed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ...slides.level import Window, around
from .binned import Binned
from .specks import Specks, find_specks
from .squares import labelled

# Squares of about 8 µm.
MARGIN = 2
GROUP = 16  # the places in one such block are read together
DISTRICT = 96  # the places in one such block are judged together
PROBES = 3  # the rest of a district is looked at only if most of its likeliest places hold specks
CRUSHED = 1.2  # SDA; stain is seldom deeper than this
LIKE = 0.65  # the likeness that is worth a probe


class SpeckPlace(NamedTuple):
    """A crop of the fine pixels that may hold a speck."""

    crop: Window
    likeness: float
    group: tuple[int, int]


class SpeckCrop(NamedTuple):
    """What a crop of the fine pixels holds."""

    crop: Window
    specks: Specks | None

    @property
    def is_sure(self) -> bool:
        return self.specks is not None and bool(self.specks.sure.any())


@dataclass(frozen=True, eq=False)
class SpeckSearch:
    """`fine` is the scan at about 0.5 µm per pixel, and `square` the level-0 pixels in a square, down and across."""

    fine: Binned
    square: tuple[float, float]
    white: np.ndarray

    def outlines(self, likeness: np.ndarray, window: Window) -> Iterator[shapely.Geometry]:
        """The specks in a window of squares, given how much each seems to hold one.

        A doubtful speck counts only where many around it are beyond doubt. The black nuclei of a grey stain
        have edges with a little colour, and a few by chance have none; where such edges are the rule, only opaque
        specks count.
        """
        for places in self._districts(likeness, window):
            looks = [each for place in places[:PROBES] if place.likeness > LIKE for each in self._look([place])]
            if sum(each.is_sure for each in looks) >= PROBES - 1:
                # Carbon is as black throughout, which sets it apart from the greyest nuclei.
                least = 0.72 * min(each.specks.depth for each in looks if each.specks and each.is_sure)
                groups: dict[tuple[int, int], list[SpeckPlace]] = {}
                for place in places[len(looks) :]:
                    groups.setdefault(place.group, []).append(place)
                looks += [each for group in groups.values() for each in self._look(group, least)]
            sure = sum(each.is_sure for each in looks)
            has_carbon = sure >= PROBES and sure >= 0.4 * sum(each.specks is not None for each in looks)
            found = [(crop, specks) for crop, specks in looks if specks]
            has_grey_stain = sum(specks.tinted - specks.colourless for _, specks in found) > 0
            for crop, specks in found:
                if has_grey_stain:
                    mask = specks.opaque
                elif has_carbon:
                    mask = specks.likely
                else:
                    mask = specks.sure
                yield from _polygons(mask, crop, self.fine.scale)

    def _districts(self, likeness: np.ndarray, window: Window) -> list[list[SpeckPlace]]:
        """The places of each district, the likeliest first."""
        if likeness.max() <= LIKE:
            return []
        likely = likeness > LIKE / 2
        labels, boxes = labelled(likely)
        best = np.zeros(len(boxes), np.float32)
        np.maximum.at(best, labels[likely], likeness[likely])
        boxes += np.tile(window[:2], 2)
        wide = np.add(boxes, (-MARGIN, -MARGIN, MARGIN, MARGIN))
        crops = np.rint(wide * np.tile(np.divide(self.square, self.fine.scale), 2)).astype(int).tolist()
        districts: dict[tuple[int, int], list[SpeckPlace]] = {}
        for label in np.argsort(-best, kind="stable")[:-1].tolist():
            top, left = boxes[label, :2].tolist()
            place = SpeckPlace(Window(*crops[label]), best[label], (top // GROUP, left // GROUP))
            districts.setdefault((top // DISTRICT, left // DISTRICT), []).append(place)
        # Some scanners turn strong DAB so black that its edge has no colour either.
        crushed = Counter(map(tuple, ((np.argwhere(likeness < -CRUSHED) + window[:2]) // DISTRICT).tolist()))
        return [
            places
            for district, places in districts.items()
            if crushed[district] < max(3, sum(place.likeness > LIKE for place in places) / 2)
        ]

    def _look(self, places: list[SpeckPlace], least_depth: float = 0) -> list[SpeckCrop]:
        whole = self.fine.whole
        crops = [place.crop.overlap(whole) for place in places]
        outer = around(crops)
        pixels = self.fine.read(outer)
        return [SpeckCrop(crop, find_specks(pixels[crop.within(outer)], self.white, least_depth)) for crop in crops]


def _polygons(mask: np.ndarray, crop: Window, scale: tuple[float, float]) -> Iterator[shapely.Geometry]:
    """The patches of a crop's mask as polygons of few corners, since a slide may have a hundred thousand."""
    for outline in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        for corners in (cv2.approxPolyDP(outline, 1.2, closed=True)[:, 0], cv2.convexHull(outline)[:, 0]):
            if len(corners) > 2 and (polygon := _placed(corners, crop, scale)).is_valid:
                yield polygon
                break


def _placed(corners: np.ndarray, crop: Window, scale: tuple[float, float]) -> shapely.Polygon:
    return shapely.Polygon(np.add(corners, (crop.left + 0.5, crop.top + 0.5)) * scale[::-1])
