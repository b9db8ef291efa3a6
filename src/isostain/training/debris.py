"""What a slide carries besides its cells. None of it is a nucleus or a membrane."""

import cv2
import numpy as np

from .chance import CROP, Chance, blank, blurred, ramp
from .scenes import TissueScene


def stray_chromogen(scene: TissueScene, chance: Chance) -> np.ndarray:
    """Chromogen that no cell asked for: a wash, stained fibres, smears, granules and scraps."""
    stain = blank()
    outside = 1 - chance.between(0.3, 1) * ramp(scene.maps.depth / 2)
    if chance.happens(0.35):
        wash = scene.matter ** chance.between(0.7, 2) * chance.mottle(0.6, 14, 24)
        stain += chance.scale(0.01, 0.25) * wash * outside
    if chance.happens(0.2):  # faint, granular cytoplasm between packed nuclei, which is easily taken for membrane
        grains = chance.mottle(chance.between(0.3, 0.8), 0.7, 1.2) * chance.mottle(0.5, 4, 8, 14)
        between_nuclei = ramp(-scene.maps.depth / 2) * np.minimum(scene.matter, 1)
        stain += chance.scale(0.02, 0.15) * grains * between_nuclei
    if chance.happens(0.08):
        fibres = np.maximum(chance.fibres(chance.between(0, np.pi)) + chance.between(-1, 1), 0)
        stain += chance.scale(0.05, 0.5) * fibres * chance.patches(0.5, 1, 14) * outside
    if chance.happens(0.08):
        stain += chance.scale(0.15, 1.2) * chance.patches(1, 1.5, 14) * chance.mottle(0.3, 1.2, 3)
    if chance.happens(0.2):
        granules = chance.patches(chance.between(0.8, 2.5), 1, 0.7, 1.2) * chance.patches(0.8, 1, 4, 8, 14)
        stain += chance.scale(0.15, 1.5) * granules * outside
    if chance.happens(0.25):
        stain += chance.scale(0.3, 2.5) * chance.patches(chance.between(2.7, 3.4), 0.6, 1.2, 2)
    return stain


def carbon(chance: Chance) -> np.ndarray:
    """The optical density of a few clumps of black grains."""
    cover = blank()
    for middle in chance.rng.integers(0, CROP, (1 + chance.index(4), 2)):
        extent = 3 + chance.index(10)
        for offset in chance.rng.integers(-extent, extent, (1 + chance.index(14), 2)):
            cv2.circle(cover, (middle + offset).tolist(), 1 + chance.index(3), 1, -1)
    return chance.between(0.6, 2) * blurred(cover, chance.between(0.5, 1.2))


def beyond_line(chance: Chance) -> np.ndarray:
    """Each pixel's signed distance from a random line across the crop, which is often upright or level."""
    angle = chance.index(4) * np.pi / 2 if chance.happens(0.5) else chance.between(0, 2 * np.pi)
    y, x = np.indices((CROP, CROP), np.float32) - CROP / 2
    return float(np.sin(angle)) * y + float(np.cos(angle)) * x - chance.between(20, 70)


def beyond_tissue(chance: Chance) -> np.ndarray:
    """Each pixel's signed distance from a ragged edge of the tissue."""
    return beyond_line(chance) + chance.between(1, 6) * chance.texture(8, 14) + chance.texture(1.2, 2)


def fold(chance: Chance) -> np.ndarray:
    """A map that is 1 along a wavy band."""
    distance = np.abs(beyond_line(chance) + 30 + 4 * chance.texture(14))
    return ramp((chance.scale(2, 25) - distance) / 2)


def ink(chance: Chance) -> np.ndarray:
    """The optical densities of the edge of a pen stroke of any colour."""
    cover = ramp((beyond_line(chance) + 3 * chance.texture(4, 8)) / chance.between(2, 14))
    cover *= chance.mottle(chance.between(0, 0.3), 2, 8)
    colour = chance.each_between(0.05, 1.1, 3) if chance.happens(0.6) else np.full(3, chance.between(0.4, 1.5))
    return cover[..., None] * colour.astype(np.float32)
