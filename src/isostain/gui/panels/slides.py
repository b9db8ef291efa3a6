"""*Slides*: a folder, its marker, one pixel size and the cases. It is all that scoring needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from magicgui import widgets
from qtpy.QtWidgets import QComboBox, QSizePolicy

from ...base.errors import IsostainError, Refusal
from ...scoring.presets import PRESETS, preset_for
from ...study.folders import with_cases_from_names
from ...study.model import Study
from ...study.opening import renamed_marker
from ...study.records import Entry, Marker
from ..controls.forms import choice_box
from ..controls.pixel_size import PixelSize
from ..controls.script import STUDY, Code, shown
from ..controls.sections import text_label
from ..controls.tables import TableView
from ..controls.whole_study import WholeStudyPanel
from ..controls.window import confirmed
from ..views.study import close_slides
from ..workspace.status import counted
from .study_files import StudyFiles

OWN_CASE = "each slide on its own"
AS_GIVEN = "as they were given"
BY_PATTERN = "by a pattern"
CASE_PATTERNS = {
    "the name less its last part": r"^(.+)[ _-][^ _-]+$",
    "the first part of the name": r"^[^ _.-]+",
}


class SlidesPanel(WholeStudyPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "")
        self.files = StudyFiles(self)
        self.stated: dict[tuple[str, str], float | None] = {}  # each file's own pixel size, by name and fingerprint
        self.marker = QComboBox(editable=True, toolTip="It sets what is scored. Type the name of any other marker.")
        self.marker.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.marker.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.marker.addItems([each.name for each in PRESETS])
        self.pixel_size = PixelSize(self, self.set_pixel_size)
        self.size_note = text_label()
        choices = [OWN_CASE, *CASE_PATTERNS, BY_PATTERN, AS_GIVEN]
        self.cases = choice_box("Cases", "Slides of one case are pooled. The table shows the result.", choices)
        tooltip = "A regular expression. Its first group, or else its match, in a file's name is the case."
        self.pattern = widgets.LineEdit(label="Pattern", tooltip=tooltip)
        self.table = TableView("Click a slide to see it.", 8)
        self.body.row(
            self.button("Folder…", "Open a folder of slides, or of one folder a batch.", self.files.load_folders),
            self.button("Sheet…", "Open a sheet that lists slides, with their cases.", self.files.load_sheet),
            self.button("Saved study…", "Open a saved study.", self.files.open),
        )
        self.body.rows.addRow("Marker", self.marker)
        self.body.add(self.size_note, self.pixel_size, self.cases, self.pattern)
        self.body.add(self.button("Score", "Score every slide, then go to Review.", self.score), self.table)
        self.marker.textActivated.connect(lambda _: self.guarded(self.set_marker))
        self.marker.lineEdit().editingFinished.connect(lambda: self.guarded(self.set_marker))
        self.cases.native.activated.connect(lambda _: self.guarded(self.set_cases))
        self.pattern.native.editingFinished.connect(lambda: self.guarded(self.set_cases))
        self.table.picked.connect(lambda row: self.guarded(self.turn_to_slide, self.session.study.names[row]))
        self.refresh_when_shown()

    def take(self, paths: Sequence[Path]) -> None:
        self.files.take(paths)

    # What the controls show

    def _stated_size(self, entry: Entry) -> float | None:
        key = entry.name, entry.file.fingerprint
        if key not in self.stated:
            self.stated[key] = None
            with Refusal():  # scoring says why a slide cannot be opened
                self.stated[key] = self.session.study.open(entry.name).stated_mpp
        return self.stated[key]

    def refresh(self) -> None:
        study = self.session.study
        markers = study.marker_names
        self.marker.setEnabled(len(markers) <= 1)
        self.marker.setCurrentText(", ".join(markers))
        self.marker.lineEdit().setPlaceholderText("choose or type one")
        unsized = [each for each in study.slides if self._stated_size(each) is None]
        sizes = {each.mpp for each in unsized}
        self.pixel_size.show_size(sizes.pop() if len(sizes) == 1 else None)
        self.pixel_size.setVisible(bool(unsized))
        self.size_note.setText(f"{counted(len(unsized), 'file')} with no pixel size:")
        self.size_note.setVisible(bool(unsized))
        self._show_case_rule(study)
        rows = [(each.name, each.case, each.mpp or self._stated_size(each), each.batch) for each in study.slides]
        columns = ["slide", "case", "µm/px", "batch"]
        self.table.set_table(pd.DataFrame(rows, columns=columns), columns)

    def _show_case_rule(self, study: Study) -> None:
        """The choice follows the study, whose cases may have come from a sheet or another page."""
        if self.cases.value != BY_PATTERN:
            fitting = AS_GIVEN
            for rule in dict.fromkeys([self.cases.value, OWN_CASE]):
                with Refusal():
                    if rule != AS_GIVEN and self._with_cases(study, rule).slides == study.slides:
                        fitting = rule
                        break
            self.cases.value = fitting
        self.body.rows.setRowVisible(self.pattern.native, self.cases.value == BY_PATTERN)

    # Edits

    def _did_to_each(self, values: Mapping[str, object], field: str) -> None:
        loop = f"for name, value in {dict(values)!r}.items():"
        self.did(f"study = {STUDY}", loop, f"    study = study.edit(name, {field}=value)", shown(Code("study")))

    def set_marker(self) -> None:
        name = self.marker.currentText().strip()
        if self.marker.isEnabled() and name and self.session.study.marker_names != [name]:
            study = self.needed_study()
            old = study.marker(study.marker_names[0])
            is_tuned = old != Marker.named(old.name, target=old.target)
            if is_tuned and not confirmed(self, "Change the marker", "The old marker's settings will be lost. Go on?"):
                self.refresh()
                return
            self.session.study = renamed_marker(study, name)
            self._did_to_each(dict.fromkeys(study.names, name), "marker")
            self.say(f"{name} has no preset, so it is scored by area alone." if preset_for(name) is None else "")

    def set_pixel_size(self, mpp: float) -> None:
        """The slide in sight is opened again at its new scale, and fills the view as before."""
        study = self.needed_study()
        names = {each.name for each in study.slides if self._stated_size(each) is None}
        in_sight = [name for name in study.shown if name in names]
        close_slides(self.session, names)
        study = self.session.study
        slides = [each.replace(mpp=mpp) if each.name in names else each for each in study.slides]
        self.session.study = study.replace(slides=slides)
        self._did_to_each(dict.fromkeys(sorted(names), mpp), "mpp")
        self.say()
        if in_sight:
            self.turn_to_slide(in_sight[-1])

    def _pattern_of(self, rule: str) -> str:
        return self.pattern.value if rule == BY_PATTERN else CASE_PATTERNS.get(rule, "")

    def _with_cases(self, study: Study, rule: str) -> Study:
        study = study.replace(slides=[each.replace(case="") if each.case else each for each in study.slides])
        pattern = self._pattern_of(rule)
        return with_cases_from_names(study, pattern) if pattern else study

    def set_cases(self) -> None:
        rule = self.cases.value
        try:
            if rule != AS_GIVEN and (rule != BY_PATTERN or self.pattern.value):
                study = self._with_cases(self.needed_study(), rule)
                self.session.study = study
                self._did_to_each({each.name: each.case for each in study.slides}, "case")
                count = len({each.case or each.name for each in study.slides})
                self.say(f"{counted(len(study.slides), 'slide')} of {counted(count, 'case')}.")
        finally:
            self.refresh()

    def score(self) -> None:
        self.set_marker()
        study = self.needed_study()
        if "" in study.marker_names and len(study.marker_names) == 1:
            raise IsostainError("Choose the marker first. For an area score alone, type any other name.")
        if any(not each.mpp and not each.file.missing and self._stated_size(each) is None for each in study.slides):
            raise IsostainError(
                "Give the pixel size first: type it above, choose a microscope, or measure a scale bar."
            )
        self.score_all(lambda: self.session.page_wanted.emit("Review"))
