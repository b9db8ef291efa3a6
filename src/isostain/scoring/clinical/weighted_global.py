"""The weighted global score of the International Ki67 in Breast Cancer Working Group."""

from typing import NamedTuple

import numpy as np

from .squares import count_by_square

FIELD = 10  # squares across a field, which makes it about a high-power field
SQUARE = 25.0  # µm; the area of the tumour is that of the squares which hold a counted nucleus
NEGLIGIBLE = 0.01  # the positive share under which a field has the lowest level
LEVELS = 4


class WeightedGlobal(NamedTuple):
    """The score in percent, and the area that it stands for."""

    percent: float
    area_mm2: float


NO_GLOBAL = WeightedGlobal(np.nan, np.nan)


def weighted_global(centres: np.ndarray, positive: np.ndarray, mpp: float) -> WeightedGlobal:
    """The index of the negligible, low, medium and high parts of a tumour, each weighted by its share of the area.

    An observer estimates the four areas and counts 100 nuclei for each. Here every field is counted. The fields that
    are not negligible are split into thirds of the area by their index.

    Parameters
    ----------
    centres : (n, 2) array
        The counted nuclei, in pixels.
    positive : (n,) bool array
    mpp : float
        µm per pixel.

    Returns
    -------
    WeightedGlobal
    """
    if not len(centres):
        return NO_GLOBAL
    squares = count_by_square(centres, positive, SQUARE / mpp)
    rows, columns = np.nonzero(squares.nuclei)
    field = (rows + squares.corner[0]) // FIELD * squares.nuclei.shape[1] + (columns + squares.corner[1]) // FIELD
    _, field_of, area = np.unique(field, return_inverse=True, return_counts=True)
    cells = np.bincount(field_of, squares.nuclei[rows, columns])
    positives = np.bincount(field_of, squares.positives[rows, columns])
    level = _levels(positives / cells, area)
    index = np.bincount(level, positives) / np.maximum(np.bincount(level, cells), 1)
    return WeightedGlobal(
        100 * float(np.average(index[level], weights=area)), len(rows) * (squares.side * mpp) ** 2 / 1e6
    )


def _levels(index: np.ndarray, area: np.ndarray) -> np.ndarray:
    """For each field: 0 for negligible, then 1 to 3."""
    level = np.zeros(len(index), int)
    order = np.argsort(index, kind="stable")
    order = order[index[order] >= NEGLIGIBLE]
    if len(order):
        middle = (np.cumsum(area[order]) - area[order] / 2) / area[order].sum()
        level[order] = 1 + (middle * (LEVELS - 1)).astype(int)
    return level
