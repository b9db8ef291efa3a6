"""A carcinoma of any size, drawn with the simulator's nuclei and cells, and stained in nuclei or on membranes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from ..stains.dyes import unit
from ..training.chance import CROP, Chance, blurred, ramp
from ..training.drawings import ovals, roughened
from ..training.shapes import (
    LYMPHOCYTE,
    STROMA,
    TUMOUR,
    CellMaps,
    NucleusMaps,
    StarShapes,
    cell_maps,
    nucleus_maps,
    spaced,
    spread,
)

MPP = 0.5
GLASS = (243, 242, 244)
DYES = unit(np.array([[0.70, 0.65, 0.29], [0.27, 0.53, 0.80], [0.55, 0.58, 0.60]], np.float32))  # H, DAB, bare tissue
REACH = 40  # pixels; no cell whose centre is further from a crop shows in it


@dataclass(frozen=True, eq=False)
class DrawnCarcinoma:
    """Nests of tumour cells in a fibrous stroma with spindle cells and lymphocytes, at `MPP`.

    Attributes
    ----------
    shape : (int, int)
        Multiples of the simulator's `CROP`.
    chance : Chance
    cytoplasm : float
        How far a tumour cell reaches beyond its nucleus, in pixels.
    """

    shape: tuple[int, int]
    chance: Chance
    cytoplasm: float

    def texture(self, down: float, across: float | None = None) -> np.ndarray:
        """Noise of unit variance, smoothed over so many pixels."""
        step = max(1, int(down / 2))
        coarse = self.chance.rng.standard_normal([size // step for size in self.shape], np.float32)
        coarse = cv2.GaussianBlur(coarse, (0, 0), sigmaX=(across or down) / step, sigmaY=down / step)
        noise = cv2.resize(coarse, self.shape[::-1], interpolation=cv2.INTER_CUBIC)
        return np.asarray((noise - noise.mean()) / noise.std())

    def mottle(self, strength: float, grain: float) -> np.ndarray:
        return np.asarray(np.exp(strength * self.texture(grain)))

    def under(self, plane: np.ndarray, centres: np.ndarray) -> np.ndarray:
        return plane[tuple(centres.astype(int).T)]

    @cached_property
    def _nests(self) -> np.ndarray:
        """Over 0 in the tumour."""
        return self.texture(34) + 0.45

    @cached_property
    def _clefts(self) -> np.ndarray:
        """1 on the bare glass of vessels and tears, which lie in the stroma."""
        return ramp((-self._nests - 1.35 + 0.08 * self.texture(5)) / 0.06)

    def _scattered(self, kind: int, wanted: np.ndarray, pitch: float, radius: float, stretch: float) -> StarShapes:
        chance = self.chance
        centres = chance.rng.random((int(np.prod(self.shape) / pitch**2), 2)) * self.shape
        centres = centres[self.under(wanted & (self._clefts == 0), centres)]
        count = len(centres)
        angles = chance.each_between(-0.3, 0.3, count) if kind == STROMA else chance.each_between(0, np.pi, count)
        stretches = 1 + (stretch - 1) * chance.each_between(0.3, 1.3, count)
        rays = ovals(radius * chance.each_around(0.11, count), stretches, angles)
        return StarShapes.of(centres, roughened(rays, 0.04, chance), kind)

    @cached_property
    def nuclei(self) -> StarShapes:
        tumour = self._scattered(TUMOUR, self._nests > 0, 7, 8.5, 1.45)
        tumour = tumour[spaced(tumour, 1 + self.cytoplasm / 20)]
        stroma = self._nests < -0.35
        spindles = self._scattered(STROMA, stroma, 36, 4.6, 4)
        lymphocytes = self._scattered(LYMPHOCYTE, stroma & (self.texture(40) > 0.7), 14, 5, 1.15)
        nuclei = tumour + spindles + lymphocytes
        return nuclei[spaced(nuclei, 1.15, len(tumour))]

    def _stitched(
        self, maps_of: Callable[..., tuple[np.ndarray, ...]], nuclei: StarShapes, indexed: int
    ) -> list[np.ndarray]:
        """The simulator's maps of each crop, joined. The first `indexed` of them hold positions among `nuclei`."""
        crops = []
        for top in range(0, self.shape[0], CROP):
            row = []
            for left in range(0, self.shape[1], CROP):
                moved = replace(nuclei, centres=nuclei.centres - (top, left))
                near = np.flatnonzero(moved.near_crop(REACH))
                maps = maps_of(moved[near], np.s_[:, top : top + CROP, left : left + CROP])
                row.append([*(np.append(near, -1)[each] for each in maps[:indexed]), *maps[indexed:]])
            crops.append(row)
        return [np.block([[maps[index] for maps in row] for row in crops]) for index in range(len(crops[0][0]))]

    @cached_property
    def _nucleus_maps(self) -> NucleusMaps:
        return NucleusMaps(*self._stitched(lambda some, _: nucleus_maps(some), self.nuclei, 1))

    @cached_property
    def _tumour(self) -> StarShapes:
        return self.nuclei[self.nuclei.classes == TUMOUR]

    @cached_property
    def _cell_maps(self) -> CellMaps:
        shifts = np.stack([0.9 * self.texture(5) + 0.3 * self.texture(1.6) for _ in range(2)])

        def maps_of(some: StarShapes, place: tuple[slice, ...]) -> CellMaps:
            return cell_maps(some, np.full(len(some), self.cytoplasm), np.ascontiguousarray(shifts[place]))

        return CellMaps(*self._stitched(maps_of, self._tumour, 2))

    @cached_property
    def _in_nucleus(self) -> np.ndarray:
        return ramp(self._nucleus_maps.depth / 1.5)

    def nuclear_stain(self, share: float) -> np.ndarray:
        """DAB in about this share of the tumour's nuclei, more of them in some places, and in few others."""
        nuclei = self.nuclei
        heat = np.exp(0.35 * self.under(self.texture(120), nuclei.centres))
        odds = np.where(nuclei.classes == TUMOUR, share * heat / heat.mean(), share / 10)
        amounts = (self.chance.rng.random(len(nuclei)) < odds) * self.chance.each_between(0.3, 1.1, len(nuclei))
        stain = spread(amounts, self._nucleus_maps.owner) * self._in_nucleus
        return np.asarray(stain * self.mottle(0.2, 1) + 0.04 * blurred(stain, 2.5))

    def membrane_stain(self, amount: float, completeness: float) -> np.ndarray:
        """DAB of about this density, along about this share of the tumour cells' walls."""
        cells = self._cell_maps
        levels = amount * self.chance.each_around(0.15, len(self._tumour))
        to_line = np.minimum(cells.to_wall + np.maximum(-cells.to_edge, 0), np.abs(cells.to_edge))
        gaps = self.texture(5)
        is_stained = ramp((np.quantile(gaps[::4, ::4], completeness) - gaps) / 0.4)
        line = np.exp(-((to_line / (1 + 0.6 * amount)) ** 2)) * is_stained
        fill = 0.12 * ramp(cells.to_edge) * (1 - self._in_nucleus)
        return np.asarray(spread(levels, cells.owner) * (line + fill) * self.mottle(0.15, 1))

    def photographed(self, dab: np.ndarray) -> np.ndarray:
        """The counterstained tissue with this DAB, as RGB."""
        maps = self._nucleus_maps
        is_tumour = self.nuclei.classes == TUMOUR
        body = ramp(self._cell_maps.to_edge / 1.5)
        fibres = np.maximum(1 + 0.45 * self.texture(1.2, 10), 0) * self.mottle(0.2, 8)
        matter = (fibres + body * (1.3 * self.mottle(0.18, 1.2) - fibres)) * (1 - self._clefts)
        darkness = np.where(is_tumour, 0.42, 0.62) * self.chance.each_around(0.12, len(self.nuclei))
        hollow = 1 - spread(np.where(is_tumour, 0.4, 0.1), maps.owner) * ramp((maps.depth - 2) / 1.5)
        nucleoli = 0.9 * spread(is_tumour, maps.owner) * ramp((self.texture(1.4) - 1.8) / 0.5)
        chromatin = spread(darkness, maps.owner) * (hollow + nucleoli) * self.mottle(0.16, 0.9)
        haematoxylin = 0.07 * matter + self._in_nucleus * (chromatin * np.exp(-1.5 * dab) - 0.05 * matter)
        amounts = cv2.merge([haematoxylin, dab + 0.006 * matter, 0.03 * matter])
        light = blurred(np.exp(-np.float32(np.log(10)) * cv2.transform(amounts, DYES.T)), 0.55)
        return cv2.convertScaleAbs(light * np.array(GLASS, np.float32) + 1.2 * self.texture(0.5)[..., None])
