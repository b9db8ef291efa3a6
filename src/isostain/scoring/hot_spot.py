"""The Ki67 hot spot: the circle of a set number of nuclei with the most positives."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

CELL = 20.0  # µm between the places tried
WIDEST = 500.0  # µm; nuclei spread over a larger radius are no spot
AT_ONCE = 2048


class HotSpot(NamedTuple):
    """Percent positive, with the centre and the radius in level-0 pixels."""

    percent: float
    y: float
    x: float
    radius: float


NO_SPOT = HotSpot(np.nan, np.nan, np.nan, np.nan)


def hot_spot(centres: np.ndarray, positive: np.ndarray, size: int, mpp: float) -> HotSpot:
    """The most positive of the circles that hold `size` nuclei.

    Circles are centred on one nucleus in each 20 µm square. They are tried in groups, the best first, and a group
    is passed over when a wider circle around it shows that none of it can win.
    """
    if len(centres) < size:
        return NO_SPOT
    everyone, positives = KDTree(centres, balanced_tree=False), KDTree(centres[positive], balanced_tree=False)
    places = centres[_squares(centres, CELL / mpp)[0]]
    leaders, group = _squares(places, 4 * CELL / mpp)
    apart = np.hypot(*(places - places[leaders][group]).T)
    spread = np.zeros(len(leaders))
    np.maximum.at(spread, group, apart)
    radius = everyone.query(places[leaders], [size])[0][:, 0]
    bound = positives.query_ball_point(places[leaders], radius + 2 * spread + 1e-6, return_length=True)
    bound = np.minimum(bound, size)[group]
    waiting, best, most = np.argsort(-bound, kind="stable"), NO_SPOT, -1
    while len(waiting := waiting[bound[waiting] > most]):
        tried, waiting = places[waiting[:AT_ONCE]], waiting[AT_ONCE:]
        distance, members = everyone.query(tried, size)
        count = np.where(distance[:, -1] * mpp <= WIDEST, positive[members].sum(axis=1), -1)
        if count.max() > most:
            at, most = count.argmax(), count.max()
            best = HotSpot(100 * most / size, tried[at, 0], tried[at, 1], distance[at, -1])
    return best


def _squares(points: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The first point in each square of a grid, and each point's square."""
    row, column = (points // side).astype(np.int64).T
    _, first, square = np.unique((row << 32) + column, return_index=True, return_inverse=True)
    return first, square
