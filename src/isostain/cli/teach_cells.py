"""``isostain teach-cells``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..base.errors import IsostainError
from ..learning.model_file import Model
from ..scoring.nuclei.detectors import Detection
from ..scoring.taught.graders import train_grader
from ..scoring.taught.teaching import train_nuclei
from ..stains.fitting import load_profile
from ..study.analyses.cells import CELLS
from ..study.job import SlideJob
from ..study.records import Marker
from .common import SHEETS, with_settings
from .options import Preparation, Slides, check_one_slide
from .teaching import teach


@with_settings
def command(
    slides: Slides,
    points: Annotated[
        Path, typer.Option(help="A sheet of x, y and label. For several slides, a folder with a SLIDE.csv for each.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The file to save the model in.")],
    detection: Detection,
    given: Preparation,
    learn: Annotated[
        Literal["nuclei", "classes", "cmyk", "fauzi"],
        typer.Option(help="To find nuclei and class them, only to class them, or one of the two grading rules."),
    ] = "nuclei",
) -> None:
    """Teach a nucleus model or a grading rule from marked points, for isostain cells.

    To learn to find nuclei, give the fields in which every nucleus is marked as --regions.
    """
    check_one_slide(slides, points)
    sheets = [each for each in points.glob("*") if each.suffix.lower() in SHEETS]

    def example(job: SlideJob) -> tuple[Any, ...]:
        own = [each for each in sheets if each.stem == job.name] if points.is_dir() else [points]
        if len(own) != 1:
            raise IsostainError(f"{points.name} has {len(own)} sheets named {job.name}. Give each slide one.")
        if learn in ("cmyk", "fauzi"):
            return CELLS.find(job, job.regions), own[0]
        return job.slide, own[0], job.regions

    def train(examples: list[Any]) -> Model:
        if learn == "cmyk" or learn == "fauzi":
            return train_grader(examples, learn)
        profile = load_profile(given.profile) if given.profile else None
        return train_nuclei(examples, None, profile, settings=detection, detection=learn == "nuclei")

    teach(slides, given, Marker(detection=detection), out, example, train, [points, *sheets])
