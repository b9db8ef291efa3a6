"""Arrays of any type and depth as 8-bit RGB levels."""

import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..base.errors import IsostainError
from .level import UNSCANNED, Level, MappedLevel, Window

PROBE = 256
RGB = (0, 1, 2)
DIM = 0.7  # a deep image whose brightest pixels reach less of its range is brightened
BRIGHTENED = 245 / 255  # to this share, which leaves room for noise


class ArrayLevel(Level):
    """A y-x-channel array from NumPy, dask or zarr, as it is."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.dtype = np.dtype(array.dtype)
        self.shape = tuple(array.shape[:2])
        self.bands = tuple(array.shape[2:])
        self.lazy = hasattr(array, "__dask_graph__")
        self.token = array.name if self.lazy else secrets.token_hex(12)  # other arrays can change unseen
        if self.lazy:
            self.tile = array.chunksize[:2]

    def read(self, window: Window) -> np.ndarray:
        part = self.array[window.slices]
        return np.asarray(part.compute(scheduler="synchronous") if self.lazy else part)


def check_rgb(shape: Sequence[int], dtype: np.dtype, name: str) -> None:
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 2)):
        raise IsostainError(f"{name} is a greyscale image. Stains can only be told apart in a brightfield RGB image.")
    if len(shape) != 3 or shape[2] not in (3, 4):
        raise IsostainError(
            f"{name} has the shape {tuple(shape)}, which suggests fluorescence channels or a stack. "
            "Give one brightfield image shaped (y, x, RGB)."
        )
    if 0 in shape or dtype.kind not in "uif":
        raise IsostainError(f"{name} holds no colour values (shape {tuple(shape)}, type {dtype}). Give an RGB image.")


def as_rgb8(levels: Sequence[Level], name: str, bands: tuple[int, ...] = ()) -> list[Level]:
    """Levels of RGB or RGBA numbers of any type, as 8-bit RGB. `bands` says which are red, green and blue."""
    first = levels[0]
    check_rgb((*first.shape, *first.bands), first.dtype, name)
    if first.dtype == np.uint8 and first.bands == (3,) and bands in ((), RGB):
        return list(levels)
    if not bands and first.bands == (4,) and _has_spare_sample(levels[-1]):
        bands = RGB
    white = 255 if first.dtype == np.uint8 else _full_scale(probe(levels[-1])[:, list(bands or RGB)], name)
    convert = partial(to_rgb8, full=white, bands=bands)
    return [MappedLevel(level, convert, f"rgb8 {white} {bands}") for level in levels]


def _has_spare_sample(level: Level) -> bool:
    """Whether the fourth sample is zero all over a picture, so that it cannot mean transparent."""
    if level.read(Window(0, 0, 1, 1))[..., 3].any():
        return False
    pixels = probe(level)
    return bool(not pixels[:, 3].any() and np.ptp(pixels[:, :3], axis=0).any())


def to_rgb8(pixels: np.ndarray, full: float = 255, bands: tuple[int, ...] = ()) -> np.ndarray:
    """Scale so that `full` becomes 255, and draw transparent and NaN pixels as unscanned."""
    if bands:
        pixels = pixels.take(bands, axis=-1)
    if pixels.dtype == np.uint8:
        rgb = pixels[..., :3].copy()
    else:
        scaled = np.nan_to_num(pixels[..., :3] * np.float32(255 / full), nan=UNSCANNED)
        rgb = np.rint(scaled.clip(0, 255)).astype(np.uint8)
    if pixels.shape[-1] == 4 and not pixels[..., 3].all():
        rgb[pixels[..., 3] == 0] = UNSCANNED
    return rgb


def probe(level: Level) -> np.ndarray:
    """The pixels of up to 5 × 5 small windows spread over a level, one row each."""
    starts = [np.linspace(0, max(0, size - PROBE), min(5, -(-size // PROBE))).astype(int) for size in level.shape]
    windows = [Window(y, x, y + PROBE, x + PROBE) for y in starts[0].tolist() for x in starts[1].tolist()]
    return np.concatenate([level.read(each.overlap(level.whole)).reshape(-1, *level.bands) for each in windows])


def _full_scale(pixels: np.ndarray, name: str) -> float:
    """The value of full white. Brightfield images are bright, so their top values show the range in use.

    A camera with bits to spare is often exposed to far less than its range. Stain is measured against the glass, so a
    gain changes no amount.
    """
    finite = pixels[np.isfinite(pixels)]
    top = np.quantile(finite, 0.999) if finite.size else 0
    if pixels.dtype.kind == "f" and top <= 2:
        return 1
    for bits in (8, 10, 12, 14, 16):
        full = 2**bits - 1
        if top <= full * 1.05:
            return float(top / BRIGHTENED) if bits > 8 and top < full * DIM else full
    raise IsostainError(f"{name} has values up to {top:.3g}. Scale it to 0–1, 0–255 or at most 16 bits.")


def check_fourth_channel(level: Level, name: str) -> None:
    """A fourth channel that is spare, or says what was scanned, has at most two values."""
    if level.bands == (4,) and len(np.unique(probe(level)[:, 3])) > 2:
        raise IsostainError(f"{name} has 4 channels, as a fluorescence image does. Give a brightfield RGB slide.")


def check_brightfield(level: Level, name: str) -> None:
    """Three separate channels may be RGB or fluorescence; only a bright, unstained background tells which."""
    pixels = probe(level)
    scanned = pixels[pixels.any(axis=1)]
    if scanned.size and np.quantile(scanned.min(axis=1), 0.75) < 80:
        raise IsostainError(f"{name} has dark, separate channels, as fluorescence has. Give a brightfield RGB slide.")
