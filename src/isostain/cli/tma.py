"""``isostain tma``."""

from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import IsostainError
from ..focus.blur import FocusSettings
from ..scoring.area.scores import AreaScores, Thresholds
from ..slides.slide import Slide
from ..study.analyses.area import AREA
from ..study.job import SlideJob
from ..study.records import Marker
from ..tma.dearray import CoreSearch, find_cores
from ..tma.grid import Grid
from ..tma.map_files import Holds, read_map
from ..tma.maps import Placement, apply_map, fit_map
from ..tma.naming import Naming
from .common import with_settings
from .options import BlurCheck, Out, Preparation, Slides, check_one_slide
from .outputs import Outputs
from .studies import CommandStudy, blur_fields

GRID = ".grid.json"


@with_settings
def command(
    slides: Slides,
    given: Preparation,
    search: CoreSearch,
    naming: Naming,
    placement: Placement,
    thresholds: Thresholds,
    sharpness: FocusSettings,
    blur: BlurCheck,
    out: Out = None,
    grid: Annotated[Path | None, typer.Option(help="Saved cores of the slide, in place of finding them.")] = None,
    case_map: Annotated[
        Path | None, typer.Option("--map", help="Case IDs of the block, as CSV, TSV, XLSX or .qpmap.")
    ] = None,
    worksheet: Annotated[str | None, typer.Option(help="The sheet of the workbook that holds the map.")] = None,
    holds: Annotated[Holds, typer.Option(help="What the cells of a map that is drawn as a grid hold.")] = "case",
) -> None:
    """Find and name the cores of tissue microarrays, and score their LI and QS.

    With --regions, only the parts of the cores that lie in them count.
    """
    check_one_slide(slides, grid)
    if placement != Placement() and not case_map:
        raise IsostainError("There is no map to place. Give it with --map.")
    outputs = Outputs(slides, given, out, "tma", [".geojson"] if grid else [".geojson", GRID], [grid, case_map])
    cases = read_map(case_map, worksheet, holds) if case_map else None
    saved = Grid.load(grid) if grid else None

    def cores_of(slide: Slide) -> Grid:
        cores = saved.on(slide) if saved else find_cores(slide, diameter=search.diameter)
        cores = cores.named(**naming.model_dump(exclude_unset=True))
        if cases:
            cores = apply_map(cores, cases, placement)
            for note in fit_map(cores, cases, placement).notes:
                print(f"{slide.name}: {note}")
        return cores

    def write(job: SlideJob, scores: AreaScores) -> None:
        print(f"{job.name}: scored {scores.table.li.count()} of {len(scores.table)} cores.")
        outputs.write_objects(job.name, scores)
        if job.entry.grid and not saved:
            print(f"Wrote {job.entry.grid.save(outputs.path(job.name, GRID), given.overwrite)}")

    study = CommandStudy(slides, given, Marker(thresholds=thresholds, **blur_fields(blur, sharpness)), cores_of)
    outputs.finish(study.score(AREA.name, write), study.problems)
