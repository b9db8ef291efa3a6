"""Cells' membranes as a lazy picture and as QuPath objects."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from ...base.values import digest
from ...slides.geojson import feature
from ...slides.level import Level, Window
from ...slides.slide import Slide
from ..nuclei.outlines import Outlines

COLOURS = {"unstained": (90, 120, 220), "faint": (240, 220, 40), "moderate": (250, 140, 20), "intense": (220, 20, 40)}
FINEST_FILLED = 1.5  # µm per pixel; from here on a cell is too small to show as a line
INSET = 0.85  # lines are drawn inside the membrane, so that it and the neighbour's line stay visible


class _MembraneLevel(Level):
    dtype, bands = np.dtype(np.uint8), ()

    def __init__(self, slide: Slide, like: Level, cells: tuple[Outlines, np.ndarray, np.ndarray], token: str) -> None:
        self.outlines, self.stained, self.classes = cells
        self.shape, self.downsample, self.token = like.shape, slide.downsample(like), digest(token, like.shape)
        self.mpp = (slide.mpp or 1) * self.downsample[1]

    def read(self, window: Window) -> np.ndarray:
        if self.mpp >= FINEST_FILLED:
            return np.maximum(self.outlines.paint(window, self.downsample, self.classes), 1) - 1  # unstained is clear
        reach = int(self.outlines.reach / min(self.downsample)) + 3
        near = self.outlines.inside(*np.multiply(window.grown(reach), self.downsample * 2))
        outer = window.grown(2 * reach)  # a line that is clipped would be drawn differently
        centres = self.outlines.centres[near, None]
        corners = np.floor((centres + INSET * (self.outlines.corners(near) - centres)) / self.downsample) - outer[:2]
        lines = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2)[..., ::-1].astype(np.int32)
        drawn = self.stained[near] & np.roll(self.stained[near], 1, axis=1)
        picture = np.zeros(outer.shape, np.uint8)
        for value in (1, 2, 3):
            some = np.ascontiguousarray(lines[drawn & (self.classes[near, None] == value)])
            cv2.polylines(picture, list(some), False, value, 2 if self.mpp < 0.35 else 1)
        return picture[window.within(outer)]


def membrane_pyramid(slide: Slide, outlines: Outlines, stained: np.ndarray, classes: np.ndarray) -> tuple[Level, ...]:
    """The stained part of each membrane in its cell's class, at the size of each of the slide's levels."""
    token = digest(slide.token, classes.tobytes(), np.packbits(stained).tobytes(), outlines.centres[:1000].tobytes())
    return tuple(_MembraneLevel(slide, level, (outlines, stained, classes), token) for level in slide.pyramid)


def cell_features(outlines: Outlines, table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    rows = zip(table["class"], table.completeness, table.intensity, strict=True)
    for index, (name, completeness, intensity) in enumerate(rows):
        outline = shapely.Polygon(outlines.corners(slice(index, index + 1))[0, :, ::-1])
        values = {"Membrane completeness": round(completeness, 3), "Membrane DAB OD mean": round(intensity, 4)}
        yield feature(outline, None, "detection", (name, COLOURS[name]), values)
