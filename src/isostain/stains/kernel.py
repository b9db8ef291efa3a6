"""The transform's inner loop.

A transform is a function of 24 bits, and a slide uses few of them. Each colour is worked out exactly when first met
and remembered in a table of 2²⁴ words. Untouched pages of the table cost neither time nor memory, so a small image
waits for nothing. Threads may race on an entry, but they write the same word.
"""

import mmap
from typing import NamedTuple

import numba
import numpy as np

STEPS = 2048  # entries of a curve's table for each unit of amount
KNOWN = 1 << 24


class Tables(NamedTuple):
    amounts: np.ndarray  # (3, 256, 3): what each channel's value adds to each amount
    gains: np.ndarray  # (2, n): what each curve adds to an amount
    vectors: np.ndarray  # (3, 3) of the target, times -ln 10
    white: np.ndarray  # (3,) of the target
    memo: np.ndarray


def new_memo() -> np.ndarray:
    private = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    return np.frombuffer(mmap.mmap(-1, 4 << 24, **private), np.uint32)  # type: ignore[arg-type]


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
    "void(Array(uint32, 1, 'C', readonly=True, aligned=False), uint32[::1], "
    "float64[:, :, ::1], float64[:, ::1], float64[:, ::1], float64[::1], uint32[::1])",
    nogil=True,
    cache=True,
)
def _map_words(
    source: np.ndarray,
    out: np.ndarray,
    amounts: np.ndarray,
    gains: np.ndarray,
    vectors: np.ndarray,
    white: np.ndarray,
    memo: np.ndarray,
) -> None:
    """Four pixels are three 32-bit words."""
    for group in range(source.size // 3):
        i = group * 3
        a, b, c = np.int64(source[i]), np.int64(source[i + 1]), np.int64(source[i + 2])
        k0, k1, k2, k3 = a & 0xFFFFFF, a >> 24 | (b & 0xFFFF) << 8, b >> 16 | (c & 0xFF) << 16, c >> 8
        p, q, r, s = memo[k0], memo[k1], memo[k2], memo[k3]
        if not p & q & r & s & KNOWN:
            for key in (k0, k1, k2, k3):
                if not memo[key]:
                    memo[key] = _work_out(key, amounts, gains, vectors, white)
            p, q, r, s = memo[k0], memo[k1], memo[k2], memo[k3]
        out[i] = p & 0xFFFFFF | q << 24
        out[i + 1] = q >> 8 & 0xFFFF | r << 16
        out[i + 2] = r >> 16 & 0xFF | s << 8


def map_pixels(pixels: np.ndarray, tables: Tables, out: np.ndarray | None = None) -> np.ndarray:
    """Transform uint8 RGB pixels of any shape. `out` must be contiguous and start on a multiple of four bytes."""
    source = np.ascontiguousarray(pixels).reshape(-1)
    out = np.empty(pixels.shape, np.uint8) if out is None else out
    flat, whole = out.reshape(-1), source.size // 12 * 12
    _map_words(source[:whole].view("<u4"), flat[:whole].view("<u4"), *tables)
    if rest := source.size - whole:
        flat[whole:] = map_pixels(np.resize(source[whole:], 12), tables)[:rest]
    return out
