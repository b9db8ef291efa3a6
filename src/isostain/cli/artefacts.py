"""``isostain artefacts``."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from ..stains.artefacts.artefact_map import find_artefacts
from ..study.job import SlideJob
from ..study.records import Marker
from .common import with_settings
from .options import Areas, Out, Preparation
from .outputs import Outputs, as_text
from .studies import CommandStudy


@with_settings
def command(slides: Annotated[list[Path], typer.Argument(help="The slides.")], given: Areas, out: Out = None) -> None:
    """Outline the ink, folds, carbon, dirt and unscanned areas that every score leaves out.

    To overrule the map, draw areas named "not artefact", and give their file to any command with --exclude.
    """
    outputs = Outputs(slides, given, out, "artefacts")
    study = CommandStudy(slides, Preparation(**dict(given)), Marker())

    def work(job: SlideJob) -> pd.DataFrame:
        found = find_artefacts(job.scanned, job.drawn)
        outputs.write_objects(job.name, found)
        return found.table

    table = pd.concat(study.each(work), names=["slide"]).reset_index("slide")
    print(as_text(table) if len(table) else "No artefacts were found.")
    outputs.finish({"by kind": table}, study.problems)
