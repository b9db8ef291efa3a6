"""Between outlines and pixels."""

from collections.abc import Iterable, Sequence

import numpy as np
import shapely
from numpy.typing import ArrayLike

from .level import Window


def bounds_of(geometry: shapely.Geometry) -> Window:
    left, top, right, bottom = geometry.bounds
    return Window(int(np.floor(top)), int(np.floor(left)), int(np.ceil(bottom)), int(np.ceil(right)))


def reach_of(geometry: shapely.Geometry, downsample: tuple[float, float]) -> Window:
    """The window of a level that holds a level-0 geometry."""
    top, left, bottom, right = bounds_of(geometry)
    down, across = downsample
    return Window(int(top / down), int(left / across), int(bottom / down) + 1, int(right / across) + 1)


def union_of(geometries: Iterable[shapely.Geometry]) -> shapely.Geometry:
    """Most regions, such as cores, do not touch, and this union is many times quicker for those."""
    geometries = list(geometries)
    return geometries[0] if len(geometries) == 1 else shapely.disjoint_subset_union_all(geometries)


def overlap_each_other(geometries: Sequence[shapely.Geometry]) -> bool:
    """Whether some area lies in two of them, beyond what rounding leaves along a shared border."""
    return len(geometries) > 1 and union_of(geometries).area < 0.999 * sum(each.area for each in geometries)


class IndexedArea:
    """An area of many pieces, so that a core or a tile need only be cut with those near it."""

    def __init__(self, area: shapely.Geometry) -> None:
        shapely.prepare(area)
        self.area = area
        self.tree = shapely.STRtree(shapely.get_parts(area))

    def near(self, other: shapely.Geometry) -> shapely.Geometry:
        found = np.sort(self.tree.query(other))
        if len(found) == len(self.tree):
            return self.area
        return shapely.MultiPolygon(list(self.tree.geometries[found]))

    def clipped(self, box: shapely.Polygon) -> shapely.Geometry:
        """What lies in an upright box. It is fit to rasterise, but need not be valid."""
        return shapely.clip_by_rect(self.near(box), *box.bounds)


def rasterise(geometry: shapely.Geometry, window: Window, downsample: tuple[float, float] = (1, 1)) -> np.ndarray:
    """Which pixels of a level's window have their centre in the geometry. Any tiling gives the same answer."""
    height, width = window.shape
    simple = isinstance(geometry, shapely.Polygon) and not shapely.get_num_interior_rings(geometry)
    rings = geometry if simple else shapely.get_rings(shapely.get_parts(shapely.get_parts(geometry)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = (points / downsample[::-1] - 0.5).T
    edge = np.flatnonzero(ring[:-1] == ring[1:])
    first, last = (
        np.ceil(pick(y[edge], y[edge + 1])).clip(window.top, window.bottom).astype(int)
        for pick in (np.minimum, np.maximum)
    )
    count = last - first
    edge = np.repeat(edge, count)
    rows = np.arange(count.sum()) + np.repeat(first - count.cumsum() + count, count)
    crossing = x[edge] + (rows - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    columns = np.ceil(crossing).clip(window.left, window.right).astype(int)
    # A valid outline crosses each row an even number of times, so runs alternate between outside and inside.
    changes = np.sort((rows - window.top) * width + columns - window.left)
    runs = np.diff(np.concatenate([[0], changes, [height * width]]))
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)


def outline_of(mask: np.ndarray, origin: ArrayLike = (0, 0), scale: ArrayLike = (1, 1)) -> shapely.Geometry:
    """The area that a mask covers, along its pixels' edges. `origin` and `scale` place it, both as (y, x)."""
    mask = np.asarray(mask, bool)
    edges = np.concatenate([_level_edges(mask), _level_edges(mask.T)[..., ::-1]])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(edges)))  # holes are faces too
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    faces = faces[mask[y, x]]
    area = faces[0] if len(faces) == 1 else shapely.MultiPolygon(list(faces))
    return shapely.transform(area, lambda xy: xy * np.flip(scale) + np.flip(origin))


def _level_edges(mask: np.ndarray) -> np.ndarray:
    """The horizontal edges of a mask from corner to corner, as (edge, end, (x, y))."""
    side = np.diff(np.pad(mask, 1).view(np.int8), axis=0)
    y, x = np.nonzero(side[:, 1:] != side[:, :-1])
    starts = np.flatnonzero(side[y, x + 1])
    return np.stack([x, y], axis=1)[np.stack([starts, starts + 1], axis=1)]


def box_of(window: Window, downsample: tuple[float, float] = (1, 1)) -> shapely.Polygon:
    """A level's window in level-0 coordinates."""
    down, across = downsample
    return shapely.box(window.left * across, window.top * down, window.right * across, window.bottom * down)
