"""The slide under review: its stored result in the viewer, and the corrections of its cells."""

from collections.abc import Callable, Sequence
from typing import Any

from ...base.errors import IsostainError
from ...scoring.nuclei.corrections import CellCorrection
from ...scoring.nuclei.found import Nuclei
from ...study.analyses import lead_analysis
from ...study.analysis import Analysis
from ...study.job import SlideJob
from ...study.records import Scores
from ...study.staleness import inputs_of, is_older
from ..controls.panel import Panel
from ..controls.script import STUDY, call, shown
from ..views.cells import show_hot_spots, show_nuclei
from ..views.overlays import look_at
from ..views.results import is_showable, show_result
from ..views.study import show_alone


class ReviewedSlide:
    """A correction reaches the study, the score and the overlay at once. The full tables follow in the background."""

    def __init__(self, panel: Panel, show_score: Callable[[str], None]) -> None:
        self.panel = panel
        self.session = panel.session
        self.show_score = show_score
        self.recording = panel.background()
        self.name = ""
        self.place: int | None = None  # the row of the region under review
        self.tool = "Look"
        self.analysis: Analysis | None = None
        self.result: Any = None
        self.cells: Nuclei | None = None
        self._shown_from: tuple[str, Scores | None] = ("", None)  # the inputs and the record behind `result`
        self._counts: dict[str, list[int]] = {}  # for each slide, how many corrections it had before each step

    @property
    def is_recording(self) -> bool:
        return self.recording.job is not None

    def _state(self) -> tuple[str, Scores | None]:
        study = self.session.study
        if not (self.analysis and study.has_slide(self.name)):
            return "", None
        return inputs_of(study, study.entry(self.name), self.analysis.name), study.record(self.name, self.analysis.name)

    def is_current(self) -> bool:
        """Whether what shows is still what the study holds."""
        return self._state() == self._shown_from

    def cells_in_sight(self) -> tuple[Nuclei, Any] | None:
        layers = self.session.layers_of(self.name) if self.cells else []
        if self.cells and any(each.visible for each in layers):
            return self.cells, layers[-1]
        return None

    # Showing

    def open(self, name: str, place: int | None, tool: str) -> None:
        self.recording.wait()
        study = self.session.study
        is_other_view = (name, place) != (self.name, self.place) or not self.session.layers_of(name)
        self.name = name
        self.place = place
        self.tool = tool
        self.analysis = analysis = lead_analysis(study.marker(study.entry(name).marker))
        self._take(None)
        self.show_score(name)
        layer = show_alone(self.session, name)
        job = self.session.job(layer)
        self._shown_from = self._state()
        if is_other_view and place is not None:
            look_at(self.panel.viewer, layer, job.drawn.rows(job.scanned)[place].geometry)
        elif is_other_view:
            self.panel.viewer.reset_view()
        if analysis:
            self.panel.run(lambda: job.restored(analysis.name), lambda result: self._restored(job, result))

    def _restored(self, job: SlideJob, result: Any) -> None:
        if result is None:
            self.show_score(f"{self.name} has no current cells to show. Score it again.")
            return
        self.session.record(job, [])
        self._take(result)
        record = self._shown_from[1]
        if record and is_older(self.session.study, record):
            self.show_score(f"{self.name} was scored by an older method. Score it again to correct its cells.")
        self.show_for(self.tool)

    def _take(self, result: Any) -> None:
        self.result = result
        self.cells = None
        if result is not None and self.analysis:
            row = self.analysis.quick_row(result, self.place)
            marker = self.session.study.marker(self.session.study.entry(self.name).marker)
            title = self.name if self.place is None else f"{self.name} {row.region}"
            self.show_score(f"{title}: {self.analysis.headline(row, marker) or row.get('note') or 'no score'}")
            self.cells = self.analysis.cells(result)

    def show_for(self, tool: str) -> None:
        """The result's own overlay; or, for correcting, every cell in the colour of what the tool changes."""
        self.tool = tool
        if not self.session.layers_of(self.name):
            return
        if self.cells and tool != "Look":
            show_nuclei(self.cells, self.panel.viewer, "class" if tool == "Class" else "grade")
            show_hot_spots(self.cells.pixels(), None, self.panel.viewer)  # they would cover cells, and go out of date
        elif is_showable(self.result):
            show_result(self.result, self.panel.viewer)

    # Correcting

    def _corrections(self) -> tuple[CellCorrection, ...]:
        if self.analysis is None or self.cells is None:
            raise IsostainError("There are no cells in sight. Choose a case that is scored by cell.")
        record = self._shown_from[1]
        if (record and is_older(self.session.study, record)) or self._state()[0] != self._shown_from[0]:
            raise IsostainError(f"The scores of {self.name} are not up to date. Score it again first.")
        return self.session.study.entry(self.name).corrections.get(self.analysis.name, ())

    def correct(self, corrections: Sequence[CellCorrection]) -> None:
        before = self._corrections()
        self._counts.setdefault(self.name, []).append(len(before))
        self._put((*before, *corrections))
        self.panel.did(shown(call(f"{call(STUDY + '.with_corrections', self.name, list(corrections))}.scored")))

    def undo(self) -> None:
        """A step of this sitting is undone whole, and corrections from an earlier one are undone one by one."""
        before = self._corrections()
        if not before:
            raise IsostainError(f"{self.name} has no corrections to undo.")
        counts = self._counts.get(self.name)
        self._put(before[: counts.pop() if counts else len(before) - 1])

    def _put(self, corrections: tuple[CellCorrection, ...]) -> None:
        assert self.analysis
        kind = self.analysis.name
        self._take(self.analysis.corrected(self.result, corrections))
        study = self.session.study
        others = {name: each for name, each in study.entry(self.name).corrections.items() if name != kind}
        self.session.study = study.edit(
            self.name, corrections=(others | {kind: corrections}) if corrections else others
        )
        self._shown_from = self._state()
        job = self.session.job(self.session.layers_of(self.name)[-1])
        job.results[kind] = self.result
        folder = self.session.folder
        self.recording.run(lambda: job.scores(kind, folder), lambda scores: self._recorded(job, scores))
        self.show_for(self.tool)

    def _recorded(self, job: SlideJob, scores: Scores) -> None:
        self.session.record(job, [scores])
        self._shown_from = self._shown_from[0], scores
