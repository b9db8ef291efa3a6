"""*Study*: slides in batches, one target, and all of it saved, reopened or run unattended."""

from typing import Any

from magicgui import widgets
from qtpy.QtCore import QRegularExpression
from qtpy.QtGui import QRegularExpressionValidator

from ...base.errors import IsostainError
from ...slides.readers import SUFFIXES
from ...slides.sources import as_slide
from ...stains.fitting import ProfileSettings
from ...stains.matching import MatchSettings
from ...study.analyses import ANALYSES
from ...study.model import Study
from ...study.records import Entry
from ...tma.naming import listed
from ..controls.forms import Form, choice_box, is_drawing_layer, is_slide_layer
from ..controls.script import STUDY, Code, call, shown
from ..controls.sections import text_label
from ..controls.study_exports import StudyExports
from ..controls.tables import TableView
from ..controls.whole_study import WholeStudyPanel
from ..layers import FLIP_KEY
from ..views.drawings import assign_role, store_drawings
from ..views.study import MOST_OPENED, open_entry, refresh_open, reread, with_open_layers
from .study_files import StudyFiles


class StudyPanel(WholeStudyPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Optional: give slides their staining batch, to correct what the batch caused.")
        self.table = TableView("Select slides to edit them below. Double-click one to work on it.", 7)
        self.warning = text_label()
        self.batch = widgets.LineEdit(label="Batch", tooltip="The staining run or scanner of the selected slides.")
        self.marker = widgets.LineEdit(label="Marker", tooltip="Ki67, ER, PR, p53 and HER2 bring their own scores.")
        self.case = widgets.LineEdit(
            label="Case", tooltip="The case of the selected slides. TMA cores get theirs from a map."
        )
        self.control = widgets.CheckBox(
            text="Section of the reference block", tooltip=MatchSettings.model_fields["controls"].description
        )
        self.reference = self.picker(
            "Reference piece",
            "Shapes around a piece of the reference block on the selected slide.",
            is_drawing_layer,
            [("none", None)],
        )
        self.plane = widgets.LineEdit(label="Focal plane", tooltip="For slides scanned at several depths; from 0.")
        self.plane.native.setPlaceholderText("marked or middle")
        self.plane.native.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,4}")))
        self.icc = widgets.CheckBox(
            text="Apply ICC profiles",
            tooltip="Convert the colours to sRGB, as the scanner's viewer does. It holds for the whole batch.",
        )
        self.target = choice_box("Target batch", "The batch whose colours all others get.", self._batches)
        self.profiling = Form(ProfileSettings)
        self.matching = Form(MatchSettings, ["fit"])
        self.tma = widgets.CheckBox(
            text="All slides are TMAs", tooltip="Find and score cores on every slide, not only on controls."
        )
        self.write_slides = widgets.CheckBox(
            text="Run writes normalised slides", value=True, tooltip="Scores do not need them."
        )
        tooltip = "Whether Run all does this for the marker. Its own dock has the settings."
        switched = (each for each in ANALYSES.values() if each.switch)
        self.analyses = {each.name: widgets.CheckBox(text=each.switch, tooltip=tooltip) for each in switched}
        button = self.button
        files = StudyFiles(self)
        self.body.row(
            button("Add open slides", "Add the slides that are open in the viewer.", self.add_layers),
            button(
                "Sheet…",
                "Load a slide sheet with a column of slides, and any of batch, control, marker and case.",
                files.load_sheet,
            ),
            button("Folders…", "Load a folder of slides, or of one folder a batch.", files.load_folders),
        )
        self.body.add(self.table, self.warning, self.batch, self.marker, self.control)
        more = self.body.fold("More for the selected slides", "Case, reference piece, focal plane, ICC and files.")
        more.add(self.case, self.reference, self.plane, self.icc)
        more.row(
            button("Locate…", "Point the selected slide to its file again.", self.locate),
            button("Remove", "Take the selected slides out of the study. Their files stay.", self.remove),
        )
        self.body.add(self.target)
        self.body.fold().add(
            *self.profiling.others(), *self.matching.others(), self.tma, *self.analyses.values(), self.write_slides
        )
        self.body.row(
            button("Normalise batches", "Profile and match the batches that are new or stale.", self.fit),
            button("Side by side", f"All batches, one camera. {FLIP_KEY} flips before and after.", self.side_by_side),
            button("Batch QC", "Open the dock that shows whether the batches differ, and how.", self.open_qc),
        )
        self.body.row(
            button("Run all…", "Normalise and score every slide; write the slides, tables and report.", self.run_all),
            button("Export scores…", "Write the current scores of all slides.", self.export),
        )
        self.body.row(
            button("Open study…", "Open a saved study with its layers.", files.open),
            button("Save study…", "Save batches, transforms, drawings, thresholds and scores.", files.save),
        )
        for field, box in (("batch", self.batch), ("marker", self.marker), ("case", self.case)):
            box.native.editingFinished.connect(lambda field=field, box=box: self._typed(field, box))
        self.control.native.clicked.connect(lambda: self.guarded(lambda: self.edit(control=self.control.value)))
        self.reference.widget.native.activated.connect(lambda: self.guarded(self._set_reference))
        self.plane.native.editingFinished.connect(lambda: self.guarded(self._set_plane))
        self.icc.native.clicked.connect(lambda: self.guarded(self._set_icc))
        self.target.native.activated.connect(lambda: self.guarded(self.set_target))
        for form in (self.profiling, self.matching):
            form.on_change(lambda: self.guarded(self._store_settings))
        for box in (self.tma, *self.analyses.values()):
            box.native.clicked.connect(lambda: self.guarded(self._store_settings))
        self.table.selectionModel().selectionChanged.connect(self._show_selected)
        self.table.doubleClicked.connect(lambda: self.guarded(lambda: self.turn_to_slide(self._selected()[0].name)))
        self.listen(self.session.changed, self.refresh)
        self.refresh()

    def _batches(self, _: Any = None) -> list[str]:
        return ["", *dict.fromkeys(name for _, name in self.session.study.groups)]

    def _selected(self) -> list[Entry]:
        if not self.table.selected:
            raise IsostainError("No slide is selected. Click one or more in the table.")
        return [self.session.study.slides[row] for row in self.table.selected]

    def refresh(self) -> None:
        study = self.session.study
        names = self.table.source.frame.get("slide", {})
        selected = {names[row] for row in self.table.selected}
        table = study.table
        self.table.set_table(table, ("slide", "batch", "marker", "control", "state", "case"))
        self.table.select([row for row, name in enumerate(table.slide) if name in selected])
        missing = study.missing
        self.warning.setText(f"Missing: {listed(missing)}. Select one and click Locate." if missing else "")
        self.warning.setVisible(bool(missing))
        self.target.reset_choices()
        self._show_selected()

    def _show_selected(self, *_: Any) -> None:
        study = self.session.study
        rows = self.table.selected
        entries = [study.slides[row] for row in rows if row < len(study.slides)]
        for field, box in (("batch", self.batch), ("marker", self.marker), ("case", self.case)):
            values = {getattr(each, field) for each in entries}
            box.value = values.pop() if len(values) == 1 else ""
            box.enabled = bool(entries)
            box.native.setPlaceholderText("several" if len(values) > 1 else "" if entries else "select slides above")
        self.control.value = bool(entries) and all(e.control for e in entries)
        self.control.enabled = bool(entries)
        self.icc.value = bool(entries) and all(each.icc for each in entries)
        self.plane.value = str(entries[0].plane) if entries and entries[0].plane is not None else ""
        self.icc.enabled = self.plane.enabled = bool(entries)
        marker = study.marker(self._markers()[0])
        self.target.value = marker.target if marker.target in self.target.choices else ""
        self.profiling.value = ProfileSettings(stains=marker.stains, method=marker.method)
        self.matching.value = MatchSettings(fit=marker.fit)
        self.tma.value = marker.tma
        for name, box in self.analyses.items():
            box.value = ANALYSES[name].settings(marker) is not None

    def _markers(self) -> list[str]:
        """Those of the selected slides, or else all."""
        slides = self.session.study.slides
        chosen = [slides[row] for row in self.table.selected if row < len(slides)] or slides
        return list(dict.fromkeys(each.marker for each in chosen)) or [""]

    def _typed(self, field: str, box: Any) -> None:
        if box.native.isModified():
            box.native.setModified(False)
            self.guarded(lambda: self.edit(**{field: box.value.strip()}))

    def edit(self, **fields: Any) -> None:
        study = self.session.study
        line = STUDY
        for entry in self._selected():
            study = study.edit(entry.name, **fields)
            line = call(f"{line}.edit", entry.name, **fields)
        self._put(study, line)

    def _set_plane(self) -> None:
        if self.plane.native.isModified():
            self.plane.native.setModified(False)
            self._read_again(self._selected(), plane=int(self.plane.value) if self.plane.value else None)

    def _set_icc(self) -> None:
        chosen = self._selected()
        groups = self.session.study.groups
        mates = [mate for entry in chosen for mate in groups.get((entry.marker, entry.batch), [entry])]
        self._read_again(list({each.name: each for each in mates}.values()), icc=self.icc.value)

    def _read_again(self, entries: list[Entry], **choice: Any) -> None:
        """A choice that a slide does not allow changes nothing."""
        study = self.session.study
        line = STUDY
        for entry in entries:
            study = study.edit(entry.name, **choice)
            line = call(f"{line}.edit", entry.name, **choice)
        try:
            for entry in self._selected():
                study.open(entry.name)
            self._put(study, line)
        finally:
            self._show_selected()
        for entry in entries:
            reread(self.session, entry.name)

    def _put(self, study: Study, line: str) -> None:
        for marker, name in study.groups:  # the first batch is the target until another is chosen
            if (marker, study.marker(marker).target) not in study.groups:
                study = study.with_target(name, marker)
                line = call(f"{line}.with_target", name, marker)
        self.session.study = study
        self.did(shown(Code(line)))
        self.say(_next_step(study))

    def set_target(self) -> None:
        if self.target.value:
            self.did(shown(call(f"{STUDY}.with_target", self.target.value)))
            self.session.study = self.session.study.with_target(self.target.value)

    def _store_settings(self) -> None:
        """Only what was changed reaches the markers, for the controls show the first of them."""
        study = self.session.study
        shown_marker = study.marker(self._markers()[0])
        fields = {**dict(self.profiling.value), "fit": self.matching.value.fit, "tma": self.tma.value}
        changes = {key: value for key, value in fields.items() if value != getattr(shown_marker, key)}
        for name in self._markers():
            study = study.with_marker(name, **changes)
            for kind, box in self.analyses.items():
                analysis = ANALYSES[kind]
                if box.value != (analysis.settings(shown_marker) is not None):
                    study = study.with_marker(name, **analysis.switched(study.marker(name), box.value))
        self.session.study = study

    def _set_reference(self) -> None:
        name = self._selected()[0].name
        shapes = self.reference.value
        layer = open_entry(self.session, name)
        assign_role(self.session, layer, "reference", shapes)
        store_drawings(self.session, layer)

    def add_layers(self) -> None:
        layers = [layer for layer in self.viewer.layers if is_slide_layer(layer)]
        if not layers:
            raise IsostainError("No slide is open. Drop some on the viewer, or load a sheet.")
        scans: dict[tuple[str, object], None] = {}
        for layer in layers:
            if not as_slide(layer).path:
                raise IsostainError(
                    f"{layer.name} is not a file, so a study could not reopen it. Save it and open that."
                )
            entry = self.session.entry(layer)
            scans[entry.file.path, entry.scene] = None
        self.did(
            f"study = {STUDY}",
            "known = [(each.file.path, each.scene) for each in study.slides]",
            f"for path, scene in {list(scans)!r}:",
            "    if (path, scene) not in known:",
            "        study = study.add(path, scene=scene)",
            shown(Code("study")),
        )
        self.say(_next_step(self.session.study))

    def locate(self) -> None:
        name = self._selected()[0].name
        if path := self.ask_open(f"Locate {name}", f"Slides ({' '.join(f'*{each}' for each in SUFFIXES)})"):
            self.session.study = self.session.study.locate(name, path)
            self.turn_to_slide(name)
            self.did(shown(call(f"{STUDY}.locate", name, path)))

    def remove(self) -> None:
        study = self.session.study
        line = STUDY
        for entry in self._selected():
            study = study.remove(entry.name)
            line = call(f"{line}.remove", entry.name)
        self._put(study, line)

    def _ready(self) -> Study:
        if not with_open_layers(self.session).groups:
            raise IsostainError("No slide has a batch yet. Select slides in the table, and type their batch.")
        return self.session.study

    def fit(self, then: Any = None) -> None:
        before = self._ready()

        def done(study: Study) -> None:
            self.session.adopt(before, study)
            refresh_open(self.session)
            problems = [
                f"{each.name}: {each.problem}"
                for each in study.batches
                if each.problem and (each.marker, each.name) in study.groups
            ]
            self.say(*problems or ["The batches are matched. Batch QC shows how well."], error=bool(problems))
            if then:
                then()

        self.run(before.fitted, done, [shown(Code(f"{STUDY}.fitted()"))])

    def side_by_side(self) -> None:
        if self.ended_layout():
            return

        def show_batches() -> None:
            study = self.session.study
            marker = self._markers()[0]
            names = sorted(
                (name for each, name in study.groups if each == marker),
                key=lambda name: name != study.marker(marker).target,
            )
            firsts = [study.profiled_slides(study.batch(name, marker))[0] for name in names]
            self.lay_out(
                [open_entry(self.session, each.name) for each in firsts if not each.file.missing][: MOST_OPENED + 1],
            )

        self.fit(show_batches)

    def run_all(self) -> None:
        StudyExports(self).run_all(self.write_slides.value)

    def export(self) -> None:
        StudyExports(self).tables()

    def open_qc(self) -> None:
        self.viewer.window.add_plugin_dock_widget("napari-isostain", "Batch QC")


def _next_step(study: Study) -> str:
    if not all(each.batch for each in study.slides):
        return "Select slides in the table, and type their marker and batch. With no batch, each is measured alone."
    if bare := [name for (_, name), group in study.groups.items() if not any(each.is_control for each in group)]:
        return f"No control is ticked in {', '.join(bare[:5])}. Without one, only colours are matched."
    return "Next, click Batch QC, and then Compare."
