"""The transform's inner loop.

A transform is a function of 24 bits, and a slide uses few of them. Each colour is worked out exactly when first met
and remembered in a table of 2²⁴ words. The system provides its pages as they are touched, so a small image waits
for nothing. Threads may race on an entry, but they write the same word.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numba
import numpy as np

from ..base.words import load_word, store_word

STEPS = 2048  # entries of a curve's table for each unit of amount
KNOWN = 1 << 24


class PixelTables(NamedTuple):
    amounts: np.ndarray  # (3, 256, 3): what each channel's value adds to each amount
    gains: np.ndarray  # (2, n): what each curve adds to an amount
    vectors: np.ndarray  # (3, 3) of the target, times -ln 10
    white: np.ndarray  # (3,) of the target
    memo: np.ndarray


@numba.njit(nogil=True, cache=True, inline="always")
def _slot(word: int) -> int:
    """Where a colour is remembered: at (R, G − R, B − G). Neighbours share a hue, and so a line of the cache."""
    return word * -255 & 0xFFFFFF


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _work_out(key: int, amounts: np.ndarray, gains: np.ndarray, vectors: np.ndarray, white: np.ndarray) -> int:
    red = green = blue = 0.0
    for stain in range(3):
        amount = amounts[0, key & 255, stain] + amounts[1, key >> 8 & 255, stain] + amounts[2, key >> 16, stain]
        if stain < 2 and amount > 0:
            at = amount * STEPS if amount * STEPS < gains.shape[1] - 2 else gains.shape[1] - 2.0
            below = int(at)
            amount += gains[stain, below] + (at - below) * (gains[stain, below + 1] - gains[stain, below])
        red += amount * vectors[stain, 0]
        green += amount * vectors[stain, 1]
        blue += amount * vectors[stain, 2]
    word = KNOWN
    for channel in range(3):
        value = white[channel] * np.exp(red if channel == 0 else green if channel == 1 else blue) + 0.5
        word |= (int(value) if value < 255 else 255) << 8 * channel
    return word


@numba.njit(
    "void(Array(uint8, 2, 'A', readonly=True), uint8[:, :], "
    "float64[:, :, ::1], float64[:, ::1], float64[:, ::1], float64[::1], uint32[::1])",
    nogil=True,
    cache=True,
)
def _map_rows(
    rows: np.ndarray,
    outs: np.ndarray,
    amounts: np.ndarray,
    gains: np.ndarray,
    vectors: np.ndarray,
    white: np.ndarray,
    memo: np.ndarray,
) -> None:
    """The bytes of each row must be contiguous. Rows go by offset, since each view would be reference-counted."""
    for row in range(len(rows)):
        source = row * rows.strides[0]
        out = row * outs.strides[0]
        size = rows.shape[1]
        i = 0
        while i < size:
            # Known colours go four at a time. Each word spills a byte into the next pixel, which is written after it.
            while i + 12 < size:
                p = memo[_slot(load_word(rows, source + i))]
                q = memo[_slot(load_word(rows, source + i + 3))]
                r = memo[_slot(load_word(rows, source + i + 6))]
                s = memo[_slot(load_word(rows, source + i + 9))]
                if not p & q & r & s & KNOWN:
                    break
                store_word(outs, out + i, p)
                store_word(outs, out + i + 3, q)
                store_word(outs, out + i + 6, r)
                store_word(outs, out + i + 9, s)
                i += 12
            key = np.int64(rows[row, i]) | np.int64(rows[row, i + 1]) << 8 | np.int64(rows[row, i + 2]) << 16
            if not memo[_slot(key)]:
                memo[_slot(key)] = _work_out(key, amounts, gains, vectors, white)
            word = memo[_slot(key)]
            outs[row, i] = word & 255
            outs[row, i + 1] = word >> 8 & 255
            outs[row, i + 2] = word >> 16 & 255
            i += 3


def map_parts(tables: PixelTables, out: np.ndarray, parts: Iterable[tuple[Any, np.ndarray]]) -> np.ndarray:
    """For each (place, pixels), write the transformed pixels to ``out[place]``. All are y-x-RGB uint8."""
    for place, pixels in parts:
        into = out[place]
        if pixels.dtype != np.uint8 or pixels.shape != into.shape:
            raise ValueError(f"expected uint8 {into.shape}, not {pixels.dtype} {pixels.shape}")
        if pixels.size:
            packed = pixels if pixels.strides[1:] == (3, 1) else pixels.copy()
            _map_rows(packed.reshape(len(into), -1), into.reshape(len(into), -1), *tables)
    return out
