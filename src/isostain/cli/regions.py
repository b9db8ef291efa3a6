"""``isostain regions``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from ..base.errors import IsostainError
from ..classify.region_map import as_region_model, find_regions
from ..classify.region_model import RegionSettings, train_regions
from .common import with_settings
from .scoring import Out, Preparation, Prepared, Run, Slides, stacked
from .teaching import teach


@with_settings
def command(
    slides: Slides,
    given: Preparation,
    settings: RegionSettings,
    out: Out = None,
    train: Annotated[
        Path | None, typer.Option(help="Learn from --regions, each named after its class, and save the model here.")
    ] = None,
) -> None:
    """Teach a classifier of tissue regions (--train), or apply one (--region-model)."""
    if bool(train) == bool(given.region_model) or given.only:
        raise IsostainError("Give either --train, to teach a model, or --region-model, to find all its classes.")
    if train:
        if not given.regions:
            raise IsostainError("There is nothing to learn from. Give --regions, each named after its class.")
        teach(slides, given, train, lambda job: (job.slide, job.regions), partial(train_regions, **dict(settings)))
        return
    model = as_region_model(given.region_model)
    run = Run(slides, given.replace(region_model=None), out, "regions", inputs=[given.region_model])

    def work(job: Prepared) -> pd.DataFrame:
        found = find_regions(job.slide, model, job.regions)
        run.write_objects(job.name, found)
        return found.table

    run.finish({"by class": stacked(run.each(work))})
