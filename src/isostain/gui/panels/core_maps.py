"""Importing a map of cases into the *TMA cores* dock, with a preview on the slide."""

from pathlib import Path
from typing import Any

from ...base.errors import IsostainError, Refusal
from ...base.sheets import read_sheets
from ...tma.map_files import CaseMap, read_map
from ...tma.maps import Placement, apply_map, fit_map, fitting_orientations
from ...tma.naming import listed
from ..controls.forms import Form, choice_box
from ..controls.grid_panel import GridPanel
from ..controls.script import Code, call
from ..controls.sections import ALERT, Section, text_label
from ..views.grid import CoreLayer

FILES = "Maps (*.csv *.tsv *.txt *.xlsx *.qpmap)"
USUAL = "the one with the map"


class MapImport(Section):
    """It shows only while a map is previewed. The cores get the IDs when the user applies it."""

    def __init__(self, panel: GridPanel) -> None:
        super().__init__()
        self.panel = panel
        self.form = Form(Placement)
        self.verdict = text_label()
        self.path: Path | None = None
        self.map: CaseMap | None = None
        self.tie: CoreLayer | None = None  # the layer that shows the preview
        self.worksheet = choice_box("Worksheet", "The sheet of the workbook that holds the map.", [USUAL])
        holds = [("case IDs", "case"), ("tissue types", "tissue")]
        self.holds = choice_box("Cells are", "What the cells of a map that is drawn as a grid hold.", holds)
        self.add(self.verdict, self.worksheet, self.form["orientation"])
        self.fold("More about the map", "For a map that does not fit as it is.").add(
            self.holds, *self.form.others("orientation")
        )
        self.row(
            panel.button("Apply map", "Give the cores the IDs that are previewed.", self.apply),
            panel.button("Discard", "Leave the cores as they were.", self.discard),
        )
        self.form.on_change(lambda: panel.guarded(self.preview))
        for box in (self.worksheet, self.holds):
            box.changed.connect(lambda: panel.guarded(self.read))
        self.setVisible(False)

    def hideEvent(self, _: Any) -> None:
        self._clear()  # IDs that were never applied must not stay on the slide when the dock closes

    def showEvent(self, _: Any) -> None:
        self.panel.guarded(self.preview)

    def choose(self) -> None:
        self.panel.needed_grid()
        if not (path := self.panel.ask_open("Import a map", FILES)):
            return
        titles = [each.title for each in read_sheets(path, None)]
        self.discard()
        with self.worksheet.changed.blocked():
            self.worksheet.choices = [USUAL, *titles]
            self.worksheet.value = USUAL
        self.rows.setRowVisible(self.worksheet.native, len(titles) > 1)
        self.path = path
        self.form.value = Placement()
        self.setVisible(True)
        self.read()

    @property
    def options(self) -> dict[str, str | None]:
        return {"worksheet": None if self.worksheet.value == USUAL else self.worksheet.value, "holds": self.holds.value}

    def read(self) -> None:
        if self.path:
            self.map = None
            self._clear()
            self.verdict.setText(self.path.name)
            self.map = read_map(self.path, **self.options)  # type: ignore[arg-type]
            self.preview()

    def preview(self) -> None:
        grid = self.panel.grid
        if not (self.map and grid):
            return
        self._clear()
        self.panel.say()
        with Refusal() as refusal:
            fit = fit_map(grid, self.map, self.form.value)
            self.tie = self.panel.tie()
            self.tie.show_preview(fit)
            self.tie.layer.visible = True
            fits = _advice(fitting_orientations(grid, self.map, self.form.value), len(fit.unlabelled))
            self.verdict.setText(" ".join([f"Preview of {self.map.name}.", *(fit.problems or [fits]), *fit.notes]))
            self.verdict.setStyleSheet(ALERT if fit.problems else "")
        if refusal.message:
            self.verdict.setText(refusal.message)

    def apply(self) -> None:
        if not self.map:
            raise IsostainError("No map has been read. Choose another worksheet or file.")
        name = self.map.name
        placement = self.form.value
        grid = apply_map(self.panel.needed_grid(), self.map, placement)
        line = call("iso.apply_map", Code("grid"), call("iso.read_map", self.path, **self.options), placement)
        self.discard()
        self.panel.put(grid, self.panel.lead(), f"grid = {line}")
        self.panel.say(f"Applied {name}.")

    def discard(self) -> None:
        self.path = self.map = None
        self._clear()
        self.setVisible(False)

    def _clear(self) -> None:
        if self.tie:
            self.tie.show_preview(None)
        self.tie = None


def _advice(fitting: dict[str, int], unlabelled: int) -> str:
    if better := [name for name, count in fitting.items() if count < unlabelled]:
        return f"Fewer cores lack an ID if the map is {listed(better, 'or')}."
    ways = list(fitting.values()).count(unlabelled)
    return f"It fits equally well in {ways} ways: check a core that you know." if ways > 1 else "Check the IDs."
