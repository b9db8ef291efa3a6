"""A dock's section for how nuclei are found: our detector, a taught model, or another tool's outlines."""

from functools import partial
from typing import Any

from napari.layers import Labels

from ...base.errors import IsostainError
from ...learning.cell_types import countable_classes
from ...learning.network_layout import CELL_CLASSES
from ...scoring.finding import find_nuclei
from ...scoring.nuclei.detectors import Detection
from ...scoring.taught.model import NucleusModel
from ...study.files import File
from ..controls.forms import Form, is_region_layer
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call, changed
from ..controls.sections import text_label
from ..controls.trainer import model_in


def countable_with(model: NucleusModel | None, settings: Detection) -> tuple[str, ...]:
    """The classes that a score may be limited to, before any nuclei have been found."""
    if model is None:
        return CELL_CLASSES if settings.method == "network" else ()
    return countable_classes(model.classes, knows_tumour=model.network is not None)


class DetectorSection:
    def __init__(self, panel: ScoringPanel) -> None:
        self.panel = panel
        self.form = Form(Detection)
        self.state = text_label()
        self.other = panel.picker(
            "Nuclei from",
            "A Labels layer from StarDist, InstanSeg or Cellpose, or cells that QuPath exported.",
            lambda layer: isinstance(layer, Labels) and is_region_layer(layer),
            [("a GeoJSON file…", None)],
        )
        self.own = panel.button("Detect again", "Go back to finding this slide's nuclei here.", self.drop)
        panel.body.add(self.state)
        section = panel.body.fold("Detector", "How nuclei are found, or nuclei from another tool.")
        section.add(*self.form.others(), self.other)
        tooltip = "Measure these nuclei, as they are now, in place of our detector's."
        section.row(panel.button("Use these nuclei", tooltip, self.take), self.own)
        self.form.on_change(panel.edited)

    @property
    def _given(self) -> File | None:
        return self.panel.session.study.entry(name).segmentation if (name := self.panel.name) else None

    @property
    def classes(self) -> tuple[str, ...]:
        model = model_in(self.panel.marker_now.nucleus_model, NucleusModel)
        return countable_with(model, self.panel.marker_now.detection)

    def options(self) -> dict[str, Any]:
        """The options of `find_nuclei`, for a script."""
        return {
            "model": self.panel.marker_now.nucleus_model and Code("job.marker.nucleus_model.path"),
            "settings": self.form.value if changed(self.form.value) else None,
            "segmentation": self._given and Code("job.entry.segmentation.path"),
        }

    def refresh(self) -> None:
        model = self.panel.marker_now.nucleus_model
        given = self._given
        text = []
        if given:
            text.append("This slide's nuclei come from another tool.")
        if model:
            text.append(f"A taught model {'gives their classes' if given else 'finds the nuclei'} (see Teach).")
        self.state.setText(" ".join(text))
        self.state.setVisible(bool(text))
        self.own.native.setVisible(bool(given))
        for widget in self.form.others():
            widget.enabled = not (model or given)

    def take(self) -> None:
        panel = self.panel
        given = self.other.value
        job = panel.prepare()
        folder = panel.session.folder
        if given is None and not (given := panel.ask_open("Open QuPath's cells", "Objects (*.geojson *.json)")):
            return
        code = call("iso.find_nuclei", Code("job.slide"), profile=Code("job.profile"), segmentation=given)

        def work() -> tuple[File, Any]:
            nuclei = find_nuclei(job.slide, profile=job.profile, segmentation=given)
            if not len(nuclei):
                raise IsostainError("That holds no nuclei. Choose the layer or file that has them.")
            path = folder / f"{nuclei.token}.nuclei"
            return File.of(path if path.exists() else nuclei.save(path)), nuclei

        panel.run(work, partial(self._taken, job.name), [panel.lead(), f"nuclei = {code}"])

    def _taken(self, name: str, found: tuple[File, Any]) -> None:
        self.panel.session.study = self.panel.session.study.edit(name, segmentation=found[0])
        self.panel.say(f"Took {len(found[1]):,} nuclei. Preview or score them.")

    def drop(self) -> None:
        if name := self.panel.name:
            self.panel.session.study = self.panel.session.study.edit(name, segmentation=None)
