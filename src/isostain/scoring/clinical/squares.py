"""Nuclei counted on a grid of squares, with no array as long as the nuclei."""

from typing import NamedTuple

import numpy as np

from ..nuclei.kernels import kernel

MOST_SQUARES = 1 << 24


class SquareCounts(NamedTuple):
    """For each square (y, x): its nuclei, its positives, and the position of its first nucleus.

    Square (0, 0) starts `corner` squares from the slide's origin, and `side` is in pixels.
    """

    nuclei: np.ndarray
    positives: np.ndarray
    first: np.ndarray
    corner: np.ndarray
    side: float

    def holding(self, chosen: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Which nuclei lie in the squares of a mask."""
        return _holding(chosen, centres, self.side, self.corner)


def count_by_square(centres: np.ndarray, positive: np.ndarray, side: float, margin: float = 0) -> SquareCounts:
    """Squares of `side` pixels, or larger if there would be too many, with empty ones for `margin` pixels around."""
    least = np.array([centres[:, 0].min(), centres[:, 1].min()])
    most = np.array([centres[:, 0].max(), centres[:, 1].max()])
    side = max(side, np.sqrt((most - least).prod() / MOST_SQUARES))
    spare = int(margin / side) + 1
    corner = np.floor(least / side).astype(int) - spare
    nuclei, positives, first = np.zeros((3, *(np.floor(most / side).astype(int) - corner + spare + 1)), np.int32)
    _count(centres, positive, side, corner, nuclei, positives, first)
    return SquareCounts(nuclei, positives, first, corner, side)


@kernel
def _count(
    centres: np.ndarray,
    positive: np.ndarray,
    side: float,
    corner: np.ndarray,
    nuclei: np.ndarray,
    positives: np.ndarray,
    first: np.ndarray,
) -> None:
    for index in range(len(centres)):
        square = _square(centres[index], side, corner)
        if not nuclei[square]:
            first[square] = index
        nuclei[square] += 1
        if positive[index]:
            positives[square] += 1


@kernel
def _holding(chosen: np.ndarray, centres: np.ndarray, side: float, corner: np.ndarray) -> np.ndarray:
    held = np.empty(len(centres), np.bool_)
    for index in range(len(centres)):
        held[index] = chosen[_square(centres[index], side, corner)]
    return held


@kernel
def _square(centre: np.ndarray, side: float, corner: np.ndarray) -> tuple[int, int]:
    return int(np.floor(centre[0] / side)) - corner[0], int(np.floor(centre[1] / side)) - corner[1]
