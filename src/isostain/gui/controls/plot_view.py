"""A plot in a dock. It follows napari's theme, and saves itself."""

from typing import Any

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.utils.theme import get_theme
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton

from ...plots.style import Drawing, Theme, render, save_plot
from .panel import Panel

FORMATS = {"Picture": ".png", "Vector drawing": ".svg", "Plotted numbers": ".csv"}


class PlotView(FigureCanvasQTAgg):
    def __init__(self, panel: Panel, name: str, height: int = 220, tooltip: str = "") -> None:
        super().__init__(Figure((3, 2), dpi=96))
        self.panel = panel
        self.name = name
        self.outdated = False
        self.drawing: Drawing | None = None
        self.setFixedHeight(height)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setToolTip(tooltip or name)
        self.save_button = QToolButton(text="⤓", toolTip="Save this plot as PNG or SVG, or its numbers as CSV.")
        self.save_button.clicked.connect(lambda: panel.guarded(self.save))
        corner = QHBoxLayout(self)
        corner.setContentsMargins(0, 0, 0, 0)
        corner.addStretch()
        corner.addWidget(self.save_button, alignment=Qt.AlignmentFlag.AlignTop)
        panel.listen(panel.viewer.events.theme, self.redraw)
        self.plot(None)

    def sizeHint(self) -> QSize:
        return QSize(300, self.height())

    def plot(self, drawing: Drawing | None) -> None:
        self.drawing = drawing
        self.setVisible(drawing is not None)
        self.redraw()

    def redraw(self, _: Any = None) -> None:
        self.outdated = not self.isVisibleTo(self.panel)  # a plot on another page waits until it is looked at
        if self.drawing and not self.outdated:
            theme = get_theme(self.panel.viewer.theme)
            render(self.drawing, self.figure, Theme(theme.background.as_hex(), theme.text.as_hex()))
            self.figure.get_layout_engine().set(rect=(0, 0, 0.95, 1))  # type: ignore[union-attr, call-arg]
            self.draw_idle()  # with that margin, the save button hides nothing

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        if self.outdated:
            self.redraw()

    def save(self) -> None:
        if self.drawing and (path := self.panel.ask_save("Save the plot", self.name, FORMATS)):
            save_plot(self.drawing, path, (6, 6 * min(1, self.height() / self.width())), overwrite=True)
            self.panel.say(f"Saved {path.name}.")

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # the dock scrolls
