"""*Stain vectors*: the glass and stain colours of a slide."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QLabel

from ...base.errors import IsostainError
from ...plots.cloud import draw_vectors
from ...plots.style import capitalised
from ...slides.sources import as_slide
from ...stains.darkness import stain_alone
from ...stains.dyes import colour_of
from ...stains.fitting import ProfileSettings, fit_profile
from ...stains.profile import Profile
from ..controls.forms import Form
from ..controls.panel import Panel
from ..controls.plot_view import PlotView
from ..controls.script import Code, call, changed, shown
from ..showing import show


class VectorsPanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Measures the colours of the glass and of each stain.")
        self.source, self.regions, self.settings = self.front_picker(), self.region_picker(), Form(ProfileSettings)
        self.fitted: tuple[Profile, Any, str] | None = None  # the profile, its layer, and the Python that fits it
        self.swatches = [
            QLabel(alignment=Qt.AlignmentFlag.AlignCenter, visible=False, wordWrap=True, minimumWidth=1)
            for _ in range(3)
        ]
        self.cloud = PlotView(self, "Pixel cloud", tooltip="Sampled pixels. Good vectors run along the cloud's edges.")
        self.go = self.button("Measure stains", "Sample the tissue and estimate the vectors.", self.fit)
        self.body.add(self.source, self.regions, self.settings["stains"])
        self.body.fold().add(self.settings["method"])
        self.source.widget.changed.connect(self._clear)
        self.body.add(self.go)
        self.body.row(*self.swatches)
        self.body.add(self.cloud)
        self.body.add(
            self.button("Add each stain alone", "Add a layer for each stain, in its own colour.", self.add_stains)
        )
        self.body.row(
            self.button("Save profile…", "Save as JSON, to serve as a target later.", self.save),
            self.button("Copy for QuPath", "Copy the stain string for setColorDeconvolutionStains.", self.copy),
        )

    def _clear(self) -> None:
        """A profile must not stand under another slide's name."""
        self.fitted = None
        self.cloud.plot(None)
        for swatch in self.swatches:
            swatch.setVisible(False)

    def fit(self) -> None:
        slide, settings, layer = self.slide_of(self.source), self.settings.value, self.source.value
        regions = self.regions_of(self.regions, slide)
        line = f"profile = {call('iso.fit_profile', layer, regions=self.regions.value, **changed(settings))}"
        self.run(lambda: fit_profile(slide, regions, **dict(settings)), partial(self._show, layer, line), [line])

    def _show(self, layer: Any, line: str, profile: Profile) -> None:
        if layer is not self.source.value:
            return
        self.fitted = profile, layer, line
        colours = [profile.white, *colour_of(0.6 * profile.vectors[:2], profile.white)]
        texts = [" ".join(f"{value:.0f}" for value in profile.white)] + [
            "absent" if name in profile.absent else " ".join(f"{value:.2f}" for value in vector)
            for name, vector in zip(profile.names, profile.vectors, strict=False)
        ]
        for swatch, name, text, colour in zip(self.swatches, ("glass", *profile.names), texts, colours, strict=True):
            red, green, blue = map(round, colour)
            ink = "black" if red + green + blue > 420 else "white"
            swatch.setStyleSheet(
                f"QLabel {{background: rgb({red}, {green}, {blue}); color: {ink}; padding: 4px 0; font-size: 8pt}}"
            )
            swatch.setText(f"{capitalised(name)}\n{text}")
            swatch.setToolTip("Red, green and blue of the glass." if name == "glass" else "The stain's unit vector.")
            swatch.setVisible(True)
        self.cloud.plot(partial(draw_vectors, profile))
        self.say(f"Measured {layer.name}.", *profile.notes)

    def _fitted(self) -> tuple[Profile, Any, str]:
        if not self.fitted:
            raise IsostainError("There is no profile yet. Click Measure stains first.")
        return self.fitted

    def add_stains(self) -> None:
        profile, layer, line = self._fitted()
        for name in profile.names:
            show(stain_alone(as_slide(layer), name, profile), self.viewer)
        self.did(line, *(shown(call("iso.stain_alone", layer, name, Code("profile"))) for name in profile.names))
        self.say(f"Added {' and '.join(profile.names)} as layers. Hide the top one to see the other.")

    def save(self) -> None:
        profile, layer, line = self._fitted()
        if path := self.ask_save("Save the profile", f"{layer.name} profile", {"Profile": ".json"}):
            profile.save(path, overwrite=True)
            self.did(line, call("profile.save", path, overwrite=True))
            self.say(f"Saved {path.name}.")

    def copy(self) -> None:
        profile, _, line = self._fitted()
        QApplication.clipboard().setText(profile.to_qupath())
        self.did(line, "print(profile.to_qupath())")
        self.say("Copied. In QuPath's script editor, run setColorDeconvolutionStains('…') with it between the quotes.")
