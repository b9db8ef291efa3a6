"""``isostain run``."""

from pathlib import Path
from typing import Annotated

import typer

from ..slides.writers import ExportSettings
from ..study.run import run_study
from .common import Coded, progress_bar, with_settings


@with_settings
def command(
    sheet: Annotated[
        Path, typer.Argument(help="A slide sheet (CSV, TSV, XLSX), a saved study, or a folder of batches.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for slides, scores and the report.")],
    export: ExportSettings,
    target: Annotated[str | None, typer.Option(help="The target batch. A saved study has its own.")] = None,
    slides: Annotated[bool, typer.Option(help="Write the normalised slides. Scores do not need them.")] = True,
    tma: Annotated[
        bool, typer.Option("--tma", help="Find and score cores on every slide, not only on controls.")
    ] = False,
    exclude_blurred: Annotated[bool, typer.Option("--exclude-blurred", help="Leave blurred areas out.")] = False,
    scheduler: Annotated[str | None, typer.Option(help="The address of a dask.distributed scheduler.")] = None,
    coded: Coded = True,
) -> None:
    """Profile, check, normalise and score a whole study. Run it again to finish what is missing or stale.

    The exit status is 0 if all went well, 3 if some slides were skipped, and 1 if the run could not go on.
    """
    settings = {name: True for name, on in (("tma", tma), ("exclude_blurred", exclude_blurred)) if on}
    with progress_bar():
        run = run_study(sheet, out, target, slides=slides, scheduler=scheduler, export=export, coded=coded, **settings)
    for name, problem in run.problems.items():
        typer.echo(f"Skipped {name}: {problem}", err=True)
    for (marker, batch), entries in run.study.groups.items():
        correction = run.study.correction(entries[0].name)
        alone = correction in ("colour only", "colour and haematoxylin") and run.study.marker(marker).stains == "H-DAB"
        caution = "; its strength of DAB was left as it is, so its scores may not compare with the target's" * alone
        print(f"{f'{marker} {batch}'.strip()}: {correction or 'not fitted'}{caution}")
    total = len(run.study.slides)
    print(f"{total - len(run.problems)} of {total} slides are done. See {out / 'report.html'} and {out / 'scores.csv'}")
    raise typer.Exit(3 if run.problems else 0)
