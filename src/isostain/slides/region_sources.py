"""Regions from any of the forms that users have them in."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..base.values import read_json
from .raster import outline_of, union_of
from .regions import Region, Regions
from .slide import Slide
from .sources import NapariLayer, Source, as_slide, is_layer, layer_mpp, world_matrix

EXCLUDE = "exclude"
MOST_REGIONS = 100_000
LABEL_PIXELS = 1 << 25  # a larger Labels layer is outlined at a coarser level


class HasRegions(Protocol):
    """A result that outlines areas, such as a Grid."""

    @property
    def regions(self) -> Regions: ...


RegionsLike: TypeAlias = Regions | HasRegions | NapariLayer | PathLike | Sequence[ArrayLike] | np.ndarray
"""What serves as regions: Regions, a Grid, a Shapes or Labels layer, a file of outlines, or (y, x) polygons."""


def combine_regions(
    source: Source,
    regions: RegionsLike | None = None,
    *,
    exclude: RegionsLike | None = None,
    within: RegionsLike | None = None,
) -> Regions:
    """Regions of a slide, less some areas and limited to others. Each argument takes any form of regions.

    Examples
    --------
    >>> tumour_cores = iso.combine_regions(slide, grid, exclude=folds, within=tumour)
    >>> iso.score_area(slide, tumour_cores)
    """
    slide = as_slide(source)
    regions = as_regions(regions, slide)
    left_out = tuple(each.replace(excluded=True) for each in as_regions(exclude, slide).items)
    limit, name = regions.within, regions.within_name
    if within is not None:
        rows = as_regions(within, slide).rows(slide)
        inside, names = union_of(row.geometry for row in rows), dict.fromkeys(row.name for row in rows)
        named = len(names) < 4 and not any(re.fullmatch(r"region \d+", each) for each in names)
        limit = inside if limit is None else limit & inside
        name = " in ".join(filter(None, [name, " or ".join(names) if named else "the chosen areas"]))
    return Regions(items=regions.items + left_out, within=limit, within_name=name)


def as_regions(regions: RegionsLike | None, slide: Slide) -> Regions:
    """Regions in the pixels of `slide`, from a Shapes or Labels layer, a Grid, a GeoJSON file or (y, x) polygons."""
    if regions is not None and hasattr(regions, "check_fits"):
        regions.check_fits(slide)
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
        _check_count(len(items) + 1, origin)
        names = [name.strip() for name in names if isinstance(name, str) and name.strip()]
        excluded = bool({EXCLUDE, "ignore*"} & set(map(str.lower, names)))  # Ignore* is QuPath's class for that
        problem = next((name for name in names[1:] if name in ("missing core", "excluded core")), "")
        region = Region(
            name=names[0] if names else f"region {len(items) + 1}",
            geometry=geometry,
            excluded=excluded,
            problem=problem,
        )
        if region.geometry.area:
            items.append(region)
    if not items:
        raise IsostainError(f"{origin} holds no area. Draw a rectangle, ellipse or polygon, or use no regions.")
    return Regions(items=tuple(items))


def _check_count(count: int, origin: str) -> None:
    if count > MOST_REGIONS:
        raise IsostainError(f"{origin} has over {MOST_REGIONS:,} regions, which is the limit. Merge or split them.")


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
    _check_count(len(features), path.name)
    for feature in features:
        properties = feature["properties"] if isinstance(feature.get("properties"), dict) else {}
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
