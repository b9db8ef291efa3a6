"""One slide of a run, from its file to its scores and its export. On a cluster this is one task of a worker."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..base.errors import Cancelled, Refusal
from ..base.files import is_there
from ..base.values import Saved
from ..slides.writers import ExportSettings
from ..tma.grid import Grid
from .analyses import is_registered, register_analysis, wanted_analyses
from .analysis import Analysis
from .job import SlideJob
from .migrations import RESULTS_MIGRATIONS
from .model import Study
from .outputs import export_slide, pictures_path, results_path
from .pages.writing import keep_pictures
from .records import Entry, Scores
from .scoring import score_slide
from .staleness import is_done


class SlideResults(Saved):
    """What a run has found on one slide."""

    kind = "slide-results"
    version = 2
    migrations = RESULTS_MIGRATIONS

    fingerprint: str
    grid: Grid | None
    scores: tuple[Scores, ...]


class SlideState(NamedTuple):
    """A slide with its scores, before or after its task. `problem` says why it is not complete."""

    entry: Entry
    scores: Sequence[Scores]
    problem: str = ""


@dataclass(frozen=True)
class SlideTask:
    """All that the slides of a run share. `study` is fitted and holds no scores; they travel with each slide."""

    study: Study
    out: Path
    export: ExportSettings | None
    further_analyses: Sequence[Analysis]  # a worker knows only the built-in ones
    pages: bool = True

    def __call__(self, slide: SlideState) -> SlideState:
        """Whatever goes wrong with one slide, the others are still done."""
        for analysis in self.further_analyses:
            register_analysis(analysis)
        try:
            return self._done(slide)
        except Cancelled:
            raise
        except Exception as error:
            return self.failed(slide, f"{slide.entry.name} failed unexpectedly ({_without_folders(error)}).")

    def lost(self, slide: SlideState) -> SlideState:
        return self.failed(slide, f"Worker after worker died on {slide.entry.name}. Give the workers more memory.")

    def failed(self, slide: SlideState, problem: str) -> SlideState:
        """The slide with a record of the problem for each analysis that is not done."""
        study = self.study.replace(scores=slide.scores)
        job = SlideJob(study, slide.entry.name)
        kinds = [each.name for each in wanted_analyses(job.entry, job.marker)]
        study = study.with_scores(job.refusal(kind, problem) for kind in kinds if not is_done(study, job.name, kind))
        return SlideState(slide.entry, study.scores, problem)

    @property
    def _objects_folder(self) -> Path:
        return self.out / "study.files"

    def _done(self, slide: SlideState) -> SlideState:
        name = slide.entry.name
        path = results_path(self.out, name)
        earlier = None
        with Refusal():
            earlier = SlideResults.load(path)
        found: dict[str, object] = {}
        study = score_slide(self._resumed(slide, earlier), name, folder=self._objects_folder, results=found)
        entry = study.entry(name)
        scores = [_with_objects_in(Path(), each) for each in study.scores]  # no path of this machine is written
        results = SlideResults(fingerprint=entry.pixels_id, grid=entry.grid, scores=scores)
        with Refusal() as refusal:
            if results != earlier:
                results.save(path, overwrite=True)
            export_slide(study, entry, self.out, self.export)
        wanted = [each.name for each in wanted_analyses(entry, study.marker(entry.marker)) if not each.optional]
        problems = [each.problem for each in study.scores if each.kind in wanted and each.problem]
        undrawn = self._drawn(SlideJob(study, name, results=found)) if self.pages else ""
        return SlideState(entry, study.scores, refusal.message or next(iter(problems), undrawn))

    def _drawn(self, job: SlideJob) -> str:
        """Keep the pictures for the slide's case pages, or say why not. Its scores stand either way."""
        try:
            keep_pictures(job, pictures_path(self.out, job.name))
        except Cancelled:
            raise
        except Exception as error:
            return f"The pictures of {job.name} could not be made ({_without_folders(error)})."
        return ""

    def _resumed(self, slide: SlideState, earlier: SlideResults | None) -> Study:
        """The study with this slide's scores, and with what an earlier run found on the same file."""
        entry = slide.entry
        study = self.study.replace(scores=slide.scores)
        if earlier is None or earlier.fingerprint != entry.pixels_id:
            return study
        if study.marker(entry.marker).tma and not (entry.grid or entry.regions):
            study = study.edit(entry.name, grid=earlier.grid)
        known = [_with_objects_in(self._objects_folder, each) for each in earlier.scores if is_registered(each.kind)]
        return study.with_scores(each for each in known if not is_done(study, entry.name, each.kind))


def can_write_to(out: Path) -> bool:
    """Whether this machine sees a run's folder, and may write there."""
    return is_there(out / ".lock") and os.access(out, os.W_OK)


def _with_objects_in(folder: Path, scores: Scores) -> Scores:
    if scores.saved is None:
        return scores
    name = scores.saved.fingerprint + Path(scores.saved.path).suffix
    return scores.replace(saved=scores.saved.replace(path=str(folder / name)))


def _without_folders(error: Exception) -> str:
    """An error in one line. It reaches the shared report, and a folder's name may be a patient's."""
    message = re.sub(r"(?:[A-Za-z]:)?[/\\].*[/\\]", "", str(error).partition("\n")[0])
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
