"""Labels that never run into their neighbours, at any zoom."""

import weakref
from collections.abc import Iterable

import napari
from napari.layers import Shapes

LETTER_WIDTH = 1.0  # screen pixels for each point of the font's size, for digits and capitals
SMALLEST = 5  # points; smaller text cannot be read
ROOM_KEY = "isostain label room"  # the width that each label of a layer may fill, in its own pixels


def fitting_size(labels: Iterable[str], room: float) -> int:
    """The largest font, in points, in which every line of some labels is at most `room` screen pixels wide."""
    longest = max((len(line) for label in labels for line in label.split("\n")), default=0)
    return int(room / (LETTER_WIDTH * max(longest, 1)))


def keep_labels_apart(layer: Shapes, viewer: napari.Viewer, room: float, largest: int = 10) -> None:
    """Shrink a layer's labels as the view zooms out, and hide them once they cannot be read."""
    own = weakref.ref(layer)
    camera = viewer.scene.camera

    def fit(_: object = None) -> None:
        if (shapes := own()) is None:
            camera.events.zoom.disconnect(fit)
            return
        size = fitting_size(shapes.text.values.ravel(), shapes.metadata[ROOM_KEY] * shapes.scale[-1] * camera.zoom)
        shapes.text.size = min(max(size, SMALLEST), largest)
        shapes.text.visible = size >= SMALLEST

    if ROOM_KEY not in layer.metadata:
        camera.events.zoom.connect(fit)
    layer.metadata[ROOM_KEY] = room
    fit()
