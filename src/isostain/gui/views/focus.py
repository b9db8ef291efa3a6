"""Blur maps, and the differences between two scans, as layers."""

from typing import Any

import numpy as np
from napari.utils.colormaps import Colormap

from ...base.errors import IsostainError
from ...focus.blur import Focus
from ...focus.lining_up import move_onto
from ...focus.rescans import ScanComparison
from ...plots.focus import RANGES, SHADES
from ...slides.raster import rasterise
from ...slides.slide import Slide
from ...slides.sources import as_slide
from .overlays import layer_under, lies_over, put_map
from .side_by_side import side_by_side
from .slides import show_slide

MAP_KEY = "isostain map"  # what a layer shows: "blur", "left out" or "difference"
BLUR = Colormap(SHADES, name="sharp to blurred")
GREY = Colormap(["#505050", "#505050"], name="left out")
CHANGE = Colormap(["#0072b2", "#ffffff", "#d55e00"], name="sharper to blurrier")
MOST_DIFFERENT = 40
MOST_CHANGED = 2  # grey levels and µm, at the ends of the colour scales


def _map_layer(viewer: Any, slide: Slide, what: str) -> Any:
    """The layer with one of a slide's maps, whatever it is named now; None if there is none."""
    maps = (layer for layer in viewer.layers if layer.metadata.get(MAP_KEY) == what)
    return next((layer for layer in maps if lies_over(viewer, layer, slide)), None)


def hide_maps(viewer: Any, *kinds: str) -> None:
    for layer in viewer.layers:
        if layer.metadata.get(MAP_KEY) in kinds:
            layer.visible = False


def _put(viewer: Any, slide: Slide, what: str, values: np.ndarray, place: Any, name: str, **options: Any) -> Any:
    """A slide has one map of each kind, so a full map takes the place of a sampled one."""
    if (old := _map_layer(viewer, slide, what)) is not None:
        old.data = values
        old.name = f"{slide.name} {name}"
    layer = put_map(viewer, slide, values, place.origin, place.scale, name, **options)
    layer.metadata[MAP_KEY] = what
    layer.colorbar.visible = what != "left out"
    return layer


def show_focus(focus: Focus, viewer: Any) -> Any:
    """The colour scale is the same for all slides."""
    method = focus.settings.method
    hide_maps(viewer, "difference")
    name = "blur (µm)" if method == "edge" else "wavelet blur"
    return _put(viewer, focus.slide, "blur", focus.map, focus, name, colormap=BLUR, contrast_limits=RANGES[method])


def show_left_out(focus: Focus, viewer: Any) -> Any:
    """The blurred areas in grey."""
    blurred = np.full(focus.widths.values.shape, np.nan, np.float32)
    for area in focus.exclusions.items:
        blurred[rasterise(area.geometry, focus.widths.window, focus.scale)] = 1
    options = {"colormap": GREY, "contrast_limits": (0, 1), "opacity": 0.8, "alone": False}
    return _put(viewer, focus.slide, "left out", blurred, focus, "left out as blurred", **options)


def show_difference(comparison: ScanComparison, viewer: Any, of: str = "colour") -> Any:
    """Where two scans differ in "colour" or in "blur", over the first."""
    first = comparison.slides[0]
    focus = comparison.focus[0]
    if of == "colour":
        options = {"colormap": "magma", "contrast_limits": (0, MOST_DIFFERENT)}
        return _put(viewer, first, "difference", comparison.map, comparison, "colour difference", **options)
    if focus is None or (change := comparison.blur_map) is None:
        raise IsostainError(f"There is {comparison.table.note[0]}. Look at the colour difference.")
    most = MOST_CHANGED if focus.settings.method == "edge" else RANGES["wavelet"][1] / 2
    options = {"colormap": CHANGE, "contrast_limits": (-most, most)}
    return _put(viewer, first, "difference", change, focus, f"added blur ({focus.unit})", **options)


def show_comparison(comparison: ScanComparison, viewer: Any) -> Any:
    """The two scans side by side and lined up, with the map of their differences over the first."""
    side_by_side(None, viewer)
    layers = [layer_under(slide, viewer.layers) or show_slide(slide, viewer) for slide in comparison.slides]
    hide_maps(viewer, "blur", "left out")
    difference = show_difference(comparison, viewer)
    if layers[0] is not layers[1]:
        side_by_side(
            layers, viewer, [np.eye(3), move_onto(as_slide(layers[0]), as_slide(layers[1]), comparison.affine)]
        )
    return difference
