"""The cores of a slide as an editable Shapes layer that stays in step with the study."""

from collections.abc import Sequence
from typing import Any

import napari
import numpy as np
import shapely
from napari.utils.notifications import show_info
from psygnal import Signal
from qtpy.QtCore import QTimer

from ...base.errors import IsostainError, Refusal
from ...slides.slide import Slide
from ...slides.sources import as_slide
from ...study.records import Entry
from ...tma.grid import STILL, Circle, Core, Grid
from ...tma.maps import MapFit
from ...tma.sections import match_grids
from ..controls.forms import CORES_KEY, is_slide_layer
from ..layers import placed
from ..session import Session, identity_of, session_of
from .label_sizes import SMALLEST, fitting_size
from .overlays import OVER_KEY, layer_under, look_at
from .side_by_side import side_by_side

COLOURS = {"": "#009e73", "missing": "#909090", "excluded": "#d55e00", "no ID": "#cc29a0"}
VEIL = "#ffffffa0"  # over the cores while a map is previewed, so that its IDs can be read
ROOMY = 50  # screen pixels; a core of this radius has room for its case beside its name
LARGEST_TEXT = 11  # points
CORNERS = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
CLICK = 0.15  # of the usual radius; a smaller new shape is a click, which adds a core of the usual size
MOST_UNDONE = 100


class CoreLayer:
    """Ties a Shapes layer to a slide's grid. The layer holds this as `cores`, and the grid's regions as `regions`.

    The shapes are in the slide's own pixels. An edit reaches the study at once, and the layer is redrawn afterwards,
    since napari is still using its shapes when it reports the edit.
    """

    selected = Signal()

    def __init__(self, session: Session, slide_layer: Any | None) -> None:
        self.session = session
        self.grid = Grid()
        self.drawing = False
        self.preview: MapFit | None = None
        self.history: list[Grid] = []
        self.look: tuple[int, bool, tuple[float, float]] | None = None
        self.file = "" if slide_layer is None else identity_of(session.entry(slide_layer))
        slide = None if slide_layer is None else as_slide(slide_layer)
        self.layer = layer = session.viewer.add_shapes(
            ndim=2,
            name=f"{self.entry.name} cores" if self.entry else "cores",
            features=_features(self.grid, None),
            text={"string": "{shown}", "color": "black", "size": 8},
            face_color="transparent",
            opacity=1,
            metadata={CORES_KEY: True} | ({OVER_KEY: slide} if slide else {}),
            **placed(slide) if slide else {},
        )
        layer.cores = self
        self.timer = QTimer(singleShot=True, timeout=self.draw)
        layer.events.data.connect(self._moved)
        layer.events.features.connect(self._edited)  # also after adding, deleting and pasting
        layer.events.mode.connect(self._keep_in_place)
        layer.selected_data.events.items_changed.connect(self._selected)
        session.viewer.scene.camera.events.zoom.connect(self._size_text)
        session.changed.connect(self._follow)

    @property
    def entry(self) -> Entry | None:
        return next((each for each in self.session.study.slides if self.file and identity_of(each) == self.file), None)

    @property
    def selection(self) -> list[int]:
        """The ids of the selected cores."""
        return [int(self.layer.features["id"].iloc[index]) for index in sorted(self.layer.selected_data)]

    def select(self, ids: Sequence[int]) -> None:
        self.layer.selected_data = set(np.flatnonzero(np.isin(self.layer.features["id"], ids)).tolist())

    def put(self, grid: Grid) -> None:
        self._store(grid)
        self.draw()

    def undo(self) -> None:
        if not self.history:
            raise IsostainError("There is no edit of these cores to undo.")
        *earlier, last = self.history
        self.put(last)
        self.history = earlier

    def show_preview(self, fit: MapFit | None) -> None:
        """Write a map's IDs on the cores, without giving them to the grid."""
        if fit or self.preview:
            self.preview = fit
            self.timer.start(0)

    def _take(self, grid: Grid) -> None:
        if self.grid.cores and grid != self.grid:
            self.history = [*self.history[-MOST_UNDONE:], self.grid]
        self.grid = grid
        self.layer.regions = grid.regions if grid.cores else []

    def _store(self, grid: Grid) -> None:
        """With all its cores deleted, a slide has no grid, so that they can be found afresh."""
        self._take(grid if grid.cores else Grid(naming=grid.naming, image=grid.image, scan=grid.scan))
        if (entry := self.entry) and entry.grid != (kept := grid if grid.cores else None):
            self.session.study = self.session.study.edit(entry.name, grid=kept, use_grid=True)

    def _follow(self) -> None:
        entry = self.entry
        if (
            entry
            and entry.grid != (self.grid if self.grid.cores else None)
            and self.layer in self.session.viewer.layers
        ):
            self._take(entry.grid or Grid())
            self.draw()

    def _moved(self, event: Any) -> None:
        if event.action == "changed":
            self._edited()

    def _edited(self, _: Any = None) -> None:
        if self.drawing or (self.layer._is_creating and self.layer._moving_value[0] is not None):
            return
        with Refusal() as refusal:
            circles = self._circles()
            before = self.grid
            apart = list(dict.fromkeys(circles))  # a pasted copy is no core until it is dragged off its original
            if (grid := before.reconciled(apart)) != before:
                self._store(grid)
                self.timer.start(0)
                names = {core.id: name for name, core in before.items()}
                if any(names.get(core.id, name) != name for name, core in grid.items()):
                    show_info("The new core opened a row or column, so the cores have new names. Their cases stay.")
            elif len(self.layer.data) != len(circles):
                self.timer.start(0)
        if refusal.message:
            self.session.viewer.status = refusal.message
            self.timer.start(0)

    def _circles(self) -> list[Circle]:
        """A circle that lies where a core does is that core, even if setting `data` has shifted the features."""
        layer = self.layer
        cores = self.grid.cores
        circles: list[Circle] = []
        known = np.array([(core.y, core.x, core.radius) for core in cores]).reshape(-1, 3)
        usual = float(np.median(known[:, 2])) if cores else 0
        ids = layer.features["id"].tolist() if "id" in layer.features else []
        for index, (points, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
            y, x = ((points.min(axis=0) + points.max(axis=0)) / 2 + 0.5).tolist()
            sides = np.linalg.norm(points[[1, -1]] - points[0], axis=1) if kind == "ellipse" else np.ptp(points, axis=0)
            radius = float(sides.mean() / 2)
            same = np.flatnonzero(np.abs(known - (y, x, radius)).max(axis=1) <= STILL * known[:, 2]).tolist()
            own = ids[index] if index < len(ids) else None
            if same and own not in [cores[each].id for each in same]:
                own = cores[same[0]].id
            if kind not in ("line", "path") and (radius or usual):
                circles.append((own, y, x, radius if same or radius > CLICK * usual else usual))
        return circles

    def draw(self) -> None:
        layer = self.layer
        grid = self.grid
        self.timer.stop()
        if layer not in self.session.viewer.layers or layer._is_creating:
            return
        self.drawing = True
        selection = self.selection if "id" in layer.features else []
        named = layer.text.visible
        layer.text.visible = False  # napari would place all names anew after each step
        try:
            boxes = [(core.y - 0.5, core.x - 0.5) + core.radius * CORNERS for core in grid.cores]
            alike = layer.shape_type == ["ellipse"] * len(boxes) and np.allclose(layer.data, boxes, 0, 0.1)
            layer.selected_data = set()
            if not alike:
                layer.data = [(box, "ellipse") for box in boxes]
            layer.features = features = _features(grid, self.preview)
            if boxes:
                layer.edge_color = [COLOURS[state] for state in features["state"]]
                layer.face_color = VEIL if self.preview else "transparent"
                width = grid.cores[0].radius / 35
                if not np.allclose(layer.edge_width, width):
                    layer.edge_width = layer.current_edge_width = width
            layer.current_edge_color = COLOURS[""]
            layer.feature_defaults = {"id": -1, "name": "", "case": "", "tissue": "", "state": "", "shown": ""}
            self.select(selection)
            self._size_text()
        finally:
            self.drawing = False
            layer.text.visible = named
        self._selected()

    def _selected(self, _: Any = None) -> None:
        if not self.drawing:
            self.selected.emit()

    def _keep_in_place(self, _: Any) -> None:
        if self.layer.mode == "transform":
            self.layer.mode = "select"
            self.session.viewer.status = "To move all the cores, select them all and drag them."

    def _size_text(self, _: Any = None) -> None:
        """Names sit in the gap to their cores' upper left. Cases show above them, if none meets the next."""
        if not self.grid.cores or "shown" not in self.layer.features:
            return
        radius = self.grid.cores[0].radius
        on_screen = radius * self.layer.scale[-1] * self.session.viewer.scene.camera.zoom
        size = int(np.clip(on_screen / 4, SMALLEST, LARGEST_TEXT))
        fitting = fitting_size(self.layer.features["shown"], 2 * on_screen)  # cores lie at least a diameter apart
        shows_cases = bool(self.preview) or (on_screen > ROOMY and fitting >= SMALLEST)
        if shows_cases:
            size = max(1, min(size, fitting))
        shift = (-1.12 * radius, 0.0) if shows_cases else (-0.8 * radius, -0.8 * radius)
        if self.preview:
            shift = 0.0, 0.0
        if (size, shows_cases, shift) != self.look:
            self.look = size, shows_cases, shift
            self.layer.text.size = size
            self.layer.text.string = "{shown}" if shows_cases else "{name}"
            self.layer.text.translation = shift


def state_of(core: Core) -> str:
    return "excluded" if core.excluded else "missing" if core.missing else ""


def _features(grid: Grid, preview: MapFit | None) -> dict[str, np.ndarray]:
    mapped = {core.id: core for core in preview.grid.cores} if preview else {}
    rows = []
    for name, core in grid.items():
        other = mapped.get(core.id, core)
        label = other.case or other.tissue
        state = state_of(core)
        state = "no ID" if preview and name in preview.unlabelled else state
        lines = (name, label and f"{label}?", state) if preview else (name, label, state)
        rows.append((name, core.case, core.tissue, state, ("\n" if preview else " · ").join(filter(None, lines))))
    columns = np.array(rows, object).reshape(-1, 5).T
    ids = np.array([core.id for core in grid.cores], int)
    return {"id": ids, **dict(zip(("name", "case", "tissue", "state", "shown"), columns, strict=True))}


def core_layer(session: Session, slide_layer: Any, make: bool = True) -> CoreLayer | None:
    """The layer of a slide's cores. With `make`, one is added if the viewer has none."""
    entry = session.entry(slide_layer) if make else session.find(slide_layer)
    ties = (layer.cores for layer in session.viewer.layers if hasattr(layer, "cores"))
    tie = next((each for each in ties if entry and each.file == identity_of(entry)), None)
    if tie is None and make and entry:
        tie = CoreLayer(session, slide_layer)
        tie.put(entry.grid or Grid().on(as_slide(slide_layer)))
    return tie


def show_cores(
    grid: Grid, layer: "napari.layers.Image", viewer: "napari.Viewer | None" = None
) -> "napari.layers.Shapes":
    """Make a grid the cores of a slide's layer, in the viewer's study too.

    Parameters
    ----------
    grid : Grid
        The cores, as `find_cores` or `Grid.load` gives them.
    layer : napari.layers.Image
        The layer of the slide.
    viewer : napari.Viewer, optional
        By default the current viewer.

    Returns
    -------
    napari.layers.Shapes
        The cores as circles. Editing them changes the study.

    Examples
    --------
    >>> layer = iso.show("control A.ome.tif")
    >>> len(iso.show_cores(iso.find_cores(layer), layer).data)
    24
    """
    session = session_of(viewer)
    entry = session.entry(layer)
    grid = grid if grid == entry.grid else grid.on(as_slide(layer))
    tie = core_layer(session, layer)
    assert tie
    tie.put(grid)
    tie.layer.visible = True
    return tie.layer


def show_grid(grid: Grid, viewer: Any) -> Any:
    """Cores go on the slide that they were found on, or else on the selected one. With no slide, they stand alone."""
    session = session_of(viewer)
    active = viewer.layers.selection.active
    if active is not None and OVER_KEY in active.metadata:
        active = layer_under(active.metadata[OVER_KEY], viewer.layers)
    slides: dict[Any, Slide] = {}
    for layer in filter(is_slide_layer, reversed(viewer.layers)):
        with Refusal():
            slides[layer] = as_slide(layer)
    if not slides:
        alone = CoreLayer(session, None)
        alone.put(grid)
        return alone.layer
    fitting = [layer for layer, slide in slides.items() if grid.image in (None, slide.shape)]
    holding = [layer for layer in fitting if (entry := session.find(layer)) and entry.grid == grid]
    named = [layer for layer in fitting if (path := slides[layer].path) and path.name == grid.scan]
    among = holding or named or fitting
    if active not in among and len({session.identity(layer) for layer in among}) != 1:
        raise IsostainError("It is not clear which slide these cores belong to. Open it, and select its layer.")
    return show_cores(grid, active if active in among else among[0], viewer)


def show_core(name: str, layers: Sequence["napari.layers.Image"], viewer: "napari.Viewer | None" = None) -> None:
    """Fill the view with one core; of several sections' layers, side by side. Their layouts must agree.

    Parameters
    ----------
    name : str
        The core, such as "B3".
    layers : list of napari.layers.Image
        The layers of slides whose cores have been found.
    viewer : napari.Viewer, optional
        By default the current viewer.

    Examples
    --------
    >>> layer = iso.show("control A.ome.tif")
    >>> cores = iso.show_cores(iso.find_cores(layer), layer)
    >>> iso.show_core("B3", [layer])
    """
    session = session_of(viewer)
    cores: dict[Any, Core] = {}
    entries = [session.entry(layer) for layer in layers]
    for layer, entry in zip(layers, entries, strict=True):
        if entry.grid is None or entries[0].grid is None:
            raise IsostainError(f"{entry.name} has no cores. Find them first.")
        with Refusal() as refusal:
            if entry is not entries[0]:
                match_grids(entries[0].grid, entry.grid)
            cores[layer] = entry.grid.core(name)
        if refusal.message:
            raise IsostainError(f"{' and '.join(dict.fromkeys((entries[0].name, entry.name)))}: {refusal.message}")
    if len(layers) > 1:
        if not session.layout or not set(layers) <= set(session.layout.anchors):
            side_by_side(layers, session.viewer, [np.eye(3)] * len(layers))
        for tie in filter(None, (core_layer(session, layer, make=False) for layer in layers)):
            tie.layer.visible = True
        session.layout.centre_on({layer: (core.y, core.x) for layer, core in cores.items()})
    core = cores[layers[0]]
    look_at(session.viewer, layers[0], shapely.Point(core.x, core.y).buffer(core.radius))
