"""A dock's section that holds its results against a pathologist's."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from ...scoring.clinical.agreement import Agreement, point_agreement, score_agreement
from ...scoring.clinical.scores import NucleusScores
from ...scoring.nuclei.marks import as_marks
from ...slides.region_sources import as_regions
from ...study.examples import points_table
from ..controls.forms import choice_box, is_points_layer
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call
from ..controls.tables import TableView


class AgreementSection:
    """`columns` are the scores that a sheet may hold. With `points`, marked nuclei can be compared too."""

    def __init__(self, panel: ScoringPanel, columns: Sequence[str], points: bool = False) -> None:
        self.panel = panel
        self.section = panel.body.fold("Agreement with a pathologist", "Compare scores or points.")
        self.found: Agreement | None = None
        self.compared: Any = None  # the record of the scores
        self.column = choice_box("Score", "The sheet needs this column, and region (or case, for cases).", columns)
        self.summary = TableView("Kappa, precision, sensitivity and F1 run to 1.", 10)
        self.confusion = TableView("A row for each of the pathologist's calls, and a column for each of ours.")
        self.by_class = TableView("How often each side made a call, and how well ours agree.")
        tooltip = "Compare the table's rows with a CSV or XLSX sheet of scores."
        self.section.add(self.column, panel.button("Compare with a sheet…", tooltip, self.with_sheet))
        if points:
            tooltip = "Nuclei marked with their grade or class: a layer, or a CSV file of x, y and label."
            self.points = panel.picker("Points", tooltip, is_points_layer, [("a file…", None)])
            self.fields = panel.region_picker("Marked in", "all the regions", "Where every nucleus was marked.")
            compare = panel.button("Compare with points", "Pair each point with a nucleus.", self.with_points)
            self.section.add(self.points, self.fields, compare)
        self.section.add(self.summary, self.confusion, self.by_class)
        panel.follow(self._drop_stale)

    def _drop_stale(self) -> None:
        if not self.panel.tables() or self.panel.record() is not self.compared:
            self.show(None)

    def _run(self, work: Any, code: Code) -> None:
        panel = self.panel
        self.compared = self.panel.record()
        panel.run(work, self.show, [panel.lead(), *panel.python(), f"agreement = {code}"])

    def with_sheet(self) -> None:
        panel = self.panel
        tables = self.panel.needed_tables()
        column = self.column.value
        per = "case" if panel.per.value == "case" and "case" in tables else "region"
        if path := panel.ask_open("Open the pathologist's scores", "Sheets (*.csv *.xlsx *.tsv *.txt)"):
            code = call("iso.score_agreement", Code(f"job.tables({panel.kind!r})[{per!r}]"), path, column, per)
            self._run(partial(score_agreement, tables[per], path, column, per), code)

    def with_points(self) -> None:
        panel = self.panel
        _ = self.panel.needed_tables()
        given = self.points.value
        if given is None and not (given := panel.ask_open("Open the pathologist's points", "Points (*.csv)")):
            return
        job = panel.session.job(panel.source.value)
        slide = panel.slide_of(panel.source)
        marks = as_marks(given, slide, slide.shape)
        points = points_table(tuple(zip(*marks.points.T, marks.labels, strict=True)))
        fields = None if self.fields.value is None else as_regions(self.fields.value, slide)
        code = call("iso.point_agreement", Code("result.nuclei"), given, self.fields.value)
        self._run(lambda: point_agreement(cast(NucleusScores, job.result("cells")).nuclei, points, fields), code)

    def show(self, found: Agreement | None) -> None:
        self.found = found
        if found is None:
            for view in (self.summary, self.confusion, self.by_class):
                view.set_table(None)
            return
        figures = found.table.astype(object).rename(columns=lambda name: name.replace("_", " "))
        self.summary.set_table(figures.melt(var_name="figure").dropna())
        self.confusion.set_table(found.confusion.reset_index() if len(found.confusion) else None)
        self.by_class.set_table(found.by_class)
