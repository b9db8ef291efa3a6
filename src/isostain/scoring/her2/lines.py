"""The measures that HER2 models of format 1 were taught on: thin brown lines around the ring detector's nuclei.

A forest is right only on the features that it learnt from, so these models keep their way of measuring.
"""

from functools import partial

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...learning.features import halved, smooth
from ...slides.level import Window
from ...slides.regions import Regions
from ...slides.runner import run_tiles
from ...slides.slide import Slide
from ...stains.darkness import amount_pixels
from ...stains.profile import Profile
from ...stains.tissue import UsableTissue
from ..nuclei.detectors import Detection
from ..nuclei.found import MEASURES, Nuclei
from ..nuclei.gathering import TileNuclei, gathered
from ..nuclei.kernels import ACROSS, DOWN, RAYS, kernel, rays_of, room_around
from ..nuclei.outlines import Outlines, areas_of
from ..nuclei.patches import TILE, Patch, PatchCutter
from ..nuclei.rings import RingDetector
from ..nuclei.whole_cells import WholeCells
from .rules import COMPLETE, LATERAL, PARTIAL, Her2Settings

THICKEST = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))  # 5.5 µm; wider brown is cytoplasm or a nucleus
NEAREST = 3  # pixels from the centre
FARTHEST = 22
CONTRAST = 0.25  # the share of a membrane's DAB by which it stands above its surroundings
GREY = 0.6  # the most haematoxylin that a line may add for its DAB
BROWN = 0.45  # the least DAB for haematoxylin
RIM = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
SOLID = 0.15  # the least DAB of a solid body
SOLID_SHARE = 0.6  # and its least share of the line's
HOLLOW = 0.7  # the share of a membrane's DAB that the middle of its cell, and its far side, may have
PLAIN_SPACE = 0.15  # how plainly a space must show
APART = 8  # its least distance in pixels from a nucleus
ENCLOSED = 0.7  # the share of stained rays that makes a cell of a space with no visible nucleus


def cells_by_lines(slide: Slide, regions: Regions, profile: Profile, settings: Her2Settings) -> Nuclei:
    """The cells of some regions. One whose nucleus does not show has zeros for its nucleus's measures."""
    tissue = UsableTissue(slide, regions)
    cutter = PatchCutter.of(slide, profile)
    windows = [tile.window for tile in tissue.tiles(cutter.level, TILE)]
    tiles = run_tiles(partial(_cells_in, cutter, settings), windows, len(windows), f"HER2 of {slide.name}")
    found = gathered(tiles, [window.top // TILE for window in windows], tissue.rows, whole=True)
    return Nuclei(
        name=slide.name,
        shape=slide.shape,
        mpp=cutter.mpp,
        profile=profile,
        rows=tissue.rows,
        outlines=Outlines(centres=found.centres, radii=found.radii),
        measures=found.measures,
        grade=found.label,
        label=found.label,
        cells=found.cells,
        compartment="membrane",
        found_by=RingDetector.title,
        slide=slide,
    )


def classes_by_lines(cells: WholeCells, settings: Her2Settings) -> np.ndarray:
    """Each cell's class, by the mean DAB of the stained part of its outline."""
    share = cells.completeness
    dab = cells.membrane_dab
    enough = share >= (COMPLETE if settings.variant == "breast" else LATERAL)
    intense = dab >= settings.intense
    moderate = (enough & (dab >= settings.moderate)) | ((share >= LATERAL) & intense)
    faint = share >= np.where(dab < settings.moderate, PARTIAL, LATERAL)
    return np.select([enough & intense, moderate, faint], [3, 2, 1]).astype(np.uint8)


def _cells_in(cutter: PatchCutter, settings: Her2Settings, window: Window) -> TileNuclei:
    patch = cutter.patch(window.grown(2 * FARTHEST).overlap(cutter.level.whole))
    amounts = cv2.split(amount_pixels(patch.profile, patch.pixels))
    haematoxylin, dab = (smooth(each, 0.7).clip(0) for each in amounts[:2])
    line = _lines(haematoxylin, dab)

    def traced(centres: np.ndarray, which: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.lexsort(centres.T[::-1])
        room = room_around(centres[order], np.ascontiguousarray(np.argsort(order)[which]))
        return _trace(line, dab, centres[which], room, settings.faint)

    nuclei, outlines, *_ = RingDetector(Detection(nuclear_dab=False, sensitivity=settings.sensitivity)).detect(patch)
    spaces = patch.peaks(_hollows(patch, dab, settings.faint), PLAIN_SPACE)
    spaces = spaces[patch.within(patch.window, spaces) & (KDTree(nuclei).query(spaces)[0] > APART)]
    enclosed = (traced(np.vstack([nuclei, spaces]), slice(len(nuclei), None))[1] > 0).mean(axis=1) >= ENCLOSED
    centres = np.vstack([nuclei, spaces[enclosed]])
    own = patch.within(window, centres)
    radii, membrane = traced(centres, own)
    measures = np.zeros((len(centres), len(MEASURES)), np.float16)
    area = areas_of(outlines) * (cutter.mpp * cutter.scale) ** 2
    measures[: len(nuclei)] = np.column_stack([area, patch.measured(nuclei, outlines)])
    outlines = np.vstack([outlines, np.ones((enclosed.sum(), RAYS))])
    y, x = ((centres[own, axis, None] + radii * way).astype(int) for axis, way in enumerate((DOWN, ACROSS)))
    stained = membrane > 0
    colour = (patch.pixels[y, x] * stained[..., None]).sum(axis=1) / np.maximum(stained.sum(axis=1), 1)[:, None]
    cells = WholeCells(
        radii=(radii * cutter.scale).astype(np.float16),
        membrane=membrane.astype(np.float16),
        cytoplasm=np.full(len(radii), np.nan, np.float32),
        colour=colour.astype(np.uint8),
        solid=np.zeros(len(radii), bool),
        dark_spots=np.zeros((0, 2), np.float32),
    )
    return TileNuclei(
        centres=(centres[own] + patch.outer[:2]) * cutter.downsample,
        radii=(outlines[own] * cutter.scale).astype(np.float16),
        measures=measures[own].astype(np.float32),
        label=np.zeros(len(radii), np.uint8),
        tumour=np.zeros(len(radii), np.int8),
        overlaid=np.zeros(len(radii), bool),
        cells=cells,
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
    radii = np.empty((len(centres), RAYS), np.float32)
    found = np.zeros((len(centres), RAYS), np.float32)
    lines = np.empty((RAYS, FARTHEST + 6), np.float32)
    browns = np.empty((RAYS, FARTHEST + 6), np.float32)
    crossed = np.empty(RAYS, np.float32)
    for index in range(len(centres)):
        rays_of(line, centres[index, 0], centres[index, 1], lines)
        rays_of(dab, centres[index, 0], centres[index, 1], browns)
        middle = browns[:, :NEAREST].mean()
        for ray in range(RAYS):
            radii[index, ray] = min(room[index, ray], 12)
            crossed[ray] = 0
            best = faintest
            for step in range(NEAREST, int(min(1.4 * room[index, ray] + 2, FARTHEST)) + 1):
                beyond = browns[ray, step : step + 6].min()
                if lines[ray, step] > best and HOLLOW * browns[ray, step] > max(middle, beyond):
                    radii[index, ray] = step
                    crossed[ray] = browns[ray, step]
                    best = lines[ray, step]
                elif crossed[ray] and lines[ray, step] < best / 2:
                    break
        for ray in range(RAYS):  # a speck stains one or two rays; a line runs on
            for first in range(ray - 2, ray + 1):
                a = first % RAYS
                b = (first + 1) % RAYS
                c = (first + 2) % RAYS
                jump = max(abs(radii[index, a] - radii[index, b]), abs(radii[index, c] - radii[index, b]))
                if crossed[a] and crossed[b] and crossed[c] and jump <= 1 + 0.3 * radii[index, b]:
                    found[index, ray] = crossed[ray]
        crossed[:] = found[index]
        for ray in range(RAYS):  # one ray can slip through a junction
            before = ray - 1
            after = (ray + 1) % RAYS
            if crossed[before] and crossed[after] and not crossed[ray]:
                found[index, ray] = min(crossed[before], crossed[after])
                radii[index, ray] = (radii[index, before] + radii[index, after]) / 2
    return radii, found
