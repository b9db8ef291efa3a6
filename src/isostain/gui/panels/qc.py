"""*Batch QC*: whether a batch differs from its target, and what corrects it."""

import dataclasses
from typing import Any

from ...base.errors import IsostainError, Refusal
from ...scoring.area.batches import score_sections
from ...slides.slide import Slide
from ...slides.sources import as_slide
from ...stains.qc import BatchQC, check_batch
from ...stains.sampling import reusing
from ...study.batches import array_on, comparison_of
from ...study.model import Study
from ...study.report import write_report
from ...study.scoring import control_scores, score_controls
from ..controls.forms import choice_box
from ..controls.pair import ComparedSlide, SlidePairControls
from ..controls.panel import Panel
from ..controls.script import STUDY, Code, call, changed, code, shown
from ..controls.sections import Section, text_label
from ..layers import FLIP_KEY
from ..showing import show
from ..views.study import open_entry, refresh_open
from .qc_pages import QCPages

ACTIONS = {"none": "Leave it as it is", "colour": "Match colours", "fit": "Match colours and fit intensities"}
TWO_LAYERS = "two layers"
SENTENCE = ("comparison = qc.comparison", "print(comparison.sentence)")


class QCPanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Says whether a batch differs from its target, and what corrects it.")
        self.qc: BatchQC | None = None
        self.subject: Any = None  # what `qc` is of: a (marker, batch), or the source and target with their layers
        self.compared: Any = None  # what the controls held then
        self.inputs = ""
        self.lead = ""  # the digest of what `qc` was made from, and the Python that makes it
        self.samples: dict[Any, Any] = {}
        self.what = choice_box(
            "Compare", "Two open slides, or a batch of the study against its target.", self._subjects
        )
        self.pair_box = Section()
        self.pair = SlidePairControls(self, self.pair_box)
        self.advice = text_label()
        self.advice.setStyleSheet("font-weight: bold")
        self.apply_button = self.button("Apply the advice", "Add the layer that the advice calls for.", self.apply)
        rank = self.button("Rank all methods", "Try every method and fit, and resample the reference.", self.rank)
        cores = self.button(
            "Score the cores", "For control TMAs: compare LI and QS, and add cores one by one.", self.score_cores
        )
        self.tabs = QCPages(self, rank, cores)
        self.body.add(self.what, self.pair_box, self.button("Compare", "Sample both and compare them.", self.compare))
        self.body.add(self.advice, self.apply_button)
        self.body.row(
            self.button(
                "Side by side",
                f"Target, scan and result with one camera. {FLIP_KEY} flips before and after.",
                self.side_by_side,
            ),
            self.button("Write report…", "One HTML page to share, with coded names.", self.report),
        )
        self.body.add(self.tabs)
        self._clear()
        for box in (self.what, self.pair.source.widget, self.pair.target.widget):
            box.changed.connect(self._choice_changed)
        for form in (self.pair.profiling, self.pair.matching):
            form.on_change(self._choice_changed)
        self.listen(self.session.changed, self._study_changed)
        self._study_changed()

    def _subjects(self, _: Any = None) -> list[tuple[str, Any]]:
        study = self.session.study
        others = [key for key in study.groups if study.marker(key[0]).target not in ("", key[1])]
        return [*((" ".join(key).strip(), key) for key in others), (TWO_LAYERS, TWO_LAYERS)]

    def _study_changed(self) -> None:
        had_batches = len(self.what.choices) > 1
        self.what.reset_choices()
        if not had_batches:
            self.what.value = self.what.choices[0]
        self.body.rows.setRowVisible(self.what.native, len(self.what.choices) > 1)
        self.pair_box.setVisible(self.what.value == TWO_LAYERS)
        if self.qc and self.inputs and self.inputs != self._inputs(self.session.study, self.subject):
            self._clear("This comparison is stale: its slides or settings have changed. Compare again.")

    def _chosen(self) -> Any:
        pair = self.pair
        own = pair.source.value, pair.target.value, pair.profiling.value, pair.matching.value
        return own if self.what.value == TWO_LAYERS else self.what.value

    def _choice_changed(self) -> None:
        """The advice and its button must be those of what is chosen."""
        self.pair_box.setVisible(self.what.value == TWO_LAYERS)
        if self.qc and self.compared != self._chosen():
            self._clear()
            self.say()

    def layers_changed(self, _: Any = None) -> None:
        super().layers_changed()
        self.pair.suggest()

    @staticmethod
    def _inputs(study: Study, key: tuple[str, str]) -> str:
        return (
            study.match_inputs(study.batch(key[1], key[0]).replace(correction="auto"))
            if key in study.groups
            else "gone"
        )

    def _clear(self, text: str = "") -> None:
        self.qc = None
        self.apply_button.visible = False
        self.advice.setText(text)
        self.tabs.setVisible(False)

    def compare(self) -> None:
        self._clear()
        self.compared = self._chosen()
        if self.what.value != TWO_LAYERS:
            self._compare_batch(self.what.value)
            return
        self.pair.chosen = True
        (source, target) = self.pair.sides()
        settings = self.pair.matching.value
        subject = (source, target, self.pair.source.value, self.pair.target.value)

        regions = tuple(each.value for each in self.pair.regions)
        drawn = Code(f"({', '.join(map(code, regions))})") if any(each is not None for each in regions) else None
        options = changed(source.settings) | changed(settings)
        self.lead = f"qc = {call('iso.check_batch', *subject[2:], regions=drawn, **options)}"

        def work() -> BatchQC:
            with reusing(self.samples):
                areas = source.regions, target.regions
                return check_batch(
                    source.source, target.source, areas, **dict(source.settings), **dict(settings)
                ).worked_out()

        self.run(work, lambda qc: self._show(qc, subject, {}, ""), [self.lead, *SENTENCE])

    def _compare_batch(self, key: tuple[str, str]) -> None:
        before = self.session.study
        (marker, name) = key

        def work() -> tuple[Study, BatchQC | str, dict[str, Any]]:
            study = before.fitted()
            everyone = {}
            for other in (
                batch for each, batch in study.groups if each == marker and batch != study.marker(marker).target
            ):
                with Refusal():
                    everyone[other] = comparison_of(study, study.batch(other, marker)).worked_out()
            with Refusal() as refusal:
                return study, study.qc(name, marker).worked_out(), everyone
            return study, refusal.message, everyone

        def done(found: tuple[Study, BatchQC | str, dict[str, Any]]) -> None:
            study, qc, everyone = found
            self.session.adopt(before, study)
            if isinstance(qc, str):
                raise IsostainError(qc)
            self._show(qc, key, everyone, self._inputs(study, key))

        self.lead = f"qc = {call(STUDY + '.fitted().qc', name, marker)}"
        self.run(reusing(self.samples)(work), done, [self.lead, *SENTENCE])

    def _show(self, qc: BatchQC, subject: Any, everyone: dict[str, Any], inputs: str) -> None:
        self.qc = qc
        self.subject = subject
        self.inputs = inputs
        comparison = qc.comparison
        self.advice.setText(comparison.sentence)
        self.apply_button.text = ACTIONS[comparison.advice]
        self.apply_button.visible = True
        self.tabs.show_qc(qc, everyone)
        self.say(*qc.notes)
        self._choice_changed()

    def _qc(self) -> BatchQC:
        if self.qc is None:
            raise IsostainError("Nothing is compared yet. Click Compare first.")
        return self.qc

    def rank(self) -> None:
        qc = self._qc()

        def done(_: Any) -> None:
            self.tabs.tables["ranking"].set_table(qc.ranking)
            self.tabs.tables["spread"].set_table(qc.spread)
            best = qc.ranking.iloc[0]
            self.say(
                f"The closest here is {best.method} with the fit {best.fit}. Differences under 0.01 are within noise."
            )

        self.run(lambda: (qc.ranking, qc.spread), done, [self.lead, "print(qc.ranking, qc.spread)"])

    def score_cores(self) -> None:
        qc = self._qc()
        subject = self.subject
        before = self.session.study

        def work() -> tuple[Study, BatchQC]:
            if len(subject) == 2:
                study = score_controls(before)
                tables = control_scores(study, study.batch(subject[1], subject[0]))
            else:
                study = before
                tables = _scores_of_pair(qc, subject[0], subject[1], before)
            if tables is None:
                raise IsostainError(
                    "Comparing cores needs a control TMA in both batches, and no array was found on one."
                )
            scored = dataclasses.replace(qc, scores=tables)
            return study, scored if scored.settling is not None else qc

        def done(found: tuple[Study, BatchQC]) -> None:
            study, self.qc = found
            self.session.adopt(before, study)
            self.tabs.show_cores(self.qc)
            self.say(*qc.notes)

        if len(subject) == 2:
            names = [
                before.profiled_slides(before.batch(each, subject[0]))[0].name
                for each in (before.marker(subject[0]).target, subject[1])
            ]
            slides = [str(call(f"{STUDY}.open", name)) for name in names]
            grids = [f"{call(STUDY + '.entry', name)}.grid" for name in names]
            transform = call(f"{STUDY}.transform", names[1])
        else:
            slides = [code(each) for each in subject[:1:-1]]
            grids = [f"iso.find_cores({each})" for each in slides]
            transform = Code("qc.comparison.transform")
        thresholds = before.marker(subject[0] if len(subject) == 2 else "").thresholds
        tables = f"iso.score_sections({', '.join(slides)}, [{', '.join(grids)}], {transform}, {code(thresholds)})"
        self.run(work, done, [self.lead, f"tables = {tables}", "print(iso.compare_scores(tables), qc.settling)"])

    def apply(self) -> None:
        comparison = self._qc().comparison
        if len(self.subject) == 4:
            self.work_on(show(comparison.transform.apply(as_slide(self.subject[2])), self.viewer))
            self.did(self.lead, SENTENCE[0], shown(call("comparison.transform.apply", self.subject[2])))
            self.say(
                comparison.transform.summary if comparison.advice != "none" else "The layer keeps its colours.",
                f"Press {FLIP_KEY} to flip.",
            )
            return
        (marker, name) = self.subject
        advice = comparison.advice
        before = self.session.study = self.session.study.with_correction(name, advice, marker)

        def done(study: Study) -> None:
            self.session.adopt(before, study)
            refresh_open(self.session)
            self.say(f"{ACTIONS[advice]}: this now holds for every slide of {name}.")

        line = call(f"{STUDY}.with_correction", name, advice, marker)
        self.run(before.fitted, done, [shown(Code(f"{line}.fitted()"))])

    def side_by_side(self) -> None:
        if self.ended_layout():
            return
        qc = self._qc()
        if len(self.subject) == 2:
            study = self.session.study
            (marker, name) = self.subject
            names = [
                study.profiled_slides(study.batch(each, marker))[0].name for each in (study.marker(marker).target, name)
            ]
            target, result = (open_entry(self.session, each) for each in names)
            layers = list(dict.fromkeys([target, self.session.layers_of(names[1])[0], result]))
        else:
            _, side, source, target = self.subject
            result = show(qc.comparison.transform.apply(as_slide(source)), self.viewer)
            layers = [target, source, result] if isinstance(side.source, Slide) else [source, result]
        self.lay_out(layers)

    def report(self) -> None:
        subject = self.session.study if self.what.value != TWO_LAYERS else self._qc()
        if path := self.ask_save("Write the report", "report", {"Web page": ".html"}):
            written = f"{STUDY}.fitted()" if isinstance(subject, Study) else "qc"
            script = [self.lead] if written == "qc" else []
            script.append(call("iso.write_report", Code(written), path, overwrite=True))
            self.run(
                lambda: write_report(subject.fitted() if isinstance(subject, Study) else subject, path, overwrite=True),
                lambda _: self.say(
                    f"Wrote {path.name}. The key to its coded names is {path.stem}.key.csv; do not share that."
                ),
                script,
            )


def _scores_of_pair(qc: BatchQC, source: ComparedSlide, target: ComparedSlide, study: Study) -> Any:
    if not (isinstance(source.source, Slide) and isinstance(target.source, Slide)):
        return None
    grids = array_on(target.source), array_on(source.source)
    if not all(grids):
        return None
    return score_sections(target.source, source.source, grids, qc.comparison.transform, study.marker().thresholds)
