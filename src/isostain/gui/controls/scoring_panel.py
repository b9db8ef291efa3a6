"""What the scoring docks share: the slide and its regions, the study behind them, the table and its export."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from magicgui import widgets

from ...base.errors import IsostainError, Refusal
from ...base.tables import write_table
from ...slides.geojson import write_geojson
from ...slides.regions import Region, Regions
from ...slides.sources import as_slide
from ...study.job import SlideJob
from ...study.model import NotFitted, Study
from ...study.records import Kind, Marker, Scores
from ...study.staleness import is_current
from ...study.tables import with_blur
from ...tma.cases import by_case
from ..layers import show
from ..session import session_of
from ..views.overlays import OVER_KEY, add_outlines, in_view, layer_under, look_at
from ..views.study import assign_role, refresh_open, role_layers, store_drawings
from .forms import choice_box
from .panel import Panel, text_label
from .script import Code, call, shown
from .tables import TableView

WHOLE = "all the tissue"
FORMATS = {"Table": ".csv", "Workbook": ".xlsx", "Objects for QuPath": ".geojson"}


class ScoringPanel(Panel):
    """A dock for one analysis of one slide. Its settings are the marker's, so they hold for every batch.

    A subclass sets `kind` and `columns`, adds its controls and `add_results`, and defines `settings`, `load_settings`
    and `python`.
    """

    kind: Kind
    columns: tuple[str, ...]

    def __init__(self, napari_viewer: Any, purpose: str) -> None:
        super().__init__(napari_viewer, purpose)
        self.session = session_of(self.viewer)
        self.source = self.front_picker()
        self.regions = self.region_picker("Regions", "the cores, if any")
        self.regions.fixed.append((WHOLE, WHOLE))
        self.regions.refresh()
        self.exclusions = self.region_picker("Leave out", "nothing", "A layer of folds, necrosis or ink to leave out.")
        self.mpp = widgets.FloatSpinBox(
            label="Pixel size (µm)", max=100, step=0.01, tooltip="µm per pixel of this slide."
        )
        self.mpp.native.setDecimals(4)
        self.mpp.native.setSpecialValueText("unknown")
        self.mpp.native.setKeyboardTracking(False)
        self.state, self._loaded = text_label(), Marker()
        self.table = TableView("Click a heading to sort, and a row to go there. Orange rows are blurred.")
        self.per = choice_box("A row for each", "Replicate cores of a case are pooled.", ["region"])
        self.body.add(self.source, self.regions)
        self.more = self.body.fold("Exclusions and pixel size", "Areas to leave out, and the slide's scale.")
        self.more.add(
            self.exclusions,
            self.button("Draw exclusions", "Add a layer to draw them in.", self.draw_exclusions),
            self.mpp,
        )
        self.source.widget.changed.connect(lambda: self.guarded(self.source_changed))
        self.mpp.changed.connect(lambda: self.guarded(self._set_mpp))
        self.per.changed.connect(self.refresh)
        self.table.picked.connect(lambda row: self.guarded(self.go_to, row))
        self.listen(self.session.changed, self._study_changed)

    def add_results(self) -> None:
        """The table and its export. Call it last, when the subclass's controls exist."""
        tooltip = "Write the scores as CSV or XLSX, or the outlines for QuPath."
        self.export_button = self.button("Export…", tooltip, self.export)
        self.body.add(self.state, self.table, self.per, self.export_button)
        self.guarded(self.source_changed)

    # For subclasses

    def settings(self) -> dict[str, Any]:
        """The fields of the `Marker` that this dock's controls set."""
        raise NotImplementedError

    def load_settings(self, marker: Marker) -> None:
        raise NotImplementedError

    def python(self) -> list[str]:
        """The lines that make `result` from `job.slide`, `job.regions` and `job.profile`."""
        raise NotImplementedError

    def scored(self, job: SlideJob, result: Any) -> None:
        show(result, self.viewer)

    def case_table(self, table: pd.DataFrame) -> pd.DataFrame:
        return by_case(table)

    def table_code(self, per: str) -> str:
        """The Python for one of `tables`."""
        return "result" if per == "region" else "iso.by_case(result)"

    # The slide

    @property
    def name(self) -> str | None:
        """The chosen slide's name in the study, if it is there."""
        entry = self.source.value is not None and self.session.find(self.source.value)
        return entry.name if entry else None

    def source_changed(self) -> None:
        layer, name = self.source.value, self.name
        entry = self.session.study.entry(name) if name else None
        self._loaded = self.session.study.marker(entry.marker if entry else "")
        self.load_settings(self._loaded)
        held = role_layers(self.session, name) if name else {}
        self.regions.value = held.get("regions", WHOLE if entry and not entry.use_grid else None)
        self.exclusions.value = held.get("exclude")
        with self.mpp.changed.blocked():
            self.mpp.value = (layer is not None and as_slide(layer).mpp) or 0
        self.refresh()

    def _study_changed(self) -> None:
        """Settings that were changed elsewhere, as by opening a study, must not be overwritten by the controls' own."""
        study, name, before = self.session.study, self.name, self._loaded
        self._loaded = study.marker(study.entry(name).marker if name else "")
        with Refusal():  # the controls may hold values that do not go together
            if any(
                getattr(self._loaded, key) not in (getattr(before, key), own) for key, own in self.settings().items()
            ):
                self.load_settings(self._loaded)
        self.refresh()

    def _set_mpp(self) -> None:
        """Rescale the slide's layers, and all that lies over them, so that the viewer's µm stay true."""
        self.slide_of(self.source)
        if self.mpp.value:
            own = self.session.layers_of(self.session.entry(self.source.value).name)
            over = [each for each in self.viewer.layers if OVER_KEY in each.metadata]
            factor = self.mpp.value / self.source.value.scale[-1]
            for layer in own + [each for each in over if layer_under(each.metadata[OVER_KEY], own) is not None]:
                layer.scale, layer.translate = layer.scale * factor, layer.translate * factor
                layer.units = ("micrometer",) * layer.ndim
            self.session.study = self.session.study.edit(self.session.entry(own[0]).name, mpp=self.mpp.value)

    def draw_exclusions(self) -> None:
        slide = self.slide_of(self.source)
        if self.exclusions.value is None:
            self.exclusions.value = add_outlines(self.viewer, slide, [], f"{slide.name} exclude", "exclude")
        self.viewer.layers.selection.active = self.exclusions.value
        self.exclusions.value.mode = "add_polygon_lasso"
        self.say("Draw around what is to be left out, then score again.")

    def prepare(self) -> SlideJob:
        """Put the controls' state into the study, and return the slide's analyses."""
        self.slide_of(self.source)
        session, layer, regions = self.session, self.source.value, self.regions.value
        if hasattr(regions, "cores") and regions.cores.entry is session.entry(layer):
            regions = None  # the slide's own cores
        assign_role(session, layer, "regions", None if regions is WHOLE else regions)
        assign_role(session, layer, "exclude", self.exclusions.value)
        store_drawings(session, layer, clear=True)
        entry = session.entry(layer)
        study = session.study.edit(entry.name, use_grid=regions is None).with_marker(entry.marker, **self.settings())
        if entry.use_grid != (regions is None) or study.marker(entry.marker) != session.study.marker(entry.marker):
            session.study = study  # every open dock redraws
        return session.job(layer)

    def view_regions(self, job: SlideJob, most_um: float) -> Regions:
        """What is on screen of the slide, at most `most_um` across, for a preview."""
        box = in_view(self.viewer, self.source.value, round(most_um / (job.scanned.mpp or 0.5)))
        return Regions(items=(Region(name="view", geometry=box),))

    def lead(self) -> str:
        return f"job = {call('iso.prepared', self.source.value, Code('viewer'))}"

    def fail(self, error: Exception) -> None:
        """A new exclusion or control makes a batch stale. Fit it, and then do what was asked."""
        action, before, self.last_action = self.last_action, self.session.study, None
        if not (isinstance(error, NotFitted) and action):
            super().fail(error)
            return

        def done(study: Study) -> None:
            self.session.adopt(before, study)
            refresh_open(self.session)
            action()

        self.run(before.fitted, done)

    # Scoring

    def score(self, then: Callable[[], Any] | None = None) -> None:
        job, kind, folder = self.prepare(), self.kind, self.session.folder

        def work() -> list[Scores]:
            job.result(kind)
            return [job.scores(each, folder) for each in list(job.results)]

        def done(scores: list[Scores]) -> None:
            self.session.record(job, scores)
            self.say(f"Scored {job.name}.", *job.remarks)
            self.scored(job, job.result(kind))
            if then:
                then()

        self.run(work, done, [self.lead(), *self.python(), shown(Code("result"))])

    @property
    def result(self) -> Any:
        """The chosen slide's result, if it is in memory and not stale."""
        return self.session.result(name, self.kind) if (name := self.name) else None

    def record(self) -> Scores | None:
        name = self.name
        return next((each for each in self.session.study.scores if (each.slide, each.kind) == (name, self.kind)), None)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The current scores for each region, with blur flags, and for each case."""
        record = self.record()
        if not record or record.problem or not is_current(self.session.study, record):
            return {}
        table = with_blur(self.session.study, record)
        has_cases = "case" in table and table["case"].fillna("").astype(bool).any()
        tables = {"region": table, **({"case": self.case_table(table)} if has_cases else {})}
        pooled = self.kind in ("cells", "her2") and len(table) > 1
        return tables | ({"slide": pd.DataFrame([record.summary])} if pooled else {})

    def refresh(self, _: Any = None) -> None:
        record, tables = self.record(), self.tables()
        stale = record and not is_current(self.session.study, record)
        self.state.setText(
            "The scores are stale: something that they depend on has changed. Score again." if stale else ""
        )
        self.state.setVisible(bool(stale))
        self.body.rows.setRowVisible(self.per.native, len(tables) > 1)
        if tables and tuple(tables) != self.per.choices:
            with self.per.changed.blocked():
                self.per.choices = list(tables)
        per = self.per.value if self.per.value in tables else "region"
        self.table.set_table(tables.get(per), ("region", "case", "cores", *self.columns, "blurred", "note"))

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
        if not (tables := self.tables()):
            raise IsostainError("There are no current scores of this slide. Score it first.")
        if not (path := self.ask_save("Export the scores", f"{self.name} {self.kind}", FORMATS)):
            return
        job, per = self.session.job(self.source.value), self.per.value if self.per.value in tables else "region"
        lines = [self.lead(), *self.python()]
        if path.suffix.lower() == ".geojson":
            code = call("iso.write_geojson", Code(self.objects(None)[1]), path, overwrite=True)
            self.run(
                lambda: write_geojson(self.objects(job.result(self.kind))[0], path, True),
                self._exported,
                [*lines, code],
            )
        else:
            chosen = (
                tables[per] if path.suffix.lower() == ".csv" else {f"by {key}": each for key, each in tables.items()}
            )
            code = call("iso.write_table", Code(self.table_code(per)), path, overwrite=True)
            self.run(lambda: write_table(chosen, path, True), self._exported, [*lines, code])

    def _exported(self, path: Path) -> None:
        self.say(f"Wrote {path.name}.", "In QuPath: File > Import objects from file." * (path.suffix == ".geojson"))
