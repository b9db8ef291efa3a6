"""Where a marker puts its chromogen: in nuclei, in cytoplasm or on membranes. Amounts are optical densities."""

from dataclasses import dataclass, replace

import numpy as np

from .chance import CROP, Chance, blank, blurred, ramp
from .drawings import nucleoli, roughened, wall_shifts, with_nuclei
from .scenes import TissueScene
from .shapes import LYMPHOCYTE, TUMOUR, UNCLASSED, CellMaps, StarShapes, cell_maps, spaced, spread


@dataclass(frozen=True)
class MarkedScene:
    """Tissue with its chromogen."""

    scene: TissueScene
    chromogen: np.ndarray
    membrane: np.ndarray  # the label: 1 along stained membranes


def no_marker(scene: TissueScene, chance: Chance) -> MarkedScene:
    return MarkedScene(scene, blank(), blank())


def nuclear_marker(scene: TissueScene, chance: Chance) -> MarkedScene:
    """Stain in some nuclei, from a tint to black. It falls on every class alike, so brown says nothing of class."""
    count = len(scene.nuclei)
    positive = chance.rng.random(count) < chance.between(0.15, 1) ** 2
    amounts = positive * (chance.scale(0.3, 3.5) * chance.each_around(chance.between(0.2, 1), count)).clip(0.08, 4.5)
    if chance.happens(0.4):
        amounts += ~positive * chance.each_between(-0.15, 0.25, count).clip(0)
    if scene.flat:
        stain = ramp(scene.maps.depth) * spread(amounts, scene.maps.owner)
        return MarkedScene(_hidden_under(scene, stain, chance), stain, blank())

    scene, amounts = _swollen(scene, amounts, chance)
    count = len(amounts)
    owner = scene.maps.owner
    depth = scene.maps.depth + chance.between(0, 0.6) * chance.texture(0.7, 1.2, 2)

    pattern = np.clip(scene.blue, 0.2, 2) ** chance.between(0, 1.3)
    graininess = spread(chance.each_between(0, chance.between(0.1, 0.8), count), owner)
    pattern *= np.exp(graininess * chance.texture(0.7, 1.2)) * chance.mottle(chance.between(0, 0.35), 2, 4)
    if chance.happens(0.5):
        spotted = spread(chance.each_between(-0.5, 1, count).clip(0), owner)
        pattern *= 1 + spotted * (3 * nucleoli(scene.nuclei, chance) - 0.65)
    if chance.happens(0.25):
        pattern *= 1 - spread(chance.each_between(0, 0.4, count), owner) * ramp((depth - 2.5) / 3)
    stain = spread(amounts, owner) * pattern * ramp(depth / chance.between(1, 3))
    halo = blurred(stain, 2.5)
    stain += chance.between(0, 0.15) * halo
    if chance.happens(0.25):  # stain that has leaked from torn nuclei
        stain += chance.between(0.3, 1.2) * halo * chance.patches(1, 1, 1.2, 2) * ramp(-depth)
    return MarkedScene(_hidden_under(scene, stain, chance), stain, blank())


def diffuse_marker(scene: TissueScene, chance: Chance) -> MarkedScene:
    """Nuclear stain as a camera shows it: smooth, soft-edged and misshapen, with no haematoxylin under it."""
    nuclei = scene.nuclei
    positive = chance.rng.random(len(nuclei)) < chance.between(0.1, 0.6)
    amounts = positive * chance.scale(0.2, 1.2) * chance.each_around(0.5, len(nuclei))
    misshapen = roughened(nuclei.rays, chance.between(0.03, 0.14), chance) * chance.between(1, 1.3)
    scene = with_nuclei(scene, replace(nuclei, rays=np.where(positive[:, None], misshapen, nuclei.rays)))
    scene, amounts = _swollen(scene, amounts, chance)
    inside = ramp(scene.maps.depth / 2)
    stain = spread(amounts, scene.maps.owner) * inside * chance.mottle(chance.between(0.05, 0.35), 2, 3, 4)
    stain = blurred(stain, chance.between(0.7, 1.8)) + chance.between(0, 0.3) * blurred(stain, 4)
    hidden = min(chance.between(0.5, 1.3), 1) * spread(amounts > 0, scene.maps.owner) * inside
    blue = blurred(scene.blue * (1 - hidden), chance.between(0.4, 1.3))
    return MarkedScene(replace(scene, blue=blue), stain, blank())


def _swollen(scene: TissueScene, amounts: np.ndarray, chance: Chance) -> tuple[TissueScene, np.ndarray]:
    """Heavy stain spills over the edge of its nucleus. A few grow huge, and the neighbours that they cover are lost."""
    nuclei = scene.nuclei
    growth = chance.between(1, 1.25) * chance.each_around(0.06, len(nuclei))
    if chance.happens(0.35):
        huge = (chance.rng.random(len(nuclei)) < 0.2) & (nuclei.classes != LYMPHOCYTE) & (nuclei.rays.max(axis=1) < 18)
        growth *= np.where(huge, chance.each_between(1.2, 1.9, len(nuclei)), 1)
    grown = roughened(nuclei.rays, chance.scale(0.02, 0.12), chance) * growth[:, None] + 0.3
    rays = nuclei.rays + np.minimum(amounts, 1)[:, None] * (grown - nuclei.rays)
    trust = np.where((amounts > 0.4) & (nuclei.trust > 0), 1, nuclei.trust)
    swollen = with_nuclei(scene, replace(nuclei, rays=rays, trust=trust))
    over = swollen.nuclei.read(swollen.maps.owner)
    covered = nuclei.near_crop(0) & (over != np.arange(len(nuclei))) & (amounts[over] > 0.5)
    if not covered.any():
        return swollen, amounts
    return with_nuclei(scene, swollen.nuclei[~covered]), amounts[~covered]


def _hidden_under(scene: TissueScene, stain: np.ndarray, chance: Chance) -> TissueScene:
    """The scene with less haematoxylin where the chromogen has taken its place."""
    return replace(scene, blue=scene.blue * (1 - chance.between(0, 1) * np.minimum(2.5 * stain, 1)))


def _epithelial(nuclei: StarShapes) -> np.ndarray:
    return (nuclei.classes == TUMOUR) | ((nuclei.classes == UNCLASSED) & (nuclei.rays.min(axis=1) > 4))


def _cell_levels(nuclei: StarShapes, chosen: np.ndarray, chance: Chance) -> np.ndarray:
    """How strongly each of the chosen cells is stained, around 1. In some crops only a patch, or a few, are."""
    if chance.happens(0.25):
        chosen = chosen & (nuclei.read(chance.texture(24)) > chance.between(-0.7, 0.7))
    elif chance.happens(0.25):
        chosen = chosen & (chance.rng.random(len(nuclei)) < chance.between(0.1, 0.8))
    return chosen * chance.each_around(chance.between(0.03, 0.35), len(nuclei))


def _cytoplasm(scene: TissueScene, cells: CellMaps, levels: np.ndarray, chance: Chance) -> np.ndarray:
    """Stain that fills the cells, and less of it over their nuclei."""
    fill = spread(levels, cells.owner) * ramp(cells.to_edge / (1 if scene.flat else chance.between(1, 4)))
    in_nucleus = chance.between(0, 0.45) if chance.happens(0.6) else chance.between(0.4, 1)
    fill *= 1 - (1 - in_nucleus) * ramp(scene.maps.depth / (1 if scene.flat else chance.between(1, 4)))
    if scene.flat:
        return fill
    fill *= chance.mottle(chance.scale(0.04, 0.6), 0.7, 1.2) * chance.mottle(chance.between(0.05, 0.35), 3, 8)
    if chance.happens(0.25):  # vacuoles
        fill *= 1 - chance.patches(chance.between(1.2, 2.2), 0.6, 2, 3, 4)
    return fill * np.minimum(scene.matter + 0.05, 1.3) ** chance.between(0, 0.7)


def cytoplasmic_marker(scene: TissueScene, chance: Chance) -> MarkedScene:
    """Stain that fills cells, and whose edges are no membranes."""
    nuclei = scene.nuclei
    chosen = _epithelial(nuclei) if chance.happens(0.65) else np.ones(len(nuclei), bool)
    reach = np.where(_epithelial(nuclei), chance.between(5, 16), 5)
    cells = cell_maps(nuclei, reach, wall_shifts(chance))
    stain = _cytoplasm(scene, cells, chance.scale(0.08, 1.3) * _cell_levels(nuclei, chosen, chance), chance)
    return MarkedScene(scene, stain, blank())


def _with_empty_cells(nuclei: StarShapes, chance: Chance) -> StarShapes:
    """The nuclei, followed by the seeds of cells whose nucleus lies outside the section."""
    parents = nuclei[_epithelial(nuclei) & (chance.rng.random(len(nuclei)) < chance.between(0, 1))]
    angles = chance.each_between(0, 2 * np.pi, len(parents))
    steps = (parents.rays.mean(axis=1) + chance.between(7, 16))[:, None] * np.c_[np.sin(angles), np.cos(angles)]
    seeds = nuclei + StarShapes.of(parents.centres + steps, np.full_like(parents.rays, 2), TUMOUR)
    return seeds[spaced(seeds, 1.6, len(nuclei))]


def _arcs(nuclei: StarShapes, owner: np.ndarray, chance: Chance) -> np.ndarray:
    """A map that is 1 along one arc of each cell."""
    y, x = np.indices((CROP, CROP), np.float32)
    bearing = np.arctan2(y - spread(nuclei.centres[:, 0], owner), x - spread(nuclei.centres[:, 1], owner))
    middles = chance.between(0, 6.3) + chance.index(2) * chance.each_between(0, 6.3, len(nuclei))
    return ramp(6 * (np.cos(bearing - spread(middles, owner)) - chance.between(-0.8, 0.75)))


def _membrane_lines(cells: CellMaps, levels: np.ndarray, free_edges: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from the nearest stained wall or free edge, and that line's level."""
    own = spread(levels, cells.owner)
    shared = np.maximum(own, spread(levels, cells.neighbour))
    to_wall = np.where(shared > 0, cells.to_wall + np.maximum(-cells.to_edge, 0), 99)
    to_edge = np.where(own * free_edges > 0, np.abs(cells.to_edge), 99)
    return np.minimum(to_wall, to_edge), np.where(to_wall < to_edge, shared, own * free_edges)


def _membrane_label(distance: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return np.minimum(1.35 * np.exp(-(distance**2) / 3.4), 1) * seen


def membrane_marker(scene: TissueScene, chance: Chance) -> MarkedScene:
    """Lines around epithelial cells: faint to black, thin to thick, whole or partial, often on stained cytoplasm."""
    buried = not scene.flat and chance.happens(0.3)  # so much stain that the counterstain no longer shows
    seeds = scene.nuclei if scene.flat or buried else _with_empty_cells(scene.nuclei, chance)
    reach = chance.between(2, 9) if chance.happens(0.35) else chance.between(7, 20)
    shifts = wall_shifts(chance) * (0 if scene.flat else 1)
    if scene.columns is not None:
        seeds = scene.columns
        reach = 4
        shifts *= 0.5
    epithelial = _epithelial(seeds)
    cells = cell_maps(seeds, np.where(epithelial, reach, 1), shifts)
    levels = _cell_levels(seeds, epithelial, chance)
    free_edges = 1.0 if scene.flat or chance.happens(0.5) else max(chance.between(-0.5, 1), 0)
    distance, line = _membrane_lines(cells, levels, free_edges)

    amount = chance.scale(0.4, 2) if buried else chance.scale(0.07, 1.6)
    line *= amount
    if scene.flat:
        line *= _arcs(seeds, cells.owner, chance) if chance.happens(0.5) else 1
    else:
        line *= chance.mottle(chance.between(0.1, 0.5), 3, 8)
        if not buried and chance.happens(0.5):
            line *= _arcs(seeds, cells.owner, chance) if chance.happens(0.3) else chance.patches(0, 1, 3, 4, 8)

    width = chance.scale(0.7, 1.5) if chance.happens(0.6) and not buried else chance.between(1.1, 2.6)
    profile = np.exp(-((distance / width) ** 2))
    if not scene.flat:
        profile = np.exp(-((distance / (width * chance.mottle(0.25, 2, 4))) ** 2))
        profile += chance.between(0, 0.4) * np.exp(-distance / chance.between(1.5, 4)) * ramp(cells.to_edge)
        profile *= chance.mottle(chance.between(0.05, 0.3 if buried else 0.7), 0.7, 1.2)

    fill = chance.between(0.3, 1.2) if buried else chance.index(2) * min(amount * chance.between(0, 0.9), 0.7)
    filling = _cytoplasm(scene, cells, fill * levels, chance)
    if scene.flat and chance.happens(0.6):
        filling = fill * scene.matter * (1 - 0.75 * ramp(scene.maps.depth))
    if buried:
        body = blurred(spread(levels > 0, cells.owner) * ramp(cells.to_edge), 1)
        scene = replace(scene, blue=scene.blue * (1 - min(chance.between(0.7, 1.5), 1) * body))
    seen = ramp((line - 0.04 - 0.12 * filling) / 0.03)
    return MarkedScene(scene, line * profile + filling, _membrane_label(distance, seen))


def lymphocyte_marker(scene: TissueScene, chance: Chance) -> MarkedScene:
    """A dark ring tight around small cells, which tints or buries their nuclei, as CD3 and CD8 do."""
    nuclei = scene.nuclei
    count = len(nuclei)
    small = (nuclei.rays.mean(axis=1) < 8.5) & (nuclei.rays.max(axis=1) < 12)
    odds = np.select([nuclei.classes == LYMPHOCYTE, nuclei.classes == TUMOUR], [1, 0.08], 0.5)
    positive = small & (chance.rng.random(count) < odds * chance.between(0.2, 1))
    grown = roughened(nuclei.rays, chance.between(0.02, 0.08), chance) * chance.between(1, 1.4)
    rays = np.where(positive[:, None], grown, nuclei.rays)
    nuclei = replace(nuclei, rays=rays, classes=np.where(positive, LYMPHOCYTE, nuclei.classes))
    scene = with_nuclei(scene, nuclei)
    shifts = np.stack([chance.between(0.5, 1.3) * chance.texture(2, 3) for _ in range(2)])
    cells = cell_maps(nuclei, positive * chance.each_between(0, chance.between(0.5, 3), count), shifts)
    levels = positive * chance.between(0.4, 1.8) * chance.each_around(0.25, count)
    distance, line = _membrane_lines(cells, levels)

    ring = np.exp(-((distance / chance.between(0.9, 2)) ** 2)) * chance.mottle(chance.between(0.1, 0.4), 2, 3)
    tints = (chance.between(0.03, 1) ** 0.5 * chance.each_around(0.15, count)).clip(0, 0.97)
    fill = spread(levels * tints, cells.owner) * ramp(cells.to_edge) * chance.mottle(0.12, 1.2, 2)
    stain = np.maximum(line * ring, fill) * chance.mottle(chance.between(0, 0.2), 0.7)
    # Processes, and slices of cells whose nucleus is in another section.
    scraps = chance.patches(chance.between(0.7, 2), 1, 1.2, 2) * np.minimum(3 * blurred(stain, 4), 1.2)
    stain += chance.between(0.2, 1.2) * scraps * ramp(-scene.maps.depth)
    return MarkedScene(scene, stain, _membrane_label(distance, line > 0))
