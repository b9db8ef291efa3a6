"""``isostain cells``."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from ..base.tables import write_table
from ..scoring.clinical.scores import Scoring, score_nuclei
from ..scoring.finding import find_nuclei
from ..scoring.nuclei.detectors import Detection
from ..scoring.nuclei.grading import Grading
from ..scoring.taught.graders import Grader
from ..scoring.taught.model import NucleusModel
from .blur import BlurCheck, check_blur
from .common import with_settings
from .cores import Cores, SavedGrid, regions_of
from .scoring import EACH, Out, Outlines, Preparation, Prepared, Run, Slides, check_one_slide, sheets


@with_settings
def command(
    slides: Slides,
    scoring: Scoring,
    grading: Grading,
    detection: Detection,
    given: Preparation,
    blur: BlurCheck,
    out: Out = None,
    cores: Cores = False,
    grid: SavedGrid = None,
    model: Annotated[Path | None, typer.Option(help="A taught nucleus model.")] = None,
    grader: Annotated[Path | None, typer.Option(help="A fitted CMYK or Fauzi rule, in place of thresholds.")] = None,
    segmentation: Annotated[
        Path | None, typer.Option(help=f"QuPath's cells as GeoJSON, in place of the detector. {EACH}.")
    ] = None,
    outlines: Outlines = False,
    nuclei: Annotated[bool, typer.Option("--nuclei", help="Also write a table with a row for each nucleus.")] = False,
) -> None:
    """Find and grade nuclei, and score Ki67, ER, PR or p53."""
    check_one_slide(slides, segmentation)
    check_one_slide(slides, grid)
    suffixes = (".geojson", ".nuclei.csv")[: 1 + nuclei]
    run = Run(slides, given, out, "cells", suffixes, [model, grader, segmentation, grid])
    taught, rule = model and NucleusModel.load(model), grader and Grader.load(grader)

    def work(job: Prepared) -> dict[str, pd.DataFrame]:
        other = segmentation / f"{job.name}.geojson" if segmentation and segmentation.is_dir() else segmentation
        options = {"settings": detection, "grading": grading, "segmentation": other}
        checked = check_blur(job, regions_of(job, cores, grid), blur)
        found = find_nuclei(job.slide, checked.regions, None, job.profile, taught, **options)  # type: ignore[arg-type]
        scores = score_nuclei(found.regrade(rule) if rule else found, **dict(scoring))
        run.write_objects(job.name, [scores, scores.nuclei] if outlines else scores)
        if nuclei:
            print(f"Wrote {write_table(scores.nuclei, run.output(job.name, suffixes[1]), given.overwrite, run.inputs)}")
        row = scores.by_slide.iloc[0]
        print(f"{job.name}: {row.note or f'{row.percent_positive:.1f} % of {row.cells:,} nuclei positive'}")
        return {
            "by region": checked.flagged(scores),
            "by case": scores.by_case,
            "by slide": scores.by_slide.drop(columns="slide"),
        }

    run.finish(sheets(run.each(work)))
