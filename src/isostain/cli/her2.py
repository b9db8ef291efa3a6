"""``isostain her2``."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pandas as pd
import typer

from ..base.errors import IsostainError
from ..scoring.her2.model import Her2Model, train_her2
from ..scoring.her2.rules import Her2Settings
from ..scoring.her2.scores import Her2Scores, score_her2
from ..slides.geojson import scored_features
from ..slides.regions import spans_cases
from .blur import BlurCheck, check_blur
from .common import with_settings
from .cores import Cores, SavedGrid, regions_of
from .scoring import Out, Outlines, Preparation, Prepared, Run, Slides, check_one_slide, sheets
from .teaching import teach


@with_settings
def command(
    slides: Slides,
    settings: Her2Settings,
    given: Preparation,
    blur: BlurCheck,
    out: Out = None,
    cores: Cores = False,
    grid: SavedGrid = None,
    model: Annotated[Path | None, typer.Option(help="A taught HER2 model, which grades in place of the rule.")] = None,
    outlines: Outlines = False,
    train: Annotated[
        Path | None, typer.Option(help="Learn from --regions, each named after its grade, and save the model here.")
    ] = None,
) -> None:
    """Grade HER2 from 0 to 3+ by the cells' membranes, or teach a model to (--train)."""
    if train:
        if model or cores or grid or not given.regions:
            raise IsostainError("Teaching takes --regions that are named 0, 1+, 2+ or 3+, and no cores or model.")
        teach(slides, given, train, partial(_example, settings), train_her2)
        return
    check_one_slide(slides, grid)
    run = Run(slides, given, out, "her2", inputs=[model, grid])
    taught, changes = model and Her2Model.load(model), settings.model_dump(exclude_defaults=True)

    def work(job: Prepared) -> dict[str, pd.DataFrame]:
        checked = check_blur(job, regions_of(job, cores, grid), blur)
        scores = score_her2(job.slide, checked.regions, None, job.profile, settings=changes, model=taught)
        regions = SimpleNamespace(features=lambda: scored_features(scores.rows, scores.table))
        run.write_objects(job.name, scores if outlines else regions)
        row = scores.overall.iloc[0]
        counts = scores.table.score.replace("", "no grade").value_counts().sort_index()
        by_core = ", ".join(f"{count} × {score}" for score, count in counts.items()) * spans_cases(scores.rows)
        print(f"{job.name}: {by_core or row.note or f'{row.score}, {row.category}, by {row.reason}'}")
        return {"by region": checked.flagged(scores), "by slide": scores.overall.drop(columns="region")}

    run.finish(sheets(run.each(work)))


def _example(settings: Her2Settings, job: Prepared) -> tuple[Her2Scores, list[str]]:
    scores = score_her2(job.slide, job.regions, None, job.profile, settings=settings)
    return scores, [row.name for row in scores.rows]
