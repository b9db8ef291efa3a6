"""Regions from any of the forms that users have them in."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..base.errors import IsostainError
from ..base.files import PathLike
from .outlines import read_outlines
from .outlines.shapes import CORE_PROBLEMS, check_count, ellipse_points, labelled_region
from .raster import outline_of, union_of
from .regions import NOT_ARTEFACT, Region, Regions
from .slide import Slide
from .sources import NapariLayer, Source, as_slide, is_layer, layer_mpp, world_matrix

EXCLUDE = "exclude"
SHAPE_DETAILS = ("row", "column", "case", "tissue")  # the features of a shape that become its details
PIECE_OF = "piece of"  # shapes of one name that share this feature are one region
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
    keep: RegionsLike | None = None,
) -> Regions:
    """Regions of a slide, less some areas and limited to others.

    Parameters
    ----------
    source : source
        The slide.
    regions : regions, optional
        A Grid, a Shapes or Labels layer, (y, x) polygons in level-0 pixels, or a file: GeoJSON, or the outlines of
        ImageScope, HALO, ASAP, NDP.view or ImageJ. By default the whole slide.
    exclude, within : regions, optional
        The areas to leave out, and those to keep to, in any of these forms.
    keep : regions, optional
        Areas to score even where the artefact map marks them.

    Returns
    -------
    Regions
        Its `table` has the area of each region.

    Examples
    --------
    >>> fold = [(0, 0), (0, 200), (200, 200), (200, 0)]
    >>> regions = iso.combine_regions("Ki67/case-02_a.ome.tif", exclude=[fold])
    >>> scores = iso.score_area("Ki67/case-02_a.ome.tif", regions)
    """
    slide = as_slide(source)
    regions = as_regions(regions, slide)
    left_out = tuple(each.replace(excluded=True) for each in as_regions(exclude, slide).items)
    kept = tuple(each.replace(name=NOT_ARTEFACT, excluded=True) for each in as_regions(keep, slide).items)
    combined = regions.replace(items=regions.items + left_out + kept, image=slide.shape)
    if within is None:
        return combined
    rows = as_regions(within, slide).rows(slide)
    inside = union_of(row.geometry for row in rows)
    names = dict.fromkeys(row.name for row in rows)
    are_named = len(names) < 4 and not any(re.fullmatch(r"region \d+", each) for each in names)
    name = " or ".join(names) if are_named else "the chosen areas"
    return combined.replace(
        within=inside if regions.within is None else regions.within & inside,
        within_name=f"{regions.within_name} in {name}" if regions.within_name else name,
    )


def as_regions(regions: RegionsLike | None, slide: Slide) -> Regions:
    """Regions in the pixels of `slide`, from any of their forms."""
    given: Any = regions
    if hasattr(given, "check_fits"):
        given = given.on(slide) if hasattr(given, "on") else given
        given.check_fits(slide)
    given = getattr(given, "regions", given)
    if given is None or isinstance(given, Regions):
        return given or Regions()
    found: Iterable[Region]
    if isinstance(given, str | os.PathLike):
        file = read_outlines(given)
        found = file.on(slide)
        origin = file.name
    elif is_layer(given) and (hasattr(given, "shape_type") or hasattr(given, "selected_label")):
        found = _from_shapes(given, slide) if hasattr(given, "shape_type") else _from_labels(given, slide)
        origin = f"The layer {given.name}"
    elif isinstance(given, Sequence | np.ndarray):
        found = (Region(name="", geometry=_polygon(points)) for points in given)
        origin = "The list of regions"
    else:
        raise IsostainError(
            f"A {type(given).__name__} cannot serve as regions. "
            "Give a Shapes or Labels layer, a file of outlines or a list of (y, x) polygons."
        )
    items: list[Region] = []
    for region in found:
        check_count(len(items) + 1, origin)
        if region.geometry.area:
            items.append(region if region.name else region.replace(name=f"region {len(items) + 1}"))
    if not items:
        raise IsostainError(f"{origin} holds no area. Draw a rectangle, ellipse or polygon, or use no regions.")
    return Regions(items=tuple(items))


def _polygon(points: Any) -> shapely.Polygon:
    try:
        points = np.asarray(points, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3 or not np.isfinite(points).all():
        raise IsostainError("Each region must be a polygon of three or more (y, x) points. Give a list of those.")
    return shapely.Polygon(points[:, ::-1])


def shape_features(regions: Sequence[Region]) -> dict[str, list[str]]:
    """The features with which a Shapes layer, of one shape for each polygon, gives these regions back."""
    rows = []
    for index, region in enumerate(regions):
        pieces = sum(bool(part.area) for part in shapely.get_parts(region.geometry))
        kind = region.problem if region.problem in CORE_PROBLEMS else ""
        if region.excluded:
            kind = EXCLUDE
        row = {"name": region.name, "class": kind, PIECE_OF: str(index + 1) if pieces > 1 else ""}
        row |= {key: str(region.details[key]) for key in SHAPE_DETAILS if region.details.get(key) is not None}
        rows += [row] * pieces
    used = [key for key in ("class", *SHAPE_DETAILS, PIECE_OF) if any(row.get(key) for row in rows)]
    return {key: [row.get(key, "") for row in rows] for key in ("name", *used)}


def _from_shapes(layer: Any, slide: Slide) -> Iterator[Region]:
    columns = {str(column).lower(): values.tolist() for column, values in layer.features.items()}
    pieces: dict[object, list[Region]] = {}
    for index, (points, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
        if kind == "ellipse":  # napari stores the corners of its bounding box
            points = ellipse_points(points.mean(axis=0), (points[1] - points[0]) / 2, (points[3] - points[0]) / 2)
        if kind not in ("line", "path") and len(points) > 2:
            texts = {key: each[index].strip() for key, each in columns.items() if isinstance(each[index], str)}
            region = _shape_region(_polygon(to_slide(points, layer, slide)), texts, _excludes(layer))
            pieces.setdefault((region.name, texts.get(PIECE_OF) or index), []).append(region)
    for first, *others in pieces.values():
        yield first.replace(geometry=union_of(each.geometry for each in (first, *others))) if others else first


def _shape_region(polygon: shapely.Polygon, texts: Mapping[str, str], excluded: bool) -> Region:
    details: dict[str, int | str] = {key: texts[key] for key in ("case", "tissue") if texts.get(key)}
    if texts.get("row", "").isdecimal() and texts.get("column", "").isdecimal():
        details = {"row": int(texts["row"]), "column": int(texts["column"]), "case": "", "tissue": "", **details}
    name = texts.get("name") or texts.get("label")
    return labelled_region(polygon, name, texts.get("class") or texts.get("label"), details=details, excluded=excluded)


def _from_labels(layer: Any, slide: Slide) -> Iterator[Region]:
    from scipy.ndimage import find_objects

    levels = list(layer.data) if layer.multiscale else [layer.data]
    level = next((level for level in levels if np.prod(level.shape) <= LABEL_PIXELS), levels[-1])
    if level.ndim != 2:
        raise IsostainError(f"The layer {layer.name} has {level.ndim} dimensions. Give 2D labels.")
    labels = np.asarray(level)
    factor = np.divide(levels[0].shape, level.shape)
    for label, box in enumerate(find_objects(labels), 1):
        if box:
            corner = np.array([box[0].start, box[1].start])
            outline = shapely.transform(
                outline_of(labels[box] == label),
                lambda xy, corner=corner: to_slide((xy[:, ::-1] + corner) * factor - 0.5, layer, slide)[:, ::-1],
            )
            yield Region(name=str(label), geometry=outline, excluded=_excludes(layer))


def _excludes(layer: Any) -> bool:
    return bool(layer.name.strip().lower() == EXCLUDE)


def to_slide(points: np.ndarray, layer: Any, slide: Slide) -> np.ndarray:
    """A layer's (y, x) coordinates as the slide's. napari counts from the centre of the first pixel."""
    own = world_matrix(layer)
    world = np.asarray(points, float)[:, -2:] @ own[:2, :2].T + own[:2, 2]
    if slide.placement:
        to_unit = slide.placement["units"][-1]
        size = 1.0 * layer.units[-1]
        world = world * (size.to(to_unit).magnitude if size.is_compatible_with(to_unit) else 1)
        back = np.linalg.inv(slide.placement["matrix"])
        return world @ back[:2, :2].T + back[:2, 2] + 0.5
    mpp = layer_mpp(layer)
    return (world * (mpp / abs(layer.scale[-1]) / slide.mpp) if mpp and slide.mpp else world) + 0.5
