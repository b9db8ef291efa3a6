"""The part of the *Focus* dock that compares scans."""

from typing import Any

import pandas as pd

from ...base.errors import IsostainError
from ...base.tables import write_table
from ...focus.blur import FocusSettings
from ...focus.pairs import PairStudy, compare_pairs
from ...focus.rescans import ScanComparison, compare_scans
from ..controls.forms import Form, choice_box
from ..controls.panel import Panel
from ..controls.script import Code, call, changed, shown
from ..controls.sections import Section, text_label
from ..controls.tables import TableView
from ..views.focus import hide_maps, show_comparison, show_difference
from ..views.side_by_side import side_by_side

MAPS = [("colour difference", "colour"), ("blur added by the second", "blur"), ("nothing", "")]


class Rescans(Section):
    def __init__(self, panel: Panel, settings: Form[FocusSettings]) -> None:
        super().__init__()
        self.panel = panel
        self.settings = settings
        self.lines: list[str] = []
        self.result: ScanComparison | PairStudy | None = None
        self.first = panel.picker("First scan", "One scan of a glass slide.")
        self.second = panel.picker("Second scan", "Another scan of the same glass slide.")
        if layers := self.first.layers:
            self.first.value = layers[0]
            self.second.value = layers[-1]
        self.map = choice_box("Show", "The map that lies over the first scan.", MAPS)
        self.summary = text_label()
        self.counts = TableView("How many pairs had each first result (rows) and second result (columns).")
        self.figures = TableView("L1 is 0 for equal histograms and 2 for disjoint ones. p is Mann–Whitney's.")
        self.add(self.first, self.second)
        self.row(
            panel.button("Compare", "Line up the scans, and compare their colour and blur.", self.compare),
            panel.button("One view", "End the side-by-side view.", lambda: side_by_side(None, panel.viewer)),
        )
        self.add(self.map, self.summary, self.counts, self.figures)
        self.row(
            panel.button("Sheet of pairs…", "Columns: first, second, first_result, second_result.", self.study_pairs),
            panel.button("Save figures…", "Write the last comparison as a workbook or CSV.", self.export),
        )
        self.map.changed.connect(lambda: panel.guarded(self._show_map))

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name, value in changed(self.settings.value).items() if name in ("method", "quick")}

    def compare(self) -> None:
        panel = self.panel
        layers = (self.first.value, self.second.value)
        options = self.options
        slides = panel.slide_of(self.first), panel.slide_of(self.second)
        if layers[0] is layers[1]:
            raise IsostainError("Both scans are the same layer. Open the other scan, and choose it as the second.")
        lines = [f"result = {call('iso.compare_scans', *layers, **options)}"]

        def done(result: ScanComparison) -> None:
            row = result.table.iloc[0]
            names = {f"l1_{name}": f"L1 distance, {name}" for name in ("red", "green", "blue")}
            unit = next((f" ({each.unit})" for each in result.focus if each), "")
            names |= {f"blur_{name}": f"blur of the {name}{unit}" for name in ("first", "second")}
            figures = pd.DataFrame({"measure": list(names.values()), "value": row[list(names)].to_numpy(float)})
            self._report(result, lines, f"There is {row.note}." if row.note else "", None, figures)
            show_comparison(result, panel.viewer)
            self._show_map()

        panel.run(lambda: compare_scans(*slides, **options), done, [*lines, shown(Code("result"))])

    def _show_map(self) -> None:
        if isinstance(self.result, ScanComparison):
            if self.map.value:
                show_difference(self.result, self.panel.viewer, self.map.value)
            else:
                hide_maps(self.panel.viewer, "difference")

    def study_pairs(self) -> None:
        if not (path := self.panel.ask_open("Open a sheet of pairs", "Sheets (*.csv *.tsv *.xlsx)")):
            return
        options = self.options
        lines = [f"result = {call('iso.compare_pairs', path, **options)}"]

        def done(result: PairStudy) -> None:
            tests = result.tests[["measure", "median_flipped", "median_unflipped", "p"]]
            tests = tests.set_axis(["median of", "flipped", "unflipped", "p"], axis=1)
            self._report(result, lines, result.summary, result.sheets["concordance"], tests)

        self.panel.run(lambda: compare_pairs(path, **options), done, lines)

    def _report(self, result: Any, lines: list[str], text: str, counts: Any, figures: pd.DataFrame) -> None:
        self.result = result
        self.lines = lines
        self.summary.setText(text)
        self.counts.set_table(counts)
        self.figures.set_table(figures)

    def export(self) -> None:
        if self.result is None:
            raise IsostainError("Nothing has been compared. Compare two scans, or a sheet of pairs.")
        if path := self.panel.ask_save("Save the comparison", "rescans", {"Workbook": ".xlsx", "Table": ".csv"}):
            sheets = getattr(self.result, "sheets", None) if path.suffix.lower() == ".xlsx" else None
            write_table(sheets or self.result, path, True)
            written = Code("result.sheets" if sheets else "result")
            self.panel.did(*self.lines, call("iso.write_table", written, path, overwrite=True))
            self.panel.say(f"Wrote {path.name}.")
