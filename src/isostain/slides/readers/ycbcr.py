"""YCbCr samples outside JPEG, as section 21 of TIFF 6.0 lays them out. tifffile does not unpack or convert them."""

from typing import Any

import numpy as np
import tifffile

LUMA = (0.299, 0.587, 0.114)
FULL_RANGE = (0, 255, 128, 255, 128, 255)  # the codes of black and white, for Y, Cb and Cr in turn


def unpack_subsampled(data: bytes, page: Any, shape: tuple[int, int]) -> np.ndarray:
    """The Y, Cb and Cr of each pixel of a tile or strip. A block stores each pixel's Y, and then one Cb and one Cr."""
    across, down = subsampling_of(page)
    rows = -(-shape[0] // down)
    columns = -(-shape[1] // across)
    unpacked = tifffile.TIFF.DECOMPRESSORS[page.compression](data)
    blocks = np.frombuffer(unpacked, np.uint8, rows * columns * (across * down + 2)).reshape(rows, columns, -1)
    luma = blocks[..., :-2].reshape(rows, columns, down, across).swapaxes(1, 2).reshape(rows * down, -1)
    chroma = blocks[..., -2:].repeat(down, axis=0).repeat(across, axis=1)
    return np.dstack([luma, chroma])[: shape[0], : shape[1]]


def subsampling_of(page: Any) -> tuple[int, int]:
    """How many pixels across and down share their chroma. The format's default is 2 × 2."""
    across, down = page.tags.valueof("YCbCrSubSampling", (2, 2))
    return across, down


def ycbcr_to_rgb(pixels: np.ndarray, page: Any) -> np.ndarray:
    red_share, green_share, blue_share = _rationals(page, "YCbCrCoefficients", LUMA)
    black, white = _rationals(page, "ReferenceBlackWhite", FULL_RANGE).reshape(3, 2).T
    scaled = (pixels - black) * (np.array([255, 127, 127], np.float32) / (white - black))
    luma, blue_difference, red_difference = np.moveaxis(scaled, 2, 0)
    red = luma + red_difference * (2 - 2 * red_share)
    blue = luma + blue_difference * (2 - 2 * blue_share)
    green = (luma - red_share * red - blue_share * blue) / green_share
    return np.rint(np.dstack([red, green, blue]).clip(0, 255)).astype(np.uint8)


def _rationals(page: Any, tag: str, default: tuple[float, ...]) -> np.ndarray:
    values = np.array(page.tags.valueof(tag, default), np.float32)
    if len(values) == 2 * len(default):
        return np.asarray(values[::2] / values[1::2])
    return values
