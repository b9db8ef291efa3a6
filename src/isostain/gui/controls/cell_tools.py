"""The tools that correct cells in the viewer: by a click on one, or a lasso around many."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import shapely
from qtpy import QtWidgets as qt
from qtpy.QtCore import QTimer, Signal

from ...base.errors import IsostainError
from ...learning.cell_types import TUMOUR, is_tumour
from ...scoring.nuclei.corrections import CellCorrection, cell_at
from ...scoring.nuclei.found import Nuclei
from ...scoring.nuclei.grading import GRADES
from ...slides.sources import as_slide, world_matrix
from ..layers import placed
from .forms import OVERLAY_KEY
from .panel import Panel
from .sections import Section

TOOLS = {
    "Look": "Clicks change nothing. Rest the pointer on a cell for its measures.",
    "Grade": "Click a cell to flip it between negative and positive.",
    "Class": "Click a cell to flip it between tumour and not tumour.",
    "Delete": "Click what is no cell to delete it.",
    "Add +": "Click to add a positive cell.",
    "Add −": "Click to add a negative cell.",
}
POINTER_REACH_UM = 7.0
MOST_WOBBLE = 4  # screen pixels that the mouse may move during a click
MOST_IN_A_LASSO = 20_000

CellsInSight = Callable[[], tuple[Nuclei, Any] | None]  # the cells, and the layer of their slide


def cell_in_words(cells: Nuclei, index: int) -> str:
    """A cell's grade, class and measures."""
    area, haematoxylin, stain = cells.measures[index, :3]
    chromogen = cells.profile.names[1]
    parts = [GRADES[cells.grade[index]].capitalize()]
    if cells.tumour is not None and cells.tumour[index]:
        parts.append(TUMOUR)
    elif cells.classes:
        parts.append(cells.classes[cells.label[index]])
    if not (haematoxylin or stain):
        return ", ".join([*parts, "added in review"])
    parts.append(f"nucleus {area:.0f} µm², {chromogen} {stain:.2f}, haematoxylin {haematoxylin:.2f}")
    if cells.cells is not None:
        body = cells.cells.some(slice(index, index + 1))
        parts.append(f"membrane {body.membrane_dab[0]:.2f} along {body.completeness[0]:.0%}")
        parts.append(f"cytoplasm {body.cytoplasm[0]:.2f}")
    return ", ".join(parts)


def corrections_for(tool: str, cells: Nuclei, chosen: np.ndarray, positive_grade: int) -> list[CellCorrection]:
    """What a tool says of some cells. A flip makes them all the opposite of what most of them are."""
    verdict: dict[str, Any] = {"deleted": True}
    if tool == "Grade":
        verdict = {"grade": 0 if np.mean(cells.grade[chosen] > 0) > 0.5 else positive_grade}
    elif tool == "Class":
        verdict = {"label": _other_class(cells, chosen)}
    return [CellCorrection(y=y, x=x, **verdict) for y, x in cells.outlines.centres[chosen].tolist()]


def _other_class(cells: Nuclei, chosen: np.ndarray) -> str:
    if cells.tumour is not None:
        to_tumour = np.mean(cells.tumour[chosen]) <= 0.5
        names = [name for name in cells.classes if is_tumour(name) == to_tumour]
        return names[0] if names else (TUMOUR if to_tumour else "stroma")
    if len(cells.classes) < 2:
        raise IsostainError("These cells have no classes to flip between. Find them with the network.")
    return cells.classes[(np.bincount(cells.label[chosen]).argmax() + 1) % len(cells.classes)]


class CellTools(Section):
    """While it shows, it follows the mouse in the viewer."""

    corrected = Signal(list)
    tool_changed = Signal()

    def __init__(self, panel: Panel, in_sight: CellsInSight) -> None:
        super().__init__()
        self.panel = panel
        self.in_sight = in_sight
        self.lasso_layer: Any = None
        self.tools = {name: qt.QPushButton(name, toolTip=tip, checkable=True) for name, tip in TOOLS.items()}
        self.group = qt.QButtonGroup(self)
        for button in self.tools.values():
            button.setStyleSheet("QPushButton {padding: 3px 2px}")
            self.group.addButton(button)
        self.tools["Look"].setChecked(True)
        self.group.buttonClicked.connect(lambda _: self._tool_chosen())
        self.positive = qt.QComboBox(toolTip="The grade of a cell that is flipped to positive, or added as positive.")
        self.positive.addItems([f"+ is {name}" for name in GRADES[1:]])
        self.positive.setCurrentIndex(1)
        self.lasso = qt.QPushButton("Lasso", checkable=True, toolTip="Drag around cells to use the tool on them all.")
        self.lasso.toggled.connect(lambda _: panel.guarded(self._show_lasso))
        self.row(*self.tools.values())

    @property
    def tool(self) -> str:
        return str(self.group.checkedButton().text())

    def _tool_chosen(self) -> None:
        if self.tool not in ("Grade", "Class", "Delete"):
            self.lasso.setChecked(False)
        self.panel.say(TOOLS[self.tool])
        self.tool_changed.emit()

    def showEvent(self, _: Any) -> None:
        viewer = self.panel.viewer
        if self._pressed not in viewer.mouse_drag_callbacks:
            viewer.mouse_drag_callbacks.append(self._pressed)
            viewer.mouse_move_callbacks.append(self._moved)

    def hideEvent(self, _: Any) -> None:
        viewer = self.panel.viewer
        self.lasso.setChecked(False)
        if self._pressed in viewer.mouse_drag_callbacks:
            viewer.mouse_drag_callbacks.remove(self._pressed)
            viewer.mouse_move_callbacks.remove(self._moved)

    # The pointer

    def _under(self, world: Sequence[float]) -> tuple[Nuclei, tuple[float, float], int | None] | None:
        """The cells in sight, the pointer's place on their slide, and the cell that is there."""
        if (found := self.in_sight()) is None:
            return None
        cells, layer = found
        y, x, _ = np.linalg.inv(world_matrix(layer)) @ (*world[-2:], 1) + 0.5
        return cells, (y, x), cell_at(cells, y, x, POINTER_REACH_UM / cells.mpp)

    def _moved(self, _: Any, event: Any) -> None:
        self.panel.guarded(self.hover, event.position)

    def hover(self, world: Sequence[float]) -> None:
        if under := self._under(world):
            cells, _, index = under
            self.panel.say(TOOLS[self.tool] if index is None else cell_in_words(cells, index))

    def _pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        """A drag still moves the view, and a layer that is being drawn in keeps its clicks."""
        start = np.array(event.pos)
        active = viewer.layers.selection.active
        is_ours = event.button == 1 and str(getattr(active, "mode", "pan_zoom")) == "pan_zoom"
        yield
        while event.type == "mouse_move":
            is_ours = is_ours and np.abs(event.pos - start).max() <= MOST_WOBBLE
            yield
        if is_ours:
            self.panel.guarded(self.click, event.position)

    def click(self, world: Sequence[float]) -> None:
        if self.tool == "Look" or (under := self._under(world)) is None:
            return
        cells, (y, x), index = under
        positive_grade = self.positive.currentIndex() + 1
        if self.tool.startswith("Add"):
            if not any(shapely.contains_xy(row.geometry, x, y) for row in cells.rows):
                raise IsostainError("That place is outside what is scored, so a cell there would not count.")
            self.corrected.emit([CellCorrection(y=y, x=x, grade=positive_grade if self.tool == "Add +" else 0)])
        elif index is not None:
            self.corrected.emit(corrections_for(self.tool, cells, np.array([index]), positive_grade))

    # The lasso

    def _show_lasso(self) -> None:
        layers = self.panel.viewer.layers
        if self.lasso_layer in layers:
            layers.remove(self.lasso_layer)
        self.lasso_layer = None
        if not self.lasso.isChecked():
            return
        if (found := self.in_sight()) is None:
            self.lasso.setChecked(False)
            raise IsostainError("There are no cells in sight. Choose a scored case first.")
        if self.tool not in ("Grade", "Class", "Delete"):
            self.tools["Grade"].click()
        options = {"name": "lasso", "metadata": {OVERLAY_KEY: True}, **placed(as_slide(found[1]))}
        self.lasso_layer = self.panel.viewer.add_shapes(ndim=2, face_color="transparent", edge_color="black", **options)
        self.lasso_layer.events.data.connect(self._lassoed)
        self.lasso_layer.mode = "add_polygon_lasso"
        self.panel.say("Drag the mouse around the cells. Hold Space to move the view.")

    def _lassoed(self, event: Any) -> None:
        if str(event.action) == "added":  # napari is still handling the mouse
            QTimer(self, singleShot=True, timeout=lambda: self.panel.guarded(self.use_lasso)).start(0)

    def use_lasso(self) -> None:
        if self.lasso_layer is None or not len(self.lasso_layer.data) or (found := self.in_sight()) is None:
            return
        ring = self.lasso_layer.data[-1] + 0.5
        self.lasso_layer.data = []
        if len(ring) < 3:
            return
        cells = found[0]
        near = cells.outlines.inside(*ring.min(axis=0), *ring.max(axis=0))
        area = shapely.make_valid(shapely.Polygon(ring))
        chosen = near[shapely.contains_xy(area, *cells.outlines.centres[near].T)]
        if len(chosen) > MOST_IN_A_LASSO:
            raise IsostainError(f"A lasso takes up to {MOST_IN_A_LASSO:,} cells. Draw an exclusion in Regions instead.")
        if len(chosen):
            self.corrected.emit(corrections_for(self.tool, cells, chosen, self.positive.currentIndex() + 1))
