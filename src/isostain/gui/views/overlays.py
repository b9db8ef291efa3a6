"""Layers that lie over a slide: lazy labels, maps and outlines."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import shapely
from napari.utils.colormaps import DirectLabelColormap

from ...slides.lazy import LevelArray
from ...slides.level import Level
from ...slides.region_sources import shape_features
from ...slides.regions import Region
from ...slides.slide import Slide
from ...slides.sources import SLIDE_KEY, as_slide, world_matrix
from ..controls.forms import OVERLAY_KEY, is_slide_layer
from ..layers import placed, put_layer, pyramid_options

OVER_KEY = "isostain over"  # the Slide that a layer lies over
ROLE_KEY = "isostain role"  # "regions", "exclude", "keep" or "reference": what a Shapes layer holds for its slide
FILL_KEY = "isostain fill"  # marks a mask or map that colours the tissue, of which a slide shows one at a time
USED = "#f0e442"  # the colours of outlines
LEFT_OUT = "#d55e00"
ROLE_COLOURS = {"exclude": LEFT_OUT, "keep": "#0072b2"}
LEGEND_KEY = "isostain legend"  # a title and its LegendEntry values, where the layer's classes would not do
covered: weakref.WeakSet[Any] = weakref.WeakSet()  # hidden only until their slide is in sight again


def layer_under(slide: Slide, among: Sequence[Any]) -> Any:
    """The image layer that shows a slide, or else the same scan in other colours; None if none does."""
    layers = [layer for layer in reversed(among) if is_slide_layer(layer)]
    shown = [(layer, layer.metadata.get(SLIDE_KEY)) for layer in layers]
    tests = (
        lambda layer, own: own and own.token == slide.token,
        lambda layer, own: str(layer.unique_id) == slide.placement.get("layer"),
        lambda layer, own: own and slide.path and (own.path, own.scan.scene) == (slide.path, slide.scan.scene),
    )
    return next((layer for test in tests for layer, own in shown if test(layer, own)), None)


def as_placed(slide: Slide, viewer: Any) -> Slide:
    """A slide where its layer lies now, which may have moved since the slide was taken from it."""
    layer = layer_under(slide, viewer.layers)
    return slide if layer is None else slide.replace(placement=as_slide(layer).placement)


def lies_over(viewer: Any, layer: Any, slide: Slide) -> bool:
    """Whether a mask, map or drawing is of this slide, in whichever colours."""
    over = layer.metadata.get(OVER_KEY) or layer.metadata[SLIDE_KEY]
    under = layer_under(slide, viewer.layers)
    return bool(over.token == slide.token or (under is not None and layer_under(over, [under]) is under))


def hide_fills(viewer: Any, slide: Slide, *kept: str) -> None:
    """Hide the masks, maps and single stains over a slide, other than those of the kinds that are `kept`."""
    for layer in viewer.layers:
        kind = layer.metadata.get(FILL_KEY) or getattr(layer.metadata.get(SLIDE_KEY), "notes", {}).get("measure")
        if (layer.visible or layer in covered) and kind and kind not in kept and lies_over(viewer, layer, slide):
            layer.visible = False
            covered.discard(layer)


def uncover(viewer: Any, images: Sequence[Any], overlays: Sequence[Any]) -> None:
    """Lift masks and drawings above the images that would hide them."""
    layers = viewer.layers
    for layer in reversed(overlays):
        if layers.index(layer) < (top := max(map(layers.index, images), default=0)):
            layers.move(layers.index(layer), top + 1)


def _as_fill(viewer: Any, slide: Slide, name: str, alone: bool) -> dict[str, Any]:
    """The metadata of a mask or map. Piled up, their colours would mean nothing."""
    if alone:
        hide_fills(viewer, slide, name)
    return {OVER_KEY: slide, OVERLAY_KEY: True, FILL_KEY: name}


def put_labels(
    viewer: Any,
    slide: Slide,
    pyramid: Sequence[Level],
    name: str,
    colours: Mapping[int, Any],
    alone: bool = True,
    **options: Any,
) -> Any:
    """A lazy Labels layer over a slide, named after it, with a colour for each label."""
    data, placing = pyramid_options([LevelArray.over(level) for level in pyramid], as_placed(slide, viewer))
    colormap = DirectLabelColormap(color_dict=dict([(None, "transparent"), (0, "transparent"), *colours.items()]))
    metadata = _as_fill(viewer, slide, name, alone)
    options = {"name": f"{slide.name} {name}", "colormap": colormap, "opacity": 0.55, "metadata": metadata} | options
    return put_layer(viewer, "labels", data, placing | options)


def put_map(
    viewer: Any,
    slide: Slide,
    values: np.ndarray,
    origin: Any,
    scale: Any,
    name: str,
    alone: bool = True,
    **options: Any,
) -> Any:
    """A heat map over a slide. `origin` and `scale` place its cells, in level-0 pixels; NaN is transparent."""
    placing = placed(as_placed(slide, viewer), np.asarray(scale, float), origin)
    metadata = _as_fill(viewer, slide, name, alone)
    options = {"name": f"{slide.name} {name}", "opacity": 0.6, "multiscale": False, "metadata": metadata} | options
    return put_layer(viewer, "image", values, placing | options)


def add_outlines(viewer: Any, slide: Slide, regions: Sequence[Region], name: str, role: str) -> Any:
    """Regions as an editable Shapes layer with their names. It may be empty, to be drawn in."""
    if role in ROLE_COLOURS:  # the layer's role says so
        regions = [region.replace(excluded=False) for region in regions]
    polygons, options = outline_options(as_placed(slide, viewer), regions, name)
    options["metadata"] = {OVER_KEY: slide, ROLE_KEY: role}
    if role in ROLE_COLOURS:
        options["edge_color"] = ROLE_COLOURS[role]
    return viewer.add_shapes(polygons or None, **options)


def outline_options(slide: Slide, regions: Sequence[Region], name: str) -> tuple[list[np.ndarray], dict[str, Any]]:
    """The data and options of a Shapes layer that gives these regions back, with their holes, cases and exclusions."""
    pieces = [(region, part) for region in regions for part in shapely.get_parts(region.geometry) if part.area]
    features = {key: np.array(values, object) for key, values in shape_features(regions).items()}
    colours = [LEFT_OUT if region.excluded or region.problem else USED for region, _ in pieces]
    return [ring_of(part) for _, part in pieces], {
        "ndim": 2,
        "shape_type": "polygon",
        "name": name,
        "features": features,
        "feature_defaults": dict.fromkeys(features, ""),
        "edge_color": colours if LEFT_OUT in colours else USED,
        "face_color": "transparent",
        "edge_width": max(1, max(slide.shape) / 600),
        "opacity": 1,
        "metadata": {OVER_KEY: slide},
        **placed(slide),
    }


def ring_of(polygon: shapely.Polygon) -> np.ndarray:
    """(y, x) points that visit each hole and come back, which is how napari draws a polygon with holes."""
    polygon = shapely.orient_polygons(polygon)
    outer = np.asarray(polygon.exterior.coords)
    holes = [np.vstack([hole.coords, outer[:1]]) for hole in polygon.interiors]
    return np.vstack([outer if holes else outer[:-1], *holes])[:, ::-1] - 0.5


def look_at(viewer: Any, layer: Any, geometry: shapely.Geometry) -> None:
    """Fill the view with an area of a slide's layer."""
    if geometry.is_empty:
        return
    left, top, right, bottom = geometry.bounds
    matrix = world_matrix(layer)
    corners = (np.array([[top, left], [bottom, right]]) - 0.5) @ matrix[:2, :2].T + matrix[:2, 2]
    size = np.array([bottom - top, right - left]) * np.sqrt(abs(np.linalg.det(matrix)))
    viewer.scene.camera.center = corners.mean(axis=0)
    viewer.scene.camera.zoom = 0.85 * float(np.min(np.array(viewer.canvas.viewbox_size(viewer.layers)) / size))


def in_view(viewer: Any, layer: Any, most: int) -> shapely.Polygon:
    """The part of a slide's layer that is on screen, cut to `most` pixels a side around its centre."""
    back = np.linalg.inv(world_matrix(layer))
    camera = viewer.scene.camera
    y, x = back[:2, :2] @ camera.center[-2:] + back[:2, 2] + 0.5
    size = np.array(viewer.canvas.viewbox_size(viewer.layers)) / camera.zoom * np.sqrt(abs(np.linalg.det(back)))
    down, across = np.minimum(size, most) / 2
    return shapely.box(x - across, y - down, x + across, y + down)
