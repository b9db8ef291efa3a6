"""``isostain her2``."""

from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, cast

import typer

from ..base.errors import IsostainError
from ..scoring.her2.model import Her2Model, train_her2
from ..scoring.her2.rules import Her2Settings
from ..scoring.her2.scores import Her2Scores
from ..slides.geojson import scored_features
from ..slides.regions import spans_cases
from ..study.analyses.her2 import HER2
from ..study.job import SlideJob
from ..study.records import Marker
from .common import with_settings
from .options import BlurCheck, ByCore, Out, Preparation, SavedGrid, Slides, WithOutlines, check_one_slide
from .outputs import Outputs
from .studies import CommandStudy, blur_fields, core_finder, file_of
from .teaching import teach


@with_settings
def command(
    slides: Slides,
    settings: Her2Settings,
    given: Preparation,
    blur: BlurCheck,
    out: Out = None,
    cores: ByCore = False,
    grid: SavedGrid = None,
    model: Annotated[Path | None, typer.Option(help="A taught HER2 model, which grades in place of the rule.")] = None,
    outlines: WithOutlines = False,
    train: Annotated[
        Path | None, typer.Option(help="Learn from --regions, each named after its grade, and save the model here.")
    ] = None,
) -> None:
    """Grade HER2 from 0 to 3+ by the cells' membranes, or teach a model to (--train)."""
    if train:
        if model or cores or grid or not given.regions:
            raise IsostainError("Teaching takes --regions that are named 0, 1+, 2+ or 3+, and no cores or model.")
        teach(slides, given, Marker.named("HER2", her2=settings), train, _example, train_her2)
        return
    check_one_slide(slides, grid)
    outputs = Outputs(slides, given, out, "her2", inputs=[model, grid])
    if model:  # it keeps the settings that it was taught with, unless an option says otherwise
        settings = Her2Model.load(model).settings.replace(**settings.model_dump(exclude_unset=True))
    marker = Marker.named("HER2", her2=settings, her2_model=file_of(model), **blur_fields(blur))
    study = CommandStudy(slides, given, marker, core_finder(cores, grid))

    def write(job: SlideJob, scores: Her2Scores) -> None:
        regions_alone = SimpleNamespace(features=lambda: scored_features(scores.rows, scores.table))
        outputs.write_objects(job.name, scores if outlines else regions_alone)
        print(f"{job.name}: {_verdict(scores)}")

    outputs.finish(study.score(HER2.name, write), study.problems)


def _verdict(scores: Her2Scores) -> str:
    if spans_cases(scores.rows):
        counts = scores.table.score.replace("", "no grade").value_counts().sort_index()
        return ", ".join(f"{count} × {score}" for score, count in counts.items())
    row = scores.overall.iloc[0]
    return str(row.note or f"{row.score}, {row.category}, by {row.reason}")


def _example(job: SlideJob) -> tuple[Her2Scores, list[str]]:
    scores = cast(Her2Scores, job.result(HER2.name))
    return scores, [row.name for row in scores.rows]
