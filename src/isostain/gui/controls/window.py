"""What our docks change in napari's window: they share one place, and unsaved work is not closed unasked."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from napari.qt import QtViewer
from qtpy import QtWidgets as qt
from qtpy.QtCore import QEvent, QObject, Qt, QTimer

from ..session import Session

TAB_TITLES = {"Batch QC": "QC", "Stain vectors": "Vectors", "Staining darkness": "SDA"}  # so that a row of tabs fits
PLUGIN_SUFFIX = re.compile(r" \((napari-isostain|IsoStain)\)$")  # napari adds it to the name of a plugin's dock


class Dockable(qt.QWidget):
    """A widget of ours that napari may dock. A window has at most one of each kind, and they share a place as tabs."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.viewer = session.viewer
        self.setMinimumWidth(330)
        self.setSizePolicy(qt.QSizePolicy.Policy.Preferred, qt.QSizePolicy.Policy.Expanding)
        QTimer(self, singleShot=True, timeout=self.settle_in).start(0)

    def listen(self, signal: Any, method: Callable[..., Any]) -> None:
        """Connect to a signal that outlives the dock, until the dock is destroyed."""
        signal.connect(method)
        self.destroyed.connect(lambda: signal.disconnect(method))

    def is_busy(self) -> bool:
        return False

    @property
    def dock(self) -> qt.QDockWidget | None:
        parent = self.parentWidget()
        return parent if isinstance(parent, qt.QDockWidget) else None

    def come_forward(self) -> None:
        if self.dock:
            self.dock.show()
            self.dock.raise_()

    def settle_in(self) -> None:
        """napari's menu would hide a dock that it knows to be open. Under another name it is brought forward."""
        if self.dock is None or not isinstance(window := self.dock.parentWidget(), qt.QMainWindow):
            return
        others = [each for each in window.findChildren(Dockable) if each is not self and each.dock]
        name = self.dock.windowTitle()
        if PLUGIN_SUFFIX.search(name):
            self.viewer.window.remove_dock_widget(self)
            if twin := next((each for each in others if type(each) is type(self)), None):
                twin.come_forward()
                return
            name = PLUGIN_SUFFIX.sub("", name)
            self.viewer.window.add_dock_widget(self, name=name, area="right", add_vertical_stretch=False)
            self.dock.setWindowTitle(TAB_TITLES.get(name, name))
        _become_tab(self.dock, window, (each.dock for each in others))
        if not window.findChild(CloseGuard):
            CloseGuard(window, self.session)

    def changeEvent(self, event: Any) -> None:
        if event.type() == QEvent.Type.ParentChange and self.parentWidget() is None:
            QTimer(self, singleShot=True, timeout=self._end_if_closed).start(0)
        super().changeEvent(event)

    def _end_if_closed(self) -> None:
        """napari only lets go of a closed dock, which would go on following the viewer. Its job may finish first."""
        if self.parentWidget() is None and not self.isVisible():
            if self.is_busy():
                QTimer(self, singleShot=True, timeout=self._end_if_closed).start(200)
            else:
                self.deleteLater()


def _become_tab(dock: qt.QDockWidget, window: qt.QMainWindow, others: Iterable[qt.QDockWidget]) -> None:
    """napari stacks docks, and two would not fit a laptop's screen."""
    for other in others:
        if other.isVisible() and not other.isFloating() and window.dockWidgetArea(other) == window.dockWidgetArea(dock):
            window.tabifyDockWidget(other, dock)
            dock.show()
            dock.raise_()
            for bar in window.findChildren(qt.QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
                bar.setElideMode(Qt.TextElideMode.ElideNone)
                bar.setUsesScrollButtons(True)
                bar.setStyleSheet("QTabBar::tab {padding: 3px 3px; margin: 0}")
            return


def may_drop(session: Session, parent: qt.QWidget, title: str, question: str) -> bool:
    """Whether the study is saved, or else the user lets it go."""
    return not session.unsaved or confirmed(parent, title, f"The study has changes that are not saved. {question}")


def confirmed(parent: qt.QWidget, title: str, question: str) -> bool:
    return bool(qt.QMessageBox.question(parent, title, question) == qt.QMessageBox.StandardButton.Yes)


class CloseGuard(QObject):
    """Asks when the user closes the window or quits napari.

    A script's `viewer.close()` is never held up: it hides the viewer before it closes the window.
    """

    def __init__(self, window: qt.QMainWindow, session: Session) -> None:
        super().__init__(window)
        self.session = session
        window.installEventFilter(self)

    def eventFilter(self, window: Any, event: Any) -> bool:
        if event.type() != QEvent.Type.Close or not any(each.isVisible() for each in window.findChildren(QtViewer)):
            return False
        if may_drop(self.session, window, "Close napari", "Close without saving? Save study… is in the step Export."):
            return False
        window._quit_app = False
        event.ignore()
        return True
