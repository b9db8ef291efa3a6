"""The stained membranes of cells as a lazy picture."""

import cv2
import numpy as np

from ...base.values import digest
from ...slides.level import Level, Window
from ...slides.slide import Slide
from ..nuclei.outlines import Outlines

# None of them is near brown, and they stay apart for readers who confuse red with green.
COLOURS = {"faint": (30, 70, 255), "moderate": (0, 235, 255), "intense": (255, 60, 255)}
FINEST_FILLED = 1.5  # µm per pixel; from here on a cell is too small to show as a line
INSET = 0.85  # lines are drawn inside the membrane, so that it and the neighbour's line stay visible
LINE_UM = 0.9


class _MembraneLevel(Level):
    dtype = np.dtype(np.uint8)
    bands = ()

    def __init__(self, slide: Slide, like: Level, cells: tuple[Outlines, np.ndarray, np.ndarray], token: str) -> None:
        self.outlines, self.stained, self.classes = cells
        self.shape = like.shape
        self.downsample = slide.downsample(like)
        self.token = digest(token, like.shape)
        self.mpp = (slide.mpp or 1) * self.downsample[1]

    def read(self, window: Window) -> np.ndarray:
        if self.mpp >= FINEST_FILLED:
            return np.maximum(self.outlines.paint(window, self.downsample, self.classes), 1) - 1  # unstained is clear
        width = max(1, round(LINE_UM / self.mpp))
        reach = int(self.outlines.reach / min(self.downsample)) + width + 2
        near = self.outlines.inside(*np.multiply(window.grown(reach), self.downsample * 2))
        outer = window.grown(2 * reach)  # a line that is clipped would be drawn differently
        centres = self.outlines.centres[near, None]
        corners = np.floor((centres + INSET * (self.outlines.corners(near) - centres)) / self.downsample) - outer[:2]
        lines = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2)[..., ::-1].astype(np.int32)
        drawn = self.stained[near] & np.roll(self.stained[near], 1, axis=1)
        picture = np.zeros(outer.shape, np.uint8)
        for value in (1, 2, 3):
            some = np.ascontiguousarray(lines[drawn & (self.classes[near, None] == value)])
            cv2.polylines(picture, list(some), False, value, width)
        return picture[window.within(outer)]


def membrane_pyramid(slide: Slide, outlines: Outlines, stained: np.ndarray, classes: np.ndarray) -> tuple[Level, ...]:
    """The stained part of each membrane in its cell's class, at the size of each of the slide's levels."""
    token = digest(slide.token, classes.tobytes(), np.packbits(stained).tobytes(), outlines.centres[:1000].tobytes())
    return tuple(_MembraneLevel(slide, level, (outlines, stained, classes), token) for level in slide.pyramid)
