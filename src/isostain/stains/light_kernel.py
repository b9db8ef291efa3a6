"""The inner loop that makes light even."""

import numba
import numpy as np


@numba.njit(nogil=True, cache=True)
def _between(first: int, count: int, size: int, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` pixels along an axis, the node before it and how far it lies towards the next."""
    at = (np.arange(first, first + count) + 0.5) * nodes / size - 0.5
    before = np.floor(at).clip(0, nodes - 2)
    return before.astype(np.int64), (at - before).astype(np.float32)


@numba.njit(nogil=True, cache=True)
def multiply(pixels: np.ndarray, gains: np.ndarray, top: int, left: int, height: int, width: int) -> np.ndarray:
    """Pixels from (`top`, `left`) of an image of `height` × `width`, times gains that are stretched over it."""
    out = np.empty(pixels.shape, np.uint8)
    rows, down = _between(top, pixels.shape[0], height, gains.shape[0])
    columns, across = _between(left, pixels.shape[1], width, gains.shape[1])
    line = np.empty((gains.shape[1], 3), np.float32)
    for y in range(pixels.shape[0]):
        for node in range(gains.shape[1]):
            for channel in range(3):
                above = gains[rows[y], node, channel]
                line[node, channel] = above + down[y] * (gains[rows[y] + 1, node, channel] - above)
        for x in range(pixels.shape[1]):
            for channel in range(3):
                before = line[columns[x], channel]
                gain = before + across[x] * (line[columns[x] + 1, channel] - before)
                out[y, x, channel] = min(pixels[y, x, channel] * gain + np.float32(0.5), np.float32(255))
    return out
