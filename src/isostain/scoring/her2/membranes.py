"""Finding each cell's membrane: the thin brown line that rays from its centre cross."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...learning.features import halved, smooth
from ...slides.level import Window
from ...stains.darkness import amount_pixels
from ..nuclei.detectors import Detection
from ..nuclei.kernels import ACROSS, DOWN, RAYS, kernel, rays_of, room_around
from ..nuclei.outlines import areas_of
from ..nuclei.patches import Patch, PatchCutter
from ..nuclei.rings import RingDetector

THICKEST = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))  # 5.5 µm; wider brown is cytoplasm or a nucleus
NEAREST, FARTHEST = 3, 22  # pixels from the centre
CONTRAST = 0.25  # the share of a membrane's DAB by which it stands above its surroundings
GREY, BROWN = 0.6, 0.45  # the most haematoxylin that a line may add for its DAB; the least DAB for haematoxylin
RIM = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
SOLID, SOLID_SHARE = 0.15, 0.6  # the DAB of a solid body: at least this, and this share of the line's
HOLLOW = 0.7  # the share of a membrane's DAB that the middle of its cell, and its far side, may have
PLAIN_SPACE, APART = 0.15, 8  # how plainly a space must show, and its least distance in pixels from a nucleus
ENCLOSED = 0.7  # the share of stained rays that makes a cell of a space with no visible nucleus


class Cells(NamedTuple):
    """Cells in level-0 pixels. Each ray has its length up to the membrane, and the DAB there or 0 if it has none."""

    centres: np.ndarray
    radii: np.ndarray
    dab: np.ndarray
    nucleus: np.ndarray  # area in µm² (0 where none shows), haematoxylin, DAB, and red, green and blue
    colour: np.ndarray  # of the stained membrane

    def some(self, which: np.ndarray) -> "Cells":
        return Cells(*(each[which] for each in self))


NO_CELLS = Cells(
    np.zeros((0, 2)),
    np.zeros((0, RAYS), np.float16),
    np.zeros((0, RAYS), np.float16),
    np.zeros((0, 6), np.float16),
    np.zeros((0, 3), np.uint8),
)


def cells_in(reader: PatchCutter, detection: Detection, faintest: float, window: Window) -> Cells:
    """The cells whose centres lie in a window. A membrane stands at least `faintest` DAB above its surroundings."""
    patch = reader.patch(window.grown(2 * FARTHEST).overlap(reader.level.whole))
    amounts = cv2.split(amount_pixels(patch.profile, patch.pixels))
    haematoxylin, dab = (smooth(each, 0.7).clip(0) for each in amounts[:2])
    line = _lines(haematoxylin, dab)

    def traced(centres: np.ndarray, which: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.lexsort(centres.T[::-1])
        room = room_around(centres[order], np.ascontiguousarray(np.argsort(order)[which]))
        return _trace(line, dab, centres[which], room, faintest)

    nuclei, outlines, *_ = RingDetector(detection).detect(patch)
    spaces = patch.peaks(_hollows(patch, dab, faintest), PLAIN_SPACE)
    spaces = spaces[patch.within(patch.window, spaces) & (KDTree(nuclei).query(spaces)[0] > APART)]
    enclosed = (traced(np.vstack([nuclei, spaces]), slice(len(nuclei), None))[1] > 0).mean(axis=1) >= ENCLOSED
    centres = np.vstack([nuclei, spaces[enclosed]])
    own = patch.within(window, centres)
    radii, found = traced(centres, own)
    nucleus = np.zeros((len(centres), 6))
    area = areas_of(outlines) * (reader.mpp * reader.scale) ** 2
    nucleus[: len(nuclei)] = np.column_stack([area, patch.measured(nuclei, outlines)])
    y, x = ((centres[own, axis, None] + radii * way).astype(int) for axis, way in enumerate((DOWN, ACROSS)))
    stained = found > 0
    colour = (patch.pixels[y, x] * stained[..., None]).sum(axis=1) / np.maximum(stained.sum(axis=1), 1)[:, None]
    return Cells(
        (centres[own] + patch.outer[:2]) * reader.downsample,
        (radii * reader.scale).astype(np.float16),
        found.astype(np.float16),
        nucleus[own].astype(np.float16),
        colour.astype(np.uint8),
    )


def _lines(haematoxylin: np.ndarray, dab: np.ndarray) -> np.ndarray:
    """How far each pixel's DAB stands above its surroundings, where that may be a membrane."""
    body = cv2.morphologyEx(dab, cv2.MORPH_OPEN, THICKEST)
    line = dab - body
    # The edges of red cells and fibres are grey, which unmixes to as much haematoxylin as DAB.
    grey = (cv2.morphologyEx(haematoxylin, cv2.MORPH_TOPHAT, THICKEST) > GREY * line) | (dab < BROWN * haematoxylin)
    # A brown nucleus has a rim and strands of chromatin, but they lie on a solid body.
    solid = cv2.dilate(body, RIM) > np.maximum(SOLID, SOLID_SHARE * dab)
    return np.asarray(line * ~(grey | solid | (line < CONTRAST * dab)))


def _hollows(patch: Patch, dab: np.ndarray, faintest: float) -> np.ndarray:
    """At half size: high in the spaces of a mesh of membranes, where strong stain often hides the nuclei."""
    mesh = np.log(halved(dab) + np.float32(2 * faintest))
    sigma = 1.2 / patch.step
    return np.asarray(cv2.Laplacian(smooth(mesh, sigma), -1, scale=sigma**2))


@kernel
def _trace(
    line: np.ndarray, dab: np.ndarray, centres: np.ndarray, room: np.ndarray, faintest: float
) -> tuple[np.ndarray, np.ndarray]:
    """The length of each ray up to the membrane, and its DAB. An unstained ray ends where its cell's room does."""
    radii, found = np.empty((len(centres), RAYS), np.float32), np.zeros((len(centres), RAYS), np.float32)
    lines, browns = np.empty((RAYS, FARTHEST + 6), np.float32), np.empty((RAYS, FARTHEST + 6), np.float32)
    crossed = np.empty(RAYS, np.float32)
    for index in range(len(centres)):
        rays_of(line, centres[index, 0], centres[index, 1], lines)
        rays_of(dab, centres[index, 0], centres[index, 1], browns)
        middle = browns[:, :NEAREST].mean()
        for ray in range(RAYS):
            radii[index, ray], crossed[ray], best = min(room[index, ray], 12), 0, faintest
            for step in range(NEAREST, int(min(1.4 * room[index, ray] + 2, FARTHEST)) + 1):
                beyond = browns[ray, step : step + 6].min()
                if lines[ray, step] > best and HOLLOW * browns[ray, step] > max(middle, beyond):
                    radii[index, ray], crossed[ray], best = step, browns[ray, step], lines[ray, step]
                elif crossed[ray] and lines[ray, step] < best / 2:
                    break
        for ray in range(RAYS):  # a speck stains one or two rays; a line runs on
            for first in range(ray - 2, ray + 1):
                a, b, c = first % RAYS, (first + 1) % RAYS, (first + 2) % RAYS
                jump = max(abs(radii[index, a] - radii[index, b]), abs(radii[index, c] - radii[index, b]))
                if crossed[a] and crossed[b] and crossed[c] and jump <= 1 + 0.3 * radii[index, b]:
                    found[index, ray] = crossed[ray]
        crossed[:] = found[index]
        for ray in range(RAYS):  # one ray can slip through a junction
            before, after = ray - 1, (ray + 1) % RAYS
            if crossed[before] and crossed[after] and not crossed[ray]:
                found[index, ray] = min(crossed[before], crossed[after])
                radii[index, ray] = (radii[index, before] + radii[index, after]) / 2
    return radii, found
