"""Averaging a tile into its quarter of the tile above. It equals ``block_means(tile, 2)`` at a third of the cost."""

import numba
import numpy as np

from ...base.words import load_word, store_word
from ..level import padded


def halve_into(pixels: np.ndarray, out: np.ndarray) -> None:
    height, width = out.shape[:2]
    even = np.ascontiguousarray(padded(pixels, 2 * height, 2 * width))
    _halve_rows(even.reshape(2 * height, -1), out.reshape(height, -1))


@numba.njit("void(Array(uint8, 2, 'C', readonly=True), uint8[:, :])", nogil=True, cache=True)
def _halve_rows(rows: np.ndarray, outs: np.ndarray) -> None:
    size = rows.shape[1]
    means = np.empty(size, np.uint8)
    for row in range(len(outs)):
        upper, lower, out = rows[2 * row], rows[2 * row + 1], outs[row]
        next_upper, next_lower = upper[3:], lower[3:]
        for i in range(size - 3):  # every pixel with its right neighbour, which vectorises; half are kept
            means[i] = np.uint16(np.uint16(upper[i]) + lower[i] + next_upper[i] + next_lower[i] + 2) >> 2
        for i in range(size // 6 - 1):
            store_word(out, 3 * i, load_word(means, 6 * i))
        for i in range(3):
            out[size // 2 - 3 + i] = means[size - 6 + i]
