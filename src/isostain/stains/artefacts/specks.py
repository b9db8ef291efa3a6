"""Carbon and dust: black specks as small as a nucleus, or smaller.

Strong DAB is black too, but it is brown where it thins out, and strong haematoxylin is blue there. The edge of an
opaque speck only dims what lies around it, and has no colour of its own. Likely specks are picked at about 2 µm
per pixel, and only those are looked at closely.
"""

from typing import NamedTuple

import cv2
import numba
import numpy as np

from .squares import SIDE, disc, grown

DARKNESS = -np.log10(np.maximum(np.arange(256), 2) / 255).astype(np.float32)
NOISE = 10  # grey levels; it keeps the colour of the blackest pixels from counting for much
DARKEST_HINT = 80  # a likely speck is no brighter than this at 2 µm
# SDA over the glass, in the channel that has least.
BLACK = 0.55
EDGE = 0.25, 0.75
# The same over the speck's surroundings.
LEAST_DEPTH = 0.7
SURE_DEPTH = 0.76
OPAQUE_DEPTH = 1.0
COLOURLESS = 0.02  # the tint of an edge, in SDA
# Pixels of about 0.5 µm.
AROUND = 8
BESIDE = 12
SMALLEST_NUCLEUS = 30  # area
LARGEST_NUCLEUS = 1200


class Specks(NamedTuple):
    """Masks of what can only be a speck, and of all that may be one. Carbon seldom comes alone."""

    sure: np.ndarray
    likely: np.ndarray
    opaque: np.ndarray  # what is a speck even beside a grey stain
    depth: float  # of the blackest, in SDA over its surroundings
    colourless: int  # how many of its black patches have an edge with no colour
    tinted: int  # and how many have one with a little


@numba.njit(nogil=True, cache=True)
def _add(sums: np.ndarray, pixel: np.ndarray) -> None:
    """Add a pixel to the sums of red, green and blue, and to their count."""
    for channel in range(3):
        sums[channel] += pixel[channel]
    sums[3] += 1


@numba.njit(nogil=True, cache=True)
def _grey(sums: np.ndarray) -> float:
    return (0.299 * sums[0] + 0.587 * sums[1] + 0.114 * sums[2]) / sums[3]


@numba.njit(nogil=True, cache=True)
def _tint(dark: np.ndarray, light: np.ndarray, smear: float) -> float:
    """How far, in SDA, some dark pixels are from being the light ones dimmed. Both are given as by `_add`.

    Dimming scales a colour down with the brightness. JPEG smears colour, so up to `smear` of what it lost may be back.
    """
    dark_grey = _grey(dark)
    light_grey = _grey(light)
    along = 0.0
    length = 1e-6
    for channel in range(3):
        colour = light[channel] / light[3] - light_grey
        along += colour * (dark[channel] / dark[3] - dark_grey)
        length += colour * colour
    dimmed = min(dark_grey / max(light_grey, 1), 1)
    scale = min(max(along / length, dimmed), dimmed + smear * (1 - dimmed))
    lowest = np.inf
    highest = -np.inf
    for channel in range(3):
        rest = dark[channel] / dark[3] - dark_grey - scale * (light[channel] / light[3] - light_grey)
        lowest = min(lowest, rest)
        highest = max(highest, rest)
    return (highest - lowest) / (dark_grey + NOISE) / np.log(10)


@numba.njit(nogil=True, cache=True)
def _likeness(pixels: np.ndarray, grey: np.ndarray, y: int, x: int, sums: np.ndarray) -> float:
    """How much the dark pixels near (y, x) look like the light ones, only dimmer.

    If they have another colour they are stained, and their depth is given with a minus sign.
    """
    sums[:] = 0
    dark = 1.5 * grey[y, x] + 25
    for row in range(max(0, y - 4), min(len(pixels), y + 5)):
        for column in range(max(0, x - 4), min(pixels.shape[1], x + 5)):
            value = grey[row, column]
            near = max(abs(row - y), abs(column - x)) <= 2
            if (near and value < dark) or (not near and value > dark + 30):
                _add(sums[int(near)], pixels[row, column])
    if sums[0, 3] < 8:
        return 0.0
    depth = np.log10(_grey(sums[0]) / max(_grey(sums[1]), 2))
    tint = _tint(sums[1], sums[0], 1.0)
    if tint > 0.13 * depth:
        return -max(depth, 0.0)
    return depth - 4 * tint if depth > 0.34 else 0.0


@numba.njit("void(Array(uint8, 3, 'C', readonly=True), uint8[:, ::1], float32[:, ::1])", nogil=True, cache=True)
def rate_squares(pixels: np.ndarray, grey: np.ndarray, likely: np.ndarray) -> None:
    """Put in `likely` how much each square seems to hold a speck, from pixels of about 2 µm."""
    height, width = pixels.shape[:2]
    darkest = np.empty(width, np.uint8)
    sums = np.empty((2, 4))
    for row in range(len(likely)):
        bottom = min(SIDE * (row + 1), height)
        darkest[:] = 255
        for y in range(SIDE * row, bottom):
            for x in range(width):
                darkest[x] = min(darkest[x], grey[y, x])
        for column in range(likely.shape[1]):
            best_x = SIDE * column
            for x in range(SIDE * column + 1, min(SIDE * (column + 1), width)):
                if darkest[x] < darkest[best_x]:
                    best_x = x
            if darkest[best_x] > DARKEST_HINT:
                continue
            best_y = SIDE * row
            while grey[best_y, best_x] != darkest[best_x]:
                best_y += 1
            red, _, blue = pixels[best_y, best_x]
            if np.int32(red) - np.int32(blue) < 20 + darkest[best_x] // 4:
                likely[row, column] = _likeness(pixels, grey, best_y, best_x, sums)


def _is_rounded(mask: np.ndarray) -> bool:
    """Whether a patch has the convex outline of a nucleus. Carbon lies in ragged clumps of grains."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.contourArea(outlines[0]) > 0.88 * cv2.contourArea(cv2.convexHull(outlines[0]))


def find_specks(pixels: np.ndarray, white: np.ndarray, least_depth: float = 0) -> Specks | None:
    """The black specks in a small picture of about 0.5 µm per pixel, if it may hold any."""
    pixels = np.ascontiguousarray(pixels)
    black = cv2.inRange(pixels, np.zeros(3), white * 10**-BLACK)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(black)
    near, beyond = (cv2.dilate(black, np.ones((side, side), np.uint8)) for side in (5, 7))
    depths, tints = _measured(pixels, -np.log10(white / 255).astype(np.float32), labels, stats, near, beyond).T
    likely = (depths > max(LEAST_DEPTH, least_depth)) & (tints < 0.08)
    if not likely.any():
        return None
    colourless = np.count_nonzero(likely & (tints < COLOURLESS))
    tinted = np.count_nonzero(likely) - colourless
    sure = likely & (depths > SURE_DEPTH) & (tints < np.interp(depths, [SURE_DEPTH, 1.1], [0.035, 0.08]))
    for label in np.flatnonzero(likely):
        left, top, width, height, area = stats[label].tolist()
        if area < SMALLEST_NUCLEUS:
            sure[label] &= depths[label] > 0.9
        elif area < LARGEST_NUCLEUS and _is_rounded(labels[top : top + height, left : left + width] == label):
            sure[label] &= tints[label] < 0.01 and depths[label] > 0.9
            likely[label] = tints[label] < 0.03 and depths[label] > 0.9
    grains = (tints < 0.1) & (stats[:, cv2.CC_STAT_AREA] < 2 * SMALLEST_NUCLEUS)

    def clumps(chosen: np.ndarray) -> np.ndarray:
        """The chosen patches with the grains beside them, their soft edges and the gaps between them."""
        if not chosen.any():
            return np.zeros(labels.shape, bool)
        beside = np.zeros(count, bool)
        beside[labels[grown(chosen[labels], BESIDE)]] = True
        wide = cv2.dilate((chosen | (beside & grains))[labels].view(np.uint8), disc(6))
        return cv2.erode(wide, disc(3)).view(bool)

    opaque = sure & (depths > OPAQUE_DEPTH) & (tints < COLOURLESS)
    depth = float(depths[likely].max(initial=0))
    return Specks(clumps(sure), clumps(likely), clumps(opaque), depth, int(colourless), int(tinted))


@numba.njit(nogil=True, cache=True)
def _measured(
    pixels: np.ndarray, glass: np.ndarray, labels: np.ndarray, stats: np.ndarray, near: np.ndarray, beyond: np.ndarray
) -> np.ndarray:
    """For each black patch: its greatest darkness and the tint of its edge, both against its surroundings."""
    measures = np.zeros((len(stats), 2), np.float32)
    sums = np.empty((2, 4))
    for label in range(len(stats)):
        measures[label, 1] = np.inf
        if not label:
            continue
        left = stats[label, 0]
        top = stats[label, 1]
        width = stats[label, 2]
        height = stats[label, 3]
        sums[:] = 0
        for y in range(max(0, top - AROUND), min(len(pixels), top + height + AROUND)):
            for x in range(max(0, left - AROUND), min(pixels.shape[1], left + width + AROUND)):
                red = DARKNESS[pixels[y, x, 0]] - glass[0]
                green = DARKNESS[pixels[y, x, 1]] - glass[1]
                blue = DARKNESS[pixels[y, x, 2]] - glass[2]
                least = min(red, green, blue)
                own = labels[y, x] == label
                if own:
                    measures[label, 0] = max(measures[label, 0], least)
                close = top - 2 <= y < top + height + 2 and left - 2 <= x < left + width + 2
                edge = close and near[y, x] and (own or not labels[y, x]) and EDGE[0] < least < EDGE[1]
                if edge or not beyond[y, x]:
                    _add(sums[int(edge)], pixels[y, x])
        if sums[0, 3] and sums[1, 3]:
            brightest = max(sums[0, 0], sums[0, 1], sums[0, 2]) / sums[0, 3]
            measures[label, 0] -= DARKNESS[int(brightest)] - min(glass[0], glass[1], glass[2])
            measures[label, 1] = _tint(sums[1], sums[0], 0.6)
    return measures
