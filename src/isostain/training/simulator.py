"""Labelled IHC, made by restaining H&E and drawings."""

from dataclasses import dataclass, replace

import numpy as np

from . import debris, markers
from .chance import Chance, blank, ramp
from .drawings import drawn_scene, flat_scene
from .imaging import dyed, photographed, redyed
from .scenes import TissueScene, cut_field, fibrous_ground, fluorescent_scene, real_scene
from .sets import POINT_SET, FieldSets, LabelledField
from .shapes import NucleusMaps, StarShapes, nucleus_maps

SOURCE_SHARES = {POINT_SET: 50, "tnbc": 8, "nuinsseg": 10, "dsb2018": 5, "drawn": 23, "flat": 4}
MARKER_SHARES = {"nuclear": 43, "membrane": 26, "lymphocyte": 12, "cytoplasmic": 9, "none": 4, "H&E": 6}
LATE_MARKER_SHARES = MARKER_SHARES | {"nuclear": 35, "diffuse": 8}
_MARKERS = {
    "diffuse": markers.diffuse_marker,
    "nuclear": markers.nuclear_marker,
    "membrane": markers.membrane_marker,
    "lymphocyte": markers.lymphocyte_marker,
    "cytoplasmic": markers.cytoplasmic_marker,
    "none": markers.no_marker,
}


@dataclass(frozen=True)
class SimulatedCrop:
    """An image at 0.5 µm per pixel, with its labels."""

    pixels: np.ndarray  # RGB
    glass: np.ndarray  # RGB
    nuclei: StarShapes
    maps: NucleusMaps
    membrane: np.ndarray  # 1 along stained membranes
    unsure: np.ndarray  # 1 where the centres are not known
    drawn: bool = False  # its classes are then a guess at how each looks, not a pathologist's labels


def simulate(sets: FieldSets, source: str, marker: str, chance: Chance) -> SimulatedCrop:
    """Make one labelled image.

    Parameters
    ----------
    sets : dict
        The fields to cut from, as `read_sets` gives them.
    source : str
        A key of `SOURCE_SHARES`: one of the sets, or a kind of drawing.
    marker : str
        A key of `LATE_MARKER_SHARES`. "H&E" leaves a field in its own dyes; a drawing then gets no marker.
    chance : Chance
        The same seeds give the same image.

    Returns
    -------
    SimulatedCrop
    """
    if source == "flat":
        scene = flat_scene(chance)
    elif source == "drawn":
        angle = chance.between(0, np.pi)
        on_real = chance.happens(0.5)
        ground = real_scene(_any_field(sets, POINT_SET, chance), chance) if on_real else fibrous_ground(chance, angle)
        scene = drawn_scene(ground, angle, chance)
    else:
        field = _any_field(sets, source, chance)
        if marker == "H&E" and not field.fluorescent:
            return _as_it_is(field, chance)
        scene = fluorescent_scene(field, chance) if field.fluorescent else real_scene(field, chance)
    crop = _restained(scene, "none" if marker == "H&E" else marker, chance)
    return replace(crop, drawn=source not in sets)


def _any_field(sets: FieldSets, name: str, chance: Chance) -> LabelledField:
    return sets[name][chance.index(len(sets[name]))]


def _as_it_is(field: LabelledField, chance: Chance) -> SimulatedCrop:
    crop = cut_field(field, chance)
    pixels, glass = photographed(redyed(crop.density, chance), chance)
    return SimulatedCrop(pixels, glass, crop.nuclei, nucleus_maps(crop.nuclei), blank(), crop.unsure)


def _restained(scene: TissueScene, marker: str, chance: Chance) -> SimulatedCrop:
    marked = _MARKERS[marker](scene, chance)
    scene = marked.scene
    chromogen = marked.chromogen
    strength = chance.scale(0.06, 0.4) if chance.happens(0.8) else chance.between(0.35, 0.85)
    counterstain = strength * scene.blue
    unstained = blank()
    if not scene.flat:
        chromogen = chromogen + debris.stray_chromogen(scene, chance)
        counterstain *= chance.mottle(chance.between(0, 0.25), 14, 24)
        if chance.happens(0.6):
            unstained = min(chance.scale(0.01, 0.12), 0.6 * strength) * scene.matter
        if chance.happens(0.15):  # fibres and red cells bend the light at their edges
            edges = np.exp(-((chance.texture(2, 3) / 0.3) ** 2)) * chance.patches(0.7, 1, 8, 14)
            unstained += chance.scale(0.03, 0.25) * edges * ramp(-scene.maps.depth)
    density = dyed(counterstain, chromogen, unstained, chance)

    nuclei = scene.nuclei
    maps = scene.maps
    membrane = marked.membrane
    unsure = scene.unsure
    if chance.happens(0.03):
        band = debris.fold(chance)
        density += band[..., None] * (density[::-1] + chance.between(0, 2) * density.mean(axis=(0, 1)))
        unsure = np.maximum(unsure, band * (maps.depth[::-1] > -1))
    if chance.happens(0.08):
        density += debris.carbon(chance)[..., None]
    if chance.happens(0.02):
        density += debris.ink(chance)
    ending = chance.pick({"none": 82, "tissue": 10, "image": 7, "black": 1})
    if ending != "none":
        distance = debris.beyond_tissue(chance) if ending == "tissue" else debris.beyond_line(chance)
        beyond = distance > 0
        if ending == "tissue":  # a cut edge is crushed, and takes up more of both stains
            rim = np.exp(-np.abs(distance) / chance.between(1.5, 5)) * chance.mottle(0.5, 1.2, 2, 3)
            brown = chance.index(2) * chance.scale(0.03, 0.5)
            density += dyed(strength * chance.between(0, 0.9) * rim, brown * rim, blank(), chance)
        density[beyond] = 2 if ending == "black" else 0
        membrane = membrane * ~beyond
        nuclei = nuclei[~nuclei.read(beyond)]
        maps = nucleus_maps(nuclei)
    pixels, glass = photographed(density, chance)
    return SimulatedCrop(pixels, glass, nuclei, maps, membrane, unsure)
