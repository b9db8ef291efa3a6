"""The Ki67 hot spot: the circle of a set number of nuclei with the most positives."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..nuclei.kernels import kernel
from .squares import count_by_square

CELL = 20.0  # µm between the places tried
WIDEST = 500.0  # µm; nuclei spread over a larger radius are no spot
FINALISTS = 2048


class HotSpot(NamedTuple):
    """Percent positive, with the centre and the radius in level-0 pixels."""

    percent: float
    y: float
    x: float
    radius: float


NO_SPOT = HotSpot(np.nan, np.nan, np.nan, np.nan)


def hot_spot(centres: np.ndarray, positive: np.ndarray, size: int, mpp: float) -> HotSpot:
    """The most positive of the circles that hold `size` nuclei.

    Circles are centred on one nucleus in each 20 µm square. Counts by square rank them, and the best are counted
    nucleus by nucleus.
    """
    if len(centres) < size:
        return NO_SPOT
    squares = count_by_square(centres, positive, CELL / mpp, WIDEST / mpp)
    reach = int(WIDEST / mpp / squares.side) + 1
    steps = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    steps = steps[np.hypot(*steps.T) <= reach]
    occupied = np.flatnonzero(squares.nuclei)
    offsets = steps @ (squares.nuclei.shape[1], 1)
    rough, taken = _positives_around(occupied, offsets, squares.nuclei.ravel(), squares.positives.ravel(), size)
    finalists = np.argsort(-rough, kind="stable")[:FINALISTS]
    tried = centres[squares.first.ravel()[occupied[finalists]]]

    # A finalist's nuclei lie within the squares that were taken, and two diagonals further.
    needed = np.zeros(squares.nuclei.shape, bool)
    rows, columns = np.unravel_index(occupied[finalists], needed.shape)
    for row, column, radius in zip(rows, columns, np.hypot(*steps[taken[finalists]].T).astype(int) + 4, strict=True):
        needed[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1] = True
    near = np.flatnonzero(squares.holding(needed, centres))
    if len(near) < size:
        return NO_SPOT
    distance, members = KDTree(centres[near], balanced_tree=False, compact_nodes=False).query(tried, size)
    count = np.where(distance[:, -1] * mpp <= WIDEST, positive[near[members]].sum(axis=1), -1)
    at = count.argmax()
    return HotSpot(100 * count[at] / size, tried[at, 0], tried[at, 1], distance[at, -1]) if count[at] >= 0 else NO_SPOT


@kernel
def _positives_around(
    places: np.ndarray, steps: np.ndarray, nuclei: np.ndarray, positives: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The positive share in the nearest squares that together hold `size` nuclei, and the last step that they took.

    Both are -1 where there are too few.
    """
    shares = np.full(len(places), -1.0)
    taken = np.full(len(places), -1, np.int32)
    for index, place in enumerate(places):
        seen = 0
        positive = 0
        for count, step in enumerate(steps):
            seen += nuclei[place + step]
            positive += positives[place + step]
            if seen >= size:
                shares[index] = positive / seen
                taken[index] = count
                break
    return shares, taken
