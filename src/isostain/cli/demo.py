"""``isostain demo``."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..demo import demo_slides, marker_samples
from ..demo.samples import CASE_PATTERN, SampleMarker
from ..slides.writers import write_slide
from ..study.model import Study
from ..study.outputs import PAGES
from ..study.pages.folder import INDEX
from ..study.report import write_report
from ..study.run import run_study
from .common import progress_bar

NORMALISED = "control B normalised.ome.tif"
STUDY = "study.json"
REPORT = "report.html"
RUNS: dict[SampleMarker, str] = {"Ki67": "Ki67 scored", "HER2": "HER2 scored"}


def command(
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the demo's files.")] = Path("isostain-demo"),
    window: Annotated[bool, typer.Option(help="Open napari, if there is a display.")] = True,
) -> None:
    """Draw two control TMAs of different batches and a few Ki67 and HER2 cases, then normalise and score them."""
    with progress_bar():
        target, source = demo_slides(out)
        result = out / NORMALISED
        if not (saved := out / STUDY).exists():
            study = Study().add(target, "lot A", control=True).add(source, "lot B", control=True).with_target("lot A")
            study.scored().save(saved)
        study = Study.load(saved).scored()
        if not result.exists():
            write_slide(study.normalised("control B"), result)
        if not (report := out / REPORT).exists():
            write_report(study, report, coded=False)
        for marker, name in RUNS.items():
            images = marker_samples(out, marker)[0].parent
            run_study(images, out / name, marker=marker, case_pattern=CASE_PATTERN, slides=False, coded=False)
    print(f"The target, the source, the normalised slide, the study and its report are in {out.resolve()}")
    for marker, name in RUNS.items():
        print(f"The pages of its {marker} cases start at {(out / name / PAGES / INDEX).resolve()}")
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
