"""``isostain focus``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ..base.errors import IsostainError
from ..focus.blur import Focus, FocusSettings
from ..focus.pairs import compare_pairs
from ..focus.rescans import compare_scans
from ..plots.focus import draw_focus
from ..plots.style import save_plot
from ..study.analyses.focus import FOCUS
from ..study.focus import slides_to_rescan
from ..study.job import SlideJob
from ..study.records import Marker
from .common import SHEETS, progress_bar, with_settings
from .options import Areas, Out, Preparation
from .outputs import Outputs, as_text
from .studies import CommandStudy, core_finder


@with_settings
def command(
    sources: Annotated[list[Path], typer.Argument(help="Slides; or one sheet of pairs of scans with their results.")],
    given: Areas,
    settings: FocusSettings,
    out: Out = None,
    cores: Annotated[bool, typer.Option("--cores", help="The slides are arrays: give a row for each core.")] = False,
    target: Annotated[Path | None, typer.Option(help="A slide of the target batch, whose sharpness is wanted.")] = None,
    compare: Annotated[bool, typer.Option("--compare", help="The two slides are scans of one glass slide.")] = False,
) -> None:
    """Map the blur of slides and list those to rescan, or compare scans of the same glass.

    A sheet has the columns first, second, first_result and second_result, and may have mpp.
    """
    sheet = any(each.suffix.lower() in SHEETS for each in sources)
    if not (sheet or compare):
        outputs = Outputs(sources, given, out, "focus", [".geojson", ".png"], [target])
        options = Preparation(**dict(given), target=target)
        _measure(CommandStudy(sources, options, Marker(focus=settings), core_finder(cores), normalise=False), outputs)
        return
    if len(sources) != (1 if sheet else 2):
        raise IsostainError("Give two scans with --compare, or one sheet of pairs by itself.")
    if given.regions or given.exclude or cores or target or (sheet and given.mpp):
        raise IsostainError(
            "Scans are compared over all their tissue, and a sheet has its own mpp. Drop those options."
        )
    outputs = Outputs(sources[:1], given, out, "rescans", (), sources)
    measure: dict[str, Any] = {"method": settings.method, "quick": settings.quick}
    with progress_bar():
        if sheet:
            study = compare_pairs(sources[0], **measure)
            sheets = study.sheets
            print(study.summary, as_text(sheets["concordance"]), as_text(study.tests), sep="\n\n")
        else:
            sheets = {"scans": compare_scans(sources[0], sources[1], given.mpp, **measure).table}
            print(as_text(sheets["scans"]))
    outputs.finish(sheets)


def _measure(study: CommandStudy, outputs: Outputs) -> None:
    def write(job: SlideJob, focus: Focus) -> None:
        blurred = f"{focus.blurred_percent:.0f} % of the tissue is blurred"
        print(f"{job.name}: blur {focus.blur:.2f} {focus.unit}; {blurred}.")
        outputs.write_objects(job.name, focus)
        save_plot(partial(draw_focus, focus), outputs.path(job.name, ".png"), overwrite=outputs.overwrite)

    regions = study.score(FOCUS.name, write)["by region"]
    rescan = slides_to_rescan(study.study)
    print(f"Slides to rescan:\n{as_text(rescan)}" if len(rescan) else "No slide that was measured needs rescanning.")
    outputs.finish({"by region": regions, "to rescan": rescan}, study.problems)
