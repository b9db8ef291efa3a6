"""Nuclei that another tool segmented: a Labels layer, an array of labels, or QuPath's GeoJSON."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import shapely
from shapely.geometry import shape

from ...base.errors import IsostainError
from ...base.files import PathLike
from ...base.values import read_json
from ...slides.geojson import UPRIGHT_KEY
from ...slides.level import Window
from ...slides.region_sources import to_slide
from ...slides.runner import run_tiles
from ...slides.scan import moved_points
from ...slides.slide import Slide
from ...slides.sources import NapariLayer, PixelArray, is_array, is_layer
from .detectors import MOST_CLASSES
from .found import Nuclei
from .grading import grade_named
from .kernels import ACROSS, DOWN, RAYS, kernel
from .label_images import DIRECTIONS, WIDEST, outline_labels
from .outlines import Outlines

UNCLASSIFIED = "unclassified"

Segmentation: TypeAlias = Nuclei | NapariLayer | PixelArray | PathLike


class ImportedNuclei(NamedTuple):
    """Outlines, with the area (level-0 pixels) and the class that each had where it came from."""

    outlines: Outlines
    area: np.ndarray
    label: np.ndarray
    classes: tuple[str, ...]
    name: str
    tumour: np.ndarray | None = None
    classed_by_network: bool = False


def import_nuclei(segmentation: Segmentation, slide: Slide, mpp: float) -> ImportedNuclei:
    if isinstance(segmentation, str | os.PathLike) and Path(segmentation).suffix.lower() == ".nuclei":
        segmentation = Nuclei.load(segmentation)
    if isinstance(segmentation, Nuclei):
        found = segmentation.on(slide)
        area = found.measures[:, 0] / found.mpp**2
        return ImportedNuclei(
            found.outlines, area, found.label, found.classes, found.found_by, found.tumour, found.classed_by_network
        )
    if isinstance(segmentation, str | os.PathLike):
        return _from_geojson(Path(segmentation), slide, WIDEST / mpp)
    if is_layer(segmentation) and hasattr(segmentation, "selected_label"):
        labels = segmentation.data[0] if segmentation.multiscale else segmentation.data
        origin, *axes = to_slide(np.array([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5]]), segmentation, slide)
        return _from_labels(labels, origin, axes - origin, WIDEST / mpp, f"the layer {segmentation.name}")
    if not is_array(segmentation):
        raise IsostainError(
            f"A {type(segmentation).__name__} holds no nuclei. Give a Labels layer, labels or a GeoJSON file."
        )
    if segmentation.shape != slide.shape:
        raise IsostainError(
            f"The labels have the shape {segmentation.shape}, and {slide.name} has {slide.shape}. "
            "Give labels of the same size, or a Labels layer whose scale places them."
        )
    return _from_labels(segmentation, np.zeros(2), np.eye(2), WIDEST / mpp, "the labels")


def _from_labels(labels: Any, origin: np.ndarray, axes: np.ndarray, widest: float, name: str) -> ImportedNuclei:
    """`origin` and the rows of `axes` place the labels' corner and their two axes on the slide."""
    if labels.ndim != 2 or np.dtype(labels.dtype).kind not in "biu":
        raise IsostainError(f"Nuclei cannot be read from {name}. Give a 2D image of whole numbers.")
    whole = Window(0, 0, *labels.shape)
    pixel = abs(np.linalg.det(axes))
    windows = [tile.overlap(whole) for *_, tile in whole.tiles(1024, 1024)]
    read = partial(_labelled, labels, int(widest / np.sqrt(pixel)) + 1, DIRECTIONS @ np.linalg.inv(axes), name)
    centres, radii, area = map(
        np.concatenate, zip(*run_tiles(read, windows, len(windows), "Reading labels"), strict=True)
    )
    outlines = Outlines(centres=centres @ axes + origin, radii=radii)
    return ImportedNuclei(outlines, area * pixel, np.zeros(len(area), np.uint8), (), name)


def _labelled(labels: Any, widest: int, steps: np.ndarray, name: str, window: Window) -> tuple[np.ndarray, ...]:
    """The objects whose centroid is in a window."""
    outer = window.grown(widest + 1).overlap(Window(0, 0, *labels.shape))
    centres, radii, area = outline_labels(np.asarray(labels[outer.slices]), widest, steps, name)
    centres += outer[:2]
    own = ((centres >= window[:2]) & (centres < window[2:])).all(axis=1)
    return centres[own], radii[own].astype(np.float16), area[own]


def _from_geojson(path: Path, slide: Slide, widest: float) -> ImportedNuclei:
    saved = read_json(path)
    try:
        cells = list(_cells(saved))
    except (shapely.errors.ShapelyError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise IsostainError(f"{path.name} is not GeoJSON. Export the cells from QuPath as GeoJSON again.") from error
    if not cells:
        raise IsostainError(f"{path.name} holds no cells or detections. Select them in QuPath and export again.")
    polygons, names = (np.array(each, object) for each in zip(*cells, strict=True))
    if UPRIGHT_KEY not in saved:  # QuPath counts the pixels as they are stored
        polygons = shapely.transform(polygons, partial(moved_points, matrix=slide.scan.from_stored))
    corners, owner = shapely.get_coordinates(shapely.get_exterior_ring(polygons), return_index=True)
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    radii = _rays_to((corners - centres[owner])[:, ::-1].copy(), owner)
    if not 2 * radii.max() <= widest:
        raise IsostainError(f"An object in {path.name} is over {WIDEST:.0f} µm wide. Export cells only, and check mpp.")
    classes, label = np.unique(names, return_inverse=True)
    if len(classes) > MOST_CLASSES:
        raise IsostainError(f"{path.name} has over {MOST_CLASSES} classes, which is the limit. Merge some.")
    outlines = Outlines(centres=centres[:, ::-1], radii=radii.astype(np.float16))
    named = () if list(classes) == [UNCLASSIFIED] else tuple(classes)
    return ImportedNuclei(outlines, shapely.area(polygons), label.astype(np.uint8), named, path.name)


def _cells(saved: Any) -> Iterator[tuple[shapely.Polygon, str]]:
    """Each nucleus and its class. The grade that QuPath gave is dropped, and so are the regions around the cells."""
    for each in saved.get("features", [saved]) if isinstance(saved, dict) else saved:
        properties = each.get("properties") or {}
        kind = properties.get("objectType") or properties.get("object_type") or "detection"
        geometry = each.get("nucleusGeometry") or each.get("geometry", each)
        if kind in ("cell", "detection") and geometry and (outline := shape(geometry)).area > 0:
            given = properties.get("classification") or {}
            parts = (
                given.split(":") if isinstance(given, str) else given.get("names") or given.get("name", "").split(":")
            )
            name = ": ".join(part.strip() for part in parts if part.strip() and grade_named(part) is None)
            yield max(shapely.get_parts(outline), key=shapely.area), name or UNCLASSIFIED


@kernel
def _rays_to(corners: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Where each ray last crosses its closed ring, whose (y, x) corners are counted from the ring's centre."""
    radii = np.full((owner[-1] + 1, RAYS), 0.5)
    for at in range(len(corners) - 1):
        y = corners[at, 0]
        x = corners[at, 1]
        dy = corners[at + 1, 0] - y
        dx = corners[at + 1, 1] - x
        for ray in range(RAYS if owner[at] == owner[at + 1] else 0):
            slant = DOWN[ray] * dx - ACROSS[ray] * dy
            if slant and -1e-9 <= (y * ACROSS[ray] - x * DOWN[ray]) / slant <= 1 + 1e-9:
                radii[owner[at], ray] = max(radii[owner[at], ray], (y * dx - x * dy) / slant)
    return radii
