"""Stepping through the slides of a study."""

from typing import Any

from qtpy import QtWidgets as qt
from qtpy.QtCore import QTimer, Signal

from ..session import Session
from ..views.front import in_sight


class SlideChooser(qt.QWidget):
    """It shows the slide in sight. `chosen` gives the name of another that the user wants."""

    chosen = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.box = qt.QComboBox(toolTip="The slide in sight. Choosing another closes this one's layers.")
        self.box.setSizePolicy(qt.QSizePolicy.Policy.Ignored, qt.QSizePolicy.Policy.Fixed)
        self.box.textActivated.connect(self.chosen)
        self.previous = qt.QPushButton("◀", toolTip="The slide before.")
        self.following = qt.QPushButton("▶", toolTip="The next slide.")
        self.previous.clicked.connect(lambda: self._step(-1))
        self.following.clicked.connect(lambda: self._step(1))
        layout = qt.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.previous)
        layout.addWidget(self.box, 1)
        layout.addWidget(self.following)
        self._later = QTimer(self, singleShot=True, timeout=self.refresh)
        for signal in (session.changed, session.viewer.layers.events):
            signal.connect(self._refresh_soon)
            self.destroyed.connect(lambda _=None, signal=signal, slot=self._refresh_soon: signal.disconnect(slot))
        self.refresh()

    def _refresh_soon(self, _: Any = None) -> None:
        self._later.start(0)

    def refresh(self) -> None:
        names = self.session.study.names
        if names != [self.box.itemText(index) for index in range(self.box.count())]:
            self.box.clear()
            self.box.addItems(names)
        layer = in_sight(self.session.viewer)
        entry = None if layer is None else self.session.find(layer)
        self.box.setCurrentIndex(names.index(entry.name) if entry else -1)

    def _step(self, by: int) -> None:
        self.refresh()
        if self.box.count():
            self.chosen.emit(self.box.itemText((self.box.currentIndex() + by) % self.box.count()))
