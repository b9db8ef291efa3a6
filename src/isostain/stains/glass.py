"""The colour of bare glass."""

from typing import NamedTuple

import cv2
import numpy as np

from ..base.errors import IsostainError
from .dyes import largest

BLACK = 16  # a flat area with no channel above this was not scanned
FLAT = 3.5  # grey levels between neighbouring blocks of glass
RADIUS = 5  # grey levels around the mode that count as the same glass
DARKEST = 100
DIMMEST_GAP = 130
ASSUMED = 240
THIRDS = np.full(3, 1 / 3)
NEIGHBOURS = np.ones((3, 3), np.uint8)


class Glass(NamedTuple):
    white: np.ndarray
    seen: bool  # False if the image shows no glass, so that a neutral white is assumed


def flat_blocks(blocks: np.ndarray) -> np.ndarray:
    """Which block means look like their neighbours."""
    return np.asarray(cv2.morphologyEx(blocks[..., 1], cv2.MORPH_GRADIENT, NEIGHBOURS) <= FLAT)


def find_glass(colours: np.ndarray, flat: np.ndarray, name: str) -> Glass:
    """The glass among block means (n, 3), of which `flat` (n,) lie in smooth surroundings.

    Glass is the brightest large mode of the flat blocks. Pure white is usually what fills unscanned areas, so it counts
    only where no other glass shows. Without a flat mode, the brightest gaps in the tissue serve if they are neutral.
    """
    black = largest(colours) <= BLACK
    pure = _least(colours) >= 254.5
    scanned = colours[~black & ~pure]
    mode = _flat_mode(colours[flat & ~black & ~pure], len(scanned) * (0.02 if pure.mean() > 0.02 else 0.002))
    if mode is not None and not _is_pale_stain(mode, scanned) and np.mean(scanned @ THIRDS > mode.mean() + 10) < 0.05:
        return Glass(mode, True)
    if pure.mean() > 0.02 and pure.sum() > black.sum():
        return Glass(np.full(3, 255.0), True)
    require_brightfield(colours[~pure], name)
    brightest = palest_gaps(scanned)
    if brightest.min() < DARKEST:
        raise _no_background(name)
    tint = brightest * max(1, 225 / brightest.max())  # a dim exposure has the same tint in fewer levels
    if np.ptp(tint) <= 25 and not _is_tinted(tint) and brightest.min() >= DIMMEST_GAP:
        return Glass(brightest, True)
    return Glass(np.full(3, max(ASSUMED, brightest.max())), False)


def palest_gaps(colours: np.ndarray) -> np.ndarray:
    """The colour of the lightest half percent of block means (n, 3)."""
    lowest = _least(colours)
    return np.asarray(np.median(colours[lowest >= np.quantile(lowest, 0.995)], axis=0), float)


def require_brightfield(colours: np.ndarray, name: str) -> None:
    """Refuse block means (n, 3) that are nearly all dark."""
    brightest = largest(colours)
    black = brightest <= BLACK
    if black.all() or black.mean() >= 0.6 or np.median(brightest[~black]) <= DARKEST / 2:
        raise _no_background(name)


def _no_background(name: str) -> IsostainError:
    return IsostainError(
        f"{name} has no bright background, so it is blank, fluorescence or underexposed. "
        "Give a brightfield image with stained tissue."
    )


def _is_pale_stain(mode: np.ndarray, colours: np.ndarray) -> bool:
    """Smooth blue or pink tissue has a flat mode too, but much around it is brighter, and nothing is than glass."""
    above = colours @ THIRDS - mode.mean()
    return _is_tinted(mode) and bool(np.sum(above > 3) > 0.25 * np.sum(np.abs(above) <= 3))


def _is_tinted(colour: np.ndarray) -> bool:
    red, green, blue = colour
    return bool(blue - red > 18 or (red - green > 14 and blue > green))


def _flat_mode(colours: np.ndarray, fewest: float) -> np.ndarray | None:
    colours = colours[(_least(colours) >= DARKEST) & (largest(colours) - _least(colours) <= 60)]
    grey = colours @ THIRDS
    counts = np.convolve(np.bincount(np.rint(grey).astype(int), minlength=256), np.ones(5), "same")
    if counts.max() < max(fewest, 16):
        return None
    start = np.flatnonzero(counts >= counts.max() / 3)[-1]
    mode = np.median(colours[np.abs(grey - start) <= 2.5], axis=0)
    for _ in range(10):  # mean shift
        near = colours[largest(np.abs(colours - mode)) <= RADIUS]
        if not len(near):
            return None
        last = mode
        mode = np.median(near, axis=0)
        if np.abs(mode - last).max() < 0.05:
            break
    return mode.astype(float)


def _least(colours: np.ndarray) -> np.ndarray:
    return np.minimum(np.minimum(colours[:, 0], colours[:, 1]), colours[:, 2])
