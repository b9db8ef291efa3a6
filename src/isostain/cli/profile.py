"""``isostain profile``."""

from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import IsostainError
from ..base.files import check_output
from ..stains.fitting import ProfileSettings, fit_profile
from .common import Overwrite, RegionsFile, progress_bar, with_settings


@with_settings
def command(
    slides: Annotated[list[Path], typer.Argument(help="One slide, or several of one batch.")],
    settings: ProfileSettings,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Save the profile as this JSON file.")] = None,
    regions: RegionsFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure the glass and stains of a batch, and print QuPath's stain string."""
    if regions and len(slides) > 1:
        raise IsostainError("A file of regions belongs to one slide. Give one slide, or no regions.")
    if out:
        check_output(out, overwrite, [*slides, *filter(None, [regions])])
    with progress_bar():
        profile = fit_profile(slides, [regions] * len(slides), **dict(settings))
    for note in profile.notes:
        typer.echo(note, err=True)
    if out:
        profile.save(out, overwrite)
    print(profile.to_qupath())
