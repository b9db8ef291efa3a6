"""napari's reader and sample data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_info
from platformdirs import user_cache_path

from .. import __version__
from ..slides.readers import SUFFIXES, open_slide
from .layers import image_options, offer_console

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    paths = path if isinstance(path, list) else [path]
    return read_slides if all(Path(each).suffix.lower() in SUFFIXES for each in paths) else None


def read_slides(path: str | Path | list[Any]) -> list[LayerData]:
    slides = [open_slide(each) for each in (path if isinstance(path, list) else [path])]
    offer_console()
    for slide in slides:
        if slide.mpp is None:
            show_info(f"{slide.name} states no pixel size. It is drawn at 1 µm a pixel, so ignore the scale bar.")
    return [(*image_options(slide), "image") for slide in slides]


def demo_layers() -> list[LayerData]:
    from ..demo import demo_slides

    return read_slides(demo_slides(user_cache_path("napari-isostain") / f"demo-{__version__}"))
