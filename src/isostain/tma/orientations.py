"""The eight ways in which a section, or its map, can lie."""

from typing import Literal

import numpy as np

Orientation = Literal[
    "as drawn",
    "flipped left-right",
    "flipped top-bottom",
    "turned 180°",
    "turned clockwise",
    "turned anticlockwise",
    "transposed",
    "transposed and turned 180°",
]

# Whether rows and columns change places, and then which way the rows and the columns run.
ORIENTATIONS: dict[str, tuple[bool, int, int]] = {
    "as drawn": (False, 1, 1),
    "flipped left-right": (False, 1, -1),
    "flipped top-bottom": (False, -1, 1),
    "turned 180°": (False, -1, -1),
    "turned clockwise": (True, 1, -1),
    "turned anticlockwise": (True, -1, 1),
    "transposed": (True, 1, 1),
    "transposed and turned 180°": (True, -1, -1),
}


def oriented(places: np.ndarray, orientation: str) -> np.ndarray:
    """Rows and columns (n, 2) after a flip or turn about the origin."""
    swap, down, across = ORIENTATIONS[orientation]
    return np.asarray((places[:, ::-1] if swap else places) * (down, across))
