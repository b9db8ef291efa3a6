"""Unstained tissue with known nuclei, cut from the public sets."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..learning.network_layout import NETWORK_RAYS
from .chance import CROP, Chance, blank, blurred, ramp
from .sets import LabelledField
from .shapes import RAY_ANGLES, NucleusMaps, StarShapes, nucleus_maps, spread

_OVERHANG = 14  # pixels; a nucleus centred this far beyond the crop may still show in it


@dataclass(frozen=True)
class TissueScene:
    """A crop of tissue before it is stained."""

    nuclei: StarShapes
    maps: NucleusMaps
    blue: np.ndarray  # what takes up haematoxylin; about 1 in nuclei
    matter: np.ndarray  # cytoplasm and fibres; about 1 in tissue and 0 on glass
    unsure: np.ndarray  # 1 where the centres are not known
    flat: bool = False  # a plain diagram, with no texture
    columns: StarShapes | None = None  # the bodies of tall cells, some with no nucleus in the section


@dataclass(frozen=True)
class FieldCrop:
    """A crop of a field, turned, mirrored and scaled."""

    density: np.ndarray  # optical density of red, green and blue
    nuclei: StarShapes
    unsure: np.ndarray


def cut_field(field: LabelledField, chance: Chance) -> FieldCrop:
    """A random crop. What lies beyond the field is glass."""
    turn = chance.index(NETWORK_RAYS)
    zoom = chance.scale(0.8, 1.3) if chance.happens(0.7) else chance.scale(0.65, 1.7)
    mirror = -1 if chance.happens(0.5) else 1
    cos = np.cos(RAY_ANGLES[turn])
    sin = np.sin(RAY_ANGLES[turn])
    matrix = zoom * np.array([[cos, -sin * mirror], [sin, cos * mirror]])  # of x and y
    sides = np.array(field.pixels.shape[1::-1])
    middle = sides / 2 + chance.rng.uniform(-1, 1, 2) * np.maximum(sides / 2 - 0.45 * CROP / zoom, 0)
    shift = CROP / 2 - matrix @ middle
    affine = np.column_stack([matrix, shift + matrix @ (0.5, 0.5) - 0.5])

    glass = np.zeros(3) if field.fluorescent else field.glass
    pixels = cv2.warpAffine(field.pixels, affine, (CROP, CROP), flags=cv2.INTER_CUBIC, borderValue=glass.tolist())
    levels = np.arange(256)[:, None, None]
    table = np.tile(levels / 255, 3) if field.fluorescent else np.log10((glass + 6) / (levels + 6)).clip(0)
    unsure = cv2.warpAffine(field.unsure, affine, (CROP, CROP), flags=cv2.INTER_NEAREST)

    centres = (field.nuclei.centres[:, ::-1] @ matrix.T + shift)[:, ::-1]
    rays = zoom * field.nuclei.rays[:, mirror * (np.arange(NETWORK_RAYS) - turn) % NETWORK_RAYS]
    nuclei = replace(field.nuclei, centres=centres, rays=rays)
    density = cv2.LUT(pixels, table.astype(np.float32))
    return FieldCrop(density, nuclei[nuclei.near_crop(_OVERHANG)], unsure.astype(np.float32))


def _mean_under(plane: np.ndarray, mask: np.ndarray, prior: float) -> float:
    """The mean of a plane under a mask, drawn towards `prior` where the mask is small."""
    return float(((plane * mask).sum() + 30 * prior) / (mask.sum() + 30))


def real_scene(field: LabelledField, chance: Chance) -> TissueScene:
    """A crop of H&E, with its haematoxylin set apart from its eosin, more or less cleanly."""
    crop = cut_field(field, chance)
    maps = nucleus_maps(crop.nuclei)
    inside = ramp((maps.depth + 0.5) / 2.5)
    red, green, _ = cv2.split(crop.density)
    around = (1 - inside) * (green > 0.06)
    green_around = _mean_under(green, around, 0.3)
    eosin_in_red = min(_mean_under(red, around, 0.1) / green_around, 0.6)
    blue = np.maximum(red - chance.between(0, 0.8) * eosin_in_red * blurred(green, 0.6), 0)
    blue /= _mean_under(blue, inside, 0.5)
    matter = np.minimum(green / green_around, 2)

    if chance.happens(0.55):
        blue += chance.between(0, 0.9) * matter * (1 - chance.between(0, 0.6) * inside)
    if chance.happens(0.3):  # vesicular nuclei: a rim and nucleoli around a pale middle
        blue = np.maximum(blue - chance.between(0.3, 0.8) * blurred(blue * ramp((maps.depth - 1.5) / 2), 1.6), 0)
    if chance.happens(0.35):  # a clean counterstain, which leaves little but the nuclei to see
        cleared = 1 - chance.between(0.3, 0.92) * (1 - blurred(inside, 1.5))
        blue *= cleared
        matter *= cleared
    if chance.happens(0.3):
        blue *= 1 + inside * spread(chance.each_around(0.25, len(crop.nuclei)) - 1, maps.owner)
    blue /= _mean_under(blue, inside, 1.2)
    blue = np.minimum(blue, 2.5) ** chance.scale(0.7, 1.7)
    return TissueScene(crop.nuclei, maps, blue, matter, crop.unsure)


def fibrous_ground(chance: Chance, angle: float) -> TissueScene:
    """Drawn stroma with no nuclei: fibres along `angle`, or blotches."""
    if chance.happens(0.6):
        matter = np.maximum(1 + chance.between(0.2, 0.9) * chance.fibres(angle), 0)
    else:
        matter = chance.patches(chance.between(-1, 0.5), chance.between(0.5, 3), 1.2, 2, 3)
    matter = matter * chance.mottle(chance.between(0, 0.4), 4, 8) * chance.mottle(chance.between(0, 0.25), 0.7)
    matter *= chance.patches(chance.between(-3, -0.3), 0.2, 8, 14)
    nuclei = StarShapes.of(np.zeros((0, 2)), np.zeros((0, NETWORK_RAYS)))
    return TissueScene(nuclei, nucleus_maps(nuclei), chance.scale(0.06, 0.7) * matter, matter, blank())


def fluorescent_scene(field: LabelledField, chance: Chance) -> TissueScene:
    """Fluorescent nuclei as if they were stained blue, on drawn stroma."""
    crop = cut_field(field, chance)
    maps = nucleus_maps(crop.nuclei)
    inside = ramp(maps.depth)
    glow = crop.density[..., 0] * ramp((maps.depth + 1.5) / 2)
    glow = (glow / max(_mean_under(glow, inside, 0.1), 0.02)) ** chance.between(0.4, 1)
    ground = fibrous_ground(chance, chance.between(0, np.pi))
    blue = glow * chance.mottle(chance.between(0, 0.25), 0.7, 1.2) + ground.blue * (1 - 0.6 * inside)
    return TissueScene(crop.nuclei, maps, blue, ground.matter, crop.unsure)
