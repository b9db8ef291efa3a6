"""Slides and their overlays as napari layers."""

import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import napari
import numpy as np

import isostain

from ..slides.slide import Slide
from ..slides.sources import SLIDE_KEY

MADE_KEY = "isostain made"  # marks layers that show a result, which a newer result of the same name replaces
BATCH_KEY = "isostain batch"  # marks the layer that shows a slide with its batch's transform
FLIP_KEY = "N"
PLACING = ("scale", "translate", "affine", "units")
DARKEST_SHOWN = 1.2  # the same for all slides, so that they can be compared

_guarded: weakref.WeakSet[Any] = weakref.WeakSet()


def image_options(slide: Slide) -> tuple[Any, dict[str, Any]]:
    """The data and options of a slide's layer. Contrast is always fixed: automatic limits would differ by batch."""
    level = slide.pyramid[0]
    data, options = pyramid_options(slide.levels, slide)
    return data, options | {
        "name": slide.name,
        "rgb": level.bands == (3,),
        "contrast_limits": (0, 255) if level.dtype == np.uint8 else (0, DARKEST_SHOWN),
        "metadata": {SLIDE_KEY: slide},
    }


def pyramid_options(levels: Sequence[Any], slide: Slide, downsample: Any = 1.0) -> tuple[Any, dict[str, Any]]:
    return levels[0] if len(levels) == 1 else list(levels), {"multiscale": len(levels) > 1, **placed(slide, downsample)}


def placed(slide: Slide, downsample: Any = 1.0, origin: Any = (0, 0)) -> dict[str, Any]:
    """The options that lay a layer over a slide. Its pixels are `downsample` times the slide's, from `origin`."""
    scale = np.array(slide.placement.get("scale", (slide.mpp or 1.0,) * 2))
    matrix = np.array(slide.placement.get("matrix", np.diag([*scale, 1])))
    return {
        "scale": tuple(scale * downsample),
        "translate": tuple(scale * (np.asarray(origin) + (np.asarray(downsample) - 1) / 2)),
        "affine": matrix @ np.diag([*1 / scale, 1]),
        "units": slide.placement.get("units", ("micrometer",) * 2),  # napari needs one unit for all layers
    }


def put_layer(viewer: Any, kind: str, data: Any, options: dict[str, Any]) -> Any:
    """Add an image or labels layer, or give the new data to the one that shows the same result already.

    Removing one layer while adding another can crash OpenGL drivers, and swapping data also keeps the zoom.
    """
    made = (kind, options["multiscale"], options.get("rgb"))
    metadata = {**options.get("metadata", {}), MADE_KEY: made}
    old = next((layer for layer in viewer.layers if layer.name == options["name"]), None)
    if old is None or old.metadata.get(MADE_KEY) != made or _shapes(old.data, old.multiscale) != _shapes(data, made[1]):
        return getattr(viewer, f"add_{kind}")(data, **options | {"metadata": metadata})
    old.metadata.update(metadata)
    for name in ("scale", "translate", "affine", "units", "features", "colormap", "contrast_limits"):
        if name in options and not (name in PLACING and _as_set(old, name, options[name])):
            setattr(old, name, options[name])
    old.data = data
    old.visible = options.get("visible", True)
    return old


def _as_set(layer: Any, name: str, value: Any) -> bool:
    """Setting one of these redraws the layer, even to the value that it has."""
    own = getattr(layer, name)
    return tuple(map(str, own)) == tuple(value) if name == "units" else bool(np.allclose(own, value))


def _shapes(data: Any, multiscale: bool) -> list[tuple[Any, ...]]:
    return [(level.shape, level.dtype) for level in (data if multiscale else [data])]


def open_files(viewer: Any) -> list[Path]:
    """The files behind a viewer's layers, which no output may replace."""
    layers = viewer.layers if viewer else []
    slides = [layer.metadata.get(SLIDE_KEY) for layer in layers]
    paths = [layer.source.path for layer in layers] + [slide.path for slide in slides if isinstance(slide, Slide)]
    return [Path(path) for path in paths if path]


def offer_console(viewer: Any = None) -> None:
    """Make `iso` known to napari's console."""
    viewer = viewer or napari.current_viewer()
    if hasattr(viewer, "update_console"):
        viewer.update_console({"iso": isostain})


def guard_removals(viewer: Any) -> None:
    """napari frees a removed layer's OpenGL objects in whichever context is current, and then crashes in drawing."""
    canvas = getattr(getattr(getattr(viewer, "window", None), "_qt_viewer", None), "canvas", None)
    if canvas is not None and canvas.native not in _guarded:
        _guarded.add(canvas.native)
        widget = weakref.ref(canvas.native)
        viewer.layers.events.removing.connect(lambda _: (own := widget()) and own.makeCurrent())


def unwrapped(viewer: Any) -> Any:
    """napari hands plugins a proxy, whose layers would not compare equal to the real ones."""
    return getattr(viewer, "__wrapped__", viewer)
