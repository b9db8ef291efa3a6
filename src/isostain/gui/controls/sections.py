"""How a dock's controls are laid out: rows, folds and tabs."""

from functools import partial
from typing import Any

from magicgui import widgets
from qtpy import QtWidgets as qt
from qtpy.QtCore import Qt

from .forms import LayerPicker

ALERT = "border-left: 3px solid #d55e00; padding-left: 4px"


class Section(qt.QWidget):
    """Controls in rows, each label to the left of its magicgui widget."""

    def __init__(self, margin: int = 0) -> None:
        super().__init__()
        self.rows = qt.QFormLayout()
        outer = qt.QVBoxLayout(self)
        outer.setContentsMargins(margin, margin, margin, margin)
        outer.addLayout(self.rows)
        outer.addStretch(1)
        self.rows.setSpacing(4)
        self.rows.setFieldGrowthPolicy(qt.QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.kept: list[Any] = []

    def add(self, *controls: Any) -> None:
        for control in controls:
            self.kept.append(control)
            control = control.widget if isinstance(control, LayerPicker) else control
            if isinstance(control, qt.QWidget | qt.QLayout):
                self.rows.addRow(control)
            elif isinstance(control, widgets.CheckBox | widgets.PushButton):
                self.rows.addRow(control.native)
            else:
                label = qt.QLabel(control.label)
                label.setToolTip(control.tooltip or "")
                self.rows.addRow(label, control.native)

    def row(self, *controls: Any) -> None:
        """Buttons side by side."""
        layout = qt.QHBoxLayout()
        for control in controls:
            layout.addWidget(getattr(control, "native", control))
        self.kept.extend(controls)
        self.rows.addRow(layout)

    def fold(self, title: str = "Advanced", tooltip: str = "Options that most slides do not need.") -> "Section":
        """A section that starts folded away."""
        toggle = qt.QPushButton(f"▸ {title}", checkable=True, toolTip=tooltip)
        section = Section()
        toggle.setStyleSheet("QPushButton {text-align: left; background: transparent; padding-left: 0}")
        toggle.toggled.connect(lambda on: (section.setVisible(on), toggle.setText(f"{'▾' if on else '▸'} {title}")))
        section.rows.setContentsMargins(10, 0, 0, 4)
        section.toggle = toggle
        self.add(toggle, section)
        section.setVisible(False)
        return section


class Tabs(qt.QWidget):
    """Pages of which one shows. Unlike Qt's own tabs, they are only as tall as that page."""

    def __init__(self) -> None:
        super().__init__()
        self.bar = qt.QTabBar(expanding=False, drawBase=False)
        self.pages: list[Section] = []
        self.column = qt.QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.addWidget(self.bar)
        self.bar.currentChanged.connect(self._turn)

    def page(self, title: str, tooltip: str, *controls: Any) -> Section:
        self.pages.append(section := Section())
        section.add(*controls)
        section.turn_to = partial(self.bar.setCurrentIndex, len(self.pages) - 1)
        self.column.addWidget(section)
        self.bar.setTabToolTip(self.bar.addTab(title), tooltip)
        self._turn()
        return section

    def _turn(self, _: Any = None) -> None:
        for index, page in enumerate(self.pages):
            page.setVisible(index == self.bar.currentIndex())


def text_label(text: str = "") -> qt.QLabel:
    """Wrapped text that can be copied. It is never read as HTML, whatever a name holds."""
    label = qt.QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label
