"""The *Regions* tab of *Teach*."""

from typing import Any

import pandas as pd
from magicgui import widgets

from ...base.errors import Refusal
from ...classify.region_map import RegionMap, find_regions
from ...classify.region_model import RegionModel, RegionSettings, train_regions, tumour_model
from ...classify.region_network import Network
from ...study.files import File
from ...study.job import SlideJob
from ..controls.forms import Form
from ..controls.marking import MarkingControls
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call
from ..controls.sections import Section
from ..controls.trainer import ClassTicks, Trainer
from ..showing import show

CLASSES = ("tumour", "stroma", "normal ducts", "artefact")
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
PREVIEW_UM = 1500
WEAK_IOU = 0.5  # below it, more of a class is wrong than right


class RegionsTab:
    kind = "tissue"
    columns = ("area_mm2", "percent")

    def __init__(self, panel: ScoringPanel, page: Section) -> None:
        self.panel = panel
        self.page = page
        self.form = Form(RegionSettings)
        tooltip = "Take tumour and stroma from the density of tumour cells. It needs no examples."
        page.add(panel.button("Tumour with no teaching", tooltip, self.take_untaught))
        self.marking = MarkingControls(panel, page, "tissue", CLASSES)
        page.fold().add(*self.form.others())
        self.trainer = Trainer(
            panel,
            page,
            "region_model",
            RegionModel,
            lambda: self.marking.training(train_regions, **dict(self.form.value)),
            _verdict,
            lambda model: {"region_network": None, "region_classes": self._kept(model)},
        )
        page.row(
            panel.button("Preview regions", "Try the model on the middle of the view.", self.preview),
            panel.button("Whole slide", "Use the model for this marker, and classify all regions.", self.classify),
        )
        tooltip = "Limit every score of this marker to these classes. With none ticked, all tissue is scored."
        self.classes = ClassTicks(tooltip, lambda: panel.guarded(self._limit))
        page.rows.addRow("Score only", self.classes)
        fields = Network.model_fields
        note = "Leave it empty if the file states it."
        self.names = widgets.LineEdit(label=fields["classes"].title, tooltip=f"Separated by commas, in order. {note}")
        self.mpp = widgets.FloatSpinBox(label=fields["mpp"].title, tooltip=fields["mpp"].description, max=50, step=0.25)
        self.mpp.native.setSpecialValueText("as the file states")
        self.imagenet = widgets.CheckBox(text="ImageNet scaling", tooltip="It takes RGB by ImageNet's mean and spread.")
        use = panel.button("Use an ONNX file…", "Use the network for this marker.", self.use_network)
        page.fold("A network in its place", "Your own segmentation network.").add(
            self.names, self.mpp, self.imagenet, use
        )
        panel.follow(self.refresh)

    def take_untaught(self) -> None:
        self.trainer.take(self.panel.marker_now.name, tumour_model())
        self.panel.did("model = iso.tumour_model()")

    def _kept(self, model: Any) -> tuple[str, ...]:
        """The chosen classes that a model has too."""
        return tuple(name for name in self.panel.marker_now.region_classes if model and name in model.classes)

    def _network(self) -> Network | None:
        marker = self.panel.marker_now
        if marker.region_model and marker.region_model.path.lower().endswith(".onnx"):
            return Network.open(marker.region_model.path, **marker.region_network or {})
        return None

    def use_network(self) -> None:
        if not (path := self.panel.ask_open("Open a segmentation network", "Networks (*.onnx)")):
            return
        names = [each.strip() for each in self.names.value.split(",") if each.strip()]
        stated = {key: value for key, value in (("classes", names), ("mpp", self.mpp.value)) if value}
        stated |= IMAGENET if self.imagenet.value else {}
        network = Network.open(path, **stated)
        self.trainer.forget()
        self.trainer.apply(
            region_model=File.of(path), region_network=stated or None, region_classes=self._kept(network)
        )
        self.panel.say(f"This marker's tissue is now classified by {path.name}.")

    def _limit(self) -> None:
        self.trainer.apply(region_classes=self.classes.ticked)
        self.panel.say(f"Scores now count {' and '.join(self.classes.ticked) or 'all the tissue'}.")

    def refresh(self) -> None:
        model = self.trainer.used
        with Refusal():
            model = model or self._network()
        self.classes.offer(model.classes if model else (), self.panel.marker_now.region_classes)
        self.page.rows.setRowVisible(self.classes, model is not None)

    def python(self) -> list[str]:
        return ["result = iso.find_regions(job.slide, job.region_model, job.drawn)"]

    def preview(self) -> None:
        panel = self.panel
        network = self.trainer.model is None and self._network()
        model, code = (network, Code("job.region_model")) if network else (self.trainer.needed(), self.trainer.code())
        job = panel.prepare()
        view = panel.view(job, PREVIEW_UM)
        find = call("iso.find_regions", Code("job.slide"), code, call("job.drawn_in", view))
        script = [panel.lead(), f"result = {find}", "iso.show(result, viewer)"]
        panel.run(lambda: find_regions(job.slide, model, job.drawn_in(view)), self._show_preview, script)

    def _show_preview(self, found: RegionMap) -> None:
        show(found, self.panel.viewer)
        shares = (f"{row.percent:.0f} % {row.region}" for row in found.table.dropna(subset="percent").itertuples())
        self.panel.say(f"Preview: {', '.join(shares) or 'no tissue'}.")

    def classify(self) -> None:
        if self.trainer.model is not None or not self._network():
            self.trainer.use()
        self.page.turn_to()  # the dock scores for the tab that shows
        self.panel.score()

    def scored(self, job: SlideJob, found: RegionMap) -> None:
        show(found, self.panel.viewer)
        self.panel.say(f"Classified {job.name}. Tick the classes that this marker's scores should count.")


def _verdict(model: RegionModel) -> str:
    if not model.is_taught:
        return "Untaught: it takes normal epithelium for tumour too, so check the preview."
    iou = pd.Series(model.iou, model.classes, float)
    text = f"Mean IoU {iou.mean():.2f} on regions left out (1 is full overlap)." if iou.notna().any() else ""
    if weak := ", ".join(iou.index[iou < WEAK_IOU]):
        text += f" It often mistakes {weak}: draw more."
    if iou.isna().any():
        text += " A class needs two regions to be checked."
    return text.strip()
