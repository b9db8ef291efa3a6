"""``isostain run``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..scoring.presets import preset_for
from ..slides.writers import ExportSettings
from ..stains.fitting import STAINS_HELP
from ..stains.stain_sets import stain_set
from ..study.analyses import lead_analysis
from ..study.analyses.area import AREA
from ..study.model import Study
from ..study.opening import is_study_file
from ..study.outputs import PAGES, edited_studies
from ..study.pages.folder import INDEX
from ..study.records import Entry
from ..study.run import run_study
from .common import Blank, Coded, Icc, Mpp, Plane, progress_bar, with_settings


@with_settings
def command(
    sheet: Annotated[
        Path, typer.Argument(help="A slide sheet (CSV, TSV, XLSX), a saved study, or a folder of slides or of batches.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for slides, scores and the report.")],
    export: ExportSettings,
    target: Annotated[str | None, typer.Option(help="The target batch. A saved study has its own.")] = None,
    marker: Annotated[str | None, typer.Option(help="The marker of slides that have none, such as Ki67.")] = None,
    mpp: Mpp = None,
    case_pattern: Annotated[
        str | None,
        typer.Option(help="A regular expression. Its first group, or else its match, in a file's name is the case."),
    ] = None,
    stains: Annotated[str | None, typer.Option(help=f"For every marker: {STAINS_HELP}")] = None,
    blank: Blank = None,
    plane: Plane = None,
    icc: Icc = False,
    slides: Annotated[bool, typer.Option(help="Write the normalised slides. Scores do not need them.")] = True,
    pages: Annotated[bool, typer.Option(help="Write a page for each case, with real names, into review/.")] = True,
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
    switches = {"tma": tma, "exclude_blurred": exclude_blurred}
    settings: dict[str, Any] = {name: True for name, is_on in switches.items() if is_on}
    if stains:
        settings["stains"] = stains
    set_aside = edited_studies(out)
    with progress_bar():
        run = run_study(
            sheet,
            out,
            target,
            marker=marker,
            mpp=mpp,
            case_pattern=case_pattern,
            blank=blank,
            plane=plane,
            icc=icc,
            slides=slides,
            pages=pages,
            scheduler=scheduler,
            export=export,
            coded=coded,
            **settings,
        )
    for name, problem in run.problems.items():
        typer.echo(f"Skipped {name}: {problem}", err=True)
    for entries in filter(None, run.study.groups.values()):
        print(_correction(run.study, entries[0]))
    for name, fault in run.study.strays.items():
        print(f"{name} does not belong in its batch. {fault}")
    for name in run.study.marker_names:
        if name and lead_analysis(run.study.marker(name)) is AREA:
            why = "has its cell scores switched off" if preset_for(name) else "has no preset"
            print(f"{name} {why}, so it is scored by area alone.")
    unnamed = sum(not (each.marker or each.control) for each in run.study.slides)
    if unnamed and lead_analysis(run.study.marker("")) is AREA:
        print(f"{unnamed} of the slides have no marker, so they are scored by area alone. Give it with --marker.")
    for path in edited_studies(out) - set_aside:
        if not is_study_file(sheet):
            print(f"Your edited study is now {path.name}. Run that file to use its drawings and settings too.")
    total = len(run.study.slides)
    print(f"{total - len(run.problems)} of {total} slides are done. See {out / 'report.html'} and {out / 'scores.csv'}")
    if pages:
        print(f"The case pages, which hold real names, start at {out / PAGES / INDEX}")
    raise typer.Exit(3 if run.problems else 0)


def _correction(study: Study, entry: Entry) -> str:
    """What was done to a slide's batch."""
    correction = study.correction(entry.name)
    line = f"{entry.marker} {entry.batch}: {correction or 'not fitted'}".strip()
    stains = stain_set(study.marker(entry.marker).stains)
    if stains.has_chromogen and correction in ("colour only", "colour and haematoxylin"):
        line += (
            f"; its strength of {stains.names[1]} was left as it is, so its scores may not compare with the target's"
        )
    return line
