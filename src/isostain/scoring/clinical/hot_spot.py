"""The Ki67 hot spot: the circle of a set number of nuclei with the most positives."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..nuclei.kernels import kernel

CELL = 20.0  # µm between the places tried
WIDEST = 500.0  # µm; nuclei spread over a larger radius are no spot
FINALISTS = 2048
MOST_CELLS = 1 << 24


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
    side = max(CELL / mpp, np.sqrt(np.ptp(centres, axis=0).prod() / MOST_CELLS))
    reach = int(WIDEST / mpp / side) + 1
    cells = (centres // side).astype(int)
    cells += reach - cells.min(axis=0)
    height, width = cells.max(axis=0) + reach + 1
    cell = cells @ (width, 1)
    counts = (np.bincount(each, minlength=height * width).astype(np.int32) for each in (cell, cell[positive]))
    steps = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    occupied, first = np.unique(cell, return_index=True)
    rough = _positives_around(occupied, steps[np.hypot(*steps.T) <= reach] @ (width, 1), *counts, size)
    tried = centres[first[np.argsort(-rough, kind="stable")[:FINALISTS]]]
    distance, members = KDTree(centres, balanced_tree=False, compact_nodes=False).query(tried, size)
    count = np.where(distance[:, -1] * mpp <= WIDEST, positive[members].sum(axis=1), -1)
    at = count.argmax()
    return HotSpot(100 * count[at] / size, tried[at, 0], tried[at, 1], distance[at, -1]) if count[at] >= 0 else NO_SPOT


@kernel
def _positives_around(
    places: np.ndarray, steps: np.ndarray, nuclei: np.ndarray, positives: np.ndarray, size: int
) -> np.ndarray:
    """The positive share in the nearest squares that together hold `size` nuclei; -1 where there are too few."""
    shares = np.full(len(places), -1.0)
    for index, place in enumerate(places):
        seen = positive = 0
        for step in steps:
            seen = seen + nuclei[place + step]
            positive = positive + positives[place + step]
            if seen >= size:
                shares[index] = positive / seen
                break
    return shares
