"""Cores as the regions of a scoring command."""

from pathlib import Path
from typing import Annotated

import typer

from ..slides.region_sources import combine_regions
from ..slides.regions import Regions
from ..tma.dearray import find_cores
from ..tma.grid import Grid
from .scoring import Prepared

Cores = Annotated[bool, typer.Option("--cores", help="The slides are tissue microarrays: score each core.")]
SavedGrid = Annotated[Path | None, typer.Option(help="Saved cores of the slide, with their cases, from isostain tma.")]


def regions_of(job: Prepared, cores: bool, grid: Path | None = None) -> Regions:
    """The drawn regions, or the cores of an array within them."""
    if not (cores or grid):
        return job.regions
    return on_cores(job, Grid.load(grid).on(job.scanned) if grid else find_cores(job.scanned))


def on_cores(job: Prepared, cores: Grid) -> Regions:
    """The cores, within any drawn regions and tissue classes, and less the exclusions."""
    drawn, left_out = (tuple(each for each in job.regions.items if each.excluded == out) for out in (False, True))
    within = Regions(items=drawn) if drawn else None
    limited = cores.regions.limited_like(job.regions)
    return combine_regions(job.scanned, limited, exclude=Regions(items=left_out), within=within)
