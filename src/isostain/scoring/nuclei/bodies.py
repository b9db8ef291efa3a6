"""Giving each nucleus a cell body, and measuring the stain in its cytoplasm and along its membrane.

Rays run outwards from each nucleus. A stained membrane is a ridge of DAB on a ray, which is plain by itself or which
the network takes for membrane. The network only vouches for a ridge: where it lies and how dark it is are read from
the stain. A ray that meets none ends at the neighbour, at the glass, or 4 µm from the nucleus. Lengths are in pixels
of about 0.5 µm.
"""

from typing import TypeGuard

import cv2
import numpy as np

from ...slides.level import Window
from .detectors import Detector
from .kernels import ACROSS, DOWN, LONGEST, RAYS, fill, kernel, room_around
from .network import NetworkDetector
from .patches import Patch, PatchCutter
from .whole_cells import SPOT_UM, WholeCells

WHOLE_CELL_TILE = 1536  # so that the wider halo costs no more than that of a tile of nuclei
NEIGHBOURS = 48  # how far a neighbour's centre can be and still bound a cell
FARTHEST = 30  # from the centre to a membrane
WIDEST_CYTOPLASM = 16
EXPANSION = 8  # from the nucleus to a boundary that nothing else marks
SIDE = 5  # a ridge is compared with the palest place within this distance on each side
STEPS = FARTHEST + SIDE + 1
WIDEST_STRIP = 7
CORE = 0.75  # the share of a neighbour's nucleus, by radius, that stops a ray

# Amounts of stain, in log10 SDA units.
GLASS = 0.02  # of both stains together
FAINTEST = 0.015  # the least rise of a ridge
WASH = 0.25  # the DAB beside a membrane is taken off it as background, up to this much
DARK = 0.5

EVIDENCE = 0.03  # the least product of the network's probability and the share of its DAB by which a ridge rises
PLAIN = 0.3  # a ridge this dark needs nothing from the network,
PLAIN_RISE = 0.8  # if it rises by this share of its DAB
FEWEST_TO_CLOSE = 10  # stained rays
FURTHER = 1.5  # a ridge behind another is chosen only if it has this many times the weight
SOLID = 0.65  # a cell whose nucleus has this share of its membrane's DAB is brown throughout
RIM = 0.9  # its rim is membrane if it has this share of the middle's DAB; a stained nucleus pales towards its edge
RIM_CREDIT = 3.0  # the share falls by this many times the network's probability
CLEAR = 0.6  # the DAB outside a rim falls to this share of the rim's
BROWN = 0.3  # the least share of DAB in the stain of a ridge; the edges of granules and fibres are grey

_DOWN = np.rint(np.arange(STEPS) * DOWN[:, None]).astype(np.int64)
_ACROSS = np.rint(np.arange(STEPS) * ACROSS[:, None]).astype(np.int64)


def shows_membranes(detector: Detector) -> TypeGuard[NetworkDetector]:
    """Whether a detector's own pass over a patch also gives a map of membranes, and room for the rays."""
    if not isinstance(detector, NetworkDetector) or detector.halo < STEPS + 4:
        return False
    return "membrane" in detector.network.output_names and detector.settings.nuclear_dab


def patch_with_neighbours(cutter: PatchCutter, window: Window) -> Patch:
    """A patch whose window also holds the neighbours of a window's cells."""
    return cutter.patch(window.grown(NEIGHBOURS).overlap(cutter.level.whole))


def bodies_in(
    cutter: PatchCutter,
    patch: Patch,
    window: Window,
    network: NetworkDetector,
    centres: np.ndarray,
    radii: np.ndarray,
    own: np.ndarray,
) -> WholeCells:
    """The bodies of a window's cells.

    Parameters
    ----------
    cutter : PatchCutter
    patch : Patch
        From `patch_with_neighbours`.
    window : Window
    network : NetworkDetector
    centres, radii : arrays
        The nuclei of the patch, in its pixels.
    own : array of int
        The positions of those that lie in `window`.
    """
    top, left, bottom, right = window.grown(STEPS + 2)
    near = Window(top - top % 2, left - left % 2, bottom + bottom % 2, right + right % 2)
    pixels = patch.pixels[near.within(patch.outer)]
    dab = cv2.GaussianBlur(_second_stain(pixels, patch.profile.amount_table.astype(np.float32)), (3, 3), 0.7)
    likely = network.maps(patch).over("membrane", near)[0]
    centres = centres + np.subtract(patch.outer[:2], near[:2])
    radii = radii.astype(np.float32)
    strips = _dark_strips(dab, centres, radii)
    cores = np.zeros(near.shape, np.uint8)
    fill(centres[~strips], radii[~strips] * np.float32(CORE), np.ones(2), np.ones(len(centres), np.uint8), cores)
    room = np.empty((len(own), RAYS))
    room[strips[own]] = 0
    room[~strips[own]] = _room(centres, np.flatnonzero(~strips), own[~strips[own]])
    both = patch.profile.amount_table.sum(axis=2).astype(np.float32)
    ends, membrane, cytoplasm, colour, solid = _bodies(pixels, both, dab, likely, cores, centres[own], radii[own], room)
    spots = _dark_spots(dab, cores, near, window, SPOT_UM / cutter.mpp / np.array(cutter.downsample))
    return WholeCells(
        radii=(ends * np.float32(cutter.scale)).astype(np.float16),
        membrane=membrane.astype(np.float16),
        cytoplasm=cytoplasm,
        colour=colour,
        solid=solid,
        dark_spots=(spots * cutter.downsample).astype(np.float32),
    )


def _dark_strips(dab: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Which nuclei are long, thin and dark brown. A thick arc of membrane can pass for such a nucleus."""
    across = radii[:, : RAYS // 2] + radii[:, RAYS // 2 :]
    thin = (across.min(axis=1) <= WIDEST_STRIP) & (across.max(axis=1) >= 2 * across.min(axis=1))
    y, x = centres.astype(int).clip(0, np.subtract(dab.shape, 1)).T
    return np.asarray(thin & (dab[y, x] >= DARK))


def _room(centres: np.ndarray, bounding: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`room_around` for the chosen centres, among the `bounding` ones, which include them."""
    order = bounding[np.lexsort(centres[bounding].T[::-1])]
    place = np.zeros(len(centres), np.intp)
    place[order] = np.arange(len(order))
    return room_around(centres[order], place[chosen])


def _dark_spots(dab: np.ndarray, cores: np.ndarray, near: Window, window: Window, apart: np.ndarray) -> np.ndarray:
    """The sample points of the level that lie in the window, on dark DAB, and clear of every nucleus.

    Each square of a grid has one. Its place in the square varies, so that no regular tissue can fall between them.
    """
    first = (window[:2] / apart).astype(int)
    last = (window[2:] / apart).astype(int)
    squares = np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1].reshape(2, -1).T
    points = ((squares + squares[:, ::-1] * (0.618, 0.414) % 1) * apart).astype(int)
    points = points[((points >= window[:2]) & (points < window[2:])).all(axis=1)] - near[:2]
    y, x = points[dab[tuple(points.T)] >= DARK].T
    clear = ~cores[y[:, None] + _DOWN[:, 3], x[:, None] + _ACROSS[:, 3]].any(axis=1)
    return np.asarray(np.column_stack([y, x])[clear] + near[:2] + 0.5)


@kernel
def _second_stain(pixels: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty(pixels.shape[:2], np.float32)
    red, green, blue = np.ascontiguousarray(table[:, :, 1])
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            out[y, x] = red[pixels[y, x, 0]] + green[pixels[y, x, 1]] + blue[pixels[y, x, 2]]
    return out


@kernel
def _bodies(
    pixels: np.ndarray,
    both: np.ndarray,
    dab: np.ndarray,
    likely: np.ndarray,
    cores: np.ndarray,
    centres: np.ndarray,
    nuclei: np.ndarray,
    room: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `WholeCells`. `both` (3, 256) is what each value of each channel adds to the two stains."""
    count = len(centres)
    ends = np.empty((count, RAYS), np.float32)
    membrane = np.zeros((count, RAYS), np.float32)
    cytoplasm = np.empty(count, np.float32)
    colour = np.zeros((count, 3), np.uint8)
    solid = np.zeros(count, np.bool_)
    along = np.empty(STEPS, np.float32)
    steps = np.empty(RAYS, np.int64)
    inside = np.empty(RAYS, np.float32)
    sums = np.empty(4)
    for cell in range(count):
        y = int(centres[cell, 0])
        x = int(centres[cell, 1])
        middle = _ring_mean(dab, y, x, nuclei[cell], 0.3)
        for ray in range(RAYS):
            edge = _edge(nuclei[cell, ray])
            last = min(FARTHEST, edge + WIDEST_CYTOPLASM)
            if room[cell, ray] < LONGEST:  # a nucleus is seldom in the middle of its cell
                last = min(last, max(int(1.5 * room[cell, ray] + 2), edge + 2))
            steps[ray], membrane[cell, ray] = _ridge(pixels, both, dab, likely, cores, y, x, ray, edge, last, along)
        _keep_lines(steps, membrane[cell])
        if np.count_nonzero(steps) >= FEWEST_TO_CLOSE:
            _close_over_dark(dab, cores, y, x, nuclei[cell], steps, membrane[cell], along)
        if middle > WASH:
            _add_rim(dab, likely, y, x, nuclei[cell], middle, steps, membrane[cell])
        sums[:] = 0
        for ray in range(RAYS):
            edge = _edge(nuclei[cell, ray])
            end = steps[ray]
            if end:
                for channel in range(3):
                    sums[channel] += pixels[y + _DOWN[ray, end], x + _ACROSS[ray, end], channel]
                sums[3] += dab[y + _DOWN[ray, end], x + _ACROSS[ray, end]]
            else:
                limit = FARTHEST if room[cell, ray] >= LONGEST else int(room[cell, ray])
                end = _up_to_glass(pixels, both, y, x, ray, edge, min(limit, edge + EXPANSION))
            ends[cell, ray] = max(end, nuclei[cell, ray])
            # Two pixels are left beside the nucleus and the membrane, whose stain spreads that far.
            first = edge + 2 if end > edge + 1 else edge + 1
            final = max(first, end - 2)
            total = np.float32(0)
            for step in range(first, final + 1):
                total += dab[y + _DOWN[ray, step], x + _ACROSS[ray, step]]
            inside[ray] = total / (final + 1 - first)
        cytoplasm[cell] = max(_median(inside), 0)
        stained = np.count_nonzero(steps)
        if stained:
            for channel in range(3):
                colour[cell, channel] = sums[channel] / stained
            nucleus = (middle + _ring_mean(dab, y, x, nuclei[cell], 0.7)) / 2
            solid[cell] = nucleus > SOLID * sums[3] / stained
    return ends, membrane, cytoplasm, colour, solid


@kernel
def _ring_mean(dab: np.ndarray, y: int, x: int, nucleus: np.ndarray, share: float) -> float:
    """The DAB on a ring inside a nucleus, at a share of its radius."""
    total = 0.0
    for ray in range(0, RAYS, 2):
        step = min(int(share * nucleus[ray] + 0.5), FARTHEST)
        total += dab[y + _DOWN[ray, step], x + _ACROSS[ray, step]]
    return total / (RAYS // 2)


@kernel
def _ridge(
    pixels: np.ndarray,
    both: np.ndarray,
    dab: np.ndarray,
    likely: np.ndarray,
    cores: np.ndarray,
    y: int,
    x: int,
    ray: int,
    edge: int,
    last: int,
    along: np.ndarray,
) -> tuple[int, float]:
    """The step at which a ray crosses stained membrane, and its DAB; zeros if it crosses none."""
    found = 0
    amount = 0.0
    weight = 0.0
    is_read = False
    for step in range(max(2, int(0.6 * edge)), last + 1):
        row = y + _DOWN[ray, step]
        column = x + _ACROSS[ray, step]
        if step > edge + 1 and cores[row, column]:
            break
        probability = likely[row >> 1, column >> 1]
        if dab[row, column] >= PLAIN:
            probability = max(probability, EVIDENCE / PLAIN_RISE)
        if probability < EVIDENCE:
            continue
        if not is_read:
            _read_ray(dab, y, x, ray, last + SIDE, along)
            is_read = True
        peak = along[step]
        if peak < along[step - 1] or peak < along[step + 1]:
            continue
        if peak < BROWN * _both_stains(pixels, both, row, column):
            continue
        beside = max(_least(along, max(0, step - SIDE), step), _least(along, step + 1, step + SIDE + 1), 0)
        rise = peak - beside
        if rise >= FAINTEST and probability * rise >= EVIDENCE * peak and probability * rise > FURTHER * weight:
            found = step
            amount = _across(along, step, beside)
            weight = probability * rise
    return found, amount


@kernel
def _add_rim(
    dab: np.ndarray,
    likely: np.ndarray,
    y: int,
    x: int,
    nucleus: np.ndarray,
    middle: float,
    steps: np.ndarray,
    amounts: np.ndarray,
) -> None:
    """Take the rim of a brown cell for its membrane, unless the cell looks like a stained nucleus.

    A cell as small as a lymphocyte has membrane above and below its nucleus too, so its ridge hardly stands out.
    """
    along = np.empty(STEPS, np.float32)
    darkest = np.empty(RAYS, np.int64)
    peak, outside, probability, amount = np.empty((4, RAYS), np.float32)
    for ray in range(RAYS):
        edge = _edge(nucleus[ray])
        _read_ray(dab, y, x, ray, edge + 2 + SIDE, along)
        first = max(1, edge - 1)
        step = first + np.argmax(along[first : edge + 3])
        darkest[ray] = step
        peak[ray] = along[step]
        outside[ray] = max(_least(along, step + 1, edge + 2 + SIDE), 0)
        probability[ray] = likely[(y + _DOWN[ray, step]) >> 1, (x + _ACROSS[ray, step]) >> 1]
        amount[ray] = _across(along, step, outside[ray])
    vouched = _median(probability)
    rim = _median(peak)
    if vouched < EVIDENCE or rim < (RIM - RIM_CREDIT * vouched) * middle or _median(outside) > CLEAR * rim:
        return
    for ray in range(RAYS):
        if amount[ray] > amounts[ray] and 2 * peak[ray] > middle:
            steps[ray] = darkest[ray]
            amounts[ray] = amount[ray]


@kernel
def _edge(radius: float) -> int:
    """The step at which a ray leaves its nucleus."""
    return min(int(radius + 0.5), FARTHEST - 2)


@kernel
def _both_stains(pixels: np.ndarray, both: np.ndarray, row: int, column: int) -> float:
    return float(both[0, pixels[row, column, 0]] + both[1, pixels[row, column, 1]] + both[2, pixels[row, column, 2]])


@kernel
def _read_ray(image: np.ndarray, y: int, x: int, ray: int, last: int, out: np.ndarray) -> None:
    for step in range(last + 1):
        out[step] = image[y + _DOWN[ray, step], x + _ACROSS[ray, step]]


@kernel
def _least(values: np.ndarray, first: int, stop: int) -> float:
    least = values[first]
    for index in range(first + 1, stop):
        least = min(least, values[index])
    return least


@kernel
def _across(along: np.ndarray, step: int, beside: float) -> float:
    """A membrane's DAB above the background, over 1.5 µm, which blur and sharpening change less than its peak."""
    return max((along[step - 1] + along[step] + along[step + 1]) / 3 - min(beside, WASH), FAINTEST / 3)


@kernel
def _keep_lines(steps: np.ndarray, amounts: np.ndarray) -> None:
    """Clear what is not part of a line. A speck stains one or two rays, and one ray can slip through a line."""
    in_line = 0  # a bit for each ray
    for ray in range(RAYS):
        before = (ray - 1) % RAYS
        after = (ray + 1) % RAYS
        if steps[before] and steps[ray] and steps[after]:
            jump = max(abs(steps[before] - steps[ray]), abs(steps[after] - steps[ray]))
            if jump <= 1 + 0.3 * steps[ray]:
                in_line |= 1 << before | 1 << ray | 1 << after
    for ray in range(RAYS):
        before = (ray - 1) % RAYS
        after = (ray + 1) % RAYS
        if in_line >> ray & 1:
            continue
        if in_line >> before & 1 and in_line >> after & 1:
            steps[ray] = (steps[before] + steps[after]) // 2
            amounts[ray] = min(amounts[before], amounts[after])
        else:
            steps[ray] = 0
            amounts[ray] = 0


@kernel
def _close_over_dark(
    dab: np.ndarray,
    cores: np.ndarray,
    y: int,
    x: int,
    nucleus: np.ndarray,
    steps: np.ndarray,
    amounts: np.ndarray,
    along: np.ndarray,
) -> None:
    """Carry a membrane across those of its gaps that are dark. It cannot stand out from cytoplasm as dark as itself."""
    start = np.argmax(steps)
    before = start
    for turn in range(start + 1, start + RAYS + 1):
        if not steps[turn % RAYS]:
            continue
        for between in range(before + 1, turn):
            ray = between % RAYS
            share = (between - before) / (turn - before)
            step = int((1 - share) * steps[before % RAYS] + share * steps[turn % RAYS] + 0.5)
            step = max(step, _edge(nucleus[ray]) + 1)
            _read_ray(dab, y, x, ray, step + 3, along)
            step += np.argmax(along[step - 1 : step + 3]) - 1
            if along[step] >= DARK + WASH and not cores[y + _DOWN[ray, step], x + _ACROSS[ray, step]]:
                steps[ray] = step
                amounts[ray] = _across(along, step, WASH)
        before = turn


@kernel
def _up_to_glass(pixels: np.ndarray, both: np.ndarray, y: int, x: int, ray: int, edge: int, last: int) -> int:
    """The step at which a ray meets the glass, or else `last`."""
    for step in range(edge + 2, last):
        if _both_stains(pixels, both, y + _DOWN[ray, step], x + _ACROSS[ray, step]) < GLASS:
            return step
    return last


@kernel
def _median(values: np.ndarray) -> float:
    """The upper median of a few values. Counting is quicker than sorting them."""
    median = np.inf
    for value in values:
        no_higher = 0
        for other in values:
            no_higher += other <= value
        if 2 * no_higher > len(values):
            median = min(median, value)
    return median
