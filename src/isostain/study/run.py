"""A whole study, unattended. Every finished piece is on disk at once, so a second run does only what is left."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..base.errors import Refusal
from ..base.files import PathLike
from ..base.progress import report
from ..base.values import Saved
from ..slides.runner import cluster
from ..slides.writers import ExportSettings
from ..tma.grid import Grid
from .model import Study
from .outputs import check_outputs, export_slide, locked, save_study, write_results
from .records import Entry, Scores, same_name
from .scoring import score_slide
from .sheet import problems_error, read_folders, sheet_and_problems


class SlideResults(Saved):
    """What a run has found on one slide."""

    kind = "slide-results"

    fingerprint: str
    grid: Grid | None
    scores: tuple[Scores, ...]


@dataclass(frozen=True)
class Run:
    """The end of a run.

    Attributes
    ----------
    study : Study
    problems : dict
        Why each slide that was skipped, or left without some score, was.
    table : DataFrame
        All scores, as in ``scores.csv``.
    """

    study: Study
    problems: dict[str, str]

    @property
    def table(self) -> pd.DataFrame:
        return self.study.score_table()


def as_study(source: Study | PathLike, target: str | None) -> tuple[Study, list[str]]:
    """A study with its targets set, from a sheet, a folder or a saved study; and all that stops it from running."""
    problems: list[str] = []
    if isinstance(source, Study):
        study = source
    elif Path(source).suffix.lower() == ".json":
        study = Study.load(source)
    elif Path(source).is_dir():
        study = read_folders(source)
    else:
        study, problems = sheet_and_problems(source)
    if target is not None:
        spelt = next((name for _, name in study.groups if same_name(name) == same_name(target)), target)
        with Refusal() as refusal:
            study = study.with_target(spelt)
        if refusal.message:
            return study, [*problems, refusal.message]
    for marker in dict.fromkeys(marker for marker, _ in study.groups):
        if (marker, study.marker(marker).target) not in study.groups:
            problems.append(
                f"There is no target batch{f' for {marker}' if marker else ''}. Name one that has its slides."
            )
    return study, problems or ([] if study.slides else ["The study has no slides. Add some."])


def run_study(
    study: Study | PathLike,
    out: PathLike,
    target: str | None = None,
    *,
    slides: bool = True,
    scheduler: Any = None,
    export: ExportSettings | None = None,
    coded: bool = True,
    **settings: Any,
) -> Run:
    """Profile each batch, normalise, score, and write the slides, the tables and the report.

    Running it again into the same folder finishes what is missing or stale. A slide that cannot be read is skipped and
    named in the result's `problems`; a bad control skips its batch.

    Parameters
    ----------
    study : Study, or the path of a slide sheet, a saved study or a folder of batches
    out : path
        The folder for ``slides/``, ``scores.csv``, ``report.html`` and ``study.json``.
    target : str, optional
        The target batch. A saved study has its own.
    slides : bool
        Write the normalised slides. Scores do not need them.
    scheduler : str or cluster, optional
        A ``dask.distributed`` scheduler; threads by default.
    export : ExportSettings, optional
    coded : bool
        Give slides and cases coded names in the report.
    **settings
        Fields of `Marker` to set for every marker, such as ``tma=True``.
    """
    out, export = Path(out).expanduser(), export or ExportSettings()
    given = [] if isinstance(study, Study) else [Path(study)]
    study, problems = as_study(study, target)
    for marker in dict.fromkeys(each.marker for each in study.slides) if settings else ():
        study = study.with_marker(marker, **settings)
    unreadable, sizes = _look_at(study)
    problems += check_outputs(study, out, given, sizes if slides else {}, export)
    if problems:
        raise problems_error([*problems, *unreadable.values()])
    with locked(out), cluster(scheduler):
        study = _resumed(study.refreshed(), out).fitted()
        save_study(study, out)
        found, finished, done = dict[str, str](), list[Study](), 0
        for entry in study.slides:
            report("All slides", done, sum(sizes.values()))
            own, problem = _do_slide(study, entry, out, export if slides else None)
            finished.append(own)
            if problem := unreadable.get(entry.name) or problem:
                found[entry.name] = problem
            done += sizes.get(entry.name, 0)
        report("All slides", done, done)
        entries = [own.entry(entry.name) for own, entry in zip(finished, study.slides, strict=True)]
        study = study.replace(slides=entries, scores=[each for own in finished for each in own.scores])
        write_results(study, out, found, coded)
    return Run(study, found)


def _look_at(study: Study) -> tuple[dict[str, str], dict[str, int]]:
    """Why slides cannot be opened, and the pixels of those that can."""
    unreadable, sizes = {}, {}
    for done, entry in enumerate(study.slides):
        report("Checking the slides", done, len(study.slides))
        with Refusal() as refusal:
            height, width = study.open(entry.name).shape
            sizes[entry.name] = height * width
        if refusal.message:
            unreadable[entry.name] = refusal.message
    report("Checking the slides", len(study.slides), len(study.slides))
    return unreadable, sizes


def _resumed(study: Study, out: Path) -> Study:
    """The study with an earlier run's profiles and control grids. Any that are stale will be made again."""
    with Refusal():
        earlier = Study.load(out / "study.json")
        for old in earlier.slides:
            new = next((each for each in study.slides if each.name == old.name), None)
            if new and new.file.missing and not new.file.fingerprint:
                new = new.replace(file=new.file.replace(fingerprint=old.file.fingerprint))
                study = study.edit(new.name, file=new.file)
            if (
                new
                and new.control
                and not new.grid
                and (new.file.fingerprint, new.mpp) == (old.file.fingerprint, old.mpp)
            ):
                study = study.edit(new.name, grid=old.grid)
        for old_batch in earlier.batches:
            if (old_batch.marker, old_batch.name) in study.groups:
                batch = study.batch(old_batch.name, old_batch.marker)
                if study.state(batch) != "fitted":
                    study = study.with_batch(old_batch.replace(correction=batch.correction))
    return study


def _do_slide(study: Study, entry: Entry, out: Path, export: ExportSettings | None) -> tuple[Study, str]:
    """Score and write one slide. The study that comes back holds this slide's scores alone."""
    record, own = (
        out / "results" / f"{entry.name}.json",
        study.replace(scores=[e for e in study.scores if e.slide == entry.name]),
    )
    earlier = None
    with Refusal():
        earlier = SlideResults.load(record)
        if earlier.fingerprint == entry.file.fingerprint:
            own = own.replace(scores=[*earlier.scores, *own.scores]) if not own.scores else own
            if not entry.grid and study.marker(entry.marker).tma and not entry.regions:
                own = own.edit(entry.name, grid=earlier.grid)
    own = score_slide(own, entry.name)
    results = SlideResults(
        fingerprint=entry.file.fingerprint,
        grid=own.entry(entry.name).grid,
        scores=[e.replace(saved=None) for e in own.scores],
    )
    if results != earlier:
        results.save(record, overwrite=True)
    # A scan that is too coarse to judge its focus is noted in the table, but is no failure.
    problem = next((each.problem for each in own.scores if each.problem and each.kind != "focus"), "")
    with Refusal() as refusal:
        export_slide(own, entry, out, export)
    return own, refusal.message or problem
