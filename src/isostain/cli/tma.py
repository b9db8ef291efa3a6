"""``isostain tma``."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from ..base.errors import IsostainError
from ..focus.blur import FocusSettings
from ..scoring.area.scores import Thresholds, score_area
from ..tma.cases import by_case
from ..tma.dearray import Search, find_cores
from ..tma.grid import Grid
from ..tma.map_files import Holds, read_map
from ..tma.maps import Placement, apply_map, fit_map
from ..tma.naming import Naming
from .blur import BlurCheck, check_blur
from .common import with_settings
from .cores import on_cores
from .scoring import Out, Preparation, Prepared, Run, Slides, check_one_slide, stacked

GRID = ".grid.json"


@with_settings
def command(
    slides: Slides,
    given: Preparation,
    search: Search,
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
    run = Run(slides, given, out, "tma", (".geojson",) if grid else (".geojson", GRID), (grid, case_map))
    cases, saved = case_map and read_map(case_map, worksheet, holds), grid and Grid.load(grid)

    def score(job: Prepared) -> pd.DataFrame:
        cores = saved.on(job.scanned) if saved else find_cores(job.scanned, diameter=search.diameter)
        cores = cores.named(**naming.model_dump(exclude_defaults=True))
        if cases:
            cores = apply_map(cores, cases, placement)
            for note in fit_map(cores, cases, placement).notes:
                print(f"{job.name}: {note}")
        checked = check_blur(job, on_cores(job, cores), blur, sharpness)
        scores = score_area(job.slide, checked.regions, job.profile, thresholds)
        table = checked.flagged(scores)
        print(f"{job.name}: scored {table.li.count()} of {len(table)} cores.")
        run.write_objects(job.name, scores)
        if not saved:
            print(f"Wrote {cores.save(run.output(job.name, GRID), given.overwrite)}")
        return table

    table = stacked(run.each(score))
    run.finish({"by region": table, **({"by case": by_case(table)} if table.case.astype(bool).any() else {})})
