"""*Area scores*: LI and QS, with thresholds set on the pixel cloud."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QTimer

from ...plots.cloud import draw_thresholds, place_thresholds
from ...plots.scores import draw_array
from ...scoring.area.scores import PixelRule, Thresholds
from ...slides.regions import Region
from ...stains.fitting import sample_of
from ...stains.tissue import UsableTissue
from ...study.job import SlideJob
from ...study.records import Marker
from ...study.staleness import inputs_of
from ..controls.dragging import Dragger
from ..controls.forms import Form, choice_box
from ..controls.plot_view import PlotView
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call, code, shown
from ..controls.warm_up import label_colours, warm_up
from ..showing import show
from ..views.area import TOP, show_mask, show_region_scores
from ..views.overlays import hide_fills


class AreaPanel(ScoringPanel):
    kind = "area"
    columns = ("li", "qs", "tissue_mm2")

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Scores the DAB-positive area. Set the thresholds once, on the target batch.")
        self.form = Form(Thresholds)
        self.previewed: tuple[SlideJob, list[Region], PixelRule] | None = None
        self.cloud = PlotView(self, "Thresholds", 190, "Drag a line to move its threshold. The mask follows.")
        self.dragger = Dragger(self.cloud, self._dragged, self._store)
        self.timer = QTimer(self, singleShot=True, timeout=lambda: self.guarded(self._follow))
        self.array = PlotView(self, "Array", 170, "The LI of each core, in its row and column.")
        self.colouring = choice_box(
            "Colour cores by", "Shade each core or region by its score.", [("nothing", ""), ("LI", "li"), ("QS", "qs")]
        )
        self.body.add(self.form["mode"])
        self.body.fold("Thresholds", "The thresholds as numbers.").add(*self.form.others("mode"))
        self.body.row(
            self.button("Set thresholds", "Show the pixel cloud, and a mask that follows its lines.", self.preview),
            self.button("Score", "Score every region from full-resolution pixels.", self.score),
        )
        self.body.add(self.cloud)
        self.form.on_change(self._typed)
        self.colouring.changed.connect(lambda: self.guarded(self._colour))
        self.add_results(self.colouring, self.array)
        warm_up(label_colours)

    def settings(self) -> dict[str, Any]:
        return {"thresholds": self.form.value}

    def load_settings(self, marker: Marker) -> None:
        if self.form.value != marker.thresholds:
            self.form.value = marker.thresholds
            self.timer.start(0)

    def python(self, regions: str = "job.regions") -> list[str]:
        return [f"result = iso.score_area(job.slide, {regions}, job.profile, {code(self.form.value)})"]

    def refresh(self, _: Any = None) -> None:
        super().refresh()
        if self.previewed and not self._holds(self.previewed[0]):
            self.previewed = None
            self.cloud.plot(None)
        table = self.tables().get("region")
        self.body.rows.setRowVisible(self.colouring.native, table is not None and len(table) > 1)
        self.array.plot(partial(draw_array, {"": table}, "li") if table is not None and "row" in table else None)

    def _holds(self, job: SlideJob) -> bool:
        """Whether a job had the pixels and regions that the chosen slide has now."""
        then = job.study.with_marker(job.marker.name, thresholds=self.marker_now.thresholds)
        entry = self.entry if self.name == job.name else None
        return entry is not None and inputs_of(then, job.entry, "area") == inputs_of(self.session.study, entry, "area")

    def preview(self) -> None:
        job = self.prepare()

        def work() -> tuple[np.ndarray, list[Region], PixelRule]:
            survey = UsableTissue(job.slide, job.regions)
            pixels = sample_of(job.slide, job.regions, job.profile).held_out_pixels
            return pixels, survey.rows, PixelRule(job.profile, job.marker.thresholds)

        self.run(work, partial(self._show_preview, job), [self.lead(), *self.python(), shown(Code("result"))])

    def _show_preview(self, job: SlideJob, found: tuple[np.ndarray, list[Region], PixelRule]) -> None:
        pixels, rows, rule = found
        self.session.record(job, [])
        if not self._holds(job):
            return
        self.previewed = job, rows, rule
        self.cloud.plot(partial(draw_thresholds, rule.profile, pixels, lambda: self.form.value))
        self._follow()
        self.say(
            "Red is positive, blue negative nuclei, yellow other tissue. Zoom in to judge: scores use full resolution."
        )

    def scored(self, job: SlideJob, result: Any) -> None:
        self.previewed = (job, result.rows, result.rule) if self._holds(job) else None
        show(result, self.viewer)
        self._colour()

    def _dragged(self, name: str, blue: float, brown: float) -> None:
        value = {"dab": brown, "haematoxylin": blue, "factor": brown / max(blue, 1e-3)}[name]
        box = self.form[name]
        with box.changed.blocked():
            box.value = float(np.clip(value, box.min, box.max))
        self.timer.start(0)  # moves that arrive while the mask is drawn are merged

    def _typed(self) -> None:
        self.timer.start(0)
        self.guarded(self._store)

    def _store(self) -> None:
        self.set_marker(**self.settings())
        self.did(call("iso.edit_marker", self.marker_now.name, Code("viewer"), **self.settings()))

    def _follow(self) -> None:
        if self.previewed:
            job, rows, rule = self.previewed
            show_mask(job.slide, rows, dataclasses.replace(rule, thresholds=self.form.value), self.viewer)
        if self.cloud.drawing:
            place_thresholds(self.cloud.figure, self.form.value)
            self.cloud.draw_idle()

    def _colour(self) -> None:
        result = self.result
        measure = self.colouring.value
        if result is None and measure:
            self.score()  # current scores are not worked out again
        if result is not None and (measure or len(result.rows) > 1):
            show_region_scores(result, self.viewer, measure or "li", bool(measure))
            if measure:
                hide_fills(self.viewer, result.slide, "mask", "scores")
                self.say(f"Dark violet is {measure.upper()} 0, and yellow {TOP[measure]:g} or more. Grey has no score.")
