"""*Focus*: map the blur, flag it, and leave it out of the scores."""

from typing import Any

from ...base.errors import IsostainError
from ...focus.blur import Focus, FocusSettings, measure_focus
from ...study.focus import check_focus, slides_to_rescan
from ...study.job import SlideJob
from ...study.model import Study
from ...study.records import Marker, Scores
from ...study.staleness import is_current
from ...tma.naming import listed
from ..controls.forms import Form
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import STUDY, Code, call, changed, shown
from ..controls.sections import text_label
from ..controls.tables import TableView
from ..views.focus import hide_maps, show_focus, show_left_out
from ..views.study import open_entry, refresh_open
from .rescans import Rescans

EXCLUDE = "Exclude blurred areas"
INCLUDE = "Include them again"


class FocusPanel(ScoringPanel):
    kind = "focus"
    columns = ("blur", "blurred_percent")
    again = "Measure again."
    unsaved_layer = "A study keeps these figures, but not the map. Click Measure to see it again."

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Finds blur before it changes a score. Blur is the width of edges, in µm.")
        self.form = Form(FocusSettings)
        self.body.fold("Advanced", "The blur index, and what raises a flag.").add(*self.form.others())
        self.exclude_button = self.button(
            EXCLUDE, "For every slide of this marker, in scores and profiles. Click again to undo it.", self.exclude
        )
        self.body.row(
            self.button("Measure", "A sampled map at once, then the full one.", self.measure), self.exclude_button
        )
        self.verdict = text_label()
        self.rescan_note = text_label()
        self.rescan_table = TableView("The flagged slides of the study. Click a row to open its slide.", 6)
        self.rescan_table.picked.connect(lambda row: self.guarded(self.open_slide, row))
        self.body.add(self.verdict)
        self.form.on_change(self.edited)
        self.add_results()
        self.body.fold("Slides to rescan", "The slides of the study that are flagged.").add(
            self.button("Check all slides", "Measure each slide of the study that has no result yet.", self.check_all),
            self.rescan_note,
            self.rescan_table,
        )
        self.rescans = Rescans(self, self.form)
        self.body.fold("Rescans", "Compare two scans of one slide, or a sheet of such pairs.").add(self.rescans)

    def settings(self) -> dict[str, Any]:
        return {"focus": self.form.value}

    def load_settings(self, marker: Marker) -> None:
        self.form.value = marker.focus or FocusSettings()

    def python(self, regions: str = "job.drawn") -> list[str]:
        given = Code("job.scanned"), Code(regions)
        line = call("iso.measure_focus", *given, reference=Code("job.sharpness()"), **changed(self.form.value))
        return [f"result = {line}"]

    def refresh(self, _: Any = None) -> None:
        super().refresh()
        study = self.session.study
        record = self.record()
        excluding = self.marker_now.exclude_blurred
        self.exclude_button.text = INCLUDE if excluding else EXCLUDE
        said = [_verdict(record, self.marker_now.focus)] if record and self.tables() else []
        if excluding:
            said.append("Blurred areas are left out of scores and profiles.")
        self.verdict.setText(" ".join(said))
        checked = [each for each in study.scores if each.kind == "focus" and is_current(study, each)]
        table = slides_to_rescan(self.session.study)
        unjudged = [each.slide for each in checked if each.problem]
        self.rescan_table.set_table(table)
        self.rescan_note.setText(
            f"Checked {len(checked) - len(unjudged)} of {len(study.slides)} slides; {len(table)} to rescan."
            + (f" Could not judge {listed(unjudged)}." if unjudged else "")
        )

    def measure(self) -> None:
        job = self.prepare()
        layer = self.source.value
        settings = self.form.value
        if settings.quick or "focus" in job.results:
            self.score()
            return

        def sampled(focus: Focus) -> None:
            show_focus(focus, self.viewer)
            if self.source.value is layer:
                self.score()

        self.run(lambda: measure_focus(job.scanned, job.drawn, method=settings.method, quick=True), sampled)

    def scored(self, job: SlideJob, result: Any) -> None:
        self._show(result, job.marker.exclude_blurred)
        scale = ""
        if result.settings.method == "edge":
            scale = f"The scale is in µm; edges wider than {result.limit:.1f} count as blurred."
        self.say("Blue is sharp.", scale)

    def _show(self, focus: Focus, excluding: bool) -> None:
        show_focus(focus, self.viewer)
        if excluding:
            show_left_out(focus, self.viewer)

    def exclude(self) -> None:
        """Profiles are sampled anew, so batches that were fitted are fitted again."""
        job = self.prepare()
        before = self.session.study
        marker = job.marker.name
        on = not job.marker.exclude_blurred
        fit = any(each.matched_from for each in before.batches)

        def work() -> tuple[Study, SlideJob, list[Scores]]:
            if on:
                job.result("focus")  # a slide that cannot be judged is refused here
            study = before.with_marker(marker, exclude_blurred=on)
            if fit:
                study = study.fitted()
            after = SlideJob(study, job.name, job.original)
            if after.entry == job.entry and "focus" in job.results:
                after.results["focus"] = job.results["focus"]
            return study, after, [after.scores("focus")]

        def done(found: tuple[Study, SlideJob, list[Scores]]) -> None:
            study, after, scores = found
            self.session.adopt(before, study)
            self.session.study = self.session.study.with_marker(marker, exclude_blurred=on)
            self.session.record(after, scores)
            refresh_open(self.session)
            hide_maps(self.viewer, "left out")
            if "focus" in after.results:
                self._show(after.results["focus"], on)
            self.say(
                "The grey areas are left out." if on else "Nothing is left out for blur.", "Score the slides again."
            )

        edit = call(f"{STUDY}.with_marker", marker, exclude_blurred=on)
        line = f"study = {edit}.fitted()" if fit else f"study = {edit}"
        self.run(work, done, [line, shown(Code("study"))])

    def check_all(self) -> None:
        if self.source.value is not None:
            self.prepare()
        if not (study := self.session.study).slides:
            raise IsostainError("The study has no slides. Open one, or add some in the Study dock.")

        def done(scores: list[Scores]) -> None:
            now = self.session.study
            self.session.study = now.with_scores(each for each in scores if each.slide in now.names)
            self.say(*[f"{each.slide}: {each.problem}" for each in scores if each.problem][:3])

        script = [f"study = iso.check_focus({STUDY})", "result = iso.slides_to_rescan(study)"]
        self.run(lambda: [each for each in check_focus(study).scores if each.kind == "focus"], done, script)

    def open_slide(self, row: int) -> None:
        if self.job:
            return
        layer = open_entry(self.session, slides_to_rescan(self.session.study).slide.iloc[row])
        self.work_on(layer)
        self.viewer.layers.selection.active = layer
        self.measure()


def _verdict(record: Scores, settings: FocusSettings | None) -> str:
    unit = " µm" if settings and settings.method == "edge" else ""
    summary = record.summary
    table = record.table
    flagged = table.region[table.blurred.eq(True)].tolist() if len(table) > 1 else []
    advice = f"Rescan it{f': {listed(flagged)} flagged' if flagged else ''}." if summary["blurred"] else "No flag."
    return f"Blur {summary['blur']:.2f}{unit}; {summary['blurred_percent']:.0f} % of the tissue is blurred. {advice}"
