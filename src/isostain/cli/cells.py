"""``isostain cells``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from ..base.errors import IsostainError
from ..base.tables import write_table
from ..classify.graders import Grader
from ..classify.nucleus_model import NucleusModel
from ..scoring.clinical import Scoring, score_nuclei
from ..scoring.grading import Grading
from ..scoring.nuclei import find_nuclei
from ..scoring.nucleus_detectors import Detection
from ..slides.regions import Regions
from ..tma.dearray import find_cores
from ..tma.grid import Grid
from .common import with_settings
from .scoring import EACH, Out, Preparation, Prepared, Run, Slides, stacked
from .tma import on_cores

Cores = Annotated[bool, typer.Option("--cores", help="The slides are tissue microarrays: score each core.")]
SavedGrid = Annotated[Path | None, typer.Option(help="Saved cores of the slide, with their cases, from isostain tma.")]
Outlines = Annotated[bool, typer.Option("--outlines", help="Put every cell in the GeoJSON, which makes it large.")]


def regions_of(job: Prepared, cores: bool, grid: Path | None) -> Regions:
    """The drawn regions, or the cores of an array within them."""
    if not (cores or grid):
        return job.regions
    return on_cores(job, Grid.load(grid).on(job.scanned) if grid else find_cores(job.scanned))


def check_one_slide(slides: list[Path], file: Path | None) -> None:
    if file and slides[1:] and not file.is_dir():
        raise IsostainError(f"{file.name} belongs to one slide. Score that slide by itself.")


def sheets(found: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Each slide's tables, stacked by title. Those without rows are left out."""
    titles = next(iter(found.values()))
    tables = {title: stacked({name: each[title] for name, each in found.items()}) for title in titles}
    return {title: table for title, table in tables.items() if len(table)}


@with_settings
def command(
    slides: Slides,
    scoring: Scoring,
    grading: Grading,
    detection: Detection,
    given: Preparation,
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
        found = find_nuclei(job.slide, regions_of(job, cores, grid), None, job.profile, taught, **options)  # type: ignore[arg-type]
        scores = score_nuclei(found.regrade(rule) if rule else found, **dict(scoring))
        run.write_objects(job.name, [scores, scores.nuclei] if outlines else scores)
        if nuclei:
            print(f"Wrote {write_table(scores.nuclei, run.output(job.name, suffixes[1]), given.overwrite, run.inputs)}")
        row = scores.by_slide.iloc[0]
        print(f"{job.name}: {row.note or f'{row.percent_positive:.1f} % of {row.cells:,} nuclei positive'}")
        return {"by region": scores.table, "by case": scores.by_case, "by slide": scores.by_slide.drop(columns="slide")}

    run.finish(sheets(run.each(work)))
