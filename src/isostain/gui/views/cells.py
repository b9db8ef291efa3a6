"""Nuclei, membranes and tissue classes as lazy layers."""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from ...base.errors import IsostainError
from ...classify.region_map import RegionMap
from ...classify.texture import Textures
from ...learning.colours import Colour, class_colours
from ...plots.overlays import HOT_SPOT, UNCOUNTED
from ...scoring.area.masks import region_labels
from ...scoring.clinical.scores import NucleusScores
from ...scoring.her2.overlay import COLOURS
from ...scoring.her2.rules import CLASSES
from ...scoring.her2.scores import Her2Scores
from ...scoring.nuclei.found import Nuclei
from ...scoring.nuclei.grading import GRADE_COLOURS, GRADES, grade_named
from ...slides.level import Level, Window
from ...slides.raster import bounds_of
from ...slides.slide import TOP_SIDE, Slide
from ..controls.forms import OVERLAY_KEY
from ..layers import MADE_KEY, placed
from .label_sizes import keep_labels_apart
from .overlays import FILL_KEY, LEGEND_KEY, OVER_KEY, as_placed, put_labels, ring_of

FINEST_FILLED = 1.3  # µm per pixel; from here on a nucleus is too small to show as a line


class _NucleusLevel(Level):
    """The outline of each nucleus, or of each whole cell, as one more than its value."""

    dtype = np.dtype(np.uint8)
    bands = ()

    def __init__(self, nuclei: Nuclei, values: np.ndarray, shape: tuple[int, int]) -> None:
        self.outlines = nuclei.bodies
        self.values = values
        self.shape = shape
        self.token = uuid4().hex
        self.downsample = nuclei.shape[0] / shape[0], nuclei.shape[1] / shape[1]
        self.mpp = nuclei.mpp * self.downsample[1]

    def read(self, window: Window) -> np.ndarray:
        if self.mpp >= FINEST_FILLED:
            return self.outlines.paint(window, self.downsample, self.values)
        width = 3 if self.mpp < 0.3 else 2 if self.mpp < 0.75 else 1
        index = self.outlines.paint(window.grown(width), self.downsample)
        own = index[width:-width, width:-width]
        edge = np.zeros(window.shape, bool)
        for down, across in ((0, width), (width, 0), (2 * width, width), (width, 2 * width)):
            edge |= own != index[down : down + window.shape[0], across : across + window.shape[1]]
        edge &= own > 0
        picture = np.zeros(window.shape, np.uint8)
        picture[edge] = self.values[own[edge] - 1] + 1
        return picture


def nucleus_colours(names: Iterable[str]) -> dict[str, Colour]:
    """Classes that name a grade have its colour."""
    pairs = class_colours(names).items()
    return {name: own if (grade := grade_named(name)) is None else GRADE_COLOURS[grade] for name, own in pairs}


def rgba(colour: Sequence[int]) -> tuple[float, ...]:
    return (*np.divide(colour, 255), 1)


def _put(
    viewer: Any, slide: Slide, pyramid: Sequence[Level], name: str, legend: Sequence[tuple[str, Any]], opacity: float
) -> Any:
    """`legend` names and colours the labels from 1. The status bar shows the name under the pointer."""
    features = pd.DataFrame({"index": range(1, len(legend) + 1), "class": [each for each, _ in legend]})
    colours = {label: rgba(colour) for label, (_, colour) in enumerate(legend, 1)}
    return put_labels(viewer, slide, pyramid, name, colours, features=features, opacity=opacity)


def show_nuclei(nuclei: Nuclei, viewer: Any, by: str = "grade", counted: Sequence[str] = ()) -> Any:
    """Outlines coloured by "grade" or "class". With `counted` classes, the others' grades are not shown."""
    legend: list[tuple[str, Any]] = [*zip(GRADES, GRADE_COLOURS, strict=True), UNCOUNTED]
    values = nuclei.grade
    if by == "class" and nuclei.classes:
        values = nuclei.label
        legend = [(name, nucleus_colours(nuclei.classes)[name]) for name in nuclei.classes]
    elif counted and nuclei.countable:
        values = np.where(nuclei.of_classes(counted), values, np.uint8(len(GRADES)))
    shapes = [nuclei.shape]
    while max(shapes[-1]) > TOP_SIDE:
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
    return _put(
        viewer, nuclei.pixels(), [_NucleusLevel(nuclei, values, each) for each in shapes], "nuclei", legend, 0.9
    )


def show_nucleus_scores(scores: NucleusScores, viewer: Any, by: str = "grade") -> Any:
    layer = show_nuclei(scores.nuclei, viewer, by, scores.settings.classes)
    show_hot_spots(scores.nuclei.pixels(), scores, viewer)
    return layer


def show_hot_spots(slide: Slide, scores: NucleusScores | None, viewer: Any) -> None:
    """The outline of each region's hot spot, under the region's own score. The layer is emptied if there are none."""
    spots = list(scores.hot_spots()) if scores else []
    name = f"{slide.name} hot spots"
    layer = next((each for each in viewer.layers if each.name == name and MADE_KEY in each.metadata), None)
    if layer is None and spots:
        metadata = {OVER_KEY: slide, OVERLAY_KEY: True, MADE_KEY: "shapes", FILL_KEY: "nuclei"}
        metadata[LEGEND_KEY] = "outline", [HOT_SPOT]
        layer = viewer.add_shapes(ndim=2, name=name, opacity=1, metadata=metadata, **placed(as_placed(slide, viewer)))
    if layer is None:
        return
    layer.data = []
    layer.visible = True
    if scores and spots:
        regions, percents, outlines = zip(*spots, strict=True)
        rings = [ring_of(each) for each in outlines]
        widths = [each.length / 500 for each in outlines]
        layer.add_polygons(rings, edge_color=rgba(HOT_SPOT.colour), face_color="transparent", edge_width=widths)
        spotted = scores.table[scores.table.hot_spot.notna() & (scores.table.note == "")]
        layer.features = {
            "region": list(regions),
            "overall": [f"{percent:.1f} %" for percent in spotted.percent_positive],
            "hot spot": [f"{percent:.1f} %" for percent in percents],
        }
        layer.text = {"string": "overall {overall}\nhot spot {hot spot}", "color": "black"}
        narrowest = min(bounds_of(scores.rows[index].geometry).shape[1] for index in spotted.index)
        keep_labels_apart(layer, viewer, 0.8 * narrowest if len(spots) > 1 else slide.shape[1])
    layer.editable = False


def show_her2(scores: Her2Scores, viewer: Any) -> Any:
    return _put(viewer, scores.slide, scores.pyramid, "membranes", [(name, COLOURS[name]) for name in CLASSES[1:]], 0.9)


def show_textures(found: Textures, viewer: Any) -> Any:
    """Each region filled in the colour of its class."""
    if found.slide is None:
        raise IsostainError("These answers are for several images, so they have no slide to lie on. See their .table.")
    colours = class_colours(found.model.classes)
    shades = {label: rgba(colours.get(name, UNCOUNTED[1])) for label, name in enumerate(found.table.label, 1)}
    features = found.table[["region", "label"]].assign(index=list(shades))
    pyramid = region_labels(found.slide, found.rows)
    return put_labels(viewer, found.slide, pyramid, "textures", shades, features=features, opacity=0.3)


def show_region_map(found: RegionMap, viewer: Any) -> Any:
    legend = [(name, found.colours[name]) for name in found.classes]
    return _put(viewer, found.slide, found.pyramid, "tissue classes", legend, 0.35)
