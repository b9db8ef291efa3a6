"""Drawn tissue: what the public sets have too little of, with exact outlines."""

from dataclasses import replace

import numpy as np

from .chance import CROP, Chance, blank, blurred, ramp
from .scenes import TissueScene
from .shapes import (
    LYMPHOCYTE,
    RAY_ANGLES,
    STROMA,
    TUMOUR,
    UNCLASSED,
    NucleusMaps,
    StarShapes,
    cell_maps,
    nucleus_maps,
    spaced,
    spread,
)


def ovals(radii: np.ndarray, stretch: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The rays of ellipses with the area of discs of `radii`, `stretch` times as long as wide, along `angles`."""
    turned = RAY_ANGLES - angles[:, None]
    return radii[:, None] / np.sqrt(np.cos(turned) ** 2 / stretch[:, None] + np.sin(turned) ** 2 * stretch[:, None])


def roughened(rays: np.ndarray, roughness: float, chance: Chance) -> np.ndarray:
    """Rays with dents and corners that leave the centre where it is."""
    waves = np.arange(2, 8)[:, None]
    basis = np.vstack([np.cos(waves * RAY_ANGLES), np.sin(waves * RAY_ANGLES)]) * np.tile(2 / waves, (2, 1))
    return rays * np.exp(roughness * chance.rng.standard_normal((len(rays), len(basis))) @ basis)


def _scattered(count: int, chance: Chance) -> np.ndarray:
    return chance.rng.uniform(-10, CROP + 10, (count, 2))


def _sheet(chance: Chance) -> StarShapes:
    """Nests of epithelial cells."""
    count = 450
    radius = chance.scale(5.5, 12) if chance.happens(0.85) else chance.between(12, 17)
    radii = (radius * chance.each_around(chance.between(0.08, 0.3), count)).clip(3.5, 24)
    stretch = chance.each_between(1, chance.between(1.2, 2.3), count)
    angles = chance.between(0, np.pi) + chance.scale(0.2, 3) * chance.rng.standard_normal(count)
    rays = roughened(ovals(radii, stretch, angles), chance.scale(0.02, 0.13), chance)
    nuclei = StarShapes.of(_scattered(count, chance), rays, TUMOUR)
    nuclei = nuclei[nuclei.read(chance.texture(24)) > chance.between(-2, 0.4)]
    return nuclei[spaced(nuclei, chance.scale(0.75, 2))]


def _glands(chance: Chance) -> tuple[StarShapes, StarShapes]:
    """The nuclei and the bodies of rows of cubic or columnar cells around two lumens."""
    width = chance.between(3.2, 7.5)
    stretch = chance.between(1, 3.2)
    height = min(width * stretch + chance.between(4, 26), 40)
    step = 2 * width * chance.between(0.8, 1.4)
    rings = []
    for middle in _scattered(2, chance):
        radius = chance.between(height + 10, 130)
        count = int(2 * np.pi * radius / step)
        angles = (np.arange(count) + chance.each_between(-0.3, 0.3, count)) * 2 * np.pi / count
        rings.append(np.column_stack([middle + radius * _directions(angles), angles]))
    cells = np.vstack(rings)
    cells = cells[(np.abs(cells[:, :2] - CROP / 2) < CROP / 2 + height).all(axis=1)]
    count = len(cells)
    angles = cells[:, 2] + chance.each_between(-0.08, 0.08, count)
    heights = height * chance.each_around(0.06, count)
    slim = 0.45 * step
    bodies = StarShapes.of(cells[:, :2], ovals(np.sqrt(slim * heights), heights / slim, angles), TUMOUR)

    slack = max(height - width * stretch, 0)
    lifts = slack * (chance.between(-0.5, 0.5) + chance.between(0.1, 0.5) * chance.each_between(-1, 1, count))
    stretches = stretch * chance.each_around(0.15, count)
    rays = ovals(width * np.sqrt(stretches) * chance.each_around(0.1, count), stretches, angles)
    nuclei = StarShapes.of(cells[:, :2] + lifts[:, None] * _directions(angles), roughened(rays, 0.03, chance), TUMOUR)
    clear = spaced(bodies, 0.4)
    nuclei = nuclei[clear & (chance.rng.random(count) < chance.between(0.4, 1.3))]
    return nuclei[spaced(nuclei, 0.75)], bodies[clear]


def _directions(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.sin(angles), np.cos(angles)])


def _stromal_cells(chance: Chance, angle: float) -> StarShapes:
    """Spindles along the fibres, and a crowd of lymphocytes."""
    count = chance.index(25)
    angles = angle + 0.3 * chance.rng.standard_normal(count)
    rays = ovals(chance.each_between(3, 8.5, count), chance.each_between(1.8, 5.5, count), angles)
    spindles = StarShapes.of(_scattered(count, chance), roughened(rays, 0.05, chance), STROMA)
    count = int(chance.scale(1, 500))
    radii = chance.between(4, 6.3) * chance.each_around(0.1, count)
    rays = ovals(radii, chance.each_between(1, 1.4, count), chance.each_between(0, np.pi, count))
    rays = roughened(rays, chance.between(0.02, 0.07), chance)
    return spindles + StarShapes.of(_scattered(count, chance), rays, LYMPHOCYTE)


def _chromatin(nuclei: StarShapes, maps: NucleusMaps, chance: Chance) -> np.ndarray:
    """The darkness within each nucleus: pale with a rim and nucleoli, or dense."""
    count = len(nuclei)
    epithelial = nuclei.classes == TUMOUR
    levels = np.where(epithelial, 1, chance.between(1, 2)) * chance.each_around(chance.between(0.08, 0.35), count)
    hollow = np.where(epithelial, chance.between(0, 0.75), 0.15) * chance.each_between(0.5, 1.2, count)
    darkness = 1 - spread(hollow, maps.owner) * ramp((maps.depth - chance.between(1.2, 2.4)) / 1.5)
    darkness *= chance.mottle(chance.between(0.04, 0.35), 0.7, 1.2) * chance.mottle(chance.between(0, 0.2), 2, 4)
    return spread(levels, maps.owner) * (darkness + chance.between(0, 1.2) * nucleoli(nuclei[epithelial], chance))


def nucleoli(nuclei: StarShapes, chance: Chance) -> np.ndarray:
    """A map of a few spots in each nucleus, each about 1 at its middle."""
    spots = blank()
    for _ in range(1 + chance.index(3)):
        places = nuclei.centres + 0.35 * nuclei.rays.min(axis=1)[:, None] * chance.rng.normal(size=(len(nuclei), 2))
        places = places[((places >= 0) & (places < CROP)).all(axis=1)]
        spots[tuple(places.astype(int).T)] = chance.each_between(0, 1.5, len(places))
    sigma = chance.between(0.8, 1.7)
    return np.minimum(blurred(spots, sigma) * (2.5 * np.pi * sigma**2), 1.2)


def wall_shifts(chance: Chance) -> np.ndarray:
    """Shifts, of (2, height, width), that bend the walls of cells and make them wiggle."""
    bend = chance.between(0.3, 1.8)
    wiggle = chance.between(0, 0.9)
    return np.stack([bend * chance.texture(4, 8) + wiggle * chance.texture(1.2, 2) for _ in range(2)])


def drawn_scene(ground: TissueScene, angle: float, chance: Chance) -> TissueScene:
    """Drawn epithelium and stromal cells over `ground`, whose fibres run along `angle`."""
    kind = chance.pick({"nests": 60, "glands": 30, "stroma": 10})
    epithelium, columns = _glands(chance) if kind == "glands" else (_sheet(chance), None)
    if kind == "stroma":
        epithelium = epithelium[np.zeros(len(epithelium), bool)]
    hulls = epithelium if columns is None else columns
    reach = chance.between(3, 14) if columns is None else 3
    cells = cell_maps(hulls, np.full(len(hulls), reach), wall_shifts(chance))
    body = ramp(cells.to_edge / 1.5)

    # A nucleus of the ground stays whole, or goes whole under the epithelium.
    covered = ground.nuclei.read(cells.to_edge) > -3
    body = np.maximum(body, spread(covered, ground.maps.owner) * ramp((ground.maps.depth + 2.5) / 2))
    kept = ground.nuclei[~covered]
    stromal = _stromal_cells(chance, angle)
    stromal = stromal[(stromal.read(body) < 0.5) | (chance.rng.random(len(stromal)) < 0.04)]
    nuclei = kept + epithelium + stromal
    nuclei = nuclei[spaced(nuclei, chance.between(0.85, 1.2), len(kept) + len(epithelium))]
    maps = nucleus_maps(nuclei)

    cytoplasm = chance.mottle(chance.between(0.05, 0.35), 0.7, 1.2) * chance.mottle(chance.between(0, 0.3), 2, 4, 8)
    cytoplasm *= spread(chance.each_around(0.12, len(hulls)) - 1, cells.owner) + 1
    if chance.happens(0.4):  # vacuoles and cracks
        cytoplasm *= 1 - chance.patches(chance.between(0.6, 2), 0.6, 1.2, 2, 3)
    if chance.happens(0.4):  # walls that take up the counterstain, or that have shrunk apart
        walls = np.exp(-((np.minimum(cells.to_wall, np.abs(cells.to_edge)) / 0.9) ** 2))
        cytoplasm *= np.maximum(1 + chance.between(-1, 2) * walls * chance.mottle(0.5, 4), 0)
    blue = ground.blue + body * (0.75 * chance.between(0.1, 1) ** 1.5 * cytoplasm - ground.blue)

    drawn = np.arange(len(nuclei)) >= len(kept)
    inside = spread(drawn, maps.owner) * ramp(maps.depth / chance.between(1, 2.2))
    blue += inside * (_chromatin(nuclei, maps, chance) - chance.between(0.4, 0.9) * blue)
    matter = ground.matter + body * (cytoplasm - ground.matter)
    return TissueScene(nuclei, maps, blue, matter, ground.unsure * (1 - body), columns=columns)


def flat_scene(chance: Chance) -> TissueScene:
    """Plain discs or ellipses on a plain ground, as in a diagram."""
    radius = chance.between(4.5, 12)
    stretch = 1.0 if chance.happens(0.55) else chance.between(1, 4.5)
    angle = chance.index(2) * np.pi / 2 if chance.happens(0.5) else chance.between(0, np.pi)
    regular = chance.happens(0.5)
    if regular:
        steps = 2 * radius * np.array([stretch**-0.5, stretch**0.5]) + chance.between(2, 24)
        grid = (np.mgrid[-14:15, -14:15].reshape(2, -1).T + chance.rng.random(2)) * steps
        centres = CROP / 2 + grid @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    else:
        centres = _scattered(int(chance.scale(4, 200)), chance)
    count = len(centres)
    variety = 0.0 if regular else 1.0
    radii = radius * chance.each_around(0.15 * variety, count)
    rays = ovals(radii, np.full(count, stretch), angle + variety * chance.each_between(0, np.pi, count))
    nuclei = StarShapes.of(centres, rays, TUMOUR if radius > 5.5 and stretch < 2 else UNCLASSED)
    matter = chance.patches(chance.between(-3, 0), 0.05, 24)
    nuclei = nuclei[nuclei.near_crop(14) & (nuclei.read(matter) > 0.5)]
    nuclei = nuclei[spaced(nuclei, 0.9 if regular else chance.between(0.9, 1.8))]
    maps = nucleus_maps(nuclei)
    inside = ramp(maps.depth)
    levels = spread(chance.each_around(0.2 * variety, len(nuclei)), maps.owner)
    blue = inside * levels + (1 - inside) * chance.between(0, 0.35) * matter
    return TissueScene(nuclei, maps, blue, matter, blank(), flat=True)


def with_nuclei(scene: TissueScene, nuclei: StarShapes) -> TissueScene:
    """The scene with other outlines for its nuclei."""
    return replace(scene, nuclei=nuclei, maps=nucleus_maps(nuclei))
