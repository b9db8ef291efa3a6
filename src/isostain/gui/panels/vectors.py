"""*Stain vectors*: the glass and stain colours of a slide."""

from functools import partial
from typing import Any

from magicgui import widgets
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QLabel

from ...base.errors import IsostainError
from ...plots.cloud import draw_vectors
from ...plots.style import capitalised
from ...slides.slide import Slide
from ...slides.sources import as_slide
from ...stains.darkness import stain_alone
from ...stains.dyes import colour_of
from ...stains.fitting import ProfileSettings, fit_profile
from ...stains.lighting import even_light
from ...stains.picking import pick_stains
from ...stains.profile import Profile
from ..controls.forms import Form
from ..controls.panel import Panel
from ..controls.plot_view import PlotView
from ..controls.script import Code, call, changed, shown
from ..showing import show


class VectorsPanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Measures the colours of the glass and of each stain.")
        self.source = self.front_picker()
        self.regions = self.region_picker()
        self.settings = Form(ProfileSettings)
        self.drawn = [
            self.region_picker("Counterstain", "none", "Shapes around some negative nuclei."),
            self.region_picker("Chromogen", "none", "Shapes around some positive cells that are not near black."),
        ]
        self.names = [
            widgets.LineEdit(value="haematoxylin", label="Its name", tooltip="What to call the counterstain."),
            widgets.LineEdit(value="chromogen", label="Its name", tooltip="What to call the chromogen."),
        ]
        self.fitted: tuple[Profile, Any, str] | None = None  # the profile, its layer, and the Python that fits it
        self.swatches = [
            QLabel(alignment=Qt.AlignmentFlag.AlignCenter, visible=False, wordWrap=True, minimumWidth=1)
            for _ in range(3)
        ]
        self.cloud = PlotView(self, "Pixel cloud", tooltip="Sampled pixels. Good vectors run along the cloud's edges.")
        self.go = self.button("Measure stains", "Sample the tissue and estimate the vectors.", self.fit)
        self.body.add(self.source, self.regions, self.settings["stains"])
        tooltip = "For camera images: a photo of bare glass, by which this slide and its batch are divided."
        self.body.fold().add(self.settings["method"], self.button("Blank field…", tooltip, self.use_blank))
        self.source.widget.changed.connect(self._clear)
        self.body.add(self.go)
        own = self.body.fold("Pick your own pair", "For stains that are not in the list: draw a region of each.")
        own.add(self.drawn[0], self.names[0], self.drawn[1], self.names[1])
        own.add(self.button("Pick stains", "Take the two colours from the two regions.", self.pick))
        self.body.row(*self.swatches)
        self.body.add(self.cloud)
        self.body.add(
            self.button("Add each stain alone", "Add a layer for each stain, in its own colour.", self.add_stains),
            self.button("Score with these stains", "Give this slide's marker the chosen stains.", self.use_stains),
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
        slide = self.slide_of(self.source)
        settings = self.settings.value
        layer = self.source.value
        regions = self.regions_of(self.regions, slide)
        line = f"profile = {call('iso.fit_profile', layer, regions=self.regions.value, **changed(settings))}"
        self.run(lambda: fit_profile(slide, regions, **dict(settings)), partial(self._show, layer, line), [line])

    def pick(self) -> None:
        slide = self.slide_of(self.source)
        layer = self.source.value
        if any(picker.value is None for picker in self.drawn):
            raise IsostainError("Draw each stain's region in a Shapes layer of its own, and choose both layers.")
        counterstain, chromogen = (self.regions_of(picker, slide) for picker in self.drawn)
        names = self.names[0].value.strip(), self.names[1].value.strip()
        line = f"profile = {call('iso.pick_stains', layer, self.drawn[0].value, self.drawn[1].value, names=names)}"

        def done(profile: Profile) -> None:
            self.settings.value = self.settings.value.replace(stains=profile.stains)
            self._show(layer, line, profile)

        self.run(lambda: pick_stains(slide, counterstain, chromogen, names), done, [line])

    def use_stains(self) -> None:
        self.slide_of(self.source)
        marker = self.session.entry(self.source.value).marker
        stains = self.settings.value.stains
        self.session.study = self.session.study.with_marker(marker, stains=stains)
        self.did(call("iso.edit_marker", marker, Code("viewer"), stains=self.settings.value.model_dump()["stains"]))
        self.say(f"The slides {f'of {marker}' if marker else 'with no marker'} are now scored as {stains}.")

    def use_blank(self) -> None:
        slide = self.slide_of(self.source)
        layer = self.source.value
        if not (path := self.ask_open("Choose an image of an empty field", "Images (*)")):
            return

        def done(even: Slide) -> None:
            entry = self.session.entry(layer)
            study = self.session.study
            names = [each.name for each in study.groups.get((entry.marker, entry.batch), [entry])]
            for name in names:
                study = study.edit(name, blank=path)
            self.session.study = study
            self.work_on(show(even, self.viewer))
            self.say(f"{path.name} now corrects the light of {entry.name if len(names) == 1 else entry.batch}.")

        script = [shown(call("iso.even_light", layer, blank=path))]
        self.run(lambda: even_light(slide, path), done, script)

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
            swatch.setTextFormat(Qt.TextFormat.PlainText)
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
