"""``isostain cells``."""

from pathlib import Path
from typing import Annotated

import typer

from ..base.tables import write_table
from ..scoring.clinical.scores import NucleusScores, Scoring
from ..scoring.nuclei.detectors import Detection
from ..scoring.nuclei.grading import Grading
from ..study.analyses.cells import CELLS
from ..study.job import SlideJob
from ..study.names import check_marker_name
from ..study.records import Marker
from .common import with_settings
from .options import EACH, BlurCheck, ByCore, Out, Preparation, SavedGrid, Slides, WithOutlines, check_one_slide
from .outputs import Outputs
from .studies import CommandStudy, blur_fields, core_finder, file_of

NUCLEI = ".nuclei.csv"


@with_settings
def command(
    slides: Slides,
    scoring: Scoring,
    grading: Grading,
    detection: Detection,
    given: Preparation,
    blur: BlurCheck,
    out: Out = None,
    cores: ByCore = False,
    grid: SavedGrid = None,
    model: Annotated[Path | None, typer.Option(help="A taught nucleus model, or your own ONNX network.")] = None,
    grader: Annotated[Path | None, typer.Option(help="A fitted CMYK or Fauzi rule, in place of thresholds.")] = None,
    segmentation: Annotated[
        Path | None, typer.Option(help=f"QuPath's cells as GeoJSON, in place of the detector. {EACH}.")
    ] = None,
    outlines: WithOutlines = False,
    nuclei: Annotated[bool, typer.Option("--nuclei", help="Also write a table with a row for each nucleus.")] = False,
) -> None:
    """Find and grade cells, and score Ki67, ER, PR, CD8, PD-L1 or any other marker."""
    check_one_slide(slides, segmentation)
    check_one_slide(slides, grid)
    check_marker_name(scoring.marker)
    suffixes = [".geojson", NUCLEI] if nuclei else [".geojson"]
    outputs = Outputs(slides, given, out, "cells", suffixes, [model, grader, segmentation, grid])
    marker = Marker.named(
        scoring.marker,
        cells=scoring,
        grading=scoring.preset.grading.replace(**grading.model_dump(exclude_unset=True)),
        detection=detection,
        nucleus_model=file_of(model),
        grader=file_of(grader),
        **blur_fields(blur),
    )
    study = CommandStudy(slides, given, marker, core_finder(cores, grid), segmentation)

    def write(job: SlideJob, scores: NucleusScores) -> None:
        outputs.write_objects(job.name, [scores, scores.nuclei] if outlines else scores)
        if nuclei:
            path = write_table(scores.nuclei, outputs.path(job.name, NUCLEI), given.overwrite, outputs.inputs)
            print(f"Wrote {path}")
        kind = "nuclei" if scores.nuclei.compartment == "nucleus" else "cells"
        if scoring.classes:
            kind = f"{' and '.join(scoring.classes)} {kind}"
        row = scores.by_slide.iloc[0]
        if not scores.nuclei.profile.stain_set.has_chromogen:
            print(f"{job.name}: {row.cells:,} {kind}")
        else:
            print(f"{job.name}: {row.note or f'{row.percent_positive:.1f} % of {row.cells:,} {kind} positive'}")

    outputs.finish(study.score(CELLS.name, write), study.problems)
