"""One pixel size for the slides whose files state none: typed, remembered for a microscope, or measured."""

from collections.abc import Callable
from typing import Any

import numpy as np
from magicgui import widgets
from qtpy.QtCore import QEvent, QObject, QSettings, QTimer
from qtpy.QtWidgets import QComboBox, QInputDialog, QSizePolicy

from ...base.errors import IsostainError
from ...slides.sources import as_slide
from ..layers import placed
from ..views.front import in_sight
from .forms import OVERLAY_KEY
from .panel import Panel
from .sections import Section

SHORTEST_BAR = 5  # pixels


class _SelectOnFocus(QObject):
    """Typing after a click would add to the word "unknown", and be ignored."""

    def eventFilter(self, box: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.FocusIn:
            QTimer(box, singleShot=True, timeout=box.selectAll).start(0)
        return False


def pixel_size_box(tooltip: str) -> Any:
    box = widgets.FloatSpinBox(label="Pixel size (µm)", max=100, step=0.01, tooltip=tooltip)
    box.native.setDecimals(4)
    box.native.setSpecialValueText("unknown")
    box.native.setKeyboardTracking(False)
    box.native.installEventFilter(_SelectOnFocus(box.native))
    return box


def _settings() -> QSettings:
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "napari-isostain", "microscopes")


def remembered_microscopes() -> dict[str, float]:
    """µm per pixel, by the name that the user gave each microscope and objective."""
    settings = _settings()
    found = {}
    for index in range(settings.beginReadArray("microscopes")):
        settings.setArrayIndex(index)
        found[str(settings.value("name"))] = float(settings.value("mpp"))
    return found


def remember_microscope(name: str, mpp: float) -> None:
    known = remembered_microscopes() | {name: mpp}
    settings = _settings()
    settings.beginWriteArray("microscopes")
    for index, (each, size) in enumerate(known.items()):
        settings.setArrayIndex(index)
        settings.setValue("name", each)
        settings.setValue("mpp", size)
    settings.endArray()


class PixelSize(Section):
    """`given` is called with each new size, in µm per pixel."""

    def __init__(self, panel: Panel, given: Callable[[float], Any]) -> None:
        super().__init__()
        self.panel = panel
        self.given = given
        self.ruler: Any = None  # the layer that a scale bar is being measured in
        self.box = pixel_size_box("µm per pixel of the slides whose files do not state it.")
        tooltip = "Choose a microscope to use its pixel size, or type a name to remember this size under."
        self.microscope = QComboBox(editable=True, toolTip=tooltip)
        self.microscope.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.microscope.addItems(list(remembered_microscopes()))
        self.microscope.setCurrentIndex(-1)
        self.microscope.lineEdit().setPlaceholderText("a name, to remember the size")
        self.add(self.box)
        self.rows.addRow("Microscope", self.microscope)
        self.add(panel.button("Measure a scale bar", "Draw a line along a scale bar in the image.", self.measure))
        self.box.changed.connect(lambda: panel.guarded(self._typed))
        self.microscope.textActivated.connect(lambda name: panel.guarded(self._microscope_chosen, name.strip()))

    def show_size(self, mpp: float | None) -> None:
        with self.box.changed.blocked():
            self.box.value = mpp or 0

    def _typed(self) -> None:
        """A size is remembered only under a new name, so that another folder's cannot replace a microscope's."""
        name = self.microscope.currentText().strip()
        known = remembered_microscopes()
        if name in known and known[name] != self.box.value:
            self.microscope.setCurrentIndex(-1)
        elif name and self.box.value:
            remember_microscope(name, self.box.value)
        if self.box.value:
            self.given(self.box.value)

    def _microscope_chosen(self, name: str) -> None:
        known = remembered_microscopes()
        if name in known:
            self.box.value = known[name]
        elif name and self.box.value:
            remember_microscope(name, self.box.value)
            self.panel.say(f"{name} is remembered with {self.box.value:g} µm per pixel.")

    def measure(self) -> None:
        viewer = self.panel.viewer
        if (layer := in_sight(viewer)) is None:
            raise IsostainError("No slide is in sight. Open one that shows a scale bar.")
        self._remove_ruler()
        slide = as_slide(layer)
        options = {"name": "scale bar", "edge_color": "#00c853", "metadata": {OVERLAY_KEY: True}, **placed(slide)}
        self.ruler = viewer.add_shapes(ndim=2, edge_width=max(1, max(slide.shape) / 600), **options)
        self.ruler.events.data.connect(self._drawn)
        self.ruler.mode = "add_line"
        self.panel.say("Drag from one end of the scale bar to the other.")

    def _drawn(self, event: Any) -> None:
        if str(event.action) == "added":  # napari is still handling the mouse, so the dialog waits
            QTimer(self, singleShot=True, timeout=lambda: self.panel.guarded(self._ask_length)).start(0)

    def _ask_length(self) -> None:
        if self.ruler is None or not len(self.ruler.data):
            return
        pixels = float(np.linalg.norm(self.ruler.data[-1][-1] - self.ruler.data[-1][0]))
        self._remove_ruler()
        if pixels < SHORTEST_BAR:
            raise IsostainError("That line is too short. Measure again, and drag along the whole scale bar.")
        length, accepted = QInputDialog.getDouble(self, "Scale bar", "Its length in µm:", 100, 0.1, 100_000, 1)
        if accepted:
            self.box.value = round(length / pixels, 4)

    def _remove_ruler(self) -> None:
        if self.ruler in self.panel.viewer.layers:
            self.panel.viewer.layers.remove(self.ruler)
        self.ruler = None
