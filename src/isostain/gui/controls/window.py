"""What our docks change in napari's window: they share one place, and unsaved work is not closed unasked."""

from collections.abc import Iterable
from typing import Any

from napari.qt import QtViewer
from qtpy import QtWidgets as qt
from qtpy.QtCore import QEvent, QObject, Qt

from ..session import Session

# Short, so that a row of tabs fits one dock.
TAB_TITLES = {
    "Batch QC": "QC",
    "TMA cores": "TMA",
    "Area scores": "Area",
    "Stain vectors": "Vectors",
    "Staining darkness": "SDA",
}


def become_tab(dock: qt.QDockWidget, window: qt.QMainWindow, others: Iterable[qt.QDockWidget]) -> None:
    """napari stacks docks, and two would not fit a laptop's screen."""
    name = dock.windowTitle().removesuffix(" (napari-isostain)")
    dock.setWindowTitle(TAB_TITLES.get(name, name))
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
    if not session.unsaved:
        return True
    answer = qt.QMessageBox.question(parent, title, f"The study has changes that are not saved. {question}")
    return bool(answer == qt.QMessageBox.StandardButton.Yes)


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
        if may_drop(self.session, window, "Close napari", "Close without saving? Save study… is in the Study dock."):
            return False
        window._quit_app = False
        event.ignore()
        return True
