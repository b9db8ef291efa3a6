"""*Staining darkness*: one layer's SDA."""

from typing import Any

from ...slides.slide import Slide
from ...stains.darkness import sda
from ..controls.panel import Panel
from ..controls.script import call, shown
from ..layers import DARKEST_SHOWN
from ..showing import show


class DarknessPanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(
            napari_viewer, "Shows how much light the stain takes from each channel, measured from the glass."
        )
        self.source = self.front_picker()
        self.go = self.button("Add darkness layer", "Add the SDA, −log10(pixel ÷ glass), as a layer.", self.add_layer)
        self.body.add(self.source, self.go)

    def add_layer(self) -> None:
        slide = self.slide_of(self.source)
        self.run(lambda: sda(slide), self._show, [shown(call("iso.sda", self.source.value))])

    def _show(self, darkness: Slide) -> None:
        show(darkness, self.viewer)
        glass = ", ".join(f"{value:.0f}" for value in darkness.notes["white"])
        self.say(f"Glass ({glass}) is black and an SDA of {DARKEST_SHOWN} is full brightness. Hover to read values.")
