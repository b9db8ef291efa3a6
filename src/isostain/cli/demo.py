"""``isostain demo``."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..demo import demo_slides
from ..slides.writers import write_slide
from ..study.model import Study
from ..study.report import write_report
from .common import progress_bar


def command(
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the demo's files.")] = Path("isostain-demo"),
    window: Annotated[bool, typer.Option(help="Open napari, if there is a display.")] = True,
) -> None:
    """Draw two control TMAs from different batches, normalise one to the other, and score their cores."""
    with progress_bar():
        target, source = demo_slides(out)
        result = out / "control B normalised.ome.tif"
        if not (saved := out / "study.json").exists():
            study = Study().add(target, "lot A", control=True).add(source, "lot B", control=True).with_target("lot A")
            study.scored().save(saved)
        study = Study.load(saved).scored()
        if not result.exists():
            write_slide(study.normalised("control B"), result)
        if not (report := out / "report.html").exists():
            write_report(study, report, coded=False)
    print(f"The target, the source, the normalised slide, the study and its report are in {out.resolve()}")
    if window and _can_open_window():
        from ..gui.demo import open_demo

        open_demo(saved)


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
