"""What the scoring docks share: controls that follow the marker, the table of scores and its export."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from qtpy.QtCore import QTimer

from ...base.errors import IsostainError
from ...base.tables import write_table
from ...slides.geojson import write_geojson
from ...study.analyses import ANALYSES
from ...study.analyses.focus import FOCUS
from ...study.job import SlideJob
from ...study.records import Marker, Scores
from ...study.staleness import is_current, is_older
from ...study.tables import analysis_tables
from ..session import edit_marker
from ..showing import show
from ..views.overlays import look_at
from .forms import choice_box
from .script import Code, call, shown
from .sections import text_label
from .slide_panel import SlidePanel
from .tables import TableView

FORMATS = {"Table": ".csv", "Workbook": ".xlsx", "Objects for QuPath": ".geojson"}


class ScoringPanel(SlidePanel):
    """A dock for one analysis of one slide. Its settings are the marker's, so they hold for every batch.

    A subclass sets `kind` and `columns`, adds its controls and `add_results`, defines `settings`, `load_settings` and
    `python`, and calls `edited` when a control changes.
    """

    kind: str
    columns: tuple[str, ...]
    again = "Score again."
    unsaved_layer = ""  # how to get back a layer that a saved study does not hold

    def __init__(self, napari_viewer: Any, purpose: str) -> None:
        super().__init__(napari_viewer, purpose)
        self.loaded: Marker | None = None  # what the controls show
        self.followers: list[Callable[[], Any]] = []
        self.state = text_label()
        self.table = TableView("Click a heading to sort, and a row to go there. Orange rows are blurred.")
        self.per = choice_box("A row for each", "Replicate cores of a case are pooled.", ["region"])
        self.per.changed.connect(self.refresh)
        self.table.picked.connect(lambda row: self.act(self.go_to, row))
        self._later = QTimer(self, singleShot=True, timeout=lambda: self.guarded(self._when_idle))

    def add_results(self, *below: Any) -> None:
        """The table and its export. Call it last, when the subclass's controls exist."""
        tooltip = "Write the scores as CSV or XLSX, or the outlines for QuPath."
        self.export_button = self.button("Export…", tooltip, self.export)
        self.body.add(self.state, self.table, self.per, self.export_button, *below)
        self.guarded(self.source_changed)

    # For subclasses

    def settings(self) -> dict[str, Any]:
        """The fields of the `Marker` that this dock's controls set."""
        raise NotImplementedError

    def load_settings(self, marker: Marker) -> None:
        raise NotImplementedError

    def python(self, regions: str = "job.regions") -> list[str]:
        """The lines that make `result` from `job.slide`, the regions and `job.profile`."""
        raise NotImplementedError

    def scored(self, job: SlideJob, result: Any) -> None:
        show(result, self.viewer)

    def catch_up(self) -> None:
        """Bring the results up to the marker, where that needs no new look at the slide."""

    # The marker

    @property
    def marker_now(self) -> Marker:
        """That of the chosen slide."""
        return self.session.study.marker(entry.marker if (entry := self.entry) else "")

    def follow(self, refresh: Callable[[], Any]) -> None:
        """Call this now, and whenever the study or the chosen slide changes."""
        self.followers.append(refresh)
        refresh()

    def set_marker(self, **fields: Any) -> None:
        edit_marker(self.marker_now.name, self.viewer, **fields)
        self._later.start(0)

    def edited(self) -> None:
        self.guarded(lambda: self.set_marker(**self.settings()))

    def _when_idle(self) -> None:
        """Starting a job would cancel the one that runs."""
        if self.job:
            self._later.start(100)
        elif self.name:
            self.catch_up()

    def wait(self) -> None:
        super().wait()
        while self._later.isActive():
            self._later.stop()
            self.guarded(self._when_idle)
            super().wait()

    def prepare(self) -> SlideJob:
        """An analysis that the marker had off is turned on by using its dock."""
        self.slide_of(self.source)
        settings = self.settings()
        marker = self.session.entry(self.source.value).marker
        if any(getattr(self.marker_now, key) != value for key, value in settings.items()):
            edit_marker(marker, self.viewer, **settings)
        return super().prepare()

    # Scoring

    def score(self, then: Callable[[], Any] | None = None) -> None:
        job = self.prepare()
        kind = self.kind
        folder = self.session.folder

        def work() -> list[Scores]:
            job.result(kind)
            return [job.scores(each, folder) for each in list(job.results)]

        def done(scores: list[Scores]) -> None:
            self.session.record(job, scores)
            self.say(f"Scored {job.name}.", *job.remarks, *self.remarks)
            self.scored(job, job.result(kind))
            if then:
                then()

        self.run(work, done, [self.lead(), *self.python(), shown(Code("result"))])

    def run_preview(self, most_um: float, done: Callable[[SlideJob, Any], Any]) -> None:
        """Analyse what would be scored of the middle of the view."""
        job = self.prepare()
        kind = self.kind
        view = self.view(job, most_um)

        def found(result: Any) -> None:
            self.session.record(job, [])  # the map of blur may have been needed
            done(job, result)

        script = [self.lead(), *self.python(call("job.scored_in", view)), shown(Code("result"))]
        self.run(lambda: job.analyse(kind, job.scored_in(view)), found, script)

    @property
    def result(self) -> Any:
        """The chosen slide's result, if it is in memory and not stale."""
        return self.session.result(name, self.kind) if (name := self.name) else None

    def record(self) -> Scores | None:
        return self.session.study.record(name, self.kind) if (name := self.name) else None

    def _state(self, scored: bool) -> str:
        """What the table or the viewer lacks, and how to get it."""
        study = self.session.study
        record = self.record()
        if record and not is_current(study, record):
            return f"The scores are stale: something that they depend on has changed. {self.again}"
        if not (record and scored):
            return ""
        if is_older(study, record):
            return f"These scores were made by an older method (release {record.version}). {self.again}"
        notes = []
        focus = study.record(record.slide, FOCUS.name) if self.marker_now.focus else None
        if focus and not is_current(study, focus):
            notes.append("The blur flags are stale, and left out. Click Measure in Focus.")
        if self.unsaved_layer and self.result is None:
            notes.append(self.unsaved_layer)
        return " ".join(notes)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The current scores for each region, with blur flags; and pooled, where that gives other rows."""
        record = self.record()
        if not record or record.problem or not is_current(self.session.study, record):
            return {}
        tables = analysis_tables(self.session.study, self.kind, [record.slide])
        if not any(record.columns.get("case", ())):
            tables.pop("case", None)
        if len(tables["region"]) == 1 or ANALYSES[self.kind].prepares:
            tables.pop("slide", None)
        return {per: table.drop(columns="slide", errors="ignore") for per, table in tables.items()}

    def needed_tables(self) -> dict[str, pd.DataFrame]:
        if not (tables := self.tables()):
            raise IsostainError("There are no current scores of this slide. Score it first.")
        return tables

    def refresh(self, _: Any = None) -> None:
        super().refresh()
        if (marker := self.marker_now) != self.loaded:
            self.loaded = marker
            self.load_settings(marker)
        tables = self.tables()
        self.state.setText(self._state(bool(tables)))
        self.state.setVisible(bool(self.state.text()))
        self.body.rows.setRowVisible(self.per.native, len(tables) > 1)
        if tables and tuple(tables) != self.per.choices:
            with self.per.changed.blocked():
                self.per.choices = list(tables)
        per = self.per.value if self.per.value in tables else "region"
        shown_columns = "region", "case", "cores", *self.columns, "artefact_percent", "blurred", "note"
        self.table.set_table(tables.get(per), shown_columns)
        self.export_button.native.setVisible(bool(tables))
        for refresh in self.followers:
            refresh()

    def go_to(self, row: int) -> None:
        if self.per.value == "slide":
            return
        if self.per.value == "case" and "case" in self.tables():
            row = self.tables()["region"].case.tolist().index(self.tables()["case"].case.iloc[row])
        job = self.session.job(self.source.value)
        rows = job.drawn.rows(job.scanned)
        if len(rows) == len(self.tables()["region"]):
            look_at(self.viewer, self.source.value, rows[row].geometry)

    def objects(self, result: Any) -> tuple[Any, str]:
        """What is written for QuPath, and the Python for it."""
        return result, "result"

    def export(self) -> None:
        tables = self.needed_tables()
        if not (path := self.ask_save("Export the scores", f"{self.name} {self.kind}", FORMATS)):
            return
        job = self.session.job(self.source.value)
        if path.suffix.lower() == ".geojson":
            self._export_objects(job, path)
            return
        asked = call("job.tables", self.kind)
        if path.suffix.lower() == ".csv":
            per = self.per.value if self.per.value in tables else "region"
            chosen: Any = tables[per]
            written = f"tables[{per!r}]"
        else:
            chosen = {f"by {per}": table for per, table in tables.items()}
            written = str({f"by {per}": Code(f"tables[{per!r}]") for per in tables})
        script = [self.lead(), f"tables = {asked}", call("iso.write_table", Code(written), path, overwrite=True)]
        self.run(lambda: write_table(chosen, path, True), self._exported, script)

    def check_todays_method(self) -> None:
        """Objects are made by today's method, so they must not go out beside the table of an older one."""
        if (record := self.record()) and is_older(self.session.study, record):
            raise IsostainError(f"These scores were made by an older method. {self.again}")

    def _export_objects(self, job: SlideJob, path: Path) -> None:
        self.check_todays_method()
        kind = self.kind
        code = call("iso.write_geojson", Code(self.objects(None)[1]), path, overwrite=True)
        script = [self.lead(), *self.python(), code]
        self.run(lambda: write_geojson(self.objects(job.result(kind))[0], path, True), self._exported, script)

    def _exported(self, path: Path) -> None:
        hint = "In QuPath: File > Import objects from file." if path.suffix == ".geojson" else ""
        self.say(f"Wrote {path.name}.", hint)
