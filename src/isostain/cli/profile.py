"""``isostain profile``."""

from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import IsostainError
from ..base.files import check_output
from ..stains.fitting import ProfileSettings, fit_profile
from ..stains.lighting import lit_as_blank
from ..stains.qc import stray_notes
from ..study.fields import chosen_scans
from .common import Blank, Icc, Overwrite, Plane, RegionsFile, progress_bar, with_settings


@with_settings
def command(
    slides: Annotated[list[Path], typer.Argument(help="One slide, or several of one batch.")],
    settings: ProfileSettings,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Save the profile as this JSON file.")] = None,
    regions: RegionsFile = None,
    blank: Blank = None,
    plane: Plane = None,
    icc: Icc = False,
    overwrite: Overwrite = False,
) -> None:
    """Measure the glass and stains of a batch, and print QuPath's stain string."""
    scans = chosen_scans(slides)
    if regions and len(scans) > 1:
        raise IsostainError("A file of regions belongs to one slide. Give one slide, or no regions.")
    if out:
        check_output(out, overwrite, [*slides, *filter(None, [regions, blank])])
    with progress_bar():
        opened = [scan.open(plane=plane, icc=icc) for scan in scans]
        if blank:
            opened = [lit_as_blank(slide, blank) for slide in opened]
        profile = fit_profile(opened, [regions] * len(opened), **dict(settings))
    for note in profile.notes + stray_notes(profile):
        typer.echo(note, err=True)
    if out:
        profile.save(out, overwrite)
    print(profile.to_qupath())
