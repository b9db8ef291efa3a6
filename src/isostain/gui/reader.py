"""napari's readers and sample data."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import napari
from napari.utils.notifications import show_info, show_warning
from platformdirs import user_cache_path

from .. import __version__
from ..base.errors import IsostainError, Refusal
from ..slides.readers import SUFFIXES, list_scans, opening_problem
from ..slides.readers.formats import READERS, is_dicom
from ..slides.slide import Slide
from .layers import image_options, offer_console, open_files

LayerData = tuple[Any, dict[str, Any], str]
Paths = str | Path | Sequence[str | Path]
NO_LAYERS: list[Any] = [(None,)]  # napari's sign that the file was read
SCANNER_SUFFIXES = (".svs", *READERS["vendor"])


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    """Claim only what opens, so that greyscale and fluorescence images go to other plugins."""
    for each in _listed(path):
        if problem := opening_problem(each):
            if each.is_dir() and len(_listed(path)) == 1 and _holds_slides(each):
                return read_folder
            if each.suffix.lower() in SCANNER_SUFFIXES or "[czi]" in problem:
                show_warning(problem)  # napari itself would only say that no plugin reads the file
            return None
    return read_slides


def _holds_slides(folder: Path) -> bool:
    """Whether the first image in a folder, or in a folder inside it, is one that we open."""
    files = chain(sorted(folder.iterdir()), folder.glob("*/*"))
    first = next((each for each in files if each.suffix.lower() in SUFFIXES and not each.name.startswith(".")), None)
    return first is not None and not opening_problem(first)


def read_folder(path: Paths) -> list[Any]:
    """A folder of slides becomes the study of the workspace, which shows one slide at a time."""
    from .workspace.dock import workspace_of

    if (viewer := napari.current_viewer()) is None:
        raise IsostainError("A folder of slides needs a napari window. Without one, use iso.read_folders.")
    workspace_of(viewer).take(_listed(path))
    return [(None,)]  # napari's way to say that the reader adds no layer itself


def read_slides(path: Paths) -> list[LayerData]:
    """A layer for each scan. Scans of one file would hide each other, so only the first is shown."""
    layers: list[LayerData] = []
    for scan in list_scans(*_listed(path)):
        if scan.problem and scan.scene is not None:
            show_warning(f"{scan.name} was left out. {scan.problem}")
            continue
        if is_dicom(scan.path) and scan.path in open_files(napari.current_viewer()):
            continue  # napari hands over the files of a series one by one
        slide = scan.open()
        for remark in _remarks(slide):
            show_info(remark)
        data, options = image_options(slide)
        layers.append((data, options | {"visible": not (scan.scene and layers)}, "image"))
    offer_console()
    return layers or NO_LAYERS


def _remarks(slide: Slide) -> list[str]:
    remarks = []
    if slide.mpp is None:
        remarks.append(f"{slide.name} states no pixel size. It is drawn at 1 µm a pixel, so ignore the scale bar.")
    if slide.path and slide.scan.scene == 1:
        remarks.append(f"{slide.path.name} holds several scans. Each is a layer of its own; the first is shown.")
    if slide.scan.planes > 1:
        remarks.append(f"{slide.name} has {slide.scan.planes} focal planes. The Study dock can choose another.")
    if slide.scan.icc_profile and "srgb" not in slide.scan.icc_profile.lower():
        remarks.append(f"{slide.name} has an ICC profile. The Study dock can apply it, as the scanner's viewer does.")
    return remarks


def get_outline_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    """Claim a JSON, XML or ZIP file only if it holds outlines."""
    from ..slides.outlines import read_outlines

    with Refusal() as refusal:
        if all(read_outlines(each).regions for each in _listed(path)):
            return read_outline_layers
    if refusal.message and _listed(path)[0].suffix.lower() in (".geojson", ".annotations", ".ndpa"):
        show_warning(refusal.message)
    return None


def read_outline_layers(path: Paths) -> list[LayerData]:
    """A Shapes layer for each file, over the slide that it belongs to."""
    from ..slides.region_sources import as_regions
    from .views.overlays import outline_options

    layers = []
    for each in _listed(path):
        slide = _slide_for(each)
        # A new shape gets the colour of the last one, which should not be that of an exclusion.
        regions = sorted(as_regions(each, slide).items, key=lambda region: not region.excluded)
        polygons, options = outline_options(slide, regions, f"{each.name.split('.')[0]} outlines")
        layers.append((polygons, options, "shapes"))
    return layers


def _slide_for(outlines: Path) -> Slide:
    """The open slide that has the file's name, or else the selected one, or else the only one in sight."""
    from ..slides.sources import as_slide
    from .controls.forms import is_slide_layer

    viewer = napari.current_viewer()
    layers = [layer for layer in viewer.layers if is_slide_layer(layer)] if viewer else []
    if not layers:
        raise IsostainError(f"{outlines.name} holds outlines. Open the slide that they were drawn on first.")
    choices = (
        [layer for layer in layers if outlines.name.casefold().startswith(f"{layer.name.casefold()}.")],
        [layer for layer in layers if layer in viewer.layers.selection],
        [layer for layer in layers if layer.visible],
    )
    for choice in choices:
        if len(choice) == 1:
            return as_slide(choice[0])
    raise IsostainError(
        f"Several slides are open. Select the one that {outlines.name} was drawn on, and drop it again."
    )


def _listed(path: Paths) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else [Path(each) for each in path]


def demo_layers() -> list[LayerData]:
    from ..demo import demo_slides

    return read_slides(demo_slides(_samples_folder()))


def ki67_layers() -> list[LayerData]:
    from ..demo import marker_samples

    return read_slides(marker_samples(_samples_folder(), "Ki67"))


def her2_layers() -> list[LayerData]:
    from ..demo import marker_samples

    return read_slides(marker_samples(_samples_folder(), "HER2"))


def _samples_folder() -> Path:
    return user_cache_path("napari-isostain") / f"demo-{__version__}"
