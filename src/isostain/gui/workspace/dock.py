"""The dock: a button for each step with its state, the slide in sight, and the step's pages."""

from importlib import import_module
from pathlib import Path
from typing import Any

from qtpy import QtWidgets as qt
from qtpy.QtCore import QTimer

from ..controls.panel import Panel
from ..controls.sections import text_label
from ..controls.window import Dockable
from ..layers import unwrapped
from ..session import session_of
from .slide_chooser import SlideChooser
from .status import status_of

DOCK_NAME = "IsoStain"
# The pages of each step, with the module and class of each. A page is built when it is first shown.
STEPS = {
    "Slides": {"Slides": "slides.SlidesPanel"},
    "Batches": {"Study": "study.StudyPanel"},
    "Regions": {"Draw": "drawing.DrawingPanel", "TMA cores": "cores.CoresPanel", "Focus": "focus.FocusPanel"},
    "Score": {
        "All slides": "scores.ScoresPanel",
        "Cells": "cells.CellsPanel",
        "HER2": "her2.Her2Panel",
        "Area scores": "area.AreaPanel",
        "Teach": "teach.TeachPanel",
    },
    "Review": {"Review": "review.ReviewPanel"},
    "Export": {"Export": "export.ExportPanel"},
}
TAB_TITLES = {"Area scores": "Area"}
STEPS_OF_ONE_SLIDE = ("Regions", "Score")
MARKS = {"done": " ✓", "stale": " ⟳", "to do": "", "optional": ""}
IN_A_ROW = 3


class Workspace(Dockable):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(session_of(unwrapped(napari_viewer)))
        self.pages: dict[str, Panel] = {}
        self.step = ""
        self._last_page = {step: next(iter(pages)) for step, pages in STEPS.items()}
        self.step_buttons = {step: qt.QPushButton(checkable=True, autoExclusive=True) for step in STEPS}
        self.next_step = text_label()
        self.chooser = SlideChooser(self.session)
        self.tabs = qt.QTabBar(expanding=False, drawBase=False, usesScrollButtons=False)
        self.tabs.setStyleSheet("QTabBar::tab {padding: 3px 5px; margin: 0 1px}")
        self.stack = qt.QStackedWidget()
        self._lay_out()
        self.setAcceptDrops(True)
        self.tabs.tabBarClicked.connect(lambda index: self.open_page(list(STEPS[self.step])[index]))
        self.chooser.chosen.connect(lambda name: self.current_page.guarded(self.current_page.turn_to_slide, name))
        self._later = QTimer(self, singleShot=True, timeout=self.refresh)
        self.listen(self.session.changed, self._refresh_soon)
        self.listen(self.session.page_wanted, self.open_page)
        self.refresh()

    def _lay_out(self) -> None:
        steps = qt.QGridLayout()
        steps.setSpacing(2)
        for number, (step, button) in enumerate(self.step_buttons.items()):
            button.clicked.connect(lambda _=False, step=step: self.open_page(self._last_page[step]))
            steps.addWidget(button, *divmod(number, IN_A_ROW))
        layout = qt.QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.setSpacing(3)
        layout.addLayout(steps)
        for widget in (self.next_step, self.chooser, self.tabs):
            layout.addWidget(widget)
        layout.addWidget(self.stack, 1)

    @property
    def current_page(self) -> Panel:
        return self.pages[self._last_page[self.step]]

    def open_page(self, title: str) -> Panel:
        """Show a page in its step, and bring the dock forward."""
        step = next(step for step, pages in STEPS.items() if title in pages)
        if title not in self.pages:
            module, name = STEPS[step][title].split(".")
            self.pages[title] = getattr(import_module(f"..panels.{module}", __package__), name)(self.session.viewer)
            self.stack.addWidget(self.pages[title])
        if step != self.step:
            self.step = step
            while self.tabs.count():
                self.tabs.removeTab(0)
            for each in STEPS[step]:
                self.tabs.addTab(TAB_TITLES.get(each, each))
        self._last_page[step] = title
        self.tabs.setCurrentIndex(list(STEPS[step]).index(title))
        self.tabs.setVisible(len(STEPS[step]) > 1)
        self.step_buttons[step].setChecked(True)
        self.stack.setCurrentWidget(self.pages[title])
        self.refresh()
        self.come_forward()
        return self.pages[title]

    def _refresh_soon(self) -> None:
        self._later.start(50)

    def refresh(self) -> None:
        status = status_of(self.session.study, self.session.exported)
        following = next((step for step, each in status.items() if each.state in ("to do", "stale")), None)
        for number, (step, button) in enumerate(self.step_buttons.items(), 1):
            button.setText(f"{number} {step}{MARKS[status[step].state]}")
            button.setToolTip(status[step].advice)
            button.setStyleSheet(_step_style(is_next=step == following))
        self.next_step.setText(f"Next, in {following}: {status[following].advice}" if following else "All is done.")
        self.chooser.setVisible(self.step in STEPS_OF_ONE_SLIDE and len(self.session.study.slides) > 1)

    def is_busy(self) -> bool:
        return any(page.is_busy() for page in self.pages.values())

    def dragEnterEvent(self, event: Any) -> None:
        if event.mimeData().hasUrls():
            event.acceptProposedAction()

    def dropEvent(self, event: Any) -> None:
        self.take([Path(url.toLocalFile()) for url in event.mimeData().urls()])
        event.acceptProposedAction()

    def take(self, paths: list[Path]) -> None:
        """Open a folder, a sheet, a saved study or some slides."""
        page: Any = self.open_page("Slides")
        page.guarded(page.take, paths)


def _step_style(is_next: bool) -> str:
    weight = "bold" if is_next else "normal"
    return f"QPushButton {{font-weight: {weight}; padding: 4px 2px}}"


def workspace_of(viewer: Any) -> Workspace:
    """A viewer's one workspace. It is docked if it is not open."""
    viewer = unwrapped(viewer)
    workspace = viewer.window.dock_widgets.get(DOCK_NAME)
    if workspace is None:
        workspace = Workspace(viewer)
        viewer.window.add_dock_widget(workspace, name=DOCK_NAME, area="right", add_vertical_stretch=False)
    return workspace
