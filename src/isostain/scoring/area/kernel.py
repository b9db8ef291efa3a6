"""The inner loop of area scoring."""

import numba
import numpy as np

from ...base.words import load_word

GLASS = 0
POSITIVE = 1
NEGATIVE = 2
OTHER = 3
BLOCK = 8
UNIT = 1024  # amounts are whole numbers of 1 / UNIT, which add up the same in any order


def packed_table(amounts: np.ndarray) -> np.ndarray:
    """What each channel's value adds to haematoxylin and DAB, (3, 256, 2), as the two 16-bit halves of one number."""
    whole = np.rint(amounts * UNIT).astype(np.int32)
    return np.ascontiguousarray(whole[..., 0] + (whole[..., 1] << 16))


@numba.njit(
    "int64[::1](Array(uint8, 2, 'C', readonly=True), int32[:, ::1], float32[::1], uint8[:, ::1])",
    nogil=True,
    cache=True,
    fastmath=True,
)
def classify(rows: np.ndarray, table: np.ndarray, limits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Sort the pixels of `rows` (y, 3x) and count them: tissue, positive, negative, and the positive ones' DAB.

    `classes` comes in as a mask of 0 and 1 and leaves with each pixel's class. Single pixels of glass pass the tissue
    threshold by noise, so a pale pixel is tissue only if the mean of its 8 × 8 block is too.
    """
    least_block = limits[0]
    least = limits[1]
    least_dab = limits[2]
    least_blue = limits[3]
    factor = limits[4]
    height, width = classes.shape
    blocks = -(-width // BLOCK)
    strip = np.empty((BLOCK, 2, width), np.float32)
    sums = np.empty((2, blocks * BLOCK), np.float32)
    both = np.empty(width, np.int32)
    stained = np.empty(blocks * BLOCK, np.float32)
    counts = np.zeros(4, np.int64)
    red = table[0]
    green = table[1]
    blue = table[2]
    no = np.float32(0)
    yes = np.float32(1)
    for top in range(0, height, BLOCK):
        depth = min(BLOCK, height - top)
        h_sums = sums[0]
        d_sums = sums[1]
        sums[:] = 0
        for y in range(depth):
            row = rows[top + y]
            hs = strip[y, 0]
            ds = strip[y, 1]
            for x in range(width - 1):
                word = load_word(row, 3 * x)
                both[x] = red[word & 255] + green[word >> 8 & 255] + blue[word >> 16 & 255]
            both[width - 1] = red[row[-3]] + green[row[-2]] + blue[row[-1]]
            for x in range(width):
                hs[x] = np.int16(both[x])
                ds[x] = np.int16(np.int32(both[x] + 0x8000) >> 16)
            for x in range(width):
                h_sums[x] += hs[x]
                d_sums[x] += ds[x]
        for block in range(blocks):
            h = no
            d = no
            left = np.uint64(block * BLOCK)
            for x in range(BLOCK):
                h = h + h_sums[left + np.uint64(x)]
                d = d + d_sums[left + np.uint64(x)]
            limit = least_block * depth * min(BLOCK, width - block * BLOCK)
            for x in range(BLOCK):
                stained[left + np.uint64(x)] = h * h + d * d > limit * limit
        for y in range(depth):  # all in float32 and without branches, so that it runs eight pixels at a time
            hs = strip[y, 0]
            ds = strip[y, 1]
            out = classes[top + y]
            tissue = positive = negative = dab = no
            for x in range(width):
                h = hs[x]
                d = ds[x]
                seen = np.float32(out[x]) * (yes if h * h + d * d > least * least else no)
                brown = seen * (yes if d > max(least_dab, factor * h) else no)
                nucleus = (seen - brown) * (yes if h > least_blue else no)
                other = (seen - brown - nucleus) * stained[x]
                out[x] = np.int32(brown + np.float32(NEGATIVE) * nucleus + np.float32(OTHER) * other)
                tissue = tissue + brown + nucleus + other
                dab = dab + brown * d
                positive = positive + brown
                negative = negative + nucleus
            for index, count in enumerate((tissue, positive, negative, dab)):
                counts[index] += np.int64(count)
    return counts
