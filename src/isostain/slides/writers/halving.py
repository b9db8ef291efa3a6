"""Averaging a tile into its quarter of the tile above. It equals ``block_means(tile, 2)`` at a fraction of the cost."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from ..level import padded

STEP = 48  # bytes of output for each vector operation: 16 pixels


def halve_into(pixels: np.ndarray, out: np.ndarray) -> None:
    height, width = out.shape[:2]
    even = np.ascontiguousarray(padded(pixels, 2 * height, 2 * width))
    _halve_rows(even.reshape(2 * height, -1), out.reshape(height, -1))


@intrinsic
def _halve_step(_: Any, upper: Any, lower: Any, out: Any) -> Any:
    """`STEP` means, from two addresses to a third. LLVM does not find this vector form by itself."""
    sums, means, pairs = (
        ir.VectorType(ir.IntType(bits), count) for bits, count in ((16, STEP), (8, STEP), (8, 2 * STEP))
    )
    # Each sample goes beside that of the next pixel, so that the two are the halves of a 16-bit lane.
    order = ir.VectorType(ir.IntType(32), 2 * STEP)([i // 3 * 6 + i % 3 + by for i in range(STEP) for by in (0, 3)])

    def write(context: Any, build: Any, signature: Any, addresses: Any) -> None:
        total = sums(2)
        for address in addresses[:2]:
            row = build.load(build.inttoptr(address, pairs.as_pointer()), align=1)
            lanes = build.bitcast(build.shuffle_vector(row, row, order), sums)
            total = build.add(total, build.add(build.and_(lanes, sums(255)), build.lshr(lanes, sums(8))))
        mean = build.trunc(build.lshr(total, sums(2)), means)
        build.store(mean, build.inttoptr(addresses[2], means.as_pointer()), align=1)

    return numba.void(numba.intp, numba.intp, numba.intp), write


@numba.njit("void(Array(uint8, 2, 'C', readonly=True), uint8[:, :])", nogil=True, cache=True)
def _halve_rows(rows: np.ndarray, outs: np.ndarray) -> None:
    """The bytes of each row of `outs` must be contiguous."""
    size = outs.shape[1]
    whole = size - size % STEP
    for row in range(len(outs)):
        upper = np.intp(rows.ctypes.data) + 2 * row * rows.strides[0]
        out = np.intp(outs.ctypes.data) + row * outs.strides[0]
        for i in range(0, whole, STEP):
            _halve_step(upper + 2 * i, upper + rows.strides[0] + 2 * i, out + i)
        for i in range(whole, size):
            y = 2 * row
            x = i // 3 * 6 + i % 3
            outs[row, i] = (np.intp(rows[y, x]) + rows[y, x + 3] + rows[y + 1, x] + rows[y + 1, x + 3] + 2) >> 2
