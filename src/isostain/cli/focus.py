"""``isostain focus``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from ..base.errors import IsostainError
from ..focus.blur import Focus, FocusSettings, measure_focus, rescan_list
from ..focus.pairs import compare_pairs
from ..focus.rescans import compare_scans
from ..plots.focus import draw_focus
from ..plots.style import save_plot
from .common import SHEETS, progress_bar, with_settings
from .cores import regions_of
from .scoring import Areas, Out, Prepared, Run, as_text, stacked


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
        _measure(Run(sources, given, out, "focus", (".geojson", ".png"), [target]), settings, cores, target)
        return
    if len(sources) != (1 if sheet else 2):
        raise IsostainError("Give two scans with --compare, or one sheet of pairs by itself.")
    if given.regions or given.exclude or cores or target or (sheet and given.mpp):
        raise IsostainError(
            "Scans are compared over all their tissue, and a sheet has its own mpp. Drop those options."
        )
    run = Run(sources[:1], given, out, "rescans", (), sources)
    options: dict[str, Any] = {"method": settings.method, "quick": settings.quick}
    with progress_bar():
        if sheet:
            study = compare_pairs(sources[0], **options)
            sheets = study.sheets
            print(study.summary, as_text(sheets["concordance"]), as_text(study.tests), sep="\n\n")
        else:
            sheets = {"scans": compare_scans(sources[0], sources[1], given.mpp, **options).table}
            print(as_text(sheets["scans"]))
    run.finish(sheets)


def _measure(run: Run, settings: FocusSettings, cores: bool, target: Path | None) -> None:
    reference = target and measure_focus(target, mpp=run.given.mpp, quick=True).edge_width

    def measure(job: Prepared) -> tuple[pd.DataFrame, pd.DataFrame]:
        regions = regions_of(job, cores)
        focus: Focus = measure_focus(job.scanned, regions, reference=reference, **dict(settings))
        print(
            f"{job.name}: blur {focus.blur:.2f} {focus.unit}; {focus.blurred_percent:.0f} % of the tissue is blurred."
        )
        run.write_objects(job.name, focus)
        save_plot(partial(draw_focus, focus), run.output(job.name, ".png"), overwrite=run.given.overwrite)
        return focus.table, rescan_list({job.name: focus})

    found = run.each(measure)
    rescan = pd.concat([each for _, each in found.values()]).sort_values("blurred_percent", ascending=False)
    print(f"Slides to rescan:\n{as_text(rescan)}" if len(rescan) else "No slide that was measured needs rescanning.")
    run.finish({"by region": stacked({name: each for name, (each, _) in found.items()}), "to rescan": rescan})
