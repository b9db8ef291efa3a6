"""``isostain demo``."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..demo import demo_slides
from ..slides.writers import write_slide
from ..stains.fitting import fit_profile
from ..stains.matching import match
from .common import progress_bar


def command(
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the demo's files.")] = Path("isostain-demo"),
    window: Annotated[bool, typer.Option(help="Open napari, if there is a display.")] = True,
) -> None:
    """Draw two control TMAs from different batches, and normalise one to the other."""
    with progress_bar():
        target, source = demo_slides(out)
        result = out / "control B normalised.ome.tif"
        if not result.exists():
            write_slide(match(fit_profile(source), fit_profile(target), controls=True).apply(source), result)
    print(f"The target, the source and the normalised slide are in {out.resolve()}")
    if window and _can_open_window():
        from ..gui.demo import open_demo

        open_demo(target, source)


def _can_open_window() -> bool:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        print("There is no display, so napari was not opened.")
        return False
    try:
        import qtpy  # noqa: F401
    except ImportError:
        print("Qt is not installed, so napari was not opened. Install this package with its qt extra.")
        return False
    return True
