"""*Cells*: cells, their grades, and the scores of every marker but HER2."""

from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import shapely
from magicgui import widgets
from qtpy.QtCore import QTimer

from ...base.errors import IsostainError
from ...base.tables import write_table
from ...plots.cells import draw_dab, place_grades
from ...scoring.clinical.scores import MARKERS, NucleusScores, Scoring, score_counts
from ...scoring.nuclei.found import BY_DAB, Nuclei
from ...scoring.nuclei.grading import GRADES, Grading
from ...scoring.taught.graders import TITLES, Grader, train_grader
from ...slides.regions import spans_cases
from ...study.analyses.cells import CELLS
from ...study.job import SlideJob
from ...study.records import Marker
from ...study.staleness import found_from
from ..controls.dragging import Dragger
from ..controls.forms import Form, choice_box
from ..controls.marking import MarkingControls
from ..controls.plot_view import PlotView
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call, changed
from ..controls.sections import text_label
from ..controls.trainer import ClassTicks, Trainer
from ..controls.warm_up import label_colours, nucleus_kernels, warm_up
from ..showing import show
from ..views.cells import show_hot_spots, show_nuclei
from ..views.overlays import look_at
from .cell_agreement import AgreementSection
from .cell_finding import DetectorSection

PREVIEW_UM = 700
GRADE_LEGEND = "Blue is negative; yellow, orange and red are weak, moderate and strong."
OTHER = "other"
TIERS = tuple(f"percent_{name}" for name in GRADES[1:])
HOT_SPOT = ("hot_spot_y", "hot_spot_x", "hot_spot_radius")


class CellsPanel(ScoringPanel):
    kind = "cells"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Finds and grades nuclei. Set the thresholds once, on the target batch.")
        self.previewed: tuple[str, Nuclei] | None = None  # with the digest of what it was found from
        self.graded_with: Any = None  # the grader of the preview
        self.plotted: Any = None  # the outlines whose DAB the histogram shows
        self.adjusted = False
        self.timer = QTimer(self, singleShot=True, timeout=lambda: self.guarded(self._follow))
        fields = Scoring.model_fields
        self.marker_box = choice_box("Marker", fields["marker"].description or "", [*MARKERS, OTHER])
        self.classes = ClassTicks("The classes of nuclei to count. With none ticked, all are counted.", self.edited)
        self.grading = Form(Grading)
        self.scoring = Form(Scoring, ["least_cells", "hot_spot_cells", "compartment", "scale"])
        cutoff = fields["ki67_cutoff"]
        self.cutoff = widgets.FloatSpinBox(label=cutoff.title, tooltip=cutoff.description, max=100, step=1)
        self.cutoff.native.setSpecialValueText("5 and 30")
        self.cutoff.native.setKeyboardTracking(False)
        self.colouring = choice_box("Colour by", "What the outlines' colours show.", ["grade", "class"])
        self.headline = text_label()
        self.histogram = PlotView(self, "DAB of the nuclei", 130, "Drag a line to move its threshold.")
        self.dragger = Dragger(self.histogram, self._dragged, self.edited)

        self.body.add(self.marker_box, self.scoring["compartment"])
        self.body.rows.addRow("Count only", self.classes)
        self.finding = DetectorSection(self)
        self.body.fold("Thresholds and scores", "The thresholds as numbers, and how counts become scores.").add(
            *self.grading.others(), *self.scoring.others("compartment"), self.cutoff
        )
        self._add_grader()
        self.body.row(
            self.button("Preview", "Find and grade the nuclei in the middle of the view.", self.preview),
            self.button("Score", "Find and grade the nuclei of every region.", self.score),
        )
        self.body.add(self.histogram, self.headline, self.colouring)
        self.spot = self.button("Go to the hot spot", "Of the chosen row, or else of the slide.", self.go_to_hot_spot)
        self.listing = self.button("Export nuclei…", "A table with a row for each nucleus.", self.export_nuclei)
        self.add_results()
        self.body.row(self.spot, self.listing)
        self.agreement = AgreementSection(self, ("category", "percent_positive", "allred", "h_score"), points=True)
        for name in GRADES[1:]:
            self.grading[name].changed.connect(partial(self._typed, name))
        self.scoring.on_change(self.edited)
        self.grading["completeness"].changed.connect(self._completeness_typed)
        self.marker_box.changed.connect(self._marker_chosen)
        self.cutoff.changed.connect(self.edited)
        self.colouring.changed.connect(self._colouring_chosen)
        warm_up(label_colours, nucleus_kernels)

    def _add_grader(self) -> None:
        section = self.body.fold("Grade by examples", "Fit the CMYK rule or Fauzi's, in place of the DAB thresholds.")
        self.rule = choice_box(
            "Rule", "Fauzi's also judges texture, and is slower.", [(v, k) for k, v in TITLES.items()]
        )
        section.add(self.rule)
        self.marking = MarkingControls(self, section, "grades", (*GRADES, "positive"), editable=False)
        self.grader = Trainer(
            self,
            section,
            "grader",
            Grader,
            lambda: self.marking.training(train_grader, method=self.rule.value),
            lambda grader: f"Grades by {grader.title}.",
        )

    # Settings

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        own: dict[str, tuple[str, ...]] = {
            "Ki67": ("category", "hot_spot", "weighted_global"),
            "ER": ("allred", "category"),
            "PR": ("allred", "category"),
            "p53": TIERS,
            "density": ("density", "density_in_tumour", "density_in_stroma"),
            "PD-L1": ("tps", "cps"),
        }
        first = own.get(self.settings()["cells"].preset.scale, ())
        beside = "all_percent_positive" if self.classes.ticked else "tumour_percent_positive"
        return "cells", "percent_positive", beside, *first, "h_score", "ci_low", "ci_high"

    def settings(self) -> dict[str, Any]:
        cells = self.scoring.value.replace(classes=self.classes.ticked, ki67_cutoff=self.cutoff.value or None)
        if self.marker_box.value != OTHER or cells.marker in MARKERS:
            cells = cells.replace(marker=self.marker_box.value)
        return {"cells": cells, "grading": self.grading.value, "detection": self.finding.form.value}

    def _marker_chosen(self) -> None:
        """Thresholds that are still the last marker's own give way to the new marker's."""
        if self.grading.value == (self.marker_now.cells or Scoring()).preset.grading:
            self.grading.value = self.settings()["cells"].preset.grading
        self.edited()

    def _colouring_chosen(self) -> None:
        self._adjusted()
        nuclei = self._previewed_nuclei() or self._scored_nuclei()
        if self.colouring.value == "grade":
            self.say(GRADE_LEGEND)
        elif nuclei and nuclei.classed_by_network:
            self.say("Pink is tumour, green is stroma, and orange is a lymphocyte.")

    def _completeness_typed(self) -> None:
        self.plotted = None  # the histogram is of other values now
        self._adjusted()
        self.edited()

    def load_settings(self, marker: Marker) -> None:
        cells = marker.cells or Scoring()
        self.grading.value = marker.grading
        self.scoring.value = cells
        self.finding.form.value = marker.detection
        with self.marker_box.changed.blocked(), self.cutoff.changed.blocked():
            self.marker_box.value = cells.marker if cells.marker in MARKERS else OTHER
            self.cutoff.value = cells.ki67_cutoff or 0
        self.timer.start(0)

    def python(self, regions: str = "job.regions") -> list[str]:
        marker = self.marker_now
        grading = self.grading.value
        preset = self.settings()["cells"].preset
        options = self.finding.options() | {
            "grading": None if grading == preset.grading == Grading() else grading,
            "compartment": None if preset.compartment == "nucleus" else preset.compartment,
        }
        find = call("iso.find_nuclei", Code("job.slide"), Code(regions), profile=Code("job.profile"), **options)
        grader = ["nuclei = nuclei.regrade(iso.Grader.load(job.marker.grader.path))"] if marker.grader else []
        score = call("iso.score_nuclei", Code("nuclei"), **changed(self.settings()["cells"]))
        return [f"nuclei = {find}", *grader, f"result = {score}"]

    def objects(self, result: Any) -> tuple[Any, str]:
        return result and [result, result.nuclei], "[result, result.nuclei]"

    # Nuclei that need no detecting

    def _digest(self) -> str:
        study = self.session.study
        return found_from(study, study.entry(name), self.kind) if (name := self.name) else ""

    def _scored_nuclei(self) -> Nuclei | None:
        record = self.record()
        (_, result) = self.session.results.get((self.name or "", "cells"), ("", None))
        return result.nuclei if record and result and record.found_from == self._digest() else None

    def _previewed_nuclei(self) -> Nuclei | None:
        return self.previewed[1] if self.previewed and self.previewed[0] == self._digest() else None

    def prepare(self) -> SlideJob:
        job = super().prepare()
        if (nuclei := self._scored_nuclei()) is not None:
            job.objects[self.kind] = nuclei
        return job

    def source_changed(self) -> None:
        self.previewed = None
        self.timer.start(0)
        super().source_changed()

    def catch_up(self) -> None:
        if self._scored_nuclei() and not self.result and self.prepare().objects:  # regions may have been redrawn
            self.score()
        elif self.previewed and not self._previewed_nuclei():
            self.preview()
        elif (nuclei := self._previewed_nuclei()) and self.graded_with != self.marker_now.grader:
            job = self.session.job(self.source.value)
            self.run(lambda: CELLS.from_objects(job, nuclei), partial(self._show_preview, job))

    def preview(self) -> None:
        self.run_preview(PREVIEW_UM, self._show_preview)

    def _show_preview(self, job: SlideJob, scores: NucleusScores) -> None:
        self.previewed = (found_from(job.study, job.entry, self.kind), scores.nuclei)
        self.graded_with = job.marker.grader
        self.refresh()
        self._follow(reveal=True)
        show_hot_spots(job.slide, None, self.viewer)  # they are those of the nuclei that showed before
        self.say(GRADE_LEGEND, *job.remarks)

    def scored(self, job: SlideJob, result: NucleusScores) -> None:
        self.previewed = None
        if job.name != self.name:  # another slide was chosen meanwhile
            show(result, self.viewer)
            return
        self._follow(reveal=True)
        show_hot_spots(job.slide, result, self.viewer)

    def refresh(self, _: Any = None) -> None:
        super().refresh()
        wanted = (self.marker_now.cells or Scoring()).classes
        nuclei = self._previewed_nuclei() or self._scored_nuclei()
        classes = tuple(dict.fromkeys((*(nuclei.countable if nuclei else self.finding.classes), *wanted)))
        self.classes.offer(classes, wanted)
        for control in (self.classes, self.colouring.native):
            self.body.rows.setRowVisible(control, len(classes) > 1 or bool(wanted))
        record = self.record() if self.tables() else None
        self.spot.native.setVisible(bool(record and record.summary.get("hot_spot") is not None))
        self.listing.native.setVisible(record is not None)
        self.finding.refresh()
        self.grading["completeness"].enabled = (self.marker_now.cells or Scoring()).preset.compartment == "membrane"
        if (nuclei and nuclei.outlines) is not self.plotted:
            self.timer.start(0)

    # Thresholds

    def _dragged(self, name: str, dab: float, _: float) -> None:
        at = GRADES.index(name)
        grading = self.grading.value
        cuts = 0, grading.weak, grading.moderate, grading.strong, self.grading[name].max
        self.grading.value = grading.replace(**{name: round(float(np.clip(dab, cuts[at - 1], cuts[at + 1])), 3)})
        self._adjusted()

    def _adjusted(self) -> None:
        self.adjusted = True  # the outlines must show, even if a mask had hidden them
        self.timer.start(0)  # moves that arrive while they are drawn are merged

    def _typed(self, name: str, value: float) -> None:
        """A typed threshold pushes its neighbours along, so that the three can be entered in any order."""
        for other in GRADES[1:]:
            box = self.grading[other]
            limit = max if GRADES.index(other) > GRADES.index(name) else min
            with box.changed.blocked():
                box.value = limit(box.value, value)
        self._adjusted()
        self.edited()

    def _follow(self, reveal: bool = False) -> None:
        """Bring the histogram, the outlines and the headline up to the controls."""
        self.timer.stop()
        reveal = reveal or self.adjusted
        self.adjusted = False
        previewed = self._previewed_nuclei()
        marker = self.marker_now
        cells = self.settings()["cells"]
        nuclei = previewed or self._scored_nuclei()
        self.headline.setVisible(nuclei is not None)
        if nuclei is None:
            self.plotted = None
            self.histogram.plot(None)
            return
        nuclei = nuclei if marker.grader else nuclei.regrade(self.grading.value)
        counted = nuclei.of_classes(cells.classes) if cells.classes else ...
        fresh = nuclei.outlines is not self.plotted
        if marker.grader:
            self.histogram.plot(None)
        elif fresh or not self.dragger.held:
            self.histogram.plot(partial(draw_dab, nuclei.dab[counted], lambda: self.grading.value))
        else:
            place_grades(self.histogram.figure, self.grading.value)
            self.histogram.draw_idle()
        self.plotted = nuclei.outlines
        name = f"{nuclei.pixels().name} nuclei"
        layers = self.viewer.layers
        if reveal or (name in layers and layers[name].visible):
            show_nuclei(nuclei, self.viewer, self.colouring.value, cells.classes)
        self.headline.setText(f"{'Preview' if previewed else 'All regions'}: {_headline(nuclei, counted, cells)}")

    # Results

    def go_to_hot_spot(self) -> None:
        table = self.tables().get(self.per.value, pd.DataFrame()).reindex(columns=["hot_spot", *HOT_SPOT])
        spots = (table.iloc[self.table.selected] if self.table.selected else table).dropna()
        if spots.empty:
            raise IsostainError("This row has no hot spot: it has too few cells. Choose another.")
        percent, y, x, radius = spots.loc[spots.hot_spot.idxmax()]
        look_at(self.viewer, self.source.value, shapely.Point(x, y).buffer(radius))
        self.say(f"{percent:.1f} % of the nuclei in the green outline are positive.")

    def export_nuclei(self) -> None:
        self.needed_tables()
        self.check_todays_method()
        if path := self.ask_save("Export the nuclei", f"{self.name} nuclei", {"Table": ".csv", "Workbook": ".xlsx"}):
            job = self.session.job(self.source.value)
            code = call("iso.write_table", Code("nuclei"), path, True)
            script = [self.lead(), *self.python(), code]
            self.run(
                lambda: write_table(cast(NucleusScores, job.result("cells")).nuclei, path, True), self._exported, script
            )


def _headline(nuclei: Nuclei, counted: Any, cells: Scoring) -> str:
    row = score_counts(np.bincount(nuclei.grade[counted], minlength=len(GRADES)), cells).iloc[0]
    if not nuclei.profile.stain_set.has_chromogen:
        return f"{row.cells:,} nuclei. With no chromogen they are only counted."
    if not nuclei.profile.has_counterstain:
        return f"{row.positive:,} positive nuclei. With no counterstain, negative ones cannot be counted."
    if row.note:
        return f"{row.positive:,} of {row.cells:,} nuclei are positive; too few for a score."
    kind = "nuclei" if nuclei.compartment == "nucleus" else "cells"
    if cells.classes:
        kind = f"{' and '.join(cells.classes)} {kind}"
    parts = [f"{row.percent_positive:.1f} % of {row.cells:,} {kind} positive", f"H-score {row.h_score:.0f}"]
    if not spans_cases(nuclei.rows):
        if cells.preset.scale in ("ER", "PR"):
            parts.append(f"Allred {row.allred:.0f}")
        if row.category:
            parts.append(f"{cells.marker} {row.category}")
    text = f"{', '.join(parts)}."
    if not cells.classes and nuclei.tumour is not None and nuclei.tumour.sum() >= cells.least_cells:
        text += f" Tumour cells alone: {100 * np.mean(nuclei.grade[nuclei.tumour] > 0):.1f} %."
    if nuclei.graded_by != BY_DAB:
        text += f" Graded by {nuclei.graded_by}."
    return text
