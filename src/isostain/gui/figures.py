"""What the viewer shows, saved as a figure."""

import math
from pathlib import Path

import napari
import numpy as np
from napari.layers import Labels, Layer
from PIL import Image

from ..base.errors import IsostainError
from ..base.files import PathLike, check_output, staged
from ..plots.lettering import LegendEntry, draw_scale_bar, legend_strip
from ..slides.sources import layer_mpp, world_matrix
from .controls.forms import is_slide_layer
from .layers import open_files, unwrapped
from .views.overlays import FILL_KEY, LEGEND_KEY

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".pdf": "PDF"}
DPI = 300
MOST_CLASSES = 24  # a layer with more labels than this numbers objects, and has no legend


def save_view(path: PathLike, viewer: "napari.Viewer | None" = None, overwrite: bool = False) -> Path:
    """Save what the viewer shows as a figure, with a scale bar, and under it a legend of the visible overlays.

    Parameters
    ----------
    path : path
        It ends in ``.png``, ``.jpg``, ``.tif`` or ``.pdf``.
    viewer : napari.Viewer, optional
        By default the current one. The figure has the pixels of its canvas, so a larger window gives a larger figure.
    overwrite : bool
        Replace an existing file.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> layer = iso.show("Ki67/case-02_a.ome.tif")
    >>> iso.save_view("view.png").name
    'view.png'
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in FORMATS:
        raise IsostainError(f"Cannot tell the format of {path.name}. End the name in .png, .jpg, .tif or .pdf.")
    viewer = unwrapped(viewer or napari.current_viewer())
    shown = [layer for layer in viewer.layers if layer.visible and layer.opacity] if viewer else []
    if viewer is None or not shown:
        raise IsostainError("Nothing is in view. Open a slide, or make its layer visible.")
    if viewer.dims.ndisplay != 2:
        raise IsostainError("A scale bar would not hold in the 3D view. Switch to 2D.")
    check_output(path, overwrite, open_files(viewer))
    pixels = _canvas_pixels(viewer)
    size = max(12, round(math.sqrt(pixels[..., 0].size) / 42))
    unit_size, unit = _world_unit(shown)
    per_pixel = viewer.canvas.size[1] / pixels.shape[1] / viewer.scene.camera.zoom
    draw_scale_bar(pixels, per_pixel * unit_size, size, unit)
    legends = dict.fromkeys(legend for layer in shown if (legend := _legend_of(layer))[1])
    figure = np.vstack([pixels, legend_strip(list(legends), pixels.shape[1], size)])
    with staged(path, overwrite, open_files(viewer)) as part:
        options = {"quality": 95, "subsampling": 0} if FORMATS[path.suffix.lower()] in ("JPEG", "PDF") else {}
        Image.fromarray(figure).save(part, FORMATS[path.suffix.lower()], dpi=(DPI, DPI), **options)
    return path


def _canvas_pixels(viewer: napari.Viewer) -> np.ndarray:
    """Without napari's own scale bar, which takes a pixel of unknown size for a µm."""
    bar = viewer.canvas.overlays.scale_bar
    was_visible = bar.visible
    bar.visible = False
    try:
        return np.array(viewer.screenshot(canvas_only=True, flash=False)[..., :3])
    finally:
        bar.visible = was_visible


def _world_unit(shown: list[Layer]) -> tuple[float, str]:
    """The length of one unit of the viewer, by the slide on top: in µm, or in its pixels if their size is unknown."""
    layer = [each for each in shown if is_slide_layer(each)][-1:] or shown[-1:]
    pixel = math.sqrt(abs(np.linalg.det(world_matrix(layer[0]))))
    mpp = layer_mpp(layer[0])
    return (mpp / pixel, "µm") if mpp else (1 / pixel, "px")


def _legend_of(layer: Layer) -> tuple[str, tuple[LegendEntry, ...]]:
    """A title and the colours of a layer. The title leaves out the slide's name, which may be a patient's."""
    title = f"{layer.metadata.get(FILL_KEY, 'labels')}:"
    if LEGEND_KEY in layer.metadata:
        own_title, entries = layer.metadata[LEGEND_KEY]
        return f"{own_title}:" if own_title else "", tuple(entries) if len(layer.data) else ()
    if not isinstance(layer, Labels) or "index" not in layer.features:
        return title, ()
    names = layer.features.get("class", layer.features.get("label"))
    if names is None or names.nunique() > MOST_CLASSES:
        return title, ()
    labels = dict(zip(names.astype(str), layer.features["index"], strict=True))
    colours = {name: np.rint(255 * layer.get_color(int(label))[:3]).astype(int) for name, label in labels.items()}
    return title, tuple(LegendEntry(name or "no class", tuple(colour.tolist())) for name, colour in colours.items())
