"""Regions of a slide, from any of the forms that users have them in."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import PlainSerializer, PlainValidator
from shapely.geometry import mapping, shape

from ..base.errors import IsostainError
from ..base.values import Value, read_json
from .level import Window
from .slide import Slide
from .sources import is_layer, layer_mpp, world_matrix

EXCLUDE = "exclude"
MOST_REGIONS = 100_000
LABEL_PIXELS = 1 << 25  # a larger Labels layer is outlined at a coarser level


def _area(value: Any) -> shapely.Geometry:
    """A valid polygon or set of polygons. A self-crossing outline keeps all that it encloses."""
    try:
        geometry = value if isinstance(value, shapely.Geometry) else shape(value)
    except (shapely.errors.ShapelyError, AttributeError, KeyError, TypeError) as error:
        raise ValueError("is not a GeoJSON geometry") from error
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("has coordinates that are not finite")
    return geometry if geometry.is_valid else shapely.make_valid(geometry, method="structure", keep_collapsed=False)


class Region(Value):
    """A named area. The geometry is in level-0 pixels, x first, with (0, 0) the image's top left corner."""

    name: str
    geometry: Annotated[Any, PlainValidator(_area), PlainSerializer(mapping)]
    excluded: bool = False


class Regions(Value):
    """Areas to use and areas to leave out. With no area to use, the whole slide is meant."""

    items: tuple[Region, ...] = ()

    @cached_property
    def included(self) -> list[Region]:
        return [region for region in self.items if not region.excluded]

    @cached_property
    def excluded(self) -> shapely.Geometry:
        return shapely.union_all([region.geometry for region in self.items if region.excluded])

    def area(self, slide: Slide) -> shapely.Geometry:
        """All that is to be used, within the slide."""
        whole = shapely.box(0, 0, slide.shape[1], slide.shape[0])
        used = shapely.union_all([each.geometry for each in self.included]) & whole if self.included else whole
        used = used if self.excluded.is_empty else used - self.excluded
        if not used.area:
            raise IsostainError(
                f"The regions cover nothing of {slide.name}. Draw them over this slide, outside any exclusion."
            )
        return used


def as_regions(regions: Any, slide: Slide) -> Regions:
    """Regions in the pixels of `slide`, from a Shapes or Labels layer, a Grid, a GeoJSON file or (y, x) polygons."""
    regions = getattr(regions, "regions", regions)
    if regions is None or isinstance(regions, Regions):
        return regions or Regions()
    if isinstance(regions, str | os.PathLike):
        found, origin = _from_geojson(Path(regions)), Path(regions).name
    elif is_layer(regions) and hasattr(regions, "shape_type"):
        found, origin = _from_shapes(regions, slide), f"The layer {regions.name}"
    elif is_layer(regions) and hasattr(regions, "selected_label"):
        found, origin = _from_labels(regions, slide), f"The layer {regions.name}"
    elif isinstance(regions, Sequence | np.ndarray):
        found, origin = ((_polygon(points), []) for points in regions), "The list of regions"
    else:
        raise IsostainError(
            f"A {type(regions).__name__} cannot serve as regions. "
            "Give a Shapes or Labels layer, a GeoJSON file or a list of (y, x) polygons."
        )
    items: list[Region] = []
    for geometry, names in found:
        if len(items) == MOST_REGIONS:
            raise IsostainError(f"{origin} has over {MOST_REGIONS:,} regions, which is the limit. Merge or split them.")
        names = [name.strip() for name in names if isinstance(name, str) and name.strip()]
        excluded = EXCLUDE in map(str.lower, names)
        region = Region(name=names[0] if names else f"region {len(items) + 1}", geometry=geometry, excluded=excluded)
        if region.geometry.area:
            items.append(region)
    if not items:
        raise IsostainError(f"{origin} holds no area. Draw a rectangle, ellipse or polygon, or use no regions.")
    return Regions(items=tuple(items))


Found = Iterator[tuple[Any, list[Any]]]  # a geometry and its names, the most specific first


def _polygon(points: Any) -> shapely.Polygon:
    try:
        points = np.asarray(points, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3 or not np.isfinite(points).all():
        raise IsostainError("Each region must be a polygon of three or more (y, x) points. Give a list of those.")
    return shapely.Polygon(points[:, ::-1])


def _from_geojson(path: Path) -> Found:
    saved = read_json(path)
    features = saved.get("features", [saved]) if isinstance(saved, dict) else saved
    if not isinstance(features, list) or not all(isinstance(each, dict) and "type" in each for each in features):
        raise IsostainError(f"{path.name} is not GeoJSON. Export the regions as GeoJSON again.")
    for feature in features:
        properties = feature.get("properties") or {}
        kind = properties.get("classification")
        geometry = feature.get("geometry", feature)
        if geometry:
            yield geometry, [properties.get("name"), kind.get("name") if isinstance(kind, dict) else kind]


def _from_shapes(layer: Any, slide: Slide) -> Found:
    columns = [column for column in layer.features if str(column).lower() in ("name", "class", "label")]
    for index, (points, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
        if kind in ("line", "path"):
            continue
        if kind == "ellipse":  # napari stores the corners of its bounding box
            turn = np.linspace(0, 2 * np.pi, 128, endpoint=False)[:, None]
            across, down = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
            points = points.mean(axis=0) + np.cos(turn) * across + np.sin(turn) * down
        names = [layer.features[column].iloc[index] for column in columns]
        if len(points) > 2:
            yield _polygon(to_slide(points, layer, slide)), [*names, EXCLUDE if _excludes(layer) else None]


def _from_labels(layer: Any, slide: Slide) -> Found:
    from scipy.ndimage import find_objects

    levels = list(layer.data) if layer.multiscale else [layer.data]
    level = next((level for level in levels if np.prod(level.shape) <= LABEL_PIXELS), levels[-1])
    if level.ndim != 2:
        raise IsostainError(f"The layer {layer.name} has {level.ndim} dimensions. Give 2D labels.")
    labels, factor = np.asarray(level), np.divide(levels[0].shape, level.shape)
    for label, box in enumerate(find_objects(labels), 1):
        if box:
            corner = np.array([box[0].start, box[1].start])
            outline = shapely.transform(
                outline_of(labels[box] == label),
                lambda xy, corner=corner: to_slide((xy[:, ::-1] + corner) * factor - 0.5, layer, slide)[:, ::-1],
            )
            yield outline, [str(label), EXCLUDE if _excludes(layer) else None]


def _excludes(layer: Any) -> bool:
    return bool(layer.name.strip().lower() == EXCLUDE)


def outline_of(mask: np.ndarray) -> shapely.Geometry:
    """The area that a mask covers, along its pixels' edges."""
    rows, columns = np.nonzero(np.diff(mask.astype(np.int8), axis=1, prepend=0, append=0))
    return shapely.union_all(shapely.box(columns[::2], rows[::2], columns[1::2], rows[::2] + 1)).simplify(0)


def to_slide(points: np.ndarray, layer: Any, slide: Slide) -> np.ndarray:
    """A layer's (y, x) coordinates as the slide's. napari counts from the centre of the first pixel."""
    own = world_matrix(layer)
    world = np.asarray(points, float)[:, -2:] @ own[:2, :2].T + own[:2, 2]
    if slide.placement:
        from_unit, to_unit = layer.units[-1], slide.placement["units"][-1]
        size = 1.0 * from_unit
        world = world * (size.to(to_unit).magnitude if size.is_compatible_with(to_unit) else 1)
        back = np.linalg.inv(slide.placement["matrix"])
        return world @ back[:2, :2].T + back[:2, 2] + 0.5
    mpp = layer_mpp(layer)
    return (world * (mpp / abs(layer.scale[-1]) / slide.mpp) if mpp and slide.mpp else world) + 0.5


def bounds_of(geometry: shapely.Geometry) -> Window:
    left, top, right, bottom = geometry.bounds
    return Window(int(np.floor(top)), int(np.floor(left)), int(np.ceil(bottom)), int(np.ceil(right)))


def rasterise(geometry: shapely.Geometry, window: Window, downsample: tuple[float, float] = (1, 1)) -> np.ndarray:
    """Which pixels of a level's window have their centre in the geometry. Any tiling gives the same answer."""
    height, width = window.shape
    polygons = shapely.get_parts(shapely.get_parts(geometry))
    points, ring = shapely.get_coordinates(shapely.get_rings(polygons), return_index=True)
    x, y = (points / downsample[::-1] - 0.5).T
    edge = np.flatnonzero(ring[:-1] == ring[1:])
    first, last = (
        np.ceil(pick(y[edge], y[edge + 1])).clip(window.top, window.bottom).astype(int)
        for pick in (np.minimum, np.maximum)
    )
    count = last - first
    edge, rows = np.repeat(edge, count), np.arange(count.sum()) + np.repeat(first - count.cumsum() + count, count)
    crossing = x[edge] + (rows - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    columns = np.ceil(crossing).clip(window.left, window.right).astype(int)
    # A valid outline crosses each row an even number of times, so runs alternate between outside and inside.
    changes = np.sort((rows - window.top) * width + columns - window.left)
    runs = np.diff(changes, prepend=0, append=height * width)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
