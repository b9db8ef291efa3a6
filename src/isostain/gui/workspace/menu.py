"""The entries of the Plugins menu that open a page of the workspace.

napari docks whatever an entry returns. So each returns an empty widget, which removes itself and opens its page.
"""

from typing import Any, ClassVar

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from ..layers import unwrapped
from .dock import STEPS, workspace_of

PLUGIN = "napari-isostain"


class PageEntry(QWidget):
    page: ClassVar[str] = ""  # by default, the page that was open last

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = unwrapped(napari_viewer)
        QTimer(self, singleShot=True, timeout=self._hand_over).start(0)

    def _hand_over(self) -> None:
        if self.parentWidget() is not None:
            self.viewer.window.remove_dock_widget(self)
        workspace = workspace_of(self.viewer)
        if self.page or not workspace.step:
            workspace.open_page(self.page or "Slides")
        workspace.come_forward()
        self.deleteLater()


class StudyEntry(PageEntry):
    page = "Study"


class CoresEntry(PageEntry):
    page = "TMA cores"


class FocusEntry(PageEntry):
    page = "Focus"


class AreaEntry(PageEntry):
    page = "Area scores"


class TeachEntry(PageEntry):
    page = "Teach"


class CellsEntry(PageEntry):
    page = "Cells"


class Her2Entry(PageEntry):
    page = "HER2"


def open_dock(viewer: Any, title: str) -> Any:
    """The page of the workspace, or the dock of its own, that has a title. It is opened if need be, and in front."""
    if any(title in pages for pages in STEPS.values()):
        return workspace_of(viewer).open_page(title)
    if title not in viewer.window.dock_widgets:
        viewer.window.add_plugin_dock_widget(PLUGIN, title)[1].settle_in()
    panel = viewer.window.dock_widgets[title]
    panel.come_forward()
    return panel
