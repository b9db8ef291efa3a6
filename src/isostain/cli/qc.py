"""``isostain qc``."""

from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import IsostainError
from ..base.files import check_output
from ..slides.readers import SUFFIXES, open_slide
from ..stains.fitting import ProfileSettings
from ..stains.matching import MatchSettings
from ..study.batches import comparison_of
from ..study.model import Study
from ..study.opening import as_study
from ..study.report import write_report
from ..study.scoring import score_controls
from ..study.sheet import problems_error
from .common import Coded, Icc, Overwrite, by_name, progress_bar, with_settings


@with_settings
def command(
    sources: Annotated[list[Path], typer.Argument(help="A slide sheet or saved study; or one slide of each batch.")],
    profiling: ProfileSettings,
    matching: MatchSettings,
    target: Annotated[str | None, typer.Option(help="The target batch; or, with slides, the target slide.")] = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="The HTML file, or a folder.")] = Path("report.html"),
    ranking: Annotated[bool, typer.Option("--ranking", help="Also try every vector method and fit.")] = False,
    icc: Icc = False,
    coded: Coded = True,
    overwrite: Overwrite = False,
) -> None:
    """Say whether batches differ and what corrects it, and write the report."""
    out = out / "report.html" if out.is_dir() else out
    outputs = [out, out.with_suffix(".key.csv")] if coded else [out]
    for output in outputs:
        check_output(output, overwrite, [each for each in sources if not each.is_dir()])
    study = _study(sources, target, matching.controls, icc)
    if not study.groups:
        raise IsostainError("The slides have no batches to compare. Give each slide its batch.")
    chosen = profiling.model_dump(exclude_unset=True)
    chosen |= matching.model_dump(exclude_unset=True, exclude={"controls"})
    for marker in {marker for marker, _ in study.groups}:
        study = study.with_marker(marker, **chosen)
    with progress_bar():
        study = score_controls(study.fitted())
        write_report(study, out, overwrite, coded=coded, ranking=ranking)
    batches = [study.batch(name, marker) for marker, name in study.groups]
    for batch in batches:
        if batch.problem or batch.name != study.marker(batch.marker).target:
            print(f"{batch.marker} {batch.name}:".strip(), batch.problem or comparison_of(study, batch).sentence)
    print(f"Wrote {out}")
    raise typer.Exit(3 if any(batch.problem for batch in batches) else 0)


def _study(sources: list[Path], target: str | None, controls: bool, icc: bool) -> Study:
    if len(sources) == 1 and sources[0].suffix.lower() not in SUFFIXES:
        study, problems = as_study(sources[0], target, icc=icc)
        if problems:
            raise problems_error(problems)
        return study
    if target is None:
        raise IsostainError("There is no target. Name the target slide with --target.")
    open_slide(target)  # a target of several scans is refused
    scans = by_name([Path(target), *sources])
    study = Study()
    for name, scan in scans.items():
        study = study.add(scan.path, name, scene=scan.scene, control=controls, icc=icc)
    return study.with_target(next(iter(scans)))
