"""Giving each nucleus a cell body, and measuring the stain in its cytoplasm and along its membrane."""

from typing import TypeGuard

import cv2
import numpy as np

from ...base.errors import IsostainError
from ...slides.level import Window
from .body_kernels import DARK, NUCLEUS, STEP_ACROSS, STEP_DOWN, STEPS, dab_and_glass, rings_in, trace_bodies
from .detectors import Detector
from .kernels import RAYS, fill, room_around
from .network import NetworkDetector
from .patches import Patch, PatchCutter
from .whole_cells import SPOT_UM, WholeCells

COARSEST_MPP = 0.7

# Lengths are in pixels of about 0.5 µm.
WHOLE_CELL_TILE = 1536  # so that the wider halo costs no more than that of a tile of nuclei
NEIGHBOURS = 48  # how far a neighbour's centre can be and still bound a cell
WIDEST_STRIP = 7
PALEST_GRADED = 0.05  # DAB
CORE = 0.75  # the share of a neighbour's nucleus, by radius, that stops a ray


def check_fine_enough(mpp: float, name: str) -> None:
    """Refuse a scan on which many membranes would be missed."""
    if mpp > COARSEST_MPP:
        raise IsostainError(
            f"{name} has {mpp:.3g} µm per pixel, too coarse to show membranes. "
            "Use a scan at 20× or more, or correct mpp."
        )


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
    table = patch.profile.amount_table.astype(np.float32)
    both = table.sum(axis=2)
    dab, kinds = dab_and_glass(pixels, table[..., 1].copy(), both)
    dab = cv2.GaussianBlur(dab, (3, 3), 0.7)
    likely = network.maps(patch).over("membrane", near)[0]
    centres = centres + np.subtract(patch.outer[:2], near[:2])
    radii = radii.astype(np.float32)
    strips = _dark_strips(dab, centres, radii)
    fill(
        centres[~strips], radii[~strips] * np.float32(CORE), np.ones(2), np.full(len(centres), NUCLEUS, np.uint8), kinds
    )
    room = np.empty((len(own), RAYS))
    room[strips[own]] = 0
    room[~strips[own]] = _room(centres, np.flatnonzero(~strips), own[~strips[own]])
    ends, membrane, cytoplasm, colour, solid = trace_bodies(
        pixels, both, dab, kinds, likely, centres[own], radii[own], room
    )
    spots = _dark_spots(dab, kinds, near, window, SPOT_UM / cutter.mpp / np.array(cutter.downsample))
    return WholeCells(
        radii=(ends * np.float32(cutter.scale)).astype(np.float16),
        membrane=membrane.astype(np.float16),
        cytoplasm=cytoplasm,
        colour=colour,
        solid=solid,
        dark_spots=(spots * cutter.downsample).astype(np.float32),
    )


def under_cell_stain(
    patch: Patch, detector: Detector | None, centres: np.ndarray, radii: np.ndarray, dab: np.ndarray
) -> np.ndarray:
    """Which nuclei owe their `dab` to their cell: it has a plain stained membrane, and cytoplasm as dark as they are.

    Only a network with a map of membranes can tell.
    """
    under = np.zeros(len(centres), bool)
    if detector is None or not shows_membranes(detector):
        return under
    maps = detector.maps(patch)
    stride = maps.stride("membrane")
    brown = np.flatnonzero(dab > PALEST_GRADED)
    places = (centres[brown] + patch.outer[:2] - maps.window[:2]) / stride
    ringed = brown[rings_in(maps.outputs["membrane"][0], places, radii[brown].astype(np.float32), stride)]
    inner = radii[ringed].astype(np.float32)
    outer = inner + np.float32(3)
    with_rim = patch.measured(centres[ringed], outer)[:, 1]
    # The nucleus with a rim of cytoplasm is as dark as the nucleus alone only if that rim is.
    under[ringed] = with_rim >= 0.9 * patch.measured(centres[ringed], inner)[:, 1]
    return under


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


def _dark_spots(dab: np.ndarray, kinds: np.ndarray, near: Window, window: Window, apart: np.ndarray) -> np.ndarray:
    """The sample points of the level that lie in the window, on dark DAB, and clear of every nucleus.

    Each square of a grid has one. Its place in the square varies, so that no regular tissue can fall between them.
    """
    first = (window[:2] / apart).astype(int)
    last = (window[2:] / apart).astype(int)
    squares = np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1].reshape(2, -1).T
    points = ((squares + squares[:, ::-1] * (0.618, 0.414) % 1) * apart).astype(int)
    points = points[((points >= window[:2]) & (points < window[2:])).all(axis=1)] - near[:2]
    y, x = points[dab[tuple(points.T)] >= DARK].T
    clear = (kinds[y[:, None] + STEP_DOWN[3], x[:, None] + STEP_ACROSS[3]] != NUCLEUS).all(axis=1)
    return np.asarray(np.column_stack([y, x])[clear] + near[:2] + 0.5)
