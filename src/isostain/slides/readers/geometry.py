"""What makes a stored image upright, with square pixels."""

from typing import NamedTuple

import numpy as np

from ..level import Level
from ..scaled import ResampledLevel
from ..upright import TURNS, TurnedLevel, UprightTurn
from .stored import StoredImage

SQUARE_WITHIN = 0.01  # scanners calibrate the two axes apart, and they differ by a little
MOST_OBLONG = 4  # beyond this, one of the two sizes is a mistake
UNSTRETCHED = (1.0, 1.0)


class UprightGeometry(NamedTuple):
    """A stretch, down and across, and then a turn; the pixel size after them; and their matrix for x and y."""

    stretch: tuple[float, float]
    turn: UprightTurn | None
    mpp: float | None
    from_stored: np.ndarray

    def applied_to(self, level: Level) -> Level:
        if self.stretch != UNSTRETCHED:
            level = ResampledLevel(level, _stretched(level.shape, self.stretch))
        return TurnedLevel(level, self.turn) if self.turn else level


def upright_geometry(image: StoredImage) -> UprightGeometry:
    """Only the coarser axis is resampled, so no detail is lost."""
    down, across = image.pixel_size
    mpp = across
    stretch = UNSTRETCHED
    if down and across and abs(down / across - 1) > SQUARE_WITHIN:
        finer = min(down, across)
        mpp = None
        if max(down, across) <= MOST_OBLONG * finer:
            mpp = finer
            stretch = (down / finer, across / finer)
    height, width = _stretched(image.shape, stretch)
    matrix = np.diag([width / image.shape[1], height / image.shape[0], 1])
    if turn := TURNS.get(image.orientation):
        matrix = turn.matrix((height, width)) @ matrix
    return UprightGeometry(stretch, turn, mpp, matrix)


def _stretched(shape: tuple[int, int], stretch: tuple[float, float]) -> tuple[int, int]:
    return round(shape[0] * stretch[0]), round(shape[1] * stretch[1])
