"""A whole study, unattended. Every finished piece is on disk at once, so a second run does only what is left."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from ..base.errors import Refusal
from ..base.files import PathLike
from ..base.progress import report
from ..slides.runner import Scheduler, cluster, cluster_threads, on_every_worker, run_slides
from ..slides.writers import ExportSettings
from .analyses import ANALYSES, BUILT_IN, check_analyses
from .model import Study
from .opening import as_study, is_study_file
from .outputs import check_outputs, locked, save_study, write_results
from .records import Scores
from .sheet import problems_error
from .slide_task import SlideState, SlideTask, can_write_to

LEAST_BUSY = 0.75  # share of a cluster's threads that whole slides must fill, or else their tiles are shared out


@dataclass(frozen=True)
class Run:
    """The end of a run.

    Attributes
    ----------
    study : Study
        With its fitted batches and its scores.
    problems : dict
        Why each slide that was skipped, or left without some score, was.
    table : DataFrame
        All scores, as in ``scores.csv``.

    Examples
    --------
    >>> run = iso.run_study(iso.Study().add("Ki67/case-02_a.ome.tif"), "one slide", pages=False)
    >>> run.problems
    {}
    """

    study: Study
    problems: dict[str, str]

    @property
    def table(self) -> pd.DataFrame:
        return self.study.score_table()


def run_study(
    study: Study | PathLike,
    out: PathLike,
    target: str | None = None,
    *,
    marker: str | None = None,
    mpp: float | None = None,
    case_pattern: str | None = None,
    blank: PathLike | None = None,
    plane: int | None = None,
    icc: bool = False,
    slides: bool = True,
    pages: bool = True,
    scheduler: Scheduler | None = None,
    export: ExportSettings | None = None,
    coded: bool = True,
    **settings: object,
) -> Run:
    """Profile each batch, normalise, score, and write the slides, the tables and the report.

    Running it again into the same folder finishes what is missing or stale. A slide that cannot be read is skipped and
    named in the result's `problems`; a bad control skips its batch.

    Parameters
    ----------
    study : Study or path
        A study, or the path of a slide sheet, a saved study, a folder of slides or a folder of batches.
    out : path
        The folder for ``slides/``, ``scores.csv``, ``report.html``, ``study.json`` and the case pages in ``review/``.
    target : str, optional
        The target batch. A saved study has its own, and a single batch or slides with no batch need none.
    marker : str, optional
        The marker of the slides that have none, such as "Ki67" or "HER2".
    mpp : float, optional
        µm per pixel of every slide, in place of what the files state.
    case_pattern : str, optional
        A regular expression. Its first group, or else its whole match, in a file's name is that slide's case.
    blank : path, optional
        An image of bare glass from the camera that took every slide, by which uneven light is divided out.
    plane : int, optional
        The focal plane of every slide, from 0. By default each file's marked or middle one.
    icc : bool
        Convert every slide to sRGB by its embedded ICC profile.
    slides : bool
        Write the normalised slides. Scores do not need them.
    pages : bool
        Write the case pages. If not, those of an earlier run are removed, since they may no longer hold.
    scheduler : str or cluster, optional
        A ``dask.distributed`` scheduler; threads by default.
    export : ExportSettings, optional
        The JPEG quality of the normalised slides, or lossless compression.
    coded : bool
        Give slides and cases coded names in the report.
    **settings : object
        Fields of `Marker` to set for every marker, such as ``tma=True``.

    Returns
    -------
    Run
        The scored study, its table, and the problems.

    Examples
    --------
    >>> run = iso.run_study("Ki67", "my run", marker="Ki67", case_pattern="case-[0-9]+", pages=False)
    >>> run.table.case.tolist()
    ['case-01', 'case-02', 'case-02', 'case-03']
    """
    out = Path(out).expanduser().absolute()
    export = export or ExportSettings()
    given = [] if isinstance(study, Study) else [Path(study)]
    is_listing = any(not is_study_file(each) for each in given)
    study, problems = as_study(study, target, marker, mpp, case_pattern, plane, icc, blank)
    for name in study.marker_names:
        if settings:
            study = study.with_marker(name, **settings)
        check_analyses(study.marker(name))
    unreadable, sizes = _look_at(study)
    problems += check_outputs(study, out, given, sizes if slides else {}, export, pages)
    if problems:
        raise problems_error([*problems, *unreadable.values()])
    with locked(out), cluster(scheduler):
        whole_slides = _workers_take_slides(sizes, out)  # asked first, so that all workers load the package at once
        study = _resumed(study.refreshed(), out, is_listing).fitted()
        save_study(study, out)
        further = [analysis for name, analysis in ANALYSES.items() if name not in BUILT_IN]
        task = SlideTask(study.replace(scores=()), out, export if slides else None, further, pages)
        states = _run_slides(study, task, sizes, whole_slides)
        finished = {each.entry.name: each for each in states}
        in_order = [finished[name] for name in study.names]
        scores = [record for each in in_order for record in each.scores]
        study = study.replace(slides=[each.entry for each in in_order], scores=scores)
        incomplete = {name: unreadable.get(name) or finished[name].problem for name in study.names}
        incomplete = {name: problem for name, problem in incomplete.items() if problem}
        write_results(study, out, incomplete, coded, pages)
    return Run(study, incomplete)


def _run_slides(study: Study, task: SlideTask, sizes: Mapping[str, int], on_workers: bool) -> Iterator[SlideState]:
    scores: dict[str, list[Scores]] = {name: [] for name in study.names}
    for record in study.scores:
        scores[record.slide].append(record)
    slides = [SlideState(entry, scores[entry.name]) for entry in study.slides]
    total = sum(sizes.values())
    done = 0
    report("All slides", done, total)
    results: Iterator[SlideState] = map(task, slides)
    if on_workers:
        slides.sort(key=lambda each: -sizes.get(each.entry.name, 0))  # a large one would hold up the end
        results = run_slides(task, slides, task.lost)
    for result in results:
        done += sizes.get(result.entry.name, 0)
        report("All slides", done, total)
        yield result


def _workers_take_slides(sizes: Mapping[str, int], out: Path) -> bool:
    """They do if there are slides enough to keep them busy, and if they can reach the run's folder."""
    threads = cluster_threads()
    if not threads or not sizes or sum(sizes.values()) < LEAST_BUSY * threads * max(sizes.values()):
        return False
    return all(on_every_worker(partial(can_write_to, out)))


def _look_at(study: Study) -> tuple[dict[str, str], dict[str, int]]:
    """Why slides cannot be opened, and the pixels of those that can."""
    unreadable = {}
    sizes = {}
    for done, entry in enumerate(study.slides):
        report("Checking the slides", done, len(study.slides))
        with Refusal() as refusal:
            height, width = study.open(entry.name).shape
            sizes[entry.name] = height * width
        if refusal.message:
            unreadable[entry.name] = refusal.message
    report("Checking the slides", len(study.slides), len(study.slides))
    return unreadable, sizes


def _resumed(study: Study, out: Path, is_listing: bool) -> Study:
    """The study with an earlier run's profiles and control grids. Any that are stale will be made again.

    A listing, which is a sheet or a folder, cannot hold a pathologist's corrections and decisions, so those stay too.
    """
    with Refusal():
        earlier = Study.load(out / "study.json")
        if is_listing:
            study = study.replace(reviews=earlier.reviews)
        for old in (each for each in earlier.slides if study.has_slide(each.name)):
            new = study.entry(old.name)
            if new.file.missing and not new.file.fingerprint:
                new = new.replace(file=new.file.replace(fingerprint=old.file.fingerprint))
                study = study.edit(new.name, file=new.file)
            is_same_scan = (new.pixels_id, new.mpp) == (old.pixels_id, old.mpp) and old.upright
            if new.control and not new.grid and is_same_scan:
                study = study.edit(new.name, grid=old.grid)
            if is_listing and old.corrections and is_same_scan and new.marker == old.marker and not old.drawn_on:
                study = study.edit(new.name, corrections=old.corrections)
        for old_batch in earlier.batches:
            if (old_batch.marker, old_batch.name) in study.groups:
                batch = study.batch(old_batch.name, old_batch.marker)
                if study.state(batch) != "fitted" and not (batch.given or old_batch.given):
                    study = study.with_batch(old_batch.replace(correction=batch.correction))
    return study
