"""*Normalise*: match one slide to a target, and export it."""

from typing import Any

from magicgui import widgets
from napari.settings import get_settings
from qtpy.QtWidgets import QApplication

from ...base.errors import IsostainError
from ...slides.slide import Slide
from ...slides.sources import as_slide
from ...slides.writers import ExportSettings, write_slide
from ...stains.matching import match
from ...stains.transform import Transform, transform_of
from ..controls.forms import Form, origin_of
from ..controls.pair import SlidePairControls
from ..controls.panel import Panel
from ..controls.script import Code, call, changed, shown
from ..controls.warm_up import colour_kernel, warm_up
from ..layers import BATCH_KEY
from ..showing import show
from ..views.overlays import hide_fills

FORMATS = {"OME-TIFF for QuPath": ".ome.tif", "TIFF for OpenSlide": ".tif", "OME-Zarr": ".ome.zarr"}


class NormalisePanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Gives a slide of any size the colours of a target.")
        self.pair = SlidePairControls(self, self.body)
        self.export_settings = Form(ExportSettings)
        self.result: tuple[Transform, Any] | None = None
        self.in_background = widgets.CheckBox(
            text="Load views in the background",
            value=get_settings().experimental.async_,
            tooltip="Keeps panning smooth on slow files. It is napari's own setting, for all layers, and is saved.",
        )
        self.in_background.changed.connect(lambda on: setattr(get_settings().experimental, "async_", on))
        self.pair.advanced.add(*self.export_settings.others(), self.in_background)
        self.go = self.button("Normalise", "Measure both slides and add the normalised layer.", self.normalise)
        self.export_button = self.button("Export…", "Write the source's normalised layer as a pyramid.", self.export)
        self.body.add(self.go, self.export_button)
        self.body.row(
            self.button("Save transform…", "Save as JSON, to apply to other slides of this batch.", self.save),
            self.button("Copy for QuPath", "Copy the stain vectors that suit the normalised slide.", self.copy),
        )
        warm_up(colour_kernel)

    def layers_changed(self, _: Any = None) -> None:
        super().layers_changed()
        self.pair.suggest()

    def normalise(self) -> None:
        source, target = self.pair.sides()
        settings = self.pair.matching.value

        def work() -> tuple[Transform, Slide]:
            transform = match(source.profile(), target.profile(), **dict(settings))
            slide = transform.apply(source.source)
            slide.pyramid[-1].read(slide.pyramid[-1].whole)  # napari reads this on the GUI thread; have it ready
            return transform, slide

        script = [
            f"source = {source.code}",
            f"target = {target.code}",
            f"transform = {call('iso.match', Code('source'), Code('target'), **changed(settings))}",
            shown(call("transform.apply", self.pair.source.value)),
        ]
        self.run(work, self._show, script)

    def _show(self, result: tuple[Transform, Slide]) -> None:
        transform, slide = result
        self.result = transform, show(slide, self.viewer)
        self.work_on(self.result[1])
        hide_fills(self.viewer, slide)
        notes = [f"{side}: {note}" for side in ("Source", "Target") for note in getattr(transform, side.lower()).notes]
        if "light" in slide.notes:
            notes.append(f"Uneven light was divided out; the darkest place had {slide.notes['light']['darkest']:.0%}.")
        if any(
            BATCH_KEY in each.metadata and each is not self.result[1] for each in self.session.alike(self.result[1])
        ):
            notes.append("The study's scores keep the batch's own correction. Delete this layer to export that one.")
        self.say(transform.summary, *transform.notes, *notes)

    def _result(self) -> tuple[Transform, Any]:
        """What this dock made of the source, or else the source's layer from the study or the console."""
        own = self.session.alike(self.pair.source.value) if self.pair.source.value is not None else []
        made = list(filter(origin_of, own))
        if made and not (self.result and self.result[1] in made):
            return transform_of(made[-1]), made[-1]
        if not self.result:
            raise IsostainError("Nothing is normalised yet. Click Normalise first.")
        if transform_of(self.result[1]) != self.result[0]:
            raise IsostainError(f"{self.result[1].name} now shows another transform. Click Normalise again.")
        return self.result

    def export(self) -> None:
        _, layer = self._result()
        slide = as_slide(layer)
        settings = self.export_settings.value
        if path := self.ask_save("Export the normalised slide", layer.name, FORMATS):
            script = [call("iso.write_slide", layer, path, overwrite=True, **changed(settings))]
            wrote = f"Wrote {path.name} from {layer.name}. In QuPath, set its stains from Copy for QuPath."
            self.run(
                lambda: write_slide(slide, path, overwrite=True, **dict(settings)), lambda _: self.say(wrote), script
            )

    def save(self) -> None:
        transform, layer = self._result()
        if path := self.ask_save("Save the transform", f"{layer.name} transform", {"Transform": ".json"}):
            transform.save(path, overwrite=True)
            self.did(f"transform = {call('iso.transform_of', layer)}", call("transform.save", path, overwrite=True))
            self.say(f"Saved {path.name}.")

    def copy(self) -> None:
        transform, layer = self._result()
        QApplication.clipboard().setText(transform.target.to_qupath())
        self.did(f"print({call('iso.transform_of', layer)}.target.to_qupath())")
        self.say("Copied. In QuPath's script editor, run setColorDeconvolutionStains('…') with it between the quotes.")
