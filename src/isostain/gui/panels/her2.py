"""*HER2*: membranes, and the grade that they lead to."""

from functools import partial
from typing import Any

from ...base.errors import IsostainError
from ...scoring.her2.corrected import corrected_her2
from ...scoring.her2.model import Her2Model, train_her2
from ...scoring.her2.rules import CLASSES, PERCENTS, Her2Settings
from ...scoring.her2.scores import Her2Scores
from ...slides.regions import Region, Regions
from ...study.job import SlideJob
from ...study.records import Marker
from ...study.staleness import inputs_of
from ..controls.forms import Form
from ..controls.marking import MarkingControls
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call, changed
from ..controls.sections import text_label
from ..controls.trainer import Trainer
from ..controls.warm_up import label_colours, membrane_kernels, warm_up
from ..showing import show
from .cell_agreement import AgreementSection

PREVIEW_UM = 500
LEGEND = "Blue membranes are faint, cyan weak to moderate, and magenta intense."


class Her2Panel(ScoringPanel):
    kind = "her2"
    columns = ("score", "category", "cells", "all_cells_score", "grade_min", "grade_max", *PERCENTS[::-1], "reason")
    unsaved_layer = "A study keeps these scores, but not the membranes. Click Score to see them again."

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(
            napari_viewer, "Grades HER2 membranes from 0 to 3+. Leave carcinoma in situ out of the regions."
        )
        self.form = Form(Her2Settings)
        self.headline = text_label()
        self.previewed: tuple[str, Her2Scores] | None = None  # with the digest of its inputs
        self.found: tuple[SlideJob, Her2Scores] | None = None  # the last scores, whose cells may be graded again
        self.body.add(*self.form.pick("variant", "biopsy", "count"))
        self.body.fold("Thresholds", "What counts as faint, moderate and intense.").add(
            *self.form.others("variant", "biopsy", "count")
        )
        self.body.row(
            self.button("Preview", "Grade the middle of the view.", self.preview),
            self.button("Score", "Grade every region.", self.score),
        )
        self.body.add(self.headline)
        self.add_results()
        section = self.body.fold("Teach from graded regions", "Train a random forest to grade as you do.")
        self.marking = MarkingControls(self, section, "her2", ("0", "1+", "2+", "3+"), editable=False)
        tooltip = "Add the regions that are chosen in the table as examples of this grade."
        section.add(self.button("Add the chosen rows", tooltip, self.add_rows))
        self.trainer = Trainer(
            self,
            section,
            "her2_model",
            Her2Model,
            partial(self.marking.training, train_her2),
            lambda model: f"Cross-validated quadratic kappa {model.kappa:.2f}, on {len(model.grades)} regions.",
            lambda model: {"her2": model.settings} if model else {},
        )
        self.agreement = AgreementSection(self, ("grade", "category"))
        self.form.on_change(self._changed)
        self.table.picked.connect(self._explain)
        warm_up(label_colours, membrane_kernels)

    def _changed(self) -> None:
        if self.form["variant"].value == "breast":
            with self.form["biopsy"].changed.blocked():
                self.form["biopsy"].value = False
        self.edited()

    def settings(self) -> dict[str, Any]:
        return {"her2": self.form.value}

    def load_settings(self, marker: Marker) -> None:
        self.form.value = marker.her2 or Her2Settings()
        self.form["biopsy"].native.setVisible(self.form["variant"].value == "gastric")
        for widget in self.form.others("least_cells"):  # a model keeps the settings that it was taught with
            widget.enabled = not marker.her2_model

    def python(self, regions: str = "job.regions") -> list[str]:
        score = call(
            "iso.score_her2",
            Code("job.slide"),
            Code(regions),
            profile=Code("job.profile"),
            settings=self.form.value if changed(self.form.value) else None,
            model=self.marker_now.her2_model and Code("job.marker.her2_model.path"),
        )
        return [f"result = {score}"]

    def preview(self) -> None:
        self.run_preview(PREVIEW_UM, self._show_preview)

    def _show_preview(self, job: SlideJob, scores: Her2Scores) -> None:
        self.previewed = inputs_of(job.study, job.entry, "her2"), scores
        show(scores, self.viewer)
        self.refresh()
        self.say(LEGEND, *job.remarks)

    def scored(self, job: SlideJob, result: Her2Scores) -> None:
        self.previewed = None
        self.found = job, result
        show(result, self.viewer)
        self.refresh()
        self.say(self.message.text(), LEGEND)

    def prepare(self) -> SlideJob:
        job = super().prepare()
        if "her2" not in job.results and (regraded := self._regraded(job)):
            job.results["her2"] = corrected_her2(regraded, job.entry.corrections.get("her2", ()))
        return job

    def _regraded(self, job: SlideJob) -> Her2Scores | None:
        """The last scores under the marker's settings, if the same cells would be found again."""
        if not self.found or self.found[0].name != job.name or not job.marker.her2:
            return None
        before, scores = self.found
        wanted = job.marker.her2
        model = job.marker.her2_model
        then = job.study.with_marker(job.marker.name, her2=before.marker.her2, her2_model=before.marker.her2_model)
        same = inputs_of(then, job.entry, "her2") == inputs_of(before.study, before.entry, "her2")
        taught = Her2Model.load(model.path) if model else None
        if same and scores.has_cells_for(wanted, taught):
            return scores.regrade(taught, **dict(wanted))
        return None

    def catch_up(self) -> None:
        if self.previewed and self.previewed[0] != self._inputs():
            self.preview()
        elif self.found and not self.result and "her2" in self.prepare().results:
            self.score()

    def _inputs(self) -> str:
        study = self.session.study
        return inputs_of(study, study.entry(name), "her2") if (name := self.name) else ""

    def source_changed(self) -> None:
        self.previewed = None
        super().source_changed()

    def refresh(self, _: Any = None) -> None:
        super().refresh()
        record = self.record()
        if self.previewed and self.previewed[0] == self._inputs():
            self.headline.setText(_explained("Preview", self.previewed[1].overall.iloc[0]))
        else:
            self.headline.setText(_explained("All regions", record.summary) if record and self.tables() else "")
        self.headline.setVisible(bool(self.headline.text()))

    def _explain(self, row: int) -> None:
        if self.per.value == "region":
            scores = self.tables()["region"].iloc[row]
            self.headline.setText(_explained(scores.region, scores))

    def add_rows(self) -> None:
        if self.per.value != "region" or not self.table.selected:
            raise IsostainError("No region is chosen. Score the slide, and choose rows of its table of regions.")
        job = self.session.job(self.source.value)
        grade = self.marking.chosen
        rows = job.drawn.rows(job.scanned)
        chosen = [Region(name=grade, geometry=rows[row].geometry) for row in self.table.selected]
        self.marking.add(Regions(items=tuple(chosen)))
        self.say(f"Added {len(chosen)} as {grade}.")


def _explained(what: str, row: Any) -> str:
    if row["note"]:
        return f"{what}: no grade; {row['note']}."
    shares = ", ".join(f"{row[f'{name}_percent']:.1f} % {name}" for name in CLASSES[::-1])
    counted = str(row.get("counted") or "cells").removeprefix("all ")
    return f"{what}: {row['score']}, {row['category']}, by {row['reason']}.\nOf {row['cells']:,} {counted}: {shares}."
