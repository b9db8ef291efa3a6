"""How wide the strongest edges are in each cell of a tile.

Smoothing weakens a sharp edge more than a wide one. The ratio of an edge's responses to two smoothings therefore gives
its width, whatever its contrast, and so whatever the stain.
"""

from functools import cache

import cv2
import numba
import numpy as np

from ..learning.wavelets import frame_bands
from ..slides.level import block_means

CELL = 64  # pixels
PATCH = 12  # the filters' side, and the row and column on which they are centred
CENTRE = 5
MOST_EDGES = 48  # pixels that are looked at in a cell
RISE = 2.563  # the distance from 10 % to 90 % of a Gaussian edge, in σ
FINE = 0.85, 1.25  # σ of the two Laplacians, in pixels
COARSE = 0.7, 1.5  # σ of the two gradients, in pixels of the halved tile
FINE_REACH = 3.0  # σ in pixels that the fine reading, and any reading, can tell
WIDEST = 12.0
SOFTEST = 1.5  # σ in pixels that sharp tissue reaches at the coarse scale; only what exceeds it is blur
THIN_LINES = 1.5  # at that scale most edges belong to thin lines, which read this much too narrow
FAINTEST_EDGE = 4  # grey levels between neighbours in the halved tile


def edge_widths(grey: np.ndarray) -> np.ndarray:
    """The 10–90 % rise, in pixels, in each cell of a grey tile. It is NaN where a cell has no edge.

    Laplacians tell slight blurs apart, but under heavy blur see only noise. Gradients of the halved tile take over.
    """
    fine = _responses(grey, _filters(FINE, True), CELL, MOST_EDGES, 1)
    coarse = _responses(block_means(grey, 2), _filters(COARSE, False), CELL // 2, MOST_EDGES // 4, FAINTEST_EDGE)
    with np.errstate(invalid="ignore", divide="ignore"):
        slight = _sigma((fine[..., 1] / fine[..., 0]) ** (1 / 3), *FINE).clip(0, FINE_REACH)
        rough = 2 * _sigma(coarse[..., 2:].sum(axis=2) / coarse[..., :2].sum(axis=2), *COARSE)
    heavy = THIN_LINES * np.sqrt((rough**2 - SOFTEST**2).clip(0))
    return np.asarray(RISE * np.maximum(slight, heavy).clip(0.2, WIDEST), np.float32)


def wavelet_indices(grey: np.ndarray) -> np.ndarray:
    """Ogura's index for each cell, from 0 (sharp) to 255: the 98th percentile of the details' 5 × 5 variance."""
    bands = next(frame_bands(grey, 1))
    variance = sum(cv2.sqrBoxFilter(band, cv2.CV_32F, (5, 5)) - cv2.blur(band, (5, 5)) ** 2 for band in bands)
    variance = np.pad(variance, [(0, -size % CELL) for size in grey.shape], "symmetric")
    cells = variance.reshape(len(variance) // CELL, CELL, -1, CELL).swapaxes(1, 2)
    rank = int(0.98 * CELL**2)
    top = np.partition(cells.reshape(*cells.shape[:2], -1), rank)[..., rank]
    return np.asarray(255 / (1 + np.sqrt(top.clip(0)) / 5), np.float32)


def _sigma(ratio: np.ndarray, narrow: float, wide: float) -> np.ndarray:
    """Solve ``ratio = (σ² + narrow²) / (σ² + wide²)``."""
    return np.sqrt(((ratio * wide**2 - narrow**2) / (1 - ratio).clip(1e-3)).clip(0))


@cache
def _filters(sigmas: tuple[float, float], laplacian: bool) -> np.ndarray:
    """For each σ, the smoothed Laplacian or the two smoothed gradients, as flat rows that sum to zero."""
    filters = []
    for sigma in sigmas:
        bell = np.exp(-0.5 * ((np.arange(-1, PATCH + 1) - CENTRE) / sigma) ** 2)
        bell /= bell.sum()
        change = np.outer(np.diff(bell, 2) if laplacian else bell[2:] - bell[:-2], bell[1:-1])
        filters += [change + change.T] if laplacian else [change, change.T]
    rows = np.reshape(filters, (len(filters), -1))
    return (rows - rows.mean(axis=1, keepdims=True)).astype(np.float32)


@numba.njit(nogil=True, cache=True, fastmath=True)
def _responses(grey: np.ndarray, filters: np.ndarray, cell: int, most: int, faintest: int) -> np.ndarray:
    """Each filter's squared response, summed over each cell's steepest pixels with the steepest counting most."""
    height, width = grey.shape
    sums = np.zeros((-(-height // cell), -(-width // cell), len(filters)))
    steepness = np.zeros((cell, width), np.int32)
    steepest = np.zeros((cell, sums.shape[1]), np.int32)
    places = np.empty(cell * cell + 1, np.int32)
    patch = np.empty(PATCH * PATCH, np.float32)
    for row in range(sums.shape[0]):
        top = max(row * cell, CENTRE)
        bottom = min((row + 1) * cell, height - PATCH + CENTRE + 1)
        for y in range(top, bottom):
            _steepness(grey[y], grey[y + 1], steepness[y - top])
        for column in range(sums.shape[1]):
            left = max(column * cell, CENTRE)
            right = min((column + 1) * cell, width - PATCH + CENTRE + 1)
            peak = 0
            for y in range(bottom - top):
                steepest[y, column] = _highest(steepness[y, left:right])
                peak = max(peak, steepest[y, column])
            if peak < faintest**2:
                continue
            count = 0
            least = peak // 3
            for y in range(bottom - top):
                if steepest[y, column] > least:
                    for x, value in enumerate(steepness[y, left:right]):
                        places[count] = y * cell + x
                        count += value > least
            for place in places[: count : 1 + count // most]:
                y = top + place // cell
                x = left + place % cell
                for down in range(PATCH):
                    line = grey[y - CENTRE + down, x - CENTRE :]
                    for across in range(PATCH):
                        patch[down * PATCH + across] = line[across]
                weight = float(steepness[y - top, x]) ** 2
                for index in range(len(filters)):
                    response = np.float32(0)
                    for at in range(PATCH * PATCH):
                        response += filters[index, at] * patch[at]
                    sums[row, column, index] += weight * response**2
    return sums


@numba.njit(nogil=True, cache=True, inline="always")
def _steepness(upper: np.ndarray, lower: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(upper) - 1):
        one = np.int32(lower[x + 1]) - np.int32(upper[x])
        other = np.int32(lower[x]) - np.int32(upper[x + 1])
        out[x] = one * one + other * other


@numba.njit(nogil=True, cache=True, inline="always")
def _highest(values: np.ndarray) -> int:
    peak = np.int32(0)
    for index in range(len(values)):
        peak = max(peak, values[index])
    return int(peak)
