"""``isostain regions``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import IsostainError
from ..classify.region_model import RegionSettings, train_regions
from ..learning.network_layout import NETWORK_FILE
from ..study.analyses.tissue import TISSUE
from ..study.records import Marker
from .common import with_settings
from .options import Out, Preparation, Slides
from .outputs import Outputs
from .studies import CommandStudy, file_of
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
    """Find tumour and stroma, teach a classifier of tissue regions (--train), or apply one (--region-model)."""
    if (train and given.region_model) or given.only:
        raise IsostainError("Give either --train, to teach a model, or --region-model, to find all its classes.")
    if train:
        if not given.regions:
            raise IsostainError("There is nothing to learn from. Give --regions, each named after its class.")
        learn = partial(train_regions, **dict(settings))
        teach(slides, given, Marker(), train, lambda job: (job.slide, job.regions), learn)
        return
    outputs = Outputs(slides, given, out, "regions")
    marker = Marker(region_model=file_of(given.region_model or NETWORK_FILE), focus=None)
    study = CommandStudy(slides, given.replace(region_model=None), marker)
    tables = study.score(TISSUE.name, lambda job, found: outputs.write_objects(job.name, found))
    outputs.finish({"by class": tables["by region"]}, study.problems)
