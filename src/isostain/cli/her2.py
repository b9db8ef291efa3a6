"""``isostain her2``."""

from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pandas as pd
import typer

from ..scoring.her2.model import Her2Model
from ..scoring.her2.rules import Her2Settings
from ..scoring.her2.scores import score_her2
from ..slides.geojson import scored_features
from .common import with_settings
from .cores import Cores, SavedGrid, regions_of
from .scoring import Out, Outlines, Preparation, Prepared, Run, Slides, check_one_slide, sheets


@with_settings
def command(
    slides: Slides,
    settings: Her2Settings,
    given: Preparation,
    out: Out = None,
    cores: Cores = False,
    grid: SavedGrid = None,
    model: Annotated[Path | None, typer.Option(help="A taught HER2 model, which grades in place of the rule.")] = None,
    outlines: Outlines = False,
) -> None:
    """Grade HER2 from 0 to 3+ by the cells' membranes."""
    check_one_slide(slides, grid)
    run = Run(slides, given, out, "her2", inputs=[model, grid])
    taught, changes = model and Her2Model.load(model), settings.model_dump(exclude_defaults=True)

    def work(job: Prepared) -> dict[str, pd.DataFrame]:
        scores = score_her2(job.slide, regions_of(job, cores, grid), None, job.profile, settings=changes, model=taught)
        regions = SimpleNamespace(features=lambda: scored_features(scores.rows, scores.table))
        run.write_objects(job.name, scores if outlines else regions)
        row = scores.overall.iloc[0]
        print(f"{job.name}: {row.note or f'{row.score}, {row.category}, by {row.reason}'}")
        return {"by region": scores.table, "by slide": scores.overall.drop(columns="region")}

    run.finish(sheets(run.each(work)))
