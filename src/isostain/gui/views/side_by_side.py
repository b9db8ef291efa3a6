"""Slides in titled panels with one camera, and the key that flips between before and after."""

from collections.abc import Sequence
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QTimer

from ...base.errors import IsostainError
from ...slides.slide import Slide
from ...slides.sources import SLIDE_KEY, as_slide, world_matrix
from ..controls.forms import is_slide_layer, origin_of
from ..session import Session, session_of
from .overlays import OVER_KEY, layer_under, uncover

GROUPING = "_viewbox_groups"  # the method of napari's grid


class SideBySide:
    """The panels that `side_by_side` makes. Each has one slide's layer, its anchor, with all that lies over it.

    napari's grid groups layers by their index alone, so `_groups` stands in for its grouping. Lining up moves all the
    layers of a panel alike, and `close` moves them back.

    Examples
    --------
    >>> layers = [iso.show("control A.ome.tif"), iso.show("control B.ome.tif")]
    >>> layout = iso.side_by_side(layers)
    >>> layout.swap(*layers)
    >>> layout.close()
    """

    def __init__(self, session: Session, anchors: Sequence["napari.layers.Image"], moves: Sequence[np.ndarray]) -> None:
        self.session = session
        self.anchors = list(anchors)
        viewer = session.viewer
        self.panel_of: dict[Any, Any] = {anchor: anchor for anchor in anchors}
        self.moved = {anchor: np.eye(3) for anchor in anchors}
        self.before = {layer: layer.visible for layer in viewer.layers}
        self.timer = QTimer(singleShot=True, timeout=self.arrange)
        for layer in viewer.layers:
            self._assign(layer, None)
        for layer, anchor in self.panel_of.items():
            _set_visible(layer, layer is anchor or (anchor is not None and layer.visible and not is_slide_layer(layer)))
        for anchor, move in zip(anchors, moves, strict=True):
            self.move(anchor, move)
            anchor.name_overlay.font_size = 8
            if (anchor.contrast_limits, anchor.gamma, anchor.opacity) != (anchor.contrast_limits_range, 1, 1):
                anchor.contrast_limits = anchor.contrast_limits_range
                anchor.gamma = 1
                anchor.opacity = 1
        self.active = viewer.layers.selection.active
        vars(viewer.canvas.grid)[GROUPING] = self._groups
        self.arrange()
        viewer.layers.events.inserted.connect(self._inserted, position="first")
        viewer.layers.events.removed.connect(self._changed)
        viewer.layers.selection.events.active.connect(self._selected)
        viewer.canvas.grid.events.enabled.connect(self._grid_toggled)
        viewer.reset_view()

    @property
    def viewer(self) -> "napari.Viewer":
        return self.session.viewer

    def _groups(self, layers: Sequence[Any]) -> tuple[dict[int, int], list[int]]:
        """The panel of each layer's index, and the panels in use. Layers of other slides share one more."""
        places = {anchor: place for place, anchor in enumerate(self.anchors)}
        groups = {index: places.get(self.panel_of.get(layer), len(places)) for index, layer in enumerate(layers)}
        return groups, sorted({groups[index] for index, layer in enumerate(layers) if layer.visible})

    def _assign(self, layer: Any, default: Any) -> None:
        """A mask or drawing goes with its slide, and a scan with its normalised copy."""
        if layer in self.panel_of:
            return
        slide = layer.metadata.get(OVER_KEY) or layer.metadata.get(SLIDE_KEY)
        if isinstance(slide, Slide):
            anchor = layer_under(slide, self.anchors)
        elif is_slide_layer(layer):
            anchor = None
        else:
            named = (each for each in self.anchors if layer.name.startswith(f"{each.name} - "))  # as napari names them
            anchor = next(named, default)
        self.panel_of[layer] = anchor

    def _selected(self, event: Any) -> None:
        if event.value in self.panel_of:
            self.active = event.value

    def _inserted(self, event: Any) -> None:
        layer = event.value
        self._assign(layer, self.panel_of.get(self.active) or self.anchors[0])
        if self.panel_of[layer] is None and is_slide_layer(layer) and layer.visible:  # a new slide gets its own panel
            self.anchors.append(layer)
            self.panel_of[layer] = layer
            self.moved[layer] = np.eye(3)
            self._changed()

    def _changed(self, _: Any = None) -> None:
        self.timer.start(0)

    def _grid_toggled(self, _: Any = None) -> None:
        if not self.viewer.canvas.grid.enabled:
            self.close()

    def arrange(self) -> None:
        layers = self.viewer.layers
        grid = self.viewer.canvas.grid
        for anchor in [each for each in self.anchors if each not in layers]:
            self.move(anchor, np.eye(3))
            self.anchors.remove(anchor)
            for layer in (each for each in layers if self.panel_of.get(each) is anchor):
                layer.visible = False
        if len(self.anchors) < 2:
            self.close()
            return
        for anchor in self.anchors:
            over = [each for each in layers if self.panel_of.get(each) is anchor and not is_slide_layer(each)]
            uncover(self.viewer, [anchor], over)
            anchor.name_overlay.gridded = True
        with grid.events.blocker_all():  # each change would rebuild the scene
            grid.spacing = 4
            grid.shape = (self._best_rows(), -1)
        if grid.enabled:
            grid.events.shape(value=grid.shape)
        grid.enabled = True
        for anchor in self.anchors:
            anchor.name_overlay.visible = True

    def swap(self, one: "napari.layers.Image", other: "napari.layers.Image") -> None:
        """Let two panels change places."""
        self.anchors = [{one: other, other: one}.get(each, each) for each in self.anchors]
        self.arrange()

    def _best_rows(self) -> int:
        """The number of rows in which the first slide is drawn largest."""
        count = len(self.anchors)
        size = np.ptp(self.anchors[0].extent.world[:, -2:], axis=0)
        shapes = [(rows, -(-count // rows)) for rows in range(1, count + 1)]
        return max(shapes, key=lambda shape: np.min(np.divide(self.viewer.canvas.size, shape) / size))[0]

    def move(self, anchor: "napari.layers.Image", move: np.ndarray) -> None:
        """Move a panel's layers by an affine of the world, counted from where they lay at first."""
        step = move @ np.linalg.inv(self.moved[anchor])
        self.moved[anchor] = move
        for layer, own in self.panel_of.items():
            if own is anchor and layer.ndim == 2 and not np.allclose(step, np.eye(3)):
                layer.affine = np.round(step @ layer.affine.affine_matrix, 9)

    def centre_on(self, points: dict["napari.layers.Image", tuple[float, float]]) -> None:
        """Bring a (y, x) point of each anchor's slide, such as one core's centre, to the same place."""
        places = {anchor: (world_matrix(anchor) @ (y - 0.5, x - 0.5, 1))[:2] for anchor, (y, x) in points.items()}
        first = next(iter(places.values()))
        for anchor, place in places.items():
            shift = np.eye(3)
            shift[:2, 2] = first - place
            self.move(anchor, shift @ self.moved[anchor])

    def close(self) -> None:
        """End the layout, and move the layers back."""
        layers = self.viewer.layers
        grid = self.viewer.canvas.grid
        self.timer.stop()
        for events in (
            layers.events.inserted,
            layers.events.removed,
            layers.selection.events.active,
            grid.events.enabled,
        ):
            events.disconnect(self)
        for layer in filter(is_slide_layer, layers):
            layer.name_overlay.visible = False
        grid.enabled = False
        with grid.events.blocker_all():
            grid.shape = (-1, -1)
        del vars(grid)[GROUPING]
        for anchor in self.anchors:
            self.move(anchor, np.eye(3))
        for layer in layers:
            _set_visible(layer, self.before.get(layer, layer.visible))
        self.session.layout = None


def _set_visible(layer: Any, visible: bool) -> None:
    """Setting it redraws the layer, even to the value that it has."""
    if layer.visible != visible:
        layer.visible = visible


def side_by_side(
    layers: Sequence["napari.layers.Image"] | None,
    viewer: "napari.Viewer | None" = None,
    moves: Sequence[np.ndarray] | None = None,
) -> SideBySide | None:
    """Show slide layers in titled panels with one camera, lined up on their tissue. None ends the layout.

    Masks and drawings stay with their slides as layers come and go.

    Parameters
    ----------
    layers : list of napari.layers.Image, or None
        Two or more slides that are open in the viewer.
    viewer : napari.Viewer, optional
        By default the current viewer.
    moves : list of arrays, optional
        For each layer, the 3 × 3 affine in the viewer's units that lines it up. By default they are found from the
        tissue.

    Returns
    -------
    SideBySide or None
        The layout; None if it was ended.

    Examples
    --------
    >>> layout = iso.side_by_side([iso.show("control A.ome.tif"), iso.show("control B.ome.tif")])
    >>> iso.side_by_side(None)
    """
    from ...focus.lining_up import line_up

    session = session_of(viewer)
    if session.layout:
        session.layout.close()
    if layers is None:
        return None
    if len(set(layers)) < 2 or any(layer not in session.viewer.layers for layer in layers):
        raise IsostainError("Side by side needs two or more slides that are open. Open or choose another.")
    session.layout = SideBySide(session, layers, moves or line_up([as_slide(layer) for layer in layers]))
    return session.layout


def flip(viewer: Any) -> None:
    """Show the scans in place of their normalised layers, or the other way round."""
    layout = session_of(viewer).layout
    pairs = []
    for layer in viewer.layers:
        origin = origin_of(layer)
        scans = [each for each in viewer.layers if is_slide_layer(each) and not origin_of(each)]
        if origin and (scan := layer_under(origin[0], scans)) is not None:
            together = not layout or layout.panel_of.get(layer) is layout.panel_of.get(scan) is not None
            if together and (scan.visible or layer.visible):
                pairs.append((scan, layer))
            if layout and scan in layout.anchors and layer in layout.anchors:
                layout.swap(scan, layer)
                viewer.status = "The scan and its normalised layer have changed places"
                return
    if not pairs:
        viewer.status = "There is nothing to flip: no scan with a normalised layer is in sight."
        return
    after = not any(layer.visible for _, layer in pairs)
    for scan, layer in pairs:
        if viewer.layers.index(scan) != viewer.layers.index(layer) - 1 and not layout:
            viewer.layers.move(viewer.layers.index(scan), viewer.layers.index(layer))
        layer.visible = after
        scan.visible = not after or not layout
        if layout:
            scan.name_overlay.visible = scan.name_overlay.gridded = not after
    viewer.status = "After normalisation" if after else "Before normalisation"
