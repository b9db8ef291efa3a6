"""Nuclei as star-shaped outlines, and the maps that follow from them. A pixel's centre is at half past its index."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numba
import numpy as np

from ..learning.network_layout import CELL_CLASSES, NETWORK_RAYS
from .chance import CROP

TUMOUR = CELL_CLASSES.index("tumour")
STROMA = CELL_CLASSES.index("stroma")
LYMPHOCYTE = CELL_CLASSES.index("lymphocyte")
UNCLASSED = -1
LONGEST_RAY = 44.0  # pixels
RAY_ANGLES = np.arange(NETWORK_RAYS) * 2 * np.pi / NETWORK_RAYS
RAY_STEPS = np.column_stack([np.sin(RAY_ANGLES), np.cos(RAY_ANGLES)]).astype(np.float32)

_MARGIN = 5  # pixels beyond its outline to which a nucleus is mapped
_HALF = 2 * (int(LONGEST_RAY) + _MARGIN + 3)
# The ray, with its fraction, towards each offset in half pixels. A look-up is several times faster than arctan2.
_BEARINGS = np.arctan2(*np.mgrid[-_HALF : _HALF + 1, -_HALF : _HALF + 1]) / (2 * np.pi) % 1 * NETWORK_RAYS
_compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")


@dataclass(frozen=True)
class StarShapes:
    """Labelled nuclei, in pixels."""

    centres: np.ndarray  # (count, 2): y and x
    rays: np.ndarray  # (count, rays)
    classes: np.ndarray  # an index of CELL_CLASSES, or UNCLASSED
    trust: np.ndarray  # from 0 to 1: how much the network should learn from each outline

    @classmethod
    def of(cls, centres: np.ndarray, rays: np.ndarray, kind: int = UNCLASSED) -> "StarShapes":
        """Nuclei of one class, whose outlines are exact."""
        count = len(centres)
        return cls(centres.astype(np.float32), rays.astype(np.float32), np.full(count, kind), np.ones(count))

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: np.ndarray) -> "StarShapes":
        return StarShapes(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __add__(self, other: "StarShapes") -> "StarShapes":
        names = [field.name for field in fields(self)]
        return StarShapes(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))

    def read(self, plane: np.ndarray) -> np.ndarray:
        """The pixel of a crop under each centre, or nearest to it."""
        return plane[tuple(self.centres.clip(0, CROP - 1).astype(int).T)]

    def near_crop(self, margin: float) -> np.ndarray:
        """Whether each centre lies within `margin` of the crop."""
        return (self.centres.min(axis=1) >= -margin) & (self.centres.max(axis=1) < CROP + margin)


class NucleusMaps(NamedTuple):
    """For each pixel of a crop, the nucleus that it belongs to, and its place in it."""

    owner: np.ndarray  # -1 far from any nucleus
    depth: np.ndarray  # pixels inside the outline; negative outside
    offset: np.ndarray  # distance from the centre, in widths of the bump that marks it


class CellMaps(NamedTuple):
    """For each pixel of a crop, the cell that it belongs to, and its place in it."""

    owner: np.ndarray  # -1 far from any cell
    neighbour: np.ndarray  # the next nearest cell, or -1
    to_edge: np.ndarray  # pixels to where the cell would end if it were alone; negative outside
    to_wall: np.ndarray  # pixels to the wall that it shares with the neighbour


def spread(values: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """A map with each owner's value, and 0 where there is none."""
    return np.append(values, 0).astype(np.float32).take(owner)


def nucleus_maps(nuclei: StarShapes) -> NucleusMaps:
    rays = nuclei.rays.clip(1, LONGEST_RAY).astype(np.float32)
    return NucleusMaps(*_map_nuclei(nuclei.centres.astype(np.float32), rays, _BEARINGS))


def cell_maps(nuclei: StarShapes, reach: np.ndarray, shifts: np.ndarray) -> CellMaps:
    """Cells that extend `reach` beyond the hull of each nucleus, bent by `shifts` of (2, height, width)."""
    support = (nuclei.rays.T[:, :, None] * (RAY_STEPS @ RAY_STEPS.T)[:, None]).max(axis=0).astype(np.float32)
    return CellMaps(*_map_cells(nuclei.centres.astype(np.float32), support, reach.astype(np.float32), shifts))


def spaced(nuclei: StarShapes, room: float, fixed: int = 0) -> np.ndarray:
    """Which nuclei stay if each in turn must keep clear of those before. At a `room` of 1 they may just touch.

    The first `fixed` all stay.
    """
    return _spaced(nuclei.centres.astype(np.float32), nuclei.rays.astype(np.float32), room, fixed)


def shapes_of_labels(labels: np.ndarray) -> StarShapes:
    """The centroid and rays of each numbered region, in the order of their numbers."""
    sizes = np.bincount(labels.ravel())
    numbers = np.flatnonzero(sizes[1:]) + 1
    sums = [np.bincount(labels.ravel(), axis.ravel())[numbers] for axis in np.indices(labels.shape)]
    centres = np.column_stack(sums) / sizes[numbers, None] + 0.5
    return StarShapes.of(centres, _cast_rays(labels.astype(np.int32), numbers, centres))


@_compiled
def _span(centre: float, reach: float) -> tuple[int, int]:
    return max(int(centre - reach), 0), max(min(int(centre + reach) + 1, CROP), 0)


@_compiled
def _map_nuclei(centres: np.ndarray, rays: np.ndarray, bearings: np.ndarray) -> tuple[np.ndarray, ...]:
    owner = np.full((CROP, CROP), -1, np.intp)
    depth = np.full((CROP, CROP), -_MARGIN, np.float32)
    offset = np.full((CROP, CROP), 9, np.float32)
    for index in range(len(centres)):
        own = rays[index]
        top, bottom = _span(centres[index, 0], np.abs(own * RAY_STEPS[:, 0]).max() + _MARGIN)
        left, right = _span(centres[index, 1], np.abs(own * RAY_STEPS[:, 1]).max() + _MARGIN)
        for y in range(top, bottom):
            down = y + 0.5 - centres[index, 0]
            for x in range(left, right):
                across = x + 0.5 - centres[index, 1]
                bearing = bearings[int(2 * down + _HALF + 0.5), int(2 * across + _HALF + 0.5)]
                before = int(bearing)
                ray = own[before] + (bearing - before) * (own[(before + 1) % NETWORK_RAYS] - own[before])
                distance = np.sqrt(down * down + across * across)
                offset[y, x] = min(offset[y, x], distance / min(max(0.42 * ray, 2.4), 4.4))
                if ray - distance > depth[y, x]:
                    depth[y, x] = ray - distance
                    owner[y, x] = index
    return owner, depth, offset


@_compiled
def _map_cells(
    centres: np.ndarray, support: np.ndarray, reach: np.ndarray, shifts: np.ndarray
) -> tuple[np.ndarray, ...]:
    owner = np.full((CROP, CROP), -1, np.intp)
    neighbour = np.full((CROP, CROP), -1, np.intp)
    nearest = np.full((CROP, CROP), 99, np.float32)
    second = np.full((CROP, CROP), 199, np.float32)
    to_edge = np.full((CROP, CROP), -99, np.float32)
    across = np.zeros(CROP, np.float32)
    down = np.zeros(CROP, np.float32)
    gap = np.empty(CROP, np.float32)
    for index in range(len(centres)):
        extent = support[index].max() + reach[index] + 7
        top, bottom = _span(centres[index, 0], extent)
        left, right = _span(centres[index, 1], extent)
        for y in range(top, bottom):
            for x in range(right - left):
                down[x] = y + 0.5 - centres[index, 0] + shifts[0, y, left + x]
                across[x] = left + x + 0.5 - centres[index, 1] + shifts[1, y, left + x]
            gap[:] = -99
            for ray in range(NETWORK_RAYS):
                limit = support[index, ray]
                for x in range(min((right - left + 31) // 32 * 32, CROP)):  # whole vectors run faster
                    gap[x] = max(gap[x], down[x] * RAY_STEPS[ray, 0] + across[x] * RAY_STEPS[ray, 1] - limit)
            for x in range(left, right):
                # A cell with much cytoplasm pushes its wall towards a neighbour that has little.
                own = gap[x - left] - 0.7 * reach[index]
                if own < nearest[y, x]:
                    second[y, x] = nearest[y, x]
                    neighbour[y, x] = owner[y, x]
                    nearest[y, x] = own
                    owner[y, x] = index
                    to_edge[y, x] = reach[index] - gap[x - left]
                elif own < second[y, x]:
                    second[y, x] = own
                    neighbour[y, x] = index
    to_wall = np.empty((CROP, CROP), np.float32)
    for y in range(CROP):
        for x in range(CROP):
            apart = second[y, x] - nearest[y, x]
            if apart > 7 or neighbour[y, x] < 0:
                to_wall[y, x] = apart / 2
                continue
            # Two distances part twice as fast as one moves between the cells, and more slowly to their side.
            place_y = y + 0.5 + shifts[0, y, x]
            place_x = x + 0.5 + shifts[1, y, x]
            one = _facing(centres, support, owner[y, x], place_y, place_x)
            other = _facing(centres, support, neighbour[y, x], place_y, place_x)
            to_wall[y, x] = apart / max(2 * abs(np.sin(np.pi * (one - other) / NETWORK_RAYS)), 0.8)
    return owner, neighbour, to_edge, to_wall


@_compiled
def _facing(centres: np.ndarray, support: np.ndarray, index: int, y: float, x: float) -> int:
    """The ray that is normal to the side of a hull that faces a point."""
    down = y - centres[index, 0]
    across = x - centres[index, 1]
    widest = -99.0
    facing = 0
    for ray in range(NETWORK_RAYS):
        gap = down * RAY_STEPS[ray, 0] + across * RAY_STEPS[ray, 1] - support[index, ray]
        if gap > widest:
            widest = gap
            facing = ray
    return facing


@_compiled
def _spaced(centres: np.ndarray, rays: np.ndarray, room: float, fixed: int) -> np.ndarray:
    stays = np.ones(len(centres), np.bool_)
    longest = np.array([own.max() for own in rays])
    for index in range(fixed, len(centres)):
        for other in range(index):
            down = centres[other, 0] - centres[index, 0]
            across = centres[other, 1] - centres[index, 1]
            distance = np.sqrt(down * down + across * across)
            if not stays[other] or distance > room * (longest[index] + longest[other]):
                continue
            ray = round(np.arctan2(down, across) / (2 * np.pi) * NETWORK_RAYS) % NETWORK_RAYS
            if distance < room * (rays[index, ray] + rays[other, (ray + NETWORK_RAYS // 2) % NETWORK_RAYS]):
                stays[index] = False
                break
    return stays


@_compiled
def _cast_rays(labels: np.ndarray, numbers: np.ndarray, centres: np.ndarray) -> np.ndarray:
    rays = np.ones((len(numbers), NETWORK_RAYS), np.float32)
    for index in range(len(numbers)):
        for ray in range(NETWORK_RAYS):
            for distance in np.arange(1, LONGEST_RAY, 0.25):
                y = centres[index, 0] + distance * RAY_STEPS[ray, 0]
                x = centres[index, 1] + distance * RAY_STEPS[ray, 1]
                within = 0 <= y < labels.shape[0] and 0 <= x < labels.shape[1]
                if not within or labels[int(y), int(x)] != numbers[index]:
                    break
                rays[index, ray] = distance + 0.125
    return (
        2 * rays + np.concatenate((rays[:, 1:], rays[:, :1]), 1) + np.concatenate((rays[:, -1:], rays[:, :-1]), 1)
    ) / 4
