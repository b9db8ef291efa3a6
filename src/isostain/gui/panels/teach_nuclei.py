"""The *Nuclei* tab of *Teach*."""

from functools import partial
from typing import Any, cast

import numpy as np
import shapely
from magicgui import widgets

from ...base.errors import IsostainError
from ...scoring.clinical.scores import NucleusScores, Scoring
from ...scoring.finding import find_nuclei
from ...scoring.nuclei.found import Nuclei
from ...scoring.taught.lessons import MOST_FIELDS
from ...scoring.taught.model import NucleusModel
from ...scoring.taught.teaching import train_nuclei
from ...study.examples import points_table
from ..controls.marking import MarkingControls
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call, changed
from ..controls.sections import Section
from ..controls.trainer import Trainer
from ..views.cells import show_nuclei
from ..views.examples import example_layer
from .cell_finding import countable_with

CLASSES = ("positive", "negative", "tumour", "stroma", "benign", "lymphocyte")
PREVIEW_UM = 500


class NucleiTab:
    kind = "cells"
    columns = ()

    def __init__(self, panel: ScoringPanel, page: Section) -> None:
        self.panel = panel
        page.row(
            panel.button("Draw fields", "Draw small fields in which you will mark every nucleus.", self.draw_fields),
            panel.button(
                "Start from our detections", "Mark the nuclei found in fields with no points yet.", self.propose
            ),
        )
        self.marking = MarkingControls(panel, page, "nuclei", CLASSES)
        self.detection = widgets.CheckBox(
            value=True,
            text="Also learn to find nuclei",
            tooltip="Turn this off to teach only the classes, for which scattered points will do.",
        )
        page.add(self.detection)
        self.trainer = Trainer(panel, page, "nucleus_model", NucleusModel, self._training, _verdict, self._fields)
        page.add(panel.button("Preview nuclei", "Try the model on the middle of the view.", self.preview))

    def _training(self) -> Any:
        settings = self.panel.marker_now.detection
        options = {"settings": settings if changed(settings) else None, "detection": self.detection.value}
        return self.marking.training(train_nuclei, **options)

    def _fields(self, model: NucleusModel | None) -> dict[str, Any]:
        """Classes that the model lacks can no longer be counted."""
        cells = self.panel.marker_now.cells or Scoring()
        kept = tuple(name for name in cells.classes if name in countable_with(model, self.panel.marker_now.detection))
        return {"cells": cells.replace(classes=kept)} | ({"detection": model.settings} if model else {})

    def draw_fields(self) -> None:
        panel = self.panel
        panel.slide_of(panel.source)
        layer = panel.viewer.layers.selection.active = example_layer(panel.session, panel.source.value, "fields")
        layer.visible = True  # showing a layer resets its mode
        layer.mode = "add_rectangle"
        panel.say("Draw a few fields of about 100 nuclei, then mark every nucleus in them.")

    def propose(self) -> None:
        job = self.panel.prepare()
        layer = self.panel.source.value
        fields = job.entry.examples.fields
        points = points_table(job.entry.examples.nuclei)[["x", "y"]].to_numpy(float)
        empty = [
            each for each in (fields.items if fields else ()) if not shapely.contains_xy(each.geometry, points).any()
        ]
        if not fields or not empty:
            raise IsostainError("There is no field without points. Draw one first.")
        if sum(each.geometry.area for each in empty) * (job.slide.mpp or 0) ** 2 > MOST_FIELDS * 1e6:
            raise IsostainError(f"The fields cover over {MOST_FIELDS:g} mm², which is the limit. Use smaller fields.")
        regions = fields.replace(items=tuple(empty))
        chosen = self.marking.chosen
        self.panel.run(
            lambda: cast(NucleusScores, job.analyse("cells", regions)).nuclei, partial(self._proposed, layer, chosen)
        )

    def _proposed(self, layer: Any, chosen: str, nuclei: Nuclei) -> None:
        if layer is not self.panel.source.value:
            return
        if nuclei.classes and (chosen in nuclei.classes or not nuclei.classed_by_network):
            labels = np.array(nuclei.classes)[nuclei.label]
        elif chosen in CLASSES[:2]:
            labels = np.where(nuclei.grade > 0, *CLASSES[:2])
        else:
            labels = np.full(len(nuclei), chosen)
        self.marking.add(tuple(zip(*nuclei.outlines.centres.T.tolist(), labels.tolist(), strict=True)))
        self.marking.start()
        self.panel.say(f"Marked {len(nuclei):,} nuclei. Add those missed; select wrong ones to delete or relabel them.")

    def preview(self) -> None:
        panel = self.panel
        model = self.trainer.needed()
        job = panel.prepare()
        view = panel.view(job, PREVIEW_UM)
        code = call(
            "iso.find_nuclei",
            Code("job.slide"),
            call("job.scored_in", view),
            profile=Code("job.profile"),
            model=self.trainer.code(),
        )
        panel.run(
            lambda: find_nuclei(job.slide, job.scored_in(view), None, job.profile, model),
            self._show,
            [panel.lead(), f"nuclei = {code}", "iso.show(nuclei, viewer)"],
        )

    def _show(self, nuclei: Nuclei) -> None:
        show_nuclei(nuclei, self.panel.viewer, "class")
        counts = np.bincount(nuclei.label, minlength=len(nuclei.classes))
        self.panel.say(f"Found {', '.join(f'{n:,} {name}' for name, n in zip(nuclei.classes, counts, strict=True))}.")


def _verdict(model: NucleusModel) -> str:
    if len(model.classes) < 2:
        text = f"Taught by {len(model.examples):,} points."
    else:
        text = f"Cross-validated, {100 * model.accuracy:.0f} % of {len(model.examples):,} points get their class."
    finding = model.table.iloc[0]
    if finding.label == "any" and "untaught_f1" in finding:
        text += f" It finds nuclei with an F1 of {finding.f1:.2f}, against {finding.untaught_f1:.2f} untaught."
    return text
