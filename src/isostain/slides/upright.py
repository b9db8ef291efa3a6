"""Turning stored pixels as their orientation tag asks."""

from typing import NamedTuple

import numpy as np

from ..base.values import digest
from .level import Level, Window


class UprightTurn(NamedTuple):
    """What is done to stored pixels, in this order."""

    transpose: bool
    flip_rows: bool
    flip_columns: bool

    def matrix(self, shape: tuple[int, int]) -> np.ndarray:
        """From the x and y of a stored image of this shape to those of the upright one."""
        matrix = np.eye(3)
        if self.transpose:
            matrix = matrix[[1, 0, 2]]
            shape = shape[::-1]
        if self.flip_columns:
            matrix[0] = (0, 0, shape[1]) - matrix[0]
        if self.flip_rows:
            matrix[1] = (0, 0, shape[0]) - matrix[1]
        return matrix


# The values of tag 274, Orientation, in TIFF 6.0 and EXIF. 1 is upright.
TURNS = {
    2: UprightTurn(False, False, True),
    3: UprightTurn(False, True, True),
    4: UprightTurn(False, True, False),
    5: UprightTurn(True, False, False),
    6: UprightTurn(True, False, True),
    7: UprightTurn(True, True, True),
    8: UprightTurn(True, True, False),
}


class TurnedLevel(Level):
    """An RGB level, turned or mirrored."""

    def __init__(self, source: Level, turn: UprightTurn) -> None:
        self.source = source
        self.turn = turn
        self.shape = source.shape[::-1] if turn.transpose else source.shape
        self.token = digest(source.token, turn)

    def read(self, window: Window) -> np.ndarray:
        height, width = self.shape
        if self.turn.flip_rows:
            window = window._replace(top=height - window.bottom, bottom=height - window.top)
        if self.turn.flip_columns:
            window = window._replace(left=width - window.right, right=width - window.left)
        if self.turn.transpose:
            pixels = self.source.read(Window(window.left, window.top, window.right, window.bottom)).swapaxes(0, 1)
        else:
            pixels = self.source.read(window)
        if self.turn.flip_rows:
            pixels = pixels[::-1]
        if self.turn.flip_columns:
            pixels = pixels[:, ::-1]
        return np.ascontiguousarray(pixels)
