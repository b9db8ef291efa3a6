"""What an area score counted, as lazy label images."""

from collections.abc import Sequence

import numpy as np
import shapely

from ...base.values import digest
from ...slides.level import Level, Window
from ...slides.raster import box_of, rasterise, reach_of
from ...slides.regions import Region
from ...slides.slide import Slide
from .scores import PixelRule, classes_of


class RegionLabels(Level):
    """Each region's position in a list, from 1, at the size of one of a slide's levels."""

    dtype = np.dtype(np.uint32)
    bands = ()

    def __init__(self, slide: Slide, level: Level, rows: Sequence[Region], token: str) -> None:
        self.shape = level.shape
        self.tile = level.tile
        self.downsample = slide.downsample(level)
        self.tree = shapely.STRtree([None if row.problem else row.geometry for row in rows])
        self.token = digest("region labels", self.shape, token)

    def read(self, window: Window) -> np.ndarray:
        labels = np.zeros(window.shape, self.dtype)
        for index in sorted(self.tree.query(box_of(window, self.downsample)).tolist(), reverse=True):
            geometry = self.tree.geometries[index]
            part = reach_of(geometry, self.downsample).overlap(window)
            near = shapely.clip_by_rect(geometry, *box_of(part.grown(2), self.downsample).bounds)
            labels[part.within(window)][rasterise(near, part, self.downsample)] = index + 1
        return labels


class ClassLabels(Level):
    """Positive, negative and other tissue within the regions. Coarse levels sort their own averaged pixels."""

    bands = ()

    def __init__(self, level: Level, rule: PixelRule, regions: RegionLabels) -> None:
        self.level = level
        self.rule = rule
        self.regions = regions
        self.shape = level.shape
        self.tile = level.tile
        self.token = digest(level.token, rule.token, regions.token)

    def read(self, window: Window) -> np.ndarray:
        inside = self.regions.read(window) > 0
        return classes_of(self.level, self.rule, window) * inside if inside.any() else inside.view(np.uint8)


def region_labels(slide: Slide, rows: Sequence[Region]) -> list[RegionLabels]:
    token = digest([row.token for row in rows])
    return [RegionLabels(slide, level, rows, token) for level in slide.pyramid]


def class_labels(slide: Slide, rows: Sequence[Region], rule: PixelRule) -> list[ClassLabels]:
    return [
        ClassLabels(*each)
        for each in zip(slide.pyramid, [rule] * len(slide.pyramid), region_labels(slide, rows), strict=True)
    ]
